//! OLE's compound files: Windows installers, older Office documents, macro projects and Outlook's messages.

use std::io::Cursor;

use memchr::memmem;
use program::Result;

use super::{Container, MAX_MEMBERS, damaged, read_stated};
use crate::headers::little;

/// An installer's names have two of these in each character, and a mark before a table's.
const LETTERS: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._";
const TABLE: char = '\u{4840}';
const CHUNK_BYTES: usize = 4096;

fn plain_name(name: &str) -> String {
    let letter = |number: u32| char::from(LETTERS[number as usize % 64]);
    let expand = |c: char| match u32::from(c) {
        pair @ 0x3800..0x4800 => vec![letter(pair), letter((pair - 0x3800) >> 6)],
        one @ 0x4800..0x4840 => vec![letter(one)],
        _ => Vec::from_iter(Some(c).filter(|it| !it.is_control())),
    };
    name.trim_start_matches('/').chars().flat_map(expand).collect()
}

/// All the text of an installer's tables, one string on each line.
fn table_strings(pool: &[u8], mut data: &[u8]) -> Vec<u8> {
    let (mut lines, mut high) = (Vec::new(), 0);
    for entry in pool.as_chunks::<4>().0.iter().skip(1) {
        let [size, uses] = [0, 2].map(|at| usize::from(u16::from_le_bytes([entry[at], entry[at + 1]])));
        // A long one has the upper half of its size in an entry of its own.
        if size == 0 && high == 0 {
            high = uses << 16;
            continue;
        }
        let (string, rest) = data.split_at((std::mem::take(&mut high) + size).min(data.len()));
        lines.extend(string.iter().chain(b"\n"));
        data = rest;
    }
    lines
}

/// A module's source follows its compiled form, in the compression of MS-OVBA. It starts with `Attribute`.
fn macro_source(stream: &[u8], limit: u64) -> Option<Vec<u8>> {
    let start = memmem::find(stream, b"\0Attribut\0")?.checked_sub(3).filter(|it| stream[*it] == 1)?;
    let (mut rest, mut source) = (&stream[start + 1..], Vec::new());
    while let Some(header) = little(rest, 0, 2).filter(|_| source.len() as u64 <= limit) {
        let (chunk, later) = rest[2..].split_at((header as usize % CHUNK_BYTES + 1).min(rest.len() - 2));
        rest = later;
        source.extend(if header & 0x8000 == 0 { chunk.to_vec() } else { expand(chunk)? });
    }
    Some(source)
}

/// Each byte of flags is for eight items: a plain byte, or a distance and a length that share two.
fn expand(chunk: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut plain) = (chunk.iter().copied(), Vec::new());
    while let Some(flags) = bytes.next().filter(|_| plain.len() < CHUNK_BYTES) {
        for bit in 0..8 {
            let Some(first) = bytes.next().filter(|_| plain.len() < CHUNK_BYTES) else { break };
            if flags >> bit & 1 == 0 {
                plain.push(first);
                continue;
            }
            let token = usize::from(u16::from_le_bytes([first, bytes.next()?]));
            let length_bits = 16 - plain.len().next_power_of_two().trailing_zeros().max(4);
            let from = plain.len().checked_sub((token >> length_bits) + 1)?;
            (from..from + (token & ((1 << length_bits) - 1)) + 3).for_each(|at| plain.push(plain[at]));
        }
    }
    Some(plain)
}

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let mut compound = cfb::CompoundFile::open(Cursor::new(file)).map_err(damaged)?;
    let streams =
        Vec::from_iter(compound.walk().filter(|it| it.is_stream() && !it.is_empty()).take(MAX_MEMBERS + 1));
    let (mut pool, mut data) = (Vec::new(), Vec::new());
    for entry in streams {
        let name = plain_name(&entry.path().to_string_lossy());
        let stream =
            all.check_room(entry.len()).and_then(|()| compound.open_stream(entry.path()).map_err(damaged));
        match (stream.and_then(|it| read_stated(it, entry.len())), name.strip_prefix(TABLE)) {
            (Err(error), _) => all.refuse(name, entry.len(), error)?,
            (Ok(bytes), Some("_StringPool")) => pool = bytes,
            (Ok(bytes), Some("_StringData")) => data = bytes,
            (Ok(_), Some("CustomAction")) => all.warnings.push("its custom actions are not read".into()),
            (Ok(bytes), Some(_)) => all.reserve(bytes.len() as u64)?,
            (Ok(bytes), None) => match macro_source(&bytes, all.room).filter(|_| name.contains("VBA/")) {
                Some(source) => all.add(name + ".vba", source)?,
                None => all.add(name, bytes)?,
            },
        }
    }
    if data.is_empty() { Ok(()) } else { all.add("the text of its tables", table_strings(&pool, &data)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macros_copies_reach_back_into_what_has_been_expanded() {
        // Eight plain bytes, then `e `, and five bytes from ten back.
        let stream = [b"compiled\x01\x0d\xb0\0Attribut\0".as_slice(), b"e "].concat();
        assert_eq!(macro_source(&stream, 99).unwrap(), b"Attribute ");
        assert_eq!(expand(b"\0Attribut\x04e \x02\x90").unwrap(), b"Attribute Attri");
        assert_eq!(expand(b"\x01\x00\x00"), None);
    }
}
