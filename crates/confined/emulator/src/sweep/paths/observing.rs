//! What is recorded along a path: its calls of the outside, and the strings that it makes.

use std::hash::BuildHasher;

use program::activity::{Deed, Kind, is_routine};
use program::calling::Shape;
use program::{Address, Language};
use rustc_hash::FxBuildHasher;

use super::{Frame, Resume, Sweeper};
use crate::Flow;
use crate::models::guessed;
use crate::provenance::{ASSUMED, Making};
use crate::sweep::harvest::Source;

/// What a call of the outside costs if it shows nothing new, so that a loop which waits for something soon ends.
const IDLE_CALL: i64 = 25_000;
/// How many different calls are kept for one place.
const MAX_VARIANTS: usize = 64;
/// A function that is no larger and makes a system call does so for its caller.
const WRAPPER_BYTES: u64 = 320;
const MAX_TEXT_AMONG_CODE: u64 = 0x400;

impl Sweeper<'_, '_> {
    /// The innermost function of the program's own, and the instruction of it that is running.
    fn place(&self) -> (Address, Address) {
        self.innermost(|frame| frame.is_own)
    }

    /// As [`Self::place`], but a string belongs to the function that has it decoded, not to the decoder.
    fn user(&self) -> (Address, Address) {
        self.innermost(|frame| frame.is_own && !self.wanted.helpers.contains(&frame.entry))
    }

    fn innermost(&self, is_it: impl Fn(&Frame) -> bool) -> (Address, Address) {
        let (mut frame, mut address) = (&self.path.frame, self.path.last);
        while let Some(caller) = frame.caller.as_ref().filter(|_| !is_it(frame)) {
            (address, frame) = (frame.site, caller);
        }
        (frame.entry, Address(address))
    }

    /// A helper that is called for each character leaves a string half done every time.
    pub(super) fn look_unless_busy(&mut self, next: u64) {
        let frame = &self.path.frame;
        if frame.context != 0
            && (self.visited.get(&(frame.context, next)) != Some(&self.path.number)
                || self.machine.steps - self.path.looked > 60)
        {
            self.look(None);
        }
    }

    /// Takes the strings out of what has been written since the last look.
    pub(super) fn look(&mut self, kind: Option<Kind>) {
        let (place, has_looped) = (self.user(), std::mem::take(&mut self.path.has_looped));
        self.path.looked = self.machine.steps;
        let mut found = Vec::new();
        let changes = self.machine.memory.news(16);
        changes.iter().for_each(|it| self.origins.note_change(*it));
        for change in changes {
            if self.origins.is_in_executable(&mut self.machine, change) {
                self.sign("makes an executable file in memory");
                continue;
            }
            // What a stub unpacks is read once it is whole.
            let segment = self.machine.subject.memory.image.segment(change.start);
            if change.size() > MAX_TEXT_AMONG_CODE && segment.is_some_and(|it| it.permissions.execute) {
                continue;
            }
            for (span, text) in self.machine.texts_around(change) {
                let width = (span.size() as usize / text.len()).max(1);
                let making =
                    Making::of(&self.machine.memory.character_marks(span.start.0, text.len(), width));
                let is_on_stack = self.machine.stack.contains(span.start);
                let kind = match kind {
                    Some(kind) => kind,
                    None if self.origins.is_given(span, &text) || self.origins.has_placeholder(&text) => {
                        Kind::BuiltString
                    }
                    None if !self.origins.is_fresh(span) || making == Making::Assumed => continue,
                    None if is_on_stack && (!has_looped || making == Making::FromInstructions) => {
                        Kind::StackString
                    }
                    None => Kind::DecodedString,
                };
                found.push((kind, text, Source { is_on_stack, making }));
            }
        }
        // A string may have been decoded and then copied.
        found.sort_by_key(|it| it.0);
        for (kind, text, source) in found {
            if self.harvest.add(place, kind, text, source) && kind != Kind::BuiltString {
                self.feed();
            }
        }
    }

    /// Says whether it had a model.
    fn answer(&mut self, index: usize, values: &[u64], succeeds: bool) -> Flow<bool> {
        let import = self.machine.imports[index].clone();
        let source = self.origins.hidden_source(&mut self.machine, &import.name, values);
        self.machine.memory.log = source.is_none().then(Vec::new);
        // Only `memcpy` and its like pass marks on one by one.
        self.machine.memory.ink = match source {
            Some(source) => {
                let length = self.machine.readable(source, 1).map_or(1, |it| it.len());
                Making::of(&self.machine.memory.character_marks(source, length, 1)).marks()
            }
            None if guessed::gives_placeholder(&import.name) => ASSUMED,
            None => 0,
        };
        let answered = self.machine.answer_import(index, values, succeeds);
        self.machine.memory.ink = 0;
        let writes = self.machine.memory.log.take().unwrap_or_default();
        self.origins.note_given(&mut self.machine, &writes);
        if guessed::gives_placeholder(&import.name) {
            self.origins.note_placeholder(&mut self.machine, &writes);
        }
        answered
    }

    pub(super) fn sign(&mut self, what: &str) {
        self.record(Deed::new(self.place(), Kind::Unpacking, what));
    }

    fn record(&mut self, deed: Deed) -> bool {
        let known = self.calls.entry(deed.address).or_default();
        let is_alike = |it: &&Deed| it.subject == deed.subject && it.strings().eq(deed.strings());
        let is_new =
            known.len() < MAX_VARIANTS && !known.contains(&deed) && known.iter().filter(is_alike).count() < 3;
        known.extend(is_new.then_some(deed));
        is_new
    }

    fn note_call(&mut self, place: (Address, Address), name: &str, shape: &Shape, values: &[u64]) -> bool {
        if let ("mprotect" | "VirtualProtect", [start, size, ..]) = (name, values)
            && self.protected.len() < MAX_VARIANTS
        {
            self.protected.push(crate::memory::pages_of(*start, *size));
        }
        if self.path.frame.is_summed_up {
            return false;
        }
        let arguments = self.machine.interpret_arguments(name, shape, values);
        let is_new = self.record(Deed { arguments, ..Deed::new(place, Kind::Call, name) });
        if is_new {
            self.feed();
        }
        is_new
    }

    /// Records the call of a library's function that is linked in, as that of an import is. Says whether that tells all,
    /// so that what the library does for it is not worth recording.
    pub(super) fn note_library_call(&mut self, entry: Address) -> bool {
        let facts = self.machine.subject.facts;
        if matches!(facts.image.language, Language::Go { .. }) {
            return true;
        }
        let Some(name) = facts.name_at(entry).map(|it| it.name.as_str()) else { return false };
        let shape = self.machine.subject.shapes.named(name);
        // These run the program's own code, or are the way to any system call.
        let is_plain = shape.is_declared && name != "syscall" && !name.contains("start_main");
        if is_plain && !is_routine(name) {
            let values = self.machine.argument_values(name, &shape);
            self.note_call(self.place(), name, &shape, &values);
        }
        is_plain
    }

    pub(super) fn call_outside(&mut self, index: usize) -> Flow<()> {
        let (import, place) = (self.machine.imports[index].clone(), self.place());
        let is_first = self.made.insert(FxBuildHasher.hash_one((self.path.frame.chain, self.path.last)));
        let values = self.machine.argument_values(&import.name, &import.shape);
        if is_routine(&import.name) {
            return self.answer(index, &values, true).map(drop);
        }
        let is_new = self.note_call(place, &import.name, &import.shape, &values);
        for (position, value) in values.iter().enumerate() {
            let entry = Address(value & !self.machine.arch.mode_bit());
            if self.forced.contains(&entry) && !self.entered.contains(&entry) {
                let argument = values.get(position + 1).copied().unwrap_or(0);
                self.fork(Resume::Callback(entry, argument), (1, entry.0), Frame::root(entry));
            }
        }
        let is_watched = self.path.frame.context != 0 && (is_first || is_new);
        if is_watched {
            self.look(None);
        }
        if !self.answer(index, &values, is_first)? && !is_new {
            self.path.fed -= IDLE_CALL;
        }
        if is_watched {
            self.look(Some(Kind::BuiltString));
        }
        Ok(())
    }

    pub(super) fn call_kernel(&mut self) -> Flow<()> {
        self.path.last = self.machine.pc;
        let (call, frame) = (self.machine.system_call(), self.path.frame.clone());
        if let Some((name, values)) = call.as_ref().filter(|it| !is_routine(it.0)) {
            let shape = self.machine.subject.shapes.named(name);
            let values = &values[..values.len().min(if shape.is_declared {
                shape.parameters.len() + usize::from(*name == "prctl")
            } else {
                4
            })];
            let is_wrapper = self.function(frame.entry).is_some_and(|it| it.size() <= WRAPPER_BYTES);
            let place = match &frame.caller {
                Some(caller) if is_wrapper && caller.is_own => (caller.entry, Address(frame.site)),
                _ => self.place(),
            };
            if !self.note_call(place, name, &shape, values) {
                self.path.fed -= IDLE_CALL;
            }
        }
        self.machine.answer_system_call(call.as_ref())
    }
}
