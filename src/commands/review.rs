//! `reswarm review`: an analyst's changes to a report.

use std::path::PathBuf;
use std::process::ExitCode;

use engine::{NewFile, Subject};
use program::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use triage::review::{self, Addition};
use triage::{Classification, FindingKind, Severity};

use super::Session;
use super::analyze::folder;
use super::verify::Given;
use crate::config;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm review report/report.json reject f3 --reason 'Only its installer does this'
  reswarm review report/report.json verdict malicious --reason 'Seen in incident 41'
  reswarm review report/report.json add sample.exe --claim 'Sleeps for a day' \\
      --tool decompile --arguments '{\"target\": \"main\"}' --quote 'Sleep(86400000)'")]
pub struct Arguments {
    /// The report.json to change. The other formats beside it are written again
    report: PathBuf,
    /// Replace the other formats even if they have been changed, and drop fields of the report that reswarm does not know
    #[arg(long, global = true)]
    force: bool,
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

/// Whether `read` has every field that `written` has. Fields that are empty may be left out.
fn keeps_fields(written: &Value, read: &Value) -> bool {
    match written {
        Value::Object(fields) => fields.iter().all(|(name, value)| keeps_fields(value, &read[name])),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| keeps_fields(item, &read[index])),
        Value::Null | Value::Bool(false) => true,
        _ => !read.is_null(),
    }
}

pub fn run(session: &Session, Arguments { report: path, force, change }: Arguments) -> Result<ExitCode> {
    let path = path.canonicalize().ok().filter(|it| it.is_file()).ok_or_else(|| {
        Error::invalid("a review changes the report, so it must be a file").about(path.display())
    })?;
    let about = |error: Error| error.about(path.display());
    let bytes =
        std::fs::read(&path).map_err(|error| about(Error::not_found(format!("cannot read it: {error}"))))?;
    let text = program::text::decode(&bytes).map_err(about)?;
    let mut report = review::read(&text).map_err(about)?;
    let author = config::user().name;

    // The report may have come from a colleague, so this store need have no record of it. What can be made again
    // from it loses nothing by being replaced.
    let engine = session.engine()?;
    let mut outputs = engine.outputs(Subject::File(&report.sample.sha256)).forced(force);
    if serde_json::from_str(&text).is_ok_and(|written| keeps_fields(&written, &serde_json::json!(report))) {
        outputs = outputs.vouching_for(&bytes);
    }
    let again = Vec::from_iter(folder::renderings_again(path.parent().unwrap_or(&path), &report));
    outputs = again.iter().fold(outputs, |outputs, it| outputs.vouching_for(it));
    // Another version lays its pages out in its own way, so whether they have been changed cannot be told. They are kept.
    let (is_folders, mut files) = (path.file_name().is_some_and(|it| it == folder::REPORT), Vec::new());
    for name in folder::names(false).skip(1).filter(|_| is_folders && report.engine != engine::VERSION) {
        let page = std::fs::read(path.with_file_name(name)).ok();
        if let Some(page) = page.filter(|page| again.iter().all(|it| it.as_bytes() != page)) {
            outputs = outputs.vouching_for(&page);
            files.push(NewFile::new(path.with_file_name(format!("earlier-{name}")), page));
        }
    }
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
    let beside =
        folder::renderings(&report).map(|(name, text)| NewFile::new(path.with_file_name(name), text));
    files.extend(beside.filter(|it| is_folders && it.path.is_file()));
    files.push(NewFile::new(&path, folder::json(&report)));
    outputs.write(&files, &[])?;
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
