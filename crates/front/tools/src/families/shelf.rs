//! The store as a whole: what it has, giving it a file that has no path here, and taking one out.

use std::fmt;
use std::path::Path;

use program::{BinaryId, Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, bare};
use crate::page::{Item, Page, Paging};
use crate::{Context, Effect, Tool, files};

pub fn tools() -> Vec<Tool> {
    let adds = "Send a file that the server cannot reach by a path. Other tools then take the id, or for an archive the \
        SHA-256, as binary.";
    let lists = "List the files that are no programs, such as archives, that add_file or identify has put in the store.";
    let removes = "Take a file out of the store, with what was recovered from it. One that has edits, runs or a model's report is refused.";
    vec![
        Tool::new("list_binaries", Effect::Read, list, "List the programs in the store, the newest first."),
        Tool::new("list_files", Effect::Read, list_files, lists),
        Tool::new("add_file", Effect::Read, add, adds),
        Tool::new("remove_binary", Effect::Annotate, remove, removes).irreversible(),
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
    let bytes = files::sent(&base64)?;
    let file = context.engine.keep(&bytes, &name).map_err(|error| error.about(bare(&name)))?;
    let id = match context.engine.open_file(&file) {
        Err(error) if error.code == ErrorCode::UnsupportedFile => {
            context.engine.keep_name(&file).map(|()| None)?
        }
        opened => Some(opened?.id().clone()),
    };
    Ok(Added { sha256: file.sha256, id })
}

impl fmt::Display for Added {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stored as {}", self.id.as_ref().map_or(&self.sha256, |it| &it.0))
    }
}

#[derive(Serialize, JsonSchema)]
struct FileItem {
    sha256: String,
    file_name: String,
    size: u64,
}

fn list_files(context: &Context, paging: Paging) -> Result<Page<FileItem>> {
    context.check_unconfined("list the store")?;
    let item = |it: engine::PlainFile| FileItem { sha256: it.sha256, file_name: it.name, size: it.size };
    paging.page(context.reader, "SHA-256, size, name", context.engine.plain_files()?.into_iter().map(item))
}

impl Item for FileItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.file_name.as_str()].into_iter()
    }
}

impl fmt::Display for FileItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:>10} {}", self.sha256, self.size, bare(&self.file_name))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Remove {
    #[serde(flatten)]
    of: Binary,
    /// Remove it with its edits and runs. Only in the page of `reswarm ui`, and at the command line.
    force: Option<bool>,
}

fn remove(context: &Context, Remove { of, force }: Remove) -> Result<engine::Removed> {
    context.check_unconfined("remove a file")?;
    if force == Some(true) && !context.is_user {
        return Err(Error::new(
            ErrorCode::NotAllowed,
            "only the store's owner may remove a program with its edits",
        )
        .hint("use reswarm ui, or reswarm remove --force"));
    }
    // What is outside the roots is not the caller's to remove.
    context.file(&of.binary)?;
    context.engine.remove(Path::new(&of.binary), force == Some(true))
}
