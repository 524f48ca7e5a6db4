//! Recursive descent through one function.
//!
//! A walk changes nothing but its own notes, so any number can run at once. It takes a callee that is not yet
//! decided to return, and marks the steps that rest on that. Whoever asked must then check it.

mod arguments;
mod calls;
mod handlers;

use program::{Address, Arch, ReferenceKind, Span, Switch, Warning};

pub use self::handlers::{FUNCLET_DISTANCE, arrival_registers};
use crate::flow::body::StepIndex;
use crate::flow::state::{Observer, State, Temporaries, Value};
use crate::flow::switch::{self, Resolution};
use crate::flow::{Body, Callee, Kind, Mention, Step, Tracer, World};
use crate::isa::ir::{Control, Lifted, OpKind, Operand, Role, SCRATCH, bit};

const MAX_INSTRUCTIONS: usize = 1_000_000;
/// How far the code after a call that never returns is examined.
const MAX_DEAD_RUN: usize = 200;
const MAX_SPILLED: usize = 64;
const MAX_STACK_ARGUMENT_BYTES: i64 = 0x400;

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
    guards: handlers::Guards,
    /// The bodies of the loops that have no jump of their own.
    loops: Vec<Span>,
}

impl<'s> Walk<'s> {
    fn new(world: &World, entry: Address, settled: Option<&'s [Switch]>) -> Self {
        let size = world.extent(entry).map_or(0, |extent| (extent.span.end - entry).min(1 << 16));
        let mut body = Body { entry, index: StepIndex::covering(Span::new(entry, size)), ..Body::default() };
        body.steps.reserve(size as usize / 3);
        body.mentions.reserve(size as usize / 16);
        body.consulted.reserve(size as usize / 32);
        Self {
            body,
            pending: vec![(entry, State::at_entry(world, entry))],
            computed_jumps: Vec::new(),
            settled,
            window: Span::default(),
            lifted: Lifted::default(),
            room: Temporaries::default(),
            guards: handlers::Guards::default(),
            loops: Vec::new(),
        }
    }

    /// Walks a function from start to finish.
    pub fn body(world: &mut World, entry: Address, settled: Option<&'s [Switch]>) -> Body {
        let mut walk = Self::new(world, entry, settled);
        walk.run(world);
        walk.finish(world)
    }

    /// The same, with all of its handlers: also those that count as functions of their own, and those for faults.
    pub fn with_all_handlers(world: &mut World, entry: Address, settled: Option<&'s [Switch]>) -> Body {
        let mut walk = Self::new(world, entry, settled);
        walk.guards.has_microsofts = world.memory.image.arch == Arch::X86_64;
        walk.run(world);
        walk.finish(world)
    }

    /// Follows everything but computed jumps.
    fn advance(&mut self, world: &mut World) {
        self.window = Span::default();
        world.enter(self.body.entry);
        while let Some((address, state)) = self.pending.pop() {
            self.follow(world, address, state);
        }
    }

    /// Resolves the computed jumps found so far, and says whether there were any. The more of the
    /// function is known first, the better that goes.
    fn resolve_jumps(&mut self, world: &mut World) -> bool {
        let jumps = std::mem::take(&mut self.computed_jumps);
        if jumps.is_empty() {
            return false;
        }
        world.enter(self.body.entry);
        let mut tracer = Tracer::new(world, &self.body);
        let resolve = |(step, _): &(usize, State)| {
            let jump = self.body.steps[*step].address;
            tracer.expressions.clear();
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
        let looked_at = Span::merge(tracer.expressions.looked_at.take());
        self.body.looked_at.extend(looked_at);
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
                        self.pending.extend(self.body.step_at(to).is_none().then(|| (to, state.clone())));
                    }
                    self.body.guessed_tables.extend(switch.tables.iter().filter(|_| guessed));
                    self.body.switches.push(switch);
                }
                Resolution::Fixed(target) => self.jump(world, index, target, &state),
                Resolution::Import(slot) => self.tail_call(world, index, Callee::Import(slot)),
                Resolution::Pointer | Resolution::Unknown if self.abandons_stack(world, index) => {
                    self.body.steps[index].kind = Kind::TailCall(Callee::Unknown);
                }
                Resolution::Pointer if self.body.steps[index].depth.is_none_or(|depth| depth >= 0) => {
                    self.tail_call(world, index, Callee::Unknown);
                }
                Resolution::Pointer | Resolution::Unknown => self.body.steps[index].comes_back = true,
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
            && world.abi.shows_arguments
            && !steps.iter().any(keeps_it)
    }

    /// Ends the walk, after sweeping up the code in its extents that nothing leads to.
    fn finish(mut self, world: &mut World) -> Body {
        self.body.ordinary = self.body.steps.len();
        self.follow_handlers(world);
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
                self.run(world);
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
            self.body.looked_at.push(Span::new(at, 1));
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
        let read = self.body.mentions.iter().filter(|it| it.kind == ReferenceKind::Read).map(|it| it.to);
        let mut constants =
            Vec::from_iter(read.filter(|it| Span::find(&extents, *it, |span| *span).is_some()));
        constants.sort_unstable();
        for hole in Span::subtract(&extents, &Span::merge(chunks.into_iter().chain(tables).collect())) {
            // A pool of constants can have more in it than what has been seen to be read.
            let pool = constants.get(constants.partition_point(|it| *it < hole.start));
            let code = Span { end: pool.map_or(hole.end, |it| hole.end.min(*it)), ..hole };
            let mut at = world.decoder.skip_padding(hole.start);
            while code.contains(at) && !world.entries.contains(at) {
                if let Some(seen) = self.body.step_at(at) {
                    at = self.body.steps[seen].end();
                    if self.body.step_at(at).is_none() {
                        at = world.decoder.skip_padding(at);
                    }
                } else if self.body.steps.len() < MAX_INSTRUCTIONS
                    && crate::gaps::runs_cleanly(world, at, hole.end)
                {
                    self.pending.push((at, State::unknown(world)));
                    self.run(world);
                } else {
                    break;
                }
            }
        }
        self.body.swept = extents;
    }

    fn run(&mut self, world: &mut World) {
        self.advance(world);
        while self.resolve_jumps(world) {
            self.advance(world);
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
                self.body.steps[0].comes_back = true;
                return self.pending.clear();
            }
            if !self.window.contains(address) {
                self.window = world.window(address);
                self.enter_window(world);
            }
            let target = self.record(world, address, &mut state);
            if let Some(pointer) =
                target.number().map(Address).filter(|_| world.memory.image.arch.has_modes())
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
                    self.body.looked_at.push(Span::new(address, 1));
                    self.body.steps[index].comes_back = true;
                    self.blame_call(index);
                }
                (Control::Next, _) => {}
                (Control::Jump(_), Value::Pointer(to))
                    if is_direct
                        && (self.lifted.switches_mode
                            || matches!(world.callee_at(to), Callee::Import(_))) =>
                {
                    self.tail_call(world, index, world.callee_at(to));
                }
                (Control::Jump(_), _) if let Some(slot) = world.resolved_stub(self.body.entry) => {
                    self.tail_call(world, index, Callee::Import(slot));
                }
                (Control::Jump(_), Value::Pointer(target)) if is_direct => {
                    self.jump(world, index, target, &state)
                }
                // x86's stub for a library's own export.
                (Control::Jump(_), Value::Pointer(to))
                    if index <= 1 && world.memory.image.arch == program::Arch::X86 && world.is_code(to) =>
                {
                    self.tail_call(world, index, world.callee_at(to));
                }
                (Control::Jump(_), _) if matches!(self.lifted.role, Role::Dispatches(_)) => {
                    self.tail_call(world, index, Callee::Unknown);
                }
                (Control::Jump(_), _) => {
                    self.body.steps[index].kind = Kind::Unresolved;
                    self.computed_jumps.push((index, state.clone()));
                }
                (Control::Call(_), _) => self.call(world, index, first, target, &mut state),
                (Control::Return, _) => {
                    self.body.steps[index].kind = Kind::Return;
                    self.body.frame.is_unsure |= self.body.steps[index].depth != Some(0)
                        && world.abi.registers_are_optional
                        && self.body.reachable == 0;
                    if self.lifted.pops > 0 {
                        self.body.frame.pops = self.lifted.pops;
                    }
                    self.body.steps[index].comes_back = !self.abandons_stack(world, index);
                }
                (Control::Trap, _) => self.body.steps[index].kind = Kind::Trap,
            }
            self.note_guarded(index, &state);
            let Some(step) = self.body.steps.get(index).filter(|step| step.falls) else { return };
            address = step.end();
        }
    }

    /// If what is no instruction comes straight after a call, that call does not return after all.
    fn blame_call(&mut self, invalid: usize) {
        let address = self.body.steps[invalid].address;
        let call =
            self.body.step_at(address.offset(-4)).filter(|call| self.body.steps[*call].end() == address);
        let Some(call) = call.filter(|call| self.body.steps[*call].callee().is_some()) else { return };
        self.body.steps[call].falls = false;
        self.body.steps.pop();
        self.body.index.remove(address);
    }

    /// Xtensa's `loop` has the processor go back from a later instruction, which is made a jump here.
    fn note_loop(&mut self, address: Address) {
        let next = address + u64::from(self.lifted.length);
        let lifted = &mut self.lifted;
        if let Some(end) = lifted.loop_end {
            lifted.role = Role::StartsLoop;
            self.loops.push(Span { start: next, end: Address(end) });
        } else if let Some(body) =
            self.loops.iter().find(|it| it.end == next && lifted.control == Control::Next)
        {
            let none = Operand::Number(0);
            lifted.condition = Some(lifted.push(OpKind::Unknown, 1, SCRATCH, none, none));
            (lifted.role, lifted.control) = (Role::EndsLoop, Control::Jump(Operand::Relative(body.start.0)));
        }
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
        if self.lifted.role == Role::SystemCall {
            self.lifted.reads |= arguments::of_system_call(world, state);
            self.body.sketch.add_system_call(world, state);
        }
        if let Some(copy) = world.abi.pointer_result {
            self.note_pointer_result(world, copy);
        }
        if self.lifted.loop_end.is_some() || !self.loops.is_empty() {
            self.note_loop(address);
        }
        let (lifted, earlier_mentions) = (&self.lifted, self.body.mentions.len());
        let mut notes = Notes {
            world,
            body: &mut self.body,
            from: address,
            slot: None,
            accessed: None,
            pointed_at: None,
        };
        let target = state.run(world, lifted, &mut self.room, &mut notes);
        let (slot, pointed_at, depth) = (notes.slot, notes.pointed_at, state.depth(world));
        let extent = slot
            .zip(notes.accessed)
            .map(|((place, _), (start, end))| ((place - start) as u8, (end - start) as u8));
        if let Control::Call(_) = lifted.control {
            let back = address + u64::from(lifted.length);
            let is_back = |to: Address| to == back || (world.memory.image.arch.has_modes() && to == back + 1);
            self.body
                .mentions
                .pop_if(|it| it.from == address && is_back(it.to) && it.kind == ReferenceKind::Address);
        }
        let result = lifted.result();
        self.body.index.insert(address, self.body.steps.len());
        self.body.steps.push(Step {
            address,
            length: lifted.length.max(1),
            kind: if valid { Kind::Plain } else { Kind::Invalid },
            conditional: lifted.condition.is_some(),
            falls: valid && (lifted.control == Control::Next || lifted.condition.is_some()),
            comes_back: false,
            awaits: false,
            direct: matches!(
                lifted.control,
                Control::Jump(Operand::Relative(_)) | Control::Call(Operand::Relative(_))
            ),
            role: lifted.role,
            reads: lifted.reads,
            // What a conditional return pops is not lost where the function goes on.
            writes: if lifted.control == Control::Return && lifted.predicated { 0 } else { lifted.writes },
            narrow: result.is_some_and(|op| op.size <= 4),
            float_size: lifted.float_size,
            depth,
            value: result.and_then(|op| state.get(op.out).number()),
            anchors: result.is_some_and(|op| matches!(state.get(op.out), Value::Anchor(_))),
            slot,
            extent: extent.unwrap_or_default(),
            points_at: pointed_at
                .zip(depth)
                .and_then(|(place, depth)| place.checked_sub(depth)?.try_into().ok()),
            stores: lifted.ops.iter().any(|op| op.kind == OpKind::Store),
            popped: 0,
            formatted: None,
            x87: lifted.x87,
        });
        let Body { steps, sketch, entry, ordinary, mentions, .. } = &mut self.body;
        if *ordinary == 0 && mentions.len() == earlier_mentions && self.window.contains(*entry) {
            sketch.add_numbers(world, lifted, &steps[steps.len() - 1]);
        }
        target
    }
}

/// Records the memory that one instruction touches.
struct Notes<'n, 'a> {
    world: &'n World<'a>,
    body: &'n mut Body,
    from: Address,
    slot: Option<(i32, ReferenceKind)>,
    accessed: Option<(i32, i32)>,
    pointed_at: Option<i32>,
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
            (ReferenceKind::Address, _) if frame.own_addresses.len() < 32 => frame.own_addresses.push(place),
            (ReferenceKind::Read, _) if is_callers && !frame.reads.contains(&(place, size)) => {
                frame.reads.push((place, size));
            }
            (_, Value::Entry(register))
                if abi.argument_registers() & bit(register) != 0 && frame.spills.len() < 64 =>
            {
                frame.spills.push((register, place));
            }
            (_, Value::Stack(to)) => frame.highest_stored = frame.highest_stored.max(to.try_into().ok()),
            (_, Value::Entry(_)) if frame.saves.len() < 32 => frame.saves.push(place),
            _ => {}
        }
        if kind == ReferenceKind::Address {
            self.pointed_at = Some(place);
        } else {
            let is_same_kind = self.slot.replace((place, kind)).is_some_and(|last| last.1 == kind);
            let (start, end) = self.accessed.filter(|_| is_same_kind).unwrap_or((place, place));
            self.accessed = Some((start.min(place), end.max(place.saturating_add(size.into()))));
        }
    }
}
