//! LoongArch.

use super::riscv::RISCV64_ABI;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::processor::abi::{Abi, floats, range};
use crate::processor::{FLOAT, bit};

const LP64D: Abi = Abi {
    stack_pointer: 3,
    integer_arguments: &[4, 5, 6, 7, 8, 9, 10, 11],
    float_arguments: floats(0, 8),
    result: 4,
    second_result: 5,
    float_result: FLOAT,
    float_results: floats(0, 2),
    volatile: bit(1) | range(4, 20) | range(FLOAT, FLOAT + 23),
    global_pointer: None,
    pins_global_pointer: false,
    ..RISCV64_ABI
};

pub const LOONGARCH64: Processor = Processor {
    names: &["loongarch64", "loong64", "loongarch"],
    pointer_size: 8,
    elf_machine: 258,
    triple: "loongarch64-linux-gnu",
    sleigh: ["loongarch64_f64", "", ""],
    registers: ["- ra tp sp a0..8 t0..9 r21 fp s0..9", "fa0..8 ft0..16 fs0..8"],
    abi: &LP64D,
    soft_float_abi: Some(&Abi { float_arguments: &[], ..LP64D }),
    system_calls: Some(SystemCalls { number: 11, arguments: &[4, 5, 6, 7, 8, 9], result: 4, changes: &[] }),
    relocations: Relocations {
        relative: 3,
        absolute: &[1, 2],
        slots: &[5],
        copy: 4,
        resolved: 12,
        thread: [7, 9, 11, 0],
    },
    traps: &[Mark::word(0x002a_0000).masked(0xffff_8000), Mark::word(0)],
    kernel_calls: &[Mark::word(0x002b_0000).masked(0xffff_8000)],
    fillers: &[Mark::word(0x0340_0000), Mark::word(0x002a_0000), Mark::word(0)],
    // `addi.d sp, sp` with a negative number.
    prologues: &[Mark::word(0x02e0_0063).masked(0xffe0_3fff)],
    returns: &[Mark::word(0x4c00_0020)],
    ..PLAIN
};

pub const LOONGARCH32: Processor = Processor {
    names: &["loongarch32"],
    pointer_size: 4,
    triple: "loongarch32-linux-gnu",
    sleigh: ["loongarch32_f64", "", ""],
    abi: &Abi { word: 4, register_size: 4, ..LP64D },
    soft_float_abi: Some(&Abi { word: 4, register_size: 4, float_arguments: &[], ..LP64D }),
    relocations: Relocations { thread: [6, 8, 10, 0], ..LOONGARCH64.relocations },
    prologues: &[Mark::word(0x02a0_0063).masked(0xffe0_3fff)],
    ..LOONGARCH64
};
