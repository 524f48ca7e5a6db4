//! `reswarm worker` and `reswarm analyze --fleet`. Every build has their flags, so that one without the feature can say
//! what it lacks.

#[cfg(feature = "fleet")]
mod order;
#[cfg(feature = "fleet")]
mod submit;
#[cfg(feature = "fleet")]
mod work;

use std::num::NonZero;

#[cfg(not(feature = "fleet"))]
pub use self::absent::{submit, work};
#[cfg(feature = "fleet")]
pub use self::{submit::submit, work::work};
use crate::agent_flags::AgentFlags;

#[derive(clap::Args)]
#[command(next_help_heading = "Many machines")]
pub struct SubmitFlags {
    /// Have workers do it, through the Temporal service at this address
    #[arg(long, value_name = "ADDRESS", requires = "artifacts")]
    #[arg(conflicts_with_all = ["debug_file", "signatures", "root"])]
    pub fleet: Option<String>,
    /// Where samples and reports are exchanged: a shared folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL", requires = "fleet")]
    artifacts: Option<String>,
    /// Submit, and do not wait. The same command without this collects the reports
    #[arg(long, requires = "fleet")]
    detach: bool,
    /// Cancel what the same command has submitted
    #[arg(long, requires = "fleet", conflicts_with_all = ["detach", "fresh"])]
    cancel: bool,
    /// How often a sample is tried before it counts as failed
    #[arg(long, value_name = "N", default_value = "3", requires = "fleet")]
    attempts: NonZero<u16>,
    /// When a silent worker is taken for dead
    #[arg(long, value_name = "SECONDS", default_value = "30", requires = "fleet")]
    heartbeat_timeout: NonZero<u16>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  reswarm worker --fleet temporal.example.org:7233 --artifacts s3://triage/reswarm --jobs 4

The namespace, TLS and the API key come from Temporal's own variables, such as TEMPORAL_API_KEY.
Caps hold for each sample. Ctrl-C lets the samples under way end, and a second one abandons them.")]
pub struct WorkerArguments {
    /// The Temporal service, as HOST:PORT
    #[arg(long, env = "RESWARM_FLEET", value_name = "ADDRESS")]
    fleet: String,
    /// Where samples and reports are exchanged: a shared folder, or s3://BUCKET/PREFIX
    #[arg(long, env = "RESWARM_ARTIFACTS", value_name = "URL")]
    artifacts: String,
    /// How many calls to models this worker has under way at once [default: --agents]
    #[arg(long, env = "RESWARM_MAX_MODEL_CALLS", value_name = "N")]
    max_model_calls: Option<NonZero<u16>>,
    #[command(flatten)]
    agents: AgentFlags,
}

#[cfg(not(feature = "fleet"))]
mod absent {
    use std::process::ExitCode;

    use program::{Error, ErrorCode, Result};

    use crate::commands::{Session, analyze};

    fn absent() -> Result<ExitCode> {
        Err(Error::new(ErrorCode::NotSupported, "this reswarm was built without the feature `fleet`")
            .hint("use the release archive, or build with `--features fleet`"))
    }

    pub fn submit(_: &analyze::Batch) -> Result<ExitCode> {
        absent()
    }

    pub fn work(_: Session, _: &super::WorkerArguments) -> Result<ExitCode> {
        absent()
    }
}
