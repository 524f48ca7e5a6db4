//! Declarations as they were written, before any name is looked up.

use std::collections::HashSet;

use program::Qualifiers;

#[derive(Clone, Debug, PartialEq)]
pub enum Ty {
    Named {
        /// `struct`, `union`, `enum` or nothing.
        keyword: &'static str,
        /// A built-in type has its usual spelling, such as `unsigned long`.
        name: String,
        /// Where it is in the text.
        offset: usize,
    },
    Pointer(Box<Ty>),
    Array(Box<Ty>, u32),
    Function(Box<Signature>),
    Qualified(Qualifiers, Box<Ty>),
}

impl Ty {
    pub(crate) fn named(name: impl Into<String>) -> Self {
        Self::Named { keyword: "", name: name.into(), offset: 0 }
    }

    pub(crate) fn qualified(self, qualifiers: Qualifiers) -> Self {
        if qualifiers == Qualifiers::default() { self } else { Self::Qualified(qualifiers, Box::new(self)) }
    }

    /// Without its outermost qualifiers.
    pub(crate) fn bare(&self) -> &Self {
        if let Self::Qualified(_, inner) = self { inner.bare() } else { self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// May be empty.
    pub name: String,
    pub ty: Ty,
    pub register: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub result: Ty,
    pub result_register: Option<String>,
    pub arguments: Vec<Argument>,
    pub variadic: bool,
    /// Such as `__fastcall`, `__ms_abi` or `__regparm2`.
    pub convention: Option<String>,
    pub never_returns: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub ty: Ty,
    pub bits: Option<u32>,
    /// The least that it is aligned to.
    pub align: Option<u32>,
    /// It is not aligned as its type is.
    pub is_packed: bool,
}

impl Member {
    pub(crate) fn new(name: impl Into<String>, ty: Ty) -> Self {
        Self { name: name.into(), ty, bits: None, align: None, is_packed: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Record {
        is_union: bool,
        members: Vec<Member>,
        /// The most that a member is aligned to, and the least that the whole is.
        pack: Option<u32>,
        align: Option<u32>,
    },
    Enum {
        base: Option<Ty>,
        values: Vec<(String, i64)>,
    },
    /// With its alignment, if that is not the type's own.
    Alias(Ty, Option<u32>),
    /// A structure that is known only by name.
    Incomplete,
}

/// All that a text declares, each kind in order.
#[derive(Debug, Default)]
pub struct Unit {
    pub types: Vec<(String, Body)>,
    pub functions: Vec<(String, Signature)>,
    pub variables: Vec<(String, Ty)>,
}

impl Unit {
    /// Spells these names as `struct NAME` wherever they are used, so that a pointer to one stays valid though it
    /// has no definition.
    pub fn mark_incomplete(&mut self, tags: &HashSet<String>) {
        for (_, body) in &mut self.types {
            match body {
                Body::Record { members, .. } => members.iter_mut().for_each(|it| it.ty.mark_incomplete(tags)),
                Body::Alias(ty, _) => ty.mark_incomplete(tags),
                Body::Enum { .. } | Body::Incomplete => {}
            }
        }
        self.functions.iter_mut().for_each(|(_, signature)| signature.mark_incomplete(tags));
        self.variables.iter_mut().for_each(|(_, ty)| ty.mark_incomplete(tags));
    }
}

impl Signature {
    /// Whether it names a convention or a register.
    pub fn places_values(&self) -> bool {
        self.convention.as_ref().is_some_and(|it| it != "__cdecl")
            || self.result_register.is_some()
            || self.arguments.iter().any(|it| it.register.is_some())
    }

    fn mark_incomplete(&mut self, tags: &HashSet<String>) {
        self.result.mark_incomplete(tags);
        self.arguments.iter_mut().for_each(|it| it.ty.mark_incomplete(tags));
    }
}

impl Ty {
    fn mark_incomplete(&mut self, tags: &HashSet<String>) {
        match self {
            Self::Named { keyword, name, .. } if keyword.is_empty() && tags.contains(name) => {
                *keyword = "struct"
            }
            Self::Named { .. } => {}
            Self::Pointer(inner) | Self::Array(inner, _) | Self::Qualified(_, inner) => {
                inner.mark_incomplete(tags)
            }
            Self::Function(signature) => signature.mark_incomplete(tags),
        }
    }
}
