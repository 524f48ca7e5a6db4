//! The header of a uImage.

use crate::Endian;

pub const MAGIC: &[u8] = b"\x27\x05\x19\x56";
pub const HEADER_BYTES: usize = 64;
/// Where the checksums of the header and of the data are.
pub const HEADER_CRC_OFFSET: usize = 4;
pub const DATA_CRC_OFFSET: usize = 24;

pub struct Header {
    /// Of the data that follows, as it is stored.
    pub size: u64,
    pub load: u64,
    pub entry: u64,
    pub data_crc: u32,
    pub processor: u8,
    kind: u8,
    /// Zero for none.
    pub compression: u8,
}

impl Header {
    pub fn read(file: &[u8]) -> Option<Self> {
        let bytes = file.get(..HEADER_BYTES).filter(|it| it.starts_with(MAGIC))?;
        let word = |offset| super::word(bytes, offset, Endian::Big);
        Some(Self {
            size: word(12)?,
            load: word(16)?,
            entry: word(20)?,
            data_crc: word(DATA_CRC_OFFSET)? as u32,
            processor: bytes[29],
            kind: bytes[30],
            compression: bytes[31],
        })
    }

    /// What it holds, if that is not one program.
    pub fn other_content(&self) -> Option<&'static str> {
        Some(match self.kind {
            3 => "a RAM disk",
            4 => "several files",
            6 => "a script",
            7 => "a file system",
            8 => "a device tree",
            _ => return None,
        })
    }
}
