//! Starting, stopping and resuming runs in the background, and ruling on their debates.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use agent::Caps;
use program::{BinaryId, ChangeId, Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tools::{Binary, Context, Effect, Tool};

use super::{Configure, MAX_WORKING, Which, not_blank};
use crate::document::{self, Estimate, Options};
use crate::run::{AT_ONCE, STOP, parse};
use crate::{Config, Crew, Request, Resumption, Role, Run, ask, debate};

static WORKING: AtomicUsize = AtomicUsize::new(0);

pub fn tools(configure: &Configure) -> Vec<Tool> {
    fn configured<I: DeserializeOwned + JsonSchema + 'static, O: tools::Output + JsonSchema + 'static>(
        configure: &Configure,
        (name, effect): (&'static str, Effect),
        run: fn(&Context, Config, I) -> Result<O>,
        description: &'static str,
    ) -> Tool {
        let configure = configure.clone();
        Tool::new(
            name,
            effect,
            move |context: &Context, input| run(context, configure()?, input),
            description,
        )
    }
    let starts = "Set a swarm to answer a question or, without one, to document functions. It returns at once, and the run \
        lasts as long as the server. It uses the model that reswarm is configured with, at its cost.";
    let rules =
        "Settle an item of a debate, while it is held or afterwards. The value lands as your own edit.";
    vec![
        configured(configure, ("swarm_settings", Effect::Read), settings, "Say which models and caps a run would have."),
        configured(configure, ("start_run", Effect::Delegate), start, starts),
        configured(
            configure,
            ("resume_run", Effect::Delegate),
            resume,
            "Go on with a run that has stopped, or ask it a follow-up question. It returns at once.",
        ),
        Tool::new(
            "stop_run",
            Effect::Delegate,
            stop,
            "Ask a run to stop, whichever process has it. The turns that are under way end first, and nothing is lost.",
        )
        .command("stop", &["run"], &["./server"]),
        Tool::new("rule_on_debate", Effect::Annotate, rule, rules),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Serialize, JsonSchema)]
struct Settings {
    /// By role. It is empty if none is configured.
    models: BTreeMap<Role, String>,
    agents: usize,
    caps: Caps,
}

fn settings(_: &Context, config: Config, Nothing {}: Nothing) -> Result<Settings> {
    let roles = [Role::Orchestrator, Role::Specialist, Role::Grader, Role::Documenter, Role::Expert];
    let models = roles.into_iter().filter_map(|role| Some((role, config.model_for(role)?.into()))).collect();
    Ok(Settings { models, agents: config.limits.agents.get(), caps: config.caps() })
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::run::json(self))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Budget {
    /// The most dollars to spend. No cap can be raised past the configured one.
    max_cost: Option<f64>,
    /// The most tokens, in and out.
    max_tokens: Option<u64>,
    /// The most turns of all models together.
    max_turns: Option<u64>,
}

impl Budget {
    /// For each cap that is asked for in vain, the one that holds.
    fn lowered(&self, config: &Config) -> Vec<String> {
        let Caps { turns, tokens, cost_usd } = config.caps();
        let lowered = [
            cost_usd.filter(|it| self.max_cost > Some(*it)).map(|it| format!("${it}")),
            tokens.filter(|it| self.max_tokens > Some(*it)).map(|it| format!("{it} tokens")),
            turns.filter(|it| self.max_turns > Some(*it)).map(|it| format!("{it} turns")),
        ];
        let note = |cap| format!("the cap is {cap}, which is the most that the server allows");
        lowered.into_iter().flatten().map(note).collect()
    }

    fn crew(&self, context: &Context, mut config: Config, request: &Request) -> Result<Arc<Crew>> {
        if WORKING.load(Relaxed) >= MAX_WORKING {
            return Err(Error::new(ErrorCode::Conflict, format!("{MAX_WORKING} runs are at work already"))
                .hint("wait for one, or stop it"));
        }
        let asked = Caps { turns: self.max_turns, tokens: self.max_tokens, cost_usd: self.max_cost };
        // No cap can be raised past the server's. One that the call does not name stays unnamed.
        let allowed = asked.min(config.caps());
        config.asked_caps = Caps {
            turns: asked.turns.and(allowed.turns),
            tokens: asked.tokens.and(allowed.tokens),
            cost_usd: asked.cost_usd.and(allowed.cost_usd),
        };
        let roles = match request {
            Request::Ask { .. } => ask::ROLES,
            Request::Document(_) => document::check(context.engine).map(|()| document::ROLES)?,
        };
        Crew::new(context.engine, &config, roles).map(Arc::new)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    #[serde(flatten)]
    of: Binary,
    /// What to find out. Leave it out to document.
    question: Option<String>,
    /// Document only functions whose name or address has this text.
    filter: Option<String>,
    /// Document only so many.
    limit: Option<usize>,
    /// Only estimate what documenting would take. No model is contacted.
    dry_run: Option<bool>,
    #[serde(flatten)]
    budget: Budget,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Started {
    Run {
        run: String,
        /// Where a cap is lower than was asked for.
        notes: Vec<String>,
    },
    Estimate(Estimate),
}

fn start(context: &Context, config: Config, input: Start) -> Result<Started> {
    let view = context.view(&input.of.binary)?;
    let options = Options { filter: input.filter, limit: input.limit, ..Options::default() };
    let request = match (&input.question, input.dry_run == Some(true)) {
        (Some(_), true) => return Err(Error::invalid("only documenting can be estimated")),
        (None, true) => return document::estimate(&view, &config, &options).map(Started::Estimate),
        (Some(question), _) => Request::Ask { question: not_blank(question)?.into(), others: Vec::new() },
        (None, _) => {
            options.filter.as_deref().map(tools::pattern).transpose()?;
            Request::Document(options)
        }
    };
    let notes = input.budget.lowered(&config);
    let crew = input.budget.crew(context, config, &request)?;
    open(crew, view.program().id(), request, Resumption::Never).map(|run| launch(run, notes))
}

#[derive(Deserialize, JsonSchema)]
struct Resume {
    #[serde(flatten)]
    which: Which,
    /// A follow-up question.
    question: Option<String>,
    #[serde(flatten)]
    budget: Budget,
}

fn resume(context: &Context, config: Config, input: Resume) -> Result<Started> {
    let (record, question) =
        (input.which.find(context)?, input.question.as_deref().map(not_blank).transpose()?);
    let request = parse(&record.request)?;
    let notes = input.budget.lowered(&config);
    let crew = input.budget.crew(context, config, &request)?;
    let run = open(crew, &record.program, request, Resumption::Named(&record.id))?;
    question.map(|question| ask::follow_up(&run, question)).transpose()?;
    Ok(launch(run, notes))
}

fn open(crew: Arc<Crew>, program: &BinaryId, request: Request, resumption: Resumption) -> Result<Run> {
    Run::open(crew, program, request, resumption, Arc::default())
}

fn launch(run: Run, notes: Vec<String>) -> Started {
    let started = Started::Run { run: run.id.clone(), notes };
    WORKING.fetch_add(1, Relaxed);
    std::thread::spawn(move || {
        let ended = match run.request {
            Request::Ask { .. } => ask::answer(&run, None, false).map(drop),
            Request::Document(_) => document::document(&run).map(drop),
        };
        // Nobody waits for the result, so the record is the only place for a failure.
        ended.or_else(|error| run.close(Some(error)).map(drop)).ok();
        WORKING.fetch_sub(1, Relaxed);
    });
    started
}

impl fmt::Display for Started {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run { run, notes } => {
                write!(f, "{run} is at work; run_status follows it")?;
                notes.iter().try_for_each(|note| write!(f, "\n{note}"))
            }
            Self::Estimate(estimate) => estimate.fmt(f),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Stopped {
    run: String,
    was_running: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Stop {
    #[serde(flatten)]
    which: Which,
    /// Do not wait for the model's replies. A provider may still charge for them, and they are asked for again on resuming.
    now: Option<bool>,
}

fn stop(context: &Context, Stop { which, now }: Stop) -> Result<Stopped> {
    let (runs, run) = (context.engine.runs(), which.find(context)?.id);
    runs.decide(&run, STOP, if now == Some(true) { AT_ONCE } else { "true" })?;
    Ok(Stopped { was_running: runs.is_running(&run), run })
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state =
            if self.was_running { "stops after the turns that are under way" } else { "is not running" };
        write!(f, "{} {state}", self.run)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Rule {
    #[serde(flatten)]
    which: Which,
    /// Its name, from run_status.
    debate: String,
    /// The item's number, from 1.
    item: usize,
    /// The whole value, as annotate takes it. For a patch, its id.
    value: String,
    /// Why, for the record.
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Ruled {
    /// Null if the value was in place.
    change: Option<ChangeId>,
    outcome: String,
}

fn rule(context: &Context, input: Rule) -> Result<Ruled> {
    let (run, view) = (input.which.find(context)?.id, context.view(&input.which.of.binary)?);
    let item = (run.as_str(), input.debate.as_str(), input.item);
    let (change, outcome) =
        debate::rule((context, &view), item, &input.value, input.reason.unwrap_or_default())?;
    Ok(Ruled { change, outcome })
}

impl fmt::Display for Ruled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.outcome)
    }
}
