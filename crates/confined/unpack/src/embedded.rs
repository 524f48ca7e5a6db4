//! Finds executables and archives that lie plainly inside another file.

use memchr::memmem;
use program::makeup::{Inner, Part, is_archive};
use program::{FileOffset, FileRange};

use crate::headers::{Directory, Elf, Pe, little};

/// How many places that start like a file are looked at, for each kind.
const MAX_CANDIDATES: usize = 100_000;
const MAX_FOUND: usize = 64;
const MAX_SECTIONS: u64 = 96;

/// The size of the PE or ELF file that `bytes` start with, if all of it is there.
pub fn executable_size(bytes: &[u8]) -> Option<u64> {
    let pe = || {
        Pe::start(bytes)
            .filter(|start| little(bytes, start + 6, 2).is_some_and(|count| count <= MAX_SECTIONS))?;
        let pe = Pe::of(bytes).filter(|pe| pe.sections.iter().any(|section| section.size > 0))?;
        let (certificates, size) = pe.directory(Directory::Certificates);
        Some(
            pe.end(bytes)
                .max(Some(certificates + size).filter(|end| *end <= bytes.len() as u64).unwrap_or(0)),
        )
    };
    let elf = || Elf::of(bytes).filter(|elf| elf.is_linked && !elf.loads.is_empty()).map(|elf| elf.end);
    pe().or_else(elf).filter(|size| *size <= bytes.len() as u64)
}

/// An archive's last record says how far before it the archive starts.
fn archive(file: &[u8], record: u64) -> Option<(u64, u64)> {
    let field = |offset, size| little(file, record + offset, size);
    let directory = record.checked_sub(field(12, 4)?)?;
    let start = directory.checked_sub(field(16, 4)?)?;
    let end = (record + 22 + field(20, 2)?).min(file.len() as u64);
    // A self-extracting archive counts from the start of the program in front of it.
    let first = start + little(file, directory + 42, 4)?;
    let is_one = file[directory as usize..].starts_with(b"PK\x01\x02")
        && file.get(first as usize..)?.starts_with(b"PK\x03\x04");
    is_one.then_some((first, end - first.min(end)))
}

/// A cabinet states its size. So does a 7z archive, by where its last header is, with a checksum.
fn stated_size(bytes: &[u8]) -> Option<u64> {
    let size = match bytes {
        [b'M', ..] => little(bytes, 8, 4).filter(|_| little(bytes, 24, 2) == Some(0x103))?,
        _ => {
            let is_whole = little(bytes, 8, 4)? == u64::from(crc32fast::hash(bytes.get(12..32)?));
            little(bytes, 12, 8).filter(|_| is_whole)?.checked_add(little(bytes, 20, 8)?)?.checked_add(32)?
        }
    };
    (32 < size && size <= bytes.len() as u64).then_some(size)
}

/// Where an archive starts that goes on to the end: at a program's overlay, or on a line of a script.
fn appended(file: &[u8], overlay: Option<FileRange>) -> Option<(u64, u64, &'static str)> {
    let is_archive = |at: &u64| {
        let format = file.get(*at as usize..).map(crate::format);
        format.is_some_and(|it| it == "rar" || (it != "zip" && it != "mail" && is_archive(it)))
    };
    let lines = memchr::memchr_iter(b'\n', file).map(|at| at as u64 + 1).take(MAX_CANDIDATES);
    let is_binary = |at: &u64| matches!(file.get(*at as usize), Some(0x1f | 0xfd | 0x28 | b'B'));
    let start = match overlay {
        Some(overlay) => Some(overlay.offset.0).filter(is_archive)?,
        None => lines.take_while(|_| file.starts_with(b"#!")).filter(is_binary).find(is_archive)?,
    };
    Some((start, overlay.map_or(file.len() as u64 - start, |it| it.size), "appended archive"))
}

pub fn find(file: &[u8], overlay: Option<FileRange>) -> Vec<Inner> {
    let places = |magic: &'static [u8]| memmem::find_iter(file, magic).take(MAX_CANDIDATES);
    let executable = |name| move |at: usize| Some((at as u64, executable_size(&file[at..])?, name));
    let mut found: Vec<_> = places(b"MZ").filter_map(executable("embedded PE")).collect();
    found.extend(places(b"\x7fELF").filter_map(executable("embedded ELF")));
    found.extend(
        places(b"PK\x05\x06")
            .filter_map(|at| archive(file, at as u64))
            .map(|(at, size)| (at, size, "embedded zip")),
    );
    for (magic, name) in
        [(b"MSCF\0\0\0\0".as_slice(), "embedded cabinet"), (b"7z\xbc\xaf\x27\x1c", "embedded 7z")]
    {
        found.extend(places(magic).filter_map(|at| Some((at as u64, stated_size(&file[at..])?, name))));
    }
    found.extend(appended(file, overlay));
    found.retain(|(at, ..)| *at > 0);
    found.sort_unstable();
    // What lies inside one of them is found when that one is examined.
    found.dedup_by(|next, kept| next.0 < kept.0 + kept.1);
    let inner = |(at, size, name): (u64, u64, &str)| Inner {
        format: Some(crate::format(&file[at as usize..]).into()),
        ..Inner::new(
            Part::Range(FileRange { offset: FileOffset(at), size }),
            format!("{name} at {at:#x}"),
            size,
        )
    };
    found.into_iter().take(MAX_FOUND).map(inner).collect()
}
