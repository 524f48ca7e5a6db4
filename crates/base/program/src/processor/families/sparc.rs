//! SPARC.

use super::arm::AARCH64_ABI;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::Endian;
use crate::processor::abi::{Abi, floats, range};
use crate::processor::bit;

pub const SPARC64_ABI: Abi = Abi {
    stack_pointer: 14,
    link: Some("o7"),
    integer_arguments: &[8, 9, 10, 11, 12, 13],
    float_arguments: &[],
    first_stack_argument: 0x8af,
    result: 8,
    second_result: 9,
    float_results: floats(0, 1),
    shows_float_sizes: false,
    result_pointer: None,
    volatile: range(1, 5) | range(8, 13) | bit(15),
    shows_arguments: false,
    ..AARCH64_ABI
};

pub const SPARC_ABI: Abi = Abi { word: 4, register_size: 4, first_stack_argument: 0x5c, ..SPARC64_ABI };

pub const SPARC64: Processor = Processor {
    names: &["sparc64", "sparcv9"],
    pointer_size: 8,
    endian: Endian::Big,
    has_delay_slots: true,
    elf_machine: 43,
    triple: "sparc64-linux-gnu",
    sleigh: ["SparcV9_64", "SparcV9", "SparcV9_64"],
    registers: ["- g1..8 o0..6 sp o7 l0..8 i0..6 fp i7", "fd0 fd2 fd4 fd6"],
    abi: &SPARC64_ABI,
    system_calls: Some(SystemCalls {
        number: 1,
        arguments: &[8, 9, 10, 11, 12, 13],
        result: 8,
        changes: &[9],
    }),
    relocations: Relocations {
        relative: 22,
        absolute: &[3, 32],
        slots: &[20, 21],
        copy: 19,
        resolved: 0,
        thread: [75, 77, 79, 0],
    },
    traps: &[Mark::word(0x91d0_2005), Mark::word(0).masked(0xc1c0_0000)],
    kernel_calls: &[Mark::word(0x91d0_2010), Mark::word(0x91d0_206d)],
    fillers: &[Mark::word(0x0100_0000), Mark::word(0)],
    // `save`, with a frame that is too large for the other's least.
    prologues: &[Mark::word(0x9de3_bf00).masked(0xffff_ff8f)],
    returns: &[Mark::word(0x81c7_e008), Mark::word(0x81cf_e008)],
    ..PLAIN
};

pub const SPARC: Processor = Processor {
    names: &["sparc"],
    pointer_size: 4,
    elf_machine: 2,
    sleigh: ["SparcV9_32", "SparcV9", "SparcV9_32"],
    abi: &SPARC_ABI,
    relocations: Relocations { thread: [74, 76, 78, 0], ..SPARC64.relocations },
    largest_alignment: 8,
    prologues: &[Mark::word(0x9de3_bf80).masked(0xffff_ff87)],
    ..SPARC64
};
