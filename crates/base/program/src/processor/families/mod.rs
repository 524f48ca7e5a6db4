//! The list of processors. Each family's descriptions are in a file of its own.

pub(super) mod arm;
mod bpf;
pub(super) mod controllers;
mod loongarch;
mod m68k;
mod mips;
mod powerpc;
mod riscv;
mod sparc;
mod superh;
pub(super) mod x86;
pub(super) mod xtensa;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::description::PLAIN;
use super::{Mark, Processor, Relocations, SystemCalls};
use crate::Endian;

/// Makes the enum and, in the same order, the table.
macro_rules! processors {
    ($($name:ident = $description:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(into = "&str", try_from = "String")]
        pub enum Arch {
            $($name,)*
        }

        pub(crate) static ALL: &[(Arch, Processor)] = &[$((Arch::$name, $description),)*];
    };
}

processors! {
    X86_64 = x86::X86_64,
    X86 = x86::X86,
    Arm = arm::ARM,
    AArch64 = arm::AARCH64,
    Mips = mips::MIPS,
    Mipsel = mips::MIPSEL,
    PowerPc = powerpc::POWERPC,
    RiscV32 = riscv::RISCV32,
    RiscV64 = riscv::RISCV64,
    Sparc = sparc::SPARC,
    Sparc64 = sparc::SPARC64,
    Mips64 = mips::MIPS64,
    Mips64el = mips::MIPS64EL,
    PowerPc64 = powerpc::POWERPC64,
    PowerPc64le = powerpc::POWERPC64LE,
    MipsR6 = mips::MIPS_R6,
    MipsR6el = mips::MIPS_R6EL,
    LoongArch32 = loongarch::LOONGARCH32,
    LoongArch64 = loongarch::LOONGARCH64,
    M68k = m68k::M68K,
    Sh4 = superh::SH4,
    Sh4eb = superh::SH4EB,
    Xtensa = xtensa::XTENSA,
    XtensaEb = xtensa::XTENSAEB,
    ArmEb = arm::ARMEB,
    ArmBe8 = arm::ARMBE8,
    Mips16 = mips::MIPS16,
    Mips16el = mips::MIPS16EL,
    MicroMips = mips::MICROMIPS,
    MicroMipsel = mips::MICROMIPSEL,
    Bpf = bpf::BPF,
    Msp430 = controllers::MSP430,
    Avr = controllers::AVR,
    Avr6 = controllers::AVR6,
    I8051 = controllers::I8051,
    X86_16 = x86::X86_16,
    Cil = Processor { names: &["cil", "msil", "dotnet"], ..PLAIN },
    Dalvik = Processor { names: &["dalvik"], ..PLAIN },
    Jvm = Processor { names: &["jvm", "java"], endian: Endian::Big, ..PLAIN },
}
