//! `reswarm analyze`: reports on files, printed or written to a folder.

mod batch;
pub mod folder;
mod samples;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use engine::{Engine, Program, Yara};
use program::{ErrorCode, Result};
use triage::{Analyzer, Limitation, Models, Report, Rules};

pub use self::batch::Batch;
pub use self::samples::Sample;
use super::rule_files::{RuleFiles, YaraFiles};
use super::{Loading, Session, decompile, fleet};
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
    Misp,
    Yara,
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
    /// Programs, archives or any other files, or folders of them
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
    #[command(flatten)]
    rules: RuleFiles,
    #[command(flatten)]
    yara: YaraFiles,
    /// Replace files in DIR that reswarm did not write for the same sample, or that have been changed
    #[arg(long)]
    force: bool,
    /// Analyse a folder's files again even if DIR or the fleet has reports that are up to date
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
    let (rules, yara) = (arguments.rules.read()?, arguments.yara.read()?);
    let inputs = samples.iter().filter_map(|it| it.path.canonicalize().ok()).collect();
    let batch = Batch { session, arguments, engine: &engine, samples, inputs, rules, yara, kept: 0.into() };
    // A mistake in the rules shows here, even if they are for the workers.
    let (rules, yara) = (Rules::load(&batch.rules)?, compile_yara(&engine, &batch.yara)?);
    if arguments.fleet.fleet.is_some() {
        return fleet::submit(&batch);
    }
    let models = if arguments.no_model { None } else { Models::new(&engine, &arguments.agents.config()?)? };
    let analyzer = Analyzer::new(&engine, &session.registry, &rules, yara, models.as_ref());
    batch.check_outputs(|sample, report| is_current(arguments, &analyzer, sample, report))?;
    let status = batch.run(engine.settings().jobs, |_, sample| analyze(&batch, &analyzer, sample))?;
    let Some(error) = models.as_ref().and_then(Models::failure) else { return Ok(status) };
    output::complain(&error);
    Ok(ExitCode::FAILURE)
}

pub fn compile_yara(engine: &Engine, files: &[(String, String)]) -> Result<Option<Arc<Yara>>> {
    (!files.is_empty()).then(|| engine.compile_yara(files.to_vec()).map(Arc::new)).transpose()
}

/// Whether all that shaped the report is as it was.
fn is_current(arguments: &Arguments, analyzer: &Analyzer, sample: &Sample, report: &Report) -> bool {
    let (engine, path) = (analyzer.engine(), &sample.path);
    // Opening it stores this command's flags, and finds a debug file that has turned up.
    let is_open = arguments.loading.open_quietly(engine, path).is_ok();
    let is_same_file = is_open == report.sample.arch.is_some()
        && sample.file_name().is_some_and(|name| name == report.sample.file_name)
        && engine.sha256_of(path).is_ok_and(|it| it == report.sample.sha256);
    let (true, Some(then), Ok(now)) = (is_same_file, &report.fingerprint, analyzer.fingerprint_now(report))
    else {
        return false;
    };
    *then == now.clone() + &source_mark(engine) || (!arguments.source && *then == now)
}

/// What a report's fingerprint ends in if it was made with its source.
fn source_mark(engine: &Engine) -> String {
    format!("-source-{}s", engine.settings().timeout.as_secs_f64())
}

fn analyze(batch: &Batch, analyzer: &Analyzer, sample: &Sample) -> Result<Report> {
    let (arguments, path) = (batch.arguments, sample.path.as_path());
    if let Some(report) = batch.earlier(sample).filter(|it| is_current(arguments, analyzer, sample, it)) {
        return Ok(batch.keep(report));
    }
    let loading = &arguments.loading;
    let open = || loading.open_quietly(analyzer.engine(), path);
    let work = || examine(analyzer, (path, sample.file_name()), open, loading.arch.is_some());
    let (mut report, program) = if batch.has_many() {
        work()
    } else {
        output::while_waiting(format!("examining {}", path.display()), work)
    }?;
    triage::keep(analyzer.engine(), &report)?;
    if arguments.source {
        attach_source(analyzer.engine(), &mut report, program)?;
    }
    batch.save(sample, &mut report).map(|()| report)
}

/// Also returns the program, if the file is one.
pub fn examine(
    analyzer: &Analyzer,
    (path, name): (&Path, Option<String>),
    open: impl FnOnce() -> Result<Arc<Program>>,
    has_arch: bool,
) -> Result<(Report, Option<Arc<Program>>)> {
    // Whatever keeps a package from opening, it is still an archive.
    let engine = analyzer.engine();
    let is_zip = || engine.file(path).and_then(|it| engine.makeup(&it)).is_ok_and(|it| it.format == "zip");
    let program = match open() {
        Err(error) if !has_arch && (error.code == ErrorCode::UnsupportedFile || is_zip()) => None,
        opened => Some(opened?),
    };
    let mut file = program.as_ref().map_or_else(|| engine.file(path), |it| Ok(engine::File::of(it)))?;
    file.name = name.unwrap_or(file.name);
    Ok((analyzer.analyze(file, program.clone())?, program))
}

pub fn attach_source(engine: &Engine, report: &mut Report, program: Option<Arc<Program>>) -> Result<()> {
    if let Some(fingerprint) = &mut report.fingerprint {
        *fingerprint += &source_mark(engine);
    }
    let Some(program) = program else { return Ok(()) };
    let view = program.unpatched_view()?;
    let mut source = String::new();
    let Ok(failed) = decompile::each_function::<Infallible>(&view, true, |address, result| {
        source += &(decompile::as_c(address, result) + "\n");
        Ok(())
    });
    if failed > 0 {
        report
            .limitations
            .push(Limitation { stage: "source".into(), message: decompile::shortfall(&view, failed) });
    }
    report.source = Some(source);
    Ok(())
}
