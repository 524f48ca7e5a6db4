//! Processors, byte orders and the platforms whose calling conventions we know.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::processor::Processor;
use crate::processor::families::ALL;
pub use crate::processor::families::Arch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Endian {
    Little,
    Big,
}

impl Endian {
    /// The number that these bytes hold.
    #[inline]
    pub fn number(self, bytes: &[u8]) -> u64 {
        let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, append),
            Self::Big => bytes.iter().fold(0, append),
        }
    }

    /// A number as `size` bytes, which are eight at most.
    pub fn bytes(self, value: u64, size: usize) -> Vec<u8> {
        match self {
            Self::Little => value.to_le_bytes()[..size].to_vec(),
            Self::Big => value.to_be_bytes()[8 - size..].to_vec(),
        }
    }
}

impl Arch {
    /// The real processors.
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().map(|row| row.0).filter(|it| !it.is_managed())
    }

    pub fn is_managed(self) -> bool {
        matches!(self, Self::Cil | Self::Dalvik | Self::Jvm)
    }

    pub fn name(self) -> &'static str {
        Processor::of(self).names[0]
    }

    pub fn pointer_size(self) -> u8 {
        Processor::of(self).pointer_size
    }

    pub fn last_address(self) -> u64 {
        u64::MAX >> (64 - 8 * self.pointer_size())
    }

    /// How far the stack pointer is below the top of the stack.
    pub fn stack_bias(self) -> i32 {
        if self == Self::Sparc64 { 0x7ff } else { 0 }
    }

    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86 | Self::X86_64)
    }

    pub fn is_mips(self) -> bool {
        self.is_mips32() || matches!(self, Self::Mips64 | Self::Mips64el)
    }

    pub fn is_mips32(self) -> bool {
        matches!(self, Self::Mips | Self::Mipsel | Self::MipsR6 | Self::MipsR6el)
    }

    pub fn is_xtensa(self) -> bool {
        matches!(self, Self::Xtensa | Self::XtensaEb)
    }

    pub fn is_loongarch(self) -> bool {
        matches!(self, Self::LoongArch32 | Self::LoongArch64)
    }

    pub fn is_powerpc64(self) -> bool {
        matches!(self, Self::PowerPc64 | Self::PowerPc64le)
    }

    pub fn endian(self) -> Endian {
        Processor::of(self).endian
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let row = ALL.iter().find(|row| row.1.names.iter().any(|name| name.eq_ignore_ascii_case(text)));
        row.map(|row| row.0).ok_or_else(|| {
            let known: Vec<_> = ALL.iter().map(|row| row.0.name()).collect();
            format!("unknown processor `{text}`; choose from {}", known.join(", "))
        })
    }
}

impl From<Arch> for &str {
    fn from(arch: Arch) -> Self {
        arch.name()
    }
}

impl TryFrom<String> for Arch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Decides the calling convention, the size of `long` and which prototypes apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Platform {
    Unix,
    Windows,
    Apple,
}

/// What a file uses of its processor that the name does not tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Variant {
    #[default]
    Plain,
    /// That of 64-bit MIPS. With 32 bits it has other registers, and so is a processor of its own.
    Release6,
    /// Xtensa's, which the ESP32 has and the ESP8266 has not.
    RegisterWindows,
}
