//! Nullsoft's installers: their files, and their script as a listing.

use std::collections::BTreeSet;
use std::io::{self, Read};

use lzma_rust2::LzmaReader;
use memchr::memmem;
use nsis::NsisInstaller;
use program::Result;

use super::{Container, MAX_DICTIONARY_KB, damaged};
use crate::within;

const SIGNATURE: &[u8] = b"\xef\xbe\xad\xdeNullsoftInst";
/// The crate keeps a solid installer's stream whole, beside the files that are cut from it.
const MAX_STREAM_BYTES: u64 = 512 << 20;

/// The crate fails on a solid stream of LZMA if a match goes past the end of the script. Unpacked, that stream is just what
/// an installer without compression has after its first header, which ends at `end` with the size of all.
fn without_lzma(file: &[u8], end: usize, limit: u64) -> Option<Result<Vec<u8>>> {
    let (start, data) = file.split_at_checked(end)?;
    let (&[properties @ 0x5d, 0, 0, low, high], stream) = data.split_first_chunk()? else { return None };
    let dictionary = u32::from_le_bytes([0, 0, low, high]).min(MAX_DICTIONARY_KB << 10);
    let open = || {
        Some(LzmaReader::new_with_props(stream, u64::MAX, properties, dictionary, None).ok()?.take(limit + 1))
    };
    let mut counted = open().filter(|_| dictionary > 0)?;
    // A file that is cut short shows when it is taken out.
    let _ = io::copy(&mut counted, &mut io::sink());
    let mut plain = start.to_vec();
    Some(within(limit + 1 - counted.limit(), limit).map(|size| {
        open().map(|mut it| it.read_to_end(&mut plain));
        plain[end - 4..end].copy_from_slice(&(size as u32 + 32).to_le_bytes());
        plain.extend([0; 4]);
        plain
    }))
}

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    // Its header starts a block of 512 bytes, with four bytes of flags.
    let found = memmem::find_iter(file, SIGNATURE).find(|at| at % 512 == 4 && file.starts_with(b"MZ"));
    let Some(end) = found.map(|at| at + SIGNATURE.len() + 8) else { return Ok(()) };
    all.maker = Some("NSIS");
    let most = all.limit.min(MAX_STREAM_BYTES) as usize;
    let plain = without_lzma(file, end, most as u64).transpose()?;
    let installer = NsisInstaller::builder(plain.as_deref().unwrap_or(file))
        .max_decompressed_size(most)
        .parse()
        .map_err(damaged)?;
    let mut script = String::new();
    for entry in installer.entries().map_while(std::result::Result::ok) {
        script += &(installer.format_entry(&entry) + "\n");
        all.check_room(script.len() as u64)?;
    }
    all.add("script.nsi", script.into_bytes())?;
    let mut seen = BTreeSet::new();
    for member in installer.files() {
        let member = member.map_err(damaged)?;
        if !seen.insert(member.data_block_offset()) {
            continue;
        }
        let name = member.name().map_or(String::new(), |it| it.to_string());
        match member.decompress() {
            Ok(bytes) => all.add(name, bytes)?,
            Err(nsis::Error::OutputTooLarge { .. }) => return within(u64::MAX, most as u64).map(drop),
            Err(error) => all.refuse(name, 0, damaged(error))?,
        }
    }
    Ok(())
}
