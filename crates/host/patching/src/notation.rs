//! Reads a patch's source, which may have the notation of the decompiled C that it was edited from.

use std::sync::LazyLock;

use program::syntax::Intrinsic;
use program::{Type, Variable};
use regex::{Captures, Regex};
use render::compiling::{Helper, scalar};

macro_rules! pattern {
    ($name:ident, $text:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("it is valid"));
    };
}

pattern!(LITERAL, r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//.*"#);
pattern!(PART, r"\._(\d+)_(\d+)_");
pattern!(BYTES, r"\buint8_t (?:(\(\*+\)|\(\*+\w+\)|\w+) ?)?\[(\d+)\]");
pattern!(CALL, r"\b([A-Za-z_]\w*)\(");
pattern!(HELPER, r"^(CONCAT|SUB|ZEXT|SEXT|CARRY|SCARRY|SBORROW|results|u?int)(\d+)(?:_t)?$");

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

/// The type with each array of bytes that the decompiler uses as one value made an integer.
fn with_numbers(text: &str) -> String {
    let integer = |found: &Captures| {
        let rest = found.get(1).map_or("", |it| it.as_str()).replace(['(', ')'], "");
        format!("uint{}_t {rest}", found[2].parse::<u64>().unwrap_or(1).saturating_mul(8))
            .trim_end()
            .to_owned()
    };
    BYTES.replace_all(text, integer).into_owned()
}

pub fn compilable(lines: &[String], variables: &[Variable]) -> Vec<String> {
    let is_assigned = |name: &str| {
        lines.iter().any(|line| line.contains(&format!("{name} = ")) || line.contains(&format!(" = {name};")))
    };
    let arrays = variables
        .iter()
        .filter(|it| matches!((&it.ty, scalar(&it.ty)), (Type::Array(..), Type::Unsigned(_))));
    let values: Vec<_> = arrays
        .filter(|it| it.id.stack_offset().is_none_or(|offset| offset >= 0) || is_assigned(&it.name))
        .map(|it| &it.name)
        .collect();
    let indexed = Regex::new(&format!(
        r"\b({})\[",
        Vec::from_iter(values.iter().map(|name| regex::escape(name))).join("|")
    ))
    .ok();
    let convert =
        |code: &str| {
            let is_buffer = |found: &Captures| {
                found.get(1).is_some_and(|name| {
                    !name.as_str().starts_with('(') && !values.iter().any(|it| *it == name.as_str())
                })
            };
            let code = BYTES.replace_all(code, |found: &Captures| {
                if is_buffer(found) { found[0].into() } else { with_numbers(&found[0]) }
            });
            let code = indexed
                .as_ref()
                .filter(|_| !values.is_empty())
                .map_or(code.clone(), |it| it.replace_all(&code, "((uint8_t *)&$1)["));
            code.replace("::", "__")
        };
    let mut lines: Vec<_> = lines.iter().map(|line| with_parts(in_code(line, convert))).collect();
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
        let bits = found[2].parse::<u64>().unwrap_or(1).saturating_mul(8);
        line = format!(
            "{}PART({}, {}, uint{bits}_t){}",
            &line[..start],
            &line[start..span.start],
            &found[1],
            &line[span.end..]
        );
    }
}

/// The names that a line without literals calls, with how many arguments.
pub fn calls(code: &str) -> impl Iterator<Item = (&str, usize)> {
    CALL.captures_iter(code).filter_map(move |found| {
        let (name, mut depth) = (found.get(1)?, 0);
        let inside = code[name.end() + 1..].chars().map_while(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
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
    let offset = |prefix| i64::from_str_radix(word.strip_prefix(prefix)?, 16).ok();
    if let Some(offset) = offset("caller_frame_").or(offset("frame_").map(i64::wrapping_neg)) {
        return Some(Helper::Frame(offset));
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
        ("CARRY", _) => Intrinsic::Carry(number),
        ("SCARRY", _) => Intrinsic::SignedCarry(number),
        ("SBORROW", _) => Intrinsic::SignedBorrow(number),
        ("results", _) => return Some(Helper::Results(number as usize)),
        ("int" | "uint", _) if word.ends_with("_t") => {
            return Some(Helper::Integer { is_signed: stem == "int", bytes: number / 8 });
        }
        _ => return None,
    }))
}
