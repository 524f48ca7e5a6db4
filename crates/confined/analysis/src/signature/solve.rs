//! Runs the stages of the solution over all functions, each stage only where its inputs have changed.

use std::collections::BTreeMap;

use program::{Address, Import, Prototype, Signature, Switch};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::calls::Calls;
use super::effect::{self, Effect, Yield};
use super::graph::Block;
use super::passing::Passed;
use super::votes::{self, Tally, Vote};
use super::{Exit, Graph, Summary, read, results};
use crate::discover::{Found, Functions};
use crate::flow::{Walk, World};
use crate::isa::Abi;
use crate::isa::ir::Reads;

/// Fewer functions than this are not worth waking a thread for.
const LEAST_SHARE: usize = 16;

/// One function's part of the solution. It holds for as long as the function's [`Summary`] is the same.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Solved {
    pub(super) effect: Effect,
    /// A digest of the callees' effects that its results were judged from.
    judged_from: Option<u64>,
    pub(super) votes: Vec<Vote>,
    /// A digest of those that its votes and its liveness depend on, apart from what they read.
    voted_from: Option<u64>,
    /// The argument registers that its callers leave undefined, so that it cannot depend on them.
    pub(super) refuted: u64,
    /// Those that each call lacks on some path.
    pub(super) doubtful: u64,
    /// What callers that we cannot see are taken to read of its results.
    pub(super) presumed: Reads,
    /// What all its callers read of them.
    pub(super) wanted: Reads,
    /// What it reads of each callee's results.
    pub(super) uses: Vec<Reads>,
}

pub(super) struct Node<'s> {
    entry: Address,
    switches: &'s [Switch],
    pub summary: &'s Summary,
    graph: &'s mut Option<Graph>,
    pub solved: &'s mut Solved,
    /// For each of the summary's callees, the number of its effect.
    pub callees: &'s [u32],
    pub callers: &'s [u32],
}

pub(super) struct Solver<'s, 'a> {
    world: &'s mut World<'a>,
    pub abi: &'static Abi,
    pub nodes: Vec<Node<'s>>,
    /// The functions', then the imports', and last that of an unknown callee.
    pub effects: Vec<Effect>,
}

/// `escaping` are the functions that may be called from where we cannot see. `replaced` are the earlier versions
/// of functions that have been walked again or are gone. `indirect` says what the stubs of indirect functions lead to.
pub fn solve(
    world: &mut World,
    functions: &mut Functions,
    replaced: &Functions,
    escaping: &FxHashSet<Address>,
    indirect: &BTreeMap<Address, Import>,
) -> Vec<Signature> {
    let is_first = functions.values().all(|found| found.solved.voted_from.is_none()) && replaced.is_empty();
    let withdrawn = carry_over(functions, replaced);
    let returns = Vec::from_iter(functions.values().map(|found| found.returns));
    let mut imports =
        Vec::from_iter(world.memory.image.imports.iter().filter(|it| world.import_in(it.slot).is_some()));
    let calls = Calls::of(functions, &imports, indirect.keys());
    imports.extend(indirect.values());
    let mut solver = Solver::new(world, functions, &imports, &calls);
    let levels = calls.levels();
    solver.find_clobbers(&levels);
    solver.judge_results(&levels);
    let mut stale = solver.hold_votes();
    let is_handed_on = Vec::from_iter((0..stale.len()).map(|it| solver.is_only_last_call(it)));
    for (((node, effect), stale), is_handed_on) in
        solver.nodes.iter_mut().zip(&solver.effects).zip(&mut stale).zip(is_handed_on)
    {
        let (abi, has_no_caller) = (solver.abi, node.callers.is_empty());
        let left_floats = node.summary.left_floats.only(!effect.spoils);
        let presumed = match effect.yields {
            // A value that is left there would soon fill x87's stack, so it is a result for certain.
            Yield::Extended => abi.extended_result.map_or(Reads::default(), |it| Reads::of(it, 10)),
            _ if !node.summary.left_words.is_empty() => node.summary.left_words,
            _ if !has_no_caller && !escaping.contains(&node.entry) => Reads::default(),
            _ if !left_floats.is_empty() => left_floats,
            Yield::Integer(size) => Reads::of(abi.result, size),
            Yield::Pair => Reads::of(abi.result, abi.word) | Reads::of(abi.second_result, abi.word),
            // Nothing speaks against a result, and one too many changes nothing.
            Yield::Leftover(Some(size)) if is_handed_on => Reads::of(abi.result, size),
            _ => Reads::default(),
        };
        *stale |= std::mem::replace(&mut node.solved.presumed, presumed) != presumed;
    }
    if !is_first {
        // All that was wanted of a changed function is in doubt, since some of it may have been presumed.
        let doubt = |(node, stale): (&Node, &bool)| {
            let lost = withdrawn.get(&node.entry).copied().unwrap_or_default();
            if *stale { node.solved.wanted } else { lost }
        };
        let doubted = solver.nodes.iter().zip(&stale).map(doubt).collect();
        stale = solver.retract(&stale, doubted);
    }
    solver.spread(&levels, stale);
    let mut passed = solver.find_passed(&levels, &solver.imported_stack_words(&imports));
    passed.iter_mut().zip(&solver.nodes).for_each(|(it, node)| it.escapes = escaping.contains(&node.entry));
    solver.find_passed_results(&levels, &mut passed);
    let Solver { abi, nodes, effects, .. } = solver;
    let finish = |(((node, effect), passed), returns): (((Node, Effect), Passed), bool)| {
        (node.solved.effect, *node.graph) = (effect, None);
        read::signature(abi, node.summary, node.solved, passed, returns)
    };
    nodes.into_par_iter().zip(effects).zip(passed).zip(returns).map(finish).collect()
}

/// Gives functions that were walked again what still holds of their solution. Returns what the rest used to want of
/// each callee.
fn carry_over(functions: &mut Functions, replaced: &Functions) -> FxHashMap<Address, Reads> {
    let mut withdrawn = FxHashMap::<_, Reads>::default();
    for (entry, old) in replaced {
        match functions.get_mut(entry) {
            Some(new) if new.summary == old.summary => new.solved = old.solved.clone(),
            new => {
                if let Some(new) = new {
                    new.solved =
                        Solved { effect: old.solved.effect, wanted: old.solved.wanted, ..Solved::default() };
                }
                for (callee, used) in old.summary.local_callees().zip(&old.solved.uses) {
                    *withdrawn.entry(callee).or_default() |= *used;
                }
            }
        }
    }
    withdrawn
}

impl<'s, 'a> Solver<'s, 'a> {
    fn new(
        world: &'s mut World<'a>,
        functions: &'s mut Functions,
        imports: &[&Import],
        calls: &'s Calls,
    ) -> Self {
        let abi = world.abi;
        let node = |(number, (entry, found)): (usize, (&Address, &'s mut Box<Found>))| {
            let Found { switches, summary, graph, solved, .. } = &mut **found;
            let (callees, callers) = (calls.callees(number), calls.callers(number));
            solved.uses.resize(callees.len(), Reads::default());
            Node { entry: *entry, switches, summary, graph, solved, callees, callers }
        };
        let nodes = Vec::from_par_iter(Vec::from_iter(functions).into_par_iter().enumerate().map(node));
        let own = nodes.iter().map(|node| Effect {
            reads: node.solved.effect.reads,
            stack_words: read::stack_words(abi, node.summary) as u8,
            ..Effect::default()
        });
        let known = &**world;
        let imported =
            imports.par_iter().map(|import| effect::declared(abi, &known.import_prototype(import)));
        let effects = own
            .chain(Vec::from_par_iter(imported))
            .chain([effect::declared(abi, &Prototype::Unknown)])
            .collect();
        Self { world, abi, nodes, effects }
    }

    /// Whether no caller does anything with the function's result but hand it on.
    fn is_only_last_call(&self, function: usize) -> bool {
        self.nodes[function].callers.iter().map(|it| &self.nodes[*it as usize]).all(|caller| {
            caller.summary.ends_with.iter().any(|it| caller.callees[*it as usize] as usize == function)
        })
    }

    /// Where arguments have registers, few imports take more.
    fn imported_stack_words(&self, imports: &[&Import]) -> Vec<Option<i32>> {
        let words = |import: &&Import| match self
            .abi
            .registers_are_optional
            .then(|| self.world.import_prototype(import))
        {
            Some(Prototype::Declared { parameters, variadic: false, .. }) => Some(
                i32::from(self.abi.stack_bytes(parameters.iter().map(|it| &it.ty)))
                    / i32::from(self.abi.word),
            ),
            _ => None,
        };
        imports.iter().map(words).collect()
    }

    /// Walks those of the functions that have no graph.
    fn load(&mut self, functions: &[usize]) {
        let missing = Vec::from_iter(functions.iter().copied().filter(|it| self.nodes[*it].graph.is_none()));
        if missing.is_empty() {
            return;
        }
        let nodes = &self.nodes;
        let graphs = self.world.map(&missing, |world, function| {
            let Node { entry, switches, summary, .. } = nodes[*function];
            let body = Walk::body(world, entry, Some(switches));
            Graph::of(world, &body, &summary.callees)
        });
        for (function, graph) in missing.into_iter().zip(graphs) {
            *self.nodes[function].graph = Some(graph);
        }
    }

    /// Loads the functions, and does `work` on each of them, on every thread if they are many.
    pub fn look_into<T: Send>(
        &mut self,
        functions: &[usize],
        work: impl Fn(&Shared, usize) -> T + Sync,
    ) -> Vec<T> {
        self.load(functions);
        let shared = Shared { abi: self.abi, nodes: &self.nodes, effects: &self.effects };
        functions.par_iter().with_min_len(LEAST_SHARE).map(|function| work(&shared, *function)).collect()
    }

    fn find_clobbers(&mut self, levels: &[Vec<usize>]) {
        let mut pending = std::collections::VecDeque::from(levels.concat());
        let mut is_pending = vec![true; pending.len()];
        while let Some(function) = pending.pop_front() {
            is_pending[function] = false;
            let Node { summary, callees, callers, .. } = &self.nodes[function];
            let called = &callees[..callees.len() - usize::from(!summary.calls_unknown)];
            let called = called.iter().fold(0, |all, callee| all | self.effects[*callee as usize].clobbers);
            let clobbers = (summary.writes | called) & self.abi.volatile & !summary.restored;
            if std::mem::replace(&mut self.effects[function].clobbers, clobbers) != clobbers {
                let callers = callers.iter().map(|caller| *caller as usize);
                pending.extend(callers.filter(|it| !std::mem::replace(&mut is_pending[*it], true)));
            }
        }
    }

    /// A digest of some part of the effect of each of a function's callees.
    fn digest<T: std::hash::Hash>(
        nodes: &[Node],
        effects: &[Effect],
        function: usize,
        part: fn(&Effect) -> T,
    ) -> u64 {
        nodes[function].callees.iter().fold(0, |digest, callee| {
            let callee = *callee as usize;
            crate::digest(&(digest, callee < nodes.len(), part(&effects[callee])))
        })
    }

    /// In a cycle, a function is judged before some of its callees, and sees those as yet unknown.
    fn judge_results(&mut self, levels: &[Vec<usize>]) {
        for level in levels {
            let mut changed = level.clone();
            changed.retain(|&function| {
                let part = |it: &Effect| (it.clobbers, it.spoils, it.yields, it.narrow, it.floats);
                let from = Some(Self::digest(&self.nodes, &self.effects, function, part));
                std::mem::replace(&mut self.nodes[function].solved.judged_from, from) != from
            });
            let judged = self.look_into(&changed, |shared, function| results::judge(shared.inside(function)));
            for (function, judged) in changed.into_iter().zip(judged) {
                let kept = &mut self.nodes[function].solved.effect;
                (kept.spoils, kept.yields, kept.narrow, kept.floats) = judged;
            }
            for &function in level {
                let Effect { reads, clobbers, stack_words, .. } = self.effects[function];
                self.effects[function] =
                    Effect { reads, clobbers, stack_words, ..self.nodes[function].solved.effect };
            }
        }
    }

    /// Returns for each function whether its liveness may have changed, whatever its callees read.
    fn hold_votes(&mut self) -> Vec<bool> {
        let (nodes, effects) = (&self.nodes, &self.effects);
        let digest = |function| {
            Some(Self::digest(nodes, effects, function, |it| (it.clobbers, it.spoils, it.stack_words)))
        };
        let digests = Vec::from_par_iter((0..nodes.len()).into_par_iter().map(digest));
        let replace =
            |(node, from): (&mut Node, _)| std::mem::replace(&mut node.solved.voted_from, from) != from;
        let mut changed = Vec::from_iter(self.nodes.iter_mut().zip(digests).map(replace));
        let voters = Vec::from_iter((0..changed.len()).filter(|it| changed[*it]));
        let cast = self.look_into(&voters, |shared, voter| votes::cast(shared.inside(voter)));
        voters.into_iter().zip(cast).for_each(|(voter, votes)| self.nodes[voter].solved.votes = votes);

        let arguments = self.abi.argument_registers();
        let mut tallies = vec![Tally::default(); self.nodes.len()];
        for pass in [Tally::see, Tally::count] {
            for node in &self.nodes {
                for vote in &node.solved.votes {
                    pass(&mut tallies[node.callees[vote.callee as usize] as usize], vote);
                }
            }
        }
        for ((node, tally), changed) in self.nodes.iter_mut().zip(tallies).zip(&mut changed) {
            let refuted = if node.summary.named.is_none() { tally.refuted(arguments) } else { 0 };
            *changed |= std::mem::replace(&mut node.solved.refuted, refuted) != refuted;
            let doubtful = tally.doubtful(arguments);
            *changed |= std::mem::replace(&mut node.solved.doubtful, doubtful) != doubtful;
        }
        changed
    }
}

/// What the threads of a stage read.
pub(super) struct Shared<'i> {
    pub abi: &'static Abi,
    pub nodes: &'i [Node<'i>],
    pub effects: &'i [Effect],
}

impl<'i> Shared<'i> {
    pub fn inside(&self, function: usize) -> Inside<'i> {
        let Self { abi, nodes, effects } = *self;
        let graph = nodes[function].graph.as_ref().expect("the function has been loaded");
        Inside { abi, graph, callees: nodes[function].callees, effects, function_count: nodes.len() }
    }
}

/// One function's blocks, with what its calls do.
#[derive(Clone, Copy)]
pub(super) struct Inside<'i> {
    pub abi: &'static Abi,
    pub graph: &'i Graph,
    /// The number of each callee's effect.
    pub callees: &'i [u32],
    effects: &'i [Effect],
    function_count: usize,
}

impl<'i> Inside<'i> {
    pub fn effect(&self, call: u32) -> &'i Effect {
        &self.effects[self.callees[call as usize] as usize]
    }

    /// The function that a call reaches, if it is the program's own.
    pub fn local(&self, call: u32) -> Option<usize> {
        Some(self.callees[call as usize] as usize).filter(|callee| *callee < self.function_count)
    }

    /// Carries a value forward through the blocks until it settles, and merges what reaches
    /// the returns. `across` gives the value after a block's instructions, `called` after a callee's.
    /// Also returns the value before each block.
    pub fn forward<T: Copy + Default + PartialEq>(
        &self,
        at_entry: T,
        merge: impl Fn(T, T) -> T,
        across: impl Fn(&Block, T) -> T,
        called: impl Fn(&Effect, T) -> T,
    ) -> (T, Vec<Option<T>>) {
        let graph = self.graph;
        let mut before: Vec<Option<T>> = vec![None; graph.blocks.len()];
        before.iter_mut().take(1).for_each(|entry| *entry = Some(at_entry));
        let (mut returned, mut stale) = (T::default(), Vec::from_iter(before.iter().map(Option::is_some)));
        while stale.contains(&true) {
            for index in graph.postorder().rev() {
                let (block, true) = (&graph.blocks[index], std::mem::take(&mut stale[index])) else {
                    continue;
                };
                let mut value = across(block, before[index].unwrap_or_default());
                match block.exit {
                    Exit::Call(callee) => value = called(self.effect(callee), value),
                    Exit::TailCall(callee) => returned = merge(returned, called(self.effect(callee), value)),
                    Exit::Return => returned = merge(returned, value),
                    Exit::Onward => {}
                }
                for next in graph.successors(index) {
                    let merged = Some(merge(before[next].unwrap_or_default(), value));
                    stale[next] |= std::mem::replace(&mut before[next], merged) != merged;
                }
            }
        }
        (returned, before)
    }
}
