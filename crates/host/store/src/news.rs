//! What has been written since the last look, by this process or any other.

use program::{BinaryId, Result};
use rusqlite::Connection;
use serde::Serialize;

use crate::Store;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum News {
    /// A program has been added.
    Binary { binary: BinaryId },
    /// Its shared branch has a new change.
    Change { binary: BinaryId },
    /// A run has taken a step or made a decision.
    Run { binary: BinaryId, run: String },
}

/// The last row of each table that has been seen.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark([i64; 4]);

const LAST: &str = "SELECT (SELECT max(rowid) FROM programs), (SELECT max(id) FROM changes),
    (SELECT max(id) FROM steps), (SELECT max(rowid) FROM decisions)";
const SINCE: &str = "SELECT 0, id, '' FROM programs WHERE rowid > ?1
    UNION SELECT 1, program, '' FROM changes c JOIN branches b ON b.id = branch WHERE c.id > ?2 AND name = 'main'
    UNION SELECT 2, program, id FROM runs
        WHERE id IN (SELECT run FROM steps WHERE id > ?3 UNION ALL SELECT run FROM decisions WHERE rowid > ?4)";

impl Store {
    /// Without a mark there is no news yet.
    pub fn news(&self, since: Option<Mark>) -> Result<(Vec<News>, Mark)> {
        let read = |connection: &Connection| {
            let rows: [Option<i64>; 4] = connection
                .prepare_cached(LAST)?
                .query_row([], |row| <(_, _, _, _)>::try_from(row).map(Into::into))?;
            let now = Mark(rows.map(Option::unwrap_or_default));
            let Some(Mark(since)) = since.filter(|it| *it != now) else { return Ok((Vec::new(), now)) };
            let mut statement = connection.prepare_cached(SINCE)?;
            let news = statement.query_map(since, |row| {
                let binary = BinaryId(row.get(1)?);
                Ok(match row.get(0)? {
                    0 => News::Binary { binary },
                    1 => News::Change { binary },
                    _ => News::Run { binary, run: row.get(2)? },
                })
            })?;
            news.collect::<rusqlite::Result<_>>().map(|news| (news, now))
        };
        read(&self.connection()).map_err(|error| self.failed(error))
    }
}
