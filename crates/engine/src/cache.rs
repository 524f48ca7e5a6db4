//! Facts and decompiled functions on disk. Any of it may vanish or be damaged at any time: that is
//! a miss, and a failure to write is no failure of the request.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use program::{Address, Decompiled, OpenOptions};
use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

/// Follows each value, so that damage is noticed.
type Checksum = [u8; 4];

#[derive(Clone, Copy)]
pub enum Part {
    Facts,
    References,
}

pub struct Cache {
    folder: PathBuf,
    functions: OnceLock<Option<Mutex<Connection>>>,
}

impl Cache {
    /// Names everything that the facts depend on.
    pub fn key(sha256: &str, options: &OpenOptions) -> String {
        let options = hex::encode(&Sha256::digest(worker::encode(options))[..8]);
        format!("{sha256}/{}-{options}", worker::FINGERPRINT)
    }

    pub fn new(root: &Path, key: &str) -> Self {
        Self { folder: root.join(key), functions: OnceLock::new() }
    }

    fn path(&self, part: Part) -> PathBuf {
        self.folder.join(match part {
            Part::Facts => "facts",
            Part::References => "references",
        })
    }

    pub fn read(&self, part: Part) -> Option<Vec<u8>> {
        unseal(fs::read(self.path(part)).ok()?)
    }

    pub fn write(&self, part: Part, bytes: &[u8]) {
        let write = || -> io::Result<()> {
            store::create_private_folder(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(bytes)?;
            file.write_all(&checksum(bytes))?;
            file.persist(self.path(part))?;
            Ok(())
        };
        write().ok();
    }

    /// Deletes what other builds have cached for the same file.
    pub fn drop_other_builds(&self) {
        let siblings = self.folder.parent().and_then(|parent| fs::read_dir(parent).ok());
        for entry in siblings.into_iter().flatten().flatten() {
            if !entry.file_name().to_string_lossy().starts_with(worker::FINGERPRINT) {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
    }

    fn functions(&self) -> Option<&Mutex<Connection>> {
        let open = || -> rusqlite::Result<_> {
            let connection = Connection::open(self.folder.join("functions.sqlite"))?;
            connection.pragma_update(None, "synchronous", "OFF")?;
            store::enable_wal(&connection)?;
            connection.execute_batch(
                "CREATE TABLE IF NOT EXISTS functions (entry INTEGER PRIMARY KEY, value BLOB)",
            )?;
            Ok(Mutex::new(connection))
        };
        self.functions.get_or_init(|| open().ok()).as_ref()
    }

    pub fn function(&self, entry: Address) -> Option<Decompiled> {
        let connection = self.functions()?.lock();
        let mut select = connection.prepare_cached("SELECT value FROM functions WHERE entry = ?1").ok()?;
        worker::decode(&unseal(select.query_row([entry.0 as i64], |row| row.get(0)).ok()?)?)
    }

    pub fn keep_function(&self, entry: Address, function: &Decompiled) {
        let mut value = worker::encode(function);
        value.extend(checksum(&value));
        if let Some(connection) = self.functions().map(Mutex::lock) {
            let insert = connection.prepare_cached("INSERT OR REPLACE INTO functions VALUES (?1, ?2)");
            insert.and_then(|mut insert| insert.execute(params![entry.0 as i64, value])).ok();
        }
    }
}

fn checksum(bytes: &[u8]) -> Checksum {
    crc32fast::hash(bytes).to_le_bytes()
}

fn unseal(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let stated = bytes.split_off(bytes.len().checked_sub(size_of::<Checksum>())?);
    (stated == checksum(&bytes)).then_some(bytes)
}
