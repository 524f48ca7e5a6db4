//! The arguments that a `printf` or `scanf` format asks for.

use program::{Arch, Image, Platform, Type};

const MAX_ARGUMENTS: usize = 64;

/// `None` if the text has a conversion that we cannot be sure of. `width` is its character's size.
pub fn arguments(image: &Image, mut text: &[u8], scans: bool, width: u8) -> Option<Vec<Type>> {
    let (pointer, is_windows) = (image.arch.pointer_size(), image.platform == Platform::Windows);
    let wide = if is_windows { 2 } else { 4 };
    let mut types = Vec::new();
    while let Some(start) = text.iter().position(|c| *c == b'%') {
        text = &text[start + 1..];
        let options = take_while(&mut text, |c| c.is_ascii_digit() || b"-+ #'.*".contains(&c));
        let stars = options.iter().filter(|c| **c == b'*').count();
        let length = match text {
            [b'I', b'6', b'4', ..] | [b'I', b'3', b'2', ..] => text.split_off(..3)?,
            _ => take_while(&mut text, |c| b"hlLqjztI".contains(&c)),
        };
        let size = match length {
            b"hh" if scans => 1,
            b"h" if scans => 2,
            b"l" if is_windows => 4,
            b"l" | b"z" | b"t" | b"I" => pointer,
            b"ll" | b"q" | b"j" | b"L" | b"I64" => 8,
            _ => 4,
        };
        let conversion = *text.split_off_first()?;
        // On Windows a wide format's plain `%s` is wide too.
        let character = match (length, conversion) {
            (b"l", _) => wide,
            (b"h", _) => 1,
            (_, b'S') if is_windows => 3 - width.min(2),
            (_, b'S') => wide,
            _ if is_windows => width,
            _ => 1,
        };
        let value = match conversion {
            b'%' => continue,
            b'm' if !scans => continue,
            b'd' | b'i' => Type::Signed(size),
            b'u' | b'x' | b'X' | b'o' => Type::Unsigned(size),
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' if length != b"L" => {
                Type::Float(if scans && length.is_empty() { 4 } else { 8 })
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A'
                if matches!(image.arch, Arch::X86 | Arch::X86_64) && !is_windows =>
            {
                Type::Float(10)
            }
            b'c' if !scans => Type::Signed(4),
            b's' | b'S' if !scans => Type::Char(character).pointer(),
            b'c' | b's' | b'S' => Type::Char(character),
            b'[' if scans => {
                text = text.strip_prefix(b"^").unwrap_or(text).get(1..)?;
                take_while(&mut text, |c| c != b']');
                Type::Char(character)
            }
            b'p' => Type::Void.pointer(),
            b'n' if scans => Type::Signed(size),
            b'n' => Type::Signed(size).pointer(),
            _ => return None,
        };
        match (scans, stars) {
            (true, 0) => types.push(value.pointer()),
            (true, _) => {}
            (false, _) => types.extend(std::iter::repeat_n(Type::Signed(4), stars).chain([value])),
        }
    }
    (types.len() <= MAX_ARGUMENTS).then_some(types)
}

fn take_while<'t>(text: &mut &'t [u8], accept: impl Fn(u8) -> bool) -> &'t [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|c| accept(**c)).count());
    *text = rest;
    taken
}

#[cfg(test)]
mod tests {
    use program::Format;

    use super::*;

    #[test]
    fn conversions_give_their_types() {
        let image = Image::new(Format::Elf, Arch::X86_64, Platform::Unix);
        let of = |text: &str, scans| arguments(&image, text.as_bytes(), scans, 1);
        let text = || Type::Char(1).pointer();
        assert_eq!(
            of("100%% %-*.3s %zu %f", false),
            Some(vec![Type::Signed(4), text(), Type::Unsigned(8), Type::Float(8)])
        );
        assert_eq!(
            of("%hd %*s %9[^]%] %f", true),
            Some(vec![Type::Signed(2).pointer(), text(), Type::Float(4).pointer()])
        );
        assert_eq!(of("%2$s", false), None);
        assert_eq!(of("%", false), None);
    }
}
