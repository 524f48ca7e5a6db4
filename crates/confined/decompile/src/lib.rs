//! Decompiles one function: Ghidra's core lifts, simplifies and structures it, and then our passes rewrite its tree.

mod passes;
#[cfg(test)]
mod snapshots;
#[cfg(test)]
mod testing;

use program::plan::Plan;
use program::ssa::Pcode;
use program::{Code, Decompiled, Memory, Result};

/// There can be one in a process. See [`ghidra::Decompiler`].
pub struct Decompiler<'a>(ghidra::Decompiler<'a>);

impl<'a> Decompiler<'a> {
    pub fn new(memory: Memory<'a>) -> Result<Self> {
        ghidra::Decompiler::new(memory).map(Self)
    }

    pub fn decompile(&mut self, plan: &Plan) -> Result<Decompiled> {
        let (output, reads) = (self.0.decompile(plan, false), self.0.take_reads());
        let ghidra::Output { mut function, variables, globals, warnings, .. } = output?;
        for pass in passes::ALL {
            pass(&mut function);
        }
        Ok(Decompiled { code: Code::C(function), variables, globals, warnings, reads })
    }

    /// Its variables are numbered as those of [`Self::decompile`] are.
    pub fn pcode(&mut self, plan: &Plan) -> Result<Pcode> {
        let (output, _) = (self.0.decompile(plan, true), self.0.take_reads());
        Ok(output?.pcode)
    }
}
