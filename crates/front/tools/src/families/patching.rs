//! Changing a program's bytes: a preview with its checks, applying one, and the list of who patched what.

use std::fmt;

use patching::{Previewed, Request, Versions};
use program::patch::{Level, Patch};
use program::text::{one_line, quoted, shorten, squeezed};
use program::{Address, ChangeId, Kind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, List, Target, spelling};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let previews = "Build a patch and check it, without changing anything. Shows the assembly and C before and after, and \
        where the old and new function differ when emulated. Returns the id that apply_patch takes, unless a check blocks it.";
    let applies = "Apply a previewed patch, as a change that can be undone. Every tool then sees the patched program, and \
        export with format binary writes it to a new file.";
    vec![
        Tool::new("preview_patch", Effect::Patch, preview, previews),
        Tool::new("apply_patch", Effect::Patch, apply, applies).command(
            "apply",
            &["preview"],
            &["./server patch-3f9a1c2e"],
        ),
        Tool::new(
            "list_patches",
            Effect::Read,
            list,
            "List who patched what, when and why, undone patches too.",
        )
        .command("patches", &[], &["./server"]),
        Tool::new(
            "show_patch",
            Effect::Read,
            show,
            "Show the assembly and C before and after a patch that has been applied, even if it has been undone.",
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Preview {
    #[serde(flatten)]
    at: Target,
    #[serde(flatten)]
    request: Request,
}

fn preview(context: &Context, Preview { at, request }: Preview) -> Result<Previewed> {
    patching::preview(&context.view(&at.of.binary)?, &at.target, request)
}

fn show(context: &Context, Show { of, patch }: Show) -> Result<Versions> {
    patching::show_applied(&context.view(&of.binary)?, patch.trim())
}

#[derive(Deserialize, JsonSchema)]
struct Apply {
    #[serde(flatten)]
    of: Binary,
    /// The id that preview_patch returned.
    preview: String,
}

#[derive(Deserialize, JsonSchema)]
struct Show {
    #[serde(flatten)]
    of: Binary,
    /// Its id, from list_patches.
    patch: String,
}

#[derive(Serialize, JsonSchema)]
struct Applied {
    /// Null if it overlaps a patch that is not this agent's to replace.
    change: Option<ChangeId>,
    patch: String,
    address: Address,
}

fn apply(context: &Context, Apply { of, preview }: Apply) -> Result<Applied> {
    let view = context.view_for_journal(&of.binary)?;
    let (change, patch) = view.apply_preview(&context.author, preview.trim())?;
    Ok(Applied { change, address: view.image().address(patch.target), patch: patch.id })
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.change {
            Some(change) => write!(f, "applied {} at {}, as change {change}", self.patch, self.address),
            None => write!(f, "{} overlaps someone else's patch, and is held back", self.patch),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct PatchItem {
    patch: String,
    kind: Level,
    address: Address,
    function: Option<String>,
    change: ChangeId,
    author: String,
    run: Option<String>,
    /// RFC 3339.
    time: String,
    reason: String,
    source: String,
    /// The change that undid or replaced it. Null while it is in force.
    ended_by: Option<ChangeId>,
}

fn list(context: &Context, input: List) -> Result<Page<PatchItem>> {
    let (view, mut items) = (context.view_for_journal(&input.of.binary)?, Vec::<PatchItem>::new());
    for change in view.history()? {
        for edit in change.edits.iter().filter(|it| it.entity.kind == Kind::Patch) {
            let [old, new] = [&edit.old, &edit.new].map(|it| Patch::read(it.as_ref()?));
            if let Some(item) = old.and_then(|old| items.iter_mut().rfind(|it| it.patch == old.id)) {
                item.ended_by = Some(change.id);
            }
            let Some(Patch { id, level, target, source, reason, .. }) = new else { continue };
            // Undoing a later patch brings this one back. It is still the same patch, and its own change undoes it.
            if let Some(item) = items.iter_mut().find(|it| it.patch == id) {
                item.ended_by = None;
                continue;
            }
            let address = view.image().address(target);
            items.push(PatchItem {
                patch: id,
                kind: level,
                address,
                function: view.function_name(address).map(Into::into),
                change: change.id,
                author: change.author.name.clone(),
                run: change.author.run.clone(),
                time: jiff::Timestamp::from_second(change.time).unwrap_or_default().to_string(),
                reason,
                source,
                ended_by: None,
            });
        }
    }
    input.paging.page(context.reader, "patches, oldest first", items.into_iter())
}

impl Item for PatchItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.patch, &self.author, &self.reason, &self.source]
            .into_iter()
            .chain(&self.function)
            .map(String::as_str)
    }
}

impl fmt::Display for PatchItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {} at {}", one_line(&self.patch), spelling(self.kind), self.address)?;
        self.function.iter().try_for_each(|name| write!(f, " in {name}"))?;
        write!(f, ", change {} by {} at {}", self.change, one_line(&self.author), self.time)?;
        self.ended_by.iter().try_for_each(|change| write!(f, ", ended by change {change}"))?;
        if !self.reason.is_empty() {
            write!(f, "\n  why: {}", one_line(&self.reason))?;
        }
        write!(f, "\n  {}", quoted(&shorten(&squeezed(&self.source), 200)))
    }
}
