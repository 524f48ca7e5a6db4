//! Tests bits where they are in the whole value. A compiler tests just their byte, or shifts them down first.
//!
//! ```text
//! (((uint8_t *)&p->flags)[2] & 8) != 0        (p->flags & 0x80000) != 0
//! ((x >> 0x11) & 1) == 0                      (x & 0x20000) == 0
//! ```

use program::syntax::{Binary, Expression, ExpressionKind, Integer, IntegerType, TypeId, Typing, Unary};
use program::{Endian, Type};

use crate::work::Work;

struct Widener<'w> {
    types: Vec<Type>,
    typing: Typing<'w>,
    endian: Endian,
    /// A device's register must be read as wide as the code reads it.
    has_devices: bool,
}

pub fn run(work: &mut Work) {
    let mut widener = Widener {
        types: std::mem::take(&mut work.function.types),
        typing: work.typing(),
        endian: work.image.arch.endian(),
        has_devices: work.has_devices(),
    };
    work.function.rewrite(&mut |expression| {
        if let ExpressionKind::Binary(Binary::Equal | Binary::NotEqual, masked, other) = &mut expression.kind
            && natural(other) == Some(0)
            && let Some(wider) = widener.widened(masked)
        {
            **masked = wider;
        }
    });
    work.function.types = widener.types;
}

fn natural(expression: &Expression) -> Option<u64> {
    match expression.kind {
        ExpressionKind::Integer(it) if !it.is_negative => Some(it.magnitude),
        _ => None,
    }
}

impl Widener<'_> {
    fn integer(&self, expression: &Expression) -> Option<IntegerType> {
        let ty = self.types.get(expression.ty?.0 as usize)?;
        self.typing.integer(ty).filter(|it| it.size <= 8 && it.size.is_power_of_two() && ty == ty.plain())
    }

    fn widened(&mut self, masked: &Expression) -> Option<Expression> {
        let ExpressionKind::Binary(Binary::BitAnd, part, mask) = &masked.kind else { return None };
        let (mask, size) = (u128::from(natural(mask)?), self.integer(part)?.size);
        let (whole, places) = match &part.kind {
            ExpressionKind::Binary(Binary::ShiftRight, whole, places) => (&**whole, natural(places)?),
            _ => self.member_around(part, size)?,
        };
        let own = self.integer(whole)?;
        let moved = mask << Some(places).filter(|it| *it < 64)?;
        // Any bit beyond these is a copy of the sign.
        if mask >> (8 * size) != 0 || moved >> (8 * own.size) != 0 {
            return None;
        }
        let number = Integer { is_hex: moved > 9, ..Integer::new(moved as i128) };
        let [of_number, of_both] = [number.c_type(), own.common(number.c_type())]
            .map(|it| Some(TypeId::of(&it.ty(), &mut self.types)));
        let number = Expression::new(ExpressionKind::Integer(number), of_number);
        Some(Expression { address: masked.address, ..whole.clone().binary(Binary::BitAnd, number, of_both) })
    }

    /// The member of which `size` bytes are read, and how many of its bits are below those.
    fn member_around<'e>(&self, part: &'e Expression, size: u8) -> Option<(&'e Expression, u64)> {
        let (pointer, index) = match &part.kind {
            _ if self.has_devices => return None,
            ExpressionKind::Unary(Unary::Dereference, pointer) => (pointer, 0),
            ExpressionKind::Index(pointer, index) => (pointer, natural(index)?),
            _ => return None,
        };
        let ExpressionKind::Cast(_, address) = &pointer.kind else { return None };
        let ExpressionKind::Unary(Unary::AddressOf, member) = &address.kind else { return None };
        let before = index.checked_mul(size.into())?;
        let after = u64::from(self.integer(member)?.size).checked_sub(size.into())?.checked_sub(before)?;
        let below = if self.endian == Endian::Little { before } else { after };
        matches!(member.kind, ExpressionKind::Member { .. }).then_some((member, 8 * below))
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn a_bit_is_tested_where_it_is() {
        // bt esi, 17; jnc 1f; mov [rdi], edx; 1: xor eax, eax; ret
        check_pass(
            super::run,
            "0fbae611 7302 8917 31c0 c3",
            expect![[r#"
            uint32_t f(uint32_t *a1, uint32_t a2, uint32_t a3)
            {
              if (((a2 >> 0x11) & 1) != 0) {
                *a1 = a3;
              }
              return 0;
            }
            =>
            uint32_t f(uint32_t *a1, uint32_t a2, uint32_t a3)
            {
              if ((a2 & 0x20000) != 0) {
                *a1 = a3;
              }
              return 0;
            }
        "#]],
        );
    }
}
