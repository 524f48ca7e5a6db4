//! An agent tries to unpack what the pipeline's own code could not.

use std::time::Duration;

use agent::Outcome;
use parking_lot::Mutex;
use program::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use swarm::{Role, Script};

use super::Models;
use super::desk::{Desk, MAX_RESULT_BYTES};
use crate::intake::Item;
use crate::pipeline::{DEOBFUSCATION, Inquiry};
use crate::recipes::{Kitchen, Recipe};
use crate::recovery;

const SUBMIT: &str = "Hand in a recipe for the unpacked program: one of the three arguments. It is followed and judged, and \
    this ends your work if it is accepted.";
const PYTHON: &str =
    "Run a Python 3 program to try something out. It has no network and no tools. /sample is the file.";

#[derive(Deserialize, JsonSchema)]
struct Submission {
    /// A Python program that reads /sample and writes the file `unpacked` in its current folder.
    python: Option<String>,
    /// The arguments of `emulate` as JSON text, with `save` among them.
    emulate: Option<String>,
    /// range:OFFSET+SIZE, for a program that lies plainly in the file.
    part: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Code {
    code: String,
}

impl Submission {
    fn recipe(self) -> Result<Recipe> {
        match (self.python, self.emulate, self.part) {
            (Some(code), None, None) => Ok(Recipe::Python { code }),
            (None, Some(text), None) => serde_json::from_str(&text)
                .map(Recipe::Emulate)
                .map_err(|error| Error::invalid(format!("`emulate`: {error}"))),
            (None, None, Some(part)) => {
                part.parse().map(|part| Recipe::Extract { part }).map_err(Error::invalid)
            }
            _ => Err(Error::invalid("give one of `python`, `emulate` and `part`")),
        }
    }
}

pub fn unpack(inquiry: &mut Inquiry, item: &Item) -> Option<Item> {
    let (models, usage, accepted) =
        (inquiry.analyzer.models?, Mutex::new(inquiry.usage.clone()), Mutex::new(None));
    let ending =
        attempt(inquiry, item, models, &usage, &accepted).unwrap_or_else(|error| Some(error.to_string()));
    inquiry.usage = usage.into_inner();
    inquiry.has_failed |= ending.is_some();
    let accepted = accepted.into_inner();
    let note = match (&accepted, ending) {
        (Some(_), _) => format!(
            "it was unpacked by a recipe from {}, which the report's artifacts have",
            models.author(Role::Specialist)
        ),
        (None, why) => {
            format!("an agent could not unpack it{}", why.map(|it| format!(": {it}")).unwrap_or_default())
        }
    };
    inquiry.limit(DEOBFUSCATION, item, note);
    accepted
}

/// Returns why the agent did not finish, if it did not.
fn attempt(
    inquiry: &Inquiry,
    item: &Item,
    models: &Models,
    usage: &Mutex<agent::Usage>,
    accepted: &Mutex<Option<Item>>,
) -> Result<Option<String>> {
    let python = models.crew.python.as_ref();
    let kitchen =
        Kitchen { engine: inquiry.analyzer.context.engine, registry: inquiry.analyzer.registry, python };
    let scratch = tempfile::tempdir()
        .map_err(|error| Error::invalid(format!("cannot make a scratch folder: {error}")))?;
    let mut desk = Desk::new(inquiry, item)?.with("submit", SUBMIT, |submission: Submission| {
        let recipe = submission.recipe()?;
        let file =
            kitchen.follow(&recipe, &item.file, &format!("{} (unpacked by an agent)", item.file.name))?;
        if let Recipe::Python { code } = &recipe {
            kitchen.check_script(code, &item.file, &file)?;
        }
        *accepted.lock() = Some(recovery::accept(inquiry, item, file)?);
        Ok(Outcome::conclusion("Accepted.", json!(null)))
    });
    if let Some(python) = python {
        let (timeout, scratch) =
            (Some(Duration::from_secs(models.crew.config.limits.tool_timeout.get().into())), scratch.path());
        desk = desk.with("python", PYTHON, move |Code { code }| {
            let script = Script { code: &code, arguments: &[], sample: item.file.path(), scratch, timeout };
            let (printed, status) = python.capture(
                &script,
                &|_, _| Err(Error::invalid("there are no tools here")),
                MAX_RESULT_BYTES,
            );
            Ok(Outcome::text(format!("{printed}\nexit status {}", status?)))
        });
    }
    let start = item
        .view()?
        .facts()
        .main()
        .or(item.view()?.image().entry)
        .map(|it| format!("Its code starts at {it}. "))
        .unwrap_or_default();
    let task = format!(
        "{}\n\n{start}Python is {}allowed.",
        desk.read("identify", json!({}))?,
        if python.is_some() { "" } else { "not " }
    );
    Ok(models.converse((Role::Specialist, include_str!("prompts/unpacker.md")), &desk, task, usage).err())
}
