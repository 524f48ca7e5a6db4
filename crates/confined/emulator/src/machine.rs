//! One emulated process, and the loop that decides what runs next.

use std::collections::BTreeMap;
use std::rc::Rc;

use ghidra::lifter::{Exact, Lifter};
use program::calling::{Convention, Shape};
use program::emulation::{ImportCall, Run, Setup, Stop, Value};
use program::{Address, Arch, Endian, Error, Result};
use rustc_hash::FxHashMap;

use crate::memory::Memory;
use crate::models::Heap;
use crate::process::Import;
use crate::slots::{Slot, Slots, ZERO};
use crate::translate::Translations;
use crate::{Flow, Halt, Subject};

/// Where a region starts, and how often a call has led there.
pub struct Entry {
    pub first: usize,
    pub calls: u64,
}

/// What happens at an address, in place of any code there.
#[derive(Clone, Copy)]
pub enum Hook {
    /// A function that we called has returned.
    Return,
    Until,
    /// By its index.
    Import(usize),
    /// The function at this address says which function to run.
    Indirect(u64),
}

/// All that a run can change, besides memory and registers.
#[derive(Clone, Default)]
pub struct State {
    pub heap: Heap,
    pub windows: Vec<[u64; 16]>,
    /// Where the things are that models make when they are first needed.
    pub made: imbl::OrdMap<String, u64>,
    /// For each handle that a sweep has given out: the function that has opened it, and what that has opened.
    pub sources: imbl::OrdMap<u64, Rc<(String, String)>>,
    pub last_error: u64,
    /// How many calls of ours are under way.
    pub depth: usize,
    pub calls: Vec<ImportCall>,
    pub call_count: u64,
    /// The indices of the imports that were called and not run.
    pub skipped: imbl::OrdSet<usize>,
    pub callees: BTreeMap<u64, u64>,
    pub printed: Vec<u8>,
}

type Lift<'a> = Box<dyn FnMut(u64, &[u8], bool) -> Exact + 'a>;

pub struct Machine<'a> {
    pub subject: &'a Subject<'a>,
    pub setup: &'a Setup,
    /// Of the function that is run.
    pub shape: Rc<Shape>,
    pub arch: Arch,
    pub convention: Convention,
    pub lift_exactly: Lift<'a>,
    pub slots: Slots,
    pub memory: Memory<'a>,
    pub code: Translations,
    pub hooks: FxHashMap<u64, Hook>,
    pub imports: Vec<Import>,
    pub state: State,
    /// The slot that says whether the code is Thumb.
    pub mode: Slot,
    pub pc: u64,
    /// The instruction that last left translated code.
    pub came_from: u64,
    pub steps: i64,
    pub max_steps: i64,
    /// How many instructions have been translated, which takes far longer than running them.
    pub translated: usize,
    pub thread_pointer: u64,
    /// The address of the first stub, which is the `Return` hook.
    pub stubs: u64,
    pub stack: program::Span,
}

impl<'a> Machine<'a> {
    pub fn new(subject: &'a Subject<'a>, lifter: &'a mut Lifter<'_>, setup: &'a Setup) -> Result<Self> {
        let (image, arch) = (subject.memory.image, subject.memory.image.arch);
        let mut slots = Slots::new(lifter.registers(), arch.endian() == Endian::Big);
        let cell =
            slots.register("ISAModeSwitch").map(|it| crate::slots::Cell { offset: it.offset, size: it.size });
        let mut machine = Self {
            subject,
            setup,
            shape: subject.shapes.at(setup.start).into(),
            arch,
            convention: Convention::of(image),
            lift_exactly: Box::new(move |address, bytes, thumb| lifter.exact(Address(address), bytes, thumb)),
            mode: cell.and_then(|cell| slots.of_register(cell)).unwrap_or(ZERO),
            slots,
            memory: Memory::new(setup.max_memory),
            code: Translations::default(),
            hooks: FxHashMap::default(),
            imports: Vec::new(),
            state: State::default(),
            pc: 0,
            came_from: 0,
            steps: 0,
            max_steps: setup.max_steps.min(1 << 62) as i64,
            translated: 0,
            thread_pointer: 0,
            stubs: 0,
            stack: program::Span::new(Address(0), 0),
        };
        machine.load().map_err(|Halt(_, why)| Error::invalid(format!("cannot set up the process: {why}")))?;
        Ok(machine)
    }

    /// Leaves the machine as it was.
    pub fn run_once(&mut self, arguments: &[Value]) -> Result<Run> {
        let (registers, state) = (self.slots.save(), self.state.clone());
        self.memory.mark();
        let buffers = self.begin(arguments).map_err(|Halt(_, why)| Error::invalid(why))?;
        self.memory.mark();
        let halt = self.run().err();
        self.count_calls();
        let run = self.report(halt, buffers);
        self.memory.roll_back();
        self.memory.roll_back();
        self.slots.restore(&registers);
        (self.state, self.steps) = (state, 0);
        Ok(run)
    }

    /// Goes on from `pc` until the function that we called last returns.
    pub fn run(&mut self) -> Flow<()> {
        let mut is_call = false;
        loop {
            if self.steps > self.max_steps {
                return Err(Halt(Stop::StepLimit, String::new()));
            }
            if self.arch.has_modes() {
                self.pc &= !1;
            }
            let key = self.key();
            match self.hooks.get(&self.pc).copied() {
                Some(Hook::Return) => return Ok(()),
                Some(Hook::Until) => return Err(Halt(Stop::Reached, String::new())),
                Some(Hook::Import(index)) => self.call_import(index)?,
                Some(Hook::Indirect(resolver)) => self.resolve_indirect(resolver)?,
                None if self.is_written_code(self.pc) => return Err(Halt(Stop::WrittenCode, String::new())),
                None if key.1 && !self.arch.has_modes() => {
                    return crate::unsupported(
                        "it goes on in MIPS16 or microMIPS, which need that as `arch`",
                    );
                }
                None => {
                    let first = self.translate(key)?;
                    self.code.entries.entry(key).and_modify(|it| it.calls += u64::from(is_call));
                    is_call = self.execute(first)?;
                    continue;
                }
            }
            is_call = false;
        }
    }

    pub fn key(&self) -> crate::translate::Key {
        (self.pc, self.slots.values[usize::from(self.mode)] != 0)
    }

    pub fn is_written_code(&self, address: u64) -> bool {
        self.setup.until_written && self.memory.has_changed(address, 4)
    }

    pub fn count_calls(&mut self) {
        for ((address, _), entry) in self.code.entries.iter_mut().filter(|it| it.1.calls > 0) {
            *self.state.callees.entry(*address).or_default() += std::mem::take(&mut entry.calls);
        }
    }

    pub fn word(&self) -> u64 {
        self.convention.word.into()
    }

    /// Zero if the processor has none of that name.
    pub fn register(&mut self, name: &str) -> u64 {
        self.slots.get(name).unwrap_or(0) as u64
    }

    pub fn encode(&self, value: u64, size: usize) -> Vec<u8> {
        if self.slots.is_big {
            value.to_be_bytes()[8 - size..].into()
        } else {
            value.to_le_bytes()[..size].into()
        }
    }

    pub fn number(&mut self, address: u64, size: u64) -> Flow<u64> {
        let mut bytes = [0; 8];
        self.memory.read(address, &mut bytes[..size as usize])?;
        Ok(if self.slots.is_big {
            u64::from_be_bytes(bytes) >> (64 - 8 * size)
        } else {
            u64::from_le_bytes(bytes)
        })
    }

    pub fn put_number(&mut self, address: u64, value: u64, size: u64) -> Flow<()> {
        self.memory.write(address, &self.encode(value, size as usize))
    }

    /// Writes words one after the other, whatever the permissions are.
    pub fn put_words(&mut self, address: u64, words: &[u64]) -> Flow<()> {
        self.memory.force(
            address,
            &Vec::from_iter(words.iter().flat_map(|it| self.encode(*it, self.word() as usize))),
        )
    }

    /// The characters of `width` bytes up to a zero, or until there are `most`.
    pub fn text(&mut self, address: u64, width: u64, most: u64) -> Flow<Vec<u32>> {
        let mut text = Vec::new();
        while (text.len() as u64) < most {
            match self.number(address.wrapping_add(width * text.len() as u64), width)? {
                0 => break,
                character => text.push(character as u32),
            }
        }
        self.steps += text.len() as i64 / 8;
        Ok(text)
    }

    /// Also writes the zero.
    pub fn put_text(&mut self, address: u64, text: &[u32], width: u64) -> Flow<()> {
        self.memory.write(
            address,
            &Vec::from_iter(text.iter().chain(&[0]).flat_map(|it| self.encode((*it).into(), width as usize))),
        )
    }
}
