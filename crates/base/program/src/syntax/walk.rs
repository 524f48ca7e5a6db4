//! Visits a tree's nodes, in the order in which they are printed.

use super::{Expression, ExpressionKind, Function, Statement, StatementKind};
use crate::Address;
use crate::nesting::with_stack;

/// Writes each walk twice: for reading, and for changing.
macro_rules! walks {
    ($each_operand:ident, $visit:ident, $each_part:ident, $each_expression:ident, $part:ident $(, $mutable:tt)?) => {
        /// What a statement is made of.
        pub enum $part<'p> {
            Expression(&'p $($mutable)? Expression),
            Block(&'p $($mutable)? Vec<Statement>),
        }

        impl Expression {
            pub fn $each_operand(&$($mutable)? self, each: &mut dyn FnMut(&$($mutable)? Self)) {
                use ExpressionKind::*;
                match &$($mutable)? self.kind {
                    Unary(_, operand) | Cast(_, operand) | Promotion(operand) | BitCast(_, operand) => each(operand),
                    Member { of, .. } | Bytes { of, .. } | Named(_, of) => each(of),
                    Binary(_, left, right) | Assign(_, left, right) | Index(left, right) => {
                        each(left);
                        each(right);
                    }
                    Conditional(condition, then, otherwise) => {
                        each(condition);
                        each(then);
                        each(otherwise);
                    }
                    Call(callee, arguments) => {
                        each(callee);
                        for argument in arguments {
                            each(argument);
                        }
                    }
                    Intrinsic(_, operands) | Sequence(operands) => {
                        for operand in operands {
                            each(operand);
                        }
                    }
                    Variable(_) | Global { .. } | Frame(_) | Register(_) | Integer(_) | Float { .. } | Character { .. }
                    | Text { .. } | Bool(_) | Null | Constant(_) | Slot(_) | ThreadLocal { .. } => {}
                }
            }

            /// Itself, and then all that is in it.
            pub fn $visit(&$($mutable)? self, each: &mut dyn FnMut(&$($mutable)? Self)) {
                each(self);
                self.$each_operand(&mut |operand| with_stack(|| operand.$visit(each)));
            }
        }

        impl Statement {
            pub fn $each_part(&$($mutable)? self, each: &mut dyn FnMut($part)) {
                use StatementKind::*;
                match &$($mutable)? self.kind {
                    Expression(value) | Return(Some(value)) => each($part::Expression(value)),
                    If { condition, then, otherwise } => {
                        each($part::Expression(condition));
                        each($part::Block(then));
                        each($part::Block(otherwise));
                    }
                    While { condition, body } => {
                        each($part::Expression(condition));
                        each($part::Block(body));
                    }
                    DoWhile { body, condition } => {
                        each($part::Block(body));
                        each($part::Expression(condition));
                    }
                    For { start, condition, step, body } => {
                        if let Some(start) = start {
                            each($part::Expression(start));
                        }
                        each($part::Expression(condition));
                        each($part::Expression(step));
                        each($part::Block(body));
                    }
                    Switch { value, cases } => {
                        each($part::Expression(value));
                        for super::Case { values, body } in cases {
                            for value in values {
                                each($part::Expression(value));
                            }
                            each($part::Block(body));
                        }
                    }
                    Try { body, handlers } => {
                        each($part::Block(body));
                        for super::Handler { body, .. } in handlers {
                            each($part::Block(body));
                        }
                    }
                    Return(None) | Label(_) | Goto(_) | Break | Continue => {}
                }
            }

            /// Every expression in it, at any depth.
            pub fn $each_expression(&$($mutable)? self, each: &mut dyn FnMut(&$($mutable)? Expression)) {
                self.$each_part(&mut |part| match part {
                    $part::Expression(expression) => expression.$visit(each),
                    $part::Block(block) => {
                        for statement in block {
                            with_stack(|| statement.$each_expression(each));
                        }
                    }
                });
            }
        }

        impl Function {
            pub fn $each_expression(&$($mutable)? self, each: &mut dyn FnMut(&$($mutable)? Expression)) {
                for statement in &$($mutable)? self.body {
                    statement.$each_expression(each);
                }
            }
        }
    };
}

walks!(each_operand, visit, each_part, each_expression, Part);
walks!(each_operand_mut, visit_mut, each_part_mut, each_expression_mut, PartMut, mut);

impl Expression {
    /// All that is in it, and then itself. So what `each` puts in an expression's place is not visited.
    pub fn rewrite(&mut self, each: &mut dyn FnMut(&mut Self)) {
        self.each_operand_mut(&mut |operand| with_stack(|| operand.rewrite(each)));
        each(self);
    }
}

impl Function {
    /// Each expression that is no part of another.
    pub fn each_whole_expression_mut(&mut self, each: &mut dyn FnMut(&mut Expression)) {
        self.each_block_mut(&mut |block| {
            for statement in block {
                statement.each_part_mut(&mut |part| {
                    if let PartMut::Expression(expression) = part {
                        each(expression);
                    }
                });
            }
        });
    }

    /// See [`Expression::rewrite`].
    pub fn rewrite(&mut self, each: &mut dyn FnMut(&mut Expression)) {
        self.each_whole_expression_mut(&mut |whole| whole.rewrite(each));
    }

    /// Each list of statements, after those inside it.
    pub fn each_block_mut(&mut self, each: &mut dyn FnMut(&mut Vec<Statement>)) {
        fn visit(block: &mut Vec<Statement>, each: &mut dyn FnMut(&mut Vec<Statement>)) {
            for statement in block.iter_mut() {
                statement.each_part_mut(&mut |part| {
                    if let PartMut::Block(inner) = part {
                        with_stack(|| visit(inner, each));
                    }
                });
            }
            each(block);
        }
        visit(&mut self.body, each);
    }
}

impl Statement {
    /// The addresses of the instructions that it shows, without those of the statements inside it. They are sorted.
    pub fn instructions(&self) -> Vec<Address> {
        let mut all = Vec::from_iter(self.address);
        self.each_part(&mut |part| {
            if let Part::Expression(expression) = part {
                expression.visit(&mut |it| all.extend(it.address));
            }
        });
        all.sort_unstable();
        all.dedup();
        all
    }
}
