//! SuperH 4.

use super::arm::ARM_ABI;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::Endian;
use crate::processor::FLOAT;
use crate::processor::abi::{Abi, floats, range};

/// Floating-point registers are numbered in pairs.
const ABI: Abi = Abi {
    stack_pointer: 15,
    link: Some("PR"),
    integer_arguments: &[4, 5, 6, 7],
    float_arguments: floats(2, 4),
    remainder: 0,
    float_results: floats(0, 1),
    pairs_floats: false,
    shows_float_sizes: false,
    volatile: range(0, 7) | range(FLOAT, FLOAT + 5),
    ..ARM_ABI
};

pub const SH4: Processor = Processor {
    names: &["sh4", "superh", "sh"],
    alignment: 2,
    has_delay_slots: true,
    elf_machine: 42,
    triple: "sh4-linux-gnu",
    sleigh: ["SuperH4_le", "", ""],
    registers: ["r0..16", "dr0 dr2 dr4 dr6 dr8 dr10 dr12 dr14"],
    abi: &ABI,
    system_calls: Some(SystemCalls { number: 3, arguments: &[4, 5, 6, 7, 0, 1], result: 0, changes: &[] }),
    relocations: Relocations {
        relative: 165,
        absolute: &[1],
        slots: &[163, 164],
        copy: 162,
        resolved: 0,
        thread: [149, 150, 151, 0],
    },
    largest_alignment: 4,
    long_double_size: 8,
    has_literal_pools: true,
    traps: &[Mark::half(0x001b), Mark::half(0)],
    kernel_calls: &[Mark::half(0xc310).masked(0xfff0)],
    fillers: &[Mark::half(0x0009), Mark::half(0)],
    // The return address is saved, and restored.
    prologues: &[Mark::half(0x4f22)],
    returns: &[Mark::half(0x4f26)],
    ..PLAIN
};

pub const SH4EB: Processor = Processor {
    names: &["sh4eb"],
    endian: Endian::Big,
    triple: "sh4eb-linux-gnu",
    sleigh: ["SuperH4_be", "", ""],
    ..SH4
};
