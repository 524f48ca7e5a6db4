//! A stretch of a device's memory, as the user describes it.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;
use crate::text::parse_number;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegionKind {
    Flash,
    Ram,
    /// Each read and write there is an act in itself.
    Device,
}

const KINDS: [(RegionKind, &str); 3] =
    [(RegionKind::Flash, "flash"), (RegionKind::Ram, "ram"), (RegionKind::Device, "device")];

/// Written `KIND:START+SIZE`, and then `@OFFSET` if its bytes are in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Region {
    pub kind: RegionKind,
    pub start: Address,
    pub size: u64,
    pub offset: Option<u64>,
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}+{:#x}", KINDS[self.kind as usize].1, self.start, self.size)?;
        self.offset.iter().try_for_each(|offset| write!(f, "@{offset:#x}"))
    }
}

impl FromStr for Region {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (kind, rest) = text.split_once(':')?;
            let kind = KINDS.iter().find(|it| it.1.eq_ignore_ascii_case(kind))?.0;
            let (start, rest) = rest.split_once('+')?;
            let (size, offset) = match rest.split_once('@') {
                Some((size, offset)) if kind != RegionKind::Device => (size, Some(parse_number(offset)?)),
                _ => (rest, None),
            };
            let size = parse_number(size).filter(|it| *it > 0)?;
            Some(Self { kind, start: Address(parse_number(start)?), size, offset })
        };
        read().ok_or_else(|| {
            format!(
                "`{text}` is no region; write flash:START+SIZE@OFFSET, ram:START+SIZE or device:START+SIZE"
            )
        })
    }
}

impl From<Region> for String {
    fn from(region: Region) -> Self {
        region.to_string()
    }
}

impl TryFrom<String> for Region {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
