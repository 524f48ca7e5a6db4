//! Reads a patch's source, which may have the notation of the decompiled C that it was edited from.

use std::sync::LazyLock;

use program::syntax::{Intrinsic, own_members};
use regex::{Captures, Regex};
use render::compiling::{self, Helper};

macro_rules! pattern {
    ($name:ident, $text:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("it is valid"));
    };
}

pattern!(LITERAL, r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//.*"#);
pattern!(PART, r"\._(\d+)_(\d+)_");
pattern!(CALL, r"\b([A-Za-z_]\w*)\(");
pattern!(
    HELPER,
    r"^(CONCAT|SUB|ZEXT|SEXT|CARRY|SCARRY|SBORROW|TZCOUNT|BSWAP|BITREVERSE|ROTL|ROTR|u?int)(\d+)(?:_t)?$"
);

/// The line with each literal and comment blanked out, byte for byte.
pub fn without_literals(line: &str) -> String {
    LITERAL.replace_all(line, |found: &Captures| "\"".repeat(found[0].len())).into_owned()
}

/// Changes what is outside literals and comments.
fn in_code(line: &str, change: impl Fn(&str) -> String) -> String {
    let (mut changed, mut done) = (String::new(), 0);
    for literal in LITERAL.find_iter(line) {
        changed.extend([&change(&line[done..literal.start()]), literal.as_str()]);
        done = literal.end();
    }
    changed + &change(&line[done..])
}

pub fn compilable(lines: &[String]) -> Vec<String> {
    let convert = |line: &String| with_parts(in_code(line, compiling::without_scopes));
    let mut lines = Vec::from_iter(lines.iter().map(convert));
    // C wants a statement after a label.
    for index in 1..lines.len() {
        if lines[index].trim() == "}" && lines[index - 1].ends_with(':') && !lines[index - 1].contains("//") {
            lines[index - 1].push(';');
        }
    }
    lines
}

/// Writes `x._4_2_` as `PART(x, 4, uint16_t)`.
fn with_parts(mut line: String) -> String {
    loop {
        let code = without_literals(&line);
        let Some(found) = PART.captures(&code) else { return line };
        let (span, mut depth) = (found.get_match().range(), 0);
        let ends = |(at, c): &(usize, char)| {
            depth += i32::from(matches!(c, ')' | ']')) - i32::from(matches!(c, '(' | '['));
            let is_arrow = code[*at..].starts_with("->") || (*c == '>' && code[..*at].ends_with('-'));
            // A cast in front is no part of it.
            let is_cast = *c == ')'
                && depth == 1
                && code[at + 1..]
                    .starts_with(|next: char| next.is_alphanumeric() || matches!(next, '_' | '('));
            is_cast
                || depth < 0
                || (depth == 0 && !c.is_alphanumeric() && !matches!(c, '_' | '.' | '(' | '[') && !is_arrow)
        };
        let start = code[..span.start].char_indices().rev().find(ends).map_or(0, |(at, c)| at + c.len_utf8());
        let (before, after) = compiling::part(found[1].parse().unwrap_or(0), found[2].parse().unwrap_or(1));
        line = format!("{}{before}{}{after}{}", &line[..start], &line[start..span.start], &line[span.end..]);
    }
}

/// The names that a line without literals calls, with how many arguments.
pub fn calls(code: &str) -> impl Iterator<Item = (&str, usize)> {
    CALL.captures_iter(code).filter_map(move |found| {
        let (name, mut depth) = (found.get(1)?, 0);
        let inside = code[name.end() + 1..].chars().map_while(|c| {
            depth += i32::from(matches!(c, '(' | '{')) - i32::from(matches!(c, ')' | '}'));
            (depth >= 0).then_some(if depth == 0 { c } else { 'x' })
        });
        let inside: String = inside.collect();
        Some((
            name.as_str(),
            if matches!(inside.as_str(), "" | "void") { 0 } else { inside.matches(',').count() + 1 },
        ))
    })
}

/// Which of the decompiler's operations, odd types or places on the stack a word is.
pub fn helper(word: &str) -> Option<Helper> {
    if let Some(offset) = word.strip_prefix("caller_frame_").and_then(|it| i64::from_str_radix(it, 16).ok()) {
        return Some(Helper::Frame(offset));
    }
    if own_members(word, 0).is_some() {
        return Some(Helper::Structure(word.into()));
    }
    if Intrinsic::Other(word.into()).has_meaning() {
        return Some(Helper::Operation(Intrinsic::Other(word.into())));
    }
    if word == "system_call" {
        return Some(Helper::SystemCalls);
    }
    let found = HELPER.captures(word)?;
    let (stem, digits) = (&found[1], &found[2]);
    let number: u32 = digits.parse().ok()?;
    // In `SUB164`, the sizes are 16 and 4, and in `ZEXT816` they are 8 and 16.
    let has_short_first =
        digits.len() == 3 && (matches!(stem, "ZEXT" | "SEXT") || !digits.starts_with(['1', '2', '3']));
    let (first, second) = digits.split_at(if has_short_first { 1 } else { digits.len().div_ceil(2) });
    let sizes = first.parse().ok().zip(second.parse().ok());
    Some(Helper::Operation(match (stem, sizes) {
        ("CONCAT", Some((high, low))) => Intrinsic::Concatenate { high, low },
        ("SUB", Some((from, to))) => Intrinsic::Truncate { from, to },
        ("ZEXT", Some((from, to))) => Intrinsic::ZeroExtend { from, to },
        ("SEXT", Some((from, to))) => Intrinsic::SignExtend { from, to },
        ("TZCOUNT", _) => Intrinsic::TrailingZeros(number / 8),
        ("BSWAP", _) => Intrinsic::SwapBytes(number / 8),
        ("BITREVERSE", _) => Intrinsic::ReverseBits(number / 8),
        ("ROTL", _) => Intrinsic::RotateLeft(number / 8),
        ("ROTR", _) => Intrinsic::RotateRight(number / 8),
        ("CARRY", _) => Intrinsic::Carry(number),
        ("SCARRY", _) => Intrinsic::SignedCarry(number),
        ("SBORROW", _) => Intrinsic::SignedBorrow(number),
        ("int" | "uint", _) if word.ends_with("_t") => {
            return Some(Helper::Integer { is_signed: stem == "int", bytes: number / 8 });
        }
        _ => return None,
    }))
}
