//! Processors, byte orders and the platforms whose calling conventions we know.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Endian {
    Little,
    Big,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Arch {
    X86_64,
}

struct Row {
    arch: Arch,
    /// The name that we print and store, then other spellings that we accept.
    names: &'static [&'static str],
    pointer_size: u8,
    endian: Endian,
}

/// In the order of the enum.
const ARCHES: &[Row] = &[Row {
    arch: Arch::X86_64,
    names: &["x86_64", "x86-64", "amd64", "x64"],
    pointer_size: 8,
    endian: Endian::Little,
}];

impl Arch {
    pub fn all() -> impl Iterator<Item = Self> {
        ARCHES.iter().map(|row| row.arch)
    }

    pub fn name(self) -> &'static str {
        ARCHES[self as usize].names[0]
    }

    pub fn pointer_size(self) -> u8 {
        ARCHES[self as usize].pointer_size
    }

    pub fn endian(self) -> Endian {
        ARCHES[self as usize].endian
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
        let row = ARCHES.iter().find(|row| row.names.iter().any(|name| name.eq_ignore_ascii_case(text)));
        row.map(|row| row.arch).ok_or_else(|| {
            let known: Vec<_> = Self::all().map(Self::name).collect();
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
}
