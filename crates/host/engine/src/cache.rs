//! Facts and decompiled functions on disk. Any of it may vanish or be damaged at any time: that is
//! a miss, and a failure to write is no failure of the request.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use program::{Address, Decompiled, OpenOptions};
use rusqlite::{Connection, params};
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use worker::{Digest, checksum, unsealed};

use crate::cache_limit::CacheRoot;

/// How many files are kept for corrected and patched programs. Each correction makes new ones.
const MAX_CORRECTED_PARTS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Facts,
    References,
    Workings,
    /// How those three differ under corrections and patches.
    Revision,
    Features,
    Activity,
    /// Only the file as it is has these.
    Types,
}

pub struct Cache {
    root: Arc<CacheRoot>,
    folder: PathBuf,
    /// The stamp of the corrections and patches that its parts follow. Decompiled functions are shared by all.
    corrections: u64,
    functions: OnceLock<Option<Mutex<Connection>>>,
}

impl Cache {
    /// Names everything that the facts depend on.
    pub fn key(sha256: &str, options: &OpenOptions) -> String {
        let options = hex::encode(&Sha256::digest(worker::encode(options))[..8]);
        format!("{sha256}/{}-{options}", worker::FINGERPRINT)
    }

    pub fn new(root: Arc<CacheRoot>, key: &str, corrections: u64) -> Self {
        Self { folder: root.folder.join(key), root, corrections, functions: OnceLock::new() }
    }

    /// What was used longest ago goes first when the cache is full.
    pub fn mark_used(&self) {
        let facts = fs::File::options().append(true).open(self.path(Part::Facts));
        facts.and_then(|it| it.set_modified(std::time::SystemTime::now())).ok();
    }

    pub fn path(&self, part: Part) -> PathBuf {
        let name = match part {
            Part::Facts => "facts",
            Part::References => "references",
            Part::Workings => "workings",
            Part::Revision => "revision",
            Part::Features => "features",
            Part::Activity => "activity",
            Part::Types => "types",
        };
        self.folder.join(if self.corrections == 0 {
            name.into()
        } else {
            format!("corrected-{name}-{:x}", self.corrections)
        })
    }

    pub fn read(&self, part: Part) -> Option<Vec<u8>> {
        unseal(fs::read(self.path(part)).ok()?)
    }

    pub fn write(&self, part: Part, bytes: &[u8]) {
        self.keep(part, self.stage(bytes));
    }

    /// Writes a file that no reader sees until it is kept.
    pub fn stage(&self, bytes: &[u8]) -> io::Result<NamedTempFile> {
        let mut file = self.root.staging.file()?;
        file.write_all(bytes)?;
        file.write_all(&checksum(bytes))?;
        Ok(file)
    }

    pub fn keep(&self, part: Part, staged: io::Result<NamedTempFile>) {
        let keep = || -> io::Result<u64> {
            store::private::create_folder(&self.root.folder)?;
            store::private::create_folder(&self.folder)?;
            Ok(staged?.persist(self.path(part))?.metadata()?.len())
        };
        if let Ok(size) = keep() {
            self.root.has_grown(size);
        }
    }

    /// Deletes what other builds have cached for the same file, and facts under old corrections or patches.
    pub fn drop_outdated(&self) {
        let all = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut corrected =
            Vec::from_iter(all.filter(|it| it.file_name().to_string_lossy().starts_with("corrected-")));
        corrected.sort_by_cached_key(|entry| {
            std::cmp::Reverse(entry.metadata().and_then(|it| it.modified()).ok())
        });
        corrected.iter().skip(MAX_CORRECTED_PARTS).for_each(|entry| drop(fs::remove_file(entry.path())));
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
                "CREATE TABLE IF NOT EXISTS functions (digest BLOB PRIMARY KEY, value BLOB);
                 CREATE TABLE IF NOT EXISTS latest (entry INTEGER PRIMARY KEY, stamp INTEGER, digest BLOB)",
            )?;
            Ok(Mutex::new(connection))
        };
        self.functions.get_or_init(|| open().ok()).as_ref()
    }

    /// The stamp of the knowledge that a function was last asked for under, and its digest then.
    pub fn latest(&self, entry: Address) -> Option<(u64, Digest)> {
        let connection = self.functions()?.lock();
        let mut select =
            connection.prepare_cached("SELECT stamp, digest FROM latest WHERE entry = ?1").ok()?;
        select.query_row([entry.0 as i64], |row| Ok((row.get::<_, i64>(0)? as u64, Digest(row.get(1)?)))).ok()
    }

    pub fn function(&self, digest: Digest) -> Option<Decompiled> {
        let connection = self.functions()?.lock();
        let mut select = connection.prepare_cached("SELECT value FROM functions WHERE digest = ?1").ok()?;
        worker::decode(&unseal(select.query_row([digest.0], |row| row.get(0)).ok()?)?)
    }

    /// The function itself is needed only if the digest is new.
    pub fn keep_function(&self, entry: Address, stamp: u64, digest: Digest, function: Option<&Decompiled>) {
        let sealed = function.map(worker::encode).map(|value| [&value[..], &checksum(&value)].concat());
        // SQLite's pages are not full, and hold the digest twice.
        self.root.has_grown(sealed.as_ref().map_or(0, |it| it.len() as u64 * 3 / 2) + 128);
        let Some(connection) = self.functions().map(Mutex::lock) else { return };
        let run = |sql, values: &[&dyn rusqlite::ToSql]| {
            connection.prepare_cached(sql).and_then(|mut it| it.execute(values)).ok()
        };
        sealed.and_then(|value| {
            run("INSERT OR REPLACE INTO functions VALUES (?1, ?2)", params![digest.0, value])
        });
        run(
            "INSERT OR REPLACE INTO latest VALUES (?1, ?2, ?3)",
            params![entry.0 as i64, stamp as i64, digest.0],
        );
    }
}

fn unseal(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    bytes.truncate(unsealed(&bytes)?.len());
    Some(bytes)
}
