//! Zip archives, and so Office's documents and Android's and Java's packages.

use std::io::Cursor;

use program::Result;
use program::makeup::{Inner, Part};
use zip::ZipArchive;
use zip::result::ZipError;

use super::{Container, Content, Member, PASSWORD, head, read_stated};
use crate::android_zip::Package;
use crate::unsupported;

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    if let Some(package) = Package::of(file) {
        let limit = all.limit;
        all.members.extend(package.members.into_iter().map(|it| Member {
            number: it.number,
            inner: Inner {
                part: Part::Member(it.number),
                name: it.name.clone(),
                size: it.size,
                format: None,
            },
            content: Content::Later(Box::new(move || it.read(limit).map(Into::into))),
        }));
        return Ok(());
    }
    let mut archive = ZipArchive::new(Cursor::new(file))
        .map_err(|error| unsupported(format!("the archive is damaged: {error}")))?;
    for index in 0..archive.len() {
        let Some(entry) = archive.by_index_data(index).ok().filter(|entry| entry.is_file()) else { continue };
        let name = entry
            .name()
            .map_or_else(|_| String::from_utf8_lossy(entry.name_raw()).into_owned(), String::from);
        let size = entry.size();
        let start = archive.by_index_decrypt(index, PASSWORD.as_bytes()).map(head).unwrap_or_default();
        let shared = archive.clone();
        let read = move || {
            let mut archive = shared.clone();
            let member =
                archive.by_index_decrypt(index, PASSWORD.as_bytes()).map_err(|error| match error {
                    ZipError::InvalidPassword => {
                        unsupported("it is encrypted, and the password is not `infected`")
                    }
                    error => unsupported(error.to_string()),
                })?;
            read_stated(member, size)
        };
        all.push(index as u32, name, size, &start, Content::Later(Box::new(read)))?;
    }
    Ok(())
}
