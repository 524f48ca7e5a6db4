//! Which registers are live at each function's entry, and after each of its calls.

use super::Exit;
use super::graph::Block;
use super::solve::{Inside, Shared, Solver};
use crate::isa::Abi;
use crate::isa::ir::{Reads, bit};

/// What liveness spreads from.
pub struct Sources<F> {
    /// Whether the function's own instructions count.
    pub own: bool,
    /// What its callers read of its results.
    pub wanted: Reads,
    /// What a callee reads, by the number of its effect.
    pub reads_of: F,
}

pub struct Live {
    pub at_entry: Reads,
    /// What is read of each callee's results.
    pub uses: Vec<Reads>,
}

/// A result in several registers fills them in order, although a function may hand the first ones back as they came.
fn with_earlier_floats(abi: &Abi, wanted: Reads) -> Reads {
    let count = abi.float_results.iter().rposition(|it| wanted.any & bit(*it) != 0).unwrap_or(0);
    wanted | Reads { any: abi.float_results[..count].iter().map(|it| bit(*it)).sum(), ..Reads::default() }
}

pub fn live(function: Inside, sources: &Sources<impl Fn(u32) -> Reads>) -> Live {
    let (graph, wanted) = (function.graph, with_earlier_floats(function.abi, sources.wanted));
    let certain = |reads: Reads| Reads { maybe: 0, ..reads };
    let across = |after: Reads, block: &Block, call: u32| {
        let callee = (sources.reads_of)(function.callees[call as usize]);
        let passed = if block.is_counted { certain(callee) } else { callee };
        certain(after).only(!function.effect(call).clobbers) | passed | block.implied.only(callee.maybe)
    };
    let mut live = vec![Reads::default(); graph.blocks.len()];
    let after =
        |live: &[Reads], index| graph.successors(index).fold(Reads::default(), |all, next| all | live[next]);
    let mut uses = vec![Reads::default(); function.callees.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for index in graph.postorder() {
            let (block, after) = (&graph.blocks[index], after(&live, index));
            let at_end = match block.exit {
                Exit::Onward => after,
                Exit::Return => after | wanted,
                Exit::Call(call) => {
                    uses[call as usize] |= certain(after);
                    across(after, block, call)
                }
                Exit::TailCall(call) => {
                    uses[call as usize] |= wanted;
                    after | across(wanted, block, call)
                }
            };
            let pushed = match block.exit {
                Exit::Call(call) => block.pushed.among(function.effect(call).stack_words, function.abi.word),
                _ => Reads::default(),
            };
            let own = if sources.own { block.reads | pushed } else { Reads::default() };
            let at_start = own | at_end.only(!block.writes);
            // Only the head of a loop can change what was worked out before it.
            changed |= std::mem::replace(&mut live[index], at_start) != at_start && block.heads_loop;
        }
    }
    for (call, used) in (0..).zip(&mut uses) {
        let effect = function.effect(call);
        let filled = function.abi.result_registers() & effect.clobbers & !effect.spoils;
        *used = used.only(if function.local(call).is_some() { filled } else { 0 });
    }
    Live { at_entry: live.first().copied().unwrap_or_default(), uses }
}

impl Solver<'_, '_> {
    /// Takes back all that an earlier solution may have owed to the functions that have changed. A register can keep
    /// itself live around a cycle of calls, so it is not enough to work those out again.
    ///
    /// `doubted` is what they, and functions that are gone, used to want of each callee. Returns which functions
    /// must be worked out again.
    pub fn retract(&mut self, changed: &[bool], mut doubted: Vec<Reads>) -> Vec<bool> {
        let mut stale = changed.to_vec();
        let mut doubted_reads = vec![Reads::default(); self.effects.len()];
        let mut pending =
            Vec::from_iter((0..changed.len()).filter(|it| changed[*it] || !doubted[*it].is_empty()));
        let mut is_pending = vec![false; changed.len()];
        pending.iter().for_each(|function| is_pending[*function] = true);
        while !pending.is_empty() {
            let wave = std::mem::take(&mut pending);
            wave.iter().for_each(|function| (is_pending[*function], stale[*function]) = (false, true));
            let found = self
                .look_into(&wave, |shared, it| shared.in_doubt(it, changed[it], doubted[it], &doubted_reads));
            for (function, (reads, uses)) in wave.into_iter().zip(found) {
                let node = &mut self.nodes[function];
                let mut affected = Vec::new();
                if !reads.is_empty() {
                    self.effects[function].reads = self.effects[function].reads.without(reads);
                    doubted_reads[function] |= reads;
                    affected.extend(node.callers.iter().map(|caller| *caller as usize));
                }
                let claims = node.callees.iter().zip(&mut node.solved.uses).zip(uses);
                for ((callee, used), lost) in claims.filter(|(_, lost)| !lost.is_empty()) {
                    *used = used.without(lost);
                    if let Some(doubt) =
                        doubted.get_mut(*callee as usize).filter(|it| !lost.without(**it).is_empty())
                    {
                        *doubt |= lost;
                        affected.push(*callee as usize);
                    }
                }
                pending
                    .extend(affected.into_iter().filter(|it| !std::mem::replace(&mut is_pending[*it], true)));
            }
        }
        stale
    }

    /// Works out the stale functions, and again whichever that affects, until nothing changes.
    pub fn spread(&mut self, levels: &[Vec<usize>], mut stale: Vec<bool>) {
        let mut wanted = Vec::from_iter(self.nodes.iter().map(|node| node.solved.presumed));
        for node in &self.nodes {
            for (callee, used) in node.callees.iter().zip(&node.solved.uses) {
                wanted.get_mut(*callee as usize).into_iter().for_each(|all| *all |= *used);
            }
        }
        while stale.contains(&true) {
            // Arguments travel up the call graph and results down, so it is swept both ways.
            for level in levels.iter().chain(levels.iter().rev()) {
                let due = Vec::from_iter(level.iter().copied().filter(|it| std::mem::take(&mut stale[*it])));
                let found = self.look_into(&due, |shared, function| {
                    let reads_of = |callee: u32| shared.effects[callee as usize].reads;
                    let found = live(
                        shared.inside(function),
                        &Sources { own: true, wanted: wanted[function], reads_of },
                    );
                    (shared.arguments(function, found.at_entry), found.uses)
                });
                for (function, (reads, uses)) in due.into_iter().zip(found) {
                    let node = &mut self.nodes[function];
                    for ((callee, used), more) in node.callees.iter().zip(&mut node.solved.uses).zip(uses) {
                        *used |= more;
                        if let Some(all) =
                            wanted.get_mut(*callee as usize).filter(|it| !more.without(**it).is_empty())
                        {
                            *all |= more;
                            stale[*callee as usize] = true;
                        }
                    }
                    if !reads.without(self.effects[function].reads).is_empty() {
                        self.effects[function].reads |= reads;
                        node.callers.iter().for_each(|caller| stale[*caller as usize] = true);
                    }
                }
            }
        }
        self.nodes.iter_mut().zip(wanted).for_each(|(node, wanted)| node.solved.wanted = wanted);
    }
}

impl Shared<'_> {
    /// What of a function's reads and uses may rest on what is doubted, and not on its own instructions.
    fn in_doubt(
        &self,
        function: usize,
        has_changed: bool,
        wanted: Reads,
        doubted: &[Reads],
    ) -> (Reads, Vec<Reads>) {
        let (node, inside, count) = (&self.nodes[function], self.inside(function), self.nodes.len());
        let of_imports = |callee: u32| {
            if (callee as usize) < count { Reads::default() } else { self.effects[callee as usize].reads }
        };
        let sure = live(inside, &Sources { own: true, wanted: node.solved.presumed, reads_of: of_imports });
        let reads = self.effects[function].reads.without(self.arguments(function, sure.at_entry));
        let uses = node.solved.uses.iter().zip(sure.uses).map(|(used, sure)| used.without(sure));
        if has_changed {
            return (reads, uses.collect());
        }
        let tainted =
            live(inside, &Sources { own: false, wanted, reads_of: |callee| doubted[callee as usize] });
        let both = |a: Reads, b: Reads| a.without(a.without(b));
        (both(reads, tainted.at_entry), uses.zip(tainted.uses).map(|(a, b)| both(a, b)).collect())
    }

    /// Those of the registers that are live at a function's entry that can be its arguments.
    fn arguments(&self, function: usize, live: Reads) -> Reads {
        let node = &self.nodes[function];
        let named = node.summary.named.unwrap_or(u64::MAX);
        // Few functions ignore a parameter and use a later one, so there a doubt is enough.
        let after_gap =
            self.abi.integer_arguments.iter().map(|it| bit(*it)).skip_while(|it| live.any & it != 0);
        let refuted = node.solved.refuted | node.solved.doubtful & after_gap.sum::<u64>();
        live.only(node.summary.arguments & named & !refuted)
            | Reads::maybe(self.abi.argument_registers() & !named | live.maybe & node.summary.arguments)
    }
}
