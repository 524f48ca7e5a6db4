//! Looking after the store: checking it, copying it, and freeing space in it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use program::{BinaryId, Error, ErrorCode, Result};
use serde::Serialize;
use store::{Record, Work};

use crate::cache_limit::measure;
use crate::{Content, Engine, NewFile, Readers, Subject};

pub struct Health {
    pub program_count: usize,
    pub file_count: usize,
    /// The files that are damaged, or gone though a program needs them, by their names or hashes.
    pub unusable: Vec<String>,
}

#[derive(Serialize)]
pub struct Backup {
    pub path: PathBuf,
    pub program_count: usize,
    pub file_count: usize,
    /// As in [`Health`]. They have not been copied.
    pub left_out: Vec<String>,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Removed {
    /// The programs that were asked for, and then those that were recovered from them.
    pub removed: Vec<BinaryId>,
    /// Recovered programs that have been worked on.
    pub kept: Vec<BinaryId>,
    pub freed_bytes: u64,
}

impl fmt::Display for Removed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ids: &[BinaryId]| Vec::from_iter(ids.iter().map(|it| it.0.as_str())).join(", ");
        let what = if self.removed.is_empty() { "the file".into() } else { list(&self.removed) };
        write!(f, "removed {what}, and freed {:.2} MB", self.freed_bytes as f64 / 1e6)?;
        if !self.kept.is_empty() {
            write!(f, "\nkept, because they were recovered from it but have edits: {}", list(&self.kept))?;
        }
        Ok(())
    }
}

#[derive(Default, Serialize)]
pub struct Pruned {
    pub file_count: usize,
    pub freed_bytes: u64,
}

/// The files that programs cannot be opened without.
fn needed(records: &[Record]) -> HashSet<&str> {
    let side_files = records.iter().flat_map(|it| &it.options.side_files).map(|it| it.sha256.as_str());
    records.iter().map(|it| it.sha256.as_str()).chain(side_files).collect()
}

/// Those, and the files that programs were recovered from.
fn referred_to(records: &[Record]) -> HashSet<&str> {
    let mut all = needed(records);
    all.extend(records.iter().filter_map(parent));
    all
}

fn parent(record: &Record) -> Option<&str> {
    record.options.origin.as_ref().map(|it| it.parent.as_str())
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    entries.flat_map(files).collect()
}

impl Engine {
    /// Reads the whole store. It fails if the database is corrupt.
    pub fn health(&self) -> Result<Health> {
        let store = &self.shared.store;
        store.check()?;
        let records = store.records()?;
        let stored = store.sample_names()?;
        let all = BTreeSet::from_iter(stored.iter().map(String::as_str).chain(needed(&records)));
        let name = |sha256: &str| match records.iter().find(|it| it.sha256 == sha256) {
            Some(record) => format!("{} ({})", program::text::one_line(&record.file_name), record.id),
            None => sha256.into(),
        };
        let unusable = all.into_iter().filter(|it| store.sample(it).is_err()).map(name).collect();
        Ok(Health { program_count: records.len(), file_count: stored.len(), unusable })
    }

    /// Copies the store into a folder, which can then be used as one. Others may go on writing meanwhile.
    pub fn back_up(&self, folder: &Path, force: bool) -> Result<Backup> {
        let store = &self.shared.store;
        let database = folder.join(store::FILE_NAME);
        // SQLite would replay the log of the old database over the new one.
        if folder.join(format!("{}-wal", store::FILE_NAME)).exists() {
            let message = format!("{} is a store that is in use, or was not closed", folder.display());
            return Err(Error::new(ErrorCode::Conflict, message).hint("choose another path"));
        }
        if folder.exists() && !folder.is_dir() {
            let message = format!("{} exists, and a backup is a folder", folder.display());
            return Err(Error::new(ErrorCode::Conflict, message).hint("choose another path"));
        }
        let outputs = self.outputs(Subject::Store).forced(force);
        outputs.check([&database])?;
        // A corrupt store must not replace a sound backup.
        let Health { program_count, unusable, .. } = self.health()?;
        // A file is kept before any row refers to it, so those that are listed after this are enough.
        let snapshot = store.snapshot()?;
        let samples = store
            .sample_names()?
            .into_iter()
            .filter_map(|it| Some(store.sample(&it).ok()?.path().to_owned()));
        let samples = Vec::from_iter(samples);
        let file_count = samples.len();
        let of_runs = files_under(&store.folder().join("runs"))
            .into_iter()
            .filter(|it| it.parent() != Some(&store.folder().join("runs")));
        let kept = files_under(&self.kept_folder());
        let copy = |from: PathBuf, path| NewFile {
            path,
            content: Content::CopyOf(from),
            readers: Readers::OnlyOwner,
        };
        let mut files = Vec::new();
        for path in samples.into_iter().chain(of_runs).chain(kept).chain(self.installed_signatures()) {
            let to = folder.join(path.strip_prefix(store.folder()).unwrap_or(&path));
            files.push(copy(path, to));
        }
        files.push(copy(snapshot.to_path_buf(), database));
        outputs.write(&files, &[])?;
        Ok(Backup { path: folder.into(), program_count, file_count, left_out: unusable })
    }

    pub(crate) fn check_may_change(&self, command: &str) -> Result<()> {
        if self.settings().read_only {
            let message = format!("`{command}` would change something, and reswarm is read-only");
            return Err(Error::new(ErrorCode::NotAllowed, message).hint("start it without --read-only"));
        }
        Ok(())
    }

    /// Takes a program out of the store, with what was recovered from it. A path means all programs of its file.
    pub fn remove(&self, binary: &Path, force: bool) -> Result<Removed> {
        self.check_may_change("remove")?;
        let store = &self.shared.store;
        let (sha256, records) = match self.look_up(binary)? {
            Some(found) => found,
            None => {
                let (_, _, sha256) = store::hashed(binary, u64::MAX)?;
                let records = store.find(&sha256)?;
                (sha256, records)
            }
        };
        if records.is_empty() && !store.has_for_good(&sha256) {
            return Err(Error::not_found(format!("{} is not in the store", binary.display())));
        }
        let refusal = |record: &Record, Work { changes, runs }| {
            let message = format!(
                "{} has edits, which would be lost: {changes} changes and {runs} runs",
                record.file_name
            );
            Error::new(ErrorCode::Conflict, message)
                .hint("save them with `export FILE json PATH` or `backup`, then give --force")
        };
        for record in records.iter().filter(|_| !force) {
            let work = store.work_on(&record.id)?;
            if work != Work::default() {
                return Err(refusal(record, work));
            }
        }
        if !force && self.has_kept_report(&sha256) {
            let message =
                format!("{} has a report that a model added to, which would be lost", binary.display());
            return Err(Error::new(ErrorCode::Conflict, message)
                .hint("download it or make a `backup`, then give --force"));
        }

        let mut outcome = Removed::default();
        let mut loose = BTreeSet::from_iter(store.samples_of_same_source(&sha256)?);
        let mut take_out = |record: &Record, with_work: bool| {
            let is_removed = (with_work || !self.has_kept_report(&record.sha256))
                && store.remove_program(&record.id, with_work)?;
            if is_removed {
                loose.extend(needed(std::slice::from_ref(record)).into_iter().map(String::from));
                outcome.removed.push(record.id.clone());
            } else {
                outcome.kept.push(record.id.clone());
            }
            Ok::<_, Error>(is_removed)
        };
        for record in &records {
            if !take_out(record, force)? {
                return Err(refusal(record, store.work_on(&record.id)?));
            }
        }
        let others = store.records()?;
        let mut parents = vec![sha256.clone()];
        while let Some(gone) = parents.pop() {
            // Another slice of the file may still be in use.
            if !store.find(&gone)?.is_empty() {
                continue;
            }
            for child in others.iter().filter(|it| parent(it) == Some(&gone) && it.sha256 != gone) {
                if store.find(&child.id.0)?.len() == 1 && take_out(child, false)? {
                    parents.push(child.sha256.clone());
                }
            }
        }

        let left = store.records()?;
        let (needed, referred_to) = (needed(&left), referred_to(&left));
        loose.insert(sha256.clone());
        for file in &loose {
            let is_wanted = if *file == sha256 { &needed } else { &referred_to };
            if !is_wanted.contains(file.as_str()) && (*file == sha256 || !self.has_kept_report(file)) {
                outcome.freed_bytes +=
                    self.remove_file(file)? + remove_folder(&self.kept_folder().join(file));
            }
        }
        Ok(outcome)
    }

    /// With all that is cached for it. Returns how many bytes that has freed.
    fn remove_file(&self, sha256: &str) -> Result<u64> {
        self.release_file(sha256);
        Ok(self.shared.store.remove_sample(sha256)? + remove_folder(&self.shared.cache.folder.join(sha256)))
    }

    /// Frees what no program refers to.
    pub fn prune(&self) -> Result<Pruned> {
        self.check_may_change("prune")?;
        let store = &self.shared.store;
        // With rows missing, files that are wanted would seem not to be.
        store.check()?;
        let stored = store.sample_names()?;
        for record in store.records()?.iter().filter(|it| !store.has_for_good(&it.sha256)) {
            store.remove_program(&record.id, false)?;
        }
        let records = store.records()?;
        let wanted = referred_to(&records);
        let mut pruned = Pruned::default();
        for sha256 in stored.iter().filter(|it| !wanted.contains(it.as_str())) {
            pruned.freed_bytes += self.remove_file(sha256)?;
            pruned.file_count += 1;
        }
        for entry in self.shared.cache.entries() {
            if !wanted.contains(entry.sha256.as_str()) {
                pruned.freed_bytes += remove_folder(&entry.folder);
            }
            for of_build in fs::read_dir(&entry.folder).into_iter().flatten().flatten() {
                if !of_build.file_name().to_string_lossy().starts_with(worker::FINGERPRINT) {
                    pruned.freed_bytes += remove_folder(&of_build.path());
                }
            }
        }
        let (cached, _) = measure(&self.shared.cache.folder);
        self.shared.cache.trim();
        pruned.freed_bytes +=
            cached.saturating_sub(measure(&self.shared.cache.folder).0) + store.compact()?;
        Ok(pruned)
    }
}

/// Returns how many bytes that has freed.
fn remove_folder(folder: &Path) -> u64 {
    let (size, _) = measure(folder);
    fs::remove_dir_all(folder).map_or(0, |()| size)
}
