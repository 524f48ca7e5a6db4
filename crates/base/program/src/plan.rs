//! Everything that the decompiler is told about one function. Its output depends on nothing else
//! but the image's bytes, which is why the order of requests cannot change it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, Definition, Prototype, Storage, Switch, Type, VariableId};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    pub entry: Address,
    pub thumb: bool,
    /// Registers that hold one value throughout the function, and those that hold one at its entry.
    pub pinned: Vec<(u8, Address)>,
    pub at_entry: Vec<(u8, Address)>,
    /// The function itself, and each function that it calls or mentions.
    pub functions: Vec<Callee>,
    pub data: Vec<Data>,
    /// Its declared variables on the stack. None overlaps another.
    pub locals: Vec<StackVariable>,
    /// The types that people and agents have given its variables.
    pub typed: Vec<(VariableId, Type)>,
    pub definitions: BTreeMap<String, Definition>,
    /// Sorted.
    pub counted_strings: Vec<CountedString>,
    /// Every address that it takes, sorted. For an import, that of its slot.
    pub mentioned: Vec<Address>,
    pub rewrites: Vec<(Address, Rewrite)>,
    pub switches: Vec<Switch>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Callee {
    pub address: Address,
    pub prototype: Prototype,
    /// The registers of a result that takes several.
    pub results: &'static [u8],
    /// Where a declared result comes back, if not where the calling convention says.
    pub result_register: Option<u8>,
    pub returns: bool,
    /// One bit for each register that it leaves alone although its convention need not.
    pub preserves: u64,
    /// How many bytes of arguments it takes off the stack, where that varies and is known.
    pub pops: Option<u16>,
    /// The types that have been given to single parameters of an inferred prototype.
    pub parameter_types: Vec<(Storage, Type)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Data {
    pub address: Address,
    pub ty: Type,
}

/// A string without a terminator, as Go and Rust have.
#[derive(Clone, Debug, Serialize)]
pub struct CountedString {
    /// What the code takes: the text, or else a pointer to it that its length follows.
    pub address: Address,
    pub is_header: bool,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct StackVariable {
    pub name: String,
    /// From the stack pointer at entry.
    pub offset: i32,
    pub ty: Type,
}

/// What an instruction means, where its p-code alone would mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Rewrite {
    /// A call or tail call that is known to reach this function.
    Call(Address),
    /// A call to the address in this register.
    CallRegister(u8),
    /// A jump that leaves the function.
    TailCall,
    /// A call after which the function does not go on.
    NoReturn,
    /// A branch whose other side only reports a smashed stack.
    Always,
    Never,
    /// Has no effect that a reader cares about.
    Skip,
    /// Does nothing but put this address in this register.
    Assign(u8, Address),
    /// Faults on purpose.
    Trap,
    /// Stores the stack protector's value.
    Canary,
}

/// A parameter that holds a format string, or passes one through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub style: FormatStyle,
    pub parameter: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FormatStyle {
    Print,
    Scan,
    /// The function returns a translation of the parameter, as `gettext` does.
    Translate,
}
