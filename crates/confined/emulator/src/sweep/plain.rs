//! How much of a text the file shows as it is.

use program::activity::Deed;
use rustc_hash::{FxHashMap, FxHashSet};

use super::strings::SHORTEST;
use crate::Subject;

const MAX_PLACES: usize = 500;
/// Seldom in a file by chance.
const LONG_RUN: usize = 6;
const VECTOR_BYTES: usize = 16;
const MAX_PIECES: usize = 4;
const MAX_CODE_BYTES: usize = 16 << 20;

type Run = [u8; SHORTEST];

pub struct Plain<'a> {
    /// The file's strings, by each run of bytes in them, in lower case.
    strings: FxHashMap<Run, Vec<(&'a [u8], usize)>>,
    in_code: FxHashSet<Run>,
    /// Longer runs, from anywhere in the file, also in lower case.
    in_file: FxHashSet<[u8; LONG_RUN]>,
}

fn runs(bytes: &[u8]) -> impl Iterator<Item = Run> {
    bytes.array_windows().copied()
}

/// How many of its letters are in runs that pass the test.
fn covered<const N: usize>(text: &str, test: impl Fn([u8; N]) -> bool) -> usize {
    let mut is_covered = vec![false; text.len()];
    for (at, _) in text.as_bytes().array_windows().enumerate().filter(|it| test(*it.1)) {
        is_covered[at..at + N].fill(true);
    }
    is_covered.iter().filter(|it| **it).count()
}

fn lower<const N: usize>(run: [u8; N]) -> [u8; N] {
    run.map(|it| it.to_ascii_lowercase())
}

impl<'a> Plain<'a> {
    /// Only what has something in common with `texts` is kept.
    pub fn new(subject: &Subject<'a>, texts: &[Deed]) -> Self {
        let wanted = FxHashSet::from_iter(texts.iter().flat_map(|it| runs(it.subject.as_bytes())).map(lower));
        let (mut strings, image) = (FxHashMap::<_, Vec<_>>::default(), subject.memory.image);
        let names = image.imports.iter().map(|it| &it.name).chain(&image.libraries);
        for string in subject.facts.strings.iter().map(|it| &it.text).chain(names).map(String::as_bytes) {
            for (at, run) in runs(string).map(lower).enumerate().filter(|it| wanted.contains(&it.1)) {
                strings.entry(run).or_default().push((string, at));
            }
        }
        let chunks = subject.facts.functions.iter().flat_map(|it| &it.chunks).filter(|_| !wanted.is_empty());
        let code = chunks.filter_map(|it| subject.memory.slice(it.start, it.size())).flat_map(runs);
        let is_wanted =
            |run: &Run| run.iter().all(|it| (b' '..=b'~').contains(it)) && wanted.contains(&lower(*run));
        let mut long = FxHashSet::<[u8; LONG_RUN]>::default();
        for mut run in texts.iter().flat_map(|it| it.subject.as_bytes().array_windows()).copied().map(lower) {
            long.insert(run);
            run.reverse();
            long.insert(run);
        }
        let data =
            image.segments.iter().map(|it| subject.memory.rest(it.span.start)).filter(|_| !long.is_empty());
        let wide =
            subject.facts.strings.iter().filter(|it| it.encoding.is_wide()).map(|it| it.text.as_bytes());
        let printable = data.chain(wide).flat_map(|it| it.split(|byte| !byte.is_ascii() || *byte == 0));
        let in_file = printable
            .flat_map(<[u8]>::array_windows)
            .copied()
            .map(lower)
            .filter(|it| long.contains(it))
            .collect();
        Self { strings, in_code: code.take(MAX_CODE_BYTES).filter(is_wanted).collect(), in_file }
    }

    /// Whether the file has as much of it in one piece as a compiler copies from its constants with one instruction.
    pub fn has_vector_of(&self, text: &str) -> bool {
        let has =
            |piece: &[u8; VECTOR_BYTES]| piece.array_windows().all(|it| self.in_file.contains(&lower(*it)));
        text.as_bytes().array_windows().any(has)
    }

    /// How many in a hundred of its letters are in longer runs that the file has.
    pub fn share_in_file(&self, text: &str) -> usize {
        100 * covered(text, |run| self.in_file.contains(&lower(run))) / text.len().max(1)
    }

    fn places(&self, text: &[u8]) -> impl Iterator<Item = (&'a [u8], usize)> {
        runs(text).next().and_then(|it| self.strings.get(&lower(it))).into_iter().flatten().copied()
    }

    /// Whether a quarter of it is in pieces that the file's strings have.
    pub fn has_pieces_of(&self, text: &str) -> bool {
        4 * covered(text, |run| self.strings.contains_key(&lower(run))) >= text.len()
    }

    /// In any case.
    pub fn contains(&self, text: &str) -> bool {
        let text = text.as_bytes();
        self.places(text).any(|(string, at)| {
            string[at..].get(..text.len()).is_some_and(|it| it.eq_ignore_ascii_case(text))
        })
    }

    /// Whether nearly all its letters are in whole strings, in whole parts of formats, or in one long piece.
    /// Text that the program passes on gets the benefit of the doubt.
    pub fn is_made_of(&self, text: &str, is_passed: bool) -> bool {
        let (bytes, mut others, mut at) = (text.as_bytes(), 0, 0);
        while at < bytes.len() {
            let piece = |(string, start): (&[u8], usize)| {
                let size = string[start..]
                    .iter()
                    .zip(&bytes[at..])
                    .take_while(|it| it.0.eq_ignore_ascii_case(it.1))
                    .count();
                let starts = start == 0 || string[start.saturating_sub(4)..start].contains(&b'%');
                let ends = string.get(start + size).is_none_or(|it| b"%\n".contains(it));
                (starts && ends || 4 * size >= 3 * bytes.len()).then_some(size)
            };
            let size = self.places(&bytes[at..]).take(MAX_PLACES).filter_map(piece).max();
            others += usize::from(size.is_none() && bytes[at].is_ascii_alphabetic());
            at += size.unwrap_or(1);
        }
        let letters = bytes.iter().filter(|it| it.is_ascii_alphabetic()).count();
        others < letters && (others < SHORTEST || !is_passed && 6 * others <= letters)
    }

    /// Whether it is a few pieces of strings, as a buffer holds that is used for one after another.
    pub fn is_patchwork(&self, text: &str) -> bool {
        let (mut rest, mut pieces, mut others) = (text.as_bytes(), 0, 0);
        while let Some(first) = rest.first() {
            let common = |(string, start): (&[u8], usize)| {
                string[start..].iter().zip(rest).take_while(|it| it.0 == it.1).count()
            };
            let size = self.places(rest).take(MAX_PLACES).map(common).max().filter(|it| *it >= SHORTEST);
            pieces += usize::from(size.is_some());
            others += usize::from(size.is_none() && first.is_ascii_alphanumeric());
            rest = &rest[size.unwrap_or(1)..];
        }
        (1..=MAX_PIECES).contains(&pieces) && others < SHORTEST && 3 * others <= text.len()
    }

    /// Whether a good part of it stands in the code.
    pub fn is_in_instructions(&self, text: &str) -> bool {
        2 * covered(text, |run| self.in_code.contains(&run)) >= text.len()
    }
}
