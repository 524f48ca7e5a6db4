//! The handlers that a function's exception tables list.

mod itanium;
mod microsoft;

use program::exceptions::Catch;
use program::{Address, ExceptionTable, Format, Memory, Span};

pub use self::microsoft::registered;
use crate::flow::Known;

/// Of each list in a table.
const MAX_ENTRIES: u64 = 4096;
/// Of the `catch` clauses around one call.
const MAX_CLAUSES: usize = 64;

#[derive(Default)]
pub struct Table {
    pub handlers: Vec<Handler>,
    /// The code that only destroys objects, after which the exception goes on.
    pub clean_ups: Vec<Address>,
    /// Those of one place come innermost first.
    pub regions: Vec<Region>,
    /// The regions are sorted and do not overlap, and a call outside them throws nothing.
    pub lists_all_calls: bool,
    /// The bytes that have been read for the regions, unless they are scattered.
    pub bytes: Span,
}

/// The calls whose last bytes are here have these handlers, by their indices.
pub struct Region {
    pub span: Span,
    pub handlers: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Handler {
    pub code: Address,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// With the number by which the code knows it, and where the table has its type.
    Itanium {
        selector: u64,
        entry: Address,
        encoding: u8,
    },
    /// A function of its own, with the descriptor of its type, its variable's place in the frame, and where its owner can go on.
    Funclet {
        descriptor: Option<Address>,
        variable: Option<i32>,
        continuations: Vec<Address>,
    },
    Except {
        filter: Option<Address>,
    },
}

impl Handler {
    pub fn catch(&self, known: &Known) -> Catch {
        match self.kind {
            Kind::Itanium { entry, encoding, .. } => Catch::Type(itanium::type_name(known, entry, encoding)),
            Kind::Funclet { descriptor: None, .. } => Catch::Type("...".into()),
            Kind::Funclet { descriptor: Some(it), .. } => {
                Catch::Type(crate::classes::msvc_type(known, it).unwrap_or_else(|| unnamed_type(it)))
            }
            Kind::Except { filter } => Catch::Filter(filter),
        }
    }
}

fn unnamed_type(information: Address) -> String {
    format!("type_{:x}", information.0)
}

impl Table {
    /// The regions that have this byte.
    pub fn around(&self, address: Address) -> impl Iterator<Item = &Region> {
        let candidates = match self.lists_all_calls {
            true => Span::find(&self.regions, address, |it| it.span).map_or(&[][..], std::slice::from_ref),
            false => &self.regions,
        };
        candidates.iter().filter(move |it| it.span.contains(address))
    }

    pub fn handlers_at(&self, address: Address) -> impl Iterator<Item = &Handler> {
        self.around(address).flat_map(|it| &it.handlers).map(|it| &self.handlers[*it]).take(MAX_CLAUSES)
    }
}

/// The one for the function, or the part of one, that starts here.
pub fn table_at(known: &Known, code: Address) -> Option<ExceptionTable> {
    let tables = &known.hints.exception_tables;
    tables.binary_search_by_key(&code, |it| it.code).ok().map(|it| tables[it])
}

pub fn is_itanium(known: &Known, table: ExceptionTable) -> bool {
    known.memory.image.format != Format::Pe || itanium::starts_as_one(known.memory, table.data)
}

/// Whether it is Itanium's and names types. That takes little reading.
pub fn may_catch(known: &Known, table: ExceptionTable) -> bool {
    is_itanium(known, table) && itanium::has_types(known.memory, table.data)
}

/// `None` if the table is damaged.
pub fn read(known: &Known, table: ExceptionTable) -> Option<Table> {
    if is_itanium(known, table) { itanium::read(known, table) } else { microsoft::read(known, table) }
}

#[derive(Clone, Copy)]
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
