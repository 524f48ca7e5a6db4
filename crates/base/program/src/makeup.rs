//! What a file is made of, whether or not it is a program.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::parse_number;
use crate::{FileOffset, FileRange};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Makeup {
    /// `pe`, `elf`, `macho`, `zip`, `script`, `text`, `unknown` and so on.
    pub format: String,
    pub size: u64,
    pub sha256: String,
    pub md5: String,
    pub imphash: Option<String>,
    /// A file that is too short or too uniform has none.
    pub tlsh: Option<String>,
    pub ssdeep: String,
    /// In bits for each byte.
    pub entropy: f64,
    pub compiler: Option<String>,
    pub packer: Option<Packer>,
    pub signers: Vec<Signer>,
    pub sections: Vec<Stretch>,
    pub overlay: Option<FileRange>,
    pub parts: Vec<Inner>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Packer {
    /// [`Self::UNKNOWN`] if only the file's shape suggests one.
    pub name: String,
    pub reason: String,
}

impl Packer {
    pub const UNKNOWN: &str = "unknown packer";
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Signer {
    pub subject: String,
    pub issuer: String,
    pub thumbprint: String,
    /// The signature fits the file. Whether anyone trusts the certificate is not checked.
    pub matches_file: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
    pub name: String,
    pub offset: FileOffset,
    pub size: u64,
    pub entropy: f64,
}

/// A file inside a file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Inner {
    pub part: Part,
    /// A member's path, or what it is to the file around it.
    pub name: String,
    /// As the file states it.
    pub size: u64,
}

/// How to get at a file inside a file. Reports store these, so the spelling is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub enum Part {
    Upx,
    /// Of a zip archive, from zero.
    Member(u32),
    Range(FileRange),
    /// A range that is in gzip's format, or a bare stream of deflate.
    Deflated(FileRange),
    /// A .NET assembly as `de4dot` cleans it.
    De4dot,
    /// What the program's code writes and then runs.
    Emulated,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Upx => f.write_str("upx"),
            Self::Member(index) => write!(f, "member:{index}"),
            Self::Range(range) => write!(f, "range:{}+{:#x}", range.offset, range.size),
            Self::Deflated(range) => write!(f, "deflated:{}+{:#x}", range.offset, range.size),
            Self::De4dot => f.write_str("de4dot"),
            Self::Emulated => f.write_str("emulated"),
        }
    }
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |(offset, size)| {
            Some(FileRange { offset: FileOffset(parse_number(offset)?), size: parse_number(size)? })
        };
        let part = match text.split_once(':') {
            None if text == "upx" => Some(Self::Upx),
            None if text == "emulated" => Some(Self::Emulated),
            Some(("member", index)) => index.parse().ok().map(Self::Member),
            Some(("range", rest)) => rest.split_once('+').and_then(range).map(Self::Range),
            Some(("deflated", rest)) => rest.split_once('+').and_then(range).map(Self::Deflated),
            None if text == "de4dot" => Some(Self::De4dot),
            _ => None,
        };
        part.ok_or_else(|| format!("`{text}` is none of upx, emulated, de4dot, member:N, range:OFFSET+SIZE and deflated:OFFSET+SIZE"))
    }
}

impl From<Part> for String {
    fn from(part: Part) -> Self {
        part.to_string()
    }
}

impl TryFrom<String> for Part {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A YARA rule that matches.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Match {
    pub rule: String,
    pub tags: Vec<String>,
    pub meta: Vec<(String, String)>,
    /// The first place of each of its first patterns.
    pub patterns: Vec<(String, FileOffset)>,
}

/// Shannon's, in bits for each byte, to two decimals.
pub fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0_u64; 256];
    bytes.iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    let share = |count: &u64| *count as f64 / bytes.len() as f64;
    let bits = counts.iter().filter(|count| **count > 0).map(share).fold(0.0, |sum, it| sum - it * it.log2());
    (bits * 100.0).round() / 100.0
}
