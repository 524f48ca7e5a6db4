//! Makes a native program of the child's file: loads it with any patches, and analyses it or adopts its facts.

use std::borrow::Cow;

use analysis::{Analysis, Subject, Workings};
use memmap2::Mmap;
use program::patch::Patch;
use program::{
    Corrections, Declarations, Error, ErrorCode, Facts, Hints, Image, Memory, OpenOptions, References,
    Result, Revision, Role, Span,
};
use serde::de::DeserializeOwned;

use crate::protocol::{Side, decode, encode, unsealed};
use crate::query::{Adopt, Analyse, Revise};

pub struct Loaded<'a> {
    current: Version<'a>,
    /// The file as it is, if it has been patched.
    original: Option<Version<'a>>,
}

struct Version<'a> {
    loaded: loader::Loaded,
    /// Relocated.
    file: Cow<'a, [u8]>,
}

/// A program's facts, and the answer that says so.
pub struct Known {
    pub facts: Facts,
    pub declarations: Declarations,
    /// Each is encoded.
    pub answer: Vec<Vec<u8>>,
    /// Freeing it takes a while, which the parent need not wait for.
    pub remains: Box<dyn Send>,
}

fn damaged() -> Error {
    Error::new(ErrorCode::WorkerFailed, "the cached facts are damaged")
}

impl Known {
    pub fn adopt(Adopt(facts, revision): &Adopt) -> Result<Self> {
        let (mut facts, mut declarations) = decode(facts.0).ok_or_else(damaged)?;
        if let Some(revision) = revision {
            let (revision, other): (Revision, Option<_>) = decode(revision.0).ok_or_else(damaged)?;
            facts = revision.facts(facts).ok_or_else(damaged)?;
            declarations = other.unwrap_or(declarations);
        }
        Ok(Self { facts, declarations, answer: Vec::new(), remains: Box::new(()) })
    }
}

impl Version<'_> {
    fn memory(&self) -> Memory<'_> {
        Memory { image: &self.loaded.image, bytes: self.loaded.rewritten.as_deref().unwrap_or(&self.file) }
    }
}

impl<'a> Loaded<'a> {
    /// `copy` has the same bytes as `file`.
    pub fn new(file: &[u8], copy: &'a mut [u8], options: &OpenOptions, patches: &[Patch]) -> Result<Self> {
        let original = Version { loaded: loader::load(copy, options)?, file: Cow::Borrowed(copy) };
        if patches.is_empty() {
            return Ok(Self { current: original, original: None });
        }
        let (mut patched, _) = crate::file::original(file, &original.loaded, options).patched(patches)?;
        let current = Version { loaded: loader::load(&mut patched, options)?, file: patched.into() };
        Ok(Self { current, original: Some(original) })
    }

    pub fn image(&self) -> &Image {
        &self.current.loaded.image
    }

    /// The hints, and the bytes that the image's offsets count in.
    pub fn end(self) -> (Hints, Cow<'a, [u8]>) {
        let Version { loaded, file } = self.current;
        (loaded.hints, loaded.rewritten.map_or(file, Cow::Owned))
    }

    pub fn analyse(&mut self, Analyse(sides): &Analyse) -> Result<Known> {
        let (analysis, declarations) = self.run(sides, &Corrections::default(), analysis::analyse)?;
        let Analysis { facts, references, workings } = analysis;
        let (workings_part, (facts_part, references_part)) =
            rayon::join(|| encode(&workings), || (encode(&(&facts, &declarations)), encode(&references)));
        let answer = vec![facts_part, references_part, workings_part];
        Ok(Known { facts, declarations, answer, remains: Box::new((references, workings)) })
    }

    pub fn revise(&mut self, Revise(sides, corrections): &Revise, earlier: &[Mmap]) -> Result<Known> {
        fn part<T: DeserializeOwned>(earlier: &[Mmap], number: usize) -> Result<T> {
            let value = earlier.get(number).and_then(|sealed| decode(unsealed(sealed)?));
            value.ok_or_else(|| Error::new(ErrorCode::Storage, "the cached analysis is missing or damaged"))
        }
        let read = || {
            (part::<(Facts, Declarations)>(earlier, 0), part::<References>(earlier, 1), self.changed_bytes())
        };
        let (workings, (old, old_references, changed)) = rayon::join(|| part::<Workings>(earlier, 2), read);
        let ((old_facts, old_declarations), old_references, workings) = (old?, old_references?, workings?);
        let revise =
            |subject: Subject| analysis::revise(subject, (&old_facts, &old_references, workings), changed);
        let (Analysis { facts, references, workings }, declarations) =
            self.run(sides, corrections, revise)?;
        let size = self.current.file.len() as u64;
        let revision = Revision::between((&old_facts, &old_references), (&facts, &references), size);
        // A patch can import more from a library that has declared it.
        let answer = vec![encode(&(revision, (declarations != old_declarations).then_some(&declarations)))];
        let remains = Box::new((old_facts, old_declarations, old_references, references, workings));
        Ok(Known { facts, declarations, answer, remains })
    }

    fn changed_bytes(&self) -> Option<Vec<Span>> {
        let Some(original) = &self.original else { return Some(Vec::new()) };
        let patched = &self.current;
        analysis::changed_bytes(
            (original.memory(), &original.loaded.hints),
            (patched.memory(), &patched.loaded.hints),
        )
    }

    fn run(
        &mut self,
        sides: &[Side],
        corrections: &Corrections,
        analyse: impl FnOnce(Subject) -> Result<Analysis>,
    ) -> Result<(Analysis, Declarations)> {
        let with =
            |role| sides.iter().filter(move |side| side.role == role).map(|side| (side.name, side.bytes));
        let Version { loaded, file } = &mut self.current;
        // Workers that adopt these facts do not read declarations, and must see the same image.
        let metadata = loaded.hints.metadata.clone();
        let mut declarations = loaded.read_declarations(file, &Vec::from_iter(with(Role::Debug)));
        for (name, svd) in with(Role::Svd) {
            loader::read_svd(loaded, &mut declarations, svd).map_err(|error| error.about(name))?;
        }
        for offer in with(Role::Library).filter_map(|(_, offer)| decode::<Declarations>(offer)) {
            declarations.imports.extend(offer.imports);
            for (name, definition) in offer.types {
                declarations.types.entry(name).or_insert(definition);
            }
        }
        let analysis = analyse(Subject {
            warnings: std::mem::take(&mut loaded.warnings),
            memory: self.current.memory(),
            hints: &self.current.loaded.hints,
            declarations: &declarations,
            corrections,
            signatures: &Vec::from_iter(with(Role::Signatures)),
        })?;
        self.current.loaded.hints.metadata = metadata;
        Ok((analysis, declarations))
    }
}
