//! Reads a COFF object file for the linker.

use object::read::coff::{CoffHeader, Symbol, SymbolTable};
use object::{LittleEndian as LE, pe};
use program::{Arch, Format, Image, OpenOptions, Platform, Result, SymbolKind, Warning};

use super::{machines, symbols};
use crate::builder::{Builder, MAX_RELOCATIONS, MAX_SYMBOLS, records, skip};
use crate::link::fields::{
    self, ADR, BRANCH14, BRANCH19, BRANCH26, Field, QUAD, THUMB_BRANCH, THUMB_CONDITIONAL, THUMB_MOVE, Value,
    WORD,
};
use crate::link::{Home, Input, Named, Part, Placement, Quirk, Relocation};

/// Where an ordinary header has its processor and its count of sections, those of the other kinds have this.
const OTHER_HEADER: &[u8] = b"\0\0\xff\xff";
const IMPORT_PREFIX: &[u8] = b"__imp_";
/// Sections, labels, and the literals that are shown by their value.
const HIDDEN_PREFIXES: &[&str] = &[".", "$", "@feat", "@comp", "??_C@", "__real@", "__xmm@", "__ymm@"];
const UNLOADED: &[&str] =
    &[".pdata", ".xdata", ".eh_frame", ".sxdata", ".gfids", ".giats", ".gljmp", ".gehcont"];
const ENTRY_TABLES: &[&str] = &[".CRT$X", ".ctors", ".dtors"];

/// It has no magic number, so its tables must lie in the file.
pub fn is_one(bytes: &[u8]) -> bool {
    let Some(header) = records::<pe::ImageFileHeader>(bytes).first() else { return false };
    let tables = 20 + 40 * u64::from(header.number_of_sections.get(LE));
    let symbols = u64::from(header.pointer_to_symbol_table.get(LE));
    let end = symbols + 18 * u64::from(header.number_of_symbols.get(LE));
    let is_plain = machines::is_known(header.machine.get(LE))
        && header.size_of_optional_header.get(LE) == 0
        && (tables > 20 && tables <= symbols && end <= bytes.len() as u64);
    let other_machine = pe::Machine(u16::from_le_bytes([bytes[6], bytes[7]]));
    is_plain
        || (bytes.starts_with(OTHER_HEADER)
            && matches!(bytes[4..6], [0..=2, 0])
            && machines::is_known(other_machine))
}

fn damaged(error: object::Error) -> program::Error {
    crate::unsupported(format!("the COFF object is damaged: {error}"))
}

pub fn describe(bytes: &[u8], options: &OpenOptions) -> Result<Image> {
    let machine = match bytes.strip_prefix(OTHER_HEADER) {
        None => pe::ImageFileHeader::parse(bytes, &mut 0).map_err(damaged)?.machine.get(LE),
        Some([0, 0, ..]) => {
            return Err(crate::unsupported("it only names a DLL's function, and has no code"));
        }
        Some(_) => {
            let header = pe::AnonObjectHeaderBigobj::parse(bytes, &mut 0).map_err(|_| {
                crate::unsupported("the COFF object was compiled with `/GL`, so it has no machine code yet")
                    .hint("link it, and open the result")
            })?;
            header.machine.get(LE)
        }
    };
    let arch = options.arch.map_or_else(|| machines::arch(Format::Coff, machine), Ok)?;
    Ok(Image { fixed_address: false, ..Image::new(Format::Coff, arch, Platform::Windows) })
}

/// `offset` is where the object starts in the file.
pub fn read<'a>(builder: &mut Builder<'a>, input: &mut Input, bytes: &'a [u8], offset: u64) -> Result<()> {
    match bytes.starts_with(OTHER_HEADER) {
        true => read_as::<pe::AnonObjectHeaderBigobj>(builder, input, bytes, offset),
        false => read_as::<pe::ImageFileHeader>(builder, input, bytes, offset),
    }
    .map_err(damaged)
}

fn read_as<'a, Coff: CoffHeader>(
    builder: &mut Builder<'a>,
    input: &mut Input,
    bytes: &'a [u8],
    start: u64,
) -> object::Result<()> {
    let mut after_header = 0;
    let header = Coff::parse(bytes, &mut after_header)?;
    let (sections, symbols) = (header.sections(bytes, after_header)?, header.symbols(bytes)?);
    let (first_section, first_symbol) = (input.sections.len(), input.symbols.len());
    for section in sections.iter() {
        let name = builder.name(section.name(symbols.strings()).unwrap_or_default());
        input.sections.push(part(section, name, start));
    }
    let is_slot = read_symbols(builder, input, &symbols, first_section);
    for (section, header) in (first_section..).zip(sections.iter()) {
        let (entries, contents) =
            (header.coff_relocations(bytes)?, header.coff_data(bytes).unwrap_or_default());
        if builder.is_full(input.listed_relocations, MAX_RELOCATIONS.min(builder.bytes.len()), "relocations")
        {
            break;
        }
        input.listed_relocations += entries.len();
        for entry in entries {
            let (index, kind) = (entry.symbol_table_index.get(LE) as usize, entry.typ.get(LE));
            let offset =
                u64::from(entry.virtual_address.get(LE).wrapping_sub(header.virtual_address.get(LE)));
            let Some(is_slot) = is_slot.get(index).filter(|_| kind.0 != 0) else { continue };
            let rows = rows(builder.image.arch, kind, contents, offset);
            if rows.is_empty() && input.sections[section].placement != Placement::Nowhere {
                builder.warn(Warning::new(format!("relocations of type {} are not applied", kind.0)));
            }
            for (value, field, addend) in rows {
                let is_thumb = builder.image.arch == Arch::Arm && value == Value::Call;
                let quirk = if is_thumb { Quirk::FromThumb } else { Quirk::None };
                let value = match value {
                    Value::Absolute if *is_slot => Value::Slot,
                    Value::Relative if *is_slot => Value::SlotRelative,
                    Value::Page if *is_slot => Value::SlotPage,
                    _ => value,
                };
                let symbol = first_symbol + index;
                input.relocations.push(Relocation { section, offset, symbol, addend, value, field, quirk });
            }
        }
    }
    Ok(())
}

fn part(section: &pe::ImageSectionHeader, name: String, start: u64) -> Part {
    let has = |flag: pe::SectionFlags| section.characteristics.get(LE).0 & flag.0 != 0;
    let is_in = |list: &[&str]| list.iter().any(|it| name.starts_with(it));
    let is_dropped =
        [pe::IMAGE_SCN_LNK_INFO, pe::IMAGE_SCN_LNK_REMOVE, pe::IMAGE_SCN_MEM_DISCARDABLE].map(has);
    let (offset, file_size) = section.coff_file_range().unwrap_or_default();
    Part {
        offset: start + u64::from(offset),
        file_size: file_size.into(),
        size: section.size_of_raw_data.get(LE).into(),
        placement: match is_dropped.contains(&true) || is_in(UNLOADED) {
            true => Placement::Nowhere,
            false => Placement::Aligned(section.coff_alignment()),
        },
        permissions: super::permissions(section),
        is_entry_table: is_in(ENTRY_TABLES),
        name,
    }
}

/// Returns whether each symbol means the slot of an import, and not the import itself.
fn read_symbols<'a, Coff: CoffHeader>(
    builder: &mut Builder<'a>,
    input: &mut Input,
    table: &SymbolTable<'a, &'a [u8], Coff>,
    first_section: usize,
) -> Vec<bool> {
    let (first, arch, mut is_slot) = (input.symbols.len(), builder.image.arch, Vec::new());
    for (index, symbol) in table.iter() {
        if builder.is_full(input.symbols.len(), MAX_SYMBOLS, "symbols") {
            break;
        }
        // The records between symbols are numbered too.
        input.symbols.resize_with(first + index.0, || Named::hidden(Home::Absolute(0)));
        is_slot.resize(index.0, false);
        let class = symbol.storage_class();
        let is_weak = class == pe::IMAGE_SYM_CLASS_WEAK_EXTERNAL;
        // A weak symbol is defined by the one that it falls back on.
        let fallback = table.aux_weak_external(index).and_then(|it| table.symbol(it.default_symbol())).ok();
        let definition = fallback.filter(|it| is_weak && it.section().is_some()).unwrap_or(symbol);
        let section = definition.section().map(|it| first_section + it.0 - 1);
        let is_code = section.and_then(|it| input.sections.get(it)).is_some_and(|it| it.permissions.execute);
        let global = is_weak || class == pe::IMAGE_SYM_CLASS_EXTERNAL;
        let kind = match is_code {
            true if global || symbol.derived_type() == pe::IMAGE_SYM_DTYPE_FUNCTION => SymbolKind::Function,
            true => SymbolKind::Unknown,
            false => SymbolKind::Data,
        };
        let value = u64::from(definition.value());
        let home = match section {
            Some(it) => {
                Home::Section(it, value | u64::from(arch == Arch::Arm && kind == SymbolKind::Function))
            }
            None if !global => Home::Absolute(value),
            None if value > 0 => Home::Common,
            None => Home::Undefined,
        };
        let stated = symbol.name(table.strings()).unwrap_or_default();
        let imported = stated.strip_prefix(IMPORT_PREFIX).filter(|_| home == Home::Undefined);
        is_slot.push(imported.is_some());
        let name = builder.name(imported.unwrap_or(stated));
        let is_shown = !name.is_empty() && !HIDDEN_PREFIXES.iter().any(|it| name.starts_with(it));
        let size = if home == Home::Common { value } else { 0 };
        input.symbols.push(Named { name: symbols::plain(arch, name), home, size, kind, global, is_shown });
    }
    is_slot
}

/// What a relocation computes, where that goes, and the addend that its place holds.
fn rows(arch: Arch, kind: pe::RelocationType, contents: &[u8], offset: u64) -> Vec<(Value, Field, i64)> {
    let word = |field: Field| {
        let bytes = skip(contents, offset + u64::from(field.skip)).get(..field.size.into());
        bytes.map_or(0, |it| program::Endian::Little.number(it))
    };
    let row =
        |value, field: Field, more: i64| vec![(value, field, field.read(word(field)).wrapping_add(more))];
    let is_branch =
        matches!(contents.get(..offset as usize), Some([.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f]));
    let from_end =
        |more: u16| row(if is_branch { Value::Call } else { Value::Relative }, WORD, -4 - i64::from(more));
    match (arch, kind) {
        (Arch::X86_64, pe::IMAGE_REL_AMD64_ADDR64) | (Arch::AArch64, pe::IMAGE_REL_ARM64_ADDR64) => {
            row(Value::Absolute, QUAD, 0)
        }
        (Arch::X86_64, pe::IMAGE_REL_AMD64_ADDR32)
        | (Arch::X86, pe::IMAGE_REL_I386_DIR32)
        | (Arch::AArch64, pe::IMAGE_REL_ARM64_ADDR32)
        | (Arch::Arm, pe::IMAGE_REL_ARM_ADDR32) => row(Value::Absolute, WORD, 0),
        (Arch::X86_64, pe::IMAGE_REL_AMD64_ADDR32NB)
        | (Arch::X86, pe::IMAGE_REL_I386_DIR32NB)
        | (Arch::AArch64, pe::IMAGE_REL_ARM64_ADDR32NB)
        | (Arch::Arm, pe::IMAGE_REL_ARM_ADDR32NB) => row(Value::FromBase, WORD, 0),
        (Arch::X86_64, pe::IMAGE_REL_AMD64_SECREL)
        | (Arch::X86, pe::IMAGE_REL_I386_SECREL)
        | (Arch::AArch64, pe::IMAGE_REL_ARM64_SECREL)
        | (Arch::Arm, pe::IMAGE_REL_ARM_SECREL) => row(Value::InSection, WORD, 0),
        // Up to five bytes of the instruction may follow.
        (Arch::X86_64, pe::RelocationType(number @ 4..=9)) => from_end(number - pe::IMAGE_REL_AMD64_REL32.0),
        (Arch::X86, pe::IMAGE_REL_I386_REL32) => from_end(0),
        (Arch::AArch64, pe::IMAGE_REL_ARM64_REL32) | (Arch::Arm, pe::IMAGE_REL_ARM_REL32) => {
            row(Value::Relative, WORD, -4)
        }
        (Arch::AArch64, pe::IMAGE_REL_ARM64_BRANCH26) => row(Value::Call, BRANCH26, 0),
        (Arch::AArch64, pe::IMAGE_REL_ARM64_BRANCH19) => row(Value::Relative, BRANCH19, 0),
        (Arch::AArch64, pe::IMAGE_REL_ARM64_BRANCH14) => row(Value::Relative, BRANCH14, 0),
        (Arch::AArch64, pe::IMAGE_REL_ARM64_REL21) => row(Value::Relative, ADR, 0),
        // Its addend counts bytes, not pages.
        (Arch::AArch64, pe::IMAGE_REL_ARM64_PAGEBASE_REL21) => row(Value::Page, ADR.upper(12, false), 0),
        (Arch::AArch64, pe::IMAGE_REL_ARM64_PAGEOFFSET_12A | pe::IMAGE_REL_ARM64_PAGEOFFSET_12L) => {
            row(Value::Absolute, fields::page_offset(word(WORD)), 0)
        }
        (Arch::Arm, pe::IMAGE_REL_ARM_BRANCH24T | pe::IMAGE_REL_ARM_BLX23T) => {
            vec![(Value::Call, THUMB_BRANCH, -4)]
        }
        (Arch::Arm, pe::IMAGE_REL_ARM_BRANCH20T) => vec![(Value::Call, THUMB_CONDITIONAL, -4)],
        (Arch::Arm, pe::IMAGE_REL_ARM_MOV32T) => {
            let (lower, upper) = (THUMB_MOVE, THUMB_MOVE.upper(16, false).later(4));
            let addend = upper.read(word(upper)) << 16 | lower.read(word(lower)) & 0xffff;
            vec![(Value::Absolute, lower, addend), (Value::Absolute, upper, addend)]
        }
        _ => Vec::new(),
    }
}
