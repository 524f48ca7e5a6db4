//! Finds what is certainly text in memory that does not say where its code is, so that no code is guessed there.

use program::{Address, Span};

/// Strings that follow each other count together, with so many zeros between them at most.
const MAX_PADDING: usize = 8;
const MIN_STRING_BYTES: usize = 4;
/// What a stretch needs of small letters: how many, how many different ones, and what share with the spaces.
const MIN_LETTERS: usize = 12;
const MIN_DIFFERENT: u32 = 8;
const MIN_PERCENT: usize = 50;

fn is_printable(byte: &u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r')
}

/// Thumb code has runs of printable bytes too, but few small letters, and always the same.
fn is_prose(bytes: &[u8]) -> bool {
    let letters = || bytes.iter().filter(|it| it.is_ascii_lowercase());
    let different = letters().fold(0_u32, |set, letter| set | 1 << (letter - b'a'));
    let (count, spaces) =
        (letters().count(), bytes.iter().filter(|it| matches!(it, b' ' | b'_' | 0)).count());
    count >= MIN_LETTERS
        && different.count_ones() >= MIN_DIFFERENT
        && 100 * (count + spaces) >= MIN_PERCENT * bytes.len()
}

/// Each string that a zero ends, without that.
pub fn strings(bytes: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    memchr::memchr_iter(0, bytes).filter_map(|end| {
        let length = bytes[..end].iter().rev().take_while(|it| is_printable(it)).count();
        (length > 0).then_some(end - length..end)
    })
}

pub fn find(start: Address, bytes: &[u8]) -> Vec<Span> {
    let mut rows = Vec::<std::ops::Range<usize>>::new();
    for string in strings(bytes) {
        let follows = |last: &&mut std::ops::Range<usize>| {
            string.start - last.end <= MAX_PADDING && bytes[last.end..string.start].iter().all(|it| *it == 0)
        };
        match rows.last_mut().filter(follows) {
            Some(last) => last.end = string.end,
            None if string.len() >= MIN_STRING_BYTES => rows.push(string),
            None => {}
        }
    }
    rows.retain(|row| is_prose(&bytes[row.clone()]));
    // Code just before may end in a few printable bytes.
    let span = |row: std::ops::Range<usize>| {
        let first = if row.start == 0 || bytes[row.start - 1] == 0 {
            row.start
        } else {
            row.start + MIN_STRING_BYTES
        };
        Span { start: start + first as u64, end: start + row.end as u64 + 1 }
    };
    rows.into_iter().map(span).collect()
}
