//! Leaves out the destructors that run between a throw and its `catch`, as the source does.
//!
//! They differ from one call to the next, so with them each call would need a `try` of its own.

use std::collections::{BTreeMap, BTreeSet};

use program::Address;
use program::exceptions::Exceptions;
use program::syntax::{Expression, ExpressionKind};

use crate::flow::effects::{Effect, Scope, each_variable};
use crate::flow::graph::{Action, Block, BlockId, Exit, Graph};
use crate::flow::liveness::Liveness;

const MAX_BLOCKS: usize = 256;

/// Returns where the code starts that it has left out.
pub fn skip(graph: &mut Graph, scope: &Scope, exceptions: &Exceptions) -> Vec<Address> {
    let starts_catch = |action: &Action| {
        has_call(&action.expression, &|it| {
            it.address.is_some_and(|site| exceptions.catch_starts.binary_search(&site).is_ok())
        })
    };
    let mut catches = BTreeSet::new();
    for id in graph.order() {
        if let Some(position) = graph[id].actions.iter().position(starts_catch) {
            let rest = graph.split(id, position);
            graph[id].exit = Exit::Jump(rest);
            catches.insert(rest);
        }
    }
    let (liveness, mut shortcuts, mut skipped) = (Liveness::of(graph, scope), BTreeMap::new(), Vec::new());
    for id in graph.order() {
        let Exit::Throw(mut handlers, next) = graph[id].exit.clone() else { continue };
        for (clause, start) in &mut handlers {
            let found = *shortcuts.entry(*start).or_insert_with(|| {
                let (block, leaves_out) = shortcut(graph, *start, &catches, &liveness, scope)?;
                Some((graph.add(block), leaves_out))
            });
            let Some((shortcut, leaves_out)) = found else { continue };
            *start = shortcut;
            skipped.extend(leaves_out.then_some(exceptions.clauses[*clause as usize].code));
        }
        graph[id].exit = Exit::Throw(handlers, next);
    }
    skipped
}

fn has_call(expression: &Expression, is_wanted: &dyn Fn(&Expression) -> bool) -> bool {
    let mut has_one = false;
    expression.visit(&mut |it| has_one |= matches!(it.kind, ExpressionKind::Call(..)) && is_wanted(it));
    has_one
}

/// The blocks that these lead to, each before those that only it leads to. The search does not go through an end.
fn reach(graph: &Graph, from: Vec<BlockId>, is_end: impl Fn(BlockId) -> bool) -> Option<Vec<BlockId>> {
    let (mut found, mut pending) = (Vec::new(), from);
    while let Some(id) = pending.pop() {
        if !found.contains(&id) {
            found.push(id);
            (found.len() <= MAX_BLOCKS).then_some(())?;
            pending.extend(graph[id].exit.targets().into_iter().filter(|_| !is_end(id)));
        }
    }
    Some(found)
}

/// A block that assigns what the `catch` needs, and jumps there. Also says whether it leaves out anything that has an effect.
fn shortcut(
    graph: &Graph,
    start: BlockId,
    catches: &BTreeSet<BlockId>,
    liveness: &Liveness,
    scope: &Scope,
) -> Option<(Block, bool)> {
    let (ends, between): (Vec<_>, Vec<_>) = reach(graph, vec![start], |it| catches.contains(&it))?
        .into_iter()
        .partition(|it| catches.contains(it));
    let [catch] = ends[..] else { return None };
    between.iter().all(|it| !matches!(graph[*it].exit, Exit::Return(_) | Exit::Throw(..))).then_some(())?;
    let leads = |from: Vec<BlockId>, to: BlockId, around: BlockId| {
        reach(graph, from, |it| it == around || it == catch).is_none_or(|all| all.contains(&to))
    };
    let runs_once = |id: BlockId| !leads(vec![start], catch, id) && !leads(graph[id].exit.targets(), id, id);
    let (mut needed, mut actions, mut leaves_out) = (liveness.at_start(catch).clone(), Vec::new(), false);
    // Those that every way passes come in their order. What the others assign must not matter.
    let (passed, others): (Vec<_>, Vec<_>) = between.into_iter().partition(|it| runs_once(*it));
    let mut ever_needed = needed.clone();
    for action in passed.iter().flat_map(|it| &graph[*it].actions).rev() {
        match action.assignment().filter(|it| needed.contains(it.0)) {
            Some((_, value)) if scope.effect(value) == Effect::Changes => return None,
            Some((variable, value)) => {
                needed.remove(variable);
                each_variable(value, &mut |it| _ = (needed.put(it), ever_needed.put(it)));
                actions.push(action.clone());
            }
            None => {
                leaves_out |=
                    scope.effect(action.read_part(scope)) == Effect::Changes && action.address.is_some()
            }
        }
    }
    for action in others.iter().flat_map(|it| &graph[*it].actions) {
        action.assignment().is_none_or(|it| !ever_needed.contains(it.0)).then_some(())?;
        leaves_out = true;
    }
    actions.reverse();
    Some((Block { actions, exit: Exit::Jump(catch), ..Block::default() }, leaves_out))
}
