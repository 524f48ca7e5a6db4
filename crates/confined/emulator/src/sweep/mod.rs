//! Runs a whole program with nothing known of its surroundings, to see the strings that it makes and the
//! arguments that it passes.
//!
//! The path that the code takes by itself comes first. Every branch that it does not take is then taken by force,
//! from the state that the machine had there, so a check for a debugger or a failed connection hides nothing. A
//! forced path may be one that no real run can take: what is seen is what the code can do, not what it will.

mod arguments;
mod harvest;
mod origins;
mod outside;
mod paths;
mod plain;
mod strings;
mod unpacking;

use std::collections::BTreeSet;

use ghidra::lifter::Lifter;
use program::activity::Deed;
use program::emulation::Setup;
use program::{Address, Result};

use self::paths::Sweeper;
pub use self::unpacking::unpack;
use crate::Subject;
use crate::machine::Machine;

/// Counted in steps and instructions, never in time, so that every machine comes to the same result.
const MAX_STEPS: i64 = 30_000_000;
const MAX_TRANSLATED: usize = 80_000;

pub struct Wanted {
    /// The functions in which every branch is taken, in the order in which they are started from.
    pub roots: Vec<Address>,
    /// All of the program's own functions.
    pub own: BTreeSet<Address>,
    /// Those of them that call nothing of note.
    pub helpers: BTreeSet<Address>,
}

pub struct Swept {
    pub deeds: Vec<Deed>,
    /// How many of the program's own functions it has been in.
    pub entered: usize,
    /// Whether it got through all that was wanted.
    pub is_whole: bool,
}

fn setup(max_steps: u64, max_memory: u64, until_written: bool) -> Setup {
    Setup { until_written, max_steps, max_memory, is_brief: true, ..Setup::starting_at(Address(0)) }
}

pub fn sweep(subject: &Subject, lifter: &mut Lifter<'_>, wanted: &Wanted) -> Result<Swept> {
    let setup = setup(0, 64 << 20, false);
    let mut sweeper = Sweeper::new(Machine::new(subject, lifter, &setup)?, wanted);
    initialisers(subject)
        .into_iter()
        .filter(|it| wanted.own.contains(it))
        .take(64)
        .for_each(|it| sweeper.initialise(it));
    let is_whole = wanted.roots.iter().all(|root| sweeper.explore(*root));
    Ok(sweeper.finish(is_whole))
}

/// What the loader calls before `main`. Strings are often decoded there.
fn initialisers(subject: &Subject) -> Vec<Address> {
    let (memory, word) = (subject.memory, subject.memory.image.arch.pointer_size());
    let tables = memory
        .image
        .sections
        .iter()
        .filter(|it| it.name == ".init_array" || it.name.ends_with("__mod_init_func"));
    let slots = tables.flat_map(|it| (it.span.start.0..it.span.end.0).step_by(word.into())).take(4096);
    let thumb = memory.image.arch.mode_bit();
    slots.filter_map(|slot| memory.pointer(Address(slot))).map(|it| Address(it.0 & !thumb)).collect()
}
