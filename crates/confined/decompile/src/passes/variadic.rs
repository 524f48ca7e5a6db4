//! Shows a variadic function's unnamed arguments as such.
//!
//! Its machine code saves the argument registers in the frame, and points a `va_list` at those and into its caller's
//! frame. C cannot name either place. So the saving goes, and the addresses become `va_stack(last)` and
//! `va_registers(last)`. Where they do nothing but fill a `va_list` of x86-64 or AArch64, that becomes `va_start`.

use program::processor::Registers;
use program::syntax::{Expression, ExpressionKind, Intrinsic, Statement, StatementKind, TypeId, Unary};
use program::{Arch, Type, Variable};

use crate::work::{Work, moved};

pub fn run(work: &mut Work) {
    let (Some(unnamed), Some(last)) = (&work.plan.frame.unnamed, work.function.parameters.last()) else {
        return;
    };
    let last = Expression::new(ExpressionKind::Variable(last.variable.unwrap_or(0)), Some(last.ty));
    let area = |offset: i32| match &unnamed.area {
        _ if offset >= unnamed.on_stack => Some((Intrinsic::UnnamedOnStack, offset - unnamed.on_stack)),
        Some((range, base)) if range.contains(&offset) => {
            Some((Intrinsic::UnnamedInRegisters, offset - base))
        }
        _ => None,
    };
    let saved_at = |variable: &Variable| {
        let number = Registers::of(work.image.arch).number(variable.id.register_at_entry()?)?;
        let padding = if work.image.arch.endian() == program::Endian::Big {
            u32::from(work.function.word).saturating_sub(variable.size)
        } else {
            0
        };
        unnamed.saved.iter().find(|it| it.0 == number).map(|it| it.1 + padding as i32)
    };
    let place = |it: &Variable| {
        it.id.stack_offset().or_else(|| saved_at(it)).filter(|at| !it.is_parameter && area(*at).is_some())
    };
    let places = Vec::from_iter(work.variables.iter().map(place));
    drop_saves(work, &places);

    let (word, variables) = (work.function.word, &work.variables);
    let mut types = std::mem::take(&mut work.function.types);
    work.function.each_expression_mut(&mut |expression| {
        let place_of = |it: &Expression| match it.kind {
            ExpressionKind::Variable(index) => {
                Some((places[index as usize]?, variables[index as usize].ty.clone()))
            }
            ExpressionKind::Frame(offset) => {
                let ty = it.ty.map_or(Type::Unknown(1), |ty| types[ty.0 as usize].clone());
                Some((offset.try_into().ok().filter(|at| area(*at).is_some())?, ty))
            }
            _ => None,
        };
        let (offset, ty, is_address) = match &expression.kind {
            ExpressionKind::Unary(Unary::AddressOf, inner) if let Some((at, ty)) = place_of(inner) => {
                (at, ty, true)
            }
            ExpressionKind::Bytes { of, offset, size } if let Some((at, _)) = place_of(of) => {
                (at + *offset as i32, Type::Unsigned(*size as u8), false)
            }
            _ => match place_of(expression) {
                Some((at, Type::Array(element, _))) => (at, *element, true),
                Some((at, ty)) => (at, ty, false),
                None => return,
            },
        };
        let Some((which, distance)) = area(offset) else { return };
        let start = Expression::new(ExpressionKind::Intrinsic(which, vec![last.clone()]), None);
        let pointer =
            moved(start, distance.into(), word, &mut types).cast(TypeId::of(&ty.pointer(), &mut types));
        let pointer = Expression { address: expression.address, ..pointer };
        *expression = if is_address {
            Expression { code: Some(program::ssa::Opcode::PtrSub), ..pointer }
        } else {
            pointer.unary(Unary::Dereference, None)
        };
    });
    work.function.types = types;
    if matches!(work.image.arch, Arch::X86_64 | Arch::AArch64) {
        start_lists(work, &last);
    }
}

fn assignment(statement: &Statement) -> Option<(&Expression, &Expression)> {
    match &statement.kind {
        StatementKind::Expression(Expression { kind: ExpressionKind::Assign(_, place, value), .. }) => {
            Some((place, value))
        }
        _ => None,
    }
}

fn is_computed(value: &Expression) -> bool {
    let mut is_computed = false;
    value.visit(&mut |it| {
        is_computed |= matches!(it.kind, ExpressionKind::Binary(..) | ExpressionKind::Index(..))
    });
    is_computed
}

/// Also the test of whether there are any floating-point registers to save.
fn drop_saves(work: &mut Work, places: &[Option<i32>]) {
    let variables = &work.variables;
    let all_variables = |expression: &Expression, holds: &dyn Fn(usize) -> bool| {
        let (mut any, mut all) = (false, true);
        expression.visit(&mut |it| match it.kind {
            ExpressionKind::Variable(index) => (any, all) = (true, all && holds(index as usize)),
            ExpressionKind::Unary(Unary::Dereference, _) | ExpressionKind::Call(..) => all = false,
            _ => {}
        });
        any && all
    };
    let is_from_caller =
        |index: usize| !variables[index].is_parameter && variables[index].id.register_at_entry().is_some();
    let is_in_area = |index: usize| places[index].is_some() && variables[index].id.stack_offset().is_some();
    work.function.each_block_mut(&mut |block| {
        block.retain(|statement| match (&statement.kind, assignment(statement)) {
            (_, Some((_, value))) if is_computed(value) => true,
            (_, Some((place, value))) => {
                !(all_variables(place, &is_in_area) && all_variables(value, &is_from_caller))
            }
            (StatementKind::If { condition, then, otherwise }, _) => {
                !(then.is_empty() && otherwise.is_empty() && all_variables(condition, &is_from_caller))
            }
            _ => true,
        });
    });
}

/// What is assigned to a member of a `va_list`.
#[derive(Clone, Copy, PartialEq)]
enum Member {
    /// An offset into the saved registers, by its low half.
    Offset(u32),
    Address,
}

fn member(value: &Expression) -> Option<Member> {
    match &value.uncast().kind {
        ExpressionKind::Integer(it) if it.is_negative => {
            Some(Member::Offset((it.magnitude as u32).wrapping_neg()))
        }
        ExpressionKind::Integer(it) => Some(Member::Offset(it.magnitude as u32)),
        ExpressionKind::Intrinsic(Intrinsic::UnnamedOnStack | Intrinsic::UnnamedInRegisters, _) => {
            Some(Member::Address)
        }
        ExpressionKind::Binary(_, start, _) => member(start).filter(|it| *it == Member::Address),
        _ => None,
    }
}

fn start_lists(work: &mut Work, last: &Expression) {
    use Member::{Address, Offset};
    let uses = work.uses();
    let offsets = Vec::from_iter((0..uses.len()).map(|index| work.frame_offset(index)));
    let is_integer = |it: &&Variable| it.is_parameter && !matches!(it.ty, Type::Float(_));
    let named_bytes = 8 * work.variables.iter().filter(is_integer).count() as u32;
    // Each member has eight bytes, or two of them share those.
    let (wanted, ty) = match work.image.arch {
        Arch::X86_64 => (vec![Offset(named_bytes), Address, Address], Type::Unknown(8).array(3)),
        _ => (vec![Address, Address, Address, Offset(named_bytes.wrapping_sub(64))], Type::Unknown(32)),
    };
    let size = 8 * wanted.len() as i32;
    let assigned = |statement: &Statement| {
        let (place, value) = assignment(statement)?;
        let ExpressionKind::Variable(index) = place.kind else { return None };
        let is_only_set = uses[index as usize].reads == 0 && uses[index as usize].writes == 1;
        Some((offsets[index as usize].filter(|_| is_only_set)?, index, member(value)?))
    };
    let mut lists = Vec::new();
    work.function.each_block_mut(&mut |block| {
        let all = Vec::from_iter(block.iter().map(assigned));
        let is_list = |start: i32| {
            let is_set = |(offset, wanted): (i32, &Member)| {
                all.iter().flatten().any(|it| (it.0, it.2) == (offset, *wanted))
            };
            (start..).step_by(8).zip(&wanted).all(is_set)
        };
        let mut starts = Vec::new();
        for (statement, &(start, list, _)) in
            block.iter_mut().zip(&all).filter_map(|(a, b)| Some((a, b.as_ref()?)))
        {
            if is_list(start) {
                let operands = vec![Expression::new(ExpressionKind::Variable(list), None), last.clone()];
                let call = Expression::new(ExpressionKind::Intrinsic(Intrinsic::VaStart, operands), None);
                statement.kind = StatementKind::Expression(call);
                starts.push(start);
                lists.push(list);
            }
        }
        let is_inside = |offset: i32| starts.iter().any(|start| (start + 1..start + size).contains(&offset));
        let mut members = all.iter().map(|it| it.is_some_and(|it| is_inside(it.0)));
        block.retain(|_| members.next() != Some(true));
    });
    for list in &lists {
        let variable = &mut work.variables[*list as usize];
        (variable.ty, variable.size) = (Type::Typedef("va_list".into(), Box::new(ty.clone())), size as u32);
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn the_saving_of_registers_becomes_va_start() {
        // sub rsp, 0x58; mov [rsp + 0x28], rsi; mov [rsp + 0x30], rdx; mov [rsp + 0x38], rcx; mov [rsp +
        // 0x40], r8; mov [rsp + 0x48], r9; lea rax, [rsp + 0x60]; mov [rsp + 0x10], rax; lea rax, [rsp +
        // 0x20]; mov [rsp + 0x18], rax; mov dword ptr [rsp + 8], 8; lea rsi, [rsp + 8]; call 1f; add rsp,
        // 0x58; ret; 1: mov [rdi], rsi; ret
        check_pass(
            super::run,
            "4883ec58 48897424 28488954 24304889 4c24384c 89442440 4c894c24 48488d44 24604889 44241048
            8d442420 48894424 18c74424 08080000 00488d74 2408e805 00000048 83c458c3 488937c3",
            expect![[r#"
                uint8_t *f(uint64_t a1, ...)
                {
                  uint8_t *v1;
                  uint32_t var_50[2];
                  uint8_t *var_48;
                  uint8_t *var_40;
                  uint8_t var_38[8];

                  var_48 = &caller_frame_8;
                  var_40 = var_38;
                  v1 = var_40;
                  var_50[0] = 8;
                  at_1048(a1, var_50);
                  return v1;
                }
                =>
                uint8_t *f(uint64_t a1, ...)
                {
                  uint8_t *v1;
                  uint32_t var_50[2];
                  uint8_t *var_48;
                  uint8_t *var_40;
                  uint8_t var_38[8];

                  var_48 = (uint8_t *)va_stack(a1);
                  var_40 = (uint8_t *)va_registers(a1);
                  v1 = var_40;
                  var_50[0] = 8;
                  at_1048(a1, var_50);
                  return v1;
                }
            "#]],
        );
    }
}
