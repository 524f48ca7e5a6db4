//! The tools themselves, one module a family. An input's doc comments are its schema's descriptions.

mod activity;
mod binary;
pub mod code;
pub mod context;
mod convert;
pub mod debugging;
pub mod edits;
mod emulation;
pub mod graph;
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
mod structure;
mod trace;
mod transfer;
pub mod versions;

use std::fmt;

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
    code::tools,
    listing::tools,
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
    patching::tools,
    versions::tools,
    transfer::tools,
];

/// How much of a sample's text goes on one line. JSON always has all of it.
const SHOWN_CHARACTERS: usize = 1000;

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
#[derive(Serialize)]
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

/// How a variant is written in JSON.
fn spelling(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

/// A name from the sample, on one line.
fn bare(name: &str) -> String {
    program::text::one_line(&program::text::shorten(name, SHOWN_CHARACTERS)).into_owned()
}

/// A sample's text, between quotes and on one line.
fn quote(text: &str) -> String {
    program::text::quoted(&program::text::shorten(text, SHOWN_CHARACTERS))
}

/// Hex, with any white space in it.
fn parse_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(String::from_iter(text.split_whitespace())).ok()
}

/// Whether what was found in memory is fit to show as text.
fn is_text(text: &str) -> bool {
    text.chars().all(|c| !c.is_control() || c.is_whitespace())
}
