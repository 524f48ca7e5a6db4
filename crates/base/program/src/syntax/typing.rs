//! C's rules for the types of expressions.

use std::collections::BTreeMap;

use super::{Integer, own_members};
use crate::{Definition, Field, FunctionType, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntegerType {
    pub size: u8,
    pub is_signed: bool,
}

impl IntegerType {
    pub const INT: Self = Self { size: 4, is_signed: true };

    pub fn ty(self) -> Type {
        if self.is_signed { Type::Signed(self.size) } else { Type::Unsigned(self.size) }
    }

    /// What it becomes as an operand.
    #[must_use]
    pub fn promoted(self) -> Self {
        if self.size < Self::INT.size { Self::INT } else { self }
    }

    /// The type in which C computes with two operands.
    #[must_use]
    pub fn common(self, other: Self) -> Self {
        let (a, b) = (self.promoted(), other.promoted());
        match a.size.cmp(&b.size) {
            std::cmp::Ordering::Less => b,
            std::cmp::Ordering::Greater => a,
            std::cmp::Ordering::Equal => Self { is_signed: a.is_signed && b.is_signed, ..a },
        }
    }

    /// The number that these bits stand for in it. Only a type of less than sixteen bytes has room for every one.
    pub fn wrap(self, bits: i128) -> i128 {
        let above = 128 - 8 * u32::from(self.size.clamp(1, 16));
        if self.is_signed { bits << above >> above } else { ((bits as u128) << above >> above) as i128 }
    }
}

impl Integer {
    /// A sign is an operator, so it has no say in this.
    pub fn c_type(self) -> IntegerType {
        let fits = |ty: &IntegerType| {
            let may_be_unsigned = self.is_unsigned || self.is_hex;
            (if ty.is_signed { !self.is_unsigned } else { may_be_unsigned })
                && (self.longs == 0 || ty.size == 8)
                && ty.wrap(self.magnitude.into()) == i128::from(self.magnitude)
        };
        let candidates =
            [(4, true), (4, false), (8, true)].map(|(size, is_signed)| IntegerType { size, is_signed });
        candidates.into_iter().find(fits).unwrap_or(IntegerType { size: 8, is_signed: false })
    }

    /// As C reads it: `-0x80000000` is positive.
    pub fn c_value(self) -> i128 {
        let magnitude = i128::from(self.magnitude);
        self.c_type().wrap(if self.is_negative { -magnitude } else { magnitude })
    }
}

#[derive(Clone, Copy)]
pub struct Typing<'t> {
    pub word: u8,
    pub definitions: &'t BTreeMap<String, Definition>,
}

impl Typing<'_> {
    pub fn integer(&self, ty: &Type) -> Option<IntegerType> {
        let (size, is_signed) = match ty.plain() {
            Type::Bool => (1, false),
            Type::Char(size) => (*size, *size == 1),
            Type::Signed(size) => (*size, true),
            Type::Unsigned(size) => (*size, false),
            Type::Unknown(size) => (u8::try_from(*size).ok()?, false),
            // Compilers make an enumeration unsigned unless it needs a sign.
            Type::Enum(name, size) => {
                let is_negative = |value: &(String, u64)| *size == 4 && (value.1 as i32) < 0;
                let definition = self.definitions.get(name);
                (
                    *size,
                    matches!(definition, Some(Definition::Enum { signed: true, values, .. }) if values.iter().any(is_negative)),
                )
            }
            _ => return None,
        };
        Some(IntegerType { size, is_signed })
    }

    /// How many bytes hold its value.
    pub fn value_size(&self, ty: &Type) -> u32 {
        let record = |name: &str| match own_members(name, self.word) {
            Some(members) => {
                members.iter().map(|it| self.value_size(&it.1)).max().unwrap_or(0) * members.len() as u32
            }
            None => self.definitions.get(name).map_or(0, Definition::size),
        };
        ty.size(self.word, &|name| record(name).into()).min(u32::MAX.into()) as u32
    }

    /// What `sizeof` gives, which for a `long double` includes padding.
    pub fn size(&self, ty: &Type) -> u32 {
        match ty.plain() {
            Type::Float(10) => 10_u32.next_multiple_of(self.word.into()),
            Type::Signed(size) | Type::Unsigned(size) => u32::from(*size).next_power_of_two(),
            Type::Unknown(size @ ..16) => size.next_power_of_two(),
            Type::Array(of, count) => self.size(of).saturating_mul(*count),
            _ => self.value_size(ty),
        }
    }

    /// Its offset and its type.
    pub fn member(&self, record: &Type, name: &str) -> Option<(u32, Type)> {
        let Type::Record(record_name) = record.plain() else { return None };
        if let Some(members) = own_members(record_name, self.word) {
            let index = members.iter().position(|it| it.0 == name)?;
            let stride = self.value_size(record) / members.len() as u32;
            return Some((stride * index as u32, members[index].1.clone()));
        }
        let Definition::Record { fields, is_union, .. } = self.definitions.get(record_name)? else {
            return None;
        };
        let found = |field: &Field| (field.name == name).then(|| (field.offset, field.ty.unqualified()));
        let plain = fields.iter().filter(|it| it.bits.is_none()).find_map(found);
        plain.or_else(|| Field::without_bit_fields(fields, *is_union).iter().find_map(found))
    }

    /// Whether a call with arguments of these types puts them where the function has its parameters, and finds its
    /// result where it is. A result that is not used is `void`.
    pub fn accepts(&self, function: &FunctionType, arguments: &[Type], result: &Type) -> bool {
        let words = |ty: &Type| {
            let is_scalar = self.integer(ty).is_some() || ty.pointee().is_some();
            is_scalar.then(|| self.value_size(ty).div_ceil(self.word.into()))
        };
        let is_alike =
            |a: &Type, b: &Type| a.plain() == b.plain() || (words(a).is_some() && words(a) == words(b));
        let Some((named, others)) = arguments.split_at_checked(function.parameters.len()) else {
            return false;
        };
        let is_returned = is_alike(&function.result, result)
            && self.value_size(result) <= self.value_size(&function.result);
        (is_returned || *result == Type::Void)
            && function.parameters.iter().zip(named).all(|(parameter, it)| is_alike(parameter, it))
            && others.iter().all(|it| function.variadic && *it.plain() != Type::Float(4))
    }

    /// The type that an array or a function has as a value.
    pub fn decayed(ty: Type) -> Type {
        match ty.plain() {
            Type::Array(of, _) => (**of).clone().pointer(),
            Type::Code | Type::Function(_) => ty.pointer(),
            _ => ty,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_has_the_type_that_its_spelling_gives_it() {
        let read = |value, is_hex| {
            let literal = Integer { is_hex, ..Integer::new(value) };
            (literal.c_type().ty(), literal.c_value())
        };
        assert_eq!(read(-0x8000_0000, true), (Type::Unsigned(4), 0x8000_0000));
        assert_eq!(read(-0x8000_0000, false), (Type::Signed(8), -0x8000_0000));
        assert_eq!(read(0x7fff_ffff, true), (Type::Signed(4), 0x7fff_ffff));
        assert_eq!(read(1 << 63, true), (Type::Unsigned(8), 1 << 63));
    }
}
