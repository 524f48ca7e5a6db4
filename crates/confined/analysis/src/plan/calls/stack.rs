//! Finds the words that a call is given on the stack.

use program::plan::Call;
use program::processor::x86::RDI;
use program::{ReferenceKind, Slot, Storage, Warning};

use rustc_hash::FxHashSet;

use super::{Finder, register_slots};
use crate::flow::{Body, Kind, Step};
use crate::isa::Abi;
use crate::isa::ir::{Lifted, Role, bit};
use crate::signature::MAX_STRUCTURE_WORDS;

/// How many instructions before a call may store its arguments.
const MAX_STEPS_BEFORE: usize = 512;

fn pointed_at(step: &Step) -> Option<i32> {
    step.depth?.checked_add(step.points_at?.into())
}

/// An address that only serves as the base of a few stores reaches nothing else. Compilers fill the room for arguments so.
pub fn reached_places(abi: &Abi, body: &Body) -> Vec<i32> {
    let stack = bit(abi.stack_pointer);
    let is_only_base = |index: usize, place: i32| {
        let (own, mut uses) = (&body.steps[index], 0);
        let register = own.writes & !stack;
        for step in body.steps[index + 1..].iter().take_while(|it| it.kind == Kind::Plain && it.falls) {
            if (step.reads.any | step.reads.maybe) & register != 0 {
                let is_store = matches!(step.slot, Some((at, ReferenceKind::Write)) if at >= place);
                if !(step.role == Role::Repeats && register == bit(RDI)
                    || is_store && step.reads.any & stack == 0)
                {
                    return false;
                }
                uses += 1;
            }
            if step.writes & register != 0 {
                break;
            }
        }
        (uses > 0 || own.stores) && register & !abi.volatile == 0
    };
    let reached = |(index, step)| pointed_at(step).filter(|place| !is_only_base(index, *place));
    let mut places = Vec::from_iter(body.steps.iter().enumerate().filter_map(reached));
    if body.steps[..body.reachable].iter().any(|it| it.depth.is_none()) {
        places.extend(&body.frame.own_addresses);
    }
    places.sort_unstable();
    places
}

impl Finder<'_, '_> {
    /// Where a known callee finds its arguments, the function has nothing of its own, although `memcpy` may fill that room.
    pub(super) fn forget_room_for_arguments(&mut self) {
        let pushed = i32::from(self.world.abi.return_address_size);
        for step in &self.body.steps[..self.body.reachable] {
            let (Kind::Call(_), Some(top), Some(Some(callee))) = (step.kind, step.depth, self.callee(step))
            else {
                continue;
            };
            let is_argument = |place: i32, slot: &Slot| slot.storage == Storage::Stack(place - top + pushed);
            let slots = register_slots(self.world, &callee.prototype);
            self.reached.retain(|place| !slots.iter().any(|it| is_argument(*place, it)));
        }
    }

    /// The callee hands on the address of its structure, and none of its callers has shown the size.
    pub(super) fn with_rest_of_structure(&mut self, index: usize, call: Call) -> Call {
        let (word, top) = (i32::from(self.world.abi.word), self.body.steps[index].depth);
        let named = register_slots(self.world, &call.callee.prototype);
        let named = named.iter().filter(|it| matches!(it.storage, Storage::Stack(_))).count() as i32;
        let is_pointed_at = |top| self.body.steps.iter().any(|it| pointed_at(it) == Some(top));
        let words = match (self.stored_arguments(index).len() as i32, top) {
            // It has been copied there, and ends before whatever else the function has.
            (0, Some(top)) if is_pointed_at(top) => {
                let read =
                    self.body.steps.iter().filter_map(|it| it.slot).filter(|it| it.1 == ReferenceKind::Read);
                let others = read.map(|it| it.0).chain(self.reached.iter().copied());
                (others.filter(|it| *it > top).min().unwrap_or(0) - top) / word
            }
            (0, None) => self.pushes_before(index),
            (stored, _) => stored,
        };
        if words > MAX_STRUCTURE_WORDS || (words == 0 && named < 3 && self.world.abi.link.is_none()) {
            let message = "this call may pass only the start of a structure";
            self.warnings.push(Warning::at(call.site, message));
        }
        Call { more: self.stack_slots(named, words.min(MAX_STRUCTURE_WORDS)), is_complete: true, ..call }
    }

    /// A jump through a pointer leaves the function's own arguments on the stack for its callee, some of them changed.
    pub(super) fn pass_own_stack(&mut self, jump: usize, has_room: bool, call: &mut Call) {
        let (first, word) = (self.world.abi.first_stack_argument, i32::from(self.world.abi.word));
        let run = self.body.steps[..jump].iter().rev().take_while(|it| it.kind == Kind::Plain);
        let ends = run.filter_map(|it| match it.slot? {
            (place, ReferenceKind::Write) if place >= first => {
                Some(place - i32::from(it.extent.0) + i32::from(it.extent.1))
            }
            _ => None,
        });
        let written = ends.max().map_or(0, |end| (end - first + word - 1) / word);
        let own = self.own.iter().filter(|it| matches!(it.storage, Storage::Stack(_)));
        let own = own.map(|it| i32::from(it.size.div_ceil(self.world.abi.word))).sum::<i32>();
        if has_room && written > 0 {
            let message = "this call also passes arguments on the stack, in the place of the function's own";
            self.warnings.push(Warning::at(call.site, message));
        } else if !has_room && written.max(own) > 0 {
            call.more.retain(|it| !matches!(it.storage, Storage::Stack(_)));
            call.more.extend(self.stack_slots(0, written.max(own)));
            call.is_complete = true;
        }
    }

    /// The steps on any way to a call, back to the calls before it. Calls that end alike share their last instructions.
    pub(super) fn since_last_call(&self, call: usize) -> Vec<usize> {
        let (steps, mut found, mut done) = (&self.body.steps, vec![call], 0);
        let mut seen = FxHashSet::from_iter([call]);
        while let Some(&index) = found.get(done).filter(|_| done < MAX_STEPS_BEFORE) {
            found.extend(
                self.edges.predecessors(index).filter(|it| steps[*it].callee().is_none() && seen.insert(*it)),
            );
            done += 1;
        }
        found.split_off(1)
    }

    /// What has been put on the stack since the last call, and is never read.
    pub(super) fn stored_arguments(&self, index: usize) -> Vec<Slot> {
        let (steps, word) = (&self.body.steps, i32::from(self.world.abi.word));
        let Some(depth) = steps[index].depth else { return Vec::new() };
        let first = self.world.abi.first_stack_argument - i32::from(self.world.abi.return_address_size);
        let run = steps[..index].iter().rev().take_while(|it| it.callee().is_none() && it.falls);
        let start = index - run.clone().count();
        let filled = self.repeats.iter().filter(|it| (start..index).contains(&it.step)).filter_map(|it| {
            let place = pointed_at(steps[start..it.step].iter().rfind(|it| it.writes & bit(RDI) != 0)?)?;
            Some(place..place.checked_add(it.written?.try_into().ok()?)?)
        });
        let filled = Vec::from_iter(filled);
        // ARM pushes only to save registers.
        let is_save =
            |it: &Step| it.writes & bit(self.world.abi.stack_pointer) != 0 && self.world.abi.link.is_some();
        let run = self.since_last_call(index).into_iter().map(|it| &steps[it]);
        let run = run.filter(|it| !is_save(it) && !self.paddings.contains(&it.address));
        let covers = |step: &Step, place: i32, kind| {
            let start = step.slot.filter(|slot| slot.1 == kind).map(|slot| slot.0 - i32::from(step.extent.0));
            start.is_some_and(|start| (start..start + i32::from(step.extent.1).max(1)).contains(&place))
        };
        let stack = bit(self.world.abi.stack_pointer);
        let is_argument = |position: i32| {
            let place = depth + first + position * word;
            (run.clone().any(|it| covers(it, place, ReferenceKind::Write))
                || filled.iter().any(|it| it.contains(&place)))
                && position <= MAX_STRUCTURE_WORDS
                && !self.body.frame.saves.contains(&place)
                && self.reached.binary_search(&place).is_err()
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
        // Calls that end alike share their last pushes. Any way to them has them all.
        let earlier = |index: &usize| {
            let is_straight = |it: &usize| {
                matches!(steps[*it].kind, Kind::Plain | Kind::Jump(_)) && !steps[*it].conditional
            };
            self.edges.predecessors(*index).filter(is_straight).min()
        };
        let run = std::iter::successors(earlier(&call), earlier).take(steps.len()).map(|it| &steps[it]);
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
            let mut run = steps[..call].iter().rev().take_while(|it| it.callee().is_none() && it.falls);
            let is_double = run.find(is_at).is_some_and(|it| it.extent == (0, 8) && it.x87.needs > 0);
            all.push(if is_double { Slot { size: 8, float: true, ..*first } } else { *first });
            words = rest.get(usize::from(is_double)..).unwrap_or_default();
        }
        all
    }
}
