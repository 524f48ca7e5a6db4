//! Opens the SQLite file and brings its format up to date.

use std::path::Path;
use std::time::{Duration, Instant};

use program::{Error, ErrorCode, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior};

/// Step `n` takes a store from format `n` to format `n + 1`.
const MIGRATIONS: &[&str] =
    &[include_str!("schema.sql"), include_str!("runs.sql"), include_str!("previews.sql")];

/// The format that this build writes.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;

const PATIENCE: Duration = Duration::from_secs(60);

pub fn open(folder: &Path) -> Result<Connection> {
    let (connection, found) =
        connect(&folder.join("store.sqlite")).map_err(|error| crate::storage(folder, error))?;
    if found > FORMAT {
        let message = format!(
            "the store in {} has format {found}, and this reswarm knows only {FORMAT}",
            folder.display()
        );
        return Err(Error::new(ErrorCode::Storage, message).hint("upgrade reswarm"));
    }
    Ok(connection)
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    let mut connection = Connection::open(path)?;
    enable_wal(&connection)?;
    // Otherwise SQLite plans a statement again whenever it gets other values.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection
        .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;")?;
    let format = |connection: &Connection| {
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
    };
    if format(&connection)? < FORMAT {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got there first.
        for (step, reached) in MIGRATIONS.iter().zip(1_u32..).skip(format(&transaction)? as usize) {
            transaction.execute_batch(step)?;
            transaction.pragma_update(None, "user_version", reached)?;
        }
        transaction.commit()?;
    }
    let found = format(&connection)?;
    Ok((connection, found))
}

/// Lets readers and a writer work at once, and makes writers wait for each other.
pub fn enable_wal(connection: &Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(PATIENCE)?;
    let start = Instant::now();
    // This one statement ignores the time-out when several processes create the file together.
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy)
                    && start.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(2));
            }
            result => return result,
        }
    }
}
