//! .NET's single-file bundles.

use flate2::bufread::DeflateDecoder;
use memchr::memmem;
use program::Result;

use super::{Container, damaged};
use crate::headers::{little, slice};

/// Every host has it. In a bundle, the eight bytes before it say where the manifest is.
const SIGNATURE: &[u8] =
    b"\x8b\x12\x02\xb9\x6a\x61\x20\x38\x72\x7b\x93\x02\x14\xd7\xa0\x32\x13\xf5\xb9\xe6\xef\xae\x33\x18\xee\x3b\x2d\xce\x24\xb3\x6a\xae";

struct Manifest<'a>(&'a [u8]);

impl<'a> Manifest<'a> {
    fn bytes(&mut self, size: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(size).ok()?)
    }

    fn number(&mut self, size: u64) -> Option<u64> {
        little(self.bytes(size)?, 0, size)
    }

    /// Its length has seven bits in each of at most two bytes.
    fn text(&mut self) -> Option<String> {
        let low = self.number(1)?;
        let size = if low < 0x80 { low } else { (low & 0x7f) | (self.number(1)? << 7) };
        Some(String::from_utf8_lossy(self.bytes(size)?).into_owned())
    }

    /// Its version, and how many files it has.
    fn header(&mut self) -> Option<(u64, u64)> {
        let (version, _, count, _) = (self.number(4)?, self.number(4)?, self.number(4)?, self.text()?);
        self.bytes(if version >= 2 { 40 } else { 0 }).map(|_| (version, count))
    }

    /// The name, the size, and the bytes as they are stored, with whether that is compressed.
    fn entry(&mut self, file: &'a [u8], version: u64) -> Option<(String, u64, &'a [u8], bool)> {
        let (start, size) = (self.number(8)?, self.number(8)?);
        let (compressed, _) = (if version >= 6 { self.number(8)? } else { 0 }, self.number(1)?);
        Some((
            self.text()?,
            size,
            slice(file, start, if compressed > 0 { compressed } else { size })?,
            compressed > 0,
        ))
    }
}

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let start = memmem::find(file, SIGNATURE).and_then(|at| little(file, (at as u64).checked_sub(8)?, 8));
    let Some(rest) = start.filter(|it| *it > 0).and_then(|it| file.get(usize::try_from(it).ok()?..)) else {
        return Ok(());
    };
    all.maker = Some(".NET single-file bundle");
    let (mut manifest, cut) = (Manifest(rest), || damaged("its manifest is cut short"));
    let (version, count) = manifest.header().ok_or_else(cut)?;
    (0..count).try_for_each(|_| match manifest.entry(file, version).ok_or_else(cut)? {
        (name, size, stored, true) => all.add_later(name, size, move || DeflateDecoder::new(stored)),
        (name, _, stored, false) => all.add(name, stored),
    })
}
