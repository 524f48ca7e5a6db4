//! Reads a function's signature off its solved liveness.

use program::{Returns, Signature, Slot, Storage};

use super::effect::Yield;
use super::passing::Passed;
use super::{Solved, Summary};
use crate::isa::Abi;
use crate::isa::ir::{Reads, Register, bit};

const MAX_STACK_PARAMETERS: i32 = 32;
pub const MAX_STRUCTURE_WORDS: i32 = 128;
const MAX_UNREAD_WORDS: i32 = 3;

fn slot(abi: &Abi, reads: Reads, register: Register, float: bool) -> Slot {
    // Narrow arguments are passed as whole words, and a float of unknown size is most often a double.
    let size = match (reads.size(register), float) {
        (Some(8), false) if abi.word == 2 => {
            return Slot { storage: Storage::Register(register), size: 4, float };
        }
        (Some(4), _) => 4,
        (Some(1), false) if abi.return_address_size > 0 => 1,
        (Some(1), false) => 4,
        (_, true) => 8,
        (None, _) if abi.upper_halves.0 != 0 => 1,
        _ => abi.word,
    };
    Slot {
        storage: Storage::Register(register),
        size: if float { size } else { size.min(abi.register_size) },
        float,
    }
}

/// Reading a register's upper byte is reading a value of two bytes there.
fn with_halves_joined(abi: &Abi, reads: Reads) -> Reads {
    let both = abi.lowers(reads.any);
    Reads { any: reads.any | both, word: reads.word | both, ..reads }
}

/// How many of its caller's words its own instructions read, up to any unnamed arguments.
pub fn stack_words(abi: &Abi, summary: &Summary) -> i32 {
    let (first, word) = (abi.first_stack_argument, i32::from(abi.word));
    let on_stack = summary.stack_reads.iter().filter(|(place, _)| *place >= first && summary.named.is_none());
    let read = on_stack.map(|(place, size)| (place + i32::from(*size).max(1) - 1 - first) / word + 1).max();
    read.unwrap_or(0).max(i32::from(summary.pops) / word)
}

/// Whether it takes the address of a structure that it is given by value. Then only its callers show the size.
pub fn hands_on_structure(abi: &Abi, summary: &Summary) -> bool {
    let (first, word) = (abi.first_stack_argument, i32::from(abi.word));
    let is_start = |place: i32| match abi.float_count {
        Some(_) => {
            place < first + MAX_STRUCTURE_WORDS * word && summary.named.is_none() && !summary.may_be_variadic
        }
        // On x86, any later one is as likely the start of unnamed arguments.
        None => {
            abi.registers_are_optional
                && place == first
                && summary.pops == 0
                && summary.stack_reads.iter().all(|it| it.0 < first)
        }
    };
    summary.structure_from.is_some() || summary.address_taken.is_some_and(is_start)
}

fn stack_parameters(abi: &Abi, summary: &Summary, words: i32) -> Vec<Slot> {
    let (mut place, word, mut slots) = (abi.first_stack_argument, abi.word, Vec::new());
    while place < abi.first_stack_argument + words.min(MAX_STACK_PARAMETERS) * i32::from(word) {
        let read = summary.stack_reads.iter().filter(|read| read.0 == place).map(|read| read.1).max();
        let has_more =
            summary.stack_reads.iter().any(|it| (place + 1..place + i32::from(word)).contains(&it.0));
        // A tail call's arguments can lie where others did.
        let has_next = summary.stack_reads.iter().any(|it| it.0 == place + i32::from(word));
        let read = read.filter(|size| (*size >= word || !has_more) && (*size <= word || !has_next));
        let size = match read {
            // x86 has doubles and long doubles at any multiple of its word.
            Some(size @ (8 | 10)) if abi.return_address_size > 0 => size,
            _ => read.map_or(word, |size| size.max(4).min(word)),
        };
        slots.push(Slot { storage: Storage::Stack(place), size, float: size == 10 });
        place += i32::from(size.next_multiple_of(word));
    }
    slots
}

pub fn signature(abi: &Abi, summary: &Summary, solved: &Solved, passed: Passed, returns: bool) -> Signature {
    if !abi.shows_arguments {
        return Signature { open: true, ..Signature::default() };
    }
    if summary.is_handler && !passed.has_callers {
        return Signature { result: Returns::Nothing, ..Signature::default() };
    }
    let (effect, first, word) = (&solved.effect, abi.first_stack_argument, i32::from(abi.word));
    let reads = with_halves_joined(abi, effect.reads);
    let taken = reads.any | passed.registers | abi.lowers(passed.registers);
    let used = |registers: &[Register]| {
        registers.iter().rposition(|it| taken & bit(*it) != 0).map_or(0, |last| last + 1)
    };
    let (mut integers, floats) = (used(abi.integer_arguments), used(abi.float_arguments));
    // Go gives each register argument a home in the caller's frame.
    let has_homes = abi.has_many_results && integers < abi.integer_arguments.len();
    let mut words = if has_homes { 0 } else { stack_words(abi, summary).max(passed.stack_words) };
    // A compiler also makes addresses far beyond the frame, as the ends or the bases of its own arrays.
    let is_near =
        |place: i32| abi.registers_are_optional || place <= first + (words + MAX_UNREAD_WORDS) * word;
    let reached = summary.address_taken.filter(|place| *place >= first && !has_homes && is_near(*place));
    // It points past all that it reads, at something that follows a named parameter.
    let points_past = reached
        .is_some_and(|place| place >= first + words * word && (place > first || integers > 0))
        && (abi.registers_are_optional || abi.return_address_size == 0 || summary.may_be_variadic)
        && summary.structure_from.is_none()
        && !(abi.registers_are_optional && integers > 0)
        && summary.pops == 0
        && !abi.has_many_results;
    let variadic = summary.named.is_some() || points_past;
    if let Some(place) = reached.filter(|_| summary.named.is_none()) {
        words = words.max((place - first) / word + i32::from(!variadic));
    }
    // Registers are used up before the stack is, unless what is there is a structure or a long double.
    let registers = abi.declared_arguments();
    let are_all_defined = registers.iter().all(|it| solved.refuted & bit(*it) == 0);
    let is_plain =
        floats < abi.float_arguments.len().max(1) && summary.stack_reads.iter().all(|it| it.1 != 10);
    let may_be_passed = if passed.has_callers { passed.given } else { reads.maybe };
    let ignores_several = abi.float_count.is_some()
        && words > 1
        && integers + 2 <= registers.len()
        && registers[integers..].iter().all(|it| may_be_passed & bit(*it) == 0);
    let fills_registers = are_all_defined && is_plain && reached.is_none() && !ignores_several;
    // An argument of eight bytes leaves the last register unused, and goes on the stack.
    let skips_last =
        abi.word == 4 && abi.link.is_some() && integers + 1 == registers.len() && is_plain && !variadic;
    // So does a structure of two words on x86-64.
    let skips_last = skips_last
        || (abi.float_count.is_some()
            && words >= 2
            && integers + 1 == registers.len()
            && is_plain
            && reached.is_none());
    if summary.structure_from.is_some()
        || (words > 0 && (abi.positional || skips_last || (fills_registers && !abi.has_many_results)))
    {
        integers = integers.max(registers.len());
    }
    // All before the first that it saves are named, even if it does not use them.
    integers = integers.max(summary.named.map_or(0, |named| named.count_ones() as usize));

    let mut parameters = Vec::new();
    if abi.positional {
        let pairs = abi.integer_arguments.iter().zip(abi.float_arguments).take(integers.max(floats));
        parameters.extend(pairs.map(|(&integer, &float)| {
            let is_float = taken & bit(float) != 0 && reads.any & bit(integer) == 0;
            slot(abi, reads, if is_float { float } else { integer }, is_float)
        }));
    } else if floats > 0 && abi.own_address.is_some() {
        // 32-bit MIPS has floating-point registers only for the first arguments, which use up general ones too.
        parameters.extend(abi.float_arguments[..floats].iter().map(|it| slot(abi, reads, *it, true)));
        let used_up =
            parameters.iter().fold(0, |end: u8, it| end.next_multiple_of(it.size) + it.size) / abi.word;
        parameters.extend(
            abi.integer_arguments[..integers]
                .iter()
                .skip(used_up.into())
                .map(|it| slot(abi, reads, *it, false)),
        );
    } else {
        parameters.extend(abi.integer_arguments[..integers].iter().map(|it| slot(abi, reads, *it, false)));
        parameters.extend(super::floats::parameters(abi, taken, reads));
    }
    // With registers to spare, x86-64 passes only structures and long doubles on the stack.
    let stack_reads = || summary.stack_reads.iter().filter(|it| it.0 >= first);
    let has_room =
        abi.float_count.is_some() && integers < registers.len() && floats < abi.float_arguments.len();
    let are_long_doubles =
        stack_reads().any(|it| it.1 == 10) && stack_reads().all(|it| (it.0 - first) % 16 == 0 && it.1 == 10);
    let whole = |index| Slot { storage: Storage::Stack(first + index * word), size: abi.word, float: false };
    let mut structure = summary.structure_from.map(Storage::Register);
    if words == 2 && has_room && are_long_doubles {
        parameters.push(Slot { storage: Storage::Stack(first), size: 10, float: true });
    } else if structure.is_some() || (words > 0 && has_room && !variadic && !are_long_doubles) {
        structure = structure.or(Some(Storage::Stack(first)));
        parameters.extend((0..words.min(MAX_STRUCTURE_WORDS)).map(whole));
    } else if abi.registers_are_optional
        && (words > MAX_STACK_PARAMETERS
            || (hands_on_structure(abi, summary) && passed.has_callers && passed.stack_words != 1))
    {
        // The first word may be the address for its result.
        structure = Some(Storage::Stack(first + if summary.pops == 4 { word } else { 0 }));
        parameters.extend((0..words.min(MAX_STRUCTURE_WORDS)).map(whole));
    } else {
        // With general registers to spare, they are the floats that have found none of their own.
        let are_floats = floats > 0 && floats == abi.float_arguments.len() && integers < registers.len();
        let on_stack = stack_parameters(abi, summary, words).into_iter();
        parameters.extend(
            on_stack.map(|it| Slot { float: it.float || (are_floats && abi.shows_float_sizes), ..it }),
        );
    }
    parameters.extend(
        abi.result_pointer.filter(|it| reads.wide & bit(*it) != 0).map(|it| slot(abi, reads, it, false)),
    );

    let extra = abi.extra_arguments.iter().filter(|it| reads.any & bit(**it) != 0);
    parameters.extend(extra.map(|it| slot(abi, reads, *it, false)));

    let may_take_more = if abi.registers_are_optional {
        summary.pops == 0 && (summary.is_unsure || passed.is_stack_open)
    } else {
        // Arguments fill registers in order, so only the next one matters.
        let next = abi.integer_arguments.get(if abi.positional { integers.max(floats) } else { integers });
        !passed.has_callers && next.is_some_and(|it| reads.maybe & bit(*it) != 0)
    };
    // A leftover can be on its way to a callee that may take anything, if results come back where arguments go.
    let has_own_register = abi.argument_registers() & bit(abi.result) == 0;
    let is_all_seen = passed.has_callers && !passed.escapes;
    let computes_none = match effect.yields {
        Yield::Nothing => true,
        Yield::Leftover(_) => has_own_register,
        _ => false,
    };
    let result = match if returns { result(abi, solved, passed.results) } else { Returns::Unknown } {
        Returns::Unknown
            if computes_none
                // It may only copy memory through the register of floats.
                && (!effect.floats || (is_all_seen && effect.yields == Yield::Nothing))
                && (is_all_seen || (has_own_register && effect.yields == Yield::Nothing))
                && solved.wanted.any == 0 =>
        {
            Returns::Nothing
        }
        Returns::Unknown
            if let (Yield::Integer(size), false, true) = (effect.yields, effect.floats, returns)
                && (size <= 4 || effect.narrow || !is_all_seen) =>
        {
            let size = if size <= 4 || effect.narrow { abi.register_size.min(4) } else { abi.word };
            let size = if abi.uppers(bit(abi.result)) & !effect.clobbers != 0 { 1 } else { size };
            Returns::In(Slot { storage: Storage::Register(abi.result), size, float: false })
        }
        other => other,
    };
    let several = if let Returns::Several(count) = result { count.into() } else { 0 };
    let changed = abi.integer_arguments[..several].iter().fold(effect.clobbers, |all, it| all | bit(*it));
    let changed =
        crate::plan::several_results(abi, result).iter().fold(changed, |all, it| all | abi.covered(it));
    let is_sized = (structure.is_some() || hands_on_structure(abi, summary))
        && (passed.stack_words > 0 || !passed.has_callers);
    let open = (may_take_more && structure.is_none())
        || ((reached.is_some() || summary.structure_from.is_some()) && !is_sized)
        || variadic;
    // Those for an index that is out of range take it in whichever registers suit their callers.
    let is_go_panic = summary.go.is_some() && !returns && summary.arguments == abi.argument_registers();
    // On 32-bit processors, an argument of eight bytes starts at an even register.
    let is_gap = |(position, register): &(usize, &Register)| {
        let next = abi.declared_arguments().get(position + 1..position + 3).unwrap_or_default();
        let aligns = abi.word == 4
            && position % 2 == 1
            && next.len() == 2
            && next.iter().all(|it| taken & bit(*it) != 0);
        taken & bit(**register) == 0
            && (!open || is_go_panic)
            && summary.structure_from.is_none_or(|first| **register < first)
            && (aligns || solved.refuted & bit(**register) != 0 || is_go_panic)
    };
    let gaps = abi.integer_arguments[..integers].iter().enumerate().filter(is_gap).map(|it| bit(*it.1)).sum();
    let signature = Signature {
        parameters,
        homes: None,
        has_more_results: false,
        open,
        variadic,
        structure,
        result,
        preserves: abi.volatile & !changed & !abi.extended_result.map_or(0, bit),
        gaps,
        pops: summary.pops,
    };
    match summary.go {
        Some(layout) => layout.apply(abi, signature, returns),
        None => signature,
    }
}

/// By what its callers read.
fn result(abi: &Abi, solved: &Solved, handed_on: Reads) -> Returns {
    let seen = solved.wanted.without(solved.presumed) | handed_on;
    let are_floats = matches!(super::floats::result(abi, seen), Some(Returns::Floats { .. }));
    let wanted = if handed_on.is_empty() && !are_floats { solved.wanted } else { seen };
    let wanted = with_halves_joined(abi, wanted);
    let is_wanted = |register| wanted.any & bit(register) != 0;
    let last = abi.integer_arguments.iter().rposition(|it| abi.has_many_results && is_wanted(*it));
    let whole =
        |register| Slot { storage: Storage::Register(register), size: abi.register_size, float: false };
    let float = |register| slot(abi, wanted, register, true);
    let floats = super::floats::result(abi, wanted);
    match (is_wanted(abi.result), floats.is_some()) {
        _ if let Some(register) = abi.extended_result.filter(|it| is_wanted(*it)) => {
            Returns::In(Slot { storage: Storage::Register(register), size: 10, float: true })
        }
        _ if let Some(last @ 1..) = last => Returns::Several(last as u8 + 1),
        _ if abi.remainder != 0 && wanted.any & abi.remainder != 0 => Returns::Several(4),
        _ if let Some(several @ Returns::Floats { .. }) = floats => several,
        (_, false) if is_wanted(abi.second_result) && !abi.positional => {
            Returns::Pair(whole(abi.result), whole(abi.second_result))
        }
        (true, false) => {
            let narrowed = Reads { wide: wanted.wide & !bit(abi.result), ..wanted };
            Returns::In(slot(abi, if solved.effect.narrow { narrowed } else { wanted }, abi.result, false))
        }
        (true, true) if solved.presumed.is_empty() && abi.float_count.is_some() => {
            Returns::Pair(Slot { size: 8, ..float(abi.float_result) }, whole(abi.result))
        }
        (false, true) => floats.unwrap_or_default(),
        _ => Returns::Unknown,
    }
}
