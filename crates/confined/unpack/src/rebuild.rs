//! Makes a file again of a program that has unpacked itself in memory.

use program::Endian;

use crate::headers::{Directory, Elf, Pe, slice};

const PAGE: usize = 0x1000;

/// A program's memory from its lowest address on. The other addresses here count from there too.
pub struct Dump<'d> {
    pub memory: &'d [u8],
    pub entry: u64,
    /// Each slot that it has filled, with a library and a function. Sorted.
    pub imports: Vec<(u64, &'d str, &'d str)>,
}

fn put(file: &mut [u8], offset: u64, value: u64, size: usize) -> Option<()> {
    file.get_mut(usize::try_from(offset).ok()?..)?
        .get_mut(..size)?
        .copy_from_slice(&value.to_le_bytes()[..size]);
    Some(())
}

/// `None` if the file's format cannot hold it.
pub fn rebuild(file: &[u8], dump: &Dump) -> Option<Vec<u8>> {
    Pe::of(file).map_or_else(|| elf(file, dump), |headers| pe(file, &headers, dump))
}

/// Each section lies in the new file as it did in memory.
fn pe(file: &[u8], pe: &Pe, dump: &Dump) -> Option<Vec<u8>> {
    let (start, mut new) = (Pe::start(file)?, dump.memory.to_vec());
    let table = start + 24 + (pe.field(20) & 0xffff);
    let headers = slice(file, 0, table + Pe::SECTION_SIZE * pe.sections.len() as u64)?;
    new.resize(new.len().next_multiple_of(PAGE), 0);
    new.get_mut(..headers.len())?.copy_from_slice(headers);
    if !dump.imports.is_empty() {
        let (address, size) = add_imports(&mut new, pe, dump)?;
        put(&mut new, start + pe.place_of(Directory::Imports), address | size << 32, 8)?;
    }
    let end = new.len() as u64;
    for (index, section) in pe.sections.iter().enumerate() {
        let size =
            pe.sections.get(index + 1).map_or(end, |next| next.address).checked_sub(section.address)?;
        let row = table + Pe::SECTION_SIZE * index as u64;
        [(8, size), (16, size), (20, section.address)]
            .into_iter()
            .try_for_each(|(at, value)| put(&mut new, row + at, value, 4))?;
        if section.contains(dump.entry) {
            new[row as usize + 39] |= 0x20;
        }
    }
    // No symbol table, the new entry and size, and nothing that is placed by its offset in the old file.
    let fields =
        [(12, 0, 8), (40, dump.entry, 4), (80, end, 4), (pe.place_of(Directory::Certificates), 0, 8)];
    fields.into_iter().try_for_each(|(at, value, size)| put(&mut new, start + at, value, size))?;
    Some(new)
}

/// Appends a directory that has the file's own imports, and a descriptor for each run of slots from one library.
fn add_imports(new: &mut Vec<u8>, pe: &Pe, dump: &Dump) -> Option<(u64, u64)> {
    const DESCRIPTOR: u64 = 20;
    let (word, old) = (if pe.is_wide { 8 } else { 4 }, pe.directory(Directory::Imports).0);
    let own = (0..256).map_while(|index| {
        slice(dump.memory, old + index * DESCRIPTOR, DESCRIPTOR).filter(|it| old != 0 && it[12..16] != [0; 4])
    });
    let mut descriptors = own.collect::<Vec<_>>().concat();
    let append = |new: &mut Vec<u8>, parts: &[&[u8]]| {
        new.resize(new.len().next_multiple_of(8), 0);
        let at = new.len() as u64;
        new.extend(parts.concat());
        at
    };
    for run in dump.imports.chunk_by(|a, b| a.0 + word == b.0 && a.1 == b.1) {
        let mut lookups = Vec::new();
        for (slot, _, name) in run {
            let ordinal = name.rsplit_once("_ordinal_").and_then(|it| it.1.parse::<u16>().ok());
            let entry = ordinal.map_or_else(
                || append(new, &[&[0, 0], name.as_bytes(), &[0]]),
                |it| u64::from(it) | 1 << (8 * word - 1),
            );
            put(new, *slot, entry, word as usize)?;
            lookups.extend(&entry.to_le_bytes()[..word as usize]);
        }
        let fields =
            [append(new, &[&lookups, &[0; 8]]), 0, 0, append(new, &[run[0].1.as_bytes(), &[0]]), run[0].0];
        descriptors.extend(fields.into_iter().flat_map(|it| (it as u32).to_le_bytes()));
    }
    let address = append(new, &[&descriptors, &[0; DESCRIPTOR as usize]]);
    new.resize(new.len().next_multiple_of(PAGE), 0);
    Some((address, descriptors.len() as u64 + DESCRIPTOR))
}

/// The code's segment is written back in place. The others stay, since they hold what the loader has relocated.
fn elf(file: &[u8], dump: &Dump) -> Option<Vec<u8>> {
    let (elf, mut new) = (Elf::of(file)?, file.to_vec());
    let lowest = elf.loads.iter().map(|it| it.address).min()?;
    let (entry, word) = (lowest.checked_add(dump.entry)?, 4 * usize::from(file[4]));
    let load = elf.loads.iter().find(|it| it.is_executable && entry.wrapping_sub(it.address) < it.size)?;
    let bytes = slice(dump.memory, load.address - lowest, load.size)?;
    new.get_mut(usize::try_from(load.offset).ok()?..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
    put(
        &mut new,
        24,
        if elf.endian == Endian::Big { entry.swap_bytes() >> (64 - 8 * word) } else { entry },
        word,
    )?;
    Some(new)
}
