//! Gives each integer variable the sign that most of its uses ask for. The core gives it that of its first source.
//!
//! Each operation still says itself how it takes its operands, so this changes only where casts are needed.

use program::nesting::with_stack;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Function, Typing};
use program::{Prototype, Type};

use crate::work::Work;

struct Poll<'p> {
    function: &'p Function,
    typing: Typing<'p>,
    /// By variable: those for a sign, less those against.
    votes: Vec<i32>,
}

pub fn run(work: &mut Work) {
    let uses = work.uses();
    let mut poll = Poll { function: &work.function, typing: work.typing(), votes: vec![0; uses.len()] };
    work.function.each_expression(&mut |it| poll.count(it));
    let own = work.plan.callee(work.plan.entry);
    let is_declared = own.is_some_and(|it| matches!(it.prototype, Prototype::Declared { .. }));
    for (index, votes) in poll.votes.into_iter().enumerate() {
        let variable = &work.variables[index];
        let size = match variable.ty {
            Type::Signed(size @ 2..) | Type::Unsigned(size @ 2..) => size,
            Type::Unknown(size @ (2 | 4 | 8)) => size as u8,
            _ => continue,
        };
        // A caller extends a short argument by its sign.
        let is_fixed = variable.is_parameter && (is_declared || size < 4);
        if votes != 0 && uses[index].escapes == 0 && !is_fixed && !work.is_stated(index) {
            work.variables[index].ty = if votes > 0 { Type::Signed(size) } else { Type::Unsigned(size) };
        }
    }
}

impl Poll<'_> {
    fn count(&mut self, expression: &Expression) {
        use Opcode::{
            Int2Float, IntDiv, IntLess, IntLessEqual, IntRem, IntRight, IntSDiv, IntSExt, IntSLess,
            IntSLessEqual, IntSRem, IntSRight, IntZExt,
        };
        let weight = match expression.code {
            Some(IntSLess | IntSLessEqual | IntSRight | IntSDiv | IntSRem | IntSExt | Int2Float) => 4,
            Some(IntLess | IntLessEqual | IntRight | IntDiv | IntRem | IntZExt) => -4,
            _ => 0,
        };
        let is_negative = |it: &Expression| matches!(it.kind, ExpressionKind::Integer(it) if it.is_negative);
        match &expression.kind {
            ExpressionKind::Binary(Binary::Equal | Binary::NotEqual, left, right)
            | ExpressionKind::Assign(None, left, right)
                if is_negative(right) =>
            {
                self.vote(left, 4)
            }
            _ if weight == 0 => {}
            ExpressionKind::Binary(Binary::ShiftRight, only, _) | ExpressionKind::Cast(_, only) => {
                self.vote(only, weight)
            }
            ExpressionKind::Binary(_, left, right) => {
                [left, right].into_iter().for_each(|it| self.vote(it, weight))
            }
            _ => {}
        }
    }

    fn vote(&mut self, operand: &Expression, weight: i32) {
        let (function, typing) = (self.function, self.typing);
        let size = |it: &Expression| it.ty.map(|ty| typing.value_size(function.ty(ty)));
        with_stack(|| match &operand.kind {
            ExpressionKind::Variable(index) => self.votes[*index as usize] += weight,
            ExpressionKind::Cast(_, inner) if size(operand) == size(inner) => self.vote(inner, weight),
            // A sum says less of its terms: a test for a range takes one as unsigned, whatever they are.
            ExpressionKind::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, left, right) => {
                [left, right].into_iter().for_each(|it| self.vote(it, weight.signum()))
            }
            _ => {}
        });
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn a_value_that_is_compared_with_a_sign_has_one() {
        // xor edx, esi; mov [rdi], edx; cmp edx, 9; jle 1f; sar edx, 2; mov [rdi + 8], edx; 1: xor eax, eax; ret
        check_pass(
            super::run,
            "31f2 8917 83fa09 7e06 c1fa02 895708 31c0 c3",
            expect![[r#"
            uint32_t f(uint32_t *a1, uint32_t a2, uint32_t a3)
            {
              a3 = a3 ^ a2;
              *a1 = a3;
              if (9 < (int32_t)a3) {
                a1[2] = (int32_t)a3 >> 2;
              }
              return 0;
            }
            =>
            uint32_t f(uint32_t *a1, uint32_t a2, int32_t a3)
            {
              a3 = a3 ^ a2;
              *a1 = a3;
              if (9 < (int32_t)a3) {
                a1[2] = (int32_t)a3 >> 2;
              }
              return 0;
            }
        "#]],
        );
    }
}
