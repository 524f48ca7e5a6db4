//! Recognises library functions by the user's FLIRT signatures.

use std::collections::{BTreeMap, BTreeSet};

use lancelot_flirt::{FlirtSignature, FlirtSignatureSet, Symbol};
use program::{Address, Arch, Error, ErrorCode, Platform, Reference, ReferenceKind, Result};

use crate::flow::Known;

/// A shorter function is recognised only if it also calls what its signature says.
const MIN_BYTES: u64 = 12;
/// Each round can use the names that the one before found.
const MAX_ROUNDS: usize = 6;
const MAX_FUNCTION_BYTES: usize = 0x10000;

/// Takes each file's name and bytes.
pub fn parse(files: &[(&str, &[u8])]) -> Result<Vec<FlirtSignature>> {
    // The parser panics on some damage, which is no failure of the worker.
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let parse = |(name, bytes): &(&str, &[u8])| {
        let parsed = std::panic::catch_unwind(|| lancelot_flirt::sig::parse(bytes).ok()).ok().flatten();
        parsed.ok_or_else(|| {
            Error::new(
                ErrorCode::UnsupportedFile,
                format!("`{name}` is damaged, or not a FLIRT signature file"),
            )
        })
    };
    let all: Result<Vec<_>> = files.iter().map(parse).collect();
    std::panic::set_hook(hook);
    Ok(all?.concat())
}

/// The entry of each recognised function, with its name unless several fit.
pub fn recognise(
    world: &Known,
    signatures: Vec<FlirtSignature>,
    entries: impl Iterator<Item = Address>,
    references: &[Reference],
) -> BTreeMap<Address, Option<String>> {
    let mut found = BTreeMap::new();
    if signatures.is_empty() {
        return found;
    }
    let set = FlirtSignatureSet::with_signatures(signatures);
    let matches = |entry: Address| {
        let bytes = world.memory.rest(entry);
        (entry, set.r#match(&bytes[..bytes.len().min(MAX_FUNCTION_BYTES)]))
    };
    let mut open: Vec<_> = entries.map(matches).filter(|(_, fits)| !fits.is_empty()).collect();
    for round in 1..=MAX_ROUNDS {
        open.retain(|(entry, fits)| {
            let verdicts: Vec<_> =
                fits.iter().map(|it| (*it, calls_agree(world, references, &found, *entry, it))).collect();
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
            found.entry(*entry).or_insert(None);
            for symbol in signature.names.iter().filter(|_| is_unique) {
                if let Symbol::Public(it) | Symbol::Local(it) = symbol
                    && world.entries.contains(entry.offset(it.offset))
                {
                    let name = found.entry(entry.offset(it.offset)).or_default();
                    // `?` stands for a collision that the file's author left unresolved.
                    *name = name.take().or((it.name != "?").then(|| plain(world, &it.name).to_owned()));
                }
            }
            false
        });
    }
    found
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
    references: &[Reference],
    found: &BTreeMap<Address, Option<String>>,
    entry: Address,
    signature: &FlirtSignature,
) -> Option<bool> {
    let mut is_known = true;
    for expected in referenced(signature) {
        // The offset is that of the operand, inside the instruction.
        let place = entry.offset(expected.offset);
        let before = &references[..references.partition_point(|it| it.from <= place)];
        let call = before
            .last()
            .filter(|it| place - it.from < 4 && matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump));
        let Some(call) = call else { continue };
        let import = world
            .import_in(*world.stubs.get(&call.to).unwrap_or(&call.to))
            .map(|import| import.name.as_str());
        match import.or_else(|| found.get(&call.to)?.as_deref()) {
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
