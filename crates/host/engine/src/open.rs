//! Finds the program that a path or an id means, and opens it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use program::{BinaryId, Error, ErrorCode, OpenOptions, RegionKind, Result, Role, SideFile};
use store::{News, Record, Sample, Stamp, Store};
use worker::{Outline, Probe, Probed, Worker, query};

use crate::cache::Cache;
use crate::cache_limit::CacheRoot;
use crate::libraries::Libraries;
use crate::opened::QUICK;
use crate::pool::Pool;
use crate::{Companions, Program, Settings};

/// The engine's version, as reports state it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How many files' hashes are remembered.
const MAX_REMEMBERED: usize = 1024;
/// What an engine and its programs all use.
pub(crate) struct Shared {
    pub settings: Settings,
    pub store: Store,
    pub cache: Arc<CacheRoot>,
    pub pool: Pool,
}

impl Shared {
    /// Starts a worker on a file.
    pub fn load(&self, sample: &Path, load: query::Load, threads: usize) -> Result<(Worker, Outline)> {
        let mut worker = self.settings.launcher.start(sample, threads)?;
        let outline = worker.ask(&load, QUICK)?;
        Ok((worker, outline))
    }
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
        let cache = CacheRoot::new(&settings.folders.cache, settings.max_cache_bytes).into();
        Ok(Self {
            shared: Arc::new(Shared { settings, store, cache, pool }),
            open: Arc::default(),
            hashes: Arc::default(),
        })
    }

    /// An engine on an empty store of its own, which is deleted with the folder.
    pub fn disposable(settings: &Settings) -> Result<(Self, store::Scratch)> {
        let home = store::Scratch::temporary().map_err(|error| {
            Error::new(ErrorCode::Storage, format!("cannot make a scratch folder: {error}"))
        })?;
        Ok((Self::new(Settings { folders: crate::Folders::under(home.path()), ..settings.clone() })?, home))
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
            base: given
                .base
                .or(stored.base.filter(|_| given.regions.iter().all(|it| it.kind != RegionKind::Flash))),
            entry: given
                .entry
                .or(stored.entry.filter(|_| given.base.is_none_or(|base| stored.base == Some(base)))),
            layout: given.layout.or(stored.layout),
            side_files: stored.side_files.clone(),
            origin: stored.origin.clone().or(given.origin.clone()),
            regions: match &given.regions[..] {
                [] if given.base.is_none() => stored.regions.clone(),
                // A base takes the place of the regions of flash.
                [] => stored.regions.iter().copied().filter(|it| it.kind != RegionKind::Flash).collect(),
                given => given.to_vec(),
            },
            code_page: given.code_page.clone().or(stored.code_page.clone()).filter(|it| !it.is_empty()),
        };
        let mut started = None;
        if record.is_none() || *companions != Companions::default() {
            let (worker, outline) = self
                .shared
                .load(sample.path(), query::Load(options.clone(), Vec::new()), self.settings().jobs)
                .map_err(about)?;
            if record.is_none() {
                options.side_files = self.installed_side_files(&outline)?;
            }
            if let (None, None, Some((image, _))) = (record, &companions.root, crate::images::split(binary)) {
                options.side_files.extend(self.find_libraries(image, &outline)?);
            }
            self.gather(binary, &outline, companions, &mut options.side_files)?;
            started = Some((worker, outline));
        }
        let has_looked = started.is_some();
        let unchanged = record.filter(|_| record == records.first() && options == stored);
        let program = self.program(sample, &options, started, unchanged, name).map_err(about)?;
        match self.late_debug_file(binary, &program).filter(|_| !has_looked) {
            Some(file) => {
                self.open_with(binary, given, &Companions { debug_file: Some(file), ..Companions::default() })
            }
            None => Ok(program),
        }
    }

    /// Opens a library for a program that imports from it. Its own libraries are left out, since
    /// they could lead back.
    pub(crate) fn library(&self, file: &SideFile) -> Result<Arc<Program>> {
        let record = self.shared.store.find(&file.sha256)?.into_iter().next();
        let mut options = record.as_ref().map(|record| record.options.clone()).unwrap_or_default();
        options.side_files.retain(|side| side.role != Role::Library);
        let sample = self.shared.store.sample(&file.sha256).map_err(|error| error.about(&file.name))?;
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
        if let Some(program) = slot.clone() {
            let record = register(&mut sample, &program.facts().image)?;
            // Otherwise another process has removed the program since, with its journal.
            if record.main == program.record.main {
                return Ok(program);
            }
        }
        let libraries = options.side_files.iter().filter(|file| file.role == Role::Library);
        let libraries =
            libraries.map(|file| Ok((file.name.clone(), self.library(file)?))).collect::<Result<_>>()?;
        let program =
            Program::open(self.shared.clone(), sample, options, (started, Libraries(libraries)), register)?;
        Ok(slot.insert(Arc::new(program)).clone())
    }

    /// The SHA-256 of a stored file and its programs, if `binary` is an id or a hash and not a path.
    pub(crate) fn look_up(&self, binary: &Path) -> Result<Option<(String, Vec<Record>)>> {
        let store = &self.shared.store;
        let id = binary
            .to_str()
            .filter(|text| text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let Some(id) = id.filter(|_| !binary.exists()) else { return Ok(None) };
        let key = id.to_lowercase();
        let records = store.find(&key)?;
        // A file that is no program has no record.
        let is_plain_file = || store::is_sha256(&key) && store.unchecked_sample(&key).path().is_file();
        match records.first().map(|it| it.sha256.clone()).or_else(|| is_plain_file().then(|| key.clone())) {
            Some(sha256) if self.is_within_roots(&sha256)? => Ok(Some((sha256, records))),
            _ => Err(Error::not_found(format!("no file or stored program `{id}`"))
                .hint("open it by its path first")),
        }
    }

    pub(crate) fn identify(&self, binary: &Path) -> Result<(Sample, Vec<Record>)> {
        let store = &self.shared.store;
        if let Some((sha256, records)) = self.look_up(binary)? {
            return Ok((store.sample(&sha256)?, records));
        }
        let sample = match crate::images::split(binary) {
            Some((image, path)) => store.sample(&self.member_at(image, &path)?.sha256)?,
            None => self.take_in(binary)?,
        };
        let records = store.find(&sample.sha256)?;
        Ok((sample, records))
    }

    /// The store's copy of a file, which is not read again while it is unchanged.
    pub(crate) fn take_in(&self, path: &Path) -> Result<Sample> {
        self.settings().permit(path)?;
        let store = &self.shared.store;
        let stamp = Stamp::of(path);
        let remembered =
            self.hashes.lock().iter().find(|(seen, _)| Some(seen) == stamp.as_ref()).map(|it| it.1.clone());
        if let Some(sample) = remembered.and_then(|sha256| store.sample(&sha256).ok())
            && !sample.is_held()
            && self.is_within_roots(&sample.sha256)?
        {
            return Ok(sample);
        }
        let sample = store.take_in(path, self.settings().max_file_bytes)?;
        if sample.mends() {
            self.release_file(&sample.sha256);
        }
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
        self.shared.store.find(id)?.iter().for_each(|it| self.release_file(&it.sha256));
        Ok(())
    }

    /// Frees a file's programs and workers.
    pub(crate) fn release_file(&self, sha256: &str) {
        self.release(|key, _| key.contains(sha256));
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

    /// Every program that is within reach, with its file's size, the last to be added first.
    pub fn records(&self) -> Result<Vec<(Record, u64)>> {
        let store = &self.shared.store;
        let mut records = Vec::new();
        for record in store.records()? {
            if self.is_within_roots(&record.sha256)? {
                let size = store.unchecked_sample(&record.sha256).path().metadata().map_or(0, |it| it.len());
                records.push((record, size));
            }
        }
        Ok(records)
    }

    pub fn news(&self, since: Option<store::Mark>) -> Result<(Vec<News>, store::Mark)> {
        let (mut news, mark) = self.shared.store.news(since)?;
        news.retain(|it| {
            let (News::Binary { binary } | News::Change { binary } | News::Run { binary, .. }) = it;
            self.look_up(binary.0.as_ref()).is_ok()
        });
        Ok((news, mark))
    }

    /// The stored program with this id, if it was recovered from `parent`.
    pub fn child(&self, parent: &Program, id: &str) -> Option<Arc<Program>> {
        let is_child =
            |it: &Record| it.options.origin.as_ref().is_some_and(|it| it.parent == parent.sha256());
        let record = self.shared.store.find(id).ok()?.into_iter().find(is_child)?;
        self.program(
            self.shared.store.sample(&record.sha256).ok()?,
            &record.options,
            None,
            Some(&record),
            &record.file_name,
        )
        .ok()
    }

    /// The id of every program that is within reach, in order.
    pub fn programs(&self) -> Result<Vec<BinaryId>> {
        let mut ids = Vec::from_iter(self.records()?.into_iter().map(|it| it.0.id));
        ids.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(ids)
    }

    /// Starts a worker as for a sample, and has it try to escape.
    pub fn probe(&self, probe: Probe) -> Result<Probed> {
        let failed = |error| Error::new(ErrorCode::Storage, format!("cannot write a scratch file: {error}"));
        let sample = tempfile::NamedTempFile::new().map_err(failed)?;
        std::fs::write(&sample, "sample").map_err(failed)?;
        self.settings()
            .launcher
            .start(sample.path(), self.settings().jobs)?
            .ask(&query::Probe(probe), Duration::from_secs(30))
    }
}
