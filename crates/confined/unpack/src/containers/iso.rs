//! ISO 9660 images, with Joliet's names.

use std::collections::BTreeSet;

use program::Result;

use super::{Container, MAX_MEMBERS, damaged};
use crate::headers::{little, slice};
use crate::unsupported;

const SECTOR: u64 = 2048;
const FIRST_DESCRIPTOR: u64 = 16;
const MAX_DESCRIPTORS: u64 = 32;
const MAX_PATH_BYTES: usize = 1024;
const ROOT_RECORD: usize = 156;
const IS_FOLDER: u8 = 2;

fn name(bytes: &[u8], is_joliet: bool) -> String {
    let name = if is_joliet {
        encoding_rs::UTF_16BE.decode_without_bom_handling(bytes).0
    } else {
        String::from_utf8_lossy(bytes)
    };
    name.trim_end_matches(";1").trim_end_matches('.').into()
}

/// Windows shows Joliet's tree and other systems may not, so a file that either tree has is listed.
pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let descriptors =
        (0..MAX_DESCRIPTORS).map_while(|it| slice(file, (FIRST_DESCRIPTOR + it) * SECTOR, SECTOR));
    let extent = |record: &[u8]| Some((little(record, 2, 4)? * SECTOR, little(record, 10, 4)?));
    let mut folders = Vec::new();
    for descriptor in descriptors.clone().filter(|it| matches!(it, [1 | 2, b'C', b'D', b'0', b'0', b'1', ..]))
    {
        let is_joliet = descriptor[0] == 2 && descriptor[88..].starts_with(b"%/");
        folders.extend(extent(&descriptor[ROOT_RECORD..]).map(|it| (it, String::new(), is_joliet)));
    }
    let (mut seen, mut unread) = (BTreeSet::new(), file.len() as u64);
    while let Some(((start, size), path, is_joliet)) = folders.pop() {
        // Folders that overlap would be read over and over.
        unread = unread.checked_sub(size).ok_or_else(|| damaged("its folders are larger than it is"))?;
        let records = slice(file, start, size).ok_or_else(|| damaged("a folder is not inside it"))?;
        for mut rest in records.chunks(SECTOR as usize) {
            while let Some((record, later)) =
                rest.first().filter(|it| **it > 33).and_then(|it| rest.split_at_checked((*it).into()))
            {
                rest = later;
                let own = slice(record, 33, record[32].into()).filter(|it| !matches!(it, [0 | 1]));
                let Some((own, place)) = own.zip(extent(record)).filter(|it| it.1.1 > 0 && seen.insert(it.1))
                else {
                    continue;
                };
                let path = format!("{path}{}", name(own, is_joliet));
                match slice(file, place.0, place.1) {
                    _ if path.len() > MAX_PATH_BYTES || folders.len() > MAX_MEMBERS => {
                        return Err(unsupported("it has too many folders, or too deep ones"));
                    }
                    _ if record[25] & IS_FOLDER != 0 => folders.push((place, path + "/", is_joliet)),
                    Some(bytes) => all.add(path, bytes)?,
                    None => all.refuse(path, place.1, unsupported("the image ends before it does"))?,
                }
            }
        }
    }
    let has_udf = descriptors.into_iter().any(|it| it[1..].starts_with(b"NSR0"));
    if has_udf {
        Err(unsupported("its UDF file system is not read, and may have other files"))
    } else {
        Ok(())
    }
}
