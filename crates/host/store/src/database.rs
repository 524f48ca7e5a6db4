//! Opens the SQLite file, brings its format up to date, and leaves it whole.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use program::{Error, ErrorCode, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior, ffi};

use crate::private;

pub const FILE_NAME: &str = "store.sqlite";

/// Each format, with what makes it from the one before.
const STEPS: &[(u32, &str)] = &[(3, include_str!("format_3.sql")), (4, include_str!("format_4.sql"))];

/// The format that this build writes.
pub const FORMAT: u32 = STEPS[STEPS.len() - 1].0;

const PATIENCE: Duration = Duration::from_secs(60);
/// How long a process that is ending waits for others to let it fold the log in.
const LAST_PATIENCE: Duration = Duration::from_secs(10);

/// Every connection of this process, for [`close_all`].
static OPEN: Mutex<Vec<Arc<Mutex<Connection>>>> = Mutex::new(Vec::new());

pub struct Database(Arc<Mutex<Connection>>);

/// A transaction rolls back when a panic drops it, so what is behind a poisoned lock is still sound.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Database {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        // SQLite gives its log the permissions of the database.
        private::create_file(&path).map_err(|error| crate::storage(folder, error))?;
        for suffix in ["-wal", "-shm"] {
            private::restrict(&folder.join(format!("{FILE_NAME}{suffix}")));
        }
        let (connection, found) = connect(&path).map_err(|error| crate::failure(folder, &error))?;
        if found != FORMAT {
            let message = format!("the store in {} has format {found}", folder.display());
            let hint = if found > FORMAT {
                "upgrade reswarm"
            } else {
                "no release wrote it; set RESWARM_HOME to another folder"
            };
            let known = format!("this reswarm knows only {} to {FORMAT}", STEPS[0].0);
            return Err(Error::new(ErrorCode::Storage, format!("{message}, and {known}")).hint(hint));
        }
        let connection = Arc::new(Mutex::new(connection));
        lock(&OPEN).push(connection.clone());
        Ok(Self(connection))
    }

    pub fn connection(&self) -> MutexGuard<'_, Connection> {
        lock(&self.0)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        fold_log(&self.connection());
        lock(&OPEN).retain(|it| !Arc::ptr_eq(it, &self.0));
    }
}

/// Moves what is in the write-ahead log into the database, so that a copy of that file alone has every edit.
/// SQLite does so by itself only for the last connection to close, and only if it is closed.
fn fold_log(connection: &Connection) {
    // A process that has written nothing owes nobody a wait.
    let mode = if connection.total_changes() > 0 { "TRUNCATE" } else { "PASSIVE" };
    connection.busy_timeout(LAST_PATIENCE).ok();
    connection.execute_batch(&format!("PRAGMA wal_checkpoint({mode})")).ok();
}

/// For a process that is about to end. Any later use of a store waits for ever.
pub fn close_all() {
    let open = lock(&OPEN);
    for shared in open.iter() {
        let mut connection = lock(shared);
        fold_log(&connection);
        if let Ok(nothing) = Connection::open_in_memory() {
            *connection = nothing;
        }
        std::mem::forget(connection);
    }
    std::mem::forget(open);
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    // On Windows, only this form of a path can have over 260 characters.
    let whole = if cfg!(windows) { path.canonicalize().ok() } else { None };
    let mut connection = Connection::open(whole.as_deref().unwrap_or(path))?;
    enable_wal(&connection)?;
    // Otherwise SQLite plans a statement again whenever it gets other values.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection
        .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;")?;
    let format = |connection: &Connection| {
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
    };
    let found = format(&connection)?;
    if found == 0 || (STEPS[0].0..FORMAT).contains(&found) {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got there first.
        let found = format(&transaction)?;
        for (reached, step) in STEPS.iter().filter(|(reached, _)| *reached > found) {
            transaction.execute_batch(step)?;
            if *reached == 4 {
                keep_raw(&transaction, &path.with_file_name("samples"))?;
            }
            transaction.pragma_update(None, "user_version", reached)?;
        }
        transaction.commit()?;
    }
    let found = format(&connection)?;
    Ok((connection, found))
}

/// In format 3, a file of no format that was known then was plain bytes for the processor that it was opened with.
/// Its edits count from its first byte, so it must not be read as the uImage or the object file that it may be.
fn keep_raw(connection: &Connection, samples: &Path) -> rusqlite::Result<()> {
    const KNOWN: &[&[u8]] =
        &[b"\x7fELF", b"MZ", b"\xcf\xfa\xed", b"\xce\xfa\xed", b"\xca\xfe\xba", b"PK", b"dex\n"];
    const OPEN_TO_DOUBT: &str = "options ->> 'arch' IS NOT NULL AND options ->> 'layout' IS NULL";
    let mut files =
        connection.prepare(&format!("SELECT DISTINCT sha256 FROM programs WHERE {OPEN_TO_DOUBT}"))?;
    for sha256 in files.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()? {
        let mut start = Vec::new();
        match File::open(samples.join(&sha256)).and_then(|it| it.take(4096).read_to_end(&mut start)) {
            // Nothing has changed yet, so the next command tries again.
            Err(error) if error.kind() != ErrorKind::NotFound => {
                let message = format!("the sample {sha256} must be read to upgrade the store: {error}");
                return Err(rusqlite::Error::SqliteFailure(
                    ffi::Error::new(ffi::SQLITE_IOERR),
                    Some(message),
                ));
            }
            _ => {}
        }
        let is_intel_hex = start.iter().find(|it| it.is_ascii_graphic()) == Some(&b':');
        if !start.is_empty() && !is_intel_hex && !KNOWN.iter().any(|it| start.starts_with(it)) {
            let update =
                "UPDATE programs SET options = json_set(options, '$.layout', 'raw') WHERE sha256 = ?1";
            connection.execute(&format!("{update} AND {OPEN_TO_DOUBT}"), [sha256])?;
        }
    }
    Ok(())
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
