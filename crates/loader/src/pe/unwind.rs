//! Function extents from a PE's exception directory.

use object::{LittleEndian as LE, U32, pe};
use program::{Span, Unwind};

use super::{File, at, rva};
use crate::builder::{Builder, MAX_SYMBOLS};

const CHAINED: u8 = 4;

pub fn read<'a>(builder: &mut Builder<'a>, file: &File<'a>) {
    let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION) else { return };
    builder.hints.metadata.push(directory);
    let entries: &[[U32<LE>; 3]] =
        builder.table(builder.at(directory.start), directory.size() / 12, "unwind entries");
    for entry in builder.capped(entries, MAX_SYMBOLS, "unwind entries") {
        let [start, end, info] = entry.map(|field| field.get(LE));
        let span = Span { start: rva(builder, start), end: rva(builder, end) };
        let header = at(builder, info);
        // An odd address points to another entry instead of to unwind codes.
        let chained = info & 1 == 1 || header.first().is_some_and(|flags| flags >> 3 & CHAINED != 0);
        // GCC gives a cold part unwind codes but no prologue, where MSVC chains it.
        let fragment = chained || matches!(header, [_, 0, 1..=255, ..]);
        match builder.hints.unwind.last_mut() {
            Some(last) if chained && last.span.end == span.start => last.span.end = span.end,
            _ => builder.hints.unwind.push(Unwind { span, fragment }),
        }
    }
}
