//! The bridge to Ghidra's decompiler core.
//!
//! The core has global state and can run for ever, so use one [`Decompiler`] a process, in a
//! process that can be killed.

mod constants;
mod ffi;
mod format;
mod host;
mod job;
pub mod lifter;
mod processors;
mod text;

use ghidra_core as _;
// `cpp/allocator.hh` calls it.
use libmimalloc_sys as _;
use program::plan::Plan;
use program::{Decompiled, Error, ErrorCode, Memory, Prototype, Result, Warning};

use crate::host::Host;

pub struct Decompiler<'a> {
    core: cxx::UniquePtr<ffi::Decompiler>,
    host: Host<'a>,
}

impl<'a> Decompiler<'a> {
    pub fn new(memory: Memory<'a>) -> Result<Self> {
        let host = Host::new(memory);
        let core = ffi::new_decompiler(&processors::specification(&host)).map_err(failure)?;
        Ok(Self { core, host })
    }

    pub fn decompile(&mut self, plan: &Plan) -> Result<Decompiled> {
        self.attempt(plan, false).or_else(|error| {
            // What analysis guessed about callees can contradict the code in ways that the core refuses.
            let mut modest = plan.clone();
            for callee in
                modest.functions.iter_mut().filter(|it| matches!(it.prototype, Prototype::Inferred { .. }))
            {
                (callee.prototype, callee.preserves) = (Prototype::Unknown, 0);
            }
            let mut function = self.attempt(&modest, true).map_err(|_| error)?;
            function
                .warnings
                .push(Warning::at(plan.entry, "the arguments of calls were guessed one call at a time"));
            Ok(function)
        })
    }

    fn attempt(&mut self, plan: &Plan, cautious: bool) -> Result<Decompiled> {
        let job = ffi::Job { cautious, ..job::build(&self.host, plan) };
        let output = self.core.pin_mut().decompile(&self.host, &job).map_err(failure)?;
        Ok(text::finish(&self.host, plan.entry, output))
    }
}

fn failure(error: cxx::Exception) -> Error {
    Error::new(ErrorCode::DecompileFailed, format!("the decompiler gave up: {}", error.what()))
}
