//! Declarations as they were written, before any name is looked up.

use std::collections::HashSet;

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
    Alias(Ty),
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
                Body::Alias(ty) => ty.mark_incomplete(tags),
                Body::Enum { .. } => {}
            }
        }
        self.functions.iter_mut().for_each(|(_, signature)| signature.mark_incomplete(tags));
        self.variables.iter_mut().for_each(|(_, ty)| ty.mark_incomplete(tags));
    }
}

impl Signature {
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
            Self::Pointer(inner) | Self::Array(inner, _) => inner.mark_incomplete(tags),
            Self::Function(signature) => signature.mark_incomplete(tags),
        }
    }
}
