//! C types and prototypes, with every size already decided for one program.

use crate::{Returns, Slot};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Bool,
    /// A character of this many bytes.
    Char(u8),
    Signed(u8),
    Unsigned(u8),
    Float(u8),
    /// This many bytes, of a type that the decompiler should work out.
    Unknown(u32),
    /// A function whose prototype is not stated.
    Code,
    /// A structure known only by name.
    Opaque(String),
    Pointer(Box<Type>),
    Array(Box<Type>, u32),
    Typedef(String, Box<Type>),
}

impl Type {
    #[must_use]
    pub fn pointer(self) -> Self {
        Self::Pointer(Box::new(self))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// May be empty.
    pub name: String,
    pub ty: Type,
}

/// How a function is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prototype {
    /// Stated in C; the calling convention decides where each value goes.
    Declared {
        result: Type,
        parameters: Vec<Parameter>,
        variadic: bool,
        format: Option<crate::plan::Format>,
    },
    /// Judged from the code, which shows where values go but not their types.
    Inferred {
        parameters: Vec<Slot>,
        open: bool,
        result: Returns,
    },
    Unknown,
}
