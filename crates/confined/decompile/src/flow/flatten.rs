//! From the core's statements to a graph.

use std::collections::{BTreeSet, HashMap};

use program::Address;
use program::nesting::with_stack;
use program::plan::{Plan, Rewrite};
use program::syntax::{
    Binary, Case, Expression, ExpressionKind, Intrinsic, Label, Statement, StatementKind, Unary,
};

use super::graph::{Action, Block, BlockId, ENTRY, Exit, Graph};

struct Builder<'p> {
    plan: &'p Plan,
    /// The calls after which the function does not go on.
    last_calls: BTreeSet<Address>,
    graph: Graph,
    current: BlockId,
    labels: HashMap<Label, BlockId>,
    /// An optimiser copies the function's end, so there every `return;` is this one block.
    end: BlockId,
}

#[derive(Clone, Copy, Default)]
struct Jumps {
    on_break: Option<BlockId>,
    on_continue: Option<BlockId>,
}

pub fn graph(body: Vec<Statement>, plan: &Plan) -> Graph {
    let last_calls = plan.rewrites.iter().filter(|it| it.1 == Rewrite::NoReturn).map(|it| it.0).collect();
    let mut graph = Graph { blocks: vec![Block::default()] };
    let end = graph.add(Block { exit: Exit::Return(None), ..Block::default() });
    let mut builder = Builder { plan, last_calls, graph, current: ENTRY, labels: HashMap::new(), end };
    builder.statements(body, Jumps::default());
    builder.graph
}

/// `float_conditions` wants a test for NaN beside the comparison that it belongs to.
fn is_kept_whole(condition: &Expression) -> bool {
    let (mut has_nan, mut has_sequence) = (false, false);
    condition.visit(&mut |it| {
        has_nan |= matches!(it.kind, ExpressionKind::Intrinsic(Intrinsic::IsNan, _));
        has_sequence |= matches!(it.kind, ExpressionKind::Sequence(_));
    });
    has_nan && !has_sequence
}

impl Builder<'_> {
    fn new_blocks<const N: usize>(&mut self) -> [BlockId; N] {
        [(); N].map(|()| self.graph.add(Block::default()))
    }

    /// Ends the current block, and goes on with another.
    fn leave(&mut self, exit: Exit, address: Option<Address>, next: BlockId) {
        let block = &mut self.graph[self.current];
        (block.exit, block.end, self.current) = (exit, address, next);
    }

    fn leave_for_good(&mut self, exit: Exit, address: Option<Address>) {
        let [unreached] = self.new_blocks();
        self.leave(exit, address, unreached);
    }

    fn label(&mut self, label: Label) -> BlockId {
        let graph = &mut self.graph;
        *self
            .labels
            .entry(label)
            .or_insert_with(|| graph.add(Block { start: Some(label.address), ..Block::default() }))
    }

    fn never_returns(&self, expression: &Expression) -> bool {
        match &expression.kind {
            ExpressionKind::Assign(_, _, value) => self.never_returns(value.uncast()),
            ExpressionKind::Intrinsic(Intrinsic::Trap, _) => true,
            // Its way to the handlers comes next.
            _ if expression.address.is_some_and(|site| self.plan.exceptions.throw_at(site).is_some()) => {
                false
            }
            ExpressionKind::Call(callee, _) => {
                expression.address.is_some_and(|site| self.last_calls.contains(&site))
                    || matches!(callee.kind, ExpressionKind::Global { address, .. } if self.plan.callee(address).is_some_and(|it| !it.returns))
            }
            _ => false,
        }
    }

    fn action(&mut self, expression: Expression, address: Option<Address>) {
        let is_last = self.never_returns(&expression);
        self.graph[self.current].actions.push(Action { address: address.or(expression.address), expression });
        if is_last {
            self.leave_for_good(Exit::Stop, None);
        }
    }

    /// Goes on with `next`.
    fn branch(
        &mut self,
        condition: Expression,
        address: Option<Address>,
        [then, otherwise]: [BlockId; 2],
        next: BlockId,
    ) {
        let is_split = matches!(condition.kind, ExpressionKind::Binary(Binary::And | Binary::Or, ..))
            && !is_kept_whole(&condition);
        with_stack(|| match condition.kind {
            ExpressionKind::Bool(holds) => {
                self.leave(Exit::Jump(if holds { then } else { otherwise }), address, next)
            }
            ExpressionKind::Unary(Unary::Not, inner) => self.branch(*inner, address, [otherwise, then], next),
            ExpressionKind::Binary(operator, left, right) if is_split => {
                let [second] = self.new_blocks();
                let first = if operator == Binary::And { [second, otherwise] } else { [then, second] };
                // Only the last part is at the statement's own branch.
                let own = left.address.or(address);
                self.branch(*left, own, first, second);
                self.branch(*right, address, [then, otherwise], next);
            }
            ExpressionKind::Sequence(mut parts) if !parts.is_empty() => {
                let last = parts.remove(parts.len() - 1);
                parts.into_iter().for_each(|it| self.action(it, None));
                self.branch(last, address, [then, otherwise], next);
            }
            _ => self.leave(Exit::Branch(condition, [then, otherwise]), address, next),
        });
    }

    fn statements(&mut self, statements: Vec<Statement>, jumps: Jumps) {
        statements.into_iter().for_each(|it| with_stack(|| self.statement(it, jumps)));
    }

    fn statement(&mut self, Statement { kind, address }: Statement, jumps: Jumps) {
        match kind {
            StatementKind::Expression(expression) => self.action(expression, address),
            StatementKind::Return(None) if !self.plan.frame.is_unoptimised => {
                self.graph[self.end].end = self.graph[self.end].end.max(address);
                self.leave_for_good(Exit::Jump(self.end), address);
            }
            StatementKind::Return(value) => self.leave_for_good(Exit::Return(value), address),
            StatementKind::If { condition, then, otherwise } => {
                let [first, second, end] = self.new_blocks();
                self.branch(condition, address, [first, second], first);
                self.statements(then, jumps);
                self.leave(Exit::Jump(end), None, second);
                self.statements(otherwise, jumps);
                self.leave(Exit::Jump(end), None, end);
            }
            StatementKind::While { condition, body } => {
                self.repeat([Some(condition), None], None, body, address)
            }
            StatementKind::DoWhile { body, condition } => {
                self.repeat([None, Some(condition)], None, body, address)
            }
            StatementKind::For { start, condition, step, body } => {
                start.into_iter().for_each(|it| self.action(*it, None));
                self.repeat([Some(condition), None], Some(*step), body, address);
            }
            StatementKind::Switch { value, cases } => self.switch(value, cases, address, jumps),
            StatementKind::Try { .. } => unreachable!("the core has no such statement"),
            StatementKind::Label(label) => {
                let block = self.label(label);
                self.leave(Exit::Jump(block), None, block);
            }
            StatementKind::Goto(label) => {
                let block = self.label(label);
                self.leave_for_good(Exit::Jump(block), address);
            }
            StatementKind::Break => {
                self.leave_for_good(jumps.on_break.map_or(Exit::Stop, Exit::Jump), address)
            }
            StatementKind::Continue => {
                self.leave_for_good(jumps.on_continue.map_or(Exit::Stop, Exit::Jump), address)
            }
        }
    }

    /// The tests are those before the body, and after it.
    fn repeat(
        &mut self,
        [first, last]: [Option<Expression>; 2],
        step: Option<Expression>,
        body: Vec<Statement>,
        address: Option<Address>,
    ) {
        let [head, inside, next, end] = self.new_blocks();
        let or_always =
            |test: Option<Expression>| test.unwrap_or(Expression::new(ExpressionKind::Bool(true), None));
        self.leave(Exit::Jump(head), None, head);
        self.branch(or_always(first), address, [inside, end], inside);
        self.statements(body, Jumps { on_break: Some(end), on_continue: Some(next) });
        self.leave(Exit::Jump(next), None, next);
        step.into_iter().for_each(|it| self.action(it, None));
        self.branch(or_always(last), address, [head, end], end);
    }

    fn switch(&mut self, value: Expression, cases: Vec<Case>, address: Option<Address>, jumps: Jumps) {
        let (head, [end, unreached]) = (self.current, self.new_blocks());
        let (mut labels, mut default) = (Vec::new(), end);
        self.current = unreached;
        for Case { values, body } in cases {
            let [start] = self.new_blocks();
            self.leave(Exit::Jump(start), None, start);
            default = if values.is_empty() { start } else { default };
            labels.extend(values.into_iter().map(|it| (it, start)));
            self.statements(body, Jumps { on_break: Some(end), ..jumps });
        }
        self.leave(Exit::Jump(end), None, end);
        (self.graph[head].exit, self.graph[head].end) = (Exit::Switch(value, labels, default), address);
    }
}
