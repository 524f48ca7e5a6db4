//! Has workers analyse a file and revise that under corrections and patches, and checks and caches what they find.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use program::patch::Patch;
use program::{Corrections, Error, ErrorCode, Facts, OpenOptions, Result, Revision, Role, SideFile};
use store::Sample;
use worker::{Analysed, Encoded, Outline, Side, Worker, query};

use crate::cache::{Cache, Part};
use crate::files::scratch;
use crate::libraries::Libraries;
use crate::open::Shared;
use crate::opened::QUICK;

/// A file as it is, with all that its analysis depends on.
pub struct Subject {
    pub sample: Sample,
    pub size: u64,
    pub options: OpenOptions,
    pub libraries: Libraries,
    pub cache: Cache,
    /// Of the workers that have its facts.
    pub key: String,
    /// Encoded, once something has needed them. Only workers read them.
    pub inferred_types: Mutex<Option<Arc<Vec<u8>>>>,
}

/// Facts, and the bytes that a new worker is given for them.
pub struct Found {
    pub facts: Facts,
    pub encoded: Vec<u8>,
    pub was_cached: bool,
}

impl Subject {
    /// Starts a worker on the file.
    pub fn load(&self, shared: &Shared, patches: &[Patch], threads: usize) -> Result<(Worker, Outline)> {
        shared.load(self.sample.path(), query::Load(self.options.clone(), patches.to_vec()), threads)
    }

    /// `started` is a worker that has loaded the file already, if there is one.
    pub fn facts(&self, shared: &Shared, started: Option<(Worker, Outline)>) -> Result<Found> {
        let cached = self.cache.read(Part::Facts).and_then(|bytes| Some((worker::decode(&bytes)?, bytes)));
        let was_cached = cached.is_some();
        if was_cached {
            self.cache.mark_used();
        }
        let (facts, encoded) =
            cached.map_or_else(|| self.analyse(shared, started, |all| all.facts.0.to_vec()), Ok)?;
        Ok(Found { facts, encoded, was_cached })
    }

    /// From the cache, or else from analysing again.
    pub fn references(&self, shared: &Shared) -> Result<Vec<u8>> {
        let again = || Ok(self.analyse(shared, None, |all| all.references.0.to_vec())?.1);
        self.cache.read(Part::References).map_or_else(again, Ok)
    }

    /// The worker then joins the pool. Returns the facts, and what `take` makes of the parts.
    fn analyse<T>(
        &self,
        shared: &Shared,
        started: Option<(Worker, Outline)>,
        take: impl FnOnce(Analysed) -> T,
    ) -> Result<(Facts, T)> {
        let (worker, outline) = started.map_or_else(|| self.load(shared, &[], shared.settings.jobs), Ok)?;
        let contents = self.contents(shared, &outline)?;
        let (sides, deadline) = self.sides(&contents);
        let mut worker = shared.pool.lease_new(&self.key, || Ok(worker))?;
        let all = worker.analyse(&query::Analyse(sides), deadline).map_err(explain)?;
        // The facts come last, so that whoever finds them finds the rest.
        let parts =
            [(Part::Workings, all.workings), (Part::References, all.references), (Part::Facts, all.facts)];
        let parts = parts.iter().filter(|(_, encoded)| !encoded.0.is_empty());
        let (facts, (staged, taken)) = std::thread::scope(|scope| {
            let facts = scope.spawn(|| worker::decode(all.facts.0).filter(is_sound));
            let staged = Vec::from_iter(parts.map(|(part, encoded)| (*part, self.cache.stage(encoded.0))));
            let copies = (staged, take(all));
            (facts.join().expect("decoding does not panic"), copies)
        });
        let found = (facts.ok_or_else(malformed)?, taken);
        self.cache.drop_outdated();
        staged.into_iter().for_each(|(part, file)| self.cache.keep(part, file));
        Ok(found)
    }

    /// A revision is always made from the `original` facts, so it does not depend on the order in which the corrections
    /// and patches came, or on any that were undone. `key` and `cache` are its own.
    pub fn revised(
        &self,
        shared: &Shared,
        original: &Found,
        (corrections, patches): (Corrections, &[Patch]),
        (key, cache): (&str, &Cache),
    ) -> Result<(Found, Revision)> {
        let apply = |facts: Facts, encoded: Vec<u8>, was_cached| {
            let revision: Revision = worker::decode(&encoded)?;
            let facts = revision.facts(facts).filter(is_sound)?;
            Some((Found { facts, encoded, was_cached }, revision))
        };
        if let Some(cached) =
            cache.read(Part::Revision).and_then(|it| apply(original.facts.clone(), it, true))
        {
            return Ok(cached);
        }
        let revise = |analysis: &[PathBuf]| {
            let mut worker =
                shared.settings.launcher.start_with(self.sample.path(), shared.settings.jobs, analysis)?;
            let outline = worker.ask(&query::Load(self.options.clone(), patches.to_vec()), QUICK)?;
            let contents = self.contents(shared, &outline)?;
            let (sides, deadline) = self.sides(&contents);
            let mut worker = shared.pool.lease_new(key, || Ok(worker))?;
            let encoded =
                worker.revise(&query::Revise(sides, corrections.clone()), deadline).map(|it| it.0.to_vec());
            encoded.inspect_err(|_| drop(worker.end())).map_err(explain)
        };
        let (encoded, facts) = std::thread::scope(|scope| {
            let copy = scope.spawn(|| original.facts.clone());
            let encoded =
                revise(&[Part::Facts, Part::References, Part::Workings].map(|it| self.cache.path(it)));
            (encoded, copy.join().expect("copying does not panic"))
        });
        let encoded = match encoded {
            // The cache may be too small for them, or not writable, so they are handed over apart from it.
            Err(error) if error.code == ErrorCode::Storage => {
                let seal = |it: Encoded| scratch(&[it.0, &worker::checksum(it.0)].concat());
                let (_, files) =
                    self.analyse(shared, None, |all| [all.facts, all.references, all.workings].map(seal))?;
                let files = files.into_iter().collect::<Result<Vec<_>>>()?;
                revise(&Vec::from_iter(files.iter().map(|file| file.path().to_owned())))
            }
            encoded => encoded,
        };
        let (found, revision) = apply(facts, encoded?, false).ok_or_else(malformed)?;
        cache.drop_outdated();
        cache.write(Part::Revision, &found.encoded);
        Ok((found, revision))
    }

    /// Of each side file.
    fn contents(&self, shared: &Shared, outline: &Outline) -> Result<Vec<Vec<u8>>> {
        let content = |file: &SideFile| {
            if file.role == Role::Library {
                return self.libraries.offer(&file.name, outline);
            }
            let about = |error: Error| error.about(&file.name).hint("name it again when you open the file");
            let sample = shared.store.sample(&file.sha256).map_err(about)?;
            std::fs::read(sample.path())
                .map_err(|error| about(Error::new(ErrorCode::Storage, error.to_string())))
        };
        self.options.side_files.iter().map(content).collect()
    }

    /// Also returns how long an analysis with them may take.
    fn sides<'s>(&'s self, contents: &'s [Vec<u8>]) -> (Vec<Side<'s>>, Duration) {
        let side =
            |(file, bytes): (&'s SideFile, &'s Vec<u8>)| Side { role: file.role, name: &file.name, bytes };
        let size = self.size + contents.iter().map(|bytes| bytes.len() as u64).sum::<u64>();
        let sides = self.options.side_files.iter().zip(contents).map(side);
        (sides.collect(), QUICK + Duration::from_secs(4 * (size >> 20)))
    }
}

fn explain(error: Error) -> Error {
    match error.code {
        ErrorCode::WorkerFailed | ErrorCode::Timeout => {
            error.about("analysis failed").hint("if the file is very large, raise --worker-memory-mb")
        }
        _ => error,
    }
}

/// Whether facts keep the promises that look-ups and printing rely on. A sample may have subverted
/// the worker that sent them.
fn is_sound(facts: &Facts) -> bool {
    // Without an early exit, the bytes are tested many at a time.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'_') | (byte == b'.') | (byte == b'$');
    let is_name = |name: &str| {
        name.bytes().fold(true, |all, it| all & is_plain(it))
            || name.chars().all(program::text::is_name_character)
    };
    facts.functions.is_sorted_by(|a, b| a.entry < b.entry)
        && facts.names.is_sorted_by_key(|name| name.address)
        && facts.names.iter().all(|name| is_name(&name.name))
        && facts.classes.iter().flat_map(|it| it.bases.iter().chain([&it.name])).all(|name| is_name(name))
        && facts.strings.is_sorted_by_key(|string| string.address)
        && facts.image.segments.is_sorted_by(|a, b| a.span.end <= b.span.start)
        && facts.image.imports.is_sorted_by_key(|import| import.slot)
}

pub fn malformed() -> Error {
    Error::new(ErrorCode::WorkerFailed, "the worker sent malformed facts")
}
