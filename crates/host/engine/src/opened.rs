//! One open program: its facts, and the work that needs its bytes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use program::activity::Activity;
use program::patch::Patch;
use program::{
    Address, BinaryId, Corrections, Error, ErrorCode, Facts, FileOffset, Function, Instruction, Knowledge,
    OpenOptions, Reference, References, Result, Revision, Span,
};
use store::{Record, Sample};
use worker::{Encoded, Outline, Query, Worker, query};

use crate::View;
use crate::analysis::{Found, Subject, malformed};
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
/// How many corrected or patched versions of a program stay in memory. Each branch of its journal may have its own.
const MAX_VARIANTS: usize = 4;

pub struct Program {
    pub(crate) shared: Arc<Shared>,
    pub(crate) record: Record,
    pub(crate) knowledge: Mutex<Arc<Knowledge>>,
    /// The file as it is, which a program shares with its variants.
    original: Arc<(Subject, Found)>,
    revised: Option<Revised>,
    /// Of its workers.
    key: String,
    pub(crate) cache: Cache,
    pub(crate) recent: Recent,
    pub(crate) classes: crate::outside::Classes,
    /// Beside which path, and when.
    pub(crate) looked_for_debug_file: Mutex<Option<(PathBuf, Instant)>>,
    /// The same program under the corrections that were last in force, with their stamps, the latest last.
    variants: Mutex<Vec<(u64, Arc<Program>)>>,
    references: OnceLock<Vec<Reference>>,
    activity: Mutex<Option<Arc<Activity>>>,
    /// With the hash of the rules that were last matched.
    pub(crate) capabilities: Mutex<Option<(String, Arc<Vec<capabilities::Capability>>)>>,
    /// The indices of its exports, by name.
    pub(crate) exports: OnceLock<Vec<usize>>,
    /// Every function's chunks with its index, sorted.
    chunks: OnceLock<Vec<(Span, usize)>>,
}

/// What a program has under corrections or patches.
struct Revised {
    found: Found,
    revision: Revision,
    patches: Vec<Patch>,
    /// Made only for another program to read.
    patched_file: OnceLock<Sample>,
}

impl Program {
    /// `register` is called once the file has proved to be a program. `started` is a worker that has
    /// loaded the file already, if there is one.
    pub(crate) fn open(
        shared: Arc<Shared>,
        sample: Sample,
        options: &OpenOptions,
        (started, libraries): (Option<(Worker, Outline)>, Libraries),
        register: impl FnOnce(&mut Sample, &program::Image) -> Result<Record>,
    ) -> Result<Self> {
        let lost = |_| {
            Error::new(ErrorCode::Storage, "the store's copy of the file is gone")
                .hint("open it by its path again")
        };
        let size = sample.path().metadata().map_err(lost)?.len();
        let (key, cache) = Self::places(&shared, &sample, options, 0);
        let mut subject = Subject {
            sample,
            size,
            options: options.clone(),
            libraries,
            cache,
            key,
            inferred_types: Mutex::default(),
        };
        let found = subject.facts(&shared, started)?;
        let record = register(&mut subject.sample, &found.facts.image)?;
        let places = Self::places(&shared, &subject.sample, options, 0);
        Ok(Self::new(shared, record, Arc::new((subject, found)), None, places))
    }

    /// The key of the workers, and the cache, for the corrections and patches with this stamp.
    fn places(shared: &Shared, sample: &Sample, options: &OpenOptions, stamp: u64) -> (String, Cache) {
        let key = Cache::key(&sample.sha256, options);
        (format!("{key}/{stamp}"), Cache::new(shared.cache.clone(), &key, stamp))
    }

    fn new(
        shared: Arc<Shared>,
        record: Record,
        original: Arc<(Subject, Found)>,
        revised: Option<Revised>,
        (key, cache): (String, Cache),
    ) -> Self {
        Self {
            knowledge: Mutex::default(),
            variants: Mutex::default(),
            references: OnceLock::new(),
            chunks: OnceLock::new(),
            exports: OnceLock::new(),
            activity: Mutex::default(),
            capabilities: Mutex::default(),
            recent: Recent::default(),
            classes: Default::default(),
            looked_for_debug_file: Mutex::default(),
            shared,
            record,
            original,
            revised,
            key,
            cache,
        }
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

    /// The store's copy of the file, without patches. Only a confined process may read it.
    pub fn sample(&self) -> &Path {
        self.original.0.sample.path()
    }

    /// As [`Self::sample`], with any patches.
    pub fn patched_sample(&self) -> Result<&Path> {
        let Some(revised) = self.revised.as_ref().filter(|it| !it.patches.is_empty()) else {
            return Ok(self.sample());
        };
        if let Some(file) = revised.patched_file.get() {
            return Ok(file.path());
        }
        let file = self.shared.store.stage(&self.rewritten(revised.patches.clone())?.0)?;
        Ok(revised.patched_file.get_or_init(|| file).path())
    }

    /// With any patches.
    pub fn file_size(&self) -> u64 {
        self.revised.as_ref().map_or(self.original.0.size, |it| it.revision.file_size)
    }

    pub(crate) fn libraries(&self) -> &Libraries {
        &self.original.0.libraries
    }

    fn found(&self) -> &Found {
        self.revised.as_ref().map_or(&self.original.1, |it| &it.found)
    }

    pub fn options(&self) -> &OpenOptions {
        &self.record.options
    }

    pub fn facts(&self) -> &Facts {
        &self.found().facts
    }

    /// Whether the facts were read from the cache, so that nothing was analysed.
    pub fn was_cached(&self) -> bool {
        self.found().was_cached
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
        let mut variants = self.variants.lock();
        let program = match variants.iter().position(|(own, _)| *own == stamp) {
            Some(index) => variants.remove(index).1,
            None => Arc::new(self.variant(stamp, knowledge)?),
        };
        if variants.len() >= MAX_VARIANTS {
            variants.remove(0);
        }
        variants.push((stamp, program.clone()));
        Ok(program)
    }

    /// The same program under the corrections and patches in `knowledge`.
    pub(crate) fn variant(&self, stamp: u64, knowledge: &Knowledge) -> Result<Self> {
        let (shared, (subject, original)) = (&self.shared, &*self.original);
        let (key, cache) = Self::places(shared, &subject.sample, &subject.options, stamp);
        let corrections = Corrections::of(knowledge, &original.facts.image);
        let patches = Vec::from_iter(Patch::all(knowledge).map(|it| it.1));
        // Managed code says itself where its methods are.
        let is_same = patches.is_empty() && (stamp == 0 || original.facts.managed.is_some());
        let revised =
            (!is_same).then(|| subject.revised(shared, original, (corrections, &patches), (&key, &cache)));
        let revised = revised.transpose()?.map(|(found, revision)| Revised {
            found,
            revision,
            patches,
            patched_file: OnceLock::new(),
        });
        Ok(Self::new(shared.clone(), self.record.clone(), self.original.clone(), revised, (key, cache)))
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
        let (subject, facts) = (&self.original.0, self.facts());
        let references = if facts.managed.is_none() {
            let found: Option<References> = worker::decode(&subject.references(&self.shared)?);
            let found = match &self.revised {
                Some(revised) => found.and_then(|found| revised.revision.references(found)),
                None => found,
            };
            found.map(|found| found.in_order(&facts.functions, &facts.corrections))
        } else if let Some(cached) = subject.cache.read(Part::References) {
            worker::decode(&cached)
        } else {
            let found = self.lease()?.ask(&query::References, SLOW)?;
            subject.cache.write(Part::References, &worker::encode(&found));
            Some(found)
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

    /// Opening a file does not wait for them. They are of the file as it is, whatever this program's corrections are.
    pub(crate) fn inferred_types(&self) -> Result<Arc<Vec<u8>>> {
        let subject = &self.original.0;
        let mut kept = subject.inferred_types.lock();
        if let Some(types) = kept.clone().or_else(|| subject.cache.read(Part::Types).map(Arc::new)) {
            return Ok(kept.insert(types).clone());
        }
        // The worker that has just analysed the file has its threads, and the others have one.
        let start = || self.start_worker(None, self.shared.settings.jobs);
        let worker = match self.original.1.was_cached {
            true => self.shared.pool.lease_new(&subject.key, start),
            false => self.shared.pool.lease(&subject.key, start),
        };
        let types = untaught(worker?)?.ask(&query::Infer, SLOW)?;
        subject.cache.write(Part::Types, &types);
        Ok(kept.insert(Arc::new(types)).clone())
    }

    /// Asks a worker that knows of no edits.
    pub(crate) fn ask_untaught<Q: Query>(&self, request: &Q) -> Result<Q::Answer> {
        untaught(self.lease()?)?.ask(request, SLOW)
    }

    /// The function that starts at `address`, or else the nearest one that contains it.
    pub fn function_around(&self, address: Address) -> Option<&Function> {
        let chunks = self.chunks.get_or_init(|| {
            let functions = self.facts().functions.iter().enumerate();
            let mut all: Vec<_> = functions
                .flat_map(|(index, it)| it.chunks.iter().map(move |chunk| (*chunk, index)))
                .collect();
            all.sort_unstable();
            all
        });
        self.facts().function(address).or_else(|| {
            let before = chunks[..chunks.partition_point(|(chunk, _)| chunk.start <= address)].iter().rev();
            let holding = before.take(MAX_NESTED_CHUNKS).filter(|(chunk, _)| chunk.contains(address));
            holding
                .map(|(_, index)| &self.facts().functions[*index])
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
        self.shared.pool.lease(&self.key, || self.start_worker(self.revised.as_ref(), 1))
    }

    fn start_worker(&self, revised: Option<&Revised>, threads: usize) -> Result<Worker> {
        let (subject, original) = &*self.original;
        let (mut worker, _) = subject.load(&self.shared, revised.map_or(&[], |it| &it.patches), threads)?;
        let adopt = query::Adopt(Encoded(&original.encoded), revised.map(|it| Encoded(&it.found.encoded)));
        worker.ask(&adopt, QUICK).map(|()| worker)
    }
}

fn untaught(mut worker: Lease) -> Result<Lease> {
    if worker.stamp != 0 {
        worker.ask(&query::Learn(Vec::new()), QUICK)?;
        worker.stamp = 0;
    }
    Ok(worker)
}
