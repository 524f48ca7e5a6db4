//! Reads a Mach-O object file for the linker.
//!
//! Its sections have addresses already, and what refers from one to another by distance is right as it stands.

use object::macho::{self, RelocationInfo};
use object::read::macho::{Nlist, Section, Segment};
use object::{LittleEndian as LE, U32};
use program::{Arch, Endian, Permissions, SymbolKind, Warning};

use super::{File, Header, INSTRUCTIONS, METADATA_SECTIONS, plain_name, symbols};
use crate::builder::{Builder, MAX_RELOCATIONS, MAX_SYMBOLS, prefix, records, skip};
use crate::link::fields::{
    self, ADR, ARM_BRANCH, ARM_MOVE, BRANCH26, BYTE, Field, HALF, QUAD, THUMB_BRANCH, THUMB_MOVE, Value, WORD,
};
use crate::link::{Home, Input, Named, Part, Placement, Quirk, Relocation};

struct Reader<'r, 'a, Mach: Header> {
    builder: &'r mut Builder<'a>,
    input: &'r mut Input,
    file: &'r File<'a>,
    cpu: macho::CpuType,
    sections: Vec<&'a Mach::Section>,
    first_section: usize,
    /// It stands for the object's address zero. The object's own symbols follow it.
    origin: usize,
}

/// `offset` is where the object starts in the file.
pub fn read<'a, Mach: Header>(
    builder: &mut Builder<'a>,
    input: &mut Input,
    (header, file): (&Mach, File<'a>),
    offset: u64,
) -> object::Result<()> {
    let segments = file.commands.iter().filter_map(|it| Mach::Segment::from_command(*it).ok().flatten());
    let sections =
        segments.flat_map(|(segment, rest)| segment.sections(LE, rest).unwrap_or_default()).collect();
    let (first_section, origin, cpu) = (input.sections.len(), input.symbols.len(), header.cputype(LE));
    let mut reader = Reader::<Mach> { builder, input, file: &file, cpu, sections, first_section, origin };
    reader.read_sections(offset);
    reader.read_symbols()?;
    (0..reader.sections.len()).try_for_each(|index| reader.read_relocations(index))
}

impl<'a, Mach: Header> Reader<'_, 'a, Mach> {
    fn read_sections(&mut self, start: u64) {
        for section in &self.sections {
            let name = self.builder.name(section.name());
            let is_loaded = !matches!(section.segment_name(), b"__DWARF" | b"__LD" | b"__LLVM")
                && !METADATA_SECTIONS.contains(&&*name);
            let kind = section.section_type(LE);
            let is_constant = section.segment_name() == b"__TEXT"
                || super::CONSTANT_SECTIONS.contains(&&*name)
                || kind == macho::S_NON_LAZY_SYMBOL_POINTERS;
            self.input.sections.push(Part {
                name,
                offset: start + u64::from(section.offset(LE)),
                file_size: section.file_size(LE).unwrap_or(0),
                size: section.size(LE).into(),
                placement: match is_loaded {
                    true => Placement::Stated { first: self.first_section, address: section.addr(LE).into() },
                    false => Placement::Nowhere,
                },
                permissions: Permissions {
                    write: !is_constant,
                    execute: section.flags(LE).0 & INSTRUCTIONS != 0,
                },
                is_entry_table: matches!(
                    kind,
                    macho::S_MOD_INIT_FUNC_POINTERS | macho::S_MOD_TERM_FUNC_POINTERS
                ),
            });
        }
    }

    fn read_symbols(&mut self) -> object::Result<()> {
        let first: u64 = self.sections.first().map_or(0, |it| it.addr(LE).into());
        self.input.symbols.push(Named::hidden(Home::Section(self.first_section, first.wrapping_neg())));
        let Some(command) = self.file.commands.iter().find_map(|it| it.symtab().ok()?) else { return Ok(()) };
        let table = command.symbols::<Mach, _>(LE, self.file.bytes)?;
        for symbol in self.builder.capped(table.symbols(), MAX_SYMBOLS.saturating_sub(self.origin), "symbols")
        {
            let (value, index) = (symbols::value(symbol), usize::from(symbol.n_sect()).wrapping_sub(1));
            let section = self.sections.get(index).filter(|_| symbol.is_definition());
            let home = match section {
                Some(it) => Home::Section(self.first_section + index, value.wrapping_sub(it.addr(LE).into())),
                None if symbol.is_common() => Home::Common,
                None if symbol.is_undefined() => Home::Undefined,
                None => Home::Absolute(value),
            };
            let stated = symbol.name(LE, table.strings()).unwrap_or_default();
            let is_shown = !matches!(stated, [] | [b'l' | b'L', ..] | [b'G', b'C', b'C', b'_', ..]);
            let is_code = section.is_some_and(|it| it.flags(LE).0 & INSTRUCTIONS != 0);
            self.input.symbols.push(Named {
                name: plain_name(self.builder, stated),
                home,
                size: if home == Home::Common { value } else { 0 },
                kind: if is_code { SymbolKind::Function } else { SymbolKind::Data },
                global: symbol.n_type().0 & macho::N_EXT.0 != 0,
                is_shown,
            });
        }
        Ok(())
    }

    /// Each pointer of such a section is to the symbol that a table names for it.
    fn read_indirect(&mut self, index: usize) {
        let section = self.sections[index];
        let Some(command) = self.file.commands.iter().find_map(|it| it.dysymtab().ok()?) else { return };
        let table = prefix(
            skip(self.file.bytes, command.indirectsymoff.get(LE)),
            4 * u64::from(command.nindirectsyms.get(LE)),
        );
        let own = records::<U32<LE>>(skip(table, 4 * u64::from(section.reserved1(LE))));
        let contents = self.contents(index);
        for (offset, number) in (0..contents.len() as u64).step_by(4).zip(own) {
            let (symbol, addend) = match number.get(LE) {
                number if number >> 30 == 0 => (self.origin + 1 + number as usize, 0),
                _ => (self.origin, WORD.read(Endian::Little.number(prefix(skip(contents, offset), 4_u8)))),
            };
            let (section, value, quirk) = (self.first_section + index, Value::Absolute, Quirk::None);
            self.input.listed_relocations += 1;
            self.input.relocations.push(Relocation {
                section,
                offset,
                symbol,
                addend,
                value,
                field: WORD,
                quirk,
            });
        }
    }

    fn contents(&self, index: usize) -> &'a [u8] {
        let section = self.sections[index];
        prefix(skip(self.file.bytes, section.offset(LE)), section.file_size(LE).unwrap_or(0))
    }

    fn read_relocations(&mut self, index: usize) -> object::Result<()> {
        let (section, arch) = (self.sections[index], self.builder.image.arch);
        let most = MAX_RELOCATIONS.min(self.builder.bytes.len());
        if self.builder.is_full(self.input.listed_relocations, most, "relocations") {
            return Ok(());
        }
        if section.section_type(LE) == macho::S_NON_LAZY_SYMBOL_POINTERS && arch.pointer_size() == 4 {
            self.read_indirect(index);
        }
        let entries =
            Vec::from_iter(section.relocations(LE, self.file.bytes)?.iter().map(|it| info(it, self.cpu)));
        self.input.listed_relocations += entries.len();
        for (number, own) in entries.iter().enumerate() {
            let place = Place {
                own,
                before: number
                    .checked_sub(1)
                    .map(|it| &entries[it])
                    .filter(|it| it.r_address == own.r_address),
                after: entries.get(number + 1),
                bytes: skip(self.contents(index), own.r_address),
                address: section.addr(LE).into().wrapping_add(own.r_address.into()) as i64,
            };
            let Some((value, field, addend)) = place.row(arch) else {
                let message = format!("relocations of type {} are not applied", own.r_type.0);
                self.builder.warn(Warning::new(message));
                continue;
            };
            let is_thumb = arch == Arch::Arm && own.r_type == macho::ARM_THUMB_RELOC_BR22;
            self.input.relocations.push(Relocation {
                section: self.first_section + index,
                offset: own.r_address.into(),
                symbol: if own.r_extern { self.origin + 1 + own.r_symbolnum as usize } else { self.origin },
                addend,
                value: if own.r_pcrel && !own.r_extern { Value::Nothing } else { value },
                field,
                quirk: if is_thumb { Quirk::FromThumb } else { Quirk::None },
            });
        }
        Ok(())
    }
}

/// A scattered relocation names its target by an address in the object, as one that is not external does.
fn info(entry: &macho::Relocation<LE>, cpu: macho::CpuType) -> RelocationInfo {
    if !entry.r_scattered(LE, cpu) {
        return entry.info(LE);
    }
    let macho::ScatteredRelocationInfo { r_address, r_type, r_length, r_pcrel, .. } =
        entry.scattered_info(LE);
    RelocationInfo { r_address, r_symbolnum: 0, r_pcrel, r_length, r_extern: false, r_type }
}

/// A relocation with its neighbours, which can belong to it.
struct Place<'p> {
    own: &'p RelocationInfo,
    before: Option<&'p RelocationInfo>,
    after: Option<&'p RelocationInfo>,
    bytes: &'p [u8],
    /// As the object states it.
    address: i64,
}

impl Place<'_> {
    fn word(&self, field: Field) -> u64 {
        Endian::Little.number(prefix(self.bytes, field.size))
    }

    /// What it computes, where that goes, and its addend.
    fn row(&self, arch: Arch) -> Option<(Value, Field, i64)> {
        let whole = [BYTE, HALF, WORD, QUAD][usize::from(self.own.r_length)];
        let stored =
            |value, field: Field, more: i64| (value, field, field.read(self.word(field)).wrapping_add(more));
        let before = |kind| self.before.filter(|it| it.r_type == kind);
        // AArch64's instructions hold no addend. It is in a relocation of its own, with 24 bits.
        let given =
            before(macho::ARM64_RELOC_ADDEND).map_or(0, |it| i64::from((it.r_symbolnum << 8) as i32 >> 8));
        let subtracts =
            if arch == Arch::X86_64 { macho::X86_64_RELOC_SUBTRACTOR } else { macho::ARM64_RELOC_SUBTRACTOR };
        let nothing = (Value::Nothing, whole, 0);
        Some(match (arch, self.own.r_type) {
            (Arch::X86_64 | Arch::AArch64, kind) if kind == subtracts => (Value::Subtract, whole, 0),
            (Arch::X86_64 | Arch::AArch64, macho::X86_64_RELOC_UNSIGNED) if before(subtracts).is_some() => {
                (Value::Add, whole, 0)
            }
            // These count from the place's own address, with the distance to it already taken off.
            (Arch::X86, macho::GENERIC_RELOC_VANILLA) if self.own.r_pcrel => {
                stored(Value::Call, whole, self.address)
            }
            (Arch::Arm, macho::ARM_RELOC_BR24) => stored(Value::Call, ARM_BRANCH, self.address),
            (Arch::Arm, macho::ARM_THUMB_RELOC_BR22) => {
                let is_exchange = self.word(WORD) >> 16 & 0xd000 == 0xc000;
                stored(Value::Call, THUMB_BRANCH, if is_exchange { self.address & !3 } else { self.address })
            }
            (_, macho::GENERIC_RELOC_VANILLA) => stored(Value::Absolute, whole, 0),
            (Arch::X86_64, macho::X86_64_RELOC_BRANCH) => stored(Value::Call, whole, -4),
            (
                Arch::X86_64,
                macho::X86_64_RELOC_GOT_LOAD | macho::X86_64_RELOC_GOT | macho::X86_64_RELOC_TLV,
            ) => stored(Value::SlotRelative, whole, -4),
            (Arch::X86_64, macho::RelocationType(1 | 6..=8)) => stored(Value::Relative, whole, -4),
            (Arch::AArch64, macho::ARM64_RELOC_ADDEND) => nothing,
            (Arch::AArch64, macho::ARM64_RELOC_BRANCH26) => (Value::Call, BRANCH26, given),
            (Arch::AArch64, macho::ARM64_RELOC_PAGE21) => (Value::Page, ADR.upper(12, false), given),
            (Arch::AArch64, macho::ARM64_RELOC_PAGEOFF12) => {
                (Value::Absolute, fields::page_offset(self.word(WORD)), given)
            }
            (Arch::AArch64, macho::ARM64_RELOC_GOT_LOAD_PAGE21 | macho::ARM64_RELOC_TLVP_LOAD_PAGE21) => {
                (Value::SlotPage, ADR.upper(12, false), 0)
            }
            (
                Arch::AArch64,
                macho::ARM64_RELOC_GOT_LOAD_PAGEOFF12 | macho::ARM64_RELOC_TLVP_LOAD_PAGEOFF12,
            ) => (Value::Slot, fields::page_offset(self.word(WORD)), 0),
            (Arch::AArch64, macho::ARM64_RELOC_POINTER_TO_GOT) => {
                (if self.own.r_pcrel { Value::SlotRelative } else { Value::Slot }, whole, 0)
            }
            // The upper half says how it is to be signed.
            (Arch::AArch64, macho::ARM64_RELOC_AUTHENTICATED_POINTER) => {
                (Value::Absolute, QUAD, WORD.read(self.word(WORD)))
            }
            // The length says which half and which mode, and the pair that follows has the other half.
            (Arch::Arm, macho::ARM_RELOC_HALF) => {
                let field = if self.own.r_length & 2 == 0 { ARM_MOVE } else { THUMB_MOVE };
                let (own, other) =
                    (field.read(self.word(field)) & 0xffff, i64::from(self.after?.r_address & 0xffff));
                match self.own.r_length & 1 {
                    0 => (Value::Absolute, field, other << 16 | own),
                    _ => (Value::Absolute, field.upper(16, false), own << 16 | other),
                }
            }
            // Differences within the object, and the pairs that go with them.
            (Arch::X86, macho::RelocationType(1 | 2 | 4)) | (Arch::Arm, macho::RelocationType(1..=3 | 9)) => {
                nothing
            }
            _ => return None,
        })
    }
}
