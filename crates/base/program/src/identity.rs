//! Which program is meant, and how it was opened.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Arch, Region};

/// A short name for a file's content, slice and processor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct BinaryId(pub String);

impl fmt::Display for BinaryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What the user said about a file beyond its bytes. Stored, and carried in reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OpenOptions {
    pub arch: Option<Arch>,
    pub base: Option<Address>,
    pub entry: Option<Address>,
    pub slice: Option<String>,
    pub layout: Option<Layout>,
    /// Sorted.
    pub side_files: Vec<SideFile>,
    pub origin: Option<Origin>,
    pub regions: Vec<Region>,
    pub code_page: Option<String>,
}

/// Where a program came from that is no file of the user's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The SHA-256 of the program that it was recovered from.
    pub parent: String,
    /// The call that did so, as JSON.
    pub recipe: String,
}

/// How a file's bytes are arranged, where its header would mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// As a linker writes it.
    File,
    /// As a PE is in a running process.
    Memory,
    /// Plain bytes, whatever they start with.
    Raw,
}

/// Another file that analysis reads. The store keeps a copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SideFile {
    pub role: Role,
    pub name: String,
    pub sha256: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// DWARF or a PDB.
    Debug,
    /// Signatures of library functions: ours, or FLIRT's.
    Signatures,
    /// A library that the program imports from.
    Library,
    /// A description of the chip's peripherals.
    Svd,
}
