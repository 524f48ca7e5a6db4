//! Xtensa, with register windows or without.

use super::arm::ARM_SOFT_FLOAT;
use super::{Mark, PLAIN, Processor, Relocations};
use crate::Endian;
use crate::processor::abi::{Abi, range};
use crate::processor::{FLOAT, bit};

/// The ESP8266's.
const CALL0: Abi = Abi {
    stack_pointer: 1,
    link: Some("a0"),
    integer_arguments: &[2, 3, 4, 5, 6, 7],
    result: 2,
    second_result: 3,
    remainder: 0,
    pairs_floats: false,
    volatile: bit(0) | range(2, 11) | range(FLOAT, FLOAT + 15),
    ..ARM_SOFT_FLOAT
};

/// As the caller of `call8` sees it. The description of `entry` moves the arguments to where the callee does.
pub const WINDOWED: Abi = Abi {
    link: Some("a8"),
    integer_arguments: &[10, 11, 12, 13, 14, 15],
    result: 10,
    second_result: 11,
    volatile: range(8, 15) | range(FLOAT, FLOAT + 15),
    shows_arguments: false,
    ..CALL0
};

pub const XTENSA: Processor = Processor {
    names: &["xtensa", "esp32", "esp8266"],
    alignment: 1,
    entry_alignment: Some(4),
    elf_machine: 94,
    triple: "xtensa-lx106-elf",
    sleigh: ["xtensa_le", "", ""],
    // `t0` has the stack pointer from before `entry`.
    registers: ["a0..16 t0", "f0..16"],
    abi: &CALL0,
    relocations: Relocations {
        relative: 5,
        absolute: &[1],
        slots: &[3, 4],
        copy: 0,
        resolved: 0,
        thread: [0; 4],
    },
    long_double_size: 8,
    has_literal_pools: true,
    // `l32r`
    literal_loads: &[Mark::bytes(3, 1).masked(0xf)],
    // `ill`, `ill.n`, `break` and `break.n`.
    traps: &[
        Mark::bytes(3, 0),
        Mark::bytes(2, 0xf06d),
        Mark::bytes(3, 0x4000).masked(0xff_f00f),
        Mark::bytes(2, 0xf02d).masked(0xf0ff),
    ],
    fillers: &[Mark::word(0)],
    // `entry a1`, and `addi a1, a1` with a negative number.
    prologues: &[
        Mark::bytes(3, 0x0136).masked(0xf0_1fff).aligned(4),
        Mark::bytes(3, 0x80_c112).masked(0x8f_ffff).aligned(4),
    ],
    returns: &[Mark::bytes(2, 0xf01d), Mark::bytes(2, 0xf00d)],
    ..PLAIN
};

/// The fields of an instruction are in the other order too.
pub const XTENSAEB: Processor = Processor {
    names: &["xtensaeb"],
    endian: Endian::Big,
    triple: "xtensaeb-elf",
    sleigh: ["xtensa_be", "", ""],
    literal_loads: &[Mark::bytes(3, 0x10_0000).masked(0xf0_0000)],
    traps: &[
        Mark::bytes(3, 0),
        Mark::bytes(2, 0xd60f),
        Mark::bytes(3, 0x0400).masked(0xf0_0fff),
        Mark::bytes(2, 0xd20f).masked(0xff0f),
    ],
    prologues: &[
        Mark::bytes(3, 0x6c_1000).masked(0xff_ff01).aligned(4),
        Mark::bytes(3, 0x21_1c80).masked(0xff_ff8f).aligned(4),
    ],
    returns: &[Mark::bytes(2, 0xd10f), Mark::bytes(2, 0xd00f)],
    ..XTENSA
};
