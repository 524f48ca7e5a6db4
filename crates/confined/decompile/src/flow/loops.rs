//! Moves a loop's test back to its head. A compiler tests once before the loop, and then at the end of each round.
//!
//! ```text
//! if (n > 0) {                      for (i = 0; i < n; i++) {
//!   i = 0;                            ...
//!   do { ...; i++; }                }
//!   while (i != n);
//! }
//! ```
//!
//! That is right if the last test, with the values that the loop starts from, is just the first.

use std::collections::BTreeSet;

use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, IntegerType};

use super::cascades::unbiased;
use super::comparison::{Comparison, are_one_test};
use super::conditions::{other, towards};
use super::effects::{Effect, Scope, each_variable, number, occurrences};
use super::graph::{Action, Block, BlockId, ENTRY, Exit, Graph};
use super::liveness::Liveness;

struct Rotated {
    head: BlockId,
    /// The one block that leads into the loop, and the one that leads back to its head.
    before: BlockId,
    latch: BlockId,
    after: BlockId,
    /// It holds if the loop goes round again.
    test: Expression,
}

pub fn test_at_head(graph: &mut Graph, scope: &Scope) {
    let (order, predecessors, liveness) = (graph.order(), graph.predecessors(), Liveness::of(graph, scope));
    // What is known of these blocks is out of date.
    let mut changed = BTreeSet::new();
    for head in order.into_iter().rev() {
        // Predecessors are in order, so the latch is the second.
        let [before, latch] = predecessors[head][..] else { continue };
        let Exit::Branch(test, targets) = &graph[latch].exit else { continue };
        let (after, test) =
            (other(*targets, head), with_copies(&graph[latch].actions, towards(test, *targets, head), scope));
        let guard = match (&graph[before].exit, &predecessors[before][..]) {
            (Exit::Jump(_), &[only]) => only,
            _ => before,
        };
        let rotated = Rotated { head, before, latch, after, test };
        if after == head || [before, latch, guard].iter().any(|it| changed.contains(it)) {
            continue;
        }
        let Some(body) = rotated.body(&predecessors) else { continue };
        let guarded = rotated.behind_guard(graph, guard, &body, &liveness, scope);
        let from = if guarded.is_some() { guard } else { before };
        let Some(test) = guarded.or_else(|| rotated.with_fixed_start(graph, &body, scope)) else { continue };
        let end = graph[latch].end;
        let new_head = graph.add(Block { exit: Exit::Branch(test, [head, after]), end, ..Block::default() });
        if from != before {
            let starts = std::mem::take(&mut graph[before].actions);
            graph[from].actions.extend(starts);
        }
        for id in [from, latch] {
            graph[id].exit = Exit::Jump(new_head);
        }
        changed.extend([from, before, latch]);
    }
}

impl Rotated {
    /// Its blocks, if it is a loop that is entered only at its head, and that the latch leaves.
    fn body(&self, predecessors: &[Vec<BlockId>]) -> Option<BTreeSet<BlockId>> {
        let (mut body, mut pending) = (BTreeSet::from([self.head]), vec![self.latch]);
        while let Some(id) = pending.pop() {
            if [self.before, self.after, ENTRY].contains(&id) {
                return None;
            }
            if body.insert(id) {
                pending.extend(&predecessors[id]);
            }
        }
        Some(body)
    }

    /// The test for the head, if the guard is that test's first round.
    fn behind_guard(
        &self,
        graph: &Graph,
        guard: BlockId,
        body: &BTreeSet<BlockId>,
        liveness: &Liveness,
        scope: &Scope,
    ) -> Option<Expression> {
        let Exit::Branch(first, targets) = &graph[guard].exit else { return None };
        let (inward, starts) = if guard == self.before {
            (self.head, &[][..])
        } else {
            (self.before, &graph[self.before].actions[..])
        };
        // They are going to be done even if the loop is not entered.
        let is_harmless = |it: &Action| {
            it.assignment().is_some_and(|(variable, value)| {
                scope.variables[variable].is_private && scope.effect(value) == Effect::None
            })
        };
        let can_change = [first, &self.test].into_iter().any(|it| scope.effect(it) == Effect::Changes);
        if can_change
            || !starts.iter().all(is_harmless)
            || !self.is_left_alike(graph, other(*targets, inward), starts, liveness, scope)
        {
            return None;
        }
        let first = towards(first, *targets, inward);
        let earlier = |it: Expression| with_values(&graph[guard].actions, it, scope);
        let is_first = |test: &Expression| {
            with_values(starts, test.clone(), scope).is_some_and(|test| {
                are_one_test(&test, &first, scope)
                    || earlier(test)
                        .zip(earlier(first.clone()))
                        .is_some_and(|(a, b)| are_one_test(&a, &b, scope))
            })
        };
        let bounded = [Opcode::IntSLess, Opcode::IntLess].map(|code| self.as_bound(graph, body, code, scope));
        bounded.into_iter().flatten().chain([self.test.clone()]).find(is_first)
    }

    /// Whether skipping the loop to `skipped` does the same as setting its starting values and leaving it at once.
    fn is_left_alike(
        &self,
        graph: &Graph,
        skipped: BlockId,
        starts: &[Action],
        liveness: &Liveness,
        scope: &Scope,
    ) -> bool {
        let started = |value: &Expression| with_values(starts, value.clone(), scope);
        let (own, after) = (&graph[skipped], &graph[self.after]);
        if let (Exit::Return(Some(a)), Exit::Return(Some(b)), [], []) =
            (&own.exit, &after.exit, &own.actions[..], &after.actions[..])
        {
            return scope.effect(a) == Effect::None && started(b).is_some_and(|b| scope.are_alike(a, &b));
        }
        let others = match own.exit {
            _ if skipped == self.after => &[][..],
            Exit::Jump(next) if next == self.after => &own.actions[..],
            _ => return false,
        };
        let is_alike = |action: &Action| {
            let (Some((variable, _)), ExpressionKind::Assign(_, place, _)) =
                (action.assignment(), &action.expression.kind)
            else {
                return false;
            };
            let values = started(place).zip(with_values(others, (**place).clone(), scope));
            values.is_some_and(|(a, b)| {
                scope.are_alike(&a, &b) || !liveness.at_start[self.after].contains(variable)
            })
        };
        let is_plain = |it: &Action| {
            it.assignment().is_some_and(|(variable, value)| {
                scope.variables[variable].is_private && scope.effect(value) == Effect::None
            })
        };
        others.iter().all(is_plain) && starts.iter().chain(others).all(is_alike)
    }

    /// `i < n` for `i != n`, if `i` goes up by one in each round and `n` stays. They agree once `i` has started below `n`.
    /// Likewise if it goes down.
    fn as_bound(
        &self,
        graph: &Graph,
        body: &BTreeSet<BlockId>,
        code: Opcode,
        scope: &Scope,
    ) -> Option<Expression> {
        let ExpressionKind::Binary(Binary::NotEqual, left, right) = &self.test.kind else { return None };
        let assignments = |blocks: &mut dyn Iterator<Item = BlockId>, variable: usize| {
            Vec::from_iter(
                blocks
                    .flat_map(|id| &graph[id].actions)
                    .filter_map(|it| it.assignment())
                    .filter(|it| it.0 == variable)
                    .map(|it| it.1),
            )
        };
        // What it adds in each round.
        let step = |counter: &Expression| {
            let variable = scope.variable(counter).filter(|it| scope.variables[*it].is_private)?;
            let ([step], [_]) = (
                &assignments(&mut [self.latch].into_iter(), variable)[..],
                &assignments(&mut body.iter().copied(), variable)[..],
            ) else {
                return None;
            };
            let (old, step, size) =
                unbiased(step, scope).filter(|it| Some(it.2.into()) == scope.size(counter))?;
            (scope.variable(old) == Some(variable))
                .then_some(IntegerType { size, is_signed: true }.wrap(step))
        };
        let stays = |bound: &Expression| {
            let mut stays = scope.effect(bound) == Effect::None;
            each_variable(bound, &mut |it| stays &= assignments(&mut body.iter().copied(), it).is_empty());
            stays
        };
        let (counter, bound) =
            [(left, right), (right, left)].into_iter().find(|it| step(it.0).is_some() && stays(it.1))?;
        let operator = match step(counter)? {
            1 => Binary::Less,
            -1 => Binary::Greater,
            _ => return None,
        };
        let kind = ExpressionKind::Binary(operator, counter.clone(), bound.clone());
        (self.test.code != Some(Opcode::FloatNotEqual)).then(|| Expression {
            kind,
            code: Some(code),
            ..self.test.clone()
        })
    }

    /// The test for the head, if constants make it hold at the start. A compiler then leaves the guard out.
    fn with_fixed_start(&self, graph: &Graph, body: &BTreeSet<BlockId>, scope: &Scope) -> Option<Expression> {
        let Exit::Jump(_) = graph[self.before].exit else { return None };
        let holds = |test: &Expression| {
            let Some(test) = with_values(&graph[self.before].actions, test.clone(), scope) else {
                return false;
            };
            let Some(Comparison { operator, is_signed, size, left, right }) = Comparison::of(&test, scope)
            else {
                return false;
            };
            let value = |it: &Expression| Some(IntegerType { size, is_signed }.wrap(number(scope.bare(it))?));
            value(left).zip(value(right)).is_some_and(|(a, b)| match operator {
                Binary::NotEqual => a != b,
                Binary::Less => a < b,
                Binary::LessEqual => a <= b,
                _ => false,
            })
        };
        let is_signed = matches!(&self.test.kind, ExpressionKind::Binary(_, left, _) if matches!(scope.ty(left.ty), Some(program::Type::Signed(_))));
        let code = if is_signed { Opcode::IntSLess } else { Opcode::IntLess };
        self.as_bound(graph, body, code, scope).into_iter().chain([self.test.clone()]).find(holds)
    }
}

/// The test in terms of the variables that the last actions copy its values to. Those are what the next round starts from.
fn with_copies(actions: &[Action], mut test: Expression, scope: &Scope) -> Expression {
    let Some(last) = actions.last() else { return test };
    if let (Some((copy, value)), ExpressionKind::Assign(_, place, _)) =
        (last.assignment(), &last.expression.kind)
        && let Some(original) = scope.variable(value)
        && [copy, original].iter().all(|it| scope.variables[*it].is_private)
        && scope.effect(&test) < Effect::Changes
    {
        scope.substitute(&mut test, original, place);
    }
    test
}

/// The expression as it would be written before these actions, if their values can be put in.
fn with_values(actions: &[Action], mut expression: Expression, scope: &Scope) -> Option<Expression> {
    const MAX_WEIGHT: usize = 64;
    for action in actions.iter().rev() {
        match action.assignment().filter(|it| scope.variables[it.0].is_private) {
            Some((variable, value)) if occurrences(&expression, variable) > 0 => {
                (scope.effect(value) < Effect::Changes && super::effects::weight(&expression) < MAX_WEIGHT)
                    .then_some(())?;
                scope.substitute(&mut expression, variable, value);
            }
            Some((_, value)) if scope.effect(value) < Effect::Changes => {}
            _ if scope.effect(&expression) == Effect::None => {}
            _ => return None,
        }
    }
    Some(expression)
}
