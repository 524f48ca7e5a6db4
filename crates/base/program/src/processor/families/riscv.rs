//! RISC-V.

use super::arm::AARCH64_ABI;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::processor::abi::{Abi, floats, range};
use crate::processor::{FLOAT, bit};

pub const RISCV64_ABI: Abi = Abi {
    stack_pointer: 2,
    link: Some("ra"),
    integer_arguments: &[10, 11, 12, 13, 14, 15, 16, 17],
    float_arguments: floats(10, 8),
    result: 10,
    second_result: 11,
    float_result: FLOAT + 10,
    float_results: floats(10, 2),
    shows_float_sizes: false,
    result_pointer: None,
    volatile: bit(1)
        | range(5, 7)
        | range(10, 17)
        | range(28, 31)
        | range(FLOAT, FLOAT + 7)
        | range(FLOAT + 10, FLOAT + 17),
    global_pointer: Some(3),
    pins_global_pointer: true,
    ..AARCH64_ABI
};

pub const RISCV32_ABI: Abi = Abi { word: 4, register_size: 4, ..RISCV64_ABI };

pub const RISCV64_SOFT_FLOAT: Abi = Abi { float_arguments: &[], ..RISCV64_ABI };

pub const RISCV32_SOFT_FLOAT: Abi = Abi { float_arguments: &[], ..RISCV32_ABI };

const fn long(value: u32) -> Mark {
    Mark::word(value).aligned(2)
}

pub const RISCV64: Processor = Processor {
    names: &["riscv64", "riscv"],
    pointer_size: 8,
    alignment: 2,
    elf_machine: 243,
    triple: "riscv64-linux-gnu",
    sleigh: ["riscv.lp64d", "RV64GC", "riscv64-fp"],
    registers: ["- ra sp gp tp t0..3 s0 s1 a0..8 s2..12 t3..7", "ft0..8 fs0 fs1 fa0..8 fs2..12 ft8..12"],
    abi: &RISCV64_ABI,
    soft_float_abi: Some(&RISCV64_SOFT_FLOAT),
    system_calls: Some(SystemCalls {
        number: 17,
        arguments: &[10, 11, 12, 13, 14, 15],
        result: 10,
        changes: &[],
    }),
    relocations: Relocations {
        relative: 3,
        absolute: &[1, 2],
        slots: &[5],
        copy: 4,
        resolved: 58,
        thread: [7, 9, 11, 0],
    },
    traps: &[Mark::half(0x9002), long(0x0010_0073), long(0xc000_1073), Mark::half(0)],
    kernel_calls: &[long(0x73)],
    fillers: &[Mark::half(0), Mark::half(1), long(0x13)],
    // `ra` is saved.
    prologues: &[Mark::half(0xe406).masked(0xe7ff), long(0x0011_3023).masked(0x01ff_f07f)],
    returns: &[Mark::half(0x8082), long(0x8067)],
    ..PLAIN
};

pub const RISCV32: Processor = Processor {
    names: &["riscv32"],
    pointer_size: 4,
    triple: "riscv32-linux-gnu",
    sleigh: ["riscv.ilp32d", "RV32GC", "riscv32-fp"],
    abi: &RISCV32_ABI,
    soft_float_abi: Some(&RISCV32_SOFT_FLOAT),
    relocations: Relocations { thread: [6, 8, 10, 0], ..RISCV64.relocations },
    prologues: &[Mark::half(0xc606).masked(0xe7ff), long(0x0011_2023).masked(0x01ff_f07f)],
    ..RISCV64
};
