//! Joins branches that share a target with `&&` and `||`, and turns conditions round.

use program::nesting::with_stack;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Unary};

use super::effects::{Scope, weight};
use super::graph::{Action, BlockId, Exit, Graph};
use super::temporaries::can_take;

/// In nodes. A longer condition reads better as several statements.
const MAX_WEIGHT: usize = 200;
/// How many assignments may go into a condition, before a comma.
pub const MAX_ACTIONS: usize = 3;

pub fn negated(mut condition: Expression) -> Expression {
    // A NaN is neither less than a number nor at least that number.
    let is_float = matches!(condition.code, Some(Opcode::FloatLess | Opcode::FloatLessEqual));
    match &mut condition.kind {
        ExpressionKind::Unary(Unary::Not, inner) => return inner.take(),
        ExpressionKind::Bool(value) => *value = !*value,
        ExpressionKind::Sequence(parts) if !parts.is_empty() => {
            let last = parts.remove(parts.len() - 1);
            parts.push(negated(last));
        }
        ExpressionKind::Binary(operator, left, right)
            if !is_float && let Some(other) = opposite(*operator) =>
        {
            *operator = other;
            if matches!(other, Binary::And | Binary::Or) {
                (**left, **right) = with_stack(|| (negated(left.take()), negated(right.take())));
            }
        }
        _ => {
            let ty = condition.ty;
            return condition.unary(Unary::Not, ty);
        }
    }
    condition
}

/// There is one for each operator that gives a truth value.
pub fn opposite(operator: Binary) -> Option<Binary> {
    use Binary::{And, Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual, Or};
    let pairs = [(Equal, NotEqual), (Less, GreaterEqual), (LessEqual, Greater), (And, Or)];
    pairs.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).find(|it| it.0 == operator).map(|it| it.1)
}

/// The condition under which a branch goes to this one of its targets.
pub fn towards(condition: &Expression, targets: [BlockId; 2], wanted: BlockId) -> Expression {
    if targets[0] == wanted { condition.clone() } else { negated(condition.clone()) }
}

pub fn other(targets: [BlockId; 2], one: BlockId) -> BlockId {
    targets[usize::from(targets[0] == one)]
}

/// `(v = f()) != 0` for `v = f(); v != 0`, if that means the same.
pub fn with_assignment(action: &Action, condition: &Expression, scope: &Scope) -> Option<Expression> {
    let (variable, value) = action.assignment()?;
    (scope.variables[variable].is_private && can_take(condition, variable, value, scope)).then(|| {
        let mut condition = condition.clone();
        scope.substitute(&mut condition, variable, &action.expression);
        condition
    })
}

/// One expression that does the actions and then has the condition's value.
pub fn after_actions(actions: &[Action], condition: Expression, scope: &Scope) -> Expression {
    let embedded = actions.last().and_then(|last| with_assignment(last, &condition, scope));
    let apart = &actions[..actions.len() - usize::from(embedded.is_some())];
    let (ty, last) = (condition.ty, embedded.unwrap_or(condition));
    if apart.is_empty() {
        return last;
    }
    Expression::new(
        ExpressionKind::Sequence(apart.iter().map(|it| it.expression.clone()).chain([last]).collect()),
        ty,
    )
}

/// A second branch that does something first is joined only if `is_worth_it` says so of the shared target.
pub fn join(graph: &mut Graph, scope: &Scope, is_worth_it: &dyn Fn(BlockId) -> bool) -> bool {
    let mut arrivals = Vec::from_iter(graph.predecessors().iter().map(Vec::len));
    let mut has_joined = false;
    // Later branches come first, so that `a && (b || c)` has its second operand whole.
    for first in graph.order().into_iter().rev() {
        while let Some((exit, second, shared)) = joined(graph, first, &arrivals, scope, is_worth_it) {
            (graph[first].exit, graph[first].end) = (exit, graph[second].end);
            arrivals[shared] -= 1;
            has_joined = true;
        }
    }
    has_joined
}

/// The first block's new exit, the block that it has taken in, and the target that they shared.
fn joined(
    graph: &Graph,
    first: BlockId,
    arrivals: &[usize],
    scope: &Scope,
    is_worth_it: &dyn Fn(BlockId) -> bool,
) -> Option<(Exit, BlockId, BlockId)> {
    let Exit::Branch(left, outer) = &graph[first].exit else { return None };
    outer.iter().find_map(|&second| {
        let (Exit::Branch(right, inner), shared) = (&graph[second].exit, other(*outer, second)) else {
            return None;
        };
        let actions = &graph[second].actions;
        let is_possible = arrivals[second] == 1
            && ![first, shared].contains(&second)
            && inner.contains(&shared)
            && inner[0] != inner[1]
            && (actions.is_empty() || (actions.len() <= MAX_ACTIONS && is_worth_it(shared)))
            && weight(left) + graph[second].expressions().map(weight).sum::<usize>() <= MAX_WEIGHT;
        is_possible.then(|| {
            let both = other(*inner, shared);
            let right = after_actions(actions, towards(right, *inner, both), scope);
            let condition = towards(left, *outer, second).binary(Binary::And, right, left.ty);
            (Exit::Branch(condition, [both, shared]), second, shared)
        })
    })
}
