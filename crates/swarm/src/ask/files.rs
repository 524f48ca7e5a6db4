//! The run's output folder. Nothing is written outside it, and no file that the run did not make is replaced.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agent::Outcome;
use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Run;

/// What the names of the decisions that hold the paths of written files start with.
pub const RECORDS: &str = "file/";
/// A model's files go in a folder of their own, so that none is taken for part of a project around it.
const MODELS_FOLDER: &str = "files";
const MAX_FILES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct NewFile {
    /// A plain name such as protocol.h, with no folder.
    name: String,
    content: String,
}

fn unwritable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot write to {}: {error}", path.display()))
}

/// A folder that is given is tried at once, before anything is spent.
pub fn folder(run: &Run, given: Option<&Path>) -> Result<PathBuf> {
    let Some(given) = given else {
        return Ok(run
            .decision("folder")
            .map_err(|halt| run.explain(halt))?
            .unwrap_or_else(|| run.runs().folder(&run.id)));
    };
    let folder = fs::create_dir_all(given)
        .and_then(|()| tempfile::tempfile_in(given))
        .and_then(|_| given.canonicalize());
    let folder = folder.map_err(|error| unwritable(given, error))?;
    run.record("folder", &folder.to_str().ok_or_else(|| unwritable(given, "its path is not Unicode"))?)
        .map_err(|halt| run.explain(halt))?;
    Ok(folder)
}

/// The file appears whole or not at all. A link in its place is replaced, not followed.
pub fn save(path: &Path, text: &str) -> Result<()> {
    let save = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        Ok(file.persist(path).map(drop)?)
    };
    save().map_err(|error| unwritable(path, error))
}

pub fn write(run: &Run, folder: &Path, NewFile { name, content }: NewFile) -> agent::Result<Outcome> {
    let is_plain = name.len() <= 100
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._- ".contains(c));
    let (path, written) =
        (folder.join(MODELS_FOLDER).join(&name), run.decisions::<PathBuf>(RECORDS).unwrap_or_default());
    let problem = match written.contains(&path) {
        _ if !is_plain => {
            "the name may have only letters, digits, spaces, `.`, `_` and `-`, and no folder".into()
        }
        _ if folder.join(MODELS_FOLDER).is_symlink() => "the folder for files is a link".into(),
        false if written.len() >= MAX_FILES => format!("a run may write {MAX_FILES} files"),
        false if path.symlink_metadata().is_ok() => "a file of that name exists; choose another".into(),
        _ => {
            run.record(&format!("{RECORDS}{}", path.display()), &path.to_string_lossy())?;
            return Ok(save(&path, &content).map_or_else(
                |error| crate::desk::failure(&error),
                |()| Outcome::text(format!("wrote {name}")),
            ));
        }
    };
    Ok(Outcome::error(format!("error: {problem}")))
}
