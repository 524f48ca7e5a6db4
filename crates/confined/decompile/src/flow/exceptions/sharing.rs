//! Lets calls share a handler where each has its own way there only to assign some values.
//!
//! ```text
//! try { f(); } catch (...) { v1 = 1; goto handler; }        v1 = 1;
//! try { g(); } catch (...) { v1 = 2; goto handler; }        try { f(); v1 = 2; g(); } catch (...) { ... }
//! ```

use std::collections::BTreeMap;

use program::syntax::ExpressionKind;

use crate::flow::effects::{Effect, Scope, each_variable, occurrences};
use crate::flow::graph::{Action, Block, BlockId, Exit, Graph};
use crate::flow::liveness::Liveness;

pub fn run(graph: &mut Graph, scope: &Scope) {
    merge_twins(graph);
    assign_early(graph, scope);
    graph.tidy(scope);
    merge_twins(graph);
}

fn merge_twins(graph: &mut Graph) {
    let mut distinct = BTreeMap::<BlockId, Vec<BlockId>>::new();
    for id in graph.order() {
        let Exit::Throw(mut handlers, next) = graph[id].exit.clone() else { continue };
        for (_, start) in &mut handlers {
            let Exit::Jump(onward) = graph[*start].exit else { continue };
            let (own, earlier) = (&graph[*start].actions, distinct.entry(onward).or_default());
            let is_same = |other: &[Action]| {
                own.len() == other.len()
                    && own.iter().zip(other).all(|(a, b)| a.expression.is_same_as(&b.expression))
            };
            match earlier.iter().find(|it| is_same(&graph[**it].actions)) {
                Some(twin) => *start = *twin,
                None => earlier.push(*start),
            }
        }
        graph[id].exit = Exit::Throw(handlers, next);
    }
}

/// Moves each such assignment to before the call, unless the variable is needed for something else there.
fn assign_early(graph: &mut Graph, scope: &Scope) {
    let (liveness, predecessors, mut last_moved) =
        (Liveness::of(graph, scope), graph.predecessors(), BTreeMap::new());
    for id in graph.order() {
        let Exit::Throw(handlers, next) = graph[id].exit.clone() else { continue };
        let mut starts = Vec::from_iter(handlers.iter().map(|it| graph[it.1].clone()));
        let is_own_way = |start: &Block| matches!(start.exit, Exit::Jump(to) if predecessors.get(to).is_some_and(|it| it.len() > 1));
        let candidates =
            Vec::from_iter(starts.iter().filter(|it| is_own_way(it)).flat_map(|it| it.actions.clone()));
        let mut moved = Vec::new();
        for action in candidates {
            let Some((variable, value)) = action.assignment() else { continue };
            let is_it = |other: &Action| other.expression.is_same_as(&action.expression);
            let touches = |other: &Action| {
                let mut changes_value = false;
                other.expression.visit(&mut |it| {
                    if let ExpressionKind::Assign(_, place, _) = &it.kind {
                        each_variable(place, &mut |own| changes_value |= occurrences(value, own) > 0);
                    }
                });
                changes_value || occurrences(&other.expression, variable) > 0
            };
            let agrees =
                |(start, (_, first)): (&Block, &(u32, BlockId))| match start.actions.iter().position(is_it) {
                    Some(position) => is_own_way(start) && !start.actions[..position].iter().any(touches),
                    None => !liveness.at_start(*first).contains(variable),
                };
            let mut is_caught = false;
            value.visit(&mut |it| is_caught |= matches!(it.kind, ExpressionKind::Intrinsic(..)));
            if scope.variables[variable].is_private
                && scope.effect(value) == Effect::None
                && !is_caught
                && !moved.iter().any(touches)
                && !liveness.at_start(next).contains(variable)
                && !graph[id].actions.last().is_some_and(touches)
                && starts.iter().zip(&handlers).all(agrees)
            {
                for start in &mut starts {
                    start
                        .actions
                        .iter()
                        .position(is_it)
                        .into_iter()
                        .for_each(|it| _ = start.actions.remove(it));
                }
                moved.push(action);
            }
        }
        if moved.is_empty() {
            continue;
        }
        let own = |((clause, first), start): ((u32, BlockId), Block)| {
            (clause, if start.actions.len() < graph[first].actions.len() { graph.add(start) } else { first })
        };
        let handlers = handlers.into_iter().zip(starts).map(own).collect();
        graph[id].exit = Exit::Throw(handlers, next);
        last_moved.insert(id, moved.clone());
        // It may still hold from the call before.
        if let [before] = predecessors[id][..]
            && matches!(graph[before].exit, Exit::Throw(_, onward) if onward == id)
        {
            let mut assigns = false;
            graph[id].expressions().for_each(|whole| {
                whole.visit(&mut |it| assigns |= matches!(it.kind, ExpressionKind::Assign(..)))
            });
            let holds = |own: &Action| {
                let is_constant = own.assignment().is_some_and(|(variable, value)| {
                    scope.is_constant(value)
                        && graph[id].expressions().all(|it| occurrences(it, variable) == 0)
                });
                (is_constant || !assigns)
                    && last_moved
                        .get(&before)
                        .into_iter()
                        .flatten()
                        .any(|it| it.expression.is_same_as(&own.expression))
            };
            moved.retain(|it| !holds(it));
        }
        let call = graph[id].actions.len().saturating_sub(1);
        graph[id].actions.splice(call..call, moved);
    }
}
