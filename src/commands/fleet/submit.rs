//! `reswarm analyze --fleet`: submits every sample, and then collects the reports in order.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use fleet::{Fleet, Job, Patience};
use program::{Error, ErrorCode, Result};
use triage::Report;

use super::order::{self, Order};
use crate::commands::analyze::{Batch, Sample};
use crate::{config, output};

/// How many samples are sent, or waited for, at once.
const THREADS: usize = 8;

struct Submitter<'s> {
    batch: &'s Batch<'s>,
    fleet: Fleet,
    options: String,
    max_file_bytes: u64,
}

fn order(batch: &Batch) -> Result<Order> {
    let arguments = batch.arguments;
    let config = arguments.agents.config()?;
    let models = order::models(&config).filter(|_| !arguments.no_model);
    if models.is_some() && config.caps() != agent::Caps::default() {
        return Err(Error::invalid("a cap on models cannot hold across machines")
            .hint("give it to the workers instead, where it holds for each sample"));
    }
    // Where the rules lie must not make it another job.
    let unplaced = |files: &[(String, String)]| {
        let name =
            |path: &String| Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned();
        files.iter().map(|(path, text)| (name(path), text.replace('\r', ""))).collect()
    };
    Ok(Order {
        build: triage::build(),
        rules: unplaced(&batch.rules),
        yara: unplaced(&batch.yara),
        open: arguments.loading.options(),
        source: arguments.source,
        models,
    })
}

pub fn submit(batch: &Batch) -> Result<ExitCode> {
    let (flags, order) = (&batch.arguments.fleet, order(batch)?);
    if !flags.detach && !flags.cancel {
        // Whether a report is kept shows only once the fleet's is here.
        batch.check_outputs(|_, _| true)?;
    }
    let [address, artifacts] = [&flags.fleet, &flags.artifacts].map(|it| it.as_deref().unwrap_or_default());
    let fleet = Fleet::connect(address, artifacts, engine::VERSION)?;
    let options =
        fleet.put_options(serde_json::to_vec(&order).expect("an order holds only what JSON can"))?;
    let max_file_bytes = config::settings(&batch.session.limits)?.max_file_bytes;
    let submitter = Submitter { batch, fleet, options, max_file_bytes };

    let refusal = std::sync::OnceLock::new();
    let jobs = output::while_waiting(format!("sending {} files", batch.samples.len()), || {
        swarm::side_by_side(&batch.samples, THREADS, |sample| {
            let job = submitter.job(sample)?;
            match refusal.get().is_none().then(|| submitter.send(&job, sample)).transpose() {
                // That is no fault of the sample's, so the others would fail too.
                Err(error) if error.code != ErrorCode::UnreadableFile => {
                    Err(refusal.get_or_init(|| error).clone())
                }
                sent => sent.map(|it| (job, it == Some(true))),
            }
        })
    });
    refusal.into_inner().map_or(Ok(()), Err)?;
    let pending = jobs.iter().flatten().filter(|it| it.1).count();
    if flags.detach || flags.cancel {
        let failures = Vec::from_iter(jobs.iter().filter_map(|it: &Result<_>| it.as_ref().err()));
        failures.iter().for_each(|error| output::complain(error));
        let (deed, finished) =
            (if flags.cancel { "cancelled" } else { "submitted" }, jobs.len() - failures.len() - pending);
        match batch.session.printer.json {
            true => batch.session.printer.value(&serde_json::json!({ deed: pending, "finished": finished })),
            false => {
                batch.session.printer.plain(&format!("{pending} {deed}, and {finished} already finished"))
            }
        }
        return Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    if pending > 0 {
        output::remark(&format!(
            "Waiting for the workers of {} to do {pending} of {}. Ctrl-C leaves them at work, and the same command comes back.",
            submitter.fleet.queue,
            jobs.len()
        ));
    }
    batch.run(THREADS, |index, sample| jobs[index].clone().and_then(|it| submitter.collect(it, sample)))
}

impl Submitter<'_> {
    fn job(&self, sample: &Sample) -> Result<Job> {
        Ok(Job {
            sample: engine::hashed(&sample.path, self.max_file_bytes)?.2,
            options: self.options.clone(),
        })
    }

    fn start(&self, job: &Job, sample: &Sample) -> Result<()> {
        let flags = &self.batch.arguments.fleet;
        let heartbeat_timeout = Duration::from_secs(flags.heartbeat_timeout.get().into());
        self.fleet.submit(
            job,
            &sample.path,
            Patience { attempts: flags.attempts.get().into(), heartbeat_timeout },
        )
    }

    /// Returns whether it was still to be done.
    fn send(&self, job: &Job, sample: &Sample) -> Result<bool> {
        let (arguments, earlier) = (self.batch.arguments, self.fleet.result(job)?);
        // A report without a fingerprint could come out better another time.
        let is_final = |bytes: &Vec<u8>| {
            order::read(bytes, &job.sample, "")
                .is_ok_and(|it| it.ok().is_none_or(|it| it.fingerprint.is_some()))
        };
        if !arguments.fresh && earlier.as_ref().is_some_and(is_final) {
            return Ok(false);
        }
        if arguments.fleet.cancel {
            return self.fleet.cancel(job).map(|()| true);
        }
        earlier.map(|_| self.fleet.forget(job)).transpose()?;
        self.start(job, sample).map(|()| true)
    }

    fn collect(&self, (job, is_pending): (Job, bool), sample: &Sample) -> Result<Report> {
        let about = |error: Error| error.about(sample.path.display());
        let mut result =
            if is_pending { self.fleet.wait(&job) } else { self.fleet.result(&job) }.map_err(about)?;
        // A development server that restarts may have lost it.
        if result.is_none() {
            result = self.start(&job, sample).and_then(|()| self.fleet.wait(&job)).map_err(about)?;
        }
        let lost = || {
            about(
                Error::not_found("its workflow has left no report")
                    .hint("give the workers and `analyze` the same --artifacts"),
            )
        };
        let name = sample.path.file_name().unwrap_or_default().to_string_lossy();
        let mut report =
            order::read(&result.ok_or_else(lost)?, &job.sample, &name).flatten().map_err(about)?;
        let is_same = |it: &Report| {
            it.fingerprint.is_some()
                && (&it.fingerprint, &*it.sample.file_name) == (&report.fingerprint, &*name)
        };
        match self.batch.earlier(sample).filter(is_same) {
            Some(earlier) => Ok(self.batch.keep(earlier)),
            None => self.batch.save(sample, &mut report).map(|()| report),
        }
    }
}
