//! Keeps the cache under its cap, by deleting all of the files that were used longest ago.
//!
//! Measuring the cache takes as long as it is large, so the processes that share it keep an estimate in a file.
//! Each adds to that ahead of what it writes, a step at a time. The cache is measured only when the estimate
//! passes the cap, and then trimmed far enough that this stays rare.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use store::Staging;

const ESTIMATE: &str = "size";
const LARGEST_STEP: u64 = 1 << 20;
/// How many quarters of the cap a trim leaves.
const QUARTERS_LEFT: u64 = 3;

pub struct CacheRoot {
    pub folder: PathBuf,
    pub staging: Staging,
    cap: u64,
    /// What this process has added to the estimate, and not yet written.
    credit: Mutex<u64>,
}

/// All that is cached for one file.
pub struct Entry {
    pub sha256: String,
    pub folder: PathBuf,
}

impl CacheRoot {
    pub fn new(folder: &Path, cap: u64) -> Self {
        Self { folder: folder.into(), staging: Staging::new(folder), cap, credit: Mutex::new(0) }
    }

    /// Nothing else in the folder is ever deleted.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let all = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        all.filter_map(|it| Some(Entry { sha256: it.file_name().into_string().ok()?, folder: it.path() }))
            .filter(|it| store::is_sha256(&it.sha256))
    }

    pub fn has_grown(&self, bytes: u64) {
        let mut credit = self.credit.lock();
        match credit.checked_sub(bytes) {
            Some(left) => *credit = left,
            None => {
                *credit = LARGEST_STEP.min(self.cap / 16);
                self.raise_estimate(bytes, *credit).ok();
            }
        }
    }

    fn raise_estimate(&self, written: u64, ahead: u64) -> io::Result<()> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join(ESTIMATE))?;
        file.lock()?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let raised = text.trim().parse::<u64>().ok().map(|it| it.saturating_add(written));
        let size = raised.filter(|it| it.saturating_add(ahead) <= self.cap).unwrap_or_else(|| self.trim());
        file.rewind()?;
        writeln!(file, "{:20}", size + ahead)
    }

    /// Returns the size of what is left.
    pub fn trim(&self) -> u64 {
        let mut entries = Vec::from_iter(self.entries().map(|it| (measure(&it.folder), it.folder)));
        entries.sort_by_key(|((_, used), _)| *used);
        let mut total: u64 = entries.iter().map(|((size, _), _)| size).sum();
        let newest = entries.len().saturating_sub(1);
        for (index, ((size, _), folder)) in entries.into_iter().enumerate() {
            // The file that is being worked on stays if the cap allows it at all.
            let goal = if index == newest { self.cap } else { self.cap / 4 * QUARTERS_LEFT };
            if total > goal && fs::remove_dir_all(folder).is_ok() {
                total -= size;
            }
        }
        total
    }
}

/// The size of all files under a path, and when the newest was modified.
pub fn measure(path: &Path) -> (u64, SystemTime) {
    let nothing = (0, SystemTime::UNIX_EPOCH);
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            let parts =
                fs::read_dir(path).into_iter().flatten().flatten().map(|entry| measure(&entry.path()));
            parts.fold(nothing, |(total, newest), (size, time)| (total + size, newest.max(time)))
        }
        Ok(metadata) => (metadata.len(), metadata.modified().unwrap_or(nothing.1)),
        Err(_) => nothing,
    }
}
