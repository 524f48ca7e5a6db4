//! What must never be lost: a copy of each file, how it was opened, the journal of edits, and runs.
//!
//! Any number of processes may use one store at once. A write is on disk before it returns, and the
//! only locks are SQLite's, which the system releases when a process dies.

mod database;
mod journal;
mod news;
mod previews;
mod programs;
mod runs;
mod samples;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use program::{Error, ErrorCode, Result};
use rusqlite::Connection;

pub use crate::database::{FORMAT, enable_wal};
pub use crate::journal::{BranchId, Proposal};
pub use crate::news::{Mark, News};
pub use crate::previews::Previews;
pub use crate::programs::Record;
pub use crate::runs::{RunRecord, RunState, Runs};
pub use crate::samples::{Sample, hashed};

pub struct Store {
    folder: PathBuf,
    connection: Mutex<Connection>,
}

impl Store {
    /// Opens the store in `folder`, creating or upgrading it as needed.
    pub fn open(folder: &Path) -> Result<Self> {
        create_private_folder(&folder.join("samples")).map_err(|error| storage(folder, error))?;
        let connection = Mutex::new(database::open(folder)?);
        Ok(Self { folder: folder.to_owned(), connection })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        // A transaction rolls back when a panic drops it, so the connection is still sound.
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn failed(&self, error: impl std::fmt::Display) -> Error {
        storage(&self.folder, error)
    }
}

/// Samples and notes are often confidential, so other users may not read them.
pub fn create_private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

fn storage(folder: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot use the store in {}: {error}", folder.display()))
        .hint("check its permissions and free space, or set RESWARM_HOME to another folder")
}
