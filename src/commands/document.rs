//! `reswarm document`, and `reswarm evaluate`, which scores it.

use std::path::PathBuf;
use std::process::ExitCode;

use engine::{Engine, Folders, Scratch, Settings};
use program::{Error, ErrorCode, OpenOptions, Result};
use swarm::document::{self, Options};
use swarm::{Crew, Request, evaluate};

use super::watch::RunFlags;
use super::{Loading, Session};
use crate::{config, output};

#[derive(clap::Args)]
struct Choice {
    /// Only functions whose name or address has this text. Write /.../ for a regular expression
    #[arg(long)]
    filter: Option<String>,
    /// Only the first so many, in the order of work
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Take callers before their callees
    #[arg(long)]
    top_down: bool,
    /// Include functions that have a name, a prototype and a comment already
    #[arg(long)]
    redo: bool,
}

impl Choice {
    fn options(&self) -> Options {
        Options { filter: self.filter.clone(), limit: self.limit, top_down: self.top_down, redo: self.redo }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm document ./server --dry-run --model anthropic/claude-sonnet-5
  reswarm document ./server --limit 50 --max-cost 5
  reswarm undo ./server --run run-3f9a1c2e07")]
pub struct Document {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// Only show the estimate. No model is contacted
    #[arg(long, conflicts_with = "resume")]
    dry_run: bool,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    loading: Loading,
}

pub fn document(session: &Session, arguments: &Document) -> Result<ExitCode> {
    let (engine, config, options) =
        (session.engine()?, arguments.flags.agents.config()?, arguments.choice.options());
    let crew = (!arguments.dry_run)
        .then(|| document::check(&engine).and_then(|()| Crew::new(&engine, &config, document::ROLES)))
        .transpose()?;
    let view = arguments.loading.open(&engine, &arguments.file)?;
    let estimate = document::estimate(&view, &config, &options)?;
    let Some(crew) = crew else {
        session.printer.result(&estimate);
        return Ok(ExitCode::SUCCESS);
    };
    let watched = arguments.flags.open(crew, view.program().id(), Request::Document(options))?;
    if !watched.run.is_resumed {
        estimate.to_string().lines().for_each(output::remark);
    }
    let documented = watched.watch("functions", document::document)?;
    Ok(watched.report(session, &documented, &documented.summary))
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  reswarm evaluate ./server-with-symbols --limit 100 --model anthropic/claude-sonnet-5

It works in a store of its own, which it deletes unless --keep names a folder for it.")]
pub struct Evaluate {
    /// A program that has its symbols
    file: PathBuf,
    /// The same program without them [default: made with llvm-strip or strip]
    #[arg(long, value_name = "FILE")]
    stripped: Option<PathBuf>,
    /// Keep the store in this folder, so that the run can be resumed, and read with RESWARM_HOME set to it
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn evaluate(session: &Session, arguments: &Evaluate) -> Result<ExitCode> {
    let settings = Settings { read_only: false, ..config::settings(&session.limits)? };
    let (own, _home) = Engine::disposable(&settings)?;
    let kept = arguments
        .keep
        .as_deref()
        .map(|it| Engine::new(Settings { folders: Folders::under(it), ..settings }))
        .transpose()?;
    let engine = kept.unwrap_or(own.clone());
    let folder = Scratch::temporary()
        .map_err(|error| Error::new(ErrorCode::Storage, format!("cannot make a scratch folder: {error}")))?;
    let crew = Crew::new(&engine, &arguments.flags.agents.config()?, document::ROLES)?;
    let original = own.open(&arguments.file, &OpenOptions::default())?.view()?;
    let stripped =
        arguments.stripped.clone().map_or_else(|| evaluate::strip(&original, folder.path()), Ok)?;
    let stripped = engine.open(&stripped, &OpenOptions::default())?.view()?;
    let hidden = evaluate::hidden_names(&original, &stripped)?;
    let watched =
        arguments.flags.open(crew, stripped.program().id(), Request::Document(arguments.choice.options()))?;
    let mut evaluation = watched.watch("functions", |run| evaluate::evaluate(run, &original, hidden))?;
    evaluation
        .run
        .summary
        .error
        .iter_mut()
        .filter(|_| arguments.keep.is_none())
        .for_each(|error| error.hint = None);
    Ok(watched.report(session, &evaluation, &evaluation.run.summary))
}
