//! The stages of analysing a whole program, in their order.
//!
//! A revision runs the same stages. Walking, solving for signatures, and reading strings, classes and names take nearly
//! all the time, and each keeps what has not changed. The rest is a pass over a list, and is simply done again.

use program::processor::Processor;
use program::{
    Address, Class, Corrections, Declarations, Facts, FileKind, FoundString, Function, FunctionKind, Hints,
    Language, Memory, Name, Reference, ReferenceKind, References, Result, Span, Warning,
};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::discover::{self, Discovered, Functions};
use crate::flow::{Callee, Known, World};
use crate::kept::{Earlier, Kept};
use crate::library::{self, Runtime};
use crate::{changes, classes, go, leftovers, names, pointers, signature, strings};

const MAX_WARNINGS: usize = 100;
/// How far after code a pool of constants may lie.
const LITERAL_REACH: u64 = 0x1000;

pub struct Subject<'a> {
    pub memory: Memory<'a>,
    pub hints: &'a Hints,
    pub declarations: &'a Declarations,
    pub corrections: &'a Corrections,
    /// The names and bytes of files of signatures.
    pub signatures: &'a [(&'a str, &'a [u8])],
    /// The loader's.
    pub warnings: Vec<Warning>,
}

pub struct Analysis {
    pub facts: Facts,
    pub references: References,
    pub workings: Workings,
}

/// What each result was worked out from. Only a revision needs it.
#[derive(Serialize, Deserialize)]
pub struct Workings {
    discovered: Discovered,
    /// A digest of what names are made from, the classes aside.
    named_from: u64,
    /// See [`Runtime::has_sets`]. A correction does not bring a library in.
    has_sets: bool,
}

pub fn analyse(subject: Subject) -> Result<Analysis> {
    run(subject, None)
}

/// The analysis of a subject that has corrections or patches, from that of the file as it is. `changed` is what
/// [`crate::changed_bytes`] says of the two.
pub fn revise(
    subject: Subject,
    (facts, references, mut workings): (&Facts, &References, Workings),
    changed: Option<Vec<Span>>,
) -> Result<Analysis> {
    let Some(changed) = changed.filter(|_| !workings.discovered.is_spent) else { return analyse(subject) };
    let functions = Vec::from_iter(workings.discovered.functions.values_mut());
    functions
        .into_par_iter()
        .zip(&references.by_function)
        .for_each(|(found, (_, own))| found.references.clone_from(own));
    run(
        subject,
        Some((
            Earlier {
                facts,
                in_data: &references.in_data,
                named_from: workings.named_from,
                has_sets: workings.has_sets,
            },
            workings.discovered,
            changed,
        )),
    )
}

/// The functions that have names, for a set of signatures.
pub fn sample(subject: Subject) -> Result<Vec<signatures::Sampled>> {
    let (mut world, _, pointed_to) = begin(&subject)?;
    let discovered = discover::discover(&mut world, &pointed_to, &mut |_, _| Vec::new(), &mut Vec::new());
    Ok(library::sample(&world, &discovered.functions))
}

/// Also returns the references in data, and the addresses of code that those lead to.
fn begin<'a>(subject: &Subject<'a>) -> Result<(World<'a>, Vec<Reference>, Vec<Address>)> {
    let &Subject { memory, hints, declarations, corrections, .. } = subject;
    let mut known =
        Known::new(memory, hints, (declarations, corrections), names::extents(hints, corrections));
    go::mark(&mut known, hints.symbols.iter().map(|it| (it.address, it.name.as_str())));
    let in_data = pointers::in_data(&known);
    // MIPS keeps the addresses of whole pages in its offset table.
    let is_page = |to: &Address| known.abi.own_address.is_some() && to.0.is_multiple_of(0x10000);
    let pointed_to =
        Vec::from_iter(in_data.iter().map(|it| it.to).filter(|to| known.is_code(*to) && !is_page(to)));
    Ok((World::new(known)?, in_data, pointed_to))
}

fn run(subject: Subject, earlier: Option<(Earlier, Discovered, Vec<Span>)>) -> Result<Analysis> {
    let mut given = Some(library::Given::parse(subject.signatures)?);
    let (mut world, mut in_data, pointed_to) = begin(&subject)?;
    let Subject { memory, hints, corrections, mut warnings, .. } = subject;

    let (with_built_in, mut runtime) =
        (earlier.as_ref().is_none_or(|it| it.0.has_sets), Ok(Runtime::default()));
    let review = &mut |world: &mut World, found: &Functions| {
        runtime = library::recognise(world, found, given.take().expect("it reviews once"), with_built_in);
        runtime.as_ref().map_or_else(|_| Vec::new(), |it| it.never_returning(world, found))
    };
    let ((mut discovered, replaced), earlier) = match earlier {
        None => {
            ((discover::discover(&mut world, &pointed_to, review, &mut warnings), Functions::new()), None)
        }
        Some((earlier, discovered, changed)) => {
            let extents = discovered.given_extents(&earlier.facts.extents);
            let changes = changes::all(changed, corrections, (&extents, &world.extents));
            let resumed =
                discover::resume(&mut world, (discovered, &changes), &pointed_to, review, &mut warnings);
            (resumed, Some((earlier, changes)))
        }
    };
    let runtime = runtime?;
    let found = &mut discovered.functions;
    let (code, occupied) = rayon::join(
        || Span::merge(found.values().flat_map(|it| &it.chunks).copied().collect()),
        || {
            warnings.extend(found.values().flat_map(|function| function.warnings.iter().cloned()));
            Span::merge(found.values().flat_map(|it| it.occupies()).collect())
        },
    );
    // A relocation inside an instruction is that instruction's own reference.
    in_data.retain(|reference| Span::find(&code, reference.from, |span| *span).is_none());
    let taken = targets(&world, found, &in_data, &[ReferenceKind::Address, ReferenceKind::Pointer]);
    let kept = earlier
        .map(|(earlier, changes)| Kept::of(earlier, &changes, (&world, found, &replaced), (&in_data, &code)));

    let known = world.share();
    let solve = || {
        let exported = memory.image.exports.iter().map(|export| &export.address);
        let escaping = taken.iter().chain(exported).copied().filter(|it| world.entries.contains(*it));
        let escaping = FxHashSet::from_iter(escaping);
        let indirect = runtime.indirect_imports(&world);
        signature::solve(&mut world, found, &replaced, &escaping, &indirect)
    };
    let read_data = || {
        let scanned = kept.as_ref().and_then(Kept::strings);
        let strings = strings::find(&known, &occupied, &taken, scanned, &mut warnings);
        (strings, name(&known, (&in_data, &taken), &runtime, kept.as_ref()))
    };
    let (signatures, (mut strings, (classes, names, named_from))) = rayon::join(solve, read_data);

    let mut image = memory.image.clone();
    if image.language == Language::C && strings::is_rust(&strings) {
        image.language = Language::Rust;
    }
    if image.language == Language::Rust {
        image.sources = crate::rust::sources(&known, &in_data);
    }
    if image.language != Language::C {
        let references = in_order(&world, found, &in_data);
        strings = strings::separate(&mut world, image.language, strings, &references);
    }
    if image.kind == FileKind::Firmware {
        image.constant = firmware_constants(&world, found, &strings);
    }
    // A program can lift the protection of its constants. One that is folded would hide the code that depends on it.
    let written = targets(&world, found, &[], &[ReferenceKind::Write]).into_iter().map(|to| Span::new(to, 4));
    image.constant = Span::subtract(&image.constant, &Span::merge(written.collect()));
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.drain(MAX_WARNINGS..).count();
        warnings.push(Warning::new(format!("{more} more warnings are left out")));
    }

    let describe = |entry: &Address, found: &discover::Found, signature| Function {
        entry: *entry,
        chunks: found.chunks.clone(),
        kind: match found.thunk_to {
            Some(_) => FunctionKind::Thunk,
            None if runtime.functions.contains_key(entry) => FunctionKind::Library,
            None => FunctionKind::Code,
        },
        library: runtime
            .functions
            .get(entry)
            .filter(|_| found.thunk_to.is_none())
            .map(|it| it.library.clone()),
        thunk_to: found.thunk_to.and_then(Callee::address),
        returns: found.returns,
        thumb: known.thumb.contains(entry),
        signature,
        switches: found.switches.clone(),
    };
    let gaps = kept.as_ref().and_then(Kept::gaps);
    let (gaps, functions) = rayon::join(
        || gaps.map_or_else(|| leftovers::list(&mut world, &occupied, &strings), <[_]>::to_vec),
        || found.iter().zip(signatures).map(|((entry, found), it)| describe(entry, found, it)).collect(),
    );
    let facts = Facts {
        names,
        gaps,
        functions,
        debug_format: hints.debug_format,
        corrections: corrections.clone(),
        extents: world.extents.clone(),
        image,
        strings,
        classes,
        warnings,
        managed: None,
    };
    let by_function =
        found.iter_mut().map(|(entry, it)| (*entry, std::mem::take(&mut it.references))).collect();
    Ok(Analysis {
        facts,
        references: References { by_function, in_data },
        workings: Workings { discovered, named_from, has_sets: runtime.has_sets },
    })
}

/// What references of these kinds lead to, sorted.
fn targets(known: &Known, found: &Functions, in_data: &[Reference], kinds: &[ReferenceKind]) -> Vec<Address> {
    let all = found.par_iter().flat_map_iter(|(_, it)| &it.references).chain(in_data);
    let mut targets =
        Vec::from_par_iter(all.filter(|it| kinds.contains(&it.kind)).map(|it| known.referred_to(it.to)));
    targets.extend(known.corrections.references.iter().filter(|it| kinds.contains(&it.kind)).map(|it| it.to));
    targets.par_sort_unstable();
    targets.dedup();
    targets
}

fn in_order(known: &Known, found: &Functions, in_data: &[Reference]) -> Vec<Reference> {
    let all = found.values().map(|it| &it.references[..]).chain([in_data]);
    References::sort(all, |entry| known.is_thumb_entry(entry), known.corrections)
}

/// Also returns [`Workings::named_from`].
fn name(
    known: &Known,
    (in_data, taken): (&[Reference], &[Address]),
    runtime: &Runtime,
    kept: Option<&Kept>,
) -> (Vec<Class>, Vec<Name>, u64) {
    let guids = crate::com::names(known.memory, taken);
    let image = known.memory.image;
    let sources = (&known.hints.symbols, image.imports.len(), runtime, &guids);
    let from = crate::digest(&sources);
    let classes =
        kept.and_then(Kept::classes).map_or_else(|| classes::find(known, in_data, taken), <[_]>::to_vec);
    let earlier = kept.map(|kept| &kept.earlier);
    if let Some(earlier) = earlier.filter(|it| it.named_from == from && it.facts.classes == classes) {
        return (classes, earlier.facts.names.clone(), from);
    }
    let mut recognised = classes::names(&classes);
    let name_of = |entry: &Address| runtime.functions.get(entry)?.name.clone();
    recognised.retain(|(address, _)| name_of(address).is_none());
    recognised.extend(runtime.functions.keys().filter_map(|entry| Some((*entry, name_of(entry)?))));
    recognised.extend(runtime.names.iter().filter(|it| name_of(&it.0).is_none()).cloned());
    recognised.extend(guids);
    let mut names = names::collect(known, &recognised, earlier.map_or(&[], |it| &it.facts.names));
    names::move_to_stubs(&mut names, &runtime.indirect);
    (classes, names, from)
}

/// Firmware does not say what is writable, and a variable taken for a constant would hide code. So
/// only the code, what lies beside it and the strings are trusted.
fn firmware_constants(world: &Known, found: &Functions, strings: &[FoundString]) -> Vec<Span> {
    let code = found.values().flat_map(|function| function.chunks.iter().copied());
    let near = Span::merge(code.map(|it| Span { start: it.start, end: it.end + LITERAL_REACH }).collect());
    let (memory, processor) = (world.memory, Processor::of(world.memory.image.arch));
    let is_near =
        |span: &Span| processor.has_literal_pools && Span::find(&near, span.start, |it| *it).is_some();
    let pools = found.values().flat_map(|it| &it.literals).filter(|span| is_near(span));
    let loads_literal = |it: &&Reference| {
        it.kind == ReferenceKind::Read
            && processor.literal_loads.iter().any(|load| load.starts(memory.rest(it.from), processor.endian))
    };
    let far = found.values().flat_map(|it| &it.references).filter(loads_literal);
    let far = far.map(|it| Span::new(it.to, world.abi.word.into()));
    let tables = found.values().flat_map(|it| &it.switches).flat_map(|switch| &switch.tables);
    // What is read as data may only look like code, and be overwritten before it is read.
    let read = targets(world, found, &[], &[ReferenceKind::Read]).into_iter().map(|to| Span::new(to, 1));
    let code = Span::merge(found.values().flat_map(|it| it.chunks.iter().copied()).collect());
    let own =
        Span::subtract(&code, &Span::merge(read.collect())).into_iter().chain(tables.chain(pools).copied());
    let texts = strings.iter().map(|string| Span::new(string.address, u64::from(string.size) + 1));
    Span::merge(own.chain(far).chain(texts).collect())
}
