//! The arguments that x86 code pushes, and the pushes that are none.

use program::plan::Call;
use program::{Address, Platform, Prototype, ReferenceKind, Slot, Storage};

use super::held::Held;
use super::{Finder, is_open};
use crate::flow::{Kind, Observer, State, Step, Temporaries, Value};
use crate::isa::ir::{Lifted, bit};

/// How many words an x86 function is taken to pass on, if it jumps through a pointer.
const WORDS_PASSED_ON: i32 = 8;

/// The bytes of the stack that instructions write.
#[derive(Default)]
struct Written(Vec<std::ops::Range<i64>>);

impl Observer for Written {
    fn stack(&mut self, offset: i64, kind: ReferenceKind, size: u8, _stored: Value) {
        self.0.extend((kind == ReferenceKind::Write).then_some(offset..offset + i64::from(size)));
    }
}

impl Finder<'_, '_> {
    /// The pushes of registers that hold nothing, with which x86 code makes room or aligns its stack. Code that pushes
    /// several such registers in a row is saving them.
    pub(super) fn paddings(&self, held: &[Option<Held>]) -> Vec<Address> {
        let (abi, steps) = (self.world.abi, &self.body.steps[..self.body.reachable]);
        let empty =
            |index: usize| held[index].map_or(0, |it| steps[index].reads.maybe & abi.volatile & !it.possible);
        let indices = Vec::from_iter(0..steps.len());
        let mut paddings = Vec::new();
        for run in indices.split_inclusive(|it| steps[*it].kind != Kind::Plain) {
            let pushed = run.iter().fold(0, |all, it| all | empty(*it));
            let is_guessed = run.last().and_then(|it| self.callee(&steps[*it]));
            let is_guessed = is_guessed.is_some_and(|known| known.is_none_or(|it| is_open(&it.prototype)));
            // It may be a parameter that is only passed on.
            let may_be_own = |index: usize| {
                abi.registers_are_optional
                    && is_guessed
                    && held[index].is_some_and(|it| it.intact & pushed != 0)
            };
            let pushes =
                run.iter().filter(|it| empty(**it) != 0 && pushed.is_power_of_two() && !may_be_own(**it));
            paddings.extend(pushes.map(|it| steps[*it].address));
        }
        // A pop of such a word gives nothing either, unless the function has used the room.
        let is_unused = |place: i32| {
            let mut writers = steps.iter().filter(|it| it.slot == Some((place, ReferenceKind::Write)));
            let is_reached = self.body.frame.own_addresses.iter().any(|it| (place..place + 8).contains(it));
            writers.clone().count() == 1 && writers.all(|it| paddings.contains(&it.address)) && !is_reached
        };
        let is_pop = |it: &&Step| it.writes & bit(abi.stack_pointer) != 0 && it.writes & abi.volatile != 0;
        let pops = steps
            .iter()
            .filter(is_pop)
            .filter(|it| matches!(it.slot, Some((place, ReferenceKind::Read)) if is_unused(place)));
        paddings.extend(Vec::from_iter(pops.map(|it| it.address)));
        paddings
    }

    /// How many words in a row have been written at the top of the stack since the last call. It needs no known depth.
    fn words_written(&mut self, call: usize) -> i32 {
        let steps = &self.body.steps;
        if steps[call].depth.is_some() {
            return self.stored_arguments(call).len() as i32;
        }
        let count = steps[..call].iter().rev().take_while(|it| it.kind == Kind::Plain && it.falls).count();
        let (mut state, mut lifted, mut written) =
            (State::at_depth(self.world, 0), Lifted::default(), Written::default());
        for step in &steps[call - count..call] {
            self.world.decoder.lift(step.address, &mut lifted);
            let before = written.0.len();
            state.run(self.world, &lifted, &mut Temporaries::default(), &mut written);
            written.0.truncate(if self.paddings.contains(&step.address) { before } else { usize::MAX });
        }
        let Some(top) = state.depth(self.world).map(i64::from) else { return 0 };
        let word = i64::from(self.world.abi.word);
        (0..).take_while(|position| written.0.iter().any(|it| it.contains(&(top + word * position)))).count()
            as i32
    }

    /// The core finds most of what is pushed by itself. It needs help with a callee that is variadic or unknown,
    /// with one that takes its arguments off the stack, and with a jump.
    pub(super) fn on_x86(&mut self, index: usize, held: Held, mut call: Call) -> Option<Call> {
        let step = &self.body.steps[index];
        let word = self.world.abi.word;
        let is_on_stack = |it: &Slot| matches!(it.storage, Storage::Stack(_));
        let named_bytes = match &call.callee.prototype {
            Prototype::Declared { parameters, .. } => {
                Some(usize::from(self.world.abi.stack_bytes(parameters.iter().map(|it| &it.ty))))
            }
            Prototype::Inferred { parameters, .. }
                if !parameters.is_empty() && parameters.iter().all(is_on_stack) =>
            {
                Some(parameters.iter().map(|it| usize::from(it.size).next_multiple_of(word.into())).sum())
            }
            _ => None,
        };
        if let Some(bytes) = named_bytes {
            let (stored, pushed) =
                (self.stored_arguments(index), self.stack_slots(0, self.pushes_before(index)));
            let words = if pushed.len() > stored.len() { pushed } else { stored };
            call.more = self.with_doubles(index, words.get(bytes / usize::from(word)..)?);
            return (!call.more.is_empty()).then_some(call);
        }
        if call.callee.prototype != Prototype::Unknown {
            return None;
        }
        call.callee.result_address =
            crate::plan::result_address(self.world, &Prototype::Unknown, step.popped);
        let this = self.world.abi.integer_arguments.first().copied().unwrap_or_default();
        let has_this = self.world.memory.image.platform == Platform::Windows
            && held.unread & held.defined & bit(this) != 0;
        let words = match step.kind {
            Kind::TailCall(_) if self.is_open => {
                self.doubt(step);
                WORDS_PASSED_ON
            }
            Kind::TailCall(_) => match self.plan.callee(self.plan.entry).map(|it| &it.prototype) {
                Some(Prototype::Declared { parameters, .. }) => i32::from(
                    self.world.abi.stack_bytes(parameters.iter().map(|it| &it.ty)) / u16::from(word),
                ),
                _ => self
                    .own
                    .iter()
                    .filter(|it| matches!(it.storage, Storage::Stack(_)))
                    .map(|it| i32::from(it.size.div_ceil(word)))
                    .sum(),
            },
            // It takes only the address of its result off the stack.
            _ if call.callee.result_address.is_some() => {
                self.pushes_before(index).max(self.words_written(index)).max(1)
            }
            _ => i32::from(step.popped / u16::from(word)),
        };
        // The core finds no arguments where the stack pointer has been rounded down.
        let is_lost = words == 0 && step.depth.is_none() && matches!(step.kind, Kind::Call(_));
        let words = if is_lost { self.pushes_before(index).max(self.words_written(index)) } else { words };
        call.more.extend(has_this.then(|| self.slot(held, this)));
        call.more.extend(self.with_doubles(index, &self.stack_slots(0, words)));
        call.is_complete = !call.more.is_empty();
        // Nor does it find all where an address of the function's own could reach them.
        if !call.is_complete && matches!(step.kind, Kind::Call(_)) {
            let pushed = match self.released_after(index) / i32::from(word) {
                0 => self.pushes_before(index),
                released => self.pushes_before(index).min(released),
            };
            let words = pushed.max(self.words_written(index));
            call.more = self.with_doubles(index, &self.stack_slots(0, words));
        }
        call.callee.pops = Some(step.popped);
        Some(call)
    }
}
