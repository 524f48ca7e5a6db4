//! The files that tools read for their callers. Those that they write go through [`engine::Outputs`].

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use base64::Engine as _;
use program::{Error, ErrorCode, Result};

/// The bytes of a file that has come in a call.
pub fn sent(base64: &str) -> Result<Vec<u8>> {
    let decoded = base64::engine::general_purpose::STANDARD.decode(base64.trim());
    decoded.map_err(|error| Error::invalid(format!("`base64` is not Base64: {error}")))
}

pub fn read_text(path: &Path, most: u64) -> Result<String> {
    let failed = |code, why: String| Error::new(code, why).about(path.display());
    let metadata =
        fs::metadata(path).map_err(|error| failed(ErrorCode::UnreadableFile, error.to_string()))?;
    if metadata.is_dir() {
        return Err(failed(ErrorCode::UnreadableFile, "it is a folder".into()));
    }
    // Opening a pipe would wait for a writer.
    if !metadata.is_file() {
        return Err(failed(ErrorCode::UnreadableFile, "it is a pipe, socket or device".into())
            .hint("save it to a file first"));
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
