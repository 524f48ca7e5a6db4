//! The program's functions as the matcher takes them: without thunks, and with their strings and callees.

use std::borrow::Cow;

use program::{Address, FileKind, ReferenceKind, Symbol, SymbolKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use signatures::matching::{self, Origin};
use signatures::{Features, Sampled};

use crate::discover::{Found, Functions};
use crate::flow::{Callee, Known};
use crate::plan::MAX_THUNKS;

/// A linker's stub for an indirect function is no longer than this.
const MAX_STUB_BYTES: u64 = 32;

pub struct Graph<'g, 'a> {
    known: &'g Known<'a>,
    found: &'g Functions,
    /// Sorted.
    pub entries: Vec<(Address, &'g Found)>,
    /// The resolver for each stub and slot of an indirect function.
    indirect: FxHashMap<Address, Address>,
    /// See [`indirect_stubs`].
    pub stubs: Vec<[Address; 3]>,
}

/// A GNU indirect function is called through a slot that its resolver fills at start-up. Returns each stub that jumps through
/// such a slot, with the slot and the resolver. A shared library's resolvers keep their names, which it exports.
fn indirect_stubs(known: &Known, found: &Functions) -> Vec<[Address; 3]> {
    let image = known.memory.image;
    let resolvers = FxHashMap::from_iter(image.linkage.indirect_slots.iter().copied());
    if resolvers.is_empty() || image.kind != FileKind::Executable {
        return Vec::new();
    }
    let stub = |(entry, function): (&Address, &Found)| {
        let is_small = function.chunks.iter().map(|it| it.size()).sum::<u64>() <= MAX_STUB_BYTES;
        let only_jumps = function.summary.calls_unknown
            && !function.summary.branches
            && !function.summary.jumps_to.is_empty();
        let changes_arguments = function.summary.writes & known.abi.argument_registers() != 0;
        let mut reads = function.references.iter().filter(|it| it.kind == ReferenceKind::Read);
        (is_small && only_jumps && !changes_arguments).then_some(())?;
        reads.find_map(|it| Some([*entry, it.to, known.without_mode(*resolvers.get(&it.to)?)]))
    };
    found.iter().filter_map(|(entry, function)| stub((entry, function))).collect()
}

impl<'g, 'a> Graph<'g, 'a> {
    pub fn new(known: &'g Known<'a>, found: &'g Functions) -> Self {
        let slots =
            known.memory.image.linkage.indirect_slots.iter().map(|it| (it.0, known.without_mode(it.1)));
        let stubs = indirect_stubs(known, found);
        let indirect =
            FxHashMap::from_iter(slots.chain(stubs.iter().map(|[stub, _, resolver]| (*stub, *resolver))));
        let own = found.iter().filter(|(entry, it)| it.thunk_to.is_none() && !indirect.contains_key(entry));
        Self { known, found, entries: own.map(|(entry, it)| (*entry, &**it)).collect(), indirect, stubs }
    }

    pub fn position(&self, entry: Address) -> Option<usize> {
        self.entries.binary_search_by_key(&entry, |it| it.0).ok()
    }

    fn strings(&self, function: &Found) -> impl Iterator<Item = u32> {
        let taken = function.references.iter().filter(|it| it.kind == ReferenceKind::Address);
        let constant =
            taken.filter(|it| self.known.memory.image.is_constant(it.to) && !self.is_function(it.to));
        constant.filter_map(|it| signatures::of_string(self.known.memory.rest(it.to)))
    }

    fn is_function(&self, pointer: Address) -> bool {
        self.known.is_code(pointer) && self.known.entries.contains(self.known.without_mode(pointer))
    }

    /// The shapes of all functions, and the marks of their strings. Both are sorted.
    pub fn anchors(&self) -> [Vec<u32>; 2] {
        let shapes = self.entries.par_iter().map(|it| it.1.features.shape).collect();
        let strings = self.entries.par_iter().flat_map_iter(|it| self.strings(it.1)).collect();
        [shapes, strings].map(|mut all: Vec<u32>| {
            all.par_sort_unstable();
            all.dedup();
            all
        })
    }

    /// What a reference to this address reaches.
    pub fn callee(&self, to: Address) -> Option<matching::Callee<'a>> {
        let mut at = self.known.without_mode(to);
        for _ in 0..MAX_THUNKS {
            if let Some(import) = self.known.import_in(at) {
                return (import.kind != SymbolKind::Data).then_some(matching::Callee::Imported(&import.name));
            }
            match self
                .indirect
                .get(&at)
                .copied()
                .or_else(|| self.found.get(&at)?.thunk_to.and_then(Callee::address))
            {
                Some(next) => at = next,
                None => break,
            }
        }
        self.position(at).map(|it| matching::Callee::Own(it as u32))
    }

    fn function(&self, position: usize) -> (Features, Vec<matching::Callee<'a>>) {
        let function = self.entries[position].1;
        let mut features = function.features.clone();
        features.marks.extend(self.strings(function));
        features.marks.sort_unstable();
        features.marks.dedup();
        let leads_to_code = |it: &&program::Reference| match it.kind {
            ReferenceKind::Call | ReferenceKind::Jump => true,
            ReferenceKind::Address => self.is_function(it.to),
            _ => self.indirect.contains_key(&it.to),
        };
        let mut callees = Vec::from_iter(
            function.references.iter().filter(leads_to_code).filter_map(|it| self.callee(it.to)),
        );
        callees.retain(|it| *it != matching::Callee::Own(position as u32));
        callees.sort_unstable();
        callees.dedup();
        (features, callees)
    }

    /// For each function, the name that a set would have for it, if the file has any.
    pub fn symbols(&self) -> Vec<Option<Cow<'a, str>>> {
        let mut best: Vec<Option<&Symbol>> = vec![None; self.entries.len()];
        let rank = |it: &'a Symbol| {
            (it.kind != SymbolKind::Function, crate::names::obscurity(&it.name), it.name.len(), &it.name)
        };
        for symbol in self.known.hints.symbols.iter().filter(|it| it.kind != SymbolKind::Data) {
            if let Some(position) = self.position(symbol.address) {
                best[position] = best[position].into_iter().chain([symbol]).min_by_key(|it| rank(it));
            }
        }
        best.into_par_iter()
            .map(|it| it.map(|symbol| crate::names::without_rust_hash(&symbol.name)))
            .collect()
    }

    pub fn functions<'f>(
        &self,
        symbols: &'f [Option<Cow<str>>],
        origin: impl Fn(Address, &Found) -> Origin + Sync,
    ) -> Vec<matching::Function<'f>>
    where
        'a: 'f,
    {
        let function = |(position, symbol): (usize, &'f Option<Cow<str>>)| {
            let (features, callees) = self.function(position);
            matching::Function {
                features,
                callees,
                symbol: symbol.as_deref(),
                origin: origin(self.entries[position].0, self.entries[position].1),
            }
        };
        symbols.par_iter().enumerate().map(function).collect()
    }

    /// Those that have names.
    pub fn sampled(&self) -> Vec<Sampled> {
        let symbols = self.symbols();
        let name = |callee: &matching::Callee| match callee {
            matching::Callee::Own(own) => symbols[*own as usize].as_deref().map(String::from),
            matching::Callee::Imported(name) => Some(crate::names::without_rust_hash(name).into_owned()),
        };
        let sampled = |it: matching::Function| {
            Some(Sampled {
                name: it.symbol?.into(),
                callees: it.callees.iter().filter_map(name).collect(),
                features: it.features,
            })
        };
        self.functions(&symbols, |_, _| Origin::Unknown).into_iter().filter_map(sampled).collect()
    }
}
