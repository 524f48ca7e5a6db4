//! `reswarm verify`: replays a report's citations.

use std::path::PathBuf;
use std::process::ExitCode;

use program::{Error, Result};

use super::{Session, SideFiles};
use crate::{config, output};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  reswarm analyze /bin/ls -o report && reswarm verify report/report.json /bin/ls"
)]
pub struct Arguments {
    /// The report.json to check
    report: PathBuf,
    /// The file that it is about
    file: PathBuf,
    #[command(flatten)]
    side_files: SideFiles,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let read = || {
        let bytes = std::fs::read(&arguments.report)
            .map_err(|error| Error::not_found(format!("cannot read it: {error}")))?;
        serde_json::from_str(&program::text::decode(&bytes)?)
            .map_err(|error| Error::invalid(format!("it is not a report: {error}")))
    };
    let report = read().map_err(|error| error.about(arguments.report.display()))?;
    let settings = config::settings(&session.limits)?;
    let replay = || {
        triage::verify(
            &session.registry,
            &settings,
            &report,
            &arguments.file,
            arguments.side_files.companions(),
        )
    };
    let verification = output::while_waiting("replaying".into(), replay)?;
    session.printer.result(&verification);
    Ok(if verification.verified { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
