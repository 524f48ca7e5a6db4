//! Constant expressions, for array sizes, enumerators and `#if`.

use program::Result;

use crate::tokens::{Cursor, is_word};

const MAX_DEPTH: usize = 64;
/// From the loosest to the tightest.
const LEVELS: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// What the words in an expression mean.
pub trait Meanings<'t> {
    fn constant(&self, name: &str) -> Option<i64>;
    /// `operator` is `sizeof` or a spelling of `_Alignof`, and the tokens are a type.
    fn measure(&mut self, operator: &str, tokens: &[&'t str]) -> Result<i64>;
}

type Names<'n, 't> = &'n mut dyn Meanings<'t>;

const MEASURES: &[&str] = &["sizeof", "_Alignof", "alignof", "__alignof", "__alignof__"];

pub fn evaluate<'t>(cursor: &mut Cursor<'_, 't>, names: Names<'_, 't>) -> Result<i64> {
    choice(cursor, names, 0)
}

fn choice<'t>(cursor: &mut Cursor<'_, 't>, names: Names<'_, 't>, depth: usize) -> Result<i64> {
    let condition = binary(cursor, names, 0, depth)?;
    if !cursor.eat("?") {
        return Ok(condition);
    }
    let yes = choice(cursor, names, depth + 1)?;
    cursor.expect(":")?;
    choice(cursor, names, depth + 1).map(|no| if condition != 0 { yes } else { no })
}

fn binary<'t>(
    cursor: &mut Cursor<'_, 't>,
    names: Names<'_, 't>,
    loosest: usize,
    depth: usize,
) -> Result<i64> {
    let mut left = unary(cursor, names, depth)?;
    while let Some(level) = (loosest..LEVELS.len()).find(|level| LEVELS[*level].contains(&cursor.peek())) {
        let (operator, right) = (cursor.next(), binary(cursor, names, level + 1, depth)?);
        left = match operator {
            "||" => (left != 0 || right != 0).into(),
            "&&" => (left != 0 && right != 0).into(),
            "|" => left | right,
            "^" => left ^ right,
            "&" => left & right,
            "==" => (left == right).into(),
            "!=" => (left != right).into(),
            "<" => (left < right).into(),
            ">" => (left > right).into(),
            "<=" => (left <= right).into(),
            ">=" => (left >= right).into(),
            "<<" => left.wrapping_shl(right as u32),
            ">>" => left.wrapping_shr(right as u32),
            "+" => left.wrapping_add(right),
            "-" => left.wrapping_sub(right),
            "*" => left.wrapping_mul(right),
            _ if right == 0 => return Err(cursor.error("division by zero".into())),
            "/" => left.wrapping_div(right),
            _ => left.wrapping_rem(right),
        };
    }
    Ok(left)
}

fn unary<'t>(cursor: &mut Cursor<'_, 't>, names: Names<'_, 't>, depth: usize) -> Result<i64> {
    if depth > MAX_DEPTH {
        return Err(cursor.error("the expression is nested too deeply".into()));
    }
    let token = cursor.peek();
    if MEASURES.contains(&token) && cursor.ahead(1) == "(" {
        cursor.next();
        return names.measure(token, &cursor.group()?);
    }
    let next = cursor.ahead(1);
    let is_cast =
        token == "(" && is_word(next) && names.constant(next).is_none() && !MEASURES.contains(&next);
    if is_cast {
        let start = cursor.rest;
        if cursor.group()?.iter().all(|it| is_word(it))
            && let Ok(value) = unary(cursor, names, depth + 1)
        {
            return Ok(value);
        }
        cursor.rest = start;
    }
    let value = match token {
        "(" | "-" | "+" | "~" | "!" => 0,
        _ => number(token)
            .or_else(|| names.constant(token).filter(|_| is_word(token)))
            .ok_or_else(|| cursor.expected("a number"))?,
    };
    cursor.next();
    match token {
        "(" => choice(cursor, names, depth + 1).and_then(|inner| cursor.expect(")").map(|()| inner)),
        "-" => unary(cursor, names, depth + 1).map(i64::wrapping_neg),
        "+" => unary(cursor, names, depth + 1),
        "~" => unary(cursor, names, depth + 1).map(|inner| !inner),
        "!" => unary(cursor, names, depth + 1).map(|inner| (inner == 0).into()),
        _ => Ok(value),
    }
}

pub fn number(token: &str) -> Option<i64> {
    if let [b'\'', inside @ .., b'\''] = token.as_bytes() {
        return match inside {
            br"\n" => Some(10),
            br"\r" => Some(13),
            br"\t" => Some(9),
            br"\0" => Some(0),
            [b'\\', escaped] => Some((*escaped).into()),
            _ => (inside.len() <= 8).then(|| inside.iter().fold(0, |all, byte| all << 8 | i64::from(*byte))),
        };
    }
    let (radix, digits) = match token.trim_end_matches(['u', 'U', 'l', 'L']) {
        digits if digits.starts_with("0x") || digits.starts_with("0X") => (16, &digits[2..]),
        digits if digits.starts_with("0b") => (2, &digits[2..]),
        digits => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    u64::from_str_radix(digits, radix).ok().map(|value| value as i64)
}
