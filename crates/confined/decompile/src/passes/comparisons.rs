//! Puts a comparison's constant on the right, where source code has it.
//!
//! P-code has no "greater than", so the core writes `x > 3` as `3 < x`, and `x >= 0` as `-1 < x`. Swapping the sides
//! cannot change the order of any effect, since a constant has none.

use program::syntax::{Binary, Expression, ExpressionKind, Integer, Unary};

use crate::work::Work;

pub fn run(Work { function, .. }: &mut Work) {
    function.each_expression_mut(&mut |expression| {
        if let ExpressionKind::Binary(operator, left, right) = &mut expression.kind
            && let Some(swapped) = mirrored(*operator)
            && is_constant(left)
            && !is_constant(right)
        {
            std::mem::swap(left, right);
            *operator = swapped;
            compare_with_zero(operator, right);
        }
    });
}

fn mirrored(operator: Binary) -> Option<Binary> {
    match operator {
        Binary::Less => Some(Binary::Greater),
        Binary::LessEqual => Some(Binary::GreaterEqual),
        Binary::Greater => Some(Binary::Less),
        Binary::GreaterEqual => Some(Binary::LessEqual),
        _ => None,
    }
}

fn is_constant(expression: &Expression) -> bool {
    use ExpressionKind::{Character, Constant, Float, Global, Integer, Null, Text};
    match &expression.uncast().kind {
        ExpressionKind::Unary(Unary::AddressOf, place) => matches!(place.kind, Global { .. }),
        kind => {
            matches!(kind, Integer(_) | Float { .. } | Character { .. } | Text { .. } | Constant(_) | Null)
        }
    }
}

fn compare_with_zero(operator: &mut Binary, bound: &mut Expression) {
    let ExpressionKind::Integer(Integer { magnitude: 1, is_negative: true, .. }) = bound.kind else { return };
    *operator = match operator {
        Binary::Greater => Binary::GreaterEqual,
        Binary::LessEqual => Binary::Less,
        _ => return,
    };
    bound.kind = ExpressionKind::Integer(Integer::default());
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn the_constant_goes_to_the_right() {
        // xor eax, eax; cmp edi, 3; setg al; ret
        check_pass(
            super::run,
            "31c0 83ff03 0f9fc0 c3",
            expect![[r#"
                uint32_t f(int32_t a1)
                {
                  return 3 < a1;
                }
                =>
                uint32_t f(int32_t a1)
                {
                  return a1 > 3;
                }
            "#]],
        );
    }

    #[test]
    fn an_address_is_a_constant() {
        // lea rdx, [rip + 9]; xor eax, eax; cmp rdi, rdx; seta al; ret; then data
        check_pass(
            super::run,
            "488d1509000000 31c0 4839d7 0f97c0 c3 0102030405060708",
            expect![[r#"
                uint32_t f(uint8_t *a1)
                {
                  return &at_1010 < a1;
                }
                =>
                uint32_t f(uint8_t *a1)
                {
                  return a1 > &at_1010;
                }
            "#]],
        );
    }

    #[test]
    fn a_test_of_the_sign_is_against_zero() {
        // xor eax, eax; test edi, edi; setns al; ret
        check_pass(
            super::run,
            "31c0 85ff 0f99c0 c3",
            expect![[r#"
                uint32_t f(int32_t a1)
                {
                  return -1 < a1;
                }
                =>
                uint32_t f(int32_t a1)
                {
                  return a1 >= 0;
                }
            "#]],
        );
    }
}
