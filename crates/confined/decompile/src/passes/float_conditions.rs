//! Joins a test for NaN and a comparison of the same two floats into one comparison.
//!
//! x86 needs two branches for `a == b`, which become one condition only once the function has its structure. The bridge
//! does the same for the flags of a single branch.

use program::Type;
use program::syntax::{Binary, Expression, ExpressionKind, Intrinsic, Unary};

use crate::work::Work;

/// The outcomes of comparing two floats.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const FIRST_NAN: u8 = 8;
const SECOND_NAN: u8 = 16;
const ORDERED: u8 = LESS | EQUAL | GREATER;

pub fn run(Work { function, .. }: &mut Work) {
    let types = function.types.clone();
    let is_float =
        |it: &Expression| it.ty.is_some_and(|ty| matches!(types[ty.0 as usize].plain(), Type::Float(_)));
    function.each_expression_mut(&mut |condition| {
        if matches!(condition.kind, ExpressionKind::Binary(Binary::And | Binary::Or, ..))
            && let Some((a, b)) = compared(condition).filter(|(a, b)| is_float(a) && is_pure(a) && is_pure(b))
            && let Some(joined) =
                outcomes(condition, a, b).and_then(|holds| comparison(holds, a, b, condition))
        {
            *condition = joined;
        }
    });
}

fn is_pure(expression: &Expression) -> bool {
    let mut is_pure = true;
    expression.visit(&mut |it| {
        is_pure &= !matches!(it.kind, ExpressionKind::Call(..) | ExpressionKind::Assign(..))
    });
    is_pure
}

/// The operands of the first comparison in a condition of a few terms.
fn compared(condition: &Expression) -> Option<(&Expression, &Expression)> {
    fn find(condition: &Expression, depth: u8) -> Option<(&Expression, &Expression)> {
        match &condition.kind {
            ExpressionKind::Unary(Unary::Not, inner) => find(inner, depth.checked_sub(1)?),
            ExpressionKind::Binary(Binary::And | Binary::Or, left, right) => {
                find(left, depth.checked_sub(1)?).or_else(|| find(right, depth - 1))
            }
            ExpressionKind::Binary(_, left, right) => Some((left, right)),
            _ => None,
        }
    }
    find(condition, 4)
}

/// Those for which the condition holds, if it depends on nothing else.
fn outcomes(condition: &Expression, a: &Expression, b: &Expression) -> Option<u8> {
    match &condition.kind {
        ExpressionKind::Unary(Unary::Not, inner) => Some(!outcomes(inner, a, b)?),
        ExpressionKind::Binary(Binary::And, left, right) => {
            Some(outcomes(left, a, b)? & outcomes(right, a, b)?)
        }
        ExpressionKind::Binary(Binary::Or, left, right) => {
            Some(outcomes(left, a, b)? | outcomes(right, a, b)?)
        }
        ExpressionKind::Intrinsic(Intrinsic::IsNan, operands) => {
            let which = |it: &Expression, bit: u8| {
                if operands.first().is_some_and(|own| own.is_same_as(it)) { bit } else { 0 }
            };
            Some(which(a, FIRST_NAN) | which(b, SECOND_NAN)).filter(|bits| *bits != 0)
        }
        ExpressionKind::Binary(operator, left, right) => {
            let is_straight = left.is_same_as(a) && right.is_same_as(b);
            let less = if is_straight {
                LESS
            } else {
                (left.is_same_as(b) && right.is_same_as(a)).then_some(GREATER)?
            };
            match operator {
                Binary::Less => Some(less),
                Binary::LessEqual => Some(less | EQUAL),
                Binary::Equal => Some(EQUAL),
                Binary::NotEqual => Some(!EQUAL),
                _ => None,
            }
        }
        _ => None,
    }
}

fn comparison(holds: u8, a: &Expression, b: &Expression, old: &Expression) -> Option<Expression> {
    let may_be_nan =
        |it: &Expression| !matches!(it.kind, ExpressionKind::Float { value, .. } if !value.is_nan());
    let possible = if may_be_nan(a) { FIRST_NAN } else { 0 } | if may_be_nan(b) { SECOND_NAN } else { 0 };
    let is_negated = holds & possible != 0;
    if is_negated && holds & possible != possible {
        return None;
    }
    let (operator, left, right) = match (if is_negated { !holds } else { holds }) & ORDERED {
        EQUAL => (if is_negated { Binary::NotEqual } else { Binary::Equal }, a, b),
        LESS => (Binary::Less, a, b),
        GREATER => (Binary::Less, b, a),
        both if both == LESS | EQUAL => (Binary::LessEqual, a, b),
        both if both == GREATER | EQUAL => (Binary::LessEqual, b, a),
        _ => return None,
    };
    let joined = Expression { address: old.address, ..left.clone().binary(operator, right.clone(), old.ty) };
    Some(if is_negated && operator != Binary::NotEqual { joined.unary(Unary::Not, old.ty) } else { joined })
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn two_branches_are_one_equality() {
        // ucomisd xmm0, xmm1; jp 1f; jne 1f; mov dword ptr [rdi], 1; 1: ret
        check_pass(
            super::run,
            "660f2ec1 7a087506 c7070100 0000c3",
            expect![[r#"
            void f(uint32_t *a1, double a2, double a3)
            {
              if (!IS_NAN(a2) && !IS_NAN(a3) && !(a2 < a3) && !(a3 < a2)) {
                *a1 = 1;
              }
              return;
            }
            =>
            void f(uint32_t *a1, double a2, double a3)
            {
              if (a2 == a3) {
                *a1 = 1;
              }
              return;
            }
        "#]],
        );
    }

    #[test]
    fn a_negated_order_stays_negated() {
        // comisd xmm0, xmm1; ja 1f; mov dword ptr [rdi], 1; 1: ret
        check_pass(
            super::run,
            "660f2fc1 7706c707 01000000 c3",
            expect![[r#"
            void f(uint32_t *a1, double a2, double a3)
            {
              if (!(a3 < a2)) {
                *a1 = 1;
              }
              return;
            }
            =>
            void f(uint32_t *a1, double a2, double a3)
            {
              if (!(a3 < a2)) {
                *a1 = 1;
              }
              return;
            }
        "#]],
        );
    }
}
