//! `reswarm decompile`: one function, or the whole program.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use engine::{Source, View};
use program::{Address, Result};
use serde_json::json;
use tools::Output;

use super::{Loading, Session, object};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm decompile /bin/ls main
  reswarm decompile /bin/ls 0x6400 --timeout 300
  reswarm decompile /bin/ls 0x6400 --around 20
  reswarm decompile app.apk MainActivity.onCreate --decompiler own
  reswarm decompile /bin/ls --all > ls.c")]
pub struct Arguments {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// A name, 0x401000, name+0x10, rva:0x1000, file:0x400 or token:0x06000001
    #[arg(required_unless_present = "all")]
    target: Option<String>,
    /// Only so many lines before and after the target's own
    #[arg(long, value_name = "N", conflicts_with = "all")]
    around: Option<usize>,
    /// Every function, by address; with --json, one result a line
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// For managed code; the default is an installed one, unless names or comments have been given
    #[arg(long, conflicts_with = "all", value_parser = ["own", "ilspycmd", "jadx", "procyon"])]
    decompiler: Option<String>,
    #[command(flatten)]
    loading: Loading,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let (engine, printer) = (session.engine()?, session.printer);
    let view = arguments.loading.open(&engine, &arguments.file)?;
    if let Some(target) = &arguments.target {
        return session.run_tool(
            engine,
            "decompile",
            view.program().id().0.as_ref(),
            object(
                json!({ "target": target, "around": arguments.around, "decompiler": arguments.decompiler }),
            ),
        );
    }
    let Ok(failed) = each_function::<Infallible>(&view, !io::stdout().is_terminal(), |address, result| {
        match result {
            Ok(source) if printer.json => printer.json_line(&tools::describe_source(source)),
            Err(error) if printer.json => printer.json_line(&json!({ "address": address, "error": error })),
            _ => printer.text(&as_c(address, result)),
        }
        Ok(())
    });
    if failed > 0 {
        output::remark(&shortfall(&view, failed));
    }
    Ok(ExitCode::SUCCESS)
}

/// Decompiles everything, and returns how many functions failed.
pub fn each_function<E>(
    view: &View,
    show_progress: bool,
    mut each: impl FnMut(Address, Result<Source>) -> std::result::Result<(), E>,
) -> std::result::Result<usize, E> {
    let bar = if show_progress {
        output::progress_bar(view.facts().functions.len())
    } else {
        indicatif::ProgressBar::hidden()
    };
    let mut failed = 0;
    let outcome = view.decompile_all(
        || bar.inc(1),
        |function, result| {
            failed += usize::from(result.is_err());
            each(function.entry, result)
        },
    );
    bar.finish_and_clear();
    outcome.map(|()| failed)
}

/// A function's part of a C file. One that failed leaves a comment.
pub fn as_c(address: Address, result: Result<Source>) -> String {
    match result {
        Ok(source) => tools::describe_source(source).text() + "\n",
        Err(error) => format!("// {address}\n{}\n", Source::comment(&format!("error: {error}"))),
    }
}

pub fn shortfall(view: &View, failed: usize) -> String {
    format!(
        "{failed} of {} functions could not be decompiled; each says why in its place",
        view.facts().functions.len()
    )
}
