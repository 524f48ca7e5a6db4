//! Answering a question: an orchestrator, its specialists and their grader.

mod answer;
mod files;
mod findings;
mod grader;
mod merge;
mod specialist;

use std::path::Path;

use agent::{Ending, Halt, Outcome, Step};
use engine::RunState;
use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub use self::answer::Answer;
pub(crate) use self::findings::Findings;
use self::specialist::Task;
pub(crate) use self::specialist::{RECORDS as REPORTS, Report, Standing};
use crate::desk::{Access, CITING_PROMPT, COMMON_PROMPT, Desk, Place};
use crate::run::OrHalt;
use crate::{Request, Role, Run};

pub const ROLES: &[Role] = &[Role::Orchestrator];
const ORCHESTRATOR: &str = "orchestrator";
pub(crate) const FOLLOW_UPS: &str = "question/";
pub(crate) const ANSWERS: &str = "answer/";
const MAX_TASKS: usize = 16;

#[derive(Deserialize, JsonSchema)]
struct Delegate {
    /// They run at once, so none may depend on another.
    tasks: Vec<Task>,
}

fn questions(run: &Run) -> Result<Vec<String>> {
    let Request::Ask { question, .. } = &run.request else {
        return Err(Error::invalid(format!("{} is not a question", run.id)));
    };
    Ok([question.clone()].into_iter().chain(run.decisions(FOLLOW_UPS)?).collect())
}

/// The id of the program's last run that was a question.
pub fn latest(engine: &engine::Engine, program: &program::BinaryId) -> Result<String> {
    let is_question =
        |it: &engine::RunRecord| matches!(crate::run::parse(&it.request), Ok(Request::Ask { .. }));
    let found = engine.runs().of(program)?.into_iter().find(is_question);
    found.map(|it| it.id).ok_or_else(|| Error::not_found("nothing has been asked about this file yet"))
}

/// Adds a question for [`answer`] to come to. One that is being repeated after a stop is not added twice.
pub fn follow_up(run: &Run, question: &str) -> Result<()> {
    let asked = questions(run)?;
    if asked.last().is_some_and(|last| last == question) && run.runs().find(&run.id)?.state == RunState::Open
    {
        return Ok(());
    }
    run.runs().set_state(&run.id, RunState::Open, None)?;
    run.record(&format!("{FOLLOW_UPS}{}", asked.len()), &question).map_err(|halt| run.explain(halt))
}

/// Works through the run's questions, and returns the answer to the last. Files go to `folder`, or else
/// where they went before, or else into the store. With `force`, the answer replaces any file of its name.
pub fn answer(run: &Run, folder: Option<&Path>, force: bool) -> Result<Answer> {
    let questions = questions(run)?;
    let folder = files::Folder::new(run, folder, questions.len(), force)?;
    let (findings, summary) = match orchestrate(run, &questions, &folder.path) {
        Ok(Ok(findings)) => (Some(findings), run.close(None)?),
        Ok(Err(why)) => {
            let error = Error::new(ErrorCode::ModelFailed, format!("the orchestrator failed: {why}"));
            (None, run.close_for_good(error)?)
        }
        Err(halt) => (None, run.close(Some(run.explain(halt)))?),
    };
    Answer::new(run, &questions, findings, summary, &folder)
}

fn orchestrate(
    run: &Run,
    questions: &[String],
    folder: &Path,
) -> agent::Result<std::result::Result<Findings, String>> {
    let (config, mut desk) = (&run.crew.config, Desk::new(run, ORCHESTRATOR, Access::Edit));
    let kinds: String = config
        .specialists
        .iter()
        .map(|(name, it)| format!(" Specialist `{name}`: {}", it.description))
        .collect();
    desk.offer_extras();
    desk.offer(
        "delegate",
        &format!("Give tasks to specialists, and wait for their graded reports.{kinds}"),
        delegate,
    );
    if !run.crew.engine.settings().read_only {
        desk.offer(
            "write_file",
            "Write a text file for the user, when they ask for one.",
            |desk, file, _| files::write(desk.run, folder, file),
        );
    }
    findings::offer(&mut desk, "answer", "Answer the user. It ends your work on the question.");
    let system = [COMMON_PROMPT, CITING_PROMPT, include_str!("../prompts/orchestrator.md")].join("\n");
    let mut conversation = run.conversation(
        ORCHESTRATOR,
        run.crew.model(Role::Orchestrator),
        system,
        config.limits.agent_turns.get(),
    )?;
    let mut last = Err("there is no question".into());
    for (index, question) in questions.iter().enumerate() {
        let text =
            || Ok(if index == 0 { format!("{question}\n{}", overview(&desk)?) } else { question.clone() });
        last = findings::gather(&mut conversation, &desk, "answer", text)?;
        last.iter().try_for_each(|findings| run.record(&format!("{ANSWERS}{index}"), findings))?;
    }
    // The provider may take the request another time, and all the work so far would be lost with the run.
    if let Some(Step::Ended(Ending::Rejected(why))) = conversation.steps().last() {
        return Err(Halt::Model(why.clone()));
    }
    Ok(last)
}

/// What every agent knows from the start.
fn overview(desk: &Desk) -> agent::Result<String> {
    let program = desk.consult_registry("open_binary", json!({})).or_halt()?.text();
    let others = desk.workspace.others().iter().map(|it| {
        format!("You may also read {}, as binary {}.\n", program::text::quoted(it.file_name()), it.id())
    });
    Ok(format!("\n# The program\n{program}\n{}{}", String::from_iter(others), desk.notes()?))
}

fn delegate(desk: &Desk, Delegate { tasks }: Delegate, place: Place) -> agent::Result<Outcome> {
    let (run, config) = (desk.run, &desk.run.crew.config);
    if !(1..=MAX_TASKS).contains(&tasks.len()) {
        return Ok(Outcome::error(format!("error: give from 1 to {MAX_TASKS} tasks")));
    }
    if let Some(unknown) =
        tasks.iter().filter_map(Task::kind).find(|kind| !config.specialists.contains_key(*kind))
    {
        return Ok(Outcome::error(format!(
            "error: there is no specialist `{unknown}`; leave `specialist` out for a general one"
        )));
    }
    let count = |step: &Step| {
        if let Step::Called { outcome, .. } = step { outcome.data["specialists"].as_u64() } else { None }
    };
    let numbered = Vec::from_iter((place.earlier.iter().filter_map(count).sum::<u64>() + 1..).zip(tasks));
    run.progress.lock().total += numbered.len();
    let reports = crate::side_by_side(&numbered, config.limits.agents.get(), |(number, task)| {
        specialist::work(run, *number, task)
    });
    let reports = reports.into_iter().collect::<agent::Result<Vec<_>>>()?;
    let approved = Vec::from_iter(reports.iter().filter(|it| it.is_merged()).map(|it| it.name.as_str()));
    let merged = merge::branches(run, &format!("{ORCHESTRATOR}/{}", place.number), &approved)?;
    let text = Vec::from_iter(reports.iter().map(specialist::Report::in_full)).join("\n\n") + &merged;
    Ok(Outcome { data: json!({ "specialists": reports.len() }), ..Outcome::text(text) })
}
