//! Returns several results as they are made. The core puts them in a variable first.
//!
//! ```text
//! v1 = (results2){a1, 0};        return (results2){a1, 0};
//! return v1;
//! ```

use program::syntax::{Expression, ExpressionKind, Intrinsic, StatementKind};

use crate::work::Work;

pub fn run(work: &mut Work) {
    let (uses, result) = (work.uses(), work.function.result);
    work.function.each_block_mut(&mut |block| {
        block.dedup_by(|next, kept| {
            let (
                StatementKind::Expression(Expression {
                    kind: ExpressionKind::Assign(None, place, value),
                    ..
                }),
                StatementKind::Return(Some(returned)),
            ) = (&mut kept.kind, &next.kind)
            else {
                return false;
            };
            let is_it = matches!(value.uncast().kind, ExpressionKind::Intrinsic(Intrinsic::Words(_), _))
                && matches!(place.kind, ExpressionKind::Variable(index) if uses[index as usize].escapes == 0)
                && place.kind == returned.uncast().kind;
            if is_it {
                (kept.kind, kept.address) =
                    (StatementKind::Return(Some(value.uncast().clone())), next.address);
            }
            is_it
        });
    });
    work.function.rewrite(&mut |it| {
        if matches!(it.uncast().kind, ExpressionKind::Intrinsic(Intrinsic::Words(_), _)) {
            *it = Expression { ty: Some(result), ..it.uncast().clone() };
        }
    });
}
