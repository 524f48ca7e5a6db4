//! Reads an ELF object file for the linker.

use object::read::elf::{Crel, CrelIterator, SectionHeader, Sym};
use object::{Endianness, elf};
use program::{Arch, Permissions, Warning};

use super::symbols::{self, Table};
use super::{File, Header, METADATA, rows};
use crate::builder::{Builder, MAX_RELOCATIONS, MAX_SYMBOLS, records, skip};
use crate::link::fields::{self, Field};
use crate::link::{Home, Input, Named, Part, Placement, Quirk, Relocation};

/// The lower half of an address follows the upper within so many relocations.
const MIPS_PAIR_REACH: usize = 64;

struct Reader<'r, 'a, Elf: Header> {
    builder: &'r mut Builder<'a>,
    input: &'r mut Input,
    file: &'r File<'a, Elf>,
    first_section: usize,
    first_symbol: usize,
}

/// `offset` is where the object starts in the file.
pub fn read<'a, Elf: Header>(
    builder: &mut Builder<'a>,
    input: &mut Input,
    file: &File<'a, Elf>,
    offset: u64,
) {
    let (first_section, first_symbol) = (input.sections.len(), input.symbols.len());
    let mut reader = Reader { builder, input, file, first_section, first_symbol };
    reader.read_sections(offset);
    reader.read_symbols();
    for kind in [elf::SHT_RELA, elf::SHT_REL, elf::SHT_CREL] {
        file.sections_of(kind).for_each(|section| reader.read_relocations(section));
    }
}

impl<'a, Elf: Header> Reader<'_, 'a, Elf> {
    fn read_sections(&mut self, start: u64) {
        let endian = self.file.endian;
        for section in self.file.sections {
            let has = |flag: elf::SectionFlags| section.sh_flags(endian).0 & flag.0 != 0;
            let name = self.builder.name(self.file.name_of(section));
            let (offset, file_size) = section.file_range(endian).unwrap_or_default();
            let is_loaded = has(elf::SHF_ALLOC) && !METADATA.contains(&name.as_str());
            let write = has(elf::SHF_WRITE) && !name.starts_with(".data.rel.ro") && name != ".got2";
            // Relocations count in the bytes that it unpacks to.
            let is_packed = has(elf::SHF_COMPRESSED) || name.starts_with(".zdebug_");
            self.input.sections.push(Part {
                name,
                offset: offset.saturating_add(start),
                file_size: if is_packed { 0 } else { file_size },
                size: section.sh_size(endian).into(),
                placement: match is_loaded {
                    true => Placement::Aligned(section.sh_addralign(endian).into()),
                    false => Placement::Nowhere,
                },
                permissions: Permissions { write, execute: has(elf::SHF_EXECINSTR) },
                is_entry_table: matches!(section.sh_type(endian), elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY),
            });
        }
    }

    fn read_symbols(&mut self) {
        let (file, endian) = (self.file, self.file.endian);
        self.input.symbols.push(Named::hidden(Home::Absolute(0)));
        let Some(section) = file.sections_of(elf::SHT_SYMTAB).next() else { return };
        let room = MAX_SYMBOLS.saturating_sub(self.first_symbol);
        let all = self.builder.capped(records(file.contents(section)), room, "symbols");
        let table = Table::<Elf> { endian, symbols: all, strings: file.linked(section.sh_link(endian)) };
        let extended = file.sections_of(elf::SHT_SYMTAB_SHNDX).next();
        let extended = records::<object::U32<Endianness>>(extended.map_or(&[], |it| file.contents(it)));
        for (index, symbol) in all.iter().enumerate().skip(1) {
            let value = symbol.st_value(endian).into();
            let section = match symbol.st_shndx(endian) {
                elf::SHN_XINDEX => extended.get(index).map(|it| it.get(endian) as usize),
                number => Some(usize::from(number.0)).filter(|it| *it < 0xff00),
            };
            let home = match section.filter(|it| *it < file.sections.len()) {
                _ if symbol.is_common(endian) => Home::Common,
                _ if symbol.is_undefined(endian) => Home::Undefined,
                Some(section) => Home::Section(self.first_section + section, value),
                None => Home::Absolute(value),
            };
            let name = table.name(self.builder, symbol);
            self.input.symbols.push(Named {
                is_shown: symbols::is_telling(&name) && symbol.st_type() != elf::STT_FILE,
                name,
                home,
                size: symbol.st_size(endian).into(),
                kind: symbols::kind(symbol),
                global: !symbol.is_local(),
            });
        }
    }

    /// A table's entries, and whether they have addends.
    fn entries(&mut self, table: &Elf::SectionHeader) -> (Vec<Crel>, bool) {
        let (endian, bytes) = (self.file.endian, self.file.contents(table));
        let is_mips64el = self.builder.image.arch == Arch::Mips64el;
        match table.sh_type(endian) {
            elf::SHT_RELA => (
                records::<Elf::Rela>(bytes)
                    .iter()
                    .map(|it| Crel::from_rela(it, endian, is_mips64el))
                    .collect(),
                true,
            ),
            elf::SHT_REL => {
                (records::<Elf::Rel>(bytes).iter().map(|it| Crel::from_rel(it, endian)).collect(), false)
            }
            _ => {
                let read = CrelIterator::new(bytes).and_then(|all| {
                    let has_addends = all.is_rela();
                    Ok((all.take(bytes.len()).collect::<object::Result<_>>()?, has_addends))
                });
                read.unwrap_or_else(|_| {
                    self.builder.warn(Warning::new("some relocations are damaged, and are not applied"));
                    (Vec::new(), false)
                })
            }
        }
    }

    fn read_relocations(&mut self, table: &Elf::SectionHeader) {
        let (arch, index) = (self.builder.image.arch, table.sh_info(self.file.endian) as usize);
        let Some(target) = self.file.sections.get(index) else { return };
        let (section, contents) = (self.first_section + index, self.file.contents(target));
        let Part { file_size, placement, .. } = self.input.sections[section];
        // Tables can overlap in the file, but a real file has fewer relocations than bytes.
        let most = MAX_RELOCATIONS.min(self.builder.bytes.len());
        if self.builder.is_full(self.input.listed_relocations, most, "relocations") {
            return;
        }
        let (mut entries, has_addends) = self.entries(table);
        entries.retain(|it| it.r_offset < file_size);
        self.input.listed_relocations += entries.len();
        for (number, entry) in entries.iter().enumerate() {
            let mut own = rows::rows(arch).iter().filter(|row| row.0.contains(&entry.r_type)).peekable();
            if own.peek().is_none() && placement != Placement::Nowhere && entry.r_type.0 != 0 {
                self.builder
                    .warn(Warning::new(format!("relocations of type {} are not applied", entry.r_type.0)));
            }
            let symbol = self.first_symbol + entry.r_sym as usize;
            let Some(is_local) = self.input.symbols.get(symbol).map(|it| !it.global) else { continue };
            for &(_, value, field) in own {
                let (addend, quirk) =
                    addend(arch, &entries[number..], has_addends, is_local, (contents, field));
                let offset = entry.r_offset;
                self.input.relocations.push(Relocation {
                    section,
                    offset,
                    symbol,
                    addend,
                    value,
                    field,
                    quirk,
                });
            }
        }
    }
}

/// That of the first of `rest`. On MIPS, a later relocation has the lower half of some.
fn addend(
    arch: Arch,
    rest: &[Crel],
    has_addends: bool,
    is_local: bool,
    (contents, field): (&[u8], Field),
) -> (i64, Quirk) {
    let (own, kind) = (&rest[0], rest[0].r_type);
    let stored = |entry: &Crel, field: Field| {
        let word = skip(contents, entry.r_offset + u64::from(field.skip)).get(..field.size.into());
        word.map_or(0, |word| field.read(arch.endian().number(word)))
    };
    let addend = if has_addends { own.r_addend } else { stored(own, field) };
    match arch {
        // This one says which table the caller's `r30` points to.
        Arch::PowerPc if kind == elf::R_PPC_PLTREL24 => (0, Quirk::None),
        Arch::Arm if [elf::R_ARM_THM_PC22, elf::R_ARM_THM_JUMP24, elf::R_ARM_THM_JUMP19].contains(&kind) => {
            (addend, Quirk::FromThumb)
        }
        // It has addends in both places.
        Arch::Sh4 | Arch::Sh4eb => (addend.wrapping_add(stored(own, field)), Quirk::None),
        _ if has_addends => (addend, Quirk::AddendInSlot),
        _ if arch.is_mips() && (kind == elf::R_MIPS_HI16 || (kind == elf::R_MIPS_GOT16 && is_local)) => {
            let is_lower = |it: &&Crel| it.r_type == elf::R_MIPS_LO16 && it.r_sym == own.r_sym;
            let lower = rest.iter().take(MIPS_PAIR_REACH).find(is_lower);
            ((addend << 16) + lower.map_or(0, |it| stored(it, fields::LOW16)), Quirk::UpperHalf)
        }
        _ => (addend, Quirk::None),
    }
}
