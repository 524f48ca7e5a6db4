//! Translates one instruction's p-code. Values live in temporaries that are set once, and registers get
//! theirs only when the instruction ends or branches. So a fault leaves the registers as they were before it.

use ghidra::lifter::{Exact, Space, Step, Varnode};
use program::Arch;
use program::emulation::Stop;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Label, Line};
use crate::Halt;
use crate::operation::{Code, Operation, pcode};
use crate::slots::{CONSTANTS, Cell, Cells, HOMES, Piece, Slot, Slots, TEMPORARIES, ZERO, limbs, mask};

/// `None` means that the instruction cannot be translated.
pub type Built<T> = Option<T>;

pub struct Builder<'b> {
    pub slots: &'b mut Slots,
    reasons: &'b mut Vec<Halt>,
    pub arch: Arch,
    pub thread_pointer: u64,
    /// The addresses that the region has.
    inside: &'b FxHashSet<u64>,
    lines: Vec<Line>,
    /// Where conditional jumps leave the region, to be put after the rest of their instruction.
    exits: Vec<(Label, u64)>,
    uniques: Cells,
    /// The values that registers and homes are still to get.
    pending: Vec<(Slot, Slot)>,
    /// By its number, what made each temporary.
    definitions: Vec<Operation>,
    /// The bits that can be set in a slot, where that is fewer than its size allows.
    bits: FxHashMap<Slot, u64>,
    /// The factors of each floating-point product, and whether it has been negated.
    pub products: FxHashMap<Slot, (Slot, Slot, bool)>,
    pub text: String,
}

/// The number of the operation that a branch within an instruction leads to.
pub fn relative(index: usize, distance: &Varnode) -> usize {
    index.wrapping_add_signed(distance.offset as i32 as isize)
}

impl<'b> Builder<'b> {
    pub fn new(
        slots: &'b mut Slots,
        reasons: &'b mut Vec<Halt>,
        (arch, thread_pointer): (Arch, u64),
        inside: &'b FxHashSet<u64>,
    ) -> Self {
        let (lines, exits, uniques, pending, definitions, bits, products, text) = Default::default();
        Self {
            slots,
            reasons,
            arch,
            thread_pointer,
            inside,
            lines,
            exits,
            uniques,
            pending,
            definitions,
            bits,
            products,
            text,
        }
    }

    pub fn finish(self) -> Vec<Line> {
        self.lines
    }

    /// `following` is the address of the instruction that is laid out next.
    pub fn instruction(
        &mut self,
        address: u64,
        instruction: &Exact,
        (is_label, following, may_change): (bool, Option<u64>, bool),
    ) {
        self.lines.push(Line::Next(address));
        if is_label {
            self.label((address, 0));
        }
        let (start, varnodes) = (
            self.lines.len(),
            instruction.operations.iter().flat_map(|it| it.inputs.iter().chain([&it.output])),
        );
        self.uniques = Cells::new(varnodes.filter(|it| it.space == Space::Unique).copied());
        self.text.clone_from(&instruction.text);
        self.definitions.clear();
        self.products.clear();
        self.bits.retain(|slot, _| *slot < HOMES);
        if !instruction.is_understood || self.body(address, instruction, following, may_change).is_none() {
            self.lines.truncate(start);
            self.pending.clear();
            self.exits.clear();
            self.stop(if instruction.length == 0 { Stop::InvalidInstruction } else { Stop::Unsupported }, "");
        }
    }

    fn body(
        &mut self,
        address: u64,
        instruction: &Exact,
        following: Option<u64>,
        may_change: bool,
    ) -> Built<()> {
        let (steps, next) = (&instruction.operations, address.wrapping_add(instruction.length.into()));
        let is_local = |step: &Step| {
            [pcode::BRANCH, pcode::CBRANCH].contains(&step.code) && step.inputs[0].space == Space::Constant
        };
        let targets = Vec::from_iter(
            steps
                .iter()
                .enumerate()
                .filter(|it| is_local(it.1))
                .map(|(index, it)| relative(index, &it.inputs[0])),
        );
        targets.iter().all(|it| *it <= steps.len()).then_some(())?;
        for index in 0..=steps.len() {
            if targets.contains(&index) {
                self.flush(&mut ZERO.clone(), true)?;
                self.label((address, index + 1));
            }
            let Some(step) = steps.get(index) else { break };
            let mut operand = match step.code {
                pcode::BRANCH => ZERO,
                pcode::CALL => self.constant(step.inputs[0].offset)?,
                pcode::CBRANCH => self.scalar(&step.inputs[1])?,
                pcode::BRANCHIND | pcode::CALLIND | pcode::RETURN => self.scalar(&step.inputs[0])?,
                _ => {
                    self.step(step)?;
                    continue;
                }
            };
            let label = if is_local(step) {
                (address, relative(index, &step.inputs[0]) + 1)
            } else {
                (step.inputs[0].offset, 0)
            };
            if step.code == pcode::CBRANCH {
                self.jump_if(operand, label, (address, usize::MAX - index))?;
                continue;
            }
            self.flush(&mut operand, true)?;
            match step.code {
                pcode::BRANCH => self.jump(label)?,
                pcode::CALL | pcode::CALLIND => self.push(Operation::new(Code::Call, operand, ZERO, 0)),
                _ => self.push(Operation::new(Code::Leave, operand, ZERO, 0)),
            }
        }
        self.flush(&mut ZERO.clone(), false)?;
        if may_change && steps.iter().any(|it| it.code == pcode::STORE || it.output.space == Space::Memory) {
            let next = self.constant(next)?;
            self.push(Operation::new(Code::LeaveIfStale, next, ZERO, 0));
        }
        if following != Some(next) || !self.exits.is_empty() {
            self.jump((next, 0))?;
        }
        for (label, target) in std::mem::take(&mut self.exits) {
            self.label(label);
            self.jump((target, 0))?;
        }
        Some(())
    }

    /// Drops what is known of the registers, which something else has changed.
    pub fn forget(&mut self) -> Built<()> {
        self.bits.clear();
        Some(())
    }

    fn label(&mut self, label: Label) {
        self.lines.push(Line::Label(label));
        self.bits.clear();
    }

    fn jump(&mut self, label: Label) -> Built<()> {
        let line = match label {
            (address, 0) if !self.inside.contains(&address) => {
                Line::Do(Operation::new(Code::Leave, self.constant(address)?, ZERO, 0), None)
            }
            _ => Line::Do(Operation::new(Code::Jump, ZERO, ZERO, 0), Some(label)),
        };
        self.lines.push(line);
        Some(())
    }

    /// A comparison whose operands outlast the instruction becomes part of the jump.
    fn jump_if(&mut self, mut condition: Slot, mut label: Label, exit: Label) -> Built<()> {
        let mut jump = Operation::new(Code::JumpIfNotEqual, ZERO, ZERO, 0);
        while let Some(inner) = self
            .definition(condition)
            .filter(|it| it.code == Code::Xor && self.slots.value_of_constant(it.b) == Some(1))
        {
            (condition, jump.code) = (
                inner.a,
                if jump.code == Code::JumpIfEqual { Code::JumpIfNotEqual } else { Code::JumpIfEqual },
            );
        }
        let is_negated = jump.code == Code::JumpIfEqual;
        let lasts = |it: &Operation| self.pending.iter().all(|(slot, _)| *slot != it.a && *slot != it.b);
        (jump.code, jump.a, jump.b) = match self
            .definition(condition)
            .filter(lasts)
            .map(|it| (it.code, is_negated, it.a, it.b))
        {
            Some((Code::Equal, false, a, b) | (Code::NotEqual, true, a, b)) => (Code::JumpIfEqual, a, b),
            Some((Code::NotEqual, false, a, b) | (Code::Equal, true, a, b)) => (Code::JumpIfNotEqual, a, b),
            Some((Code::Less, false, a, b) | (Code::LessOrEqual, true, b, a)) => (Code::JumpIfLess, a, b),
            Some((Code::Less, true, a, b) | (Code::LessOrEqual, false, b, a)) => (Code::JumpIfNotLess, a, b),
            _ => (jump.code, condition, ZERO),
        };
        self.flush(&mut jump.a, true)?;
        if label.1 == 0 && !self.inside.contains(&label.0) {
            self.exits.push((exit, label.0));
            label = exit;
        }
        self.lines.push(Line::Do(jump, Some(label)));
        Some(())
    }

    /// Gives registers their values, as if all at once. `operand` keeps the value that it has now.
    pub fn flush(&mut self, operand: &mut Slot, with_homes: bool) -> Built<()> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|(slot, value)| slot != value && (with_homes || *slot < HOMES));
        let overwritten = Vec::from_iter(pending.iter().map(|it| it.0));
        for value in
            pending.iter_mut().map(|it| &mut it.1).chain([operand]).filter(|it| overwritten.contains(it))
        {
            *value = self.define(Operation::new(Code::Copy, *value, ZERO, 0), self.bits(*value))?;
        }
        for (slot, value) in pending {
            self.bits.insert(slot, self.bits(value));
            self.push(Operation { out: slot, ..Operation::new(Code::Copy, value, ZERO, 0) });
        }
        // What was computed from a register's old value can no longer be looked through.
        self.definitions.iter_mut().for_each(|it| it.code = Code::Stop);
        self.products.clear();
        Some(())
    }

    pub fn push(&mut self, operation: Operation) {
        self.lines.push(Line::Do(operation, None));
    }

    pub fn stop(&mut self, stop: Stop, detail: &str) {
        self.reasons.push(Halt(stop, detail.into()));
        self.push(Operation::new(Code::Stop, ZERO, ZERO, self.reasons.len() as u64 - 1));
    }

    pub fn constant(&mut self, value: u64) -> Built<Slot> {
        self.slots.constant(value)
    }

    pub fn bits(&self, slot: Slot) -> u64 {
        self.slots.value_of_constant(slot).or(self.bits.get(&slot).copied()).unwrap_or(u64::MAX)
    }

    pub fn definition(&self, slot: Slot) -> Option<Operation> {
        self.definitions.get(usize::from(slot.checked_sub(TEMPORARIES)?)).copied()
    }

    /// Puts an operation's result, which can have only `bits`, in a new temporary.
    pub fn define(&mut self, operation: Operation, bits: u64) -> Built<Slot> {
        let out = Some(TEMPORARIES + self.definitions.len() as Slot).filter(|it| *it < CONSTANTS)?;
        self.definitions.push(operation);
        self.bits.insert(out, bits);
        self.push(Operation { out, ..operation });
        Some(out)
    }

    /// The slot of each piece of up to eight bytes of a space.
    fn homes(&mut self, space: Space, limb: Cell) -> Built<Vec<(Slot, Piece)>> {
        let cells = if space == Space::Unique { &self.uniques } else { &self.slots.cells };
        let pieces = cells.pieces(limb, self.slots.is_big)?;
        let home = |piece: Piece| match space {
            Space::Unique => {
                Some((HOMES + self.uniques.index(piece.cell) as Slot, piece)).filter(|it| it.0 < TEMPORARIES)
            }
            _ => Some((self.slots.of_register(piece.cell)?, piece)),
        };
        pieces.into_iter().map(home).collect()
    }

    fn current(&mut self, home: Slot, size: u32) -> Slot {
        *self.bits.entry(home).or_insert(u64::MAX) &= mask(size);
        self.pending.iter().find(|it| it.0 == home).map_or(home, |it| it.1)
    }

    pub fn scalar(&mut self, varnode: &Varnode) -> Built<Slot> {
        self.read(varnode)?.first().copied()
    }

    /// Its limbs, the least significant first.
    pub fn read(&mut self, varnode: &Varnode) -> Built<Vec<Slot>> {
        if varnode.space == Space::Memory {
            let address = self.constant(varnode.offset)?;
            return self.load(address, varnode.size);
        }
        let limbs = limbs(varnode.size, self.slots.is_big);
        let limb = |(index, limb): (usize, Cell)| {
            if varnode.space == Space::Constant {
                return self.constant(if index == 0 { varnode.offset & mask(limb.size) } else { 0 });
            }
            let homes = self.homes(varnode.space, Cell { offset: varnode.offset + limb.offset, ..limb })?;
            homes.into_iter().try_fold(ZERO, |whole, (home, piece)| {
                let cell = self.current(home, piece.cell.size);
                let part = self.extract(cell, piece.in_cell, piece.size)?;
                self.insert(whole, part, piece.in_value, piece.size)
            })
        };
        limbs.enumerate().map(limb).collect()
    }

    /// Missing limbs are zero.
    pub fn write(&mut self, varnode: &Varnode, values: &[Slot]) -> Built<()> {
        if varnode.space == Space::Memory {
            let address = self.constant(varnode.offset)?;
            return self.store(address, varnode.size, values);
        }
        for (limb, value) in
            limbs(varnode.size, self.slots.is_big).zip(values.iter().chain(std::iter::repeat(&ZERO)))
        {
            for (home, piece) in
                self.homes(varnode.space, Cell { offset: varnode.offset + limb.offset, ..limb })?
            {
                let old =
                    if piece.size == piece.cell.size { ZERO } else { self.current(home, piece.cell.size) };
                let part = self.extract(*value, piece.in_value, piece.size)?;
                let new = self.insert(old, part, piece.in_cell, piece.size)?;
                self.pending.retain(|it| it.0 != home);
                self.pending.push((home, new));
            }
        }
        Some(())
    }

    /// Each access of one, two, four or eight bytes that a value takes: its limb, its shift there, its size,
    /// and the operation without its code.
    fn accesses(&mut self, address: Slot, size: u32) -> Built<Vec<(usize, u32, u32, Operation)>> {
        // An AVR's flash lies beyond what its pointers reach.
        let width = if self.arch.is_avr() { 4 } else { self.arch.pointer_size() };
        let (is_big, cut, mut all) = (self.slots.is_big, mask(width.into()), Vec::new());
        let sum = self.definition(address).filter(|it| it.code == Code::Add && it.number == cut);
        for (index, limb) in limbs(size, is_big).enumerate() {
            let mut done = 0;
            while done < limb.size {
                let own = 1 << (limb.size - done).ilog2();
                let (a, b) = match limb.offset + u64::from(done) {
                    0 => sum.map_or((address, ZERO), |it| (it.a, it.b)),
                    offset => (address, self.constant(offset)?),
                };
                let shift = 8 * if is_big { limb.size - done - own } else { done };
                all.push((
                    index,
                    shift,
                    own,
                    Operation { shift: is_big.into(), ..Operation::new(Code::Stop, a, b, cut) },
                ));
                done += own;
            }
        }
        Some(all)
    }

    pub fn load(&mut self, address: Slot, size: u32) -> Built<Vec<Slot>> {
        let mut values = vec![ZERO; size.div_ceil(8) as usize];
        for (limb, shift, size, operation) in self.accesses(address, size)? {
            let code = [Code::Load1, Code::Load2, Code::Load4, Code::Load8][size.ilog2() as usize];
            let part = self.define(Operation { code, ..operation }, mask(size))?;
            values[limb] = self.insert(values[limb], part, shift, size)?;
        }
        Some(values)
    }

    pub fn store(&mut self, address: Slot, size: u32, values: &[Slot]) -> Built<()> {
        for (limb, shift, size, operation) in self.accesses(address, size)? {
            let (code, value) = (
                [Code::Store1, Code::Store2, Code::Store4, Code::Store8][size.ilog2() as usize],
                *values.get(limb).unwrap_or(&ZERO),
            );
            let out = if shift == 0 { value } else { self.extract(value, shift, size)? };
            self.push(Operation { code, out, ..operation });
        }
        Some(())
    }
}
