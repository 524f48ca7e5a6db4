//! `reswarm review`: an analyst's changes to a report.

use std::path::PathBuf;
use std::process::ExitCode;

use program::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use triage::review::{self, Addition};
use triage::{Classification, FindingKind, Severity};

use super::analyze::folder;
use super::verify::Given;
use super::{Session, read_input};
use crate::{config, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm review report/report.json reject f3 --reason 'Only its installer does this'
  reswarm review report/report.json verdict malicious --reason 'Seen in incident 41'
  reswarm review report/report.json add sample.exe --claim 'Sleeps for a day' \\
      --tool decompile --arguments '{\"target\": \"main\"}' --quote 'Sleep(86400000)'")]
pub struct Arguments {
    /// The report.json to change. The other formats beside it are written again
    report: PathBuf,
    #[command(subcommand)]
    change: Change,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Add a finding, with a quote that is checked
    Add(Box<Add>),
    /// Take a finding out. The verdict follows the rest
    Reject {
        /// Its id, such as f3
        finding: String,
        /// Why, for the report to say
        #[arg(long)]
        reason: String,
    },
    /// Overrule the verdict
    Verdict {
        /// nothing_found, suspicious, malicious or undetermined
        #[arg(value_parser = variant::<Classification>)]
        classification: Classification,
        /// Why, for the report to say
        #[arg(long)]
        reason: String,
    },
}

#[derive(clap::Args)]
struct Add {
    /// One sentence of fact
    #[arg(long)]
    claim: String,
    /// The tool whose result shows it
    #[arg(long)]
    tool: String,
    /// That tool's arguments, without `binary`
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    arguments: Map<String, Value>,
    /// A passage of that result
    #[arg(long, allow_hyphen_values = true)]
    quote: String,
    /// The part of the quote that the claim is about [default: all of it]
    #[arg(long, allow_hyphen_values = true)]
    value: Option<String>,
    /// behavior, network_ioc, host_ioc or metadata
    #[arg(long, default_value = "behavior", value_parser = variant::<FindingKind>)]
    kind: FindingKind,
    /// info, low, medium or high
    #[arg(long, default_value = "info", value_parser = variant::<Severity>)]
    severity: Severity,
    /// An ATT&CK technique's id; may be repeated
    #[arg(long, value_name = "ID")]
    attack: Vec<String>,
    /// The start of a recovered file's SHA-256, if the finding is about that
    #[arg(long, value_name = "SHA256")]
    artifact: Option<String>,
    #[command(flatten)]
    given: Given,
}

fn variant<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.into())
}

pub fn run(session: &Session, Arguments { report: path, change }: Arguments) -> Result<ExitCode> {
    if path == std::path::Path::new("-") {
        return Err(Error::invalid("a review changes the report, so it must be a file"));
    }
    let (mut report, author) = (
        review::read(&read_input(&path)?).map_err(|error| error.about(path.display()))?,
        config::user().name,
    );
    match change {
        Change::Reject { finding, reason } => review::reject(&mut report, &finding, &author, &reason)?,
        Change::Verdict { classification, reason } => {
            review::overrule(&mut report, classification, &author, &reason)
        }
        Change::Add(add) => {
            let Add { claim, tool, arguments, quote, value, kind, severity, attack, artifact, given } = *add;
            let addition =
                Addition { kind, claim, value, severity, attack, artifact, tool, arguments, quote };
            review::add(
                &mut report,
                addition,
                &author,
                (&session.registry, &config::settings(&session.limits)?, &given.materials()?),
            )?;
        }
    }
    folder::write_file(&path, output::pretty(&report) + "\n", &[])?;
    let beside = folder::renderings(&report).map(|(name, text)| (path.with_file_name(name), text));
    let is_folders = path.file_name().is_some_and(|it| it == folder::OUTPUTS[0]);
    beside
        .into_iter()
        .filter(|it| is_folders && it.0.is_file())
        .try_for_each(|(path, text)| folder::write_file(&path, text, &[]))?;
    match report.reviews.last() {
        Some(last) if !session.printer.json => {
            let line = format!(
                "Recorded for {}: {}. The verdict is: {}.",
                last.author,
                last.subject,
                report.verdict.classification.label()
            );
            session.printer.plain(&program::text::one_line(&line));
        }
        _ => session.printer.value(&report),
    }
    Ok(ExitCode::SUCCESS)
}
