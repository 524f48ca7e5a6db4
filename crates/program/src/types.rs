//! C types and prototypes, with every size already decided for one program.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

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
    Pointer(Box<Type>),
    Array(Box<Type>, u32),
    Typedef(String, Box<Type>),
}

impl Type {
    #[must_use]
    pub fn pointer(self) -> Self {
        Self::Pointer(Box::new(self))
    }

    /// The type behind any typedefs.
    pub fn plain(&self) -> &Self {
        if let Self::Typedef(_, inner) = self { inner.plain() } else { self }
    }

    /// In bytes, or zero if that is not known. `record` gives the size of a structure or union.
    pub fn size(&self, pointer_size: u8, record: &dyn Fn(&str) -> u64) -> u64 {
        match self {
            Self::Void | Self::Code => 0,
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
            Self::Typedef(_, inner) => inner.size(pointer_size, record),
        }
    }

    /// How many pointers, arrays and typedefs are around its base.
    pub fn depth(&self) -> usize {
        self.layers().count() - 1
    }

    /// Itself, then what it is built on, and so on.
    pub fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |ty| match ty {
            Self::Pointer(inner) | Self::Array(inner, _) | Self::Typedef(_, inner) => Some(inner),
            _ => None,
        })
    }

    /// The definition that it is built on, and whether only a pointer leads there.
    fn named(&self) -> Option<(&str, bool)> {
        match self {
            Self::Record(name) | Self::Enum(name, _) => Some((name, false)),
            Self::Pointer(inner) => inner.named().map(|(name, _)| (name, true)),
            Self::Array(inner, _) | Self::Typedef(_, inner) => inner.named(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Definition {
    Record { size: u32, is_union: bool, fields: Vec<Field> },
    Enum { size: u8, signed: bool, values: Vec<(String, u64)> },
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
        let own = |(name, is_remote): (&str, bool)| (name.to_owned(), is_remote);
        let mut queue: VecDeque<_> = types.filter_map(Type::named).map(own).collect();
        let mut found = BTreeMap::new();
        while let Some((name, is_remote)) = queue.pop_front() {
            if found.contains_key(&name) || (is_remote && found.len() >= limit) {
                continue;
            }
            let Some(definition) = find(&name) else { continue };
            if let Self::Record { fields, .. } = &definition {
                queue.extend(fields.iter().filter_map(|field| field.ty.named()).map(own));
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
        result: Returns,
    },
    Unknown,
}

impl Prototype {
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
}

/// How a library's function is called, going by the library itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provided {
    pub prototype: Prototype,
    pub returns: bool,
    /// How many bytes of arguments it takes off the stack.
    pub pops: u16,
}

/// The types that debug information, signatures and libraries state. Only workers decode them: types
/// nest, and a subverted worker could nest them deeply enough to end its parent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declarations {
    pub types: BTreeMap<String, Definition>,
    pub functions: BTreeMap<Address, DeclaredFunction>,
    pub variables: BTreeMap<Address, Type>,
    /// By the import's name.
    pub imports: BTreeMap<String, Provided>,
}
