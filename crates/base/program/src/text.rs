//! Keeping text from a sample harmless, and reading numbers and names as people write them.

use std::borrow::Cow;
use std::fmt::Write;

const MAX_SUGGESTIONS: usize = 3;

/// Whether a terminal or an editor would act on the character, or hide it, instead of showing it.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
            | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

fn escape(text: &str, needs_it: impl Fn(char) -> bool) -> Cow<'_, str> {
    // Without an early exit, the test of the bytes is done many at a time.
    let is_plain_ascii =
        text.bytes().fold(true, |all, byte| all & byte.is_ascii() & !needs_it((byte & 0x7f).into()));
    if is_plain_ascii || !text.contains(&needs_it) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !needs_it(c) => escaped.push(c),
            '\n' | '\r' | '\t' | '"' | '\\' => escaped.extend(c.escape_default()),
            '\0'..='\x7f' => write!(escaped, "\\x{:02x}", u32::from(c)).expect("writing to a string"),
            _ => escaped.extend(c.escape_unicode()),
        }
    }
    Cow::Owned(escaped)
}

/// Spells out line breaks, terminal controls and invisible characters.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, is_active)
}

/// As [`one_line`], but line breaks stay.
pub fn many_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c != '\n' && is_active(c))
}

/// With one space for each run of white space, and none at the ends.
pub fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// The text between double quotes, such that nothing in it can close them.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", escape(text, |c| is_active(c) || c == '"' || c == '\\'))
}

/// JSON text with the same value, in which the characters that JSON allows raw but a terminal acts
/// on are escaped as well.
pub fn terminal_safe_json(json: &str) -> Cow<'_, str> {
    let needs_it = |c: char| c >= '\x7f' && is_active(c);
    if !json.contains(needs_it) {
        return Cow::Borrowed(json);
    }
    let spell = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    json.chars().map(|c| if needs_it(c) { spell(c) } else { c.to_string() }).collect()
}

/// The first `limit` characters, with an ellipsis if there were more.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// Any name, as one that C allows.
pub fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "_")
}

/// Whether the character may be part of a name in code. None of these can end a statement, open a
/// comment or start a literal.
pub fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.' | ':' | '$' | '@' | '~')
}

/// The identifiers and numbers in C text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| c == '.' || !is_name_character(c))
        .map(|word| word.trim_matches(':'))
        .filter(|word| !word.is_empty())
}

/// Text as editors and shells save it: UTF-8, or whatever a byte order mark says.
pub fn decode(bytes: &[u8]) -> crate::Result<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        Err(crate::Error::invalid("it is not UTF-8 text").hint("save it as UTF-8"))
    } else {
        Ok(text.into_owned())
    }
}

/// Hex with `0x`, else decimal.
pub fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// As [`parse_number`], or with a minus sign, or binary with `0b`.
pub fn parse_signed(text: &str) -> Option<u64> {
    let plain = |text: &str| {
        text.strip_prefix("0b")
            .map_or_else(|| parse_number(text), |digits| u64::from_str_radix(digits, 2).ok())
    };
    text.trim()
        .strip_prefix('-')
        .map_or_else(|| plain(text.trim()), |rest| plain(rest).map(u64::wrapping_neg))
}

/// The few choices that are most like `wanted`, ready to print.
pub fn closest<'c>(wanted: &str, choices: impl Iterator<Item = &'c str>) -> Option<String> {
    let wanted = shorten(wanted, 200).to_lowercase();
    let most = 1 + wanted.len() / 4;
    let distance = |choice: &str| {
        let choice = choice.to_lowercase();
        let typo =
            (choice.len().abs_diff(wanted.len()) <= most).then(|| strsim::osa_distance(&wanted, &choice));
        typo.filter(|typo| *typo <= most)
            .or((wanted.len() > 2 && choice.contains(&wanted)).then(|| most + choice.len()))
    };
    let mut near: Vec<_> = choices.filter_map(|choice| Some((distance(choice)?, choice))).collect();
    near.sort_unstable();
    near.dedup();
    // Beside a near miss, remoter ones are noise.
    let best = near.first()?.0;
    near.retain(|(distance, _)| best > most || *distance == best);
    let names: Vec<_> = near.iter().take(MAX_SUGGESTIONS).map(|(_, name)| format!("`{name}`")).collect();
    Some(names.join(", "))
}

/// How much of a sample's text goes on one line. JSON always has all of it.
pub const SHOWN_CHARACTERS: usize = 1000;

/// How a variant is written in JSON.
pub fn spelling(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

/// A name from the sample, on one line.
pub fn bare(name: &str) -> String {
    one_line(&shorten(name, SHOWN_CHARACTERS)).into_owned()
}

/// A sample's text, between quotes and on one line.
pub fn quote(text: &str) -> String {
    quoted(&shorten(text, SHOWN_CHARACTERS))
}

/// Hex, with any white space in it.
pub fn parse_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(String::from_iter(text.split_whitespace())).ok()
}

/// A number with a noun whose plural is regular.
pub fn count<N: std::fmt::Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1.into() { "" } else { "s" })
}

/// Whether what was found in memory is fit to show as text.
pub fn is_text(text: &str) -> bool {
    text.chars().all(|c| !c.is_control() || c.is_whitespace())
}

pub fn is_c_keyword(word: &str) -> bool {
    const ALL: &str = "NULL auto bool break case char const continue default do double else enum extern \
        false float for goto if int long register return short signed sizeof static struct \
        switch true typedef union unsigned void volatile while";
    ALL.split(' ').any(|it| it == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_direction_marks_are_spelled_out() {
        assert_eq!(one_line("a\x1b[2J\n\u{202e}é"), "a\\x1b[2J\\n\\u{202e}é");
        assert_eq!(many_lines("a\n\rb"), "a\n\\rb");
        assert_eq!(quoted("say \"hi\" \\"), r#""say \"hi\" \\""#);
        assert_eq!(terminal_safe_json("\"\u{9b}é\u{e0041}\""), r#""\u009bé\udb40\udc41""#);
    }
}
