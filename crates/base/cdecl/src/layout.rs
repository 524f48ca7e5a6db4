//! Places the members of a structure or a union, as the target's compiler would.
//!
//! All is counted in bits. GCC and clang put a bit field at the next free bit, unless it would then cross a unit of its
//! own type. MSVC hands out whole units, and only neighbouring bit fields of one size share one:
//!
//! ```text
//! struct { char a : 3; int b : 4; }    GCC: b is at bit 3, of 4 bytes.    MSVC: b is at bit 32, of 8 bytes.
//! ```

use crate::Target;

/// What placing needs to know of a member.
#[derive(Clone, Copy)]
pub struct Shape {
    /// Both are its type's, in bytes.
    pub size: u32,
    pub alignment: u32,
    pub bits: Option<u32>,
    /// From its own attributes.
    pub align: Option<u32>,
    pub is_packed: bool,
    pub has_name: bool,
}

#[derive(Clone, Copy)]
pub struct Layout {
    target: Target,
    is_union: bool,
    /// The most that a member is aligned to, from `#pragma pack`.
    pack: Option<u32>,
    /// The first bit that no member has.
    pub next_bit: u64,
    /// Where the storage ends, which with MSVC includes the rest of a bit field's unit.
    end_bit: u64,
    /// The size of the unit that the last member is in, if it is a bit field.
    unit: Option<u32>,
    pub alignment: u32,
}

impl Layout {
    pub fn new(target: Target, is_union: bool, pack: Option<u32>, align: Option<u32>) -> Self {
        Self { target, is_union, pack, next_bit: 0, end_bit: 0, unit: None, alignment: align.unwrap_or(1) }
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.end_bit.div_ceil(8).next_multiple_of(self.alignment.into())
    }

    /// Returns the member's first bit.
    pub fn place(&mut self, member: Shape) -> u64 {
        if self.is_union {
            (self.next_bit, self.unit) = (0, None);
        }
        let natural = if member.is_packed { 1 } else { member.alignment };
        let alignment = natural.max(member.align.unwrap_or(1)).min(self.pack.unwrap_or(u32::MAX));
        let start = if self.target.is_windows() {
            self.place_as_msvc(member, alignment)
        } else {
            self.place_as_gcc(member, alignment)
        };
        self.next_bit = start + member.bits.map_or(bits_of(member.size), u64::from);
        self.end_bit = self.end_bit.max(self.next_bit);
        start
    }

    fn place_as_gcc(&mut self, member: Shape, mut alignment: u32) -> u64 {
        let stays = match member.bits {
            None => false,
            // No packing changes this one.
            Some(0) => {
                alignment = member.alignment;
                false
            }
            Some(_) if member.align.is_some() => false,
            Some(_) if member.is_packed || self.pack.is_some() => true,
            Some(width) => self.next_bit % bits_of(alignment) + u64::from(width) <= bits_of(member.size),
        };
        if member.has_name || member.bits.is_none() || self.target.aligns_to_nameless_bits() {
            self.alignment = self.alignment.max(alignment);
        }
        if stays { self.next_bit } else { self.next_bit.next_multiple_of(bits_of(alignment)) }
    }

    fn place_as_msvc(&mut self, member: Shape, alignment: u32) -> u64 {
        let unit = self.unit.take();
        match member.bits {
            Some(0) if unit.is_none() => return self.next_bit,
            Some(0) | None => {}
            Some(width) => {
                self.unit = Some(member.size);
                if unit == Some(member.size) && self.next_bit + u64::from(width) <= self.end_bit {
                    return self.next_bit;
                }
            }
        }
        let start = if self.is_union { 0 } else { self.end_bit.next_multiple_of(bits_of(alignment)) };
        if self.unit.is_some() {
            self.end_bit = self.end_bit.max(start + bits_of(member.size));
        }
        self.alignment = self.alignment.max(alignment);
        start
    }
}

fn bits_of(bytes: u32) -> u64 {
    u64::from(bytes) * 8
}
