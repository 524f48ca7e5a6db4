//! What each relocation of an object file computes, and which bits it goes into.

use object::elf::{self, RelocationType as Kind};
use program::Arch;

/// What a relocation computes, before its addend. `S` is the symbol's address and `P` the place's.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    /// `S`
    Absolute,
    /// `S - P`
    Relative,
    /// As those two, but an undefined symbol is certainly a function.
    CallAbsolute,
    Call,
    /// The distance between the pages of `S` and `P`.
    Page,
    /// The symbol's slot in the offset table: its address, from `P`, from the table, and by pages.
    Slot,
    SlotRelative,
    SlotInTable,
    SlotPage,
    /// `S` from the offset table, and the table from `P`.
    FromTable,
    TableRelative,
    /// What the relocation at `S` computed.
    SameAs,
    /// What is there already, plus or minus `S`.
    Add,
    Subtract,
    /// A hint for the linker.
    Nothing,
}

/// Where a value goes: `(value + bias) >> shift`, in pieces of (first bit, width, first bit in the word).
#[derive(Clone, Copy)]
pub struct Field {
    /// The word's distance from the place, and its size.
    pub skip: u8,
    pub size: u8,
    bias: u64,
    pub shift: u32,
    pieces: &'static [(u32, u32, u32)],
}

impl Field {
    const fn of(size: u8, pieces: &'static [(u32, u32, u32)]) -> Self {
        Self { skip: 0, size, bias: 0, shift: 0, pieces }
    }

    /// The upper part of a value whose lower `shift` bits another instruction supplies.
    const fn upper(self, shift: u32, lower_is_signed: bool) -> Self {
        Self { shift, bias: if lower_is_signed { 1 << (shift - 1) } else { 0 }, ..self }
    }

    pub fn is_whole(&self) -> bool {
        self.shift == 0 && self.pieces == [(0, 8 * u32::from(self.size), 0)]
    }

    pub fn write(&self, word: u64, value: u64) -> u64 {
        let value = value.wrapping_add(self.bias) >> self.shift;
        self.pieces.iter().fold(word, |word, &(from, width, to)| {
            let mask = u64::MAX >> (64 - width);
            word & !(mask << to) | (value >> from & mask) << to
        })
    }

    /// The signed number that the word holds.
    pub fn read(&self, word: u64) -> i64 {
        let value = self
            .pieces
            .iter()
            .fold(0, |all, &(from, width, to)| all | (word >> to & u64::MAX >> (64 - width)) << from);
        let unused = 64 - self.pieces.iter().map(|(from, width, _)| from + width).max().unwrap_or(64);
        ((value << unused) as i64) >> unused
    }
}

const BYTE: Field = Field::of(1, &[(0, 8, 0)]);
const HALF: Field = Field::of(2, &[(0, 16, 0)]);
const WORD: Field = Field::of(4, &[(0, 32, 0)]);
const QUAD: Field = Field::of(8, &[(0, 64, 0)]);
const BRANCH26: Field = Field::of(4, &[(2, 26, 0)]);
pub const LOW16: Field = Field::of(4, &[(0, 16, 0)]);

const ARM_MOVE: Field = Field::of(4, &[(0, 12, 0), (12, 4, 16)]);
const THUMB_MOVE: Field = Field::of(4, &[(0, 8, 16), (8, 3, 28), (11, 1, 10), (12, 4, 0)]);
const ADR: Field = Field::of(4, &[(0, 2, 29), (2, 19, 5)]);
const MOVW: Field = Field::of(4, &[(0, 16, 5)]);
const RISCV_U: Field = Field::of(4, &[(0, 20, 12)]).upper(12, true);
const RISCV_I: Field = Field::of(4, &[(0, 12, 20)]);
const RISCV_S: Field = Field::of(4, &[(0, 5, 7), (5, 7, 25)]);
const SPARC_HIGH: Field = Field::of(4, &[(0, 22, 0)]).upper(10, false);
const SPARC_LOW: Field = Field::of(4, &[(0, 10, 0)]);

/// A kind of relocation may have several rows, and all apply.
pub type Row = (&'static [Kind], Value, Field);

pub fn rows(arch: Arch) -> &'static [Row] {
    match arch {
        Arch::X86_64 => X86_64,
        Arch::X86 => X86,
        Arch::Arm => ARM,
        Arch::AArch64 => AARCH64,
        Arch::Mips | Arch::Mipsel => MIPS,
        Arch::PowerPc => POWERPC,
        Arch::Mips64 | Arch::Mips64el | Arch::PowerPc64 | Arch::PowerPc64le => &[],
        Arch::Cil | Arch::Dalvik | Arch::Jvm => &[],
        Arch::RiscV32 | Arch::RiscV64 => RISCV,
        Arch::Sparc | Arch::Sparc64 => SPARC,
    }
}

const X86_64: &[Row] = &[
    (&[elf::R_X86_64_64], Value::Absolute, QUAD),
    (&[elf::R_X86_64_32, elf::R_X86_64_32S], Value::Absolute, WORD),
    (&[elf::R_X86_64_PC32], Value::Relative, WORD),
    (&[elf::R_X86_64_PC64], Value::Relative, QUAD),
    (&[elf::R_X86_64_PLT32], Value::Call, WORD),
    (
        &[elf::R_X86_64_GOTPCREL, elf::R_X86_64_GOTPCRELX, elf::R_X86_64_REX_GOTPCRELX],
        Value::SlotRelative,
        WORD,
    ),
];

const X86: &[Row] = &[
    (&[elf::R_386_32], Value::Absolute, WORD),
    (&[elf::R_386_PC32, elf::R_386_PLT32], Value::Call, WORD),
    (&[elf::R_386_GOT32, elf::R_386_GOT32X], Value::SlotInTable, WORD),
    (&[elf::R_386_GOTOFF], Value::FromTable, WORD),
    (&[elf::R_386_GOTPC], Value::TableRelative, WORD),
];

const ARM: &[Row] = &[
    (&[elf::R_ARM_ABS32, elf::R_ARM_TARGET1], Value::Absolute, WORD),
    (&[elf::R_ARM_REL32], Value::Relative, WORD),
    (&[elf::R_ARM_PREL31], Value::Relative, Field::of(4, &[(0, 31, 0)])),
    (
        &[elf::R_ARM_CALL, elf::R_ARM_JUMP24, elf::R_ARM_PC24, elf::R_ARM_PLT32],
        Value::Call,
        Field::of(4, &[(2, 24, 0)]),
    ),
    (&[elf::R_ARM_THM_PC22, elf::R_ARM_THM_JUMP24], Value::Call, Field::of(4, &[(1, 11, 16), (12, 11, 0)])),
    (
        &[elf::R_ARM_THM_JUMP19],
        Value::Call,
        Field::of(4, &[(1, 11, 16), (12, 6, 0), (18, 1, 29), (19, 1, 27), (20, 1, 10)]),
    ),
    (&[elf::R_ARM_MOVW_ABS_NC], Value::Absolute, ARM_MOVE),
    (&[elf::R_ARM_MOVT_ABS], Value::Absolute, ARM_MOVE.upper(16, false)),
    (&[elf::R_ARM_THM_MOVW_ABS_NC], Value::Absolute, THUMB_MOVE),
    (&[elf::R_ARM_THM_MOVT_ABS], Value::Absolute, THUMB_MOVE.upper(16, false)),
    (&[elf::R_ARM_GOT32], Value::SlotInTable, WORD),
    (&[elf::R_ARM_GOT_PREL, elf::R_ARM_TARGET2], Value::SlotRelative, WORD),
    (&[elf::R_ARM_GOTOFF], Value::FromTable, WORD),
    (&[elf::R_ARM_GOTPC], Value::TableRelative, WORD),
    (&[elf::R_ARM_V4BX], Value::Nothing, WORD),
];

const AARCH64: &[Row] = &[
    (&[elf::R_AARCH64_ABS64], Value::Absolute, QUAD),
    (&[elf::R_AARCH64_ABS32], Value::Absolute, WORD),
    (&[elf::R_AARCH64_PREL64], Value::Relative, QUAD),
    (&[elf::R_AARCH64_PREL32], Value::Relative, WORD),
    (&[elf::R_AARCH64_CALL26, elf::R_AARCH64_JUMP26], Value::Call, BRANCH26),
    (&[elf::R_AARCH64_CONDBR19, elf::R_AARCH64_LD_PREL_LO19], Value::Relative, Field::of(4, &[(2, 19, 5)])),
    (&[elf::R_AARCH64_TSTBR14], Value::Relative, Field::of(4, &[(2, 14, 5)])),
    (&[elf::R_AARCH64_ADR_PREL_LO21], Value::Relative, ADR),
    (&[elf::R_AARCH64_ADR_PREL_PG_HI21], Value::Page, ADR.upper(12, false)),
    (&[elf::R_AARCH64_ADR_GOT_PAGE], Value::SlotPage, ADR.upper(12, false)),
    (
        &[elf::R_AARCH64_ADD_ABS_LO12_NC, elf::R_AARCH64_LDST8_ABS_LO12_NC],
        Value::Absolute,
        Field::of(4, &[(0, 12, 10)]),
    ),
    (&[elf::R_AARCH64_LDST16_ABS_LO12_NC], Value::Absolute, Field::of(4, &[(1, 11, 10)])),
    (&[elf::R_AARCH64_LDST32_ABS_LO12_NC], Value::Absolute, Field::of(4, &[(2, 10, 10)])),
    (&[elf::R_AARCH64_LDST64_ABS_LO12_NC], Value::Absolute, Field::of(4, &[(3, 9, 10)])),
    (&[elf::R_AARCH64_LDST128_ABS_LO12_NC], Value::Absolute, Field::of(4, &[(4, 8, 10)])),
    (&[elf::R_AARCH64_LD64_GOT_LO12_NC], Value::Slot, Field::of(4, &[(3, 9, 10)])),
    (&[elf::R_AARCH64_LD64_GOTPAGE_LO15], Value::SlotInTable, Field::of(4, &[(3, 12, 10)])),
    (&[elf::R_AARCH64_MOVW_UABS_G0_NC], Value::Absolute, MOVW),
    (&[elf::R_AARCH64_MOVW_UABS_G1_NC], Value::Absolute, MOVW.upper(16, false)),
    (&[elf::R_AARCH64_MOVW_UABS_G2_NC], Value::Absolute, MOVW.upper(32, false)),
    (&[elf::R_AARCH64_MOVW_UABS_G3], Value::Absolute, MOVW.upper(48, false)),
];

const MIPS: &[Row] = &[
    (&[elf::R_MIPS_32], Value::Absolute, WORD),
    (&[elf::R_MIPS_26], Value::CallAbsolute, BRANCH26),
    (&[elf::R_MIPS_HI16], Value::Absolute, LOW16.upper(16, true)),
    (&[elf::R_MIPS_LO16], Value::Absolute, LOW16),
    (&[elf::R_MIPS_PC16], Value::Call, Field::of(4, &[(2, 16, 0)])),
    (&[elf::R_MIPS_GOT16, elf::R_MIPS_CALL16], Value::SlotInTable, LOW16),
    (&[elf::R_MIPS_GPREL16], Value::FromTable, LOW16),
    (&[elf::R_MIPS_GPREL32], Value::FromTable, WORD),
    (&[elf::R_MIPS_JALR], Value::Nothing, WORD),
];

const POWERPC: &[Row] = &[
    (&[elf::R_PPC_ADDR32], Value::Absolute, WORD),
    (&[elf::R_PPC_REL32], Value::Relative, WORD),
    (
        &[elf::R_PPC_REL24, elf::R_PPC_PLTREL24, elf::R_PPC_LOCAL24PC],
        Value::Call,
        Field::of(4, &[(2, 24, 2)]),
    ),
    (&[elf::R_PPC_REL14], Value::Relative, Field::of(4, &[(2, 14, 2)])),
    (&[elf::R_PPC_ADDR16_LO], Value::Absolute, HALF),
    (&[elf::R_PPC_ADDR16_HI], Value::Absolute, HALF.upper(16, false)),
    (&[elf::R_PPC_ADDR16_HA], Value::Absolute, HALF.upper(16, true)),
    (&[elf::R_PPC_REL16_LO], Value::Relative, HALF),
    (&[elf::R_PPC_REL16_HA], Value::Relative, HALF.upper(16, true)),
    (&[elf::R_PPC_GOT16], Value::SlotInTable, HALF),
];

const RISCV: &[Row] = &[
    (&[elf::R_RISCV_64], Value::Absolute, QUAD),
    (&[elf::R_RISCV_32, elf::R_RISCV_SET32], Value::Absolute, WORD),
    (&[elf::R_RISCV_32_PCREL], Value::Relative, WORD),
    (&[elf::R_RISCV_CALL, elf::R_RISCV_CALL_PLT], Value::Call, RISCV_U),
    (&[elf::R_RISCV_CALL, elf::R_RISCV_CALL_PLT], Value::Call, Field { skip: 4, ..RISCV_I }),
    (&[elf::R_RISCV_JAL], Value::Call, Field::of(4, &[(1, 10, 21), (11, 1, 20), (12, 8, 12), (20, 1, 31)])),
    (
        &[elf::R_RISCV_BRANCH],
        Value::Relative,
        Field::of(4, &[(1, 4, 8), (5, 6, 25), (11, 1, 7), (12, 1, 31)]),
    ),
    (
        &[elf::R_RISCV_RVC_BRANCH],
        Value::Relative,
        Field::of(2, &[(1, 2, 3), (3, 2, 10), (5, 1, 2), (6, 2, 5), (8, 1, 12)]),
    ),
    (
        &[elf::R_RISCV_RVC_JUMP],
        Value::Relative,
        Field::of(
            2,
            &[(1, 3, 3), (4, 1, 11), (5, 1, 2), (6, 1, 7), (7, 1, 6), (8, 2, 9), (10, 1, 8), (11, 1, 12)],
        ),
    ),
    (&[elf::R_RISCV_HI20], Value::Absolute, RISCV_U),
    (&[elf::R_RISCV_LO12_I], Value::Absolute, RISCV_I),
    (&[elf::R_RISCV_LO12_S], Value::Absolute, RISCV_S),
    (&[elf::R_RISCV_PCREL_HI20], Value::Relative, RISCV_U),
    (&[elf::R_RISCV_GOT_HI20], Value::SlotRelative, RISCV_U),
    (&[elf::R_RISCV_PCREL_LO12_I], Value::SameAs, RISCV_I),
    (&[elf::R_RISCV_PCREL_LO12_S], Value::SameAs, RISCV_S),
    (&[elf::R_RISCV_ADD8], Value::Add, BYTE),
    (&[elf::R_RISCV_ADD16], Value::Add, HALF),
    (&[elf::R_RISCV_ADD32], Value::Add, WORD),
    (&[elf::R_RISCV_ADD64], Value::Add, QUAD),
    (&[elf::R_RISCV_SUB8], Value::Subtract, BYTE),
    (&[elf::R_RISCV_SUB16], Value::Subtract, HALF),
    (&[elf::R_RISCV_SUB32], Value::Subtract, WORD),
    (&[elf::R_RISCV_SUB64], Value::Subtract, QUAD),
    (&[elf::R_RISCV_RELAX, elf::R_RISCV_ALIGN], Value::Nothing, WORD),
];

const SPARC: &[Row] = &[
    (&[elf::R_SPARC_64, elf::R_SPARC_UA64], Value::Absolute, QUAD),
    (&[elf::R_SPARC_32, elf::R_SPARC_UA32], Value::Absolute, WORD),
    (&[elf::R_SPARC_DISP32], Value::Relative, WORD),
    (&[elf::R_SPARC_WDISP30, elf::R_SPARC_WPLT30], Value::Call, Field::of(4, &[(2, 30, 0)])),
    (&[elf::R_SPARC_WDISP22], Value::Call, Field::of(4, &[(2, 22, 0)])),
    (&[elf::R_SPARC_WDISP19], Value::Call, Field::of(4, &[(2, 19, 0)])),
    (&[elf::R_SPARC_HI22, elf::R_SPARC_LM22], Value::Absolute, SPARC_HIGH),
    (&[elf::R_SPARC_LO10], Value::Absolute, SPARC_LOW),
    (&[elf::R_SPARC_H44], Value::Absolute, SPARC_HIGH.upper(22, false)),
    (&[elf::R_SPARC_M44], Value::Absolute, SPARC_LOW.upper(12, false)),
    (&[elf::R_SPARC_L44], Value::Absolute, Field::of(4, &[(0, 12, 0)])),
    (&[elf::R_SPARC_PC22], Value::Relative, SPARC_HIGH),
    (&[elf::R_SPARC_PC10], Value::Relative, SPARC_LOW),
    (&[elf::R_SPARC_GOT22, elf::R_SPARC_GOTDATA_OP_HIX22], Value::SlotInTable, SPARC_HIGH),
    (&[elf::R_SPARC_GOT10, elf::R_SPARC_GOTDATA_OP_LOX10], Value::SlotInTable, SPARC_LOW),
    (&[elf::R_SPARC_GOT13], Value::SlotInTable, Field::of(4, &[(0, 13, 0)])),
    (&[elf::R_SPARC_GOTDATA_OP], Value::Nothing, WORD),
];
