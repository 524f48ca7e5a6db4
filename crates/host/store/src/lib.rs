//! What must never be lost: a copy of each file, how it was opened, the journal of edits, and runs.
//!
//! Any number of processes may use one store at once. A write is on disk before it returns, and the
//! only locks are SQLite's, which the system releases when a process dies.

mod database;
mod journal;
mod news;
mod previews;
pub mod private;
mod programs;
mod runs;
mod samples;
mod scratch;
mod stamp;
mod upkeep;
mod written;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use program::{Error, ErrorCode, Result};
use rusqlite::{Connection, Params};

use crate::database::Database;
pub use crate::database::{FILE_NAME, FORMAT, enable_wal};
pub use crate::journal::{BranchId, Proposal};
pub use crate::news::{Mark, News};
pub use crate::previews::Previews;
pub use crate::programs::Record;
pub use crate::runs::{RunRecord, RunState, Runs};
pub use crate::samples::{Sample, Source, check_size, hashed, is_sha256, sha256_of};
pub use crate::scratch::{Scratch, Staging};
pub use crate::stamp::Stamp;
pub use crate::upkeep::Work;
pub use crate::written::Written;

/// Makes a branch's id. They are random so that none is used twice: a process that still has a removed
/// program open must not reach the journal of one that was added later.
const NEW_BRANCH_ID: &str = "abs(random() / 2)";

pub struct Store {
    folder: PathBuf,
    database: Database,
    staging: Staging,
    memory: Mutex<samples::Memory>,
}

impl Store {
    /// Opens the store in `folder`, creating or upgrading it as needed.
    pub fn open(folder: &Path) -> Result<Self> {
        private::create_folder(&folder.join("samples")).map_err(|error| storage(folder, error))?;
        let database = Database::open(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            database,
            staging: Staging::new(folder),
            memory: Mutex::default(),
        })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.database.connection()
    }

    fn failed(&self, error: impl std::error::Error + 'static) -> Error {
        failure(&self.folder, &error)
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let connection = self.connection();
        let select =
            || connection.prepare_cached(sql)?.query_map(values, read)?.collect::<rusqlite::Result<_>>();
        select().map_err(|error| self.failed(error))
    }

    /// A transaction that outlives the process at once, but does not wait for the disk. The next edit makes all
    /// before it safe from a power cut.
    fn write_without_waiting(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<()> {
        let mut connection = self.connection();
        let attempt = || {
            connection.execute_batch("PRAGMA synchronous = NORMAL")?;
            let transaction =
                connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            work(&transaction)?;
            transaction.commit()
        };
        let written = attempt();
        connection.execute_batch("PRAGMA synchronous = FULL").and(written).map_err(|error| self.failed(error))
    }
}

/// Leaves every store of this process whole in its one file, and deletes the scratch folders. The process must end next.
pub fn shut_down() {
    database::close_all();
    scratch::remove_all();
}

fn failure(folder: &Path, error: &(dyn std::error::Error + 'static)) -> Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
        Some(DatabaseCorrupt | NotADatabase) => damaged(folder, error),
        _ => storage(folder, error),
    }
}

fn damaged(folder: &Path, how: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Storage, format!("the store in {} is corrupt: {how}", folder.display()))
        .hint("move it aside, and put a copy that `reswarm backup` made in its place")
}

fn storage(folder: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot use the store in {}: {error}", folder.display()))
        .hint("check its permissions and free space, or set RESWARM_HOME to another folder")
}
