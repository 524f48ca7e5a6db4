//! Which function a free agent takes next.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::plan::Plan;

pub struct Schedule<'p> {
    plan: &'p Plan,
    agents: usize,
    /// How many functions each still waits for.
    awaited: Vec<usize>,
    /// Those that wait for nothing, in two orders.
    by_rank: BTreeSet<(usize, usize)>,
    by_chain: BTreeSet<(Reverse<usize>, usize, usize)>,
    untaken: usize,
}

impl<'p> Schedule<'p> {
    pub fn new(plan: &'p Plan, agents: usize) -> Self {
        let mut awaited = vec![0; plan.addresses.len()];
        plan.waiting.iter().flatten().for_each(|index| awaited[*index] += 1);
        let free = Vec::from_iter((0..awaited.len()).filter(|index| awaited[*index] == 0));
        let mut schedule = Self {
            plan,
            agents,
            untaken: awaited.len(),
            awaited,
            by_rank: BTreeSet::new(),
            by_chain: BTreeSet::new(),
        };
        free.into_iter().for_each(|index| schedule.release(index));
        schedule
    }

    fn release(&mut self, index: usize) {
        self.by_rank.insert((self.plan.rank[index], index));
        self.by_chain.insert((Reverse(self.plan.chain[index]), self.plan.rank[index], index));
    }

    /// Whether there is more to do, but nothing until another agent has finished.
    pub fn must_wait(&self) -> bool {
        self.by_rank.is_empty() && self.untaken > 0
    }

    /// The best in rank, unless a chain is so long that agents would stand idle at the end if it were put off.
    pub fn take(&mut self) -> Option<usize> {
        let ((Reverse(chain), _, longest), (_, best)) = (*self.by_chain.first()?, *self.by_rank.first()?);
        let is_urgent = self.agents > 1 && chain > 1 && 2 * chain * self.agents > self.untaken;
        let index = if is_urgent { longest } else { best };
        self.by_rank.remove(&(self.plan.rank[index], index));
        self.by_chain.remove(&(Reverse(self.plan.chain[index]), self.plan.rank[index], index));
        self.untaken -= 1;
        Some(index)
    }

    pub fn finish(&mut self, index: usize) {
        for next in &self.plan.waiting[index] {
            self.awaited[*next] -= 1;
            if self.awaited[*next] == 0 {
                self.release(*next);
            }
        }
    }
}
