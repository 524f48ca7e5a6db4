//! Finds the program that a path or an id means, and opens it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use program::{Error, ErrorCode, OpenOptions, Result};
use store::{Record, Sample, Store};
use worker::{Probe, Probed, Request};

use crate::cache::Cache;
use crate::pool::Pool;
use crate::{Program, Settings};

/// The engine's version, as reports state it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How many programs stay in memory, and how many files' hashes are remembered.
const MAX_OPEN: usize = 32;
const MAX_REMEMBERED: usize = 1024;
/// A file that changed more recently could change again without its times moving.
const SETTLED: Duration = Duration::from_secs(2);

/// What an engine and its programs all use.
pub(crate) struct Shared {
    pub settings: Settings,
    pub store: Store,
    pub pool: Pool,
}

/// Empty until the first caller has opened the program; later ones wait on the lock.
type Slot = Arc<Mutex<Option<Arc<Program>>>>;

pub struct Engine {
    shared: Arc<Shared>,
    /// By cache key, the most recently used last.
    open: Mutex<Vec<(String, Slot)>>,
    hashes: Mutex<Vec<(Stamp, String)>>,
}

impl Engine {
    pub fn new(settings: Settings) -> Result<Self> {
        let store = Store::open(&settings.folders.data)?;
        // The spare workers keep quick requests moving while slow ones run.
        let pool = Pool::new(settings.jobs + 4);
        Ok(Self {
            shared: Arc::new(Shared { settings, store, pool }),
            open: Mutex::default(),
            hashes: Mutex::default(),
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Opens a file, or a program that the store has by its id or SHA-256. Options that are given
    /// replace the stored ones, and are stored in turn.
    pub fn open(&self, binary: &Path, given: &OpenOptions) -> Result<Arc<Program>> {
        let (mut sample, records) = self.identify(binary)?;
        let fits = |record: &&Record| {
            given.arch.is_none_or(|arch| arch.name() == record.arch)
                && given.slice.as_ref().is_none_or(|it| *it == record.slice)
        };
        let record = records.iter().find(fits);
        let stored = record.map(|record| record.options.clone()).unwrap_or_default();
        let options = OpenOptions {
            arch: stored.arch.or(given.arch.filter(|_| record.is_none())),
            slice: stored.slice.clone().or(given.slice.clone()),
            base: given.base.or(stored.base),
            entry: given
                .entry
                .or(stored.entry.filter(|_| given.base.is_none_or(|base| stored.base == Some(base)))),
        };
        let is_current = record == records.first() && options == stored;
        let register = |sample: &mut Sample, image: &program::Image| {
            self.shared.store.keep(sample)?;
            let name = binary.file_name().unwrap_or_default().to_string_lossy();
            match record.filter(|_| is_current) {
                Some(unchanged) => Ok(unchanged.clone()),
                None => self.shared.store.register(
                    &sample.sha256,
                    image.arch,
                    image.slice.as_deref(),
                    &name,
                    &options,
                ),
            }
        };

        let slot = self.slot(Cache::key(&sample.sha256, &options));
        let mut slot = slot.lock();
        if let Some(program) = &*slot {
            return register(&mut sample, &program.facts().image).map(|_| program.clone());
        }
        let program = Program::open(self.shared.clone(), sample, &options, register);
        Ok(slot.insert(Arc::new(program.map_err(|error| error.about(binary.display()))?)).clone())
    }

    fn identify(&self, binary: &Path) -> Result<(Sample, Vec<Record>)> {
        let store = &self.shared.store;
        let stamp = Stamp::of(binary);
        let id = binary
            .to_str()
            .filter(|text| text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if let (Some(id), None) = (id, &stamp) {
            let records = store.find(&id.to_lowercase())?;
            let missing = || {
                Error::not_found(format!("no file or stored program `{id}`"))
                    .hint("open it by its path first")
            };
            return Ok((store.sample(&records.first().ok_or_else(missing)?.sha256), records));
        }
        let remembered = self
            .hashes
            .lock()
            .iter()
            .find(|(seen, _)| Some(seen) == stamp.as_ref())
            .map(|it| store.sample(&it.1));
        let sample = match remembered.filter(|sample| sample.path().exists()) {
            Some(sample) => sample,
            None => {
                let sample = store.take_in(binary, self.settings().max_file_bytes)?;
                let mut hashes = self.hashes.lock();
                if hashes.len() >= MAX_REMEMBERED {
                    hashes.clear();
                }
                hashes.extend(stamp.filter(Stamp::is_settled).map(|stamp| (stamp, sample.sha256.clone())));
                sample
            }
        };
        let records = store.find(&sample.sha256)?;
        Ok((sample, records))
    }

    fn slot(&self, key: String) -> Slot {
        let mut open = self.open.lock();
        let known = open.iter().position(|(other, _)| *other == key).map(|index| open.remove(index).1);
        if open.len() >= MAX_OPEN {
            open.remove(0);
        }
        let slot = known.unwrap_or_default();
        open.push((key, slot.clone()));
        slot
    }

    /// Starts a worker as for a sample, and has it try to escape.
    pub fn probe(&self, probe: Probe) -> Result<Probed> {
        let failed = |error| Error::new(ErrorCode::Storage, format!("cannot write a scratch file: {error}"));
        let sample = tempfile::NamedTempFile::new().map_err(failed)?;
        std::fs::write(&sample, "sample").map_err(failed)?;
        self.settings().launcher.start(sample.path())?.ask(&Request::Probe(probe), Duration::from_secs(30))
    }
}

/// What tells that a file is unchanged, without reading it.
#[derive(PartialEq)]
struct Stamp {
    path: PathBuf,
    size: u64,
    changed: SystemTime,
    inode: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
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

    fn is_settled(&self) -> bool {
        self.changed.elapsed().is_ok_and(|age| age > SETTLED)
    }
}
