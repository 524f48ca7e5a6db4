//! Corrects functions in the light of those that were found after them.

use std::collections::BTreeSet;

use program::{Address, ReferenceKind, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Discovery, Found, MAX_ROUNDS};
use crate::flow::Fate;
use crate::gaps::Coverage;

impl Discovery<'_, '_> {
    /// Walks again each function that later findings contradict, until none does.
    pub(super) fn settle(&mut self) {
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
    pub(super) fn drop_orphans(&mut self) {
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
    pub(super) fn absorb_cold_parts(&mut self, stated: &FxHashSet<Address>) {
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
}
