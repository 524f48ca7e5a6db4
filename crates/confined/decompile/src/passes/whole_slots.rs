//! Makes a plain variable of a slot that the core shows as some bytes, but that is only ever read and written whole.
//!
//! That happens where the slot's address is taken for a pointer to something larger. The tail of a list is such a pointer:
//! it leads to the head at first, and later to the link at a node's start.
//!
//! ```text
//! uint8_t var_20[8];                   node *var_20;
//! return (node *)var_20._0_8_;         return var_20;
//! ```

use program::Type;
use program::syntax::{Expression, ExpressionKind, TypeId, Unary};

use crate::work::Work;

pub(super) fn variable(expression: &Expression) -> Option<usize> {
    if let ExpressionKind::Variable(index) = expression.kind { Some(index as usize) } else { None }
}

/// By variable, the type that it is to have.
fn new_types(work: &Work) -> Vec<Option<Type>> {
    let is_bytes = |index: usize| {
        let own = &work.variables[index];
        own.ty == Type::Unknown(1).array(own.size)
            && own.size == u32::from(work.function.word)
            && work.frame_offset(index).is_some()
            && !work.is_stated(index)
    };
    let mut is_candidate = Vec::from_iter((0..work.variables.len()).map(is_bytes));
    let mut types = vec![None::<Type>; is_candidate.len()];
    let own_type = |it: &Expression| it.ty.map(|ty| work.function.ty(ty));
    work.function.each_expression(&mut |expression| {
        let (place, taken_as) = match &expression.kind {
            ExpressionKind::Cast(_, place) => (&**place, own_type(expression)),
            ExpressionKind::Assign(None, place, value) => (&**place, own_type(value)),
            _ => (expression, own_type(expression)),
        };
        if let ExpressionKind::Bytes { of, .. } = &place.kind
            && let Some(index) = variable(of)
            && types[index].as_ref().is_none_or(|it| it.pointee().is_none())
        {
            let pointer = taken_as.filter(|it| it.pointee().is_some()).cloned();
            types[index] = pointer.or(Some(Type::Unknown(work.variables[index].size)));
        }
        match &expression.kind {
            ExpressionKind::Bytes { of, offset: 0, size } if let Some(index) = variable(of) => {
                let is_float = matches!(own_type(expression).map(Type::plain), Some(Type::Float(_)));
                is_candidate[index] &= *size == work.variables[index].size && !is_float;
            }
            ExpressionKind::Call(..) | ExpressionKind::Cast(..) => {}
            _ => expression
                .each_operand(&mut |it| variable(it).into_iter().for_each(|it| is_candidate[it] = false)),
        }
    });
    types.into_iter().zip(is_candidate).map(|(ty, is_candidate)| ty.filter(|_| is_candidate)).collect()
}

pub fn run(work: &mut Work) {
    let new = new_types(work);
    replace_arrays(work, new);
}

/// Makes one value of each array that has a new type here. Nothing but its address and the whole of that value may be used.
pub(super) fn replace_arrays(work: &mut Work, new: Vec<Option<Type>>) {
    if new.iter().all(Option::is_none) {
        return;
    }
    let replaced = |array: &mut Expression| match &mut array.kind {
        ExpressionKind::Unary(Unary::AddressOf, place)
            if variable(place).is_some_and(|it| new[it].is_some()) =>
        {
            Some(place.take())
        }
        _ => None,
    };
    let mut types = std::mem::take(&mut work.function.types);
    work.function.rewrite(&mut |expression| match &mut expression.kind {
        // An array stands for its address.
        ExpressionKind::Variable(index) if let Some(ty) = &new[*index as usize] => {
            let [own, pointer] =
                [ty.clone(), ty.clone().pointer()].map(|it| Some(TypeId::of(&it, &mut types)));
            *expression = Expression { ty: own, ..expression.take() }.unary(Unary::AddressOf, pointer);
        }
        ExpressionKind::Index(array, _) => {
            if let Some(value) = replaced(array) {
                *expression = value;
            }
        }
        ExpressionKind::Bytes { of, .. } => {
            if let Some(value) = replaced(of) {
                *expression = Expression { address: expression.address, ..value };
            }
        }
        _ => {}
    });
    work.function.types = types;
    for (index, ty) in new.into_iter().enumerate().filter_map(|(index, it)| Some((index, it?))) {
        (work.variables[index].size, work.variables[index].ty) = (work.typing().size(&ty), ty);
    }
}
