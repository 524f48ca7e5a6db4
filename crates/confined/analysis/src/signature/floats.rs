//! How floating-point registers make up arguments and results.

use program::{Returns, Slot, Storage};

use crate::flow::{Body, Kind, Step};
use crate::isa::Abi;
use crate::isa::ir::{FLOAT, Reads, Register, bit};

const ALL: u64 = u64::MAX << FLOAT;
/// How many instructions a value is followed through, to where it is made or used.
const REACH: usize = 48;

fn slot(register: Register, size: u8) -> Slot {
    Slot { storage: Storage::Register(register), size, float: true }
}

/// The parameters in the registers up to the last that is `taken`. One of unknown size is most often a double.
pub fn parameters(abi: &Abi, taken: u64, reads: Reads) -> Vec<Slot> {
    let count = abi.float_arguments.iter().rposition(|it| taken & bit(*it) != 0).map_or(0, |last| last + 1);
    let registers = &abi.float_arguments[..count];
    if !abi.pairs_floats {
        return registers
            .iter()
            .map(|it| slot(*it, reads.size(*it).filter(|it| *it == 4).unwrap_or(8)))
            .collect();
    }
    let is_double = |pair: &[Register]| reads.wide & bit(pair[0]) != 0;
    let last_single =
        registers.chunks(2).rfind(|pair| !is_double(pair) && pair.iter().any(|it| taken & bit(*it) != 0));
    let of_pair = |pair: &[Register]| match last_single {
        Some(last) if !is_double(pair) && pair[0] < last[0] => pair.iter().map(|it| slot(*it, 4)).collect(),
        // A double after an odd number of singles leaves a register unused.
        Some(last) if pair == last => pair
            .iter()
            .filter(|it| **it == pair[0] || taken & bit(**it) != 0)
            .map(|it| slot(*it, 4))
            .collect(),
        _ => vec![slot(pair[0], 8)],
    };
    registers.chunks(2).flat_map(of_pair).collect()
}

/// The result of which these registers are read. Several are the members of a structure, which have one size.
pub fn result(abi: &Abi, read: Reads) -> Option<Returns> {
    let count = abi.float_results.iter().rposition(|it| read.any & bit(*it) != 0)? + 1;
    let registers = &abi.float_results[..count];
    let has_single = registers.iter().any(|it| read.size(*it) == Some(4));
    let (count, size) = match count {
        _ if abi.pairs_floats => {
            let are_doubles = registers.iter().step_by(2).all(|it| read.wide & bit(*it) != 0);
            if are_doubles || count > 4 { (count.div_ceil(2), 8) } else { (count, 4) }
        }
        // On x86-64, two floats would share one register.
        2.. if abi.float_count.is_some() || abi.word == 4 => (count, 8),
        _ => (count, if has_single && registers.iter().all(|it| read.wide & bit(*it) == 0) { 4 } else { 8 }),
    };
    Some(if count == 1 {
        Returns::In(slot(abi.float_result, size))
    } else {
        Returns::Floats { count: count as u8, size }
    })
}

/// What an instruction reads. One that copies a whole vector reads as much as is used of the copy.
pub fn reads_through_copy(steps: &[Step], index: usize, reads: Reads) -> Reads {
    let source = reads.any & !reads.word & ALL;
    if source == 0 || steps[index].float_size != 0 {
        return reads;
    }
    let mut copies = steps[index].writes & ALL;
    for step in steps[index + 1..].iter().take(REACH).take_while(|it| it.falls && it.callee().is_none()) {
        if step.reads.wide & copies != 0 {
            return reads | Reads { any: source, word: source, wide: source, maybe: 0 };
        }
        let is_copy = step.float_size == 0 && step.reads.any & copies != 0;
        copies = if is_copy { copies | step.writes & ALL } else { copies & !step.writes };
    }
    reads
}

/// The size of the value that a step leaves in a floating-point register, going back through copies. It is eight unless
/// it is known to be four.
pub fn size_written(steps: &[Step], index: usize) -> u8 {
    let (mut sources, mut is_single) = (steps[index].writes & ALL, false);
    for step in steps[..=index].iter().rev().take(REACH) {
        is_single |= step.reads.word & !step.reads.wide & sources != 0;
        match step.float_size {
            _ if step.writes & sources == 0 => {}
            0 => sources = sources & !step.writes | step.reads.any & ALL,
            size => return if size == 4 { 4 } else { 8 },
        }
    }
    if is_single { 4 } else { 8 }
}

/// Those of the registers that a step writes which nothing reads on the one way from there to a return.
fn unread_at_return(body: &Body, index: usize, mut unread: u64) -> u64 {
    let next = |it: &usize| body.successors(*it).next();
    for step in std::iter::successors(next(&index), next).take(REACH).map(|it| &body.steps[it]) {
        unread &= !(step.reads.any | step.writes);
        match step.kind {
            Kind::Return if !step.conditional => return unread,
            Kind::Plain | Kind::Jump(_) if !step.conditional && unread != 0 => {}
            _ => break,
        }
    }
    0
}

/// Whether a copy is still in its register at a return. A compiler copies a value only to change it, or to put it in its place.
fn is_returned(body: &Body, copy: usize) -> bool {
    let (register, mut pending, mut seen) = (body.steps[copy].writes & ALL, vec![copy], Vec::new());
    let mut reaches_return = false;
    while let Some(index) = pending.pop() {
        let step = &body.steps[index];
        if (index != copy && step.writes & register != 0) || step.callee().is_some() || seen.len() > REACH {
            return false;
        }
        reaches_return |= step.kind == Kind::Return;
        seen.push(index);
        pending.extend(body.successors(index).filter(|it| !seen.contains(it)));
    }
    reaches_return
}

/// What the function puts in the registers of floating-point results for no other purpose. Nothing, if it does so with an
/// integer too.
pub fn left(abi: &Abi, body: &Body) -> Reads {
    let steps = &body.steps[..body.reachable];
    let results = abi.float_results.iter().map(|it| bit(*it)).sum::<u64>();
    let (mut left, mut is_made) = (Reads::default(), false);
    let writers = |registers: u64| steps.iter().enumerate().filter(move |it| it.1.writes & registers != 0);
    for (index, step) in writers(if abi.shows_float_sizes { results } else { 0 }) {
        let is_copy = step.float_size == 0 && step.reads.any & ALL != 0 && step.reads.any & step.writes == 0;
        let own = match is_copy && step.writes == bit(abi.float_result) && is_returned(body, index) {
            true => step.writes,
            false => unread_at_return(body, index, step.writes & results),
        };
        let wide = if own != 0 && size_written(steps, index) == 8 { own } else { 0 };
        left |= Reads { any: own, word: own, wide, maybe: 0 };
        is_made |= own != 0 && (step.float_size != 0 || step.reads.any != 0);
    }
    let leaves_integer = |(index, step): (usize, &Step)| {
        step.writes & bit(abi.stack_pointer) == 0 && unread_at_return(body, index, bit(abi.result)) != 0
    };
    // Hardened code clears every register that it has used.
    let is_result = (is_made || left.any.count_ones() == 1) && !writers(bit(abi.result)).any(leaves_integer);
    if is_result { left } else { Reads::default() }
}

/// Those of the registers of results that the code after a call reads, or returns as its `own` results.
pub fn read_after(abi: &Abi, body: &Body, call: usize, own: &[Slot]) -> Reads {
    let returned = super::effect::reads_of(abi, own.iter().copied());
    if let Kind::TailCall(_) = body.steps[call].kind {
        return returned;
    }
    let results =
        abi.float_results.iter().map(|it| bit(*it)).sum::<u64>() | bit(abi.result) | bit(abi.second_result);
    let mut pending = Vec::from_iter(body.successors(call).map(|next| (next, results)));
    let (mut read, mut seen) = (Reads::default(), Vec::new());
    while let Some((index, unchanged)) = pending.pop() {
        let step = &body.steps[index];
        read |= reads_through_copy(&body.steps, index, step.reads).only(unchanged);
        read |= returned.only(if step.kind == Kind::Return { unchanged } else { 0 });
        if step.callee().is_none() && !seen.contains(&index) && seen.len() < 2 * REACH {
            seen.push(index);
            pending.extend(body.successors(index).map(|next| (next, unchanged & !step.writes)));
        }
    }
    read
}
