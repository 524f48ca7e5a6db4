//! What one walk has read of the program, so that we can tell when it must be done again.

use program::{Address, ReferenceKind, Span};
use serde::{Deserialize, Serialize};

use super::Found;
use crate::flow::{Body, Fate, Kind, Known, World};

/// How far from an address a walk may read: an instruction, a word, or the start of a callee, where it looks for a
/// stub or a compiler's helper.
const LOOK_AHEAD: u64 = 32;

#[derive(Serialize, Deserialize)]
pub struct Inputs {
    /// Where it matters which functions start. Sorted and merged.
    reach: Vec<Span>,
    /// A digest of the entries there.
    entries: u64,
    callees: Vec<(Address, Outcome)>,
    /// See [`Body::looked_at`].
    looked_at: Vec<Span>,
}

/// What a walk takes a call to do.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    returns: bool,
    pops: u16,
    /// Its import then says how much it takes off the stack.
    is_stub: bool,
}

impl Outcome {
    pub fn known(known: &Known, callee: Address) -> Self {
        Self::of(known, callee, || known.stubs.contains_key(&callee))
    }

    /// Whether it is what an undecided callee is taken to do.
    pub fn is_plain(self) -> bool {
        self == Self { returns: true, pops: 0, is_stub: false }
    }

    fn of(known: &Known, callee: Address, is_stub: impl FnOnce() -> bool) -> Self {
        let may_pop = known.abi.registers_are_optional;
        Self {
            returns: known.entries.get(callee) != Some(Fate::Never),
            pops: if may_pop { known.pops.get(&callee).copied().unwrap_or(0) } else { 0 },
            is_stub: may_pop && is_stub(),
        }
    }
}

/// What differs from the analysis that is being revised. Both are sorted and merged.
pub struct Changes {
    pub bytes: Vec<Span>,
    /// Where something has been said of the bytes: that a function starts, that they are data, and the like.
    pub places: Vec<Span>,
}

impl Changes {
    /// Whether reading at any of these addresses, or asking about them, could have another answer now.
    pub fn touch(&self, span: Span) -> bool {
        span.overlaps_any(&self.places)
            || Span::new(span.start, span.size() + LOOK_AHEAD - 1).overlaps_any(&self.bytes)
    }
}

impl Inputs {
    pub fn of(world: &mut World, body: &mut Body, chunks: &[Span]) -> Self {
        let mut reach = [chunks, &body.swept].concat();
        if world.extent(body.entry).is_none() {
            // A jump over another entry is a tail call, and a call that comes last before one does not return.
            reach.extend(chunks.last().map(|last| Span { start: body.entry, end: last.end.max(body.entry) }));
            for call in body.steps.iter().filter(|step| matches!(step.kind, Kind::Call(_)) && !step.falls) {
                reach.push(Span { start: call.end(), end: world.decoder.skip_padding(call.end()) + 1 });
            }
        }
        let reach = Span::merge(reach);
        body.consulted.sort_unstable();
        body.consulted.dedup();
        let outcome = |callee: &Address| {
            (*callee, Outcome::of(world, *callee, || world.resolved_stub(*callee).is_some()))
        };
        Self {
            entries: entries_in(world, &reach),
            reach,
            callees: body.consulted.iter().map(outcome).collect(),
            looked_at: Span::merge(std::mem::take(&mut body.looked_at)),
        }
    }

    /// Whether the walk would get the same answers about other functions now.
    pub fn hold(&self, known: &Known) -> bool {
        self.callees_hold(known) && entries_in(known, &self.reach) == self.entries
    }

    pub fn callees_hold(&self, known: &Known) -> bool {
        self.callees.iter().all(|(callee, outcome)| Outcome::known(known, *callee) == *outcome)
    }

    /// Whether a callee that both walks asked about returns for only one of them.
    pub fn disagree(&self, other: &Self) -> bool {
        self.callees.iter().any(|(callee, outcome)| {
            let same = other.callees.binary_search_by_key(callee, |it| it.0);
            same.is_ok_and(|index| other.callees[index].1 != *outcome)
        })
    }

    pub fn reach(&self) -> &[Span] {
        &self.reach
    }
}

fn entries_in(known: &Known, reach: &[Span]) -> u64 {
    let entries = reach.iter().flat_map(|span| known.entries.within(*span));
    entries.fold(0, |digest, entry| crate::digest(&(digest, entry)))
}

impl Found {
    pub(super) fn is_touched_by(&self, changes: &Changes) -> bool {
        // An address that is only taken is not looked at.
        let read = self
            .references
            .iter()
            .filter(|it| !matches!(it.kind, ReferenceKind::Address | ReferenceKind::Write));
        let Inputs { reach, looked_at, .. } = &self.inputs;
        let spans = reach.iter().chain(looked_at).copied().chain(read.map(|it| Span::new(it.to, 1)));
        spans.into_iter().any(|span| changes.touch(span))
    }
}
