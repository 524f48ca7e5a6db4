//! Makes one object of all that an address can reach on the stack.
//!
//! The core makes a variable of each slot that the function itself touches. If only the first has its address taken, a
//! compiler is free to drop the others or to put them elsewhere. So the slots above one whose address is taken join it,
//! up to the next such slot: as an array if they are all alike, and otherwise as the members of a structure.
//!
//! Optimised code keeps a lone variable in a register, so there every neighbour joins. Elsewhere only those do that
//! are written and never read, or read and never written.

use program::Type;
use program::syntax::{
    Expression, ExpressionKind, Integer, Intrinsic, Object, ObjectMember, StatementKind, TypeId, Unary,
};

use super::whole_slots::{replace_arrays, variable};
use crate::work::{Uses, Work, moved};

/// Fewer slots of one size than this read better as members.
const LEAST_ELEMENTS: usize = 5;
const ALIGNMENT: i32 = 16;

#[derive(Clone, Copy)]
struct Slot {
    variable: usize,
    start: i32,
    size: u32,
    uses: Uses,
}

impl Slot {
    fn end(&self) -> i32 {
        self.start.saturating_add_unsigned(self.size)
    }
}

pub fn run(work: &mut Work) {
    name_bare_places(work);
    end_last_object(work);
    avoid_odd_types(work);
    single_structures(work);
    shorten_arrays(work);
    join_overlaps(work);
    let mut slots = slots(work);
    let start = drop_reach(work);
    if slots.iter().all(|it| it.uses.escapes == 0) {
        return;
    }
    // What is reached from its end is one object, although that end's address is taken too.
    let start = start.and_then(|start| slots.iter().position(|it| it.variable == start));
    let end = start
        .and_then(|start| Some(start + 1 + slots[start + 1..].iter().position(|it| it.uses.escapes > 0)?));
    if let Some((start, end)) = start.zip(end) {
        slots[start + 1..=end].iter_mut().for_each(|it| it.uses = Uses { writes: 1, ..Uses::default() });
    }
    let mut arrays = Vec::new();
    for (position, first) in slots.iter().enumerate() {
        let count = if first.uses.escapes > 0 && !is_declared(work, first) {
            reach(work, &slots[position..])
        } else {
            0
        };
        let Some(members) = slots[position..].get(..count).filter(|all| !all.is_empty()) else { continue };
        let end = end_of(work, &members[count - 1], slots.get(position + count));
        let size = (end - first.start) as u32;
        if is_array(work, members, size) {
            arrays.push((members, size));
        } else if count > 1 || size > first.size {
            add_structure(work, members, size);
        }
    }
    make_arrays(work, &arrays);
    keep_frame(work);
}

/// The bridge marks where the lowest buffer starts. Returns the variable there, if that buffer is filled from its end.
fn drop_reach(work: &mut Work) -> Option<usize> {
    let mut start = None;
    work.function.each_block_mut(&mut |block| {
        block.retain(|statement| {
            let StatementKind::Expression(whole) = &statement.kind else { return true };
            let ExpressionKind::Intrinsic(Intrinsic::Other(name), operands) = &whole.kind else {
                return true;
            };
            if let ("reaches", [place, step]) = (name.as_str(), &operands[..])
                && !matches!(step.kind, ExpressionKind::Integer(Integer { magnitude: 0, .. }))
            {
                place.visit(&mut |it| {
                    start = if let ExpressionKind::Variable(index) = it.kind {
                        Some(index as usize)
                    } else {
                        start
                    }
                });
            }
            name != "reaches"
        });
    });
    start
}

/// A place in the frame where the core has no variable becomes one, or a part of the one around it.
fn name_bare_places(work: &mut Work) {
    let mut bare = Vec::new();
    work.function.each_expression(&mut |expression| {
        if let ExpressionKind::Frame(offset) = expression.kind
            && let Ok(offset) = i32::try_from(offset)
            && offset < work.image.arch.stack_bias()
        {
            bare.push((offset, expression.ty.map(|ty| work.function.ty(ty).clone())));
        }
    });
    bare.sort_by_key(|(offset, ty)| (*offset, ty.is_none()));
    bare.dedup_by_key(|(offset, _)| *offset);
    let mut homes = Vec::new();
    for (offset, ty) in bare {
        let holds = |index: usize| {
            let into = offset.checked_sub(work.frame_offset(index)?)?;
            u32::try_from(into)
                .ok()
                .filter(|into| *into < work.variables[index].size)
                .map(|into| (index as u32, into))
        };
        let home = (0..work.variables.len()).find_map(holds).unwrap_or_else(|| {
            let (id, depth) = work.stack_name(offset);
            (work.add_variable(id, format!("var_{depth:x}"), ty.unwrap_or(Type::Unknown(1))), 0)
        });
        homes.push((i64::from(offset), home));
    }
    let (typing, types, variables) = (work.typing(), work.function.types.clone(), &work.variables);
    work.function.rewrite(&mut |expression| {
        let ExpressionKind::Frame(offset) = expression.kind else { return };
        let Ok(found) = homes.binary_search_by_key(&offset, |it| it.0) else { return };
        let (index, offset) = homes[found].1;
        let size = expression.ty.map_or(1, |ty| typing.value_size(&types[ty.0 as usize]));
        let variable = Expression::new(ExpressionKind::Variable(index), None);
        let is_whole = offset == 0 && size == variables[index as usize].size;
        expression.kind = if is_whole {
            variable.kind
        } else {
            ExpressionKind::Bytes { of: Box::new(variable), offset, size }
        };
    });
}

/// Where no return address is pushed, the address just after the frame is the end of the last object in it.
fn end_last_object(work: &mut Work) {
    let uses = work.uses();
    let objects = (0..uses.len())
        .filter(|it| uses[*it].escapes > 0)
        .filter_map(|it| Some((work.frame_offset(it)?, it as u32)));
    let is_plain = work.plan.frame.unnamed.is_none()
        && program::processor::Abi::of(work.image).first_stack_argument == 0;
    let Some((start, object)) = objects.max().filter(|_| is_plain) else { return };
    let is_end = |place: &Expression| match place.kind {
        ExpressionKind::Variable(index) => {
            let (variable, uses) = (&work.variables[index as usize], uses[index as usize]);
            variable.id.stack_offset() == Some(0) && !variable.is_parameter && uses.reads + uses.writes == 0
        }
        _ => place.kind == ExpressionKind::Frame(0),
    };
    let (word, mut types) = (work.function.word, std::mem::take(&mut work.function.types));
    work.function.rewrite(&mut |expression| {
        if matches!(&expression.kind, ExpressionKind::Unary(Unary::AddressOf, place) if is_end(place)) {
            let first = Expression::new(ExpressionKind::Variable(object), None).unary(Unary::AddressOf, None);
            let bytes = first.cast(TypeId::of(&Type::Unknown(1).pointer(), &mut types));
            *expression = expression
                .ty
                .into_iter()
                .fold(moved(bytes, -i64::from(start), word, &mut types), Expression::cast);
        }
    });
    work.function.types = types;
}

/// C has no integer of three bytes, and one of four would not fit the slot.
fn avoid_odd_types(work: &mut Work) {
    let typing = work.typing();
    let odd_size = |index: usize| {
        let size = typing.integer(&work.variables[index].ty)?.size;
        (!size.is_power_of_two() && work.frame_offset(index).is_some()).then_some(u32::from(size))
    };
    let sizes = Vec::from_iter((0..work.variables.len()).map(odd_size));
    if sizes.iter().all(Option::is_none) {
        return;
    }
    for (variable, size) in work.variables.iter_mut().zip(&sizes) {
        size.iter().for_each(|size| variable.ty = Type::Unknown(1).array(*size));
    }
    work.function.rewrite(&mut |expression| {
        if let ExpressionKind::Variable(index) = expression.kind
            && let Some(size) = sizes[index as usize]
        {
            let of = Box::new(Expression::new(ExpressionKind::Variable(index), None));
            expression.kind = ExpressionKind::Bytes { of, offset: 0, size };
        }
    });
}

/// The core fills the room after a structure with more of it. An inferred one is more likely just larger than is known.
fn single_structures(work: &mut Work) {
    let element = |index: usize| match &work.variables[index].ty {
        Type::Array(of, _)
            if let Type::Record(name) = &**of
                && work.plan.inferred.contains(name) =>
        {
            work.frame_offset(index).map(|_| (**of).clone())
        }
        _ => None,
    };
    let mut elements = Vec::from_iter((0..work.variables.len()).map(element));
    work.function.each_expression(&mut |expression| match &expression.kind {
        ExpressionKind::Index(_, index) if index.kind == ExpressionKind::Integer(Integer::default()) => {}
        ExpressionKind::Call(..) | ExpressionKind::Cast(..) => {}
        ExpressionKind::Assign(_, place, _) => variable(place).into_iter().for_each(|it| elements[it] = None),
        _ => expression
            .each_operand(&mut |operand| variable(operand).into_iter().for_each(|it| elements[it] = None)),
    });
    replace_arrays(work, elements);
}

/// The core lets an array run on over the stack protector's value, of which it sees no use.
fn shorten_arrays(work: &mut Work) {
    for index in 0..work.variables.len() {
        let (Some(start), Type::Array(element, _)) = (work.frame_offset(index), &work.variables[index].ty)
        else {
            continue;
        };
        let (size, stride) = (work.variables[index].size, work.typing().size(element).max(1));
        let inside = start + 1..start.saturating_add_unsigned(size);
        let is_stated = work.plan.locals.iter().any(|it| it.offset == start) || !work.plan.typed.is_empty();
        if let Some(end) = work.plan.frame.reserved.iter().find(|it| inside.contains(it) && !is_stated) {
            let count = ((end - start) as u32).div_ceil(stride);
            let ty = (**element).clone().array(count);
            (work.variables[index].ty, work.variables[index].size) = (ty, count * stride);
        }
    }
}

/// A variable whose address is taken, and that starts inside a slot, is a part of that slot.
fn join_overlaps(work: &mut Work) {
    let (slots, uses) = (slots(work), work.uses());
    let home = |variable: usize| {
        let start = work.frame_offset(variable).filter(|_| uses[variable].escapes > 0)?;
        let slot = slots[..slots.partition_point(|it| it.start <= start)].last()?;
        let size = work.typing().size(&work.variables[variable].ty);
        (slot.variable != variable).then_some((slot.variable as u32, (start - slot.start) as u32, size))
    };
    let homes = Vec::from_iter((0..work.variables.len()).map(home));
    if homes.iter().all(Option::is_none) {
        return;
    }
    let (variables, mut types) = (&work.variables, std::mem::take(&mut work.function.types));
    work.function.rewrite(&mut |expression| {
        if let ExpressionKind::Variable(index) = expression.kind
            && let Some((slot, offset, size)) = homes[index as usize]
        {
            let of = Box::new(Expression::new(ExpressionKind::Variable(slot), None));
            let ty = &variables[index as usize].ty;
            let own = Some(TypeId::of(ty, &mut types));
            (expression.kind, expression.ty) = (ExpressionKind::Bytes { of, offset, size }, own);
            // Some bytes are a number, and would not stand for their address as an array does.
            if matches!(ty.plain(), Type::Array(..) | Type::Record(_)) {
                let pointer = TypeId::of(&ty.clone().pointer(), &mut types);
                *expression = expression
                    .take()
                    .unary(Unary::AddressOf, None)
                    .cast(pointer)
                    .unary(Unary::Dereference, own);
            }
        }
    });
    work.function.types = types;
}

/// In order. Of two that overlap, the later is a temporary of the core's that only happens to be there.
fn slots(work: &mut Work) -> Vec<Slot> {
    let (uses, typing) = (work.uses(), work.typing());
    let slot = |(variable, uses): (usize, Uses)| {
        let size = typing.size(&work.variables[variable].ty);
        (uses.reads + uses.writes + uses.escapes > 0).then_some(())?;
        Some(Slot { variable, start: work.frame_offset(variable)?, size, uses })
    };
    let mut slots = Vec::from_iter(uses.into_iter().enumerate().filter_map(slot));
    slots.sort_by_key(|it| (it.start, it.uses.escapes == 0));
    slots.dedup_by(|next, kept| next.start < kept.end());
    slots
}

fn is_declared(work: &Work, slot: &Slot) -> bool {
    work.plan.locals.iter().any(|it| it.offset == slot.start)
        || work.plan.typed.iter().any(|(id, _)| id.stack_offset() == Some(slot.start))
        || match &work.variables[slot.variable].ty {
            Type::Record(name) => work.plan.inferred.binary_search(name).is_err(),
            ty => matches!(ty, Type::Typedef(..)),
        }
}

/// How many of the slots, from the first on, are one object.
fn reach(work: &Work, slots: &[Slot]) -> usize {
    let (frame, first) = (&work.plan.frame, &slots[0]);
    let barrier = frame.reserved.iter().copied().find(|place| *place > first.start).unwrap_or(i32::MAX);
    let is_open = |it: &&Slot| it.uses.escapes == 0 && it.start < barrier && !is_declared(work, it);
    let joins = |pair: &[Slot]| {
        let is_after_buffer = matches!(work.variables[pair[0].variable].ty, Type::Array(..));
        let is_neighbour = pair[1].start - pair[0].end() < 8 && !is_after_buffer && !frame.has_all_variables;
        pair[1].uses.reads == 0 || pair[1].uses.writes == 0 || is_neighbour
    };
    let candidates = &slots[..1 + slots[1..].iter().take_while(is_open).count()];
    candidates.windows(2).rposition(joins).map_or(1, |last| last + 2)
}

/// What follows its last slot and is nothing else is a part of it too, unless that is only padding.
fn end_of(work: &Work, last: &Slot, next: Option<&Slot>) -> i32 {
    let reserved = work.plan.frame.reserved.iter().copied().find(|place| *place >= last.end());
    let limit =
        reserved.into_iter().chain(next.map(|it| it.start)).min().unwrap_or(work.image.arch.stack_bias());
    if limit - last.end() >= ALIGNMENT { limit } else { last.end() }
}

fn is_array(work: &Work, members: &[Slot], size: u32) -> bool {
    let ty = |it: &Slot| &work.variables[it.variable].ty;
    let is_vector = |it: &Slot| it.size >= 16 && work.typing().integer(ty(it)).is_some();
    let are_alike =
        members.windows(2).all(|pair| pair[0].size == pair[1].size && pair[0].end() == pair[1].start);
    let are_only_set = members[1..].iter().all(|it| it.uses.reads == 0);
    match members {
        _ if members.iter().any(|it| matches!(ty(it), Type::Record(_))) => false,
        [only] => {
            size > only.size
                && (matches!(ty(only), Type::Array(..)) || only.uses.reads + only.uses.writes == 0)
        }
        _ => are_alike && are_only_set && (members.len() >= LEAST_ELEMENTS || members.iter().all(is_vector)),
    }
}

fn members_of(slots: &[Slot], start: i32) -> Vec<ObjectMember> {
    let member = |it: &Slot| ObjectMember {
        variable: it.variable as u32,
        offset: (it.start - start) as u32,
        size: it.size,
    };
    slots.iter().map(member).collect()
}

fn add_structure(work: &mut Work, members: &[Slot], size: u32) {
    let start = members[0].start;
    let (id, depth) = work.stack_name(start);
    let variable =
        work.add_variable(format!("{id}.object"), format!("obj_{depth:x}"), Type::Unknown(1).array(size));
    work.function.objects.push(Object {
        variable: Some(variable),
        start,
        size,
        members: members_of(members, start),
    });
}

/// The first of each list of slots becomes an array of so many bytes, and the others its elements.
fn make_arrays(work: &mut Work, arrays: &[(&[Slot], u32)]) {
    let typing = work.typing();
    // For each variable that was a slot: its array, its offset in that, and its old type.
    let mut homes = vec![None; work.variables.len()];
    for (members, size) in arrays {
        let array = members[0].variable;
        let old = work.variables[array].ty.clone();
        let element = match &old {
            Type::Array(element, _) => (**element).clone(),
            _ if members[0].size <= 8 && members.iter().all(|it| work.variables[it.variable].ty == old) => {
                old.clone()
            }
            _ if members[0].size <= 8 => Type::Unknown(members[0].size),
            _ => Type::Unknown(1),
        };
        for member in members.iter().filter(|it| it.variable != array || !matches!(old, Type::Array(..))) {
            let offset = (member.start - members[0].start) as u32;
            homes[member.variable] = Some((array, offset, work.variables[member.variable].ty.clone()));
        }
        let count = size / typing.size(&element).max(1);
        let ids = Vec::from_iter(members[1..].iter().map(|it| work.variables[it.variable].id.clone()));
        let variable = &mut work.variables[array];
        (variable.size, variable.ty) = (count * typing.size(&element), element.array(count));
        variable.aliases.extend(ids);
    }
    for successor in work.successors.iter_mut().flatten() {
        *successor = homes[*successor as usize].as_ref().map_or(*successor, |home| home.0 as u32);
    }
    let (variables, mut types) = (&work.variables, std::mem::take(&mut work.function.types));
    work.function.rewrite(&mut |expression| {
        let ExpressionKind::Variable(index) = expression.kind else { return };
        let Some((array, offset, old)) = &homes[index as usize] else { return };
        let of = Box::new(Expression::new(ExpressionKind::Variable(*array as u32), None));
        let size = typing.value_size(old);
        expression.ty = Some(TypeId::of(old, &mut types));
        expression.kind = match &variables[*array].ty {
            Type::Array(element, _) if typing.size(element) == size && !matches!(old, Type::Array(..)) => {
                let number = Integer { is_hex: false, ..Integer::new((offset / size).into()) };
                ExpressionKind::Index(of, Box::new(Expression::new(ExpressionKind::Integer(number), None)))
            }
            _ => ExpressionKind::Bytes { of, offset: *offset, size },
        };
    });
    work.function.types = types;
}

fn keep_frame(work: &mut Work) {
    let slots = slots(work);
    let (abi, top) = (program::processor::Abi::of(work.image), work.image.arch.stack_bias());
    // The stack pointer was a multiple of the alignment before the call.
    let phase = top + i32::from(abi.return_address_size);
    let lowest = slots.first().map_or(top, |it| it.start).min(work.plan.frame.bottom);
    let start = phase + (lowest - phase).div_euclid(ALIGNMENT) * ALIGNMENT;
    let end = slots.last().map_or(top, Slot::end).max(top);
    work.function.frame = Some(Object {
        variable: None,
        start,
        size: (end - start) as u32,
        members: members_of(&slots, start),
    });
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn slots_that_only_a_callee_reads_are_members() {
        // sub rsp, 0x18; mov [rsp], rdi; mov [rsp + 8], esi; mov rdi, rsp; call 1f; add rsp, 0x18; ret; 1: mov
        // eax, [rdi + 8]; mov [rdi], eax; ret
        check_pass(
            super::run,
            "4883ec18 48893c24 89742408 4889e7e8 05000000 4883c418 c38b4708 8907c3",
            expect![[r#"
                void f(uint64_t a1, uint32_t a2)
                {
                  uint64_t var_18;
                  uint32_t var_10;

                  var_18 = a1;
                  var_10 = a2;
                  at_1019(&var_18);
                  return;
                }
                =>
                void f(uint64_t a1, uint32_t a2)
                {
                  struct {
                    uint64_t var_18;
                    uint32_t var_10;
                  } obj_18;

                  obj_18.var_18 = a1;
                  obj_18.var_10 = a2;
                  at_1019(&obj_18.var_18);
                  return;
                }
            "#]],
        );
    }

    #[test]
    fn slots_that_are_cleared_in_a_row_are_an_array() {
        // sub rsp, 0x38; pxor xmm0, xmm0; movups [rsp], xmm0; movups [rsp + 0x10], xmm0; movups [rsp + 0x20],
        // xmm0; mov rdi, rsp; call 1f; add rsp, 0x38; ret; 1: inc byte ptr [rdi + 40]; ret
        check_pass(
            super::run,
            "4883ec38 660fefc0 0f110424 0f114424 100f1144 24204889 e7e80500 00004883 c438c3fe 4728c3",
            expect![[r#"
                void f(void)
                {
                  uint128_t var_38;
                  uint128_t var_28;
                  uint128_t var_18;

                  var_38 = 0;
                  var_28 = 0;
                  var_18 = 0;
                  at_1023(&var_38);
                  return;
                }
                =>
                void f(void)
                {
                  uint8_t var_38[48];
                  uint128_t var_28;
                  uint128_t var_18;

                  var_38._0_16_ = 0;
                  var_38._16_16_ = 0;
                  var_38._32_16_ = 0;
                  at_1023(&var_38._0_16_);
                  return;
                }
            "#]],
        );
    }
}
