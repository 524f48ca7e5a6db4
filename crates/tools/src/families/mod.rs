//! The tools themselves, one module a family. An input's doc comments are its schema's descriptions.

mod binary;
pub mod code;
mod edits;
mod lists;
mod memory;
mod references;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Tool;
use crate::page::Paging;

pub const ALL: &[fn() -> Vec<Tool>] =
    &[binary::tools, lists::tools, code::tools, references::tools, memory::tools, edits::tools];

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
    fn resolve(&self, context: &crate::Context) -> program::Result<(engine::View, program::Address)> {
        let view = context.view(&self.of.binary)?;
        view.resolve(&self.target).map(|address| (view, address))
    }
}

/// A sample's text, between quotes and on one line.
fn quote(text: &str) -> String {
    program::text::quoted(&program::text::shorten(text, SHOWN_CHARACTERS))
}
