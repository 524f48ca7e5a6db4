//! Where the bytes in memory have come from, as far as that tells a hidden string from any other text.

use std::collections::BTreeSet;

use program::{Address, Span};
use rustc_hash::FxHashMap;

use super::strings::SHORTEST;
use crate::machine::Machine;

const MAX_GIVEN_BYTES: usize = 1 << 16;
const MAX_WRITE_BYTES: u64 = 512;
const MAX_SPANS: usize = 1024;
/// How much must be written after an executable file's header, and within what distance. A program that makes
/// a core dump or a note for a debugger writes less.
const MIN_EXECUTABLE_BYTES: u64 = 0x800;
const EXECUTABLE_REACH: u64 = 0x1_0000;

#[derive(Default)]
pub struct Origins {
    /// What a library has formatted, made up, or copied from text that was never hidden.
    given: FxHashMap<u64, u8>,
    /// The names of variables that have been given in place of paths, such as `%TEMP%`.
    placeholders: BTreeSet<String>,
    /// What the present path has changed. Sorted.
    fresh: Vec<Span>,
    /// Where it has put the header of an executable file.
    header: Option<Address>,
}

impl Origins {
    pub fn start_path(&mut self) {
        self.fresh.clear();
        self.header = None;
    }

    pub fn note_change(&mut self, change: Span) {
        let first = self.fresh.partition_point(|it| it.end < change.start);
        let end = self.fresh.partition_point(|it| it.start <= change.end);
        let join = |all: Span, it: &Span| Span { start: all.start.min(it.start), end: all.end.max(it.end) };
        if first < end || self.fresh.len() < MAX_SPANS {
            let joined = self.fresh[first..end].iter().fold(change, join);
            self.fresh.splice(first..end, [joined]);
        }
    }

    /// Text that is finished after a forced branch has a start and an end that do not belong together.
    pub fn is_fresh(&self, text: Span) -> bool {
        4 * self.fresh_bytes(text) >= 3 * text.size()
    }

    fn fresh_bytes(&self, span: Span) -> u64 {
        let later = &self.fresh[self.fresh.partition_point(|it| it.end <= span.start)..];
        later.iter().map_while(|it| it.overlap(span)).map(Span::size).sum()
    }

    /// Whether a change that has been noted is part of an executable file that the path has made.
    pub fn is_in_executable(&mut self, machine: &mut Machine, change: Span) -> bool {
        let run = Span::find(&self.fresh, change.start, |it| *it).copied().unwrap_or(change);
        self.header = machine.starts_executable(run).map(Address).or(self.header);
        let file = self.header.map(|it| Span::new(it, EXECUTABLE_REACH));
        file.is_some_and(|it| it.overlap(change).is_some() && self.fresh_bytes(it) >= MIN_EXECUTABLE_BYTES)
    }

    /// Where a library function that is about to be called copies from, unless that is nothing that the program has hidden.
    pub fn hidden_source(&self, machine: &mut Machine, name: &str, arguments: &[u64]) -> Option<u64> {
        let has = |parts: &str| parts.split(' ').any(|it| name.contains(it));
        let source = match arguments {
            [source, ..] if has("dup ealloc bcopy") => *source,
            [_, source, ..] if has("cpy cat move Copy Move") => *source,
            _ => return None,
        };
        let first = machine.number(source, 1).ok();
        let is_plain = machine.subject.memory.image.is_constant(Address(source))
            || self.given.get(&source).map(|it| u64::from(*it)) == first;
        (!is_plain).then_some(source)
    }

    pub fn note_given(&mut self, machine: &mut Machine, writes: &[Span]) {
        if self.given.len() > MAX_GIVEN_BYTES {
            self.given.clear();
        }
        for Span { start, end } in writes.iter().copied() {
            let bytes = machine.memory.bytes(start.0, (end - start).min(MAX_WRITE_BYTES)).unwrap_or_default();
            self.given.extend((start.0..).zip(bytes).filter(|it| it.1 != 0));
        }
    }

    pub fn note_placeholder(&mut self, machine: &mut Machine, writes: &[Span]) {
        let bytes = writes
            .first()
            .and_then(|it| machine.memory.bytes(it.start.0, it.size().min(MAX_WRITE_BYTES)).ok());
        let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).replace('\0', "");
        let name = text.split('\\').next().filter(|it| it.starts_with(['%', '$']) && it.len() >= SHORTEST);
        self.placeholders.extend(name.filter(|_| self.placeholders.len() < MAX_SPANS).map(String::from));
    }

    /// Whether it has one of those, or a piece of one with its sign.
    pub fn has_placeholder(&self, text: &str) -> bool {
        let ends = |name: &'_ String| {
            [name.get(..SHORTEST), name.get(name.len() - SHORTEST..).filter(|it| it.ends_with('%'))]
                .into_iter()
                .flatten()
                .any(|it| text.contains(it))
        };
        self.placeholders.iter().any(ends)
    }

    /// Whether a good part of the text at this place is still as a library has left it.
    pub fn is_given(&self, place: Span, text: &str) -> bool {
        let addresses = (place.start.0..place.end.0).step_by((place.size() as usize / text.len()).max(1));
        let count = addresses.zip(text.bytes()).filter(|(at, byte)| self.given.get(at) == Some(byte)).count();
        count >= 3 && 4 * count >= text.len()
    }
}
