//! Types as they cross to C++: in postfix order, each step after the types that it is made of.

use program::{FunctionType, Type};

use crate::ffi::{TypeKind, TypeStep};

/// The core takes every function for one of the default convention, with its arguments where these have them too.
const USUAL_CONVENTIONS: &[&str] = &["__cdecl", "__stdcall"];

pub fn steps(ty: &Type) -> Vec<TypeStep> {
    let mut all = Vec::new();
    add_steps(ty, &mut all);
    all
}

fn add_steps(ty: &Type, all: &mut Vec<TypeStep>) {
    let (kind, size, name) = match ty {
        Type::Void => (TypeKind::Void, 0, ""),
        Type::Bool => (TypeKind::Bool, 1, ""),
        Type::Char(size) => (TypeKind::Char, (*size).into(), ""),
        Type::Signed(size) => (TypeKind::Signed, (*size).into(), ""),
        Type::Unsigned(size) => (TypeKind::Unsigned, (*size).into(), ""),
        // On x86, the last two bytes of a `long double` are padding.
        Type::Float(12) => (TypeKind::Float, 10, ""),
        Type::Float(size) => (TypeKind::Float, (*size).into(), ""),
        Type::Unknown(size) => (TypeKind::Unknown, *size, ""),
        Type::Record(name) => (TypeKind::Record, 0, name.as_str()),
        Type::Enum(name, size) => (TypeKind::Enum, (*size).into(), name.as_str()),
        Type::Qualified(_, inner) | Type::Aligned(_, inner) => return add_steps(inner, all),
        Type::Pointer(to) => {
            add_steps(to, all);
            (TypeKind::Pointer, 0, "")
        }
        Type::Array(of, count) => {
            add_steps(of, all);
            (TypeKind::Array, *count, "")
        }
        Type::Typedef(name, inner) => {
            add_steps(inner, all);
            (TypeKind::Typedef, 0, name.as_str())
        }
        Type::Function(function)
            if function.convention.as_deref().is_none_or(|it| USUAL_CONVENTIONS.contains(&it)) =>
        {
            function.types().for_each(|it| add_steps(it, all));
            let kind = if function.variadic { TypeKind::VariadicFunction } else { TypeKind::Function };
            (kind, function.parameters.len() as u32, "")
        }
        Type::Code | Type::Function(_) => (TypeKind::Code, 0, ""),
    };
    all.push(TypeStep { kind, size, name: name.to_owned() });
}

pub fn from_steps(steps: &[TypeStep]) -> Type {
    let mut stack = Vec::new();
    for TypeStep { kind, size, name } in steps {
        let bytes = u8::try_from(*size).unwrap_or(u8::MAX);
        let parameters = match *kind {
            TypeKind::Function | TypeKind::VariadicFunction => {
                stack.split_off(stack.len().saturating_sub(*size as usize))
            }
            _ => Vec::new(),
        };
        let mut inner = || stack.pop().unwrap_or(Type::Void);
        let ty = match *kind {
            TypeKind::Bool => Type::Bool,
            TypeKind::Char => Type::Char(bytes),
            TypeKind::Signed => Type::Signed(bytes),
            TypeKind::Unknown if matches!(size, 1 | 2 | 4 | 8) => Type::Unknown(*size),
            // The core computes with a value of any size, so this is a number and no array.
            TypeKind::Unsigned | TypeKind::Unknown => Type::Unsigned(bytes),
            TypeKind::Float => Type::Float(bytes),
            TypeKind::Code => Type::Code,
            TypeKind::Record => Type::Record(name.clone()),
            TypeKind::Enum => Type::Enum(name.clone(), bytes),
            TypeKind::Pointer => inner().pointer(),
            TypeKind::Array => inner().array(*size),
            TypeKind::Typedef => Type::Typedef(name.clone(), Box::new(inner())),
            TypeKind::Function | TypeKind::VariadicFunction => {
                let variadic = *kind == TypeKind::VariadicFunction;
                Type::Function(Box::new(FunctionType {
                    result: inner(),
                    parameters,
                    variadic,
                    convention: None,
                }))
            }
            _ => Type::Void,
        };
        stack.push(ty);
    }
    stack.pop().unwrap_or(Type::Void)
}
