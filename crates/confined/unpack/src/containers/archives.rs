//! tar, ar, 7z and Microsoft's cabinets.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use object::read::archive::ArchiveFile;
use program::{Error, Result};
use sevenz_rust2::{ArchiveReader, Error as SevenZipError, Password};

use super::{Container, MAX_DICTIONARY_KB, MAX_MEMBERS, PASSWORD, damaged, read_stated};
use crate::headers::{little, slice, text};
use crate::unsupported;

const MAX_CABINET_FOLDERS: usize = 1024;

fn lossy(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

pub fn tar<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let mut archive = tar::Archive::new(Cursor::new(file));
    archive.set_ignore_zeros(true);
    for entry in archive.entries_with_seek().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let (name, size, kind) = (lossy(&entry.path_bytes()), entry.size(), entry.header().entry_type());
        match slice(file, entry.raw_file_position(), size) {
            _ if let Some(target) = entry.link_name_bytes() => {
                // A hard link counts from the root.
                all.add_link(
                    name,
                    format!("{}{}", if kind.is_hard_link() { "/" } else { "" }, lossy(&target)),
                )
            }
            _ if size == 0 || kind.is_pax_global_extensions() => {}
            _ if kind.is_gnu_sparse() => match all.check_room(size).and_then(|()| read_stated(entry, size)) {
                Ok(bytes) => all.add(name, bytes)?,
                Err(error) => all.refuse(name, size, error)?,
            },
            Some(bytes) => all.add(name, bytes)?,
            None => all.refuse(name, size, unsupported("the archive ends before it does"))?,
        }
    }
    Ok(())
}

pub fn ar<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    ArchiveFile::parse(file).map_err(damaged)?.members().try_for_each(|member| {
        let member = member.map_err(damaged)?;
        all.add(lossy(member.name()), member.data(file).map_err(damaged)?)
    })
}

fn seven_zip_error(error: SevenZipError) -> Error {
    match error {
        SevenZipError::PasswordRequired | SevenZipError::MaybeBadPassword(_) => {
            unsupported("it is encrypted, and the password is not `infected`")
        }
        error => damaged(error),
    }
}

pub fn seven_zip<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let password = Password::new(PASSWORD);
    let mut reader =
        ArchiveReader::new_with_memory_limit(Cursor::new(file), password, MAX_DICTIONARY_KB as usize)
            .map_err(seven_zip_error)?;
    reader.set_thread_count(1);
    let mut ending = Ok(());
    let walked = reader.for_each_entries(|entry, content| {
        if entry.size() > 0 && ending.is_ok() {
            let bytes = all.check_room(entry.size()).and_then(|()| read_stated(content, entry.size()));
            let about = |error: Error| error.about(format!("from `{}` on, nothing is listed", entry.name()));
            ending = bytes.map_err(about).and_then(|it| all.add(entry.name(), it));
        }
        Ok(ending.is_ok())
    });
    ending.and(walked.map_err(seven_zip_error))
}

/// A folder is one compressed stream, and the crate would unpack it from its start for each file. So it is shown a copy
/// of the cabinet whose only file is a whole folder.
pub fn cabinet<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    const FIRST_FILE: u64 = 16;
    const FILE_COUNT: usize = 28;
    let cut = || damaged("its list of files is cut short");
    let (first, count) =
        little(file, FIRST_FILE, 4).zip(little(file, FILE_COUNT as u64, 2)).ok_or_else(cut)?;
    let (mut folders, mut at) = (BTreeMap::<u64, Vec<_>>::new(), first);
    for _ in 0..count.min(MAX_MEMBERS as u64 + 1) {
        let field = |offset, size| little(file, at + offset, size).ok_or_else(cut);
        let name = text(file, at + 16).ok_or_else(cut)?;
        folders.entry(field(8, 2)?).or_default().push((lossy(name), field(4, 4)?, field(0, 4)?));
        at += 17 + name.len() as u64;
    }
    let mut copy = file.to_vec();
    copy[FILE_COUNT..][..2].copy_from_slice(&1_u16.to_le_bytes());
    for (position, (folder, files)) in folders.into_iter().enumerate() {
        if position >= MAX_CABINET_FOLDERS {
            return Err(unsupported(format!("only its first {MAX_CABINET_FOLDERS} folders are listed")));
        }
        let size = files.iter().map(|(_, start, size)| start + size).max().unwrap_or(0);
        let entry = [&(size as u32).to_le_bytes()[..], &[0; 4], &(folder as u16).to_le_bytes()].concat();
        copy[first as usize..][..entry.len()].copy_from_slice(&entry);
        let whole = all.check_room(size).and_then(|()| whole_folder(&copy));
        for (name, start, size) in files {
            match whole.as_ref().map(|it| slice(it, start, size)) {
                Ok(Some(bytes)) => all.add(name, bytes.to_vec())?,
                Ok(None) => all.refuse(name, size, unsupported("the archive ends before it does"))?,
                Err(error) => all.refuse(name, size, error.clone())?,
            }
        }
    }
    Ok(())
}

fn whole_folder(cabinet: &[u8]) -> Result<Vec<u8>> {
    let mut cabinet = cab::Cabinet::new(Cursor::new(cabinet)).map_err(damaged)?;
    let name =
        cabinet.folder_entries().flat_map(|it| it.file_entries()).map(|it| it.name().to_owned()).next();
    let mut bytes = Vec::new();
    cabinet
        .read_file(&name.unwrap_or_default())
        .and_then(|mut it| it.read_to_end(&mut bytes))
        .map_err(damaged)?;
    Ok(bytes)
}
