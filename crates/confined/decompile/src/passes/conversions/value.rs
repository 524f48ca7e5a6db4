//! An expression in C, and how its value relates to the machine's.
//!
//! The machine has so many bytes. C has a number, in a type that may be narrower or wider. The number's low bytes are
//! always those of the machine. If it is just what those mean without a sign, or with one, it *fits* that way. Sums and
//! products need only the low bytes. Comparisons, divisions, right shifts and extensions need a fit.

use program::Type;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, IntegerType, Intrinsic, Typing, Unary};

use super::Converter;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Fit {
    pub unsigned: bool,
    pub signed: bool,
}

impl Fit {
    pub const BOTH: Self = Self { unsigned: true, signed: true };

    pub fn only(is_signed: bool) -> Self {
        Self { unsigned: !is_signed, signed: is_signed }
    }

    pub fn has(self, is_signed: bool) -> bool {
        if is_signed { self.signed } else { self.unsigned }
    }
}

pub struct Value {
    pub expression: Expression,
    /// In C.
    pub ty: Type,
    /// In the machine.
    pub size: u32,
    pub fit: Fit,
    /// What the core takes it for, if that is not its type. It gets a cast only where that matters.
    pub meant: Option<Type>,
}

impl Value {
    pub fn as_literal(&self) -> Option<Integer> {
        if let ExpressionKind::Integer(integer) = self.expression.kind { Some(integer) } else { None }
    }

    pub fn is_pointer(&self) -> bool {
        self.ty.pointee().is_some()
    }

    pub fn is_float(&self) -> bool {
        matches!(self.ty.plain(), Type::Float(_))
    }

    /// The size of the smallest integer in C that can hold it.
    pub fn room(&self) -> u8 {
        self.size.next_power_of_two().min(64) as u8
    }
}

fn sized(size: u32, is_signed: bool) -> IntegerType {
    IntegerType { size: size.min(64) as u8, is_signed }
}

impl Converter<'_> {
    /// One that has just the bytes of its type.
    pub(super) fn whole(&mut self, kind: ExpressionKind, ty: Type) -> Value {
        let fit = match self.typing.integer(&ty) {
            _ if *ty.plain() == Type::Bool => Fit::BOTH,
            Some(integer) => Fit::only(integer.is_signed),
            None => Fit::only(false),
        };
        let expression = Expression::new(kind, Some(self.id(&ty)));
        Value { expression, size: self.typing.value_size(&ty), fit, ty, meant: None }
    }

    /// The result of an operation in this type, of which the machine keeps `size` bytes.
    pub(super) fn computed(&mut self, kind: ExpressionKind, ty: IntegerType, size: u32) -> Value {
        let value = self.whole(kind, ty.ty());
        Value { fit: if value.size == size { value.fit } else { Fit::default() }, size, ..value }
    }

    pub(super) fn truth(&mut self, kind: ExpressionKind) -> Value {
        Value { size: 1, fit: Fit::BOTH, ..self.whole(kind, Type::Bool) }
    }

    pub(super) fn cast(&mut self, value: Value, ty: Type) -> Value {
        let id = self.id(&ty);
        self.whole(ExpressionKind::Cast(id, Box::new(value.expression)), ty)
    }

    pub(super) fn integer_type(&self, value: &Value) -> IntegerType {
        self.typing.integer(&value.ty).unwrap_or(sized(value.size, false))
    }

    /// Spelled so that C reads it as the number that it is written as.
    pub(super) fn literal(&mut self, integer: Integer, size: u32) -> Value {
        let number =
            if integer.is_negative { -i128::from(integer.magnitude) } else { integer.magnitude.into() };
        let mut integer = Integer { is_unsigned: false, longs: 0, ..integer };
        if integer.c_value() != number {
            (integer.is_hex, integer.longs) = if size <= 4 { (false, 0) } else { (true, 2) };
        }
        let is_too_large = integer.magnitude > if size <= 4 { i32::MAX as u64 } else { i64::MAX as u64 };
        integer.is_unsigned = is_too_large && !integer.is_hex && !integer.is_negative;
        self.spelled(integer, size)
    }

    fn spelled(&mut self, integer: Integer, size: u32) -> Value {
        let fits = |is_signed| {
            sized(size, is_signed).wrap(integer.c_value()) == integer.c_value()
                && (is_signed || integer.c_value() >= 0)
        };
        let fit = Fit { unsigned: fits(false), signed: fits(true) };
        Value { size, fit, ..self.whole(ExpressionKind::Integer(integer), integer.c_type().ty()) }
    }

    pub(super) fn number(&mut self, number: i128, size: u32) -> Value {
        self.literal(Integer::new(number), size)
    }

    /// Its bits, as an integer.
    pub(super) fn integer(&mut self, value: Value) -> Value {
        let (size, room) = (value.size, value.room());
        let is_meant =
            |ty: &Type| self.typing.integer(ty).is_some_and(|it| it.size == room) && *ty != Type::Bool;
        let ty = value.meant.clone().filter(is_meant).unwrap_or(Type::Unsigned(room));
        match value.expression.kind {
            _ if self.typing.integer(&value.ty).is_some() => value,
            ExpressionKind::Null => self.number(0, size),
            ExpressionKind::Float { value, size: 4 } => self.number((value as f32).to_bits().into(), size),
            ExpressionKind::Float { value, size: 8 } => self.number(value.to_bits().into(), size),
            ExpressionKind::Cast(_, inner) if value.ty.pointee().is_some() => {
                // The pointer was itself made from an integer or another pointer, of the same size.
                let inner_type = self.ty(inner.ty).unwrap_or(Type::Void);
                let is_integer = self.typing.integer(&inner_type).is_some_and(|it| it.size == room);
                let inner = Value { expression: *inner, ..self.whole(ExpressionKind::Null, inner_type) };
                if is_integer { inner } else { self.cast(inner, ty) }
            }
            _ if value.is_pointer() => self.cast(value, ty),
            _ => {
                let bits = self.reinterpreted(value, ty);
                Value { fit: if bits.size == size { bits.fit } else { Fit::default() }, size, ..bits }
            }
        }
    }

    /// The same bytes as another type of their size.
    pub(super) fn reinterpreted(&mut self, mut value: Value, ty: Type) -> Value {
        if let ExpressionKind::Unary(Unary::Dereference, pointer) = &mut value.expression.kind
            && let ExpressionKind::Cast(to, _) = &mut pointer.kind
            && self.typing.value_size(&ty) == self.typing.value_size(&value.ty)
        {
            *to = self.id(&ty.clone().pointer());
            pointer.ty = Some(*to);
            return self.whole(value.expression.kind, ty);
        }
        let id = self.id(&ty);
        self.whole(ExpressionKind::BitCast(id, Box::new(value.expression)), ty)
    }

    /// Its bits, as a float.
    pub(super) fn float(&mut self, value: Value) -> Value {
        let size = value.size as u8;
        if value.is_float() {
            return value;
        }
        let bits = value.as_literal().map(|it| it.c_value() as u64);
        let number = match size {
            4 => bits.map(|bits| f64::from(f32::from_bits(bits as u32))),
            8 => bits.map(f64::from_bits),
            _ => None,
        };
        if let Some(number) = number.filter(|it| !it.is_nan()) {
            return self.whole(ExpressionKind::Float { value: number, size }, Type::Float(size));
        }
        let value = self.exact(value);
        self.reinterpreted(value, Type::Float(size))
    }

    /// As the pointer that the core takes it for.
    pub(super) fn pointer(&mut self, value: Value) -> Value {
        match value.meant.clone().filter(|ty| ty.pointee().is_some()) {
            Some(meant) => self.as_pointer(value, meant),
            None if value.is_pointer() => value,
            None => self.as_pointer(value, Type::Unknown(1).pointer()),
        }
    }

    /// The core steps through code and through `void` a byte at a time.
    pub(super) fn steppable(&mut self, value: Value) -> Value {
        let pointer = self.pointer(value);
        let has_no_size =
            pointer.ty.pointee().is_some_and(|it| it.is_function() || *it.plain() == Type::Void);
        if has_no_size { self.as_pointer(pointer, Type::Unknown(1).pointer()) } else { pointer }
    }

    pub(super) fn as_pointer(&mut self, value: Value, ty: Type) -> Value {
        let is_same = |a: &Type, b: &Type| {
            let plain = |ty: &Type| match ty.plain() {
                Type::Unknown(size) => Type::Unsigned(*size as u8),
                _ => ty.clone(),
            };
            a.pointee().map(plain) == b.pointee().map(plain)
        };
        if is_same(&value.ty, &ty) {
            return Value { meant: None, ..value };
        }
        if let Some(moved) = self.moved_by_bytes(&value, &ty) {
            return moved;
        }
        let value = match value.expression.kind {
            ExpressionKind::Cast(_, inner) if value.ty.pointee().is_some() => {
                Value { expression: *inner, ..value }
            }
            _ if value.is_pointer() || value.as_literal().is_some() => value,
            _ => {
                let integer = self.integer(value);
                self.exact(integer)
            }
        };
        self.cast(value, ty)
    }

    /// An integer in a type that has just its room. Anything else stays as it is.
    pub(super) fn exact(&mut self, value: Value) -> Value {
        let room = value.room();
        if self.typing.integer(&value.ty).is_none_or(|it| it.size == room) {
            return value;
        }
        let (size, fit) = (value.size, value.fit);
        if let Some(integer) = value.as_literal().filter(|_| room == 8) {
            return self.spelled(Integer { longs: 2, ..integer }, size);
        }
        let is_meant =
            |ty: &Type| self.typing.integer(ty).is_some_and(|it| it.size == room) && *ty != Type::Bool;
        let ty = match value.meant.clone().filter(is_meant) {
            Some(meant) if size == u32::from(room) => meant,
            _ => sized(room.into(), !fit.unsigned && fit.signed).ty(),
        };
        let cast = self.cast(value, ty);
        Value { fit: if fit == Fit::BOTH || size != cast.size { fit } else { cast.fit }, size, ..cast }
    }

    /// In a type in which C computes all of its bytes.
    pub(super) fn widened(&mut self, value: Value) -> Value {
        if self.integer_type(&value).promoted().size < value.room() { self.exact(value) } else { value }
    }

    /// So that it fits one way or the other.
    pub(super) fn clean(&mut self, value: Value) -> Value {
        let has_spare_bytes =
            self.typing.integer(&value.ty).is_some_and(|it| u32::from(it.size) != value.size);
        if has_spare_bytes && value.fit == Fit::default() { self.extended(value, false) } else { value }
    }

    /// So that it fits this way.
    pub(super) fn extended(&mut self, value: Value, is_signed: bool) -> Value {
        let value = self.integer(value);
        let size = value.size;
        if value.fit.has(is_signed) {
            return value;
        }
        if let Some(integer) = value.as_literal().filter(|_| size <= 8) {
            let number = sized(size, is_signed).wrap(integer.c_value());
            let respelled =
                self.literal(Integer { is_hex: number.unsigned_abs() > 10, ..Integer::new(number) }, size);
            if respelled.fit.has(is_signed) {
                return respelled;
            }
        }
        if size.is_power_of_two() {
            self.recast(value, sized(size, is_signed).ty())
        } else {
            self.extend_odd(value, is_signed)
        }
    }

    /// To an integer type that is no wider than the value, in place of any such cast that it has.
    pub(super) fn recast(&mut self, mut value: Value, ty: Type) -> Value {
        // A float becomes an unsigned number by way of a signed one that is twice as wide.
        if let ExpressionKind::Cast(_, inner) = &mut value.expression.kind
            && (value.ty.clone(), self.typing.value_size(&ty)) == (Type::Signed(16), 8)
            && self.ty(inner.ty).is_some_and(|it| matches!(it, Type::Float(_)))
        {
            value.expression = inner.take();
            value = self.cast(value, Type::Unsigned(8));
            if self.typing.integer(&ty).is_some_and(|it| !it.is_signed) {
                return value;
            }
            return self.cast(value, ty);
        }
        if let ExpressionKind::Cast(_, inner) = &mut value.expression.kind
            && self.typing.value_size(&value.ty) >= self.typing.value_size(&ty)
            && self
                .ty(inner.ty)
                .is_some_and(|it| self.typing.integer(&it).is_some() || it.pointee().is_some())
        {
            value.expression = inner.take();
        }
        self.cast(value, ty)
    }

    /// C has no type of three bytes, so this takes a mask or two shifts.
    fn extend_odd(&mut self, value: Value, is_signed: bool) -> Value {
        let (size, room) = (value.size, u32::from(value.room()));
        let value = self.widened(value);
        let ty = sized(room, is_signed);
        let kind = if !is_signed && size < 8 {
            let mask = self.number((1 << (8 * size)) - 1, room);
            let ty = self.integer_type(&value).common(self.integer_type(&mask));
            let masked =
                ExpressionKind::Binary(Binary::BitAnd, Box::new(value.expression), Box::new(mask.expression));
            return Value { fit: Fit::only(false), ..self.computed(masked, ty, size) };
        } else {
            let count = self.number((8 * (room - size)).into(), 4).expression;
            let cast = self.cast(value, ty.ty()).expression;
            let id = cast.ty;
            ExpressionKind::Binary(
                Binary::ShiftRight,
                Box::new(cast.binary(Binary::ShiftLeft, count.clone(), id)),
                Box::new(count),
            )
        };
        Value { fit: Fit::only(is_signed), ..self.computed(kind, ty, size) }
    }

    /// An assignment converts a pointer from and to `void *` by itself.
    pub(super) fn without_implied_cast(&self, mut pointer: Expression) -> Expression {
        let pointee =
            |it: &Expression| self.ty(it.ty).map(Typing::decayed).and_then(|ty| ty.pointee().cloned());
        let outer = pointee(&pointer);
        match &mut pointer.kind {
            ExpressionKind::Cast(_, inner)
                if let Some(pair) = outer.zip(pointee(inner)).map(<[Type; 2]>::from)
                    && pair.contains(&Type::Void)
                    && !pair.iter().any(Type::is_function) =>
            {
                inner.take()
            }
            _ => pointer,
        }
    }

    /// As what is assigned to a place of this type, or returned as it.
    pub(super) fn assigned(&mut self, ty: &Type, value: Value) -> Expression {
        let value = match ty.plain() {
            Type::Void => value,
            Type::Float(_) => self.float(value),
            Type::Record(_) if value.ty.plain() == ty.plain() => value,
            // A 32-bit processor has no integer as large as its structures.
            Type::Record(_) if value.size > 8 && is_zero(value.expression.uncast()) => {
                let zero = Expression::new(ExpressionKind::Integer(Integer::default()), None);
                self.whole(ExpressionKind::Intrinsic(Intrinsic::Words(1), vec![zero]), ty.clone())
            }
            Type::Record(_) => {
                let value = self.exact(value);
                self.reinterpreted(value, ty.clone())
            }
            Type::Pointer(_) if value.as_literal().is_some_and(|it| it.magnitude == 0) => {
                self.whole(ExpressionKind::Null, ty.clone())
            }
            Type::Pointer(_) if value.is_pointer() => return self.without_implied_cast(value.expression),
            Type::Pointer(_) => self.as_pointer(value, ty.clone()),
            Type::Bool => self.clean(value),
            _ if value.is_pointer() && value.expression.kind != ExpressionKind::Null => value,
            _ => self.integer(value),
        };
        value.expression
    }
}

fn is_zero(expression: &Expression) -> bool {
    matches!(expression.kind, ExpressionKind::Integer(Integer { magnitude: 0, .. }))
}
