//! Adds imports and relocations to what the dynamic linker reads. Each table that grows is copied to the annex.

use program::{Arch, Error, Result};
use unpack::headers::text;

use super::tables::Tables;
use crate::Additions;
use crate::buffer::{Buffer, damaged};

const PT_DYNAMIC: u64 = 2;
const NEEDED: u64 = 1;
const PLTRELSZ: u64 = 2;
const HASH: u64 = 4;
const STRTAB: u64 = 5;
const SYMTAB: u64 = 6;
/// Each is followed by the tags of its size and of an entry's.
const RELA: u64 = 7;
const REL: u64 = 17;
const STRSZ: u64 = 10;
const JMPREL: u64 = 23;
const GNU_HASH: u64 = 0x6fff_fef5;
const VERSYM: u64 = 0x6fff_fff0;

/// The table of relocations, and the types that give a word a symbol's address and move one with the image.
fn relocation_types(arch: Arch) -> Result<(u64, u64, u64)> {
    Ok(match arch {
        Arch::X86_64 => (RELA, 6, 8),
        Arch::X86 => (REL, 6, 8),
        Arch::Arm => (REL, 21, 23),
        Arch::AArch64 => (RELA, 1025, 1027),
        _ => return Err(Error::invalid(format!("imports and relocations cannot be added for {arch}"))),
    })
}

struct Dynamic<'a> {
    file: &'a Buffer,
    tables: &'a Tables,
    entries: Vec<(u64, u64)>,
}

impl Dynamic<'_> {
    fn get(&self, tag: u64) -> Option<u64> {
        self.entries.iter().find(|it| it.0 == tag).map(|it| it.1)
    }

    fn set(&mut self, tag: u64, value: u64) {
        match self.entries.iter_mut().find(|it| it.0 == tag) {
            Some(entry) => entry.1 = value,
            None => self.entries.push((tag, value)),
        }
    }

    fn copy(&self, tag: u64, size: u64) -> Result<Buffer> {
        let bytes = match self.get(tag).filter(|_| size > 0) {
            Some(address) => self.file.slice(self.tables.offset(address)?, size)?.to_vec(),
            None => Vec::new(),
        };
        Ok(Buffer::new(bytes, self.file.endian))
    }

    /// No header says how many symbols there are, but each is in a hash table or a relocation.
    fn symbol_count(&self, relocations: &[&Buffer], row: u64) -> Result<u64> {
        let (file, word, mut count) = (self.file, self.tables.word, 1);
        for table in relocations {
            for index in 0..table.end() / row {
                count =
                    count.max(1 + (table.get(index * row + word, word)? >> if word == 8 { 32 } else { 8 }));
            }
        }
        if let Some(address) = self.get(HASH) {
            count = count.max(file.get(self.tables.offset(address)? + 4, 4)?);
        }
        if let Some(address) = self.get(GNU_HASH) {
            let at = self.tables.offset(address)?;
            let (bucket_count, first) = (file.get(at, 4)?, file.get(at + 4, 4)?);
            let buckets = at + 16 + file.get(at + 8, 4)? * word;
            let mut last = (0..bucket_count)
                .try_fold(0, |most, it| file.get(buckets + 4 * it, 4).map(|it| it.max(most)))?;
            while last >= first.max(1) && file.get(buckets + 4 * (bucket_count + last - first), 4)? & 1 == 0 {
                last += 1;
            }
            count = count.max(first).max(last + 1);
        }
        Ok(count)
    }
}

/// Appends the tables to `code`. Returns the old address, the new one and the size of each.
pub fn extend(
    file: &mut Buffer,
    tables: &Tables,
    arch: Arch,
    additions: &Additions,
    code: &mut Buffer,
) -> Result<Vec<(u64, u64, u64)>> {
    if additions.imports.is_empty() && additions.pointers.is_empty() {
        return Ok(Vec::new());
    }
    let segment = tables.segments.iter().find(|it| it.kind == PT_DYNAMIC);
    let segment =
        segment.ok_or_else(|| Error::invalid("the program is linked statically, so it cannot import"))?;
    let (word, capacity) = (tables.word, segment.size / (2 * tables.word));
    let entry = |index: u64| {
        let at = segment.offset.checked_add(index * 2 * word)?;
        Some((file.get(at, word).ok().filter(|tag| *tag != 0)?, file.get(at + word, word).ok()?))
    };
    let mut dynamic = Dynamic { file, tables, entries: (0..capacity).map_while(entry).collect() };
    let (table, of_symbol, relative) = relocation_types(arch)?;
    let row = word * if table == RELA { 3 } else { 2 };

    // Some linkers count the calls' relocations among the others. They stay where they are.
    let (start, size) = (dynamic.get(table).unwrap_or(0), dynamic.get(table + 1).unwrap_or(0));
    let own = dynamic.get(JMPREL).map_or(size, |calls| calls.wrapping_sub(start).min(size));
    let mut relocations = dynamic.copy(table, own)?;
    let mut rows =
        Vec::from_iter(additions.pointers.iter().map(|(place, target)| [*place, relative, *target]));
    let mut grown = Vec::new();
    if !additions.imports.is_empty() {
        let calls = dynamic.copy(JMPREL, dynamic.get(PLTRELSZ).unwrap_or(0))?;
        let (count, symbol_size) = (dynamic.symbol_count(&[&relocations, &calls], row)?, 8 + 2 * word);
        let mut names = dynamic.copy(STRTAB, dynamic.get(STRSZ).unwrap_or(0))?;
        let (mut symbols, mut versions) =
            (dynamic.copy(SYMTAB, count * symbol_size)?, dynamic.copy(VERSYM, count * 2)?);
        for (name, library, slot) in &additions.imports {
            let is_named = |at: u64, name: &str| text(&names.bytes, at) == Some(name.as_bytes());
            // One that the program has already comes with the version that it was linked against.
            let known =
                (1..count).find(|it| symbols.get(it * symbol_size, 4).is_ok_and(|at| is_named(at, name)));
            let is_needed = |library: &&String| {
                dynamic.entries.iter().any(|it| it.0 == NEEDED && is_named(it.1, library))
            };
            if let Some(library) = library.as_ref().filter(|it| !is_needed(it)) {
                dynamic.entries.push((NEEDED, names.append(1, format!("{library}\0").as_bytes())));
            }
            let index = known.unwrap_or(symbols.end() / symbol_size);
            if known.is_none() {
                let at = symbols.append(1, &vec![0; symbol_size as usize]);
                symbols.set(at, 4, names.append(1, format!("{name}\0").as_bytes()))?;
                // A global function.
                symbols.set(at + if word == 8 { 4 } else { 12 }, 1, 0x12)?;
                versions.push(2, 1);
            }
            rows.push([*slot, index << if word == 8 { 32 } else { 8 } | of_symbol, 0]);
        }
        dynamic.set(STRSZ, names.end());
        grown.extend([(STRTAB, names), (SYMTAB, symbols)]);
        grown.extend(dynamic.get(VERSYM).map(|_| (VERSYM, versions)));
    }
    rows.iter().for_each(|it| relocations.push_all(word, &it[..(row / word) as usize]));
    dynamic.set(table + 1, relocations.end());
    dynamic.set(table + 2, row);
    grown.push((table, relocations));

    let mut moved = Vec::new();
    for (tag, bytes) in grown {
        let address = additions.code_start() + code.append(word, &bytes.bytes);
        moved.extend(dynamic.get(tag).map(|old| (old, address, bytes.end())));
        dynamic.set(tag, address);
    }
    let mut entries = Buffer::new(Vec::new(), file.endian);
    dynamic.entries.iter().chain(&[(0, 0)]).for_each(|it| entries.push_all(word, &[it.0, it.1]));
    if entries.end() > segment.size {
        return Err(damaged("the dynamic section has no free entry"));
    }
    file.write(segment.offset, &entries.bytes)?;
    Ok(moved)
}
