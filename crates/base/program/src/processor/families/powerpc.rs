//! PowerPC.

use super::arm::ARM_ABI;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::Endian;
use crate::processor::abi::{Abi, floats, range};
use crate::processor::{FLOAT, bit};

pub const POWERPC_ABI: Abi = Abi {
    stack_pointer: 1,
    link: Some("LR"),
    integer_arguments: &[3, 4, 5, 6, 7, 8, 9, 10],
    float_arguments: floats(1, 8),
    first_stack_argument: 8,
    result: 3,
    second_result: 4,
    remainder: 0,
    float_result: FLOAT + 1,
    float_results: floats(1, 1),
    pairs_floats: false,
    shows_float_sizes: false,
    volatile: bit(0) | range(3, 12) | range(FLOAT, FLOAT + 13),
    ..ARM_ABI
};

pub const POWERPC64_ABI: Abi = Abi {
    word: 8,
    register_size: 8,
    float_arguments: floats(1, 13),
    first_stack_argument: 96,
    global_pointer: Some(2),
    pins_global_pointer: true,
    ..POWERPC_ABI
};

const TRAP: Mark = Mark::word(0x7fe0_0008);

pub const POWERPC: Processor = Processor {
    names: &["powerpc", "ppc"],
    endian: Endian::Big,
    elf_machine: 20,
    triple: "powerpc-linux-gnu",
    sleigh: ["ppc_32_be", "ppc_32", "ppc_32_be"],
    registers: ["r0..32", "f0..32"],
    abi: &POWERPC_ABI,
    system_calls: Some(SystemCalls { number: 0, arguments: &[3, 4, 5, 6, 7, 8], result: 3, changes: &[] }),
    relocations: Relocations {
        relative: 22,
        absolute: &[1],
        slots: &[20, 21],
        copy: 19,
        resolved: 248,
        thread: [68, 78, 73, 0],
    },
    traps: &[TRAP],
    kernel_calls: &[Mark::word(0x4400_0002)],
    fillers: &[Mark::word(0x6000_0000), Mark::word(0x6042_0000), TRAP, Mark::word(0)],
    prologues: &[Mark::word(0x9421_8000).masked(0xffff_8007)],
    returns: &[Mark::word(0x4e80_0020)],
    ..PLAIN
};

pub const POWERPC64: Processor = Processor {
    names: &["powerpc64", "ppc64"],
    pointer_size: 8,
    elf_machine: 21,
    triple: "powerpc64-linux-gnu",
    sleigh: ["ppc_64_isa_altivec_be", "ppc_64", "ppc_64"],
    abi: &POWERPC64_ABI,
    relocations: Relocations { absolute: &[38], ..POWERPC.relocations },
    prologues: &[Mark::word(0xf821_8001).masked(0xffff_800f)],
    ..POWERPC
};

pub const POWERPC64LE: Processor = Processor {
    names: &["powerpc64le", "ppc64le", "ppc64el"],
    endian: Endian::Little,
    triple: "powerpc64le-linux-gnu",
    sleigh: ["ppc_64_isa_altivec_le", "ppc_64", "ppc_64"],
    ..POWERPC64
};
