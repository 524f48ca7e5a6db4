//! Finds the loops that wait for memory to change: for another thread, a signal's handler or an interrupt.
//!
//! An optimising compiler reads a place once before a loop that neither stores nor calls. If it reads it each time round,
//! the source said that it can change. What was read before such a loop may then be different after it.

use fixedbitset::FixedBitSet;
use petgraph::graph::{DiGraph, NodeIndex};
use program::syntax::Expression;

use super::effects::{Effect, Scope, each_variable};
use super::graph::{Action, BlockId, Graph};

/// By block, whether it is in such a loop.
pub fn blocks(graph: &Graph, scope: &Scope) -> FixedBitSet {
    let mut polling = FixedBitSet::with_capacity(graph.blocks.len());
    let changes_nothing = |id: &BlockId| {
        let parts = graph[*id].actions.iter().map(|it| it.read_part(scope));
        parts.chain(graph[*id].exit.value()).all(|it| scope.effect(it) < Effect::Changes)
    };
    let quiet = graph.order().into_iter().filter(changes_nothing);
    let edges = quiet.flat_map(|from| graph[from].exit.targets().into_iter().map(move |to| (from, to)));
    let quiet = DiGraph::<(), (), usize>::from_edges(edges);
    for all in petgraph::algo::kosaraju_scc(&quiet) {
        let is_cycle = all.len() > 1 || quiet.contains_edge(all[0], all[0]);
        let all = Vec::from_iter(all.into_iter().map(NodeIndex::index));
        if is_cycle && reads_one_place(graph, &all, scope) {
            polling.extend(all);
        }
    }
    polling
}

fn reads_one_place(graph: &Graph, cycle: &[BlockId], scope: &Scope) -> bool {
    let assignments = cycle.iter().flat_map(|id| &graph[*id].actions).filter_map(Action::assignment);
    let assigned = std::collections::BTreeSet::from_iter(assignments.map(|it| it.0));
    let is_fixed = |place: &Expression| {
        let mut moves = false;
        each_variable(place, &mut |it| moves |= assigned.contains(&it));
        !moves
    };
    let mut does = false;
    for whole in cycle.iter().flat_map(|id| graph[*id].expressions()) {
        scope.each_read(whole, &mut |place| does |= is_fixed(place));
    }
    does
}
