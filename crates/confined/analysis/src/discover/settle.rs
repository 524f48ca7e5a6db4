//! Corrects functions in the light of those that were found after them.

use std::collections::BTreeSet;

use program::processor::Processor;
use program::{Address, Reference, ReferenceKind, Span};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inputs::Outcome;
use super::{Discovery, Found, MAX_ROUNDS};
use crate::flow::Fate;

/// Through how many callers in a row a change is followed at a time.
const MAX_DEPTH: usize = 32;

impl Discovery<'_, '_> {
    /// Walks again each function that later findings contradict, until none does.
    pub(super) fn settle(&mut self) {
        for _ in 0..MAX_ROUNDS {
            if self.is_settled {
                return;
            }
            // Labels go first. A function that is cut at one can take each of its branches for a tail call.
            let mut stale = self.demote_labels();
            stale.extend(self.overrun_tables());
            let known = &**self.world;
            stale.extend(self.entries_where(|found| !found.inputs.hold(known)));
            if stale.is_empty() {
                self.is_settled = true;
                return;
            }
            self.walk_again(stale);
        }
    }

    pub(super) fn entries_where(&self, test: impl Fn(&Found) -> bool + Sync) -> BTreeSet<Address> {
        self.functions.par_iter().filter(|(_, found)| test(found)).map(|(entry, _)| *entry).collect()
    }

    /// Takes back the entries that prove to be inside another function: those that only jumps lead to
    /// and that it runs straight into, such as where a cold part jumps back, and any guess that it
    /// reaches with its frame up or reads as a constant. Returns the functions that this affects.
    fn demote_labels(&mut self) -> BTreeSet<Address> {
        let (known, roots) = (&**self.world, &self.roots);
        let doubted = self.functions.par_iter().flat_map_iter(|(_, found)| {
            found.falls_into.iter().filter(|entry| !roots.contains(entry)).chain(&found.runs_through)
        });
        let mut labels: FxHashSet<_> = doubted.copied().filter(|entry| known.is_guessed(*entry)).collect();
        if Processor::of(known.memory.image.arch).has_literal_pools {
            let read = Span::merge(self.functions.values().flat_map(|it| &it.literals).copied().collect());
            let is_constant = |entry: &&Address| {
                known.is_guessed(**entry) && Span::find(&read, **entry, |it| *it).is_some()
            };
            labels.extend(self.functions.keys().filter(is_constant));
        }
        if labels.is_empty() {
            return BTreeSet::new();
        }
        labels.iter().for_each(|label| self.remove(*label));
        self.world.known_mut().labels.extend(&labels);
        let is_affected = |found: &Found| {
            found
                .callees()
                .chain(found.falls_into.iter().chain(&found.runs_through).copied())
                .any(|it| labels.contains(&it))
        };
        self.entries_where(is_affected)
    }

    /// The functions with a table of guessed length that runs into something that code mentions.
    fn overrun_tables(&mut self) -> BTreeSet<Address> {
        let guessed = Span::merge(
            self.functions.par_iter().flat_map_iter(|(_, found)| &found.guessed_tables).copied().collect(),
        );
        if guessed.is_empty() {
            return BTreeSet::new();
        }
        let mentioned = self.functions.par_iter().flat_map_iter(|(_, found)| &found.references);
        let starts = mentioned.filter(|it| it.kind == ReferenceKind::Address).map(|it| it.to);
        // One that is not at an entry's edge is more likely a number that looks like an address.
        let divides = |to: &Address| {
            Span::find(&guessed, *to, |span| *span).is_some_and(|table| (*to - table.start).is_multiple_of(4))
        };
        let mut limits: BTreeSet<_> = starts.filter(divides).collect();
        limits.retain(|to| self.world.known_mut().table_limits.insert(*to));
        let overruns =
            |table: &Span| table.size() > 1 && limits.range(table.start + 1..table.end).next().is_some();
        self.entries_where(|found| found.guessed_tables.iter().any(overruns))
    }

    /// Also walks the callers of those that turn out differently, and theirs.
    pub(super) fn walk_again(&mut self, mut stale: BTreeSet<Address>) {
        let (mut were_called, mut circular) = (Vec::new(), BTreeSet::new());
        for _ in 0..MAX_DEPTH {
            stale.retain(|entry| self.world.entries.contains(*entry));
            let fates =
                Vec::from_iter(stale.iter().map(|entry| (*entry, Outcome::known(self.world, *entry))));
            for entry in &stale {
                self.world.known_mut().entries.insert(*entry, Fate::Undecided);
                were_called.extend(self.discard(*entry));
            }
            self.schedule.ready.extend(stale.iter().rev());
            self.run();
            let more = self.circular(&stale);
            let known = &**self.world;
            let has_changed = fates.iter().any(|(entry, old)| Outcome::known(known, *entry) != *old);
            stale = if has_changed {
                self.entries_where(|it| !it.inputs.callees_hold(known))
            } else {
                BTreeSet::new()
            };
            if !more.is_empty() {
                circular.extend(more);
                stale.extend(&circular);
            }
            if stale.is_empty() {
                break;
            }
        }
        let may_be_orphan =
            |callee: &Address| self.world.entries.contains(*callee) && !self.roots.contains(callee);
        if !self.keeps_orphans && were_called.iter().any(may_be_orphan) {
            self.drop_orphans();
        }
    }

    /// A function that has been walked again may seem to return through a callee whose own way back is through it.
    /// Returns the functions on such cycles, and those between them and `from`.
    pub(super) fn circular(&self, from: &BTreeSet<Address>) -> Vec<Address> {
        let way_back = |entry: &Address| self.functions.get(entry).map_or(&[][..], |found| &found.way_back);
        let (mut unproven, mut users) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        let mut pending = Vec::from_iter(from.iter().copied());
        while let Some(entry) = pending.pop() {
            if unproven.insert(entry, way_back(&entry).len()).is_none() {
                way_back(&entry).iter().for_each(|callee| users.entry(*callee).or_default().push(entry));
                pending.extend(way_back(&entry));
            }
        }
        let mut proven = Vec::from_iter(unproven.iter().filter(|it| *it.1 == 0).map(|it| *it.0));
        while let Some(entry) = proven.pop() {
            unproven.remove(&entry);
            for user in users.remove(&entry).unwrap_or_default() {
                let Some(left) = unproven.get_mut(&user) else { continue };
                *left -= 1;
                proven.extend((*left == 0).then_some(user));
            }
        }
        unproven.into_keys().collect()
    }

    /// Forgets functions that only code since disowned had called.
    pub(super) fn drop_orphans(&mut self) {
        let mut orphans: FxHashSet<_> =
            self.world.entries.iter().filter(|it| !self.roots.contains(it)).collect();
        let mut alive: Vec<_> =
            self.functions.iter().filter(|(entry, _)| !orphans.contains(entry)).map(|it| it.1).collect();
        while let Some(found) = alive.pop().filter(|_| !orphans.is_empty()) {
            alive.extend(
                found.callees().filter(|it| orphans.remove(it)).filter_map(|it| self.functions.get(&it)),
            );
        }
        orphans.into_iter().for_each(|orphan| self.remove(orphan));
    }

    /// A cold part of a function that has no frame looks like a function in the unwind table. It is
    /// given away by being reached only through one function's conditional branch.
    pub(super) fn absorb_cold_parts(
        &mut self,
        stated: &FxHashSet<Address>,
        is_open: impl Fn(&Address) -> bool,
    ) {
        let branches =
            self.functions.iter().flat_map(|(entry, found)| found.branches_to.iter().map(|to| (*to, *entry)));
        let mut owners = FxHashMap::from_iter(branches.filter(|(to, _)| !stated.contains(to) && is_open(to)));
        if owners.is_empty() {
            return;
        }
        let is_foreign = |entry: Address, it: &Reference| {
            owners.get(&it.to).is_some_and(|owner| *owner != entry || it.kind != ReferenceKind::Jump)
        };
        let foreign = self.functions.par_iter().flat_map_iter(|(entry, found)| {
            found.references.iter().filter(|it| is_foreign(*entry, it)).map(|it| it.to)
        });
        Vec::from_par_iter(foreign).iter().for_each(|shared| _ = owners.remove(shared));
        let mut stale = BTreeSet::new();
        for (part, owner) in owners {
            let index = self.world.extents.binary_search_by_key(&part, |extent| extent.span.start);
            let is_own = self.functions.get(&part).is_some_and(|found| found.thunk_to.is_none());
            // Linkers put cold parts before the ordinary code.
            if let Some(index) = index.ok().filter(|_| is_own && part < owner) {
                self.world.known_mut().extents[index].fragment = true;
                self.remove(part);
                self.absorbed.insert(part, owner);
                stale.insert(owner);
            }
        }
        stale.retain(|owner| self.functions.contains_key(owner));
        if !stale.is_empty() {
            self.walk_again(stale);
            self.settle();
        }
    }
}
