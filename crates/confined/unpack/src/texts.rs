//! The strings of a file that is not a program. Their addresses are offsets.

use std::sync::LazyLock;

use program::makeup::MAX_FILE_STRINGS;
use program::{Address, Encoding, FoundString};
use regex::bytes::Regex;

use crate::headers::{little, slice};

/// A longer line is cut after a blank or a sign that ends a statement.
const MAX_BYTES: usize = 2048;

static RUN: LazyLock<Regex> = LazyLock::new(|| {
    let narrow = r"(?u:[\t -~\u{a0}-\u{d7ff}]){6,}";
    Regex::new(&format!(r"(?-u){narrow}|(?:[\t -~]\x00){{6,}}")).expect("the pattern is valid")
});

/// Python's bytecode has a tag and a length before each string, and the next tag straight after it.
fn marshalled(file: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let at = |start: usize| {
        let width = match file[start] & 0x7f {
            b'z' | b'Z' => 1,
            b'a' | b'A' | b'u' | b't' | b's' => 4,
            _ => return None,
        };
        let bytes = slice(file, start as u64 + 1 + width, little(file, start as u64 + 1, width)?)?;
        let is_text = bytes.iter().all(|it| !it.is_ascii_control() || it.is_ascii_whitespace());
        (is_text && str::from_utf8(bytes).is_ok()).then_some((start + 1 + width as usize, bytes))
    };
    std::iter::successors(Some((0, &file[..0])), move |(start, bytes)| {
        (start + bytes.len()..file.len()).find_map(at)
    })
}

pub fn strings(file: &[u8]) -> Vec<FoundString> {
    let mut all = Vec::new();
    let is_bytecode = crate::format(file) == "pyc";
    let stretches = is_bytecode
        .then(|| marshalled(file))
        .into_iter()
        .flatten()
        .chain((!is_bytecode).then_some((0, file)));
    for (start, run) in stretches.flat_map(|(start, bytes)| RUN.find_iter(bytes).map(move |it| (start, it))) {
        let is_wide = run.as_bytes().get(1) == Some(&0);
        let whole = String::from_utf8_lossy(run.as_bytes()).replace('\0', "");
        let (mut rest, mut at) = (whole.as_str(), start + run.start());
        while !rest.is_empty() {
            if all.len() == MAX_FILE_STRINGS {
                return all;
            }
            let most = rest.floor_char_boundary(MAX_BYTES);
            let cut =
                rest[..most].rfind([' ', ';', '>']).filter(|it| most < rest.len() && *it > MAX_BYTES / 2);
            let (text, later) = rest.split_at(cut.map_or(most, |it| it + 1));
            let encoding = match (is_wide, text.is_ascii()) {
                (true, _) => Encoding::Utf16Le,
                (_, true) => Encoding::Ascii,
                _ => Encoding::Utf8,
            };
            let size = text.len() << usize::from(is_wide);
            all.push(FoundString {
                address: Address(at as u64),
                size: size as u32,
                encoding,
                text: text.into(),
            });
            (rest, at) = (later, at + size);
        }
    }
    all
}
