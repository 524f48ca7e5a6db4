//! Collects the text that a sweep has seen, and keeps what the file does not show.

use std::collections::{BTreeMap, BTreeSet};

use program::Address;
use program::activity::{Deed, Kind, prints};

use super::plain::Plain;
use super::strings::SHORTEST;
use crate::Subject;
use crate::provenance::Making;

const MAX_STRINGS: usize = 5000;
const MAX_COMPARED: usize = 500;
/// Text of this length is seldom printable by chance.
const LONG: usize = 16;
const MIN_JUMBLED: usize = 12;

/// Each string, with the first place that made it.
#[derive(Default)]
pub struct Harvest {
    found: BTreeMap<String, Deed>,
    sources: BTreeMap<String, Source>,
}

/// How a string was first seen.
#[derive(Clone, Copy)]
pub struct Source {
    pub is_on_stack: bool,
    pub making: Making,
}

/// A number that the program has formatted itself is no secret. An address is.
fn is_figure(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let is_address = text.split('.').filter(|it| it.starts_with(|c: char| c.is_ascii_digit())).count() >= 3;
    digits > 0 && text.bytes().filter(u8::is_ascii_alphabetic).count() < SHORTEST && !is_address
}

/// A hash, a cipher or a search through names gives many short texts that are printable by chance. Unlike a list of
/// words, they keep changing between letters and other signs, and from small letters to capitals.
fn are_jumbled(all: &[&mut Deed]) -> bool {
    let pairs = || all.iter().flat_map(|it| it.subject.as_bytes().array_windows());
    let changes = |[a, b]: &&[u8; 2]| {
        a.is_ascii_alphabetic() != b.is_ascii_alphabetic() || a.is_ascii_lowercase() && b.is_ascii_uppercase()
    };
    all.len() >= MIN_JUMBLED && 10 * pairs().filter(changes).count() >= 3 * pairs().count()
}

/// Whether it reads like words, a name or a path. What is printable by chance keeps changing its kind of character.
fn is_wordlike(text: &str) -> bool {
    let bytes = text.as_bytes();
    let jumps = |[a, b]: &&[u8; 2]| {
        (a.is_ascii_lowercase() && b.is_ascii_uppercase())
            || (a.is_ascii_alphanumeric()
                && b.is_ascii_alphanumeric()
                && a.is_ascii_digit() != b.is_ascii_digit())
            || !(b.is_ascii_alphanumeric() || b" ./\\:_-%,'!?=&\"\r\n".contains(b))
    };
    let (letters, vowels) =
        (bytes.iter().filter(|it| it.is_ascii_alphabetic()), |it: &&u8| b"aeiouAEIOU".contains(it));
    let variety = BTreeSet::from_iter(bytes).len();
    6 * bytes.array_windows().filter(jumps).count() <= bytes.len()
        && 7 * letters.clone().filter(vowels).count() >= letters.count()
        && 3 * variety >= bytes.len().min(36)
}

/// Whether the program's own code has made it from its own data, in order to hide it. The emulator's zeros go through
/// ciphers too, forced branches cut messages up and join them, and compilers copy short literals from instructions. So a
/// text that no call is seen to use must be longer, read well, and have little in common with the file's plain text.
fn is_secret(deed: &Deed, is_passed: bool, plain: &Plain) -> bool {
    let (text, is_literal) = (deed.subject.as_str(), plain.is_in_instructions(&deed.subject));
    let is_address = text.contains("://") || text.parse::<std::net::Ipv4Addr>().is_ok();
    // The emulator's list of modules has these.
    let is_module = text.starts_with(r"C:\Windows\System32\")
        && (text.to_lowercase().ends_with(".dll") || text.contains("sample."));
    let is_path = (text.starts_with(['/', '\\', '%', '~'])
        || text.get(1..3) == Some(":\\")
        || text.to_lowercase().starts_with("software"))
        && text[1..].contains(['/', '\\']);
    let shortest = match (is_passed, is_literal) {
        (true, false) => 5,
        (true, true) if text.contains('.') => 7,
        (true, true) => 9,
        (false, false) => 10,
        (false, true) if is_address || is_path => LONG,
        (false, true) => return false,
    };
    let most_in_file = if is_address { 74 } else { 34 };
    text.len() >= shortest
        && !is_module
        && !(deed.kind == Kind::StackString && plain.has_vector_of(text))
        && text.as_bytes().chunk_by(u8::eq).all(|it| it.len() < 8)
        && !text.starts_with("0.0.")
        && (is_literal || is_passed || plain.share_in_file(text) <= most_in_file)
        && (is_address
            || is_wordlike(text)
            || (is_passed && BTreeSet::from_iter(text.bytes()).len() >= SHORTEST))
}

impl Harvest {
    /// Says whether it is new.
    pub fn add(&mut self, place: (Address, Address), kind: Kind, text: String, source: Source) -> bool {
        let is_new = self.found.len() < MAX_STRINGS && !self.found.contains_key(&text);
        self.sources.extend(is_new.then(|| (text.clone(), source)));
        is_new.then(|| self.found.insert(text.clone(), Deed::new(place, kind, text))).is_some()
    }

    /// What was in a buffer before may lie in front of a string. The string that is passed on is the real one.
    fn trim(&mut self, passed: &BTreeSet<&str>) {
        for real in passed.iter().filter(|it| it.len() >= 2 * SHORTEST).take(MAX_COMPARED) {
            let longer =
                self.found.values().find(|it| it.kind != Kind::BuiltString && it.subject.ends_with(real));
            let Some(found) = self.found.get(*real).or(longer).cloned() else { continue };
            self.found.retain(|text, deed| {
                let is_rival = text.ends_with(real) || real.ends_with(text.as_str());
                !is_rival || deed.address != found.address || passed.contains(text.as_str())
            });
            self.found.insert((*real).into(), Deed { subject: (*real).into(), ..found });
        }
    }

    /// Leaves out what the file has in plain, and what is only a stage on the way to a longer string.
    pub fn finish(mut self, subject: &Subject, calls: &[Deed]) -> Vec<Deed> {
        let passed = BTreeSet::from_iter(calls.iter().flat_map(Deed::strings));
        let is_for_reading = |it: &&Deed| prints(&it.subject).is_some() || it.subject.contains("strftime");
        let used = BTreeSet::from_iter(calls.iter().filter(|it| !is_for_reading(it)).flat_map(Deed::strings));
        self.trim(&passed);
        let mut all = Vec::from_iter(self.found.into_values());
        let plain = Plain::new(subject, &all);
        all.retain(|it| !plain.contains(&it.subject) && !is_figure(&it.subject));
        let is_stage = |it: &Deed, next: &Deed| {
            (it.function, it.kind) == (next.function, next.kind)
                && next.subject.starts_with(&it.subject)
                && !passed.contains(it.subject.as_str())
        };
        let mut stages = Vec::from_iter(all.windows(2).map(|pair| is_stage(&pair[0], &pair[1]))).into_iter();
        all.retain(|_| stages.next() != Some(true));
        for deed in all.iter_mut().filter(|it| it.kind != Kind::BuiltString) {
            let is_passed = passed.contains(deed.subject.as_str());
            let source = self.sources.get(&deed.subject);
            // Letters that are copied hide something only if they are put backwards, or in another order for a call.
            let is_copy = source.is_some_and(|it| it.making == Making::Copied)
                && deed.kind == Kind::DecodedString
                && (!is_passed || plain.has_pieces_of(&deed.subject))
                && plain.share_in_file(&String::from_iter(deed.subject.chars().rev())) < 50;
            if is_copy
                || plain.is_made_of(&deed.subject, is_passed)
                || !is_passed && plain.is_patchwork(&deed.subject)
            {
                deed.kind = Kind::BuiltString;
            } else if deed.kind == Kind::DecodedString && plain.is_in_instructions(&deed.subject) {
                // Compilers copy short text from the instructions, to the heap as well.
                let is_stacked = is_passed && source.is_none_or(|it| it.is_on_stack);
                deed.kind = if is_stacked { Kind::StackString } else { Kind::BuiltString };
            }
            // A program that finds functions by itself compares their names in its own code.
            let is_function = || {
                subject.shapes.named(&deed.subject).is_declared
                    || deed.subject.to_lowercase().ends_with(".dll")
            };
            if !is_secret(
                deed,
                used.contains(deed.subject.as_str()) || (is_wordlike(&deed.subject) && is_function()),
                &plain,
            ) {
                deed.kind = Kind::BuiltString;
            }
        }
        // A forced branch may skip the first letter.
        let tails = BTreeSet::from_iter(
            all.iter()
                .filter(|it| it.kind.is_hidden())
                .filter_map(|it| Some(it.subject.get(1..)?.to_owned())),
        );
        all.retain(|it| !tails.contains(&it.subject));
        let mut doubtful = BTreeMap::<_, Vec<_>>::new();
        for deed in
            all.iter_mut().filter(|it| it.subject.len() < LONG && !passed.contains(it.subject.as_str()))
        {
            doubtful.entry(deed.function).or_default().push(deed);
        }
        doubtful
            .into_values()
            .filter(|it| are_jumbled(it))
            .flatten()
            .for_each(|it| it.kind = Kind::BuiltString);
        all
    }
}
