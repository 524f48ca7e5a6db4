//! Finds the words that a call is given on the stack.

use program::{ReferenceKind, Slot, Storage};

use super::Finder;
use crate::flow::{Kind, Step};
use crate::isa::ir::{Lifted, bit};

impl Finder<'_, '_> {
    /// What has been put on the stack since the last call, and is never read.
    pub(super) fn stored_arguments(&self, index: usize) -> Vec<Slot> {
        let (steps, word) = (&self.body.steps, i32::from(self.world.abi.word));
        let Some(depth) = steps[index].depth else { return Vec::new() };
        let first = self.world.abi.first_stack_argument - i32::from(self.world.abi.return_address_size);
        let run = steps[..index].iter().rev().take_while(|it| it.callee().is_none() && it.falls);
        // ARM pushes only to save registers.
        let is_save = |it: &Step| it.reads.maybe != 0 && self.world.abi.link.is_some();
        let run = run.filter(|it| !is_save(it) && !self.paddings.contains(&it.address));
        let covers = |step: &Step, place: i32, kind| {
            let start = step.slot.filter(|slot| slot.1 == kind).map(|slot| slot.0 - i32::from(step.extent.0));
            start.is_some_and(|start| (start..start + i32::from(step.extent.1).max(1)).contains(&place))
        };
        let stack = bit(self.world.abi.stack_pointer);
        let is_argument = |position: i32| {
            let place = depth + first + position * word;
            run.clone().any(|it| covers(it, place, ReferenceKind::Write))
                && !self.body.frame.saves.contains(&place)
                && !self.body.frame.own_addresses.contains(&place)
                && steps.iter().all(|it| !covers(it, place, ReferenceKind::Read) || it.writes & stack != 0)
        };
        let mut slots = Vec::new();
        let mut position = 0;
        loop {
            // On 32-bit processors, an argument of eight bytes can leave a word unused.
            let is_aligned = word == 4 && position % 2 == 1;
            if is_argument(position) {
                slots.extend(self.stack_slots(position, position + 1));
                position += 1;
            } else if is_aligned && is_argument(position + 1) && is_argument(position + 2) {
                slots.extend(
                    self.stack_slots(position + 1, position + 2).into_iter().map(|it| Slot { size: 8, ..it }),
                );
                position += 3;
            } else {
                return slots;
            }
        }
    }

    /// How many words x86 code has pushed since anything else moved the stack. It needs no known depth.
    pub(super) fn pushes_before(&self, call: usize) -> i32 {
        let (steps, stack) = (&self.body.steps, bit(self.world.abi.stack_pointer));
        let run = steps[..call].iter().rev().take_while(|it| it.kind == Kind::Plain && it.falls);
        let is_save = |it: &Step| it.slot.is_some_and(|slot| self.body.frame.saves.contains(&slot.0));
        let is_argument = |it: &&Step| it.stores && !is_save(it) && !self.paddings.contains(&it.address);
        run.filter(|it| it.writes & stack != 0).take_while(is_argument).count() as i32
    }

    /// How many bytes the instructions just after a call take off the stack.
    pub(super) fn released_after(&mut self, call: usize) -> i32 {
        const REACH: usize = 12;
        let (body, mut lifted, mut released) = (self.body, Lifted::default(), 0);
        let next = |index: &usize| body.successors(*index).next().filter(|_| !body.steps[*index].conditional);
        let after = std::iter::successors(Some(call), next).skip(1).take(REACH).map(|it| &body.steps[it]);
        for step in after.take_while(|it| matches!(it.kind, Kind::Plain | Kind::Jump(_))) {
            self.world.decoder.lift(step.address, &mut lifted);
            let Some(change @ 0..) = self.world.depth_after(&lifted, 0) else { break };
            released += change;
        }
        released
    }

    pub(super) fn stack_slots(&self, first: i32, end: i32) -> Vec<Slot> {
        let abi = self.world.abi;
        let place = |position| Storage::Stack(abi.first_stack_argument + position * i32::from(abi.word));
        (first..end).map(|it| Slot { storage: place(it), size: abi.word, float: false }).collect()
    }

    /// Joins the two words of each `double` that x87 has stored for a call.
    pub(super) fn with_doubles(&self, call: usize, mut words: &[Slot]) -> Vec<Slot> {
        let (steps, mut all) = (&self.body.steps, Vec::new());
        let top = steps[call].depth.unwrap_or(0) - i32::from(self.world.abi.return_address_size);
        while let [first, rest @ ..] = words {
            let is_at = |it: &&Step| matches!((it.slot, first.storage), (Some((place, ReferenceKind::Write)), Storage::Stack(offset)) if place == top + offset);
            let is_double =
                steps[..call].iter().rfind(is_at).is_some_and(|it| it.extent == (0, 8) && it.x87.needs > 0);
            all.push(if is_double { Slot { size: 8, float: true, ..*first } } else { *first });
            words = rest.get(usize::from(is_double)..).unwrap_or_default();
        }
        all
    }
}
