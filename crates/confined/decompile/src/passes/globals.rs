//! Gives each global one type throughout the function.
//!
//! The core reads and writes a global as whatever each instruction takes it for, but in C a name has one type. An access
//! of another size, or as a float where the global is none, goes through a cast of its address.
//!
//! An address that the code does not take itself is a sum that the core has folded, and is shown from the table that it
//! was made of. The slot of an import that may be missing holds just that import's address.

use std::collections::BTreeMap;

use program::ssa::Opcode;
use program::syntax::{Expression, ExpressionKind, TypeId, Unary};
use program::{Address, Type};

use crate::work::{Work, moved};

/// How far from a table's start a folded sum may be.
const REACH: u64 = 0x1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Global(Address, u32),
    Slot(Address),
    ThreadLocal(u32),
}

fn key(expression: &Expression) -> Option<Key> {
    match expression.kind {
        ExpressionKind::Global { address, offset } => Some(Key::Global(address, offset)),
        ExpressionKind::Slot(address) => Some(Key::Slot(address)),
        ExpressionKind::ThreadLocal { offset, .. } => Some(Key::ThreadLocal(offset)),
        _ => None,
    }
}

/// Calls `each` with every global, and says whether only its address is taken.
fn each_global(expression: &mut Expression, each: &mut dyn FnMut(&mut Expression, bool)) {
    if key(expression).is_some() {
        return each(expression, false);
    }
    match &mut expression.kind {
        ExpressionKind::Unary(Unary::AddressOf, place) if key(place).is_some() => each(expression, true),
        ExpressionKind::Call(callee, arguments) if key(callee).is_some() => {
            arguments.iter_mut().for_each(|it| each_global(it, each));
        }
        _ => expression
            .each_operand_mut(&mut |operand| program::nesting::with_stack(|| each_global(operand, each))),
    }
}

fn global_of(expression: &mut Expression) -> &mut Expression {
    if let ExpressionKind::Unary(..) = expression.kind {
        let ExpressionKind::Unary(_, place) = &mut expression.kind else { unreachable!() };
        return place;
    }
    expression
}

fn loosely(value: Expression, ty: TypeId) -> Expression {
    Expression { code: Some(Opcode::PtrSub), ..value.cast(ty) }
}

pub fn run(work: &mut Work) {
    let mut types = std::mem::take(&mut work.function.types);
    let (plan, image, word) = (work.plan, work.image, work.function.word);
    let mut for_each = |each: &mut dyn FnMut(&mut Expression, bool)| {
        work.function.each_whole_expression_mut(&mut |whole| each_global(whole, each));
    };
    for_each(&mut |expression, is_address| match global_of(expression).kind {
        ExpressionKind::Slot(address) if !is_address && image.is_constant(address) => {
            let is_function = plan.callee(address).is_some();
            let ty = is_function.then(|| TypeId::of(&Type::Code, &mut types));
            let import =
                Expression { kind: ExpressionKind::Global { address, offset: 0 }, ty, ..expression.clone() };
            let value = if is_function { import } else { import.unary(Unary::AddressOf, None) };
            *expression = loosely(value, expression.ty.unwrap_or_default());
        }
        ExpressionKind::Global { address, offset: 0 }
            if is_address && let Some(table) = table_of(plan, image, address) =>
        {
            global_of(expression).kind = ExpressionKind::Global { address: table, offset: 0 };
            let ty = expression.ty.take();
            let bytes = expression.take().cast(TypeId::of(&Type::Unknown(1).pointer(), &mut types));
            let sum = moved(bytes, (address - table) as i64, word, &mut types);
            *expression = ty.into_iter().fold(sum, loosely);
        }
        _ => {}
    });

    // The best so far, by whether it is stated, accessed, and a pointer.
    let mut chosen = BTreeMap::<Key, ((bool, bool, bool), Type)>::new();
    for_each(&mut |expression, is_address| {
        let global = global_of(expression);
        let Some(key) = key(global) else { return };
        let planned =
            plan.data.iter().find(|it| Key::Global(it.address, 0) == key).map(|it| it.ty.unqualified());
        let used = global.ty.map(|ty| types[ty.0 as usize].clone());
        let candidate = match (planned, used) {
            (Some(ty), _) if !matches!(ty, Type::Unknown(_)) => ((true, false, false), ty),
            (_, Some(ty)) => ((false, !is_address, ty.pointee().is_some()), ty),
            (planned, None) => (Default::default(), planned.unwrap_or(Type::Unknown(1))),
        };
        let best = chosen.entry(key).or_insert(candidate.clone());
        if candidate.0 > best.0 {
            *best = candidate;
        }
    });
    let typing = program::syntax::Typing { word, definitions: &plan.definitions };
    // C has no integers of other sizes.
    for (_, ty) in chosen.values_mut() {
        if let Some(odd) = typing.integer(ty).filter(|it| !it.size.is_power_of_two()) {
            *ty = Type::Unknown(1).array(odd.size.into());
        }
    }

    for_each(&mut |expression, is_address| {
        let global = global_of(expression);
        let Some((_, declared)) = key(global).and_then(|key| chosen.get(&key)) else { return };
        let declared_id = TypeId::of(declared, &mut types);
        let Some(used_id) = global.ty.replace(declared_id).filter(|it| *it != declared_id && !is_address)
        else {
            return;
        };
        let used = types[used_id.0 as usize].clone();
        let is_word = |ty: &Type| typing.integer(ty).is_some() || ty.pointee().is_some();
        let is_same_size = typing.value_size(&used) == typing.value_size(declared);
        if is_same_size && is_word(&used) && is_word(declared) && *declared != Type::Bool {
            *expression = loosely(expression.take(), used_id);
        } else if !is_same_size
            || std::mem::discriminant(used.plain()) != std::mem::discriminant(declared.plain())
        {
            let pointer =
                expression.take().unary(Unary::AddressOf, None).cast(TypeId::of(&used.pointer(), &mut types));
            *expression = pointer.unary(Unary::Dereference, Some(used_id));
        }
    });
    work.function.types = types;
    let accessed = |(key, ((_, is_accessed, _), ty)): (Key, ((bool, bool, bool), Type))| match key {
        Key::Global(address, 0) if is_accessed && !ty.is_function() => Some((address, ty)),
        _ => None,
    };
    work.globals = chosen.into_iter().filter_map(accessed).collect();
}

/// The data whose address the function takes, and that this other address was made from.
fn table_of(plan: &program::plan::Plan, image: &program::Image, address: Address) -> Option<Address> {
    let position = plan.mentioned.binary_search(&address).err()?;
    if image.import_at(address).is_some() || plan.data.iter().any(|it| it.address == address) {
        return None;
    }
    let (below, above) = plan.mentioned.split_at(position);
    let reach = if image.is_mapped(address) { REACH } else { u64::MAX };
    let is_data =
        |it: &&Address| image.import_at(**it).is_none() && plan.callee(Address(it.0 & !1)).is_none();
    let section = image.sections.iter().find(|it| it.span.contains(address));
    let may_hold_it = |it: &&Address| section.is_none_or(|own| own.span.contains(**it));
    let near = [below.iter().rfind(is_data).filter(may_hold_it), above.iter().find(is_data)]
        .into_iter()
        .flatten()
        .copied();
    near.filter(|it| it.0.abs_diff(address.0) <= reach).min_by_key(|it| {
        // Members come after a table's start. Only an index that starts above zero leads to before it.
        if *it < address { address - *it } else { (*it - address).saturating_mul(4) }
    })
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn an_access_of_another_size_goes_through_the_address() {
        // mov qword ptr [rip + 1f], rdi; mov eax, dword ptr [rip + 1f]; mov [rsi], eax; ret; 1: .quad 0
        check_pass(
            super::run,
            "48893d09 0000008b 05030000 008906c3 00000000 00000000",
            expect![[r#"
            uint32_t f(uint64_t a1, uint32_t *a2)
            {
              uint32_t v1;

              at_1010 = a1;
              v1 = at_1010;
              *a2 = v1;
              return v1;
            }
            =>
            uint32_t f(uint64_t a1, uint32_t *a2)
            {
              uint32_t v1;

              at_1010 = a1;
              v1 = *(uint32_t *)&at_1010;
              *a2 = v1;
              return v1;
            }
        "#]],
        );
    }
}
