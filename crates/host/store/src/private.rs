//! Samples and notes are often confidential, so other users may not read them.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Makes the folder and those above it, or closes it to others if it exists.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    restrict(path);
    Ok(())
}

/// Makes an empty file, or closes it to others if it exists.
pub(crate) fn create_file(path: &Path) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // One that exists must not be opened: closing it would release the locks that SQLite holds on it.
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            restrict(path);
            Ok(())
        }
        created => created.map(|_| restrict(path)),
    }
}

/// Takes away all that others may do with it, if it exists and is ours.
pub(crate) fn restrict(path: &Path) {
    sandbox::close_to_others(path).ok();
}
