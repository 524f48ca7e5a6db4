//! Guards a shift whose count can reach the width of its value. The machine then gives zero, and C gives anything.
//!
//! A compiler shifts a value of two registers by `n`, and each half by `32 - n` or `n - 32`. A count that the source had is
//! below the width already.
//!
//! ```text
//! high << n | low >> 32 - n            high << n | (32 - n < 32 ? low >> 32 - n : 0)
//! ```

use std::collections::BTreeSet;

use program::Type;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, TypeId};

use crate::work::Work;

/// Whether it is the difference of some value and this width, perhaps cut to a byte.
fn is_difference(count: &Expression, width: u64, differences: &BTreeSet<(u32, u64)>) -> bool {
    let number = |it: &Expression| {
        if let ExpressionKind::Integer(it) = it.uncast().kind { Some(it.magnitude) } else { None }
    };
    match &count.uncast().kind {
        ExpressionKind::Variable(index) => differences.contains(&(*index, width)),
        ExpressionKind::Binary(Binary::BitAnd, inner, mask) => {
            number(mask).is_some_and(|it| it >= width) && is_difference(inner, width, differences)
        }
        ExpressionKind::Binary(Binary::Add | Binary::Subtract, left, right) => [left, right]
            .into_iter()
            .filter_map(|it| number(it))
            .any(|it| it == width || it.wrapping_add(width).is_multiple_of(0x100)),
        // A count of bytes, as in MIPS's `lwl`, which goes from one to all of them.
        ExpressionKind::Binary(Binary::Multiply, bytes, bits) if number(bits) == Some(8) => {
            matches!(&bytes.uncast().kind, ExpressionKind::Binary(Binary::Add, _, one) if number(one) == Some(1))
                || is_difference(bytes, width / 8, differences)
        }
        _ => false,
    }
}

/// Its halves are the same value, so a count of the whole width changes nothing on any machine.
fn is_rotation(expression: &Expression) -> bool {
    let shifted = |it: &'_ Expression| match &it.uncast().kind {
        ExpressionKind::Binary(Binary::ShiftLeft | Binary::ShiftRight, value, _) => {
            Some(value.uncast().clone())
        }
        _ => None,
    };
    matches!(&expression.kind, ExpressionKind::Binary(Binary::BitOr, left, right) if shifted(left).zip(shifted(right)).is_some_and(|(a, b)| a.is_same_as(&b)))
}

pub fn run(work: &mut Work) {
    let (typing, mut differences) = (work.typing(), BTreeSet::new());
    work.function.each_expression(&mut |expression| {
        if let ExpressionKind::Assign(_, place, value) = &expression.kind
            && let ExpressionKind::Variable(index) = place.kind
        {
            let widths = Vec::from_iter(
                [32, 64].into_iter().filter(|width| is_difference(value, *width, &differences)),
            );
            differences.extend(widths.into_iter().map(|width| (index, width)));
        }
    });
    let mut rotations = BTreeSet::new();
    work.function.each_expression(&mut |it| {
        if is_rotation(it) {
            it.each_operand(&mut |half| rotations.extend(half.uncast().address));
        }
    });
    let mut types = std::mem::take(&mut work.function.types);
    work.function.rewrite(&mut |shift| {
        let ExpressionKind::Binary(operator @ (Binary::ShiftLeft | Binary::ShiftRight), value, count) =
            &shift.kind
        else {
            return;
        };
        let width = shift.ty.map_or(0, |it| 8 * u64::from(typing.value_size(&types[it.0 as usize])));
        let mut has_call = false;
        shift.visit(&mut |it| {
            has_call |= matches!(it.kind, ExpressionKind::Call(..) | ExpressionKind::Assign(..))
        });
        if has_call
            || !is_difference(count, width, &differences)
            || shift.address.is_some_and(|it| rotations.contains(&it))
        {
            return;
        }
        let number =
            |value: u64, ty| Expression::new(ExpressionKind::Integer(Integer::new(value.into())), ty);
        let is_within = count.clone().binary(
            Binary::Less,
            number(width, count.ty),
            Some(TypeId::of(&Type::Bool, &mut types)),
        );
        let beyond = match shift.code {
            Some(Opcode::IntSRight) => Expression {
                code: shift.code,
                ..value.clone().binary(*operator, number(width - 1, count.ty), shift.ty)
            },
            _ => number(0, shift.ty),
        };
        let (ty, is_within) = (shift.ty, Expression { code: Some(Opcode::IntLess), ..is_within });
        *shift = Expression::new(
            ExpressionKind::Conditional(Box::new(is_within), Box::new(shift.take()), Box::new(beyond)),
            ty,
        );
    });
    work.function.types = types;
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check;

    #[test]
    fn the_other_half_of_a_double_shift_may_be_shifted_out_whole() {
        // mov ecx, edx; mov eax, edi; shld eax, esi, cl; ret
        check(
            program::Arch::X86_64,
            "89d1 89f8 0fa5f0 c3",
            expect![[r#"
                uint32_t f(int32_t a1, uint32_t a2, uint32_t a3)
                {
                  return (a1 << (a3 & 0x1f)) | ((uint8_t)(0x20 - (a3 & 0x1f)) < 0x20 ? a2 >> (uint8_t)(0x20 - (a3 & 0x1f)) : 0);
                }
            "#]],
        );
    }
}
