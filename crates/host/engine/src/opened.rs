//! One open program: its facts, and the work that needs its bytes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use program::activity::Activity;
use program::{
    Address, BinaryId, Corrections, Error, ErrorCode, Facts, FileOffset, Function, Instruction, Knowledge,
    OpenOptions, Reference, Result, Span,
};
use store::{Record, Sample};
use worker::{Outline, Query, Worker, query};

use crate::View;
use crate::analysis::{Analysis, malformed};
use crate::cache::{Cache, Part};
use crate::libraries::Libraries;
use crate::open::Shared;
use crate::pool::Lease;
use crate::recent::Recent;

/// For anything but analysing and decompiling; it only has to catch a stuck worker.
pub(crate) const QUICK: Duration = Duration::from_secs(60);
/// For work that is bounded by a count of steps, but grows with the file.
pub(crate) const SLOW: Duration = Duration::from_secs(600);
/// How many chunks may start between an address and the start of the one that holds it.
const MAX_NESTED_CHUNKS: usize = 64;

pub struct Program {
    pub(crate) shared: Arc<Shared>,
    pub(crate) record: Record,
    pub(crate) knowledge: Mutex<Arc<Knowledge>>,
    pub(crate) libraries: Libraries,
    key: String,
    sample: Sample,
    size: u64,
    pub(crate) cache: Cache,
    pub(crate) recent: Recent,
    pub(crate) classes: crate::outside::Classes,
    /// Beside which path, and when.
    pub(crate) looked_for_debug_file: Mutex<Option<(PathBuf, Instant)>>,
    /// The same program under the corrections that were last in force, with their stamp.
    corrected: Mutex<Option<(u64, Arc<Program>)>>,
    facts: Facts,
    /// For handing to new workers.
    encoded_facts: Vec<u8>,
    was_cached: bool,
    references: OnceLock<Vec<Reference>>,
    activity: Mutex<Option<Arc<Activity>>>,
    /// The indices of its exports, by name.
    pub(crate) exports: OnceLock<Vec<usize>>,
    /// Every function's chunks with its index, sorted.
    chunks: OnceLock<Vec<(Span, usize)>>,
}

impl Program {
    /// `register` is called once the file has proved to be a program. `started` is a worker that has
    /// loaded the file already, if there is one. `original` is the hash of the file that it is a patched copy of.
    pub(crate) fn open(
        shared: Arc<Shared>,
        mut sample: Sample,
        options: &OpenOptions,
        (started, libraries): (Option<(Worker, Outline)>, Libraries),
        (original, stamp, corrections): (Option<&str>, u64, &Corrections),
        register: impl FnOnce(&mut Sample, &program::Image) -> Result<Record>,
    ) -> Result<Self> {
        let key = original.map_or_else(
            || Cache::key(&sample.sha256, options),
            |it| Cache::patched_key(it, &sample.sha256, options),
        );
        let (cache, key) = (Cache::new(shared.cache.clone(), &key, stamp), format!("{key}/{stamp}"));
        let lost = |_| {
            Error::new(ErrorCode::Storage, "the store's copy of the file is gone")
                .hint("open it by its path again")
        };
        let size = sample.path().metadata().map_err(lost)?.len();
        let cached = cache.read(Part::Facts).and_then(|bytes| Some((worker::decode(&bytes)?, bytes)));
        let was_cached = cached.is_some();
        if was_cached {
            cache.mark_used();
        }
        let (facts, encoded_facts): (Facts, _) = match cached {
            Some(cached) => cached,
            None => Analysis {
                shared: &shared,
                key: &key,
                cache: &cache,
                sample: sample.path(),
                size,
                options,
                libraries: &libraries,
                corrections,
            }
            .run(started, Part::Facts)?,
        };
        let record = register(&mut sample, &facts.image)?;
        Ok(Self {
            sample,
            knowledge: Mutex::default(),
            corrected: Mutex::default(),
            references: OnceLock::new(),
            chunks: OnceLock::new(),
            exports: OnceLock::new(),
            activity: Mutex::default(),
            recent: Recent::default(),
            classes: Default::default(),
            looked_for_debug_file: Mutex::default(),
            shared,
            record,
            libraries,
            key,
            size,
            cache,
            facts,
            encoded_facts,
            was_cached,
        })
    }

    pub fn id(&self) -> &BinaryId {
        &self.record.id
    }

    pub fn sha256(&self) -> &str {
        &self.record.sha256
    }

    /// The name that the file had when it was first opened.
    pub fn file_name(&self) -> &str {
        &self.record.file_name
    }

    /// The store's copy of the file, with any patches. Only a confined process may read it.
    pub fn sample(&self) -> &Path {
        self.sample.path()
    }

    pub fn file_size(&self) -> u64 {
        self.size
    }

    pub fn options(&self) -> &OpenOptions {
        &self.record.options
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Whether the facts were read from the cache, so that nothing was analysed.
    pub fn was_cached(&self) -> bool {
        self.was_cached
    }

    /// The program with all that is known about it now, by this process or any other.
    pub fn view(self: &Arc<Self>) -> Result<View> {
        self.uncorrected_view()?.corrected()
    }

    /// The program as its file has it: with all that is known, but with no patch.
    pub fn unpatched_view(self: &Arc<Self>) -> Result<View> {
        let view = self.uncorrected_view()?;
        let mut knowledge = (*view.knowledge).clone();
        for (entity, _) in view.knowledge.all(program::Kind::Patch) {
            knowledge.set(entity.clone(), None);
        }
        view.with(knowledge).corrected()
    }

    pub(crate) fn corrected(&self, stamp: u64, knowledge: &Knowledge) -> Result<Arc<Self>> {
        let mut last = self.corrected.lock();
        if let Some((_, program)) = last.as_ref().filter(|(own, _)| *own == stamp) {
            return Ok(program.clone());
        }
        Ok(last.insert((stamp, Arc::new(self.variant(stamp, knowledge)?))).1.clone())
    }

    /// The same program under the corrections and patches in `knowledge`.
    pub(crate) fn variant(&self, stamp: u64, knowledge: &Knowledge) -> Result<Self> {
        let (store, corrections) = (&self.shared.store, Corrections::of(knowledge, &self.facts.image));
        let patched = self.patched_file(knowledge)?.map(|(bytes, _)| store.stage(&bytes)).transpose()?;
        let (original, sample) = (
            patched.is_some().then(|| self.sha256()),
            patched.map_or_else(|| store.sample(self.sha256()), Ok)?,
        );
        let same = |_: &mut Sample, _: &program::Image| Ok(self.record.clone());
        Self::open(
            self.shared.clone(),
            sample,
            self.options(),
            (None, self.libraries.clone()),
            (original, stamp, &corrections),
            same,
        )
    }

    /// Its knowledge, over facts that follow none of the corrections in it. This is enough to undo one
    /// that the analysis cannot get past.
    pub fn uncorrected_view(self: &Arc<Self>) -> Result<View> {
        let mut knowledge = self.knowledge.lock();
        self.shared.store.refresh(self.record.main, &mut knowledge)?;
        Ok(View { program: self.clone(), knowledge: knowledge.clone(), workspace: None })
    }

    /// Every reference, in the order of where it comes from.
    pub fn references(&self) -> Result<&[Reference]> {
        if let Some(references) = self.references.get() {
            return Ok(references);
        }
        let Self { shared, key, cache, sample, libraries, .. } = self;
        let again = || {
            Analysis {
                shared,
                key,
                cache,
                sample: sample.path(),
                size: self.size,
                options: self.options(),
                libraries,
                corrections: &self.facts.corrections,
            }
            .run(None, Part::References)
        };
        let references: Option<Vec<Reference>> = match self.cache.read(Part::References) {
            Some(cached) => worker::decode(&cached),
            None if self.facts.managed.is_none() => worker::decode(&again()?.1),
            None => {
                let found = self.lease()?.ask(&query::References, SLOW)?;
                self.cache.write(Part::References, &worker::encode(&found));
                Some(found)
            }
        };
        let references = references.filter(|all| all.is_sorted()).ok_or_else(malformed)?;
        Ok(self.references.get_or_init(|| references))
    }

    /// What its own code does. That depends on the facts alone, so no name or type changes it.
    pub fn activity(&self) -> Result<Arc<Activity>> {
        let mut kept = self.activity.lock();
        if let Some(activity) = &*kept {
            return Ok(activity.clone());
        }
        let activity = match self.cache.read(Part::Activity).and_then(|bytes| worker::decode(&bytes)) {
            Some(cached) => cached,
            None => {
                let activity: Activity = self.ask_untaught(&query::Activity)?;
                self.cache.write(Part::Activity, &worker::encode(&activity));
                activity
            }
        };
        if !activity.deeds.is_sorted() || !activity.edges.is_sorted() {
            return Err(malformed());
        }
        Ok(kept.insert(Arc::new(activity)).clone())
    }

    /// Asks a worker that knows of no edits.
    pub(crate) fn ask_untaught<Q: Query>(&self, request: &Q) -> Result<Q::Answer> {
        let mut worker = self.lease()?;
        if worker.stamp != 0 {
            worker.ask(&query::Learn(Vec::new()), QUICK)?;
            worker.stamp = 0;
        }
        worker.ask(request, SLOW)
    }

    /// The function that starts at `address`, or else the nearest one that contains it.
    pub fn function_around(&self, address: Address) -> Option<&Function> {
        let chunks = self.chunks.get_or_init(|| {
            let functions = self.facts.functions.iter().enumerate();
            let mut all: Vec<_> = functions
                .flat_map(|(index, it)| it.chunks.iter().map(move |chunk| (*chunk, index)))
                .collect();
            all.sort_unstable();
            all
        });
        self.facts.function(address).or_else(|| {
            let before = chunks[..chunks.partition_point(|(chunk, _)| chunk.start <= address)].iter().rev();
            let holding = before.take(MAX_NESTED_CHUNKS).filter(|(chunk, _)| chunk.contains(address));
            holding
                .map(|(_, index)| &self.facts.functions[*index])
                .min_by_key(|function| address - function.entry)
        })
    }

    pub fn function_listing(&self, entry: Address) -> Result<Vec<Instruction>> {
        self.ask(&query::ListFunction(entry))
    }

    pub fn linear_listing(&self, start: Address, count: u32) -> Result<Vec<Instruction>> {
        self.ask(&query::ListFrom(start, count))
    }

    /// As many of the bytes as are mapped without a break, with relocations applied.
    pub fn read(&self, start: Address, size: u32) -> Result<Vec<u8>> {
        self.ask(&query::Read(start, size))
    }

    /// As many of the file's bytes as there are, whether or not they are mapped.
    pub fn read_file(&self, start: FileOffset, size: u32) -> Result<Vec<u8>> {
        self.ask(&query::ReadFile(start, size))
    }

    pub(crate) fn ask<Q: Query>(&self, request: &Q) -> Result<Q::Answer> {
        self.lease()?.ask(request, QUICK)
    }

    pub(crate) fn lease(&self) -> Result<Lease<'_>> {
        self.shared.pool.lease(&self.key, || {
            let (mut worker, _) = Self::load(&self.shared, self.sample(), self.options())?;
            worker.ask(&query::Adopt(&self.encoded_facts), QUICK).map(|()| worker)
        })
    }

    /// Starts a worker on a file.
    pub(crate) fn load(shared: &Shared, sample: &Path, options: &OpenOptions) -> Result<(Worker, Outline)> {
        let mut worker = shared.settings.launcher.start(sample)?;
        let outline = worker.ask(&query::Load(options.clone()), QUICK)?;
        Ok((worker, outline))
    }
}
