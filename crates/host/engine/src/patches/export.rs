//! The patched file, as a program of its own that knows what the original did.

use std::path::Path;

use program::patch::Patch;
use program::{Author, BinaryId, Entity, Error, ErrorCode, Kind, OpenOptions, Result, Rva, Warning};

use crate::{Engine, View};

/// The title of the note that holds the SHA-256 of an export's original.
const ORIGINAL: &str = "patched from";

fn original() -> Entity {
    Entity::keyed(Kind::Note, Rva(0), ORIGINAL)
}

impl View {
    /// With no patch, these are the original's bytes.
    pub fn file_bytes(&self) -> Result<(Vec<u8>, Vec<Warning>)> {
        let unpatched = || {
            let bytes = std::fs::read(self.program.sample()).map(|it| (it, Vec::new()));
            bytes.map_err(|error| {
                Error::new(ErrorCode::Storage, format!("cannot read the store's copy: {error}"))
            })
        };
        let patches = Vec::from_iter(self.patches());
        if patches.is_empty() { unpatched() } else { self.program.rewritten(patches) }
    }
}

impl Engine {
    /// Opens an export, and gives it each value of its original that it has none for.
    pub fn bequeath(&self, view: &View, path: &Path, author: &Author) -> Result<BinaryId> {
        self.bequeath_to(
            view,
            self.take_in(path)?,
            &path.file_name().unwrap_or_default().to_string_lossy(),
            author,
        )
    }

    /// As [`Self::bequeath`], for an export that is sent somewhere.
    pub fn bequeath_to_bytes(
        &self,
        view: &View,
        bytes: &[u8],
        name: &str,
        author: &Author,
    ) -> Result<BinaryId> {
        let sample = self.shared.store.sample(&self.keep(bytes, name)?.sha256)?;
        self.bequeath_to(view, sample, name, author)
    }

    fn bequeath_to(
        &self,
        view: &View,
        sample: store::Sample,
        name: &str,
        author: &Author,
    ) -> Result<BinaryId> {
        if sample.sha256 == view.program.sha256() {
            return Ok(view.program.id().clone());
        }
        let options = OpenOptions { origin: None, ..view.program.options().clone() };
        let heir = self.program(sample, &options, None, None, name)?.uncorrected_view()?;
        let mut values = Patch::with_implied(&view.knowledge);
        values.set(original(), Some(view.program.sha256().into()));
        let wanted = values
            .iter()
            .filter(|(entity, _)| entity.kind != Kind::Patch && heir.knowledge.get(entity).is_none());
        heir.restore(author, wanted.map(|(entity, value)| (entity.clone(), Some(value.into()))).collect())?;
        Ok(heir.program.id().clone())
    }
}
