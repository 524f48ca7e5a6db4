//! The files that a command line's files and folders come to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use program::{Error, Result};

use crate::commands::files_under;

pub struct Sample {
    pub path: PathBuf,
    /// Of its report's folder. No other sample of the run has it.
    pub name: String,
    /// It is in a folder that was named, and was not named itself.
    pub is_found: bool,
}

impl Sample {
    /// `None` for a program that is given by its id.
    pub fn file_name(&self) -> Option<String> {
        self.path.file_name().filter(|_| self.path.exists()).map(|it| it.to_string_lossy().into_owned())
    }
}

/// Reports that lie among the samples are left out.
pub fn find(given: &[PathBuf], output: Option<&Path>) -> Result<Vec<Sample>> {
    let (mut samples, mut taken) = (Vec::new(), HashSet::from([super::SUMMARY.to_owned()]));
    let output = output.and_then(|it| it.canonicalize().ok());
    for path in given {
        let is_found = path.is_dir();
        if is_found && path.canonicalize().ok() == output {
            return Err(Error::invalid("the reports would go among the samples")
                .about(path.display())
                .hint("give -o another folder"));
        }
        let files = if is_found { files_under(path, output.as_deref())? } else { vec![path.clone()] };
        if files.is_empty() {
            return Err(Error::not_found("the folder has no files").about(path.display()));
        }
        for path in files {
            let own = path.file_name().map_or("file".into(), |name| name.to_string_lossy().into_owned());
            let mut candidates =
                std::iter::once(own.clone()).chain((2..).map(|number| format!("{own}-{number}")));
            let name =
                candidates.find(|candidate| taken.insert(candidate.to_lowercase())).unwrap_or_default();
            samples.push(Sample { path, name, is_found });
        }
    }
    Ok(samples)
}
