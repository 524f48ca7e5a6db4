//! The files in an archive or a file system's image, which go by paths such as `root.squashfs/bin/httpd`.

use std::path::Path;

use program::makeup::{Inner, Part};
use program::{Error, Result};
use worker::query;

use crate::{Engine, File};

/// How many wrappers, each with nothing else in it, are looked through.
const MAX_WRAPPERS: usize = 3;
const WRAPPERS: &[&str] = &["gzip", "xz", "bzip2", "zstd", "uimage"];

/// The file that a path leads through, and the rest of the path.
pub fn split(path: &Path) -> Option<(&Path, String)> {
    let image = path.ancestors().find(|it| it.exists()).filter(|it| *it != path && it.is_file())?;
    Some((image, path.strip_prefix(image).ok()?.to_string_lossy().into_owned()))
}

impl Engine {
    /// The archive that a file is, or that it unpacks to.
    pub(crate) fn archive(&self, path: &Path) -> Result<File> {
        let mut file = self.file(path)?;
        for _ in 0..MAX_WRAPPERS {
            let makeup = self.makeup(&file)?;
            let members = Vec::from_iter(makeup.parts.iter().filter(|it| matches!(it.part, Part::Member(_))));
            match members.last() {
                None => {
                    let why = makeup
                        .warnings
                        .first()
                        .map_or("it is no folder, and has no files in it", String::as_str);
                    return Err(Error::not_found(why).about(path.display()));
                }
                Some(last) if WRAPPERS.contains(&makeup.format.as_str()) => {
                    file = self.extract(&file, last.part, &file.name, u64::MAX)?
                }
                Some(_) => break,
            }
        }
        Ok(file)
    }

    pub(crate) fn take_out(&self, archive: &File, member: &Inner) -> Result<File> {
        self.extract(archive, member.part, member.name.rsplit('/').next().unwrap_or_default(), u64::MAX)
    }

    pub(crate) fn member_at(&self, image: &Path, path: &str) -> Result<File> {
        let archive = self.archive(image)?;
        let found =
            self.ask_about(archive.path(), &query::MemberAt(path.into(), self.settings().max_file_bytes))?;
        let missing = || {
            Error::not_found(format!("{} has no file `{path}`", image.display()))
                .hint("`identify` lists what is in it")
        };
        self.take_out(&archive, &found.ok_or_else(missing)?)
    }

    pub(crate) fn members_named(&self, archive: &File, name: &str) -> Result<Vec<Inner>> {
        self.ask_about(archive.path(), &query::MembersNamed(name.into(), self.settings().max_file_bytes))
    }
}
