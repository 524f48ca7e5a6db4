//! What a walk may ask about the rest of the program.

use std::collections::{BTreeMap, BTreeSet};

use program::{
    Address, Arch, Corrections, Declarations, Hints, Import, Knowledge, Memory, Platform, Prototype, Result,
    Span, Unwind,
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::state::{State, Temporaries, Value};
use super::{Body, Callee};
use crate::isa::ir::{Control, Lifted, Register};
use crate::isa::{self, Abi, Decoder};
use crate::{prototypes, stated};

/// The most instructions that a linker puts in a stub for an import.
const MAX_STUB_INSTRUCTIONS: usize = 6;
const MAX_PROLOGUE_INSTRUCTIONS: usize = 32;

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
    pub declarations: &'a Declarations,
    pub corrections: &'a Corrections,
    pub stated: stated::Stated<'a>,
    pub abi: &'static Abi,
    pub decoder: Box<dyn Decoder + 'a>,
    /// Where code may run. Sorted.
    pub code: Vec<Span>,
    /// Where functions that nothing points to may be. Sorted.
    pub areas: Vec<Span>,
    pub entries: BTreeMap<Address, Fate>,
    /// The entries that the file states or that something calls.
    pub certain: FxHashSet<Address>,
    /// Sorted, and none overlaps another.
    pub extents: Vec<Unwind>,
    /// Addresses that code mentions, at which a jump table of unknown length must therefore end.
    pub table_limits: BTreeSet<Address>,
    /// Where functions without an extent jump when they have no frame. Each may be a tail call, and
    /// more likely so if the jump is unconditional, as the flag says.
    pub frameless_targets: FxHashMap<Address, bool>,
    /// Targets of jumps that were taken for tail calls, and proved to be inside a function.
    pub labels: BTreeSet<Address>,
    /// Whether every function is known, so that no jump can lead to a new one.
    pub is_complete: bool,
    /// The entries that are Thumb code.
    pub thumb: FxHashSet<Address>,
    /// How many bytes of arguments functions take off the stack, for those that take any.
    pub pops: FxHashMap<Address, u16>,
    /// A register that holds one address throughout the program.
    pub pinned: Option<(Register, Address)>,
    /// The slot of each stub that has been resolved.
    pub stubs: FxHashMap<Address, Address>,
    /// Functions of a language's runtime that change nothing that a reader would see.
    pub helpers: FxHashSet<Address>,
    /// Whether these functions return, whatever their code suggests.
    pub stated_fates: FxHashMap<Address, Fate>,
}

impl<'a> World<'a> {
    pub fn new(
        memory: Memory<'a>,
        hints: &'a Hints,
        (declarations, corrections): (&'a Declarations, &'a Corrections),
        extents: Vec<Unwind>,
    ) -> Result<Self> {
        let image = memory.image;
        // Without hardware protection, code runs in whatever segment the entry point is in.
        let runs = |segment: &&program::Segment| {
            segment.permissions.execute || image.entry.is_some_and(|entry| segment.span.contains(entry))
        };
        let code = image
            .segments
            .iter()
            .filter(runs)
            .map(program::Segment::backed)
            .chain(corrections.code.iter().copied());
        let fate = |(address, returns): (&Address, &bool)| {
            (*address, if *returns { Fate::Returns } else { Fate::Never })
        };
        let mut world = Self {
            corrections,
            stated: stated::new(image, declarations, Knowledge::default()),
            memory,
            hints,
            declarations,
            helpers: FxHashSet::default(),
            stated_fates: corrections.returns.iter().map(fate).collect(),
            abi: Abi::of(image),
            decoder: isa::decoder(memory)?,
            code: Span::subtract(&Span::merge(code.collect()), &corrections.data),
            areas: Vec::new(),
            entries: BTreeMap::new(),
            certain: FxHashSet::default(),
            extents,
            table_limits: BTreeSet::new(),
            labels: BTreeSet::new(),
            is_complete: false,
            frameless_targets: FxHashMap::default(),
            thumb: hints.thumb.iter().copied().collect(),
            pops: FxHashMap::default(),
            pinned: None,
            stubs: hints.stubs.iter().copied().collect(),
        };
        world.areas = Span::merge([crate::gaps::code_areas(&world), corrections.code.clone()].concat());
        corrections.thumb.keys().for_each(|entry| world.note_mode(*entry, false));
        if let Some(register) = world.abi.global_pointer.filter(|_| world.abi.pins_global_pointer) {
            world.pinned =
                image.global_pointer.or_else(|| world.set_at_start(register)).map(|value| (register, value));
        }
        Ok(world)
    }

    /// The address that the first instructions, or the first function that they call, put in a register.
    fn set_at_start(&mut self, register: Register) -> Option<Address> {
        let mut address = self.memory.image.entry?;
        let (mut state, mut lifted, mut room) =
            (State::unknown(self), Lifted::default(), Temporaries::default());
        for _ in 0..2 * MAX_STUB_INSTRUCTIONS {
            self.decoder.lift(address, &mut lifted).then_some(())?;
            let target = state.run(self, &lifted, &mut room, &mut ());
            if let Value::Pointer(value) = state.get(register) {
                return Some(value);
            }
            address = target.number().map_or(address + u64::from(lifted.length), Address);
        }
        None
    }

    /// Where a register points once a function has set up its frame, from the stack pointer at entry.
    pub fn frame_offset(&mut self, body: &Body, register: Register) -> Option<i32> {
        if register == self.abi.stack_pointer {
            let mut depths: Vec<_> = body.steps.iter().filter_map(|step| step.depth).collect();
            depths.sort_unstable();
            return depths.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).map(|same| same[0]);
        }
        let (mut state, mut lifted, mut room) =
            (State::at_entry(self, body.entry), Lifted::default(), Temporaries::default());
        body.steps.iter().take(MAX_PROLOGUE_INSTRUCTIONS).find_map(|step| {
            self.decoder.lift(step.address, &mut lifted);
            state.run(self, &lifted, &mut room, &mut ());
            if let Value::Stack(offset) = state.get(register) { offset.try_into().ok() } else { None }
        })
    }

    /// The stack pointer after an instruction, given the one before it. A conditional one is skipped.
    pub fn depth_after(&self, lifted: &Lifted, depth: i32) -> Option<i32> {
        if lifted.writes & crate::isa::ir::bit(self.abi.stack_pointer) == 0 || lifted.predicated {
            return Some(depth);
        }
        let mut state = State::at_depth(self, depth);
        state.run(self, lifted, &mut Temporaries::default(), &mut ());
        state.depth(self)
    }

    /// A pointer to code without the bit that says Thumb.
    pub fn without_mode(&self, pointer: Address) -> Address {
        if self.memory.image.arch == Arch::Arm { Address(pointer.0 & !1) } else { pointer }
    }

    /// The entry that a pointer means. If it is no function yet, its mode is noted for when it becomes one.
    pub fn entry_from(&mut self, pointer: Address) -> Address {
        let entry = self.without_mode(pointer);
        self.note_mode(entry, entry != pointer);
        entry
    }

    pub fn note_mode(&mut self, entry: Address, thumb: bool) {
        if self.memory.image.arch == Arch::Arm && !self.entries.contains_key(&entry) {
            if self.corrections.thumb.get(&entry).copied().unwrap_or(thumb) {
                self.thumb.insert(entry)
            } else {
                self.thumb.remove(&entry)
            };
        }
    }

    /// Makes the decoder read code as the function at `entry` is.
    pub fn enter(&mut self, entry: Address) {
        self.decoder.set_thumb(self.thumb.contains(&entry));
    }

    /// What a call to this address reaches. SPARC's slots are themselves the code that is called.
    pub fn callee_at(&self, pointer: Address) -> Callee {
        if matches!(self.memory.image.arch, Arch::Sparc | Arch::Sparc64) && self.import_in(pointer).is_some()
        {
            Callee::Import(pointer)
        } else {
            Callee::Code(self.without_mode(pointer))
        }
    }

    /// How many bytes of arguments a callee takes off the stack, if that is known.
    pub fn popped_by(&self, callee: Callee) -> Option<u16> {
        let image = self.memory.image;
        match callee {
            _ if (image.arch, image.platform) != (Arch::X86, Platform::Windows)
                && !matches!(callee, Callee::Code(_)) =>
            {
                Some(0)
            }
            Callee::Code(entry) => match self.stubs.get(&entry) {
                Some(slot) => self.popped_by(Callee::Import(*slot)),
                None => Some(self.pops.get(&entry).copied().unwrap_or(0)),
            },
            Callee::Import(slot) => {
                let name = &self.import_in(slot)?.name;
                let Prototype::Declared { parameters, .. } = prototypes::by_name(image, name) else {
                    return self.declarations.imports.get(name).map(|provided| provided.pops);
                };
                let bytes = self.abi.stack_bytes(parameters.iter().map(|parameter| &parameter.ty));
                prototypes::pops_arguments(image, name).map(|pops| if pops { bytes } else { 0 })
            }
            Callee::Unknown => None,
        }
    }

    /// Whether this is an entry that only a jump, a pointer or a gap speaks for.
    pub fn is_guessed(&self, address: Address) -> bool {
        !self.is_complete && self.entries.contains_key(&address) && !self.certain.contains(&address)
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

    /// Whether a table of pointers starts here. A low address reads as a few characters.
    pub fn starts_pointers(&self, address: Address) -> bool {
        let holds_one = |place| self.memory.pointer(place).is_some_and(|to| self.is_plausible(to));
        self.abi.word == 8 && address.0.is_multiple_of(8) && holds_one(address) && holds_one(address + 8)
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

    pub fn fate(&self, callee: Callee) -> Fate {
        match callee {
            Callee::Code(entry) => match self.entries.get(&entry) {
                Some(fate) => *fate,
                None if self.corrections.forbids(entry) => Fate::Returns,
                None => Fate::Undecided,
            },
            Callee::Import(slot) if !self.import_returns(slot) => Fate::Never,
            _ => Fate::Returns,
        }
    }

    pub fn import_returns(&self, slot: Address) -> bool {
        if let Some(fate) = self.stated_fates.get(&slot) {
            return *fate == Fate::Returns;
        }
        self.import_in(slot).is_none_or(|import| {
            prototypes::returns(self.memory.image, &import.name)
                && self.declarations.imports.get(&import.name).is_none_or(|provided| provided.returns)
        })
    }

    /// Whether `address` is past the end that the function at `entry` was given.
    pub fn is_beyond(&self, entry: Address, address: Address) -> bool {
        self.corrections.ends.get(&entry).is_some_and(|end| !(entry..*end).contains(&address))
    }

    /// From our own tables, or else from the library that has it.
    pub fn import_prototype(&self, import: &Import) -> Prototype {
        match (
            prototypes::by_name(self.memory.image, &import.name),
            self.declarations.imports.get(&import.name),
        ) {
            (Prototype::Unknown, Some(provided)) => provided.prototype.clone(),
            (known, _) => known,
        }
    }

    /// The slot of the import that the code at `address` does nothing but jump to.
    pub fn stub_target(&mut self, address: Address) -> Option<Address> {
        let mut state = State::at_entry(self, address);
        if let (Some(register), Some(value)) = (self.abi.global_pointer, self.memory.image.global_pointer) {
            state.set(register, Value::Anchor(value));
        }
        self.stub_target_from(address, state)
    }

    /// As [`Self::stub_target`], for a stub that is entered with these registers.
    pub fn stub_target_from(&mut self, address: Address, state: State) -> Option<Address> {
        if let Some(slot) = self.stubs.get(&address) {
            return Some(*slot);
        }
        let mode = self.decoder.is_thumb();
        self.enter(address);
        let slot = self.follow_stub(address, state);
        self.decoder.set_thumb(mode);
        self.stubs.extend(slot.map(|slot| (address, slot)));
        slot
    }

    fn follow_stub(&mut self, mut address: Address, mut state: State) -> Option<Address> {
        // Without the offset table in a register, x86 finds the slot by `call next; pop eax; jmp [eax + n]`.
        if self.memory.image.arch == Arch::X86
            && self.memory.rest(address).starts_with(b"\xe8\0\0\0\0\x58\xff\xa0")
        {
            let slot = Address((address.0 + 5 + self.memory.number(address + 8, 4)?) & 0xffff_ffff);
            return self.import_in(slot).map(|_| slot);
        }
        let (mut lifted, mut room) = (Lifted::default(), Temporaries::default());
        for _ in 0..MAX_STUB_INSTRUCTIONS {
            let changes = self.abi.argument_registers() | crate::isa::ir::bit(self.abi.stack_pointer);
            if !self.decoder.lift(address, &mut lifted)
                || lifted.condition.is_some()
                || lifted.writes & changes != 0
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
