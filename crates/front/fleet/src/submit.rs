//! The submitter's side. It keeps no state, so it can leave and come back.

use std::path::Path;
use std::time::{Duration, Instant};

use program::{Error, ErrorCode, Result};
use sha2::{Digest, Sha256};
use temporalio_client::errors::{WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError};
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{
    UntypedWorkflow, WorkflowCancelOptions, WorkflowGetResultOptions, WorkflowIdConflictPolicy,
    WorkflowStartOptions,
};
use temporalio_common::error::IncomingError;

use crate::artifacts::options_path;
use crate::workflow::{Submission, Triage};
use crate::{Fleet, Job, Patience, explain, unreachable};

/// How long Temporal may be away before the submitter gives up.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Fleet {
    /// Returns their hash, for [`Job::options`].
    pub fn put_options(&self, options: Vec<u8>) -> Result<String> {
        let hash = hex::encode(&Sha256::new_with_prefix(&self.queue).chain_update(&options).finalize()[..8]);
        self.runtime.block_on(self.artifacts.write(&options_path(&hash), options)).map(|()| hash)
    }

    /// What a worker has made of it, if one has finished.
    pub fn result(&self, job: &Job) -> Result<Option<Vec<u8>>> {
        self.runtime.block_on(self.artifacts.read(&job.report_path()))
    }

    pub fn forget(&self, job: &Job) -> Result<()> {
        self.runtime.block_on(self.artifacts.remove(&job.report_path()))
    }

    /// Sends the sample, and starts its workflow unless that is running.
    pub fn submit(&self, job: &Job, sample: &Path, patience: Patience) -> Result<()> {
        self.runtime.block_on(self.artifacts.upload(job, sample))?;
        let start = || {
            let options = WorkflowStartOptions::new(&self.queue, job.workflow_id())
                .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
                .build();
            let submission = Submission { job: job.clone(), patience };
            match self.runtime.block_on(self.client.start_workflow(Triage::run, submission, options)) {
                Ok(_) => Ok(Ok(())),
                Err(WorkflowStartError::Rpc(status)) => Err(status),
                Err(error) => Ok(Err(unreachable(&self.address, explain(&error)))),
            }
        };
        self.insist(start)?
    }

    /// Returns `None` if there is neither a result nor a failure: Temporal has lost the workflow, or the store its result.
    pub fn wait(&self, job: &Job) -> Result<Option<Vec<u8>>> {
        let handle = self.client.get_workflow_handle::<UntypedWorkflow>(job.workflow_id());
        let ended = self.insist(|| {
            match self.runtime.block_on(handle.get_result(WorkflowGetResultOptions::default())) {
                Err(WorkflowGetResultError::Rpc(status)) => Err(status),
                ended => Ok(ended),
            }
        })?;
        // The last attempt may have stored its result, and died before it could say so.
        match (self.result(job)?, ended) {
            (Some(result), _) => Ok(Some(result)),
            (None, Ok(_) | Err(WorkflowGetResultError::NotFound(_))) => Ok(None),
            (None, Err(WorkflowGetResultError::Failed(error))) => Err(failure(&error)),
            (
                None,
                Err(WorkflowGetResultError::Cancelled { .. } | WorkflowGetResultError::Terminated { .. }),
            ) => Err(Error::new(ErrorCode::Interrupted, "its workflow was cancelled")),
            (None, Err(error)) => Err(unreachable(&self.address, explain(&error))),
        }
    }

    /// Does nothing to a workflow that has ended, or that there never was.
    pub fn cancel(&self, job: &Job) -> Result<()> {
        let handle = self.client.get_workflow_handle::<UntypedWorkflow>(job.workflow_id());
        self.insist(|| match self.runtime.block_on(handle.cancel(WorkflowCancelOptions::default())) {
            Err(WorkflowInteractionError::Rpc(status)) => Err(status),
            Ok(()) | Err(WorkflowInteractionError::NotFound(_)) => Ok(Ok(())),
            Err(error) => Ok(Err(unreachable(&self.address, explain(&error)))),
        })?
    }

    /// Tries again while the failure is of the kind that a restart of Temporal gives.
    fn insist<T>(&self, call: impl Fn() -> std::result::Result<T, Status>) -> Result<T> {
        let mut since = None;
        loop {
            let start = Instant::now();
            let status = match call() {
                Ok(value) => return Ok(value),
                Err(status) => status,
            };
            // A call that lasted was being served, so this is a new outage.
            since = since.filter(|_| start.elapsed() < LONGEST_OUTAGE / 4);
            let is_refused = matches!(
                status.code(),
                Code::InvalidArgument
                    | Code::NotFound
                    | Code::PermissionDenied
                    | Code::Unauthenticated
                    | Code::Unimplemented
            );
            if is_refused || since.get_or_insert_with(Instant::now).elapsed() > LONGEST_OUTAGE {
                return Err(unreachable(&self.address, status.message())
                    .hint("the same command goes on where this stopped"));
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}

fn failure(error: &IncomingError) -> Error {
    let mut causes = std::iter::successors(Some(error), |it| it.cause());
    match causes.find(|it| !matches!(it, IncomingError::Activity(_))).unwrap_or(error) {
        IncomingError::Timeout(_) => {
            Error::new(ErrorCode::WorkerFailed, "its worker died or fell silent, on the last attempt too")
                .hint("give the workers more memory; the same command tries it again")
        }
        cause => Error::new(ErrorCode::WorkerFailed, cause.failure().message.clone()),
    }
}
