//! Memory in which every address can be read and written, for `check`. Only what the program cannot change is left to
//! the guest's real memory.

use std::ops::Range;
use std::rc::Rc;

use program::{Address, Span};
use rustc_hash::FxHashMap;

/// Each byte of all that nothing has set: a register, a variable or the stack.
pub const JUNK: u8 = 0xa5;
const CELL: u64 = 8;

pub struct Layout {
    /// Sorted and merged.
    pub fixed: Vec<Span>,
    pub stack: Span,
    /// The stack pointer when a function starts.
    pub entry: u64,
}

impl Layout {
    pub fn is_fixed(&self, address: u64) -> bool {
        Span::find(&self.fixed, Address(address), |it| *it).is_some()
    }

    pub fn is_stack(&self, address: u64) -> bool {
        self.stack.contains(Address(address))
    }
}

/// Some of eight aligned bytes.
#[derive(Clone, Copy)]
pub struct Piece {
    pub start: u64,
    /// A bit for each byte.
    pub mask: u8,
    pub bytes: [u8; 8],
}

impl Piece {
    pub fn iter(self) -> impl Iterator<Item = (u64, u8)> {
        (0..CELL)
            .zip(self.bytes)
            .filter(move |(at, _)| self.mask >> at & 1 == 1)
            .map(move |(at, byte)| (self.start + at, byte))
    }
}

#[derive(Clone, Copy)]
struct Cell {
    bytes: [u8; 8],
    /// What each written byte was before.
    before: [u8; 8],
    known: u8,
    written: u8,
}

pub struct Overlay {
    pub layout: Rc<Layout>,
    /// The stack's, and the others.
    cells: [FxHashMap<u64, Cell>; 2],
    written: Vec<u64>,
    /// What bytes outside the stack are that nothing has set depends on this.
    salt: u64,
}

pub fn mix(number: u64) -> u64 {
    let number = (number ^ number >> 31).wrapping_mul(0x7fb5_d329_728e_a185);
    let number = (number ^ number >> 27).wrapping_mul(0x81da_def4_bc2d_d44d);
    number ^ number >> 33
}

/// Each cell that an access touches, the bytes of it that it does, and how far into the access those are.
fn parts(address: u64, size: usize) -> impl Iterator<Item = (u64, Range<usize>, usize)> {
    let skipped = (address % CELL) as usize;
    (0..skipped + size).step_by(CELL as usize).map(move |first| {
        let inside = skipped.saturating_sub(first)..(skipped + size - first).min(CELL as usize);
        ((address - skipped as u64).wrapping_add(first as u64), inside, first.saturating_sub(skipped))
    })
}

fn mask_of(bytes: &Range<usize>) -> u8 {
    ((1_u16 << bytes.end) - (1 << bytes.start)) as u8
}

impl Overlay {
    pub fn new(layout: Rc<Layout>) -> Self {
        Self { layout, cells: Default::default(), written: Vec::new(), salt: 0 }
    }

    pub fn clear(&mut self, salt: u64) {
        self.cells.iter_mut().for_each(FxHashMap::clear);
        self.written.clear();
        self.salt = salt;
    }

    /// As a callee might, forgets all outside the stack, and these parts of it.
    pub fn forget(&mut self, spans: &[Span]) {
        self.cells[1].clear();
        self.salt = mix(self.salt.wrapping_add(1));
        for (start, bytes, _) in spans.iter().flat_map(|it| parts(it.start.0, it.size() as usize)) {
            if let Some(cell) = self.cells[0].get_mut(&start) {
                cell.known &= !mask_of(&bytes);
                cell.bytes[bytes].fill(JUNK);
            }
        }
    }

    fn cell(&mut self, start: u64) -> &mut Cell {
        let is_stack = self.layout.is_stack(start);
        self.cells[usize::from(!is_stack)].entry(start).or_insert_with(|| {
            let bytes = if is_stack { [JUNK; 8] } else { mix(start ^ self.salt).to_le_bytes() };
            Cell { bytes, before: bytes, known: 0, written: 0 }
        })
    }

    /// Says whether all of the bytes have been set.
    pub fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        let mut is_known = true;
        for (start, bytes, done) in parts(address, buffer.len()) {
            let cell = self.cell(start);
            is_known &= !cell.known & mask_of(&bytes) == 0;
            buffer[done..][..bytes.len()].copy_from_slice(&cell.bytes[bytes]);
        }
        is_known
    }

    pub fn write(&mut self, address: u64, new: &[u8]) {
        for (start, bytes, done) in parts(address, new.len()) {
            let cell = self.cell(start);
            let was_clean = cell.written == 0;
            for (at, byte) in bytes.clone().zip(&new[done..]) {
                let old = std::mem::replace(&mut cell.bytes[at], *byte);
                cell.before[at] = if cell.written >> at & 1 == 1 { cell.before[at] } else { old };
            }
            (cell.known, cell.written) = (cell.known | mask_of(&bytes), cell.written | mask_of(&bytes));
            self.written.extend(was_clean.then_some(start));
        }
    }

    /// Sets those of the bytes that are not set, as if they had always been there, and adds them to `made`.
    pub fn supply(&mut self, address: u64, new: &[u8], made: &mut Vec<Piece>) {
        for (start, bytes, done) in parts(address, new.len()) {
            let mut piece = Piece { start, mask: mask_of(&bytes) & !self.cell(start).known, bytes: [0; 8] };
            piece.bytes[bytes.clone()].copy_from_slice(&new[done..][..bytes.len()]);
            self.put(piece);
            made.push(piece);
        }
    }

    pub fn put(&mut self, piece: Piece) {
        let cell = self.cell(piece.start);
        piece.iter().for_each(|(at, byte)| cell.bytes[(at - piece.start) as usize] = byte);
        cell.known |= piece.mask;
    }

    /// What has been written and not yet taken, outside the stack and in these parts of it. Each piece comes with the
    /// bytes that it has replaced. They are sorted.
    pub fn take_written(&mut self, shared: &[Span]) -> Vec<(Piece, [u8; 8])> {
        let mut taken = Vec::new();
        for start in std::mem::take(&mut self.written) {
            let overlap = |span: &Span| span.overlap(Span::new(Address(start), CELL));
            let inside = shared
                .iter()
                .filter_map(overlap)
                .map(|it| mask_of(&((it.start.0 - start) as usize..(it.end.0 - start) as usize)));
            let seen = if self.layout.is_stack(start) { inside.fold(0, |all, it| all | it) } else { u8::MAX };
            let cell = self.cell(start);
            let piece = Piece { start, mask: cell.written & seen, bytes: cell.bytes };
            taken.extend((piece.mask != 0).then_some((piece, cell.before)));
            cell.written &= !seen;
            let is_left = cell.written != 0;
            self.written.extend(is_left.then_some(start));
        }
        taken.sort_unstable_by_key(|it| it.0.start);
        taken
    }
}
