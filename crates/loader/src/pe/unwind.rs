//! Function extents from a PE's exception directory.

use object::{LittleEndian as LE, U32, pe};
use program::{Arch, Span, Unwind};

use super::{File, at, rva};
use crate::builder::{Builder, MAX_SYMBOLS};

const CHAINED: u8 = 4;

pub fn read<'a>(builder: &mut Builder<'a>, file: &File<'a>) {
    let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION) else { return };
    builder.hints.metadata.push(directory);
    match builder.image.arch {
        Arch::X86_64 => read_x86_64(builder, directory),
        Arch::AArch64 => read_arm64(builder, directory),
        _ => {}
    }
}

fn read_arm64(builder: &mut Builder, directory: Span) {
    const NO_PROLOGUE: u32 = 2;
    let entries: &[[U32<LE>; 2]] =
        builder.table(builder.at(directory.start), directory.size() / 8, "unwind entries");
    for entry in builder.capped(entries, MAX_SYMBOLS, "unwind entries") {
        let [start, info] = entry.map(|field| field.get(LE));
        // The length is packed into the entry, or leads the record that it points to.
        let instructions = match info & 3 {
            0 => builder.memory().number(rva(builder, info), 4).unwrap_or(0) & 0x3ffff,
            _ => u64::from(info >> 2 & 0x7ff),
        };
        let span = Span::new(rva(builder, start), 4 * instructions);
        builder.hints.unwind.push(Unwind { span, fragment: info & 3 == NO_PROLOGUE });
    }
}

fn read_x86_64(builder: &mut Builder, directory: Span) {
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
