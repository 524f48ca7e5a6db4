//! The language-specific data area that GCC and clang write, for C++ and for Rust.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader};
use program::{Address, ExceptionTable, Memory, Span};

use super::{Action, Cursor, Handler, MAX_ENTRIES};
use crate::flow::Known;

const OMITTED: u8 = gimli::DW_EH_PE_omit.0;
/// Of the `catch` clauses around one call.
const MAX_CLAUSES: usize = 64;

/// In a PE, nothing but the data tells this form from Microsoft's.
pub fn starts_as_one(memory: Memory, data: Address) -> bool {
    matches!(memory.rest(data), [OMITTED, OMITTED | 0x00 | 0x9b | 0x9c, ..] if memory.rest(data).get(2..4) != Some(&[0, 0]))
}

pub fn handlers(known: &Known, table: ExceptionTable) -> Option<Vec<Handler>> {
    let mut cursor = Cursor { memory: known.memory, at: table.data };
    let base = match cursor.number(1)? as u8 {
        OMITTED => table.code,
        encoding => Address(cursor.encoded(DwEhPe(encoding))?),
    };
    let types = match cursor.number(1)? as u8 {
        OMITTED => None,
        encoding => Some((DwEhPe(encoding), cursor.leb128(false).map(|distance| cursor.at + distance)?)),
    };
    let encoding = DwEhPe(cursor.number(1)? as u8);
    let actions = cursor.leb128(false).map(|length| cursor.at + length)?;
    let mut handlers = Vec::new();
    for _ in 0..16 * MAX_ENTRIES {
        if cursor.at >= actions {
            return Some(handlers);
        }
        let guards = Span::new(table.code + cursor.encoded(encoding)?, cursor.encoded(encoding)?);
        let (landing, action) = (cursor.encoded(encoding)?, cursor.leb128(false)?);
        if landing != 0 {
            let caught = if action == 0 { Vec::new() } else { caught(known, actions + (action - 1), types)? };
            let action = if caught.is_empty() { Action::CleansUp } else { Action::Catches(caught) };
            handlers.push(Handler { code: base + landing, action, guards: Some(guards) });
        }
    }
    None
}

/// Each record has a type's number, counted back from the end of `types`, and the distance to the next record.
fn caught(known: &Known, first: Address, types: Option<(DwEhPe, Address)>) -> Option<Vec<String>> {
    let (mut cursor, mut names) = (Cursor { memory: known.memory, at: first }, Vec::new());
    for _ in 0..MAX_CLAUSES {
        let number = cursor.leb128(true)? as i64;
        if number > 0 {
            let (encoding, end) = types?;
            let size = size_of(known.memory, encoding)?;
            names.push(type_name(known, end.offset(number.checked_mul(-i64::from(size))?), encoding)?);
        }
        match (cursor.at, cursor.leb128(true)?) {
            (_, 0) => break,
            (from, distance) => cursor.at = from.offset(distance as i64),
        }
    }
    Some(names)
}

fn type_name(known: &Known, entry: Address, encoding: DwEhPe) -> Option<String> {
    let stated = Address(Cursor { memory: known.memory, at: entry }.encoded(encoding)?);
    let name = match encoding.is_indirect() {
        _ if stated == Address(0) => return Some("...".into()),
        true => crate::classes::itanium_name(known, stated),
        false => crate::classes::itanium_name_at(known, stated),
    };
    Some(name.map_or_else(|| format!("the type at {stated}"), crate::classes::itanium_type))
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
