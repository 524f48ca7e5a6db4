//! The handlers that a function's exception tables list.

mod itanium;
mod microsoft;

use program::{Address, ExceptionTable, Format, Memory, Span};

use crate::flow::Known;

/// Of each list in a table.
const MAX_ENTRIES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// It destroys objects, and the exception goes on.
    CleansUp,
    /// By the names of the types, with `...` for any.
    Catches(Vec<String>),
    /// `__except`, with the function that decides if it has one.
    Filters(Option<Address>),
}

#[derive(Clone, Debug)]
pub struct Handler {
    pub code: Address,
    pub action: Action,
    /// Code whose exceptions go there, if the table says that plainly.
    pub guards: Option<Span>,
}

/// `None` if the table is damaged. The list can name one handler several times.
pub fn handlers(known: &Known, table: ExceptionTable) -> Option<Vec<Handler>> {
    let is_lsda = known.memory.image.format != Format::Pe || itanium::starts_as_one(known.memory, table.data);
    if is_lsda { itanium::handlers(known, table) } else { microsoft::handlers(known, table) }
}

struct Cursor<'a> {
    memory: Memory<'a>,
    at: Address,
}

impl Cursor<'_> {
    fn number(&mut self, size: u8) -> Option<u64> {
        let number = self.memory.number(self.at, size)?;
        self.at = self.at + u64::from(size);
        Some(number)
    }
}
