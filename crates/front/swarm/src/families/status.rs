//! How a run stands. It is all read from the store, so the run may be another process's.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use agent::{Caps, Ending, Step, Usage};
use engine::RunState;
use parking_lot::Mutex;
use program::text::{one_line, shorten};
use program::{Address, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;
use tools::{Context, Effect, Tool};

use super::Which;
use crate::ask::{self, Findings, Report, Standing};
use crate::debate::{self, Thread};
use crate::run::{CAPS, DELAY, decisions, is_stopping, parse};
use crate::{Request, Summary, document};

/// How many runs' steps need not be read again.
const MAX_TALLIES: usize = 16;
const TASK_CHARACTERS: usize = 120;
const AGENTS_SHOWN: usize = 50;

pub fn tools() -> Vec<Tool> {
    let tallies = Arc::new(Mutex::default());
    let description = "Show how a run of agents stands: its progress and spend, each agent's state, its debates and its answers.";
    let run = move |context: &Context, which| status(context, &tallies, &which);
    vec![Tool::new("run_status", Effect::Read, run, description).command("status", &["run"], &["./server"])]
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    Running,
    Stopping,
    Stopped,
    Finished,
    Failed,
    Undone,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Agent {
    /// Those that work for another have its name and a slash in front.
    name: String,
    state: State,
    /// The first line that it was told.
    task: String,
    /// The tools that it waits for. With none, a running agent waits for its model.
    calling: Vec<String>,
    steps: usize,
    turns: u64,
    total_tokens: u64,
    /// What the grader made of a specialist's report.
    standing: Option<Standing>,
}

#[derive(Default)]
struct Tally {
    last_step: i64,
    usage: Usage,
    agents: Vec<Agent>,
    places: HashMap<String, usize>,
}

impl Tally {
    fn count(&mut self, name: &str, step: Step) {
        let place = *self.places.entry(name.into()).or_insert(self.agents.len());
        if place == self.agents.len() {
            let task = if let Step::Told { text } = &step { text.lines().next() } else { None };
            self.agents.push(Agent {
                name: name.into(),
                state: State::Running,
                task: shorten(task.unwrap_or_default(), TASK_CHARACTERS).into(),
                calling: Vec::new(),
                steps: 0,
                turns: 0,
                total_tokens: 0,
                standing: None,
            });
        }
        let agent = &mut self.agents[place];
        (agent.steps, agent.state) = (agent.steps + 1, State::Running);
        if let Some(reply) = step.reply() {
            self.usage.add(&reply.model, 1, &reply.tokens, reply.cost_usd);
            (agent.turns, agent.total_tokens) = (agent.turns + 1, agent.total_tokens + reply.tokens.total());
        }
        match step {
            Step::Replied(reply) => agent.calling = reply.calls.into_iter().map(|it| it.name).collect(),
            Step::Called { .. } if !agent.calling.is_empty() => drop(agent.calling.remove(0)),
            Step::Ended(Ending::Failed(_) | Ending::Rejected(_)) => agent.state = State::Failed,
            Step::Ended(_) => agent.state = State::Finished,
            _ => agent.calling.clear(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Exchange {
    question: String,
    answer: Option<Findings>,
}

#[derive(Serialize, JsonSchema)]
struct Status {
    run: String,
    state: State,
    request: Request,
    /// Why it stopped before its end.
    stopped_by: Option<Error>,
    /// What holds it up, while it runs.
    delay: Option<String>,
    /// For each of the functions that are done but not documented, why.
    shortfalls: Vec<String>,
    /// Of specialists, or of functions.
    done: usize,
    total: usize,
    usage: Usage,
    caps: Caps,
    exchanges: Vec<Exchange>,
    agents: Vec<Agent>,
    debates: Vec<Thread>,
}

fn status(context: &Context, tallies: &Mutex<HashMap<String, Tally>>, which: &Which) -> Result<Status> {
    let (runs, run) = (context.engine.runs(), which.find(context)?.id);
    // In this order, a run that is seen to have ended has its whole record.
    let (is_running, record) = (runs.is_running(&run), runs.find(&run)?);
    let error = record.summary.as_deref().map(parse::<Summary>).transpose()?.and_then(|it| it.error);
    let state = match record.state {
        _ if is_running && is_stopping(runs, &run) => State::Stopping,
        _ if is_running => State::Running,
        RunState::Open => State::Stopped,
        RunState::Finished if error.is_some() => State::Failed,
        RunState::Finished => State::Finished,
        RunState::Undone => State::Undone,
    };
    let mut tally = tallies.lock().remove(&run).unwrap_or_default();
    tally.last_step = runs
        .each_step_after(&run, tally.last_step, |name, step| parse(step).map(|it| tally.count(name, it)))?;
    let (usage, mut agents) = (tally.usage.clone(), tally.agents.clone());
    let reports: Vec<Report> = decisions(runs, &run, ask::REPORTS)?;
    for report in &reports {
        tally
            .places
            .get(&report.name)
            .into_iter()
            .for_each(|it| agents[*it].standing = Some(report.standing));
    }
    agents
        .iter_mut()
        .filter(|it| !is_running && it.state == State::Running)
        .for_each(|it| it.state = State::Stopped);
    {
        let mut tallies = tallies.lock();
        if tallies.len() >= MAX_TALLIES {
            tallies.clear();
        }
        tallies.insert(run.clone(), tally);
    }

    let (request, mut exchanges) = (parse(&record.request)?, Vec::new());
    let (done, total) = match &request {
        Request::Ask { question, .. } => {
            for (index, question) in
                [question.clone()].into_iter().chain(decisions(runs, &run, ask::FOLLOW_UPS)?).enumerate()
            {
                let answer = runs.decision(&run, &format!("{}{index}", ask::ANSWERS))?;
                exchanges.push(Exchange { question, answer: answer.as_deref().map(parse).transpose()? });
            }
            (reports.len(), agents.iter().skip(1).filter(|it| !it.name.contains('/')).count())
        }
        Request::Document(_) => {
            let plan =
                runs.decision(&run, document::PLAN)?.as_deref().map(parse::<Vec<Address>>).transpose()?;
            (runs.decisions(&run, document::RECORDS)?.len(), plan.map_or(0, |it| it.len()))
        }
    };
    let delay = runs.decision(&run, DELAY)?.as_deref().map(parse::<Option<String>>).transpose()?;
    let shortfalls: Vec<Option<String>> = decisions(runs, &run, document::RECORDS)?;
    Ok(Status {
        delay: delay.flatten().filter(|_| is_running),
        shortfalls: shortfalls.into_iter().flatten().collect(),
        state,
        request,
        stopped_by: error.filter(|_| !is_running),
        done,
        total,
        usage,
        caps: runs.decision(&run, CAPS)?.as_deref().map(parse).transpose()?.unwrap_or_default(),
        exchanges,
        agents,
        debates: debate::threads(runs, &run, &context.view(&which.of.binary)?)?,
        run,
    })
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} {}: {} of {} done, {}",
            self.run,
            self.state,
            self.done,
            self.total,
            self.usage.brief()
        )?;
        self.stopped_by.iter().try_for_each(|error| writeln!(f, "{}", one_line(&error.message)))?;
        self.delay.iter().try_for_each(|why| writeln!(f, "{}", one_line(why)))?;
        if let Some(why) = self.shortfalls.first() {
            writeln!(f, "{} are not documented; the first: {}", self.shortfalls.len(), one_line(why))?;
        }
        for agent in self.agents.iter().rev().take(AGENTS_SHOWN).rev() {
            writeln!(f, "  {:8} {}: {}", agent.state, one_line(&agent.name), one_line(&agent.task))?;
        }
        for Thread { debate, is_over, .. } in self.debates.iter().rev().take(AGENTS_SHOWN).rev() {
            writeln!(f, "{}{}", one_line(&debate.name), if *is_over { "" } else { " (not over)" })?;
            debate.items.iter().zip(1..).try_for_each(|(item, number)| writeln!(f, "  {number}. {item}"))?;
        }
        self.exchanges.last().and_then(|it| it.answer.as_ref()).iter().try_for_each(|it| write!(f, "\n{it}"))
    }
}
