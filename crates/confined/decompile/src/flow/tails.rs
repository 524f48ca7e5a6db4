//! Merges the copies that a compiler has made of what follows an `if`, to save a jump.
//!
//! ```text
//! if (a) { f(); g(); return; }         if (a) f();
//! g();                                 g();
//! ```
//!
//! If that takes a `goto`, structuring copies the tail back.
//!
//! In code that is not optimised, the only such copies are the core's own: it moves `v1 = v2` into the blocks before.

use super::effects::{Effect, Scope};
use super::graph::{Action, Block, BlockId, Exit, Graph};

/// Each block is compared with only so many others that end alike.
const MAX_CANDIDATES: usize = 12;
/// A longer tail could not be copied back.
const MAX_ACTIONS: usize = 2;

fn ends_alike(a: &Block, b: &Block, scope: &Scope) -> bool {
    match (&a.exit, &b.exit) {
        (Exit::Jump(first), Exit::Jump(second)) => first == second,
        _ if !scope.is_optimised => false,
        (Exit::Return(Some(first)), Exit::Return(Some(second))) => first.is_same_as(second),
        (Exit::Branch(first, here), Exit::Branch(second, there)) => {
            here == there && scope.are_alike(first, second)
        }
        _ => false,
    }
}

fn is_plain_copy(action: &Action, scope: &Scope) -> bool {
    action
        .assignment()
        .is_some_and(|(to, from)| scope.variables[to].is_temporary && scope.variable(from).is_some())
}

pub fn merge(graph: &mut Graph, scope: &Scope) -> bool {
    let (predecessors, mut has_merged) = (graph.predecessors(), false);
    let mut by_targets = std::collections::BTreeMap::<_, Vec<BlockId>>::new();
    for id in graph.order() {
        let earlier = by_targets.entry(graph[id].exit.targets()).or_default();
        let is_arm_of = |arm: BlockId, other: BlockId| {
            predecessors[arm].len() == 1 && predecessors[arm] == predecessors[other]
        };
        let shared = |&other: &BlockId| {
            let (own, twin) = (&graph[id], &graph[other]);
            ends_alike(own, twin, scope).then_some(())?;
            let pairs = own.actions.iter().rev().zip(twin.actions.iter().rev());
            let pairs = pairs.take_while(|(a, _)| scope.is_optimised || is_plain_copy(a, scope));
            let count = pairs.take_while(|(a, b)| a.expression.is_same_as(&b.expression)).count();
            let are_arms = other < predecessors.len() && is_arm_of(id, other);
            let acts = count > 0 || own.exit.value().is_some_and(|it| scope.effect(it) == Effect::Changes);
            // A source has many a `return 0;`, so that alone is a copy only right after one branch.
            let is_copy = if are_arms {
                count > 0 || own.exit.value().is_some()
            } else {
                acts && count <= MAX_ACTIONS && !matches!(own.exit, Exit::Branch(..))
            };
            is_copy.then_some((count, other))
        };
        let Some((count, twin)) = earlier.iter().rev().take(MAX_CANDIDATES).filter_map(shared).max() else {
            earlier.push(id);
            continue;
        };
        let kept = graph[twin].actions.len() - count;
        let tail = Block {
            start: None,
            actions: graph[twin].actions.split_off(kept),
            exit: graph[twin].exit.clone(),
            end: graph[twin].end,
        };
        let (tail, kept) = (graph.add(tail), graph[id].actions.len() - count);
        graph[id].actions.truncate(kept);
        for block in [id, twin] {
            (graph[block].exit, graph[block].end) = (Exit::Jump(tail), None);
        }
        earlier.retain(|it| *it != twin);
        earlier.push(tail);
        has_merged = true;
    }
    has_merged
}
