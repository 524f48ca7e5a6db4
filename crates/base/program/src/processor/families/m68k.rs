//! The 68000 and its successors, up to the 68040.

use super::x86::I386;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::Endian;
use crate::processor::FLOAT;
use crate::processor::abi::{Abi, floats, range};

/// Under Linux a pointer comes back in `A0` as well as in `D0`.
const ABI: Abi = Abi {
    stack_pointer: 15,
    integer_arguments: &[],
    result: 0,
    pointer_result: Some(8),
    second_result: 1,
    float_result: FLOAT,
    float_results: floats(0, 1),
    extended_result: Some(FLOAT),
    volatile: range(0, 1) | range(8, 9) | range(FLOAT, FLOAT + 1),
    registers_are_optional: false,
    global_pointer: None,
    ..I386
};

pub const M68K: Processor = Processor {
    names: &["m68k", "68000", "68k"],
    endian: Endian::Big,
    alignment: 2,
    elf_machine: 4,
    triple: "m68k-linux-gnu",
    sleigh: ["68040", "", "68000"],
    registers: ["D0..8 A0..7 SP", "FP0..8"],
    abi: &ABI,
    system_calls: Some(SystemCalls { number: 0, arguments: &[1, 2, 3, 4, 5, 8], result: 0, changes: &[] }),
    relocations: Relocations {
        relative: 22,
        absolute: &[1],
        slots: &[20, 21],
        copy: 19,
        resolved: 0,
        thread: [40, 41, 42, 0],
    },
    largest_alignment: 2,
    long_double_size: 12,
    traps: &[Mark::half(0x4afc), Mark::half(0x4e47)],
    kernel_calls: &[Mark::half(0x4e40)],
    fillers: &[Mark::half(0x4e71), Mark::half(0)],
    // `link a6`, and `movem.l` to the stack.
    prologues: &[Mark::half(0x4e56), Mark::half(0x48e7)],
    returns: &[Mark::half(0x4e75)],
    ..PLAIN
};
