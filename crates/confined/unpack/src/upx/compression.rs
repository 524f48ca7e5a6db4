//! UPX's compression methods: three variants of NRV, each with three widths of bit buffer, and LZMA.

use std::io::Read;

use lzma_rust2::LzmaReader;

const LZMA: u8 = 14;

pub fn name(method: u8) -> Option<&'static str> {
    match method {
        2..=4 => Some("NRV2B"),
        5..=7 => Some("NRV2D"),
        8..=10 => Some("NRV2E"),
        LZMA => Some("LZMA"),
        _ => None,
    }
}

/// Gives exactly `size` bytes, or nothing.
pub fn expand(method: u8, packed: &[u8], size: usize) -> Option<Vec<u8>> {
    let expanded = match method {
        _ if packed.len() == size => packed.to_vec(),
        2..=10 => {
            let width = [4, 1, 2][usize::from(method - 2) % 3];
            let variant = [Variant::B, Variant::D, Variant::E][usize::from(method - 2) / 3];
            nrv(variant, Bits { rest: packed, width, word: 0, left: 0 }, size)?
        }
        LZMA => lzma(packed, size)?,
        _ => return None,
    };
    (expanded.len() == size).then_some(expanded)
}

/// Two bytes hold the stream's parameters.
fn lzma(packed: &[u8], size: usize) -> Option<Vec<u8>> {
    let ([first, second], stream) = packed.split_first_chunk()?;
    let [context, literal, position] = [second & 15, second >> 4, first & 7].map(u32::from);
    let window = u32::try_from(size).ok()?.max(4096);
    let mut reader = LzmaReader::new(stream, size as u64, context, literal, position, window, None).ok()?;
    let mut expanded = Vec::new();
    reader.read_to_end(&mut expanded).ok().map(|_| expanded)
}

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    B,
    D,
    E,
}

/// Bits come from little-endian words, highest first. Whole bytes lie between the words.
struct Bits<'b> {
    rest: &'b [u8],
    width: usize,
    word: u32,
    left: usize,
}

impl Bits<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn bit(&mut self) -> Option<u32> {
        if self.left == 0 {
            let word = self.rest.split_off(..self.width)?;
            self.word = word.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
            self.left = 8 * self.width;
        }
        self.left -= 1;
        Some(self.word >> self.left & 1)
    }

    fn append(&mut self, value: u32) -> Option<u32> {
        Some(value.checked_mul(2)? | self.bit()?)
    }

    /// Digits after an implied 1, each followed by a bit that says whether it was the last. With
    /// `in_pairs`, there are two digits between such bits.
    fn number(&mut self, in_pairs: bool) -> Option<u32> {
        let mut value = self.append(1)?;
        while self.bit()? == 0 {
            if in_pairs {
                value = self.append(value - 1)?;
            }
            value = self.append(value)?;
        }
        Some(value)
    }
}

fn nrv(variant: Variant, mut bits: Bits, size: usize) -> Option<Vec<u8>> {
    let (mut output, mut distance) = (Vec::new(), 1);
    while output.len() <= size {
        if bits.bit()? == 1 {
            output.push(bits.byte()?);
            continue;
        }
        // 2 repeats the last distance. D and E keep the length's first bit in the distance's last.
        let mut first = None;
        if let Some(high) = bits.number(variant != Variant::B)?.checked_sub(3) {
            let code = high << 8 | u32::from(bits.byte()?);
            if code == u32::MAX {
                return Some(output);
            }
            (distance, first) =
                if variant == Variant::B { (code + 1, None) } else { (code / 2 + 1, Some(!code & 1)) };
        }
        let length = match (variant, first.or_else(|| bits.bit())?, bits.bit()?) {
            (Variant::E, 1, second) => 1 + second,
            (Variant::E, _, 1) => 3 + bits.bit()?,
            (Variant::E, ..) => bits.number(false)?.checked_add(3)?,
            (_, 0, 0) => bits.number(false)?.checked_add(2)?,
            (_, first, second) => 2 * first + second,
        };
        let is_far = distance > if variant == Variant::B { 0xd00 } else { 0x500 };
        let (from, length) =
            (output.len().checked_sub(distance as usize)?, length as usize + 1 + usize::from(is_far));
        if length > size - output.len() {
            return None;
        }
        (from..from + length).for_each(|index| output.push(output[index]));
    }
    None
}
