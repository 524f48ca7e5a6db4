//! What the store keeps about a file beside its bytes: the name of one that is no program, and a report that a model added to.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use program::{Error, ErrorCode, Result};

use crate::{Engine, File};

const NAME: &str = "name";
const REPORT: &str = "report.json";

/// A file that is no program.
pub struct PlainFile {
    pub sha256: String,
    pub name: String,
    pub size: u64,
}

fn failed(error: io::Error) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot use the store's folder `files`: {error}"))
}

impl Engine {
    /// It has a folder for each file's SHA-256.
    pub(crate) fn kept_folder(&self) -> PathBuf {
        self.shared.store.folder().join("files")
    }

    fn keep_about(&self, sha256: &str, what: &str, text: &str) -> Result<()> {
        let folder = self.kept_folder().join(sha256);
        fs::create_dir_all(&folder).map_err(failed)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder).map_err(failed)?;
        file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all()).map_err(failed)?;
        file.persist(folder.join(what)).map(drop).map_err(|it| failed(it.error))
    }

    fn kept_about(&self, sha256: &str, what: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.kept_folder().join(sha256).join(what)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(failed),
        }
    }

    /// A file that is no program has no record to hold its name.
    pub fn keep_name(&self, file: &File) -> Result<()> {
        self.keep_about(&file.sha256, NAME, &file.name)
    }

    pub(crate) fn kept_name(&self, sha256: &str) -> Result<Option<String>> {
        self.kept_about(sha256, NAME)
    }

    /// It replaces the last one on the same file.
    pub fn keep_report(&self, sha256: &str, json: &str) -> Result<()> {
        self.keep_about(sha256, REPORT, json)
    }

    pub fn kept_report(&self, file: &File) -> Result<Option<String>> {
        self.kept_about(&file.sha256, REPORT)
    }

    pub(crate) fn has_kept_report(&self, sha256: &str) -> bool {
        self.kept_folder().join(sha256).join(REPORT).exists()
    }

    /// Those with a kept name that are within reach, the last to be named first.
    pub fn plain_files(&self) -> Result<Vec<PlainFile>> {
        let (store, mut all) = (&self.shared.store, Vec::new());
        for entry in fs::read_dir(self.kept_folder()).into_iter().flatten().flatten() {
            let sha256 = entry.file_name().to_string_lossy().into_owned();
            if store::is_sha256(&sha256)
                && let Ok(metadata) = store.unchecked_sample(&sha256).path().metadata()
                && let Some(name) = self.kept_name(&sha256)?
                && store.find(&sha256)?.is_empty()
                && self.is_within_roots(&sha256)?
            {
                let named = entry.path().join(NAME).metadata().and_then(|it| it.modified()).ok();
                all.push((Reverse(named), PlainFile { sha256, name, size: metadata.len() }));
            }
        }
        all.sort_by_key(|it| it.0);
        Ok(all.into_iter().map(|it| it.1).collect())
    }
}
