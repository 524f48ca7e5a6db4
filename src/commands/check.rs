//! `reswarm check`: one function, or the whole program.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use program::Result;
use program::checking::Status;
use serde_json::json;
use tools::check::{CAVEAT, Report};

use super::{Loading, Session, object};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm check /bin/ls main
  reswarm check /bin/ls --all")]
pub struct Arguments {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// A name, 0x401000, name+0x10, rva:0x1000 or file:0x400
    #[arg(required_unless_present = "all")]
    target: Option<String>,
    /// Every function, by address; with --json, one result a line
    #[arg(long, conflicts_with = "target")]
    all: bool,
    #[command(flatten)]
    loading: Loading,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let (engine, printer) = (session.engine()?, session.printer);
    let view = arguments.loading.open(&engine, &arguments.file)?;
    if let Some(target) = &arguments.target {
        return session.run_tool(
            engine,
            "check",
            view.program().id().0.as_ref(),
            object(json!({ "target": target })),
        );
    }
    view.require_native("`check`")?;
    let count = view.facts().functions.len();
    let bar = if io::stdout().is_terminal() {
        indicatif::ProgressBar::hidden()
    } else {
        output::progress_bar(count)
    };
    let (mut statuses, mut coverage) = (Vec::new(), 0.0);
    view.check_all(
        |done| bar.inc(done as u64),
        |function, checked| {
            let report = Report::new(&view, function, checked);
            statuses.push(report.status);
            coverage += report.coverage;
            if printer.json { printer.json_line(&report) } else { printer.plain(&report.line()) }
        },
    );
    bar.finish_and_clear();
    let [agree, differ, others] = [Status::Agrees, Status::Differs, Status::NotRun]
        .map(|wanted| statuses.iter().filter(|it| **it == wanted).count());
    let mean = 100.0 * coverage / count.max(1) as f64;
    output::remark(&format!(
        "{agree} agree, {differ} differ and {others} were not run. On average {mean:.0}% of a function's blocks were reached. {CAVEAT}"
    ));
    Ok(ExitCode::SUCCESS)
}
