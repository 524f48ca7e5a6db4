//! Chooses where each block is written, from the graph's dominators and loops.
//!
//! A block with one way in is written at that edge. One with several follows the statement of its nearest dominator, or the
//! outermost loop that has that dominator and not the block.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use program::Address;

use crate::flow::conditions::MAX_ACTIONS;
use crate::flow::effects::Scope;
use crate::flow::graph::{BlockId, ENTRY, Exit, Graph};

/// A way out of a loop with more statements than this is not written inside it.
const MAX_EXIT_STATEMENTS: usize = 6;

#[derive(Clone, Default)]
pub struct Choices {
    /// The edges that have no say in where their target is written.
    pub gotos: BTreeSet<(BlockId, BlockId)>,
    /// The heads of the loops whose last block goes between the brackets of a `for` or a `do`.
    pub with_latch: BTreeSet<BlockId>,
}

/// Each list is by block.
#[derive(Default)]
pub struct Layout {
    pub addresses: Vec<Option<Address>>,
    /// Its place in an order in which only back edges lead back, and which otherwise follows the addresses.
    pub ranks: Vec<usize>,
    /// Those that lead to it, without back edges and chosen gotos.
    pub sources: Vec<Vec<BlockId>>,
    pub dominators: Vec<BlockId>,
    depths: Vec<usize>,
    /// For a loop's head, those that lead back to it.
    back_edges: Vec<Vec<BlockId>>,
    /// The head of the innermost loop that has it, and for a head that of the next one out.
    loops: Vec<Option<BlockId>>,
    outer_loops: Vec<Option<BlockId>>,
    /// The block at whose edge, or among whose cases, it is written.
    pub hosts: Vec<Option<BlockId>>,
    pub after_block: Vec<Vec<BlockId>>,
    pub after_loop: Vec<Vec<BlockId>>,
    /// For a loop's head, the block that `continue` leads to, if that is not the head.
    pub latches: Vec<Option<BlockId>>,
    can_be_latch: Vec<bool>,
    /// How many statements it has, with those that it dominates.
    pub sizes: Vec<usize>,
}

impl Layout {
    pub fn new(graph: &Graph, choices: &Choices, scope: &Scope) -> Self {
        let count = graph.blocks.len();
        let mut layout = Self {
            addresses: graph.blocks.iter().map(|it| it.address()).collect(),
            ranks: vec![0; count],
            sources: vec![Vec::new(); count],
            dominators: vec![ENTRY; count],
            depths: vec![0; count],
            back_edges: vec![Vec::new(); count],
            loops: vec![None; count],
            outer_loops: vec![None; count],
            hosts: vec![None; count],
            after_block: vec![Vec::new(); count],
            after_loop: vec![Vec::new(); count],
            latches: vec![None; count],
            can_be_latch: vec![false; count],
            sizes: vec![0; count],
        };
        let order = layout.sort(graph);
        layout.find_dominators(graph, &order, choices);
        layout.find_loops(&order);
        layout.place(graph, &order, choices, scope);
        layout
    }

    pub fn is_loop(&self, id: BlockId) -> bool {
        !self.back_edges[id].is_empty()
    }

    /// The head of the loop that this block could be the latch of.
    pub fn loop_ended_by(&self, id: BlockId) -> Option<BlockId> {
        self.loops[id].filter(|_| self.can_be_latch[id])
    }

    fn sort(&mut self, graph: &Graph) -> Vec<BlockId> {
        let first_order = graph.order();
        first_order.iter().enumerate().for_each(|(rank, id)| self.ranks[*id] = rank);
        let onward = |from: BlockId| {
            graph[from]
                .exit
                .targets()
                .into_iter()
                .filter(|to| self.ranks[*to] > self.ranks[from])
                .collect::<Vec<_>>()
        };
        let mut waiting = vec![0; graph.blocks.len()];
        first_order.iter().flat_map(|it| onward(*it)).for_each(|to| waiting[to] += 1);
        let key = |id: BlockId| Reverse((graph[id].is_bare_end(), self.addresses[id], id));
        let (mut order, mut ready) = (Vec::new(), BinaryHeap::from([key(ENTRY)]));
        while let Some(Reverse((.., id))) = ready.pop() {
            order.push(id);
            for to in onward(id) {
                waiting[to] -= 1;
                ready.extend((waiting[to] == 0).then(|| key(to)));
            }
        }
        order.iter().enumerate().for_each(|(rank, id)| self.ranks[*id] = rank);
        order
    }

    pub fn common_dominator(&self, mut a: BlockId, mut b: BlockId) -> BlockId {
        while a != b {
            let deeper = if self.depths[a] > self.depths[b] { &mut a } else { &mut b };
            *deeper = self.dominators[*deeper];
        }
        a
    }

    fn find_dominators(&mut self, graph: &Graph, order: &[BlockId], choices: &Choices) {
        let mut unheeded = vec![None; graph.blocks.len()];
        for &id in order {
            if self.sources[id].is_empty() {
                self.sources[id].extend(unheeded[id]);
            }
            if let Some(dominator) =
                self.sources[id].iter().copied().reduce(|a, b| self.common_dominator(a, b))
            {
                (self.dominators[id], self.depths[id]) = (dominator, self.depths[dominator] + 1);
            }
            for to in graph[id].exit.targets() {
                if self.ranks[to] <= self.ranks[id] {
                    // Otherwise the cycle has two ways in, and keeps its `goto`.
                    if self.common_dominator(id, to) == to {
                        self.back_edges[to].push(id);
                    }
                } else if choices.gotos.contains(&(id, to)) {
                    unheeded[to] = Some(id);
                } else {
                    self.sources[to].push(id);
                }
            }
        }
    }

    /// Inner loops come first, and each then counts as its head.
    fn find_loops(&mut self, order: &[BlockId]) {
        for &head in order.iter().rev() {
            let mut pending = self.back_edges[head].clone();
            self.loops[head] = self.is_loop(head).then_some(head);
            while let Some(id) = pending.pop() {
                let outermost = self.loops_around(id).last();
                match outermost {
                    Some(inner) if inner == head => continue,
                    Some(inner) => self.outer_loops[inner] = Some(head),
                    None => self.loops[id] = Some(head),
                }
                pending.extend(&self.sources[outermost.unwrap_or(id)]);
            }
        }
    }

    fn loops_around(&self, id: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(self.loops[id], |head| self.outer_loops[*head])
    }

    fn is_within(&self, id: BlockId, head: BlockId) -> bool {
        self.loops_around(id).any(|it| it == head)
    }

    fn place(&mut self, graph: &Graph, order: &[BlockId], choices: &Choices, scope: &Scope) {
        // For each block and those that it dominates, the least depth that an edge from them leads under.
        let mut reaches = vec![usize::MAX; graph.blocks.len()];
        let mut last_dominated = vec![None; graph.blocks.len()];
        for &id in order.iter().rev() {
            self.sizes[id] += graph[id].actions.len() + 1;
            for to in graph[id].exit.targets().into_iter().filter(|to| !graph[*to].is_bare_end()) {
                reaches[id] = reaches[id].min(self.depths[to] - usize::from(self.ranks[to] > self.ranks[id]));
            }
            if id != ENTRY {
                let dominator = self.dominators[id];
                self.sizes[dominator] += self.sizes[id];
                reaches[dominator] = reaches[dominator].min(reaches[id]);
                last_dominated[dominator].get_or_insert(id);
            }
            if let [latch] = self.back_edges[id][..] {
                self.can_be_latch[latch] |= self.fits_brackets(graph, latch, id);
                self.latches[id] = (self.loop_ended_by(latch) == Some(id)
                    && choices.with_latch.contains(&id))
                .then_some(latch);
            }
        }

        // For each loop, the blocks outside it that have one way in, from the loop itself.
        let mut exits = vec![Vec::new(); graph.blocks.len()];
        for &id in &order[1..] {
            let dominator = self.dominators[id];
            let left = self.loops_around(dominator).take_while(|head| !self.is_within(id, *head)).last();
            let is_case = match graph[dominator].exit {
                Exit::Switch(_, _, default)
                    if self.sources[id].len() == 2 && self.sources[id].contains(&dominator) =>
                {
                    id != default || last_dominated[dominator] != Some(id)
                }
                _ => false,
            };
            if self.loops[id].is_some_and(|head| self.latches[head] == Some(id)) {
                continue;
            }
            if self.sources[id].len() == 1 || is_case {
                self.hosts[id] = Some(dominator);
                let is_branch = matches!(graph[dominator].exit, Exit::Branch(..));
                left.filter(|it| is_branch && self.loops[dominator] == Some(*it))
                    .into_iter()
                    .for_each(|head| exits[head].push(id));
            } else if let Some(head) = left {
                self.after_loop[head].push(id);
            } else {
                self.after_block[dominator].push(id);
            }
        }

        let mut has_direct_exit = vec![false; graph.blocks.len()];
        for &id in order {
            let Some(head) = self.loops[id] else { continue };
            let is_direct = |to: BlockId| {
                self.hosts[to] != Some(id) && !self.is_within(to, head) && !graph[to].is_bare_end()
            };
            has_direct_exit[head] |= graph[id].exit.targets().into_iter().any(is_direct);
        }
        for &head in order {
            let leaving =
                Vec::from_iter(exits[head].iter().copied().filter(|it| reaches[*it] < self.depths[*it]));
            let is_shared = has_direct_exit[head]
                || leaving.len() > 1
                || self.after_loop[head].iter().any(|it| !graph[*it].is_bare_end());
            let from = |test: &BlockId| {
                exits[head]
                    .iter()
                    .copied()
                    .find(|it| self.dominators[*it] == *test && !matches!(graph[*it].exit, Exit::Stop))
            };
            let by_test = match scope.is_optimised {
                true => self.back_edges[head].last().and_then(from).or(from(&head)),
                false => from(&head).or(self.back_edges[head].last().and_then(from)),
            };
            let ends_function =
                |test: &BlockId| graph[*test].exit.targets().iter().any(|it| graph[*it].is_bare_end());
            let follower = match by_test {
                _ if self.latches[head].is_some_and(|it| matches!(graph[it].exit, Exit::Branch(..))) => None,
                _ if is_shared => by_test.filter(|it| self.sizes[*it] > MAX_EXIT_STATEMENTS),
                None if self.back_edges[head].iter().chain([&head]).any(ends_function) => None,
                _ => leaving
                    .first()
                    .copied()
                    .or(by_test)
                    .or(exits[head].iter().copied().max_by_key(|it| self.sizes[*it])),
            };
            if let Some(follower) = follower {
                self.hosts[follower] = None;
                self.after_loop[head].insert(0, follower);
            }
        }
    }

    /// Whether a loop's only block that leads back can be the step of a `for`, or the test of a `do`.
    fn fits_brackets(&self, graph: &Graph, latch: BlockId, head: BlockId) -> bool {
        let goes_back_or_out = match graph[latch].exit {
            Exit::Jump(_) => !graph[latch].actions.is_empty(),
            Exit::Branch(_, targets) => targets.iter().any(|it| !self.is_within(*it, head)),
            _ => false,
        };
        goes_back_or_out
            && latch != head
            && self.loops[latch] == Some(head)
            && graph[latch].actions.len() <= MAX_ACTIONS
    }
}
