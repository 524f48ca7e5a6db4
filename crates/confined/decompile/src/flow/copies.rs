//! Makes one variable of two that are copied to each other, if they never hold different values that are both needed.

use fixedbitset::FixedBitSet;
use program::syntax::ExpressionKind;

use super::effects::Scope;
use super::graph::{ENTRY, Graph};
use super::liveness::{Liveness, step_back};
use crate::work::Work;

pub fn merge(graph: &mut Graph, scope: &mut Scope, work: &mut Work) {
    let (order, count) = (graph.order(), scope.variables.len());
    let (mut conflicts, copies) = conflicts_and_copies(graph, scope, work);
    let mut is_assigned = Vec::from_iter(work.variables.iter().map(|it| it.is_parameter));
    let assignments = order.iter().flat_map(|id| &graph[*id].actions).filter_map(|it| it.assignment());
    assignments.for_each(|(variable, _)| is_assigned[variable] = true);

    let mut heirs = Vec::from_iter(0..count);
    for (first, second) in copies {
        // A parameter stays, and after that a variable of the source's.
        let rank = |it: usize| (!work.variables[it].is_parameter, scope.variables[it].is_temporary, it);
        let (first, second) = (heirs[first], heirs[second]);
        let (kept, gone) = if rank(first) < rank(second) { (first, second) } else { (second, first) };
        let (own, other) = (&work.variables[kept], &work.variables[gone]);
        let is_stated = !work.plan.locals.is_empty() || !work.plan.typed.is_empty();
        // Code that is not optimised keeps each parameter in a slot.
        let is_home = own.is_parameter && scope.variables[gone].is_private && !is_stated;
        if kept == gone
            || other.is_parameter
            || !(scope.variables[gone].is_temporary || is_home)
            || !scope.variables[kept].is_private
            || (&own.ty, own.size) != (&other.ty, other.size)
            // A value that nothing assigns has a warning, which must not be lost.
            || !(is_assigned[kept] && is_assigned[gone])
            || conflicts[kept].ones().any(|it| heirs[it] == gone)
            || conflicts[gone].ones().any(|it| heirs[it] == kept)
        {
            continue;
        }
        let inherited = std::mem::take(&mut conflicts[gone]);
        conflicts[kept].union_with(&inherited);
        heirs.iter_mut().filter(|it| **it == gone).for_each(|it| *it = kept);
        scope.variables[kept].is_temporary &= scope.variables[gone].is_temporary;
        // A name that was given to the one that goes still finds its value.
        let ids = Vec::from_iter(other.aliases.iter().chain([&other.id]).cloned());
        work.variables[kept].aliases.extend(ids);
    }

    for id in order {
        let block = &mut graph[id];
        for expression in block.actions.iter_mut().map(|it| &mut it.expression).chain(block.exit.value_mut())
        {
            expression.visit_mut(&mut |it| {
                if let ExpressionKind::Variable(index) = &mut it.kind {
                    *index = heirs[*index as usize] as u32;
                }
            });
        }
        block.actions.retain(|it| it.assignment().is_none_or(|(to, from)| scope.variable(from) != Some(to)));
    }
    work.successors.iter_mut().flatten().for_each(|it| *it = heirs[*it as usize] as u32);
}

/// For each variable, those that are live where it is assigned anything but their own value.
fn conflicts_and_copies(
    graph: &Graph,
    scope: &Scope,
    work: &Work,
) -> (Vec<FixedBitSet>, Vec<(usize, usize)>) {
    let liveness = Liveness::of(graph, scope);
    let (mut conflicts, mut copies) = (vec![FixedBitSet::new(); scope.variables.len()], Vec::new());
    for id in graph.order() {
        let mut live = liveness.before_exit(graph, scope, id);
        for action in graph[id].actions.iter().rev() {
            if let Some((variable, value)) = action.assignment() {
                let source = scope.variable(value);
                copies.extend(source.map(|it| (variable, it)));
                source.into_iter().for_each(|it| live.remove(it));
                conflicts[variable].union_with(&live);
            }
            step_back(&mut live, action);
        }
    }
    let at_entry = &liveness.at_start[ENTRY];
    for variable in
        (0..conflicts.len()).filter(|it| work.variables[*it].is_parameter || at_entry.contains(*it))
    {
        conflicts[variable].union_with(at_entry);
    }
    (conflicts, copies)
}
