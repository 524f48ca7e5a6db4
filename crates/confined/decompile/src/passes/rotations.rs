//! Finds rotations by a count that is no constant. The bridge has found the others.
//!
//! ```text
//! x << (n & 31) | x >> 32 - (n & 31)            ROTL32(x, n)
//! ```

use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Intrinsic, Unary};

use crate::work::Work;

fn is_number(expression: &Expression, wanted: u32) -> bool {
    matches!(expression.uncast().kind, ExpressionKind::Integer(it) if it.c_value() == wanted.into())
}

/// Its value and its count. No cast changes a count's low bits.
fn shift(expression: &Expression, wanted: Opcode) -> Option<(&Expression, &Expression)> {
    let bare = std::iter::successors(Some(expression), |it| match &it.kind {
        ExpressionKind::Cast(_, inner) if matches!(it.code, None | Some(Opcode::Cast | Opcode::PtrSub)) => {
            Some(inner)
        }
        _ => None,
    });
    let bare = bare.last().filter(|it| it.code == Some(wanted))?;
    if let ExpressionKind::Binary(_, value, count) = &bare.kind {
        Some((value, count.uncast()))
    } else {
        None
    }
}

/// The `n` of `n & 31`, if the other count is what that leaves of 32.
fn places<'e>(count: &'e Expression, other: &Expression, bits: u32) -> Option<&'e Expression> {
    let (
        ExpressionKind::Binary(Binary::BitAnd, places, mask),
        ExpressionKind::Binary(Binary::Subtract, whole, taken),
    ) = (&count.kind, &other.kind)
    else {
        return None;
    };
    (is_number(mask, bits - 1) && is_number(whole, bits) && taken.uncast().is_same_as(count))
        .then(|| places.uncast())
}

fn rotation(expression: &Expression, size: u32) -> Option<ExpressionKind> {
    let ExpressionKind::Binary(Binary::BitOr, a, b) = &expression.kind else { return None };
    let halves = |left, right| shift(left, Opcode::IntLeft).zip(shift(right, Opcode::IntRight));
    let ((value, left), (other, right)) = halves(a, b).or_else(|| halves(b, a))?;
    let mut has_effects = false;
    expression.visit(&mut |it| {
        has_effects |= matches!(it.kind, ExpressionKind::Call(..) | ExpressionKind::Assign(..))
    });
    (value.is_same_as(other) && !has_effects && [4, 8].contains(&size)).then_some(())?;
    let (is_left, places) = match places(left, right, 8 * size) {
        Some(places) => (true, places),
        None => (false, places(right, left, 8 * size)?),
    };
    // ARM has only the one to the right.
    let (is_left, places) = match &places.kind {
        ExpressionKind::Unary(Unary::Negate, inner) if places.code == Some(Opcode::Int2Comp) => {
            (!is_left, &**inner)
        }
        _ => (is_left, places),
    };
    let intrinsic = if is_left { Intrinsic::RotateLeft(size) } else { Intrinsic::RotateRight(size) };
    Some(ExpressionKind::Intrinsic(intrinsic, vec![value.clone(), places.clone()]))
}

pub fn run(work: &mut Work) {
    let sizes = Vec::from_iter(work.function.types.iter().map(|it| work.typing().value_size(it)));
    work.function.rewrite(&mut |expression| {
        if let Some(kind) = expression.ty.and_then(|ty| rotation(expression, sizes[ty.0 as usize])) {
            (expression.kind, expression.code) = (kind, None);
        }
    });
}

#[cfg(test)]
mod tests {
    use expect_test::expect;
    use program::Arch;

    use crate::testing::{check, check_pass};

    #[test]
    fn two_shifts_by_a_count_and_by_the_rest_are_a_rotation() {
        // mov ecx, esi; mov eax, edi; ror eax, cl; ret
        check_pass(
            super::run,
            "89f1 89f8 d3c8 c3",
            expect![[r#"
            uint32_t f(uint32_t a1, uint32_t a2)
            {
              return (a1 >> ((uint8_t)a2 & 0x1f)) | (a1 << (0x20 - ((uint8_t)a2 & 0x1f)));
            }
            =>
            uint32_t f(uint32_t a1, uint32_t a2)
            {
              return ROTR32(a1, a2);
            }
        "#]],
        );
    }

    #[test]
    fn fixed_shuffles_and_counts_of_bits_have_names() {
        // mov rax, rdi; bswap rax; mov [rsi], rax; rol edx, 25; mov [rsi + 8], edx; tzcnt eax, ecx; ret
        check(
            Arch::X86_64,
            "4889f8 480fc8 488906 c1c219 895608 f30fbcc1 c3",
            expect![[r#"
            int32_t f(uint64_t a1, uint64_t *a2, uint32_t a3, uint32_t a4)
            {
              *a2 = BSWAP64(a1);
              *(int32_t *)(a2 + 1) = ROTR32(a3, 7);
              return TZCOUNT32(a4);
            }
        "#]],
        );
        // rev w1, w1; str w1, [x2]; rbit x0, x0; clz x0, x0; ret
        check(
            Arch::AArch64,
            "2108c05a 410000b9 0000c0da 0010c0da c0035fd6",
            expect![[r#"
            int64_t f(uint64_t a1, uint32_t a2, uint32_t *a3)
            {
              *a3 = BSWAP32(a2);
              return TZCOUNT64(a1);
            }
        "#]],
        );
    }
}
