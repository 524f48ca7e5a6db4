//! One agent's work on one function, or on several small ones.

use agent::{Ending, Halt, Outcome, Result, Step, clip};
use engine::{Source, View};
use program::{Address, Kind, inferred};
use serde_json::json;
use tools::{Output, ShownVariables};

use super::plan::lacks;
use crate::desk::{Access, COMMON_PROMPT, Desk, Place};
use crate::kits::Kit;
use crate::run::OrHalt;
use crate::{Role, Run};

const TYPE_NAMES_BYTES: usize = 600;
const CODE_BYTES: usize = 12_000;
/// What the score may still list without that being worth another turn: these, and so many points of the rest.
const MINOR: &[&str] = &["inner_comments", "global_names"];
const MINOR_POINTS: u64 = 10;
const ESSENTIAL: &[&str] = &["name", "prototype", "comment"];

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

/// For each function. One that an agent has left out of a batch gets an agent of its own.
pub fn work(run: &Run, entries: &[Address]) -> Result<Vec<Finished>> {
    let (mut all, has_failed) = converse(run, entries)?;
    // What a provider has refused is not sent again, in any form.
    for (entry, finished) in
        entries.iter().zip(&mut all).filter(|it| entries.len() > 1 && !has_failed && it.1.shortfall.is_some())
    {
        *finished = converse(run, &[*entry])?.0.remove(0);
    }
    Ok(all)
}

/// Also says whether the conversation has failed.
fn converse(run: &Run, entries: &[Address]) -> Result<(Vec<Finished>, bool)> {
    let name = format!("function{}-{}", if entries.len() > 1 { "s" } else { "" }, entries[0]);
    let mut desk = Desk::new(run, &name, Access::Edit);
    desk.kit = Kit::Brief;
    desk.offer_extras();
    desk.review = Some(Box::new(move |desk, outcome, place| review(desk, entries, outcome, place)));
    let mut conversation = run.conversation(
        &name,
        run.crew.model(Role::Documenter),
        system(),
        run.crew.config.limits.documenter_turns.get(),
    )?;
    let mut ending = conversation.tell(&desk, || {
        let (text, sources) = opening(&desk.workspace.view().or_halt()?, entries).or_halt()?;
        // Ctrl-C also reaches the decompiler, whose failure must not then become the task.
        if run.meter.is_interrupted() {
            return Err(Halt::Interrupted);
        }
        let listings =
            entries.iter().filter(|entry| sources.iter().all(|it| it.entry != **entry)).map(|entry| {
                let listing = desk.consult_registry("disassemble", json!({ "target": entry }));
                format!("{}\n", listing.map(|it| it.text()).unwrap_or_default())
            });
        note_shown(&desk, &sources)?;
        Ok(text + &String::from_iter(listings) + &desk.notes()?)
    })?;
    let has_edited = |steps: &[Step]| {
        steps.iter().any(
            |it| matches!(it, Step::Called { call, outcome } if call.name == "annotate" && !outcome.is_error),
        )
    };
    if matches!(ending, Ending::Said(_)) && !has_edited(conversation.steps()) {
        ending = conversation
            .tell(&desk, || Ok("Nothing is saved yet. Record what you found with `annotate`.".into()))?;
    }
    let why = ending.failure().map(|why| format!("; {why}")).unwrap_or_default();
    let finished = |missing: Vec<&str>| Finished {
        shortfall: (!missing.is_empty()).then(|| format!("it has no {}{why}", missing.join(" or "))),
        is_rejected: !missing.is_empty() && matches!(ending, Ending::Rejected(_)),
    };
    let missing = match ending {
        Ending::Concluded(_) if entries.len() == 1 => vec![Vec::new()],
        _ => desk.workspace.view().and_then(|view| lacks(&view, entries)).or_halt()?,
    };
    Ok((missing.into_iter().map(finished).collect(), ending.failure().is_some()))
}

/// Also returns the functions that could be decompiled.
pub fn opening(view: &View, entries: &[Address]) -> program::Result<(String, Vec<Source>)> {
    let (mut sources, mut failures) = (Vec::new(), String::new());
    for entry in entries {
        match view.resolve_function(&entry.to_string()).and_then(|it| view.decompile_checked(it)) {
            Ok(source) => sources.push(source),
            Err(error) => failures += &format!("{entry}: {error}\n"),
        }
    }
    let described = tools::describe_briefly(view, &sources)?;
    let declared = view.knowledge().all(Kind::Type).map(|it| it.0.key.as_str());
    let others = declared
        .filter(|name| !inferred::is_name(name) && program::text::words(&described).all(|it| it != *name));
    let others = Some(Vec::from_iter(others).join(" ")).filter(|it| !it.is_empty());
    let text = format!(
        "{} {} to document, in {} ({}, {}).\n\n{described}{}{failures}",
        Vec::from_iter(entries.iter().map(Address::to_string)).join(" "),
        if entries.len() > 1 { "are the functions" } else { "is the function" },
        program::text::quoted(view.program().file_name()),
        view.image().format,
        view.image().arch,
        others.map(|it| format!("Other types: {}\n", clip(&it, TYPE_NAMES_BYTES))).unwrap_or_default()
    );
    Ok((text, sources))
}

/// Another agent's types can renumber a function's variables while this one is still reading them.
fn note_shown(desk: &Desk, sources: &[Source]) -> Result<()> {
    let ids =
        |source: &Source| source.variables.iter().map(|it| (it.name.clone(), it.id.0.clone())).collect();
    let mut all: ShownVariables = desk.shown_variables()?;
    all.extend(sources.iter().map(|it| (it.entry, ids(it))));
    desk.note_shown_variables(all)
}

/// Ends the conversation once the functions are done, which saves the turn in which the model would say so.
/// Otherwise shows those that are not, as they now are. Only the essentials are asked for a third time, and only of a lone function.
fn review(desk: &Desk, entries: &[Address], outcome: Outcome, place: Place) -> Result<Outcome> {
    let was_shown = place
        .earlier
        .iter()
        .rev()
        .skip_while(|it| !matches!(it, Step::Replied(_)))
        .any(|it| matches!(it, Step::Called { outcome, .. } if outcome.data["reviewed"] == true));
    let (view, mut sources, mut parts) = (desk.workspace.view().or_halt()?, Vec::new(), Vec::new());
    for entry in entries.iter().filter(|_| !was_shown || entries.len() == 1) {
        let Ok(score) = desk.consult_registry("score", json!({ "target": entry })) else { continue };
        let shortfalls = score.json()["shortfalls"].take();
        let left = shortfalls
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| MINOR.iter().all(|minor| it["category"] != *minor));
        let lacks_much = left.clone().filter_map(|it| it["points"].as_u64()).sum::<u64>() > MINOR_POINTS;
        if left.clone().any(|it| ESSENTIAL.iter().any(|name| it["category"] == *name))
            || lacks_much && !was_shown
        {
            // Code that the agent has not touched is as it was shown.
            let is_untouched = ESSENTIAL.iter().all(|name| left.clone().any(|it| it["category"] == *name));
            let source = view
                .facts()
                .function(*entry)
                .filter(|_| !is_untouched)
                .and_then(|it| view.decompile_checked(it).ok());
            let code = source.clone().map_or(format!("// {entry}"), |it| tools::describe_source(it).text());
            parts.push(format!("{}\n{}", clip(&code, CODE_BYTES), score.text()));
            sources.extend(source);
        }
    }
    if parts.is_empty() && (was_shown || !outcome.text.contains(" is left out: ")) {
        return Ok(Outcome::conclusion(outcome.text, json!({})));
    }
    note_shown(desk, &sources)?;
    // The code shows what the list of edits would.
    let notes = Vec::from_iter(outcome.text.lines().filter(|line| !line.starts_with("  "))).join("\n");
    Ok(Outcome {
        data: json!({ "reviewed": true }),
        ..Outcome::text([vec![notes], parts].concat().join("\n\n"))
    })
}
