//! What a worker tells about single functions and declarations, beyond their text.

use serde::{Deserialize, Serialize};

use crate::{Address, Bits, Definition, Field, Span, Type};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub span: Span,
    pub instructions: u32,
    pub successors: Vec<(Address, Edge)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    Next,
    Jump,
    /// A conditional jump that is taken.
    Taken,
    Case,
}

/// What to look for in instructions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sought {
    /// A regular expression.
    Text(String),
    /// Sorted.
    Numbers(Vec<u64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub address: Address,
    pub text: String,
    pub number: Option<u64>,
}

/// What a function is known by in another build.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Features {
    /// Of its instructions, without the addresses in them.
    pub hash: u64,
    pub instructions: u32,
    pub branches: u32,
    /// The numbers that it computes with, and the offsets that it accesses. Both are sorted and distinct.
    pub numbers: Vec<u64>,
    pub offsets: Vec<u64>,
    /// Hashes of short runs of instructions, without their registers. Sorted and distinct.
    pub runs: Vec<u32>,
}

/// What an outside decompiler is given for a managed method, and how to find that in what it writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    /// As the file spells it.
    pub class: String,
    pub method: String,
    /// The names of their types.
    pub parameters: Vec<String>,
    /// The DEX file, or the class file and those of its inner classes, each with its class's descriptor.
    pub files: Vec<(String, Vec<u8>)>,
}

/// C text that someone has given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Statement {
    /// These apply to all that follows them.
    Declarations(String),
    /// Likewise, but one that is wrong is left out, and does not fail the others.
    UsableDeclarations(String),
    Type(String),
    Prototype(String),
}

/// A statement in the spelling that is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Understood {
    /// All three are by name, which for a lone type or prototype may be empty.
    pub types: Vec<(String, String)>,
    pub functions: Vec<(String, StatedPrototype)>,
    pub variables: Vec<(String, StatedType)>,
    /// Why each declaration that was left out could not be used.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatedType {
    pub text: String,
    pub ty: Type,
    /// Zero if it has none.
    pub size: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatedPrototype {
    pub text: String,
    pub never_returns: bool,
    pub names_parameters: bool,
}

/// A named type, with its layout spelled out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Defined {
    pub name: String,
    pub keyword: Keyword,
    pub size: u32,
    /// Of a structure or a union, if it is known.
    pub alignment: Option<u32>,
    /// Empty for a structure that is known only by name.
    pub text: String,
    pub members: Vec<Member>,
    /// What a typedef stands for.
    pub aliased: Option<Type>,
    pub origin: TypeOrigin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TypeOrigin {
    /// It is in the journal.
    Given,
    Debug,
    Inferred,
    BuiltIn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keyword {
    Struct,
    Union,
    Enum,
    Typedef,
}

impl Keyword {
    pub fn text(self) -> &'static str {
        match self {
            Self::Struct => "struct",
            Self::Union => "union",
            Self::Enum => "enum",
            Self::Typedef => "typedef",
        }
    }
}

/// A field, or an enumerator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// For an enumerator, its value.
    pub offset: u64,
    /// For a bit field, how many bytes it touches.
    pub size: u32,
    pub ty: Type,
    pub bits: Option<Bits>,
}

impl Defined {
    /// The layout of a structure or a union, as its members and its size now have it.
    pub fn record(&self) -> Definition {
        let field = |it: &Member| Field {
            name: it.name.clone(),
            offset: it.offset.try_into().unwrap_or(u32::MAX),
            ty: it.ty.clone(),
            bits: it.bits,
        };
        let mut fields = Vec::from_iter(self.members.iter().map(field));
        fields.sort_by_key(Field::first_bit);
        Definition::Record {
            size: self.size,
            alignment: self.alignment,
            is_union: self.keyword == Keyword::Union,
            fields,
        }
    }
}

/// How something at an address is declared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Declared {
    /// Empty if nothing is known.
    pub text: String,
    pub ty: Option<Type>,
    /// Someone stated it, or debug information or a header does. Otherwise it is inferred.
    pub is_stated: bool,
    pub size: u32,
}
