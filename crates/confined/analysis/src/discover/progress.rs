//! How far into a function control is known to get.
//!
//! A walk takes every undecided callee to return. Here a call is passed only once its callee is known to, so the bytes
//! after a call that never returns are never believed, even through a cycle of such functions.

use program::Address;

use super::Found;
use crate::flow::{Callee, Fate, Known};
use crate::signature::Exit;

const UNREACHED: u32 = u32::MAX;

/// A block whose call leads on only if `callee` returns.
#[derive(Clone, Copy)]
pub struct Wait {
    pub block: usize,
    pub callee: Address,
}

pub struct Progress {
    /// For each block, the one that it was first reached from.
    came_from: Vec<u32>,
    /// Once a way back to the caller is found, the callees on it.
    pub way_back: Option<Vec<Address>>,
    /// Those that have not been taken yet.
    pub waits: Vec<Wait>,
}

impl Progress {
    pub fn start(found: &Found, known: &Known) -> Self {
        let count = found.graph.as_ref().map_or(0, |graph| graph.blocks.len());
        let way_back = found.graph.as_ref().filter(|it| it.may_catch).map(|_| Vec::new());
        let mut progress = Self { came_from: vec![UNREACHED; count], way_back, waits: Vec::new() };
        match progress.came_from.first_mut() {
            Some(entry) => *entry = 0,
            // Nothing is known of it, so it is not called one that never returns.
            None => progress.way_back = Some(Vec::new()),
        }
        progress.follow(found, known, Vec::from_iter((count > 0).then_some(0)), None);
        progress
    }

    /// The callee at the end of the block has turned out to return.
    pub fn resume(&mut self, found: &Found, known: &Known, block: usize) {
        self.follow(found, known, vec![block], Some(block));
    }

    fn follow(&mut self, found: &Found, known: &Known, mut pending: Vec<usize>, passed: Option<usize>) {
        let Some(graph) = &found.graph else { return };
        let awaited = |index: usize| match graph.blocks[index].exit {
            Exit::Call(call) | Exit::TailCall(call) if graph.blocks[index].awaits => {
                found.summary.callees[call as usize].address()
            }
            _ => None,
        };
        while let Some(index) = pending.pop() {
            let block = &graph.blocks[index];
            let callee = awaited(index).filter(|_| passed != Some(index));
            let fate = callee.map_or(Fate::Returns, |callee| known.fate(Callee::Code(callee)));
            self.waits.extend(
                callee.filter(|_| fate == Fate::Undecided).map(|callee| Wait { block: index, callee }),
            );
            if fate == Fate::Returns && block.comes_back && self.way_back.is_none() {
                let path =
                    std::iter::successors(Some(index), |at| (*at != 0).then(|| self.came_from[*at] as usize));
                let returns_to = |at: &usize| *at != 0 && !graph.blocks[*at].is_handler;
                let before = path.filter(returns_to).map(|at| self.came_from[at] as usize);
                let calls = before.filter(|at| matches!(graph.blocks[*at].exit, Exit::Call(_)));
                let mut callees = Vec::from_iter(calls.chain([index]).filter_map(awaited));
                callees.sort_unstable();
                callees.dedup();
                self.way_back = Some(callees);
            }
            // What follows a conditional tail call does not depend on it.
            let goes_on = fate == Fate::Returns || matches!(block.exit, Exit::TailCall(_));
            for next in graph.successors(index).filter(|it| goes_on || graph.blocks[*it].is_handler) {
                if self.came_from[next] == UNREACHED {
                    self.came_from[next] = index as u32;
                    pending.push(next);
                }
            }
        }
    }
}
