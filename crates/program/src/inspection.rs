//! What a worker tells about single functions and declarations, beyond their text.

use serde::{Deserialize, Serialize};

use crate::{Address, Span};

/// A function as the decompiler last saw it, in static single assignment form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pcode {
    pub operations: Vec<Operation>,
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub address: Address,
    pub block: u32,
    /// Ghidra's name for it, such as `INT_ADD`.
    pub code: String,
    /// Indices of values. An input that only names an address space or another operation is left out.
    pub output: Option<u32>,
    pub inputs: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Value {
    pub size: u32,
    /// For an import, the address of its slot.
    pub constant: Option<u64>,
    /// An index into the function's variables. For a constant, the one whose address it makes.
    pub variable: Option<u32>,
    /// It is there when the function starts.
    pub is_input: bool,
    pub type_name: String,
}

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
    /// With the type's size, or zero if it has none.
    pub variables: Vec<(String, String, u32)>,
    /// Why each declaration that was left out could not be used.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatedPrototype {
    pub text: String,
    pub never_returns: bool,
    pub names_parameters: bool,
}

/// A type's definition, with its layout spelled out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Defined {
    pub name: String,
    /// `struct`, `union`, `enum` or `typedef`.
    pub keyword: String,
    pub size: u32,
    /// Empty for a structure that is known only by name.
    pub text: String,
    pub members: Vec<Member>,
}

/// A field, or an enumerator.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// For an enumerator, its value.
    pub offset: u64,
    pub size: u32,
    /// As in a cast.
    pub ty: String,
}

/// How something at an address is declared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Declared {
    pub text: String,
    /// Someone stated it, or debug information or a header does. Otherwise it is inferred.
    pub is_stated: bool,
    pub size: u32,
}
