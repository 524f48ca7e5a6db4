//! `reswarm analyze`: reports on files, printed or written to a folder.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use engine::{Engine, View};
use program::{Error, ErrorCode, Result};
use tools::Reader;
use triage::{Limitation, Report, render};

use super::{Loading, Session, context, decompile};
use crate::output;

const OUTPUTS: [&str; 4] = ["report.json", "report.md", "report.html", "source.c"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm analyze /bin/ls
  reswarm analyze setup.exe -o report --source
  reswarm analyze samples/* --json")]
pub struct Arguments {
    /// The files to report on
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write report.json, report.md and report.html here, in a subfolder each for several files
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Add the decompiled program: as source.c with -o, else after the report
    #[arg(long)]
    source: bool,
    #[command(flatten)]
    loading: Loading,
}

/// One bad file does not stop the others, but does make the whole run fail.
pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let engine = session.engine()?;
    let (mut status, mut taken) = (ExitCode::SUCCESS, HashSet::new());
    for file in &arguments.files {
        let folder = match &arguments.output {
            Some(folder) if arguments.files.len() > 1 => Some(folder.join(free_name(file, &mut taken))),
            folder => folder.clone(),
        };
        if let Err(error) = analyze(session, &engine, arguments, file, folder.as_deref()) {
            status = session.printer.failure(&error);
        }
    }
    Ok(status)
}

fn file_name(file: &Path) -> String {
    file.file_name().map_or("file".into(), |name| name.to_string_lossy().into_owned())
}

/// The file's name, with a number if another file in this run has it.
fn free_name(file: &Path, taken: &mut HashSet<String>) -> String {
    let name = file_name(file);
    let mut candidates = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}-{number}")));
    candidates.find(|candidate| taken.insert(candidate.to_lowercase())).unwrap_or_default()
}

fn analyze(
    session: &Session,
    engine: &Engine,
    arguments: &Arguments,
    file: &Path,
    folder: Option<&Path>,
) -> Result<()> {
    let printer = session.printer;
    let view = arguments.loading.open(engine, file)?;
    let name = if file.exists() { file_name(file) } else { view.program().file_name().into() };
    let mut report = triage::analyze(&session.registry, &context(engine, Reader::Script), &view, &name);
    let mut source = Vec::new();
    if let Some(folder) = folder {
        let unwritable =
            |error| Error::new(ErrorCode::Storage, format!("cannot write to {}: {error}", folder.display()));
        write_folder(folder, &arguments.files, arguments.source.then_some(&view), &mut report)
            .map_err(unwritable)?;
    } else if arguments.source {
        write_source(&view, &mut source, &mut report).expect("writing to memory");
    }
    let source = String::from_utf8_lossy(&source);
    if printer.json {
        report.source = (!source.is_empty()).then(|| source.into_owned());
        printer.value(&report);
    } else {
        printer.text(&render::terminal(&report));
        printer.text(&source);
    }
    if let Some(folder) = folder {
        output::remark(&format!(
            "Wrote {} to {}",
            OUTPUTS[..3 + usize::from(arguments.source)].join(", "),
            folder.display()
        ));
    }
    Ok(())
}

fn write_folder(
    folder: &Path,
    inputs: &[PathBuf],
    source: Option<&View>,
    report: &mut Report,
) -> io::Result<()> {
    let [json, markdown, html, c] = OUTPUTS.map(|name| folder.join(name));
    let existing: Vec<_> =
        [&json, &markdown, &html, &c].iter().filter_map(|path| path.canonicalize().ok()).collect();
    if let Some(input) =
        inputs.iter().find(|input| input.canonicalize().is_ok_and(|it| existing.contains(&it)))
    {
        return Err(io::Error::other(format!("that would overwrite the input {}", input.display())));
    }
    fs::create_dir_all(folder)?;
    if let Some(view) = source {
        write_source(view, &mut BufWriter::new(File::create(c)?), report)?;
    }
    fs::write(json, output::pretty(report) + "\n")?;
    fs::write(markdown, render::markdown(report))?;
    fs::write(html, render::html(report))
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
