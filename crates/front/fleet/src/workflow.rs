//! The workflow: one activity, tried a bounded number of times. Its input is stored in Temporal's history.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{ActivityOptions, WorkflowContext, WorkflowResult};

use crate::work::Activities;

const LONGEST_ATTEMPT: Duration = Duration::from_secs(6 * 3600);

/// Both are hashes, in hex.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub sample: String,
    pub options: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Patience {
    pub attempts: u32,
    /// A worker that has been silent for so long is taken for dead.
    pub heartbeat_timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Submission {
    pub job: Job,
    pub patience: Patience,
}

impl Job {
    pub fn workflow_id(&self) -> String {
        format!("triage-{}-{}", self.sample, self.options)
    }
}

#[workflow]
#[derive(Default)]
pub struct Triage;

#[workflow_methods]
impl Triage {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, submission: Submission) -> WorkflowResult<()> {
        let Submission { job, patience } = submission;
        // A sample that kills a worker takes its neighbours with it. Each waits for a time of its own, so that they do
        // not meet again.
        let share = job.sample.get(..2).and_then(|it| u8::from_str_radix(it, 16).ok()).unwrap_or(0);
        let pause = patience.heartbeat_timeout.mul_f64(0.05 + f64::from(share) / 512.0);
        let retries =
            RetryPolicy::builder().initial_interval(pause).maximum_attempts(patience.attempts).build();
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ATTEMPT)
            .heartbeat_timeout(patience.heartbeat_timeout)
            .retry_policy(retries)
            .build();
        Ok(context.execute_activity(Activities::analyze, job, options).await?)
    }
}
