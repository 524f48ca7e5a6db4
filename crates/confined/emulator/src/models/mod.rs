//! Common imports, done in Rust. A model reads its arguments in order, and returns its result.

mod format;
pub mod guessed;
mod libc;
mod std_string;
mod strings;
mod win32;

use std::collections::VecDeque;

use program::calling::{Arguments, Scalar};
use program::emulation::Stop;
use program::{Address, Platform, Span};

use crate::machine::Machine;
use crate::{Flow, Halt};

pub const PROCESS_HEAP: u64 = 0x4_0000;
const ARENA_BYTES: u64 = 1 << 20;
const MAX_PRINTED_BYTES: usize = 1 << 16;

pub type Model = fn(&mut Call) -> Flow<u64>;
/// Names with spaces between them, and their model. A name that starts with `+` works on wide characters, and
/// one that ends in `*` stands for both `A` and `W`.
type Table = &'static [(&'static str, Model)];

/// The model, and the size of its characters.
pub fn find(name: &str, platform: Platform) -> Option<(Model, u64)> {
    find_in(&[libc::MODELS, strings::MODELS, format::MODELS, win32::MODELS], name, platform)
}

fn find_in(tables: &[Table], name: &str, platform: Platform) -> Option<(Model, u64)> {
    let wide = if platform == Platform::Windows { 2 } else { 4 };
    // A fortified function has the plain one's arguments first, unless it has a model of its own.
    let plain =
        name.strip_prefix("__").and_then(|it| it.strip_suffix("_chk")).or(name.strip_prefix("__isoc23_"));
    let width = |name: &str, listed: &str| match listed.strip_suffix('*').map(|stem| name.strip_prefix(stem))
    {
        Some(Some("A")) => Some(1),
        Some(Some("W")) => Some(2),
        _ if listed.strip_prefix('+') == Some(name) => Some(wide),
        _ => (listed == name).then_some(1),
    };
    let rows = || tables.iter().copied().flatten();
    [name].into_iter().chain(plain).find_map(|name| {
        rows().find_map(|(names, model)| Some((*model, names.split(' ').find_map(|it| width(name, it))?)))
    })
}

/// Nothing is ever given out twice, so a use after `free` reads what was there.
#[derive(Clone, Default)]
pub struct Heap {
    /// The size of each block that has not been freed.
    blocks: imbl::OrdMap<u64, u64>,
    free: std::ops::Range<u64>,
}

impl Heap {
    pub fn has_block_at(&self, address: u64) -> bool {
        self.blocks.contains_key(&address)
    }

    pub fn block_around(&self, address: u64) -> Option<Span> {
        self.blocks
            .range(..=address)
            .next_back()
            .map(|(start, size)| Span::new(Address(*start), *size))
            .filter(|it| it.contains(Address(address)))
    }
}

impl Machine<'_> {
    /// It is zeroed.
    pub fn allocate(&mut self, size: u64) -> Flow<u64> {
        let needed = (self.memory.check_size(size)? as u64 + 16).next_multiple_of(16);
        if self.state.heap.free.end - self.state.heap.free.start < needed {
            let start = self.reserve("heap", needed.max(ARENA_BYTES))?;
            self.state.heap.free = start..start + needed.max(ARENA_BYTES);
        }
        let address = self.state.heap.free.start;
        self.state.heap.free.start += needed;
        self.state.heap.blocks.insert(address, size);
        Ok(address)
    }
}

pub struct Call<'c, 'a> {
    machine: &'c mut Machine<'a>,
    name: &'c str,
    /// Of a character.
    width: u64,
    arguments: Arguments,
    /// The words of a `va_list`, once the arguments go on from there.
    listed: Option<VecDeque<u64>>,
    pub result: Scalar,
}

impl<'c, 'a> Call<'c, 'a> {
    pub fn new(machine: &'c mut Machine<'a>, name: &'c str, width: u64) -> Self {
        let (arguments, result) = (machine.convention.arguments(), Scalar::integer(machine.convention.word));
        Self { machine, name, width, arguments, listed: None, result }
    }

    fn next(&mut self, scalar: Scalar) -> Flow<u64> {
        match &mut self.listed {
            Some(_) if scalar.is_float => {
                return crate::unsupported("a `va_list` of floating-point values is not modelled");
            }
            Some(words) => {
                let halves = if scalar.size > self.machine.convention.word { 2 } else { 1 };
                return Ok((0..halves).map(|half| words.pop_front().unwrap_or(0) << (32 * half)).sum());
            }
            None => {}
        }
        let location = self.arguments.place(scalar);
        self.machine.fetch(&location, scalar)
    }

    fn word(&mut self) -> Flow<u64> {
        self.next(Scalar::integer(self.machine.convention.word))
    }

    fn words<const N: usize>(&mut self) -> Flow<[u64; N]> {
        let mut words = [0; N];
        words.iter_mut().try_for_each(|word| self.word().map(|value| *word = value)).map(|()| words)
    }

    fn text_at(&mut self, address: u64) -> Flow<Vec<u32>> {
        self.machine.text(address, self.width, u64::MAX)
    }

    fn text(&mut self) -> Flow<Vec<u32>> {
        let address = self.word()?;
        self.text_at(address)
    }

    /// Large copies count as steps too, so that the limit on those bounds the time.
    fn copy(&mut self, to: u64, from: u64, size: u64) -> Flow<u64> {
        let bytes = self.machine.memory.bytes(from, size)?;
        self.machine.steps += size as i64 / 32;
        let marks = self.machine.memory.character_marks(from, bytes.len(), 1);
        self.machine.memory.write(to, &bytes)?;
        self.machine.memory.write_marks(to, &marks);
        Ok(to)
    }

    fn fill(&mut self, to: u64, byte: u64, size: u64) -> Flow<u64> {
        let bytes = vec![byte as u8; self.machine.memory.check_size(size)?];
        self.machine.steps += size as i64 / 32;
        self.machine.memory.write(to, &bytes).map(|()| to)
    }

    fn size_of_block(&self, address: u64) -> Flow<u64> {
        let unknown = || Halt(Stop::Fault, format!("{address:#x} is not a block that is allocated"));
        self.machine.state.heap.blocks.get(&address).copied().ok_or_else(unknown)
    }

    /// A buffer that came as an argument may be freed too, since its real caller might have allocated it.
    fn free(&mut self, address: u64) -> Flow<u64> {
        let is_ours = self.machine.memory.region(address).is_some_and(|it| it.name == "heap");
        is_ours.then(|| self.size_of_block(address)).transpose()?;
        self.machine.state.heap.blocks.remove(&address);
        Ok(1)
    }

    fn resize(&mut self, old: u64, size: u64) -> Flow<u64> {
        let (kept, new) =
            (if old == 0 { 0 } else { self.size_of_block(old)?.min(size) }, self.machine.allocate(size)?);
        self.copy(new, old, kept)?;
        self.free(old).map(|_| new)
    }

    /// Something of the process that is made when it is first asked for.
    fn made(&mut self, name: &str, make: impl FnOnce(&mut Machine) -> Flow<u64>) -> Flow<u64> {
        let address = self.machine.state.made.get(name).copied().map_or_else(|| make(self.machine), Ok)?;
        self.machine.state.made.insert(name.into(), address);
        Ok(address)
    }

    fn print(&mut self, text: &[u32]) -> u64 {
        let printed = &mut self.machine.state.printed;
        printed.extend(text.iter().map(|it| *it as u8).take(MAX_PRINTED_BYTES.saturating_sub(printed.len())));
        text.len() as u64
    }
}
