//! Goes on from where the analysis of the file as it is has ended, under corrections and patches.
//!
//! The functions that have read something changed are walked again, and the guesses around them are made again. All
//! else stays, so a function that was found in a gap keeps its entry when its first instruction is patched.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Corrections, ReferenceKind, Span, Unwind, Warning};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Changes, Discovery, Functions, MAX_ROUNDS, Review};
use crate::flow::{Fate, World};

/// How many guessed functions in a row may be the rest of the one before them.
const MAX_PIECES: usize = 16;

/// The functions, and what else a search must have to go on.
#[derive(Serialize, Deserialize)]
pub struct Discovered {
    pub functions: Functions,
    /// It stopped at a limit, and cannot go on.
    pub is_spent: bool,
    /// These are [`Discovery`]'s and [`crate::flow::Known`]'s.
    roots: FxHashSet<Address>,
    absorbed: BTreeMap<Address, Address>,
    certain: FxHashSet<Address>,
    labels: BTreeSet<Address>,
    table_limits: BTreeSet<Address>,
    thumb: FxHashSet<Address>,
    stubs: FxHashMap<Address, Address>,
}

impl Discovered {
    /// The extents as they were given, from those that the search has ended with.
    pub fn given_extents(&self, extents: &[Unwind]) -> Vec<Unwind> {
        let given = |it: &Unwind| Unwind {
            fragment: it.fragment && !self.absorbed.contains_key(&it.span.start),
            ..*it
        };
        extents.iter().map(given).collect()
    }
}

/// Also returns the earlier versions of the functions that were walked again or are gone.
pub fn resume(
    world: &mut World,
    (earlier, changes): (Discovered, &Changes),
    pointed_to: &[Address],
    review: Review,
    warnings: &mut Vec<Warning>,
) -> (Discovered, Functions) {
    let mut discovery = Discovery::new(world);
    discovery.restore(earlier, changes);
    let touched = discovery.entries_where(|found| found.is_touched_by(changes));
    let refused = Vec::from_iter(discovery.world.entries.iter().filter(|it| !discovery.may_start_at(*it)));
    refused.into_iter().for_each(|entry| discovery.remove(entry));
    // They must be undecided before anything new is walked, which would otherwise believe them.
    for entry in touched.iter().rev() {
        if discovery.world.entries.contains(*entry) {
            discovery.discard(*entry);
            discovery.world.known_mut().entries.insert(*entry, Fate::Undecided);
            discovery.schedule.ready.push(*entry);
        }
    }
    let stated = discovery.add_stated();
    discovery.walk_again(discovery.circular(&touched).into_iter().collect());
    discovery.settle();

    let mut reconsidered = BTreeSet::new();
    for _ in 0..MAX_ROUNDS {
        let mut changed = discovery.changed_in_course();
        changed.extend(&touched);
        changed.retain(|entry| reconsidered.insert(*entry));
        if changed.is_empty() {
            break;
        }
        discovery.take_back_guesses(&changed);
    }
    let mentioned = discovery.mentioned_by_replaced();
    discovery
        .absorb_cold_parts(&stated.iter().chain(pointed_to).copied().collect(), |it| mentioned.contains(it));
    if discovery.may_guess_otherwise(changes) {
        discovery.guess(pointed_to);
    }

    discovery.keeps_orphans = false;
    discovery.drop_orphans();
    if !discovery.is_settled {
        discovery.settle();
        discovery.guess(pointed_to);
    }
    discovery.review(review, pointed_to);
    discovery.end(warnings)
}

/// The entries of the functions that a revision has walked or dropped. Only one that has just been walked has its graph.
pub fn redone(found: &Functions, replaced: &Functions) -> impl Iterator<Item = Address> {
    let walked = found.iter().filter(|(_, it)| it.graph.is_some()).map(|(entry, _)| *entry);
    walked.chain(replaced.keys().copied().filter(|entry| !found.contains_key(entry)))
}

/// The bytes that those occupy or take the address of, either now or before but not both.
pub fn reclaimed(found: &Functions, replaced: &Functions) -> Vec<Span> {
    let claims = |all: &Functions, entry: Address| {
        let Some(found) = all.get(&entry) else { return [Vec::new(), Vec::new()] };
        let taken = found.references.iter().filter(|it| it.kind == ReferenceKind::Address);
        [Span::merge(found.occupies().collect()), Span::merge(taken.map(|it| Span::new(it.to, 1)).collect())]
    };
    let pairs = redone(found, replaced)
        .flat_map(|entry| claims(found, entry).into_iter().zip(claims(replaced, entry)));
    pairs.flat_map(|(new, old)| crate::changes::either(&new, &old)).collect()
}

impl Discovery<'_, '_> {
    pub(super) fn end(self, warnings: &mut Vec<Warning>) -> (Discovered, Functions) {
        let is_spent = self.is_spent();
        if is_spent {
            warnings.push(Warning::new("the search for functions stopped at its limit, so some are missing"));
        }
        self.world.commit();
        let Self { world, functions, replaced, roots, absorbed, .. } = self;
        let discovered = Discovered {
            functions,
            is_spent,
            roots,
            absorbed,
            certain: world.certain.clone(),
            labels: world.labels.clone(),
            table_limits: world.table_limits.clone(),
            thumb: world.thumb.clone(),
            stubs: world.stubs.clone(),
        };
        (discovered, replaced.unwrap_or_default())
    }

    fn restore(&mut self, earlier: Discovered, changes: &Changes) {
        let Discovered {
            functions, roots, mut absorbed, certain, labels, table_limits, thumb, stubs, ..
        } = earlier;
        let is_touched = |address: &Address| changes.touch(Span::new(*address, 1));
        let known = self.world.known_mut();
        known.entries = functions.iter().map(|(entry, found)| (*entry, Fate::of(found.returns))).collect();
        let pops = functions.iter().map(|(entry, found)| (*entry, found.summary.pops));
        known.pops = pops.filter(|(_, pops)| *pops > 0).collect();
        (known.certain, known.labels, known.table_limits, known.thumb) =
            (certain, labels, table_limits, thumb);
        known.labels.retain(|label| !is_touched(label));
        known.correct_modes();
        known.stubs.extend(stubs.into_iter().filter(|(stub, _)| !is_touched(stub)));
        absorbed.retain(|part, _| {
            let index = known.extents.binary_search_by_key(part, |extent| extent.span.start);
            let extent = index.ok().filter(|_| !is_touched(part)).map(|index| &mut known.extents[index]);
            extent.is_some_and(|extent| !std::mem::replace(&mut extent.fragment, true))
        });
        self.is_coverage_stale = true;
        functions.values().for_each(|found| self.take_note_of(found));
        (self.functions, self.roots, self.absorbed) = (functions, roots, absorbed);
        (self.replaced, self.keeps_orphans) = (Some(Functions::new()), true);
    }

    /// Not if the same bytes are claimed and pointed to as before, and no others have changed.
    fn may_guess_otherwise(&self, changes: &Changes) -> bool {
        let Some(replaced) = &self.replaced else { return true };
        let redone = redone(&self.functions, replaced).filter_map(|entry| self.functions.get(&entry));
        let code = Span::merge(redone.flat_map(|found| &found.chunks).copied().collect());
        let Corrections { code: made_code, data: made_data, .. } = self.world.corrections;
        !(reclaimed(&self.functions, replaced).is_empty()
            && Span::subtract(&changes.bytes, &code).is_empty()
            && made_code.is_empty()
            && made_data.is_empty())
    }

    /// The functions that have been walked again because a callee turned out differently.
    fn changed_in_course(&self) -> BTreeSet<Address> {
        let disagrees = |entry: &Address, old: &super::Found| {
            self.functions.get(entry).is_some_and(|new| new.inputs.disagree(&old.inputs))
        };
        self.replaced.iter().flatten().filter(|(entry, old)| disagrees(entry, old)).map(|it| *it.0).collect()
    }

    /// What the old and the new versions of the functions that have been walked again refer to.
    fn mentioned_by_replaced(&self) -> FxHashSet<Address> {
        let replaced = self.replaced.iter().flatten();
        let versions = replaced.flat_map(|(entry, old)| self.functions.get(entry).into_iter().chain([old]));
        versions.flat_map(|found| &found.references).map(|it| it.to).collect()
    }

    /// Forgets what was concluded from the earlier versions of these functions, and walks them without it.
    fn take_back_guesses(&mut self, changed: &BTreeSet<Address>) {
        let (mut spans, mut mentioned, mut pieces) = (Vec::new(), FxHashSet::default(), Vec::new());
        let mut stale = BTreeSet::new();
        for entry in changed {
            let old = self.replaced.as_ref().and_then(|replaced| replaced.get(entry));
            for found in self.functions.get(entry).into_iter().chain(old) {
                spans.extend(found.inputs.reach());
                mentioned.extend(found.references.iter().map(|it| it.to));
                let limits = found.references.iter().filter(|it| it.kind == ReferenceKind::Address);
                if limits.clone().any(|it| self.world.table_limits.contains(&it.to)) {
                    stale.insert(*entry);
                }
            }
            let is_piece = |next: &Address| self.world.is_guessed(*next) && self.roots.contains(next);
            let is_new = |next: &Address| !changed.contains(next);
            pieces.extend(
                self.world.entries.after(*entry).take(MAX_PIECES).take_while(is_piece).take_while(is_new),
            );
        }
        let spans = Span::merge(spans);
        let is_near = |address: &Address| {
            mentioned.contains(address) || Span::find(&spans, *address, |span| *span).is_some()
        };

        let known = self.world.known_mut();
        let labels = Vec::from_iter(known.labels.extract_if(.., is_near));
        let limits = Vec::from_iter(known.table_limits.extract_if(.., |it| mentioned.contains(it)));
        let has_label = |span: &Span| {
            labels.get(labels.partition_point(|it| *it < span.start)).is_some_and(|it| *it < span.end)
        };
        let has_limit = |table: &Span| limits.binary_search(&table.end).is_ok();
        stale.extend(self.entries_where(|found| {
            found.chunks.iter().any(has_label) || found.guessed_tables.iter().any(has_limit)
        }));

        let parts = Vec::from_iter(
            self.absorbed.extract_if(.., |part, owner| changed.contains(owner) || is_near(part)),
        );
        for (part, owner) in parts {
            let known = self.world.known_mut();
            if let Ok(index) = known.extents.binary_search_by_key(&part, |extent| extent.span.start) {
                known.extents[index].fragment = false;
            }
            if self.add(part) {
                self.roots.insert(part);
                stale.extend([part, owner]);
            }
        }
        pieces.into_iter().for_each(|piece| self.remove(piece));
        self.walk_again(stale);
        self.settle();
    }
}
