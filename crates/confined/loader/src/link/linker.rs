//! Resolves symbols and applies relocations.

use std::collections::{HashMap, HashSet};

use program::{
    Address, Arch, Export, FileKind, FileOffset, Import, Permissions, Section, Span, Symbol, SymbolKind,
};

use super::fields::Value;
use super::layout::{Layout, Piece};
use super::{Home, Input, Quirk, Relocation, stubs};
use crate::builder::{Builder, MAX_IMPORTS};
use crate::elf::MIPS_TABLE_BIAS;

/// The room for an undefined variable's fields.
const VARIABLE_SIZE: u64 = 0x1000;
/// Symbols that mean the offset table.
const TABLE_NAMES: &[&str] = &["_GLOBAL_OFFSET_TABLE_", "__gnu_local_gp", "_gp_disp"];
const BASE_NAME: &str = "__ImageBase";

/// Addresses that are handed out in turn, and the bytes behind them.
#[derive(Default)]
struct Area {
    start: Address,
    bytes: Vec<u8>,
}

struct Linker<'l, 'a> {
    builder: &'l mut Builder<'a>,
    input: &'l Input,
    layout: Layout,
    bytes: Vec<u8>,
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

pub fn link(builder: &mut Builder, mut input: Input) {
    resolve(&mut input);
    let layout = Layout::new(builder, &input);
    let count = input.listed_relocations as u64;
    let room = (2 * stubs::SIZE * count.min(input.symbols.len() as u64)).max(8 * count);
    let area = |number: u64| Address((layout.end + number * (room + 0x1000)).0 & !0xfff) + 0x1000;
    let calls = input.relocations.iter().filter(|it| matches!(it.value, Value::Call | Value::CallAbsolute));
    let mut linker = Linker {
        bytes: builder.bytes.to_vec(),
        called: calls.map(|it| it.symbol).collect(),
        stubs: Area { start: area(0), bytes: Vec::new() },
        slots: Area { start: area(1), bytes: Vec::new() },
        variables: Span::new(area(2), 0),
        slot_of: HashMap::new(),
        stub_of: HashMap::new(),
        variable_of: HashMap::new(),
        computed: HashMap::new(),
        builder,
        input: &input,
        layout,
    };
    linker.define_symbols();
    for is_late in [false, true] {
        let own = input.relocations.iter().filter(|it| (it.value == Value::SameAs) == is_late);
        own.for_each(|relocation| linker.apply(relocation));
    }
    linker.finish();
}

/// Has each use of an undefined name use its first definition or, if there is none, its first mention.
fn resolve(input: &mut Input) {
    let mut first = HashMap::new();
    for is_defined in [true, false] {
        let global = input.symbols.iter().enumerate().filter(|(_, it)| it.global);
        for (index, symbol) in global.filter(|(_, it)| (it.home != Home::Undefined) == is_defined) {
            first.entry(symbol.name.as_str()).or_insert(index);
        }
    }
    input.relocations.retain(|it| it.symbol < input.symbols.len());
    for relocation in &mut input.relocations {
        let symbol = &input.symbols[relocation.symbol];
        if symbol.home == Home::Undefined {
            relocation.symbol = first.get(symbol.name.as_str()).copied().unwrap_or(relocation.symbol);
        }
    }
}

impl<'l> Linker<'l, '_> {
    fn arch(&self) -> Arch {
        self.builder.image.arch
    }

    /// What offsets into the table count from.
    fn table_base(&self) -> u64 {
        (self.slots.start + if self.arch().is_mips() { MIPS_TABLE_BIAS } else { 0 }).0
    }

    fn name(&self, symbol: usize) -> &'l str {
        &self.input.symbols[symbol].name
    }

    fn span(&self, section: usize) -> Option<Span> {
        *self.layout.spans.get(section)?
    }

    fn define_symbols(&mut self) {
        for (index, symbol) in self.input.symbols.iter().enumerate() {
            let address = match symbol.home {
                Home::Common => Some(self.variable(index, symbol.size)),
                Home::Section(section, offset) => {
                    self.span(section).filter(|it| offset < it.size()).map(|it| it.start + offset)
                }
                Home::Absolute(_) | Home::Undefined => None,
            };
            let Some(address) = address.filter(|_| symbol.is_shown) else { continue };
            let (name, global) = (symbol.name.clone(), symbol.global);
            let export = || Export { name: name.clone(), address, ordinal: None, forwarded_to: None };
            self.builder.image.exports.extend(global.then(export));
            self.builder.hints.symbols.push(Symbol {
                name,
                address,
                size: symbol.size,
                kind: symbol.kind,
                global,
            });
        }
    }

    /// The symbol's address, unless another file must define it.
    fn defined(&self, index: usize) -> Option<u64> {
        match self.input.symbols[index].home {
            Home::Section(section, offset) => Some((self.span(section).unwrap_or_default().start + offset).0),
            Home::Absolute(value) => Some(value),
            Home::Common => self.variable_of.get(&index).map(|address| address.0),
            Home::Undefined => None,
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
            let name = self.name(symbol).into();
            self.builder.image.imports.push(Import { name, library: None, slot, copied, addend: 0, kind });
        }
    }

    /// The slot that holds an address, or that of an undefined symbol.
    fn slot(&mut self, content: Result<u64, usize>) -> Address {
        if let Some(slot) = self.slot_of.get(&content) {
            return *slot;
        }
        let slot = self.slots.start + self.slots.bytes.len() as u64;
        let word = usize::from(self.arch().pointer_size());
        self.slots.bytes.resize(self.slots.bytes.len() + word, 0);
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

    /// Whether it is a branch between ARM and Thumb code, which goes by way of a stub.
    fn changes_mode(&self, relocation: &Relocation, target: u64) -> bool {
        self.arch() == Arch::Arm
            && relocation.value == Value::Call
            && self.input.symbols[relocation.symbol].kind == SymbolKind::Function
            && (target & 1 == 1) != (relocation.quirk == Quirk::FromThumb)
    }

    fn address(&mut self, relocation: &Relocation) -> u64 {
        let (symbol, from_thumb) = (relocation.symbol, relocation.quirk == Quirk::FromThumb);
        match self.defined(symbol) {
            Some(address) if self.changes_mode(relocation, address) => {
                let slot = self.slot(Ok(address));
                self.stub(slot, from_thumb)
            }
            Some(address) => address,
            None if self.called.contains(&symbol) => {
                let slot = self.slot(Err(symbol));
                self.stub(slot, from_thumb)
            }
            None if self.variable_of.contains_key(&symbol) => self.variable_of[&symbol].0,
            None if TABLE_NAMES.contains(&self.name(symbol)) => self.table_base(),
            None if self.name(symbol) == BASE_NAME => self.builder.image.base.0,
            None => {
                let address = self.variable(symbol, VARIABLE_SIZE);
                self.import(symbol, address, true);
                address.0
            }
        }
    }

    fn apply(&mut self, own: &Relocation) {
        let (part, field, value) = (&self.input.sections[own.section], own.field, own.value);
        let place = self.span(own.section).map(|span| span.start + own.offset);
        let is_defined = self.defined(own.symbol).is_some();
        if value == Value::Nothing || own.offset >= part.file_size || (place.is_none() && !is_defined) {
            return;
        }
        let (offset, size) = (part.offset.saturating_add(own.offset), usize::from(field.size));
        let offset = offset.min(self.bytes.len() as u64) as usize + usize::from(field.skip);
        let Some(word) = self.bytes.get(offset..offset + size) else { return };
        let mut word = self.arch().endian().number(word);
        if value == Value::Call
            && self.arch().is_x86()
            && !is_defined
            && (size, offset > 0) == (4, true)
            && let Some(code) = stubs::in_place_of(self.bytes[offset - 1], self.name(own.symbol))
        {
            return self.bytes[offset - 1..offset + 4].copy_from_slice(&code);
        }
        if value == Value::Call && self.arch() == Arch::Arm {
            word = stubs::without_exchange(word, own.quirk == Quirk::FromThumb);
        }
        let result = self.compute(own, place.unwrap_or_default().0, field.read(word) as u64);
        if let Some(place) = place {
            self.computed.insert(place.0, result);
            let is_absolute = matches!(value, Value::Absolute | Value::Slot);
            self.builder.image.fixed_address |=
                part.permissions.execute && is_absolute && (field.is_whole() || field.shift > 0);
            if is_absolute && field.is_whole() && field.size == self.arch().pointer_size() {
                self.builder.hints.pointers.push(place);
            }
        }
        let bytes = self.arch().endian().bytes(field.write(word, result), size);
        self.bytes[offset..offset + size].copy_from_slice(&bytes);
    }

    fn compute(&mut self, own: &Relocation, place: u64, old: u64) -> u64 {
        let (table, value, addend) = (self.table_base(), own.value, own.addend);
        let target = match (value, self.defined(own.symbol), own.quirk) {
            (Value::TableRelative, ..) => table.wrapping_add_signed(addend),
            (Value::InSection, ..) => match self.input.symbols[own.symbol].home {
                Home::Section(_, offset) => offset.wrapping_add_signed(addend),
                _ => addend as u64,
            },
            (Value::SlotInTable, Some(address), Quirk::UpperHalf) => {
                self.slot(Ok(address.wrapping_add_signed(addend).wrapping_add(0x8000) & !0xffff)).0
            }
            (Value::Slot | Value::SlotPage | Value::SlotInTable, Some(address), Quirk::AddendInSlot) => {
                self.slot(Ok(address.wrapping_add_signed(addend))).0
            }
            (Value::Slot | Value::SlotPage | Value::SlotInTable | Value::SlotRelative, address, _) => {
                self.slot(address.ok_or(own.symbol)).offset(addend).0
            }
            _ => self.address(own).wrapping_add_signed(addend),
        };
        match value {
            // This MIPS symbol is the table's distance from the first of two instructions.
            Value::Absolute if self.defined(own.symbol).is_none() && self.name(own.symbol) == "_gp_disp" => {
                target.wrapping_sub(place).wrapping_add(if own.quirk == Quirk::UpperHalf { 0 } else { 4 })
            }
            Value::Absolute | Value::CallAbsolute | Value::Slot | Value::InSection | Value::Nothing => target,
            Value::Relative | Value::Call | Value::SlotRelative | Value::TableRelative => {
                target.wrapping_sub(place)
            }
            // The field drops the low bits, and rounds if it is to.
            Value::Page | Value::SlotPage => target.wrapping_sub(place & !0xfff),
            Value::SlotInTable | Value::FromTable => target.wrapping_sub(table),
            Value::FromBase => target.wrapping_sub(self.builder.image.base.0),
            Value::SameAs => self.computed.get(&target).copied().unwrap_or(0),
            Value::Add => old.wrapping_add(target),
            Value::Subtract => old.wrapping_sub(target),
        }
    }

    fn finish(self) {
        let table = Address(self.table_base());
        let Self { builder, input, layout, mut bytes, stubs, mut slots, variables, stub_of, slot_of, .. } =
            self;
        let imported: HashSet<_> =
            slot_of.iter().filter(|(content, _)| content.is_err()).map(|it| it.1).collect();
        builder.image.linkage.calls_slots = stub_of.iter().any(|((slot, _), stub)| slot == stub);
        let made = stub_of.into_iter().map(|((slot, _), stub)| (stub, slot));
        builder.hints.stubs.extend(made.filter(|(stub, slot)| stub != slot && imported.contains(slot)));
        // Code may count from the table even if it has no slot.
        slots.bytes.resize(slots.bytes.len().max(8), 0);
        let mut pieces = layout.pieces(builder, &input.sections, &mut bytes);
        let mut add = |name: &str, span: Span, content: &[u8], write, execute| {
            let section = Section { name: name.into(), span, permissions: Permissions { write, execute } };
            pieces.push(Piece {
                section,
                offset: FileOffset(bytes.len() as u64),
                file_size: content.len() as u64,
            });
            bytes.extend(content);
        };
        add(".extern", variables, &[], true, false);
        for (name, area, execute) in [(".plt", stubs, true), (".got", slots, false)] {
            add(name, Span::new(area.start, area.bytes.len() as u64), &area.bytes, false, execute);
        }
        builder.rewritten = Some(bytes);
        for Piece { section, offset, file_size } in pieces.into_iter().filter(|it| it.section.span.size() > 0)
        {
            builder.map(section.span, offset, file_size, section.permissions);
            builder.image.sections.push(section);
        }
        builder.hints.pointers_are_complete = true;
        let image = &mut builder.image;
        image.sections.sort_by_key(|section| section.span);
        let has_table =
            image.arch.is_mips() || (image.arch, image.format) == (Arch::X86, program::Format::Elf);
        image.global_pointer = has_table.then_some(table);
        image.kind = match input.is_library {
            true => FileKind::StaticLibrary,
            false if image.sections.iter().any(|section| section.name == ".modinfo") => FileKind::Driver,
            false => FileKind::Object,
        };
    }
}
