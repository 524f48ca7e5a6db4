//! ARM with Thumb, and AArch64.

use super::x86::SYSTEM_V;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::Endian;
use crate::processor::abi::{Abi, floats, range};
use crate::processor::{FLOAT, bit};

pub const AARCH64_ABI: Abi = Abi {
    stack_pointer: 31,
    integer_arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    first_stack_argument: 0,
    return_address_size: 0,
    link: Some("x30"),
    result: 0,
    second_result: 1,
    float_results: floats(0, 4),
    extended_result: None,
    result_pointer: Some(8),
    float_count: None,
    volatile: range(0, 18) | bit(30) | range(FLOAT, FLOAT + 7) | range(FLOAT + 16, FLOAT + 31),
    builds_addresses: true,
    ..SYSTEM_V
};

pub const GO_AARCH64: Abi = Abi {
    integer_arguments: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
    float_arguments: floats(0, 16),
    first_stack_argument: 8,
    float_results: floats(0, 1),
    result_pointer: None,
    volatile: range(0, 27) | bit(30) | range(FLOAT, FLOAT + 31),
    has_many_results: true,
    ..AARCH64_ABI
};

pub const ARM_ABI: Abi = Abi {
    word: 4,
    register_size: 4,
    stack_pointer: 13,
    link: Some("lr"),
    integer_arguments: &[0, 1, 2, 3],
    float_arguments: floats(0, 16),
    remainder: range(2, 3),
    float_results: floats(0, 8),
    pairs_floats: true,
    result_pointer: None,
    volatile: range(0, 3) | bit(12) | bit(14) | range(FLOAT, FLOAT + 15),
    ..AARCH64_ABI
};

pub const ARM_SOFT_FLOAT: Abi =
    Abi { float_arguments: &[], float_results: floats(0, 1), shows_float_sizes: false, ..ARM_ABI };

pub const AARCH64: Processor = Processor {
    names: &["aarch64", "arm64", "arm64e"],
    pointer_size: 8,
    elf_machine: 183,
    triple: "aarch64-linux-gnu",
    sleigh: ["AARCH64_AppleSilicon", "AARCH64", "AARCH64"],
    registers: ["x0..31 sp", "q0..32"],
    abi: &AARCH64_ABI,
    system_calls: Some(SystemCalls { number: 8, arguments: &[0, 1, 2, 3, 4, 5], result: 0, changes: &[] }),
    relocations: Relocations {
        relative: 1027,
        absolute: &[257],
        slots: &[1025, 1026],
        copy: 1024,
        resolved: 1032,
        thread: [1028, 1029, 1030, 1031],
    },
    has_literal_pools: true,
    traps: &[Mark::word(0xd420_0000).masked(0xffe0_001f)],
    kernel_calls: &[Mark::word(0xd400_0001).masked(0xffe0_001f)],
    fillers: &[Mark::word(0xd503_201f), Mark::word(0)],
    prologues: &[Mark::word(0xa980_7bfd).masked(0xffc0_7fff)],
    returns: &[Mark::word(0xd65f_03c0)],
    ..PLAIN
};

/// Its traps and its filler depend on the mode, so the decoder has them.
pub const ARM: Processor = Processor {
    names: &["arm", "thumb", "armv7", "arm32"],
    alignment: 2,
    has_modes: true,
    elf_machine: 40,
    triple: "arm-linux-gnueabihf",
    sleigh: ["ARM8_le", "ARMt", "ARM"],
    registers: ["r0..13 sp lr", "s0..32"],
    abi: &ARM_ABI,
    soft_float_abi: Some(&ARM_SOFT_FLOAT),
    system_calls: Some(SystemCalls { number: 7, arguments: &[0, 1, 2, 3, 4, 5], result: 0, changes: &[] }),
    relocations: Relocations {
        relative: 23,
        absolute: &[2],
        slots: &[21, 22],
        copy: 20,
        resolved: 160,
        thread: [17, 18, 19, 0],
    },
    largest_alignment: 8,
    long_double_size: 8,
    has_literal_pools: true,
    // The commonest lists of registers in Thumb's `push` and `pop`.
    prologues: &[
        Mark::word(0xe92d_4000).masked(0xffff_4000),
        Mark::half(0xb510),
        Mark::half(0xb570),
        Mark::half(0xb538),
        Mark::half(0xb5f8),
        Mark::half(0xb5f0),
        Mark::half(0xb508),
        Mark::half(0xb580),
    ],
    returns: &[
        Mark::word(0xe12f_ff1e),
        Mark::word(0xe8bd_8000).masked(0xffff_8000),
        Mark::half(0x4770),
        Mark::half(0xbd10),
        Mark::half(0xbd70),
        Mark::half(0xbd38),
        Mark::half(0xbdf8),
        Mark::half(0xbd80),
    ],
    ..PLAIN
};

/// BE32, of processors up to ARMv5: instructions are big-endian too.
pub const ARMEB: Processor = Processor {
    names: &["armeb", "armbe32"],
    endian: Endian::Big,
    triple: "armeb-linux-gnueabi",
    sleigh: ["ARM8_be", "ARMt", "ARM"],
    ..ARM
};

/// BE8, from ARMv6 on: only data is big-endian. So its code cannot be told from `arm`'s.
pub const ARMBE8: Processor = Processor {
    names: &["armbe8"],
    code_endian: Some(Endian::Little),
    sleigh: ["ARM8_be8", "ARMt", "ARM"],
    prologues: &[],
    ..ARMEB
};
