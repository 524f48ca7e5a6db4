//! Follows each clause through the code that tells the clauses apart, and copies that code without its tests.

use std::collections::{BTreeMap, HashMap};

use program::exceptions::Arrival;
use program::nesting::with_stack;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, IntegerType, Intrinsic, TypeId, Unary};

use crate::flow::comparison::Comparison;
use crate::flow::effects::{Scope, each_variable, number};
use crate::flow::graph::{Action, Block, BlockId, Exit, Graph};
use crate::flow::liveness::Liveness;
use crate::work::Work;

/// After so many copies, only the code before a handler's first instruction is still copied.
const MAX_COPIES: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    Number(i128),
    Caught,
}

/// What has been assigned to variables, by assignments that are left out for now.
type Held = BTreeMap<usize, Value>;

struct Threader<'t> {
    graph: &'t mut Graph,
    scope: &'t Scope,
    liveness: Liveness,
    /// By block, whether it leads to the start of a handler with no further exception.
    is_early: Vec<bool>,
    /// By variable.
    escapes: Vec<bool>,
    copies: HashMap<(BlockId, Held, Option<u64>), BlockId>,
    pointer: TypeId,
}

fn intrinsic(action: &Action) -> Option<(&Intrinsic, &Expression)> {
    let whole = &action.expression;
    let value = if let ExpressionKind::Assign(None, _, value) = &whole.kind { value.uncast() } else { whole };
    if let ExpressionKind::Intrinsic(intrinsic, _) = &value.kind { Some((intrinsic, value)) } else { None }
}

pub fn run(graph: &mut Graph, scope: &Scope, work: &mut Work) {
    let mut throws = Vec::new();
    for id in graph.order() {
        let is_throw = |it: &Action| intrinsic(it).is_some_and(|it| *it.0 == Intrinsic::Thrown);
        let mut head = id;
        while let Some(position) = graph[head].actions.iter().position(is_throw) {
            let block = &mut graph[head];
            let (actions, thrown) = (block.actions.split_off(position + 1), block.actions.remove(position));
            let site = intrinsic(&thrown).and_then(|it| it.1.address);
            let rest = Block {
                start: None,
                actions,
                exit: std::mem::take(&mut block.exit),
                end: std::mem::replace(&mut block.end, site),
            };
            let rest = graph.add(rest);
            graph[head].exit = Exit::Throw(Vec::new(), rest);
            throws.push((head, rest, thrown.assignment().map(|it| it.0)));
            head = rest;
        }
    }
    let pointer = TypeId::of(&program::Type::Void.pointer(), &mut work.function.types);
    let escapes = escapes(graph, scope);
    let (liveness, is_early) = (Liveness::of(graph, scope), early_blocks(graph));
    let mut threader =
        Threader { graph, scope, liveness, is_early, escapes, copies: HashMap::new(), pointer };
    let exceptions = &work.plan.exceptions;
    let mut exits = Vec::new();
    for (head, rest, variable) in throws {
        let throw = threader.graph[head].end.and_then(|site| exceptions.throw_at(site));
        let taking = |number: i128| Held::from_iter(variable.map(|it| (it, Value::Number(number))));
        let mut handlers = Vec::new();
        for (number, &(clause, _)) in (1..).zip(throw.map_or(&[][..], |it| &it.clauses)) {
            let selector = match exceptions.clauses[clause as usize].arrival {
                Arrival::InRegisters(_, Some((_, selector))) => selector,
                _ => 0,
            };
            handlers.push((clause, threader.enter(rest, taking(number), Some(selector))));
        }
        let next = match throw.is_some_and(|it| it.always) {
            true => threader.graph.add(Block::default()),
            false => threader.enter(rest, taking(0), None),
        };
        exits.push((head, Exit::Throw(handlers, next)));
    }
    exits.into_iter().for_each(|(head, exit)| graph[head].exit = exit);
}

/// By variable, whether its address is taken.
fn escapes(graph: &Graph, scope: &Scope) -> Vec<bool> {
    let mut escapes = Vec::from_iter(scope.variables.iter().map(|it| it.is_member));
    for expression in graph.blocks.iter().flat_map(Block::expressions) {
        expression.visit(&mut |it| {
            if let ExpressionKind::Unary(Unary::AddressOf, place) = &it.kind {
                each_variable(place, &mut |it| escapes[it] = true);
            }
        });
    }
    escapes
}

fn early_blocks(graph: &Graph) -> Vec<bool> {
    let arrives = |it: &Action| matches!(intrinsic(it), Some((Intrinsic::Selector, _)));
    let mut is_early = Vec::from_iter(graph.blocks.iter().map(|it| it.actions.iter().any(arrives)));
    let (predecessors, mut pending) =
        (graph.predecessors(), Vec::from_iter((0..is_early.len()).filter(|it| is_early[*it])));
    while let Some(id) = pending.pop() {
        let before = predecessors[id].iter().filter(|it| !matches!(graph[**it].exit, Exit::Throw(..)));
        pending.extend(before.filter(|it| !std::mem::replace(&mut is_early[**it], true)));
    }
    is_early
}

impl Threader<'_> {
    /// A block that does what this one does, given the values. There is a selector unless nothing has been thrown.
    fn enter(&mut self, id: BlockId, mut held: Held, selector: Option<u64>) -> BlockId {
        held.retain(|variable, _| self.liveness.at_start(id).contains(*variable));
        let selector = selector.filter(|_| self.is_early[id]);
        let can_decide = held.values().any(|it| *it != Value::Caught) && self.copies.len() < MAX_COPIES;
        let is_copied = selector.is_some() || (can_decide && !matches!(self.graph[id].exit, Exit::Throw(..)));
        if held.is_empty() && !is_copied {
            return id;
        }
        let key = (id, held.clone(), selector);
        if let Some(copy) = self.copies.get(&key) {
            return *copy;
        }
        let copy = self.graph.add(Block::default());
        self.copies.insert(key, copy);
        self.graph[copy] = match is_copied {
            true => with_stack(|| self.copy(id, held, selector)),
            false => Block {
                actions: held.iter().map(|it| self.assignment(*it.0, *it.1)).collect(),
                exit: Exit::Jump(id),
                ..Block::default()
            },
        };
        copy
    }

    fn copy(&mut self, id: BlockId, mut held: Held, selector: Option<u64>) -> Block {
        let Block { start, actions: originals, mut exit, end } = self.graph[id].clone();
        let mut actions = Vec::new();
        for action in originals {
            let assignment = action.assignment().filter(|it| !self.escapes[it.0]);
            let mut is_derived = intrinsic(&action).is_some();
            each_variable(assignment.map_or(&action.expression, |it| it.1), &mut |it| {
                is_derived |= held.contains_key(&it)
            });
            match assignment
                .and_then(|(variable, value)| Some((variable, self.value(value, &held, selector)?)))
            {
                Some((variable, value)) if is_derived => _ = held.insert(variable, value),
                _ if matches!(
                    action.expression.kind,
                    ExpressionKind::Intrinsic(Intrinsic::Selector | Intrinsic::Caught, _)
                ) => {}
                _ => {
                    self.release(
                        action.assignment().map_or(&action.expression, |it| it.1),
                        &mut held,
                        &mut actions,
                    );
                    action.assignment().into_iter().for_each(|it| _ = held.remove(&it.0));
                    actions.push(with_selector(action, selector));
                }
            }
        }
        match (&exit, exit.value().and_then(|it| self.number(it, &held))) {
            (Exit::Branch(_, targets), Some(truth)) => exit = Exit::Jump(targets[usize::from(truth == 0)]),
            (Exit::Switch(_, cases, default), Some(value)) => {
                exit = Exit::Jump(
                    cases.iter().find(|it| number(it.0.uncast()) == Some(value)).map_or(*default, |it| it.1),
                );
            }
            _ => exit.value().into_iter().for_each(|it| self.release(it, &mut held, &mut actions)),
        }
        let targets = BTreeMap::from_iter(
            exit.targets().into_iter().map(|to| (to, self.enter(to, held.clone(), selector))),
        );
        exit.retarget(|to| targets[&to]);
        Block { start, actions, exit, end }
    }

    /// Makes the assignments that an expression needs.
    fn release(&self, user: &Expression, held: &mut Held, actions: &mut Vec<Action>) {
        each_variable(user, &mut |it| {
            actions.extend(held.remove(&it).map(|value| self.assignment(it, value)))
        });
    }

    fn assignment(&self, variable: usize, value: Value) -> Action {
        let ty = Some(self.scope.variables[variable].ty);
        let value = match value {
            Value::Number(number) => Expression::new(ExpressionKind::Integer(Integer::new(number)), ty),
            Value::Caught => {
                Expression::new(ExpressionKind::Intrinsic(Intrinsic::Caught, Vec::new()), Some(self.pointer))
            }
        };
        let place = Expression::new(ExpressionKind::Variable(variable as u32), ty);
        Action {
            expression: Expression::new(ExpressionKind::Assign(None, place.into(), value.into()), ty),
            address: None,
        }
    }

    fn value(&self, expression: &Expression, held: &Held, selector: Option<u64>) -> Option<Value> {
        match &self.scope.bare(expression).kind {
            ExpressionKind::Intrinsic(Intrinsic::Caught, _) => Some(Value::Caught),
            ExpressionKind::Intrinsic(Intrinsic::Selector, _) => selector.map(|it| Value::Number(it.into())),
            ExpressionKind::Variable(index) => held.get(&(*index as usize)).copied(),
            _ => self.number(expression, held).map(Value::Number),
        }
    }

    /// It has no sign.
    fn number(&self, expression: &Expression, held: &Held) -> Option<i128> {
        let wrap = |value: i128, size: u32, is_signed| {
            Some(
                IntegerType { size: u8::try_from(size).ok().filter(|it| (1..=8).contains(it))?, is_signed }
                    .wrap(value),
            )
        };
        let of = |operand: &Expression| with_stack(|| self.number(operand, held));
        if let Some(Comparison { operator, is_signed, size, left, right }) =
            Comparison::of(expression, self.scope)
        {
            let [a, b] =
                [wrap(of(left)?, size.into(), is_signed)?, wrap(of(right)?, size.into(), is_signed)?];
            let outcomes = [
                (Binary::Equal, a == b),
                (Binary::NotEqual, a != b),
                (Binary::Less, a < b),
                (Binary::LessEqual, a <= b),
            ];
            return outcomes.iter().find(|it| it.0 == operator).map(|it| it.1.into());
        }
        let value = match (&expression.kind, expression.code) {
            (ExpressionKind::Variable(index), _) => match held.get(&(*index as usize))? {
                Value::Number(number) => *number,
                Value::Caught => return None,
            },
            (ExpressionKind::Cast(_, inner), Some(Opcode::IntSExt)) => {
                wrap(of(inner)?, self.scope.size(inner)?, true)?
            }
            (
                ExpressionKind::Cast(_, inner),
                None | Some(Opcode::Cast | Opcode::IntZExt | Opcode::SubPiece),
            ) => of(inner)?,
            (ExpressionKind::Unary(Unary::Not, inner), _) => return Some((of(inner)? == 0).into()),
            (ExpressionKind::Binary(_, left, right), Some(Opcode::IntAdd)) => of(left)? + of(right)?,
            (ExpressionKind::Binary(_, left, right), Some(Opcode::IntSub)) => of(left)? - of(right)?,
            (ExpressionKind::Binary(_, left, right), Some(Opcode::IntAnd)) => of(left)? & of(right)?,
            _ => number(expression)?,
        };
        wrap(value, self.scope.size(expression)?, false)
    }
}

fn with_selector(mut action: Action, selector: Option<u64>) -> Action {
    action.expression.visit_mut(&mut |it| {
        if let (ExpressionKind::Intrinsic(Intrinsic::Selector, _), Some(number)) = (&it.kind, selector) {
            it.kind = ExpressionKind::Integer(Integer::new(number.into()));
        }
    });
    action
}
