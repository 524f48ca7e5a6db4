//! What a function's use of its two stacks says of registers: those that it pushes, and x87's.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use program::ReferenceKind;

use crate::flow::{Body, Kind, Step};
use crate::isa::Abi;
use crate::isa::ir::{Reads, Register, bit, registers};

/// How far the code after a call is followed, to see whether it takes a value from x87's stack.
const MAX_X87_STEPS: usize = 64;

/// The registers that a block pushes as it has found them. A push may be an argument or only make room, which the
/// callee decides. Each comes with its position among the call's words, counted from one.
#[derive(Clone, Copy, Default, Hash)]
pub struct Pushed([(Register, u8); 3]);

impl Pushed {
    /// `block` ends in the call.
    pub fn of(abi: &Abi, block: &[Step]) -> Self {
        let (mut pushed, mut written, mut count) = (Self::default(), 0, 0);
        let top = block.last().and_then(|call| call.depth).filter(|_| abi.link.is_none());
        for step in block {
            let register = registers(step.reads.maybe & abi.volatile & !written).next();
            if let (Some(register), Some(top), Some((place, _))) = (register, top, step.slot)
                && let Ok(position) = u8::try_from((place - top) / i32::from(abi.word) + 1)
            {
                pushed.0[count % pushed.0.len()] = (register, position);
                count += 1;
            }
            written |= step.writes;
        }
        pushed
    }

    /// Those that a callee takes which has so many words on the stack.
    pub fn among(self, words: u8, word: u8) -> Reads {
        let taken = self.0.into_iter().filter(|(_, position)| (1..=words).contains(position));
        taken.fold(Reads::default(), |all, (register, _)| all | Reads::of(register, word))
    }
}

/// How many words in a row a block stores at the top of the stack, for the call that ends it. Those that any of the
/// function's `steps` reads are its own. `read_back` keeps those places.
pub fn stored_words(abi: &Abi, block: &[Step], steps: &[Step], read_back: &OnceCell<Vec<i32>>) -> u8 {
    let has_structures = abi.float_count.is_some() || abi.remainder != 0 || abi.registers_are_optional;
    if abi.registers_are_optional && block.last().is_some_and(|call| call.depth.is_none()) {
        let moves = block.iter().rev().skip(1).filter(|it| it.writes & bit(abi.stack_pointer) != 0);
        return moves.take_while(|it| it.stores).take(u8::MAX.into()).count() as u8;
    }
    let Some(top) = block.last().and_then(|call| call.depth).filter(|_| has_structures) else { return 0 };
    let (word, stack) = (i32::from(abi.word), bit(abi.stack_pointer));
    let places = |step: &Step, kind| {
        let start = step.slot.filter(|it| it.1 == kind).map(|it| it.0 - i32::from(step.extent.0));
        start
            .map_or(0..0, |start| start / word * word..start + i32::from(step.extent.1))
            .step_by(abi.word.into())
    };
    // ARM pushes only to save registers.
    let stores = block
        .iter()
        .filter(|it| it.stores && it.callee().is_none() && (abi.link.is_none() || it.writes & stack == 0));
    let stored = stores
        .flat_map(|it| places(it, ReferenceKind::Write))
        .filter_map(|it| u32::try_from((it - top) / word).ok());
    let count = stored.fold(0, |all, it| all | 1_u128.unbounded_shl(it)).trailing_ones() as i32;
    if count < if abi.word <= 4 { 1 } else { 3 } {
        return 0;
    }
    let read_back = read_back.get_or_init(|| {
        let reads =
            steps.iter().filter(|it| it.writes & stack == 0).flat_map(|it| places(it, ReferenceKind::Read));
        BTreeSet::from_iter(reads).into_iter().collect()
    });
    let first_own = read_back.get(read_back.partition_point(|it| *it < top));
    first_own.map_or(count, |place| count.min((place - top) / word)) as u8
}

/// What an instruction reads. ARM saves spare registers along with its link register, to keep the stack aligned or to
/// make room. Such a one is an argument only if it is used from there.
pub fn reads_of(abi: &Abi, body: &Body, step: &Step) -> Reads {
    const LINK: Register = 14;
    if step.reads.maybe & bit(LINK) == 0 || abi.link.is_none() {
        return step.reads;
    }
    let mut reads = step.reads.only(!abi.argument_registers());
    for &(register, place) in body.frame.spills.iter().filter(|it| step.reads.maybe & bit(it.0) != 0) {
        let uses = body.steps.iter().filter(|it| it.writes & bit(abi.stack_pointer) == 0);
        match uses.filter_map(|it| it.slot).find(|slot| slot.0 == place) {
            _ if body.frame.own_addresses.contains(&place) => reads |= Reads::maybe(bit(register)),
            Some((_, ReferenceKind::Read)) => reads |= Reads::of(register, abi.word),
            _ => {}
        }
    }
    reads
}

/// Whether the code after a call uses more of x87's stack than it has put there. That is empty at every call, and as
/// deep on every path to an instruction.
pub fn takes_x87_result(body: &Body, call: usize) -> bool {
    let mut pending = Vec::from_iter(body.successors(call).map(|next| (next, 0)));
    let mut seen = Vec::new();
    while let Some((index, depth)) = pending.pop() {
        let step = &body.steps[index];
        if i32::from(step.x87.needs) > depth {
            return true;
        }
        let is_end = step.callee().is_some() || matches!(step.kind, Kind::Switch(_));
        if !is_end && !seen.contains(&index) && seen.len() < MAX_X87_STEPS {
            seen.push(index);
            pending.extend(body.successors(index).map(|next| (next, depth + i32::from(step.x87.adds))));
        }
    }
    false
}

/// Whether the function returns with a value on x87's stack that it has put there, or has looked at.
pub fn leaves_x87_result(body: &Body) -> bool {
    let mut depths = vec![-1; body.steps.len()];
    let mut pending = vec![(0, 0)];
    while let Some((index, before)) = pending.pop() {
        let step = &body.steps[index];
        if before <= depths[index] || before > 8 {
            continue;
        }
        depths[index] = before;
        let after = match step.kind {
            Kind::Return if before > 0 => return true,
            _ if step.callee().is_some() => takes_x87_result(body, index).into(),
            _ => before + step.x87.adds,
        };
        pending.extend(body.successors(index).map(|next| (next, after)));
    }
    false
}
