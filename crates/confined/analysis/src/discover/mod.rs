//! Finds every function.
//!
//! Seeds come from the file. Each is walked, which finds its callees; then pointers to code are
//! tried, then the gaps that are left. A function is walked again when something learnt later
//! changes it, such as a new entry inside what seemed to be its body.

mod found;
mod revise;

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, ReferenceKind, Span, SymbolKind, Warning};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::found::Found;
use self::found::summarise;
use crate::flow::{Callee, Fate, Kind, Wait, Walk, World};
use crate::gaps::{self, Coverage};

const MAX_FUNCTIONS: usize = 2_000_000;
const MAX_ROUNDS: usize = 8;

struct Active {
    walk: Walk<'static>,
    /// How many of its calls wait for a callee.
    waiting: usize,
}

pub struct Discovery<'d, 'a> {
    world: &'d mut World<'a>,
    functions: BTreeMap<Address, Found>,
    active: FxHashMap<Address, Box<Active>>,
    /// For each undecided function, the callers that wait for it.
    waiters: FxHashMap<Address, Vec<(Address, Wait)>>,
    ready: Vec<Address>,
    /// Entries added since bodies were last checked against them.
    fresh: BTreeSet<Address>,
    /// Entries that stand without a caller.
    roots: FxHashSet<Address>,
    /// Where switches lead.
    cases: FxHashSet<Address>,
    coverage: Coverage,
    budget: usize,
}

/// `pointed_to` are the addresses that data holds.
pub fn discover(
    world: &mut World,
    pointed_to: &[Address],
    warnings: &mut Vec<Warning>,
) -> BTreeMap<Address, Found> {
    let code_bytes: u64 = world.code.iter().map(|span| span.size()).sum();
    let mut discovery = Discovery {
        coverage: Coverage::new(&world.code),
        world,
        functions: BTreeMap::new(),
        active: FxHashMap::default(),
        waiters: FxHashMap::default(),
        ready: Vec::new(),
        fresh: BTreeSet::new(),
        roots: FxHashSet::default(),
        cases: FxHashSet::default(),
        budget: most_instructions(code_bytes as usize),
    };
    let stated = stated_entries(discovery.world);
    let is_position_independent_x86 =
        discovery.world.abi.global_pointer.is_some() && discovery.world.abi.return_address_size > 0;
    let unwound = discovery.world.extents.iter().filter(|it| !it.fragment).map(|it| it.span.start);
    let roots: Vec<_> = stated.iter().copied().chain(unwound).collect();
    discovery.world.certain.extend(&roots);
    // A linker gives some stubs unwind entries, and they find their slots through the caller's register.
    for root in roots.iter().filter(|_| is_position_independent_x86) {
        discovery.world.stub_target(*root);
    }
    discovery.add_roots(&roots);
    discovery.fresh.clear();
    discovery.settle();
    discovery.absorb_cold_parts(&stated.iter().chain(pointed_to).copied().collect());
    for _ in 0..MAX_ROUNDS {
        let before = discovery.roots.len();
        discovery.try_pointers(pointed_to);
        discovery.try_gaps();
        if discovery.roots.len() == before {
            break;
        }
    }
    if discovery.is_spent() {
        warnings.push(Warning::new("the search for functions stopped at its limit, so some are missing"));
    }
    discovery.functions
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

impl Discovery<'_, '_> {
    fn is_spent(&self) -> bool {
        self.budget == 0 || self.world.entries.len() >= MAX_FUNCTIONS
    }

    /// Makes `entry` a function to be walked, and says whether it is one.
    fn add(&mut self, entry: Address) -> bool {
        let is_allowed = self.world.is_code(entry) && !self.world.corrections.forbids(entry);
        if !self.world.entries.contains_key(&entry) && is_allowed && !self.is_spent() {
            self.world.entries.insert(entry, Fate::Undecided);
            self.fresh.insert(entry);
        }
        self.world.entries.contains_key(&entry)
    }

    fn add_roots(&mut self, entries: &[Address]) {
        let mut entries: Vec<_> = entries.iter().copied().filter(|entry| self.add(*entry)).collect();
        entries.sort_unstable_by(|a, b| b.cmp(a));
        self.roots.extend(&entries);
        self.ready.extend(entries);
        self.run();
    }

    /// Walks until nothing is left to walk.
    fn run(&mut self) {
        loop {
            while let Some(entry) = self.ready.pop() {
                self.advance(entry);
            }
            // What is still active waits in a cycle. Switches may yet open a way out of it.
            let mut stuck: Vec<_> = self.active.keys().copied().collect();
            stuck.sort_unstable();
            for entry in &stuck {
                if self.active.get_mut(entry).is_some_and(|active| active.walk.resolve_jumps(self.world)) {
                    self.ready.push(*entry);
                }
            }
            if self.ready.is_empty() {
                self.waiters.clear();
                for entry in &stuck {
                    self.world.entries.entry(*entry).and_modify(|fate| *fate = fate.or(Fate::Never));
                }
                stuck.into_iter().for_each(|entry| self.finish(entry));
                if self.ready.is_empty() {
                    return;
                }
            }
        }
    }

    fn advance(&mut self, entry: Address) {
        if self.functions.contains_key(&entry) {
            return;
        }
        let start = || Box::new(Active { walk: Walk::new(self.world, entry, None), waiting: 0 });
        let mut active = self.active.remove(&entry).unwrap_or_else(start);
        loop {
            if self.budget == 0 {
                active.walk.give_up();
            }
            active.walk.advance(self.world);
            for wait in std::mem::take(&mut active.walk.waits) {
                if self.add(wait.callee) && self.world.entries[&wait.callee] == Fate::Undecided {
                    if wait.callee != entry && !self.active.contains_key(&wait.callee) {
                        self.ready.push(wait.callee);
                    }
                    self.waiters.entry(wait.callee).or_default().push((entry, wait));
                    active.waiting += 1;
                }
            }
            if active.waiting > 0 || !active.walk.resolve_jumps(self.world) {
                break;
            }
        }
        let returns = active.walk.returns || self.world.stated_fates.contains_key(&entry);
        let is_done = active.waiting == 0;
        self.active.insert(entry, active);
        if returns || is_done {
            let found = if returns { Fate::Returns } else { Fate::Never };
            self.decide(entry, self.world.stated_fates.get(&entry).copied().unwrap_or(found));
        }
        if is_done {
            self.finish(entry);
        }
    }

    fn decide(&mut self, entry: Address, fate: Fate) {
        self.world.entries.insert(entry, fate);
        for (caller, wait) in self.waiters.remove(&entry).unwrap_or_default() {
            let Some(active) = self.active.get_mut(&caller) else { continue };
            active.waiting -= 1;
            if fate == Fate::Returns {
                active.walk.resume(self.world, wait);
            }
            self.ready.push(caller);
        }
    }

    fn finish(&mut self, entry: Address) {
        let Some(active) = self.active.remove(&entry) else { return };
        let body = active.walk.finish(self.world);
        self.budget = self.budget.saturating_sub(body.steps.len());
        for step in &body.steps {
            if let Kind::Call(Callee::Code(callee)) = step.kind {
                self.world.certain.insert(callee);
            }
            if let Kind::Call(Callee::Code(callee)) | Kind::TailCall(Callee::Code(callee)) = step.kind
                && !self.world.entries.contains_key(&callee)
                && self.add(callee)
            {
                self.ready.push(callee);
            }
        }
        for chained in self.world.decoder.chained_entries(entry) {
            if !self.world.entries.contains_key(&chained) && self.add(chained) {
                self.world.certain.insert(chained);
                self.roots.insert(chained);
                self.ready.push(chained);
            }
        }
        if self.world.extent(entry).is_none() {
            for tail in crate::tails::hidden_in(self.world, &body) {
                if !self.world.labels.contains(&tail) && self.add(tail) {
                    self.ready.push(tail);
                }
            }
        }
        let found = summarise(self.world, body);
        self.coverage.add(found.occupies());
        self.cases.extend(found.switches.iter().flat_map(|switch| &switch.cases).map(|case| case.1));
        self.functions.insert(entry, found);
    }

    fn try_pointers(&mut self, pointed_to: &[Address]) {
        let references = self.functions.values().flat_map(|found| &found.references);
        let taken = references.filter(|it| it.kind == ReferenceKind::Address).map(|it| it.to);
        let candidates: BTreeSet<_> =
            taken.chain(pointed_to.iter().copied()).filter(|it| self.world.is_code(*it)).collect();
        let mut searched = Address(0);
        for pointer in candidates {
            let candidate = self.world.entry_from(pointer);
            self.world.enter(candidate);
            if self.world.entries.contains_key(&candidate) {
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
                if !self.cases.contains(&candidate) {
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
