//! Files as such, whether or not they are programs, and the files that are recovered from them.

use std::path::Path;
use std::sync::Arc;

use program::makeup::{Makeup, Match, Part};
use program::{Error, ErrorCode, Knowledge, Layout, OpenOptions, Origin, Result};
use sha2::{Digest, Sha256};
use store::{Sample, Source};
use worker::{Query, Recovered, query};

use crate::opened::SLOW;
use crate::{Engine, Program};

/// A file that the store has.
#[derive(Clone, Debug)]
pub struct File {
    pub sha256: String,
    /// Only ever shown. A recovered file has it from the file around it.
    pub name: String,
    /// What it must be opened with.
    pub options: OpenOptions,
    sample: Arc<Sample>,
}

impl File {
    pub fn of(program: &Program) -> Self {
        Self {
            sha256: program.sha256().into(),
            name: program.file_name().into(),
            options: program.options().clone(),
            sample: program.shared.store.unchecked_sample(program.sha256()).into(),
        }
    }

    /// The store's copy. Only a confined process may read it.
    pub fn path(&self) -> &Path {
        self.sample.path()
    }

    /// Whether the store has it only for as long as this value lasts. See [`Engine::let_go`].
    pub fn is_held(&self) -> bool {
        self.sample.is_held()
    }
}

/// YARA rules, compiled.
pub struct Yara {
    /// Of their texts.
    pub sha256: String,
    compiled: Vec<u8>,
}

pub(crate) fn scratch(bytes: &[u8]) -> Result<tempfile::NamedTempFile> {
    let write =
        || tempfile::NamedTempFile::new().and_then(|file| std::fs::write(&file, bytes).map(|()| file));
    write().map_err(|error| Error::new(ErrorCode::Storage, format!("cannot write a scratch file: {error}")))
}

impl Engine {
    /// A file by its path, or one that the store has by its SHA-256 or a program's id.
    pub fn file(&self, binary: &Path) -> Result<File> {
        let (mut sample, records) = self.identify(binary)?;
        self.shared.store.keep(&mut sample)?;
        let stored = match records.first() {
            _ if binary.exists() || crate::images::split(binary).is_some() => None,
            Some(record) => Some(record.file_name.clone()),
            None => self.kept_name(&sample.sha256)?,
        };
        Ok(File {
            name: stored
                .unwrap_or_else(|| binary.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            options: records.into_iter().next().map(|it| it.options).unwrap_or_default(),
            sha256: sample.sha256.clone(),
            sample: sample.into(),
        })
    }

    /// A hash of a file with all that the store adds to it: how it is opened, and what is known about it.
    pub fn state_of(&self, sha256: &str) -> Result<String> {
        let store = &self.shared.store;
        let mut options = OpenOptions::default();
        let mut knowledge = Arc::<Knowledge>::default();
        if let Some(record) = store.find(sha256)?.into_iter().next() {
            store.refresh(record.main, &mut knowledge)?;
            options = OpenOptions { origin: None, ..record.options };
        }
        let values = Vec::from_iter(knowledge.iter());
        Ok(hex::encode(Sha256::digest(worker::encode(&(sha256, options, values)))))
    }

    /// Of a file by its path, or of one that the store has. Nothing is stored.
    pub fn sha256_of(&self, binary: &Path) -> Result<String> {
        match self.look_up(binary)? {
            Some((sha256, _)) => Ok(sha256),
            None => store::hashed(binary, self.settings().max_file_bytes).map(|(.., sha256)| sha256),
        }
    }

    pub fn open_file(&self, file: &File) -> Result<Arc<Program>> {
        self.open_as(Path::new(&file.sha256), &file.name, &file.options, &crate::Companions::default())
    }

    pub(crate) fn ask_about<Q: Query>(&self, path: &Path, request: &Q) -> Result<Q::Answer> {
        self.shared
            .pool
            .lease(&path.to_string_lossy(), || self.settings().launcher.start(path, 1))?
            .ask(request, SLOW)
    }

    pub fn makeup(&self, file: &File) -> Result<Makeup> {
        self.ask_about(file.path(), &query::Identify(self.settings().max_file_bytes))
    }

    /// For a file that is not a program. Their addresses are offsets.
    pub fn file_strings(&self, file: &File) -> Result<Vec<program::FoundString>> {
        self.ask_about(file.path(), &query::FileStrings)
    }

    /// Takes the name and the text of each file of rules.
    pub fn compile_yara(&self, sources: Vec<(String, String)>) -> Result<Yara> {
        let texts =
            sources.iter().fold(Sha256::new(), |hash, (_, text)| hash.chain_update(text.replace('\r', "")));
        let compiled = self.ask_about(scratch(b"rules")?.path(), &query::CompileRules(sources))?;
        Ok(Yara { sha256: hex::encode(texts.finalize()), compiled })
    }

    pub fn scan(&self, file: &File, rules: &Yara) -> Result<Vec<Match>> {
        self.ask_about(file.path(), &query::Scan(&rules.compiled))
    }

    /// Stores a part of a file as a file of its own. One of more than `most_kept` bytes is only held.
    pub fn extract(&self, parent: &File, part: Part, name: &str, most_kept: u64) -> Result<File> {
        let Recovered { bytes, place } = match part {
            Part::De4dot => Recovered { bytes: self.open_file(parent)?.cleaned()?, place: None },
            Part::Emulated => self.open_file(parent)?.ask_untaught(&query::Unpack)?,
            _ => {
                let request = query::Extract(part, self.settings().max_file_bytes);
                Recovered { bytes: self.ask_about(parent.path(), &request)?, place: None }
            }
        };
        let mut file =
            self.add(&bytes, name, Source::Parent(parent.sha256.clone()), bytes.len() as u64 <= most_kept)?;
        let recipe = format!(r#"{{"tool":"extract","arguments":{{"part":"{part}"}}}}"#);
        file.options.origin = Some(Origin { parent: parent.sha256.clone(), recipe });
        if let Some((base, entry)) = place {
            let arch = Some(self.open_file(parent)?.facts().image.arch);
            file.options = OpenOptions {
                arch,
                layout: Some(Layout::Raw),
                base: Some(base),
                entry: Some(entry),
                ..file.options
            };
        }
        Ok(file)
    }

    /// `recipe` is JSON that says how to make it again.
    pub fn keep_recovered(&self, parent: &File, bytes: &[u8], name: &str, recipe: String) -> Result<File> {
        let mut file = self.add(bytes, name, Source::Parent(parent.sha256.clone()), true)?;
        file.options.origin = Some(Origin { parent: parent.sha256.clone(), recipe });
        Ok(file)
    }

    /// Stores a file that has no path. Under roots, it counts as lying in the first.
    pub fn keep(&self, bytes: &[u8], name: &str) -> Result<File> {
        self.add(
            bytes,
            name,
            self.settings().serving.roots.first().cloned().map_or(Source::Unknown, Source::Path),
            true,
        )
    }

    fn add(&self, bytes: &[u8], name: &str, source: Source, is_for_good: bool) -> Result<File> {
        if bytes.is_empty() {
            return Err(Error::new(ErrorCode::UnsupportedFile, "it is empty"));
        }
        store::check_size(bytes.len() as u64, self.settings().max_file_bytes)?;
        let sample = self.shared.store.add(bytes, source, is_for_good)?;
        Ok(File {
            name: program::text::shorten(name, 200).into_owned(),
            options: OpenOptions::default(),
            sha256: sample.sha256.clone(),
            sample: sample.into(),
        })
    }

    /// Takes all that has been recorded or cached for a held file out again.
    pub fn let_go(&self, file: &File) -> Result<()> {
        let store = &self.shared.store;
        self.release_file(&file.sha256);
        self.shared.pool.release(|key, _| Path::new(key) == file.path());
        if store.has_for_good(&file.sha256) {
            return Ok(());
        }
        for record in store.find(&file.sha256)? {
            store.remove_program(&record.id, false)?;
        }
        std::fs::remove_dir_all(self.shared.cache.folder.join(&file.sha256)).ok();
        Ok(())
    }
}
