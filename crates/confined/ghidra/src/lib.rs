//! The bridge to Ghidra's decompiler core.
//!
//! The core has global state and can run for ever, so use one [`Decompiler`] a process, in a
//! process that can be killed.

mod addresses;
mod convention;
mod ffi;
mod format;
mod host;
mod job;
mod landings;
pub mod lifter;
mod notes;
mod output;
mod places;
mod processors;
mod tree;
mod types;
mod variables;

use ghidra_core as _;
// `cpp/allocator.hh` calls it.
use libmimalloc_sys as _;
use program::plan::Plan;
use program::{Address, Error, ErrorCode, Memory, Prototype, Result, Span, Variable, Warning};

use crate::host::Host;
pub use crate::output::Output;

/// A type can bring out a variable that has been given a type in turn.
const MAX_TYPING_ROUNDS: usize = 4;

pub struct Decompiler<'a> {
    core: cxx::UniquePtr<ffi::Decompiler>,
    host: Host<'a>,
}

impl<'a> Decompiler<'a> {
    /// `pointers` are the places that relocations have put addresses in, sorted.
    pub fn new(memory: Memory<'a>, pointers: &'a [Address]) -> Result<Self> {
        let host = Host::for_decompiling(memory, pointers);
        let core = ffi::new_decompiler(&processors::specification(&host)).map_err(failure)?;
        Ok(Self { core, host })
    }

    /// The p-code is empty unless it is wanted.
    pub fn decompile(&mut self, plan: &Plan, wants_pcode: bool) -> Result<Output> {
        let first = self.attempt(plan, false, wants_pcode);
        first.or_else(|_| self.attempt(plan, true, wants_pcode)).or_else(|error| {
            // What analysis guessed about callees can contradict the code in ways that the core refuses.
            let mut modest = plan.clone();
            for callee in
                modest.functions.iter_mut().filter(|it| matches!(it.prototype, Prototype::Inferred { .. }))
            {
                (callee.prototype, callee.preserves) = (Prototype::Unknown, 0);
            }
            modest.calls.retain(|it| it.callee.address == it.site);
            let mut function = self.attempt(&modest, true, wants_pcode).map_err(|_| error.clone())?;
            let message =
                format!("the arguments of calls were guessed one call at a time, since {}", error.message);
            function.warnings.push(Warning::at(plan.entry, message));
            Ok(function)
        })
    }

    /// The places in memory that have been read since this was last asked. Sorted and merged.
    pub fn take_reads(&mut self) -> Vec<Span> {
        Span::merge(self.host.reads.as_ref().map(std::cell::RefCell::take).unwrap_or_default())
    }

    /// A variable outside the stack exists only once the function is decompiled, so giving it a type
    /// takes another round.
    fn attempt(&mut self, plan: &Plan, cautious: bool, wants_pcode: bool) -> Result<Output> {
        let mut job =
            ffi::Job { cautious, keeps_stores: cautious, wants_pcode, ..job::build(&self.host, plan) };
        let bias = self.host.memory.image.arch.stack_bias();
        let mut pending: Vec<_> = plan
            .typed
            .iter()
            .filter(|(id, ty)| variables::type_on_stack(&mut job, id, ty, bias).is_none())
            .collect();
        let mut rounds = 1..MAX_TYPING_ROUNDS;
        loop {
            let output = self.core.pin_mut().decompile(&self.host, &job);
            let output =
                output.map_err(|error| gave_up(&notes::with_own_addresses(&self.host, error.what())))?;
            if output.notes.iter().any(notes::is_about_lost_store)
                && !std::mem::replace(&mut job.keeps_stores, true)
            {
                continue;
            }
            let (function, shown) = output::read(&self.host, plan, &output)?;
            let found = Variable::locate(
                &function.variables,
                &Vec::from_iter(pending.iter().map(|(id, _)| id.0.as_str())),
            );
            if found.iter().all(Option::is_none) || rounds.next().is_none() {
                return Ok(function);
            }
            let mut found = found.into_iter();
            pending.retain(|(_, ty)| {
                found
                    .next()
                    .flatten()
                    .map(|index| variables::type_shown(&mut job, &shown, &function.variables, index, ty))
                    .is_none()
            });
        }
    }
}

fn failure(error: cxx::Exception) -> Error {
    gave_up(error.what())
}

fn gave_up(why: &str) -> Error {
    Error::new(ErrorCode::DecompileFailed, format!("the decompiler gave up: {why}"))
}
