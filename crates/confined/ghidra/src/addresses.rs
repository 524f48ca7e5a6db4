//! Makes expressions of the decompiler's addresses.

use program::plan::Plan;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Function, Integer, Intrinsic, TypeId, Unary};
use program::{Address, Type};

use crate::host::{Host, Meaning};

/// What is at an address, as this type.
pub fn place(host: &Host, types: &mut Vec<Type>, number: u64, ty: Option<TypeId>) -> ExpressionKind {
    let image = host.memory.image;
    match host.meaning(number) {
        Meaning::Image(address) if image.import_at(address).is_some_and(|it| !it.copied) => {
            ExpressionKind::Slot(address)
        }
        Meaning::Image(address) => ExpressionKind::Global { address, offset: 0 },
        Meaning::Import(address, offset) => ExpressionKind::Global { address, offset },
        Meaning::ThreadLocal(offset) => {
            let names = &image.linkage.thread_names;
            let stated = names.binary_search_by_key(&offset.into(), |it| it.0).ok();
            let name = stated.map_or_else(|| format!("thread_{offset:x}"), |index| names[index].1.clone());
            ExpressionKind::ThreadLocal { offset, name: program::text::identifier(&name) }
        }
        Meaning::Thread(distance) => {
            let word = Some(TypeId::of(&Type::Unsigned(image.arch.pointer_size()), types));
            let pointee = ty.and_then(|it| types.get(it.0 as usize)).cloned().unwrap_or(Type::Unknown(1));
            let mut sum =
                Expression::new(ExpressionKind::Intrinsic(Intrinsic::ThreadPointer, Vec::new()), word);
            if distance != 0 {
                let distance = Expression::new(ExpressionKind::Integer(Integer::new(distance.into())), word);
                sum = sum.binary(Binary::Add, distance, word);
            }
            ExpressionKind::Unary(
                Unary::Dereference,
                Box::new(sum.cast(TypeId::of(&pointee.pointer(), types))),
            )
        }
        Meaning::Trap | Meaning::Instruction => {
            ExpressionKind::Global { address: Address(number), offset: 0 }
        }
    }
}

/// Finds the addresses that arithmetic has negated, or cut to their low halves.
pub fn uncover(host: &Host, plan: &Plan, function: &mut Function) {
    let (displaced, word) = (host.displaced_range(), function.word);
    let mut types = std::mem::take(&mut function.types);
    function.rewrite(&mut |expression| {
        let (ExpressionKind::Integer(integer), Some(ty)) = (&expression.kind, expression.ty) else { return };
        let size @ (4 | 8) = types[ty.0 as usize].size(word, &|_| 0) else { return };
        let mask = u64::MAX >> (64 - 8 * size);
        let bits =
            (if integer.is_negative { integer.magnitude.wrapping_neg() } else { integer.magnitude }) & mask;
        let as_address = |bits: u64| {
            let whole = if size < word.into() { displaced.first & !mask | bits } else { bits };
            let is_plain = |low: u64| plan.numbers.binary_search(&(low as u32)).is_ok();
            let is_inside = (displaced.first..=displaced.last).contains(&whole) && size <= word.into();
            (is_inside && (size == 8 || !(is_plain(bits) || is_plain(bits.wrapping_neg())))).then_some(whole)
        };
        let found = as_address(bits)
            .map(|it| (it, false))
            .or(as_address(bits.wrapping_neg() & mask).map(|it| (it, true)));
        let Some((number, is_negated)) =
            found.filter(|_| !matches!(types[ty.0 as usize].plain(), Type::Float(_)))
        else {
            return;
        };
        let address =
            Expression::new(place(host, &mut types, number, None), None).unary(Unary::AddressOf, None);
        let value = Expression { code: Some(Opcode::Cast), ..address.cast(ty) };
        let value = if is_negated { value.unary(Unary::Negate, Some(ty)) } else { value };
        *expression = Expression { address: expression.address, ..value };
    });
    function.types = types;
}
