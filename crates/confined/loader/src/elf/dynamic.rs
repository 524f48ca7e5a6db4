//! The dynamic section: libraries, exports, and the way to the relocations.

use std::collections::{HashMap, HashSet};

use object::read::elf::{Dyn, GnuHashTable, HashTable};
use object::{Endianness, U16, elf};
use program::{Address, Export, Span};

use super::relocations::{self, Linker};
use super::symbols::Table;
use super::{File, Header};
use crate::builder::{Builder, MAX_LIBRARIES, MAX_SYMBOLS, prefix, records, skip};

const MAX_ENTRIES: usize = 65_536;

#[derive(Default)]
pub struct Summary {
    pub is_executable: bool,
    pub has_soname: bool,
}

pub struct Tags {
    entries: Vec<(elf::DynamicTag, u64)>,
    shift: u64,
}

impl Tags {
    /// Of several, the last one counts, as it does for the system's loader.
    pub fn get(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.entries.iter().rev().find(|entry| entry.0 == tag).map(|entry| entry.1)
    }

    pub fn address(&self, tag: elf::DynamicTag) -> Option<Address> {
        self.get(tag).map(|value| Address(value) + self.shift)
    }

    pub fn span(&self, start: elf::DynamicTag, size: elf::DynamicTag) -> Option<Span> {
        Some(Span::new(self.address(start)?, self.get(size)?))
    }

    fn bytes<'a>(&self, builder: &Builder<'a>, tag: elf::DynamicTag) -> &'a [u8] {
        self.address(tag).map_or(&[], |address| builder.at(address))
    }
}

pub fn read<'a, Elf: Header>(builder: &mut Builder<'a>, file: &File<'a, Elf>) -> Summary {
    let endian = file.endian;
    let Some(segment) = file.segment(elf::PT_DYNAMIC) else {
        relocations::read_static(builder, file);
        return Summary::default();
    };
    let all = records::<Elf::Dyn>(builder.at(file.span_of(builder, segment).start));
    let count = all.iter().take_while(|entry| entry.d_tag(endian) != elf::DT_NULL).count();
    let entries = builder.capped(&all[..count], MAX_ENTRIES, "dynamic entries");
    let entries = entries.iter().map(|entry| (entry.d_tag(endian), entry.d_val(endian).into())).collect();
    let tags = Tags { entries, shift: builder.shift };

    let strings = prefix(tags.bytes(builder, elf::DT_STRTAB), tags.get(elf::DT_STRSZ).unwrap_or(u64::MAX));
    builder.hints.metadata.extend(tags.span(elf::DT_STRTAB, elf::DT_STRSZ));
    for (_, offset) in tags.entries.iter().filter(|entry| entry.0 == elf::DT_NEEDED) {
        if !builder.is_full(builder.image.libraries.len(), MAX_LIBRARIES, "libraries") {
            let library = builder.name(skip(strings, *offset));
            builder.image.libraries.push(library);
        }
    }

    // Relocations index the table directly, so it is not cut to the counted length.
    let table = Table::<Elf> { endian, symbols: records(tags.bytes(builder, elf::DT_SYMTAB)), strings };
    let counted = &table.symbols[..symbol_count::<Elf>(builder, &tags, endian).min(table.symbols.len())];
    builder
        .hints
        .metadata
        .extend(tags.address(elf::DT_SYMTAB).map(|at| Span::new(at, size_of_val(counted) as u64)));
    let versions = records(tags.bytes(builder, elf::DT_VERSYM));
    let providers = version_providers(builder, &tags, endian, strings);
    let library = |index: usize| {
        let version: &U16<Endianness> = versions.get(index)?;
        providers.get(&(version.get(endian) & 0x7fff)).cloned()
    };
    relocations::read_dynamic(builder, &tags, &Linker { table: &table, library: &library });
    read_exports(builder, &table, counted);

    builder
        .hints
        .entries
        .extend([elf::DT_INIT, elf::DT_FINI].into_iter().filter_map(|tag| tags.address(tag)));
    let arrays = [
        (elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ, Some(program::Early::Initializer)),
        (elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ, Some(program::Early::Initializer)),
        (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ, None),
    ];
    for (start, size, early) in arrays {
        tags.span(start, size).into_iter().for_each(|span| builder.add_entry_table(span, early));
    }
    Summary {
        is_executable: tags.get(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0),
        has_soname: tags.get(elf::DT_SONAME).is_some(),
    }
}

fn read_exports<'a, Elf: Header>(builder: &mut Builder<'a>, table: &Table<'a, Elf>, symbols: &[Elf::Sym]) {
    let copies: HashSet<_> = builder.image.imports.iter().filter(|it| it.copied).map(|it| it.slot).collect();
    for symbol in builder.capped(symbols, MAX_SYMBOLS, "dynamic symbols") {
        let is_indirect = object::read::elf::Sym::st_type(symbol) == elf::STT_GNU_IFUNC;
        let Some(symbol) = table.definition(builder, symbol) else { continue };
        let thumb_bit = builder.image.arch.mode_bit();
        builder
            .image
            .linkage
            .indirect_exports
            .extend(is_indirect.then_some(Address(symbol.address.0 & !thumb_bit)));
        // A copy of a library's variable is defined here only on paper.
        if symbol.global && !copies.contains(&symbol.address) {
            let (name, address) = (symbol.name.clone(), symbol.address);
            builder.image.exports.push(Export { name, address, ordinal: None, forwarded_to: None });
        }
        builder.hints.symbols.push(symbol);
    }
}

/// Only the hash tables say how long the symbol table is.
fn symbol_count<Elf: Header>(builder: &Builder, tags: &Tags, endian: Endianness) -> usize {
    let gnu = GnuHashTable::<Elf>::parse(endian, tags.bytes(builder, elf::DT_GNU_HASH)).ok();
    let classic = || HashTable::<Elf>::parse(endian, tags.bytes(builder, elf::DT_HASH)).ok();
    let count = gnu.and_then(|table| table.symbol_table_length(endian));
    count.or_else(|| classic().map(|table| table.symbol_table_length())).unwrap_or(0) as usize
}

/// The library that each symbol version is wanted from.
fn version_providers<'a>(
    builder: &mut Builder<'a>,
    tags: &Tags,
    endian: Endianness,
    strings: &[u8],
) -> HashMap<u16, String> {
    let mut providers = HashMap::new();
    let mut rest = tags.bytes(builder, elf::DT_VERNEED);
    let mut budget = 0..MAX_LIBRARIES;
    while let Some(need) =
        records::<elf::Verneed<Endianness>>(rest).first().filter(|_| budget.next().is_some())
    {
        let library = builder.name(skip(strings, need.vn_file.get(endian)));
        let mut versions = skip(rest, need.vn_aux.get(endian));
        for _ in (0..need.vn_cnt.get(endian)).zip(&mut budget) {
            let Some(version) = records::<elf::Vernaux<Endianness>>(versions).first() else { break };
            providers.insert(version.vna_other.get(endian).0, library.clone());
            versions = skip(versions, version.vna_next.get(endian));
        }
        match need.vn_next.get(endian) {
            0 => break,
            next => rest = skip(rest, next),
        }
    }
    providers
}
