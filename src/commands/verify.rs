//! `reswarm verify`: replays a report's citations.

use std::path::PathBuf;
use std::process::ExitCode;

use program::{Error, Result};
use triage::Materials;

use super::rule_files::{RuleFiles, YaraFiles};
use super::{Session, SideFiles, read_input};
use crate::{config, output};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  reswarm analyze /bin/ls -o report && reswarm verify report/report.json /bin/ls"
)]
pub struct Arguments {
    /// The report.json or answer.json to check
    report: PathBuf,
    #[command(flatten)]
    given: Given,
}

#[derive(clap::Args)]
pub struct Given {
    /// The file that it is about
    file: PathBuf,
    #[command(flatten)]
    side_files: SideFiles,
    #[command(flatten)]
    yara: YaraFiles,
    #[command(flatten)]
    rules: RuleFiles,
    /// Run the report's Python scripts that unpack a file, confined and with no network
    #[arg(long)]
    allow_python: bool,
}

impl Given {
    pub fn materials(&self) -> Result<Materials> {
        Ok(Materials {
            sample: self.file.clone(),
            companions: self.side_files.companions(),
            yara: self.yara.read()?,
            rules: self.rules.read()?,
            allow_python: self.allow_python,
        })
    }
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let report = serde_json::from_str(&read_input(&arguments.report)?).map_err(|error| {
        Error::invalid(format!("it is not a report: {error}")).about(arguments.report.display())
    })?;
    let (settings, materials) = (config::settings(&session.limits)?, arguments.given.materials()?);
    let verification = output::while_waiting("replaying".into(), || {
        triage::verify(&session.registry, &settings, &report, &materials)
    })?;
    session.printer.result(&verification);
    Ok(if verification.verified { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
