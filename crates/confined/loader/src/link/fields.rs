//! What a relocation computes, and which bits it goes into, in terms that do not depend on the format.

/// What a relocation computes, before its addend. `S` is the symbol's address and `P` the place's.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    /// `S`
    Absolute,
    /// `S - P`
    Relative,
    /// As those two, but an undefined symbol is certainly a function.
    CallAbsolute,
    Call,
    /// The distance between the pages of `S` and `P`.
    Page,
    /// The symbol's slot in the offset table: its address, from `P`, from the table, and by pages.
    Slot,
    SlotRelative,
    SlotInTable,
    SlotPage,
    /// `S` from the offset table, and the table from `P`.
    FromTable,
    TableRelative,
    /// `S` from the image's base, and from the start of its own section.
    FromBase,
    InSection,
    /// What the relocation at `S` computed.
    SameAs,
    /// What is there already, plus or minus `S`.
    Add,
    Subtract,
    /// A hint for the linker.
    Nothing,
}

/// Where a value goes: `(value + bias) >> shift`, in pieces of (first bit, width, first bit in the word).
#[derive(Clone, Copy)]
pub struct Field {
    /// The word's distance from the place, and its size.
    pub skip: u8,
    pub size: u8,
    bias: u64,
    pub shift: u32,
    pieces: &'static [(u32, u32, u32)],
}

impl Field {
    pub const fn of(size: u8, pieces: &'static [(u32, u32, u32)]) -> Self {
        Self { skip: 0, size, bias: 0, shift: 0, pieces }
    }

    /// The upper part of a value whose lower `shift` bits another instruction supplies.
    pub const fn upper(self, shift: u32, lower_is_signed: bool) -> Self {
        Self { shift, bias: if lower_is_signed { 1 << (shift - 1) } else { 0 }, ..self }
    }

    /// In the word that is so far after the place.
    pub const fn later(self, skip: u8) -> Self {
        Self { skip, ..self }
    }

    pub fn is_whole(&self) -> bool {
        self.shift == 0 && self.pieces == [(0, 8 * u32::from(self.size), 0)]
    }

    pub fn write(&self, word: u64, value: u64) -> u64 {
        let value = value.wrapping_add(self.bias) >> self.shift;
        self.pieces.iter().fold(word, |word, &(from, width, to)| {
            let mask = u64::MAX >> (64 - width);
            word & !(mask << to) | (value >> from & mask) << to
        })
    }

    /// The signed number that the word holds.
    pub fn read(&self, word: u64) -> i64 {
        let value = self
            .pieces
            .iter()
            .fold(0, |all, &(from, width, to)| all | (word >> to & u64::MAX >> (64 - width)) << from);
        let unused = 64 - self.pieces.iter().map(|(from, width, _)| from + width).max().unwrap_or(64);
        ((value << unused) as i64) >> unused
    }
}

pub const BYTE: Field = Field::of(1, &[(0, 8, 0)]);
pub const HALF: Field = Field::of(2, &[(0, 16, 0)]);
pub const WORD: Field = Field::of(4, &[(0, 32, 0)]);
pub const QUAD: Field = Field::of(8, &[(0, 64, 0)]);
pub const BRANCH26: Field = Field::of(4, &[(2, 26, 0)]);
pub const LOW16: Field = Field::of(4, &[(0, 16, 0)]);

pub const ARM_MOVE: Field = Field::of(4, &[(0, 12, 0), (12, 4, 16)]);
pub const THUMB_MOVE: Field = Field::of(4, &[(0, 8, 16), (8, 3, 28), (11, 1, 10), (12, 4, 0)]);
pub const ADR: Field = Field::of(4, &[(0, 2, 29), (2, 19, 5)]);
pub const MOVW: Field = Field::of(4, &[(0, 16, 5)]);
pub const ARM_BRANCH: Field = Field::of(4, &[(2, 24, 0)]);
pub const THUMB_BRANCH: Field = Field::of(4, &[(1, 11, 16), (12, 11, 0)]);
pub const THUMB_CONDITIONAL: Field =
    Field::of(4, &[(1, 11, 16), (12, 6, 0), (18, 1, 29), (19, 1, 27), (20, 1, 10)]);
pub const BRANCH19: Field = Field::of(4, &[(2, 19, 5)]);
pub const BRANCH14: Field = Field::of(4, &[(2, 14, 5)]);

/// Where an AArch64 `add`, load or store has the low twelve bits of an address. A load counts in its own size.
pub fn page_offset(instruction: u64) -> Field {
    const BY_SIZE: [&[(u32, u32, u32)]; 5] =
        [&[(0, 12, 10)], &[(1, 11, 10)], &[(2, 10, 10)], &[(3, 9, 10)], &[(4, 8, 10)]];
    let size = match instruction {
        _ if instruction & 0x3b00_0000 != 0x3900_0000 => 0,
        _ if instruction & 0x0480_0000 == 0x0480_0000 => 4,
        _ => instruction >> 30 & 3,
    };
    Field::of(4, BY_SIZE[size as usize])
}
