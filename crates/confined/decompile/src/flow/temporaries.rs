//! Folds a value that is used once, by the very next statement, into that statement. Drops one that is never used.
//!
//! ```text
//! v1 = strcmp(a1, "-");        if (strcmp(a1, "-") == 0)
//! if (v1 == 0)
//! ```

use program::syntax::{Expression, ExpressionKind, Intrinsic, Unary};

use super::effects::{Effect, Scope, each_variable, occurrences, weight};
use super::graph::{Action, Graph};
use super::liveness::{Liveness, step_back};

/// A statement with more nodes than this no longer fits a line or two.
pub const MAX_WEIGHT: usize = 36;

pub fn fold(graph: &mut Graph, scope: &Scope) {
    let liveness = Liveness::of(graph, scope);
    for id in graph.order() {
        let after_exit = liveness.after_exit(graph, scope, id);
        let mut live = liveness.before_exit(graph, scope, id);
        // Each action that is needed, last first, with the variables whose values it is the last to read.
        let mut needed = Vec::new();
        for action in std::mem::take(&mut graph[id].actions).into_iter().rev() {
            let assigned = action.assignment();
            let is_dead = assigned.is_some_and(|(variable, value)| {
                scope.variables[variable].is_temporary
                    && !live.contains(variable)
                    && scope.effect(value) == Effect::None
            });
            if is_dead {
                continue;
            }
            let is_unused = assigned.is_some_and(|(variable, value)| {
                scope.variables[variable].is_temporary
                    && !live.contains(variable)
                    && matches!(value.kind, ExpressionKind::Call(..))
            });
            let action = match assigned.filter(|_| is_unused) {
                Some((_, call)) => {
                    Action { expression: Expression { ty: None, ..call.clone() }, address: action.address }
                }
                None => action,
            };
            let assigned = action.assignment();
            let mut last_read = Vec::new();
            let is_ended = |it: usize| !live.contains(it) || assigned.is_some_and(|own| own.0 == it);
            each_variable(&action.expression, &mut |it| last_read.extend(is_ended(it).then_some(it)));
            step_back(&mut live, &action);
            needed.push((action, last_read));
        }

        let mut kept = Vec::new();
        for (mut action, mut last_read) in needed.into_iter().rev() {
            let is_whole = action.assignment().is_some_and(|it| scope.variables[it.0].is_private);
            let user = match &mut action.expression.kind {
                ExpressionKind::Assign(_, _, value) if is_whole => value,
                _ => &mut action.expression,
            };
            absorb(user, &mut last_read, &mut kept, scope);
            kept.push((action, last_read));
        }
        if let Some(value) = graph[id].exit.value_mut() {
            let mut last_read = Vec::new();
            each_variable(value, &mut |it| last_read.extend((!after_exit.contains(it)).then_some(it)));
            absorb(value, &mut last_read, &mut kept, scope);
        }
        graph[id].actions = kept.into_iter().map(|it| it.0).collect();
    }
}

/// Takes as many of the actions before `user` into it as it can.
fn absorb(
    user: &mut Expression,
    last_read: &mut Vec<usize>,
    before: &mut Vec<(Action, Vec<usize>)>,
    scope: &Scope,
) {
    while let Some((action, ended)) = before.last()
        && let Some((variable, value)) = action.assignment()
        && scope.variables[variable].is_temporary
        && last_read.contains(&variable)
        && (scope.variable(user) == Some(variable) || weight(user) + weight(value) <= MAX_WEIGHT)
        && can_take(user, variable, value, scope)
    {
        scope.substitute(user, variable, value);
        last_read.extend(ended);
        before.pop();
    }
}

/// Whether `user` can compute the value itself, where it reads the variable.
pub fn can_take(user: &Expression, variable: usize, value: &Expression, scope: &Scope) -> bool {
    let (mut assignments, mut is_base) = (0, false);
    user.visit(&mut |it| match &it.kind {
        ExpressionKind::Assign(..) => assignments += 1,
        ExpressionKind::Unary(Unary::Dereference, base)
        | ExpressionKind::Index(base, _)
        | ExpressionKind::Member { of: base, .. }
        | ExpressionKind::Call(base, _) => {
            is_base |= base.kind == ExpressionKind::Variable(variable as u32);
        }
        _ => {}
    });
    let is_statement = matches!(value.uncast().kind, ExpressionKind::Intrinsic(Intrinsic::Other(_), _));
    let effect = scope.effect(value);
    let read = if let ExpressionKind::Assign(None, _, source) = &user.kind { source } else { user };
    occurrences(user, variable) == 1
        && assignments == usize::from(matches!(user.kind, ExpressionKind::Assign(..)))
        // What a callee's result points to is in the variable's type, and may not be in the callee's.
        && !(is_base && effect == Effect::Changes)
        && !is_statement
        && !(effect == Effect::Reads && scope.read_one_place(value, read))
        && scope.can_move_into(user, variable, effect)
}
