//! How a program calls its kernel directly.

use super::Register;
use super::x86::{R8, R9, R10, RAX, RBP, RBX, RCX, RDI, RDX, RSI};
use crate::{Arch, Image, Platform};

#[derive(Clone, Copy)]
pub struct SystemCalls {
    pub number: Register,
    pub arguments: &'static [Register],
    pub result: Register,
    /// Besides the result.
    pub changes: &'static [Register],
}

impl SystemCalls {
    pub fn of(image: &Image) -> Option<Self> {
        let (number, arguments, result, changes): (_, &[_], _, &[_]) = match (image.arch, image.platform) {
            (Arch::X86_64, Platform::Windows) => (RAX, &[R10, RDX, R8, R9], RAX, &[RCX, 11]),
            (Arch::X86_64, _) => (RAX, &[RDI, RSI, RDX, R10, R8, R9], RAX, &[RCX, 11]),
            (Arch::X86, Platform::Unix) => (RAX, &[RBX, RCX, RDX, RSI, RDI, RBP], RAX, &[]),
            (Arch::AArch64, Platform::Apple) => (16, &[0, 1, 2, 3, 4, 5], 0, &[1]),
            (Arch::AArch64, Platform::Unix) => (8, &[0, 1, 2, 3, 4, 5], 0, &[]),
            (Arch::Arm, Platform::Unix) => (7, &[0, 1, 2, 3, 4, 5], 0, &[]),
            // `a3` says whether the call has failed.
            (Arch::Mips | Arch::Mipsel, _) => (2, &[4, 5, 6, 7], 2, &[3, 7]),
            (Arch::Mips64 | Arch::Mips64el, _) => (2, &[4, 5, 6, 7, 8, 9], 2, &[3, 7]),
            (Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le, _) => (0, &[3, 4, 5, 6, 7, 8], 3, &[]),
            (Arch::RiscV32 | Arch::RiscV64, _) => (17, &[10, 11, 12, 13, 14, 15], 10, &[]),
            (Arch::Sparc | Arch::Sparc64, _) => (1, &[8, 9, 10, 11, 12, 13], 8, &[9]),
            _ => return None,
        };
        Some(Self { number, arguments, result, changes })
    }
}
