//! Changing what is known, and looking back at the changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use engine::{Action, Intent, Proposal, View};
use program::text::{one_line, parse_number, quoted, shorten, squeezed};
use program::{Address, ChangeId, Edit, Error, ErrorCode, FunctionKind, Kind, Result, Rva, VariableId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shorthand::{self, Shorthand};
use super::{Binary, List};
use crate::conventions::{Conventions, Subject};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

/// How many of a change's edits, and how much of each value, its text shows.
const EDITS_SHOWN: usize = 100;
const VALUE_CHARACTERS: usize = 100;
/// Each attempt that fails has lost to another writer, so few are ever needed.
const MAX_ATTEMPTS: usize = 16;

pub fn tools() -> Vec<Tool> {
    let annotates = "Give names, types, comments and tags, and correct the analysis. The edits land together as one change or \
        not at all, and are saved before the reply. Targets and variables mean what they did before the batch. A target can be TYPE.MEMBER.";
    let undoes =
        "Undo a change. It is refused if a later change has touched the same thing. Undoing an undo redoes.";
    vec![
        Tool::new("annotate", Effect::Annotate, annotate, annotates),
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

#[derive(Clone, Deserialize, JsonSchema)]
struct Request {
    #[schemars(with = "String", extend("enum" = [
        "rename", "comment", "retype", "prototype", "constant", "declare", "undeclare", "tag", "untag", "bookmark", "note", "function",
        "function_size", "code", "data", "mode", "returns", "jump_targets", "reference"
    ]))]
    action: Action,
    /// A name or an address; with variable, its function. For a note on the whole program, its title. Not for declare and undeclare.
    target: Option<String>,
    /// The name or id of a variable to rename or retype.
    variable: Option<String>,
    /// Empty removes the old one. retype: a C type. prototype: C, which may have __fastcall or `int a@<ecx>`; it does
    /// not rename. constant: `0x40 NAME` or `3 enum NAME`, in a function or at one instruction. declare: C structs, unions, enums, typedefs. function, returns: yes or no. function_size, code,
    /// data: bytes. mode: arm or thumb. jump_targets: a list. reference: `call NAME`, or another kind.
    value: String,
}

#[derive(Deserialize, JsonSchema)]
struct Annotate {
    #[serde(flatten)]
    of: Binary,
    /// The edits to make, one by one.
    edits: Option<Vec<Request>>,
    #[serde(flatten)]
    shorthand: Shorthand,
    /// Check the edits and show their effect, but change nothing.
    dry_run: Option<bool>,
    /// Land the edits that are valid and list the rest. A variable's name that is taken gets a number.
    partial: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct EditItem {
    action: Action,
    /// Null for a type or a note.
    address: Option<Address>,
    variable: Option<VariableId>,
    /// The name of a type, a tag or a note, a number that is named, or the address that a reference leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    /// As shown: a thing that had no given name has its default one here.
    old: Option<String>,
    new: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Annotated {
    /// Null for a dry run, and if every value was already so.
    change: Option<ChangeId>,
    dry_run: bool,
    edits: Vec<EditItem>,
    /// What the naming conventions changed or warn of, and whether the analysis fails with a correction.
    notes: Vec<String>,
    /// With `partial`, each edit that did not land as it was given, and why.
    refused: Vec<String>,
}

fn annotate(context: &Context, input: Annotate) -> Result<Annotated> {
    // A name can be taken, or a structure changed, between the check and the commit.
    let mut attempts = MAX_ATTEMPTS;
    loop {
        let view = context.view(&input.of.binary)?;
        attempts -= 1;
        match annotate_once(context, &view, &input) {
            Err(error) if error.code == ErrorCode::Conflict && attempts > 0 && view.is_outdated()? => {
                context.workspace.iter().for_each(|it| drop(it.take_held()));
            }
            outcome => return outcome,
        }
    }
}

fn annotate_once(context: &Context, view: &View, input: &Annotate) -> Result<Annotated> {
    let intent = |Request { action, target, variable, value }| Intent { action, target, variable, value };
    let mut intents = Vec::from_iter(input.edits.iter().flatten().cloned().map(intent));
    let (listed, is_agents) = (intents.len(), context.author.run.is_some());
    intents.extend(input.shorthand.intents(view)?);
    if intents.is_empty() {
        return Err(Error::invalid("`edits` is empty"));
    }
    let (conventions, mut notes, mut remarks) = (Conventions::load(context)?, Vec::new(), Vec::new());
    if is_agents {
        shorthand::keep_first_names(view, &mut intents, &mut remarks)?;
    }
    let (count, given) = (intents.len(), intents.clone());
    let label = |index: usize| match given.get(index).filter(|_| index >= listed || !remarks.is_empty()) {
        Some(Intent { target, variable, value, .. }) => {
            format!(
                "`{}` for {}",
                shorten(value, VALUE_CHARACTERS),
                variable.as_ref().or(target.as_ref()).map_or("the types", |it| it)
            )
        }
        None => format!("edits[{index}]"),
    };
    let failed = |(index, error): (usize, Error)| {
        if count > 1 { error.about(format!("nothing was changed: {}", label(index))) } else { error }
    };
    for intent in &mut intents {
        let function = intent.target.as_ref().and_then(|it| view.resolve_function(it).ok());
        let id = || context.shown_variables.get(&function?.entry)?.get(intent.variable.as_ref()?);
        intent.variable = id().cloned().or(intent.variable.take());
    }
    let (is_partial, mut invalid, mut refused) =
        (input.partial.unwrap_or(false), BTreeMap::new(), Vec::new());
    for index in (0..count).filter(|_| !conventions.is_empty()) {
        if let Some((subject, type_name)) = subject_of(view, &intents[index], &intents) {
            match conventions.apply(subject, intents[index].value.trim(), type_name.as_deref(), &mut notes) {
                Ok(fixed) => intents[index].value = fixed,
                Err(error) if is_partial => drop(invalid.insert(index, error)),
                Err(error) => return Err(failed((index, error))),
            }
        }
    }
    let proposals = loop {
        refused.clone_from(&remarks);
        let proposals = match is_partial && count > 0 {
            true => view.salvage(intents.clone(), invalid.clone(), &label, &mut refused).map_err(failed)?,
            false => view.propose(&intents).map_err(failed)?,
        };
        let harmful = if is_agents { harmful(view, &intents, &invalid, &proposals) } else { Vec::new() };
        match harmful.first() {
            None => break proposals,
            Some(first) if !is_partial => return Err(failed(first.clone())),
            Some(_) => invalid.extend(harmful),
        }
    };
    let dry_run = input.dry_run.unwrap_or(false);
    let (change, edits) = view.commit(&context.author, proposals, dry_run)?;
    // Whoever makes a correction should be the one to learn that it cannot be followed, and not the next reader.
    if change.is_some()
        && edits.iter().any(|it| it.entity.kind.reach() == program::Reach::Analysis)
        && let Err(error) = context.view(&input.of.binary)
    {
        notes.push(format!("the analysis fails with this change, which `undo` takes back: {error}"));
    }
    Ok(Annotated {
        change,
        dry_run,
        edits: edits.into_iter().map(|edit| shown(view, edit)).collect(),
        notes,
        refused,
    })
}

/// The types in a batch that would make a function's C wrong. Those of its variables are blamed first, then its prototype, and
/// then those of members and globals.
fn harmful(
    view: &View,
    intents: &[Intent],
    invalid: &BTreeMap<usize, Error>,
    proposals: &[Proposal],
) -> Vec<(usize, Error)> {
    let function_of = |it: &Intent| Some(view.resolve_function(it.target.as_ref()?).ok()?.entry);
    let is_typing = |it: &(usize, &Intent)| {
        matches!(it.1.action, Action::Retype | Action::Prototype) && !invalid.contains_key(&it.0)
    };
    let typing = Vec::from_iter(intents.iter().enumerate().filter(is_typing));
    let mut blamed = Vec::new();
    for entry in BTreeSet::from_iter(intents.iter().filter_map(function_of).filter(|_| !typing.is_empty())) {
        let Some(why) = view.harm(proposals, entry) else { continue };
        let is_own = |it: &Intent| function_of(it) == Some(entry);
        let suspects: [&dyn Fn(&Intent) -> bool; 3] =
            [&|it| is_own(it) && it.variable.is_some(), &is_own, &|it| function_of(it).is_none()];
        let is_cause = |test: &&dyn Fn(&Intent) -> bool| {
            let rest = intents
                .iter()
                .enumerate()
                .filter(|it| !(invalid.contains_key(&it.0) || is_typing(it) && test(it.1)));
            typing.iter().any(|it| test(it.1))
                && view
                    .propose(&Vec::from_iter(rest.map(|it| it.1.clone())))
                    .is_ok_and(|it| view.harm(&it, entry).is_none())
        };
        let cause = suspects.into_iter().find(is_cause);
        let own = typing
            .iter()
            .filter(|it| cause.map_or(is_own(it.1) || function_of(it.1).is_none(), |test| test(it.1)));
        blamed.extend(own.map(|it| (it.0, Error::invalid(why.clone()))));
    }
    blamed
}

/// What a rename is of, and the type that the thing has after the batch. The names of imports, exports
/// and library functions are the system's, so no convention applies to them.
fn subject_of(view: &View, rename: &Intent, batch: &[Intent]) -> Option<(Subject, Option<String>)> {
    let target = rename
        .target
        .as_deref()
        .filter(|_| rename.action == Action::Rename && !rename.value.trim().is_empty())?;
    let is_same = |it: &&Intent| {
        it.action == Action::Retype && (&it.target, &it.variable) == (&rename.target, &rename.variable)
    };
    let retyped = batch.iter().rfind(is_same).map(|it| it.value.clone());
    if let Some(variable) = rename.variable.as_deref().filter(|it| !it.is_empty()) {
        let (_, variable) = view.find_variable(view.resolve_function(target).ok()?, variable).ok()?;
        return Some((Subject::of(&variable), retyped.or(Some(render::type_name(&variable.ty)))));
    }
    let (address, image) = (view.resolve(target).ok()?, view.image());
    (image.import_at(address).is_none() && image.exports.iter().all(|export| export.address != address))
        .then_some(())?;
    match view.program().function_around(address) {
        Some(function) if function.entry != address => Some((Subject::Label, None)),
        Some(function) => (function.kind == FunctionKind::Code).then_some((Subject::Function, None)),
        None => Some((Subject::Global, retyped.or(view.value(Kind::DataType, address).map(Into::into)))),
    }
}

/// The edit as it is stored, with addresses in place of offsets.
pub fn stored(view: &View, Edit { entity, old, new }: Edit) -> EditItem {
    let address = |rva: &str| parse_number(rva).map(|rva| view.image().address(Rva(rva)).to_string());
    let value = |value: String| match entity.kind {
        Kind::JumpTargets => Vec::from_iter(value.split(',').filter_map(address)).join(", "),
        Kind::SameVariable => format!("one with {value}"),
        Kind::Patch => program::patch::Patch::read(&value).map_or(value, |it| it.summary()),
        _ => value,
    };
    EditItem {
        action: Action::of(entity.kind, new.is_some()),
        address: entity.kind.has_address().then(|| view.image().address(entity.rva)),
        variable: entity.variable(),
        subject: match entity.kind {
            Kind::Type | Kind::Tag | Kind::Note => Some(entity.key.clone()),
            Kind::Constant => Some(entity.key.clone()).filter(|it| !it.is_empty()),
            Kind::Reference => address(&entity.key),
            _ => None,
        },
        old: old.map(value),
        new: new.map(value),
    }
}

/// The edit as it shows in the code.
fn shown(view: &View, edit: Edit) -> EditItem {
    let or_default = |value: Option<String>| value.or_else(|| view.default_value(&edit.entity));
    stored(view, Edit { entity: edit.entity.clone(), old: or_default(edit.old), new: or_default(edit.new) })
}

impl EditItem {
    /// What it is an edit of.
    pub fn thing(&self) -> String {
        let (address, subject) =
            (self.address.unwrap_or_default(), one_line(self.subject.as_deref().unwrap_or_default()));
        match (&self.variable, self.action) {
            (Some(variable), Action::Rename) => format!("variable {} in {address}", one_line(&variable.0)),
            (Some(variable), _) => format!("type of variable {} in {address}", one_line(&variable.0)),
            (_, Action::Rename) => format!("name of {address}"),
            (_, Action::Retype) => format!("type of {address}"),
            (_, Action::Declare | Action::Undeclare) => format!("type {subject}"),
            (_, Action::Note) => format!("note {subject}"),
            (_, Action::Tag | Action::Untag) => format!("tag {subject} at {address}"),
            (_, Action::Reference) => format!("reference from {address} to {subject}"),
            (_, action) => format!("{} at {address}", super::spelling(action)),
        }
    }
}

impl fmt::Display for EditItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = |value: &Option<String>| match (value.as_deref(), self.action) {
            (None, _) => "(none)".into(),
            (Some(comment), Action::Comment | Action::Bookmark | Action::Note) => {
                quoted(&shorten(comment, VALUE_CHARACTERS))
            }
            (Some(text), _) => one_line(&shorten(&squeezed(text), VALUE_CHARACTERS)).into_owned(),
        };
        write!(f, "{}: {} -> {}", self.thing(), value(&self.old), value(&self.new))
    }
}

pub fn write_outcome(f: &mut fmt::Formatter<'_>, change: Option<ChangeId>, dry_run: bool) -> fmt::Result {
    match change {
        Some(change) => write!(f, "saved as change {change}"),
        None if dry_run => write!(f, "dry run: nothing was changed"),
        None => write!(f, "already so: nothing was changed"),
    }
}

pub fn write_edits(f: &mut fmt::Formatter<'_>, edits: &[EditItem], total: usize) -> fmt::Result {
    edits.iter().take(EDITS_SHOWN).try_for_each(|edit| write!(f, "\n  {edit}"))?;
    let more = total - edits.len().min(EDITS_SHOWN);
    if more > 0 { write!(f, "\n  and {more} more") } else { Ok(()) }
}

impl fmt::Display for Annotated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_outcome(f, self.change, self.dry_run)?;
        write_edits(f, &self.edits, self.edits.len())?;
        self.refused.iter().try_for_each(|why| write!(f, "\nnot as given: {}", one_line(why)))?;
        self.notes.iter().try_for_each(|note| write!(f, "\nconventions: {}", one_line(note)))
    }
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
        let [edits, kept] =
            [edits, kept].map(|all| all.into_iter().map(|edit| stored(&view, edit)).collect());
        return Ok(Undone { change, undone: None, run: Some(run), edits, kept });
    }
    let (change, undone) = view.undo(&context.author, input.change.map(ChangeId), context.may_patch)?;
    let inverse = undone
        .edits
        .into_iter()
        .rev()
        .map(|edit| shown(&view, Edit { old: edit.new, new: edit.old, ..edit }));
    Ok(Undone { change, undone: Some(undone.id), run: None, edits: inverse.collect(), kept: Vec::new() })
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
    let changes = view.history()?;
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
    let items = changes.into_iter().rev().map(|change| ChangeItem {
        redoes: redoes.get(&change.id).copied(),
        undone_by: undone_by.get(&change.id).copied(),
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
        values.chain([&self.author]).chain(&self.run).map(String::as_str)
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
