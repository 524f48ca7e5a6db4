//! Has a worker analyse a file, and checks and caches what it finds.

use std::path::Path;
use std::time::Duration;

use program::{Corrections, Error, ErrorCode, Facts, OpenOptions, Result, Role, SideFile};
use worker::{Analysed, Outline, Side, Worker, query};

use crate::Program;
use crate::cache::{Cache, Part};
use crate::libraries::Libraries;
use crate::open::Shared;
use crate::opened::QUICK;

pub struct Analysis<'a> {
    pub shared: &'a Shared,
    pub key: &'a str,
    pub cache: &'a Cache,
    pub sample: &'a Path,
    pub size: u64,
    pub options: &'a OpenOptions,
    pub libraries: &'a Libraries,
    pub corrections: &'a Corrections,
}

impl Analysis<'_> {
    /// The worker then joins the pool. Returns the facts, and one part as the cache has it.
    pub fn run(&self, started: Option<(Worker, Outline)>, wanted: Part) -> Result<(Facts, Vec<u8>)> {
        let (worker, outline) =
            started.map_or_else(|| Program::load(self.shared, self.sample, self.options), Ok)?;
        let files = &self.options.side_files;
        let contents = files.iter().map(|file| self.content(file, &outline)).collect::<Result<Vec<_>>>()?;
        let sides = files.iter().zip(&contents).map(|(file, bytes)| Side {
            role: file.role,
            name: &file.name,
            bytes,
        });
        let size = self.size + contents.iter().map(|bytes| bytes.len() as u64).sum::<u64>();

        let mut worker = self.shared.pool.lease_new(self.key, || Ok(worker))?;
        let Analysed { facts, references } = worker
            .analyse(
                &query::Analyse(sides.collect(), self.corrections.clone()),
                QUICK + Duration::from_secs(4 * (size >> 20)),
            )
            .map_err(explain)?;
        let copy = || {
            let staged =
                (self.cache.stage(facts), (!references.is_empty()).then(|| self.cache.stage(references)));
            (staged, if let Part::Facts = wanted { facts } else { references }.to_vec())
        };
        let (facts, (staged, wanted)) = std::thread::scope(|scope| {
            let copies = scope.spawn(copy);
            (worker::decode(facts).filter(is_sound), copies.join().expect("copying does not panic"))
        });
        let facts = facts.ok_or_else(malformed)?;
        self.cache.drop_outdated();
        if let Some(references) = staged.1 {
            self.cache.keep(Part::References, references);
        }
        self.cache.keep(Part::Facts, staged.0);
        Ok((facts, wanted))
    }

    fn content(&self, file: &SideFile, outline: &Outline) -> Result<Vec<u8>> {
        if file.role == Role::Library {
            return self.libraries.offer(&file.name, outline);
        }
        let about = |error: Error| error.about(&file.name).hint("name it again when you open the file");
        let sample = self.shared.store.sample(&file.sha256).map_err(about)?;
        std::fs::read(sample.path()).map_err(|error| about(Error::new(ErrorCode::Storage, error.to_string())))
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
