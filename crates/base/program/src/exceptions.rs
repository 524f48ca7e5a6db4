//! Where a function's exceptions go, as the decompiler is told it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Address, Span};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Exceptions {
    pub clauses: Vec<Clause>,
    /// Sorted by their sites.
    pub throws: Vec<Throw>,
    /// The calls that throw nothing, by the tables or by their callees. Sorted.
    pub harmless: Vec<Address>,
    /// The calls with which the code of a `catch` starts. Before one, a handler only destroys objects. Sorted.
    pub catch_starts: Vec<Address>,
    pub continuations: Vec<Continuation>,
    /// The code that only destroys objects or ends the program, and is not shown. A warning says so at the first call.
    pub clean_ups: BTreeSet<Address>,
    pub first_call: Address,
}

/// What a handler takes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Catch {
    /// By its name, or `...` for any.
    Type(String),
    /// That of `__except`: what the function there accepts, or else anything.
    Filter(Option<Address>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Clause {
    pub catch: Catch,
    pub code: Address,
    pub arrival: Arrival,
    /// Where the stack pointer is there, from where it was at entry, if that is known and differs from a call's.
    pub stack: Option<i32>,
    /// The code in which any access to memory can lead there. It is empty if only calls can.
    pub faults: Vec<Span>,
}

/// What a handler is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Arrival {
    Nothing,
    /// The exception, or its code, is in the first register. Clauses can share their code, which tells them apart by the
    /// number in the second.
    InRegisters(u8, Option<(u8, u64)>),
    /// It is a function of its own, with its owner's stack pointer in this register. That is so far above its own, and the
    /// exception's variable so far above that.
    AsFunction {
        register: u8,
        distance: i32,
        variable: Option<i32>,
    },
}

/// An instruction from which control can go to handlers.
#[derive(Clone, Debug, Serialize)]
pub struct Throw {
    pub site: Address,
    /// It does so before it runs.
    pub is_early: bool,
    /// It is a call that has no other way on.
    pub always: bool,
    /// It is in a handler that is a function of its own.
    pub is_in_handler: bool,
    /// Innermost first: each clause's index, and how far the stack pointer moves on the way, unless the clause says where to.
    pub clauses: Vec<(u32, i32)>,
}

/// The return of a handler that is a function of its own.
#[derive(Clone, Debug, Serialize)]
pub struct Continuation {
    pub site: Address,
    /// As a clause's.
    pub stack: i32,
    /// Where the owner goes on, by what is returned.
    pub targets: Vec<(Returned, Address)>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Returned {
    Number(u8),
    /// That of the target.
    Address,
}

impl Exceptions {
    pub fn throw_at(&self, site: Address) -> Option<&Throw> {
        self.throws.binary_search_by_key(&site, |it| it.site).ok().map(|index| &self.throws[index])
    }
}
