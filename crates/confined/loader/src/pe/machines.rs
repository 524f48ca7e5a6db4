//! The processors that PE and COFF files name.

use object::pe::{self, Machine};
use program::{Arch, Format, Result};

const DECODED: &[(Machine, Arch)] = &[
    (pe::IMAGE_FILE_MACHINE_AMD64, Arch::X86_64),
    (pe::IMAGE_FILE_MACHINE_I386, Arch::X86),
    (pe::IMAGE_FILE_MACHINE_ARM64, Arch::AArch64),
    (pe::IMAGE_FILE_MACHINE_ARMNT, Arch::Arm),
    // Windows CE and UEFI.
    (pe::IMAGE_FILE_MACHINE_ARM, Arch::Arm),
    (pe::IMAGE_FILE_MACHINE_THUMB, Arch::Arm),
    (pe::IMAGE_FILE_MACHINE_RISCV64, Arch::RiscV64),
];

const OTHERS: &[(Machine, &str)] = &[
    (pe::IMAGE_FILE_MACHINE_ARM64EC, "ARM64EC"),
    (pe::IMAGE_FILE_MACHINE_ARM64X, "ARM64X"),
    (pe::IMAGE_FILE_MACHINE_CHPE_X86, "x86 mixed with ARM64"),
    (pe::IMAGE_FILE_MACHINE_IA64, "Itanium"),
    (pe::IMAGE_FILE_MACHINE_EBC, "EFI byte code"),
    (pe::IMAGE_FILE_MACHINE_ALPHA, "Alpha"),
    (pe::IMAGE_FILE_MACHINE_R4000, "MIPS under Windows"),
    (pe::IMAGE_FILE_MACHINE_POWERPC, "PowerPC under Windows"),
    (pe::IMAGE_FILE_MACHINE_POWERPCBE, "the Xbox 360's PowerPC"),
    (pe::IMAGE_FILE_MACHINE_SH3, "SuperH 3"),
    (pe::IMAGE_FILE_MACHINE_SH4, "SuperH 4 under Windows"),
];

pub fn is_known(machine: Machine) -> bool {
    DECODED.iter().any(|row| row.0 == machine) || OTHERS.iter().any(|row| row.0 == machine)
}

pub fn arch(format: Format, machine: Machine) -> Result<Arch> {
    DECODED.iter().find(|row| row.0 == machine).map(|row| row.1).ok_or_else(|| {
        let name = OTHERS.iter().find(|row| row.0 == machine).map(|row| row.1.into());
        crate::unsupported_processor(format, &name.unwrap_or(format!("machine {machine:#x}")))
    })
}
