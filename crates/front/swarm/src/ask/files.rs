//! The run's output folder. Nothing is written outside it.

use std::fs;
use std::path::{Path, PathBuf};

use agent::Outcome;
use engine::{Outputs, Subject};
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

pub struct Folder {
    pub path: PathBuf,
    /// The file for the answer to the last question.
    pub answer: PathBuf,
    force: bool,
}

fn outputs(run: &Run) -> Outputs<'_> {
    run.crew.engine.outputs(Subject::Program(run.shared.program().id()))
}

impl Folder {
    /// Fails at once, before anything is spent, if the answer could not be written.
    pub fn new(run: &Run, given: Option<&Path>, question_count: usize, force: bool) -> Result<Self> {
        let path = match given {
            Some(given) => {
                let usable = fs::create_dir_all(given).and_then(|()| tempfile::tempfile_in(given));
                usable.and_then(|_| given.canonicalize()).map_err(|error| unwritable(given, error))?
            }
            None => run
                .decision("folder")
                .map_err(|halt| run.explain(halt))?
                .unwrap_or_else(|| run.runs().folder(&run.id)),
        };
        let name =
            if question_count == 1 { "answer.json".into() } else { format!("answer-{question_count}.json") };
        let answer = path.join(name);
        outputs(run).forced(force).check([&answer])?;
        if given.is_some() {
            let text = path.to_str().ok_or_else(|| unwritable(&path, "its path is not Unicode"))?;
            run.record("folder", &text).map_err(|halt| run.explain(halt))?;
        }
        Ok(Self { path, answer, force })
    }

    pub fn save_answer(&self, run: &Run, text: String) -> Result<()> {
        outputs(run).forced(self.force).write_one(&self.answer, text)
    }
}

pub fn write(run: &Run, folder: &Path, NewFile { name, content }: NewFile) -> agent::Result<Outcome> {
    let is_plain = name.len() <= 100
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._- ".contains(c));
    let path = folder.join(MODELS_FOLDER).join(&name);
    let written = run.decisions::<PathBuf>(RECORDS).unwrap_or_default();
    let problem = if !is_plain {
        "the name may have only letters, digits, spaces, `.`, `_` and `-`, and no folder".into()
    } else if folder.join(MODELS_FOLDER).is_symlink() {
        "the folder for files is a link".into()
    } else if written.len() >= MAX_FILES && !written.contains(&path) {
        format!("a run may write {MAX_FILES} files")
    } else {
        match outputs(run).write_one(&path, content) {
            Ok(()) => {
                run.record(&format!("{RECORDS}{}", path.display()), &path.to_string_lossy())?;
                return Ok(Outcome::text(format!("wrote {name}")));
            }
            Err(error) if error.code == ErrorCode::Conflict => {
                "a file of that name exists; choose another".into()
            }
            Err(error) => error.to_string(),
        }
    };
    Ok(Outcome::error(format!("error: {problem}")))
}
