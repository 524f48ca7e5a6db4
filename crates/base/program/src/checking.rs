//! What running a function's C beside its machine code has shown.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Agrees,
    Differs,
    NotRun,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Agrees => "agrees",
            Self::Differs => "differs",
            Self::NotRun => "not run",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checked {
    pub status: Status,
    /// How many of the function's blocks the compared runs reached, and how many it has.
    pub reached: u32,
    pub blocks: u32,
    /// The code that they ran. Sorted and merged.
    pub code: Vec<Span>,
    /// How many inputs were compared.
    pub runs: u32,
    pub difference: Option<Difference>,
    /// Why it was not run.
    pub reason: Option<String>,
}

impl Checked {
    pub fn not_run(reason: String) -> Self {
        Self {
            status: Status::NotRun,
            reached: 0,
            blocks: 0,
            code: Vec::new(),
            runs: 0,
            difference: None,
            reason: Some(reason),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Difference {
    /// The instruction at which the machine code was, when the two were seen to differ.
    pub address: Address,
    pub message: String,
    pub input: Input,
}

/// The state that a run starts from, and what its callees do. Numbers are in hex, and a float is given by its bits.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    pub arguments: Vec<String>,
    /// What the C read before it wrote it, in that order.
    pub memory: Vec<Content>,
    /// What each call returned, in order.
    pub call_results: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Content {
    pub address: Address,
    pub size: u8,
    pub value: String,
}
