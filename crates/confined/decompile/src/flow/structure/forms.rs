//! Writes a loop as `while`, `do` or `for`, by where its body has the way out.

use program::syntax::{Binary, Expression, ExpressionKind, Statement, StatementKind};

use crate::flow::conditions::{negated, with_assignment};
use crate::flow::effects::{Scope, occurrences};
use crate::flow::graph::Action;

/// For `if (c) break;`, the condition under which the loop goes on.
fn staying(statement: &Statement) -> Option<Expression> {
    let StatementKind::If { condition, then, otherwise } = &statement.kind else { return None };
    let is_exit = matches!(then[..], [Statement { kind: StatementKind::Break, .. }]) && otherwise.is_empty();
    is_exit.then(|| negated(condition.clone()))
}

fn action(statement: &Statement) -> Option<Action> {
    let StatementKind::Expression(expression) = &statement.kind else { return None };
    Some(Action { expression: expression.clone(), address: statement.address })
}

/// The test that a body starts with, and how many statements that takes.
fn first_test(body: &[Statement], scope: &Scope) -> Option<(Expression, usize)> {
    match staying(body.first()?) {
        Some(test) => Some((test, 1)),
        None => Some((with_assignment(&action(&body[0])?, &staying(body.get(1)?)?, scope)?, 2)),
    }
}

/// `body` goes round until it breaks. If there are `steps`, they come after it and after each `continue`.
pub fn write_loop(
    mut body: Vec<Statement>,
    steps: &[Action],
    has_continue: bool,
    scope: &Scope,
    before: &mut Vec<Statement>,
) {
    let first = first_test(&body, scope);
    let last = body.last().filter(|_| !has_continue && steps.is_empty()).and_then(staying);
    // Where a loop could be either, a compiler has usually moved its test to the end.
    let is_last_better = first.as_ref().is_none_or(|(_, count)| scope.is_optimised && *count < body.len());
    if let Some(condition) = last.filter(|_| is_last_better) {
        let address = body.pop().and_then(|it| it.address);
        return before.push(Statement { kind: StatementKind::DoWhile { body, condition }, address });
    }
    let (condition, count) = first.unwrap_or((Expression::new(ExpressionKind::Bool(true), None), 0));
    let address = body.drain(..count).next_back().and_then(|it| it.address);

    // The variable that an action assigns, if the test reads it.
    let tested = |it: &Action| it.assignment().map(|it| it.0).filter(|it| occurrences(&condition, *it) > 0);
    let started = before.last().and_then(action).as_ref().and_then(tested);
    let mut steps = steps.to_vec();
    if let [.., earlier, last] = &body[..]
        && steps.is_empty()
        && !has_continue
        && !matches!(earlier.kind, StatementKind::Label(_))
        && let Some(step) = action(last).filter(|it| is_step(it, tested(it), started))
    {
        body.pop();
        steps.push(step);
    }
    let has_start = started.is_some() && steps.iter().any(|it| tested(it) == started);
    let mut steps = Vec::from_iter(steps.into_iter().map(|it| it.expression));
    let step = match steps.len() {
        0 => return before.push(Statement { kind: StatementKind::While { condition, body }, address }),
        1 => steps.remove(0),
        _ => Expression::new(ExpressionKind::Sequence(steps), None),
    };
    let start = before.pop_if(|_| has_start).as_ref().and_then(action).map(|it| Box::new(it.expression));
    before.push(Statement {
        kind: StatementKind::For { start, condition, step: Box::new(step), body },
        address,
    });
}

/// Whether it moves the tested variable on from its own value: by a sum, or in any way if that has just been set.
fn is_step(action: &Action, tested: Option<usize>, started: Option<usize>) -> bool {
    tested.zip(action.assignment()).is_some_and(|(variable, (_, value))| {
        occurrences(value, variable) > 0 && (started == tested || is_sum(value))
    })
}

fn is_sum(value: &Expression) -> bool {
    matches!(value.uncast().kind, ExpressionKind::Binary(Binary::Add, ..))
}
