//! The instructions that a walk found, and how control passes between them.

use program::{Address, ReferenceKind, Span, Switch, Warning};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::isa::ir::{Reads, Register, Role, X87, bit};

const MIPS_FRAME_POINTER: Register = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Callee {
    Code(Address),
    /// The import in this slot.
    Import(Address),
    Unknown,
}

impl Callee {
    pub fn address(self) -> Option<Address> {
        match self {
            Self::Code(address) | Self::Import(address) => Some(address),
            Self::Unknown => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Jump(Address),
    Call(Callee),
    TailCall(Callee),
    /// An index into [`Body::switches`].
    Switch(u32),
    /// A computed jump whose targets are not known.
    Unresolved,
    Return,
    Trap,
    Invalid,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub address: Address,
    pub length: u8,
    pub kind: Kind,
    pub conditional: bool,
    /// Control can go on to the next instruction.
    pub falls: bool,
    /// Control can leave by it for the function's caller, or for somewhere that is not known.
    pub comes_back: bool,
    /// It falls or comes back only because its callee, a function of the program, is taken to return.
    pub awaits: bool,
    /// It spells out where it jumps or calls.
    pub direct: bool,
    pub role: Role,
    pub reads: Reads,
    pub writes: u64,
    /// It writes at most four bytes of a register.
    pub narrow: bool,
    /// See [`crate::isa::ir::Lifted::float_size`].
    pub float_size: u8,
    /// The stack pointer after it, from the one at entry.
    pub depth: Option<i32>,
    /// The number that it left in a register, on the path that reached it first.
    pub value: Option<u64>,
    /// That number is a base for addresses, though it may not be one itself.
    pub anchors: bool,
    /// The place on the stack that it reads or writes.
    pub slot: Option<(i32, ReferenceKind)>,
    /// All that it accesses there: how far below that place it starts, and how many bytes.
    pub extent: (u8, u8),
    /// It puts an address in a register that is this far above the stack pointer.
    pub points_at: Option<i16>,
    /// It writes to memory.
    pub stores: bool,
    /// How many bytes its callee is taken to remove from the stack.
    pub popped: u16,
    /// If it passes constant text: what a callee like `printf` would read.
    pub formatted: Option<Formatted>,
    pub x87: X87,
}

/// Counts of argument registers, from the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Formatted {
    pub integers: u8,
    pub floats: u8,
    /// One bit for each of those integers that has only four bytes.
    pub narrow: u8,
}

impl Step {
    pub fn end(&self) -> Address {
        self.address + u64::from(self.length)
    }

    /// Whom it calls by the calling convention.
    pub fn callee(&self) -> Option<Callee> {
        match (self.kind, self.role) {
            (_, Role::Helper | Role::ChecksCanary | Role::FetchesAddress(_)) => None,
            (_, Role::LowersStack(_) | Role::CallsDescriptor) => None,
            (Kind::Call(callee) | Kind::TailCall(callee), _) => Some(callee),
            _ => None,
        }
    }
}

/// A reference from code, with the size of the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    pub from: Address,
    pub to: Address,
    pub kind: ReferenceKind,
    pub size: u8,
}

/// How a function uses its caller's part of the stack.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The places that it reads, and how many bytes of each.
    pub reads: Vec<(i32, u8)>,
    /// The lowest place whose address it takes.
    pub address_taken: Option<i32>,
    /// Some of the places below that whose addresses it takes.
    pub own_addresses: Vec<i32>,
    /// The highest place whose address it stores on the stack, as `va_start` does.
    pub highest_stored: Option<i32>,
    /// Argument registers that it stores untouched, and where.
    pub spills: Vec<(u8, i32)>,
    /// Where it saves the registers that it must preserve.
    pub saves: Vec<i32>,
    /// How many bytes of it its returns take off the stack.
    pub pops: u16,
    /// The stack pointer was lost track of, so it may read more.
    pub is_unsure: bool,
}

impl Frame {
    /// Where a variadic function would have saved the last argument register. GCC saves only those that it can take.
    pub fn last_saved(&self, abi: &crate::isa::Abi) -> Option<i32> {
        let (word, registers) = (i32::from(abi.word), abi.declared_arguments());
        let place_of =
            |register: &u8| self.spills.iter().find(|spill| spill.0 == *register).map(|spill| spill.1);
        let (missing, place) =
            (0..).zip(registers.iter().rev()).find_map(|(back, it)| Some((back, place_of(it)?)))?;
        let last = place + missing * word;
        // A `va_list` counts from where the first register would be, or else from just after the last.
        let is_counted_from = self.own_addresses.contains(&(last + word - word * registers.len() as i32))
            && abi.float_count.is_some()
            || (last + word == abi.first_stack_argument && abi.word == 8 && abi.link.is_some());
        let is_row = self.address_taken.is_some()
            && is_counted_from
            && place_of(&registers[0]) != Some(last - word * (registers.len() as i32 - 1));
        (missing == 0 || is_row).then_some(last)
    }
}

/// A way that only an exception takes: to a handler, or back from one that is a function of its own.
pub struct Landing {
    pub from: usize,
    pub to: Address,
    /// How far the stack pointer moves.
    pub distance: i32,
    pub way: Way,
}

pub enum Way {
    /// With the region in which any access to memory can lead there. It may be taken before its step runs.
    To {
        handler: crate::exceptions::Handler,
        faults: Option<Span>,
        is_early: bool,
    },
    Back(program::exceptions::Returned),
}

#[derive(Default)]
pub struct Body {
    pub entry: Address,
    /// In the order of their discovery, so the entry is first.
    pub steps: Vec<Step>,
    pub index: StepIndex,
    /// How many of `steps` the entry leads to without an exception.
    pub ordinary: usize,
    /// And with those that are caught. The rest lie in its extent, like the code that cleans up after others.
    pub reachable: usize,
    /// Sorted by their steps.
    pub landings: Vec<Landing>,
    /// It has handlers that were not followed, and so may return by one of those.
    pub may_catch: bool,
    pub switches: Vec<Switch>,
    /// Tables whose length nothing in the code states.
    pub guessed_tables: Vec<Span>,
    pub mentions: Vec<Mention>,
    pub frame: Frame,
    /// The addresses that it stores on the stack, and where.
    pub spilled: Vec<(i32, Address)>,
    pub warnings: Vec<Warning>,
    /// The functions of which the walk asked whether they return.
    pub consulted: Vec<Address>,
    /// The extents that it has searched for code that nothing leads to.
    pub swept: Vec<Span>,
    /// The bytes and places that it looked at, beyond those that its steps and mentions show.
    pub looked_at: Vec<Span>,
    pub sketch: crate::library::features::Sketch,
}

impl Body {
    /// The register that holds one address throughout the program, unless this function uses it for other values, as
    /// Clang does with MIPS's `gp`.
    pub fn pinned(&self, known: &super::Known) -> Option<(Register, Address)> {
        let (register, value) = known.pinned?;
        let writers = || self.steps.iter().filter(|it| it.writes & bit(register) != 0);
        let arch = known.memory.image.arch;
        // What is used, and is neither the address nor loaded from the frame. MIPS16 loads it by way of another register.
        let is_foreign = |(index, step): (usize, &Step)| {
            let frame = bit(known.abi.stack_pointer) | bit(MIPS_FRAME_POINTER);
            let mut later = self.steps[index + 1..].iter();
            step.writes & bit(register) != 0
                && step.value != Some(value.0)
                && step.reads.any & frame == 0
                && later
                    .find(|it| (it.reads.any | it.writes) & bit(register) != 0)
                    .is_some_and(|it| it.writes & bit(register) == 0 && it.slot.is_none())
        };
        let is_kept = !arch.is_mips()
            || writers().all(|it| it.slot.is_some())
            || (writers().any(|it| it.value == Some(value.0))
                && (arch.has_modes() || !self.steps.iter().enumerate().any(is_foreign)));
        is_kept.then_some((register, value))
    }

    pub fn step_at(&self, address: Address) -> Option<usize> {
        self.index.get(address)
    }

    /// The next instruction comes first, and handlers last.
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        self.ordinary_successors(index)
            .chain(self.landings_from(index).iter().filter_map(|it| self.step_at(it.to)))
    }

    pub fn landings_from(&self, index: usize) -> &[Landing] {
        let later = &self.landings[self.landings.partition_point(|it| it.from < index)..];
        &later[..later.partition_point(|it| it.from == index)]
    }

    pub fn ordinary_successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let step = &self.steps[index];
        let next = step.falls.then(|| match self.steps.get(index + 1) {
            Some(next) if next.address == step.end() => Some(index + 1),
            _ => self.step_at(step.end()),
        });
        let (jump, cases) = match step.kind {
            Kind::Jump(target) => (self.step_at(target), &[][..]),
            Kind::Switch(switch) => (None, &self.switches[switch as usize].cases[..]),
            _ => (None, &[][..]),
        };
        next.flatten()
            .into_iter()
            .chain(jump)
            .chain(cases.iter().filter_map(|(_, target)| self.step_at(*target)))
    }

    pub fn edges(&self) -> Edges {
        let (mut pairs, mut starts) =
            (Vec::with_capacity(self.steps.len() * 5 / 4), vec![0; self.steps.len() + 2]);
        let mut last_source = vec![usize::MAX; self.steps.len()];
        for from in 0..self.steps.len() {
            self.successors(from)
                .filter(|to| std::mem::replace(&mut last_source[*to], from) != from)
                .for_each(|to| {
                    starts[to + 2] += 1;
                    pairs.push((to as u32, from as u32));
                });
        }
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut sources = vec![0; pairs.len()];
        for (to, from) in pairs {
            let next = &mut starts[to as usize + 1];
            sources[*next as usize] = from;
            *next += 1;
        }
        Edges { starts, sources }
    }

    pub fn chunks(&self) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for step in self.steps.iter().filter(|step| step.kind != Kind::Invalid || step.address == self.entry)
        {
            match spans.last_mut() {
                Some(last) if last.end == step.address => last.end = step.end(),
                _ => spans.push(Span { start: step.address, end: step.end() }),
            }
        }
        Span::merge(spans)
    }
}

pub struct Edges {
    /// Where each step's predecessors start in `sources`.
    starts: Vec<u32>,
    sources: Vec<u32>,
}

impl Edges {
    pub fn predecessors(&self, step: usize) -> impl ExactSizeIterator<Item = usize> {
        self.sources[self.starts[step] as usize..self.starts[step + 1] as usize]
            .iter()
            .map(|from| *from as usize)
    }
}

/// Finds a step by its address. Those within the function's extent need no hashing.
#[derive(Default)]
pub struct StepIndex {
    start: Address,
    /// For each byte from `start`: one more than the number of the step there, or zero.
    near: Vec<u32>,
    far: FxHashMap<Address, u32>,
}

impl StepIndex {
    pub fn covering(span: Span) -> Self {
        Self { start: span.start, near: vec![0; span.size() as usize], far: FxHashMap::default() }
    }

    pub fn get(&self, address: Address) -> Option<usize> {
        let near = usize::try_from(address - self.start).ok().and_then(|offset| self.near.get(offset));
        near.or_else(|| self.far.get(&address))?.checked_sub(1).map(|index| index as usize)
    }

    pub fn insert(&mut self, address: Address, index: usize) {
        *self.place(address) = index as u32 + 1;
    }

    pub fn remove(&mut self, address: Address) {
        *self.place(address) = 0;
    }

    fn place(&mut self, address: Address) -> &mut u32 {
        let near = usize::try_from(address - self.start).ok().and_then(|offset| self.near.get_mut(offset));
        near.unwrap_or_else(|| self.far.entry(address).or_default())
    }
}
