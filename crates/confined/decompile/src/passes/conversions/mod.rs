//! Makes the C compute exactly what the p-code does, with no more casts than that takes.
//!
//! P-code works on bits: each operation has a size, and says itself whether it is signed or floating-point. C decides
//! that from the types of the operands, after promoting and balancing them. So the core's casts between integers are
//! dropped, and each operation asks of its operands just what it needs:
//!
//! ```text
//! (uint64_t)a + b       a + b              b has eight bytes, so C widens a
//! c + 1 == 0            (uint8_t)(c + 1) == 0    c has one byte, and C would compute in four
//! x = f;                x = bit_cast(uint32_t, f);    C would convert the value
//! ```
//!
//! `value` has the invariant that makes this work, `operations` has what each operation needs, `places` has
//! variables and memory, and `pointers` has sums of addresses.

mod calls;
mod operations;
mod places;
mod pointers;
mod value;

use program::nesting::with_stack;
use program::syntax::{
    Case, Expression, ExpressionKind, Integer, IntegerType, PartMut, Statement, StatementKind, TypeId, Typing,
};
use program::{Storage, Type, Variable};

use crate::work::Work;

struct Converter<'c> {
    typing: Typing<'c>,
    plan: &'c program::plan::Plan,
    types: Vec<Type>,
    variables: &'c [Variable],
    /// How many arguments can be passed in them.
    float_registers: usize,
}

pub fn run(work: &mut Work) {
    demote_booleans(work);
    let typing = work.typing();
    let widen = |ty: &Type| match typing.integer(ty) {
        Some(odd) if !odd.size.is_power_of_two() => Type::Unsigned(odd.size.next_power_of_two()),
        _ if *ty == Type::Code => Type::Unknown(1),
        _ => ty.clone(),
    };
    work.variables.iter_mut().for_each(|it| it.ty = widen(&it.ty));
    let abi = program::processor::Abi::of(work.image);
    let float_registers =
        if abi.positional || abi.own_address.is_some() { 0 } else { abi.float_arguments.len().min(8) };
    keep_out_of_float_registers(work, float_registers);
    let function = &mut work.function;
    let result = signed_if_negative(function).unwrap_or(widen(function.ty(function.result)));
    let types = std::mem::take(&mut function.types);
    let mut converter =
        Converter { typing, plan: work.plan, types, variables: &work.variables, float_registers };
    function.result = converter.id(&result);
    for parameter in &mut function.parameters {
        let declared = parameter.variable.map(|index| work.variables[index as usize].ty.clone());
        parameter.ty = declared.map_or(parameter.ty, |ty| converter.id(&ty));
    }
    function.each_block_mut(&mut |block| block.iter_mut().for_each(|it| converter.statement(it, &result)));
    function.types = converter.types;
}

/// C would pass a parameter in a floating-point register if it were a float, and one were free.
fn keep_out_of_float_registers(work: &mut Work, float_registers: usize) {
    let Some(own) = work.plan.callee(work.plan.entry) else { return };
    let program::Prototype::Inferred { parameters: slots, .. } = &own.prototype else { return };
    let registers = program::processor::Registers::of(work.image.arch);
    let has_room = slots.iter().filter(|it| it.float).count() < float_registers;
    for variable in work.variables.iter_mut().filter(|it| it.is_parameter) {
        let in_register =
            variable.id.register_at_entry().and_then(|it| registers.number(it)).map(Storage::Register);
        let storage = in_register.or(variable.id.stack_offset().filter(|_| has_room).map(Storage::Stack));
        let is_general = slots.iter().any(|it| Some(it.storage) == storage && !it.float)
            && own.parameter_types.iter().all(|it| Some(it.0) != storage);
        if is_general && matches!(variable.ty, Type::Float(4 | 8)) {
            variable.ty = Type::Unknown(variable.size);
        }
    }
}

/// Of a result of unknown type, only a function that returns a small negative number shows the sign.
fn signed_if_negative(function: &mut program::syntax::Function) -> Option<Type> {
    let (&Type::Unknown(size @ (4 | 8)), mut is_signed) = (function.ty(function.result), false) else {
        return None;
    };
    let is_negative = |it: &Integer| {
        (-0x1000..0).contains(&IntegerType { size: size as u8, is_signed: true }.wrap(if it.is_negative {
            -i128::from(it.magnitude)
        } else {
            it.magnitude.into()
        }))
    };
    function.each_block_mut(&mut |block| {
        let returned = block
            .iter()
            .filter_map(|it| if let StatementKind::Return(value) = &it.kind { value.as_ref() } else { None });
        is_signed |= returned
            .into_iter()
            .any(|it| matches!(&it.uncast().kind, ExpressionKind::Integer(it) if is_negative(it)));
    });
    is_signed.then_some(Type::Signed(size as u8))
}

/// C turns all that is put in a `bool` into 0 or 1, so a variable that can hold more is none.
fn demote_booleans(work: &mut Work) {
    let mut has_changed = work.variables.iter().any(|it| it.ty == Type::Bool);
    while std::mem::take(&mut has_changed) {
        let (function, variables) = (&work.function, &mut work.variables);
        function.each_expression(&mut |expression| {
            let ExpressionKind::Assign(_, place, value) = &expression.kind else { return };
            let ExpressionKind::Variable(index) = place.kind else { return };
            let is_boolean = match value.uncast().kind {
                ExpressionKind::Variable(other) => variables[other as usize].ty == Type::Bool,
                ExpressionKind::Integer(Integer { magnitude, is_negative, .. }) => {
                    magnitude <= 1 && !is_negative
                }
                ExpressionKind::Binary(operator, ..) => operations::gives_truth(operator),
                ExpressionKind::Unary(program::syntax::Unary::Not, _) | ExpressionKind::Bool(_) => true,
                ExpressionKind::Unary(program::syntax::Unary::Dereference, _)
                | ExpressionKind::Conditional(..) => false,
                _ => value.uncast().ty.is_some_and(|ty| *function.ty(ty) == Type::Bool),
            };
            if variables[index as usize].ty == Type::Bool && !is_boolean {
                (variables[index as usize].ty, has_changed) = (Type::Unknown(1), true);
            }
        });
    }
}

impl Converter<'_> {
    fn id(&mut self, ty: &Type) -> TypeId {
        TypeId::of(ty, &mut self.types)
    }

    fn ty(&self, id: Option<TypeId>) -> Option<Type> {
        self.types.get(id?.0 as usize).cloned()
    }

    fn statement(&mut self, statement: &mut Statement, result: &Type) {
        match &mut statement.kind {
            StatementKind::Return(Some(returned)) => {
                let value = self.value(returned.take());
                *returned = self.assigned(result, value);
            }
            StatementKind::Switch { value, cases } => self.switch(value, cases),
            _ => statement.each_part_mut(&mut |part| {
                if let PartMut::Expression(expression) = part {
                    *expression = self.condition(expression.take());
                }
            }),
        }
    }

    /// An expression of which only the effect or the truth counts.
    fn condition(&mut self, expression: Expression) -> Expression {
        let is_assignment = matches!(expression.kind, ExpressionKind::Assign(..));
        let value = self.value(expression);
        if is_assignment && !value.size.is_power_of_two() {
            value.expression
        } else {
            self.clean(value).expression
        }
    }

    fn value(&mut self, expression: Expression) -> value::Value {
        let address = expression.address;
        let mut value = with_stack(|| self.compute(expression));
        value.expression.address = value.expression.address.or(address);
        value
    }

    fn switch(&mut self, chooser: &mut Expression, cases: &mut [Case]) {
        let value = self.value(chooser.take());
        let value = self.integer(value);
        let size = value.size;
        let mut labels = Vec::from_iter(cases.iter_mut().flat_map(|it| &mut it.values));
        for label in &mut labels {
            **label = label.uncast().clone();
            let bits = match label.kind {
                ExpressionKind::Null => 0,
                ExpressionKind::Float { value, size: 4 } => (value as f32).to_bits().into(),
                ExpressionKind::Float { value, .. } => value.to_bits(),
                _ => continue,
            };
            **label = Expression::new(ExpressionKind::Integer(Integer::new(bits.into())), None);
        }
        let number =
            |label: &Expression| if let ExpressionKind::Integer(it) = label.kind { Some(it) } else { None };
        let numbers = Vec::from_iter(labels.iter().filter_map(|it| number(it)));
        let is_small = |it: &Integer| !it.is_negative && it.magnitude >> (8 * size.min(4) - 1) == 0;
        if numbers.iter().all(is_small) {
            *chooser = self.clean(value).expression;
            return;
        }
        let is_signed = numbers.iter().any(|it| it.is_negative);
        let value = self.extended(value, is_signed);
        let value = self.widened(value);
        *chooser = self.extended(value, is_signed).expression;
        for label in labels {
            if let Some(integer) = number(label) {
                let literal = self.literal(integer, size);
                *label = self.extended(literal, is_signed).expression;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn c_widens_where_the_other_operand_is_wide() {
        // mov eax, esi; add rax, [rdi]; mov [rdi + 8], rax; movsxd rax, edx; imul rax, rax; mov [rdi + 16],
        // rax; ret
        check_pass(
            super::run,
            "89f04803 07488947 084863c2 480fafc0 48894710 c3",
            expect![[r#"
            int64_t f(int64_t *a1, uint32_t a2, int32_t a3)
            {
              int64_t v1;

              a1[1] = (uint64_t)a2 + *a1;
              v1 = (int64_t)a3 * (int64_t)a3;
              a1[2] = v1;
              return v1;
            }
            =>
            int64_t f(int64_t *a1, uint32_t a2, int32_t a3)
            {
              int64_t v1;

              a1[1] = a2 + *a1;
              v1 = (int64_t)a3 * a3;
              a1[2] = v1;
              return v1;
            }
        "#]],
        );
    }

    #[test]
    fn addresses_of_bytes_are_added_and_subtracted_as_pointers() {
        // mov byte ptr [rdi], 1; mov byte ptr [rsi], 2; mov rax, rsi; sub rax, rdi; ret
        check_pass(
            super::run,
            "c60701 c60602 4889f0 4829f8 c3",
            expect![[r#"
            int64_t f(uint8_t *a1, uint8_t *a2)
            {
              *a1 = 1;
              *a2 = 2;
              return (int64_t)a2 - (int64_t)a1;
            }
            =>
            int64_t f(uint8_t *a1, uint8_t *a2)
            {
              *a1 = 1;
              *a2 = 2;
              return a2 - a1;
            }
        "#]],
        );
    }

    #[test]
    fn a_mask_makes_a_cast_needless() {
        // mov ecx, [rdi + 4]; mov [rdi + 8], ecx; shl dword ptr [rdi], cl; xor eax, eax; ret
        check_pass(
            super::run,
            "8b4f04 894f08 d327 31c0 c3",
            expect![[r#"
            uint32_t f(int32_t *a1)
            {
              a1[2] = a1[1];
              *a1 = *a1 << ((uint8_t)a1[1] & 0x1f);
              return 0;
            }
            =>
            uint32_t f(int32_t *a1)
            {
              a1[2] = a1[1];
              *a1 = *a1 << (a1[1] & 0x1f);
              return 0;
            }
        "#]],
        );
    }

    #[test]
    fn a_byte_wraps_before_it_is_compared() {
        // movzx eax, byte ptr [rdi]; add al, sil; cmp al, 9; seta al; mov [rdi + 1], al; ret
        check_pass(
            super::run,
            "0fb60740 00f03c09 0f97c088 4701c3",
            expect![[r#"
            uint32_t f(char *a1, char a2)
            {
              bool v1;

              v1 = 9 < (uint8_t)(*a1 + a2);
              a1[1] = v1;
              return (uint32_t)v1;
            }
            =>
            uint32_t f(char *a1, char a2)
            {
              bool v1;

              v1 = 9 < (uint8_t)(*a1 + a2);
              a1[1] = v1;
              return v1;
            }
        "#]],
        );
    }

    #[test]
    fn a_part_of_a_register_is_set_with_a_mask() {
        // mov eax, [rdi]; mov al, sil; mov [rdi], eax; ret
        check_pass(
            super::run,
            "8b074088 f08907c3",
            expect![[r#"
            uint32_t f(uint32_t *a1, uint8_t a2)
            {
              uint32_t v1;

              v1 = CONCAT31((int24_t)((uint32_t)*a1 >> 8), a2);
              *a1 = v1;
              return v1;
            }
            =>
            uint32_t f(uint32_t *a1, uint8_t a2)
            {
              uint32_t v1;

              v1 = (*a1 & 0xffffff00) | a2;
              *a1 = v1;
              return v1;
            }
        "#]],
        );
    }
}
