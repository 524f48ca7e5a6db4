//! Folders for files that must not outlast their process, however it ends.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use tempfile::{NamedTempFile, TempDir};

use crate::database::lock;
use crate::private;

/// Its process holds the lock on the file of this name in it.
const LOCK: &str = "reswarm.lock";

/// Those of this process, for [`remove_all`].
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    /// Makes one in `parent`, and deletes those there whose processes were killed.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        private::create_folder(parent)?;
        // Nobody may sweep between the making of a folder and its locking.
        let turn = File::create(parent.join(LOCK))?;
        turn.lock()?;
        sweep(parent);
        Self::make(parent)
    }

    /// Makes one in the system's folder for temporary files, which the system sweeps.
    pub fn temporary() -> io::Result<Self> {
        Self::make(&std::env::temp_dir())
    }

    fn make(parent: &Path) -> io::Result<Self> {
        let mut live = lock(&LIVE);
        let folder = tempfile::Builder::new().prefix("reswarm-").tempdir_in(parent)?;
        private::restrict(folder.path());
        let lock = File::create(folder.path().join(LOCK))?;
        lock.lock()?;
        live.push(folder.path().into());
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(self.path()).ok();
        lock(&LIVE).retain(|it| it != self.folder.path());
    }
}

fn sweep(parent: &Path) {
    for folder in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if File::open(folder.join(LOCK)).is_ok_and(|it| it.try_lock().is_ok()) {
            fs::remove_dir_all(folder).ok();
        }
    }
}

/// For a process that is about to end. Any later use of a scratch folder fails, or waits for ever.
pub(crate) fn remove_all() {
    let live = lock(&LIVE);
    for folder in live.iter() {
        // Another thread may add a file just as the folder is emptied.
        fs::remove_dir_all(folder).or_else(|_| fs::remove_dir_all(folder)).ok();
    }
    std::mem::forget(live);
}

/// Where new files wait until they are whole. The folder is made when the first is.
pub struct Staging {
    parent: PathBuf,
    scratch: OnceLock<Scratch>,
}

impl Staging {
    /// Its files can be renamed to any place in `folder`. What killed processes have left there is deleted now.
    pub fn new(folder: &Path) -> Self {
        let parent = folder.join("staging");
        if let Ok(turn) = File::open(parent.join(LOCK))
            && turn.lock().is_ok()
        {
            sweep(&parent);
        }
        Self { parent, scratch: OnceLock::new() }
    }

    pub fn file(&self) -> io::Result<NamedTempFile> {
        let scratch = match self.scratch.get() {
            Some(scratch) => scratch,
            None => {
                let new = Scratch::new_in(&self.parent)?;
                self.scratch.get_or_init(|| new)
            }
        };
        // A cache may be deleted at any time, with this in it.
        private::create_folder(scratch.path())?;
        NamedTempFile::new_in(scratch.path())
    }
}
