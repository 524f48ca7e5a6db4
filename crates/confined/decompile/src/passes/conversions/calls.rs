//! Calls, and the operations that are written as calls.

use program::syntax::{
    Binary, Expression, ExpressionKind, IntegerType, Intrinsic, Repeated, Typing, Unary, own_members, vectors,
};
use program::{Address, FunctionType, Prototype, Slot, Storage, Type};

use super::Converter;
use super::value::{Fit, Value};

impl Converter<'_> {
    pub(super) fn call(
        &mut self,
        callee: Expression,
        arguments: Vec<Expression>,
        site: Option<Address>,
        result: Option<Type>,
    ) -> Value {
        let direct =
            if let ExpressionKind::Global { address, .. } = callee.kind { Some(address) } else { None };
        let (callee, known) = match callee.kind {
            ExpressionKind::Global { address, .. } => {
                let known = site
                    .and_then(|it| self.plan.call_at(it))
                    .map(|it| &it.callee)
                    .or(self.plan.callee(address));
                (Expression { ty: Some(self.id(&Type::Code)), ..callee }, known.map(|it| &it.prototype))
            }
            _ => (self.value(callee).expression, None),
        };
        let is_inferred = matches!(known, Some(Prototype::Inferred { .. }));
        // For each named parameter, whether it is a float, if that is known.
        let named = match known {
            Some(Prototype::Declared { parameters, .. }) => {
                Vec::from_iter(parameters.iter().map(|it| Some(matches!(it.ty.plain(), Type::Float(_)))))
            }
            Some(Prototype::Inferred { parameters, .. }) => {
                // A float goes on the stack only once the registers for floats are used up.
                let has_room = parameters.iter().filter(|it| it.float).count() < self.float_registers;
                let is_known = |it: &Slot| it.float || has_room || matches!(it.storage, Storage::Register(_));
                parameters.iter().map(|it| is_known(it).then_some(it.float)).collect()
            }
            _ => Vec::new(),
        };
        let (slots, structure) =
            self.plan.passing(site, direct).map(|it| (it.slots, it.structure)).unwrap_or_default();
        let has_room = slots.iter().filter(|it| it.float).count() < self.float_registers;
        let kind = |it: &Slot| {
            (it.float || has_room || matches!(it.storage, Storage::Register(_))).then_some(it.float)
        };
        let mut kinds = Vec::from_iter(named.iter().copied().chain(slots.iter().skip(named.len()).map(kind)));
        for &position in &structure {
            kinds.resize(kinds.len().max(position + 1), None);
            kinds[position] = Some(false);
        }
        let arguments = Vec::from_iter(arguments.into_iter().enumerate().map(|(index, it)| {
            self.argument(
                it,
                index < named.len() || structure.contains(&index),
                kinds.get(index).copied().flatten(),
            )
        }));
        let is_direct = direct.is_some();
        let callee = if is_direct { callee } else { self.callable(callee, &arguments, result.as_ref()) };
        let is_plain = !is_direct
            && self
                .ty(callee.ty)
                .map(Typing::decayed)
                .is_some_and(|it| it.pointee().map(Type::plain) == Some(&Type::Code));
        let call = ExpressionKind::Call(Box::new(callee), arguments);
        match result {
            Some(meant) if is_plain => {
                let (word, size) = (
                    IntegerType { size: self.typing.word, is_signed: false },
                    self.typing.value_size(&meant),
                );
                Value { meant: Some(meant), ..self.computed(call, word, size) }
            }
            // Its callee's own heading may give it the other sign, so what depends on the sign says which is meant.
            Some(meant) if is_inferred && meant != Type::Bool && self.typing.integer(&meant).is_some() => {
                Value { fit: Fit::default(), ..self.result(call, Some(meant)) }
            }
            _ => self.result(call, result),
        }
    }

    /// A `code *` takes promoted arguments and returns a word. Any other call through a pointer needs a prototype.
    fn callable(
        &mut self,
        callee: Expression,
        arguments: &[Expression],
        result: Option<&Type>,
    ) -> Expression {
        let type_of = |it: &Expression| self.ty(it.ty).map_or(Type::Void.pointer(), Typing::decayed);
        let parameters = Vec::from_iter(arguments.iter().map(type_of));
        let is_word = |ty: &Type| {
            ty.pointee().is_some() || self.typing.integer(ty).is_some_and(|it| it.size <= self.typing.word)
        };
        let is_plain =
            result.is_none_or(is_word) && parameters.iter().all(|it| *it.plain() != Type::Float(4));
        let result = result.cloned().unwrap_or(Type::Void);
        let wanted = match type_of(&callee).pointee().map(Type::plain) {
            Some(Type::Code) if is_plain => return callee,
            Some(Type::Function(own)) if self.typing.accepts(own, &parameters, &result) => return callee,
            _ if is_plain => Type::Code,
            _ => Type::Function(Box::new(FunctionType {
                result,
                parameters,
                variadic: false,
                convention: None,
            })),
        };
        let mut pointer = match callee.kind {
            ExpressionKind::Unary(Unary::Dereference, pointer)
                if self.ty(callee.ty).is_some_and(|it| it.is_function()) =>
            {
                *pointer
            }
            _ => callee,
        };
        let id = self.id(&wanted.pointer());
        match &mut pointer.kind {
            ExpressionKind::Cast(_, inner) => inner.take().cast(id),
            _ => pointer.cast(id),
        }
    }

    fn result(&mut self, kind: ExpressionKind, ty: Option<Type>) -> Value {
        let Some(ty) = ty else {
            return Value {
                expression: Expression::new(kind, None),
                ..self.whole(ExpressionKind::Null, Type::Void)
            };
        };
        match self.typing.integer(&ty).filter(|it| !it.size.is_power_of_two()) {
            Some(odd) => self.computed(
                kind,
                IntegerType { size: odd.size.next_power_of_two(), ..odd },
                odd.size.into(),
            ),
            None => self.whole(kind, ty),
        }
    }

    fn has_float_results(&self, record: &str) -> bool {
        own_members(record, self.typing.word)
            .is_some_and(|all| all.iter().any(|it| matches!(it.1, Type::Float(_))))
    }

    /// A prototype converts a named argument. Any other is passed as its own type has it.
    fn argument(&mut self, argument: Expression, is_named: bool, is_float: Option<bool>) -> Expression {
        let is_general = matches!(argument.kind, ExpressionKind::Promotion(_)) || is_float == Some(false);
        let value = self.value(argument);
        let value = match value.meant.as_ref().unwrap_or(&value.ty).plain() {
            _ if is_float == Some(true) => return self.float(value).expression,
            _ if value.is_pointer() && (is_general || !matches!(value.meant, Some(Type::Float(_)))) => {
                return self.without_implied_cast(value.expression);
            }
            Type::Float(_) if !is_general => return self.float(value).expression,
            // C would pass what a call left in floating-point registers in those again.
            Type::Record(name) if is_float == Some(false) && self.has_float_results(name) => {
                self.integer(value)
            }
            Type::Record(_) => return self.as_record(value).expression,
            _ => self.integer(value),
        };
        let (own, room) = (self.integer_type(&value), value.room());
        // On a 64-bit processor, a small number fills its register whatever its type.
        let is_small = value.as_literal().is_some()
            && value.fit.unsigned
            && room <= self.typing.word
            && own.size <= room.max(4);
        let is_right = own.promoted().size == room.max(4) && (room >= 4 || value.fit != Fit::default());
        let value = if is_named || is_small || is_right { value } else { self.exact(value) };
        if self.integer_type(&value).size == room {
            return value.expression;
        }
        let passed = IntegerType { size: room, is_signed: value.fit.signed && !value.fit.unsigned };
        Expression::new(ExpressionKind::Promotion(Box::new(value.expression)), Some(self.id(&passed.ty())))
    }

    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        operands: Vec<Expression>,
        stated: Option<Type>,
    ) -> Value {
        let word = self.typing.word;
        if let (Intrinsic::Words(_), Some(ty @ Type::Record(name))) = (&intrinsic, &stated)
            && let Some(members) = program::syntax::own_members(name, word)
        {
            let member = |(operand, (_, ty)): (Expression, (String, Type))| {
                let value = self.value(operand);
                let value = if matches!(ty, Type::Float(_)) { value } else { self.integer(value) };
                self.assigned(&ty, value)
            };
            let operands = operands.into_iter().zip(members).map(member).collect();
            return self.whole(ExpressionKind::Intrinsic(intrinsic, operands), ty.clone());
        }
        if matches!(
            intrinsic,
            Intrinsic::SystemCall(_)
                | Intrinsic::Repeated(_)
                | Intrinsic::Other(_)
                | Intrinsic::VaStart
                | Intrinsic::Caught
        ) {
            let ty = match &intrinsic {
                Intrinsic::Other(name) if name == "alloca" => Some(Type::Void.pointer()),
                Intrinsic::Caught => Some(Type::Void.pointer()),
                Intrinsic::SystemCall(_) => stated.as_ref().map(|_| Type::Signed(word)),
                Intrinsic::Repeated(Repeated::Strlen) => stated.as_ref().map(|_| Type::Unsigned(word)),
                Intrinsic::Repeated(Repeated::Memcmp) => stated.as_ref().map(|_| Type::Signed(4)),
                _ => stated.clone(),
            };
            if matches!(&intrinsic, Intrinsic::Other(name) if vectors::find(name).is_some()) {
                return self.on_lanes(intrinsic, operands, stated);
            }
            let is_float = matches!(intrinsic, Intrinsic::Repeated(_)).then_some(Some(false));
            let operands = operands
                .into_iter()
                .map(|it| self.argument(it, is_float.is_some(), is_float.flatten()))
                .collect();
            let value = self.result(ExpressionKind::Intrinsic(intrinsic, operands), ty);
            return match stated.filter(|_| value.size > 0) {
                Some(ty) if self.typing.value_size(&ty) < value.size => {
                    self.truncated(value, self.typing.value_size(&ty), &ty)
                }
                meant => Value { meant, ..value },
            };
        }
        let mut values = Vec::from_iter(operands.into_iter().map(|it| self.value(it)));
        if let (Intrinsic::Concatenate { .. } | Intrinsic::Truncate { .. }, Some(ty), 2) =
            (&intrinsic, &stated, values.len())
        {
            let (second, first) = (values.remove(1), values.remove(0));
            let value = match intrinsic {
                Intrinsic::Truncate { to, .. } => self.part(first, second, to, ty),
                _ => self.concatenated(first, second),
            };
            return Value { meant: stated, ..value };
        }
        let is_on_floats = matches!(
            intrinsic,
            Intrinsic::IsNan
                | Intrinsic::Abs
                | Intrinsic::Sqrt
                | Intrinsic::Ceil
                | Intrinsic::Floor
                | Intrinsic::Round
                | Intrinsic::RoundAway
                | Intrinsic::RoundTowardZero
        );
        let mut prepare = |value: Value| match intrinsic {
            _ if is_on_floats => self.float(value),
            Intrinsic::UnnamedOnStack | Intrinsic::UnnamedInRegisters => value,
            Intrinsic::PopCount => self.extended(value, false),
            Intrinsic::LeadingZeros => {
                let value = self.integer(value);
                let value = self.exact(value);
                self.extended(value, false)
            }
            _ => self.integer(value),
        };
        let values = Vec::from_iter(values.into_iter().map(&mut prepare));
        let first = values.first().map_or(Type::Void, |it| it.ty.clone());
        let kind = ExpressionKind::Intrinsic(
            intrinsic.clone(),
            values.into_iter().map(|it| it.expression).collect(),
        );
        match intrinsic {
            Intrinsic::IsNan
            | Intrinsic::Carry(_)
            | Intrinsic::SignedCarry(_)
            | Intrinsic::SignedBorrow(_) => self.truth(kind),
            Intrinsic::SwapBytes(size)
            | Intrinsic::ReverseBits(size)
            | Intrinsic::RotateLeft(size)
            | Intrinsic::RotateRight(size) => {
                Value { meant: stated, ..self.whole(kind, Type::Unsigned(size as u8)) }
            }
            Intrinsic::PopCount | Intrinsic::LeadingZeros | Intrinsic::TrailingZeros(_) => {
                let size = stated.as_ref().map_or(4, |ty| self.typing.value_size(ty));
                Value { size, fit: Fit::BOTH, ..self.whole(kind, IntegerType::INT.ty()) }
            }
            Intrinsic::ThreadPointer => self.whole(kind, Type::Unsigned(word)),
            Intrinsic::UnnamedOnStack | Intrinsic::UnnamedInRegisters => {
                self.whole(kind, Type::Unknown(1).pointer())
            }
            _ if is_on_floats => self.whole(kind, first),
            _ => self.result(kind, stated),
        }
    }

    /// It takes each operand's bits, and gives sixteen bytes whatever its own size is.
    fn on_lanes(&mut self, intrinsic: Intrinsic, operands: Vec<Expression>, stated: Option<Type>) -> Value {
        let bits = |operand: Expression| {
            let value = self.value(operand);
            let value = self.extended(value, false);
            let value =
                if value.as_literal().is_some() && value.size < 8 { value } else { self.exact(value) };
            value.expression
        };
        let kind = ExpressionKind::Intrinsic(intrinsic, operands.into_iter().map(bits).collect());
        let (whole, ty) = (self.whole(kind, Type::Unsigned(16)), stated.unwrap_or(Type::Unsigned(16)));
        self.truncated(whole, self.typing.value_size(&ty), &ty)
    }

    /// `size` bytes of a value, above so many that are dropped.
    fn part(&mut self, value: Value, dropped: Value, size: u32, meant: &Type) -> Value {
        let bits = 8 * dropped.as_literal().map_or(0, |it| it.magnitude);
        let count = self.number(bits.into(), 4);
        let value = if bits == 0 { value } else { self.binary(Binary::ShiftRight, None, value, count) };
        self.truncated(value, size, meant)
    }

    /// Two halves read well as `CONCAT44(high, low)`. Any other join is a part of a register being set.
    fn concatenated(&mut self, high: Value, low: Value) -> Value {
        let (high, low) = (self.integer(high), self.integer(low));
        let (size, bits) = (high.size + low.size, 8 * low.size);
        if high.size == low.size && size.is_power_of_two() {
            let intrinsic = Intrinsic::Concatenate { high: high.size, low: low.size };
            return self.whole(
                ExpressionKind::Intrinsic(intrinsic, vec![high.expression, low.expression]),
                Type::Unsigned(size as u8),
            );
        }
        let is_count = |it: &Expression| matches!(it.kind, ExpressionKind::Integer(count) if count.magnitude == u64::from(bits));
        let (own, is_odd) = (self.integer_type(&high), !high.size.is_power_of_two());
        let upper = match high.expression.kind {
            ExpressionKind::Binary(Binary::ShiftRight, whole, count)
                if is_count(&count) && is_odd && u32::from(own.size) == size && size <= 8 =>
            {
                let whole = Value { expression: *whole, ..self.whole(ExpressionKind::Null, own.ty()) };
                let mask =
                    self.number(IntegerType { size: size as u8, is_signed: false }.wrap(-1 << bits), size);
                self.binary(Binary::BitAnd, None, whole, mask)
            }
            _ => {
                // Whatever is above its own bytes is shifted out.
                let count = self.number(bits.into(), 4);
                self.binary(
                    Binary::ShiftLeft,
                    None,
                    Value { size, fit: Fit::default(), meant: None, ..high },
                    count,
                )
            }
        };
        let low = Value { size, fit: Fit::BOTH, meant: None, ..self.extended(low, false) };
        self.binary(Binary::BitOr, None, upper, low)
    }
}
