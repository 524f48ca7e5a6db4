//! Pointers, and the bytes that an access through one can touch.

use std::collections::{BTreeMap, BTreeSet};

use engine::View;
use program::{Address, ReferenceKind, Result, Span};

/// Where nothing says how long an array is, it is taken to have at least so many elements.
const ELEMENTS: i64 = 8;
/// Code may read so much of a buffer by its addresses. What it reads further on is another variable.
const HEADER_BYTES: i64 = 512;
const MAX_TABLE_ELEMENTS: i64 = 256;
/// Places in the image that are further apart are in different objects.
const NEAR: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Region {
    /// It is no pointer but a constant, which may be a buffer's length.
    Number,
    Image,
    /// Of one copy of a function.
    Frame(usize),
    /// All that one call allocates or returns, and how many further levels of pointers it is taken to hold.
    Block(u32, u8),
}

/// It is `start + phase`, plus any multiple of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub region: Region,
    pub start: i64,
    phase: u32,
    pub stride: u32,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Bytes(u32),
    /// To the end of the object.
    Rest,
}

/// `size` bytes at `start`, and again after each `stride` up to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    start: i64,
    end: i64,
    pub size: u32,
    stride: u32,
}

impl Pointer {
    pub fn exact(region: Region, start: i64) -> Self {
        Self { region, start, phase: 0, stride: 0 }
    }

    pub fn moved(self, by: i64) -> Self {
        match i64::from(self.stride) {
            0 => Self { start: self.start.wrapping_add(by), ..self },
            stride => {
                Self { phase: i64::from(self.phase).wrapping_add(by).rem_euclid(stride) as u32, ..self }
            }
        }
    }

    /// An index within an element leaves it in the same member.
    pub fn indexed(self, stride: u32) -> Self {
        Self { stride: self.stride.max(stride), ..self }
    }

    pub fn is_near(self, other: Self) -> bool {
        (self.region, self.stride, other.stride) == (other.region, 0, 0)
            && (matches!(self.region, Region::Block(..)) || self.start.abs_diff(other.start) < NEAR)
    }
}

impl Cell {
    pub fn exact(start: i64, size: u32) -> Self {
        Self { start, end: start.saturating_add(size.into()), size, stride: 0 }
    }

    pub fn overlaps(self, other: Self) -> bool {
        let (array, other) = if self.stride >= other.stride { (self, other) } else { (other, self) };
        let width = if other.stride == array.stride {
            other.size.into()
        } else {
            other.end.saturating_sub(other.start)
        };
        let is_in_step = || {
            let distance = other.start.wrapping_sub(array.start).rem_euclid(array.stride.into());
            distance < array.size.into() || distance.saturating_add(width) > array.stride.into()
        };
        array.start < other.end && other.start < array.end && (array.stride == 0 || is_in_step())
    }
}

/// What is known of where objects end.
pub struct Layout {
    pub word: u32,
    /// For each copy of a function, its variables on the stack: where each starts and ends.
    pub frames: Vec<Vec<(i64, i64)>>,
    /// The places in the image whose addresses are taken. Sorted.
    taken: Vec<Address>,
    /// Those that code reads or writes by their addresses.
    used: BTreeSet<i64>,
    stored: BTreeMap<i64, Address>,
    /// Each with whether it can be written.
    segments: Vec<(Span, bool)>,
}

impl Layout {
    pub fn of(view: &View) -> Result<Self> {
        let references = view.program().references()?;
        let mut taken =
            Vec::from_iter(references.iter().filter(|it| it.kind >= ReferenceKind::Address).map(|it| it.to));
        taken.sort_unstable();
        taken.dedup();
        let stored = references.iter().filter(|it| it.kind == ReferenceKind::Pointer);
        Ok(Self {
            word: view.image().arch.pointer_size().into(),
            frames: Vec::new(),
            taken,
            used: references
                .iter()
                .filter(|it| matches!(it.kind, ReferenceKind::Read | ReferenceKind::Write))
                .map(|it| it.to.0 as i64)
                .collect(),
            stored: stored.map(|it| (it.from.0 as i64, it.to)).collect(),
            segments: view.image().segments.iter().map(|it| (it.span, it.permissions.write)).collect(),
        })
    }

    pub fn is_taken(&self, address: u64) -> bool {
        self.taken.binary_search(&Address(address)).is_ok()
    }

    pub fn is_constant(&self, address: i64) -> bool {
        self.segments.iter().any(|it| !it.1 && it.0.contains(Address(address as u64)))
    }

    pub fn is_variable(&self, address: i64) -> bool {
        self.segments.iter().any(|it| it.1 && it.0.contains(Address(address as u64)))
    }

    /// Those that the file has there.
    pub fn pointers_in(&self, cell: Cell) -> Vec<Pointer> {
        let inside = self.stored.range(cell.start..cell.end.max(cell.start));
        let own = inside.filter(|it| cell.overlaps(Cell::exact(*it.0, 1)));
        own.map(|it| Pointer::exact(Region::Image, it.1.0 as i64)).collect()
    }

    fn object_end(&self, Pointer { region, start, stride, .. }: Pointer) -> i64 {
        let elements = |count: i64| start.saturating_add(count * i64::from(stride.max(1)));
        let is_table = stride >= self.word;
        match region {
            Region::Frame(copy) => {
                let around = self.frames[copy].iter().filter(|it| (it.0..it.1).contains(&start));
                around.map(|it| it.1).max().unwrap_or(elements(ELEMENTS))
            }
            Region::Image => {
                // Code takes the addresses of the members of a table's first element too.
                let next = self.taken.partition_point(|it| (it.0 as i64) < elements(1));
                let end = self.taken.get(next).map_or(i64::MAX, |it| it.0 as i64);
                let variable = self.used.range(elements(ELEMENTS)..).next().copied().unwrap_or(i64::MAX);
                if is_table {
                    end.min(variable).min(elements(MAX_TABLE_ELEMENTS))
                } else {
                    end.min(self.used.range(elements(HEADER_BYTES)..).next().copied().unwrap_or(i64::MAX))
                        .max(elements(ELEMENTS))
                }
            }
            _ if start == 0 || is_table => i64::MAX,
            _ => elements(2 * ELEMENTS),
        }
    }

    pub fn cell(&self, pointer: Pointer, extent: Extent) -> Cell {
        let start = pointer.start.saturating_add(pointer.phase.into());
        match (extent, pointer.stride) {
            (Extent::Bytes(size), 0) => Cell::exact(start, size),
            (Extent::Bytes(size), stride) => {
                let end = self.object_end(pointer).max(start.saturating_add(size.into()));
                Cell { start, end, size, stride: if stride > size { stride } else { 0 } }
            }
            (Extent::Rest, _) => Cell { start, end: self.object_end(pointer), size: 0, stride: 0 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_of_an_arrays_elements_are_kept_apart() {
        let member = |start| Cell { start, end: 240, size: 4, stride: 24 };
        assert!(member(8).overlaps(member(32)) && !member(8).overlaps(member(12)));
        assert!(member(8).overlaps(Cell::exact(56, 4)) && !member(8).overlaps(Cell::exact(60, 4)));
        assert!(member(8).overlaps(Cell::exact(24, 16)) && !member(8).overlaps(Cell::exact(248, 4)));
    }
}
