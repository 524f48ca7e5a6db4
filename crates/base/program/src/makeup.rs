//! What a file is made of, whether or not it is a program.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::parse_number;
use crate::{Address, FileOffset, FileRange};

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
    /// What has put other files into it, such as NSIS.
    pub installer: Option<String>,
    pub build: Build,
    pub signers: Vec<Signer>,
    pub sections: Vec<Stretch>,
    pub overlay: Option<FileRange>,
    pub parts: Vec<Inner>,
    pub warnings: Vec<String>,
}

/// What a program's headers say. Whoever made it can have chosen all of that.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Build {
    /// In UTC. A reproducible build has none.
    pub compiled: Option<String>,
    /// Such as `CompanyName`, each with its value.
    pub version_information: Vec<(String, String)>,
    pub rich_header: Option<RichHeader>,
    /// The protections that it asks for, if its format is one that says.
    pub hardening: Option<Vec<String>>,
    /// These run before its entry.
    pub tls_callbacks: Vec<Address>,
}

impl Build {
    /// Each that it has, with a label.
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let listed = |items: Vec<String>, between| Some(items.join(between)).filter(|it| !it.is_empty());
        let rows = [
            ("Compiled", self.compiled.clone()),
            (
                "Version",
                listed(
                    self.version_information.iter().map(|(key, value)| format!("{key}: {value}")).collect(),
                    "; ",
                ),
            ),
            ("Rich hash", self.rich_header.as_ref().map(|it| it.md5.clone())),
            ("Hardening", self.hardening.clone().map(|it| listed(it, ", ").unwrap_or("none".into()))),
            ("TLS calls", listed(self.tls_callbacks.iter().map(Address::to_string).collect(), ", ")),
        ];
        rows.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }
}

/// What Microsoft's linker notes of the tools that made the objects.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RichHeader {
    /// Of its decoded bytes.
    pub md5: String,
    /// The id and the build of each tool, and how many objects it made.
    pub tools: Vec<(u32, u32, u32)>,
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
    /// By its first bytes, where those are at hand.
    pub format: Option<String>,
}

impl Inner {
    pub fn new(part: Part, name: impl Into<String>, size: u64) -> Self {
        Self { part, name: name.into(), size, format: None }
    }
}

/// No more than this are listed of a file that is not a program.
pub const MAX_FILE_STRINGS: usize = 200_000;

pub fn is_program(format: &str) -> bool {
    ["pe", "elf", "macho", "dex", "class"].contains(&format)
}

/// Whether a file of this format has nothing but its members.
pub fn is_archive(format: &str) -> bool {
    [
        "zip", "gzip", "xz", "bzip2", "zstd", "tar", "ar", "deb", "7z", "cab", "iso", "ole", "mail", "pyz",
        "squashfs", "cpio",
    ]
    .contains(&format)
}

/// How to get at a file inside a file. Reports store these, so the spelling is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub enum Part {
    Upx,
    /// Of an archive, an installer or a script, from zero.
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
