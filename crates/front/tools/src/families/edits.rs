//! Changing what is known.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use engine::{Action, Intent, Proposal, View};
use program::text::{one_line, shorten};
use program::{ChangeId, Error, ErrorCode, FunctionKind, Kind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Binary;
use super::edit_items::{EditItem, VALUE_CHARACTERS, named, shown, write_edits, write_outcome};
use super::shorthand::{self, Shorthand};
use crate::conventions::{Conventions, Subject};
use crate::{Context, Effect, Tool};

/// Each attempt that fails has lost to another writer, so few are ever needed.
const MAX_ATTEMPTS: usize = 16;

pub fn tools() -> Vec<Tool> {
    let annotates = "Give names, types, comments and tags, and correct the analysis. The edits land together as one change or \
        not at all, and are saved before the reply. Targets and variables mean what they did before the batch. A target can be TYPE.MEMBER.";
    vec![Tool::new("annotate", Effect::Annotate, annotate, annotates)]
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
struct Annotated {
    /// Null for a dry run, and if every value was already so.
    change: Option<ChangeId>,
    dry_run: bool,
    edits: Vec<EditItem>,
    /// What the naming conventions changed or warn of, and whether the analysis fails with a correction.
    notes: Vec<String>,
    /// With `partial`, each edit that did not land as it was given, and why.
    refused: Vec<String>,
    /// The structures, unions and enums that the edits name, and that nothing defines.
    undefined_types: Vec<String>,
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
    let undefined_types = view.undefined_types(&proposals)?;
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
        edits: named(context, view, edits, shown),
        notes,
        refused,
        undefined_types,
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

impl fmt::Display for Annotated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_outcome(f, self.change, self.dry_run)?;
        write_edits(f, &self.edits, self.edits.len())?;
        self.refused.iter().try_for_each(|why| write!(f, "\nnot as given: {}", one_line(why)))?;
        for name in &self.undefined_types {
            write!(f, "\n`{}` is not defined, so it has no members yet", one_line(name))?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nconventions: {}", one_line(note)))
    }
}
