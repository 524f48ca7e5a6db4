//! Checking the store, copying it, and taking things out of it.

use std::fs;
use std::path::{Path, PathBuf};

use program::{BinaryId, Error, ErrorCode, Result};
use rusqlite::{Connection, TransactionBehavior};
use tempfile::TempPath;

use crate::{Store, is_sha256};

/// In an order that leaves no row without the one that it refers to.
const REMOVALS: &[&str] = &[
    "DELETE FROM edits WHERE change IN (SELECT c.id FROM changes c JOIN branches b ON b.id = branch WHERE program = ?1)",
    "DELETE FROM changes WHERE branch IN (SELECT id FROM branches WHERE program = ?1)",
    "DELETE FROM branches WHERE program = ?1",
    "DELETE FROM steps WHERE run IN (SELECT id FROM runs WHERE program = ?1)",
    "DELETE FROM decisions WHERE run IN (SELECT id FROM runs WHERE program = ?1)",
    "DELETE FROM runs WHERE program = ?1",
    "DELETE FROM previews WHERE program = ?1",
    "DELETE FROM reservations WHERE program = ?1",
    // Its exports may now be all that is left of its notes, so they are no longer ours to replace.
    "DELETE FROM written WHERE subject = ?1",
    "DELETE FROM programs WHERE id = ?1",
];

/// What people and agents have put into a program, which cannot be made again.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Work {
    pub changes: u32,
    pub runs: u32,
}

fn work_on(connection: &Connection, program: &BinaryId) -> rusqlite::Result<Work> {
    let sql = "SELECT (SELECT count(*) FROM changes c JOIN branches b ON b.id = branch WHERE program = ?1),
                      (SELECT count(*) FROM runs WHERE program = ?1)";
    connection.query_row(sql, [&program.0], |row| Ok(Work { changes: row.get(0)?, runs: row.get(1)? }))
}

impl Store {
    /// Reads the whole database.
    pub fn check(&self) -> Result<()> {
        let mut problems: Vec<String> = self.rows("PRAGMA integrity_check(3)", [], |row| row.get(0))?;
        problems.retain(|it| it != "ok");
        let orphaned = |row: &rusqlite::Row| {
            Ok(format!("a row of `{}` refers to one that is gone", row.get::<_, String>(0)?))
        };
        problems.extend(self.rows("PRAGMA foreign_key_check", [], orphaned)?.into_iter().take(1));
        match problems.first() {
            Some(problem) => Err(crate::damaged(&self.folder, program::text::squeezed(problem))),
            None => Ok(()),
        }
    }

    /// The database as it is now, in one file.
    pub fn snapshot(&self) -> Result<TempPath> {
        let copy = self.staging.file().map_err(|error| self.failed(error))?.into_temp_path();
        let whole = copy.canonicalize().map_err(|error| self.failed(error))?;
        let name = whole.as_os_str().as_encoded_bytes();
        self.connection()
            .execute("VACUUM INTO CAST(?1 AS TEXT)", [name])
            .map_err(|error| self.failed(error))?;
        Ok(copy)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The SHA-256 of every file that has been kept.
    pub fn sample_names(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.folder.join("samples")).map_err(|error| self.failed(error))?;
        let mut names =
            Vec::from_iter(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()));
        names.retain(|name| is_sha256(name));
        names.sort();
        Ok(names)
    }

    /// The files that came from any place that this one did, as those inside it have.
    pub fn samples_of_same_source(&self, sha256: &str) -> Result<Vec<String>> {
        let sql =
            "SELECT DISTINCT sha256 FROM sources WHERE path IN (SELECT path FROM sources WHERE sha256 = ?1)";
        self.rows(sql, [sha256], |row| row.get(0))
    }

    pub fn work_on(&self, program: &BinaryId) -> Result<Work> {
        work_on(&self.connection(), program).map_err(|error| self.failed(error))
    }

    /// Takes a program's rows and its runs' files out. Unless `with_work`, it stays if it has any, and the answer is false.
    pub fn remove_program(&self, program: &BinaryId, with_work: bool) -> Result<bool> {
        let runs = self.runs().of(program)?;
        if let Some(run) = runs.iter().find(|it| self.runs().is_running(&it.id)) {
            return Err(
                Error::new(ErrorCode::Conflict, format!("{} is still running", run.id)).hint("stop it first")
            );
        }
        let remove = |connection: &mut Connection| {
            // Otherwise the text would stay in the file's free pages.
            connection.pragma_update(None, "secure_delete", "ON")?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let has_work = work_on(&transaction, program)? != Work::default();
            if has_work && !with_work {
                return Ok(false);
            }
            for sql in REMOVALS {
                transaction.execute(sql, [&program.0])?;
            }
            // An earlier backup may now be all that is left of the work.
            if has_work {
                transaction.execute("DELETE FROM written WHERE subject = 'store'", [])?;
            }
            transaction.commit().map(|()| true)
        };
        let is_removed =
            remove(&mut self.connection()).map_err(|error: rusqlite::Error| self.failed(error))?;
        for folder in runs.iter().filter(|_| is_removed).map(|it| self.runs().folder(&it.id)) {
            fs::remove_dir_all(&folder).ok();
            fs::remove_file(folder.with_extension("lock")).ok();
        }
        Ok(is_removed)
    }

    /// Returns how many bytes it had.
    pub fn remove_sample(&self, sha256: &str) -> Result<u64> {
        let path = self.sample_path(sha256);
        let Ok(metadata) = path.metadata() else { return Ok(0) };
        fs::remove_file(&path).map_err(|error| self.failed(error))?;
        self.write_without_waiting(|it| {
            it.execute("DELETE FROM sources WHERE sha256 = ?1", [sha256]).map(drop)
        })?;
        Ok(metadata.len())
    }

    /// Deletes half-made copies, expired previews and the records of files that are gone, and shrinks the
    /// database. Returns how many bytes that has freed.
    pub fn compact(&self) -> Result<u64> {
        let size = |path: &Path| path.metadata().map_or(0, |it| it.len());
        let mut freed = 0;
        for entry in fs::read_dir(self.folder.join("samples")).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(".tmp") {
                freed += size(&entry.path());
                fs::remove_file(entry.path()).map_err(|error| self.failed(error))?;
            }
        }
        let mut gone: Vec<PathBuf> = self
            .rows("SELECT DISTINCT path FROM written", [], |row| row.get::<_, String>(0).map(Into::into))?;
        gone.retain(|path| path.symlink_metadata().is_err());
        self.has_written(&Vec::from_iter(gone.iter().map(|path| (path.as_path(), ""))))?;

        let database = self.folder.join(crate::FILE_NAME);
        let before = size(&database);
        let shrink =
            "DELETE FROM previews WHERE expires < unixepoch(); VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.connection().execute_batch(shrink).map_err(|error| self.failed(error))?;
        Ok(freed + before.saturating_sub(size(&database)))
    }
}
