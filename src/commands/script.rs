//! `reswarm script`: the agents' confined Python, for a person.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use engine::Workspace;
use program::{Error, ErrorCode, OpenOptions, Result};
use swarm::{Python, Script, Stream};
use tools::{Context, Reader};

use super::{Session, context, read_input};

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo 'print(reswarm.decompile(target="main")["code"])' | reswarm script /bin/ls -

The module `reswarm` has each tool as a function, `items(TOOL)` for a whole list, and `SAMPLE`, the
file's path. The script has no network, and no other file than those in its scratch folder."#)]
pub struct Arguments {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// A Python program, or - for standard input
    script: PathBuf,
    /// Its arguments; put -- before any that start with a dash
    arguments: Vec<String>,
    /// The folder that it runs in and may write to [default: an empty one, deleted afterwards]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let (code, python, engine) = (read_input(&arguments.script)?, Python::find()?, session.engine()?);
    let unwritable =
        |error| Error::new(ErrorCode::Storage, format!("cannot make the scratch folder: {error}"));
    let temporary = tempfile::tempdir().map_err(unwritable)?;
    let scratch = arguments.scratch.as_deref().unwrap_or(temporary.path());
    std::fs::create_dir_all(scratch).map_err(unwritable)?;
    let program = engine.open(&arguments.file, &OpenOptions::default())?;
    let context = Context {
        workspace: Some(Workspace::new(program.clone(), Vec::new())),
        ..context(&engine, Reader::Script)
    };
    let call =
        |tool: &str, arguments| Ok(session.registry.find(tool)?.call_on_own(&context, arguments)?.json());
    let script = Script {
        code: &code,
        arguments: &arguments.arguments,
        sample: program.sample(),
        scratch,
        timeout: None,
    };
    let status = python.run(&script, &call, &|stream, line| match stream {
        Stream::Output => pass_on(io::stdout(), line),
        Stream::Errors => pass_on(io::stderr(), line),
    })?;
    Ok(if status == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A script prints text from the sample, which must not drive a terminal. A pipe gets the very bytes.
fn pass_on(mut to: impl Write + IsTerminal, line: &[u8]) {
    let written = match to.is_terminal() {
        true => to.write_all(program::text::many_lines(&String::from_utf8_lossy(line)).as_bytes()),
        false => to.write_all(line),
    };
    if written.and_then(|()| to.flush()).is_err() {
        std::process::exit(1);
    }
}
