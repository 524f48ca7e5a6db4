//! Gives a syntax tree its meaning. Types are worked out as a compiler would, from the declarations, so that a cast which
//! is missing from the text is missing here too.

mod calls;
mod expressions;
mod intrinsics;
mod repeats;

use std::collections::HashMap;

use program::nesting::with_stack;
use program::syntax::{
    Expression, ExpressionKind, Label, Statement, StatementKind, Typing, Unary, word_count,
};
use program::{Address, Span, Type};

use super::Case;
use super::code::{Code, Node, Reachable, Source, Step, Test};
use super::value::{self, Kind};
use crate::machine::Machine;
use crate::overlay::Layout;

/// How far below the frame those variables are that need an address and have none.
const SPARE_STACK: u64 = 0x40_0000;

/// A failure is the reason why something cannot be run.
type Lowered<T> = Result<T, String>;

struct Lowerer<'l, 'a> {
    machine: &'l mut Machine<'a>,
    layout: &'l Layout,
    case: &'l Case<'l>,
    typing: Typing<'l>,
    code: Code,
    /// The address of each variable that needs one.
    homes: Vec<Option<u64>>,
    /// The step at each target of a jump. Until the end, steps have indices into this.
    targets: Vec<usize>,
    labels: HashMap<Label, usize>,
}

/// The targets of `break` and `continue`.
type Exits = [Option<usize>; 2];

pub fn lower(machine: &mut Machine, layout: &Layout, case: &Case) -> Lowered<Code> {
    let typing = Typing { word: case.function.word, definitions: &case.plan.definitions };
    let code = Code { variables: case.variables.len(), ..Code::default() };
    let (homes, targets, labels) = Default::default();
    let mut lowerer = Lowerer { machine, layout, case, typing, code, homes, targets, labels };
    lowerer.place_variables();
    lowerer.heading()?;
    lowerer.block(&case.function.body, [None; 2]);
    let Lowerer { mut code, targets, .. } = lowerer;
    code.steps.push(Step::Return(None));
    for step in &mut code.steps {
        match step {
            Step::Branch(_, target, _) | Step::Jump(target) => *target = targets[*target],
            Step::Switch(.., cases, default) => {
                cases.iter_mut().map(|it| &mut it.1).chain([default]).for_each(|it| *it = targets[*it]);
            }
            Step::Do(_) | Step::Return(_) => {}
        }
    }
    if targets.contains(&usize::MAX) {
        Err("it jumps to a label that it does not have".into())
    } else {
        Ok(code)
    }
}

impl Lowerer<'_, '_> {
    fn on_stack(&self, offset: i64) -> u64 {
        self.layout.entry.wrapping_add_signed(offset)
    }

    /// Those in the frame are where the machine code has them, so that pointers to them are equal.
    fn place_variables(&mut self) {
        let (function, variables) = (self.case.function, self.case.variables);
        let mut needs_address = Vec::from_iter(variables.iter().map(|it| {
            self.kind(&it.ty).is_err()
                || matches!(it.ty.plain(), Type::Array(..))
                || word_count(&it.ty).is_some()
        }));
        let mut note =
            |index: u32| needs_address.get_mut(index as usize).into_iter().for_each(|it| *it = true);
        function.frame.iter().flat_map(|it| &it.members).for_each(|it| note(it.variable));
        function.each_expression(&mut |expression| {
            use ExpressionKind::{Bytes, Member, Variable};
            if let ExpressionKind::Unary(Unary::AddressOf, of)
            | Bytes { of, .. }
            | Member { of, through_pointer: false, .. } = &expression.kind
                && let Variable(index) = of.kind
            {
                note(index);
            }
        });
        let mut spare = self.layout.entry - SPARE_STACK.min(self.layout.stack.size() / 2);
        for (index, (variable, needs_address)) in variables.iter().zip(needs_address).enumerate() {
            let size = u64::from(self.typing.size(&variable.ty));
            let is_placed =
                function.frame.iter().flat_map(|it| &it.members).any(|it| it.variable as usize == index);
            let is_callers = |offset: &i32| *offset >= self.machine.arch.stack_bias();
            let offset = variable
                .id
                .stack_offset()
                .filter(|offset| is_placed || is_callers(offset) || variable.is_parameter);
            spare -= if needs_address && offset.is_none() {
                size.min(SPARE_STACK / 64).next_multiple_of(16) + 16
            } else {
                0
            };
            let home = needs_address.then(|| offset.map_or(spare, |it| self.on_stack(it.into())));
            self.homes.push(home);
            let span = home.map(|it| Span::new(Address(it), size));
            let is_whole = function.objects.iter().any(|it| it.variable == Some(index as u32));
            self.code
                .objects
                .extend(span.filter(|_| !is_whole).map(|span| Reachable { span, members: vec![span] }));
        }
        for object in &function.objects {
            let span = Span::new(Address(self.on_stack(object.start.into())), object.size.into());
            let members = self
                .code
                .objects
                .extract_if(.., |it| span.contains(it.span.start))
                .map(|it| it.span)
                .collect();
            self.code.objects.push(Reachable { span, members });
        }
        self.code.objects.sort_by_key(|it| it.span.start);
    }

    fn source(&mut self) -> Source {
        self.code.sources += 1;
        self.code.sources - 1
    }

    fn test(&mut self, is_order: bool) -> Test {
        self.code.tests.push(is_order);
        self.code.tests.len() as Test - 1
    }

    fn target(&mut self) -> usize {
        self.targets.push(usize::MAX);
        self.targets.len() - 1
    }

    fn arrive(&mut self, target: usize) {
        self.targets[target] = self.code.steps.len();
    }

    fn label(&mut self, label: Label) -> usize {
        let known = self.labels.get(&label).copied().unwrap_or_else(|| self.target());
        *self.labels.entry(label).or_insert(known)
    }

    fn effect(&mut self, expression: &Expression) {
        let node = self.value(expression).map_or_else(Node::Unknown, |it| it.node);
        self.code.steps.push(Step::Do(node));
    }

    fn unless(&mut self, condition: &Expression, target: usize, is_loop: bool) {
        let node = self.condition(condition).unwrap_or_else(Node::Unknown);
        self.code.steps.push(Step::Branch(node, target, is_loop));
    }

    fn block(&mut self, block: &[Statement], exits: Exits) {
        block.iter().for_each(|statement| with_stack(|| self.statement(statement, exits)));
    }

    fn repeat(&mut self, tests: [Option<&Expression>; 2], step: Option<&Expression>, body: &[Statement]) {
        let [start, next, end] = [(); 3].map(|()| self.target());
        self.arrive(start);
        tests[0].iter().for_each(|it| self.unless(it, end, true));
        self.block(body, [Some(end), Some(next)]);
        self.arrive(next);
        step.iter().for_each(|it| self.effect(it));
        tests[1].iter().for_each(|it| self.unless(it, end, true));
        self.code.steps.push(Step::Jump(start));
        self.arrive(end);
    }

    fn statement(&mut self, statement: &Statement, exits: Exits) {
        let step = match &statement.kind {
            StatementKind::Expression(expression) => return self.effect(expression),
            StatementKind::Return(value) => {
                let result = self.case.function.ty(self.case.function.result);
                let returned = |value| {
                    self.value(value).and_then(|it| self.converted(it, result)).unwrap_or_else(Node::Unknown)
                };
                Step::Return(value.as_ref().map(returned))
            }
            StatementKind::If { condition, then, otherwise } => {
                let [other, end] = [(); 2].map(|()| self.target());
                self.unless(condition, other, false);
                self.block(then, exits);
                self.code.steps.extend((!otherwise.is_empty()).then_some(Step::Jump(end)));
                self.arrive(other);
                self.block(otherwise, exits);
                return self.arrive(end);
            }
            // Nothing throws here, but a `goto` can lead into a handler.
            StatementKind::Try { body, handlers } => {
                let end = self.target();
                self.block(body, exits);
                for handler in handlers {
                    self.code.steps.push(Step::Jump(end));
                    self.block(&handler.body, exits);
                }
                return self.arrive(end);
            }
            StatementKind::While { condition, body } => {
                return self.repeat([Some(condition), None], None, body);
            }
            StatementKind::DoWhile { body, condition } => {
                return self.repeat([None, Some(condition)], None, body);
            }
            StatementKind::For { start, condition, step, body } => {
                start.iter().for_each(|it| self.effect(it));
                return self.repeat([Some(condition), None], Some(step), body);
            }
            StatementKind::Switch { value, cases } => {
                let (end, starts) = (self.target(), Vec::from_iter(cases.iter().map(|_| self.target())));
                let step = self
                    .switch(value, cases, &starts, end)
                    .unwrap_or_else(|why| Step::Do(Node::Unknown(why)));
                self.code.steps.push(step);
                for (case, start) in cases.iter().zip(starts) {
                    self.arrive(start);
                    self.block(&case.body, [Some(end), exits[1]]);
                }
                return self.arrive(end);
            }
            StatementKind::Label(label) => {
                let target = self.label(*label);
                return self.arrive(target);
            }
            StatementKind::Goto(label) => Step::Jump(self.label(*label)),
            kind => Step::Jump(
                exits[usize::from(*kind == StatementKind::Continue)].unwrap_or_else(|| self.target()),
            ),
        };
        self.code.steps.push(step);
    }

    fn switch(
        &mut self,
        value: &Expression,
        cases: &[program::syntax::Case],
        starts: &[usize],
        end: usize,
    ) -> Lowered<Step> {
        let value = self.value(value)?;
        let own = self.kind(&value.ty)?;
        let (kind, mut labels) = (own.common(Kind::INT), Vec::new());
        for (label, start) in
            cases.iter().zip(starts).flat_map(|(case, start)| case.values.iter().map(move |it| (it, *start)))
        {
            let label = self.value(label)?;
            let Node::Constant(bits) = label.node else { return Err("a case's label is no constant".into()) };
            labels.push((value::convert(self.kind(&label.ty)?, kind, bits.into())?.bits, start));
        }
        let first = self.code.tests.len() as Test;
        self.code.tests.extend(std::iter::repeat_n(false, labels.len() + 1));
        let default =
            cases.iter().zip(starts).find(|(case, _)| case.values.is_empty()).map_or(end, |it| *it.1);
        Ok(Step::Switch(expressions::convert(own, kind, value.node), kind, first, labels, default))
    }
}
