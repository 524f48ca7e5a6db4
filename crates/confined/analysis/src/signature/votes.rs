//! A register can seem live at an entry where a variable is set on just the paths that use it. Every caller would
//! inherit that argument, so the callers vote: one that sets the register for, and one that leaves an earlier call's
//! rubbish in it against.

use serde::{Deserialize, Serialize};

use super::Exit;
use super::effect::Effect;
use super::graph::Block;
use super::solve::Inside;
use crate::isa::ir::{bit, registers};

/// What one call says of the argument registers. A program has millions, so each register has a bit by its place among
/// those.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Vote {
    /// Among those of the caller's summary.
    pub callee: u32,
    /// Defined on no path to the call.
    pub undefined: u32,
    /// Undefined on some path.
    pub lacking: u32,
    /// Set on some path.
    pub set: u32,
    /// Set for nothing else.
    pub given: u32,
    /// See [`Block::stored_words`].
    pub stored_words: u8,
}

pub fn unpack(packed: u32, arguments: u64) -> u64 {
    registers(arguments)
        .enumerate()
        .filter(|(place, _)| packed >> place & 1 != 0)
        .map(|(_, it)| bit(it))
        .sum()
}

pub fn pack(set: u64, arguments: u64) -> u32 {
    registers(set).map(|register| 1 << (arguments & (bit(register) - 1)).count_ones()).sum()
}

/// One for each call to a function of the program.
pub fn cast(function: Inside) -> Vec<Vote> {
    let (arguments, results) = (function.abi.argument_registers(), function.abi.result_registers());
    let across = |block: &Block, (defined, set, lacking): (u64, u64, u64)| {
        ((defined | block.writes) & arguments, (set | block.writes) & arguments, lacking & !block.writes)
    };
    let called = |effect: &Effect, (defined, set, lacking): (u64, u64, u64)| {
        let filled = effect.clobbers & results & arguments & !effect.spoils;
        (
            defined & !effect.clobbers | filled,
            set & !effect.clobbers,
            (lacking | effect.clobbers & arguments) & !filled,
        )
    };
    let (_, before) =
        function.forward((arguments, 0, 0), |a, b| (a.0 | b.0, a.1 | b.1, a.2 | b.2), across, called);
    let all = pack(arguments, arguments);
    let vote = |(block, before): (&Block, Option<(u64, u64, u64)>)| {
        let (Exit::Call(callee) | Exit::TailCall(callee)) = block.exit else { return None };
        let (defined, set, lacking) = across(block, before?);
        function.local(callee).map(|_| Vote {
            callee,
            undefined: all & !pack(defined, arguments),
            lacking: pack(lacking, arguments),
            set: pack(set, arguments),
            given: pack(block.given, arguments),
            stored_words: block.stored_words,
        })
    };
    function.graph.blocks.iter().zip(before).filter_map(vote).collect()
}

/// The votes on one function's arguments.
#[derive(Clone, Default)]
pub struct Tally {
    against: u32,
    supported: u32,
    lacking: u32,
    /// Defined on every path to some call.
    supplied: u32,
    /// For each register with votes both ways, how many more are against.
    margins: Vec<i32>,
}

impl Tally {
    /// Every vote must be seen before any is counted.
    pub fn see(&mut self, vote: &Vote) {
        self.against |= vote.undefined;
        self.supported |= vote.set;
        self.lacking |= vote.lacking;
        self.supplied |= !vote.lacking;
    }

    fn contested(&self) -> impl Iterator<Item = u8> + use<> {
        registers((self.against & self.supported).into())
    }

    pub fn count(&mut self, vote: &Vote) {
        self.margins.resize((self.against & self.supported).count_ones() as usize, 0);
        for (place, margin) in self.contested().zip(&mut self.margins) {
            *margin += (vote.undefined >> place & 1) as i32 - (vote.set >> place & 1) as i32;
        }
    }

    /// Those of the argument registers that each call lacks on some path. That path may be one that never runs.
    pub fn doubtful(&self, arguments: u64) -> u64 {
        unpack(self.lacking & !self.supplied, arguments)
    }

    /// Those that the function cannot depend on.
    pub fn refuted(&self, arguments: u64) -> u64 {
        let outvoted = self.contested().zip(&self.margins).filter(|(_, margin)| **margin > 0);
        let refuted = outvoted.fold(self.against & !self.supported, |all, (place, _)| all | 1 << place);
        unpack(refuted, arguments)
    }
}
