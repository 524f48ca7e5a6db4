//! The store's own copy of each file, named by its SHA-256.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use program::{Error, ErrorCode, Result};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::Store;

/// A file's content, safe from later changes to the original.
pub struct Sample {
    pub sha256: String,
    stored: PathBuf,
    /// A new copy, which is deleted on drop unless [`Store::keep`] is called.
    staged: Option<NamedTempFile>,
}

impl Sample {
    pub fn path(&self) -> &Path {
        self.staged.as_ref().map_or(&self.stored, NamedTempFile::path)
    }
}

impl Store {
    /// The copy of a file that was kept earlier.
    pub fn sample(&self, sha256: &str) -> Sample {
        Sample { sha256: sha256.to_owned(), stored: self.folder.join("samples").join(sha256), staged: None }
    }

    /// Hashes a user's file, and copies it unless the store has it already.
    pub fn take_in(&self, path: &Path, max_bytes: u64) -> Result<Sample> {
        let unreadable = |error: io::Error| unreadable(path, &error);
        let (mut file, size, sha256) = hashed(path, max_bytes)?;
        let known = self.sample(&sha256);
        if fs::metadata(&known.stored).is_ok_and(|stored| stored.len() == size) {
            return Ok(known);
        }
        file.rewind().map_err(unreadable)?;
        let mut copy =
            NamedTempFile::new_in(self.folder.join("samples")).map_err(|error| self.failed(error))?;
        // Hashed again, so that the name is right even if the file is changing.
        let sha256 = digest(
            file.take(size),
            |bytes| copy.write_all(bytes).map_err(|error| self.failed(error)),
            unreadable,
        )?;
        // Starts the trip to the disk now, so that `keep` has little left to wait for.
        if let Ok(early) = copy.as_file().try_clone() {
            std::thread::spawn(move || early.sync_all());
        }
        Ok(Sample { staged: Some(copy), ..self.sample(&sha256) })
    }

    /// A file that lasts as long as the value does.
    pub fn stage(&self, bytes: &[u8]) -> Result<Sample> {
        let mut copy =
            NamedTempFile::new_in(self.folder.join("samples")).map_err(|error| self.failed(error))?;
        copy.write_all(bytes).map_err(|error| self.failed(error))?;
        Ok(Sample { staged: Some(copy), ..self.sample(&hex::encode(Sha256::digest(bytes))) })
    }

    /// Makes a new copy permanent.
    pub fn keep(&self, sample: &mut Sample) -> Result<()> {
        let Some(copy) = sample.staged.take() else { return Ok(()) };
        let persist = || {
            copy.as_file().sync_all()?;
            copy.persist(&sample.stored)?;
            if cfg!(unix) { File::open(self.folder.join("samples"))?.sync_all() } else { Ok(()) }
        };
        persist().map_err(|error: io::Error| self.failed(error))
    }
}

/// A user's file with its size and its SHA-256.
pub fn hashed(path: &Path, max_bytes: u64) -> Result<(File, u64, String)> {
    let (size, unreadable) = (check(path, max_bytes)?, |error: io::Error| unreadable(path, &error));
    let mut file = File::open(path).map_err(unreadable)?;
    digest((&mut file).take(size), |_| Ok(()), unreadable).map(|sha256| (file, size, sha256))
}

/// Returns the file's size. It is not opened first, because opening a pipe would wait for a writer.
fn check(path: &Path, max_bytes: u64) -> Result<u64> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, &error))?;
    let problem = match metadata.len() {
        _ if metadata.is_dir() => {
            Error::new(ErrorCode::UnreadableFile, "it is a folder").hint("name a file in it")
        }
        _ if !metadata.is_file() => Error::new(ErrorCode::UnreadableFile, "it is a pipe, socket or device")
            .hint("save it to a file first"),
        0 => Error::new(ErrorCode::UnsupportedFile, "the file is empty"),
        size if size > max_bytes => {
            let message = format!(
                "the file is too large: {} MB, and the limit is {} MB",
                size.div_ceil(1 << 20),
                max_bytes >> 20
            );
            Error::new(ErrorCode::FileTooLarge, message).hint("raise it with --max-file-mb")
        }
        size => return Ok(size),
    };
    Err(problem.about(path.display()))
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    let problem = match error.kind() {
        io::ErrorKind::NotFound => Error::not_found("no such file"),
        io::ErrorKind::PermissionDenied => {
            Error::new(ErrorCode::UnreadableFile, "cannot read it: permission denied")
        }
        _ => Error::new(ErrorCode::UnreadableFile, format!("cannot read it: {error}")),
    };
    problem.about(path.display())
}

fn digest(
    mut from: impl Read,
    mut each: impl FnMut(&[u8]) -> Result<()>,
    unreadable: impl Fn(io::Error) -> Error,
) -> Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 18]);
    loop {
        match from.read(&mut buffer).map_err(&unreadable)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => {
                hasher.update(&buffer[..count]);
                each(&buffer[..count])?;
            }
        }
    }
}
