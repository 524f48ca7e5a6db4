//! Tells text from other bytes.

use program::{Address, Encoding, Endian, FoundString, Memory, Platform, Span};

pub const MIN_CHARACTERS: usize = 4;
/// For a run that has no terminator, or lies among code, and that nothing refers to.
const MIN_DOUBTFUL_CHARACTERS: usize = 8;
/// Longer text is split.
const MAX_BYTES: usize = 1 << 16;
pub const MAX_STRINGS: usize = 4_000_000;

fn is_text(c: char) -> bool {
    match c {
        '\t' | '\n' | '\r' | '\x1b' | ' '..='~' => true,
        // Latin-1 signs, punctuation, arrows and box drawing, CJK punctuation, full-width forms, emoji.
        '\u{a0}'..='\u{ff}' | '\u{2010}'..='\u{27bf}' | '\u{3000}'..='\u{303f}' | '\u{ff01}'..='\u{ff64}' => {
            true
        }
        '\u{300}'..='\u{36f}' | '\u{fe0f}' | '\u{1f300}'..='\u{1faff}' => true,
        _ => !c.is_ascii() && c.is_alphanumeric(),
    }
}

/// How many bytes of UTF-8 text `bytes` starts with.
pub fn narrow_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    while let Some(&byte) = bytes.get(length).filter(|_| length < MAX_BYTES) {
        let next = match byte {
            ..0x80 => Some(char::from(byte)),
            0xc2.. => bytes[length..bytes.len().min(length + 4)]
                .utf8_chunks()
                .next()
                .and_then(|it| it.valid().chars().next()),
            _ => None,
        };
        let Some(c) = next.filter(|c| is_text(*c)) else { break };
        length += c.len_utf8();
    }
    length
}

/// The UTF-16 text that `bytes` starts with, as far as `accept` allows.
fn wide_text(bytes: &[u8], endian: Endian, accept: fn(char) -> bool) -> String {
    let unit = |pair: &[u8; 2]| {
        if endian == Endian::Little { u16::from_le_bytes(*pair) } else { u16::from_be_bytes(*pair) }
    };
    let units = bytes.as_chunks().0.iter().take(MAX_BYTES / 2).map(unit);
    char::decode_utf16(units).map_while(|c| c.ok().filter(|c| accept(*c))).collect()
}

/// Whether characters that are not all ASCII read as one language, which a table of numbers does not.
fn is_one_language(text: &str, is_referenced: bool) -> bool {
    let script = |c: char| match u32::from(c) {
        0x3000..=0x30ff | 0x4e00..=0x9fff | 0xff00..=0xffef => 1,
        0xac00..=0xd7af => 2,
        0x370..=0x6ff => u32::from(c) >> 8,
        _ => 0,
    };
    let characters: Vec<char> = text.chars().collect();
    let ascii = characters.iter().filter(|c| c.is_ascii_alphabetic() || **c == ' ').count();
    let mut scripts = characters.iter().filter(|c| !c.is_ascii()).map(|c| script(*c));
    let is_one_script = scripts.next().is_some_and(|first| first != 0 && scripts.all(|other| other == first));
    let counts_up = characters.is_sorted();
    ascii * 2 > characters.len() || (is_referenced && is_one_script && !counts_up)
}

pub struct Scanner<'a> {
    pub memory: Memory<'a>,
    /// The addresses that code or data refers to, from where the scan has got to. Sorted.
    pub referenced: &'a [Address],
    pub code_page: Option<&'static encoding_rs::Encoding>,
    pub found: Vec<FoundString>,
    /// The end of the last row of letters that has been tried as UTF-32.
    pub tried_until: Address,
}

impl Scanner<'_> {
    fn is_referenced(&self, address: Address) -> bool {
        self.referenced.first() == Some(&address)
    }

    /// Adds the strings in `area`, which must lie in one segment and after every earlier area.
    pub fn scan(&mut self, area: Span, among_code: bool) {
        let all = self.memory.rest(area.start);
        let end = all.len().min(area.size() as usize);
        let mut at = 0;
        while at < end && self.found.len() < MAX_STRINGS {
            if all[at] == 0 && self.memory.image.arch.endian() == Endian::Little {
                at += 1;
                continue;
            }
            let address = area.start + at as u64;
            while self.referenced.first().is_some_and(|first| *first < address) {
                self.referenced = &self.referenced[1..];
            }
            let starts_afresh = at == 0 || all[at - 1] == 0 || self.is_referenced(address);
            let rest = &all[at..end];
            if starts_afresh
                && let Some(string) =
                    self.in_code_page(address, rest, among_code).or_else(|| self.widest(address, rest))
            {
                at += string.size as usize;
                self.found.push(string);
                continue;
            }
            // Most bytes of a table start nothing, and can be passed over quickly.
            if !matches!(all[at], 0 | b'\t'..=b'\r' | 0x1b | b' '..=b'~' | 0xc2..=0xf4)
                && !self.is_referenced(address)
            {
                at += 1;
                continue;
            }
            let length = narrow_length(&all[at..end]);
            let string = self.narrow(
                address,
                &all[at..],
                length,
                among_code,
                at.checked_sub(1).map(|before| all[before]),
            );
            match string.or_else(|| self.wide(address, &all[at..end], among_code)) {
                Some(string) => {
                    at = (string.span().end - area.start) as usize;
                    self.found.push(string);
                }
                // The run's last character may be the first of a wide string.
                None => at += length.saturating_sub(1).max(1),
            }
        }
    }

    fn narrow(
        &self,
        address: Address,
        bytes: &[u8],
        length: usize,
        among_code: bool,
        before: Option<u8>,
    ) -> Option<FoundString> {
        if length < 2 {
            return None;
        }
        // Binary data just before a string often ends in a few printable bytes.
        let inside =
            self.referenced.first().map(|it| (*it - address) as usize).filter(|inside| *inside < length);
        let skipped = inside
            .filter(|inside| *inside < MIN_CHARACTERS && before.is_some_and(|byte| byte != 0))
            .unwrap_or(0);
        let text = str::from_utf8(&bytes[skipped..length]).ok()?;
        let least = match (inside.is_some(), bytes.get(length).is_none_or(|byte| *byte == 0)) {
            (true, true)
                if inside == Some(skipped) && text.is_ascii() && self.memory.image.is_constant(address) =>
            {
                2
            }
            (true, _) => MIN_CHARACTERS,
            (false, true) if !among_code => MIN_CHARACTERS,
            (false, _) => MIN_DOUBTFUL_CHARACTERS,
        };
        text.chars().nth(least - 1)?;
        let encoding = if text.is_ascii() { Encoding::Ascii } else { Encoding::Utf8 };
        Some(FoundString {
            address: address + skipped as u64,
            size: text.len() as u32,
            encoding,
            text: text.to_owned(),
        })
    }

    /// Most bytes are letters in some code page, so more is asked of such text.
    fn in_code_page(&self, address: Address, bytes: &[u8], among_code: bool) -> Option<FoundString> {
        let (code_page, is_referenced) = (self.code_page?, self.is_referenced(address));
        let size = bytes.iter().take(MAX_BYTES).position(|it| *it < b' ' && !b"\t\n\r".contains(it))?;
        if bytes[size] != 0 || narrow_length(bytes) == size || (among_code && !is_referenced) {
            return None;
        }
        let text = code_page.decode_without_bom_handling_and_without_replacement(&bytes[..size])?;
        let mut characters = Vec::from_iter(text.chars());
        let letters = characters.iter().filter(|it| it.is_alphabetic() || **it == ' ').count();
        let is_prose = characters.iter().all(|it| is_text(*it)) && 2 * letters > characters.len();
        let is_table = characters.is_sorted() && characters.len() > MIN_CHARACTERS;
        characters.sort_unstable();
        characters.dedup();
        let least = if is_referenced { 2 } else { MIN_CHARACTERS + 2 };
        (is_prose && !is_table && characters.len() >= least && size >= MIN_CHARACTERS).then(|| FoundString {
            address,
            size: size as u32,
            encoding: Encoding::CodePage,
            text: text.into(),
        })
    }

    /// UTF-32, which is `wchar_t` outside Windows. A table of small numbers looks the same, but not like words.
    fn widest(&mut self, address: Address, bytes: &[u8]) -> Option<FoundString> {
        let endian = self.memory.image.arch.endian();
        let units = bytes.as_chunks::<4>().0.iter().take(MAX_BYTES / 4).map(|it| endian.number(it) as u32);
        let characters = || units.clone().map_while(|it| char::from_u32(it).filter(|it| is_text(*it)));
        let is_referenced = self.is_referenced(address);
        // A table of Unicode's letters is not read again from each of its entries.
        let is_tried = address < self.tried_until && !is_referenced;
        if is_tried || !address.0.is_multiple_of(4) || self.memory.image.platform == Platform::Windows {
            return None;
        }
        let count = characters().count();
        self.tried_until = address + 4 * count as u64;
        let least = if is_referenced { MIN_CHARACTERS } else { MIN_DOUBTFUL_CHARACTERS };
        if count < least || units.clone().nth(count) != Some(0) || characters().is_sorted() {
            return None;
        }
        let text = String::from_iter(characters());
        let encoding = if endian == Endian::Little { Encoding::Utf32Le } else { Encoding::Utf32Be };
        let ascii_capitals = text.bytes().filter(u8::is_ascii_uppercase).count();
        (is_one_language(&text, is_referenced) && (is_referenced || 2 * ascii_capitals < count))
            .then_some(FoundString { address, size: 4 * count as u32, encoding, text })
    }

    fn wide(&self, address: Address, bytes: &[u8], among_code: bool) -> Option<FoundString> {
        let endian = self.memory.image.arch.endian();
        let starts_ascii =
            matches!((bytes, endian), ([1..0x7f, 0, ..], Endian::Little) | ([0, 1..0x7f, ..], Endian::Big));
        if !address.0.is_multiple_of(2) || !(starts_ascii || self.is_referenced(address)) {
            return None;
        }
        let size = |text: &str| 2 * text.encode_utf16().count();
        let is_terminated = |text: &str| bytes[size(text)..].starts_with(&[0, 0]);
        let is_referenced = self.is_referenced(address);
        // Tables of small numbers start like this all the time.
        let is_short = bytes
            .as_chunks::<2>()
            .0
            .iter()
            .take(MIN_CHARACTERS)
            .any(|unit| unit == &[0, 0] || (unit[0] | unit[1]) < b'\t');
        if is_short {
            return None;
        }
        let whole = Some(wide_text(bytes, endian, is_text))
            .filter(|it| is_terminated(it) && is_one_language(it, is_referenced));
        let text = whole.unwrap_or_else(|| wide_text(bytes, endian, |c| c.is_ascii() && is_text(c)));
        // Strings of one or two letters in a row read as wide text too, but code refers to each.
        let has_inner_starts = self
            .referenced
            .iter()
            .find(|it| **it > address)
            .is_some_and(|it| *it < address + size(&text) as u64);
        let may_be_narrow = bytes[..size(&text)].is_ascii()
            && (!text.is_ascii() || self.memory.image.platform != Platform::Windows);
        if is_referenced && has_inner_starts && may_be_narrow {
            return None;
        }
        let is_sure = is_terminated(&text) && (is_referenced || !among_code);
        text.chars().nth(if is_sure { MIN_CHARACTERS } else { MIN_DOUBTFUL_CHARACTERS } - 1)?;
        let encoding = if endian == Endian::Little { Encoding::Utf16Le } else { Encoding::Utf16Be };
        Some(FoundString { address, size: size(&text) as u32, encoding, text })
    }
}

/// What code that takes an address most likely sees there.
#[derive(Debug, PartialEq, Eq)]
pub enum Literal {
    /// This many characters, with the terminator, of this size.
    Text {
        count: u32,
        size: u8,
    },
    /// It could be a very short string, or a small number.
    Ambiguous,
    Other,
}

pub fn literal_at(memory: Memory, strings: &[FoundString], address: Address) -> Literal {
    let bytes = memory.rest(address);
    if let Some(string) = Span::find(strings, address, FoundString::span) {
        let size = string.encoding.unit();
        return Literal::Text { count: (string.span().end - address) as u32 / u32::from(size) + 1, size };
    }
    // A message for Linux's log starts with its level.
    let level = usize::from(matches!(bytes, [1, b'0'..=b'7' | b'c', rest @ ..] if narrow_length(rest) > 2));
    let length = level + narrow_length(&bytes[level..]);
    match &bytes[length..] {
        _ if !memory.image.is_constant(address) => Literal::Other,
        [0, next, ..] if length > 1 || (length == 1 && *next != 0 && bytes.get(3) != Some(&0)) => {
            Literal::Text { count: length as u32 + 1, size: 1 }
        }
        [0, ..] => Literal::Ambiguous,
        _ => Literal::Other,
    }
}
