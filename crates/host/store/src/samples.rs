//! The store's own copy of each file, named by its SHA-256.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use program::{Error, ErrorCode, Result};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use crate::database::lock;
use crate::{Stamp, Store};

/// How many copies are remembered to be intact.
const MAX_REMEMBERED: usize = 4096;

/// A file's content, safe from later changes to the original.
#[derive(Debug)]
pub struct Sample {
    pub sha256: String,
    stored: PathBuf,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Stored,
    /// A new copy, which is deleted on drop unless [`Store::keep`] is called.
    Staged(NamedTempFile, Source),
    /// A copy that is never kept. It is deleted when its last user has gone.
    Held(Arc<TempPath>),
}

/// Where a file came from.
#[derive(Clone, Debug)]
pub enum Source {
    /// It has no link in it.
    Path(PathBuf),
    /// It was recovered from the file with this SHA-256.
    Parent(String),
    Unknown,
}

/// What this process knows of the samples.
#[derive(Default)]
pub(crate) struct Memory {
    intact: HashSet<Stamp>,
    held: HashMap<String, Weak<TempPath>>,
}

impl Sample {
    pub fn path(&self) -> &Path {
        match &self.place {
            Place::Stored => &self.stored,
            Place::Staged(copy, _) => copy.path(),
            Place::Held(copy) => copy,
        }
    }

    pub fn is_held(&self) -> bool {
        matches!(self.place, Place::Held(_))
    }

    /// Whether keeping it will replace a copy that is damaged.
    pub fn mends(&self) -> bool {
        matches!(self.place, Place::Staged(..)) && self.stored.exists()
    }
}

impl Store {
    pub(crate) fn sample_path(&self, sha256: &str) -> PathBuf {
        self.folder.join("samples").join(sha256)
    }

    pub fn has_for_good(&self, sha256: &str) -> bool {
        self.sample_path(sha256).is_file()
    }

    fn sample_at(&self, sha256: &str, place: Place) -> Sample {
        Sample { sha256: sha256.to_owned(), stored: self.sample_path(sha256), place }
    }

    /// The copy of a file that was kept earlier, or is being held. It may be gone or damaged.
    pub fn unchecked_sample(&self, sha256: &str) -> Sample {
        let held = lock(&self.memory).held.get(sha256).and_then(Weak::upgrade);
        self.sample_at(sha256, held.map_or(Place::Stored, Place::Held))
    }

    /// Fails unless the copy still has the hash that it is named by. It is read once for as long as it is unchanged.
    pub fn sample(&self, sha256: &str) -> Result<Sample> {
        let sample = self.unchecked_sample(sha256);
        let unusable = |how: &str| {
            Error::new(
                ErrorCode::Storage,
                format!("the store's copy of the file with SHA-256 {sha256} is {how}"),
            )
            .hint("open the file by its path again; no edit is lost")
        };
        let stamp = Stamp::of(sample.path()).ok_or_else(|| unusable("gone"))?;
        if !sample.is_held() && !lock(&self.memory).intact.contains(&stamp) {
            if sha256_of(sample.path()).ok().as_deref() != Some(sha256) {
                return Err(unusable("damaged"));
            }
            self.remember_intact(stamp);
        }
        Ok(sample)
    }

    fn remember_intact(&self, stamp: Stamp) {
        let intact = &mut lock(&self.memory).intact;
        if intact.len() >= MAX_REMEMBERED {
            intact.clear();
        }
        intact.insert(stamp);
    }

    /// The copy that the store has for good, if it is intact.
    fn known(&self, sha256: &str, source: &Source) -> Result<Option<Sample>> {
        let known = self.sample(sha256).ok().filter(|it| !it.is_held());
        if known.is_some() {
            self.add_source(sha256, source)?;
        }
        Ok(known)
    }

    /// Hashes a user's file, and copies it unless the store has it already.
    pub fn take_in(&self, path: &Path, max_bytes: u64) -> Result<Sample> {
        let unreadable = |error: io::Error| unreadable(path, &error);
        let (mut file, size, sha256) = hashed(path, max_bytes)?;
        let source = path.canonicalize().map_or(Source::Unknown, Source::Path);
        if let Some(known) = self.known(&sha256, &source)? {
            return Ok(known);
        }
        file.rewind().map_err(unreadable)?;
        let mut copy = self.staging.file().map_err(|error| self.failed(error))?;
        // Hashed again, so that the name is right even if the file is changing.
        let write = |bytes: &[u8]| copy.write_all(bytes).map_err(|error| self.failed(error));
        let sha256 = digest(file.take(size), write, unreadable)?;
        // Starts the trip to the disk now, so that `keep` has little left to wait for.
        if let Ok(early) = copy.as_file().try_clone() {
            std::thread::spawn(move || early.sync_all());
        }
        Ok(self.sample_at(&sha256, Place::Staged(copy, source)))
    }

    fn staged(&self, bytes: &[u8]) -> Result<NamedTempFile> {
        let mut copy = self.staging.file().map_err(|error| self.failed(error))?;
        copy.write_all(bytes).map_err(|error| self.failed(error))?;
        Ok(copy)
    }

    /// A file that lasts as long as the value does, and that nothing else can find.
    pub fn stage(&self, bytes: &[u8]) -> Result<Sample> {
        Ok(self.sample_at(
            &hex::encode(Sha256::digest(bytes)),
            Place::Staged(self.staged(bytes)?, Source::Unknown),
        ))
    }

    /// Adds a file that has no path. Unless it is for good, it is held: this process finds it like any other, for as
    /// long as it has a [`Sample`] of it.
    pub fn add(&self, bytes: &[u8], source: Source, is_for_good: bool) -> Result<Sample> {
        let sha256 = hex::encode(Sha256::digest(bytes));
        if let Some(known) = self.known(&sha256, &source)? {
            return Ok(known);
        }
        let copy = self.staged(bytes)?;
        if is_for_good {
            let mut sample = self.sample_at(&sha256, Place::Staged(copy, source));
            return self.keep(&mut sample).map(|()| sample);
        }
        let held = &mut lock(&self.memory).held;
        held.retain(|_, it| it.strong_count() > 0);
        let copy = held.get(&sha256).and_then(Weak::upgrade).unwrap_or_else(|| copy.into_temp_path().into());
        held.insert(sha256.clone(), Arc::downgrade(&copy));
        Ok(self.sample_at(&sha256, Place::Held(copy)))
    }

    /// Makes a new copy permanent.
    pub fn keep(&self, sample: &mut Sample) -> Result<()> {
        let (copy, source) = match std::mem::replace(&mut sample.place, Place::Stored) {
            Place::Staged(copy, source) => (copy, source),
            other => {
                sample.place = other;
                return Ok(());
            }
        };
        let persist = || {
            copy.as_file().sync_all()?;
            // Windows does not replace a file that is in use, as it is if another process has just added the same.
            if let Err(refusal) = copy.persist(&sample.stored)
                && !sha256_of(&sample.stored).is_ok_and(|it| it == sample.sha256)
            {
                return Err(refusal.error);
            }
            if cfg!(unix) { File::open(self.folder.join("samples"))?.sync_all() } else { Ok(()) }
        };
        persist().map_err(|error: io::Error| self.failed(error))?;
        if let Some(stamp) = Stamp::of(&sample.stored) {
            self.remember_intact(stamp);
        }
        self.add_source(&sample.sha256, &source)
    }

    /// The paths that a file has been opened by, or that the files around it have.
    pub fn sources(&self, sha256: &str) -> Result<Vec<PathBuf>> {
        self.rows("SELECT path FROM sources WHERE sha256 = ?1", [sha256], |row| {
            row.get::<_, String>(0).map(Into::into)
        })
    }

    fn add_source(&self, sha256: &str, source: &Source) -> Result<()> {
        let mut paths = match source {
            Source::Path(path) => vec![PathBuf::from(&*path.to_string_lossy())],
            Source::Parent(parent) => self.sources(parent)?,
            Source::Unknown => Vec::new(),
        };
        let known = HashSet::<PathBuf>::from_iter(self.sources(sha256)?);
        paths.retain(|path| !known.contains(path));
        if paths.is_empty() {
            return Ok(());
        }
        self.write_without_waiting(|connection| {
            let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO sources VALUES (?1, ?2)")?;
            paths.iter().try_for_each(|path| insert.execute([sha256, &path.to_string_lossy()]).map(drop))
        })
    }
}

pub fn is_sha256(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Of a regular file.
pub fn sha256_of(path: &Path) -> Result<String> {
    let unreadable = |error: io::Error| unreadable(path, &error);
    digest(File::open(path).map_err(unreadable)?, |_| Ok(()), unreadable)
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
        size => {
            return check_size(size, max_bytes).map(|()| size).map_err(|error| error.about(path.display()));
        }
    };
    Err(problem.about(path.display()))
}

pub fn check_size(size: u64, max_bytes: u64) -> Result<()> {
    if size <= max_bytes {
        return Ok(());
    }
    let message = format!(
        "the file is too large: {} MB, and the limit is {} MB",
        size.div_ceil(1 << 20),
        max_bytes >> 20
    );
    Err(Error::new(ErrorCode::FileTooLarge, message).hint("raise it with --max-file-mb"))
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
