//! `reswarm verify`: replays a report's citations.

use std::path::PathBuf;
use std::process::ExitCode;

use program::{Error, Result};

use super::{Session, SideFiles, read_input};
use crate::{config, output};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  reswarm analyze /bin/ls -o report && reswarm verify report/report.json /bin/ls"
)]
pub struct Arguments {
    /// The report.json or answer.json to check
    report: PathBuf,
    /// The file that it is about
    file: PathBuf,
    #[command(flatten)]
    side_files: SideFiles,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let report = serde_json::from_str(&read_input(&arguments.report)?).map_err(|error| {
        Error::invalid(format!("it is not a report: {error}")).about(arguments.report.display())
    })?;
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
