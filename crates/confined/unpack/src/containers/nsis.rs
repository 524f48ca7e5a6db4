//! Nullsoft's installers: their files, and their script as a listing.

use std::collections::BTreeSet;

use memchr::memmem;
use nsis::NsisInstaller;
use program::Result;

use super::{Container, damaged};

const SIGNATURE: &[u8] = b"\xef\xbe\xad\xdeNullsoftInst";
/// The crate keeps a solid installer's stream whole, beside the files that are cut from it.
const MAX_STREAM_BYTES: u64 = 512 << 20;

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    // Its header starts a block of 512 bytes, with four bytes of flags.
    if !file.starts_with(b"MZ") || memmem::find_iter(file, SIGNATURE).all(|at| at % 512 != 4) {
        return Ok(());
    }
    all.maker = Some("NSIS");
    let most = all.limit.min(MAX_STREAM_BYTES) as usize;
    let installer = NsisInstaller::builder(file).max_decompressed_size(most).parse().map_err(damaged)?;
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
            Err(nsis::Error::OutputTooLarge { .. }) => return crate::within(u64::MAX, most as u64).map(drop),
            Err(error) => all.refuse(name, 0, damaged(error))?,
        }
    }
    Ok(())
}
