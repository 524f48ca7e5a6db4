//! `reswarm backup`, `remove` and `prune`.

use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::DecimalBytes;
use program::{Error, ErrorCode, Result};
use serde::Serialize;

use super::Session;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm backup /media/disk/reswarm                     again later, it copies only what is new
  RESWARM_HOME=/media/disk/reswarm reswarm binaries      a backup is a store")]
pub struct Backup {
    /// The folder for the copy
    path: PathBuf,
    /// Replace a store there that is not this one's last backup
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  reswarm export ./server json notes.json && reswarm remove ./server --force

The file itself is left alone. What was recovered from it goes too, unless that has edits.")]
pub struct Remove {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// Remove it with its edits and its runs
    #[arg(long)]
    force: bool,
}

fn print(session: &Session, result: &impl Serialize, text: &str) {
    if session.printer.json {
        session.printer.value(result);
    } else {
        session.printer.plain(&program::text::many_lines(text));
    }
}

pub fn back_up(session: &Session, Backup { path, force }: &Backup) -> Result<ExitCode> {
    let engine = session.engine()?;
    let backup = output::while_waiting("copying the store".into(), || engine.back_up(path, *force))?;
    let text = format!(
        "copied {} programs and {} files to {}",
        backup.program_count,
        backup.file_count,
        path.display()
    );
    print(session, &backup, &text);
    if backup.left_out.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    output::complain(
        &unusable_files(&backup.left_out).about("the backup has every edit, but not every file"),
    );
    Ok(ExitCode::FAILURE)
}

pub fn unusable_files(names: &[String]) -> Error {
    let names = program::text::shorten(&names.join(", "), 600).into_owned();
    Error::new(ErrorCode::Storage, format!("the store's copies of these files are damaged or gone: {names}"))
        .hint("open each by its path again, which mends it")
}

pub fn remove(session: &Session, Remove { file, force }: &Remove) -> Result<ExitCode> {
    let outcome = session.engine()?.remove(file, *force)?;
    print(session, &outcome, &outcome.to_string());
    Ok(ExitCode::SUCCESS)
}

pub fn prune(session: &Session) -> Result<ExitCode> {
    let engine = session.engine()?;
    let pruned = output::while_waiting("pruning".into(), || engine.prune())?;
    print(
        session,
        &pruned,
        &format!("removed {} files, and freed {}", pruned.file_count, DecimalBytes(pruned.freed_bytes)),
    );
    Ok(ExitCode::SUCCESS)
}
