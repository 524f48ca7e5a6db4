//! Numbers, characters and strings, as C writes them. What comes from a sample can neither end its literal nor hide.

use std::fmt::Write;

use program::syntax::Integer;
use program::text::one_line;

pub fn integer(Integer { magnitude, is_negative, is_hex, is_unsigned, longs }: Integer) -> String {
    let sign = if is_negative { "-" } else { "" };
    let unsigned = if is_unsigned { "U" } else { "" };
    let long = &"LL"[..longs.min(2).into()];
    if is_hex {
        format!("{sign}{magnitude:#x}{unsigned}{long}")
    } else {
        format!("{sign}{magnitude}{unsigned}{long}")
    }
}

/// With the fewest digits that give the same number back.
pub fn float(value: f64, size: u8) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let (name, suffix) = match size {
        4 => ("(float)", "f"),
        8 => ("", ""),
        _ => ("(long double)", "L"),
    };
    if value.is_nan() {
        format!("{sign}{name}NAN")
    } else if value.is_infinite() {
        format!("{sign}{name}INFINITY")
    } else if size == 4 {
        format!("{:?}{suffix}", value as f32)
    } else if size == 8 || (value.fract() == 0.0 && value.abs() < 1e15) {
        format!("{value:?}{suffix}")
    } else {
        // With a suffix, these digits would be another number.
        format!("{name}{value:?}")
    }
}

fn prefix(is_wide: bool) -> &'static str {
    if is_wide { "L" } else { "" }
}

pub fn character(code: u32, is_wide: bool) -> String {
    let mut literal = format!("{}'", prefix(is_wide));
    match char::from_u32(code) {
        Some('\0') => literal += "\\0",
        Some(c) if is_shown(c) || c.is_ascii() => push_escaped(c, '\'', &mut literal),
        _ => drop(write!(literal, "\\x{code:x}")),
    }
    literal + "'"
}

pub fn text(text: &str, is_wide: bool, is_cut: bool) -> String {
    let mut literal = format!("{}\"", prefix(is_wide));
    text.chars().for_each(|c| push_escaped(c, '"', &mut literal));
    literal + if is_cut { "...\" /* The rest is left out. */" } else { "\"" }
}

/// Whether a reader would see it for what it is.
fn is_shown(c: char) -> bool {
    let is_private = matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}' | '\u{2fa20}'..);
    matches!(c, ' '..='~')
        || (!c.is_control()
            && !c.is_whitespace()
            && !is_private
            && one_line(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8())
}

fn push_escaped(c: char, quote: char, literal: &mut String) {
    let code = u32::from(c);
    match c {
        '\x07'..='\r' => literal.extend(['\\', char::from(b"abtnvfr"[code as usize - 7])]),
        _ if c == quote || c == '\\' => literal.extend(['\\', c]),
        _ if is_shown(c) => literal.push(c),
        // A hex escape would swallow any hex digits that follow it.
        ..='\x7f' => drop(write!(literal, "\\{code:03o}")),
        ..='\u{ffff}' => drop(write!(literal, "\\u{code:04x}")),
        _ => drop(write!(literal, "\\U{code:08x}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_can_neither_end_its_literal_nor_act_in_a_terminal() {
        assert_eq!(
            text("it's \"é\"\\\n\x1b1\0\u{202e}\u{a0}", false, false),
            r#""it's \"é\"\\\n\0331\000\u202e\u00a0""#
        );
        assert_eq!(
            [character(0x27, false), character(0, false), character(0xd800, true)],
            [r"'\''", r"'\0'", r"L'\xd800'"]
        );
    }

    #[test]
    fn a_float_has_the_digits_of_its_own_size() {
        assert_eq!(
            [float(0.1_f32.into(), 4), float(-0.0, 8), float(1e300, 8), float(3.0, 8)],
            ["0.1f", "-0.0", "1e300", "3.0"]
        );
    }
}
