//! The store as a whole: what it has, and giving it a file that has no path here.

use std::fmt;

use base64::Engine as _;
use program::{BinaryId, Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bare;
use crate::page::{Item, Page, Paging};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let adds = "Send a file that the server cannot reach by a path. Other tools then take the id, or for an archive the \
        SHA-256, as binary.";
    vec![
        Tool::new("list_binaries", Effect::Read, list, "List the programs in the store, the newest first."),
        Tool::new("add_file", Effect::Read, add, adds),
    ]
}

#[derive(Serialize, JsonSchema)]
struct BinaryItem {
    id: BinaryId,
    file_name: String,
    sha256: String,
    size: u64,
    arch: String,
    /// The SHA-256 of the file that it was recovered from.
    parent: Option<String>,
}

fn list(context: &Context, paging: Paging) -> Result<Page<BinaryItem>> {
    context.check_unconfined("list the store")?;
    let items = context.engine.records()?.into_iter().map(|(it, size)| BinaryItem {
        id: it.id,
        file_name: it.file_name,
        sha256: it.sha256,
        size,
        arch: it.arch,
        parent: it.options.origin.map(|it| it.parent),
    });
    paging.page(context.reader, "id, processor, size, name", items)
}

impl Item for BinaryItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.file_name.as_str()].into_iter()
    }
}

impl fmt::Display for BinaryItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:8} {:>10} {}", self.id, self.arch, self.size, bare(&self.file_name))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Add {
    /// The name to show it under.
    name: String,
    /// Its bytes.
    base64: String,
}

#[derive(Serialize, JsonSchema)]
struct Added {
    sha256: String,
    /// Null if it does not open as a program without options.
    id: Option<BinaryId>,
}

fn add(context: &Context, Add { name, base64 }: Add) -> Result<Added> {
    context.check_unconfined("add a file")?;
    let bytes = base64::engine::general_purpose::STANDARD
        .decode(base64.trim())
        .map_err(|error| Error::invalid(format!("`base64` is not Base64: {error}")))?;
    let file = context.engine.keep(&bytes, &name).map_err(|error| error.about(bare(&name)))?;
    let id = match context.engine.open_file(&file) {
        Err(error) if error.code == ErrorCode::UnsupportedFile => None,
        opened => Some(opened?.id().clone()),
    };
    Ok(Added { sha256: file.sha256, id })
}

impl fmt::Display for Added {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stored as {}", self.id.as_ref().map_or(&self.sha256, |it| &it.0))
    }
}
