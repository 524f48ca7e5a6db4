//! Recursive descent through one function.
//!
//! A call to a function that is not yet known to return does not fall through: the walk reports a
//! [`Wait`], and goes on there only if [`Walk::resume`] is called. Bytes after a call that never
//! returns are therefore never taken for code, even through a cycle of such functions.

use program::{Address, Arch, ReferenceKind, Span, Switch, Warning};

use super::body::StepIndex;
use super::state::{Observer, State, Temporaries, Value};
use super::switch::{self, Resolution};
use super::{Body, Callee, Fate, Kind, Mention, Step, Tracer, World};
use crate::isa::ir::{Control, Lifted, Operand, Role, bit};

const MAX_INSTRUCTIONS: usize = 1_000_000;
/// How far the code after a call that never returns is examined.
const MAX_DEAD_RUN: usize = 200;
/// As an instruction it would test flags, which a call leaves undefined.
const THUMB_FILLER: u64 = 0xd4d4;
const MAX_SPILLED: usize = 64;
const MAX_STACK_ARGUMENT_BYTES: i64 = 0x400;

/// Library functions that exit when their first argument is not zero.
const EXIT_ON_STATUS: &[&str] = &["error", "error_at_line"];

/// A call that falls through, or a tail call that returns, only if `callee` returns.
pub struct Wait {
    pub callee: Address,
    step: usize,
    state: Box<State>,
}

pub struct Walk<'s> {
    body: Body,
    pending: Vec<(Address, State)>,
    computed_jumps: Vec<(usize, State)>,
    /// Switches that an earlier analysis settled. With these, no table is read again.
    settled: Option<&'s [Switch]>,
    /// The window of the last instruction.
    window: Span,
    lifted: Lifted,
    room: Temporaries,
    /// Whether a way to a return has been found.
    pub returns: bool,
    pub waits: Vec<Wait>,
}

impl<'s> Walk<'s> {
    pub fn new(world: &World, entry: Address, settled: Option<&'s [Switch]>) -> Self {
        let size = world.extent(entry).map_or(0, |extent| (extent.span.end - entry).min(1 << 16));
        let mut body = Body { entry, index: StepIndex::covering(Span::new(entry, size)), ..Body::default() };
        body.steps.reserve(size as usize / 3);
        Self {
            body,
            pending: vec![(entry, State::at_entry(world, entry))],
            computed_jumps: Vec::new(),
            settled,
            window: Span::default(),
            lifted: Lifted::default(),
            room: Temporaries::default(),
            returns: false,
            waits: Vec::new(),
        }
    }

    /// Walks a function from start to finish, taking every undecided callee to return.
    pub fn alone(world: &mut World, entry: Address, settled: Option<&'s [Switch]>) -> Body {
        let mut walk = Self::new(world, entry, settled);
        walk.run_alone(world);
        walk.finish(world)
    }

    /// Follows everything that does not wait for another function.
    pub fn advance(&mut self, world: &mut World) {
        self.window = Span::default();
        world.enter(self.body.entry);
        while let Some((address, state)) = self.pending.pop() {
            self.follow(world, address, state);
        }
    }

    /// Resolves the computed jumps found so far, and says whether there were any. The more of the
    /// function is known first, the better that goes.
    pub fn resolve_jumps(&mut self, world: &mut World) -> bool {
        let jumps = std::mem::take(&mut self.computed_jumps);
        if jumps.is_empty() {
            return false;
        }
        world.enter(self.body.entry);
        let mut tracer = Tracer::new(world, &self.body);
        let resolve = |(step, _): &(usize, State)| {
            let jump = self.body.steps[*step].address;
            let known = self.settled.map(|all| all.iter().find(|it| it.jump == jump));
            match known {
                _ if let Some(targets) = tracer.world.corrections.jumps.get(&jump) => {
                    let cases = (0..).zip(targets.iter().copied()).collect();
                    Resolution::Table {
                        switch: Switch { jump, tables: Vec::new(), cases, index: Vec::new() },
                        guessed: false,
                    }
                }
                Some(Some(switch)) => Resolution::Table { switch: switch.clone(), guessed: false },
                _ => switch::resolve(&mut tracer, *step, known.is_none()),
            }
        };
        let resolutions: Vec<_> = jumps.iter().map(resolve).collect();
        for ((index, state), resolution) in jumps.into_iter().zip(resolutions) {
            let from = self.body.steps[index].address;
            match resolution {
                Resolution::Table { switch, guessed } => {
                    self.body.steps[index].kind = Kind::Switch(self.body.switches.len() as u32);
                    let mut targets: Vec<_> = switch.cases.iter().map(|case| case.1).collect();
                    targets.sort_unstable();
                    targets.dedup();
                    for to in targets.into_iter().rev() {
                        self.body.mentions.push(Mention { from, to, kind: ReferenceKind::Jump, size: 0 });
                        self.pending.push((to, state.clone()));
                    }
                    self.body.guessed_tables.extend(switch.tables.iter().filter(|_| guessed));
                    self.body.switches.push(switch);
                }
                Resolution::Fixed(target) => self.jump(world, index, target, &state),
                Resolution::Import(slot) => self.tail_call(world, index, Callee::Import(slot), &state),
                Resolution::Pointer | Resolution::Unknown if self.abandons_stack(world, index) => {
                    self.body.steps[index].kind = Kind::TailCall(Callee::Unknown);
                }
                Resolution::Pointer if self.body.steps[index].depth.is_none_or(|depth| depth >= 0) => {
                    self.tail_call(world, index, Callee::Unknown, &state);
                }
                Resolution::Pointer | Resolution::Unknown => self.returns = true,
            }
        }
        true
    }

    /// Whether the function has replaced the stack pointer without ever looking at it, as `longjmp` does.
    fn abandons_stack(&self, world: &World, exit: usize) -> bool {
        let (steps, stack) = (&self.body.steps, bit(world.abi.stack_pointer));
        let keeps_it = |step: &Step| step.reads.any & stack != 0 && step.depth.is_some();
        steps[exit].depth.is_none()
            && self.body.reachable == 0
            && !steps.iter().any(keeps_it)
            && world.abi.shows_arguments
    }

    /// Drops all that is left to follow, and assumes that the function returns.
    pub fn give_up(&mut self) {
        self.pending.clear();
        self.returns = true;
    }

    /// The callee has turned out to return.
    pub fn resume(&mut self, world: &mut World, mut wait: Wait) {
        if matches!(self.body.steps[wait.step].kind, Kind::Call(_)) {
            self.come_back(world, wait.step, &mut wait.state);
            self.pending.push((self.body.steps[wait.step].end(), *wait.state));
        } else {
            self.returns = true;
        }
    }

    /// Ends the walk, after sweeping up the code in its extents that nothing leads to.
    pub fn finish(mut self, world: &mut World) -> Body {
        self.body.reachable = self.body.steps.len();
        world.enter(self.body.entry);
        let is_stub = matches!(self.body.steps.last().map(|step| step.kind), Some(Kind::TailCall(_)))
            && self.body.steps.len() <= 4;
        if !is_stub {
            self.sweep(world);
            self.take_up_dead_code(world);
        }
        self.body
    }

    /// A compiler that did not know that a call never returns put code after it. Without an extent,
    /// that code is known by using the frame that the call left.
    fn take_up_dead_code(&mut self, world: &mut World) {
        let mut index = 0;
        while let Some(&step) = self.body.steps.get(index) {
            index += 1;
            let is_cut =
                matches!(step.kind, Kind::Call(_)) && !step.falls && self.body.step_at(step.end()).is_none();
            if let Some(depth) =
                step.depth.filter(|depth| is_cut && *depth < 0 && world.extent(step.address).is_none())
                && self.carries_on(world, &step, depth)
            {
                self.pending.push((step.end(), State::at_depth(world, depth)));
                self.run_alone(world);
            }
        }
    }

    /// Whether the code after a call rejoins the body or takes its frame down, where another function
    /// would first build one of its own.
    fn carries_on(&mut self, world: &mut World, call: &Step, depth: i32) -> bool {
        let (window, mut at, mut state) =
            (world.window(call.address), call.end(), State::at_depth(world, depth));
        let mut has_grown = false;
        for _ in 0..MAX_DEAD_RUN {
            if self.body.step_at(at).is_some() {
                return world.decoder.skip_padding(call.end()) < at;
            }
            if !window.contains(at) || !world.decoder.lift(at, &mut self.lifted) {
                return false;
            }
            let target = state.run(world, &self.lifted, &mut self.room, &mut ()).number().map(Address);
            has_grown |= state.depth(world).is_some_and(|now| now < depth);
            match (self.lifted.control, state.depth(world)) {
                (_, None) if has_grown => return false,
                (_, now) if now.is_none_or(|now| now > depth) => return true,
                (Control::Jump(_), _)
                    if target.is_some_and(|to| to != self.body.entry && self.body.step_at(to).is_some()) =>
                {
                    return true;
                }
                (Control::Jump(_) | Control::Return | Control::Trap, _)
                    if self.lifted.condition.is_none() =>
                {
                    return false;
                }
                _ => at = at + u64::from(self.lifted.length),
            }
        }
        false
    }

    fn sweep(&mut self, world: &mut World) {
        let chunks = self.body.chunks();
        let own = chunks.iter().filter_map(|chunk| world.extent(chunk.start));
        let own = own.filter(|extent| extent.fragment || extent.span.start == self.body.entry);
        let extents = Span::merge(own.map(|extent| extent.span).collect());
        let tables = self.body.switches.iter().flat_map(|switch| switch.tables.iter().copied());
        for hole in Span::subtract(&extents, &Span::merge(chunks.into_iter().chain(tables).collect())) {
            let mut at = world.decoder.skip_padding(hole.start);
            while hole.contains(at) && !world.entries.contains_key(&at) {
                if let Some(seen) = self.body.step_at(at) {
                    at = self.body.steps[seen].end();
                    if self.body.step_at(at).is_none() {
                        at = world.decoder.skip_padding(at);
                    }
                } else if self.body.steps.len() < MAX_INSTRUCTIONS
                    && crate::gaps::runs_cleanly(world, at, hole.end)
                {
                    self.pending.push((at, State::unknown(world)));
                    self.run_alone(world);
                } else {
                    break;
                }
            }
        }
    }

    fn run_alone(&mut self, world: &mut World) {
        loop {
            self.advance(world);
            let waits = std::mem::take(&mut self.waits);
            if waits.is_empty() && !self.resolve_jumps(world) {
                return;
            }
            waits.into_iter().for_each(|wait| self.resume(world, wait));
        }
    }

    /// Follows one straight run of instructions.
    fn follow(&mut self, world: &mut World, mut address: Address, mut state: State) {
        let first = self.body.steps.len();
        while self.body.step_at(address).is_none() {
            let index = self.body.steps.len();
            if index >= MAX_INSTRUCTIONS {
                let message =
                    format!("only the function's first {MAX_INSTRUCTIONS} instructions were followed");
                self.body.warnings = vec![Warning::at(self.body.entry, message)];
                return self.pending.clear();
            }
            if !self.window.contains(address) {
                self.window = world.window(address);
            }
            let target = self.record(world, address, &mut state);
            if let Some(pointer) =
                target.number().map(Address).filter(|_| world.memory.image.arch == Arch::Arm)
            {
                let own = world.thumb.contains(&self.body.entry);
                let thumb = if self.body.steps[index].direct {
                    own != self.lifted.switches_mode
                } else {
                    pointer.0 & 1 == 1
                };
                world.note_mode(world.without_mode(pointer), thumb);
            }
            let is_direct = self.body.steps[index].direct;
            match (self.lifted.control, target) {
                // Nothing is known about what follows, so the function is not called one that never returns.
                _ if self.body.steps[index].kind == Kind::Invalid => {
                    let is_explained = self.ends_at_call(index);
                    self.returns |= !is_explained;
                }
                (Control::Next, _) => {}
                (Control::Jump(_), Value::Pointer(to))
                    if is_direct
                        && (self.lifted.switches_mode
                            || matches!(world.callee_at(to), Callee::Import(_))) =>
                {
                    self.tail_call(world, index, world.callee_at(to), &state);
                }
                (Control::Jump(_), _) if world.stubs.contains_key(&self.body.entry) => {
                    self.tail_call(world, index, Callee::Import(world.stubs[&self.body.entry]), &state);
                }
                (Control::Jump(_), Value::Pointer(target)) if is_direct => {
                    self.jump(world, index, target, &state)
                }
                (Control::Jump(_), _) if matches!(self.lifted.role, Role::Dispatches(_)) => {
                    self.tail_call(world, index, Callee::Unknown, &state);
                }
                (Control::Jump(_), _) => {
                    self.body.steps[index].kind = Kind::Unresolved;
                    self.computed_jumps.push((index, state.clone()));
                }
                (Control::Call(_), _) => self.call(world, index, first, target, &mut state),
                (Control::Return, _) => {
                    self.body.steps[index].kind = Kind::Return;
                    self.body.frame.is_unsure |=
                        self.body.steps[index].depth != Some(0) && world.abi.registers_are_optional;
                    if self.lifted.pops > 0 {
                        self.body.frame.pops = self.lifted.pops;
                        world.pops.insert(self.body.entry, self.lifted.pops);
                    }
                    self.returns = self.returns || !self.abandons_stack(world, index);
                }
                (Control::Trap, _) => self.body.steps[index].kind = Kind::Trap,
            }
            let Some(step) = self.body.steps.get(index).filter(|step| step.falls) else { return };
            address = step.end();
        }
    }

    /// If what is no instruction comes straight after a call, that call does not return after all.
    fn ends_at_call(&mut self, invalid: usize) -> bool {
        let address = self.body.steps[invalid].address;
        let call =
            self.body.step_at(address.offset(-4)).filter(|call| self.body.steps[*call].end() == address);
        let Some(call) = call.filter(|call| self.body.steps[*call].callee().is_some()) else { return false };
        self.body.steps[call].falls = false;
        self.body.steps.pop();
        self.body.index.remove(address);
        true
    }

    /// Decodes an instruction, applies it to `state` and adds its step. Returns where it jumps or calls.
    fn record(&mut self, world: &mut World, address: Address, state: &mut State) -> Value {
        let valid = self.window.contains(address)
            && !world.is_beyond(self.body.entry, address)
            && world.decoder.lift(address, &mut self.lifted);
        if !valid {
            self.lifted.clear();
        }
        if matches!(self.lifted.control, Control::Call(Operand::Relative(to)) if world.helpers.contains(&Address(to)))
        {
            self.lifted.role = Role::Helper;
        }
        let lifted = &self.lifted;
        let mut notes = Notes { world, body: &mut self.body, from: address, slot: None };
        let target = state.run(world, lifted, &mut self.room, &mut notes);
        let slot = notes.slot;
        if let Control::Call(_) = lifted.control {
            let back = address + u64::from(lifted.length);
            self.body
                .mentions
                .pop_if(|it| (it.from, it.to, it.kind) == (address, back, ReferenceKind::Address));
        }
        let result = lifted.result();
        self.body.index.insert(address, self.body.steps.len());
        self.body.steps.push(Step {
            address,
            length: lifted.length.max(1),
            kind: if valid { Kind::Plain } else { Kind::Invalid },
            conditional: lifted.condition.is_some(),
            falls: valid && (lifted.control == Control::Next || lifted.condition.is_some()),
            direct: matches!(
                lifted.control,
                Control::Jump(Operand::Relative(_)) | Control::Call(Operand::Relative(_))
            ),
            role: lifted.role,
            reads: lifted.reads,
            writes: lifted.writes,
            narrow: result.is_some_and(|op| op.size <= 4),
            depth: state.depth(world),
            value: result.and_then(|op| state.get(op.out).number()),
            anchors: result.is_some_and(|op| matches!(state.get(op.out), Value::Anchor(_))),
            slot,
        });
        target
    }

    fn call(&mut self, world: &mut World, index: usize, run_start: usize, target: Value, state: &mut State) {
        let callee = match (target, target.number().map(Address)) {
            (Value::Import(slot), _) => Callee::Import(slot),
            (Value::Pointer(target), _) if world.is_code(target) => world.callee_at(target),
            (_, Some(target)) if world.is_plausible(target) && world.is_code(target) => {
                world.callee_at(target)
            }
            _ => Callee::Unknown,
        };
        self.mention_callee(index, callee, ReferenceKind::Call);
        self.resolve_stub(world, callee, state);
        let exits = self.exits_with_status(world, run_start, callee);
        let step = &mut self.body.steps[index];
        step.kind = Kind::Call(callee);
        if step.callee().is_none() {
            step.falls = true;
            return;
        }
        state.forget(world.abi.volatile);
        let (next, conditional) = (step.end(), step.conditional);
        // Constants that the function reads may lie straight after a call that does not return.
        let mut recent = self.body.mentions.iter().rev().take(256);
        let after = world.decoder.skip_padding(next);
        if conditional
            || exits
            || after >= self.window.end
            || (world.decoder.is_thumb() && world.memory.number(next, 2) == Some(THUMB_FILLER))
            || (world.abi.return_address_size == 0
                && recent.any(|it| it.kind == ReferenceKind::Read && (next..=after).contains(&it.to)))
        {
            return;
        }
        match world.fate(callee) {
            Fate::Returns => self.come_back(world, index, state),
            Fate::Never => {}
            Fate::Undecided => self.wait(index, callee, state),
        }
    }

    /// Finds the import behind a stub that takes more than one instruction to read. PowerPC's stubs find
    /// their slot through a register that each caller sets.
    fn resolve_stub(&self, world: &mut World, callee: Callee, state: &State) {
        let (Callee::Code(entry), arch) = (callee, world.memory.image.arch) else { return };
        if arch == Arch::X86_64 || world.entries.contains_key(&entry) {
            return;
        }
        let slot = world.stub_target(entry);
        if slot.is_none() && arch == Arch::PowerPc {
            world.stub_target_from(entry, state.clone());
        }
    }

    /// Lets a call fall through, with its arguments off the stack if the callee takes them.
    fn come_back(&mut self, world: &mut World, index: usize, state: &mut State) {
        let step = &mut self.body.steps[index];
        step.falls = true;
        if let Some(callee) = step.callee().filter(|_| world.abi.registers_are_optional) {
            let popped = world.popped_by(callee).map_or_else(|| self.guess_popped(world, index), i64::from);
            state.move_stack(world, popped);
        }
    }

    /// An unknown callee takes what was pushed for it, unless the caller then does so itself.
    fn guess_popped(&mut self, world: &mut World, call: usize) -> i64 {
        let (mut at, mut probe) = (self.body.steps[call].end(), State::at_depth(world, 0));
        for _ in 0..8 {
            if !world.decoder.lift(at, &mut self.lifted) || self.lifted.control != Control::Next {
                break;
            }
            probe.run(world, &self.lifted, &mut self.room, &mut ());
            at = at + u64::from(self.lifted.length);
        }
        let is_push = |step: &&Step| {
            step.writes & bit(world.abi.stack_pointer) != 0
                && matches!(step.slot, Some((_, ReferenceKind::Write)))
        };
        let before = self.body.steps[..call].iter().rev().take_while(|step| step.kind == Kind::Plain);
        let saved = |step: &&Step| step.slot.is_some_and(|slot| self.body.frame.saves.contains(&slot.0));
        let pushed = 4 * before.filter(is_push).filter(|step| !saved(step)).count() as i64;
        if probe.depth(world).is_some_and(|released| i64::from(released) >= pushed) { 0 } else { pushed }
    }

    fn exits_with_status(&self, world: &mut World, run_start: usize, callee: Callee) -> bool {
        let Some(&status) = world.abi.integer_arguments.first() else { return false };
        let set =
            self.body.steps[run_start..].iter().rev().take(12).find(|step| step.writes & bit(status) != 0);
        if !set.is_some_and(|step| matches!(step.value, Some(1..256)) && step.reads.any == 0) {
            return false;
        }
        let slot = match callee {
            Callee::Code(stub) => world.stub_target(stub),
            _ => callee.address(),
        };
        slot.and_then(|slot| world.import_in(slot))
            .is_some_and(|import| EXIT_ON_STATUS.contains(&import.name.as_str()))
    }

    fn jump(&mut self, world: &mut World, index: usize, target: Address, state: &State) {
        if !self.window.contains(target) && world.memory.image.arch == Arch::PowerPc {
            self.resolve_stub(world, Callee::Code(target), state);
        }
        if self.leaves_function(world, &self.body.steps[index], target) {
            return self.tail_call(world, index, Callee::Code(target), state);
        }
        self.body.steps[index].kind = Kind::Jump(target);
        if self.body.step_at(target).is_none() {
            self.pending.push((target, state.clone()));
        }
    }

    /// Whether a jump is a tail call.
    fn leaves_function(&self, world: &mut World, step: &Step, target: Address) -> bool {
        if world.is_beyond(self.body.entry, target) || world.corrections.forbids(target) {
            return !world.corrections.forbids(target);
        }
        let depth = step.depth;
        let is_near =
            self.window.contains(step.address) && self.window.start < target && target < self.window.end;
        if is_near || target == self.body.entry || !world.is_code(target) {
            return false;
        }
        let frame_is_gone = depth.is_none_or(|depth| depth >= 0);
        match world.entries.get(&target).copied() {
            Some(Fate::Never) => true,
            // ARM takes its frame down under the same condition as the jump, which the depth does not show.
            Some(_) => frame_is_gone || world.memory.image.arch == Arch::Arm,
            None if !frame_is_gone || world.is_complete => false,
            None if world.stub_target(target).is_some() => true,
            None => {
                let home = world.window(self.body.entry);
                let in_own_code = home.contains(target) || world.window(step.address).contains(target);
                let is_free = world.extent(target).is_none() && !world.labels.contains(&target);
                depth.is_some() && !in_own_code && is_free
            }
        }
    }

    fn tail_call(&mut self, world: &World, index: usize, callee: Callee, state: &State) {
        self.body.steps[index].kind = Kind::TailCall(callee);
        self.mention_callee(index, callee, ReferenceKind::Jump);
        match world.fate(callee) {
            Fate::Returns => self.returns = true,
            Fate::Never => {}
            Fate::Undecided => self.wait(index, callee, state),
        }
    }

    fn wait(&mut self, step: usize, callee: Callee, state: &State) {
        self.waits.extend(callee.address().map(|callee| Wait {
            callee,
            step,
            state: Box::new(state.clone()),
        }));
    }

    /// Records the call, in place of the reads that only fetched its target.
    fn mention_callee(&mut self, index: usize, callee: Callee, kind: ReferenceKind) {
        let Some(to) = callee.address() else { return };
        let from = self.body.steps[index].address;
        let mentions = &mut self.body.mentions;
        match mentions.iter_mut().rev().take(64).find(|it| it.from == from && it.to == to) {
            Some(fetch) => fetch.kind = kind,
            None => mentions.push(Mention { from, to, kind, size: 0 }),
        }
    }
}

/// Records the memory that one instruction touches.
struct Notes<'n, 'a> {
    world: &'n World<'a>,
    body: &'n mut Body,
    from: Address,
    slot: Option<(i32, ReferenceKind)>,
}

impl Observer for Notes<'_, '_> {
    fn global(&mut self, to: Address, kind: ReferenceKind, size: u8) {
        let image = self.world.memory.image;
        // A pointer just past the end of an array is common, and worth keeping.
        if image.is_mapped(to) || (kind == ReferenceKind::Address && image.is_mapped(to.offset(-1))) {
            self.body.mentions.push(Mention { from: self.from, to, kind, size });
        }
    }

    fn stack(&mut self, offset: i64, kind: ReferenceKind, size: u8, stored: Value) {
        let Ok(place) = i32::try_from(offset) else { return };
        if let Some(address) = stored.number().map(Address).filter(|it| self.world.is_plausible(*it)) {
            self.body.spilled.extend((self.body.spilled.len() < MAX_SPILLED).then_some((place, address)));
        }
        let (abi, frame) = (self.world.abi, &mut self.body.frame);
        let is_callers = (i64::from(abi.return_address_size)..MAX_STACK_ARGUMENT_BYTES).contains(&offset);
        match (kind, stored) {
            (ReferenceKind::Address, _) if is_callers => {
                frame.address_taken = Some(frame.address_taken.map_or(place, |lowest| lowest.min(place)));
            }
            (ReferenceKind::Read, _) if is_callers && !frame.reads.contains(&(place, size)) => {
                frame.reads.push((place, size));
            }
            (_, Value::Entry(register))
                if abi.argument_registers() & bit(register) != 0 && frame.spills.len() < 64 =>
            {
                frame.spills.push((register, place));
            }
            (_, Value::Entry(_)) if abi.registers_are_optional && frame.saves.len() < 8 => {
                frame.saves.push(place)
            }
            _ => {}
        }
        if kind != ReferenceKind::Address {
            self.slot = Some((place, kind));
        }
    }
}
