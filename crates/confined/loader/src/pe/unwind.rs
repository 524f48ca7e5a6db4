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
        let chained = info & 3 == NO_PROLOGUE || (info & 3 == 0 && inherits_frame(at(builder, info)));
        add(builder, span, chained, chained);
    }
}

/// Whether an ARM64 record's prologue goes on in another part of the function.
fn inherits_frame(record: &[u8]) -> bool {
    const END: u8 = 0xe4;
    const END_OF_OWN: u8 = 0xe5;
    let word = |index: usize| {
        record.get(4 * index..).and_then(|rest| rest.first_chunk()).map_or(0, |it| u32::from_le_bytes(*it))
    };
    let (scopes, headers) = if word(0) >> 22 == 0 { (word(1) & 0xffff, 2) } else { (word(0) >> 22 & 31, 1) };
    let has_scopes = word(0) >> 21 & 1 == 0;
    let codes =
        record.get(4 * (headers + if has_scopes { scopes as usize } else { 0 })..).unwrap_or_default();
    let next = |at: &usize| {
        Some(
            at + match codes.get(*at)? {
                0xc0..=0xdf | 0xe2 => 2,
                0xe7 => 3,
                0xe0 => 4,
                _ => 1,
            },
        )
    };
    let mut opcodes = std::iter::successors(Some(0), next).take(64).filter_map(|at| codes.get(at));
    opcodes.find(|code| matches!(**code, END | END_OF_OWN)) == Some(&END_OF_OWN)
}

fn add(builder: &mut Builder, span: Span, chained: bool, fragment: bool) {
    match builder.hints.unwind.last_mut() {
        Some(last) if chained && last.span.end == span.start => last.span.end = span.end,
        _ => builder.hints.unwind.push(Unwind { span, fragment }),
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
        add(builder, span, chained, chained || matches!(header, [_, 0, 1..=255, ..]));
    }
}
