//! The one way in which files are written for a user.
//!
//! A file is replaced or deleted only if reswarm wrote it, about the same subject, and nobody has changed it
//! since. The store has the record of that, so a file that was written from another store counts as someone
//! else's. If any file of a set is in the way, none is written. Each appears whole or not at all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use program::{BinaryId, Error, ErrorCode, Result};
use sha2::{Digest, Sha256};

use crate::Engine;
use crate::confinement::{real, reserved_on_windows};

/// How many files in the way an error names.
const MAX_NAMED: usize = 3;

/// What a file is about.
#[derive(Clone, Copy)]
pub enum Subject<'s> {
    /// Notes, code and answers, which belong to one slice of a file.
    Program(&'s BinaryId),
    /// A report on the file with this SHA-256, or a part of it.
    File(&'s str),
    /// The summary of a folder of reports.
    Batch,
    Store,
}

pub enum Content {
    Bytes(Vec<u8>),
    CopyOf(PathBuf),
}

/// Who may do what with a new file. One that is replaced keeps its permissions.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    /// As the umask has it.
    Usual,
    AsProgram,
    OnlyOwner,
}

pub struct NewFile {
    pub path: PathBuf,
    pub content: Content,
    pub readers: Readers,
}

impl NewFile {
    pub fn new(path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), content: Content::Bytes(content.into()), readers: Readers::Usual }
    }
}

#[derive(Clone)]
pub struct Outputs<'o> {
    engine: &'o Engine,
    subject: String,
    force: bool,
    inputs: Option<&'o HashSet<PathBuf>>,
    /// The hashes of contents that are known to be ours without a record.
    vouched: Vec<String>,
}

/// What is at a path now.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Absent,
    Ours,
    Changed,
    OfAnotherSubject,
    Foreign,
}

struct Place {
    /// With no link among its folders.
    real: PathBuf,
    standing: Standing,
    sha256: String,
}

impl Engine {
    pub fn outputs(&self, subject: Subject) -> Outputs<'_> {
        let subject = match subject {
            Subject::Program(id) => &id.0,
            Subject::File(sha256) => sha256,
            Subject::Batch => "batch",
            Subject::Store => "store",
        };
        Outputs { engine: self, subject: subject.into(), force: false, inputs: None, vouched: Vec::new() }
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn unwritable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot write {}: {why}", path.display()))
}

impl<'o> Outputs<'o> {
    /// With `force`, any regular file that is no input is replaced.
    #[must_use]
    pub fn forced(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// These files are never replaced. Their paths have no links in them.
    #[must_use]
    pub fn sparing(self, inputs: &'o HashSet<PathBuf>) -> Self {
        Self { inputs: Some(inputs), ..self }
    }

    /// Counts a file as ours if it holds just this, which the caller can make again or is saving elsewhere.
    #[must_use]
    pub fn vouching_for(mut self, content: impl AsRef<[u8]>) -> Self {
        self.vouched.push(sha256(content.as_ref()));
        self
    }

    /// Fails for what no force can replace.
    fn look_at(&self, path: &Path) -> Result<Place> {
        self.engine.settings().permit(path)?;
        if cfg!(windows)
            && let Some(name) = reserved_on_windows(path)
        {
            return Err(unwritable(path, format!("Windows does not allow the name `{name}`")));
        }
        let absolute = std::path::absolute(path).map_err(|error| unwritable(path, error))?;
        let real = absolute
            .parent()
            .and_then(real)
            .zip(absolute.file_name())
            .map(|(folder, name)| folder.join(name));
        let real = real.ok_or_else(|| unwritable(path, "the path leads nowhere"))?;
        let in_the_way = |what: &str| {
            Err(Error::new(ErrorCode::Conflict, format!("{} {what}", path.display()))
                .hint("choose another path"))
        };
        let metadata = match real.symlink_metadata() {
            Ok(metadata) => metadata,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Place { real, standing: Standing::Absent, sha256: String::new() });
            }
            Err(error) => return Err(unwritable(path, error)),
        };
        if metadata.is_dir() {
            return in_the_way("exists, and is a folder");
        }
        if !metadata.is_file() {
            return in_the_way("exists, and is a link, a pipe or a device");
        }
        let sha256 = store::sha256_of(&real)?;
        let records = self.engine.shared.store.written_at(&real)?;
        let standing = match records.iter().find(|it| it.sha256 == sha256) {
            // Nothing is lost with an empty file, such as `mktemp` makes.
            _ if metadata.len() == 0 || self.vouched.contains(&sha256) => Standing::Ours,
            Some(record) if record.subject == self.subject => Standing::Ours,
            None if records.iter().any(|it| it.subject == self.subject) => Standing::Changed,
            Some(_) => Standing::OfAnotherSubject,
            None => Standing::Foreign,
        };
        Ok(Place { real, standing, sha256 })
    }

    /// Fails if any of the places may not be written to. Each comes with the path that the user knows it by.
    fn refuse_any<'p>(&self, places: impl Iterator<Item = (&'p Path, &'p Place)>) -> Result<()> {
        let mut problems = Vec::new();
        for (path, place) in places {
            if self.inputs.is_some_and(|inputs| inputs.contains(&place.real)) {
                let message = format!("writing {} would overwrite the input", path.display());
                return Err(Error::new(ErrorCode::Conflict, message).hint("choose another path"));
            }
            let why = match place.standing {
                Standing::Absent | Standing::Ours => continue,
                _ if self.force => continue,
                Standing::Changed => "has been changed since reswarm wrote it",
                Standing::OfAnotherSubject => "was written for another program",
                Standing::Foreign => "exists, and reswarm did not write it from this store",
            };
            problems.push(format!("{} {why}", path.display()));
        }
        if problems.is_empty() {
            return Ok(());
        }
        if problems.len() > MAX_NAMED {
            let more = problems.split_off(MAX_NAMED).len();
            problems.push(format!("{more} more files are in the way"));
        }
        let message = format!("nothing was written: {}", problems.join("; "));
        Err(Error::new(ErrorCode::Conflict, message)
            .hint("choose another path, or give --force to replace what is there"))
    }

    /// Fails now if writing to these paths would, so that no work is done in vain.
    pub fn check<P: AsRef<Path>>(&self, paths: impl IntoIterator<Item = P>) -> Result<()> {
        let paths = Vec::from_iter(paths);
        let places = paths.iter().map(|it| self.look_at(it.as_ref())).collect::<Result<Vec<_>>>()?;
        self.refuse_any(paths.iter().map(AsRef::as_ref).zip(&places))
    }

    /// Of these files, those that reswarm has written about the subject, changed since or not.
    pub fn written_among(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let is_recorded = |path: &PathBuf| {
            let records = real(path).and_then(|real| self.engine.shared.store.written_at(&real).ok());
            records.is_some_and(|all| all.iter().any(|it| it.subject == self.subject))
        };
        paths.into_iter().filter(is_recorded).collect()
    }

    pub fn write_one(&self, path: &Path, content: impl Into<Vec<u8>>) -> Result<()> {
        self.write(&[NewFile::new(path, content)], &[])
    }

    /// Writes the files in their order, and then deletes the obsolete ones. A file that is right already is left alone.
    pub fn write(&self, files: &[NewFile], obsolete: &[PathBuf]) -> Result<()> {
        let mut changes = Vec::new();
        for file in files {
            let place = self.look_at(&file.path)?;
            let sha256 = match &file.content {
                Content::Bytes(bytes) => sha256(bytes),
                Content::CopyOf(path) => store::sha256_of(path)?,
            };
            if sha256 != place.sha256 {
                changes.push((file, place, sha256));
            }
        }
        let deletions = obsolete
            .iter()
            .map(|path| Ok((path.as_path(), self.look_at(path)?)))
            .collect::<Result<Vec<_>>>()?;
        let replaced = changes.iter().map(|(file, place, _)| (file.path.as_path(), place));
        self.refuse_any(replaced.chain(deletions.iter().map(|(path, place)| (*path, place))))?;

        // The record comes first, so that no file of ours is ever without one.
        let store = &self.engine.shared.store;
        let mut records =
            Vec::from_iter(changes.iter().map(|(_, place, sha256)| (place.real.as_path(), sha256.as_str())));
        store.will_write(&self.subject, &records)?;
        for (file, place, _) in &changes {
            put(file, place).map_err(|error| unwritable(&file.path, error))?;
        }
        for (path, place) in &deletions {
            fs::remove_file(&place.real).map_err(|error| unwritable(path, error))?;
            records.push((&place.real, ""));
        }
        store.has_written(&records)
    }
}

fn put(file: &NewFile, place: &Place) -> io::Result<()> {
    let folder = place.real.parent().unwrap_or(Path::new("/"));
    match file.readers {
        Readers::OnlyOwner if !folder.exists() => store::private::create_folder(folder)?,
        _ => fs::create_dir_all(folder)?,
    }
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode(file.readers, &place.real));
    let mut copy = tempfile::Builder::new().make_in(folder, |path| options.open(path))?;
    match &file.content {
        Content::Bytes(bytes) => copy.write_all(bytes)?,
        Content::CopyOf(path) => drop(io::copy(&mut File::open(path)?, copy.as_file_mut())?),
    }
    // A power cut must cost neither a backup, nor both the old file and the new.
    if place.standing != Standing::Absent || file.readers == Readers::OnlyOwner {
        copy.as_file().sync_all()?;
    }
    if place.standing == Standing::Absent {
        copy.persist_noclobber(&place.real)?;
    } else {
        copy.persist(&place.real)?;
    }
    Ok(())
}

#[cfg(unix)]
fn mode(readers: Readers, old: &Path) -> u32 {
    use std::os::unix::fs::PermissionsExt;
    let old = old.metadata().map_or(0o666, |it| it.permissions().mode() & 0o666);
    match readers {
        Readers::Usual => old,
        // Whoever may read it may run it.
        Readers::AsProgram => old | (old & 0o444) >> 2,
        Readers::OnlyOwner => 0o600,
    }
}
