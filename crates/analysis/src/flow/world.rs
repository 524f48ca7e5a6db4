//! What a walk may ask about the rest of the program.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Hints, Import, Memory, Span, Unwind};

use super::state::{State, Temporaries, Value};
use crate::isa::ir::{Control, Lifted};
use crate::isa::{self, Abi, Decoder};
use crate::prototypes;

/// The most instructions that a linker puts in a stub for an import.
const MAX_STUB_INSTRUCTIONS: usize = 6;

/// Whether a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// No way to a return has been found so far.
    Undecided,
    Returns,
    Never,
}

impl Fate {
    /// This fate, or `other` if it is undecided.
    pub fn or(self, other: Self) -> Self {
        if self == Self::Undecided { other } else { self }
    }
}

pub struct World<'a> {
    pub memory: Memory<'a>,
    pub hints: &'a Hints,
    pub abi: &'static Abi,
    pub decoder: Box<dyn Decoder + 'a>,
    /// Where code may run. Sorted.
    pub code: Vec<Span>,
    pub entries: BTreeMap<Address, Fate>,
    /// Sorted, and none overlaps another.
    pub extents: Vec<Unwind>,
    /// Addresses that code mentions, at which a jump table of unknown length must therefore end.
    pub table_limits: BTreeSet<Address>,
    /// Where functions without an extent jump when they have no frame. Each may be a tail call.
    pub frameless_targets: BTreeSet<Address>,
    /// Targets of jumps that were taken for tail calls, and proved to be inside a function.
    pub labels: BTreeSet<Address>,
    /// Whether every function is known, so that no jump can lead to a new one.
    pub is_complete: bool,
}

impl<'a> World<'a> {
    pub fn new(memory: Memory<'a>, hints: &'a Hints, extents: Vec<Unwind>) -> Self {
        let image = memory.image;
        // Without hardware protection, code runs in whatever segment the entry point is in.
        let runs = |segment: &&program::Segment| {
            segment.permissions.execute || image.entry.is_some_and(|entry| segment.span.contains(entry))
        };
        Self {
            memory,
            hints,
            abi: Abi::of(image),
            decoder: isa::decoder(memory),
            code: Span::merge(image.segments.iter().filter(runs).map(program::Segment::backed).collect()),
            entries: BTreeMap::new(),
            extents,
            table_limits: BTreeSet::new(),
            labels: BTreeSet::new(),
            is_complete: false,
            frameless_targets: BTreeSet::new(),
        }
    }

    pub fn is_code(&self, address: Address) -> bool {
        Span::find(&self.code, address, |span| *span).is_some()
    }

    pub fn is_metadata(&self, address: Address) -> bool {
        Span::find(&self.hints.metadata, address, |span| *span).is_some()
    }

    /// Whether a number could well be the address of the program's own code or data.
    pub fn is_plausible(&self, address: Address) -> bool {
        address - self.memory.image.base >= 0x100
            && self.memory.image.is_mapped(address)
            && !self.is_metadata(address)
    }

    pub fn extent(&self, address: Address) -> Option<Unwind> {
        Span::find(&self.extents, address, |extent| extent.span).copied()
    }

    /// The stretch around `address` that no function's entry and no extent's edge interrupts.
    pub fn window(&self, address: Address) -> Span {
        let start = self.entries.range(..=address).next_back().map_or(Address(0), |(entry, _)| *entry);
        let end = self.entries.range(address + 1..).next().map_or(Address(u64::MAX), |(entry, _)| *entry);
        let (before, after) =
            self.extents.split_at(self.extents.partition_point(|it| it.span.start <= address));
        let free = match before.last().map(|extent| extent.span) {
            Some(span) if span.contains(address) => span,
            previous => Span {
                start: previous.map_or(start, |span| span.end),
                end: after.first().map_or(end, |extent| extent.span.start),
            },
        };
        let code = Span::find(&self.code, address, |span| *span).copied().unwrap_or_default();
        Span { start: start.max(free.start).max(code.start), end: end.min(free.end).min(code.end) }
    }

    /// The import whose address is certain to be in `slot`.
    pub fn import_in(&self, slot: Address) -> Option<&'a Import> {
        let image = self.memory.image;
        image.import_at(slot).filter(|import| !import.copied && import.addend == 0 && image.is_constant(slot))
    }

    pub fn import_returns(&self, slot: Address) -> bool {
        self.import_in(slot).is_none_or(|import| prototypes::returns(self.memory.image, &import.name))
    }

    /// The slot of the import that the code at `address` does nothing but jump to.
    pub fn stub_target(&mut self, mut address: Address) -> Option<Address> {
        let (mut state, mut lifted, mut room) =
            (State::at_entry(self), Lifted::default(), Temporaries::default());
        for _ in 0..MAX_STUB_INSTRUCTIONS {
            let touches_arguments = |lifted: &Lifted| lifted.writes & self.abi.argument_registers() != 0;
            if !self.decoder.lift(address, &mut lifted)
                || lifted.condition.is_some()
                || touches_arguments(&lifted)
            {
                return None;
            }
            match (lifted.control, state.run(self, &lifted, &mut room, &mut ())) {
                (Control::Next, _) => address = address + u64::from(lifted.length),
                (Control::Jump(_), Value::Import(slot)) => return Some(slot),
                _ => return None,
            }
        }
        None
    }
}
