//! Recognises library functions by the user's FLIRT signatures.

use std::collections::{BTreeMap, BTreeSet};

use lancelot_flirt::{FlirtSignature, FlirtSignatureSet, SigElement, Symbol};
use program::{Address, Arch, Error, ErrorCode, Library, Platform, ReferenceKind, Result};
use rayon::prelude::*;
use signatures::matching::Callee;

use super::graph::Graph;
use super::{Recognised, Runtime};
use crate::discover::Found;
use crate::flow::Known;

/// A shorter function is recognised only if it also calls what its signature says.
const MIN_BYTES: u64 = 12;
/// Each round can use the names that the one before found.
const MAX_ROUNDS: usize = 6;
const MAX_FUNCTION_BYTES: usize = 0x10000;
/// A signature says this of any longer function.
const MAX_STATED_BYTES: u64 = 0x8000;

/// The pattern of a signature covers so many bytes, and its checksum those after them.
const PATTERN_BYTES: u64 = 32;

/// A match with a checksum of so many bytes is no chance. Any other needs company: so many other names of library
/// functions among the functions this far on each side.
const SURE_CHECKSUM_BYTES: u8 = 32;
const COMPANY: usize = 4;
const COMPANY_REACH: usize = 8;
/// A signature that fits more functions than this says nothing of any.
const MAX_ALIKE: usize = 3;

pub struct File<'f> {
    name: &'f str,
    signatures: Vec<FlirtSignature>,
}

/// Takes each file's name and bytes.
pub fn parse<'f>(files: &[(&'f str, &[u8])]) -> Result<Vec<File<'f>>> {
    // The parser panics on some damage, which is no failure of the worker.
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let parse = |(name, bytes): &(&'f str, &[u8])| {
        let parsed = std::panic::catch_unwind(|| lancelot_flirt::sig::parse(bytes).ok()).ok().flatten();
        parsed.map(|signatures| File { name, signatures }).ok_or_else(|| {
            Error::new(
                ErrorCode::UnsupportedFile,
                format!("`{name}` is damaged, or not a FLIRT signature file"),
            )
        })
    };
    let all = files.par_iter().map(parse).collect();
    std::panic::set_hook(hook);
    all
}

pub fn recognise(world: &Known, graph: &Graph, files: Vec<File>, runtime: &mut Runtime) {
    let mut unsure = Vec::from_iter(files.into_iter().flat_map(|file| apply(world, graph, file, runtime)));
    let name = |runtime: &Runtime, entry: &Address| runtime.functions.get(entry)?.name.clone();
    let mut counts = BTreeMap::<_, usize>::new();
    unsure.iter().filter_map(|it| name(runtime, it)).for_each(|it| *counts.entry(it).or_default() += 1);
    let is_common =
        |runtime: &Runtime, entry: &Address| name(runtime, entry).is_some_and(|it| counts[&it] > MAX_ALIKE);
    let is_alone = |runtime: &Runtime, entry: &Address| {
        let position = graph.position(*entry).unwrap_or(0);
        let around =
            graph.entries[position.saturating_sub(COMPANY_REACH)..].iter().take(2 * COMPANY_REACH + 1);
        BTreeSet::from_iter(around.filter(|it| it.0 != *entry).filter_map(|it| name(runtime, &it.0))).len()
            < COMPANY
    };
    for is_stray in [&is_common as &dyn Fn(&Runtime, &Address) -> bool, &is_alone, &is_alone] {
        let strays = Vec::from_iter(unsure.extract_if(.., |it| is_stray(runtime, it)));
        strays.iter().for_each(|it| drop(runtime.functions.remove(it)));
    }
}

/// Making a matcher for a million signatures takes seconds, and few of them start as any function here does.
fn that_may_fit(world: &Known, graph: &Graph, mut signatures: Vec<FlirtSignature>) -> FlirtSignatureSet {
    let start = |entry| {
        let bytes = world.memory.rest(entry);
        &bytes[..bytes.len().min(PATTERN_BYTES as usize)]
    };
    let starts = BTreeSet::from_iter(graph.entries.iter().map(|it| start(it.0)));
    signatures.retain(|signature| {
        let fixed = signature
            .byte_sig
            .0
            .iter()
            .map_while(|it| if let SigElement::Byte(byte) = it { Some(*byte) } else { None });
        let fixed = Vec::from_iter(fixed.take(PATTERN_BYTES as usize));
        starts.range(&fixed[..]..).next().is_some_and(|it| it.starts_with(&fixed))
    });
    FlirtSignatureSet::with_signatures(signatures)
}

/// A function gets its name unless several fit. Returns those that nothing else knew, and that may fit by chance.
fn apply(world: &Known, graph: &Graph, file: File, runtime: &mut Runtime) -> Vec<Address> {
    let library = Library { name: file.name.trim_end_matches(".sig").into(), is_doubtful: false };
    let (set, mut unsure) = (that_may_fit(world, graph, file.signatures), Vec::new());
    let matches = |entry: Address, function: &Found| {
        let bytes = world.memory.rest(entry);
        let size = function.chunks.iter().find(|it| it.start == entry).map_or(0, |it| it.size());
        let mut fits = set.r#match(&bytes[..bytes.len().min(MAX_FUNCTION_BYTES)]);
        fits.retain(|it| it.size_of_function >= size.min(MAX_STATED_BYTES));
        (entry, fits)
    };
    let mut open: Vec<_> =
        graph.entries.iter().map(|it| matches(it.0, it.1)).filter(|(_, fits)| !fits.is_empty()).collect();
    for round in 1..=MAX_ROUNDS {
        open.retain(|(entry, fits)| {
            let verdicts: Vec<_> =
                fits.iter().map(|it| (*it, calls_agree(world, graph, runtime, *entry, it))).collect();
            let is_telling =
                |it: &FlirtSignature| it.size_of_function >= MIN_BYTES || referenced(it).next().is_some();
            let confirmed = verdicts.iter().filter(|it| it.1 == Some(true) && is_telling(it.0));
            // In the end, a long match counts even if what it calls was never named.
            let likely = verdicts
                .iter()
                .filter(|it| round == MAX_ROUNDS && it.1.is_none() && it.0.size_of_function >= 4 * MIN_BYTES);
            let best: Vec<_> =
                if confirmed.clone().next().is_some() { confirmed.collect() } else { likely.collect() };
            let Some((signature, _)) = best.first() else { return true };
            let is_unique = best.iter().map(|it| it.0.get_name()).collect::<BTreeSet<_>>().len() == 1;
            let checked_to = *entry + PATTERN_BYTES + u64::from(signature.size_of_bytes_crc16);
            let mut add = |entry: Address, name: Option<String>| {
                let new = || Recognised {
                    library: library.clone(),
                    name: None,
                    checked_to: Some(checked_to.max(entry)),
                };
                if signature.size_of_bytes_crc16 < SURE_CHECKSUM_BYTES
                    && !runtime.functions.contains_key(&entry)
                {
                    unsure.push(entry);
                }
                let known = runtime.functions.entry(entry).or_insert_with(new);
                if known.name.is_none() && name.is_some() {
                    *known = Recognised { name, ..new() };
                }
            };
            add(*entry, None);
            for symbol in signature.names.iter().filter(|_| is_unique) {
                if let Symbol::Public(it) | Symbol::Local(it) = symbol
                    && graph.position(entry.offset(it.offset)).is_some()
                {
                    // `?` stands for a collision that the file's author left unresolved.
                    add(entry.offset(it.offset), (it.name != "?").then(|| plain(world, &it.name).to_owned()));
                }
            }
            false
        });
    }
    unsure
}

fn referenced(signature: &FlirtSignature) -> impl Iterator<Item = &lancelot_flirt::Name> {
    signature
        .names
        .iter()
        .filter_map(|symbol| if let Symbol::Reference(name) = symbol { Some(name) } else { None })
}

/// Whether a function calls what a signature says that it does. `None` if that is not known yet.
fn calls_agree(
    world: &Known,
    graph: &Graph,
    runtime: &Runtime,
    entry: Address,
    signature: &FlirtSignature,
) -> Option<bool> {
    let (references, mut is_known) = (&graph.entries[graph.position(entry)?].1.references, true);
    for expected in referenced(signature) {
        // The offset is that of the operand, inside the instruction.
        let place = entry.offset(expected.offset);
        let before = &references[..references.partition_point(|it| it.from <= place)];
        let call = before
            .last()
            .filter(|it| place - it.from < 4 && matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump));
        let Some(call) = call else { continue };
        let name = graph.callee(call.to).and_then(|callee| match callee {
            Callee::Imported(name) => Some(name),
            Callee::Own(own) => runtime.functions.get(&graph.entries[own as usize].0)?.name.as_deref(),
        });
        match name {
            Some(name) if name != plain(world, expected.name.trim_start_matches("__imp_")) => {
                return Some(false);
            }
            Some(_) => {}
            None => is_known = false,
        }
    }
    is_known.then_some(true)
}

/// 32-bit Windows puts an underscore before each C name, and the size of its arguments after.
fn plain<'n>(world: &Known, name: &'n str) -> &'n str {
    let image = world.memory.image;
    let bare = name
        .strip_prefix(['_', '@'])
        .filter(|_| (image.arch, image.platform) == (Arch::X86, Platform::Windows));
    bare.and_then(|bare| bare.split('@').next()).unwrap_or(name)
}
