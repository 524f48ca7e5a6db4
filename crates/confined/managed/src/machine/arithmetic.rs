//! Operators on integers and pointers. `None` is an unknown result.

use super::heap::Value;
use crate::module::Primitive;
use crate::ops::{Mode, Operator};

macro_rules! integers {
    ($name:ident $signed:ident $unsigned:ident) => {
        fn $name(operator: Operator, is_unsigned: bool, a: $signed, b: $signed) -> Option<$signed> {
            let (x, y) = (a as $unsigned, b as $unsigned);
            Some(match (operator, is_unsigned) {
                (Operator::Add, _) => a.wrapping_add(b),
                (Operator::Subtract, _) => a.wrapping_sub(b),
                (Operator::Multiply, _) => a.wrapping_mul(b),
                (Operator::Divide, true) => x.checked_div(y)? as $signed,
                (Operator::Divide, false) => a.checked_div(b)?,
                (Operator::Remainder, true) => x.checked_rem(y)? as $signed,
                (Operator::Remainder, false) => a.checked_rem(b)?,
                (Operator::And, _) => a & b,
                (Operator::Or, _) => a | b,
                (Operator::Xor, _) => a ^ b,
                (Operator::Left, _) => a.wrapping_shl(b as u32),
                (Operator::Right, true) => x.wrapping_shr(b as u32) as $signed,
                (Operator::Right, false) => a.wrapping_shr(b as u32),
                _ => return None,
            })
        }
    };
}

integers!(narrow i32 u32);
integers!(wide i64 u64);

pub fn holds(operator: Operator, mode: Mode, a: &Value, b: &Value) -> Option<bool> {
    let order = match (a, b, a.number(), b.number()) {
        _ if mode.is_float => return None,
        (.., Some(a), Some(b)) if mode.is_unsigned => (a as u64).cmp(&(b as u64)),
        (.., Some(a), Some(b)) => a.cmp(&b),
        (Value::Unknown, ..) | (_, Value::Unknown, ..) => return None,
        (Value::Element(x, a), Value::Element(y, b), ..) if x == y => a.cmp(b),
        // A name may stand for a number of the runtime's.
        (Value::Named(_), ..) | (_, Value::Named(_), ..) if a != b => return None,
        (.., None, Some(0)) => std::cmp::Ordering::Greater,
        (.., Some(0), None) => std::cmp::Ordering::Less,
        _ => {
            return matches!(operator, Operator::Equal | Operator::Unequal)
                .then_some((a == b) == (operator == Operator::Equal));
        }
    };
    Some(match operator {
        Operator::Equal => order.is_eq(),
        Operator::Unequal => order.is_ne(),
        Operator::Less => order.is_lt(),
        Operator::AtLeast => order.is_ge(),
        Operator::Greater => order.is_gt(),
        Operator::AtMost => order.is_le(),
        _ => return None,
    })
}

pub fn binary(operator: Operator, mode: Mode, a: &Value, b: &Value) -> Option<Value> {
    match (operator, a, b) {
        _ if mode.is_float => None,
        _ if operator.is_relation() => holds(operator, mode, a, b).map(|it| Value::Int(it.into())),
        (Operator::Compare, ..) => Some(Value::Int(a.number()?.cmp(&b.number()?) as i32)),
        (Operator::Add, Value::Element(id, at), step) | (Operator::Add, step, Value::Element(id, at)) => {
            Some(Value::Element(*id, at.wrapping_add(step.number()?)))
        }
        (Operator::Subtract, Value::Element(id, at), step) => {
            Some(Value::Element(*id, at.wrapping_sub(step.number()?)))
        }
        (_, Value::Long(_), _) | (_, _, Value::Long(_)) => {
            wide(operator, mode.is_unsigned, a.number()?, b.number()?).map(Value::Long)
        }
        _ => narrow(operator, mode.is_unsigned, a.number()? as i32, b.number()? as i32).map(Value::Int),
    }
}

pub fn convert(value: &Value, to: Primitive, mode: Mode) -> Option<Value> {
    let is_unsigned = mode.is_unsigned || matches!(to, Primitive::U64 | Primitive::UnsignedNative);
    match value {
        _ if mode.is_float => None,
        Value::Int(number) if is_unsigned => Some(Value::narrowed((*number as u32).into(), to)),
        Value::Element(..) | Value::Register(_) | Value::Static(_) | Value::Inside(..) => Some(value.clone()),
        _ => Some(Value::narrowed(value.number()?, to)),
    }
}
