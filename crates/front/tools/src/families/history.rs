//! Looking back at the changes, and undoing them.

use std::collections::BTreeMap;
use std::fmt;

use program::text::one_line;
use program::{Change, ChangeId, Edit, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edit_items::{EditItem, named, shown, stored, write_edits};
use super::{Binary, List};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let undoes =
        "Undo a change. It is refused if a later change has touched the same thing. Undoing an undo redoes.";
    vec![
        Tool::new("undo", Effect::Annotate, undo, undoes).command(
            "undo",
            &["change"],
            &["./server", "./server 12", "./server --run run-3f9a1c2e07"],
        ),
        Tool::new("history", Effect::Read, history, "List the changes to a program, newest first.").command(
            "history",
            &[],
            &["./server --limit 5"],
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Undo {
    #[serde(flatten)]
    of: Binary,
    /// The change's number. The default is your own last one.
    change: Option<i64>,
    /// Or a run of agents, to undo all of its edits that still stand.
    run: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Undone {
    /// The new change, which holds the inverse edits.
    change: ChangeId,
    /// Null for a run.
    undone: Option<ChangeId>,
    run: Option<String>,
    edits: Vec<EditItem>,
    /// The edits of a run that stay, because their values have been changed or used since.
    kept: Vec<EditItem>,
}

fn undo(context: &Context, input: Undo) -> Result<Undone> {
    let view = context.view_for_journal(&input.of.binary)?;
    if let Some(run) = input.run {
        context.check_unconfined("undo a run")?;
        input.change.map_or(Ok(()), |_| Err(Error::invalid("give a `change` or a `run`, not both")))?;
        let (change, edits, kept) = view.undo_run(&context.author, &run)?;
        let [edits, kept] = [edits, kept].map(|all| named(context, &view, all, stored));
        return Ok(Undone { change, undone: None, run: Some(run), edits, kept });
    }
    let (change, undone) = view.undo(&context.author, input.change.map(ChangeId), context.may_patch)?;
    let inverse = undone.edits.into_iter().rev().map(|edit| Edit { old: edit.new, new: edit.old, ..edit });
    let edits = named(context, &view, inverse.collect(), shown);
    Ok(Undone { change, undone: Some(undone.id), run: None, edits, kept: Vec::new() })
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what =
            self.undone.map(|change| format!("change {change}")).or(self.run.clone()).unwrap_or_default();
        write!(f, "undid {what}, as change {}", self.change)?;
        write_edits(f, &self.edits, self.edits.len())?;
        if !self.kept.is_empty() {
            write!(f, "\nleft alone, because they have been changed or used since:")?;
        }
        write_edits(f, &self.kept, self.kept.len())
    }
}

#[derive(Serialize, JsonSchema)]
struct ChangeItem {
    change: ChangeId,
    author: String,
    run: Option<String>,
    /// RFC 3339.
    time: String,
    undoes: Option<ChangeId>,
    /// The first change of the chain, if this one brings it back.
    redoes: Option<ChangeId>,
    /// The change that took it back. Null while it stands, which it does again after a redo.
    undone_by: Option<ChangeId>,
    edits: Vec<EditItem>,
}

fn history(context: &Context, input: List) -> Result<Page<ChangeItem>> {
    let view = context.view_for_journal(&input.of.binary)?;
    let mut changes = view.history()?;
    // A change and the undos that lead back to it are a chain, in which each link reverses the one before.
    let mut firsts = BTreeMap::new();
    let mut chains = BTreeMap::<ChangeId, Vec<ChangeId>>::new();
    let (mut redoes, mut undone_by) = (BTreeMap::new(), BTreeMap::new());
    for change in &changes {
        let first = change.undoes.and_then(|it| firsts.get(&it).copied()).unwrap_or(change.id);
        firsts.insert(change.id, first);
        let chain = chains.entry(first).or_default();
        undone_by.extend(chain.last().map(|before| (*before, change.id)));
        if chain.len() % 2 == 1 {
            undone_by.insert(first, change.id);
        } else if undone_by.remove(&first).is_some() {
            redoes.insert(change.id, first);
        }
        chain.push(change.id);
    }
    let item = |change: &Change| ChangeItem {
        redoes: redoes.get(&change.id).copied(),
        undone_by: undone_by.get(&change.id).copied(),
        change: change.id,
        author: change.author.name.clone(),
        run: change.author.run.clone(),
        time: jiff::Timestamp::from_second(change.time).unwrap_or_default().to_string(),
        undoes: change.undoes,
        edits: named(context, &view, change.edits.clone(), stored),
    };
    changes.reverse();
    input.paging.page_of(context.reader, "changes, newest first", &changes, item)
}

impl Item for ChangeItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.edits.iter().flat_map(EditItem::texts).chain([self.author.as_str()]).chain(self.run.as_deref())
    }
}

impl fmt::Display for ChangeItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "change {} by {} at {}", self.change, one_line(&self.author), self.time)?;
        self.run.iter().try_for_each(|run| write!(f, " in {run}"))?;
        self.undoes.iter().try_for_each(|undone| write!(f, ", undoing {undone}"))?;
        write_edits(f, &self.edits, self.edits.len())
    }
}
