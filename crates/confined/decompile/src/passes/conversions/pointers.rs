//! Sums and differences of addresses. The core computes them in integers unless they step through an array, but C can do
//! the same with pointers to bytes.
//!
//! ```text
//! (int64_t)end - (int64_t)start        end - start
//! *(uint8_t *)((int64_t)p + i)         ((uint8_t *)p)[i]
//! ```

use program::Type;
use program::syntax::{Binary, Expression, ExpressionKind, IntegerType, Typing};

use super::Converter;
use super::value::Value;

impl Converter<'_> {
    /// What a pointer to bytes points to.
    fn byte(&self, pointer: &Type) -> Option<Type> {
        match pointer.pointee()?.plain() {
            Type::Unknown(1) => Some(Type::Unsigned(1)),
            byte @ (Type::Char(1) | Type::Signed(1) | Type::Unsigned(1)) => Some(byte.clone()),
            _ => None,
        }
    }

    /// The pointer that a cast makes an integer of, with its type.
    fn converted_pointer<'e>(&self, integer: &'e Expression) -> Option<(&'e Expression, Type)> {
        let ExpressionKind::Cast(to, pointer) = &integer.kind else { return None };
        self.typing.integer(&self.ty(Some(*to))?)?;
        let ty = self.ty(pointer.ty).map(Typing::decayed).filter(|it| it.pointee().is_some())?;
        Some((pointer, ty))
    }

    /// Gives the operands back if they are not those of such a sum or difference.
    pub(super) fn with_bytes(
        &mut self,
        operator: Binary,
        left: Value,
        right: Value,
    ) -> Result<Value, Box<[Value; 2]>> {
        let word = self.typing.word;
        let joined =
            |a: Expression, b: Expression| ExpressionKind::Binary(operator, Box::new(a), Box::new(b));
        let is_distance = |it: &Value| self.typing.integer(&it.ty).is_some() && it.size == u32::from(word);
        // Only the low bytes of a difference may be wanted.
        let pointer = |it: &Value| match self.converted_pointer(&it.expression) {
            Some((pointer, ty)) if self.integer_type(it).size == it.room() => {
                Some((pointer.clone(), self.byte(&ty)?))
            }
            _ => self.byte(&it.ty).map(|byte| (it.expression.clone(), byte)),
        };
        match (operator, self.byte(&left.ty), self.byte(&right.ty)) {
            (Binary::Subtract, ..)
                if left.size <= u32::from(word)
                    && let Some(end) = pointer(&left)
                    && let Some(start) = pointer(&right).filter(|it| it.1 == end.1) =>
            {
                Ok(self.computed(
                    joined(end.0, start.0),
                    IntegerType { size: word, is_signed: true },
                    left.size,
                ))
            }
            (Binary::Add | Binary::Subtract, Some(_), None) if is_distance(&right) && !is_cast(&left) => {
                let (operator, right) =
                    if operator == Binary::Add { self.without_minus(right) } else { (operator, right) };
                let sum =
                    ExpressionKind::Binary(operator, Box::new(left.expression), Box::new(right.expression));
                Ok(self.whole(sum, left.ty))
            }
            // A large number would be the real base.
            (Binary::Add, None, Some(_))
                if is_distance(&left) && left.as_literal().is_none() && !is_cast(&right) =>
            {
                Ok(self.whole(joined(right.expression, left.expression), right.ty))
            }
            _ => Err(Box::new([left, right])),
        }
    }

    /// `(int64_t)p + n`, as a pointer to bytes.
    pub(super) fn moved_by_bytes(&mut self, sum: &Value, wanted: &Type) -> Option<Value> {
        let is_void = wanted.pointee() == Some(&Type::Void);
        let bytes =
            if is_void { Type::Unsigned(1).pointer() } else { self.byte(wanted).map(|_| wanted.clone())? };
        let ExpressionKind::Binary(operator @ (Binary::Add | Binary::Subtract), left, right) =
            &sum.expression.kind
        else {
            return None;
        };
        let size = |it: &Expression| Some(self.typing.integer(&self.ty(it.ty)?)?.size);
        let whole = |it| self.converted_pointer(it).filter(|_| size(it) == Some(self.typing.word));
        let (pointer, distance) = match (whole(left), whole(right)) {
            _ if size(&sum.expression) != Some(self.typing.word)
                || sum.size != u32::from(self.typing.word) =>
            {
                return None;
            }
            (Some((pointer, _)), None) => (pointer, right),
            (None, Some((pointer, _))) if *operator == Binary::Add => (pointer, left),
            _ => return None,
        };
        let base = pointer.clone().cast(self.id(&bytes));
        let moved = self.whole(ExpressionKind::Binary(*operator, Box::new(base), distance.clone()), bytes);
        Some(if is_void { self.cast(moved, wanted.clone()) } else { moved })
    }
}

/// Such a pointer is better left as what it was made from.
fn is_cast(value: &Value) -> bool {
    matches!(value.expression.kind, ExpressionKind::Cast(..))
}
