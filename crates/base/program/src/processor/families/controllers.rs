//! Small controllers: the MSP430, the AVR and the 8051.

use super::arm::ARM_SOFT_FLOAT;
use super::{Mark, PLAIN, Processor};
use crate::Endian;
use crate::processor::abi::{Abi, range, set};

/// What they have in common: a call pushes two bytes, and there is no floating point.
pub const SMALL: Abi = Abi {
    word: 2,
    register_size: 2,
    link: None,
    return_address_size: 2,
    first_stack_argument: 2,
    float_results: &[],
    pairs_floats: false,
    builds_addresses: false,
    ..ARM_SOFT_FLOAT
};

/// The EABI's. The older mspgcc fills the same registers from the other end.
const MSP430_ABI: Abi = Abi {
    stack_pointer: 1,
    integer_arguments: &[12, 13, 14, 15],
    result: 12,
    second_result: 13,
    remainder: range(14, 15),
    volatile: range(11, 15),
    ..SMALL
};

pub const MSP430: Processor = Processor {
    names: &["msp430"],
    pointer_size: 2,
    alignment: 2,
    elf_machine: 105,
    triple: "msp430-elf",
    sleigh: ["msp430", "", ""],
    registers: ["- SP - - R4..16", ""],
    abi: &MSP430_ABI,
    largest_alignment: 2,
    long_double_size: 8,
    fillers: &[Mark::half(0x4303), Mark::half(0xffff), Mark::half(0)],
    // `push r10`, and `ret`.
    prologues: &[Mark::half(0x120a)],
    returns: &[Mark::half(0x4130)],
    interrupt_returns: &[Mark::half(0x1300)],
    ..PLAIN
};

const AVR_VOLATILE: u64 = range(10, 14) | set(&[16]);

/// GCC's. Its helpers for multiplying take `X` as well.
const AVR_ABI: Abi = Abi {
    stack_pointer: 17,
    integer_arguments: &[13, 12, 11, 10, 9, 8, 7, 6, 5],
    extra_arguments: &[14, 16],
    first_stack_argument: 3,
    result: 13,
    second_result: 12,
    remainder: range(10, 11),
    volatile: 1 | AVR_VOLATILE | AVR_VOLATILE << 13,
    upper_halves: (range(5, 16), 13),
    zero_at_entry: Some(1),
    ..SMALL
};

pub const AVR: Processor = Processor {
    names: &["avr", "avr8"],
    pointer_size: 2,
    alignment: 2,
    register_order: Some(Endian::Big),
    flash: 0x10_0000,
    elf_machine: 83,
    triple: "avr",
    sleigh: ["avr", "", ""],
    registers: [
        "R0 R1 R3R2 R5R4 R7R6 R9R8 R11R10 R13R12 R15R14 R17R16 R19R18 R21R20 R23R22 R25R24 X Y Z SP \
        R9 R11 R13 R15 R17 R19 R21 R23 R25 R27 R29 R31",
        "",
    ],
    abi: &AVR_ABI,
    largest_alignment: 1,
    long_double_size: 4,
    fillers: &[Mark::half(0xffff), Mark::half(0)],
    // `push r28`, and `ret`.
    prologues: &[Mark::half(0x93cf)],
    returns: &[Mark::half(0x9508)],
    interrupt_returns: &[Mark::half(0x9518)],
    ..PLAIN
};

/// With more than 128 KB of flash.
pub const AVR6: Processor = Processor {
    names: &["avr6"],
    sleigh: ["avr6", "", ""],
    abi: &Abi { return_address_size: 3, first_stack_argument: 4, ..AVR_ABI },
    prologues: &[],
    ..AVR
};

const A: u8 = 8;
const B: u8 = 9;
const DPH: u8 = 10;
const DPL: u8 = 11;

/// Only a first argument is in registers. The rest are in variables of the callee's.
const SDCC: Abi = Abi {
    word: 4,
    register_size: 1,
    stack_pointer: 12,
    integer_arguments: &[DPL, DPH, B, A],
    extra_arguments: &[7, 6, 5, 4, 3, 2, 1, 0],
    result: DPL,
    second_result: DPH,
    remainder: set(&[B, A]),
    volatile: range(0, DPL),
    ..SMALL
};

pub const KEIL: Abi = Abi {
    integer_arguments: &[7, 6, 5, 4],
    extra_arguments: &[3, 2, 1, 0, DPL, DPH, A, B],
    result: 7,
    second_result: 6,
    remainder: range(4, 5),
    ..SDCC
};

/// Its address spaces are parts of one, so an address has more than 16 bits.
pub const I8051: Processor = Processor {
    names: &["8051", "mcs51", "8052"],
    endian: Endian::Big,
    register_order: Some(Endian::Little),
    alignment: 1,
    elf_machine: 165,
    triple: "mcs51",
    sleigh: ["8051", "", ""],
    registers: ["R0..8 A B DPH DPL SP", ""],
    abi: &SDCC,
    largest_alignment: 1,
    long_double_size: 4,
    traps: &[Mark::bytes(1, 0xa5)],
    fillers: &[Mark::bytes(1, 0), Mark::bytes(2, 0xffff)],
    // `mov r7, dpl` and its kin, and `movx a, @dptr` after `mov dptr`.
    prologues: &[Mark::bytes(4, 0x9000_00e0).masked(0xff00_00ff), Mark::bytes(2, 0xaf82)],
    interrupt_returns: &[Mark::bytes(1, 0x32)],
    // `movx @dptr, a` or `mov dpl` before a `ret`, and `movx @dptr, a` before the next `mov dptr`.
    returns: &[
        Mark::bytes(2, 0xf022),
        Mark::bytes(2, 0xf090),
        Mark::bytes(4, 0x7582_0022).masked(0xffff_00ff),
    ],
    ..PLAIN
};
