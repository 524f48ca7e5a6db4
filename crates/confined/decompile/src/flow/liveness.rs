//! Which variables hold a value that may still be read.

use fixedbitset::FixedBitSet;

use super::effects::{Scope, each_variable};
use super::graph::{Action, BlockId, Graph};

pub struct Liveness {
    pub at_start: Vec<FixedBitSet>,
}

impl Liveness {
    pub fn of(graph: &Graph, scope: &Scope) -> Self {
        let (order, predecessors) = (graph.order(), graph.predecessors());
        let mut all = Self { at_start: vec![FixedBitSet::new(); graph.blocks.len()] };
        let mut is_stale = vec![true; graph.blocks.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &id in order.iter().rev() {
                if !std::mem::take(&mut is_stale[id]) {
                    continue;
                }
                let mut live = all.before_exit(graph, scope, id);
                graph[id].actions.iter().rev().for_each(|it| step_back(&mut live, it));
                if live != all.at_start[id] {
                    (all.at_start[id], has_changed) = (live, true);
                    predecessors[id].iter().for_each(|it| is_stale[*it] = true);
                }
            }
        }
        all
    }

    pub fn at_start(&self, id: BlockId) -> &FixedBitSet {
        &self.at_start[id]
    }

    pub fn after_exit(&self, graph: &Graph, scope: &Scope, id: BlockId) -> FixedBitSet {
        let mut live = FixedBitSet::with_capacity(scope.variables.len());
        graph[id].exit.targets().into_iter().for_each(|to| live.union_with(&self.at_start[to]));
        live
    }

    pub fn before_exit(&self, graph: &Graph, scope: &Scope, id: BlockId) -> FixedBitSet {
        let mut live = self.after_exit(graph, scope, id);
        graph[id].exit.value().into_iter().for_each(|value| each_variable(value, &mut |it| live.insert(it)));
        live
    }
}

/// From what is live after an action to what is live before it. An assignment inside an expression counts as a read.
pub fn step_back(live: &mut FixedBitSet, action: &Action) {
    let read = action.assignment().map_or(&action.expression, |(variable, value)| {
        live.remove(variable);
        value
    });
    each_variable(read, &mut |it| live.insert(it));
}
