//! Works out from an Xtensa's code how the processor was configured, since no header says so.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use program::processor::{Mark, Processor};
use program::{Address, Endian, FileOffset, Format, Memory, Permissions, Span, Variant, Warning};

use crate::builder::Builder;
use crate::firmware::guess::is_clear;

/// `l32r` reaches so far below where it counts from.
const REACH: u64 = 0x4_0000;
/// `LITBASE` is a multiple of this, and so is the distance between two views of one memory.
const PAGE: u64 = 0x1000;
const MAX_WORDS: usize = 1 << 16;
const MAX_FUNCTIONS: usize = 4096;

pub fn examine(builder: &mut Builder) {
    let [entry, plain] = Processor::of(builder.image.arch).prologues else { return };
    let (windowed, others) =
        (places(builder.rewritten_memory(), entry), places(builder.rewritten_memory(), plain));
    if windowed.len() > others.len() {
        builder.image.variant = Variant::RegisterWindows;
    }
    let functions = if windowed.len() > others.len() { windowed } else { others };
    let loads = Vec::from_iter(
        functions.iter().filter_map(|it| Some((*it + 3, load_at(builder.rewritten_memory(), *it + 3)?))),
    );
    let is_lost = |(at, offset): &&(Address, u64)| {
        !builder.image.is_mapped(Address(((*at + 3).0 & !3).wrapping_add(*offset).wrapping_sub(REACH)))
    };
    if 2 * loads.iter().filter(is_lost).count() > loads.len() && !builder.image.kind.is_unlinked() {
        guess_literal_base(builder, &loads.iter().map(|it| it.1).collect());
    }
    if builder.image.format == Format::Raw && builder.image.segments.len() == 1 {
        move_code(builder, &functions);
    }
    // With windows, every function starts with `entry`, and little else has its bits.
    if builder.image.variant == Variant::RegisterWindows && builder.image.format.is_firmware() {
        let entries = places(builder.rewritten_memory(), entry);
        builder.hints.entries.extend(entries);
    }
}

fn places(memory: Memory, mark: &Mark) -> Vec<Address> {
    let code = memory.image.segments.iter().filter(|it| it.permissions.execute);
    let words = code.flat_map(|it| {
        let start = Address(it.span.start.0.saturating_add(3) & !3);
        (0..).step_by(4).zip(memory.rest(start).chunks(4)).map(move |(offset, word)| (start + offset, word))
    });
    words.filter(|(_, word)| mark.starts(word, memory.image.arch.endian())).map(|it| it.0).collect()
}

/// How far into its reach the `l32r` at an address reads, if it is one.
fn load_at(memory: Memory, address: Address) -> Option<u64> {
    let word = memory.number(address, 3)?;
    let (opcode, distance) = match memory.image.arch.endian() {
        Endian::Little => (word & 15, word >> 8),
        Endian::Big => (word >> 20, word & 0xffff),
    };
    (opcode == 1).then_some(4 * distance)
}

/// The best of some candidates by their votes, with those and the next best's, if it is clearly the best.
fn clear_winner(votes: impl IntoIterator<Item = (u64, usize)>) -> Option<(u64, usize, usize)> {
    let mut all = Vec::from_iter(votes);
    all.sort_by_key(|it| Reverse(it.1));
    let (best, next) = (*all.first()?, all.get(1).map_or(0, |it| it.1));
    is_clear(best.1, next).then_some((best.0, best.1, next))
}

/// With `LITBASE` set, which a ROM does, constants count from that. Many of them are addresses in or near the file.
fn guess_literal_base(builder: &mut Builder, offsets: &BTreeSet<u64>) {
    let (memory, lowest) = (builder.rewritten_memory(), offsets.first().copied().unwrap_or(0));
    let is_near = |it: &Address| {
        memory.image.segments.iter().any(|own| it.0.abs_diff(own.span.start.0) < REACH + own.span.size())
    };
    let votes = |start: u64| {
        offsets.iter().filter_map(|it| memory.pointer(Address(start + it))).filter(is_near).count()
    };
    let backed = memory.image.segments.iter().map(|it| it.backed());
    let starts = backed
        .flat_map(|it| (it.start.0.saturating_sub(lowest) & !(PAGE - 1)..it.end.0).step_by(PAGE as usize));
    let message = match clear_winner(BTreeSet::from_iter(starts).into_iter().map(|it| (it, votes(it)))) {
        Some((start, count, next)) => {
            builder.image.global_pointer = Some(Address(start));
            format!(
                "`LITBASE` {:#x} is a guess: {count} of {} constants are then addresses near the file, and at most {next} with another",
                start + REACH,
                offsets.len()
            )
        }
        None => {
            "the code's constants are not where `l32r` puts them, so the C reads them from wrong addresses: \
            a region is missing, or they count from a `LITBASE` that was not found"
                .into()
        }
    };
    builder.warn(Warning::new(message));
}

/// One memory is often seen at two addresses, for data and for instructions. The base has been found by the data, so
/// this looks for where the pointers to functions have them.
fn move_code(builder: &mut Builder, functions: &[Address]) -> Option<()> {
    let (memory, whole) = (builder.rewritten_memory(), builder.image.segments[0].span);
    let words =
        (whole.start.0..whole.end.0).step_by(4).take(MAX_WORDS).filter_map(|at| memory.pointer(Address(at)));
    let mut by_offset = BTreeMap::<_, Vec<_>>::new();
    functions.iter().take(MAX_FUNCTIONS).for_each(|it| by_offset.entry(it.0 % PAGE).or_default().push(*it));
    let mut votes = BTreeMap::new();
    for word in BTreeSet::from_iter(words) {
        for function in by_offset.get(&(word.0 % PAGE)).into_iter().flatten() {
            *votes.entry(word - *function).or_default() += 1;
        }
    }
    let (distance, count, next) = clear_winner(votes)?;
    let (first, last) = (*functions.first()?, *functions.last()?);
    // The last function ends where the padding after it starts.
    let length =
        memory.rest(last).windows(16).position(|it| it == [0; 16]).map_or(whole.end - last, |it| it as u64);
    let code = Span { start: first, end: last + length };
    let moved = Span::new(first + distance, code.size());
    (moved.overlap(whole).is_none() && moved.end.0 <= u32::MAX.into()).then_some(())?;
    builder.map(whole, FileOffset(0), whole.size(), Permissions { write: false, execute: false });
    builder.map(
        moved,
        FileOffset(first - whole.start),
        code.size(),
        Permissions { write: false, execute: true },
    );
    builder.hints.metadata.push(code);
    builder.image.entry = builder.image.entry.filter(|it| *it == first).map(|_| moved.start);
    builder.warn(Warning::new(format!(
        "that the code runs at {} is a guess: words point to {count} of its functions there, and to at most {next} elsewhere",
        moved.start
    )));
    Some(())
}
