//! Where each byte of a value has come from. A sweep keeps a byte of marks beside every byte of registers and memory, so that
//! it can tell text that the program has decoded from text that it has only copied, or made of what the emulator assumed.
//! A byte without marks is from an instruction.

use crate::machine::Machine;
use crate::operation::{Code, Operation, Wide, pcode};

/// It depends on something that the emulator has made up.
pub const ASSUMED: u8 = 1;
/// It has been read from the file's data.
pub const COPIED: u8 = 2;
/// Arithmetic or a table has made it.
pub const COMPUTED: u8 = 4;
/// It has been read by itself, as a letter is. An address that has one of these is a place in a table.
const LETTER: u8 = 8;
/// Only in memory: it is still where the loader has put it.
const IN_FILE: u8 = 16;
pub const LOADED: u8 = COPIED | IN_FILE;

/// The same marks on each of eight bytes.
pub const fn each(marks: u8) -> u64 {
    0x0101_0101_0101_0101 * marks as u64
}

/// All ones in each byte that is not zero.
fn used(value: u64) -> u64 {
    let low = each(0x7f);
    ((((value & low) + low) | value) >> 7 & each(1)) * 0xff
}

/// The marks of any byte, on all of them.
fn spread(marks: u64) -> u64 {
    each(marks.to_le_bytes().into_iter().fold(0, |all, it| all | it))
}

/// The marks of each byte, also on those above it. That is as far as it counts in a product.
fn upwards(marks: u64) -> u64 {
    [8, 16, 32].into_iter().fold(marks, |all, shift| all | all << shift)
}

/// Of a value of `size` bytes that is read with the marks `stored`, from an address with the marks `address`.
pub fn of_load(stored: u64, size: usize, address: u64) -> u64 {
    let (index, in_file) = (spread(address), used(stored & each(IN_FILE)));
    let looked_up =
        if index & each(LETTER | ASSUMED) == 0 { 0 } else { each(COMPUTED) | index & each(ASSUMED) };
    stored & !each(IN_FILE) | looked_up & in_file | if size == 1 { LETTER.into() } else { 0 }
}

impl Operation {
    /// Of the result, given the values and the marks of the inputs.
    pub fn marks(&self, [a, b, result]: [u64; 3], [of_a, of_b]: [u64; 2]) -> u64 {
        let changed = used(result ^ a) & used(result ^ b) & each(COMPUTED);
        // A zero that was assumed might have been anything.
        let counts = |value: u64, marks: u64| used(value | marks & each(ASSUMED));
        let is_by_bytes = b.is_multiple_of(8) && b < 64 && of_b & each(ASSUMED) == 0;
        match self.code {
            // A register is cleared so.
            Code::Xor | Code::Subtract if (a, of_a) == (b, of_b) => 0,
            Code::Copy | Code::SignExtend => of_a,
            _ if of_a | of_b == 0 => changed & used(result),
            Code::Add | Code::Subtract => (of_a | of_b | changed) & used(self.number),
            Code::Or | Code::Xor => of_a | of_b | changed,
            Code::And => (of_a | of_b | changed) & counts(a, of_a) & counts(b, of_b),
            Code::Left if is_by_bytes => of_a << b & used(self.number),
            Code::Right | Code::SignedRight if is_by_bytes => of_a >> b & used(self.number),
            Code::Insert => of_a & used(!self.number) | of_b << (self.shift & !7) & used(self.number),
            Code::Multiply => (upwards(of_a | of_b) | each(COMPUTED)) & used(self.number),
            Code::Left => (upwards(of_a) | spread(of_b & 0xff) | each(COMPUTED)) & used(self.number),
            Code::Right | Code::SignedRight => {
                let moved = of_a >> (b & 56);
                (moved | moved >> 8 | spread(of_b & 0xff) | each(COMPUTED)) & used(self.number)
            }
            _ => (spread(of_a | of_b) | each(COMPUTED)) & used(result | 1),
        }
    }
}

impl Wide {
    /// Of each half of the result, given the first two inputs and the marks of their low halves.
    pub fn marks(self, [a, b, result]: [u128; 3], [of_a, of_b]: [u64; 2]) -> u64 {
        let given = [a.to_le_bytes(), b.to_le_bytes()];
        let is_moved = result.to_le_bytes().iter().all(|it| *it == 0 || given.as_flattened().contains(it));
        match self.code {
            pcode::MULT => each(COMPUTED) | upwards(of_a | of_b),
            pcode::DIV..=pcode::SREM => each(COMPUTED) | spread(of_a | of_b),
            pcode::ZEXT | pcode::SEXT => of_a,
            // The lanes of a vector that are not in use may hold anything.
            _ if is_moved => spread(of_a | of_b) & !each(ASSUMED),
            _ => each(COMPUTED),
        }
    }
}

/// What the marks of a text's characters say about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Making {
    Assumed,
    Computed,
    Copied,
    FromInstructions,
}

impl Machine<'_> {
    /// The text at an address, with `%s` for what the program has computed from assumed values, such as a temporary file's letters.
    pub fn as_template(&self, address: u64, width: u64, text: Vec<u32>) -> Vec<u32> {
        let is_invented = |it: &(u32, u8)| it.1 & (ASSUMED | COMPUTED) == ASSUMED | COMPUTED;
        let marks = self.memory.character_marks(address, text.len(), width as usize);
        let marked = Vec::from_iter(text.into_iter().zip(marks));
        let runs = marked.chunk_by(|a, b| is_invented(a) && is_invented(b));
        runs.flat_map(
            |run| if is_invented(&run[0]) { vec![b'%'.into(), b's'.into()] } else { vec![run[0].0] },
        )
        .collect()
    }
}

impl Making {
    pub fn marks(self) -> u8 {
        match self {
            Self::Assumed => ASSUMED,
            Self::Computed => COMPUTED,
            Self::Copied => COPIED,
            Self::FromInstructions => 0,
        }
    }

    pub fn of(characters: &[u8]) -> Self {
        let share = |marks: u8| {
            100 * characters.iter().filter(|it| **it & marks != 0).count() / characters.len().max(1)
        };
        match () {
            () if share(ASSUMED) > 12 => Self::Assumed,
            () if share(COMPUTED) > 33 => Self::Computed,
            () if share(COPIED) > 33 => Self::Copied,
            () => Self::FromInstructions,
        }
    }
}
