//! Shows a shift to the left as one where it moves bits. The core makes a product of any that meets a sum.
//!
//! ```text
//! (a1 * 0x100000) >> 0x18            (a1 << 0x14) >> 0x18
//! ```

use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Integer};

use crate::work::Work;

/// A larger power of two is seldom the size of anything.
const MAX_FACTOR: u64 = 0x10_0000;

/// Makes a shift of a product with a power of two above `least`.
fn shift(product: &mut Expression, least: u64) {
    if let ExpressionKind::Cast(_, inner) = &mut product.kind {
        return shift(inner, least);
    }
    let (ExpressionKind::Binary(operator @ Binary::Multiply, _, factor), Some(Opcode::IntMult)) =
        (&mut product.kind, product.code)
    else {
        return;
    };
    let ExpressionKind::Integer(number) = factor.kind else { return };
    if number.magnitude > least && number.magnitude.is_power_of_two() && !number.is_negative {
        let count = Integer::new(number.magnitude.trailing_zeros().into());
        (*operator, factor.kind, product.code) =
            (Binary::ShiftLeft, ExpressionKind::Integer(count), Some(Opcode::IntLeft));
    }
}

pub fn run(work: &mut Work) {
    let (typing, types) = (work.typing(), work.function.types.clone());
    work.function.rewrite(&mut |expression| {
        let size = expression.ty.map_or(0, |ty| typing.value_size(&types[ty.0 as usize]));
        // The top bit alone is its own negation.
        if let ExpressionKind::Binary(Binary::Multiply, _, factor) = &mut expression.kind
            && let ExpressionKind::Integer(number) = &mut factor.kind
            && matches!(size, 4 | 8)
            && number.magnitude == 1 << (8 * size - 1)
        {
            number.is_negative = false;
        }
        shift(expression, MAX_FACTOR);
        match &mut expression.kind {
            ExpressionKind::Binary(Binary::ShiftRight, value, _) => shift(value, 0x80),
            ExpressionKind::Binary(Binary::BitOr, left, right) => {
                [left, right].into_iter().for_each(|it| shift(it, 1))
            }
            _ => {}
        }
    });
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn a_product_that_is_shifted_back_is_a_shift() {
        // lea eax, [rdi + rsi]; shl eax, 20; shr eax, 24; ret
        check_pass(
            super::run,
            "8d0437 c1e014 c1e818 c3",
            expect![[r#"
            uint32_t f(int32_t a1, int32_t a2)
            {
              return (uint32_t)((a1 + a2) * 0x100000) >> 0x18;
            }
            =>
            uint32_t f(int32_t a1, int32_t a2)
            {
              return (uint32_t)((a1 + a2) << 0x14) >> 0x18;
            }
        "#]],
        );
    }
}
