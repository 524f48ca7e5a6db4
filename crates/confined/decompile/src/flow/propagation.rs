//! Computes a value where it is used, and not earlier, if nothing on the way there can change it.
//!
//! ```text
//! v1 = a1->length;              a2[0] = 0;
//! v2 = a2 + 1;                  for (...; i < a1->length; ...)
//! a2[0] = 0;                    a2 = a2 + 1;
//! for (...; i < v1; ...)
//! a2 = v2;
//! ```
//!
//! A compiler schedules instructions early, and hoists them out of loops. Each such value would be a variable.

use fixedbitset::FixedBitSet;
use program::syntax::{Expression, ExpressionKind, TypeId, Unary};

use super::effects::{Effect, Scope, each_variable, occurrences, weight};
use super::graph::{Action, Block, ENTRY, Exit, Graph};
use super::liveness::{Liveness, step_back};
use super::temporaries::{MAX_WEIGHT, can_take};

/// A value that is made of others which move too waits for the next round.
const MAX_ROUNDS: usize = 4;

pub fn run(graph: &mut Graph, scope: &Scope) {
    for _ in 0..MAX_ROUNDS {
        let mut values = candidates(graph, scope);
        if values.iter().any(Option::is_some) {
            drop_disturbed(&mut values, graph, scope);
        }
        let has_put_off = drop_dependent(&mut values);
        for id in graph.order() {
            let block = &mut graph[id];
            block.actions.retain(|it| it.assignment().is_none_or(|(variable, _)| values[variable].is_none()));
            for user in block.actions.iter_mut().map(|it| &mut it.expression).chain(block.exit.value_mut()) {
                for variable in variables(user) {
                    values[variable].iter().for_each(|value| scope.substitute(user, variable, value));
                }
            }
        }
        if !has_put_off {
            break;
        }
    }
}

fn variables(expression: &Expression) -> Vec<usize> {
    let mut all = Vec::new();
    each_variable(expression, &mut |it| all.push(it));
    all
}

/// It takes no more to read than a variable of this type does.
fn is_plain(value: &Expression, ty: TypeId, scope: &Scope) -> bool {
    let bare = scope.bare(value);
    // Each use would need the cast.
    let is_other_pointer = scope.ty(Some(ty)).is_some_and(|it| it.pointee().is_some()) && bare.ty != Some(ty);
    match &bare.kind {
        _ if is_other_pointer => false,
        ExpressionKind::Variable(_) => scope.effect(value) == Effect::None,
        ExpressionKind::Unary(Unary::AddressOf, place) => {
            matches!(place.kind, ExpressionKind::Variable(_) | ExpressionKind::Global { .. })
        }
        _ => false,
    }
}

/// By variable, whether anything but a plain assignment of its own changes it. Liveness does not see such a change.
fn changed_inside(graph: &Graph, scope: &Scope) -> Vec<bool> {
    let mut is_changed = vec![false; scope.variables.len()];
    for block in graph.order().into_iter().map(|id| &graph[id]) {
        let parts = block.actions.iter().map(|it| it.assignment().map_or(&it.expression, |it| it.1));
        for part in parts.chain(block.exit.value()) {
            part.visit(&mut |it| {
                if let ExpressionKind::Assign(_, place, _) = &it.kind {
                    scope.variable(place).into_iter().for_each(|it| is_changed[it] = true);
                }
            });
        }
    }
    is_changed
}

/// By variable, the value of each temporary that has only one, and whose users could all compute that themselves.
fn candidates(graph: &Graph, scope: &Scope) -> Vec<Option<Expression>> {
    let (order, count) = (graph.order(), scope.variables.len());
    let (mut sources, mut users) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for block in order.iter().map(|id| &graph[*id]) {
        block.actions.iter().filter_map(Action::assignment).for_each(|it| sources[it.0].push(it.1));
        for user in block.actions.iter().map(|it| it.read_part(scope)).chain(block.exit.value()) {
            each_variable(user, &mut |it| users[it].push(user));
        }
    }
    let is_changed_inside = changed_inside(graph, scope);
    let is_steady = |value: &Expression| variables(value).into_iter().all(|it| !is_changed_inside[it]);
    let limit = if scope.has_devices { Effect::None } else { Effect::Reads };
    let value = |variable: usize| match (&sources[variable][..], &users[variable][..]) {
        _ if !scope.variables[variable].is_temporary || is_changed_inside[variable] => None,
        ([value], _) if !is_steady(value) => None,
        ([value], [_, ..]) if is_plain(value, scope.variables[variable].ty, scope) => Some((*value).clone()),
        ([value], [user]) => (scope.effect(value) <= limit
            && (scope.variable(user).is_some() || weight(user) + weight(value) <= MAX_WEIGHT)
            && can_take(user, variable, value, scope))
        .then(|| (*value).clone()),
        _ => None,
    };
    (0..count).map(value).collect()
}

/// Drops those that are still needed when something happens that can change their values.
fn drop_disturbed(values: &mut [Option<Expression>], graph: &Graph, scope: &Scope) {
    let liveness = Liveness::of(graph, scope);
    let (mut made_from, mut loads) =
        (vec![Vec::new(); values.len()], FixedBitSet::with_capacity(values.len()));
    for (variable, value) in values.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?))) {
        each_variable(value, &mut |it| made_from[it].push(variable));
        loads.set(variable, scope.effect(value) == Effect::Reads);
    }
    let mut disturbed = liveness.at_start(ENTRY).clone();
    for id in super::polling::blocks(graph, scope).ones() {
        disturbed.extend(liveness.at_start(id).intersection(&loads));
        let assigned = graph[id].actions.iter().filter_map(Action::assignment).map(|it| it.0);
        disturbed.extend(assigned.filter(|it| loads.contains(*it)));
    }
    let read_again = |live: &FixedBitSet, read: &Expression| {
        let is_again =
            |it: &usize| values[*it].as_ref().is_some_and(|value| scope.read_one_place(value, read));
        Vec::from_iter(live.intersection(&loads).filter(is_again))
    };
    for id in graph.order() {
        if graph[id].exit.value().is_some_and(|it| scope.effect(it) == Effect::Changes) {
            disturbed.extend(liveness.after_exit(graph, scope, id).intersection(&loads));
        }
        let mut live = liveness.before_exit(graph, scope, id);
        disturbed.extend(graph[id].exit.value().into_iter().flat_map(|it| read_again(&live, it)));
        for action in graph[id].actions.iter().rev() {
            if scope.effect(action.read_part(scope)) == Effect::Changes {
                disturbed.extend(live.intersection(&loads));
            }
            if let Some((variable, _)) = action.assignment() {
                disturbed.extend(made_from[variable].iter().copied().filter(|it| live.contains(*it)));
            }
            step_back(&mut live, action);
            disturbed.extend(action.assignment().into_iter().flat_map(|it| read_again(&live, it.1)));
        }
    }
    disturbed.ones().for_each(|it| values[it] = None);
}

/// Drops those that are made of another, and says whether there were any.
fn drop_dependent(values: &mut [Option<Expression>]) -> bool {
    let is_dependent = |value: &Expression| variables(value).into_iter().any(|it| values[it].is_some());
    let dependent =
        Vec::from_iter((0..values.len()).filter(|it| values[*it].as_ref().is_some_and(is_dependent)));
    dependent.iter().for_each(|it| values[*it] = None);
    !dependent.is_empty()
}

/// Moves `v2 = v1 + 1` down to the `v1 = v2` that is its first use, past what reads the old `v1`. The two can then be merged.
pub fn sink_to_copies(graph: &mut Graph, scope: &Scope) {
    const REACH: usize = 24;
    for id in graph.order() {
        let actions = &mut graph[id].actions;
        for index in (0..actions.len()).rev() {
            let is_movable = |it: &(usize, &Expression)| {
                scope.variables[it.0].is_temporary && scope.effect(it.1) == Effect::None
            };
            let Some((variable, value)) = actions[index].assignment().filter(is_movable) else { continue };
            let is_in_the_way = |it: &Action| {
                occurrences(&it.expression, variable) > 0
                    || it.assignment().is_some_and(|(other, _)| occurrences(value, other) > 0)
            };
            if let Some(passed) = actions[index + 1..].iter().take(REACH).position(is_in_the_way)
                && actions[index + 1 + passed]
                    .assignment()
                    .is_some_and(|it| scope.variable(it.1) == Some(variable))
            {
                actions[index..=index + passed].rotate_left(1);
            }
        }
    }
}

/// Moves the copies that a loop starts with past its test, if only one side of that needs them. It can then be a `while`.
pub fn sink_into_loops(graph: &mut Graph, scope: &Scope) {
    let (order, mut liveness) = (graph.order(), None);
    let mut is_head = vec![false; graph.blocks.len()];
    let mut is_passed = is_head.clone();
    for &id in &order {
        is_passed[id] = true;
        graph[id].exit.targets().into_iter().for_each(|to| is_head[to] |= is_passed[to]);
    }
    let mut moves = Vec::new();
    for id in order.into_iter().filter(|it| is_head[*it] && !graph[*it].actions.is_empty()) {
        let Exit::Branch(test, targets) = &graph[id].exit else { continue };
        let copied = |action: &Action| {
            let (variable, value) = action.assignment()?;
            let can_pass = scope.variables[variable].is_private
                && scope.variable(value).is_some_and(|it| scope.variables[it].is_private)
                && occurrences(test, variable) == 0;
            can_pass.then_some(variable)
        };
        let Some(copies) = graph[id].actions.iter().map(copied).collect::<Option<Vec<_>>>() else { continue };
        let mut assigns = false;
        test.visit(&mut |it| assigns |= matches!(it.kind, ExpressionKind::Assign(..)));
        let liveness = liveness.get_or_insert_with(|| Liveness::of(graph, scope));
        let needs = |side: &usize| copies.iter().any(|it| liveness.at_start(*side).contains(*it));
        if let ([side], false) = (&Vec::from_iter(targets.iter().copied().filter(needs))[..], assigns) {
            moves.push((id, *side));
        }
    }
    for &(head, side) in &moves {
        let actions = std::mem::take(&mut graph[head].actions);
        let between = graph.add(Block { actions, exit: Exit::Jump(side), ..Block::default() });
        graph[head].exit.redirect(side, between);
    }
    if !moves.is_empty() {
        graph.tidy(scope);
    }
}
