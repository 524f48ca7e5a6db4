//! Finds every function.
//!
//! Seeds come from the file. Each is walked, which finds its callees; then pointers to code are
//! tried, then the gaps that are left. A function is walked again when something learnt later
//! changes it, such as a new entry inside what seemed to be its body.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Reference, ReferenceKind, Span, Switch, SymbolKind, Warning};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::{Body, Callee, Fate, Kind, Wait, Walk, World};
use crate::gaps::{self, Coverage};
use crate::signature::Summary;

const MAX_FUNCTIONS: usize = 2_000_000;
/// Functions can share code, so a hostile file could make the work quadratic in its size.
const MAX_INSTRUCTIONS_PER_BYTE: usize = 8;
const MAX_ROUNDS: usize = 8;

pub struct Found {
    pub chunks: Vec<Span>,
    pub references: Vec<Reference>,
    pub switches: Vec<Switch>,
    pub thunk_to: Option<Callee>,
    pub summary: Summary,
    pub warnings: Vec<Warning>,
    guessed_tables: Vec<Span>,
    /// The constants that it reads from among the code.
    pub literals: Vec<Span>,
    /// The functions that it reaches by a conditional jump.
    branches_to: Vec<Address>,
    /// The entries that it runs straight into.
    falls_into: Vec<Address>,
    /// The entries that it reaches with its own frame still up.
    runs_through: Vec<Address>,
}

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
        budget: (code_bytes as usize).saturating_mul(MAX_INSTRUCTIONS_PER_BYTE) + 1_000_000,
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

    /// Walks again each function that later findings contradict, until none does.
    fn settle(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let fresh = std::mem::take(&mut self.fresh);
            let overrun = self.overrun_tables();
            let is_stale = |entry: &Address, found: &Found| {
                let holds_entry = |chunk: &Span| {
                    fresh.range(chunk.start..chunk.end.max(chunk.start)).any(|other| other != entry)
                };
                let jumps_out = |case: &(u32, Address)| fresh.contains(&case.1);
                // Without an extent, a jump over the new entry was a tail call after all.
                let reach = found.chunks.last().map(|last| Span { start: *entry, end: last.end.max(*entry) });
                overrun.contains(entry)
                    || (reach.as_ref().is_some_and(holds_entry) && self.world.extent(*entry).is_none())
                    || found.chunks.iter().any(holds_entry)
                    || found.switches.iter().any(|switch| switch.cases.iter().any(jumps_out))
            };
            let stale: Vec<_> = self
                .functions
                .iter()
                .take_while(|_| !fresh.is_empty() || !overrun.is_empty())
                .filter(|(entry, found)| is_stale(entry, found))
                .map(|it| *it.0)
                .collect();
            let stale = if stale.is_empty() { self.demote_labels() } else { stale };
            if stale.is_empty() {
                return;
            }
            self.walk_again(stale);
        }
    }

    /// Takes back the entries that prove to be inside another function: those that only jumps lead to
    /// and that it runs straight into, such as where a cold part jumps back, and any guess that it
    /// reaches with its frame up. Returns the functions that this affects.
    fn demote_labels(&mut self) -> Vec<Address> {
        let run_into = self.functions.values().flat_map(|found| &found.falls_into);
        let run_through = self.functions.values().flat_map(|found| &found.runs_through);
        let doubted = run_into.filter(|entry| !self.roots.contains(entry)).chain(run_through);
        let labels: FxHashSet<_> = doubted.copied().filter(|entry| self.world.is_guessed(*entry)).collect();
        if labels.is_empty() {
            return Vec::new();
        }
        for label in &labels {
            self.roots.remove(label);
            self.functions.remove(label);
            self.world.entries.remove(label);
        }
        self.world.labels.extend(&labels);
        let is_affected = |found: &Found| {
            found
                .callees()
                .chain(found.falls_into.iter().chain(&found.runs_through).copied())
                .any(|it| labels.contains(&it))
        };
        self.functions.iter().filter(|(_, found)| is_affected(found)).map(|it| *it.0).collect()
    }

    /// The functions with a table of guessed length that runs into something that code mentions.
    fn overrun_tables(&mut self) -> FxHashSet<Address> {
        let guessed =
            Span::merge(self.functions.values().flat_map(|found| found.guessed_tables.clone()).collect());
        let mentioned = self.functions.values().flat_map(|found| &found.references);
        let starts = mentioned.filter(|it| it.kind == ReferenceKind::Address).map(|it| it.to);
        // One that is not at an entry's edge is more likely a number that looks like an address.
        let divides = |to: &Address| {
            Span::find(&guessed, *to, |span| *span).is_some_and(|table| (*to - table.start).is_multiple_of(4))
        };
        let limits: BTreeSet<_> =
            starts.filter(divides).filter(|to| self.world.table_limits.insert(*to)).collect();
        let overruns =
            |table: &Span| table.size() > 1 && limits.range(table.start + 1..table.end).next().is_some();
        self.functions
            .iter()
            .filter(|(_, found)| found.guessed_tables.iter().any(overruns))
            .map(|it| *it.0)
            .collect()
    }

    fn walk_again(&mut self, mut stale: Vec<Address>) {
        let mut were_called = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let fates: Vec<_> =
                stale.iter().map(|entry| self.world.entries.insert(*entry, Fate::Undecided)).collect();
            for entry in &stale {
                were_called.extend(self.functions.remove(entry).iter().flat_map(Found::callees));
            }
            self.ready.extend(stale.iter().rev());
            self.run();
            let changed =
                stale.iter().zip(fates).filter(|(entry, old)| self.world.entries.get(entry) != old.as_ref());
            stale = self.callers_of(&changed.map(|it| *it.0).collect());
            if stale.is_empty() {
                break;
            }
        }
        if were_called
            .iter()
            .any(|callee| self.world.entries.contains_key(callee) && !self.roots.contains(callee))
        {
            self.drop_orphans();
        }
        self.coverage = Coverage::new(&self.world.code);
        self.coverage.add(self.functions.values().flat_map(Found::occupies));
    }

    fn callers_of(&self, callees: &FxHashSet<Address>) -> Vec<Address> {
        let calls_one =
            |found: &Found| !callees.is_empty() && found.callees().any(|callee| callees.contains(&callee));
        self.functions.iter().filter(|(_, found)| calls_one(found)).map(|it| *it.0).collect()
    }

    /// Forgets functions that only code since disowned had called.
    fn drop_orphans(&mut self) {
        let mut orphans: FxHashSet<_> =
            self.world.entries.keys().filter(|it| !self.roots.contains(it)).copied().collect();
        let mut alive: Vec<_> =
            self.functions.iter().filter(|(entry, _)| !orphans.contains(entry)).map(|it| it.1).collect();
        while let Some(found) = alive.pop().filter(|_| !orphans.is_empty()) {
            alive.extend(
                found.callees().filter(|it| orphans.remove(it)).filter_map(|it| self.functions.get(&it)),
            );
        }
        for orphan in orphans {
            self.functions.remove(&orphan);
            self.world.entries.remove(&orphan);
        }
    }

    /// A cold part of a function that has no frame looks like a function in the unwind table. It is
    /// given away by being reached only through one function's conditional branch.
    fn absorb_cold_parts(&mut self, stated: &FxHashSet<Address>) {
        let mut owners: FxHashMap<Address, Option<Address>> = FxHashMap::default();
        for (entry, found) in &self.functions {
            owners.extend(
                found.branches_to.iter().filter(|it| !stated.contains(it)).map(|it| (*it, Some(*entry))),
            );
        }
        for (entry, found) in &self.functions {
            for reference in &found.references {
                if let Some(owner) = owners.get_mut(&reference.to) {
                    *owner = owner.filter(|owner| owner == entry && reference.kind == ReferenceKind::Jump);
                }
            }
        }
        let mut stale = BTreeSet::new();
        for (part, owner) in owners.into_iter().filter_map(|(part, owner)| Some((part, owner?))) {
            let index = self.world.extents.binary_search_by_key(&part, |extent| extent.span.start);
            let is_own = self.functions.get(&part).is_some_and(|found| found.thunk_to.is_none());
            // Linkers put cold parts before the ordinary code.
            if let Some(index) = index.ok().filter(|_| is_own && part < owner) {
                self.world.extents[index].fragment = true;
                self.world.entries.remove(&part);
                self.roots.remove(&part);
                self.functions.remove(&part);
                stale.insert(owner);
            }
        }
        stale.retain(|owner| self.functions.contains_key(owner));
        if !stale.is_empty() {
            self.walk_again(stale.into_iter().collect());
            self.settle();
        }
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

impl Found {
    fn callees(&self) -> impl Iterator<Item = Address> {
        self.references
            .iter()
            .filter(|it| matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump))
            .map(|it| it.to)
    }

    /// Its code, and the tables that lie among code.
    pub fn occupies(&self) -> impl Iterator<Item = Span> {
        self.chunks
            .iter()
            .chain(&self.literals)
            .chain(self.switches.iter().flat_map(|switch| &switch.tables))
            .copied()
    }
}

/// Keeps what later stages need of a body, which is far less than its instructions.
fn summarise(world: &mut World, mut body: Body) -> Found {
    let mut references: Vec<_> =
        body.mentions.iter().map(|it| Reference { from: it.from, to: it.to, kind: it.kind }).collect();
    references.sort_unstable();
    references.dedup();
    let areas = &world.areas;
    let literals = body
        .mentions
        .iter()
        .filter(|it| it.kind == ReferenceKind::Read && Span::find(areas, it.to, |span| *span).is_some());
    let literals = Span::merge(literals.map(|it| Span::new(it.to, it.size.into())).collect());
    let branches_to = body.steps.iter().filter_map(|step| match step.kind {
        Kind::TailCall(Callee::Code(target)) if step.conditional => Some(target),
        _ => None,
    });
    let thunk_to = match body.steps[..body.reachable] {
        [ref before @ .., last] if !last.conditional && before.len() < 6 => match last.kind {
            Kind::TailCall(callee @ Callee::Import(_)) => world.stub_target(body.entry).map(|_| callee),
            Kind::TailCall(callee @ Callee::Code(_)) => {
                let does_nothing =
                    |step: &crate::flow::Step| step.kind == Kind::Plain && step.writes | step.reads.any == 0;
                (before.iter().all(does_nothing) && references.len() == 1).then_some(callee)
            }
            _ => None,
        },
        _ => None,
    };
    Found {
        chunks: chunks_with_padding(world, &body),
        references,
        thunk_to,
        literals,
        branches_to: branches_to.collect(),
        falls_into: falls_into(world, &body),
        runs_through: runs_through(world, &body),
        summary: Summary::of(world, &body),
        switches: std::mem::take(&mut body.switches),
        guessed_tables: body.guessed_tables,
        warnings: body.warnings,
    }
}

fn falls_into(world: &mut World, body: &Body) -> Vec<Address> {
    if world.extent(body.entry).is_some() {
        return Vec::new();
    }
    let runs_on =
        body.steps.iter().filter(|step| step.falls && step.callee().is_none() && step.end() != body.entry);
    let into_entry: Vec<_> = runs_on.filter(|step| world.entries.contains_key(&step.end())).collect();
    // Padding that follows a call which does not come back is no way in.
    let is_real = |step: &&crate::flow::Step| world.decoder.skip_padding(step.address) == step.address;
    into_entry.into_iter().filter(is_real).map(|step| step.end()).collect()
}

fn runs_through(world: &World, body: &Body) -> Vec<Address> {
    if world.extent(body.entry).is_some() {
        return Vec::new();
    }
    let framed = (0..body.reachable).filter(|index| body.steps[*index].depth.is_some_and(|depth| depth < 0));
    let jumps = framed.filter(|index| matches!(body.steps[*index].kind, Kind::Jump(_) | Kind::Switch(_)));
    let reached = jumps.flat_map(|index| body.successors(index)).map(|next| body.steps[next].address);
    reached.filter(|address| *address != body.entry && world.is_guessed(*address)).collect()
}

/// The body's code, joined across the padding that aligns its branch targets.
fn chunks_with_padding(world: &mut World, body: &Body) -> Vec<Span> {
    let mut chunks = body.chunks();
    chunks.dedup_by(|next, kept| {
        let is_padding = next.start - kept.end < 64 && world.decoder.skip_padding(kept.end) >= next.start;
        let joins = is_padding && !world.entries.contains_key(&next.start);
        if joins {
            kept.end = next.end;
        }
        joins
    });
    chunks
}
