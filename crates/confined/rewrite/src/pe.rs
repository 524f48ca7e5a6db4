//! Gives a PE file new sections, imports and relocations, and keeps its checksum right.

use program::patch::Annex;
use program::{Address, Endian, Error, Result, Span, Warning};
use unpack::headers::{Directory, Pe, little};

use crate::buffer::{Buffer, align, damaged};
use crate::{Additions, Slack};

/// Offsets from the signature.
const SECTION_COUNT: u64 = 6;
const SYMBOLS: u64 = 12;
const SECTION_ALIGNMENT: u64 = 56;
const FILE_ALIGNMENT: u64 = 60;
const IMAGE_SIZE: u64 = 80;
const HEADERS_SIZE: u64 = 84;
const CHECKSUM: u64 = 88;

const DESCRIPTOR_SIZE: u64 = 20;

/// The header with its offset.
fn read(file: &[u8]) -> Result<(u64, Pe<'_>)> {
    Pe::start(file).zip(Pe::of(file)).ok_or_else(|| damaged("the section table cannot be read"))
}

fn base(pe: &Pe) -> u64 {
    if pe.is_wide { pe.field(48) | pe.field(52) << 32 } else { pe.field(52) }
}

/// The offset of a section's header from the signature.
fn row(pe: &Pe, index: usize) -> u64 {
    24 + (pe.field(20) & 0xffff) + index as u64 * Pe::SECTION_SIZE
}

fn offset(pe: &Pe, rva: u64) -> Result<u64> {
    let section = pe.sections.iter().rfind(|it| it.contains(rva));
    section
        .map(|it| it.offset + (rva - it.address))
        .ok_or_else(|| damaged(format_args!("{rva:#x} is in no section")))
}

pub fn annex_start(file: &[u8]) -> Result<u64> {
    let (_, pe) = read(file)?;
    let alignment = pe.field(SECTION_ALIGNMENT);
    if !(0x1000..=Annex::DATA_SIZE).contains(&alignment)
        || !(1..=0x1_0000).contains(&pe.field(FILE_ALIGNMENT))
    {
        return Err(Error::invalid(
            "the file's sections are not aligned to pages, so it cannot take a new one",
        ));
    }
    let ends =
        pe.sections.iter().map(|it| it.address + if it.memory_size > 0 { it.memory_size } else { it.size });
    Ok(base(&pe).saturating_add(align(ends.max().unwrap_or(pe.field(HEADERS_SIZE)), alignment)))
}

pub fn slack(file: &[u8]) -> Option<Slack> {
    let (start, pe) = read(file).ok()?;
    let index = pe.sections.iter().position(|it| it.is_executable && it.memory_size > 0)?;
    let code = &pe.sections[index];
    let end = code.size.min(align(code.memory_size, pe.field(SECTION_ALIGNMENT)));
    Some(Slack {
        address: base(&pe).checked_add(code.address + code.memory_size)?,
        offset: code.offset + code.memory_size,
        size: end.checked_sub(code.memory_size)?,
        sizes: vec![(start + row(&pe, index) + 8, 4)],
    })
}

pub fn extend(file: &mut Buffer, additions: &mut Additions) -> Result<()> {
    drop_relocations(file, &additions.replaced)?;
    let (start, pe) = read(&file.bytes)?;
    if pe.directory(Directory::Certificates).1 > 0 {
        additions
            .warnings
            .push(Warning::new("the file's Authenticode signature is no longer valid; sign it again"));
    }
    let (is_stripped, wants_to_move) = (pe.field(22) & 1 != 0, pe.field(94) & 0x40 != 0);
    if is_stripped || (pe.directory(Directory::Relocations).1 == 0 && !wants_to_move) {
        additions.pointers.clear();
    }
    if !additions.is_empty() || !additions.pointers.is_empty() {
        let mut data = Buffer::new(std::mem::take(&mut additions.data), Endian::Little);
        let mut code = Buffer::new(std::mem::take(&mut additions.code), Endian::Little);
        let mut directories = Vec::new();
        if !additions.imports.is_empty() {
            directories.push((Directory::Imports, imports(file, additions, &mut data, &mut code)?));
        }
        if !additions.pointers.is_empty() {
            directories.push((Directory::Relocations, relocations(file, additions, &mut code)?));
        }
        // Bound imports lie where the section table grows, and only save the loader some time.
        directories.push((Directory::BoundImports, (0, 0)));
        let places = Vec::from_iter(directories.iter().map(|(directory, _)| start + pe.place_of(*directory)));
        for (place, (_, (address, size))) in places.into_iter().zip(directories) {
            file.set(place, 8, size << 32 | address)?;
        }
        add_sections(file, additions.start, data, code)?;
    }
    file.set(start + CHECKSUM, 4, 0)?;
    let halves = file.bytes.chunks(2).map(|it| little(it, 0, it.len() as u64).unwrap_or(0));
    let sum = halves.fold(0, |sum, half| ((sum + half) & 0xffff) + ((sum + half) >> 16));
    file.set(start + CHECKSUM, 4, sum + file.end())
}

/// Makes the relocations of instructions that are gone do nothing.
fn drop_relocations(file: &mut Buffer, replaced: &[Span]) -> Result<()> {
    let (_, pe) = read(&file.bytes)?;
    let (base, (address, size)) = (base(&pe), pe.directory(Directory::Relocations));
    let Ok(mut block) = offset(&pe, address) else { return Ok(()) };
    let end = (block + size).min(file.end());
    while block + 8 <= end {
        let (page, size) = (file.get(block, 4)?, file.get(block + 4, 4)?.max(8));
        for entry in (block + 8..(block + size).min(end - 1)).step_by(2) {
            let place = Address(base) + page + (file.get(entry, 2)? & 0xfff);
            if Span::find(replaced, place, |it| *it).is_some() {
                file.set(entry, 2, 0)?;
            }
        }
        block += size;
    }
    Ok(())
}

/// Appends a table with the old and new relocations to `code`, and returns its address and size.
fn relocations(file: &Buffer, additions: &Additions, code: &mut Buffer) -> Result<(u64, u64)> {
    let (_, pe) = read(&file.bytes)?;
    let (address, size) = pe.directory(Directory::Relocations);
    let start = code.append(4, if size == 0 { &[] } else { file.slice(offset(&pe, address)?, size)? });
    for (place, _) in &additions.pointers {
        let rva = place.wrapping_sub(base(&pe));
        code.push_all(4, &[rva & !0xfff, 12, if pe.is_wide { 0xa000 } else { 0x3000 } | rva & 0xfff]);
    }
    Ok((additions.code_start() - base(&pe) + start, code.end() - start))
}

/// Likewise for imports. Each new one has a descriptor of its own, since their slots are not side by side.
fn imports(file: &Buffer, additions: &Additions, data: &mut Buffer, code: &mut Buffer) -> Result<(u64, u64)> {
    let (_, pe) = read(&file.bytes)?;
    let (word, code_rva) = (if pe.is_wide { 8 } else { 4 }, additions.code_start() - base(&pe));
    let old = pe.at(&file.bytes, pe.directory(Directory::Imports).0).unwrap_or_default();
    let old = old.chunks_exact(DESCRIPTOR_SIZE as usize).take_while(|it| it[12..16] != [0; 4]);
    let mut table = Buffer::new(old.flatten().copied().collect(), Endian::Little);
    for (name, library, slot) in &additions.imports {
        let library =
            library.as_ref().ok_or_else(|| Error::invalid(format!("no library is named for `{name}`")))?;
        let library = code_rva + code.append(1, format!("{library}\0").as_bytes());
        let name = code_rva + code.append(2, format!("\0\0{name}\0").as_bytes());
        let names = code_rva + code.append(word, &[]);
        code.push_all(word, &[name, 0]);
        data.set(slot.wrapping_sub(additions.start), word, name)?;
        table.push_all(4, &[names, 0, 0, library, slot.wrapping_sub(base(&pe))]);
    }
    table.push_all(4, &[0; 5]);
    Ok((code_rva + code.append(4, &table.bytes), table.end()))
}

/// Both are always added, because Windows allows no gap between sections.
fn add_sections(file: &mut Buffer, address: u64, mut data: Buffer, mut code: Buffer) -> Result<()> {
    let (start, pe) = read(&file.bytes)?;
    let (alignment, headers_size) = (pe.field(FILE_ALIGNMENT), pe.field(HEADERS_SIZE));
    let (rva, page) = (address - base(&pe), pe.field(SECTION_ALIGNMENT));
    let (rows, count) = (start + row(&pe, pe.sections.len()), pe.sections.len() as u64);
    let missing = align((rows + 2 * Pe::SECTION_SIZE).saturating_sub(headers_size), alignment);
    if pe.sections.iter().any(|it| it.address < headers_size + missing) {
        return Err(Error::invalid("the section table has no room for two more"));
    }
    insert(file, headers_size, &vec![0; missing as usize])?;
    file.add(start + HEADERS_SIZE, 4, missing)?;

    let end = read(&file.bytes)?.1.sections_end();
    let (place, code_size) = (align(end, alignment), code.end());
    let (data_size, code_stored) = (data.append(alignment, &[]), code.append(alignment, &[]));
    insert(file, end, &[vec![0; (place - end) as usize], data.bytes, code.bytes].concat())?;
    let code_rva = rva + Annex::DATA_SIZE;
    let mut table = Buffer::new(b".patchd\0".to_vec(), Endian::Little);
    let data_place = if data_size > 0 { place } else { 0 };
    table.push_all(4, &[Annex::DATA_SIZE, rva, data_size, data_place, 0, 0, 0, 0xc000_0040]);
    table.append(1, b".patch\0\0");
    table.push_all(4, &[code_size.max(1), code_rva, code_stored, place + data_size, 0, 0, 0, 0x6000_0020]);
    file.write(rows, &table.bytes)?;
    file.set(start + SECTION_COUNT, 2, count + 2)?;
    file.set(start + IMAGE_SIZE, 4, align(code_rva + code_size.max(1), page))
}

/// Inserts bytes, and corrects every field that holds a file offset.
fn insert(file: &mut Buffer, place: u64, bytes: &[u8]) -> Result<()> {
    let (start, pe) = read(&file.bytes)?;
    let mut fields = vec![start + SYMBOLS, start + pe.place_of(Directory::Certificates)];
    fields.extend((0..pe.sections.len()).map(|index| start + row(&pe, index) + 20));
    let (debug, size) = pe.directory(Directory::Debug);
    if let Ok(debug) = offset(&pe, debug) {
        fields.extend((0..(size / 28).min(64)).map(|index| debug + 28 * index + 24));
    }
    fields.into_iter().try_for_each(|at| file.follow(at, 4, place, bytes.len() as u64))?;
    file.insert(place, bytes)
}
