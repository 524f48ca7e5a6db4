//! Writes `x = x + y` as `x += y`, where finding `x` has no effect of its own.

use program::syntax::{Binary, Expression, ExpressionKind};

use crate::work::Work;

pub fn run(Work { function, .. }: &mut Work) {
    function.rewrite(&mut |expression| {
        if let ExpressionKind::Assign(operator @ None, place, value) = &mut expression.kind
            && let ExpressionKind::Binary(inner, left, right) = &mut value.kind
            && has_short_form(*inner)
            && has_no_effect(place)
            && place.is_same_as(left)
        {
            *operator = Some(*inner);
            **value = right.take();
        }
    });
}

fn has_short_form(operator: Binary) -> bool {
    use Binary::{Add, BitAnd, BitOr, BitXor, Divide, Multiply, Remainder, ShiftLeft, ShiftRight, Subtract};
    matches!(
        operator,
        Multiply | Divide | Remainder | Add | Subtract | ShiftLeft | ShiftRight | BitAnd | BitXor | BitOr
    )
}

fn has_no_effect(place: &Expression) -> bool {
    let mut has_none = true;
    place.visit(&mut |it| {
        has_none &= !matches!(
            it.kind,
            ExpressionKind::Call(..) | ExpressionKind::Assign(..) | ExpressionKind::Intrinsic(..)
        )
    });
    has_none
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn a_variable_that_changes_itself() {
        // xor eax, eax; 1: add eax, esi; sub edi, 1; jne 1b; ret
        check_pass(
            super::run,
            "31c001f0 83ef0175 f9c3",
            expect![[r#"
                int32_t f(int32_t a1, int32_t a2)
                {
                  int32_t v1;

                  v1 = 0;
                  do {
                    v1 = v1 + a2;
                    a1 = a1 - 1;
                  } while (a1 != 0);
                  return v1;
                }
                =>
                int32_t f(int32_t a1, int32_t a2)
                {
                  int32_t v1;

                  v1 = 0;
                  do {
                    v1 += a2;
                    a1--;
                  } while (a1 != 0);
                  return v1;
                }
            "#]],
        );
    }
}
