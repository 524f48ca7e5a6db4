//! Computes facts from an image: functions, references, strings and names.
//!
//! Nothing here decompiles. [`analyse`] runs once for a file; an [`Inspector`] then looks at single
//! functions, to list their instructions or to brief the decompiler.

mod activity;
mod classes;
mod discover;
mod flirt;
mod flow;
mod gaps;
mod go;
mod inspector;
mod isa;
mod leftovers;
mod names;
mod plan;
mod pointers;
mod prototypes;
mod registers;
mod shapes;
mod signature;
mod start_up;
mod stated;
mod strings;
mod survey;
mod tails;

use std::collections::BTreeMap;

use program::{
    Address, Corrections, Declarations, Facts, FileKind, FoundString, Function, FunctionKind, Hints,
    Language, Memory, Reference, ReferenceKind, Result, Span, Warning,
};
use rustc_hash::FxHashSet;

pub use crate::activity::{Surveyed, label as label_arguments};
use crate::discover::Found;
use crate::flow::{Callee, Fate, World};
pub use crate::inspector::{Inspector, find_bytes};
pub use crate::isa::x86_position_dependence;
pub use crate::prototypes::{system_call, system_functions};

const MAX_WARNINGS: usize = 100;
/// How far after code a pool of constants may lie.
const LITERAL_REACH: u64 = 0x1000;

/// Returns the facts, and every reference in the order of where it comes from. `signatures` are the
/// names and bytes of FLIRT files.
pub fn analyse(
    memory: Memory,
    (hints, declarations, corrections): (&Hints, &Declarations, &Corrections),
    signatures: &[(&str, &[u8])],
    mut warnings: Vec<Warning>,
) -> Result<(Facts, Vec<Reference>)> {
    let signatures = flirt::parse(signatures)?;
    let mut world =
        World::new(memory, hints, (declarations, corrections), names::extents(hints, corrections))?;
    go::mark(&mut world, hints.symbols.iter().map(|it| (it.address, it.name.as_str())));
    let in_data = pointers::in_data(&world);
    // MIPS keeps the addresses of whole pages in its offset table.
    let is_page = |to: &Address| world.abi.own_address.is_some() && to.0.is_multiple_of(0x10000);
    let pointed_to: Vec<_> = in_data.iter().map(|reference| reference.to).filter(|to| !is_page(to)).collect();
    let mut found = discover::discover(&mut world, &pointed_to, &mut warnings);
    let occupied = Span::merge(found.values().flat_map(Found::occupies).collect());
    let references = all_references(&world, &mut found, in_data);
    warnings.extend(found.values_mut().flat_map(|function| std::mem::take(&mut function.warnings)));

    let is_taken = |it: &&Reference| matches!(it.kind, ReferenceKind::Address | ReferenceKind::Pointer);
    let mut taken: Vec<_> = references.iter().filter(is_taken).map(|reference| reference.to).collect();
    taken.sort_unstable();
    taken.dedup();

    let (mut image, strings) =
        (memory.image.clone(), strings::find(&world, &occupied, &taken, &mut warnings));
    if image.language == Language::C && strings::is_rust(&strings) {
        image.language = Language::Rust;
    }
    let strings = strings::separate(&mut world, image.language, strings, &references);
    if image.kind == FileKind::Firmware {
        image.constant = firmware_constants(&world, &found, &strings);
    }
    // A program can lift the protection of its constants. One that is folded would hide the code that depends on it.
    let written =
        references.iter().filter(|it| it.kind == ReferenceKind::Write).map(|it| Span::new(it.to, 4));
    image.constant = Span::subtract(&image.constant, &Span::merge(written.collect()));
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.drain(MAX_WARNINGS..).count();
        warnings.push(Warning::new(format!("{more} more warnings are left out")));
    }

    let classes = classes::find(&world, &references);
    let mut library = start_up::recognise(&mut world, &found);
    let own = found.iter().filter(|(_, function)| function.thunk_to.is_none()).map(|(entry, _)| *entry);
    for (entry, name) in flirt::recognise(&world, signatures, own, &references) {
        let known = library.functions.entry(entry).or_default();
        *known = known.take().or(name);
    }
    let mut recognised = classes::names(&classes);
    recognised.retain(|(address, _)| !library.functions.contains_key(address));
    recognised.extend(
        library
            .functions
            .iter()
            .filter_map(|(entry, name)| Some((*entry, name.clone()?)))
            .chain(library.main),
    );
    let facts = Facts {
        names: names::collect(&world, &recognised),
        gaps: leftovers::list(&mut world, &occupied, &strings),
        functions: describe(&world, found, &taken, |entry| library.functions.contains_key(entry)),
        debug_format: hints.debug_format,
        corrections: corrections.clone(),
        extents: world.extents,
        image,
        strings,
        classes,
        warnings,
        managed: None,
    };
    Ok((facts, references))
}

fn all_references(
    world: &World,
    found: &mut BTreeMap<Address, Found>,
    mut references: Vec<Reference>,
) -> Vec<Reference> {
    // A relocation inside an instruction is that instruction's own reference.
    let code = Span::merge(found.values().flat_map(|it| it.chunks.iter().copied()).collect());
    references.retain(|reference| Span::find(&code, reference.from, |span| *span).is_none());
    for function in found.values_mut() {
        references.append(&mut std::mem::take(&mut function.references));
    }
    for reference in references.iter_mut().filter(|it| world.thumb.contains(&it.to.offset(-1))) {
        reference.to =
            Some(reference.to.offset(-1)).filter(|entry| found.contains_key(entry)).unwrap_or(reference.to);
    }
    references.extend(&world.corrections.references);
    references.sort();
    references.dedup();
    references
}

/// Firmware does not say what is writable, and a variable taken for a constant would hide code. So
/// only the code, what lies beside it and the strings are trusted.
fn firmware_constants(world: &World, found: &BTreeMap<Address, Found>, strings: &[FoundString]) -> Vec<Span> {
    let code = found.values().flat_map(|function| function.chunks.iter().copied());
    let near = Span::merge(code.map(|it| Span { start: it.start, end: it.end + LITERAL_REACH }).collect());
    // x86 has immediates of any size, and so no pools of constants.
    let has_pools = world.abi.return_address_size == 0;
    let is_trusted = |span: &Span| Span::find(&near, span.start, |it| *it).is_some();
    let own = found.values().flat_map(|function| {
        let tables = function.switches.iter().flat_map(|switch| &switch.tables);
        let pools = function.literals.iter().filter(|span| has_pools && is_trusted(span));
        function.chunks.iter().chain(tables).chain(pools).copied()
    });
    let texts = strings.iter().map(|string| Span::new(string.address, u64::from(string.size) + 1));
    Span::merge(own.chain(texts).collect())
}

fn describe(
    world: &World,
    found: BTreeMap<Address, Found>,
    taken: &[Address],
    is_library: impl Fn(&Address) -> bool,
) -> Vec<Function> {
    let exported = world.memory.image.exports.iter().map(|export| &export.address);
    let escaping: FxHashSet<_> =
        taken.iter().chain(exported).copied().filter(|it| found.contains_key(it)).collect();
    let summaries: Vec<_> = found.iter().map(|(entry, function)| (*entry, &function.summary)).collect();
    let signatures = signature::solve(world, &summaries, &escaping);
    let describe = |((entry, found), signature): ((Address, Found), _)| Function {
        entry,
        chunks: found.chunks,
        kind: match found.thunk_to {
            Some(_) => FunctionKind::Thunk,
            None if is_library(&entry) => FunctionKind::Library,
            None => FunctionKind::Code,
        },
        thunk_to: found.thunk_to.and_then(Callee::address),
        returns: world.entries.get(&entry) != Some(&Fate::Never),
        thumb: world.thumb.contains(&entry),
        signature,
        switches: found.switches,
    };
    found.into_iter().zip(signatures).map(describe).collect()
}
