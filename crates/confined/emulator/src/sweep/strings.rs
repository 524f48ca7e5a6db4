//! Finds the text in memory that has just been written.

use program::{Address, Span};

use crate::machine::Machine;

/// How far text is followed on either side of a change, and how much of one change is looked at.
const MARGIN: u64 = 512;
const MAX_CHANGE_BYTES: u64 = 1 << 16;
pub const SHORTEST: usize = 4;

fn is_printable(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) || b"\t\r\n".contains(&byte)
}

/// Pointers, counters and half-decoded data are often printable by chance. This tells most of them from text.
fn is_plausible(text: &str) -> bool {
    let (bytes, count) = (text.as_bytes(), |test: fn(&u8) -> bool| text.bytes().filter(test).count());
    let is_periodic =
        (1..=bytes.len() / 3).take(32).any(|period| bytes[period..] == bytes[..bytes.len() - period]);
    let is_counting = bytes.windows(2).filter(|pair| pair[1].abs_diff(pair[0]) <= 1).count() * 10
        > 7 * bytes.len()
        || bytes.len() >= 10 && bytes.is_sorted();
    let (ordinary, letters) = (
        count(|it| it.is_ascii_alphanumeric() || b" ./\\:_-%".contains(it)),
        count(u8::is_ascii_alphanumeric),
    );
    let is_short = bytes.len() < 8;
    let is_monotonous =
        bytes.iter().take(8).any(|one| 2 * bytes.iter().filter(|it| *it == one).count() > bytes.len());
    // An encoder that was given memory which nothing has filled starts so.
    let starts_blank =
        bytes.get(..64).is_some_and(|start| start.iter().all(|it| *it == start[0]) && start[0] != b' ');
    !is_periodic
        && !starts_blank
        && !is_monotonous
        && !is_counting
        && 5 * letters >= 2 * bytes.len()
        && if is_short { ordinary == bytes.len() } else { 4 * ordinary >= 3 * bytes.len() }
}

impl Machine<'_> {
    /// The strings that a change is part of, each with its place.
    pub fn texts_around(&mut self, change: Span) -> Vec<(Span, String)> {
        let start = change.start.0.saturating_sub(MARGIN) & !7;
        let end = change.start.0.saturating_add(change.size().min(MAX_CHANGE_BYTES) + MARGIN);
        let (bytes, mut found) = (self.memory.bytes(start, end - start).unwrap_or_default(), Vec::new());
        let (low, high) = ((change.start.0 - start) as usize, bytes.len().saturating_sub(MARGIN as usize));
        for width in [1, 2] {
            let is_text = |at: usize| {
                bytes
                    .get(at..at + width)
                    .is_some_and(|it| is_printable(it[0]) && it[1..].iter().all(|it| *it == 0))
            };
            let mut at = low - low % width;
            while at < high {
                let mut first = at;
                while is_text(at) && first >= width && is_text(first - width) {
                    first -= width;
                }
                while is_text(at) {
                    at += width;
                }
                let first = if at - first >= SHORTEST {
                    self.past_pointer(start + first as u64) - start
                } else {
                    first as u64
                } as usize;
                let text = String::from_iter(
                    bytes.get(first..at).unwrap_or_default().iter().step_by(width).map(|it| char::from(*it)),
                );
                let is_ended = bytes.get(at) == Some(&0);
                if text.len() >= if is_ended { SHORTEST } else { 2 * SHORTEST } && is_plausible(&text) {
                    // What was in the buffer before may still lie in front of it.
                    let own = Some(low.saturating_sub(first) / width)
                        .filter(|it| *it >= SHORTEST && low % 4 == 0)
                        .and_then(|it| text.get(it..));
                    let placed = |text: &str| {
                        let size = (text.len() * width) as u64;
                        (Span::new(Address(start + at as u64 - size), size), text.to_owned())
                    };
                    found.extend(
                        own.filter(|it| it.len() >= 2 * SHORTEST).into_iter().chain([&*text]).map(placed),
                    );
                }
                at += width;
            }
        }
        found
    }

    /// The last bytes of a pointer just before a string may look like its first letters.
    fn past_pointer(&mut self, address: u64) -> u64 {
        let (word, aligned) = (self.word(), address - address % self.word());
        let is_pointer = self
            .number(aligned, word)
            .is_ok_and(|it| self.memory.region(it).is_some() || self.is_unknown(it));
        if is_pointer && aligned < address { aligned + word } else { address }
    }
}
