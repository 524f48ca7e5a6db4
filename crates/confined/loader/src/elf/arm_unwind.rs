//! The exception tables that ARM's own unwind index points to.

use program::{Address, ExceptionTable, Span};

use crate::builder::{Builder, MAX_SYMBOLS};

const CANNOT_UNWIND: u64 = 1;
/// A word with this bit holds unwind codes, and no address.
const COMPACT: u64 = 1 << 31;

/// Each entry has a function and its record. That has the routine that reads it, counted words of codes, and then the table.
pub fn read(builder: &mut Builder, index: Span) {
    let memory = builder.memory();
    let follow = |at: Address| {
        let word = memory.number(at, 4).filter(|it| it & COMPACT == 0 && *it != CANNOT_UNWIND)?;
        Some(at.offset(((word << 33) as i64) >> 33))
    };
    let table = |entry: Address| {
        let record = follow(entry + 4).filter(|it| follow(*it).is_some())?;
        let more_codes = memory.number(record + 4, 4)? >> 24;
        Some(ExceptionTable { code: Address(follow(entry)?.0 & !1), data: record + 8 + 4 * more_codes })
    };
    let entries = (index.start.0..index.end.0).step_by(8).take(MAX_SYMBOLS).map(Address);
    let tables = Vec::from_iter(entries.take_while(|it| memory.number(*it, 4).is_some()).filter_map(table));
    builder.hints.exception_tables.extend(tables);
}
