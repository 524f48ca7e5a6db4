//! x86, in 32 and 64 bits.

use super::controllers::SMALL;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::processor::abi::{Abi, floats, range, set};
use crate::processor::x86::{R8, R9, R10, R11, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, ST0};
use crate::processor::{FLOAT, bit};

pub const SYSTEM_V: Abi = Abi {
    word: 8,
    register_size: 8,
    stack_pointer: RSP,
    integer_arguments: &[RDI, RSI, RDX, RCX, R8, R9],
    float_arguments: floats(0, 8),
    extra_arguments: &[],
    positional: false,
    first_stack_argument: 8,
    return_address_size: 8,
    link: None,
    result: RAX,
    second_result: RDX,
    remainder: 0,
    float_result: FLOAT,
    float_results: floats(0, 2),
    pairs_floats: false,
    shows_float_sizes: true,
    extended_result: Some(ST0),
    result_pointer: None,
    float_count: Some(RAX),
    volatile: set(&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11, ST0]) | 0xffff << FLOAT,
    registers_are_optional: false,
    shows_arguments: true,
    builds_addresses: false,
    global_pointer: None,
    pins_global_pointer: false,
    own_address: None,
    has_many_results: false,
    zero: None,
    zero_at_entry: None,
    upper_halves: (0, 0),
    pointer_result: None,
};

pub const WIN64: Abi = Abi {
    integer_arguments: &[RCX, RDX, R8, R9],
    float_arguments: floats(0, 4),
    positional: true,
    float_results: floats(0, 1),
    extended_result: None,
    float_count: None,
    first_stack_argument: 0x28,
    volatile: set(&[RAX, RCX, RDX, R8, R9, R10, R11]) | 0x3f << FLOAT,
    ..SYSTEM_V
};

pub const I386: Abi = Abi {
    word: 4,
    register_size: 4,
    integer_arguments: &[RAX, RDX, RCX],
    float_arguments: &[],
    first_stack_argument: 4,
    return_address_size: 4,
    float_result: ST0,
    float_results: &[ST0],
    shows_float_sizes: false,
    float_count: None,
    volatile: set(&[RAX, RCX, RDX, ST0]) | range(FLOAT, FLOAT + 7),
    registers_are_optional: true,
    builds_addresses: true,
    global_pointer: Some(RBX),
    ..SYSTEM_V
};

pub const WIN32: Abi =
    Abi { integer_arguments: &[RCX, RDX], builds_addresses: false, global_pointer: None, ..I386 };

pub const GO_X86_64: Abi = Abi {
    integer_arguments: &[RAX, RBX, RCX, RDI, RSI, R8, R9, R10, R11],
    second_result: RBX,
    float_results: floats(0, 1),
    extended_result: None,
    float_count: None,
    volatile: (range(0, 13) | bit(15)) & !set(&[RSP, RBP]) | range(FLOAT, FLOAT + 14),
    has_many_results: true,
    zero: Some(FLOAT + 15),
    ..SYSTEM_V
};

pub const X86_64: Processor = Processor {
    names: &["x86_64", "x86-64", "amd64", "x64"],
    pointer_size: 8,
    alignment: 1,
    elf_machine: 62,
    triple: "x86_64-linux-gnu",
    sleigh: ["x86-64", "x86-64", "x86-64-gcc"],
    registers: ["RAX RCX RDX RBX RSP RBP RSI RDI R8..16", "XMM0..16"],
    abi: &SYSTEM_V,
    system_calls: Some(SystemCalls {
        number: RAX,
        arguments: &[RDI, RSI, RDX, R10, R8, R9],
        result: RAX,
        changes: &[RCX, 11],
    }),
    relocations: Relocations {
        relative: 8,
        absolute: &[1],
        slots: &[6, 7],
        copy: 5,
        resolved: 37,
        thread: [16, 17, 18, 36],
    },
    // `mov rbp, rsp` and `sub rsp`.
    prologues: &[Mark::bytes(3, 0xe5_8948), Mark::bytes(3, 0xec_8348)],
    // `pop rbx; ret`, `pop rbp; ret`, `leave; ret`, and `add rsp; ret`.
    returns: &[
        Mark::bytes(2, 0xc35b),
        Mark::bytes(2, 0xc35d),
        Mark::bytes(2, 0xc3c9),
        Mark::bytes(4, 0xc300_c483).masked(0xff00_ffff),
    ],
    ..PLAIN
};

pub const X86: Processor = Processor {
    names: &["x86", "i386", "i686"],
    pointer_size: 4,
    elf_machine: 3,
    triple: "i686-linux-gnu",
    sleigh: ["x86", "x86", "x86gcc"],
    registers: ["EAX ECX EDX EBX ESP EBP ESI EDI", "XMM0..8"],
    abi: &I386,
    system_calls: Some(SystemCalls {
        number: RAX,
        arguments: &[RBX, RCX, RDX, RSI, RDI, RBP],
        result: RAX,
        changes: &[],
    }),
    relocations: Relocations {
        relative: 8,
        absolute: &[1],
        slots: &[6, 7],
        copy: 5,
        resolved: 42,
        thread: [35, 36, 14, 41],
    },
    long_double_size: 12,
    // `push ebp; mov ebp, esp` in two forms, and `push ebx; sub esp`.
    prologues: &[Mark::bytes(3, 0xe5_8955), Mark::bytes(3, 0xec_8b55), Mark::bytes(3, 0xec_8353)],
    ..X86_64
};

/// C passes everything on the stack, and assembly whatever it likes in registers.
const REAL_MODE: Abi = Abi {
    stack_pointer: RSP,
    integer_arguments: &[],
    extra_arguments: &[RAX, RDX, RCX, RBX, RSI, RDI],
    registers_are_optional: true,
    result: RAX,
    second_result: RDX,
    remainder: 0,
    volatile: range(RAX, RBX) | range(8, 11),
    upper_halves: (range(RAX, RBX), 8),
    ..SMALL
};

pub const X86_16: Processor = Processor {
    names: &["x86_16", "8086", "i8086", "x86-16"],
    pointer_size: 2,
    alignment: 1,
    triple: "ia16-elf",
    sleigh: ["x86", "x86-real", ""],
    registers: ["AX CX DX BX SP BP SI DI AH CH DH BH", ""],
    abi: &REAL_MODE,
    largest_alignment: 2,
    long_double_size: 10,
    traps: &[Mark::bytes(1, 0xcc), Mark::bytes(2, 0x0b0f)],
    fillers: &[Mark::bytes(1, 0x90), Mark::bytes(1, 0xcc), Mark::bytes(2, 0x9066), Mark::bytes(2, 0)],
    ..PLAIN
};
