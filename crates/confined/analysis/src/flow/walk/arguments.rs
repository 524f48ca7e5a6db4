//! What the values at a call say of how many arguments it has.

use program::processor::SystemCalls;
use program::{Address, Arch, Platform, Span};

use crate::flow::state::State;
use crate::flow::{Formatted, Known};
use crate::isa::ir::Reads;
use crate::prototypes;

/// No function takes its format later than this.
const FORMAT_POSITIONS: usize = 5;
const MAX_FORMAT_BYTES: usize = 512;

pub fn of_system_call(world: &Known, state: &State) -> Reads {
    let image = world.memory.image;
    let Some(convention) = SystemCalls::of(image) else { return Reads::default() };
    let known = state.get(convention.number).number().and_then(|it| prototypes::of_system_call(image, it));
    let parameters = known.iter().flat_map(|(_, parameters)| parameters);
    let size = |it: &program::Parameter| it.ty.size(world.abi.word, &|_| 0) as u8;
    parameters
        .zip(convention.arguments)
        .fold(Reads::default(), |all, (it, register)| all | Reads::of(*register, size(it)))
}

/// Also gives the text that was read.
pub fn of_format(world: &Known, state: &State) -> Option<(Formatted, Span)> {
    let registers = world.abi.declared_arguments().iter().take(FORMAT_POSITIONS).enumerate();
    let texts = registers.filter_map(|(position, register)| {
        let address = Address(state.get(*register).number()?);
        (address.0 >= 0x100 && world.memory.image.is_constant(address)).then_some(())?;
        let bytes = world.memory.rest(address);
        let is_text = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\t'..=b'\r' | 0x80..);
        let length = bytes.iter().take(MAX_FORMAT_BYTES).take_while(is_text).count();
        (length > 0 && bytes.get(length) == Some(&0)).then(|| (position, address, &bytes[..length]))
    });
    let (position, address, text) = texts
        .reduce(|first, next| if first.2.contains(&b'%') || first.1 == next.1 { first } else { next })?;
    Some((count(world, position, text), Span::new(address, text.len() as u64 + 1)))
}

/// Any letter is taken for a conversion, since programs have their own.
fn count(world: &Known, position: usize, mut text: &[u8]) -> Formatted {
    let image = world.memory.image;
    let has_float_registers = matches!(
        (image.arch, image.platform),
        (Arch::X86_64 | Arch::AArch64 | Arch::PowerPc, Platform::Unix)
    );
    let (mut integers, mut floats, mut narrow) = (position + 1, 0, 0_u32);
    while let Some(start) = text.iter().position(|byte| *byte == b'%') {
        text = &text[start + 1..];
        let (options, rest) =
            text.split_at(text.iter().take_while(|it| b"0123456789-+ #'.*hlLjzt!".contains(it)).count());
        text = rest.get(1..).unwrap_or_default();
        let is_long = options.iter().any(|it| b"ljzt".contains(it));
        for _ in options.iter().filter(|it| **it == b'*') {
            (narrow, integers) = (narrow | 1 << integers.min(31), integers + 1);
        }
        match rest.first() {
            Some(b'f' | b'e' | b'g' | b'a') if has_float_registers => floats += 1,
            Some(b'f' | b'e' | b'g' | b'a') if world.abi.word == 4 => {
                integers = integers.next_multiple_of(2) + 2
            }
            Some(_) if world.abi.word == 4 && options.ends_with(b"ll") => {
                integers = integers.next_multiple_of(2) + 2
            }
            Some(b'd' | b'i' | b'u' | b'x' | b'X' | b'o' | b'c') if !is_long => {
                (narrow, integers) = (narrow | 1 << integers.min(31), integers + 1);
            }
            Some(letter) if letter.is_ascii_alphabetic() && *letter != b'm' => integers += 1,
            // SQLite has `%z`, which in C only says how long the next letter's number is.
            _ if options.ends_with(b"z") => integers += 1,
            _ => {}
        }
    }
    // Apple's arm64 passes all that is unnamed on the stack.
    let most =
        if (image.arch, image.platform) == (Arch::AArch64, Platform::Apple) { position + 1 } else { 32 };
    Formatted { integers: integers.min(most) as u8, floats: floats.min(32), narrow: narrow as u8 }
}
