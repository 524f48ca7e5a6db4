//! Runs a packed program until it jumps into memory that it has written.

use std::collections::BTreeMap;

use ghidra::lifter::Lifter;
use memchr::memmem;
use program::activity::Unpacking;
use program::emulation::Stop;
use program::{Address, Result, Span};

use crate::machine::{Hook, Machine};
use crate::{Flow, Halt, Subject};

const MAX_STEPS: u64 = 400_000_000;
const MAX_MEMORY: u64 = 512 << 20;
/// A stub asks little of the system that has no model. A program that asks more is not one.
const MAX_GUESSES: usize = 2000;
const MAX_TRANSLATED: usize = 200_000;
const MAX_FILES: usize = 8;

/// Starts at `main` if there is one, and then at the entry point if that has shown nothing.
pub fn unpack(subject: &Subject, lifter: &mut Lifter<'_>) -> Result<Unpacking> {
    let (setup, mut found) = (super::setup(MAX_STEPS, MAX_MEMORY, true), Unpacking::default());
    for start in subject.facts.main().into_iter().chain(subject.memory.image.entry) {
        let mut machine = Machine::new(subject, lifter, &setup)?;
        machine.memory.is_lenient = true;
        let Err(Halt(stop, why)) = machine.run_stub(start);
        found = Unpacking {
            files: machine.written_files(),
            ending: if why.is_empty() { format!("it stopped at {:#x} ({stop:?})", machine.pc) } else { why },
            ..Unpacking::default()
        };
        if stop == Stop::WrittenCode {
            found.imports = machine.filled_slots();
            found.code = machine.save(machine.pc).map(|memory| (Address(machine.pc), memory));
        }
        if found.code.is_some() || !found.files.is_empty() {
            break;
        }
    }
    Ok(found)
}

impl Machine<'_> {
    fn run_stub(&mut self, start: Address) -> Flow<std::convert::Infallible> {
        self.enter(start.0 | u64::from(self.subject.facts.function(start).is_some_and(|it| it.thumb)))?;
        self.memory.mark();
        let mut guesses = 0;
        while self.steps <= self.max_steps && guesses < MAX_GUESSES && self.translated < MAX_TRANSLATED {
            self.pc &= !self.arch.mode_bit();
            match self.hooks.get(&self.pc).copied() {
                Some(Hook::Import(index)) => guesses += usize::from(!self.answer_import(index, &[], true)?),
                Some(Hook::Indirect(resolver)) => self.resolve_indirect(resolver)?,
                Some(Hook::Return | Hook::Until) => return Err(Halt(Stop::Returned, "it returned".into())),
                None if self.is_written_code(self.pc) => return Err(Halt(Stop::WrittenCode, String::new())),
                None if self.number(self.pc, 8)? == 0 => {
                    return Err(Halt(Stop::Fault, format!("it jumped to {:#x}, where nothing is", self.pc)));
                }
                None => match self.translate(self.key()).and_then(|first| self.execute(first)) {
                    Ok(_) => {}
                    Err(Halt(Stop::SystemCall, _)) => {
                        let call = self.system_call();
                        self.answer_system_call(call.as_ref())?;
                        guesses += 1;
                    }
                    Err(Halt(Stop::Unsupported, _)) => {
                        self.skip_instruction();
                        self.steps += 100;
                    }
                    Err(halt) => return Err(halt),
                },
            }
        }
        Err(Halt(Stop::StepLimit, "it ran for too long".into()))
    }

    /// Where in a change an executable file starts, if the change is large enough to be one.
    pub fn starts_executable(&mut self, change: Span) -> Option<u64> {
        let start = change.start.0.saturating_sub(2);
        let head = self.memory.bytes(start, 0x20).ok().filter(|_| change.size() >= 8)?;
        let at = start + memmem::find(&head, b"\x7fELF").or_else(|| memmem::find(&head, b"MZ"))? as u64;
        let signature = self
            .number(at + 0x3c, 4)
            .ok()
            .filter(|it| *it < 0x1000)
            .and_then(|it| self.memory.bytes(at + it, 4).ok());
        let is_elf =
            self.memory.bytes(at, 7).is_ok_and(|it| matches!(it[..], [0x7f, _, _, _, 1 | 2, 1 | 2, 1]));
        // The libraries that we make for it are none of its doing.
        let is_ours = self.memory.region(at).is_some_and(|it| it.name.contains('.'));
        let is_itself =
            self.memory.bytes(at, 0x100).is_ok_and(|it| self.subject.memory.bytes.starts_with(&it));
        ((is_elf || signature.is_some_and(|it| it == b"PE\0\0")) && !is_ours && !is_itself).then_some(at)
    }

    fn written_files(&mut self) -> Vec<Vec<u8>> {
        let starts = Vec::from_iter(
            self.memory.changes(16).into_iter().filter_map(|it| self.starts_executable(it)).take(MAX_FILES),
        );
        let rest = |start: u64| {
            let end =
                self.state.heap.block_around(start).or(self.memory.region(start).map(|it| it.span))?.end;
            self.memory.bytes(start, end.0 - start).ok()
        };
        starts.into_iter().filter_map(rest).collect()
    }

    /// The words of the image that hold the address of an import, and did not when it was loaded.
    fn filled_slots(&mut self) -> Vec<(Address, String, String)> {
        let modules = BTreeMap::from_iter(
            self.state
                .made
                .iter()
                .filter_map(|(key, base)| Some((base.to_string(), key.strip_prefix("module ")?))),
        );
        let export = |(key, address): (&String, &u64)| {
            let (base, name) = key.strip_prefix("export ")?.split_once(' ')?;
            Some((*address, ((*modules.get(base)?).to_owned(), name.to_owned())))
        };
        let (exports, word) = (BTreeMap::from_iter(self.state.made.iter().filter_map(export)), self.word());
        let changes =
            self.memory.changes(word).into_iter().filter(|it| self.subject.memory.image.is_mapped(it.start));
        let slots = Vec::from_iter(changes.flat_map(|it| (it.start.0 & !3..it.end.0).step_by(4)));
        let import = |slot: u64| {
            let (library, name) = exports.get(&self.number(slot, word).ok()?)?.clone();
            Some((Address(slot), library, name))
        };
        slots.into_iter().filter_map(import).collect()
    }
}
