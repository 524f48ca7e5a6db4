//! Stores just the bytes of a slot that change. The core joins them with the others, and stores the whole.
//!
//! ```text
//! var_8 = CONCAT31(var_8._1_3_, 10);            var_8._0_1_ = 10;
//! ```

use program::syntax::{Expression, ExpressionKind, Intrinsic};
use program::{Endian, Type};

use crate::work::Work;

/// The variable that a place is a part of.
fn variable_of(place: &Expression, types: &[Type]) -> Option<usize> {
    let is_array = |it: &Expression| it.ty.is_some_and(|ty| matches!(types[ty.0 as usize], Type::Array(..)));
    match &place.kind {
        ExpressionKind::Variable(index) => Some(*index as usize),
        ExpressionKind::Bytes { of, .. } | ExpressionKind::Member { of, through_pointer: false, .. } => {
            variable_of(of, types)
        }
        ExpressionKind::Index(array, _) if is_array(array) => variable_of(array, types),
        _ => None,
    }
}

/// What a place is some bytes of, and how far into that it is.
fn located(place: &Expression) -> (&Expression, u32) {
    match &place.kind {
        ExpressionKind::Bytes { of, offset, .. } => (of, *offset),
        _ => (place, 0),
    }
}

pub fn run(work: &mut Work) {
    let is_in_frame = Vec::from_iter((0..work.variables.len()).map(|it| work.frame_offset(it).is_some()));
    let is_little = work.image.arch.endian() == Endian::Little;
    let mut types = std::mem::take(&mut work.function.types);
    work.function.each_whole_expression_mut(&mut |statement| {
        let ExpressionKind::Assign(None, place, value) = &mut statement.kind else { return };
        let ExpressionKind::Intrinsic(Intrinsic::Concatenate { high, low }, halves) = &value.uncast().kind
        else {
            return;
        };
        let ([upper, lower], (whole, start)) = (&halves[..], located(place)) else { return };
        let keeps_upper = matches!(upper.uncast().kind, ExpressionKind::Bytes { size, .. } if size == *high)
            && located(upper.uncast()).0.is_same_as(whole)
            && located(upper.uncast()).1 == start + low;
        if keeps_upper
            && is_little
            && low.is_power_of_two()
            && variable_of(place, &types).is_some_and(|it| is_in_frame[it])
        {
            let ty = Some(program::syntax::TypeId::of(&Type::Unknown(*low), &mut types));
            let kind = ExpressionKind::Bytes { of: Box::new(whole.clone()), offset: start, size: *low };
            (**place, **value, statement.ty) = (Expression::new(kind, ty), lower.clone(), ty);
        }
    });
    work.function.types = types;
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn a_byte_in_a_word_is_stored_alone() {
        // sub rsp, 0x18; mov [rsp], esi; mov rdi, rsp; call 1f; mov byte [rsp], 10; mov rdi, rsp; call 1f; mov eax, [rsp];
        // add rsp, 0x18; ret; 1: inc dword [rdi]; ret
        check_pass(
            super::run,
            "4883ec18 893424 4889e7 e814000000 c604240a 4889e7 e808000000 8b0424 4883c418 c3 ff07 c3",
            expect![[r#"
                uint32_t f(uint64_t a1, uint32_t a2)
                {
                  uint32_t var_18[6];

                  var_18[0] = a2;
                  at_1023(var_18);
                  var_18[0] = CONCAT31(var_18[0]._1_3_, 10);
                  at_1023(var_18);
                  return var_18[0];
                }
                =>
                uint32_t f(uint64_t a1, uint32_t a2)
                {
                  uint32_t var_18[6];

                  var_18[0] = a2;
                  at_1023(var_18);
                  var_18[0]._0_1_ = 10;
                  at_1023(var_18);
                  return var_18[0];
                }
            "#]],
        );
    }
}
