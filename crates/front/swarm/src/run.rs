//! One run: its record in the store, its meter, and what it has decided.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use agent::{Brief, Caps, Conversation, Halt, Meter, Model, Profile, Requests, Step, Tape, Usage};
use engine::{RunRecord, RunState, Runs, Workspace};
use parking_lot::{Condvar, Mutex};
use program::text::count;
use program::{Author, BinaryId, ChangeId, Entity, Error, ErrorCode, OpenOptions, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::debate::Debate;
use crate::{Crew, document};

const AGENT: &str = "agent:";
const MAX_REMARKS: usize = 1000;
/// The name of the decision through which any process can ask a run to stop.
pub const STOP: &str = "stop";
/// Its value if the requests that are under way are to be given up too.
pub const AT_ONCE: &str = "\"at once\"";
/// The name of the decision that says what holds a run up.
pub const DELAY: &str = "delay";
const STOP_POLL: Duration = Duration::from_millis(200);
pub const CAPS: &str = "caps";
/// What the configuration said of caps when the run was last started or resumed.
const CONFIGURED_CAPS: &str = "configured caps";

/// What a run was asked to do. It is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    Ask { question: String, others: Vec<BinaryId> },
    Document(document::Options),
}

pub enum Resumption<'r> {
    /// The program's last run, if that had the same request and did not finish.
    Automatic,
    Never,
    Named(&'r str),
}

/// For whoever watches a run.
#[derive(Clone, Default)]
pub struct Progress {
    pub done: usize,
    pub total: usize,
    pub usage: Usage,
    /// What has happened since the last look.
    pub remarks: Vec<String>,
}

/// How a run ended, or stopped. It is stored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub run: String,
    /// Why it stopped before its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Those that are on the shared branch.
    pub edit_count: usize,
    pub debates: Vec<Debate>,
    pub usage: Usage,
    pub profile: Profile,
    /// Since it was last started or resumed.
    pub seconds: f64,
}

pub struct Run {
    pub id: String,
    pub request: Request,
    pub is_resumed: bool,
    pub(crate) crew: Arc<Crew>,
    pub(crate) shared: Workspace,
    pub(crate) meter: Meter,
    /// The agent that made each call that can be cited, and the highest number that one has had.
    pub(crate) calls: Mutex<(HashMap<String, String>, u64)>,
    pub(crate) debating: (Mutex<HashSet<Entity>>, Condvar),
    pub(crate) progress: Mutex<Progress>,
    start: Instant,
    _lock: File,
    /// The thread that looks for [`STOP`] ends with this.
    _listening: mpsc::Sender<()>,
}

/// A failure of the engine or the store stops the run, and does not reach the model.
pub trait OrHalt<T> {
    fn or_halt(self) -> agent::Result<T>;
}

impl<T> OrHalt<T> for Result<T> {
    fn or_halt(self) -> agent::Result<T> {
        self.map_err(|error| Halt::Host(error.to_string()))
    }
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        Error::new(ErrorCode::Storage, format!("the record of a run cannot be read: {error}"))
            .hint("upgrade reswarm")
    })
}

pub fn decisions<T: DeserializeOwned>(runs: Runs, id: &str, prefix: &str) -> Result<Vec<T>> {
    runs.decisions(id, prefix)?.iter().map(|it| parse(it)).collect()
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records hold only what JSON can")
}

impl Run {
    /// `interrupt` lets the turns that are under way end, and starts no more.
    pub fn open(
        crew: Arc<Crew>,
        program: &BinaryId,
        request: Request,
        resumption: Resumption,
        interrupt: Arc<AtomicBool>,
    ) -> Result<Self> {
        let runs = crew.engine.runs();
        let is_same = |it: &RunRecord| {
            it.state == RunState::Open && parse::<Request>(&it.request).is_ok_and(|it| it == request)
        };
        let earlier = match resumption {
            Resumption::Automatic => runs.of(program)?.into_iter().find(is_same),
            Resumption::Never => None,
            Resumption::Named(id) => Some(runs.find(id)?),
        };
        let open = |id: &BinaryId| crew.engine.open(id.0.as_ref(), &OpenOptions::default());
        let opened = open(program)?;
        let stored = earlier.as_ref().map(|it| resumable(it, program, &request)).transpose()?;
        let caps = caps(&crew, earlier.as_ref())?;
        let request = stored.unwrap_or(request);
        let id =
            earlier.as_ref().map_or_else(|| runs.start(program, &json(&request)), |it| Ok(it.id.clone()))?;
        let lock = runs.lock(&id)?;
        runs.decide(&id, CAPS, &json(&caps))?;
        runs.decide(&id, CONFIGURED_CAPS, &json(&crew.config.configured_caps()))?;
        runs.decide(&id, STOP, "false")?;
        runs.decide(&id, DELAY, "null")?;
        let meter = Meter::new(caps, interrupt.clone());
        let listening = listen(crew.engine.clone(), id.clone(), interrupt, meter.requests.clone());

        let others = if let Request::Ask { others, .. } = &request { &others[..] } else { &[] };
        let shared = Workspace::new(opened, others.iter().map(open).collect::<Result<_>>()?);
        let mut calls = (HashMap::new(), 0);
        runs.each_step(&id, |agent, step| {
            let step = parse(step)?;
            meter.count(&step);
            if let Step::Called { outcome, .. } = &step
                && let Some(call) = outcome.data["call"].as_str()
            {
                calls.0.insert(call.to_owned(), agent.to_owned());
                calls.1 = call.trim_start_matches('c').parse().unwrap_or(0).max(calls.1);
            }
            Ok(())
        })?;
        let (debating, progress) = Default::default();
        Ok(Self {
            id,
            request,
            is_resumed: earlier.is_some(),
            crew,
            shared,
            meter,
            calls: calls.into(),
            debating,
            progress,
            start: Instant::now(),
            _lock: lock,
            _listening: listening,
        })
    }

    pub(crate) fn runs(&self) -> Runs<'_> {
        self.crew.engine.runs()
    }

    pub(crate) fn author(&self, agent: &str) -> Author {
        Author { name: format!("{AGENT}{agent}"), run: Some(self.id.clone()) }
    }

    /// The name of an author, if it is an agent of this run.
    pub(crate) fn agent_of<'a>(&self, author: &'a Author) -> Option<&'a str> {
        author.name.strip_prefix(AGENT).filter(|_| author.run.as_ref() == Some(&self.id))
    }

    pub(crate) fn steps(&self, agent: &str) -> agent::Result<Vec<Step>> {
        self.runs().steps(&self.id, agent).and_then(|all| all.iter().map(|it| parse(it)).collect()).or_halt()
    }

    /// An agent's name is unique in the run, and the same when that is resumed.
    pub(crate) fn conversation<'r>(
        &'r self,
        agent: &str,
        model: &'r Model,
        system: String,
        turns: usize,
    ) -> agent::Result<Conversation<'r, Record<'r>>> {
        let earlier = if self.is_resumed { self.steps(agent)? } else { Vec::new() };
        Ok(Conversation::new(
            Brief { model, meter: &self.meter, system, turns },
            Record { run: self, agent: agent.into(), earlier: earlier.into_iter() },
        ))
    }

    pub(crate) fn decision<T: DeserializeOwned>(&self, name: &str) -> agent::Result<Option<T>> {
        self.runs().decision(&self.id, name).and_then(|it| it.as_deref().map(parse).transpose()).or_halt()
    }

    pub(crate) fn decisions<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        decisions(self.runs(), &self.id, prefix)
    }

    pub(crate) fn record(&self, name: &str, value: &impl Serialize) -> agent::Result<()> {
        self.runs().decide(&self.id, name, &json(value)).or_halt()
    }

    /// Does `work` unless an earlier attempt has.
    pub(crate) fn once<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        work: impl FnOnce() -> agent::Result<T>,
    ) -> agent::Result<T> {
        self.decision(name)?
            .map_or_else(|| work().and_then(|value| self.record(name, &value).map(|()| value)), Ok)
    }

    pub(crate) fn remark(&self, text: String) {
        let remarks = &mut self.progress.lock().remarks;
        remarks.extend((remarks.len() < MAX_REMARKS).then_some(text));
    }

    pub fn look(&self) -> Progress {
        let mut progress = self.progress.lock();
        Progress { usage: self.meter.usage(), remarks: std::mem::take(&mut progress.remarks), ..*progress }
    }

    /// Stores how it ended.
    pub(crate) fn close(&self, error: Option<Error>) -> Result<Summary> {
        let changes = self
            .shared
            .changes_after(ChangeId(0))?
            .into_iter()
            .filter(|it| self.agent_of(&it.author).is_some());
        let state = if error.is_some() { RunState::Open } else { RunState::Finished };
        let summary = Summary {
            run: self.id.clone(),
            error,
            edit_count: changes.map(|it| it.edits.len()).sum(),
            debates: self.decisions(crate::debate::RECORDS)?,
            usage: self.meter.usage(),
            profile: self.meter.profile(),
            seconds: self.start.elapsed().as_secs_f64(),
        };
        self.runs().set_state(&self.id, state, Some(&json(&summary))).map(|()| summary)
    }

    /// For a failure that is on record, and that resuming would only replay.
    pub(crate) fn close_for_good(&self, error: Error) -> Result<Summary> {
        let summary = self.close(Some(error))?;
        self.runs().set_state(&self.id, RunState::Finished, None).map(|()| summary)
    }

    pub(crate) fn explain(&self, halt: Halt) -> Error {
        let (code, message, remedy) =
            match if self.meter.is_interrupted() { Halt::Interrupted } else { self.meter.halt(halt) } {
                Halt::Budget(cap) => (ErrorCode::BudgetSpent, cap, ", with a higher cap"),
                Halt::Interrupted => (ErrorCode::Interrupted, "interrupted".into(), ""),
                Halt::Model(why) => (ErrorCode::ModelFailed, why, ""),
                Halt::Host(why) => (ErrorCode::Storage, why, ""),
            };
        Error::new(code, message).hint(format!(
            "nothing is lost: to go on, run the command again or give --resume {}{remedy}",
            self.id
        ))
    }
}

pub fn is_stopping(runs: Runs, id: &str) -> bool {
    runs.decision(id, STOP).is_ok_and(|it| it.is_some_and(|it| it != "false"))
}

/// Passes between the run and the store what other processes ask of it, and what they should know.
fn listen(
    engine: engine::Engine,
    id: String,
    interrupt: Arc<AtomicBool>,
    requests: Arc<Requests>,
) -> mpsc::Sender<()> {
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || {
        let (runs, mut told) = (engine.runs(), None);
        while ended.recv_timeout(STOP_POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
            if is_stopping(runs, &id) {
                interrupt.store(true, Relaxed);
                if runs.decision(&id, STOP).is_ok_and(|it| it.as_deref() == Some(AT_ONCE)) {
                    requests.abandon();
                }
            }
            let delay = requests.delay();
            if delay != told && runs.decide(&id, DELAY, &json(&delay)).is_ok() {
                told = delay;
            }
        }
    });
    sender
}

/// The stored request, if the run can go on under this command.
fn resumable(earlier: &RunRecord, program: &BinaryId, wanted: &Request) -> Result<Request> {
    let stored = parse(&earlier.request)?;
    let problem = match earlier.state {
        RunState::Undone => "has been undone",
        _ if earlier.program != *program => "is about another program",
        _ if std::mem::discriminant(&stored) != std::mem::discriminant(wanted) => {
            "belongs to the other of `ask` and `document`"
        }
        _ => return Ok(stored),
    };
    Err(Error::new(ErrorCode::Conflict, format!("{} {problem}", earlier.id)))
}

/// A run keeps each cap that it had, unless this command names another or the configuration's has changed.
fn caps(crew: &Crew, earlier: Option<&RunRecord>) -> Result<Caps> {
    let mut caps = crew.config.caps();
    if let Some(earlier) = earlier {
        let stored =
            |name| crew.engine.runs().decision(&earlier.id, name)?.as_deref().map(parse::<Caps>).transpose();
        let configured = crew.config.configured_caps();
        let kept = stored(CAPS)?.unwrap_or_default();
        let changed = stored(CONFIGURED_CAPS)?.map(|then| configured.changed_since(then)).unwrap_or_default();
        caps = crew.config.asked_caps.or(changed).or(kept).or(configured);
    }
    match crew.unpriced().filter(|_| caps.cost_usd.is_some()) {
        Some(name) => Err(Error::invalid(format!("{name} has no price, so a cap on cost cannot hold")).hint(
            format!("give it a `price` under [models.\"{name}\"] in config.toml, or use --max-tokens"),
        )),
        None => Ok(caps),
    }
}

pub struct Record<'r> {
    run: &'r Run,
    agent: String,
    earlier: std::vec::IntoIter<Step>,
}

impl Tape for Record<'_> {
    fn replay(&mut self) -> Option<Step> {
        self.earlier.next()
    }

    fn record(&mut self, step: &Step) -> agent::Result<()> {
        self.run.runs().add_step(&self.run.id, &self.agent, &json(step)).or_halt()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        let items = Vec::from_iter(self.debates.iter().flat_map(|it| &it.items));
        items.iter().take(SHOWN).try_for_each(|item| writeln!(f, "debated: {item}"))?;
        if items.len() > SHOWN {
            writeln!(f, "and {} more, which `reswarm runs --json` lists", items.len() - SHOWN)?;
        }
        let state = if self.error.is_some() { "stopped" } else { "finished" };
        writeln!(
            f,
            "{} {state} after {:.1} s, with {}",
            self.run,
            self.seconds,
            count(self.edit_count, "edit")
        )?;
        self.usage.fmt(f)
    }
}
