//! Triage as tools: making a report, the one that is kept, and a report's other forms.

use std::fmt;
use std::path::Path;

use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swarm::Config;
use tools::{Binary, Context, Download, Effect, Registry, Tool};

use crate::{Analyzer, Models, Report, Rules, draft, render, review};

/// `config` is called when a model is needed, so that a mistake in it hinders no other tool.
pub fn tools(config: impl Fn() -> Result<Config> + Send + Sync + 'static) -> Vec<Tool> {
    let triages = "Triage a program, an archive or any other file, without running it or asking a model. Unpacks it, and reports a \
        verdict, behaviour and indicators, each with the call that shows it.";
    let asks = "Triage a file with the configured model too, at its cost. It can take minutes, and the report is kept.";
    let keeps = "Return the last report on a file that a model has added to, by triage_with_model or `reswarm analyze`.";
    let renders = "Return a report in another form, in Base64 in the JSON result.";
    let with_model = move |context: &Context, input: Binary| {
        let unconfigured = || Error::invalid("no model is configured").hint("start reswarm with --model");
        let models = Models::new(context.engine, &config()?.for_server())?.ok_or_else(unconfigured)?;
        let report = analyze(context, &input, Some(&models))?;
        match models.failure() {
            Some(error) if report.usage.turns == 0 => Err(error),
            _ => keep(context.engine, &report).map(|()| report),
        }
    };
    vec![
        Tool::new("triage", Effect::Read, |context: &Context, input| analyze(context, &input, None), triages),
        Tool::new("triage_with_model", Effect::Delegate, with_model, asks),
        Tool::new("kept_report", Effect::Read, kept, keeps),
        Tool::new("download_report", Effect::Read, download, renders),
    ]
}

fn analyze(context: &Context, input: &Binary, models: Option<&Models>) -> Result<Report> {
    context.check_unconfined("start a triage")?;
    let file = context.file(&input.binary)?;
    let program = match context.program(&input.binary) {
        Err(error) if error.code == ErrorCode::UnsupportedFile => None,
        opened => Some(opened?),
    };
    Analyzer::new(context.engine, &Registry::standard(), &Rules::load(&[])?, None, models)
        .analyze(file, program)
}

/// A report that a model has added to cannot be made again for nothing, so the store keeps the last one on each file.
pub fn keep(engine: &engine::Engine, report: &Report) -> Result<()> {
    if report.usage.turns == 0 || engine.settings().read_only {
        return Ok(());
    }
    engine.keep_report(&report.sample.sha256, &json(report))
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports hold only what JSON can") + "\n"
}

#[derive(Serialize, JsonSchema)]
struct Kept {
    report: Option<Report>,
}

fn kept(context: &Context, input: Binary) -> Result<Kept> {
    context.check_unconfined("read a report")?;
    let text = context.engine.kept_report(&context.file(&input.binary)?)?;
    Ok(Kept { report: text.as_deref().map(review::read).transpose()? })
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.report {
            Some(report) => report.fmt(f),
            None => f.write_str("no model has reported on it"),
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    Html,
    Markdown,
    Text,
    Json,
    Stix,
    Misp,
    Yara,
    Csv,
}

#[derive(Deserialize, JsonSchema)]
struct Rendering {
    /// Its JSON, as triage returns it.
    report: String,
    /// As for `reswarm analyze`.
    format: Format,
}

fn download(context: &Context, Rendering { report, format }: Rendering) -> Result<Download> {
    context.check_unconfined("download a report")?;
    let report = review::read(&report)?;
    let name = &report.sample.file_name;
    let (ending, text) = match format {
        Format::Html => ("report.html", render::html(&report)),
        Format::Markdown => ("report.md", render::markdown(&report)),
        Format::Text => ("report.txt", render::terminal(&report)),
        Format::Json => ("report.json", json(&report)),
        Format::Stix => ("report.stix.json", json(&render::stix(&report))),
        Format::Misp => ("report.misp.json", json(&render::misp(&report))),
        Format::Yara => {
            ("yar", draft::yara(context.engine, Path::new(&report.sample.sha256), &report)? + "\n")
        }
        Format::Csv => ("summary.csv", render::csv(&[render::Row::new(name, Ok(&report))])),
    };
    Download::new(format!("{}.{ending}", Download::own_name(name)), text.as_bytes())
}
