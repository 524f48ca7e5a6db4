//! The blocks of a UF2 file.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Endian;

pub const MAGIC: &[u8] = b"UF2\nWQ]\x9e";
pub const BLOCK_BYTES: usize = 512;
const DATA_START: usize = 32;
const MAX_DATA_BYTES: usize = 476;
/// Flags: it is a comment, or a part of a file.
const NOT_FOR_FLASH: u64 = 0x1001;
const HAS_FAMILY: u64 = 0x2000;

pub struct Block {
    pub address: u64,
    /// In the file.
    pub data: Range<usize>,
    pub family: Option<u32>,
}

impl Block {
    fn read(start: usize, bytes: &[u8]) -> Option<Self> {
        let [flags, address, size, family] = [8, 12, 16, 28].map(|at| super::word(bytes, at, Endian::Little));
        let (flags, size) = (flags?, size? as usize);
        (bytes.starts_with(MAGIC) && flags & NOT_FOR_FLASH == 0 && size <= MAX_DATA_BYTES).then_some(Self {
            address: address?,
            data: start + DATA_START..start + DATA_START + size,
            family: (flags & HAS_FAMILY != 0).then_some(family? as u32),
        })
    }

    /// One file can have firmware for several families of chips. These are for the one that has the most.
    pub fn of_main_family(file: &[u8]) -> Vec<Self> {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        let blocks = (0..).step_by(BLOCK_BYTES).zip(file.chunks_exact(BLOCK_BYTES));
        for block in blocks.filter_map(|(start, bytes)| Self::read(start, bytes)) {
            families.entry(block.family).or_default().push(block);
        }
        families.into_values().max_by_key(Vec::len).unwrap_or_default()
    }
}
