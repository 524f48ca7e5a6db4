//! Finds the program that a path or an id means, and opens it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use program::{Arch, BinaryId, Corrections, Error, ErrorCode, OpenOptions, Result, Role, SideFile};
use store::{Record, Sample, Store};
use worker::{Outline, Probe, Probed, Request, Worker};

use crate::cache::Cache;
use crate::libraries::Libraries;
use crate::pool::Pool;
use crate::{Companions, Program, Settings};

/// The engine's version, as reports state it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How many files' hashes are remembered.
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

/// Clones share everything.
#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    /// By cache key, the most recently used last.
    open: Arc<Mutex<Vec<(String, Slot, Instant)>>>,
    hashes: Arc<Mutex<Vec<(Stamp, String)>>>,
}

impl Engine {
    pub fn new(settings: Settings) -> Result<Self> {
        let store = Store::open(&settings.folders.data)?;
        let pool = Pool::new(settings.jobs + settings.serving.spare_workers);
        Ok(Self {
            shared: Arc::new(Shared { settings, store, pool }),
            open: Arc::default(),
            hashes: Arc::default(),
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub fn runs(&self) -> store::Runs<'_> {
        self.shared.store.runs()
    }

    /// Opens a file, or a program that the store has by its id or SHA-256. Options that are given
    /// replace the stored ones, and are stored in turn.
    pub fn open(&self, binary: &Path, given: &OpenOptions) -> Result<Arc<Program>> {
        self.open_with(binary, given, &Companions::default())
    }

    /// As [`Self::open`], with other files that go with this one.
    pub fn open_with(
        &self,
        binary: &Path,
        given: &OpenOptions,
        companions: &Companions,
    ) -> Result<Arc<Program>> {
        self.open_as(binary, &binary.file_name().unwrap_or_default().to_string_lossy(), given, companions)
    }

    /// `name` is for a program that the store does not have yet.
    pub(crate) fn open_as(
        &self,
        binary: &Path,
        name: &str,
        given: &OpenOptions,
        companions: &Companions,
    ) -> Result<Arc<Program>> {
        let is_named = binary.file_name().is_some_and(|it| it == name);
        let about = |error: Error| if is_named { error.about(binary.display()) } else { error.about(name) };
        let (sample, records) = self.identify(binary)?;
        let fits = |record: &&Record| {
            given.arch.is_none_or(|arch| arch.name() == record.arch)
                && given.slice.as_ref().is_none_or(|it| *it == record.slice)
        };
        let record = records.iter().find(fits);
        let stored = record.map(|record| record.options.clone()).unwrap_or_default();
        let mut options = OpenOptions {
            arch: stored.arch.or(given.arch.filter(|_| record.is_none() || given.layout.is_some())),
            slice: stored.slice.clone().or(given.slice.clone()),
            base: given.base.or(stored.base),
            entry: given
                .entry
                .or(stored.entry.filter(|_| given.base.is_none_or(|base| stored.base == Some(base)))),
            layout: given.layout.or(stored.layout),
            side_files: stored.side_files.clone(),
            origin: stored.origin.clone().or(given.origin.clone()),
        };
        let mut started = None;
        if record.is_none() || *companions != Companions::default() {
            let (worker, outline) = Program::load(&self.shared, sample.path(), &options).map_err(about)?;
            self.gather(binary, &outline, companions, &mut options.side_files)?;
            started = Some((worker, outline));
        }
        let has_looked = started.is_some();
        let unchanged = record.filter(|_| record == records.first() && options == stored);
        let program = self.program(sample, &options, started, unchanged, name).map_err(about)?;
        if let Some(record) =
            record.filter(|it| it.arch != program.facts().image.arch.name() && stored.arch.is_none())
        {
            return self.reopen_assembly(binary, name, record, given, companions);
        }
        match self.late_debug_file(binary, &program).filter(|_| !has_looked) {
            Some(file) => {
                self.open_with(binary, given, &Companions { debug_file: Some(file), ..Companions::default() })
            }
            None => Ok(program),
        }
    }

    /// A store may have a .NET assembly as a native program, without `arch`. That program stays as it is, and the path
    /// goes on meaning it if it has been worked on.
    fn reopen_assembly(
        &self,
        binary: &Path,
        name: &str,
        record: &Record,
        given: &OpenOptions,
        companions: &Companions,
    ) -> Result<Arc<Program>> {
        let (store, native) = (&self.shared.store, record.arch.parse().map_err(Error::invalid)?);
        let mut knowledge = Arc::default();
        store.refresh(record.main, &mut knowledge)?;
        let is_meant =
            given.arch.is_some() || binary == Path::new(&record.id.0) || knowledge.iter().next().is_some();
        self.release(|key, _| key.contains(&record.sha256));
        store.register(
            &record.sha256,
            native,
            None,
            name,
            &OpenOptions { arch: Some(native), ..record.options.clone() },
        )?;
        self.open_as(
            binary,
            name,
            &OpenOptions { arch: Some(if is_meant { native } else { Arch::Cil }), ..given.clone() },
            companions,
        )
    }

    /// Opens a library for a program that imports from it. Its own libraries are left out, since
    /// they could lead back.
    pub(crate) fn library(&self, file: &SideFile) -> Result<Arc<Program>> {
        let record = self.shared.store.find(&file.sha256)?.into_iter().next();
        let mut options = record.as_ref().map(|record| record.options.clone()).unwrap_or_default();
        options.side_files.retain(|side| side.role != Role::Library);
        let sample = self.shared.store.sample(&file.sha256);
        self.program(sample, &options, None, record.as_ref(), &file.name)
            .map_err(|error| error.about(&file.name))
    }

    /// Without a `record`, the program is registered with these options.
    pub(crate) fn program(
        &self,
        mut sample: Sample,
        options: &OpenOptions,
        started: Option<(Worker, Outline)>,
        record: Option<&Record>,
        name: &str,
    ) -> Result<Arc<Program>> {
        let store = &self.shared.store;
        let register = |sample: &mut Sample, image: &program::Image| {
            store.keep(sample)?;
            match record {
                Some(record) => Ok(Record { options: options.clone(), ..record.clone() }),
                None => store.register(&sample.sha256, image.arch, image.slice.as_deref(), name, options),
            }
        };
        let slot = self.slot(Cache::key(&sample.sha256, options));
        let mut slot = slot.lock();
        if let Some(program) = &*slot {
            return register(&mut sample, &program.facts().image).map(|_| program.clone());
        }
        let libraries = options.side_files.iter().filter(|file| file.role == Role::Library);
        let libraries =
            libraries.map(|file| Ok((file.name.clone(), self.library(file)?))).collect::<Result<_>>()?;
        let program = Program::open(
            self.shared.clone(),
            sample,
            options,
            (started, Libraries(libraries)),
            (None, 0, &Corrections::default()),
            register,
        )?;
        Ok(slot.insert(Arc::new(program)).clone())
    }

    pub(crate) fn identify(&self, binary: &Path) -> Result<(Sample, Vec<Record>)> {
        let store = &self.shared.store;
        let id = binary
            .to_str()
            .filter(|text| text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if let Some(id) = id.filter(|_| !binary.exists()) {
            let records = store.find(&id.to_lowercase())?;
            let missing = || {
                Error::not_found(format!("no file or stored program `{id}`"))
                    .hint("open it by its path first")
            };
            // A file that is no program has no record.
            let plain =
                Some(id.to_lowercase()).filter(|it| it.len() == 64 && store.sample(it).path().is_file());
            let sha256 = records.first().map(|it| it.sha256.clone()).or(plain).ok_or_else(missing)?;
            return Ok((store.sample(&sha256), records));
        }
        let sample = self.take_in(binary)?;
        let records = store.find(&sample.sha256)?;
        Ok((sample, records))
    }

    /// The store's copy of a file, which is not read again while it is unchanged.
    pub(crate) fn take_in(&self, path: &Path) -> Result<Sample> {
        self.settings().permit(path)?;
        let (store, stamp) = (&self.shared.store, Stamp::of(path));
        let remembered = self
            .hashes
            .lock()
            .iter()
            .find(|(seen, _)| Some(seen) == stamp.as_ref())
            .map(|it| store.sample(&it.1));
        if let Some(sample) = remembered.filter(|sample| sample.path().exists()) {
            return Ok(sample);
        }
        let sample = store.take_in(path, self.settings().max_file_bytes)?;
        let mut hashes = self.hashes.lock();
        if hashes.len() >= MAX_REMEMBERED {
            hashes.clear();
        }
        hashes.extend(stamp.filter(Stamp::is_settled).map(|stamp| (stamp, sample.sha256.clone())));
        Ok(sample)
    }

    fn slot(&self, key: String) -> Slot {
        let mut open = self.open.lock();
        let known = open.iter().position(|it| it.0 == key).map(|index| open.remove(index).1);
        let evicted = (open.len() >= self.settings().serving.max_open).then(|| open.remove(0));
        let slot = known.unwrap_or_default();
        open.push((key, slot.clone(), Instant::now()));
        drop(open);
        evicted.iter().for_each(|it| self.shared.pool.release(|key, _| key.starts_with(&it.0)));
        slot
    }

    /// Frees the programs and the workers that have not been used for this long. Any use opens them again.
    pub fn release_idle(&self, idle: Duration) {
        self.release(|_, used| used.elapsed() >= idle);
    }

    /// Frees one program, by its id.
    pub fn close(&self, id: &str) -> Result<()> {
        let records = self.shared.store.find(id)?;
        self.release(|key, _| records.iter().any(|it| key.contains(&it.sha256)));
        Ok(())
    }

    fn release(&self, is_over: impl Fn(&str, Instant) -> bool) {
        // Freeing a large program takes a while, so it is done without the lock.
        let freed = Vec::from_iter(self.open.lock().extract_if(.., |it| is_over(&it.0, it.2)));
        drop(freed);
        self.shared.pool.release(is_over);
    }

    /// How many programs are in memory, and how many workers there are.
    pub fn load(&self) -> (usize, usize) {
        (self.open.lock().len(), self.shared.pool.count())
    }

    /// The id and the file's name of every program in the store.
    pub fn stored(&self) -> Result<Vec<(BinaryId, String)>> {
        Ok(self.records()?.into_iter().map(|it| (it.0.id, it.0.file_name)).collect())
    }

    /// Every program in the store with its file's size, the last to be added first.
    pub fn records(&self) -> Result<Vec<(Record, u64)>> {
        let store = &self.shared.store;
        let size = |it: &Record| store.sample(&it.sha256).path().metadata().map_or(0, |it| it.len());
        Ok(store.records()?.into_iter().map(|it| (size(&it), it)).map(|it| (it.1, it.0)).collect())
    }

    pub fn news(&self, since: Option<store::Mark>) -> Result<(Vec<store::News>, store::Mark)> {
        self.shared.store.news(since)
    }

    /// The stored program with this id, if it was recovered from `parent`.
    pub fn child(&self, parent: &Program, id: &str) -> Option<Arc<Program>> {
        let is_child =
            |it: &Record| it.options.origin.as_ref().is_some_and(|it| it.parent == parent.sha256());
        let record = self.shared.store.find(id).ok()?.into_iter().find(is_child)?;
        self.program(
            self.shared.store.sample(&record.sha256),
            &record.options,
            None,
            Some(&record),
            &record.file_name,
        )
        .ok()
    }

    /// The id of every program in the store.
    pub fn programs(&self) -> Result<Vec<BinaryId>> {
        self.shared.store.programs()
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
