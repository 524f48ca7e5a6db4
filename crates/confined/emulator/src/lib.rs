//! Runs a sample's code without running it: SLEIGH's p-code, translated once and interpreted.
//!
//! `translate` turns stretches of code into operations on numbered slots, which `execute` runs over
//! `memory`. `process` sets up what a loader would, and `models` stand in for common imports. Whatever is not
//! modelled stops the run at its address. Only `sweep` guesses instead, to see as much of a program as it can.
//! `check` compares a function with its C.

mod calls;
mod check;
mod execute;
mod float;
mod lanes;
mod machine;
mod memory;
mod models;
mod operation;
mod overlay;
mod process;
mod provenance;
mod report;
mod slots;
mod sweep;
mod translate;

use ghidra::lifter::Lifter;
use program::calling::Shape;
use program::emulation::{Run, Setup, Stop, Value};
use program::{Address, Facts, Memory, Result};

pub use crate::check::{Case, check};
use crate::machine::Machine;
pub use crate::process::windows::common_names;
pub use crate::sweep::{Swept, Wanted, sweep, unpack};

/// What analysis knows of functions.
pub trait Shapes {
    /// Of a function or an import of the program.
    fn at(&self, address: Address) -> Shape;

    /// Of a function of the system.
    fn named(&self, name: &str) -> Shape;
    /// The name of the system call that has this number.
    fn system_call(&self, number: u64) -> Option<&'static str>;
}

pub struct Subject<'a> {
    pub memory: Memory<'a>,
    pub facts: &'a Facts,
    /// With the names that the program knows them by, each loaded where no other is.
    pub libraries: Vec<(&'a str, Memory<'a>)>,
    pub shapes: &'a dyn Shapes,
}

/// Why a run cannot go on.
#[derive(Clone, Debug)]
struct Halt(Stop, String);

type Flow<T> = std::result::Result<T, Halt>;

fn unsupported<T>(what: impl Into<String>) -> Flow<T> {
    Err(Halt(Stop::Unsupported, what.into()))
}

/// Makes one run for each list of arguments, each from the same state.
pub fn emulate<'a>(
    subject: &'a Subject<'a>,
    lifter: &'a mut Lifter<'_>,
    setup: &'a Setup,
    inputs: &[Vec<Value>],
) -> Result<Vec<Run>> {
    let mut machine = Machine::new(subject, lifter, setup)?;
    inputs.iter().map(|arguments| machine.run_once(arguments)).collect()
}
