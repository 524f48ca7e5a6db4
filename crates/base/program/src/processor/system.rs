//! How a program calls its kernel directly.

use super::x86::{R8, R9, R10, RAX, RCX, RDX};
use super::{Processor, Register};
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
        match (image.arch, image.platform) {
            (Arch::X86_64, Platform::Windows) => {
                Some(Self { number: RAX, arguments: &[R10, RDX, R8, R9], result: RAX, changes: &[RCX, 11] })
            }
            (Arch::AArch64, Platform::Apple) => {
                Some(Self { number: 16, arguments: &[0, 1, 2, 3, 4, 5], result: 0, changes: &[1] })
            }
            (Arch::X86_64, _) | (_, Platform::Unix) => Processor::of(image.arch).system_calls,
            _ => None,
        }
    }
}
