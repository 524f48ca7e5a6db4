//! What each operation needs of its operands, and what can be said of its result.

use program::Type;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, IntegerType, Unary};

use super::Converter;
use super::value::{Fit, Value};

pub fn gives_truth(operator: Binary) -> bool {
    use Binary::{And, Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual, Or};
    matches!(operator, Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual | And | Or)
}

fn is_float(code: Option<Opcode>) -> bool {
    use Opcode::{
        FloatAdd, FloatDiv, FloatEqual, FloatLess, FloatLessEqual, FloatMult, FloatNeg, FloatNotEqual,
        FloatSub,
    };
    matches!(
        code,
        Some(
            FloatEqual
                | FloatNotEqual
                | FloatLess
                | FloatLessEqual
                | FloatAdd
                | FloatDiv
                | FloatMult
                | FloatSub
                | FloatNeg
        )
    )
}

fn is_signed(code: Option<Opcode>) -> bool {
    use Opcode::{IntSDiv, IntSLess, IntSLessEqual, IntSRem, IntSRight};
    matches!(code, Some(IntSLess | IntSLessEqual | IntSRight | IntSDiv | IntSRem))
}

fn joined(operator: Binary, left: Value, right: Value) -> ExpressionKind {
    ExpressionKind::Binary(operator, Box::new(left.expression), Box::new(right.expression))
}

impl Converter<'_> {
    pub(super) fn compute(&mut self, expression: Expression) -> Value {
        let (stated, code, word) = (self.ty(expression.ty), expression.code, self.typing.word);
        let stated_size = stated.as_ref().map(|ty| self.typing.value_size(ty)).filter(|size| *size > 0);
        match expression.kind {
            ExpressionKind::Integer(integer) => {
                Value { meant: stated, ..self.literal(integer, stated_size.unwrap_or(word.into())) }
            }
            ExpressionKind::Float { size, .. } => self.whole(expression.kind, Type::Float(size)),
            ExpressionKind::Character { code, .. } => {
                let like = self.number(code.into(), stated_size.unwrap_or(1));
                Value { size: like.size, fit: like.fit, ..self.whole(expression.kind, IntegerType::INT.ty()) }
            }
            ExpressionKind::Text { is_wide, .. } => {
                let ty =
                    stated.filter(|it| is_wide && it.pointee().is_some()).unwrap_or(Type::Char(1).pointer());
                self.whole(expression.kind, ty)
            }
            ExpressionKind::Bool(_) => self.truth(expression.kind),
            ExpressionKind::Null => {
                Value { meant: stated, ..self.whole(expression.kind, Type::Void.pointer()) }
            }
            ExpressionKind::Constant(_) => {
                self.whole(expression.kind, stated.unwrap_or(IntegerType::INT.ty()))
            }
            ExpressionKind::Unary(Unary::AddressOf, place) => self.address_of(*place, stated),
            ExpressionKind::Unary(Unary::Not, operand) => {
                let operand = self.condition(*operand);
                self.truth(ExpressionKind::Unary(Unary::Not, Box::new(operand)))
            }
            ExpressionKind::Unary(operator @ (Unary::Negate | Unary::Complement), operand) => {
                let operand = self.value(*operand);
                self.unary(operator, code, operand)
            }
            ExpressionKind::Binary(operator @ (Binary::And | Binary::Or), left, right) => {
                let (left, right) = (self.condition(*left), self.condition(*right));
                self.truth(ExpressionKind::Binary(operator, Box::new(left), Box::new(right)))
            }
            ExpressionKind::Binary(Binary::Add, pointer, index) if code == Some(Opcode::PtrAdd) => {
                let pointer = self.value(self.without_like_cast(*pointer));
                let (pointer, index) = (self.steppable(pointer), self.index(*index));
                let (ty, (operator, index)) = (pointer.ty.clone(), self.without_minus(index));
                Value { meant: stated, ..self.whole(joined(operator, pointer, index), ty) }
            }
            ExpressionKind::Binary(operator, left, right) => {
                let (left, right) = (self.value(*left), self.value(*right));
                let value = self.binary(operator, code, left, right);
                Value { meant: stated.filter(|_| code.is_some() && !is_float(code)), ..value }
            }
            ExpressionKind::Conditional(condition, then, otherwise) => {
                let condition = self.condition(*condition);
                let arms = [self.value(*then), self.value(*otherwise)];
                self.conditional(condition, arms, stated.unwrap_or(Type::Unknown(word.into())))
            }
            ExpressionKind::Assign(_, place, value) => self.assign(*place, *value),
            ExpressionKind::Cast(_, operand) => {
                let operand = self.value(*operand);
                self.convert(code, operand, stated.unwrap_or(Type::Void))
            }
            ExpressionKind::Promotion(operand) | ExpressionKind::BitCast(_, operand) => self.value(*operand),
            ExpressionKind::Call(callee, arguments) => {
                self.call(*callee, arguments, expression.address, stated)
            }
            ExpressionKind::Intrinsic(intrinsic, operands) => self.intrinsic(intrinsic, operands, stated),
            ExpressionKind::Sequence(parts) => {
                let parts = parts.into_iter().map(|part| self.condition(part)).collect();
                self.truth(ExpressionKind::Sequence(parts))
            }
            _ => self.read(expression),
        }
    }

    /// A step is as long for one pointer as for another to something of that size.
    fn without_like_cast(&self, mut pointer: Expression) -> Expression {
        let step = |it: &Expression| Some(self.typing.integer(self.ty(it.ty)?.pointee()?)?.size);
        let own = step(&pointer);
        match &mut pointer.kind {
            ExpressionKind::Cast(_, inner)
                if matches!(inner.kind, ExpressionKind::Variable(_))
                    && own.is_some()
                    && step(inner) == own =>
            {
                inner.take()
            }
            _ => pointer,
        }
    }

    /// `meant` is the type of the variable that both arms were assigned to.
    fn conditional(&mut self, condition: Expression, arms: [Value; 2], meant: Type) -> Value {
        let chosen = |[then, otherwise]: [Expression; 2]| {
            ExpressionKind::Conditional(Box::new(condition), Box::new(then), Box::new(otherwise))
        };
        if let Type::Float(_) = meant.plain() {
            let arms = arms.map(|it| self.float(it).expression);
            return self.whole(chosen(arms), meant);
        }
        if meant.pointee().is_some() {
            let is_null = |it: &Value| {
                it.expression.kind == ExpressionKind::Null
                    || it.as_literal().is_some_and(|it| it.magnitude == 0)
            };
            let own = arms
                .iter()
                .find(|it| it.is_pointer() && !is_null(it))
                .map_or(meant.clone(), |it| it.ty.clone());
            let arms = arms.map(|it| {
                if is_null(&it) {
                    self.assigned(&own, it)
                } else {
                    self.as_pointer(it, own.clone()).expression
                }
            });
            return Value { meant: Some(meant), ..self.whole(chosen(arms), own) };
        }
        let [then, otherwise] = arms.map(|it| self.integer(it));
        // C converts both to one type, which changes a negative number unless that type has a sign.
        let keeps_numbers = self.integer_type(&then).common(self.integer_type(&otherwise)).is_signed
            || (then.fit.unsigned && otherwise.fit.unsigned);
        let (then, otherwise) =
            if keeps_numbers { (then, otherwise) } else { self.wide_enough(then, otherwise) };
        let (size, ty) = (then.size, self.integer_type(&then).common(self.integer_type(&otherwise)));
        let both = Fit {
            unsigned: then.fit.unsigned && otherwise.fit.unsigned,
            signed: then.fit.signed && otherwise.fit.signed,
        };
        let value = self.computed(chosen([then.expression, otherwise.expression]), ty, size);
        let fit = if keeps_numbers && both != Fit::default() { both } else { value.fit };
        Value { fit, meant: Some(meant), ..value }
    }

    fn unary(&mut self, operator: Unary, code: Option<Opcode>, operand: Value) -> Value {
        if is_float(code) {
            let operand = self.float(operand);
            return self.whole(ExpressionKind::Unary(operator, Box::new(operand.expression)), operand.ty);
        }
        let operand = self.integer(operand);
        let operand = self.widened(operand);
        let ty = self.integer_type(&operand).promoted();
        self.computed(ExpressionKind::Unary(operator, Box::new(operand.expression)), ty, operand.size)
    }

    /// Without a cast that only makes a float wider.
    fn unwidened(&mut self, value: Value) -> Value {
        let ExpressionKind::Cast(_, inner) = &value.expression.kind else { return value };
        match (self.ty(inner.ty), &value.ty) {
            (Some(own @ Type::Float(size)), &Type::Float(wider)) if size < wider => {
                Value { expression: (**inner).clone(), ..self.whole(ExpressionKind::Null, own) }
            }
            _ => value,
        }
    }

    /// Adding a negative number or a negation reads better as a subtraction.
    pub(super) fn without_minus(&mut self, term: Value) -> (Binary, Value) {
        match term.expression.kind {
            ExpressionKind::Integer(integer) if integer.is_negative && integer.magnitude < 1 << 31 => {
                (Binary::Subtract, self.literal(Integer { is_negative: false, ..integer }, term.size))
            }
            ExpressionKind::Integer(integer)
                if term.size < 4
                    && let number @ ..0 =
                        (IntegerType { size: term.size as u8, is_signed: true }).wrap(integer.c_value()) =>
            {
                (Binary::Subtract, self.number(-number, term.size))
            }
            ExpressionKind::Unary(Unary::Negate, operand)
                if self.integer_type(&term).size >= term.room()
                    && let Some(ty) = self.ty(operand.ty) =>
            {
                let like = self.whole(ExpressionKind::Null, ty);
                (
                    Binary::Subtract,
                    Value { expression: *operand, size: term.size, fit: Fit::default(), ..like },
                )
            }
            _ => (Binary::Add, term),
        }
    }

    /// A mask that clears all that a cast drops makes the cast needless.
    fn without_masked_cast(&mut self, value: Value, mask: &Value) -> Value {
        let kept = 8 * u32::from(self.integer_type(&value).size);
        let is_within = |it: Integer| !it.is_negative && it.magnitude.checked_shr(kept) == Some(0);
        match value.expression.kind {
            ExpressionKind::Cast(_, inner)
                if mask.as_literal().is_some_and(is_within)
                    && mask.fit.unsigned
                    && value.ty != Type::Bool
                    && let Some(ty) = self.ty(inner.ty).filter(|it| {
                        self.typing.integer(it).is_some_and(|it| 8 * u32::from(it.size) >= kept)
                    })
                    && !matches!(inner.kind, ExpressionKind::Bytes { .. }) =>
            {
                let like = self.whole(ExpressionKind::Null, ty);
                Value { expression: *inner, size: value.size, fit: Fit::default(), ..like }
            }
            _ => value,
        }
    }

    pub(super) fn binary(
        &mut self,
        operator: Binary,
        code: Option<Opcode>,
        left: Value,
        right: Value,
    ) -> Value {
        if is_float(code) {
            let (left, right) = (self.float(left), self.float(right));
            let ty = left.ty.clone();
            // One operand in the wider type is enough.
            let right = if left.ty == right.ty { self.unwidened(right) } else { right };
            let left = if left.ty == right.ty { self.unwidened(left) } else { left };
            let kind = joined(operator, left, right);
            return if gives_truth(operator) { self.truth(kind) } else { self.whole(kind, ty) };
        }
        if gives_truth(operator) {
            return self.comparison(operator, is_signed(code), left, right);
        }
        let [left, right] = match self.with_bytes(operator, left, right) {
            Ok(value) => return value,
            Err(operands) => operands.map(|it| self.integer(it)),
        };
        match operator {
            Binary::BitAnd => {
                let left = self.without_masked_cast(left, &right);
                self.modular(operator, left, right)
            }
            Binary::ShiftLeft | Binary::ShiftRight => self.shift(operator, is_signed(code), left, right),
            Binary::Divide | Binary::Remainder => {
                let (left, right) = self.balanced(left, right, is_signed(code));
                let (left, right) =
                    if is_signed(code) { self.wide_enough(left, right) } else { (left, right) };
                let (size, ty) = (left.size, self.integer_type(&left).common(self.integer_type(&right)));
                let fit = if left.fit == Fit::BOTH && right.fit.unsigned {
                    Fit::BOTH
                } else {
                    Fit::only(is_signed(code))
                };
                Value { fit, ..self.computed(joined(operator, left, right), ty, size) }
            }
            Binary::Add => {
                let (operator, right) = self.without_minus(right);
                self.modular(operator, left, right)
            }
            _ => self.modular(operator, left, right),
        }
    }

    /// So that C computes with all of their bytes.
    fn wide_enough(&mut self, left: Value, right: Value) -> (Value, Value) {
        if self.integer_type(&left).common(self.integer_type(&right)).size >= left.room() {
            (left, right)
        } else if left.as_literal().is_some() && right.as_literal().is_none() {
            (left, self.exact(right))
        } else {
            (self.exact(left), right)
        }
    }

    /// An operation whose low bytes depend only on those of its operands.
    fn modular(&mut self, operator: Binary, left: Value, right: Value) -> Value {
        let is_bitwise = matches!(operator, Binary::BitAnd | Binary::BitOr | Binary::BitXor);
        let is_narrow_enough = is_bitwise && left.fit.unsigned && right.fit.unsigned;
        let (left, right) = if is_narrow_enough { (left, right) } else { self.wide_enough(left, right) };
        let (size, ty) = (left.size, self.integer_type(&left).common(self.integer_type(&right)));
        let (a, b) = (left.fit, right.fit);
        let value = self.computed(joined(operator, left, right), ty, size);
        let keeps_sign = a.signed && b.signed && (ty.is_signed || is_narrow_enough);
        let fit = match operator {
            Binary::BitAnd if a == Fit::BOTH || b == Fit::BOTH => Fit::BOTH,
            Binary::BitAnd => Fit { unsigned: a.unsigned || b.unsigned, signed: keeps_sign },
            _ if is_bitwise => Fit { unsigned: is_narrow_enough, signed: keeps_sign },
            _ => Fit::default(),
        };
        Value {
            fit: Fit { unsigned: fit.unsigned || value.fit.unsigned, signed: fit.signed || value.fit.signed },
            ..value
        }
    }

    fn shift(&mut self, operator: Binary, is_signed: bool, value: Value, count: Value) -> Value {
        let count = self.extended(count, false);
        let places = count.as_literal().map(|it| it.magnitude);
        let is_right = operator == Binary::ShiftRight;
        let value = if is_right { self.extended(value, is_signed) } else { value };
        let width = 8 * u64::from(self.integer_type(&value).promoted().size);
        let value = if is_right && places.is_some_and(|it| it < width) { value } else { self.widened(value) };
        let value = if is_right { self.extended(value, is_signed) } else { value };
        let (size, fit, ty) = (value.size, value.fit, self.integer_type(&value).promoted());
        let shifted = self.computed(joined(operator, value, count), ty, size);
        match is_right {
            true if fit.unsigned && places.is_some_and(|it| it > 0) => Value { fit: Fit::BOTH, ..shifted },
            true => Value { fit, ..shifted },
            false => shifted,
        }
    }

    /// So that both fit this way, and C's conversion to a common type changes neither.
    fn balanced(&mut self, left: Value, right: Value, is_signed: bool) -> (Value, Value) {
        let (left, right) = (self.extended(left, is_signed), self.extended(right, is_signed));
        let common = self.integer_type(&left).common(self.integer_type(&right));
        if common.is_signed || (left.fit.unsigned && right.fit.unsigned) {
            return (left, right);
        }
        let mut with_sign = |value: Value| {
            let (size, fit, room) = (value.size, value.fit, value.room());
            match self.integer_type(&value).promoted().is_signed {
                true => value,
                false => Value { size, fit, ..self.cast(value, Type::Signed(room)) },
            }
        };
        (with_sign(left), with_sign(right))
    }

    fn comparison(&mut self, operator: Binary, is_signed: bool, left: Value, right: Value) -> Value {
        if left.is_pointer() && right.is_pointer() && !is_signed {
            return self.truth(joined(operator, left, right));
        }
        let (left, right) = (self.integer(left), self.integer(right));
        // The sign of a byte that has none is its top bit.
        let is_byte = |it: &Value| is_signed && it.size == 1 && it.fit == Fit::only(false);
        let is_zero = |it: &Value| {
            matches!(
                it.expression.kind,
                ExpressionKind::Integer(Integer { magnitude: 0, .. })
                    | ExpressionKind::Character { code: 0, .. }
            )
        };
        let is_minus_one = |it: &Value| it.as_literal().is_some_and(|it| it.c_value() == -1);
        let byte_test = match operator {
            Binary::Less | Binary::GreaterEqual if is_byte(&left) && is_zero(&right) => {
                Some((operator == Binary::Less, true))
            }
            Binary::Less | Binary::GreaterEqual if is_byte(&right) && is_minus_one(&left) => {
                Some((operator != Binary::Less, false))
            }
            _ => None,
        };
        if let Some((is_set, is_left)) = byte_test {
            let (byte, top) = (if is_left { left } else { right }, self.number(0x80, 1));
            return self.truth(joined(if is_set { Binary::GreaterEqual } else { Binary::Less }, byte, top));
        }
        let common = self.integer_type(&left).common(self.integer_type(&right));
        let (left, right) = match operator {
            Binary::Equal | Binary::NotEqual if u32::from(common.size) == left.size => (left, right),
            Binary::Equal | Binary::NotEqual => {
                let leader =
                    if left.as_literal().is_some() || left.fit == Fit::BOTH { right.fit } else { left.fit };
                self.balanced(left, right, leader.signed && !leader.unsigned)
            }
            _ => self.balanced(left, right, is_signed),
        };
        self.truth(joined(operator, left, right))
    }

    fn convert(&mut self, code: Option<Opcode>, value: Value, to: Type) -> Value {
        let size = self.typing.value_size(&to);
        match code {
            Some(Opcode::IntZExt) => {
                Value { size, fit: Fit::BOTH, meant: Some(to), ..self.extended(value, false) }
            }
            Some(Opcode::IntSExt) => {
                let value = self.extended(value, true);
                Value { size, meant: Some(to), ..value }
            }
            Some(Opcode::Int2Float) => {
                let value = self.extended(value, true);
                self.cast(value, Type::Float(size as u8))
            }
            Some(Opcode::Float2Float) => {
                let (value, size) = (self.float(value), size as u8);
                match value.expression.uncast().kind {
                    // x87 has instructions for these two.
                    ExpressionKind::Integer(Integer {
                        magnitude: it @ (0 | 1), is_negative: false, ..
                    }) if size <= 8 && value.size == 10 => {
                        self.whole(ExpressionKind::Float { value: it as f64, size }, Type::Float(size))
                    }
                    _ => self.cast(value, Type::Float(size)),
                }
            }
            Some(Opcode::Trunc) => {
                let value = self.float(value);
                let whole = self
                    .cast(value, Type::Signed((size.next_power_of_two() as u8).min(2 * self.typing.word)));
                Value { size, ..whole }
            }
            Some(Opcode::PtrSub) => Value { meant: Some(to), ..value },
            _ => {
                let value =
                    if (1..value.size).contains(&size) { self.truncated(value, size, &to) } else { value };
                match to.plain() {
                    Type::Pointer(_) => self.as_pointer(value, to),
                    _ => Value { meant: Some(to), ..value },
                }
            }
        }
    }

    pub(super) fn truncated(&mut self, value: Value, size: u32, meant: &Type) -> Value {
        let is_meant =
            self.typing.integer(meant).is_some_and(|it| u32::from(it.size) == size) && *meant != Type::Bool;
        let value = if value.is_pointer() && size.is_power_of_two() { value } else { self.integer(value) };
        let own = self.integer_type(&value);
        match u32::from(own.size).cmp(&size) {
            std::cmp::Ordering::Less => Value { size, ..value },
            std::cmp::Ordering::Equal => Value { size, fit: Fit::only(own.is_signed), ..value },
            _ if !size.is_power_of_two() => Value { size, fit: Fit::default(), meant: None, ..value },
            _ => self.recast(value, if is_meant { meant.clone() } else { Type::Unsigned(size as u8) }),
        }
    }
}
