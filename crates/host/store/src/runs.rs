//! The records of agents' runs. What their JSON means is the swarm's business.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use program::{BinaryId, Error, ErrorCode, Result};
use rusqlite::{OptionalExtension, params};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Store;

/// How many steps are read at once, so that a long run neither fills memory nor holds the store.
const PAGE: i64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// Running, or stopped and able to go on.
    Open,
    Finished,
    Undone,
}

const STATES: [(RunState, &str); 3] =
    [(RunState::Open, "open"), (RunState::Finished, "finished"), (RunState::Undone, "undone")];

#[derive(Clone, Debug)]
pub struct RunRecord {
    pub id: String,
    pub program: BinaryId,
    /// Seconds since 1970.
    pub started: i64,
    pub request: String,
    pub state: RunState,
    pub summary: Option<String>,
}

/// Only the records of runs, for those who have no business with the rest of the store.
#[derive(Clone, Copy)]
pub struct Runs<'s>(&'s Store);

impl Store {
    pub fn runs(&self) -> Runs<'_> {
        Runs(self)
    }
}

impl Runs<'_> {
    /// Returns its id.
    pub fn start(self, program: &BinaryId, request: &str) -> Result<String> {
        let sql = "INSERT INTO runs VALUES ('run-' || lower(hex(randomblob(5))), ?1, unixepoch(), ?2, 'open', NULL) RETURNING id";
        self.0
            .connection()
            .query_row(sql, params![program.0, request], |row| row.get(0))
            .map_err(|error| self.0.failed(error))
    }

    /// A program's runs, newest first.
    pub fn of(self, program: &BinaryId) -> Result<Vec<RunRecord>> {
        self.select("program", &program.0)
    }

    pub fn find(self, id: &str) -> Result<RunRecord> {
        self.select("id", id)?.pop().ok_or_else(|| {
            Error::not_found(format!("there is no run `{id}`")).hint("`reswarm runs FILE` lists them")
        })
    }

    fn select(self, column: &str, value: &str) -> Result<Vec<RunRecord>> {
        let sql = format!(
            "SELECT id, program, started, request, state, summary FROM runs WHERE {column} = ?1 ORDER BY rowid DESC"
        );
        self.0.rows(&sql, [value], |row| {
            let state: String = row.get(4)?;
            Ok(RunRecord {
                id: row.get(0)?,
                program: BinaryId(row.get(1)?),
                started: row.get(2)?,
                request: row.get(3)?,
                state: STATES.iter().find(|it| it.1 == state).map_or(RunState::Open, |it| it.0),
                summary: row.get(5)?,
            })
        })
    }

    /// Without a summary, the last one stays.
    pub fn set_state(self, id: &str, state: RunState, summary: Option<&str>) -> Result<()> {
        let sql = "UPDATE runs SET state = ?2, summary = coalesce(?3, summary) WHERE id = ?1";
        let state = STATES.iter().find(|it| it.0 == state).map(|it| it.1);
        self.0
            .connection()
            .execute(sql, params![id, state, summary])
            .map(drop)
            .map_err(|error| self.0.failed(error))
    }

    pub fn add_step(self, id: &str, agent: &str, step: &str) -> Result<()> {
        self.append("INSERT INTO steps (run, agent, step) VALUES (?1, ?2, ?3)", [id, agent, step])
    }

    pub fn steps(self, id: &str, agent: &str) -> Result<Vec<String>> {
        self.0.rows("SELECT step FROM steps WHERE run = ?1 AND agent = ?2 ORDER BY id", [id, agent], |row| {
            row.get(0)
        })
    }

    /// Gives every agent's steps, with its name, in the order that they happened.
    pub fn each_step(self, id: &str, each: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
        self.each_step_after(id, 0, each).map(drop)
    }

    /// As [`Self::each_step`], from where the call that returned `last` ended.
    pub fn each_step_after(
        self,
        id: &str,
        last: i64,
        mut each: impl FnMut(&str, &str) -> Result<()>,
    ) -> Result<i64> {
        let sql = "SELECT id FROM steps WHERE run = ?1 AND id > ?2 ORDER BY id";
        let ids: Vec<i64> = self.0.rows(sql, params![id, last], |row| row.get(0))?;
        for page in ids.chunks(PAGE as usize) {
            let sql = "SELECT agent, step FROM steps WHERE id BETWEEN ?2 AND ?3 AND +run = ?1 ORDER BY id";
            let steps: Vec<(String, String)> =
                self.0.rows(sql, params![id, page[0], page[page.len() - 1]], |row| row.try_into())?;
            steps.iter().try_for_each(|(agent, step)| each(agent, step))?;
        }
        Ok(ids.last().copied().unwrap_or(last))
    }

    pub fn decide(self, id: &str, name: &str, value: &str) -> Result<()> {
        self.append("INSERT OR REPLACE INTO decisions VALUES (?1, ?2, ?3)", [id, name, value])
    }

    pub fn decision(self, id: &str, name: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM decisions WHERE run = ?1 AND name = ?2";
        self.0
            .connection()
            .query_row(sql, [id, name], |row| row.get(0))
            .optional()
            .map_err(|error| self.0.failed(error))
    }

    /// The values of those whose names start so, oldest first.
    pub fn decisions(self, id: &str, prefix: &str) -> Result<Vec<String>> {
        self.0.rows(
            "SELECT value FROM decisions WHERE run = ?1 AND instr(name, ?2) = 1 ORDER BY rowid",
            [id, prefix],
            |row| row.get(0),
        )
    }

    /// Where a run's files go unless the user says.
    pub fn folder(self, id: &str) -> PathBuf {
        self.0.folder.join("runs").join(id)
    }

    /// The run is this caller's until the file is dropped, or the process ends.
    pub fn lock(self, id: &str) -> Result<File> {
        let folder = self.0.folder.join("runs");
        let create = || File::create(folder.join(format!("{id}.lock")));
        let file = crate::private::create_folder(&folder)
            .and_then(|()| create())
            .map_err(|error| self.0.failed(error))?;
        // `is_running` holds it for an instant.
        let again = |_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            file.try_lock()
        };
        match file.try_lock().or_else(again) {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(ErrorCode::Conflict, format!("{id} is still running"))
                    .hint("wait for it, or stop it first"))
            }
            Err(TryLockError::Error(error)) => Err(self.0.failed(error)),
        }
    }

    /// Whether any process has the run's lock.
    pub fn is_running(self, id: &str) -> bool {
        File::open(self.0.folder.join("runs").join(format!("{id}.lock")))
            .is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// A power cut costs a few turns at most.
    fn append(self, sql: &str, values: [&str; 3]) -> Result<()> {
        self.0.write_without_waiting(|connection| connection.prepare_cached(sql)?.execute(values).map(drop))
    }
}
