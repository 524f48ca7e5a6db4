//! Looking back at runs.

use std::fmt;

use agent::{Ending, Step, clip};
use engine::RunState;
use program::Result;
use program::text::{count, many_lines, one_line, shorten};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Context, Effect, Item, List, Page, Paging, Reader, Tool};

use super::Which;
use crate::run::parse;
use crate::{Request, Summary};

/// How much of a step a model is shown.
const STEP_BYTES: usize = 2000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "list_runs",
            Effect::Read,
            list,
            "List the runs of agents on a program, newest first, with their cost and debates.",
        )
        .command("runs", &[], &["./server"]),
        Tool::new(
            "transcript",
            Effect::Read,
            transcript,
            "Show what the agents of a run were told, said and called. The filter also matches their names.",
        )
        .command("transcript", &["run"], &["./server", "./server run-3f9a1c2e07 --filter debate"]),
    ]
}

#[derive(Serialize, JsonSchema)]
struct RunItem {
    run: String,
    /// RFC 3339.
    started: String,
    state: RunState,
    is_running: bool,
    request: Request,
    /// Null until it has ended or stopped.
    summary: Option<Summary>,
}

fn list(context: &Context, input: List) -> Result<Page<RunItem>> {
    let item = |it: engine::RunRecord| {
        let started = jiff::Timestamp::from_second(it.started).unwrap_or_default().to_string();
        Ok(RunItem {
            started,
            state: it.state,
            is_running: context.engine.runs().is_running(&it.id),
            request: parse(&it.request)?,
            summary: it.summary.as_deref().map(parse).transpose()?,
            run: it.id,
        })
    };
    let runs = context.engine.runs().of(context.program(&input.of.binary)?.id())?;
    input.paging.page(
        context.reader,
        "runs, newest first",
        runs.into_iter().map(item).collect::<Result<Vec<_>>>()?.into_iter(),
    )
}

impl RunItem {
    fn question(&self) -> Option<&str> {
        if let Request::Ask { question, .. } = &self.request { Some(question) } else { None }
    }
}

impl Item for RunItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.run.as_str(), self.question().unwrap_or("document")].into_iter()
    }
}

impl fmt::Display for RunItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.question().map_or_else(
            || "document".into(),
            |it| format!("ask {}", program::text::quoted(&shorten(it, 80))),
        );
        write!(f, "{} {} {} {what}", self.run, self.started, format!("{:?}", self.state).to_lowercase())?;
        self.summary
            .iter()
            .try_for_each(|it| write!(f, ": {}, {}", count(it.edit_count, "edit"), it.usage.brief()))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Transcript {
    #[serde(flatten)]
    which: Which,
    /// Only the agent of exactly this name.
    agent: Option<String>,
    /// Only the call with this id, such as c12.
    call: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct StepItem {
    agent: String,
    #[serde(flatten)]
    step: Step,
    #[serde(skip)]
    text: String,
}

fn transcript(context: &Context, input: Transcript) -> Result<Page<StepItem>> {
    let (runs, mut items) = (context.engine.runs(), Vec::new());
    let found = input.which.find(context)?;
    let mut add = |agent: &str, step: &str| {
        let mut step = parse(step)?;
        let is_it =
            |id: &String| matches!(&step, Step::Called { outcome, .. } if outcome.data["call"] == **id);
        if !input.call.as_ref().is_none_or(is_it) {
            return Ok(());
        }
        if let Step::Replied(reply) = &mut step {
            reply.native.take();
        }
        let text = describe(&step);
        let text = if context.reader == Reader::Model { clip(&text, STEP_BYTES).into() } else { text };
        items.push(StepItem { agent: agent.into(), step, text });
        Ok(())
    };
    match &input.agent {
        Some(agent) => runs.steps(&found.id, agent)?.iter().try_for_each(|step| add(agent, step)),
        None => runs.each_step(&found.id, add),
    }?;
    input.paging.page(context.reader, format!("steps of {}", found.id), items.into_iter())
}

fn describe(step: &Step) -> String {
    match step {
        Step::Told { text } | Step::Prompted { text } => format!("is told\n{text}"),
        Step::Compacted { text, .. } => format!("starts again from\n{text}"),
        Step::Replied(reply) => {
            let (thinking, flaw) = (Some(&reply.thinking).filter(|it| !it.is_empty()), reply.flaw.as_ref());
            let parts = thinking
                .map(|it| format!("(thinking) {it}\n"))
                .into_iter()
                .chain(flaw.map(|it| format!("(discarded: {it})\n")));
            format!(
                "replies, in {} tokens of {}\n{}{}",
                reply.tokens.output,
                reply.model,
                String::from_iter(parts),
                reply.text
            )
        }
        Step::Called { call, outcome } => format!("calls {} {}\n{}", call.name, call.arguments, outcome.text),
        Step::Ended(Ending::Failed(why) | Ending::Rejected(why)) => format!("fails\n{why}"),
        Step::Ended(_) => "ends".into(),
    }
}

impl Item for StepItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.agent.as_str(), &self.text].into_iter()
    }
}

impl fmt::Display for StepItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", one_line(&self.agent), many_lines(self.text.trim_end()).replace('\n', "\n    "))
    }
}
