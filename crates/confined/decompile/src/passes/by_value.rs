//! Makes one structure of the words that are passed as one. The core sees each as a parameter of its own, which C would
//! pass in another way, or would not keep side by side.
//!
//! ```text
//! f(uint64_t a1, uint64_t a2, uint64_t a3)        f(words3 a1)
//! g(v1[0], v1[1], v1[2]);                         g(*(words3 *)v1);
//! ```

use program::processor::Registers;
use program::syntax::{
    Expression, ExpressionKind, Intrinsic, Parameter, Statement, StatementKind, TypeId, Typing, Unary,
    word_count, words_type,
};
use program::{Storage, Type, Variable, VariableId, Warning};

use crate::work::{Work, moved};

/// More words than this are shown as one structure even if they seem to lie in several.
const MAX_LISTED: usize = 12;

/// The function's own parameter.
struct Structure {
    variable: u32,
    ty: TypeId,
    /// Its place from the stack pointer at entry. Words that come in registers have theirs just below the others.
    start: i32,
    size: u32,
    word: u32,
}

impl Structure {
    /// The bytes from an offset on, which the core takes for this type.
    fn part(&self, offset: u32, ty: &Type, typing: Typing, types: &mut Vec<Type>) -> Expression {
        let of = Box::new(Expression::new(ExpressionKind::Variable(self.variable), Some(self.ty)));
        let (size, own) = (typing.value_size(ty), Some(TypeId::of(ty, types)));
        let kind = if size == self.word && offset.is_multiple_of(self.word) && offset < self.size {
            ExpressionKind::Member { of, name: format!("w{}", offset / self.word), through_pointer: false }
        } else {
            ExpressionKind::Bytes { of, offset, size }
        };
        if !matches!(ty.plain(), Type::Array(..) | Type::Record(_)) {
            return Expression::new(kind, own);
        }
        let address = Expression::new(kind, None).unary(Unary::AddressOf, None);
        address.cast(TypeId::of(&ty.clone().pointer(), types)).unary(Unary::Dereference, own)
    }
}

/// The function's own. The tree still means what its p-code does.
pub fn take(work: &mut Work) {
    let Some((structure, in_registers)) = add_parameter(work) else { return };
    let place = |it: &Variable| u32::try_from(it.id.stack_offset()?.checked_sub(structure.start)?).ok();
    let mut offsets = Vec::from_iter(work.variables.iter().map(place));
    offsets[structure.variable as usize] = None;
    take_overlaps(work, &structure);
    drop_saves(work, &offsets, &in_registers);

    // A pointer keeps a variable, and so its type, unless the structure can change.
    let uses = work.uses();
    let is_fixed =
        uses.iter().zip(&offsets).all(|(it, offset)| offset.is_none() || it.escapes + it.writes == 0);
    let mut copies = Vec::from_iter(in_registers.iter().map(|(index, offset)| (*index, *offset)));
    copies.extend(offsets.iter().enumerate().filter_map(|(index, offset)| Some((index, (*offset)?))));
    copies.retain(|(index, _)| {
        let (variable, uses) = (&work.variables[*index], uses[*index]);
        let is_pointer = variable.ty.pointee().is_some() && uses.reads > 1;
        let needs_copy = if is_fixed { is_pointer || uses.writes > 0 } else { offsets[*index].is_none() };
        needs_copy && uses.reads + uses.writes > 0
    });
    in_registers.iter().for_each(|(index, offset)| offsets[*index] = Some(*offset));
    copies.iter().for_each(|(index, _)| offsets[*index] = None);

    let (typing, mut types) = (work.typing(), std::mem::take(&mut work.function.types));
    let variables = &mut work.variables;
    work.function.each_expression_mut(&mut |expression| {
        let (offset, ty) = match &expression.kind {
            ExpressionKind::Variable(index) => {
                (offsets[*index as usize], variables[*index as usize].ty.clone())
            }
            ExpressionKind::Bytes { of, offset, size } if let ExpressionKind::Variable(index) = of.kind => {
                let ty = expression.ty.map_or(Type::Unknown(*size), |ty| types[ty.0 as usize].clone());
                let ty = if typing.value_size(&ty) == *size && !matches!(ty.plain(), Type::Array(..)) {
                    ty
                } else {
                    Type::Unknown(*size)
                };
                (offsets[index as usize].map(|it| it + offset), ty)
            }
            ExpressionKind::Frame(place) => {
                let ty = expression.ty.map_or(Type::Unknown(1), |ty| types[ty.0 as usize].clone());
                ((place - i64::from(structure.start)).try_into().ok(), ty)
            }
            // An array that is cast stands for its address.
            ExpressionKind::Cast(_, inner)
                if let ExpressionKind::Variable(index) = inner.kind
                    && let (Some(offset), Type::Array(..)) =
                        (offsets[index as usize], &variables[index as usize].ty)
                    && expression.ty.is_some_and(|it| types[it.0 as usize].pointee().is_some()) =>
            {
                let word = structure.part(offset, &Type::Unknown(structure.word), typing, &mut types);
                expression.kind = ExpressionKind::Unary(Unary::AddressOf, Box::new(word));
                return;
            }
            _ => return,
        };
        if let Some(offset) = offset {
            *expression =
                Expression { address: expression.address, ..structure.part(offset, &ty, typing, &mut types) };
        }
    });
    let copy = |(index, offset): (usize, u32)| {
        let variable = &mut variables[index];
        let old =
            std::mem::replace(&mut variable.id, VariableId(format!("word{}@+0x0", offset / structure.word)));
        variable.aliases.extend((offset > 0).then_some(old));
        variable.name = "v0".into();
        let ty = Some(TypeId::of(&variable.ty, &mut types));
        let place = Box::new(Expression::new(ExpressionKind::Variable(index as u32), ty));
        let value = Box::new(structure.part(offset, &variable.ty, typing, &mut types));
        let kind = StatementKind::Expression(Expression::new(ExpressionKind::Assign(None, place, value), ty));
        Statement { kind, address: None }
    };
    work.function.body.splice(..0, Vec::from_iter(copies.into_iter().map(copy)));
    work.function.types = types;
    for successor in work.successors.iter_mut().flatten().filter(|it| offsets[**it as usize].is_some()) {
        *successor = structure.variable;
    }
}

/// A loop that steps before it reads starts a little below the structure, and the core makes a variable from there on.
fn take_overlaps(work: &mut Work, structure: &Structure) {
    let distance = |it: &Variable| {
        let below = structure.start - it.id.stack_offset()?;
        (below > 0 && below.unsigned_abs() < it.size).then_some(below)
    };
    let Some((index, below)) =
        work.variables.iter().enumerate().find_map(|(index, it)| Some((index, distance(it)?)))
    else {
        return;
    };
    if below > 2 * structure.word as i32 {
        let message =
            format!("`{}` runs on into the structure among the parameters", work.variables[index].name);
        return work.warnings.push(Warning::at(work.plan.entry, message));
    }
    let (own, types) = (work.variables[index].ty.clone(), &mut work.function.types);
    let start = Expression::new(ExpressionKind::Variable(structure.variable), Some(structure.ty))
        .unary(Unary::AddressOf, None);
    let start = start.cast(TypeId::of(&Type::Unknown(1).pointer(), types));
    let pointer = moved(start, (-below).into(), structure.word as u8, types)
        .cast(TypeId::of(&own.clone().pointer(), types));
    let place = pointer.unary(Unary::Dereference, Some(TypeId::of(&own, types)));
    work.function.rewrite(&mut |expression| {
        if expression.kind == ExpressionKind::Variable(index as u32) {
            *expression = place.clone();
        }
    });
}

/// Puts it in the place of its words. Also returns the variables of those that come in registers, with their offsets.
fn add_parameter(work: &mut Work) -> Option<(Structure, Vec<(usize, u32)>)> {
    let (passing, word) = (work.plan.passing(None, Some(work.plan.entry))?, work.function.word);
    let storages = Vec::from_iter(passing.structure.iter().map(|it| passing.slots[*it].storage));
    let offset_of = |parameter: &Parameter| {
        let id = &work.variables[parameter.variable? as usize].id;
        let register = id.register_at_entry().and_then(|it| Registers::of(work.image.arch).number(it));
        let storage = register.map(Storage::Register).or(id.stack_offset().map(Storage::Stack))?;
        storages.iter().position(|it| *it == storage).map(|it| it as u32 * u32::from(word))
    };
    let offsets = Vec::from_iter(work.function.parameters.iter().map(offset_of));
    let position = offsets.iter().position(Option::is_some)?;
    let registers = storages.iter().filter(|it| matches!(it, Storage::Register(_))).count() as u32;
    let homes = registers * u32::from(word);
    let start = program::processor::Abi::of(work.image).first_stack_argument - homes as i32;
    let (ty, (id, _)) = (words_type(storages.len(), word), work.stack_name(start));
    let variable = work.add_variable(id, format!("a{}", position + 1), ty.clone());
    work.variables[variable as usize].is_parameter = true;
    let (ty, mut in_registers) = (TypeId::of(&ty, &mut work.function.types), Vec::new());

    for (old, (parameter, offset)) in
        std::mem::take(&mut work.function.parameters).into_iter().zip(offsets).enumerate()
    {
        let (parameters, index) = (&mut work.function.parameters, parameter.variable.map(|it| it as usize));
        parameters.extend((old == position).then_some(Parameter { ty, variable: Some(variable) }));
        parameters.extend(offset.is_none().then_some(parameter));
        let Some((index, own)) = index.map(|it| (it, &mut work.variables[it])) else { continue };
        own.is_parameter = offset.is_none();
        in_registers.extend(offset.filter(|it| *it < homes).map(|it| (index, it)));
        if own.name == format!("a{}", old + 1) {
            own.name = format!("a{}", parameters.len());
        }
    }
    work.function.variadic = false;
    let size = work.variables[variable as usize].size;
    Some((Structure { variable, ty, start, size, word: word.into() }, in_registers))
}

/// The statements at the start that store the registers in their places.
fn drop_saves(work: &mut Work, offsets: &[Option<u32>], in_registers: &[(usize, u32)]) {
    let (uses, variables, mut is_at_start) = (work.uses(), &work.variables, true);
    work.function.body.retain(|statement| {
        let StatementKind::Expression(Expression { kind: ExpressionKind::Assign(_, place, value), .. }) =
            &statement.kind
        else {
            is_at_start = false;
            return true;
        };
        let (place, into, size) = match &place.kind {
            ExpressionKind::Bytes { of, offset, size } => (of, *offset, Some(*size)),
            _ => (place, 0, None),
        };
        let (ExpressionKind::Variable(place), ExpressionKind::Variable(value)) =
            (&place.kind, &value.uncast().kind)
        else {
            return true;
        };
        let (place, value) = (*place as usize, *value as usize);
        let is_save = offsets[place].is_some_and(|it| in_registers.contains(&(value, it + into)))
            && size.unwrap_or(variables[place].size) == variables[value].size;
        !(is_at_start && is_save && uses[value].writes == 0)
    });
}

/// Those of its calls. The tree is C by now.
pub fn pass(work: &mut Work) {
    let (plan, typing, word) = (work.plan, work.typing(), work.function.word);
    let [in_objects, in_frame] =
        [&work.function.objects[..], work.function.frame.as_slice()].map(|objects| {
            let mut homes = vec![None; work.variables.len()];
            for object in objects {
                object
                    .members
                    .iter()
                    .for_each(|it| homes[it.variable as usize] = Some((object.start, it.offset)));
            }
            homes
        });
    let mut types = std::mem::take(&mut work.function.types);
    work.function.rewrite(&mut |expression| {
        let ExpressionKind::Call(callee, arguments) = &mut expression.kind else { return };
        let direct =
            if let ExpressionKind::Global { address, .. } = callee.kind { Some(address) } else { None };
        let Some(positions) = plan.passing(expression.address, direct).map(|it| it.structure) else { return };
        if positions.last().is_none_or(|last| *last >= arguments.len()) {
            return;
        }
        let ty = words_type(positions.len(), word);
        let mut words = Vec::from_iter(positions.iter().rev().map(|it| arguments.remove(*it)));
        words.reverse();
        let (count, id) = (word_count(&ty).unwrap_or_default(), TypeId::of(&ty, &mut types));
        let places =
            Places { typing, types: &types, homes: if count > MAX_LISTED { &in_frame } else { &in_objects } };
        let argument = match places.start_of_row(&words).filter(|_| count == words.len()) {
            Some(start) => whole(start, id, typing, &mut types),
            None => {
                Expression::new(ExpressionKind::Intrinsic(Intrinsic::Words(count as u32), words), Some(id))
            }
        };
        arguments.insert(positions[0], argument);
        // A pointer's prototype has been made for the words.
        if let ExpressionKind::Cast(to, _) = &mut callee.kind
            && let Some(Type::Function(mut own)) = types[to.0 as usize].pointee().cloned()
            && own.parameters.len() > positions[positions.len() - 1]
        {
            positions.iter().rev().for_each(|it| _ = own.parameters.remove(*it));
            own.parameters.insert(positions[0], ty);
            *to = TypeId::of(&Type::Function(own).pointer(), &mut types);
            callee.ty = Some(*to);
        }
    });
    work.function.types = types;
}

/// The structure that starts with this place.
fn whole(start: Expression, ty: TypeId, typing: Typing, types: &mut Vec<Type>) -> Expression {
    let is_zero = |it: &Expression| matches!(it.kind, ExpressionKind::Integer(it) if it.magnitude == 0);
    let is_first = |of: &Expression, name: &str| {
        let record = of.ty.map(|it| &types[it.0 as usize]).map(|it| it.pointee().unwrap_or(it));
        record.and_then(|it| typing.member(it, name)).is_some_and(|it| it.0 == 0)
    };
    let address = match start.kind {
        ExpressionKind::Unary(Unary::Dereference, pointer) => match pointer.kind {
            ExpressionKind::Cast(_, inner) => *inner,
            _ => *pointer,
        },
        ExpressionKind::Index(array, index) if is_zero(&index) => *array,
        ExpressionKind::Bytes { of, offset: 0, .. } => return whole(*of, ty, typing, types),
        ExpressionKind::Member { of, ref name, through_pointer } if is_first(&of, name) => {
            if !through_pointer {
                return whole(*of, ty, typing, types);
            }
            *of
        }
        _ if start.ty == Some(ty) => return start,
        _ if start.ty.is_some_and(|it| matches!(types[it.0 as usize].plain(), Type::Array(..))) => start,
        _ => {
            let pointer = start.ty.map(|it| TypeId::of(&types[it.0 as usize].clone().pointer(), types));
            start.unary(Unary::AddressOf, pointer)
        }
    };
    let pointer = TypeId::of(&types[ty.0 as usize].clone().pointer(), types);
    address.cast(pointer).unary(Unary::Dereference, Some(ty))
}

struct Places<'p> {
    typing: Typing<'p>,
    types: &'p [Type],
    /// For each variable in an object: where that starts, and its own offset.
    homes: &'p [Option<(i32, u32)>],
}

impl Places<'_> {
    fn ty(&self, expression: &Expression) -> Option<&Type> {
        self.types.get(expression.ty?.0 as usize)
    }

    /// The first, if all are read from places that follow each other.
    fn start_of_row(&self, words: &[Expression]) -> Option<Expression> {
        let word = self.typing.word;
        let is_word = |it: &Expression| {
            self.ty(it).is_some_and(|ty| {
                self.typing.size(ty) == u32::from(word) && !matches!(ty.plain(), Type::Array(..))
            })
        };
        let located = |it: &Expression| {
            let mut place = it;
            while let ExpressionKind::Cast(_, inner) | ExpressionKind::BitCast(_, inner) = &place.kind {
                place = inner;
            }
            (is_word(it) && is_word(place)).then(|| Some((place.clone(), self.locate(place)?)))?
        };
        let all = words.iter().map(located).collect::<Option<Vec<_>>>()?;
        let (start, (base, offset)) = all.first()?;
        let follows = |(index, (_, own)): (i64, &(Expression, (Expression, i64)))| {
            own.0.is_same_as(base) && own.1 == offset + index * i64::from(word)
        };
        (0..).zip(&all).all(follows).then(|| start.clone())
    }

    /// A place as a distance from something that has no effects.
    fn locate(&self, place: &Expression) -> Option<(Expression, i64)> {
        let number = |it: &Expression| {
            if let ExpressionKind::Integer(it) = it.kind { i64::try_from(it.c_value()).ok() } else { None }
        };
        let base = |pointer: &Expression| {
            let pointer = pointer.uncast();
            matches!(pointer.kind, ExpressionKind::Variable(_))
                .then(|| Expression::new(pointer.kind.clone(), None).unary(Unary::Dereference, None))
        };
        match &place.kind {
            ExpressionKind::Variable(index) => Some(match self.homes[*index as usize] {
                Some((start, offset)) => {
                    (Expression::new(ExpressionKind::Frame(start.into()), None), offset.into())
                }
                None => (Expression::new(place.kind.clone(), None), 0),
            }),
            ExpressionKind::Member { of, name, through_pointer } => {
                let record = if *through_pointer { self.ty(of)?.pointee()? } else { self.ty(of)? };
                let (base, start) = if *through_pointer { (base(of)?, 0) } else { self.locate(of)? };
                Some((base, start + i64::from(self.typing.member(record, name)?.0)))
            }
            ExpressionKind::Bytes { of, offset, .. } => {
                self.locate(of).map(|it| (it.0, it.1 + i64::from(*offset)))
            }
            ExpressionKind::Index(array, index) => {
                let is_array = matches!(self.ty(array)?.plain(), Type::Array(..));
                let (base, start) = if is_array { self.locate(array)? } else { (base(array)?, 0) };
                Some((base, start + number(index)?.checked_mul(self.typing.size(self.ty(place)?).into())?))
            }
            ExpressionKind::Unary(Unary::Dereference, pointer) => Some((base(pointer)?, 0)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;
    use program::Arch;

    use crate::testing::check;

    #[test]
    fn words_on_the_stack_while_registers_are_free_are_a_structure() {
        // mov rax, [rsp + 8]; add rax, [rsp + 0x18]; mov ecx, [rsp + 0x14]; add rax, rcx; add rax, rdi; ret
        check(
            Arch::X86_64,
            "488b442408 4803442418 8b4c2414 4801c8 4801f8 c3",
            expect![[r#"
            int64_t f(int64_t a1, words3 a2)
            {
              return a2.w0 + a2.w2 + (a2.w1 >> 0x20) + a1;
            }
        "#]],
        );
    }

    #[test]
    fn words_that_are_read_in_a_row_are_passed_as_one() {
        // push [rdi + 16]; push [rdi + 8]; push [rdi]; call 1f; add rsp, 24; ret
        // 1: mov rax, [rsp + 8]; add rax, [rsp + 0x18]; ret
        check(
            Arch::X86_64,
            "ff7710 ff7708 ff37 e805000000 4883c418 c3 488b442408 4803442418 c3",
            expect![[r#"
                uint64_t f(uint64_t *a1)
                {
                  return at_1012(*(words3 *)a1);
                }
            "#]],
        );
    }
}
