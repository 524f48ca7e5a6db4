//! Every operand is one of 65,536 numbers of 64 bits, so that no index needs a check. A slot is a register
//! or a part of one, a temporary or a constant. The bytes above a value's size are always zero.

use ghidra::lifter::{Space, Varnode};
use rustc_hash::FxHashMap;

pub type Slot = u16;

pub const COUNT: usize = 1 << 16;
/// Where an operation on more than eight bytes has its three inputs and its output, two slots each.
pub const WIDE_INPUTS: Slot = 0;
pub const WIDE_OUTPUT: Slot = 6;
const REGISTERS: Slot = 8;
/// Where SLEIGH's temporaries wait while an instruction branches within itself.
pub const HOMES: Slot = 2048;
pub const TEMPORARIES: Slot = HOMES + 1024;
pub const CONSTANTS: Slot = 8192;
pub const ZERO: Slot = CONSTANTS;

pub fn mask(size: u32) -> u64 {
    u64::MAX >> (64 - 8 * size.clamp(1, 8))
}

/// Up to eight bytes of a space, which one slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    pub offset: u64,
    pub size: u32,
}

/// Some bytes of a value that lie in one cell. Shifts are in bits.
pub struct Piece {
    pub cell: Cell,
    pub size: u32,
    pub in_cell: u32,
    pub in_value: u32,
}

/// A slot, and those of its bits that are a register's.
pub type Bits = (usize, u64);

/// A space cut up along the largest things in it.
#[derive(Default)]
pub struct Cells(Vec<Cell>);

impl Cells {
    pub fn new(all: impl Iterator<Item = Varnode>) -> Self {
        let (mut all, mut cells, mut next) = (Vec::from_iter(all), Vec::new(), 0);
        all.sort_unstable_by_key(|it| (it.offset, std::cmp::Reverse(it.size)));
        for Varnode { offset, size, .. } in all {
            let end = offset + u64::from(size);
            cells.extend(
                (offset.max(next)..end)
                    .step_by(8)
                    .map(|offset| Cell { offset, size: (end - offset).min(8) as u32 }),
            );
            next = next.max(end);
        }
        Self(cells)
    }

    /// `None` unless the cells cover all of it.
    pub fn pieces(&self, Cell { offset, size }: Cell, is_big: bool) -> Option<Vec<Piece>> {
        let (end, end_of) = (offset + u64::from(size), |cell: &Cell| cell.offset + u64::from(cell.size));
        let piece = |cell: &Cell| {
            let (low, high) = (offset.max(cell.offset), end.min(end_of(cell)));
            let (in_cell, in_value) =
                if is_big { (end_of(cell) - high, end - high) } else { (low - cell.offset, low - offset) };
            Piece {
                cell: *cell,
                size: (high - low) as u32,
                in_cell: 8 * in_cell as u32,
                in_value: 8 * in_value as u32,
            }
        };
        let touched = self.0[self.0.partition_point(|it| end_of(it) <= offset)..]
            .iter()
            .take_while(|it| it.offset < end);
        Some(Vec::from_iter(touched.map(piece)))
            .filter(|all| all.iter().map(|it| it.size).sum::<u32>() == size)
    }

    pub fn index(&self, cell: Cell) -> usize {
        self.0.partition_point(|it| it.offset < cell.offset)
    }
}

/// A value's parts of eight bytes, the least significant first, as offsets from its start.
pub fn limbs(size: u32, is_big: bool) -> impl Iterator<Item = Cell> {
    (0..size).step_by(8).map(move |low| {
        let own = (size - low).min(8);
        Cell { offset: (if is_big { size - low - own } else { low }).into(), size: own }
    })
}

pub struct Slots {
    pub values: Box<[u64; COUNT]>,
    /// Those of `provenance`, for each value. There are none unless they are kept.
    pub marks: Vec<u64>,
    /// The marks that [`Self::set`] gives.
    pub ink: u8,
    pub cells: Cells,
    pub is_big: bool,
    /// By their names in lower case.
    named: FxHashMap<String, Varnode>,
    /// Registers get their slots when they are first used.
    registers: FxHashMap<Cell, Slot>,
    sizes: Vec<u32>,
    constants: FxHashMap<u64, Slot>,
}

impl Slots {
    pub fn new(registers: Vec<(String, Varnode)>, is_big: bool) -> Self {
        let named: FxHashMap<_, _> = registers
            .into_iter()
            .filter(|it| it.1.space == Space::Register)
            .map(|it| (it.0.to_lowercase(), it.1))
            .collect();
        let values = vec![0; COUNT].try_into().expect("it has that length");
        let mut slots = Self {
            values,
            marks: Vec::new(),
            ink: 0,
            cells: Cells::new(named.values().copied()),
            is_big,
            named,
            registers: FxHashMap::default(),
            sizes: Vec::new(),
            constants: FxHashMap::default(),
        };
        slots.forget_constants();
        slots
    }

    pub fn forget_constants(&mut self) {
        self.constants = [(0, ZERO)].into_iter().collect();
    }

    pub fn room_for_constants(&self) -> usize {
        COUNT - usize::from(CONSTANTS) - self.constants.len()
    }

    /// `None` if there is no room.
    pub fn constant(&mut self, value: u64) -> Option<Slot> {
        let next = Slot::try_from(usize::from(CONSTANTS) + self.constants.len()).ok()?;
        let slot = *self.constants.entry(value).or_insert(next);
        self.values[usize::from(slot)] = value;
        Some(slot)
    }

    pub fn value_of_constant(&self, slot: Slot) -> Option<u64> {
        (slot >= CONSTANTS).then(|| self.values[usize::from(slot)])
    }

    pub fn of_register(&mut self, cell: Cell) -> Option<Slot> {
        let next = Some(REGISTERS + self.sizes.len() as Slot).filter(|next| *next < HOMES)?;
        let slot = *self.registers.entry(cell).or_insert(next);
        self.sizes.extend((slot == next).then_some(cell.size));
        Some(slot)
    }

    /// Registers of one byte are flags, which most instructions set and few read.
    pub fn is_flag(&self, slot: Slot) -> bool {
        slot.checked_sub(REGISTERS).and_then(|index| self.sizes.get(usize::from(index))) == Some(&1)
    }

    pub fn register(&self, name: &str) -> Option<Varnode> {
        self.named.get(name).or_else(|| self.named.get(&name.to_lowercase())).copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.keys().map(String::as_str)
    }

    /// Each piece of a register's low sixteen bytes, with its slot and its shift in the whole.
    fn parts(&mut self, name: &str) -> Option<Vec<(usize, Piece)>> {
        let (register, mut parts) = (self.register(name)?, Vec::new());
        for (limb, shift) in limbs(register.size, self.is_big).zip([0, 64]) {
            for piece in
                self.cells.pieces(Cell { offset: register.offset + limb.offset, ..limb }, self.is_big)?
            {
                parts.push((
                    self.of_register(piece.cell)?.into(),
                    Piece { in_value: piece.in_value + shift, ..piece },
                ));
            }
        }
        Some(parts)
    }

    /// Finds a register once, for [`Self::fill`].
    pub fn bits(&mut self, name: &str) -> Vec<Bits> {
        self.parts(name).into_iter().flatten().map(|(slot, it)| (slot, mask(it.size) << it.in_cell)).collect()
    }

    pub fn fill(&mut self, register: &[Bits], byte: u8) {
        for (slot, mask) in register {
            self.values[*slot] = self.values[*slot] & !mask | u64::from_le_bytes([byte; 8]) & mask;
        }
    }

    pub fn get(&mut self, name: &str) -> Option<u128> {
        let parts = self.parts(name)?;
        Some(
            parts
                .iter()
                .map(|(slot, it)| u128::from(self.values[*slot] >> it.in_cell & mask(it.size)) << it.in_value)
                .sum(),
        )
    }

    /// Says whether there is such a register.
    pub fn set(&mut self, name: &str, value: u128) -> bool {
        let parts = self.parts(name);
        for (slot, it) in parts.iter().flatten() {
            let (old, new) = (self.values[*slot], (value >> it.in_value) as u64 & mask(it.size));
            self.values[*slot] = old & !(mask(it.size) << it.in_cell) | new << it.in_cell;
            if let Some(marks) = self.marks.get_mut(*slot) {
                *marks = crate::provenance::each(self.ink) & mask(it.size) << it.in_cell;
            }
        }
        parts.is_some()
    }

    /// The registers' values, and then their marks.
    pub fn save(&self) -> Vec<u64> {
        let used = ..usize::from(REGISTERS) + self.sizes.len();
        [&self.values[used], self.marks.get(used).unwrap_or_default()].concat()
    }

    pub fn restore(&mut self, saved: &[u64]) {
        let used = ..usize::from(REGISTERS) + self.sizes.len();
        let size = if self.marks.is_empty() { saved.len() } else { saved.len() / 2 };
        for (all, saved) in [&mut self.values[..], &mut self.marks].into_iter().zip(saved.chunks(size)) {
            let (known, newer) = all[used].split_at_mut(size);
            known.copy_from_slice(saved);
            newer.fill(0);
        }
    }
}
