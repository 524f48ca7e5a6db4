//! The tools themselves, one module a family. An input's doc comments are its schema's descriptions.

mod activity;
mod binary;
pub mod check;
pub mod code;
pub mod context;
mod convert;
mod data;
pub mod debugging;
pub mod download;
pub mod edit_items;
mod edits;
mod emulation;
pub mod graph;
mod history;
mod listing;
mod lists;
mod makeup;
mod manifest;
mod memory;
mod patching;
mod references;
pub mod score;
mod search;
mod shelf;
mod shorthand;
mod structure;
mod trace;
mod transfer;
mod types;
mod values;
mod versions;

use std::fmt;

use program::text::{bare, is_text, quote, spelling};
use program::{Address, BinaryId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Tool;
use crate::page::Paging;

pub const ALL: &[fn() -> Vec<Tool>] = &[
    binary::tools,
    shelf::tools,
    makeup::tools,
    manifest::tools,
    lists::tools,
    activity::tools,
    structure::tools,
    types::tools,
    code::tools,
    check::tools,
    listing::tools,
    data::tools,
    context::tools,
    references::tools,
    search::tools,
    graph::tools,
    trace::tools,
    memory::tools,
    convert::tools,
    emulation::tools,
    debugging::tools,
    score::tools,
    edits::tools,
    history::tools,
    patching::tools,
    versions::tools,
    transfer::tools,
    download::tools,
];

#[derive(Deserialize, JsonSchema)]
pub struct Binary {
    /// A file's path, or the id that open_binary returned.
    pub binary: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Target {
    #[serde(flatten)]
    pub of: Binary,
    /// A name, 0x401000, name+0x10, rva:0x1000 or file:0x400.
    pub target: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct List {
    #[serde(flatten)]
    pub of: Binary,
    #[serde(flatten)]
    pub paging: Paging,
}

impl Target {
    fn resolve(&self, context: &crate::Context) -> program::Result<(engine::View, Address)> {
        let view = context.view(&self.of.binary)?;
        view.resolve(&self.target).map(|address| (view, address))
    }
}

/// A place in another program.
#[derive(Serialize, JsonSchema)]
pub struct Elsewhere {
    /// The id to pass as `binary`.
    binary: BinaryId,
    file_name: String,
    address: Address,
}

impl Elsewhere {
    fn new(program: &engine::Program, address: Address) -> Self {
        Self { binary: program.id().clone(), file_name: program.file_name().into(), address }
    }

    /// The export behind an import's slot or thunk.
    fn behind(view: &engine::View, address: Address) -> Option<Self> {
        view.provider(address).map(|provider| Self::new(&provider.program, provider.address))
    }
}

impl fmt::Display for Elsewhere {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {} (binary {})", self.address, bare(&self.file_name), self.binary)
    }
}
