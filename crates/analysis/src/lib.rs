//! Computes facts from an image: functions, references, strings and names.
//!
//! Nothing here decompiles. [`analyse`] runs once for a file; an [`Inspector`] then looks at single
//! functions, to list their instructions or to brief the decompiler.

mod discover;
mod flow;
mod gaps;
mod inspector;
mod isa;
mod names;
mod plan;
mod pointers;
mod prototypes;
mod signature;
mod start_up;
mod strings;
mod tails;

use std::collections::BTreeMap;

use program::{
    Address, Facts, FoundString, Function, FunctionKind, Hints, Memory, Reference, ReferenceKind, Result,
    Span, Warning,
};
use rustc_hash::FxHashSet;

use crate::discover::Found;
use crate::flow::{Callee, Fate, World};
pub use crate::inspector::Inspector;

const MAX_WARNINGS: usize = 100;

/// Returns the facts, and every reference in the order of where it comes from.
pub fn analyse(memory: Memory, hints: &Hints, mut warnings: Vec<Warning>) -> Result<(Facts, Vec<Reference>)> {
    let mut world = World::new(memory, hints, names::extents(hints))?;
    let mut references = pointers::in_data(&world);
    let pointed_to: Vec<_> = references.iter().map(|reference| reference.to).collect();
    let mut found = discover::discover(&mut world, &pointed_to, &mut warnings);

    let occupied = Span::merge(found.values().flat_map(Found::occupies).collect());
    // A relocation inside an instruction is that instruction's own reference.
    let code = Span::merge(found.values().flat_map(|it| it.chunks.iter().copied()).collect());
    references.retain(|reference| Span::find(&code, reference.from, |span| *span).is_none());
    for function in found.values_mut() {
        references.append(&mut std::mem::take(&mut function.references));
        warnings.append(&mut function.warnings);
    }
    for reference in references.iter_mut().filter(|it| world.thumb.contains(&it.to.offset(-1))) {
        reference.to =
            Some(reference.to.offset(-1)).filter(|entry| found.contains_key(entry)).unwrap_or(reference.to);
    }
    references.sort();
    references.dedup();

    let is_taken = |it: &&Reference| matches!(it.kind, ReferenceKind::Address | ReferenceKind::Pointer);
    let mut taken: Vec<_> = references.iter().filter(is_taken).map(|reference| reference.to).collect();
    taken.sort_unstable();
    taken.dedup();

    let strings = find_strings(&world, &occupied, &taken);
    if strings.len() >= strings::MAX_STRINGS {
        warnings.push(Warning::new(format!("only the first {} strings were kept", strings.len())));
    }
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.drain(MAX_WARNINGS..).count();
        warnings.push(Warning::new(format!("{more} more warnings are left out")));
    }
    let recognised = start_up::recognise(&mut world);
    let names = names::collect(&world, &recognised);
    let functions = describe(&world, found, &taken);
    Ok((
        Facts { image: memory.image.clone(), functions, names, strings, extents: world.extents, warnings },
        references,
    ))
}

fn describe(world: &World, found: BTreeMap<Address, Found>, taken: &[Address]) -> Vec<Function> {
    let exported = world.memory.image.exports.iter().map(|export| &export.address);
    let escaping: FxHashSet<_> =
        taken.iter().chain(exported).copied().filter(|it| found.contains_key(it)).collect();
    let summaries: Vec<_> = found.iter().map(|(entry, function)| (*entry, &function.summary)).collect();
    let signatures = signature::solve(world, &summaries, &escaping);
    let describe = |((entry, found), signature): ((Address, Found), _)| Function {
        entry,
        chunks: found.chunks,
        kind: if found.thunk_to.is_some() { FunctionKind::Thunk } else { FunctionKind::Code },
        thunk_to: found.thunk_to.and_then(Callee::address),
        returns: world.entries.get(&entry) != Some(&Fate::Never),
        thumb: world.thumb.contains(&entry),
        signature,
        switches: found.switches,
    };
    found.into_iter().zip(signatures).map(describe).collect()
}

fn find_strings(world: &World, occupied: &[Span], referenced: &[Address]) -> Vec<FoundString> {
    let pointers = world.hints.pointers.iter().map(|place| Span::new(*place, world.abi.word.into()));
    let excluded =
        Span::merge(occupied.iter().chain(&world.hints.metadata).copied().chain(pointers).collect());
    let has_sections = !world.memory.image.sections.is_empty();
    let code = if has_sections { &world.areas[..] } else { &[] };
    let mut scanner = strings::Scanner { memory: world.memory, referenced, found: Vec::new() };
    for segment in &world.memory.image.segments {
        for area in Span::subtract(&[segment.backed()], &excluded) {
            let among_code = Span::find(code, area.end.offset(-1), |span| *span).is_some();
            scanner.scan(area, among_code);
        }
    }
    scanner.found
}
