//! One agent's work on one function.

use agent::{Ending, Halt, Outcome, Result, Step, clip};
use engine::View;
use program::{Address, Kind};
use serde_json::json;
use tools::Reader;

use super::plan::lacks;
use crate::desk::{Access, COMMON_PROMPT, Desk, Place};
use crate::run::OrHalt;
use crate::{Role, Run};

const TYPES_BYTES: usize = 3000;
const CODE_BYTES: usize = 12_000;
/// What the score may still list without that being worth another turn.
const MINOR: &[&str] = &["inner_comments", "global_names"];

pub fn system() -> String {
    [COMMON_PROMPT, include_str!("../prompts/documenter.md")].join("\n")
}

/// How a function's task has ended.
pub struct Finished {
    /// Why the function is still not documented, if it is not.
    pub shortfall: Option<String>,
    /// The provider did not take a request, so a resumed run should try again.
    pub is_rejected: bool,
}

pub fn work(run: &Run, entry: Address) -> Result<Finished> {
    let name = format!("function-{entry}");
    let mut desk = Desk::new(run, &name, Access::Edit);
    desk.offer_extras();
    desk.review = Some(Box::new(move |desk, outcome, place| review(desk, entry, outcome, place)));
    let mut conversation = run.conversation(
        &name,
        run.crew.model(Role::Documenter),
        system(),
        run.crew.config.limits.documenter_turns.get(),
    )?;
    let mut ending = conversation.tell(&desk, || opening(&desk, entry))?;
    let has_edited = |steps: &[Step]| {
        steps.iter().any(
            |it| matches!(it, Step::Called { call, outcome } if call.name == "annotate" && !outcome.is_error),
        )
    };
    if matches!(ending, Ending::Said(_)) && !has_edited(conversation.steps()) {
        ending = conversation.tell(&desk, || {
            Ok(format!("Nothing is saved yet. Record what you found about {entry} with `annotate`."))
        })?;
    }
    let missing = match ending {
        Ending::Concluded(_) => return Ok(Finished { shortfall: None, is_rejected: false }),
        _ => desk.workspace.view().and_then(|view| lacks(&view, &[entry])).or_halt()?.concat().join(" or "),
    };
    let why = ending.failure().map(|why| format!("; {why}")).unwrap_or_default();
    let shortfall = (!missing.is_empty()).then(|| format!("it has no {missing}{why}"));
    Ok(Finished { is_rejected: shortfall.is_some() && matches!(ending, Ending::Rejected(_)), shortfall })
}

fn opening(desk: &Desk, entry: Address) -> Result<String> {
    let view = desk.workspace.view().or_halt()?;
    let described = view
        .resolve_function(&entry.to_string())
        .and_then(|it| tools::describe_quickly(&desk.context(Reader::Model), &view, it));
    // Ctrl-C also reaches the decompiler, whose failure must not then become the task.
    if desk.run.meter.is_interrupted() {
        return Err(Halt::Interrupted);
    }
    let described = described.unwrap_or_else(|error| {
        let listing = desk.consult_registry("disassemble", json!({ "target": entry })).map(|it| it.text());
        format!("{error}\n{}", listing.unwrap_or_default())
    });
    let (image, file) = (view.image(), program::text::quoted(view.program().file_name()));
    Ok(format!(
        "{entry} is the function to document, in {file} ({}, {}).\n\n{described}\n{}{}",
        image.format,
        image.arch,
        types(&view),
        desk.notes()?
    ))
}

/// The types that have been declared, in full while they fit, and then by name.
fn types(view: &View) -> String {
    let all = Vec::from_iter(view.knowledge().all(Kind::Type));
    let list = match all.iter().map(|it| it.1.len()).sum::<usize>() {
        0 => return String::new(),
        size if size <= TYPES_BYTES => all.iter().map(|it| program::text::squeezed(it.1) + "\n").collect(),
        _ => {
            Vec::from_iter(all.iter().map(|it| it.0.key.as_str())).join(", ")
                + "\n(`search` with kind types shows one, or finds one by a member)\n"
        }
    };
    format!("\n# Types that are declared already\n{}", clip(&list, TYPES_BYTES))
}

/// Ends the conversation once the function is done, which saves the turn in which the model would say so.
/// Otherwise shows it as it now is. Only the essentials are asked for a third time.
fn review(desk: &Desk, entry: Address, outcome: Outcome, place: Place) -> Outcome {
    let Ok(score) = desk.consult_registry("score", json!({ "target": entry })) else { return outcome };
    let shortfalls = score.json()["shortfalls"].take();
    let left = Vec::from_iter(
        shortfalls
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["fixable"] == true)
            .filter_map(|it| it["category"].as_str()),
    );
    let was_shown = place
        .earlier
        .iter()
        .rev()
        .skip_while(|it| !matches!(it, Step::Replied(_)))
        .any(|it| matches!(it, Step::Called { outcome, .. } if outcome.data["reviewed"] == true));
    let matters = |category: &&str| {
        if was_shown {
            ["name", "prototype", "comment"].contains(category)
        } else {
            !MINOR.contains(category)
        }
    };
    if !left.iter().any(matters) && (was_shown || !outcome.text.contains(" is left out: ")) {
        return Outcome::conclusion(outcome.text, json!({}));
    }
    let code = desk
        .consult_registry("decompile", json!({ "target": entry }))
        .map(|it| it.text())
        .unwrap_or_default();
    // The code shows what the list of edits would.
    let notes = outcome.text.lines().filter(|line| !line.starts_with("  "));
    let text =
        format!("{}\n\n{}\n\n{}", Vec::from_iter(notes).join("\n"), clip(&code, CODE_BYTES), score.text());
    Outcome { data: json!({ "reviewed": true }), ..Outcome::text(text) }
}
