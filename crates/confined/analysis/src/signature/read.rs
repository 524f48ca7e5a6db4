//! Reads a function's signature off its solved liveness.

use program::{Returns, Signature, Slot, Storage};

use super::Summary;
use super::effect::Effect;
use crate::isa::Abi;
use crate::isa::ir::{Reads, Register, bit};

const MAX_STACK_PARAMETERS: i32 = 32;

/// `wanted` is what its callers read of its results.
pub fn signature(abi: &Abi, summary: &Summary, effect: &Effect, wanted: Reads, returns: bool) -> Signature {
    let reads = effect.reads;
    if !abi.shows_arguments {
        return Signature { open: true, ..Signature::default() };
    }
    let slot = |reads: Reads, register: Register, float: bool| {
        // Narrow arguments are passed as whole words, and a float of unknown size is most often a double.
        let size = match (reads.size(register), float) {
            (Some(4), _) => 4,
            (Some(1), false) if abi.return_address_size > 0 => 1,
            (Some(1), false) => 4,
            (_, true) => 8,
            _ => abi.word,
        };
        Slot { storage: Storage::Register(register), size, float }
    };
    let used = |registers: &[Register]| {
        registers.iter().rposition(|it| reads.any & bit(*it) != 0).map_or(0, |last| last + 1)
    };
    // Go gives each register argument a home in the caller's frame.
    let has_homes = abi.has_many_results && used(abi.integer_arguments) < abi.integer_arguments.len();
    let on_stack = summary
        .stack_reads
        .iter()
        .filter(|(place, _)| *place >= abi.first_stack_argument && summary.named.is_none() && !has_homes);
    let stack_count = on_stack
        .map(|(place, _)| (place - abi.first_stack_argument) / i32::from(abi.word) + 1)
        .max()
        .unwrap_or(0);
    let stack_count = stack_count.max(i32::from(summary.pops) / i32::from(abi.word));
    let (mut integers, floats) = (used(abi.integer_arguments), used(abi.float_arguments));

    let mut parameters = Vec::new();
    if abi.positional {
        integers = if stack_count > 0 { abi.integer_arguments.len() } else { integers.max(floats) };
        let pairs = abi.integer_arguments.iter().zip(abi.float_arguments).take(integers);
        parameters.extend(pairs.map(|(&integer, &float)| {
            let is_float = reads.any & bit(float) != 0 && reads.any & bit(integer) == 0;
            slot(reads, if is_float { float } else { integer }, is_float)
        }));
    } else {
        parameters
            .extend(abi.integer_arguments[..integers].iter().map(|register| slot(reads, *register, false)));
        parameters.extend(abi.float_arguments[..floats].iter().map(|register| slot(reads, *register, true)));
    }
    for number in 0..stack_count.min(MAX_STACK_PARAMETERS) {
        let place = abi.first_stack_argument + number * i32::from(abi.word);
        let size = summary
            .stack_reads
            .iter()
            .filter(|read| read.0 == place)
            .map(|read| read.1.clamp(4, abi.word))
            .max();
        parameters.push(Slot {
            storage: Storage::Stack(place),
            size: size.unwrap_or(abi.word),
            float: false,
        });
    }

    let listed = parameters.iter().fold(0, |set, slot| match slot.storage {
        Storage::Register(register) => set | bit(register),
        Storage::Stack(_) => set,
    });
    // Arguments fill registers in order, so only the next one of each kind matters.
    let next = |all: &[Register]| all.iter().find(|it| listed & bit(**it) == 0).map_or(0, |it| bit(*it));
    let may_take_more = if abi.registers_are_optional {
        // A tail call passes the stack on as it is.
        summary.pops == 0 && (summary.is_unsure || summary.has_tail_call)
    } else {
        reads.maybe & next(abi.integer_arguments) != 0
    };
    let open = may_take_more
        || (summary.address_taken >= Some(abi.first_stack_argument) && !has_homes)
        || summary.named.is_some();

    let integer =
        if effect.narrow { Reads { wide: wanted.wide & !bit(abi.result), ..wanted } } else { wanted };
    let is_wanted = |register| returns && wanted.any & bit(register) != 0;
    let last = abi.integer_arguments.iter().rposition(|it| abi.has_many_results && is_wanted(*it));
    let results = &abi.integer_arguments[..last.map_or(0, |last| last + 1)];
    let result = match (is_wanted(abi.result), is_wanted(abi.float_result)) {
        _ if results.len() > 1 => Returns::Several(results.len() as u8),
        (true, false) if is_wanted(abi.second_result) && !abi.positional => Returns::Pair,
        (true, false) => Returns::In(slot(integer, abi.result, false)),
        (false, true) => Returns::In(slot(wanted, abi.float_result, true)),
        _ => Returns::Unknown,
    };
    let changed = results.iter().fold(effect.clobbers, |all, register| all | bit(*register));
    Signature { parameters, open, result, preserves: abi.volatile & !changed, pops: summary.pops }
}
