//! The header and the segments of an image for Espressif's chips.

use std::ops::Range;

use crate::Endian;

const MAGIC: u8 = 0xe9;
/// Where the memory of every one of those chips is.
const ADDRESSES: Range<u64> = 0x3c00_0000..0x6100_0000;
const CHECKSUM_SEED: u8 = 0xef;

pub struct Header {
    /// An ESP8266's header is shorter, and has none.
    pub chip: Option<u16>,
    pub entry: u64,
    /// Each one's address, and where it is in the file.
    pub segments: Vec<(u64, Range<usize>)>,
    /// A SHA-256 of all before it follows the checksum.
    pub has_digest: bool,
}

impl Header {
    /// Its one magic byte is also x86's jump, so all of it must make sense.
    pub fn read(file: &[u8]) -> Option<Self> {
        let word = |offset| super::word(file, offset, Endian::Little);
        let [MAGIC, count @ 1..=16, 0..=5, ..] = *file else { return None };
        let entry = word(4).filter(|it| ADDRESSES.contains(it))?;
        // What follows in the longer header is a byte for a pin and three for the strength of others.
        let is_short = ADDRESSES.contains(&word(8)?);
        let (mut at, mut segments) = (if is_short { 8 } else { 24 }, Vec::new());
        for _ in 0..count {
            let address = word(at).filter(|it| *it == 0 || ADDRESSES.contains(it))?;
            let end = (at + 8).checked_add(word(at + 4)? as usize).filter(|end| *end <= file.len())?;
            segments.push((address, at + 8..end));
            at = end;
        }
        let chip = if is_short { None } else { Some(word(12)? as u16) };
        Some(Self { chip, entry, segments, has_digest: !is_short && file[23] == 1 })
    }

    /// It is the last byte of the sixteen that follow the segments.
    pub fn checksum_offset(&self) -> usize {
        self.segments.last().map_or(0, |(_, range)| range.end) | 15
    }

    pub fn checksum(&self, file: &[u8]) -> u8 {
        self.segments
            .iter()
            .flat_map(|(_, range)| &file[range.clone()])
            .fold(CHECKSUM_SEED, |sum, byte| sum ^ byte)
    }
}
