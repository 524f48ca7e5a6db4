//! The instructions that a walk found, and how control passes between them.

use program::{Address, ReferenceKind, Span, Switch, Warning};
use rustc_hash::FxHashMap;

use crate::isa::ir::{Reads, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// It spells out where it jumps or calls.
    pub direct: bool,
    pub role: Role,
    pub reads: Reads,
    pub writes: u64,
    /// It writes at most four bytes of a register.
    pub narrow: bool,
    /// The stack pointer after it, from the one at entry.
    pub depth: Option<i32>,
    /// The number that it left in a register, on the path that reached it first.
    pub value: Option<u64>,
    /// That number is a base for addresses, though it may not be one itself.
    pub anchors: bool,
    /// The place on the stack that it reads or writes.
    pub slot: Option<(i32, ReferenceKind)>,
}

impl Step {
    pub fn end(&self) -> Address {
        self.address + u64::from(self.length)
    }

    /// Whom it calls by the calling convention.
    pub fn callee(&self) -> Option<Callee> {
        match (self.kind, self.role) {
            (_, Role::Helper | Role::ChecksCanary | Role::FetchesAddress(_)) => None,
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
    /// Argument registers that it stores untouched, and where.
    pub spills: Vec<(u8, i32)>,
    /// Where it saves the registers that it must preserve.
    pub saves: Vec<i32>,
    /// How many bytes of it its returns take off the stack.
    pub pops: u16,
    /// The stack pointer was lost track of, so it may read more.
    pub is_unsure: bool,
}

#[derive(Default)]
pub struct Body {
    pub entry: Address,
    /// In the order of their discovery, so the entry is first.
    pub steps: Vec<Step>,
    pub index: FxHashMap<Address, u32>,
    /// How many of `steps` the entry leads to. The rest lie in its extent, like exception handlers.
    pub reachable: usize,
    pub switches: Vec<Switch>,
    /// Tables whose length nothing in the code states.
    pub guessed_tables: Vec<Span>,
    pub mentions: Vec<Mention>,
    pub frame: Frame,
    /// The addresses that it stores on the stack, and where.
    pub spilled: Vec<(i32, Address)>,
    pub warnings: Vec<Warning>,
}

impl Body {
    pub fn step_at(&self, address: Address) -> Option<usize> {
        self.index.get(&address).map(|index| *index as usize)
    }

    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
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

    /// Every edge as (to, from), sorted.
    pub fn edges(&self) -> Edges {
        let from = |index| self.successors(index).map(move |to| (to as u32, index as u32));
        let mut edges: Vec<_> = (0..self.steps.len()).flat_map(from).collect();
        edges.sort();
        edges.dedup();
        Edges(edges)
    }

    pub fn chunks(&self) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for step in &self.steps {
            match spans.last_mut() {
                Some(last) if last.end == step.address => last.end = step.end(),
                _ => spans.push(Span { start: step.address, end: step.end() }),
            }
        }
        Span::merge(spans)
    }
}

pub struct Edges(Vec<(u32, u32)>);

impl Edges {
    pub fn predecessors(&self, step: usize) -> impl ExactSizeIterator<Item = usize> {
        let rest = &self.0[self.0.partition_point(|edge| (edge.0 as usize) < step)..];
        let count = rest.iter().take_while(|edge| edge.0 as usize == step).count();
        rest[..count].iter().map(|edge| edge.1 as usize)
    }
}
