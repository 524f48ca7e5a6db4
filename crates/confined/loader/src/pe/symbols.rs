//! The COFF symbol table that GCC leaves in a PE, and the long section names that come with it.

use object::{LittleEndian as LE, pe};
use program::{Symbol, SymbolKind};

use super::{File, rva};
use crate::builder::{Builder, MAX_SYMBOLS, skip};

/// The string table follows the symbols.
fn strings<'a>(builder: &Builder<'a>, file: &File<'a>) -> &'a [u8] {
    let symbols = u64::from(file.header.number_of_symbols.get(LE)) * size_of::<pe::ImageSymbol>() as u64;
    builder.file_at(u64::from(file.header.pointer_to_symbol_table.get(LE)) + symbols)
}

/// Where the symbols and their names end in the file, or zero if there are none.
pub fn end<'a>(builder: &Builder<'a>, file: &File<'a>) -> u64 {
    let strings = strings(builder, file);
    let size = strings.first_chunk().filter(|_| file.header.pointer_to_symbol_table.get(LE) != 0);
    size.map_or(0, |size| (builder.bytes.len() - strings.len()) as u64 + u64::from(u32::from_le_bytes(*size)))
}

pub fn section_name<'a>(
    builder: &mut Builder<'a>,
    file: &File<'a>,
    section: &pe::ImageSectionHeader,
) -> String {
    match section.name_offset() {
        Ok(Some(offset)) if file.header.pointer_to_symbol_table.get(LE) != 0 => {
            builder.name(skip(strings(builder, file), offset))
        }
        _ => builder.name(&section.name),
    }
}

pub fn read<'a>(builder: &mut Builder<'a>, file: &File<'a>) {
    let start = file.header.pointer_to_symbol_table.get(LE);
    if start == 0 {
        return;
    }
    let all = builder.table(builder.file_at(start), file.header.number_of_symbols.get(LE).into(), "symbols");
    let mut symbols = builder.capped::<pe::ImageSymbol>(all, MAX_SYMBOLS, "symbols").iter();
    while let Some(symbol) = symbols.next() {
        symbols.by_ref().take(symbol.number_of_aux_symbols.into()).for_each(drop);
        let section = file.sections.get(usize::from(symbol.section_number.get(LE)).wrapping_sub(1));
        let global = symbol.storage_class == pe::IMAGE_SYM_CLASS_EXTERNAL;
        let Some(section) = section.filter(|_| global || symbol.storage_class == pe::IMAGE_SYM_CLASS_STATIC)
        else {
            continue;
        };
        let name = match symbol.name {
            [0, 0, 0, 0, offset @ ..] => {
                builder.name(skip(strings(builder, file), u32::from_le_bytes(offset)))
            }
            short => builder.name(&short),
        };
        let name = plain(builder.image.arch, name);
        // Sections of the object files that were linked in are listed too.
        if name.is_empty() || name.starts_with('.') {
            continue;
        }
        let is_function = symbol.typ.get(LE).0 >> 4 == pe::IMAGE_SYM_DTYPE_FUNCTION.0;
        let kind = if is_function { SymbolKind::Function } else { SymbolKind::Unknown };
        let address = rva(builder, section.virtual_address.get(LE)) + u64::from(symbol.value.get(LE));
        builder.hints.symbols.push(Symbol { name, address, size: 0, kind, global });
    }
}

/// 32-bit Windows puts an underscore before each C name, and the size of its arguments after.
pub fn plain(arch: program::Arch, name: String) -> String {
    match name.strip_prefix('_').filter(|_| arch == program::Arch::X86) {
        Some(plain) => plain.split('@').next().unwrap_or(plain).to_owned(),
        None => name,
    }
}
