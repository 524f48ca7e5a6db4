//! What tells that a file is unchanged, without reading it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A file that changed more recently could change again without its times moving.
const SETTLED: Duration = Duration::from_secs(2);

#[derive(PartialEq, Eq, Hash)]
pub struct Stamp {
    path: PathBuf,
    size: u64,
    changed: SystemTime,
    inode: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        // Unlike the time of modification, this one cannot be set back.
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let since = Duration::new(metadata.ctime().try_into().unwrap_or(0), metadata.ctime_nsec() as u32);
            (SystemTime::UNIX_EPOCH + since, metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (metadata.modified().ok()?, 0);
        Some(Self { path: path.to_owned(), size: metadata.len(), changed, inode })
    }

    /// On Windows it never is, since a file's times can be set back.
    pub fn is_settled(&self) -> bool {
        cfg!(unix) && self.changed.elapsed().is_ok_and(|age| age > SETTLED)
    }
}
