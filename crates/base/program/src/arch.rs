//! Processors, byte orders and the platforms whose calling conventions we know.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "&str", try_from = "String")]
pub enum Arch {
    X86_64,
    X86,
    /// With Thumb.
    Arm,
    AArch64,
    Mips,
    Mipsel,
    PowerPc,
    RiscV32,
    RiscV64,
    Sparc,
    Sparc64,
    Mips64,
    Mips64el,
    PowerPc64,
    PowerPc64le,
    /// The rest are bytecodes.
    Cil,
    Dalvik,
    Jvm,
}

/// In the order of the enum: the name that we print and store, then other spellings that we accept;
/// the size of a pointer; the byte order.
const ARCHES: &[(Arch, &[&str], u8, Endian)] = &[
    (Arch::X86_64, &["x86_64", "x86-64", "amd64", "x64"], 8, Endian::Little),
    (Arch::X86, &["x86", "i386", "i686"], 4, Endian::Little),
    (Arch::Arm, &["arm", "thumb", "armv7", "arm32"], 4, Endian::Little),
    (Arch::AArch64, &["aarch64", "arm64", "arm64e"], 8, Endian::Little),
    (Arch::Mips, &["mips", "mipseb"], 4, Endian::Big),
    (Arch::Mipsel, &["mipsel"], 4, Endian::Little),
    (Arch::PowerPc, &["powerpc", "ppc"], 4, Endian::Big),
    (Arch::RiscV32, &["riscv32"], 4, Endian::Little),
    (Arch::RiscV64, &["riscv64", "riscv"], 8, Endian::Little),
    (Arch::Sparc, &["sparc"], 4, Endian::Big),
    (Arch::Sparc64, &["sparc64", "sparcv9"], 8, Endian::Big),
    (Arch::Mips64, &["mips64"], 8, Endian::Big),
    (Arch::Mips64el, &["mips64el"], 8, Endian::Little),
    (Arch::PowerPc64, &["powerpc64", "ppc64"], 8, Endian::Big),
    (Arch::PowerPc64le, &["powerpc64le", "ppc64le", "ppc64el"], 8, Endian::Little),
    (Arch::Cil, &["cil", "msil", "dotnet"], 4, Endian::Little),
    (Arch::Dalvik, &["dalvik"], 4, Endian::Little),
    (Arch::Jvm, &["jvm", "java"], 4, Endian::Big),
];

impl Arch {
    /// The real processors.
    pub fn all() -> impl Iterator<Item = Self> {
        ARCHES.iter().map(|row| row.0).filter(|it| !it.is_managed())
    }

    pub fn is_managed(self) -> bool {
        matches!(self, Self::Cil | Self::Dalvik | Self::Jvm)
    }

    pub fn name(self) -> &'static str {
        ARCHES[self as usize].1[0]
    }

    pub fn pointer_size(self) -> u8 {
        ARCHES[self as usize].2
    }

    /// How far the stack pointer is below the top of the stack.
    pub fn stack_bias(self) -> i32 {
        if self == Self::Sparc64 { 0x7ff } else { 0 }
    }

    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86 | Self::X86_64)
    }

    pub fn is_mips(self) -> bool {
        matches!(self, Self::Mips | Self::Mipsel | Self::Mips64 | Self::Mips64el)
    }

    pub fn is_powerpc64(self) -> bool {
        matches!(self, Self::PowerPc64 | Self::PowerPc64le)
    }

    pub fn endian(self) -> Endian {
        ARCHES[self as usize].3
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
        let row = ARCHES.iter().find(|row| row.1.iter().any(|name| name.eq_ignore_ascii_case(text)));
        row.map(|row| row.0).ok_or_else(|| {
            let known: Vec<_> = ARCHES.iter().map(|row| row.1[0]).collect();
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
