//! Finds libraries in a folder that stands for another system's root, such as unpacked firmware.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use program::{Error, Result};

const USUAL_FOLDERS: &[&str] =
    &["", "lib", "usr/lib", "lib64", "usr/lib64", "usr/local/lib", "Windows/System32", "Windows/SysWOW64"];
/// These hold no libraries, and on a running system no end of other things.
const PASSED_OVER: &[&str] = &["proc", "sys", "dev"];
const MAX_ENTRIES: usize = 200_000;
const MAX_LINKS: usize = 40;

pub struct Root {
    folder: PathBuf,
    /// The files that have been seen, from the root, and the folders that are still to be read.
    files: Vec<PathBuf>,
    unread: VecDeque<PathBuf>,
}

impl Root {
    pub fn new(folder: &Path) -> Result<Self> {
        if !folder.is_dir() {
            return Err(Error::not_found(format!(
                "the root {} is neither a folder nor a file",
                folder.display()
            )));
        }
        Ok(Self {
            folder: folder.to_owned(),
            files: Vec::new(),
            unread: USUAL_FOLDERS.iter().map(PathBuf::from).collect(),
        })
    }

    /// What `accept` makes of the first file with the library's name that it takes. The usual folders
    /// are searched first, and the rest only as far as need be.
    pub fn find<T>(
        &mut self,
        library: &str,
        ignores_case: bool,
        accept: impl Fn(&Path) -> Option<T>,
    ) -> Option<T> {
        let name = library.rsplit(['/', '\\']).next()?;
        let is_it = |path: &&PathBuf| {
            path.file_name().is_some_and(|it| it == name || (ignores_case && it.eq_ignore_ascii_case(name)))
        };
        let mut tried = 0;
        loop {
            if let Some(found) =
                self.files[tried..].iter().filter(is_it).find_map(|path| accept(&self.resolve(path)?))
            {
                return Some(found);
            }
            tried = self.files.len();
            let folder =
                self.unread.pop_front().filter(|_| self.files.len() + self.unread.len() < MAX_ENTRIES)?;
            self.read(&folder);
        }
    }

    fn read(&mut self, folder: &Path) {
        let listing = self.resolve(folder).and_then(|real| fs::read_dir(real).ok());
        let mut entries: Vec<_> = listing.into_iter().flatten().flatten().take(MAX_ENTRIES).collect();
        entries.sort_by_key(fs::DirEntry::file_name);
        // Debian has a folder for each processor inside the usual ones.
        let is_usual = folder.ends_with("lib");
        for entry in entries {
            let path = folder.join(entry.file_name());
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true if PASSED_OVER.iter().chain(USUAL_FOLDERS).any(|it| path == Path::new(it)) => {}
                true if is_usual && entry.file_name().to_string_lossy().contains("-linux-") => {
                    self.unread.push_front(path)
                }
                true => self.unread.push_back(path),
                false => self.files.push(path),
            }
        }
    }

    /// Follows symbolic links as the other system would, so that none leads out of the root.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let parts = |path: &Path| {
            path.components().rev().map(|part| part.as_os_str().to_owned()).collect::<Vec<OsString>>()
        };
        let (mut rest, mut done, mut links) = (parts(path), PathBuf::new(), 0);
        while let Some(part) = rest.pop() {
            match Path::new(&part).components().next()? {
                Component::Normal(name) => match fs::read_link(self.folder.join(&done).join(name)) {
                    Ok(target) => {
                        links += 1;
                        (links <= MAX_LINKS).then(|| rest.extend(parts(&target)))?;
                    }
                    Err(_) => done.push(name),
                },
                Component::ParentDir => drop(done.pop()),
                Component::RootDir | Component::Prefix(_) => done.clear(),
                Component::CurDir => {}
            }
        }
        Some(self.folder.join(done))
    }
}
