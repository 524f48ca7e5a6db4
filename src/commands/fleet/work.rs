//! `reswarm worker`. Each sample gets an empty store, so its report is the same on any worker, and nothing piles up.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use engine::{Engine, Folders, Scratch, Settings, Watch, Yara};
use fleet::{Fleet, Task};
use program::{Error, ErrorCode, Result};
use tools::Registry;
use triage::{Analyzer, Models, Report, Rules};

use super::WorkerArguments;
use super::order::{self, Order};
use crate::commands::{Session, analyze};
use crate::{config, output, signals};

struct Worker {
    registry: Registry,
    settings: Settings,
    config: swarm::Config,
    lanes: Arc<agent::Lanes>,
    /// The last order, by its hash. Compiling its rules can take longer than a sample does.
    prepared: Mutex<Option<(String, Arc<Prepared>)>>,
}

struct Prepared {
    order: Order,
    rules: Rules,
    yara: Option<Arc<Yara>>,
}

struct Attempt {
    worker: Arc<Worker>,
    watch: Arc<Watch>,
    interrupt: Arc<AtomicBool>,
}

pub fn work(session: Session, arguments: &WorkerArguments) -> Result<ExitCode> {
    let (settings, config) = (config::settings(&session.limits)?, arguments.agents.config()?);
    let scratch = Scratch::new_in(&settings.folders.cache.join("fleet"))
        .map_err(|error| Error::new(ErrorCode::Storage, format!("cannot make a scratch folder: {error}")))?;
    // A worker that is set up wrongly must stop here, before it fails every sample.
    Models::new(
        &Engine::new(Settings { folders: Folders::under(scratch.path()), ..settings.clone() })?,
        &config,
    )?;
    let (fleet, jobs) =
        (Fleet::connect(&arguments.fleet, &arguments.artifacts, engine::VERSION)?, settings.jobs);
    let must_stop = Arc::default();
    signals::stop_with(&must_stop);
    let models = order::models(&config).unwrap_or("no model".into());
    output::remark(&format!("Working on {}, {jobs} at a time, with {models}", fleet.queue));

    let lanes =
        agent::Lanes::new(arguments.max_model_calls.map_or(config.limits.agents, Into::into).get()).into();
    let worker =
        Arc::new(Worker { registry: session.registry, settings, config, lanes, prepared: Mutex::default() });
    let begin = move || -> Arc<dyn fleet::Attempt> {
        Arc::new(Attempt { worker: worker.clone(), watch: Arc::default(), interrupt: Arc::default() })
    };
    fleet.serve(jobs, scratch.path(), Box::new(begin), || must_stop.load(Relaxed)).map(|()| ExitCode::SUCCESS)
}

impl Worker {
    fn prepare(&self, task: &Task, engine: &Engine) -> Result<Arc<Prepared>> {
        let mut last = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, prepared)) = last.as_ref().filter(|it| it.0 == task.job.options) {
            return Ok(prepared.clone());
        }
        let order: Order = serde_json::from_slice(&task.options)
            .map_err(|error| Error::invalid(format!("the job's options cannot be read: {error}")))?;
        if order.build != triage::build() {
            let message =
                format!("it is for the build {}, and its worker is {}", order.build, triage::build());
            return Err(Error::invalid(message).hint("give the workers and `analyze` the same reswarm"));
        }
        let (wanted, own) = (order.models.as_ref(), order::models(&self.config));
        if let Some(wanted) = wanted.filter(|it| Some(*it) != own.as_ref()) {
            let message = format!(
                "it is to be read by {wanted}, and its worker has {}",
                own.unwrap_or("no model".into())
            );
            return Err(Error::invalid(message).hint("give the workers and `analyze` the same --model"));
        }
        let (rules, yara) = (Rules::load(&order.rules)?, analyze::compile_yara(engine, &order.yara)?);
        Ok(last.insert((task.job.options.clone(), Arc::new(Prepared { order, rules, yara }))).1.clone())
    }
}

impl Attempt {
    /// The inner error would be the same on every worker.
    fn analyze(&self, task: &Task) -> Result<Result<Report>> {
        let worker = &self.worker;
        let engine =
            Engine::new(Settings { folders: Folders::under(&task.scratch), ..worker.settings.clone() })?;
        let prepared = worker.prepare(task, &engine)?;
        let Prepared { order, rules, yara } = &*prepared;
        let models =
            order.models.as_ref().map(|_| Models::new(&engine, &worker.config)).transpose()?.flatten();
        let models = models.map(|it| it.within(worker.lanes.clone(), self.interrupt.clone()));
        let analyzer = Analyzer::new(&engine, &worker.registry, rules, yara.clone(), models.as_ref());

        let (path, name) = (&task.sample, order::alias(&task.job.sample));
        let open = || engine.open(path, &order.open);
        let report = analyze::examine(&analyzer, (path, Some(name)), open, order.open.arch.is_some())
            .and_then(|(mut report, program)| {
                if order.source {
                    analyze::attach_source(&engine, &mut report, program)?;
                }
                Ok(report)
            });
        // The submitter puts its own path in front.
        let unplaced = |error: Error| Error {
            message: error.message.replace(&format!("{}: ", path.display()), ""),
            ..error
        };
        match report.map_err(unplaced) {
            Err(error) if error.code != ErrorCode::UnsupportedFile => Err(error),
            report => Ok(report),
        }
    }
}

impl fleet::Attempt for Attempt {
    fn run(&self, task: &Task) -> Result<Vec<u8>> {
        let (start, sample) = (Instant::now(), &task.job.sample);
        output::remark(&format!("{sample} started, attempt {}", task.attempt));
        let result = Watch::over(Some(self.watch.clone()), || self.analyze(task));
        let outcome = match &result {
            _ if self.interrupt.load(Relaxed) => "cancelled".into(),
            Ok(Ok(_)) => "done".into(),
            Ok(Err(error)) | Err(error) => format!("failed ({})", error.message),
        };
        output::remark(&format!("{sample} {outcome} after {:.1?}", start.elapsed()));
        result.map(|it| order::write(&it))
    }

    fn cancel(&self) {
        self.interrupt.store(true, Relaxed);
        self.watch.cancel();
    }
}
