//! What a walk may ask about the rest of the program: what is [`Known`], and what a decoder of its own can read.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use program::{Address, Arch, Knowledge, Platform, Prototype, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::state::{State, Temporaries, Value};
use super::{Body, Callee, Known};
use crate::isa::ir::{Control, Lifted, Register};
use crate::isa::{self, Decoder};
use crate::{prototypes, stated};

/// The most instructions that a linker puts in a stub for an import.
const MAX_STUB_INSTRUCTIONS: usize = 6;
const MAX_PROLOGUE_INSTRUCTIONS: usize = 32;
/// Less code than this is walked sooner than SLEIGH is loaded for another thread.
const LEAST_SHARED_CODE: u64 = 128 << 10;

pub struct World<'a> {
    known: Arc<Known<'a>>,
    pub stated: stated::Stated<'a>,
    pub decoder: Box<dyn Decoder + 'a>,
    pub noted: Noted,
    /// One for each other thread, made when that first helps.
    spare_decoders: Vec<Option<Box<dyn Decoder + 'a>>>,
}

/// What has been learnt in passing, and is not [`Known`] to all yet.
#[derive(Default)]
pub struct Noted {
    /// The slot of each stub.
    pub stubs: FxHashMap<Address, Address>,
    /// Whether the code at an address is Thumb, should it become a function.
    pub modes: FxHashMap<Address, bool>,
}

impl<'a> Deref for World<'a> {
    type Target = Known<'a>;
    fn deref(&self) -> &Known<'a> {
        &self.known
    }
}

impl<'a> World<'a> {
    pub fn new(known: Known<'a>) -> Result<Self> {
        let decoder = isa::decoder(known.memory)?;
        let mut world = Self::over(Arc::new(known), decoder);
        if let Some(register) = world.abi.global_pointer.filter(|_| world.abi.pins_global_pointer) {
            let value = world.memory.image.global_pointer.or_else(|| world.set_at_start(register));
            world.known_mut().pinned = value.map(|value| (register, value));
        }
        Ok(world)
    }

    fn over(known: Arc<Known<'a>>, decoder: Box<dyn Decoder + 'a>) -> Self {
        let stated =
            stated::new(known.memory.image, known.declarations, Knowledge::default(), Arc::default());
        Self { known, stated, decoder, noted: Noted::default(), spare_decoders: Vec::new() }
    }

    /// What is known, for a reader on another thread. Nothing can change it until that is done.
    pub fn share(&self) -> Arc<Known<'a>> {
        self.known.clone()
    }

    pub fn known_mut(&mut self) -> &mut Known<'a> {
        Arc::get_mut(&mut self.known).expect("what is known changes only between walks")
    }

    /// Makes what has been noted known.
    pub fn commit(&mut self) {
        let Noted { stubs, modes } = std::mem::take(&mut self.noted);
        let known = self.known_mut();
        known.stubs.extend(stubs);
        modes.into_iter().for_each(|(entry, thumb)| known.set_mode(entry, thumb));
    }

    /// Does `work` on each item, on every thread. Each starts from just what is known, so that the results do not
    /// depend on how the items are shared out. What it notes is lost unless it takes that.
    pub fn map<T: Sync, R: Send>(
        &mut self,
        items: &[T],
        work: impl Fn(&mut World<'a>, &T) -> R + Sync,
    ) -> Vec<R> {
        let (next, mode) = (AtomicUsize::new(0), self.decoder.is_thumb());
        let noted = std::mem::take(&mut self.noted);
        let take_share = |world: &mut World<'a>| {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            Vec::from_iter(numbers.map_while(|number| {
                let item = items.get(number)?;
                world.noted = Noted::default();
                world.decoder.start_afresh();
                Some((number, work(world, item)))
            }))
        };
        let is_large = self.code.iter().map(|span| span.size()).sum::<u64>() >= LEAST_SHARED_CODE;
        let mut results = if items.len() > 1 && is_large {
            let (known, mut spares) = (self.share(), std::mem::take(&mut self.spare_decoders));
            spares.resize_with(rayon::current_num_threads() - 1, || None);
            let help = |spare: &mut Option<Box<dyn Decoder + 'a>>| {
                (next.load(Ordering::Relaxed) < items.len()).then_some(())?;
                let decoder = spare.take().or_else(|| isa::decoder(known.memory).ok())?;
                let mut helper = Self::over(known.clone(), decoder);
                let results = take_share(&mut helper);
                *spare = Some(helper.decoder);
                Some(results)
            };
            let helped = || Vec::from_par_iter(spares.par_iter_mut().with_max_len(1).filter_map(help));
            let (mut own, others) = rayon::join(|| take_share(self), helped);
            self.spare_decoders = spares;
            own.extend(others.into_iter().flatten());
            own
        } else {
            take_share(self)
        };
        self.noted = noted;
        self.decoder.start_afresh();
        self.decoder.set_thumb(mode);
        results.sort_by_key(|(number, _)| *number);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// The slot of the stub at this address, if it has been resolved.
    pub fn resolved_stub(&self, address: Address) -> Option<Address> {
        self.stubs.get(&address).or_else(|| self.noted.stubs.get(&address)).copied()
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

    /// The entry that a pointer means. If it is no function yet, its mode is noted for when it becomes one.
    pub fn entry_from(&mut self, pointer: Address) -> Address {
        let entry = self.without_mode(pointer);
        self.note_mode(entry, entry != pointer);
        entry
    }

    pub fn note_mode(&mut self, entry: Address, thumb: bool) {
        if self.memory.image.arch.has_modes() && !self.entries.contains(entry) {
            let thumb = self.corrections.thumb.get(&entry).copied().unwrap_or(thumb);
            self.noted.modes.insert(entry, thumb);
        }
    }

    /// Makes the decoder read code as the function at `entry` is.
    pub fn enter(&mut self, entry: Address) {
        let thumb = self.noted.modes.get(&entry).copied().unwrap_or_else(|| self.thumb.contains(&entry));
        self.decoder.set_thumb(thumb);
    }

    /// How many bytes of arguments a callee takes off the stack, if that is known.
    pub fn popped_by(&self, callee: Callee) -> Option<u16> {
        let image = self.memory.image;
        match callee {
            Callee::Import(slot)
                if image.arch == Arch::X86
                    && self
                        .import_in(slot)
                        .is_some_and(|it| prototypes::with_result_address(image, &it.name).is_some()) =>
            {
                Some(4)
            }
            Callee::Unknown if image.arch == Arch::X86 => None,
            _ if (image.arch, image.platform) != (Arch::X86, Platform::Windows)
                && !matches!(callee, Callee::Code(_)) =>
            {
                Some(0)
            }
            Callee::Code(entry) => match self.resolved_stub(entry) {
                Some(slot) => self.popped_by(Callee::Import(slot)),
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

    /// The slot of the import that the code at `address` does nothing but jump to.
    pub fn stub_target(&mut self, address: Address) -> Option<Address> {
        let mut state = State::at_entry(self, address);
        if let (Some(register), Some(value)) = (self.abi.global_pointer, self.memory.image.global_pointer) {
            state.set(register, Value::Anchor(value));
        }
        // PowerPC's stubs count from `r30`. Unless their callers say otherwise, that is the offset table.
        let image = self.memory.image;
        if image.arch == Arch::PowerPc
            && let Some(table) = image.sections.iter().find(|it| it.name == ".got")
        {
            state.set(30, Value::Anchor(table.span.start));
        }
        self.stub_target_from(address, state)
    }

    /// As [`Self::stub_target`], for a stub that is entered with these registers.
    pub fn stub_target_from(&mut self, address: Address, state: State) -> Option<Address> {
        if let Some(slot) = self.resolved_stub(address) {
            return Some(slot);
        }
        let mode = self.decoder.is_thumb();
        self.enter(address);
        let slot = self.follow_stub(address, state);
        self.decoder.set_thumb(mode);
        self.noted.stubs.extend(slot.map(|slot| (address, slot)));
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
