//! Makes one assignment of a branch that only chooses a variable's value.
//!
//! ```text
//! if (a) v = b; else v = c;            v = a ? b : c;
//! if (a && b) v = 1; else v = 0;       v = a && b;
//! ```

use program::Type;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind};

use super::conditions::{negated, opposite, other};
use super::effects::{Effect, Scope, number, occurrences, weight};
use super::graph::{Action, BlockId, Exit, Graph};

/// In nodes.
const MAX_WEIGHT: usize = 32;

struct Choice {
    condition: Expression,
    /// If it holds, and if it does not.
    arms: [Action; 2],
    /// The head's last action is one of those.
    takes_from_head: bool,
    next: BlockId,
}

pub fn make_truths(graph: &mut Graph, scope: &Scope) {
    make_each(graph, scope, true);
}

pub fn make(graph: &mut Graph, scope: &Scope) -> bool {
    make_each(graph, scope, false)
}

fn make_each(graph: &mut Graph, scope: &Scope, only_truths: bool) -> bool {
    let (predecessors, mut has_made) = (graph.predecessors(), false);
    for head in graph.order().into_iter().rev() {
        let Some(choice) = find(graph, head, &predecessors, scope) else { continue };
        let Some(value) =
            truth(&choice, scope).or_else(|| conditional(&choice, scope).filter(|_| !only_truths))
        else {
            continue;
        };
        let Choice { arms: [mut action, _], takes_from_head, next, .. } = choice;
        if let ExpressionKind::Assign(_, _, old) = &mut action.expression.kind {
            **old = Expression { address: graph[head].end, ..value };
        }
        let block = &mut graph[head];
        block.actions.truncate(block.actions.len() - usize::from(takes_from_head));
        block.actions.push(action);
        (block.exit, block.end, has_made) = (Exit::Jump(next), None, true);
    }
    has_made
}

fn find(graph: &Graph, head: BlockId, predecessors: &[Vec<BlockId>], scope: &Scope) -> Option<Choice> {
    let Exit::Branch(condition, targets) = &graph[head].exit else { return None };
    let arm = |id: BlockId| match (&graph[id].actions[..], &graph[id].exit) {
        ([only], Exit::Jump(next)) if predecessors[id].len() == 1 => Some((only, only.assignment()?, *next)),
        _ => None,
    };
    if let [Some((then, (variable, _), next)), Some((otherwise, (second, _), same))] = targets.map(arm)
        && (variable, next) == (second, same)
    {
        let arms = [then.clone(), otherwise.clone()];
        return Some(Choice { condition: condition.clone(), arms, takes_from_head: false, next });
    }
    // `v = c; if (a) v = b;` is the same, if nothing in between looks at `v`.
    let before = graph[head].actions.last()?;
    let (variable, first) = before.assignment()?;
    let (position, (after, (second, value), next)) = (0..2).find_map(|it| Some((it, arm(targets[it])?)))?;
    let is_same = (variable, next) == (second, other(*targets, targets[position]))
        && scope.variables[variable].is_private
        && scope.effect(first) == Effect::None
        && occurrences(condition, variable) + occurrences(value, variable) == 0;
    let arms = if position == 0 { [after, before] } else { [before, after] };
    is_same.then(|| Choice {
        condition: condition.clone(),
        arms: arms.map(Action::clone),
        takes_from_head: true,
        next,
    })
}

fn values(choice: &Choice) -> Option<(usize, [&Expression; 2])> {
    let [(variable, then), (_, otherwise)] = [choice.arms[0].assignment()?, choice.arms[1].assignment()?];
    Some((variable, [then, otherwise]))
}

/// A compiler needs no branch for the truth of one comparison, so there the source had the branch.
fn truth(choice: &Choice, scope: &Scope) -> Option<Expression> {
    let (variable, values) = values(choice)?;
    let is_joined = matches!(choice.condition.kind, ExpressionKind::Binary(Binary::And | Binary::Or, ..));
    let is_truth = |it: &Expression| matches!(scope.bare(it).kind, ExpressionKind::Binary(operator, ..) if opposite(operator).is_some());
    let condition = match values.map(|it| number(scope.bare(it))) {
        [Some(1), Some(0)] if is_joined => choice.condition.clone(),
        [Some(0), Some(1)] if is_joined => negated(choice.condition.clone()),
        // Clang computes `a && b` so, even to branch on it.
        [None, Some(0)] if is_truth(values[0]) => {
            choice.condition.clone().binary(Binary::And, scope.bare(values[0]).clone(), choice.condition.ty)
        }
        [Some(0), None] if is_truth(values[1]) => negated(choice.condition.clone()).binary(
            Binary::And,
            scope.bare(values[1]).clone(),
            choice.condition.ty,
        ),
        [Some(1), None] if is_truth(values[1]) => {
            choice.condition.clone().binary(Binary::Or, scope.bare(values[1]).clone(), choice.condition.ty)
        }
        [None, Some(1)] if is_truth(values[0]) => negated(choice.condition.clone()).binary(
            Binary::Or,
            scope.bare(values[0]).clone(),
            choice.condition.ty,
        ),
        _ => return None,
    };
    let ty = scope.variables[variable].ty;
    if scope.ty(Some(ty)) == Some(&Type::Bool) {
        return Some(condition);
    }
    let is_integer =
        !matches!(scope.ty(Some(ty))?, Type::Pointer(_) | Type::Float(_) | Type::Record(_) | Type::Array(..));
    is_integer.then(|| Expression { code: Some(Opcode::IntZExt), ..condition.cast(ty) })
}

fn conditional(choice: &Choice, scope: &Scope) -> Option<Expression> {
    let (variable, [then, otherwise]) = values(choice)?;
    let ty = Some(scope.variables[variable].ty);
    let is_plain = |value: &Expression| {
        let mut is_plain = scope.effect(value) < Effect::Changes || !scope.is_optimised;
        value.visit(&mut |it| is_plain &= !matches!(it.kind, ExpressionKind::Conditional(..)));
        is_plain
    };
    let is_readable = scope.variables[variable].is_temporary
        && scope.sizes[scope.variables[variable].ty.0 as usize].is_power_of_two()
        && [then, otherwise].into_iter().all(is_plain)
        && [&choice.condition, then, otherwise].map(weight).iter().sum::<usize>() <= MAX_WEIGHT;
    let [condition, then, otherwise] = [&choice.condition, then, otherwise].map(|it| Box::new(it.clone()));
    is_readable.then(|| Expression::new(ExpressionKind::Conditional(condition, then, otherwise), ty))
}
