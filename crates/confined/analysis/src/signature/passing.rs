//! Finds the arguments that a function never reads, and only passes on.
//!
//! Liveness cannot, if they go to a callee that may take anything, such as one behind a pointer. Its own callers show
//! them: a register that one of those sets for nothing else, or that all of them set.

use super::solve::Solver;
use super::votes::{pack, unpack};
use crate::isa::Abi;
use crate::isa::ir::{Reads, bit};

#[derive(Clone, Copy, Default)]
pub struct Passed {
    pub registers: u64,
    /// Those that some caller sets for nothing else.
    pub given: u64,
    /// How many words it takes on the stack, to hand on their address, or to hand them to a function that it jumps to.
    pub stack_words: i32,
    /// That function may take more.
    pub is_stack_open: bool,
    pub has_callers: bool,
    /// It may also be called from where we cannot see.
    pub escapes: bool,
    /// What such callers get in several registers, because a callee leaves that there.
    pub results: Reads,
}

impl Solver<'_, '_> {
    /// Fills in `results`, once `escapes` is known.
    pub fn find_passed_results(&self, levels: &[Vec<usize>], passed: &mut [Passed]) {
        let later = self.abi.float_results.iter().skip(1).map(|it| bit(*it)).sum::<u64>()
            | bit(self.abi.second_result);
        let mut handed = vec![Reads::default(); self.nodes.len()];
        for &function in
            levels.iter().flatten().filter(|_| !self.abi.has_many_results && !self.abi.positional)
        {
            let node = &self.nodes[function];
            let callees = node.summary.ends_with.iter().map(|it| node.callees[*it as usize] as usize);
            let results = callees.filter_map(|it| Some(self.nodes.get(it)?.solved.wanted | handed[it]));
            let mut results = results.filter(|it| it.any & later != 0 && it.any & self.abi.remainder == 0);
            handed[function] =
                results.find(|it| it.any & self.effects[function].spoils == 0).unwrap_or_default();
            if passed[function].escapes || !passed[function].has_callers {
                passed[function].results = handed[function];
            }
        }
    }

    /// `imported` says how many words each import takes on the stack, if that is known.
    pub fn find_passed(&self, levels: &[Vec<usize>], imported: &[Option<i32>]) -> Vec<Passed> {
        let (count, arguments) = (self.nodes.len(), self.abi.argument_registers());
        let (mut given, mut always_set) = (vec![0; count], vec![u32::MAX; count]);
        let (mut lacking, mut fewest_words) = (vec![0; count], vec![None; count]);
        for node in &self.nodes {
            for vote in &node.solved.votes {
                let callee = node.callees[vote.callee as usize] as usize;
                lacking[callee] |= vote.lacking;
                given[callee] |= vote.given;
                always_set[callee] &= vote.set;
                if vote.stored_words > 0 {
                    fewest_words[callee] =
                        Some(vote.stored_words.min(fewest_words[callee].unwrap_or(u8::MAX)));
                }
            }
        }
        let mut passed = vec![Passed::default(); count];
        for &function in levels.iter().rev().flatten() {
            let (node, reads) = (&self.nodes[function], self.effects[function].reads);
            passed[function].has_callers = !node.callers.is_empty();
            passed[function].given = unpack(given[function], arguments);
            if super::read::hands_on_structure(self.abi, node.summary) {
                passed[function].stack_words = fewest_words[function].map_or(0, i32::from);
            }
            if reads.maybe & !node.solved.refuted == 0 || node.summary.named.is_some() {
                continue;
            }
            let (given_here, set) = match node.callers {
                [] if node.summary.jumps_to.contains(&(node.callees.len() as u32 - 1)) => (0, u64::MAX),
                [] => continue,
                // That is too weak a sign to follow through a chain of calls.
                _ if !node.summary.calls_unknown => (unpack(given[function], arguments), 0),
                _ => (unpack(given[function], arguments), unpack(always_set[function], arguments)),
            };
            // Arguments fill registers in order, so none follows one that a caller can leave undefined.
            let lacking = unpack(lacking[function], arguments) & !reads.any;
            let missing = self.abi.declared_arguments().iter().skip_while(|it| lacking & bit(**it) == 0);
            let missing = if self.abi.word <= 4 { 0 } else { missing.map(|it| bit(*it)).sum() };
            let reads = Reads { maybe: reads.maybe & !(node.solved.refuted | lacking | missing), ..reads };
            passed[function].registers = unread_arguments(self.abi, reads, given_here, set);
            let own = pack(passed[function].registers, arguments);
            for vote in node.solved.votes.iter().filter(|_| own != 0) {
                given[node.callees[vote.callee as usize] as usize] |= own & !vote.undefined & !vote.set;
            }
        }
        for &function in levels.iter().flatten() {
            let node = &self.nodes[function];
            for callee in node.summary.jumps_to.iter().map(|it| node.callees[*it as usize] as usize) {
                let (words, is_open) = match self.nodes.get(callee) {
                    Some(other) => {
                        let words =
                            super::read::stack_words(self.abi, other.summary).max(passed[callee].stack_words);
                        let is_sized = passed[callee].stack_words > 0
                            && super::read::hands_on_structure(self.abi, other.summary);
                        (
                            words,
                            passed[callee].is_stack_open
                                || (other.summary.address_taken.is_some() && !is_sized),
                        )
                    }
                    None => {
                        imported.get(callee - count).copied().flatten().map_or((0, true), |it| (it, false))
                    }
                };
                passed[function].stack_words = passed[function].stack_words.max(words);
                passed[function].is_stack_open |= is_open;
            }
        }
        passed
    }
}

fn unread_arguments(abi: &Abi, reads: Reads, given: u64, always_set: u64) -> u64 {
    let integers = abi.declared_arguments();
    let known = reads.any | given & reads.maybe;
    let count = integers.iter().rposition(|it| known & bit(*it) != 0).map_or(0, |last| last + 1);
    // Any register that a caller has used is set, so this counts only for the next in line.
    let next = integers[count..].iter().take_while(|it| always_set & reads.maybe & bit(**it) != 0);
    (given & reads.maybe | next.map(|it| bit(*it)).sum::<u64>())
        & !reads.any
        & !abi.result_pointer.map_or(0, bit)
}
