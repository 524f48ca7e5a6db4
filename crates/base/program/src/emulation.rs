//! What the emulator is asked, and what it answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;
use crate::calling::Scalar;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    /// Without a size, it has its parameter's, or else a word's unless it needs more.
    Integer(u64, Option<u8>),
    Float(f64, u8),
    /// As an argument, it is put in memory and its address is passed.
    Bytes(Vec<u8>),
    Zeros(u32),
}

/// A function that is not run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StandIn {
    pub name: String,
    /// Of one of the program's own.
    pub address: Option<Address>,
    pub result: u64,
    pub pops: Option<u16>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub start: Address,
    pub registers: Vec<(String, u64)>,
    pub memory: Vec<(Address, Vec<Value>)>,
    pub stand_ins: Vec<StandIn>,
    /// What any other import returns that is neither modelled nor linked.
    pub default_result: u64,
    pub result: Option<Scalar>,
    pub until: Vec<Address>,
    /// Stop on reaching code that the run has changed.
    pub until_written: bool,
    /// For each run.
    pub max_steps: u64,
    pub max_memory: u64,
    /// Only each run's stop and result are wanted.
    pub is_brief: bool,
    /// An address in the memory to return whole.
    pub save: Option<Address>,
}

impl Setup {
    /// As `save`, it stands for the address at which the run stops.
    pub const WHERE_IT_STOPS: Address = Address(u64::MAX);
    pub const DEFAULT_MEMORY: u64 = 256 << 20;

    /// With nothing prepared, and the default limits.
    pub fn starting_at(start: Address) -> Self {
        Self {
            start,
            registers: Vec::new(),
            memory: Vec::new(),
            stand_ins: Vec::new(),
            default_result: 0,
            result: None,
            until: Vec::new(),
            until_written: false,
            max_steps: 50_000_000,
            max_memory: Self::DEFAULT_MEMORY,
            is_brief: false,
            save: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Returned,
    /// At an address of `until`.
    Reached,
    WrittenCode,
    /// It called a function that does not return.
    Exited,
    StepLimit,
    MemoryLimit,
    /// Memory that is not there or may not be written, a division by zero, or a trap.
    Fault,
    InvalidInstruction,
    SystemCall,
    /// Something that is valid, but not modelled.
    Unsupported,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImportCall {
    pub return_address: Address,
    pub name: String,
    /// Numbers in hex, and strings between quotes.
    pub arguments: Vec<String>,
    pub result: Option<Address>,
    pub handled: Handling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    Modelled,
    Library,
    /// Nothing was done, and the result is the caller's choice.
    Skipped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bytes {
    /// What part of memory it is.
    pub place: String,
    pub address: Address,
    pub size: u64,
    /// It may be cut short.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub stop: Stop,
    pub address: Address,
    pub detail: String,
    pub steps: u64,
    pub result: Option<u64>,
    pub float_result: Option<f64>,
    /// What the result points to, if that is text.
    pub text_result: Option<String>,
    /// With the number of each one's argument, from 1.
    pub buffers: Vec<(usize, Bytes)>,
    pub changes: Vec<Bytes>,
    /// How many there are, of which `changes` has the first.
    pub change_count: usize,
    pub calls: Vec<ImportCall>,
    pub call_count: u64,
    /// The functions that were not run, each with the result that it was taken to give.
    pub assumed: Vec<(String, u64)>,
    /// How often each function of the program was called.
    pub callees: Vec<(Address, u64)>,
    pub printed: Vec<u8>,
    pub registers: Vec<(String, u64)>,
    pub saved: Option<Bytes>,
}
