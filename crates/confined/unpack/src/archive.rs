//! Zip archives. A member's name is only ever shown: it never becomes a path.

use std::io::{Cursor, Read};

use program::makeup::{Inner, Part};
use program::{Error, Result};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::android_zip::{Member, Package};
use crate::unsupported;

/// The one that samples are customarily passed around with.
const PASSWORD: &[u8] = b"infected";
const MAX_MEMBERS: usize = 10_000;

fn open(file: &[u8]) -> Result<ZipArchive<Cursor<&[u8]>>> {
    ZipArchive::new(Cursor::new(file))
        .map_err(|error| unsupported(format!("the archive is damaged: {error}")))
}

/// Its files, and what was left out.
pub fn members(file: &[u8]) -> Result<(Vec<Inner>, Option<String>)> {
    if let Some(package) = Package::of(file) {
        let inner = |it: Member| Inner { part: Part::Member(it.number), name: it.name, size: it.size };
        return Ok((package.members.into_iter().map(inner).collect(), None));
    }
    let archive = open(file)?;
    let member = |index: usize| {
        let entry = archive.by_index_data(index).ok().filter(|entry| entry.is_file())?;
        let name = entry
            .name()
            .map_or_else(|_| String::from_utf8_lossy(entry.name_raw()).into_owned(), String::from);
        Some(Inner { part: Part::Member(index as u32), name, size: entry.size() })
    };
    let shortfall = format!("only the first {MAX_MEMBERS} of its {} members are listed", archive.len());
    let listed = (0..archive.len().min(MAX_MEMBERS)).filter_map(member).collect();
    Ok((listed, (archive.len() > MAX_MEMBERS).then_some(shortfall)))
}

pub fn member(file: &[u8], index: usize, limit: u64) -> Result<Vec<u8>> {
    let missing = || Error::not_found(format!("the archive has no member {index}"));
    if let Some(package) = Package::of(file) {
        let member = package.members.iter().find(|it| it.number as usize == index).ok_or_else(missing)?;
        return member.read(limit).map(Into::into);
    }
    let mut archive = open(file)?;
    let member = archive.by_index_decrypt(index, PASSWORD).map_err(|error| match error {
        ZipError::InvalidPassword => unsupported("it is encrypted, and the password is not `infected`"),
        ZipError::FileNotFound => missing(),
        error => unsupported(error.to_string()),
    })?;
    // The stated size is what callers have budgeted for, so more than that is never read.
    let (size, mut bytes) = (crate::within(member.size(), limit)?, Vec::new());
    let read = member.take(size as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| unsupported(format!("it is damaged, or has another password: {error}")))?;
    if bytes.len() > size {
        return Err(unsupported(format!("it is larger than the {size} bytes that the archive states")));
    }
    Ok(bytes)
}
