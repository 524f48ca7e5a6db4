//! Where a walk leaves its function: calls, and jumps that may be tail calls.

use program::{Address, Arch, Platform, ReferenceKind, Span, ThreadSlot};

use super::Walk;
use crate::flow::state::{State, Value};
use crate::flow::{Callee, Fate, Kind, Mention, Step, World};
use crate::isa::ir::{Control, OpKind, Operand, Reads, Register, Role, bit};

/// Library functions that exit when their first argument is not zero.
const EXIT_ON_STATUS: &[&str] = &["error", "error_at_line"];
/// As an instruction it would test flags, which a call leaves undefined.
const THUMB_FILLER: u64 = 0xd4d4;
const MAX_EPILOGUE: usize = 24;
const MAX_TO_NEXT_CALL: usize = 160;

impl Walk<'_> {
    pub(super) fn call(
        &mut self,
        world: &mut World,
        index: usize,
        run_start: usize,
        target: Value,
        state: &mut State,
    ) {
        let callee = match (target, target.number().map(Address)) {
            (Value::Import(slot), _) => Callee::Import(slot),
            (_, Some(target))
                if self.body.steps[index].direct && matches!(world.callee_at(target), Callee::Import(_)) =>
            {
                world.callee_at(target)
            }
            (Value::Pointer(target), _) if world.is_code(target) => world.callee_at(target),
            (_, Some(target)) if world.is_plausible(target) && world.is_code(target) => {
                world.callee_at(target)
            }
            (_, target) => {
                self.body.looked_at.extend(target.map(|no_code| Span::new(no_code, 1)));
                Callee::Unknown
            }
        };
        self.mention_callee(index, callee, ReferenceKind::Call);
        self.resolve_stub(world, callee, state);
        let exits = self.exits_with_status(world, run_start, callee);
        self.note_format(world, index, state);
        let step = &mut self.body.steps[index];
        step.kind = Kind::Call(callee);
        let is_descriptor = |slot: u64| {
            let slots = &world.memory.image.linkage.thread_slots;
            slots.iter().any(|it| (it.0.0, it.1) == (slot, ThreadSlot::Descriptor))
        };
        if !step.direct && state.get(world.abi.result).number().is_some_and(is_descriptor) {
            (step.role, step.writes) = (Role::CallsDescriptor, step.writes | bit(world.abi.result));
            state.forget(bit(world.abi.result));
        }
        if step.callee().is_none() {
            step.falls = true;
            return;
        }
        state.forget(world.abi.volatile);
        let (next, conditional) = (step.end(), step.conditional);
        // Constants that the function reads may lie straight after a call that does not return.
        let mut recent = self.body.mentions.iter().rev().take(256);
        let after = world.decoder.skip_padding(next);
        let is_last = after >= self.window.end;
        if conditional
            || exits
            || (world.decoder.is_thumb() && world.memory.code(next, 2) == Some(THUMB_FILLER))
            || (world.abi.return_address_size == 0
                && recent.any(|it| it.kind == ReferenceKind::Read && (next..=after).contains(&it.to)))
        {
            return;
        }
        if is_last {
            // What follows may have been taken for a function only because this callee does not return.
            self.body.consulted.extend(callee.address().filter(|_| world.is_guessed(self.window.end)));
        } else if self.callee_returns(world, index, callee) {
            self.come_back(world, index, state);
        }
    }

    /// On the 68000, reading what a call has left in `A0` is using its result.
    pub(super) fn note_pointer_result(&mut self, world: &World, copy: Register) {
        let both = bit(copy) | bit(world.abi.result);
        let recent = self.body.steps.iter().rev().take(MAX_EPILOGUE).take_while(|it| it.falls);
        let is_from_call = || {
            recent
                .clone()
                .find(|it| it.callee().is_some() || it.writes & both != 0)
                .is_some_and(|it| it.callee().is_some())
        };
        if self.lifted.reads.any & bit(copy) != 0 && is_from_call() {
            self.lifted.reads |= Reads::of(world.abi.result, world.abi.word);
        }
    }

    fn note_format(&mut self, world: &World, index: usize, state: &State) {
        if let Some((formatted, text)) = super::arguments::of_format(world, state) {
            self.body.steps[index].formatted = Some(formatted);
            self.body.looked_at.push(text);
        }
    }

    /// A callee that is not yet decided is taken to return.
    fn callee_returns(&mut self, world: &World, index: usize, callee: Callee) -> bool {
        let returns = world.fate(callee) != Fate::Never;
        if let Callee::Code(entry) = callee {
            self.body.consulted.push(entry);
            self.body.steps[index].awaits = returns;
        }
        returns
    }

    /// Finds the import behind a stub that takes more than one instruction to read. PowerPC's stubs find
    /// their slot through a register that each caller sets.
    pub(super) fn resolve_stub(&self, world: &mut World, callee: Callee, state: &State) {
        let (Callee::Code(entry), arch) = (callee, world.memory.image.arch) else { return };
        if arch == Arch::X86_64 || world.entries.contains(entry) {
            return;
        }
        if arch != Arch::PowerPc || world.stub_target_from(entry, state.clone()).is_none() {
            world.stub_target(entry);
        }
    }

    /// Lets a call fall through, with its arguments off the stack if the callee takes them.
    fn come_back(&mut self, world: &mut World, index: usize, state: &mut State) {
        let step = &mut self.body.steps[index];
        step.falls = true;
        if let Some(callee) = step.callee().filter(|_| world.abi.registers_are_optional) {
            let popped = world.popped_by(callee).map_or_else(|| self.guess_popped(world, index), i64::from);
            self.body.steps[index].popped = popped as u16;
            state.move_stack(world, popped);
        }
    }

    /// An unknown callee takes what was pushed for it, unless the caller then does so itself.
    fn guess_popped(&mut self, world: &mut World, call: usize) -> i64 {
        let (mut at, mut probe) = (self.body.steps[call].end(), State::at_depth(world, 0));
        // How much the next instructions release, and how much all up to a return do, if that comes before another call.
        let (mut soon, mut in_all, mut is_straight) = (None, None, true);
        let (mut at_next_call, mut first_move) = (None, None);
        let is_windows = world.memory.image.platform == Platform::Windows;
        for count in 0..if is_windows { MAX_EPILOGUE } else { MAX_TO_NEXT_CALL } {
            if !world.decoder.lift(at, &mut self.lifted) {
                break;
            }
            match (self.lifted.control, self.lifted.condition) {
                (Control::Next, _) => _ = probe.run(world, &self.lifted, &mut self.room, &mut ()),
                (Control::Jump(_), Some(_)) => is_straight = false,
                (Control::Jump(Operand::Relative(to)), None)
                    if !is_windows && !world.entries.contains(Address(to)) =>
                {
                    (at, is_straight) = (Address(to), false);
                    continue;
                }
                (control, _) => {
                    let is_last = control == Control::Return
                        || (!is_windows && matches!(control, Control::Jump(Operand::Relative(_))));
                    in_all = probe.depth(world).filter(|_| is_last);
                    at_next_call = probe.depth(world).filter(|_| matches!(control, Control::Call(_)));
                    break;
                }
            }
            soon = if is_straight && count < 8 { probe.depth(world) } else { soon };
            let only_moves = self.lifted.ops.iter().all(|op| op.kind != OpKind::Store);
            first_move = first_move.or(probe.depth(world).filter(|it| *it != 0).map(|it| (it, only_moves)));
            at = at + u64::from(self.lifted.length);
        }
        let is_push = |step: &&Step| {
            step.writes & bit(world.abi.stack_pointer) != 0
                && matches!(step.slot, Some((_, ReferenceKind::Write)))
        };
        let before = self.body.steps[..call].iter().rev().take_while(|step| step.kind == Kind::Plain);
        let saved = |step: &&Step| step.slot.is_some_and(|slot| self.body.frame.saves.contains(&slot.0));
        // GCC keeps room for arguments at the top of the stack, and so makes up at once for what a callee has taken.
        let is_stored = |place: i32| {
            before.clone().any(|it| !is_push(&it) && it.slot == Some((place, ReferenceKind::Write)))
        };
        if let (Some((distance @ ..0, true)), Some(depth)) = (first_move, self.body.steps[call].depth)
            && is_windows
            && is_stored(depth)
        {
            return (-distance).into();
        }
        let pushed = 4 * before.filter(is_push).filter(|step| !saved(step)).count() as i64;
        let balance =
            in_all.zip(self.body.steps[call].depth).map(|(released, depth)| -i64::from(released + depth));
        match balance {
            Some(exact) if exact == 0 || (exact == pushed && is_windows) => exact,
            // Elsewhere only a function that returns a structure takes anything: the pointer to that.
            _ if !is_windows => {
                // The stack is a multiple of 16 at each call, and compilers release as much after one.
                let is_aligned = self.body.steps[call].depth.is_some_and(|it| it.rem_euclid(16) == 4);
                let lacks_word = at_next_call.or(soon).is_some_and(|it| it.rem_euclid(16) == 12);
                if balance == Some(4) || (balance.is_none() && is_aligned && lacks_word && pushed > 0) {
                    4
                } else {
                    0
                }
            }
            _ if soon.is_some_and(|released| i64::from(released) >= pushed) => 0,
            _ => pushed,
        }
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

    pub(super) fn jump(&mut self, world: &mut World, index: usize, target: Address, state: &State) {
        if !self.window.contains(target) && world.memory.image.arch == Arch::PowerPc {
            self.resolve_stub(world, Callee::Code(target), state);
        }
        if self.leaves_function(world, index, target) {
            self.note_format(world, index, state);
            return self.tail_call(world, index, Callee::Code(target));
        }
        self.body.steps[index].kind = Kind::Jump(target);
        if self.body.step_at(target).is_none() {
            self.pending.push((target, state.clone()));
        }
    }

    /// Whether a jump is a tail call.
    fn leaves_function(&mut self, world: &mut World, index: usize, target: Address) -> bool {
        let step = &self.body.steps[index];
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
        let fate = world.entries.get(target);
        self.body.consulted.extend(fate.map(|_| target));
        match fate {
            Some(Fate::Never) => true,
            // ARM takes its frame down under the same condition as the jump, which the depth does not show.
            Some(_) => frame_is_gone || world.memory.image.arch.is_arm(),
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

    pub(super) fn tail_call(&mut self, world: &World, index: usize, callee: Callee) {
        self.body.steps[index].kind = Kind::TailCall(callee);
        self.mention_callee(index, callee, ReferenceKind::Jump);
        self.body.steps[index].comes_back = self.callee_returns(world, index, callee);
    }

    /// Records the call, in place of the reads that only fetched its target.
    pub(super) fn mention_callee(&mut self, index: usize, callee: Callee, kind: ReferenceKind) {
        let Some(to) = callee.address() else { return };
        let from = self.body.steps[index].address;
        let mentions = &mut self.body.mentions;
        match mentions.iter_mut().rev().take(64).find(|it| it.from == from && it.to == to) {
            Some(fetch) => fetch.kind = kind,
            None => mentions.push(Mention { from, to, kind, size: 0 }),
        }
    }
}
