//! Changing what is known, and looking back at the changes.

use std::fmt;

use engine::{Proposal, View};
use program::text::{one_line, quoted, shorten};
use program::{Address, ChangeId, Edit, Entity, Error, Result, VariableId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, List};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

/// How many of a change's edits, and how much of each value, its text shows.
const EDITS_SHOWN: usize = 100;
const VALUE_CHARACTERS: usize = 100;

pub fn tools() -> Vec<Tool> {
    let annotates = "Rename functions, data and variables, and write comments. The edits land together as one change or \
        not at all, and are saved before the reply. Targets and variables mean what they did before the batch.";
    let undoes =
        "Undo a change. It is refused if a later change has touched the same thing. Undoing an undo redoes.";
    vec![
        Tool::new("annotate", Effect::Annotate, annotate, annotates),
        Tool::new("undo", Effect::Annotate, undo, undoes).command(
            "undo",
            &["change"],
            &["./server", "./server 12"],
        ),
        Tool::new("history", Effect::Read, history, "List the changes to a program, newest first.").command(
            "history",
            &[],
            &["./server --limit 5"],
        ),
    ]
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Rename,
    Comment,
}

#[derive(Deserialize, JsonSchema)]
struct Request {
    action: Action,
    /// What to rename or comment on: a name or an address. With variable, its function.
    target: Option<String>,
    /// The name or id of a variable to rename.
    variable: Option<String>,
    /// The new name or comment. Empty removes it.
    value: String,
}

#[derive(Deserialize, JsonSchema)]
struct Annotate {
    #[serde(flatten)]
    of: Binary,
    /// The edits to make.
    edits: Vec<Request>,
    /// Check the edits and show their effect, but change nothing.
    dry_run: Option<bool>,
}

#[derive(Serialize)]
struct EditItem {
    action: Action,
    address: Address,
    variable: Option<VariableId>,
    /// As shown: a thing that had no given name has its default one here.
    old: Option<String>,
    new: Option<String>,
}

#[derive(Serialize)]
struct Annotated {
    /// Null for a dry run, and if every value was already so.
    change: Option<ChangeId>,
    dry_run: bool,
    edits: Vec<EditItem>,
}

fn annotate(context: &Context, input: Annotate) -> Result<Annotated> {
    if input.edits.is_empty() {
        return Err(Error::invalid("`edits` is empty"));
    }
    let view = context.view(&input.of.binary)?;
    let propose = |(index, request)| {
        let proposal = propose(&view, request);
        proposal.map_err(|error| {
            if input.edits.len() > 1 {
                error.about(format!("nothing was changed: edits[{index}]"))
            } else {
                error
            }
        })
    };
    let proposals = input.edits.iter().enumerate().map(propose).collect::<Result<_>>()?;
    let dry_run = input.dry_run.unwrap_or(false);
    let (change, edits) = view.commit(&context.author, proposals, dry_run)?;
    Ok(Annotated { change, dry_run, edits: edits.into_iter().map(|edit| shown(&view, edit)).collect() })
}

fn propose(view: &View, request: &Request) -> Result<Proposal> {
    let target = request.target.as_deref().ok_or_else(|| Error::invalid("the edit needs a `target`"))?;
    match (request.action, request.variable.as_deref().filter(|variable| !variable.is_empty())) {
        (Action::Rename, None) => view.propose_name(view.resolve(target)?, &request.value),
        (Action::Rename, Some(variable)) => {
            view.propose_variable_name(view.resolve_function(target)?, variable, &request.value)
        }
        (Action::Comment, None) => view.propose_comment(view.resolve(target)?, &request.value),
        (Action::Comment, Some(_)) => {
            Err(Error::invalid("a comment goes on an address, not a variable").hint("leave `variable` out"))
        }
    }
}

/// The edit as it is stored.
fn stored(view: &View, edit: Edit) -> EditItem {
    let address = view.image().address(edit.entity.rva());
    let (action, variable) = match edit.entity {
        Entity::Name { .. } => (Action::Rename, None),
        Entity::VariableName { variable, .. } => (Action::Rename, Some(variable)),
        Entity::Comment { .. } => (Action::Comment, None),
    };
    EditItem { action, address, variable, old: edit.old, new: edit.new }
}

/// The edit as it shows in the code.
fn shown(view: &View, edit: Edit) -> EditItem {
    let or_default = |value: Option<String>| value.or_else(|| view.default_name(&edit.entity));
    stored(view, Edit { entity: edit.entity.clone(), old: or_default(edit.old), new: or_default(edit.new) })
}

impl fmt::Display for EditItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = |value: &Option<String>| match (
            value.as_deref().map(|it| shorten(it, VALUE_CHARACTERS)),
            self.action,
        ) {
            (None, _) => "(none)".into(),
            (Some(name), Action::Rename) => name.into_owned(),
            (Some(comment), Action::Comment) => quoted(&comment),
        };
        match (&self.variable, self.action) {
            (Some(variable), _) => write!(f, "variable {variable} in {}", self.address)?,
            (None, Action::Rename) => write!(f, "name of {}", self.address)?,
            (None, Action::Comment) => write!(f, "comment at {}", self.address)?,
        }
        write!(f, ": {} -> {}", value(&self.old), value(&self.new))
    }
}

fn write_edits(f: &mut fmt::Formatter<'_>, edits: &[EditItem]) -> fmt::Result {
    edits.iter().take(EDITS_SHOWN).try_for_each(|edit| write!(f, "\n  {edit}"))?;
    if edits.len() > EDITS_SHOWN { write!(f, "\n  and {} more", edits.len() - EDITS_SHOWN) } else { Ok(()) }
}

impl fmt::Display for Annotated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.change {
            Some(change) => write!(f, "saved as change {change}")?,
            None if self.dry_run => write!(f, "dry run: nothing was changed")?,
            None => write!(f, "already so: nothing was changed")?,
        }
        write_edits(f, &self.edits)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Undo {
    #[serde(flatten)]
    of: Binary,
    /// The change's number. The default is your own last one.
    change: Option<i64>,
}

#[derive(Serialize)]
struct Undone {
    /// The new change, which holds the inverse edits.
    change: ChangeId,
    undone: ChangeId,
    edits: Vec<EditItem>,
}

fn undo(context: &Context, input: Undo) -> Result<Undone> {
    let view = context.view(&input.of.binary)?;
    let (change, undone) = view.undo(&context.author, input.change.map(ChangeId))?;
    let inverse = undone
        .edits
        .into_iter()
        .rev()
        .map(|edit| shown(&view, Edit { old: edit.new, new: edit.old, ..edit }));
    Ok(Undone { change, undone: undone.id, edits: inverse.collect() })
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "undid change {}, as change {}", self.undone, self.change)?;
        write_edits(f, &self.edits)
    }
}

#[derive(Serialize)]
struct ChangeItem {
    change: ChangeId,
    author: String,
    run: Option<String>,
    /// RFC 3339.
    time: String,
    undoes: Option<ChangeId>,
    edits: Vec<EditItem>,
}

fn history(context: &Context, input: List) -> Result<Page<ChangeItem>> {
    let view = context.view(&input.of.binary)?;
    let items = view.history()?.into_iter().rev().map(|change| ChangeItem {
        change: change.id,
        author: change.author.name,
        run: change.author.run,
        time: jiff::Timestamp::from_second(change.time).unwrap_or_default().to_string(),
        undoes: change.undoes,
        edits: change.edits.into_iter().map(|edit| stored(&view, edit)).collect(),
    });
    input.paging.page(context.reader, "changes, newest first", items)
}

impl Item for ChangeItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let values = self.edits.iter().flat_map(|edit| edit.old.iter().chain(&edit.new));
        values.chain([&self.author]).map(String::as_str)
    }
}

impl fmt::Display for ChangeItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "change {} by {} at {}", self.change, one_line(&self.author), self.time)?;
        self.undoes.iter().try_for_each(|undone| write!(f, ", undoing {undone}"))?;
        write_edits(f, &self.edits)
    }
}
