//! Decompiles one function: Ghidra's core lifts, simplifies and structures it, and then our passes rewrite its tree.

mod flow;
mod passes;
#[cfg(test)]
mod snapshots;
#[cfg(test)]
mod testing;
mod work;

use program::plan::Plan;
use program::ssa::Pcode;
use program::{Address, Code, Decompiled, Image, Memory, Result};

use crate::work::Work;

/// There can be one in a process. See [`ghidra::Decompiler`].
pub struct Decompiler<'a> {
    core: ghidra::Decompiler<'a>,
    image: &'a Image,
}

impl<'a> Decompiler<'a> {
    /// `pointers` are the places that relocations have put addresses in, sorted.
    pub fn new(memory: Memory<'a>, pointers: &'a [Address]) -> Result<Self> {
        Ok(Self { core: ghidra::Decompiler::new(memory, pointers)?, image: memory.image })
    }

    pub fn decompile(&mut self, plan: &Plan) -> Result<Decompiled> {
        let (output, reads) = (self.core.decompile(plan, false), self.core.take_reads());
        let Work { function, variables, globals, warnings, .. } = passes::run(output?, plan, self.image);
        Ok(Decompiled { code: Code::C(function.into()), variables, globals, warnings, reads })
    }

    /// Its variables are numbered as those of [`Self::decompile`] are.
    pub fn pcode(&mut self, plan: &Plan) -> Result<Pcode> {
        let (output, _) = (self.core.decompile(plan, true), self.core.take_reads());
        let mut output = output?;
        let mut pcode = std::mem::take(&mut output.pcode);
        let successors = passes::run(output, plan, self.image).successors;
        for value in &mut pcode.values {
            value.variable = value.variable.and_then(|index| successors[index as usize]);
        }
        Ok(pcode)
    }
}
