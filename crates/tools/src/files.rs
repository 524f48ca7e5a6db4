//! The files that tools read and write for their callers.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use program::{Error, ErrorCode, Result};

/// Near the start of every file that a tool writes. Only a file that has it is ever replaced.
pub const MARK: &str = "Written by reswarm";

pub fn read_text(path: &Path, most: u64) -> Result<String> {
    let failed = |code, why: String| Error::new(code, why).about(path.display());
    let metadata =
        fs::metadata(path).map_err(|error| failed(ErrorCode::UnreadableFile, error.to_string()))?;
    if metadata.is_dir() {
        return Err(failed(ErrorCode::UnreadableFile, "it is a folder".into()));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
        .map_err(|error| failed(ErrorCode::UnreadableFile, error.to_string()))?;
    if bytes.len() as u64 > most {
        return Err(failed(ErrorCode::FileTooLarge, format!("it is larger than {} MB", most >> 20)));
    }
    program::text::decode(&bytes).map_err(|error| error.about(path.display()))
}

pub fn is_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read =
        path.is_file() && File::open(path).and_then(|file| file.take(400).read_to_end(&mut start)).is_ok();
    is_read && (start.is_empty() || String::from_utf8_lossy(&start).contains(MARK))
}

/// The file appears whole or not at all.
pub fn write(path: &Path, text: &str) -> Result<()> {
    if path.symlink_metadata().is_ok() && !is_ours(path) {
        return Err(Error::new(
            ErrorCode::Conflict,
            format!("{} exists, and reswarm did not write it", path.display()),
        )
        .hint("choose another path"));
    }
    replace(path, text.as_bytes(), false)
}

pub fn replace(path: &Path, bytes: &[u8], is_executable: bool) -> Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_executable { 0o777 } else { 0o666 });
    options.write(true).create_new(true);
    let write = || {
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| options.open(path))?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error: std::io::Error| {
        Error::new(ErrorCode::Storage, format!("cannot write {}: {error}", path.display()))
    })
}

/// The copy is not executable, and never replaces a file.
pub fn copy_new(from: &Path, to: &Path) -> Result<()> {
    let copy = || std::io::copy(&mut File::open(from)?, &mut File::create_new(to)?);
    copy().map(drop).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Error::new(ErrorCode::Conflict, format!("{} exists", to.display())).hint("choose another path")
        }
        _ => Error::new(ErrorCode::Storage, format!("cannot write {}: {error}", to.display())),
    })
}
