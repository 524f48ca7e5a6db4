//! The worker's side: fetches a sample, has it worked on while Temporal hears heartbeats, and stores the result.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use program::{Error, ErrorCode};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{ApplicationFailure, Runtime, Worker, WorkerOptions};

use crate::artifacts::{Artifacts, options_path};
use crate::workflow::Triage;
use crate::{Fleet, Job, explain, unreachable};

/// Temporal's client sends only as many as the time-out needs.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// A cancellation arrives in the answer to a heartbeat.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
const WORKFLOW_SLOTS: usize = 4;

pub struct Task {
    pub job: Job,
    /// From 1.
    pub attempt: u32,
    pub options: Vec<u8>,
    /// An empty folder but for the sample, which is deleted afterwards.
    pub scratch: PathBuf,
    pub sample: PathBuf,
}

/// One try at one job.
pub trait Attempt: Send + Sync {
    /// What it returns is stored for good. A failure of storage or of a process is tried again, and no other.
    fn run(&self, task: &Task) -> program::Result<Vec<u8>>;

    /// Called from another thread.
    fn cancel(&self);
}

type Begin = Box<dyn Fn() -> Arc<dyn Attempt> + Send + Sync>;

pub struct Activities {
    artifacts: Artifacts,
    scratch: PathBuf,
    begin: Begin,
}

#[activities]
impl Activities {
    #[activity]
    pub async fn analyze(self: Arc<Self>, context: ActivityContext, job: Job) -> Result<(), ActivityError> {
        let attempt = (self.begin)();
        let mut work = std::pin::pin!(self.work(&context, job, attempt.clone()));
        // It waits even for work that is cancelled, so that the next job does not start beside it.
        let outcome = loop {
            if let Ok(outcome) = tokio::time::timeout(HEARTBEAT, &mut work).await {
                break outcome;
            }
            context.record_heartbeat(()).await.ok();
            context.is_cancelled().then(|| attempt.cancel());
        };
        outcome.map_err(|error| match error.code {
            _ if context.is_cancelled() => ActivityError::cancelled(),
            ErrorCode::Storage | ErrorCode::WorkerFailed => {
                ActivityError::application(ApplicationFailure::new(error.to_string()))
            }
            _ => ActivityError::application(ApplicationFailure::non_retryable(error.to_string())),
        })
    }
}

impl Activities {
    async fn work(
        &self,
        context: &ActivityContext,
        job: Job,
        attempt: Arc<dyn Attempt>,
    ) -> program::Result<()> {
        if [&job.sample, &job.options]
            .iter()
            .any(|it| it.is_empty() || !it.bytes().all(|it| it.is_ascii_hexdigit()))
        {
            return Err(Error::invalid("the job is not named by hashes"));
        }
        let (report, path) = (job.report_path(), options_path(&job.options));
        if self.artifacts.has(&report).await? {
            return Ok(());
        }
        let options = self.artifacts.read(&path).await?.ok_or_else(|| self.artifacts.missing(&path))?;
        let scratch = tempfile::tempdir_in(&self.scratch).map_err(|error| {
            Error::new(ErrorCode::Storage, format!("cannot make a scratch folder: {error}"))
        })?;
        let sample = scratch.path().join("sample");
        self.artifacts.download(&job, &sample).await?;
        let task =
            Task { job, attempt: context.info().attempt, options, scratch: scratch.path().into(), sample };
        let result = tokio::task::spawn_blocking(move || (attempt.run(&task), drop(scratch)).0).await;
        let result = result.map_err(|error| Error::new(ErrorCode::WorkerFailed, error.to_string()))??;
        // Work that was called off may have gone on without some of its parts.
        if context.is_cancelled() {
            return Err(Error::new(ErrorCode::Interrupted, "it was cancelled"));
        }
        self.artifacts.write(&report, result).await
    }
}

impl Fleet {
    /// Works on `jobs` samples at once, until `must_stop` says so. Then it finishes those, and takes no more.
    pub fn serve(
        &self,
        jobs: usize,
        scratch: &Path,
        begin: Begin,
        must_stop: impl Fn() -> bool,
    ) -> program::Result<()> {
        let failed = |error: &dyn std::error::Error| unreachable(&self.address, explain(error));
        let slots = FixedSizeSlotSupplier::new;
        let tuner = TunerHolder::builder()
            .workflow_task_slot_supplier(slots(WORKFLOW_SLOTS))
            .activity_task_slot_supplier(slots(jobs))
            .local_activity_task_slot_supplier(slots(1))
            .nexus_task_slot_supplier(slots(1))
            .build();
        self.runtime.block_on(async {
            let options = WorkerOptions::new(&self.queue)
                .register_workflow::<Triage>()
                .map_err(|error| failed(&error))?
                .register_activities(Activities {
                    artifacts: self.artifacts.clone(),
                    scratch: scratch.into(),
                    begin,
                })
                .tuner(tuner)
                // A workflow that is cached would wait for the worker that has it, even a dead one.
                .max_cached_workflows(0)
                .max_heartbeat_throttle_interval(LONGEST_SILENCE)
                .build();
            let runtime = Runtime::from_current_tokio(Default::default()).map_err(|error| failed(&error))?;
            let mut worker =
                Worker::new(&runtime, self.client.clone(), options).map_err(|error| failed(&error))?;
            let stop = worker.shutdown_handle();
            let listen = async {
                while !must_stop() {
                    tokio::time::sleep(HEARTBEAT).await;
                }
                stop();
                std::future::pending().await
            };
            tokio::select! {
                ended = worker.run() => ended.map_err(|error| failed(&error)),
                never = listen => never,
            }
        })
    }
}
