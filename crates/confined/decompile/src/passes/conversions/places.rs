//! Variables and memory: what can be assigned, or have its address taken.

use program::Type;
use program::syntax::{Binary, Expression, ExpressionKind, Typing, Unary};

use super::Converter;
use super::value::{Fit, Value};

pub struct Place {
    expression: Expression,
    /// Unlike a value's, it can be an array or a function.
    ty: Type,
    /// How many bytes the machine has there.
    size: u32,
}

impl Converter<'_> {
    fn typed(&mut self, kind: ExpressionKind, ty: Type) -> Place {
        let expression = Expression::new(kind, Some(self.id(&ty)));
        Place { expression, size: self.typing.value_size(&ty), ty }
    }

    fn bytes(&mut self, of: Place, offset: u32, size: u32) -> Place {
        let (of, offset) = match of.expression.kind {
            ExpressionKind::Bytes { of, offset: first, .. } => (of, first + offset),
            _ => (Box::new(of.expression), offset),
        };
        let ty = Type::Unsigned(size.next_power_of_two().min(64) as u8);
        Place { size, ..self.typed(ExpressionKind::Bytes { of, offset, size }, ty) }
    }

    fn pointed_to(&mut self, kind: ExpressionKind, ty: Type) -> Place {
        let place = self.typed(kind, ty);
        let size = place.size;
        if self.typing.integer(&place.ty).is_some() && !size.is_power_of_two() {
            self.bytes(place, 0, size)
        } else {
            place
        }
    }

    pub(super) fn place(&mut self, expression: Expression) -> Place {
        let (address, stated) = (expression.address, self.ty(expression.ty));
        let mut place = match expression.kind {
            ExpressionKind::Variable(index) => {
                let variable = &self.variables[index as usize];
                Place { size: variable.size, ..self.typed(expression.kind, variable.ty.clone()) }
            }
            ExpressionKind::Cast(_, inner) => self.place(*inner),
            ExpressionKind::Bytes { of, offset, size } => {
                let of = self.place(*of);
                let is_scalar = !matches!(of.ty.plain(), Type::Array(..));
                if offset == 0 && size == of.size && is_scalar { of } else { self.bytes(of, offset, size) }
            }
            ExpressionKind::Unary(Unary::Dereference, pointer) => {
                let pointer = self.value(*pointer);
                let pointer = self.pointer(pointer);
                let size_of = |ty: &Type| self.typing.value_size(ty);
                let is_array = |ty: &Type| matches!(ty.plain(), Type::Array(..));
                let pointer = match stated.filter(|it| {
                    pointer
                        .ty
                        .pointee()
                        .is_none_or(|own| size_of(own) != size_of(it) || is_array(own) != is_array(it))
                }) {
                    Some(accessed) => self.as_pointer(pointer, accessed.pointer()),
                    None => pointer,
                };
                let ty = pointer.ty.pointee().cloned().unwrap_or(Type::Void);
                match pointer.expression.kind {
                    ExpressionKind::Unary(Unary::AddressOf, place) => self.typed(place.kind, ty),
                    ExpressionKind::Binary(Binary::Add, array, index) => {
                        self.pointed_to(ExpressionKind::Index(array, index), ty)
                    }
                    _ => self.pointed_to(
                        ExpressionKind::Unary(Unary::Dereference, Box::new(pointer.expression)),
                        ty,
                    ),
                }
            }
            ExpressionKind::Index(array, index) => {
                let array = self.value(*array);
                let (array, index) = (self.steppable(array), self.index(*index));
                let ty = array.ty.pointee().cloned().unwrap_or(Type::Void);
                self.pointed_to(
                    ExpressionKind::Index(Box::new(array.expression), Box::new(index.expression)),
                    ty,
                )
            }
            ExpressionKind::Member { of, name, through_pointer } => {
                let of = self.value(*of);
                let of = if through_pointer { self.pointer(of) } else { self.as_record(of) };
                let record = if through_pointer { of.ty.pointee().unwrap_or(&of.ty) } else { &of.ty };
                let ty = self
                    .typing
                    .member(record, &name)
                    .map_or(Type::Unknown(self.typing.word.into()), |it| it.1);
                self.pointed_to(
                    ExpressionKind::Member { of: Box::new(of.expression), name, through_pointer },
                    ty,
                )
            }
            kind => self.typed(kind, stated.unwrap_or(Type::Unknown(1))),
        };
        place.expression.address = place.expression.address.or(address);
        place
    }

    pub(super) fn as_record(&mut self, value: Value) -> Value {
        match value
            .meant
            .clone()
            .filter(|it| matches!(it.plain(), Type::Record(_)) && it.plain() != value.ty.plain())
        {
            Some(record) => {
                let value = self.exact(value);
                self.reinterpreted(value, record)
            }
            None => value,
        }
    }

    pub(super) fn index(&mut self, index: Expression) -> Value {
        let index = self.value(index);
        if index.as_literal().is_some() { self.extended(index, true) } else { self.integer(index) }
    }

    pub(super) fn read(&mut self, expression: Expression) -> Value {
        let meant = self
            .ty(expression.ty)
            .filter(|ty| ty.pointee().is_some() || matches!(ty.plain(), Type::Float(_)));
        let Place { expression, ty, size } = self.place(expression);
        let is_part = matches!(expression.kind, ExpressionKind::Bytes { .. });
        let is_integer = self.typing.integer(&ty).is_some();
        let (address, declared) = (expression.address, expression.ty);
        let mut value = Value { meant, ..self.whole(expression.kind, Typing::decayed(ty)) };
        (value.expression.address, value.expression.ty) = (address, declared);
        match (is_integer && size != value.size, is_part) {
            (false, _) => value,
            (true, false) => Value { size, fit: Fit::default(), ..value },
            // It is a bit field to the compiler, and GCC would compute in just its bits.
            (true, true) => {
                let ty = value.ty.clone();
                Value { size, ..self.cast(value, ty) }
            }
        }
    }

    /// `meant` is the pointer that the core takes it for.
    pub(super) fn address_of(&mut self, place: Expression, meant: Option<Type>) -> Value {
        let own = self.ty(place.ty).map(Type::pointer);
        let place = self.place(place);
        let meant = meant.filter(|it| it.pointee().is_some()).or(own).or(Some(place.ty.clone().pointer()));
        let address = place.expression.address;
        let (place, offset) = match place.expression.kind {
            ExpressionKind::Bytes { of, offset, .. } => {
                (Place { ty: self.ty(of.ty).unwrap_or(Type::Void), size: 0, expression: *of }, offset)
            }
            _ => (place, 0),
        };
        let is_zero =
            |index: &Expression| matches!(index.kind, ExpressionKind::Integer(it) if it.magnitude == 0);
        let mut pointer = match place.expression.kind {
            _ if matches!(place.ty.plain(), Type::Array(..) | Type::Code | Type::Function(_)) => Value {
                expression: place.expression,
                ..self.whole(ExpressionKind::Null, Typing::decayed(place.ty))
            },
            ExpressionKind::Unary(Unary::Dereference, pointer) => {
                Value { expression: *pointer, ..self.whole(ExpressionKind::Null, place.ty.pointer()) }
            }
            ExpressionKind::Index(array, index) if is_zero(&index) => {
                Value { expression: *array, ..self.whole(ExpressionKind::Null, place.ty.pointer()) }
            }
            _ => self.whole(
                ExpressionKind::Unary(Unary::AddressOf, Box::new(place.expression)),
                place.ty.pointer(),
            ),
        };
        if offset != 0 {
            let is_bytes = pointer.ty.pointee().is_some_and(|it| self.typing.size(it) == 1);
            let bytes = if is_bytes { pointer } else { self.as_pointer(pointer, Type::Unknown(1).pointer()) };
            let offset = self.number(offset.into(), self.typing.word.into()).expression;
            pointer = self.whole(
                ExpressionKind::Binary(Binary::Add, Box::new(bytes.expression), Box::new(offset)),
                bytes.ty,
            );
        }
        pointer.expression.address = address;
        Value { meant, ..pointer }
    }

    pub(super) fn assign(&mut self, place: Expression, source: Expression) -> Value {
        let mut place = self.place(place);
        let size = place.size;
        let is_array = matches!(place.ty.plain(), Type::Array(..));
        let is_place = matches!(
            source.kind,
            ExpressionKind::Member { .. }
                | ExpressionKind::Index(..)
                | ExpressionKind::Unary(Unary::Dereference, _)
        );
        let value = self.value(if is_array && is_place {
            Expression::new(ExpressionKind::Bytes { of: Box::new(source), offset: 0, size }, None)
        } else {
            source
        });
        let is_truth = *value.ty.plain() == Type::Bool
            || value.as_literal().is_some_and(|it| it.magnitude <= 1 && !it.is_negative);
        if is_array || (*place.ty.plain() == Type::Bool && !is_truth) {
            place = self.bytes(place, 0, size);
        }
        let value = self.assigned(&place.ty, value);
        let assignment =
            self.whole(ExpressionKind::Assign(None, Box::new(place.expression), Box::new(value)), place.ty);
        // An odd size has bytes to spare, and nothing is known of those.
        if size == assignment.size { assignment } else { Value { size, fit: Fit::default(), ..assignment } }
    }
}
