//! Naming, typing and commenting every function, with one short conversation for each, or for a few small ones.

mod brief;
mod estimate;
mod plan;
mod schedule;
mod task;

use std::fmt;

use engine::{Engine, Workspace};
use parking_lot::{Condvar, Mutex};
use program::text::one_line;
use program::{Address, Author, Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Context, Reader, Registry};

pub use self::estimate::{Estimate, estimate};
use self::plan::Plan;
use self::schedule::Schedule;
use self::task::Finished;
use crate::run::OrHalt;
use crate::{Request, Role, Run, Summary};

pub const ROLES: &[Role] = &[Role::Documenter, Role::Orchestrator];
/// The names of the decisions that hold the functions to do, and how each went.
pub(crate) const PLAN: &str = "functions";
pub(crate) const RECORDS: &str = "function/";
const FAILURES_SHOWN: usize = 10;

/// Which functions, and in which order. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// On their names and addresses.
    pub filter: Option<String>,
    pub limit: Option<usize>,
    pub top_down: bool,
    /// Include those that have a name, a prototype and a comment.
    pub redo: bool,
}

#[derive(Serialize)]
pub struct Documented {
    pub function_count: usize,
    /// How many now have a name, a prototype and a comment.
    pub documented_count: usize,
    /// Those whose agents ended without that.
    incomplete: Vec<Shortfall>,
    /// The whole program's completeness, from 0 to 100.
    score_before: u64,
    score_after: u64,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize, Deserialize)]
struct Shortfall {
    address: Address,
    reason: String,
}

fn score(engine: &Engine, registry: &Registry, workspace: &Workspace) -> Result<u64> {
    let context = Context {
        workspace: Some(workspace.clone()),
        ..Context::new(engine, Author::named(""), Reader::Script)
    };
    Ok(registry.find("score")?.call_on_own(&context, serde_json::json!({}))?.json()["score"]
        .as_u64()
        .unwrap_or(0))
}

/// Refuses to start what could change nothing.
pub fn check(engine: &Engine) -> Result<()> {
    let refusal = || {
        Error::new(ErrorCode::NotAllowed, "`document` would change something, and reswarm is read-only")
            .hint("start it without --read-only")
    };
    if engine.settings().read_only { Err(refusal()) } else { Ok(()) }
}

/// The functions of a run, in their order. It is fixed when the run starts.
pub fn functions(run: &Run) -> Result<Vec<Address>> {
    let Request::Document(options) = &run.request else {
        return Err(Error::invalid(format!("{} documents nothing", run.id)));
    };
    let plan = || plan::choose(&run.shared.view().or_halt()?, options, &run.crew.config.weights).or_halt();
    run.once(PLAN, plan).map_err(|halt| run.explain(halt))
}

pub fn document(run: &Run) -> Result<Documented> {
    let (crew, addresses) = (&run.crew, functions(run)?);
    let score = || score(&crew.engine, &crew.registry, &run.shared);
    let score_before = run.once("score", || score().or_halt()).map_err(|halt| run.explain(halt))?;
    let top_down = matches!(&run.request, Request::Document(options) if options.top_down);
    let (plan, agents) = (
        Plan::new(&run.shared.view()?, addresses, top_down, &crew.config.weights)?,
        crew.config.limits.agents.get(),
    );
    let function_count = plan.addresses.len();
    run.progress.lock().total = function_count;
    let view = run.shared.view()?;
    let batches = run
        .once("batches", || Ok(plan.batches(&view, crew.config.limits.batch.get())))
        .map_err(|halt| run.explain(halt))?;
    let plan = plan.of_batches(&batches);
    if let Err(halt) =
        run.once("briefed", || if brief::is_due(&view, function_count) { brief::write(run) } else { Ok(()) })
    {
        run.meter.halt(halt);
    }

    let (schedule, changed, outcomes) =
        (Mutex::new(Schedule::new(&plan, agents)), Condvar::new(), Mutex::new(Vec::new()));
    let next = || {
        let mut schedule = schedule.lock();
        changed.wait_while(&mut schedule, |it| it.must_wait() && run.meter.check().is_ok());
        run.meter.check().ok().and_then(|()| schedule.take())
    };
    crate::side_by_side(&vec![(); agents.min(plan.addresses.len())], agents, |()| {
        while let Some(index) = next() {
            match work_once(run, &batches[index]) {
                Ok(finished) => {
                    run.progress.lock().done += finished.len();
                    outcomes.lock().extend(finished);
                }
                Err(halt) => drop(run.meter.halt(halt)),
            }
            schedule.lock().finish(index);
            changed.notify_all();
        }
    });

    let mut outcomes = outcomes.into_inner();
    outcomes.sort_by_key(|(address, _)| *address);
    let has_more_to_do = outcomes.len() < function_count || outcomes.iter().any(|(_, it)| it.is_rejected);
    let halt = run.meter.check().err().filter(|_| has_more_to_do);
    let done_count = outcomes.len();
    let incomplete = Vec::from_iter(
        outcomes.into_iter().filter_map(|(address, it)| Some(Shortfall { address, reason: it.shortfall? })),
    );
    let documented_count = done_count - incomplete.len();
    let score_after = score()?;
    let summary = match (halt, incomplete.first()) {
        (Some(halt), _) => run.close(Some(run.explain(halt)))?,
        (None, Some(Shortfall { address, reason }))
            if documented_count == 0 && !run.meter.has_usable_reply() =>
        {
            let error = Error::new(
                ErrorCode::ModelFailed,
                format!("the model took on no function: {address}: {reason}"),
            );
            if has_more_to_do { run.close(Some(error))? } else { run.close_for_good(error)? }
        }
        (None, _) => run.close(None)?,
    };
    Ok(Documented { function_count, documented_count, incomplete, score_before, score_after, summary })
}

/// As [`Run::once`], but a task whose request was rejected is not put on record.
fn work_once(run: &Run, batch: &[Address]) -> agent::Result<Vec<(Address, Finished)>> {
    let (mut all, mut pending) = (Vec::new(), Vec::new());
    for address in batch {
        match run.decision(&format!("{RECORDS}{address}"))? {
            Some(shortfall) => all.push((*address, Finished { shortfall, is_rejected: false })),
            None => pending.push(*address),
        }
    }
    let results = if pending.is_empty() { Vec::new() } else { task::work(run, &pending)? };
    for (address, finished) in pending.into_iter().zip(results) {
        if !finished.is_rejected {
            run.record(&format!("{RECORDS}{address}"), &finished.shortfall)?;
        }
        all.push((address, finished));
    }
    Ok(all)
}

impl fmt::Display for Documented {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "documented {} of {} functions", self.documented_count, self.function_count)?;
        for Shortfall { address, reason } in self.incomplete.iter().take(FAILURES_SHOWN) {
            writeln!(f, "  {address}: {}", one_line(reason))?;
        }
        if self.incomplete.len() > FAILURES_SHOWN {
            writeln!(f, "  and {} more", self.incomplete.len() - FAILURES_SHOWN)?;
        }
        writeln!(f, "completeness: {} -> {} of 100", self.score_before, self.score_after)?;
        self.summary.fmt(f)
    }
}
