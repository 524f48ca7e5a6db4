//! Links an object file or a kernel module on its own. Each undefined function gets a stub and a
//! slot, as a library's would, and each undefined variable some room.
//!
//! The code comes first, so that addresses in `.text` are those that `nm` prints.

use std::collections::{HashMap, HashSet};

use object::elf;
use object::read::elf::{Rela, SectionHeader, Sym};
use program::{
    Address, Arch, Endian, Export, FileKind, FileOffset, Import, Permissions, Section, Span, Symbol,
    SymbolKind, Warning,
};

use super::fields::{self, Field, Value};
use super::symbols::{self, Table};
use super::{File, Header, METADATA, MIPS_TABLE_BIAS, stubs};
use crate::builder::{Builder, MAX_IMPORTS, MAX_RELOCATIONS, MAX_SYMBOLS, records};

/// Data starts at a multiple of this, so that its addresses do not look like small numbers.
const DATA_ALIGNMENT: u64 = 0x10_0000;
/// The room for an undefined variable's fields.
const VARIABLE_SIZE: u64 = 0x1000;
/// Symbols that mean the offset table.
const TABLE_NAMES: &[&str] = &["_GLOBAL_OFFSET_TABLE_", "__gnu_local_gp", "_gp_disp"];

struct Relocation {
    kind: elf::RelocationType,
    symbol: usize,
    /// `None` if the place itself holds it.
    addend: Option<i64>,
    offset: usize,
    /// `None` in a section that is not loaded, such as debug information.
    place: Option<Address>,
}

/// Addresses that are handed out in turn, and the bytes behind them.
#[derive(Default)]
struct Area {
    start: Address,
    bytes: Vec<u8>,
}

struct Linker<'l, 'a, Elf: Header> {
    builder: &'l mut Builder<'a>,
    table: Table<'a, Elf>,
    bytes: Vec<u8>,
    /// Where each section is, if it is loaded.
    sections: Vec<Option<Address>>,
    called: HashSet<usize>,
    slots: Area,
    stubs: Area,
    variables: Span,
    /// Slots by the import's symbol or else the address in them; stubs by their slot and mode.
    slot_of: HashMap<Result<u64, usize>, Address>,
    stub_of: HashMap<(Address, bool), Address>,
    variable_of: HashMap<usize, Address>,
    /// What was computed at each place.
    computed: HashMap<u64, u64>,
}

pub fn link<'a, Elf: Header>(builder: &mut Builder<'a>, file: &File<'a, Elf>) {
    let symbols = file.sections_of(elf::SHT_SYMTAB).next();
    let table = Table::<Elf> {
        endian: file.endian,
        symbols: builder.capped(
            symbols.map_or(&[], |it| records(file.contents(builder, it))),
            MAX_SYMBOLS,
            "symbols",
        ),
        strings: symbols.map_or(&[], |it| file.linked(builder, it.sh_link(file.endian))),
    };
    let (sections, end) = place_sections(builder, file);
    let relocations = read_relocations(builder, file, &sections);
    let rows = fields::rows(builder.image.arch);
    let is_call = |it: &&Relocation| {
        rows.iter().any(|row| row.0.contains(&it.kind) && matches!(row.1, Value::Call | Value::CallAbsolute))
    };
    let room = (2 * stubs::SIZE * relocations.len().min(table.symbols.len()) as u64)
        .max(8 * relocations.len() as u64);
    let area = |number: u64| Address((end + number * (room + 0x1000)).0 & !0xfff) + 0x1000;
    let mut linker = Linker {
        bytes: builder.bytes.to_vec(),
        called: relocations.iter().filter(is_call).map(|it| it.symbol).collect(),
        stubs: Area { start: area(0), bytes: Vec::new() },
        slots: Area { start: area(1), bytes: Vec::new() },
        variables: Span::new(area(2), 0),
        slot_of: HashMap::new(),
        stub_of: HashMap::new(),
        variable_of: HashMap::new(),
        computed: HashMap::new(),
        builder,
        table,
        sections,
    };
    linker.define_symbols();
    for is_late in [false, true] {
        for (index, relocation) in relocations.iter().enumerate() {
            let mut own = rows.iter().filter(|row| row.0.contains(&relocation.kind)).peekable();
            if own.peek().is_none() && relocation.place.is_some() && relocation.kind.0 != 0 {
                let message = format!("relocations of type {} are not applied", relocation.kind.0);
                linker.builder.warn(Warning::new(message));
            }
            for (_, value, field) in own.filter(|row| (row.1 == Value::SameAs) == is_late) {
                linker.apply(&relocations[index..], *value, field);
            }
        }
    }
    linker.finish();
}

/// Returns each section's address, and the end of the last.
fn place_sections<'a, Elf: Header>(
    builder: &mut Builder<'a>,
    file: &File<'a, Elf>,
) -> (Vec<Option<Address>>, Address) {
    let (endian, mut next) = (file.endian, 0_u64);
    let mut addresses = vec![None; file.sections.len()];
    for execute in [true, false] {
        for (section, address) in file.sections.iter().zip(&mut addresses) {
            let has = |flag: elf::SectionFlags| section.sh_flags(endian).0 & flag.0 != 0;
            let name = builder.name(file.name_of(builder, section));
            if !has(elf::SHF_ALLOC) || has(elf::SHF_EXECINSTR) != execute || METADATA.contains(&name.as_str())
            {
                continue;
            }
            let alignment = section.sh_addralign(endian).into().clamp(1, 0x1000);
            let span = Span::new(
                builder.place(next.next_multiple_of(alignment)),
                section.sh_size(endian).into().min(1 << 30),
            );
            (*address, next) = (Some(span.start), (span.end - builder.image.base) & u64::from(u32::MAX));
            let write = has(elf::SHF_WRITE) && !name.starts_with(".data.rel.ro") && name != ".got2";
            let (offset, size) = section.file_range(endian).unwrap_or_default();
            builder.map(span, FileOffset(offset), size, Permissions { write, execute });
            if matches!(section.sh_type(endian), elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY) {
                builder.hints.entry_tables.push(span);
            }
            builder.image.sections.extend((span.size() > 0).then_some(Section {
                name,
                span,
                permissions: Permissions { write, execute },
            }));
        }
        next = if execute { (next + 1).next_multiple_of(DATA_ALIGNMENT) } else { next };
    }
    (addresses, builder.place(next))
}

fn read_relocations<'a, Elf: Header>(
    builder: &mut Builder<'a>,
    file: &File<'a, Elf>,
    addresses: &[Option<Address>],
) -> Vec<Relocation> {
    let (endian, mut all) = (file.endian, Vec::new());
    for section in file.sections_of(elf::SHT_RELA).chain(file.sections_of(elf::SHT_REL)) {
        let index = section.sh_info(endian) as usize;
        let is_plain = |it: &&Elf::SectionHeader| {
            it.sh_flags(endian).0 & elf::SHF_COMPRESSED.0 == 0
                && !file.name_of(builder, it).starts_with(b".zdebug_")
        };
        let Some((start, size)) =
            file.sections.get(index).filter(is_plain).and_then(|it| it.file_range(endian))
        else {
            continue;
        };
        let (bytes, has_addends) =
            (file.contents(builder, section), section.sh_type(endian) == elf::SHT_RELA);
        let entries: Vec<Elf::Rela> = if has_addends {
            records(bytes).to_vec()
        } else {
            records::<Elf::Rel>(bytes).iter().map(|it| (*it).into()).collect()
        };
        // Tables can overlap in the file, but a real file has fewer relocations than bytes.
        if builder.is_full(all.len() + entries.len(), MAX_RELOCATIONS.min(builder.bytes.len()), "relocations")
        {
            break;
        }
        all.extend(entries.iter().filter(|entry| entry.r_offset(endian).into() < size).map(|entry| {
            Relocation {
                kind: entry.r_type(endian, false),
                symbol: entry.r_sym(endian, false) as usize,
                addend: has_addends.then(|| entry.r_addend(endian).into()),
                offset: start.saturating_add(entry.r_offset(endian).into()).min(builder.bytes.len() as u64)
                    as usize,
                place: addresses[index].map(|address| address + entry.r_offset(endian).into()),
            }
        }));
    }
    all
}

impl<Elf: Header> Linker<'_, '_, Elf> {
    fn arch(&self) -> Arch {
        self.builder.image.arch
    }

    /// What offsets into the table count from.
    fn table_base(&self) -> u64 {
        (self.slots.start
            + if matches!(self.arch(), Arch::Mips | Arch::Mipsel) { MIPS_TABLE_BIAS } else { 0 })
        .0
    }

    fn name(&mut self, symbol: usize) -> String {
        self.table.symbols.get(symbol).map(|symbol| self.table.name(self.builder, symbol)).unwrap_or_default()
    }

    fn define_symbols(&mut self) {
        for (index, entry) in self.table.symbols.iter().enumerate() {
            let (size, is_common) =
                (entry.st_size(self.table.endian).into(), entry.is_common(self.table.endian));
            let address = if is_common { Some(self.variable(index, size).0) } else { self.defined(index) };
            let is_placed = |it: &Address| {
                is_common
                    || (entry.st_type() != elf::STT_FILE
                        && self.builder.image.is_mapped(*it)
                        && self.section_of(entry).is_some())
            };
            let Some(address) = address.map(Address).filter(is_placed) else { continue };
            let (name, global) = (self.name(index), !entry.is_local());
            if symbols::is_telling(&name) {
                let export = Export { name: name.clone(), address, ordinal: None, forwarded_to: None };
                self.builder.image.exports.extend(global.then_some(export));
                self.builder.hints.symbols.push(Symbol {
                    name,
                    address,
                    size,
                    kind: symbols::kind(entry),
                    global,
                });
            }
        }
    }

    fn section_of(&self, symbol: &Elf::Sym) -> Option<Address> {
        *self.sections.get(usize::from(symbol.st_shndx(self.table.endian).0))?
    }

    /// The symbol's address, unless another file must define it.
    fn defined(&self, index: usize) -> Option<u64> {
        let Some(symbol) = self.table.symbols.get(index).filter(|_| index != 0) else { return Some(0) };
        match self.table.endian {
            endian if symbol.is_common(endian) => self.variable_of.get(&index).map(|address| address.0),
            endian if symbol.is_undefined(endian) => None,
            endian => Some((self.section_of(symbol).unwrap_or_default() + symbol.st_value(endian).into()).0),
        }
    }

    fn variable(&mut self, symbol: usize, size: u64) -> Address {
        *self.variable_of.entry(symbol).or_insert_with(|| {
            let start = self.variables.end;
            self.variables.end = start + size.clamp(1, 1 << 30).next_multiple_of(16);
            start
        })
    }

    fn import(&mut self, symbol: usize, slot: Address, copied: bool) {
        if !self.builder.is_full(self.builder.image.imports.len(), MAX_IMPORTS, "imports") {
            let kind = if self.called.contains(&symbol) { SymbolKind::Function } else { SymbolKind::Unknown };
            let name = self.name(symbol);
            self.builder.image.imports.push(Import { name, library: None, slot, copied, addend: 0, kind });
        }
    }

    /// The slot that holds an address, or that of an undefined symbol.
    fn slot(&mut self, content: Result<u64, usize>) -> Address {
        if let Some(slot) = self.slot_of.get(&content) {
            return *slot;
        }
        let slot = self.slots.start + self.slots.bytes.len() as u64;
        self.slots
            .bytes
            .resize(self.slots.bytes.len() + usize::from(self.builder.image.arch.pointer_size()), 0);
        match content {
            Ok(address) => self.builder.patch_pointer(slot, Address(address)),
            Err(symbol) => self.import(symbol, slot, false),
        }
        *self.slot_of.entry(content).or_insert(slot)
    }

    /// Code in the caller's mode that jumps through a slot.
    fn stub(&mut self, slot: Address, thumb: bool) -> u64 {
        let (arch, stubs) = (self.arch(), &mut self.stubs);
        let stub = self.stub_of.entry((slot, thumb)).or_insert_with(|| {
            let at = stubs.start + stubs.bytes.len() as u64;
            let code = stubs::jump_through(arch, thumb, at.0, slot.0);
            stubs.bytes.extend(&code);
            stubs.bytes.resize(stubs.bytes.len().next_multiple_of(stubs::SIZE as usize), 0);
            if code.is_empty() { slot } else { at }
        });
        stub.0 | u64::from(thumb)
    }

    fn address(&mut self, relocation: &Relocation, value: Value) -> u64 {
        let symbol = relocation.symbol;
        let from_thumb = self.arch() == Arch::Arm
            && [elf::R_ARM_THM_PC22, elf::R_ARM_THM_JUMP24, elf::R_ARM_THM_JUMP19].contains(&relocation.kind);
        let is_function = self.table.symbols.get(symbol).is_some_and(|it| it.st_type() == elf::STT_FUNC);
        match self.defined(symbol) {
            // A branch cannot change between ARM and Thumb.
            Some(address)
                if self.arch() == Arch::Arm
                    && value == Value::Call
                    && is_function
                    && (address & 1 == 1) != from_thumb =>
            {
                let slot = self.slot(Ok(address));
                self.stub(slot, from_thumb)
            }
            Some(address) => address,
            None if self.called.contains(&symbol) => {
                let slot = self.slot(Err(symbol));
                self.stub(slot, from_thumb)
            }
            None if self.variable_of.contains_key(&symbol) => self.variable_of[&symbol].0,
            None if TABLE_NAMES.contains(&self.name(symbol).as_str()) => self.table_base(),
            None => {
                let address = self.variable(symbol, VARIABLE_SIZE);
                self.import(symbol, address, true);
                address.0
            }
        }
    }

    fn word(&self, offset: usize, size: u8) -> Option<u64> {
        Some(self.arch().endian().number(self.bytes.get(offset..)?.get(..size.into())?))
    }

    /// The addend of the first of `rest`. On MIPS, a later relocation has the lower half of some.
    fn addend(&self, rest: &[Relocation], field: &Field, word: u64) -> (i64, bool) {
        let own = &rest[0];
        let is_local = self.table.symbols.get(own.symbol).is_some_and(|symbol| symbol.is_local());
        let is_upper = own.kind == elf::R_MIPS_HI16 || (own.kind == elf::R_MIPS_GOT16 && is_local);
        match (own.addend, self.arch()) {
            // This one says which table the caller's `r30` points to.
            (_, Arch::PowerPc) if own.kind == elf::R_PPC_PLTREL24 => (0, false),
            (Some(addend), _) => (addend, false),
            (None, Arch::Mips | Arch::Mipsel) if is_upper => {
                let lower =
                    rest.iter().take(64).find(|it| it.kind == elf::R_MIPS_LO16 && it.symbol == own.symbol);
                let lower =
                    lower.and_then(|it| self.word(it.offset, 4)).map_or(0, |word| fields::LOW16.read(word));
                ((field.read(word) << 16) + lower, true)
            }
            (None, _) => (field.read(word), false),
        }
    }

    /// Applies one row to the first of `rest`.
    fn apply(&mut self, rest: &[Relocation], value: Value, field: &Field) {
        let (own, offset) = (&rest[0], rest[0].offset + usize::from(field.skip));
        let is_wanted =
            value != Value::Nothing && (own.place.is_some() || self.defined(own.symbol).is_some());
        let Some(word) = self.word(offset, field.size).filter(|_| is_wanted) else { return };
        if value == Value::Call
            && matches!(self.arch(), Arch::X86 | Arch::X86_64)
            && offset > 0
            && self.defined(own.symbol).is_none()
        {
            let name = self.name(own.symbol);
            if let Some(code) = stubs::in_place_of(self.bytes[offset - 1], &name) {
                return self.bytes[offset - 1..offset + 4].copy_from_slice(&code);
            }
        }
        let (addend, is_page) = self.addend(rest, field, word);
        let result = self.compute(own, value, addend, is_page, field.read(word) as u64);
        if let Some(place) = own.place {
            self.computed.insert(place.0, result);
            let is_code =
                self.builder.image.segment(place).is_some_and(|segment| segment.permissions.execute);
            self.builder.image.fixed_address |=
                is_code && value == Value::Absolute && (field.is_whole() || field.shift > 0);
            if value == Value::Absolute && field.is_whole() && field.size == self.arch().pointer_size() {
                self.builder.hints.pointers.push(place);
            }
        }
        let (word, size) = (field.write(word, result), usize::from(field.size));
        let bytes = if self.arch().endian() == Endian::Little {
            word.to_le_bytes()
        } else {
            (word << (64 - 8 * size)).to_be_bytes()
        };
        self.bytes[offset..offset + size].copy_from_slice(&bytes[..size]);
    }

    fn compute(&mut self, own: &Relocation, value: Value, addend: i64, is_page: bool, old: u64) -> u64 {
        let (place, table) = (own.place.unwrap_or_default().0, self.table_base());
        let target = match (value, self.defined(own.symbol)) {
            (Value::TableRelative, _) => table.wrapping_add_signed(addend),
            (Value::SlotInTable, Some(address)) if is_page => {
                self.slot(Ok(address.wrapping_add_signed(addend + 0x8000) & !0xffff)).0
            }
            // Where the addend does not make up for the instruction's length, it belongs in the slot.
            (Value::Slot | Value::SlotPage | Value::SlotInTable, Some(address)) if own.addend.is_some() => {
                self.slot(Ok(address.wrapping_add_signed(addend))).0
            }
            (Value::Slot | Value::SlotPage | Value::SlotInTable | Value::SlotRelative, address) => {
                self.slot(address.ok_or(own.symbol)).offset(addend).0
            }
            _ => self.address(own, value).wrapping_add_signed(addend),
        };
        match value {
            // This MIPS symbol is the table's distance from the first of two instructions.
            Value::Absolute if self.defined(own.symbol).is_none() && self.name(own.symbol) == "_gp_disp" => {
                target.wrapping_sub(place).wrapping_add(if is_page { 0 } else { 4 })
            }
            Value::Absolute | Value::CallAbsolute | Value::Slot | Value::Nothing => target,
            Value::Relative | Value::Call | Value::SlotRelative | Value::TableRelative => {
                target.wrapping_sub(place)
            }
            Value::Page | Value::SlotPage => (target & !0xfff).wrapping_sub(place & !0xfff),
            Value::SlotInTable | Value::FromTable => target.wrapping_sub(table),
            Value::SameAs => self.computed.get(&target).copied().unwrap_or(0),
            Value::Add => old.wrapping_add(target),
            Value::Subtract => old.wrapping_sub(target),
        }
    }

    fn finish(self) {
        let table = Address(self.table_base());
        let Self { builder, mut bytes, stubs, mut slots, variables, stub_of, slot_of, .. } = self;
        let imported: HashSet<_> =
            slot_of.iter().filter(|(content, _)| content.is_err()).map(|it| it.1).collect();
        let made = stub_of.into_iter().map(|((slot, _), stub)| (stub, slot));
        builder.hints.stubs.extend(made.filter(|(stub, slot)| stub != slot && imported.contains(slot)));
        // Code may count from the table even if it has no slot.
        slots.bytes.resize(slots.bytes.len().max(8), 0);
        let mut parts = vec![(".extern", variables, 0, 0, Permissions { write: true, execute: false })];
        for (name, area, execute) in [(".plt", stubs, true), (".got", slots, false)] {
            let size = area.bytes.len() as u64;
            parts.push((
                name,
                Span::new(area.start, size),
                bytes.len(),
                size,
                Permissions { write: false, execute },
            ));
            bytes.extend(area.bytes);
        }
        builder.rewritten = Some(bytes);
        for (name, span, offset, size, permissions) in parts.into_iter().filter(|part| part.1.size() > 0) {
            builder.map(span, FileOffset(offset as u64), size, permissions);
            builder.image.sections.push(Section { name: name.into(), span, permissions });
        }
        let image = &mut builder.image;
        image.sections.sort_by_key(|section| section.span);
        image.global_pointer = matches!(image.arch, Arch::X86 | Arch::Mips | Arch::Mipsel).then_some(table);
        let is_module = image.sections.iter().any(|section| section.name == ".modinfo");
        image.kind = if is_module { FileKind::Driver } else { FileKind::Object };
    }
}
