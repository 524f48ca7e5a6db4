//! Function extents from a PE's exception directory.

use object::{LittleEndian as LE, U32, pe};
use program::{Arch, ExceptionTable, Span, Unwind};

use super::{File, at, rva};
use crate::builder::{Builder, MAX_SYMBOLS};

const HAS_HANDLER: u8 = 3;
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
        let record = (info & 3 == 0).then(|| Arm64Record::new(at(builder, info)));
        let chained = info & 3 == NO_PROLOGUE || record.as_ref().is_some_and(|it| inherits_frame(it.codes));
        add(builder, span, chained, chained);
        if let Some(distance) = record.and_then(|it| it.handler_data) {
            builder
                .hints
                .exception_tables
                .push(ExceptionTable { code: span.start, data: rva(builder, info) + distance });
        }
    }
}

struct Arm64Record<'a> {
    /// And all that follows them.
    codes: &'a [u8],
    /// How far into the record that is.
    handler_data: Option<u64>,
}

impl<'a> Arm64Record<'a> {
    fn new(record: &'a [u8]) -> Self {
        let word = |index: usize| {
            record
                .get(4 * index..)
                .and_then(|rest| rest.first_chunk())
                .map_or(0, |it| u32::from_le_bytes(*it))
        };
        let (scopes, code_words, headers) = match word(0) >> 22 {
            0 => (word(1) & 0xffff, word(1) >> 16 & 0xff, 2),
            counts => (counts & 31, counts >> 5, 1),
        };
        let (has_handler, has_scopes) = (word(0) >> 20 & 1 == 1, word(0) >> 21 & 1 == 0);
        let start = 4 * (headers + if has_scopes { scopes } else { 0 });
        let handler_data = has_handler.then(|| (start + 4 * code_words + 4).into());
        Self { codes: record.get(start as usize..).unwrap_or_default(), handler_data }
    }
}

/// Whether an ARM64 record's prologue goes on in another part of the function.
fn inherits_frame(codes: &[u8]) -> bool {
    const END: u8 = 0xe4;
    const END_OF_OWN: u8 = 0xe5;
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
        if let (0, [flags, _, codes, ..]) = (info & 1, header)
            && flags >> 3 & HAS_HANDLER != 0
        {
            // The data follows the codes, and the address of the function that reads it.
            let data = rva(builder, info) + 8 + 2 * u64::from(*codes).next_multiple_of(2);
            builder.hints.exception_tables.push(ExceptionTable { code: span.start, data });
        }
    }
}
