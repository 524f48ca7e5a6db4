//! Processors, byte orders and the platforms whose calling conventions we know.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Address;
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

    /// The last that a pointer to data can hold.
    pub fn last_pointer(self) -> u64 {
        u64::MAX >> (64 - 8 * self.pointer_size())
    }

    pub fn last_address(self) -> u64 {
        if self.is_avr() { u32::MAX.into() } else { self.last_pointer() }
    }

    /// The address that a pointer to code means, with any bit for its mode.
    pub fn code_address(self, pointer: u64) -> u64 {
        match Processor::of(self).flash {
            0 => pointer,
            flash => flash + 2 * pointer,
        }
    }

    /// The reverse of that.
    pub fn code_pointer(self, address: u64) -> u64 {
        match Processor::of(self).flash {
            0 => address,
            flash => address.wrapping_sub(flash) / 2,
        }
    }

    /// Where an address that a file states is. The AVR's tools have flash at zero and data at 0x800000, where we have
    /// data at the addresses that the program uses.
    pub fn place(self, stated: u64) -> Address {
        Address(match stated {
            _ if !self.is_avr() => stated,
            ..0x70_0000 => stated + Processor::of(self).flash,
            0x80_0000..0x81_0000 => stated - 0x80_0000,
            _ => stated,
        })
    }

    pub fn has_modes(self) -> bool {
        Processor::of(self).has_modes
    }

    /// The bit of a pointer to code that says which mode it is in, or zero.
    pub fn mode_bit(self) -> u64 {
        self.has_modes().into()
    }

    /// How far the stack pointer is below the top of the stack.
    pub fn stack_bias(self) -> i32 {
        if self == Self::Sparc64 { 0x7ff } else { self.is_avr().into() }
    }

    pub fn is_arm(self) -> bool {
        matches!(self, Self::Arm | Self::ArmEb | Self::ArmBe8)
    }

    pub fn is_avr(self) -> bool {
        matches!(self, Self::Avr | Self::Avr6)
    }

    /// Whether it is one of 8 or 16 bits.
    pub fn is_small(self) -> bool {
        Processor::of(self).abi.register_size <= 2
    }

    /// The processor whose conventions and libraries it shares, if it only adds a mode to that one.
    pub fn without_modes(self) -> Self {
        match self {
            Self::Mips16 | Self::MicroMips => Self::Mips,
            Self::Mips16el | Self::MicroMipsel => Self::Mipsel,
            other => other,
        }
    }

    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86 | Self::X86_64)
    }

    pub fn is_mips(self) -> bool {
        self.is_mips32() || matches!(self, Self::Mips64 | Self::Mips64el)
    }

    pub fn is_mips32(self) -> bool {
        matches!(self.without_modes(), Self::Mips | Self::Mipsel | Self::MipsR6 | Self::MipsR6el)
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

    pub fn code_endian(self) -> Endian {
        Processor::of(self).code_endian.unwrap_or(self.endian())
    }

    /// `Big` if the first of two registers has a value's upper half.
    pub fn register_order(self) -> Endian {
        Processor::of(self).register_order.unwrap_or(self.endian())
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
    /// The 8051 as Keil's compiler uses it.
    Keil,
}
