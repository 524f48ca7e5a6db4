//! From instructions to operations, a region at a time.
//!
//! A region follows direct branches as far as it can, so that a loop runs without any look-up, and so that
//! it shows which flags nobody reads.

mod arithmetic;
mod builder;
mod implicit;
mod optimise;
mod quirks;

use std::rc::Rc;

use ghidra::lifter::{Exact, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use self::builder::Builder;
use crate::machine::{Entry, Machine};
use crate::operation::{Code, Operation, pcode};
use crate::{Flow, Halt};

const MAX_INSTRUCTIONS: usize = 400;
/// An instruction with its delay slot, and what SLEIGH reads ahead of that.
const WINDOW_BYTES: usize = 40;
/// When there are more operations than this, or fewer free constants, everything is translated afresh.
const MAX_OPERATIONS: usize = 1 << 21;
const SPARE_CONSTANTS: usize = 8192;

/// An address, and whether it is Thumb code.
pub type Key = (u64, bool);

#[derive(Default)]
pub struct Translations {
    pub operations: Vec<Operation>,
    /// For each operation, its instruction's address and ordinal in the region.
    pub origins: Vec<(u64, u32)>,
    pub reasons: Vec<Halt>,
    pub entries: FxHashMap<Key, Entry>,
    /// Takes the place of `entries` while the machine has a say after every branch.
    pub blocks: Option<FxHashMap<Key, Block>>,
    lifted: FxHashMap<Key, Rc<Exact>>,
    /// Once code has been overwritten, only what is sure to run is translated. What lies ahead is
    /// probably still being decrypted.
    is_wary: bool,
}

/// Instructions in a row, of which only the last may lead elsewhere.
#[derive(Clone, Copy)]
pub struct Block {
    pub first: usize,
    pub count: i64,
    /// The address of the last instruction, and of the one after it.
    pub last: u64,
    pub next: u64,
    pub exit: Exit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    /// To this address, or else to the next instruction.
    Branch(u64),
    Call,
    Return,
    Other,
}

impl Exit {
    fn of(instruction: &Exact, address: u64, next: u64) -> Self {
        let has = |code| instruction.operations.iter().any(|it| it.code == code);
        let mut targets = targets(instruction).filter(|it| ![address, next].contains(it));
        match targets.next() {
            _ if has(pcode::CALL) || has(pcode::CALLIND) => Self::Call,
            _ if has(pcode::RETURN) => Self::Return,
            Some(target) if goes_on(instruction, next) => Self::Branch(target),
            _ => Self::Other,
        }
    }
}

fn targets(instruction: &Exact) -> impl Iterator<Item = u64> {
    let branches =
        instruction.operations.iter().filter(|it| [pcode::BRANCH, pcode::CBRANCH].contains(&it.code));
    branches.map(|it| it.inputs[0]).filter(|it| it.space == Space::Memory).map(|it| it.offset)
}

/// An operation, or a place among them, before jumps have their indices.
#[derive(Clone, Copy)]
enum Line {
    /// With the label that a jump leads to.
    Do(Operation, Option<Label>),
    Label(Label),
    /// An instruction starts.
    Next(u64),
}

/// An instruction's address, and the number of one of its p-code operations.
type Label = (u64, usize);

impl Machine<'_> {
    /// Returns the index of the region's first operation.
    pub fn translate(&mut self, (start, thumb): Key) -> Flow<usize> {
        if self.memory.is_stale
            || self.code.operations.len() > MAX_OPERATIONS
            || self.slots.room_for_constants() < SPARE_CONSTANTS
        {
            self.forget_code();
        }
        if let Some(entry) = self.code.entries.get(&(start, thumb)) {
            return Ok(entry.first);
        }
        if let Some(block) = self.block((start, thumb)) {
            return Ok(block.first);
        }
        self.memory
            .read(start, &mut [0])
            .map_err(|Halt(stop, why)| Halt(stop, why.replace("a read of", "a jump to")))?;
        let (instructions, labels) = self.explore(start, thumb);
        self.translated += instructions.len();
        let may_change =
            instructions.iter().any(|it| self.memory.region(it.0).is_some_and(|it| it.is_writable));
        let inside = instructions.iter().map(|it| it.0).collect();
        let mut builder =
            Builder::new(&mut self.slots, &mut self.code.reasons, (self.arch, self.thread_pointer), &inside);
        for (index, (address, instruction)) in instructions.iter().enumerate() {
            let following = instructions.get(index + 1).map(|it| it.0);
            builder.instruction(*address, instruction, (labels.contains(address), following, may_change));
        }
        let (lines, first) = (optimise::tidy(builder.finish(), &self.slots), self.code.operations.len());
        self.code.link(&lines);
        match (&mut self.code.blocks, instructions.last()) {
            (Some(blocks), Some((last, instruction))) => {
                let next = last.wrapping_add(instruction.length.into());
                let exit = Exit::of(instruction, *last, next);
                blocks.insert(
                    (start, thumb),
                    Block { first, count: instructions.len() as i64, last: *last, next, exit },
                );
            }
            _ => drop(self.code.entries.insert((start, thumb), Entry { first, calls: 0 })),
        }
        Ok(first)
    }

    /// From now on, `execute` runs one block at a time.
    pub fn start_stepping(&mut self) {
        self.code =
            Translations { blocks: Some(FxHashMap::default()), is_wary: true, ..Translations::default() };
    }

    pub fn block(&self, key: Key) -> Option<Block> {
        self.code.blocks.as_ref()?.get(&key).copied()
    }

    /// Goes on after the instruction at `pc`, without running it.
    pub fn skip_instruction(&mut self) {
        let length = self.lift(self.key()).length;
        self.pc = self.pc.wrapping_add(length.max(1).into());
    }

    fn forget_code(&mut self) {
        self.count_calls();
        let (is_wary, blocks) = (
            self.code.is_wary || self.memory.is_stale,
            self.code.blocks.as_ref().map(|_| FxHashMap::default()),
        );
        self.code = Translations { is_wary, blocks, ..Translations::default() };
        self.memory.forget_code();
        self.slots.forget_constants();
    }

    /// The region's instructions in the order that they are laid out, and those that something jumps to.
    fn explore(&mut self, start: u64, thumb: bool) -> (Vec<(u64, Rc<Exact>)>, FxHashSet<u64>) {
        let (mut found, mut seen, mut labels, mut pending) =
            (Vec::new(), FxHashSet::default(), FxHashSet::default(), vec![start]);
        while let Some(mut address) = pending.pop() {
            // How many instructions an `it` still governs. SLEIGH knows that only while it reads them in a row.
            let mut governed = 0;
            labels.insert(address);
            while !seen.contains(&address)
                && (governed > 0
                    || found.is_empty()
                    || (found.len() < MAX_INSTRUCTIONS && self.is_plain(address)))
            {
                let instruction = self.lift((address, thumb));
                let next = address.wrapping_add(instruction.length.into());
                let targets = Vec::from_iter(targets(&instruction));
                let elsewhere = targets.iter().filter(|it| ![address, next].contains(it));
                governed = if thumb { self.governed_by(address).unwrap_or(governed.max(1) - 1) } else { 0 };
                // SPARC's call is followed by a test of whether its delay slot has left the frame.
                let ends_step = self.code.blocks.is_some()
                    && !self.arch.is_arm()
                    && Exit::of(&instruction, address, next) == Exit::Call;
                let goes_on = goes_on(&instruction, next)
                    && !ends_step
                    && (governed > 0 || !self.code.is_wary || elsewhere.clone().next().is_none());
                pending.extend(elsewhere.filter(|_| !self.code.is_wary));
                labels.extend((!targets.is_empty()).then_some(next).into_iter().chain(targets));
                seen.insert(address);
                found.push((address, instruction));
                address = next;
                if !goes_on {
                    break;
                }
            }
            labels.insert(address);
        }
        (found, labels)
    }

    /// Whether the flow may go on there without the machine having a say.
    fn is_plain(&self, address: u64) -> bool {
        !self.hooks.contains_key(&address)
            && self.memory.region(address).is_some()
            && !self.is_written_code(address)
    }

    fn governed_by(&mut self, address: u64) -> Option<u32> {
        let mut bytes = [0; 2];
        self.memory.read(address, &mut bytes).ok()?;
        let half = self.arch.code_endian().number(&bytes);
        (self.arch.is_arm() && half >> 8 == 0xbf && half & 15 != 0).then(|| 4 - half.trailing_zeros())
    }

    fn lift(&mut self, key @ (address, thumb): Key) -> Rc<Exact> {
        if let Some(known) = self.code.lifted.get(&key) {
            return known.clone();
        }
        let mut bytes = [0; WINDOW_BYTES];
        // What is mapped is read even if the rest is not.
        self.memory.read(address, &mut bytes).ok();
        let mut lifted = (self.lift_exactly)(address, &bytes, thumb);
        quirks::mend(self.arch, &mut lifted, (address, &bytes), &self.slots);
        self.memory.mark_code(address, lifted.length.max(4));
        self.code.lifted.entry(key).or_insert(lifted.into()).clone()
    }
}

/// Whether the next instruction can follow, other than by a return from a call.
fn goes_on(instruction: &Exact, next: u64) -> bool {
    let operations = &instruction.operations;
    let leads_past = |(index, it): (usize, &ghidra::lifter::Step)| match it.inputs.first() {
        Some(to) if [pcode::BRANCH, pcode::CBRANCH].contains(&it.code) => match to.space {
            Space::Constant => builder::relative(index, to) >= operations.len(),
            _ => to.offset == next,
        },
        _ => false,
    };
    let ends = operations.last().is_some_and(|it| {
        [pcode::BRANCH, pcode::BRANCHIND, pcode::CALL, pcode::CALLIND, pcode::RETURN].contains(&it.code)
    });
    instruction.is_understood && (!ends || operations.iter().enumerate().any(leads_past))
}

impl Translations {
    fn link(&mut self, lines: &[Line]) {
        let (mut places, mut jumps, mut origin) = (FxHashMap::default(), Vec::new(), (0, u32::MAX));
        for line in lines {
            match *line {
                Line::Next(address) => origin = (address, origin.1.wrapping_add(1)),
                Line::Label(label) => drop(places.insert(label, (self.operations.len(), origin.1))),
                Line::Do(mut operation, label) => {
                    if (Code::Leave..Code::Stop).contains(&operation.code) {
                        operation.number = u64::from(origin.1) + 1;
                    }
                    jumps.extend(label.map(|label| (self.operations.len(), label)));
                    self.operations.push(operation);
                    self.origins.push(origin);
                }
            }
        }
        for (index, label) in jumps {
            let (target, ordinal) = places[&label];
            // A loop within an instruction counts too, so that every loop ends.
            let steps = i64::from(self.origins[index].1) - i64::from(ordinal)
                + i64::from(label.1 == 0 || target <= index);
            self.operations[index].number = (steps << 32) as u64 | target as u64;
        }
    }
}
