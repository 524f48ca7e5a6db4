//! `reswarm ask`: a question for the swarm.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use program::{Error, OpenOptions, Result};
use swarm::{Crew, Request, ask};

use super::watch::RunFlags;
use super::{Loading, Session};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm ask ./server 'How are passwords checked?' --model anthropic/claude-sonnet-5 --max-cost 5
  reswarm ask ./server 'Write that up as a C header.' --continue -o notes
  reswarm verify notes/answer-2.json ./server")]
pub struct Arguments {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// With --resume or --continue, a follow-up question
    #[arg(required_unless_present_any = ["resume", "continues"])]
    question: Option<String>,
    /// Go on with the file's last question, as --resume does
    #[arg(short, long = "continue", conflicts_with_all = ["resume", "fresh"])]
    continues: bool,
    /// After the answer, read follow-up questions from standard input, one a line
    #[arg(short, long)]
    interactive: bool,
    /// The folder for answer.json and the files that you ask for [default: one in the store]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace an answer.json that reswarm did not write for this program, or that has been changed
    #[arg(long)]
    force: bool,
    /// Another program that the agents may read, such as an older version; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["resume", "continues"])]
    with: Vec<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    loading: Loading,
}

pub fn run(session: &Session, mut arguments: Arguments) -> Result<ExitCode> {
    let (engine, question) = (session.engine()?, arguments.question.as_deref().map(str::trim));
    question
        .is_none_or(|it| !it.is_empty())
        .then_some(())
        .ok_or_else(|| Error::invalid("the question is empty"))?;
    let crew = Crew::new(&engine, &arguments.flags.agents.config()?, ask::ROLES)?;
    let program = arguments.loading.open(&engine, &arguments.file)?.program().id().clone();
    if arguments.continues {
        arguments.flags.resume = Some(ask::latest(&engine, &program)?);
    }
    let others =
        arguments.with.iter().map(|file| Ok(engine.open(file, &OpenOptions::default())?.id().clone()));
    let request = Request::Ask {
        question: question.unwrap_or_default().into(),
        others: others.collect::<Result<_>>()?,
    };
    let watched = arguments.flags.open(crew, &program, request)?;
    question
        .filter(|_| arguments.flags.resume.is_some())
        .map(|it| ask::follow_up(&watched.run, it))
        .transpose()?;
    loop {
        let answer = watched
            .watch("specialists", |run| ask::answer(run, arguments.output.as_deref(), arguments.force))?;
        let status = watched.report(session, &answer, &answer.summary);
        match (arguments.interactive && answer.summary.error.is_none()).then(next_question).flatten() {
            Some(question) => ask::follow_up(&watched.run, &question)?,
            None => return Ok(status),
        }
    }
}

fn next_question() -> Option<String> {
    if io::stdin().is_terminal() {
        output::remark("Another question? Ctrl-D ends.");
    }
    io::stdin()
        .lines()
        .map_while(io::Result::ok)
        .map(|it| it.trim_start_matches('\u{feff}').trim().to_owned())
        .find(|it| !it.is_empty())
}
