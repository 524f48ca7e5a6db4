//! The language-specific data area that GCC and clang write, for C++ and for Rust.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader};
use program::{Address, ExceptionTable, Memory, Span};
use rustc_hash::FxHashMap;

use super::{Cursor, Handler, Kind, MAX_CLAUSES, MAX_ENTRIES, Region, Table};
use crate::classes::{itanium_name, itanium_name_at, itanium_type};
use crate::flow::Known;

const OMITTED: u8 = gimli::DW_EH_PE_omit.0;

/// In a PE, nothing but the data tells this form from Microsoft's.
pub fn starts_as_one(memory: Memory, data: Address) -> bool {
    matches!(memory.rest(data), [OMITTED, OMITTED | 0x00 | 0x9b | 0x9c, ..] if memory.rest(data).get(2..4) != Some(&[0, 0]))
}

pub fn has_types(memory: Memory, data: Address) -> bool {
    !matches!(memory.rest(data), [OMITTED, OMITTED, ..])
}

pub fn read(known: &Known, table: ExceptionTable) -> Option<Table> {
    let mut cursor = Cursor { memory: known.memory, at: table.data };
    let base = match cursor.number(1)? as u8 {
        OMITTED => table.code,
        encoding => Address(cursor.encoded(DwEhPe(encoding))?),
    };
    let types = match cursor.number(1)? as u8 {
        OMITTED => None,
        encoding => Some((encoding, cursor.leb128(false).map(|distance| cursor.at + distance)?)),
    };
    let encoding = DwEhPe(cursor.number(1)? as u8);
    let actions = cursor.leb128(false).map(|length| cursor.at + length)?;
    let bytes = Span { start: table.data, end: types.map_or(actions, |it| it.1.max(actions)) };
    let (mut found, mut indices) =
        (Table { lists_all_calls: true, bytes, ..Table::default() }, FxHashMap::default());
    while cursor.at < actions {
        (found.regions.len() < 16 * MAX_ENTRIES as usize).then_some(())?;
        let span = Span::new(table.code + cursor.encoded(encoding)?, cursor.encoded(encoding)?);
        let (landing, action) = (cursor.encoded(encoding)?, cursor.leb128(false)?);
        let (code, mut handlers) = (base + landing, Vec::new());
        let selectors = match (landing, action) {
            (0, _) => Vec::new(),
            (_, 0) => vec![0],
            _ => selectors(Cursor { at: actions + (action - 1), ..cursor })?,
        };
        for selector in selectors {
            if selector <= 0 {
                found.clean_ups.push(code);
                continue;
            }
            let (encoding, end) = types?;
            let entry =
                end.offset(selector.checked_mul(-i64::from(size_of(known.memory, DwEhPe(encoding))?))?);
            handlers.push(*indices.entry((code, selector)).or_insert_with(|| {
                found.handlers.push(Handler {
                    code,
                    kind: Kind::Itanium { selector: selector as u64, entry, encoding },
                });
                found.handlers.len() - 1
            }));
        }
        found.regions.push(Region { span, handlers });
    }
    Some(found)
}

/// Each record has a number and the distance to the next record. A positive number counts back from the end of the types.
fn selectors(mut cursor: Cursor) -> Option<Vec<i64>> {
    let mut all = Vec::new();
    while all.len() < MAX_CLAUSES {
        all.push(cursor.leb128(true)? as i64);
        match (cursor.at, cursor.leb128(true)?) {
            (_, 0) => break,
            (from, distance) => cursor.at = from.offset(distance as i64),
        }
    }
    Some(all)
}

/// ARM's linker decides what an entry means, whatever the table says. It counts from itself, to a pointer or to the type.
pub fn type_name(known: &Known, entry: Address, encoding: u8) -> String {
    let is_arm = known.memory.image.arch.is_arm();
    let encoding = if is_arm { gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4 } else { DwEhPe(encoding) };
    let stated = Cursor { memory: known.memory, at: entry }.encoded(encoding).map_or(entry, Address);
    let name = match encoding.is_indirect() {
        _ if stated == Address(0) => return "...".into(),
        _ if is_arm && !known.memory.image.imports.is_empty() => itanium_name(known, stated),
        true => itanium_name(known, stated),
        false => itanium_name_at(known, stated),
    };
    name.map_or_else(|| super::unnamed_type(stated), itanium_type)
}

fn size_of(memory: Memory, encoding: DwEhPe) -> Option<u8> {
    match encoding.format() {
        gimli::DW_EH_PE_absptr => Some(memory.image.arch.pointer_size()),
        gimli::DW_EH_PE_udata2 | gimli::DW_EH_PE_sdata2 => Some(2),
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => Some(4),
        gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => Some(8),
        _ => None,
    }
}

impl Cursor<'_> {
    fn leb128(&mut self, is_signed: bool) -> Option<u64> {
        let all = self.memory.rest(self.at);
        let mut rest = EndianSlice::new(all, LittleEndian);
        let number =
            if is_signed { rest.read_sleb128().map(i64::cast_unsigned) } else { rest.read_uleb128() };
        self.at = self.at + (all.len() - rest.len()) as u64;
        number.ok()
    }

    /// Without following it, if it is indirect.
    fn encoded(&mut self, encoding: DwEhPe) -> Option<u64> {
        let (place, is_signed) = (self.at, encoding.0 & 8 != 0);
        let value = match size_of(self.memory, encoding) {
            Some(size) if is_signed => {
                ((self.number(size)? << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as u64
            }
            Some(size) => self.number(size)?,
            None => self.leb128(is_signed)?,
        };
        let is_relative = encoding.application() == gimli::DW_EH_PE_pcrel && value != 0;
        Some(if is_relative { place.offset(value as i64).0 } else { value })
    }
}
