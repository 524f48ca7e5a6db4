//! Writes the program itself, with its patches.

use std::path::Path;

use engine::View;
use program::{BinaryId, Error, ErrorCode, Result};

use crate::{Context, files};

/// Returns the id of the new file, and what its user should know.
pub fn write(context: &Context, view: &View, path: &Path) -> Result<(BinaryId, Vec<String>)> {
    let (bytes, warnings) = view.file_bytes()?;
    let is_same = path.metadata().is_ok_and(|it| it.is_file() && it.len() == bytes.len() as u64)
        && std::fs::read(path).is_ok_and(|it| it == bytes);
    if !is_same {
        if path.symlink_metadata().is_ok() && !context.engine.is_export_of(path, view) {
            let message = format!("{} exists, and is not a patched export of this program", path.display());
            return Err(Error::new(ErrorCode::Conflict, message).hint("choose another path"));
        }
        files::replace(path, &bytes, true)?;
    }
    Ok((
        context.engine.bequeath(view, path, &context.author)?,
        warnings.iter().map(ToString::to_string).collect(),
    ))
}
