//! Who is calling a tool, and what for.

use std::path::Path;

use engine::{Engine, View};
use program::{Author, OpenOptions, Result};

/// Decides how much a result holds when the call sets no `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// Gets everything, and has a pager.
    Person,
    /// Gets large pages.
    Script,
    /// Gets pages that leave room in its context.
    Model,
}

impl Reader {
    /// How many items a page has.
    pub(crate) fn items(self) -> usize {
        match self {
            Self::Person => usize::MAX,
            Self::Script => 1000,
            Self::Model => 200,
        }
    }

    /// How many characters a page's items or lines may take. A model's whole result stays under 40,000.
    pub(crate) fn characters(self) -> usize {
        if self == Self::Model { 32_000 } else { usize::MAX }
    }
}

pub struct Context<'e> {
    pub engine: &'e Engine,
    pub author: Author,
    pub reader: Reader,
}

impl Context<'_> {
    /// Opens a tool's `binary` argument.
    pub fn view(&self, binary: &str) -> Result<View> {
        self.engine.open(Path::new(binary), &OpenOptions::default())?.view()
    }
}
