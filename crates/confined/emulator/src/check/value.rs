//! Values, what C computes with them, and which input each has come from.

use program::syntax::{Binary, IntegerType, Unary};

use crate::float;
use crate::operation::{Wide, pcode};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer(IntegerType),
    Bool,
    Float(u8),
}

impl Kind {
    pub const INT: Self = Self::Integer(IntegerType::INT);

    pub fn unsigned(size: u8) -> Self {
        Self::Integer(IntegerType { size, is_signed: false })
    }

    pub fn size(self) -> u8 {
        match self {
            Self::Integer(IntegerType { size, .. }) | Self::Float(size) => size,
            Self::Bool => 1,
        }
    }

    pub fn integer(self) -> IntegerType {
        if let Self::Integer(integer) = self {
            integer
        } else {
            IntegerType { size: self.size(), is_signed: false }
        }
    }

    pub fn mask(self) -> u128 {
        u128::MAX >> (128 - 8 * u32::from(self.size().clamp(1, 16)))
    }

    /// The type in which C computes with two operands.
    pub fn common(self, other: Self) -> Self {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => Self::Float(a.max(b)),
            (float @ Self::Float(_), _) | (_, float @ Self::Float(_)) => float,
            _ => Self::Integer(self.integer().common(other.integer())),
        }
    }
}

/// A value changes by `scale` when `input >> shift & mask` does by one. That is a good guess and no more.
#[derive(Clone, Copy)]
pub struct Origin {
    /// Among those that the run has made up.
    pub input: u32,
    pub shift: u8,
    pub mask: u64,
    pub scale: i32,
}

impl Origin {
    /// The input that would change the value by so much.
    pub fn solve(self, input: u128, change: i128) -> u128 {
        let field = (input >> self.shift).wrapping_add_signed(change / i128::from(self.scale))
            & u128::from(self.mask);
        input & !(u128::from(self.mask) << self.shift) | field << self.shift
    }

    fn scaled(self, by: i128) -> Option<Self> {
        Some(Self { scale: i32::try_from(by).ok()?.checked_mul(self.scale).filter(|it| *it != 0)?, ..self })
    }
}

/// The bits above its size are zero.
#[derive(Clone, Copy)]
pub struct Value {
    pub bits: u128,
    pub origin: Option<Origin>,
}

impl From<u128> for Value {
    fn from(bits: u128) -> Self {
        Self { bits, origin: None }
    }
}

/// What C leaves undefined is an error.
pub type Computed = Result<Value, &'static str>;

fn on_floats(code: u8, size: u8, a: u128, b: u128) -> u128 {
    let (x, y) = (f64::from_bits(a as u64), f64::from_bits(b as u64));
    match (size, code) {
        (8, pcode::FLOAT_ADD) => (x + y).to_bits().into(),
        (8, pcode::FLOAT_MULT) => (x * y).to_bits().into(),
        _ => float::compute(Wide::new(code, size.into(), size.into()), [a, b, 0]),
    }
}

pub fn convert(from: Kind, to: Kind, value: Value) -> Computed {
    let bits = match (from, to) {
        (Kind::Float(from), Kind::Float(to)) => float::convert(value.bits, from, to),
        (Kind::Float(size), _) => {
            let whole = float::compute(Wide::new(pcode::TRUNC, size.into(), 16), [value.bits, 0, 0]) as i128;
            let fits = to.integer().wrap(whole) == whole && whole != i128::MIN;
            fits.then_some(whole as u128 & to.mask())
                .ok_or("a float is converted to an integer that cannot hold it")?
        }
        (_, Kind::Float(size)) => float::from_integer(from.integer().wrap(value.bits as i128), size),
        _ => {
            let bits = from.integer().wrap(value.bits as i128) as u128 & to.mask();
            return Ok(Value {
                bits,
                origin: value.origin.map(|it| Origin { mask: it.mask & to.mask() as u64, ..it }),
            });
        }
    };
    Ok(bits.into())
}

pub fn unary(operator: Unary, kind: Kind, value: Value) -> Value {
    let bits = match (operator, kind) {
        (Unary::Not, _) => return (value.bits ^ 1).into(),
        (_, Kind::Float(size)) => return (value.bits ^ 1 << (8 * size - 1)).into(),
        (Unary::Negate, _) => value.bits.wrapping_neg(),
        _ => !value.bits,
    };
    Value { bits: bits & kind.mask(), origin: value.origin.and_then(|it| it.scaled(-1)) }
}

pub fn binary(operator: Binary, kind: Kind, left: Value, right: Value) -> Computed {
    if let Kind::Float(size) = kind {
        let code = match operator {
            Binary::Add => pcode::FLOAT_ADD,
            Binary::Subtract => pcode::FLOAT_SUB,
            Binary::Multiply => pcode::FLOAT_MULT,
            Binary::Divide => pcode::FLOAT_DIV,
            _ => return Err("an operator for integers is applied to a float"),
        };
        let bits = on_floats(code, size, left.bits, right.bits);
        // Which one it is depends on the processor, and on the order of the operands.
        return if on_floats(pcode::FLOAT_NAN, size, bits, 0) == 1 {
            Err("it computes a NaN")
        } else {
            Ok(bits.into())
        };
    }
    let ty = kind.integer();
    let (a, b) = (ty.wrap(left.bits as i128), ty.wrap(right.bits as i128));
    let count =
        u32::try_from(right.bits).ok().filter(|it| *it < 8 * u32::from(ty.size)).ok_or("a shift is too far");
    let (own, other) = (left.origin, right.origin);
    let (bits, origin) = match operator {
        Binary::Add => (a.wrapping_add(b), own.or(other)),
        Binary::Subtract => (a.wrapping_sub(b), own.or_else(|| other?.scaled(-1))),
        Binary::Multiply => (a.wrapping_mul(b), own.and_then(|it| it.scaled(b)).or_else(|| other?.scaled(a))),
        Binary::Divide | Binary::Remainder
            if b == 0 || (ty.is_signed && b == -1 && ty.wrap(a.wrapping_neg()) == a && a != 0) =>
        {
            return Err("a division is by zero, or overflows");
        }
        Binary::Divide if ty.is_signed => (a / b, own),
        Binary::Divide => ((left.bits / right.bits) as i128, own),
        Binary::Remainder if ty.is_signed => (a % b, own),
        Binary::Remainder => ((left.bits % right.bits) as i128, own),
        Binary::ShiftLeft => (a << count?, own.and_then(|it| it.scaled(1 << count.ok()?))),
        Binary::ShiftRight => {
            let count = count?;
            let moved = |it: Origin| Origin {
                shift: (it.shift + count as u8).min(127),
                mask: it.mask.unbounded_shr(count),
                ..it
            };
            (if ty.is_signed { a >> count } else { (left.bits >> count) as i128 }, own.map(moved))
        }
        Binary::BitAnd => {
            let masked = |it: Origin, by: i128| Origin {
                mask: if it.scale == 1 { it.mask & by as u64 } else { it.mask },
                ..it
            };
            (a & b, own.map(|it| masked(it, b)).or(other.map(|it| masked(it, a))))
        }
        Binary::BitOr => (a | b, own.or(other)),
        _ => (a ^ b, own.or(other)),
    };
    Ok(Value { bits: bits as u128 & kind.mask(), origin })
}

pub fn compare(operator: Binary, kind: Kind, a: u128, b: u128) -> bool {
    let (a, b) = if matches!(operator, Binary::Greater | Binary::GreaterEqual) { (b, a) } else { (a, b) };
    let (is_less, is_equal) = match kind {
        Kind::Float(size) => {
            (on_floats(pcode::FLOAT_LESS, size, a, b) == 1, on_floats(pcode::FLOAT_EQUAL, size, a, b) == 1)
        }
        Kind::Integer(ty) if ty.is_signed => (ty.wrap(a as i128) < ty.wrap(b as i128), a == b),
        _ => (a < b, a == b),
    };
    match operator {
        Binary::Equal => is_equal,
        Binary::NotEqual => !is_equal,
        Binary::Less | Binary::Greater => is_less,
        _ => is_less || is_equal,
    }
}
