//! C types and prototypes, with every size already decided for one program.
//!
//! A [`Type`] mentions a structure, a union or an enumeration by its name, and a [`Definition`] of that name has the
//! members. Headers, debug information, the built-in tables and the decompiler all use these two.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::nesting::nested;
use crate::{Address, Returns, Slot, Storage};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// A structure or a union. Without a [`Definition`], it is known only by this name.
    Record(String),
    /// An enumeration of this many bytes.
    Enum(String, u8),
    Pointer(#[serde(deserialize_with = "nested")] Box<Type>),
    Array(#[serde(deserialize_with = "nested")] Box<Type>, u32),
    Typedef(String, #[serde(deserialize_with = "nested")] Box<Type>),
    Function(#[serde(deserialize_with = "nested")] Box<FunctionType>),
    Qualified(Qualifiers, #[serde(deserialize_with = "nested")] Box<Type>),
    /// Aligned to this many bytes, as a typedef's attribute can ask.
    Aligned(u32, #[serde(deserialize_with = "nested")] Box<Type>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FunctionType {
    pub result: Type,
    pub parameters: Vec<Type>,
    pub variadic: bool,
    /// Such as `__fastcall`.
    pub convention: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Qualifiers {
    pub is_const: bool,
    pub is_volatile: bool,
}

impl Type {
    #[must_use]
    pub fn pointer(self) -> Self {
        Self::Pointer(Box::new(self))
    }

    #[must_use]
    pub fn array(self, count: u32) -> Self {
        Self::Array(Box::new(self), count)
    }

    /// The type behind any typedefs and qualifiers.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Typedef(_, inner) | Self::Qualified(_, inner) | Self::Aligned(_, inner) => inner.plain(),
            _ => self,
        }
    }

    /// What it points to, if it is a pointer.
    pub fn pointee(&self) -> Option<&Self> {
        if let Self::Pointer(to) = self.plain() { Some(to) } else { None }
    }

    pub fn is_function(&self) -> bool {
        matches!(self.plain(), Self::Code | Self::Function(_))
    }

    /// Without `const` and `volatile`, at any level.
    #[must_use]
    pub fn unqualified(&self) -> Self {
        match self {
            Self::Qualified(_, inner) => inner.unqualified(),
            Self::Pointer(to) => to.unqualified().pointer(),
            Self::Array(of, count) => of.unqualified().array(*count),
            Self::Function(function) => Self::Function(Box::new(FunctionType {
                result: function.result.unqualified(),
                parameters: function.parameters.iter().map(Self::unqualified).collect(),
                ..(**function).clone()
            })),
            _ => self.clone(),
        }
    }

    /// In bytes, or zero if that is not known. `record` gives the size of a structure or union.
    pub fn size(&self, pointer_size: u8, record: &dyn Fn(&str) -> u64) -> u64 {
        match self {
            Self::Void | Self::Code | Self::Function(_) => 0,
            Self::Bool => 1,
            Self::Char(size)
            | Self::Signed(size)
            | Self::Unsigned(size)
            | Self::Float(size)
            | Self::Enum(_, size) => (*size).into(),
            Self::Unknown(size) => (*size).into(),
            Self::Record(name) => record(name),
            Self::Pointer(_) => pointer_size.into(),
            Self::Array(inner, count) => inner.size(pointer_size, record).saturating_mul((*count).into()),
            Self::Typedef(_, inner) | Self::Qualified(_, inner) | Self::Aligned(_, inner) => {
                inner.size(pointer_size, record)
            }
        }
    }

    /// How many pointers, arrays and typedefs are around its base.
    pub fn depth(&self) -> usize {
        self.layers().count() - 1
    }

    /// Itself, then what it is built on, and so on.
    pub fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |ty| match ty {
            Self::Pointer(inner)
            | Self::Array(inner, _)
            | Self::Typedef(_, inner)
            | Self::Qualified(_, inner)
            | Self::Aligned(_, inner) => Some(&**inner),
            _ => None,
        })
    }

    /// The names of the typedefs, records and enumerations that its own spelling has.
    pub fn spelled_names(&self) -> Vec<&str> {
        match self {
            Self::Record(name) | Self::Enum(name, _) | Self::Typedef(name, _) => vec![name],
            Self::Function(function) => function.types().flat_map(Self::spelled_names).collect(),
            _ => self.layers().nth(1).map(Self::spelled_names).unwrap_or_default(),
        }
    }

    /// Adds the definitions that it is built on, each with whether only a pointer leads there.
    fn add_needs(&self, is_remote: bool, needs: &mut VecDeque<(String, bool)>) {
        match self.plain() {
            Self::Record(name) | Self::Enum(name, _) => needs.push_back((name.clone(), is_remote)),
            Self::Pointer(to) => to.add_needs(true, needs),
            Self::Array(of, _) => of.add_needs(is_remote, needs),
            Self::Function(function) => function.types().for_each(|it| it.add_needs(true, needs)),
            _ => {}
        }
    }
}

impl FunctionType {
    /// Of the result and of each parameter.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        [&self.result].into_iter().chain(&self.parameters)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// For a bit field, of the byte that it starts in.
    pub offset: u32,
    pub ty: Type,
    pub bits: Option<Bits>,
}

/// Where a bit field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bits {
    /// How many bits of its first byte come before it, in the order in which the compiler hands them out.
    pub skipped: u8,
    pub width: u8,
}

impl Field {
    /// The fields as decompiled C has them. The core has no bit fields, so each run of them that shares bytes
    /// becomes one field.
    pub fn without_bit_fields(fields: &[Self], is_union: bool) -> Vec<Self> {
        let mut merged = Vec::<Self>::new();
        let mut run_end = None;
        for field in fields {
            let Some(bits) = field.bits else {
                run_end = None;
                merged.push(field.clone());
                continue;
            };
            let end = field.offset + bits.bytes();
            match merged.last_mut() {
                Some(run) if !is_union && run_end.is_some_and(|it| field.offset <= it) => {
                    run.ty = Type::Unknown(end - run.offset)
                }
                _ => merged.push(Self {
                    name: format!("bits_{}", field.name),
                    offset: field.offset,
                    ty: Type::Unknown(bits.bytes()),
                    bits: None,
                }),
            }
            run_end = Some(end);
        }
        merged
    }

    pub fn first_bit(&self) -> u64 {
        u64::from(self.offset) * 8 + self.bits.map_or(0, |it| it.skipped.into())
    }
}

impl Bits {
    /// How many bytes it touches.
    pub fn bytes(self) -> u32 {
        (u32::from(self.skipped) + u32::from(self.width)).div_ceil(8)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Definition {
    Record {
        size: u32,
        /// Debug information does not say.
        alignment: Option<u32>,
        is_union: bool,
        fields: Vec<Field>,
    },
    Enum {
        size: u8,
        signed: bool,
        values: Vec<(String, u64)>,
    },
}

impl Definition {
    pub fn size(&self) -> u32 {
        match self {
            Self::Record { size, .. } => *size,
            Self::Enum { size, .. } => (*size).into(),
        }
    }

    /// The definitions that `types` need, nearest first. Those that only pointers lead to are taken
    /// until there are `limit`, since in a large program everything leads to everything.
    pub fn needed_by<'t>(
        types: impl Iterator<Item = &'t Type>,
        limit: usize,
        find: impl Fn(&str) -> Option<Self>,
    ) -> BTreeMap<String, Self> {
        let mut queue = VecDeque::new();
        types.for_each(|ty| ty.add_needs(false, &mut queue));
        let mut found = BTreeMap::new();
        while let Some((name, is_remote)) = queue.pop_front() {
            if found.contains_key(&name) || (is_remote && found.len() >= limit) {
                continue;
            }
            let Some(definition) = find(&name) else { continue };
            if let Self::Record { fields, .. } = &definition {
                fields.iter().for_each(|field| field.ty.add_needs(false, &mut queue));
            }
            found.insert(name, definition);
        }
        found
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    /// May be empty.
    pub name: String,
    pub ty: Type,
    /// Where it is passed, if not where the calling convention says.
    pub storage: Option<Storage>,
    /// The names of the numbers that it takes.
    pub constants: Vec<Constant>,
}

impl Parameter {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, storage: None, constants: Vec::new() }
    }
}

/// The name for these bits having this value. A flag's mask is its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constant {
    pub name: String,
    pub mask: u64,
    pub value: u64,
}

/// How a function is called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        /// See [`crate::Signature::structure`].
        structure: Option<Storage>,
        result: Returns,
    },
    Unknown,
}

impl Prototype {
    pub fn structure(&self) -> Option<Storage> {
        if let Self::Inferred { structure, .. } = self { *structure } else { None }
    }

    /// Without any that are unnamed.
    pub fn parameter_count(&self) -> usize {
        match self {
            Self::Declared { parameters, .. } => parameters.len(),
            Self::Inferred { parameters, .. } => parameters.len(),
            Self::Unknown => 0,
        }
    }

    pub fn types(&self) -> impl Iterator<Item = &Type> {
        let declared = match self {
            Self::Declared { result, parameters, .. } => Some((result, parameters)),
            _ => None,
        };
        declared
            .into_iter()
            .flat_map(|(result, parameters)| parameters.iter().map(|it| &it.ty).chain([result]))
    }
}

/// What a stack variable's offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameBase {
    /// The stack pointer in the caller, before the call.
    Caller,
    /// This register, once the function has set up its frame.
    Register(u8),
}

/// A variable that lives on the stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Local {
    pub name: String,
    pub base: FrameBase,
    pub offset: i32,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredFunction {
    /// Unknown where the compiler has departed from the declaration.
    pub prototype: Prototype,
    pub locals: Vec<Local>,
    pub in_registers: Vec<RegisterLocal>,
}

/// A variable that lives in registers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegisterLocal {
    pub name: String,
    pub ty: Type,
    /// Each register, and the code that finds it there.
    pub places: Vec<(u8, crate::Span)>,
}

/// How a library's function is called, going by the library itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provided {
    pub prototype: Prototype,
    pub returns: bool,
    /// How many bytes of arguments it takes off the stack.
    pub pops: u16,
}

/// The types that debug information, signatures and libraries state. Only workers decode them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declarations {
    pub types: BTreeMap<String, Definition>,
    pub functions: BTreeMap<Address, DeclaredFunction>,
    pub variables: BTreeMap<Address, Type>,
    /// By the import's name.
    pub imports: BTreeMap<String, Provided>,
    /// The struct that each of Go's type descriptors stands for.
    pub described: BTreeMap<Address, Type>,
    /// The first parameter of each of Go's methods. Nothing states the others.
    pub receivers: BTreeMap<Address, Type>,
    pub go_frames: BTreeMap<Address, crate::composites::GoFrame>,
}
