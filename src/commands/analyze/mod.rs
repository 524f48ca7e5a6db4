//! `reswarm analyze`: reports on files, printed or written to a folder.

pub mod folder;
mod samples;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use engine::View;
use program::{Error, ErrorCode, Result};
use tools::{Context, Reader};
use triage::render::{self, Row};
use triage::{Analyzer, Limitation, Models, Report, Rules};

use self::samples::Sample;
use super::rule_files::{self, YaraFiles};
use super::{Loading, Session, context, decompile};
use crate::agent_flags::AgentFlags;
use crate::output;

const SUMMARY: &str = "summary.csv";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
    Stix,
    Csv,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm analyze /bin/ls
  reswarm analyze setup.exe -o report --source
  reswarm analyze samples.zip --yara rules/ --model anthropic/claude-sonnet-5
  reswarm analyze inbox/ -o reports")]
pub struct Arguments {
    /// Programs, zip archives, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the report here in every format; for several files, a subfolder each and summary.csv
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// What to print [default: text, which for a folder is one line a file]
    #[arg(long)]
    format: Option<Format>,
    /// Add the decompiled program: as source.c with -o, else after the report
    #[arg(long)]
    source: bool,
    /// More rules of behaviour: a .toml file or a folder; may be repeated
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    #[command(flatten)]
    yara: YaraFiles,
    /// Do not resume: analyse a folder's files again even if DIR has their reports
    #[arg(long)]
    fresh: bool,
    /// Ask no model, even if one is configured
    #[arg(long)]
    no_model: bool,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    agents: AgentFlags,
}

struct Job<'j> {
    session: &'j Session,
    arguments: &'j Arguments,
    analyzer: Analyzer<'j>,
    samples: &'j [Sample],
    format: Format,
}

/// One bad file does not stop the others, but does make the whole run fail.
pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let (engine, samples) =
        (session.engine()?, samples::find(&arguments.files, arguments.output.as_deref())?);
    let rules = Rules::load(&rule_files::read(&arguments.rules, &["toml"])?)?;
    let yara = Some(arguments.yara.read()?)
        .filter(|it| !it.is_empty())
        .map(|it| engine.compile_yara(it).map(Arc::new))
        .transpose()?;
    let models = if arguments.no_model { None } else { Models::new(&engine, &arguments.agents.config()?)? };
    let context = Context { yara, ..context(&engine, Reader::Script) };
    let analyzer =
        Analyzer { registry: &session.registry, context: &context, rules: &rules, models: models.as_ref() };
    let format = arguments.format.unwrap_or(if session.printer.json { Format::Json } else { Format::Text });
    let job = Job { session, arguments, analyzer, samples: &samples, format };
    // Whatever has finished waits here until all before it have been printed.
    let queue = Mutex::new((0, std::collections::BTreeMap::new()));
    let numbered = Vec::from_iter(samples.iter().enumerate());
    let work = |(index, sample): &(usize, &Sample)| {
        let report = job.analyze(sample);
        let row = Row::new(&sample.path.to_string_lossy(), report.as_ref());
        let (next, waiting) = &mut *queue.lock().expect("no thread panics while printing");
        waiting.insert(*index, report);
        while let Some(report) = waiting.remove(next) {
            job.print(&samples[*next], report);
            *next += 1;
        }
        row
    };
    let rows = swarm::side_by_side(&numbered, engine.settings().jobs, work);
    if format == Format::Csv {
        session.printer.plain(render::csv(&rows).trim_end());
    }
    let failed = rows.iter().filter(|it| it.verdict == "error").count();
    match &arguments.output {
        Some(folder) if job.is_batch() => {
            folder::write_file(&folder.join(SUMMARY), render::csv(&rows), &samples)?;
            output::remark(&format!(
                "Wrote {} reports and {SUMMARY} to {}",
                rows.len() - failed,
                folder.display()
            ));
        }
        Some(folder) if failed == 0 => {
            output::remark(&format!(
                "Wrote {} to {}",
                folder::OUTPUTS[..4 + usize::from(arguments.source)].join(", "),
                folder.display()
            ));
        }
        _ => {}
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn is_zip(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut it| it.read_exact(&mut magic)).is_ok()
        && [b"PK\x03\x04", b"PK\x05\x06"].contains(&&magic)
}

impl Job<'_> {
    fn is_batch(&self) -> bool {
        self.samples.len() > 1 || self.samples.iter().any(|it| it.is_found)
    }

    fn analyze(&self, sample: &Sample) -> Result<Report> {
        let (engine, arguments) = (self.analyzer.context.engine, self.arguments);
        let folder = arguments
            .output
            .as_ref()
            .map(|it| if self.is_batch() { it.join(&sample.name) } else { it.clone() });
        let earlier = folder
            .as_deref()
            .filter(|_| sample.is_found && !arguments.fresh)
            .and_then(|it| folder::finished(it, arguments.source));
        let is_current = |it: &Report| {
            it.fingerprint == Some(self.analyzer.fingerprint())
                && engine.file(&sample.path).is_ok_and(|file| file.sha256 == it.sample.sha256)
        };
        if let Some(report) = earlier.filter(is_current) {
            return Ok(report);
        }
        let view = match () {
            // Intake opens it if it is a package.
            () if is_zip(&sample.path) && arguments.loading.arch.is_none() => {
                arguments.source.then(|| arguments.loading.open_quietly(engine, &sample.path).ok()).flatten()
            }
            () if self.is_batch() => Some(arguments.loading.open_quietly(engine, &sample.path)?),
            () => Some(arguments.loading.open(engine, &sample.path)?),
        };
        let mut file = view
            .as_ref()
            .map_or_else(|| engine.file(&sample.path), |it| Ok(engine::File::of(it.program())))?;
        file.name = sample
            .path
            .file_name()
            .filter(|_| sample.path.exists())
            .map_or(file.name, |it| it.to_string_lossy().into_owned());
        let (analyze, program) =
            (|| self.analyzer.analyze(file, view.clone()), view.as_ref().filter(|_| arguments.source));
        let mut report = if self.is_batch() {
            analyze()
        } else {
            output::while_waiting(format!("examining {}", sample.path.display()), analyze)
        }?;
        match (folder, program) {
            (Some(folder), _) => folder::write(&folder, &mut report, program, self.samples)?,
            (None, Some(view)) => {
                let mut source = Vec::new();
                write_source(view, &mut source, &mut report)
                    .map_err(|error| Error::new(ErrorCode::Storage, error.to_string()))?;
                report.source = Some(String::from_utf8_lossy(&source).into_owned());
            }
            (None, None) => {}
        }
        Ok(report)
    }

    fn print(&self, sample: &Sample, report: Result<Report>) {
        let printer = self.session.printer;
        let report = match report {
            Ok(report) => report,
            Err(error) => {
                printer.failure(&error);
                return;
            }
        };
        match self.format {
            Format::Text if sample.is_found => {
                let row = Row::new(&sample.path.to_string_lossy(), Ok(&report));
                let reason = if report.verdict.classification == triage::Classification::NothingFound {
                    ""
                } else {
                    &row.reason
                };
                printer.plain(format!("{:13}  {}  {reason}", row.verdict, row.file).trim_end());
            }
            Format::Text => {
                printer.text(&render::terminal(&report));
                printer.text(report.source.as_deref().unwrap_or_default());
            }
            Format::Json => printer.value(&report),
            Format::Markdown => printer.plain(&render::markdown(&report)),
            Format::Html => printer.plain(&render::html(&report)),
            Format::Stix => printer.value(&render::stix(&report)),
            Format::Csv => {}
        }
    }
}

fn write_source(view: &View, to: &mut impl Write, report: &mut Report) -> io::Result<()> {
    let failed = decompile::each_function(view, true, |address, result| {
        writeln!(to, "{}", decompile::as_c(address, result))
    })?;
    if failed > 0 {
        report
            .limitations
            .push(Limitation { stage: "source".into(), message: decompile::shortfall(view, failed) });
    }
    to.flush()
}
