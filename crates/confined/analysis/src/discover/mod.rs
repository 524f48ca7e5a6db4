//! Finds every function.
//!
//! Seeds come from the file. Each is walked, which finds its callees; then pointers to code are
//! tried, then the gaps that are left. Each walk records what it has read, and is done again when that changes:
//! through something that is learnt later, such as a new entry inside what seemed to be its body, or through a
//! correction or a patch.

mod found;
mod inputs;
mod progress;
mod resume;
mod schedule;
mod settle;

use std::collections::BTreeMap;

use program::processor::Processor;
use program::{Address, ReferenceKind, Span, SymbolKind, Warning};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub use self::found::Found;
pub use self::inputs::Changes;
pub use self::resume::{Discovered, reclaimed, redone, resume};
use self::schedule::Schedule;
use crate::flow::{Fate, World};
use crate::gaps::{self, Coverage};

const MAX_FUNCTIONS: usize = 2_000_000;
const MAX_ROUNDS: usize = 8;

/// By entry.
pub type Functions = BTreeMap<Address, Box<Found>>;

struct Discovery<'d, 'a> {
    world: &'d mut World<'a>,
    functions: Functions,
    /// If an earlier analysis is being revised, its versions of the functions that have been walked again or dropped.
    replaced: Option<Functions>,
    schedule: Schedule,
    /// No entry or fate has changed since all functions were last checked against them.
    is_settled: bool,
    /// Entries that stand without a caller.
    roots: FxHashSet<Address>,
    /// Each cold part that the unwind table shows as a function, with the function that it belongs to.
    absorbed: BTreeMap<Address, Address>,
    /// Set while guesses are being made again, since most of those that were taken back will return.
    keeps_orphans: bool,
    /// Where switches lead.
    cases: FxHashSet<Address>,
    coverage: Coverage,
    /// `coverage` must be made again before it is used.
    is_coverage_stale: bool,
    budget: usize,
}

/// Is given the functions once they are found, and says which of them never return after all.
pub type Review<'r> = &'r mut dyn FnMut(&mut World, &Functions) -> Vec<Address>;

/// `pointed_to` are the addresses of code that data holds.
pub fn discover(
    world: &mut World,
    pointed_to: &[Address],
    review: Review,
    warnings: &mut Vec<Warning>,
) -> Discovered {
    let mut discovery = Discovery::new(world);
    let stated = discovery.add_stated();
    discovery.settle();
    discovery.absorb_cold_parts(&stated.iter().chain(pointed_to).copied().collect(), |_| true);
    discovery.guess(pointed_to);
    discovery.review(review, pointed_to);
    discovery.end(warnings).0
}

/// Functions can share code, so the work can be quadratic in a file's size, as it is for Haskell's. This many are
/// walked well before the analysis is out of time.
fn most_instructions(code_bytes: usize) -> usize {
    code_bytes.saturating_mul(2) + 6 * code_bytes.min(1 << 20) + 1_000_000
}

fn stated_entries(world: &mut World) -> Vec<Address> {
    let (hints, memory) = (world.hints, world.memory);
    let symbols = hints
        .symbols
        .iter()
        .filter(|it| it.kind == SymbolKind::Function && !crate::names::is_cold_part(&it.name));
    let word = usize::from(world.abi.word);
    let tables = hints.entry_tables.iter().flat_map(|table| {
        (0..table.size()).step_by(word).map_while(|offset| memory.pointer(table.start + offset))
    });
    let all = symbols
        .map(|symbol| symbol.address)
        .chain(memory.image.entry)
        .chain(hints.entries.iter().copied())
        .chain(world.corrections.entries());
    let pointers: Vec<_> = tables.filter(|pointer| world.is_plausible(*pointer)).collect();
    all.chain(pointers.into_iter().map(|pointer| world.entry_from(pointer))).collect()
}

impl<'d, 'a> Discovery<'d, 'a> {
    fn new(world: &'d mut World<'a>) -> Self {
        let code_bytes: u64 = world.code.iter().map(|span| span.size()).sum();
        Self {
            coverage: Coverage::new(&world.code),
            world,
            functions: Functions::new(),
            replaced: None,
            schedule: Schedule::default(),
            is_settled: true,
            roots: FxHashSet::default(),
            absorbed: BTreeMap::new(),
            keeps_orphans: false,
            is_coverage_stale: false,
            cases: FxHashSet::default(),
            budget: most_instructions(code_bytes as usize),
        }
    }

    fn is_spent(&self) -> bool {
        self.budget == 0 || self.world.entries.len() >= MAX_FUNCTIONS
    }

    fn may_start_at(&self, entry: Address) -> bool {
        self.world.is_code(entry) && !self.world.corrections.forbids(entry)
    }

    /// Makes `entry` a function to be walked, and says whether it is one.
    fn add(&mut self, entry: Address) -> bool {
        if self.world.entries.contains(entry) {
            return true;
        }
        let is_allowed = self.may_start_at(entry) && !self.is_spent();
        if is_allowed {
            self.world.commit();
            self.world.known_mut().entries.insert(entry, Fate::Undecided);
            self.is_settled = false;
        }
        is_allowed
    }

    fn add_roots(&mut self, entries: &[Address]) {
        let mut entries: Vec<_> = entries.iter().copied().filter(|entry| self.add(*entry)).collect();
        self.roots.extend(&entries);
        entries.retain(|entry| self.world.entries.get(*entry) == Some(Fate::Undecided));
        entries.sort_unstable_by(|a, b| b.cmp(a));
        self.schedule.ready.extend(entries);
        self.run();
    }

    /// Walks all that the file and the corrections say is a function. Returns those of them that are not only in the
    /// unwind table.
    fn add_stated(&mut self) -> Vec<Address> {
        let stated = stated_entries(self.world);
        let unwound = self.world.extents.iter().filter(|it| !it.fragment).map(|it| it.span.start);
        let roots: Vec<_> = stated.iter().copied().chain(unwound).collect();
        self.world.known_mut().certain.extend(&roots);
        // A linker gives some stubs unwind entries, and they find their slots through the caller's register.
        if self.world.abi.global_pointer.is_some() && self.world.abi.return_address_size > 0 {
            for root in &roots {
                if !self.world.entries.contains(*root) {
                    self.world.stub_target(*root);
                }
            }
        }
        self.add_roots(&roots);
        stated
    }

    /// Takes a function's walk back, and leaves its entry. Returns whom it called.
    fn discard(&mut self, entry: Address) -> Vec<Address> {
        let Some(found) = self.functions.remove(&entry) else { return Vec::new() };
        let callees = found.callees().collect();
        self.is_coverage_stale = true;
        if let Some(replaced) = &mut self.replaced {
            replaced.entry(entry).or_insert(found);
        }
        callees
    }

    fn remove(&mut self, entry: Address) {
        self.discard(entry);
        self.roots.remove(&entry);
        let known = self.world.known_mut();
        known.entries.remove(entry);
        known.pops.remove(&entry);
        self.is_settled = false;
    }

    /// Records what a function claims, so that no guess takes it.
    fn take_note_of(&mut self, found: &Found) {
        if !self.is_coverage_stale {
            self.coverage.add(found.occupies());
        }
        self.cases.extend(found.switches.iter().flat_map(|switch| &switch.cases).map(|case| case.1));
        if !found.frameless_targets.is_empty() {
            self.world.known_mut().frameless_targets.extend(found.frameless_targets.iter().copied());
        }
    }

    fn refresh_coverage(&mut self) {
        if std::mem::take(&mut self.is_coverage_stale) {
            self.coverage = Coverage::new(&self.world.code);
            self.coverage.add(self.functions.values().flat_map(|found| found.occupies()));
        }
    }

    fn review(&mut self, review: Review, pointed_to: &[Address]) {
        self.world.commit();
        let mut entries = review(self.world, &self.functions);
        entries.retain(|it| !self.world.stated_fates.contains_key(it));
        if !entries.is_empty() {
            self.world.known_mut().stated_fates.extend(entries.iter().map(|it| (*it, Fate::Never)));
            self.walk_again(entries.into_iter().collect());
            self.settle();
            self.guess(pointed_to);
        }
    }

    /// Adds the functions that only a pointer or a gap speaks for.
    fn guess(&mut self, pointed_to: &[Address]) {
        for _ in 0..MAX_ROUNDS {
            let before = self.roots.len();
            self.refresh_coverage();
            self.try_pointers(pointed_to);
            self.refresh_coverage();
            self.try_gaps();
            if self.roots.len() == before {
                break;
            }
        }
    }

    fn try_pointers(&mut self, pointed_to: &[Address]) {
        let (known, roots) = (&**self.world, &self.roots);
        let references = self.functions.par_iter().flat_map_iter(|(_, found)| &found.references);
        let taken = references.filter(|it| it.kind == ReferenceKind::Address).map(|it| it.to);
        let is_open =
            |pointer: &Address| known.is_code(*pointer) && !roots.contains(&known.without_mode(*pointer));
        let mut candidates = Vec::from_par_iter(taken.chain(pointed_to.par_iter().copied()).filter(is_open));
        candidates.par_sort_unstable();
        candidates.dedup();
        let mut searched = Address(0);
        for pointer in candidates {
            let candidate = self.world.entry_from(pointer);
            self.world.enter(candidate);
            if self.world.entries.contains(candidate) {
                self.roots.insert(candidate);
            } else if !self.coverage.contains(candidate)
                && !self.world.labels.contains(&candidate)
                && (self.world.stub_target(candidate).is_some()
                    || Span::find(&self.world.areas, candidate, |span| *span).is_some()
                        && self.world.extent(candidate).is_none()
                        && gaps::looks_like_function(self.world, &self.coverage, candidate))
            {
                // It may be a case in the table of a function that is still to be found before it.
                if let Some(&area) = Span::find(&self.world.areas, candidate, |span| *span) {
                    self.search(Span { start: searched.clamp(area.start, candidate), end: candidate });
                    searched = candidate;
                }
                // Where any number could be an address of code, one that falls inside a function is only a number.
                let arch = self.world.memory.image.arch;
                let is_number = arch.is_small()
                    && Processor::of(arch).alignment == 1
                    && self.coverage.contains(candidate);
                if !self.cases.contains(&candidate) && !is_number {
                    self.world.entry_from(pointer);
                    self.add_roots(&[candidate]);
                }
            }
        }
        self.settle();
    }

    fn try_gaps(&mut self) {
        for area in self.world.areas.clone() {
            self.search(area);
        }
        self.settle();
    }

    /// Adds the functions in the parts of `rest` that nothing claims.
    fn search(&mut self, mut rest: Span) {
        while let Some(gap) = self.coverage.next_gap(rest).filter(|_| !self.is_spent()) {
            rest.start = gap.end;
            if let Some(entry) = gaps::first_function(self.world, &self.coverage, gap) {
                self.add_roots(&[entry]);
                rest.start = entry + 1;
            }
        }
    }
}
