//! What each relocation of an ELF object file computes, and which bits it goes into.

use object::elf::{self, RelocationType as Kind};
use program::Arch;

use crate::link::fields::{
    ADR, ARM_BRANCH, ARM_MOVE, BRANCH14, BRANCH19, BRANCH26, BYTE, Field, HALF, LOW16, MOVW, QUAD,
    THUMB_BRANCH, THUMB_CONDITIONAL, THUMB_MOVE, Value, WORD,
};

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
        _ if arch.is_mips32() => MIPS,
        Arch::PowerPc => POWERPC,
        Arch::RiscV32 | Arch::RiscV64 => RISCV,
        Arch::Sparc | Arch::Sparc64 => SPARC,
        Arch::LoongArch32 | Arch::LoongArch64 => LOONGARCH,
        Arch::M68k => M68K,
        Arch::Sh4 | Arch::Sh4eb => SUPERH,
        Arch::Bpf => BPF,
        _ => &[],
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
    (&[elf::R_ARM_CALL, elf::R_ARM_JUMP24, elf::R_ARM_PC24, elf::R_ARM_PLT32], Value::Call, ARM_BRANCH),
    (&[elf::R_ARM_THM_PC22, elf::R_ARM_THM_JUMP24], Value::Call, THUMB_BRANCH),
    (&[elf::R_ARM_THM_JUMP19], Value::Call, THUMB_CONDITIONAL),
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
    (&[elf::R_AARCH64_CONDBR19, elf::R_AARCH64_LD_PREL_LO19], Value::Relative, BRANCH19),
    (&[elf::R_AARCH64_TSTBR14], Value::Relative, BRANCH14),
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
    (&[elf::R_RISCV_CALL, elf::R_RISCV_CALL_PLT], Value::Call, RISCV_I.later(4)),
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

const LOONGARCH_UPPER: Field = Field::of(4, &[(0, 20, 5)]).upper(12, false);
const LOONGARCH_LOWER: Field = Field::of(4, &[(0, 12, 10)]);

const LOONGARCH: &[Row] = &[
    (&[elf::R_LARCH_64], Value::Absolute, QUAD),
    (&[elf::R_LARCH_32], Value::Absolute, WORD),
    (&[elf::R_LARCH_64_PCREL], Value::Relative, QUAD),
    (&[elf::R_LARCH_32_PCREL], Value::Relative, WORD),
    (&[elf::R_LARCH_B16], Value::Relative, Field::of(4, &[(2, 16, 10)])),
    (&[elf::R_LARCH_B21], Value::Relative, Field::of(4, &[(2, 16, 10), (18, 5, 0)])),
    (&[elf::R_LARCH_B26], Value::Call, Field::of(4, &[(2, 16, 10), (18, 10, 0)])),
    (&[elf::R_LARCH_CALL36], Value::Call, LOONGARCH_UPPER.upper(18, true)),
    (&[elf::R_LARCH_CALL36], Value::Call, Field::of(4, &[(2, 16, 10)]).later(4)),
    (&[elf::R_LARCH_ABS_HI20], Value::Absolute, LOONGARCH_UPPER),
    (&[elf::R_LARCH_ABS_LO12, elf::R_LARCH_PCALA_LO12], Value::Absolute, LOONGARCH_LOWER),
    (&[elf::R_LARCH_PCALA_HI20], Value::Page, LOONGARCH_UPPER.upper(12, true)),
    (&[elf::R_LARCH_GOT_PC_HI20], Value::SlotPage, LOONGARCH_UPPER.upper(12, true)),
    (&[elf::R_LARCH_GOT_PC_LO12], Value::Slot, LOONGARCH_LOWER),
    (&[elf::R_LARCH_PCREL20_S2], Value::Relative, Field::of(4, &[(2, 20, 5)])),
    (&[elf::R_LARCH_ADD8], Value::Add, BYTE),
    (&[elf::R_LARCH_ADD16], Value::Add, HALF),
    (&[elf::R_LARCH_ADD32], Value::Add, WORD),
    (&[elf::R_LARCH_ADD64], Value::Add, QUAD),
    (&[elf::R_LARCH_SUB8], Value::Subtract, BYTE),
    (&[elf::R_LARCH_SUB16], Value::Subtract, HALF),
    (&[elf::R_LARCH_SUB32], Value::Subtract, WORD),
    (&[elf::R_LARCH_SUB64], Value::Subtract, QUAD),
    (&[elf::R_LARCH_RELAX, elf::R_LARCH_ALIGN], Value::Nothing, WORD),
];

const M68K: &[Row] = &[
    (&[elf::R_68K_32], Value::Absolute, WORD),
    (&[elf::R_68K_16], Value::Absolute, HALF),
    (&[elf::R_68K_PC32], Value::Relative, WORD),
    (&[elf::R_68K_PC16], Value::Relative, HALF),
    (&[elf::R_68K_PLT32], Value::Call, WORD),
    (&[elf::R_68K_PLT16], Value::Call, HALF),
    (&[elf::R_68K_GOT32], Value::TableRelative, WORD),
    (&[elf::R_68K_GOT32O], Value::SlotInTable, WORD),
    (&[elf::R_68K_GOT16O], Value::SlotInTable, HALF),
];

const SUPERH: &[Row] = &[
    (&[elf::R_SH_DIR32], Value::Absolute, WORD),
    (&[elf::R_SH_REL32], Value::Relative, WORD),
    (&[elf::R_SH_PLT32], Value::Call, WORD),
    (&[elf::R_SH_GOT32], Value::SlotInTable, WORD),
    (&[elf::R_SH_GOTOFF], Value::FromTable, WORD),
    (&[elf::R_SH_GOTPC], Value::TableRelative, WORD),
];

const BPF: &[Row] = &[
    (&[elf::R_BPF_64_64], Value::Absolute, Field::of(4, &[(0, 32, 0)]).later(4)),
    (&[Kind(2)], Value::Absolute, QUAD),
    (&[Kind(3), Kind(4)], Value::Absolute, WORD),
    (&[elf::R_BPF_64_32], Value::Call, Field::of(4, &[(3, 32, 0)]).later(4)),
];
