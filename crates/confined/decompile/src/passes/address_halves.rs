//! Shows the upper half of an address as such.
//!
//! Where a slot on the stack is also used in halves, the core splits the addresses that are stored there. The low half
//! keeps its name. The upper one is just a number, that of where the core has been told the image is.

use program::Type;
use program::plan::DISPLACEMENT;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, TypeId, Unary};

use crate::work::Work;

fn is_address(expression: &Expression) -> bool {
    match &expression.uncast().kind {
        ExpressionKind::Unary(Unary::AddressOf, place) => matches!(place.kind, ExpressionKind::Global { .. }),
        kind => matches!(kind, ExpressionKind::Text { .. }),
    }
}

pub fn run(work: &mut Work) {
    let (typing, mut types) = (work.typing(), std::mem::take(&mut work.function.types));
    let [half, whole] = [4, 8].map(|size| TypeId::of(&Type::Unsigned(size), &mut types));
    let is_half = |it: &Expression| it.ty.is_some_and(|ty| typing.value_size(&types[ty.0 as usize]) == 4);
    let mut split = None;
    work.function.each_expression(&mut |expression| {
        if let ExpressionKind::Cast(_, address) = &expression.kind
            && typing.word == 8
            && is_half(expression)
            && is_address(address)
        {
            split = Some((**address).clone());
        }
    });
    if let Some(address) = split.filter(|_| !work.image.fixed_address) {
        work.function.rewrite(&mut |expression| {
            if matches!(expression.kind, ExpressionKind::Integer(it) if it.magnitude == DISPLACEMENT >> 32)
                && is_half(expression)
            {
                let count = Expression::new(ExpressionKind::Integer(Integer::new(32)), Some(half));
                *expression =
                    address.clone().cast(whole).binary(Binary::ShiftRight, count, Some(whole)).cast(half);
            }
        });
    }
    work.function.types = types;
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn a_number_that_only_looks_like_half_an_address_stays() {
        // mov dword [rdi], HALF; ret
        let half = hex::encode(((super::DISPLACEMENT >> 32) as u32).to_le_bytes());
        check_pass(
            super::run,
            &format!("c707 {half} c3"),
            expect![[r#"
            void f(uint32_t *a1)
            {
              *a1 = 0x5b3;
              return;
            }
            =>
            void f(uint32_t *a1)
            {
              *a1 = 0x5b3;
              return;
            }
        "#]],
        );
    }
}
