//! MIPS, in both sizes and both byte orders.

use super::arm::ARM_ABI;
use super::{Mark, PLAIN, Processor, Relocations, SystemCalls};
use crate::Endian;
use crate::processor::abi::{Abi, floats, range};
use crate::processor::{FLOAT, bit};

/// Floating-point registers are numbered in pairs.
pub const MIPS_ABI: Abi = Abi {
    stack_pointer: 29,
    link: Some("ra"),
    integer_arguments: &[4, 5, 6, 7],
    float_arguments: floats(6, 2),
    first_stack_argument: 16,
    result: 2,
    second_result: 3,
    remainder: 0,
    float_results: floats(0, 1),
    pairs_floats: false,
    shows_float_sizes: false,
    volatile: range(1, 15) | range(24, 25) | bit(31) | range(FLOAT, FLOAT + 7),
    global_pointer: Some(28),
    pins_global_pointer: true,
    own_address: Some(25),
    ..ARM_ABI
};

pub const MIPS64_ABI: Abi = Abi {
    word: 8,
    register_size: 8,
    integer_arguments: &[4, 5, 6, 7, 8, 9, 10, 11],
    float_arguments: floats(12, 8),
    positional: true,
    first_stack_argument: 0,
    volatile: range(1, 15) | range(24, 25) | bit(31) | range(FLOAT, FLOAT + 23),
    ..MIPS_ABI
};

const SOFT_FLOAT: Abi = Abi { float_arguments: &[], ..MIPS_ABI };
const SOFT_FLOAT_64: Abi = Abi { float_arguments: &[], positional: false, ..MIPS64_ABI };

const GENERAL: &str = "- at v0 v1 a0..4 t0..8 s0..8 t8 t9 k0 k1 gp sp s8 ra";
/// What LLVM's linker fills gaps with.
const GAPS: [Mark; 2] = [Mark::word(0xefef_efef), Mark::word(0x0417_0001)];

pub const MIPS: Processor = Processor {
    names: &["mips", "mipseb"],
    endian: Endian::Big,
    has_delay_slots: true,
    elf_machine: 8,
    triple: "mips-linux-gnu",
    sleigh: ["mips32be", "mips32", "mips32be"],
    registers: [GENERAL, "f0_1 f2_3 f4_5 f6_7 f8_9 f10_11 f12_13 f14_15"],
    abi: &MIPS_ABI,
    soft_float_abi: Some(&SOFT_FLOAT),
    // `a3` says whether the call has failed.
    system_calls: Some(SystemCalls { number: 2, arguments: &[4, 5, 6, 7], result: 2, changes: &[3, 7] }),
    relocations: Relocations {
        relative: 0,
        absolute: &[3],
        slots: &[127],
        copy: 126,
        resolved: 0,
        thread: [38, 39, 47, 0],
    },
    largest_alignment: 8,
    long_double_size: 8,
    traps: &[GAPS[0], GAPS[1], Mark::word(0xd).masked(0xfc00_003f)],
    kernel_calls: &[Mark::word(0xc).masked(0xfc00_003f)],
    fillers: &[GAPS[0], GAPS[1], Mark::word(0)],
    prologues: &[Mark::word(0x27bd_8000).masked(0xffff_8003)],
    returns: &[Mark::word(0x03e0_0008)],
    ..PLAIN
};

pub const MIPSEL: Processor = Processor {
    names: &["mipsel"],
    endian: Endian::Little,
    triple: "mipsel-linux-gnu",
    sleigh: ["mips32le", "mips32", "mips32le"],
    ..MIPS
};

pub const MIPS64: Processor = Processor {
    names: &["mips64"],
    pointer_size: 8,
    triple: "mips64-linux-gnuabi64",
    sleigh: ["mips64be", "mips64", "mips64"],
    registers: [GENERAL, "f0..32"],
    abi: &MIPS64_ABI,
    soft_float_abi: Some(&SOFT_FLOAT_64),
    system_calls: Some(SystemCalls {
        number: 2,
        arguments: &[4, 5, 6, 7, 8, 9],
        result: 2,
        changes: &[3, 7],
    }),
    relocations: Relocations { thread: [40, 41, 48, 0], ..MIPS.relocations },
    largest_alignment: 16,
    long_double_size: 16,
    prologues: &[Mark::word(0x67bd_8000).masked(0xffff_8007)],
    ..MIPS
};

pub const MIPS64EL: Processor = Processor {
    names: &["mips64el"],
    endian: Endian::Little,
    triple: "mips64el-linux-gnuabi64",
    sleigh: ["mips64le", "mips64", "mips64"],
    ..MIPS64
};

/// Release 6 gives many encodings other meanings, and each floating-point register holds a double.
pub const MIPS_R6: Processor = Processor {
    names: &["mipsr6"],
    triple: "mipsisa32r6-linux-gnu",
    sleigh: ["mips32R6be", "mips32R6", "mips32_fp64"],
    registers: [GENERAL, "f0 f2 f4 f6 f8 f10 f12 f14"],
    returns: &[Mark::word(0x03e0_0009), Mark::word(0xd81f_0000)],
    ..MIPS
};

pub const MIPS_R6EL: Processor = Processor {
    names: &["mipsr6el"],
    endian: Endian::Little,
    triple: "mipsisa32r6el-linux-gnu",
    sleigh: ["mips32R6le", "mips32R6", "mips32_fp64"],
    ..MIPS_R6
};

/// Its functions are each either ordinary or in MIPS16, as ARM's are or are not in Thumb.
pub const MIPS16: Processor = Processor {
    names: &["mips16"],
    alignment: 2,
    has_modes: true,
    has_literal_pools: true,
    // `save` with the return address, and `jrc ra` or `jr ra`.
    prologues: &[Mark::half(0x64c0).masked(0xffc0).aligned(4)],
    returns: &[Mark::half(0xe8a0), Mark::half(0xe820)],
    ..MIPS
};

pub const MIPS16EL: Processor = Processor {
    names: &["mips16el"],
    endian: Endian::Little,
    triple: MIPSEL.triple,
    sleigh: MIPSEL.sleigh,
    ..MIPS16
};

pub const MICROMIPS: Processor = Processor {
    names: &["micromips"],
    sleigh: ["mips32be", "mips32micro", "mips32be"],
    has_literal_pools: false,
    // `addiusp` downwards, and `jr ra`, `jrc ra` or `jraddiusp`.
    prologues: &[Mark::half(0x4fc1).masked(0xffc3)],
    returns: &[Mark::half(0x459f), Mark::half(0x45bf), Mark::half(0x4700).masked(0xffe1)],
    ..MIPS16
};

pub const MICROMIPSEL: Processor = Processor {
    names: &["micromipsel"],
    endian: Endian::Little,
    triple: MIPSEL.triple,
    sleigh: ["mips32le", "mips32micro", "mips32le"],
    ..MICROMIPS
};
