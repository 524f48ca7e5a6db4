//! The strings in resources.

use program::{Address, Encoding, FoundString};

use crate::reader::{Reader, utf16};

const MIN_BYTES: usize = 6;
const MAX_BYTES: usize = 2000;
const POOL: u16 = 1;
const IS_UTF8: u32 = 0x100;

pub fn narrow(address: Address, bytes: &[u8]) -> FoundString {
    let encoding = if bytes.is_ascii() { Encoding::Ascii } else { Encoding::Utf8 };
    FoundString {
        address,
        size: bytes.len() as u32,
        encoding,
        text: String::from_utf8_lossy(bytes).into_owned(),
    }
}

/// The lines of a text. A long one is cut where a token ends.
pub fn lines(address: Address, bytes: &[u8]) -> impl Iterator<Item = FoundString> {
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let pieces = text.split(|it| matches!(it, b'\n' | b'\r' | 0)).flat_map(|line| {
        line.split(move |it| line.len() > MAX_BYTES && matches!(it, b' ' | b'"' | b'\'' | b'<' | b'>'))
    });
    let kept = pieces.map(<[u8]>::trim_ascii).filter(|it| (MIN_BYTES..=MAX_BYTES).contains(&it.len()));
    kept.map(move |it| narrow(address + (it.as_ptr().addr() - bytes.as_ptr().addr()) as u64, it))
}

/// The first pool of one of Android's compiled resources: the values of a table, or all the text of an XML file.
pub fn pool(address: Address, bytes: &[u8]) -> Option<Vec<FoundString>> {
    let start = usize::from(Reader::at(bytes, 2).u16()?);
    let mut header = Reader::at(bytes, start);
    let (size, count) = (header.u16().filter(|it| *it == POOL).and(header.u16())?, header.skip(4)?.u32()?);
    let (is_narrow, data) = (header.skip(4)?.u32()? & IS_UTF8 != 0, start + header.u32()? as usize);
    let (mut offsets, mut room) = (Reader::at(bytes, start + usize::from(size)), 2 * bytes.len());
    let string = |offset: u32| {
        let mut from = Reader::at(bytes, data + offset as usize);
        let mut length = || match is_narrow {
            true => from.u8().and_then(|it| {
                Some(if it < 0x80 {
                    it.into()
                } else {
                    usize::from(it & 0x7f) << 8 | usize::from(from.u8()?)
                })
            }),
            false => from.u16().and_then(|it| {
                Some(
                    2 * if it < 0x8000 {
                        it.into()
                    } else {
                        usize::from(it & 0x7fff) << 16 | usize::from(from.u16()?)
                    },
                )
            }),
        };
        // A narrow string states its length in units first, and then in bytes.
        let size = if is_narrow { length().and_then(|_| length()) } else { length() }?;
        let (address, text) = (address + from.at as u64, from.take(size)?);
        room = room.checked_sub(size)?;
        Some(match is_narrow {
            true => narrow(address, text),
            false => {
                FoundString { address, size: size as u32, encoding: Encoding::Utf16Le, text: utf16(text) }
            }
        })
    };
    Some((0..count).map_while(|_| offsets.u32()).filter_map(string).filter(|it| it.size > 0).collect())
}
