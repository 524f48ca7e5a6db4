//! Where the engine keeps things, and how much it may use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use worker::Launcher;

#[derive(Clone, Debug)]
pub struct Folders {
    /// The store, which must not be lost.
    pub data: PathBuf,
    /// May be deleted at any time.
    pub cache: PathBuf,
}

impl Folders {
    /// Everything under one folder.
    pub fn under(home: &Path) -> Self {
        Self { data: home.to_owned(), cache: home.join("cache") }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub folders: Folders,
    pub launcher: Launcher,
    /// How many functions are decompiled at once, and how many threads analyse a file.
    pub jobs: usize,
    /// How long one function may take, unless a call says otherwise.
    pub timeout: Duration,
    pub max_file_bytes: u64,
    pub max_cache_bytes: u64,
    /// Tools may not change the journal or write files.
    pub read_only: bool,
    /// A file of naming conventions.
    pub conventions: Option<PathBuf>,
    /// Tools may really run a sample.
    pub allow_execute: bool,
    /// Clients and agents may patch. A person at the command line always may.
    pub allow_patch: bool,
    pub devices: BTreeMap<String, debugger::Device>,
    pub serving: Serving,
}

/// What a server sets otherwise than a command does.
#[derive(Clone, Debug)]
pub struct Serving {
    /// If there are any, callers may name only paths under these. They have no links in them.
    pub roots: Vec<PathBuf>,
    /// How many programs stay in memory.
    pub max_open: usize,
    /// How many workers there may be beyond the jobs, so that slow requests do not hold quick ones up.
    pub spare_workers: usize,
}

impl Default for Serving {
    fn default() -> Self {
        Self { roots: Vec::new(), max_open: 32, spare_workers: 4 }
    }
}
