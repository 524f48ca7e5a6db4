//! `reswarm analyze`: reports on files, printed or written to a folder.

mod batch;
pub mod folder;
mod samples;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use engine::{Engine, View, Yara};
use program::{Error, ErrorCode, Result};
use tools::{Context, Reader};
use triage::{Analyzer, Limitation, Models, Report, Rules};

pub use self::batch::Batch;
pub use self::samples::Sample;
use super::rule_files::{self, YaraFiles};
use super::{Loading, Session, context, decompile, fleet};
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
  reswarm analyze inbox/ -o reports
  reswarm analyze inbox/ -o reports --fleet temporal.example.org:7233 --artifacts s3://triage/reswarm")]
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
    pub source: bool,
    /// More rules of behaviour: a .toml file or a folder; may be repeated
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    #[command(flatten)]
    yara: YaraFiles,
    /// Do not resume: analyse a folder's files again even if DIR or the fleet has their reports
    #[arg(long)]
    pub fresh: bool,
    /// Ask no model, even if one is configured
    #[arg(long)]
    pub no_model: bool,
    #[command(flatten)]
    pub fleet: fleet::SubmitFlags,
    #[command(flatten)]
    pub loading: Loading,
    #[command(flatten)]
    pub agents: AgentFlags,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let (engine, samples) =
        (session.engine()?, samples::find(&arguments.files, arguments.output.as_deref())?);
    let (rules, yara) = (rule_files::read(&arguments.rules, &["toml"])?, arguments.yara.read()?);
    let batch = Batch { session, arguments, samples, rules, yara };
    // A mistake in the rules shows here, even if they are for the workers.
    let (rules, yara) = (Rules::load(&batch.rules)?, compile_yara(&engine, &batch.yara)?);
    if arguments.fleet.fleet.is_some() {
        return fleet::submit(&batch);
    }
    let models = if arguments.no_model { None } else { Models::new(&engine, &arguments.agents.config()?)? };
    let context = Context { yara, ..context(&engine, Reader::Script) };
    let analyzer =
        Analyzer { registry: &session.registry, context: &context, rules: &rules, models: models.as_ref() };
    batch.run(engine.settings().jobs, |_, sample| analyze(&batch, &analyzer, sample))
}

pub fn compile_yara(engine: &Engine, files: &[(String, String)]) -> Result<Option<Arc<Yara>>> {
    (!files.is_empty()).then(|| engine.compile_yara(files.to_vec()).map(Arc::new)).transpose()
}

fn analyze(batch: &Batch, analyzer: &Analyzer, sample: &Sample) -> Result<Report> {
    let (engine, arguments, path) = (analyzer.context.engine, batch.arguments, sample.path.as_path());
    let is_current = |it: &Report| {
        it.fingerprint == Some(analyzer.fingerprint())
            && engine.file(path).is_ok_and(|file| file.sha256 == it.sample.sha256)
    };
    if let Some(report) = batch.earlier(sample).filter(is_current) {
        return Ok(report);
    }
    let name = path.file_name().filter(|_| path.exists()).map(|it| it.to_string_lossy().into_owned());
    let (loading, source) = (&arguments.loading, arguments.source);
    let work = || {
        examine(analyzer, (path, name), || loading.open_quietly(engine, path), loading.arch.is_some(), source)
    };
    let (mut report, view) = if batch.has_many() {
        work()
    } else {
        output::while_waiting(format!("examining {}", path.display()), work)
    }?;
    batch.save(sample, &mut report, view.as_ref()).map(|()| report)
}

fn is_zip(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut it| it.read_exact(&mut magic)).is_ok()
        && [b"PK\x03\x04", b"PK\x05\x06"].contains(&&magic)
}

/// Also returns the program, if its source is wanted.
pub fn examine(
    analyzer: &Analyzer,
    (path, name): (&Path, Option<String>),
    open: impl FnOnce() -> Result<View>,
    has_arch: bool,
    wants_source: bool,
) -> Result<(Report, Option<View>)> {
    // Intake opens an archive if it is a package.
    let view =
        if is_zip(path) && !has_arch { wants_source.then(open).and_then(Result::ok) } else { Some(open()?) };
    let mut file = view
        .as_ref()
        .map_or_else(|| analyzer.context.engine.file(path), |it| Ok(engine::File::of(it.program())))?;
    file.name = name.unwrap_or(file.name);
    Ok((analyzer.analyze(file, view.clone())?, view.filter(|_| wants_source)))
}

pub fn attach_source(report: &mut Report, view: Option<&View>) -> Result<()> {
    let (Some(view), mut source) = (view, Vec::new()) else { return Ok(()) };
    write_source(view, &mut source, report)
        .map_err(|error| Error::new(ErrorCode::Storage, error.to_string()))?;
    report.source = Some(String::from_utf8_lossy(&source).into_owned());
    Ok(())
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
