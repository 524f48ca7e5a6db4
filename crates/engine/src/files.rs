//! Files as such, whether or not they are programs, and the files that are recovered from them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use program::makeup::{Makeup, Match, Part};
use program::{Error, ErrorCode, Layout, OpenOptions, Origin, Result};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use worker::{Recovered, Request};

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
    path: PathBuf,
}

impl File {
    pub fn of(program: &Program) -> Self {
        Self {
            sha256: program.sha256().into(),
            name: program.file_name().into(),
            options: program.options().clone(),
            path: program.sample().into(),
        }
    }

    /// The store's copy. Only a confined process may read it.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// YARA rules, compiled.
pub struct Yara {
    /// Of their texts.
    pub sha256: String,
    compiled: Vec<u8>,
}

fn scratch(bytes: &[u8]) -> Result<tempfile::NamedTempFile> {
    let write =
        || tempfile::NamedTempFile::new().and_then(|file| std::fs::write(&file, bytes).map(|()| file));
    write().map_err(|error| Error::new(ErrorCode::Storage, format!("cannot write a scratch file: {error}")))
}

impl Engine {
    /// A file by its path, or one that the store has by its SHA-256 or a program's id.
    pub fn file(&self, binary: &Path) -> Result<File> {
        let (mut sample, records) = self.identify(binary)?;
        self.shared.store.keep(&mut sample)?;
        let stored = records.first().filter(|_| !binary.exists()).map(|it| it.file_name.clone());
        Ok(File {
            name: stored
                .unwrap_or_else(|| binary.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            options: records.into_iter().next().map(|it| it.options).unwrap_or_default(),
            path: sample.path().into(),
            sha256: sample.sha256,
        })
    }

    pub fn open_file(&self, file: &File) -> Result<Arc<Program>> {
        self.open_as(Path::new(&file.sha256), &file.name, &file.options, &crate::Companions::default())
    }

    fn ask_about<T: DeserializeOwned>(&self, path: &Path, request: &Request) -> Result<T> {
        self.shared
            .pool
            .lease(&path.to_string_lossy(), || self.settings().launcher.start(path))?
            .ask(request, SLOW)
    }

    pub fn makeup(&self, file: &File) -> Result<Makeup> {
        self.ask_about(&file.path, &Request::Identify)
    }

    /// Takes the name and the text of each file of rules.
    pub fn compile_yara(&self, sources: Vec<(String, String)>) -> Result<Yara> {
        let texts =
            sources.iter().fold(Sha256::new(), |hash, (_, text)| hash.chain_update(text.replace('\r', "")));
        let compiled = self.ask_about(scratch(b"rules")?.path(), &Request::CompileRules(sources))?;
        Ok(Yara { sha256: hex::encode(texts.finalize()), compiled })
    }

    pub fn scan(&self, file: &File, rules: &Yara) -> Result<Vec<Match>> {
        self.ask_about(&file.path, &Request::Scan(&rules.compiled))
    }

    /// Stores a part of a file as a file of its own.
    pub fn extract(&self, parent: &File, part: Part, name: &str) -> Result<File> {
        let recipe = format!(r#"{{"tool":"extract","arguments":{{"part":"{part}"}}}}"#);
        if part == Part::De4dot {
            return self.keep_recovered(parent, &self.open_file(parent)?.cleaned()?, name, recipe);
        }
        if part != Part::Emulated {
            let bytes: Vec<u8> =
                self.ask_about(&parent.path, &Request::Extract(part, self.settings().max_file_bytes))?;
            return self.keep_recovered(parent, &bytes, name, recipe);
        }
        let program = self.open_file(parent)?;
        let Recovered { bytes, place } = program.ask_untaught(&Request::Unpack)?;
        let mut file = self.keep_recovered(parent, &bytes, name, recipe)?;
        if let Some((base, entry)) = place {
            let arch = Some(program.facts().image.arch);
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
        let mut file = self.keep(bytes, name)?;
        file.options.origin = Some(Origin { parent: parent.sha256.clone(), recipe });
        Ok(file)
    }

    /// Stores a file that has no path.
    pub fn keep(&self, bytes: &[u8], name: &str) -> Result<File> {
        if bytes.is_empty() {
            return Err(Error::new(ErrorCode::UnsupportedFile, "it is empty"));
        }
        let mut sample = self.shared.store.take_in(scratch(bytes)?.path(), self.settings().max_file_bytes)?;
        self.shared.store.keep(&mut sample)?;
        Ok(File {
            name: program::text::shorten(name, 200).into_owned(),
            options: OpenOptions::default(),
            path: sample.path().into(),
            sha256: sample.sha256,
        })
    }
}
