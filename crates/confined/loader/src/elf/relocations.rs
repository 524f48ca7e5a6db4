//! The relocations that the dynamic linker would apply.

use object::read::elf::{Rela, RelrIterator, SectionHeader, Sym};
use object::{Endianness, elf};
use program::processor::{Processor, Relocations};
use program::{Address, Arch, Import, Span, ThreadSlot, Warning};

use super::dynamic::Tags;
use super::symbols::{self, Table};
use super::{File, Header, MIPS_TABLE_BIAS, packed};
use crate::builder::{Builder, MAX_IMPORTS, MAX_RELOCATIONS, prefix, records};

/// Android's tags for its tables. That of each one's size is the next.
const ANDROID_REL: i64 = 0x6000_000f;
const ANDROID_RELA: i64 = 0x6000_0011;
const ANDROID_RELR: i64 = 0x6fff_e000;

/// As the fields of [`Relocations`] describe them.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Relative,
    Absolute,
    Slot,
    Copy,
    Resolved,
}

fn effect_of(kind: u32, known: &Relocations) -> Option<Effect> {
    Some(match kind {
        0 => return None,
        _ if kind == known.relative => Effect::Relative,
        _ if known.absolute.contains(&kind) => Effect::Absolute,
        _ if known.slots.contains(&kind) => Effect::Slot,
        _ if kind == known.copy => Effect::Copy,
        _ if kind == known.resolved => Effect::Resolved,
        _ => return None,
    })
}

pub struct Linker<'l, 'a, Elf: Header> {
    pub table: &'l Table<'a, Elf>,
    /// The library that the symbol with this index comes from.
    pub library: &'l dyn Fn(usize) -> Option<String>,
}

pub fn read_dynamic<'a, Elf: Header>(builder: &mut Builder<'a>, tags: &Tags, linker: &Linker<'_, 'a, Elf>) {
    let plt_has_addends = tags.get(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
    let tables = [
        (tags.span(elf::DT_RELA, elf::DT_RELASZ), true),
        (tags.span(elf::DT_REL, elf::DT_RELSZ), false),
        (tags.span(elf::DT_JMPREL, elf::DT_PLTRELSZ), plt_has_addends),
    ];
    for (span, has_addends) in tables {
        match span {
            Some(span) if has_addends => {
                for relocation in table::<Elf::Rela>(builder, span) {
                    linker.apply(builder, relocation, true);
                }
            }
            Some(span) => {
                for relocation in table::<Elf::Rel>(builder, span) {
                    linker.apply(builder, &(*relocation).into(), false);
                }
            }
            None => {}
        }
    }
    match builder.image.arch {
        arch if arch.is_mips() => linker.fill_mips_table(builder, tags),
        Arch::X86 => builder.image.global_pointer = tags.address(elf::DT_PLTGOT),
        _ => {}
    }
    for (start, size, has_addends) in
        [(ANDROID_REL, ANDROID_REL + 1, false), (ANDROID_RELA, ANDROID_RELA + 1, true)]
    {
        if let Some(span) = tags.span(elf::DynamicTag(start), elf::DynamicTag(size)) {
            builder.hints.metadata.push(span);
            let is_whole = packed::read(prefix(builder.at(span.start), span.size()), MAX_RELOCATIONS, |it| {
                let (kind, symbol) = if Elf::is_type_64_sized() {
                    (it.info as u32, it.info >> 32)
                } else {
                    (it.info as u32 & 0xff, it.info >> 8 & 0xff_ffff)
                };
                let offset = it.offset & u64::MAX >> (64 - 8 * builder.image.arch.pointer_size());
                linker.relocate(
                    builder,
                    offset,
                    elf::RelocationType(kind),
                    symbol as usize,
                    has_addends.then_some(it.addend),
                );
            });
            if is_whole.is_none() {
                builder.warn(Warning::at(
                    span.start,
                    "the packed relocations are damaged, and some are not applied",
                ));
            }
        }
    }
    let android = || tags.span(elf::DynamicTag(ANDROID_RELR), elf::DynamicTag(ANDROID_RELR + 1));
    if let Some(span) = tags.span(elf::DT_RELR, elf::DT_RELRSZ).or_else(android) {
        let packed = RelrIterator::<Elf>::new(linker.table.endian, table(builder, span));
        for offset in packed.take(MAX_RELOCATIONS + 1) {
            let place = builder.place(offset);
            if let Some(stated) = builder.memory().pointer(place) {
                builder.patch_pointer(place, builder.place(stated.0));
            }
        }
    }
}

/// A static program applies its own relocations, to choose among versions of a function.
pub fn read_static<'a, Elf: Header>(builder: &mut Builder<'a>, file: &File<'a, Elf>) {
    let table = Table::<Elf> { endian: file.endian, symbols: &[], strings: &[] };
    let linker = Linker { table: &table, library: &|_| None };
    // Those that are not loaded are the linker's own, which it has applied.
    let is_loaded = |it: &&Elf::SectionHeader| it.sh_flags(file.endian).0 & elf::SHF_ALLOC.0 != 0;
    if let Some(section) = file.sections_of(elf::SHT_RELA).find(is_loaded) {
        for relocation in records::<Elf::Rela>(file.contents(section)) {
            linker.apply(builder, relocation, true);
        }
    }
    if let Some(section) = file.sections_of(elf::SHT_REL).find(is_loaded) {
        for relocation in records::<Elf::Rel>(file.contents(section)) {
            linker.apply(builder, &(*relocation).into(), false);
        }
    }
}

fn table<'a, T: object::Pod>(builder: &mut Builder<'a>, span: Span) -> &'a [T] {
    builder.hints.metadata.push(span);
    let all = builder.table(builder.at(span.start), span.size() / size_of::<T>() as u64, "relocations");
    builder.capped(all, MAX_RELOCATIONS, "relocations")
}

impl<'a, Elf: Header> Linker<'_, 'a, Elf> {
    fn apply(&self, builder: &mut Builder<'a>, relocation: &Elf::Rela, has_addend: bool) {
        let endian: Endianness = self.table.endian;
        // 64-bit MIPS packs three kinds into one, and the first decides.
        let (is_mips, is_mips64el) = (builder.image.arch.is_mips(), builder.image.arch == Arch::Mips64el);
        let kind = elf::RelocationType(
            relocation.r_type(endian, is_mips64el).0 & if is_mips { 0xff } else { u32::MAX },
        );
        let (index, addend) =
            (relocation.r_sym(endian, is_mips64el) as usize, relocation.r_addend(endian).into());
        self.relocate(builder, relocation.r_offset(endian).into(), kind, index, has_addend.then_some(addend));
    }

    fn relocate(
        &self,
        builder: &mut Builder<'a>,
        offset: u64,
        kind: elf::RelocationType,
        index: usize,
        addend: Option<i64>,
    ) {
        let (endian, place) = (self.table.endian, builder.place(offset));
        let word = Span::new(place, builder.image.arch.pointer_size().into());
        let known = &Processor::of(builder.image.arch).relocations;
        let effect = effect_of(kind.0, known);
        let addend = addend.unwrap_or_else(|| match effect {
            Some(Effect::Slot | Effect::Copy) => 0,
            _ => builder.memory().pointer(place).map_or(0, |stored| stored.0 as i64),
        });
        let symbol = self.table.symbols.get(index).filter(|_| index != 0);
        let Some(effect) = effect else {
            let kinds =
                [ThreadSlot::Module, ThreadSlot::Offset, ThreadSlot::FromPointer, ThreadSlot::Descriptor];
            let thread = known.thread.into_iter().zip(kinds).find(|it| it.0 == kind.0 && it.0 != 0);
            if let Some((_, kind)) = thread.filter(|_| symbol.is_none_or(|it| !it.is_undefined(endian))) {
                let offset = symbol.map_or(0, |it| it.st_value(endian).into());
                builder.image.linkage.thread_slots.push((place, kind, offset.wrapping_add_signed(addend)));
            }
            if thread.is_none() && kind.0 != 0 {
                builder.warn(Warning::new(format!("relocations of type {} are not applied", kind.0)));
            }
            return builder.filled_at_run_time.extend((kind.0 != 0).then_some(word));
        };
        if let Some(symbol) =
            symbol.filter(|it| it.st_type() == elf::STT_GNU_IFUNC && !it.is_undefined(endian))
        {
            let resolver = builder.place(symbol.st_value(endian));
            builder.image.linkage.indirect_slots.push((place, resolver));
        }
        match (effect, symbol) {
            (Effect::Resolved, _) => {
                let resolver = builder.place(addend as u64);
                builder.image.linkage.indirect_slots.push((place, resolver));
                builder.hints.entries.push(resolver);
                builder.filled_at_run_time.push(word);
            }
            (Effect::Relative, _) | (Effect::Absolute, None) => {
                builder.patch_pointer(place, builder.place(addend as u64))
            }
            (_, None) => {}
            (Effect::Copy, Some(symbol)) => {
                builder.filled_at_run_time.push(Span::new(place, symbol.st_size(endian).into()));
                self.import(builder, index, place, effect, 0);
            }
            (_, Some(symbol)) => {
                if effect == Effect::Slot {
                    builder.image.constant.push(word);
                }
                if symbol.is_undefined(endian) {
                    builder.filled_at_run_time.extend((addend != 0).then_some(word));
                    self.import(builder, index, place, effect, addend);
                } else {
                    builder.patch_pointer(place, builder.place(symbol.st_value(endian)).offset(addend));
                }
            }
        }
    }

    /// MIPS lists no relocations for its offset table: local addresses come first, then one entry for
    /// each of the last symbols.
    fn fill_mips_table(&self, builder: &mut Builder<'a>, tags: &Tags) {
        let Some(table) = tags.address(elf::DT_PLTGOT) else { return };
        let number = |tag| tags.get(tag).unwrap_or(0);
        let (locals, first) = (number(elf::DT_MIPS_LOCAL_GOTNO), number(elf::DT_MIPS_GOTSYM));
        let count = locals.saturating_add(number(elf::DT_MIPS_SYMTABNO).saturating_sub(first));
        let word = u64::from(builder.image.arch.pointer_size());
        let count = count.min(builder.at(table).len() as u64 / word);
        builder.image.global_pointer.get_or_insert(table + MIPS_TABLE_BIAS);
        builder.image.constant.push(Span::new(table, word * count));
        // The first two are the dynamic linker's own.
        for entry in 2..count {
            let (slot, index) =
                (table + word * entry, entry.checked_sub(locals).map(|it| first.saturating_add(it) as usize));
            match index.and_then(|index| Some((index, self.table.symbols.get(index)?))) {
                Some((index, symbol)) if symbol.is_undefined(self.table.endian) => {
                    self.import(builder, index, slot, Effect::Slot, 0)
                }
                _ => {
                    let stated = builder.memory().pointer(slot).unwrap_or_default();
                    builder.patch_pointer(slot, builder.place(stated.0));
                }
            }
        }
    }

    fn import(&self, builder: &mut Builder<'a>, index: usize, slot: Address, effect: Effect, addend: i64) {
        if builder.is_full(builder.image.imports.len(), MAX_IMPORTS, "imports") {
            return;
        }
        let symbol = &self.table.symbols[index];
        let (name, library) = (self.table.name(builder, symbol), (self.library)(index));
        let copied = effect == Effect::Copy;
        builder
            .image
            .linkage
            .weak_slots
            .extend((symbol.is_weak() && symbol.is_undefined(self.table.endian)).then_some(slot));
        builder.image.imports.push(Import {
            name,
            library,
            slot,
            copied,
            addend,
            kind: symbols::kind(symbol),
        });
    }
}
