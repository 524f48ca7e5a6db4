//! ELF symbol tables, static and dynamic.

use object::read::elf::{SectionHeader, Sym};
use object::{Endianness, elf};
use program::{Symbol, SymbolKind};

use super::{File, Header};
use crate::builder::{Builder, MAX_SYMBOLS, records, skip};

const MIPS_COMPRESSED: u8 = 0x80;

pub struct Table<'a, Elf: Header> {
    pub endian: Endianness,
    pub symbols: &'a [Elf::Sym],
    pub strings: &'a [u8],
}

impl<'a, Elf: Header> Table<'a, Elf> {
    pub fn name(&self, builder: &mut Builder<'a>, symbol: &Elf::Sym) -> String {
        let mut name = builder.name(skip(self.strings, symbol.st_name(self.endian)));
        // A static table spells a versioned symbol `name@VERSION`.
        name.truncate(name.find('@').unwrap_or(name.len()));
        name
    }

    /// The symbol, if it names a place in the image.
    pub fn definition(&self, builder: &mut Builder<'a>, symbol: &Elf::Sym) -> Option<Symbol> {
        let endian = self.endian;
        let is_place = matches!(
            symbol.st_type(),
            elf::STT_NOTYPE | elf::STT_OBJECT | elf::STT_FUNC | elf::STT_GNU_IFUNC
        );
        // MIPS marks its compressed functions in a field of their own, and not always by an odd address.
        let arch = builder.image.arch;
        let is_compressed = arch.is_mips() && arch.has_modes() && symbol.st_other().0 & MIPS_COMPRESSED != 0;
        let address = builder.place(symbol.st_value(endian).into() | u64::from(is_compressed));
        if symbol.st_type() == elf::STT_TLS && !symbol.is_undefined(endian) {
            let name = self.name(builder, symbol);
            builder
                .image
                .linkage
                .thread_names
                .extend(is_telling(&name).then(|| (symbol.st_value(endian).into(), name)));
        }
        if !is_place
            || symbol.is_undefined(endian)
            || symbol.is_absolute(endian)
            || !builder.image.is_mapped(address)
        {
            return None;
        }
        let name = self.name(builder, symbol);
        let size = symbol.st_size(endian).into();
        is_telling(&name).then(|| Symbol {
            name,
            address,
            size,
            kind: kind(symbol),
            global: !symbol.is_local(),
        })
    }
}

/// `$a`, `$t`, `$d` and `$x` only mark where code and data begin, and `.L` starts a compiler's labels.
pub fn is_telling(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && !name.starts_with(".L")
}

pub fn kind(symbol: &impl Sym) -> SymbolKind {
    match symbol.st_type() {
        elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
        elf::STT_OBJECT | elf::STT_TLS => SymbolKind::Data,
        _ => SymbolKind::Unknown,
    }
}

pub fn read_static<'a, Elf: Header>(builder: &mut Builder<'a>, file: &File<'a, Elf>) {
    let Some(section) = file.sections_of(elf::SHT_SYMTAB).next() else { return };
    let symbols = builder.capped(records(file.contents(section)), MAX_SYMBOLS, "symbols");
    let strings = file.linked(section.sh_link(file.endian));
    let table = Table::<Elf> { endian: file.endian, symbols, strings };
    for symbol in symbols {
        let definition = table.definition(builder, symbol);
        builder.hints.symbols.extend(definition);
    }
}
