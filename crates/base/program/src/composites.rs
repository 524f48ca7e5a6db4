//! Go's and Rust's values of several words, and what Go's function table says of a function's arguments.

use serde::{Deserialize, Serialize};

use crate::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Composite {
    String,
    Slice,
    Interface,
    RustString,
    /// A register that a call passes over.
    Gap,
}

impl Composite {
    pub fn members(self) -> &'static [&'static str] {
        match self {
            Self::String => &["str", "len"],
            Self::Slice => &["array", "len", "cap"],
            Self::Interface => &["tab", "data"],
            Self::RustString => &["ptr", "len"],
            Self::Gap => &["gap"],
        }
    }
}

/// The items of a list that are one value, from the one at this position on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub first: usize,
    pub kind: Composite,
}

/// Which words of a function's C are read as one value. The tree has them apart, as its machine code does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Composites {
    pub is_go: bool,
    pub parameters: Vec<Group>,
    /// By the calls' instructions. Sorted.
    pub arguments: Vec<(Address, Vec<Group>)>,
    /// Its last two results are an `error`.
    pub returns_error: bool,
    /// The variables that hold such results. Sorted.
    pub with_errors: Vec<u32>,
}

/// A Go function's part of its caller's stack. It has the arguments that are in no registers, then such results, and then
/// room for saving the other arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoFrame {
    pub size: u32,
    /// Go lists at most ten words, and none before 1.17.
    pub arguments: Vec<GoArgument>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoArgument {
    pub offset: u32,
    pub end: u32,
    /// How many registers it would take.
    pub parts: u8,
    /// Going by which of its words the collector follows.
    pub kind: Option<Composite>,
}
