//! Which program is meant, and how it was opened.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Address, Arch};

/// A short name for a file's content, slice and processor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BinaryId(pub String);

impl fmt::Display for BinaryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What the user said about a file beyond its bytes. Stored, and carried in reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenOptions {
    pub arch: Option<Arch>,
    pub base: Option<Address>,
    pub entry: Option<Address>,
    pub slice: Option<String>,
}
