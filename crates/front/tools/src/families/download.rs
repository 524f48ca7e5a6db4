//! Exports that come back in the result, for a caller that shares no disk with the server.

use std::fmt;
use std::io::{Cursor, Write};
use std::path::Path;

use base64::Engine as _;
use engine::{Content, NewFile};
use exchange::{c_project, notes, scripts};
use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, bare};
use crate::{Context, Effect, Tool};

/// A browser's strings cannot hold much more in Base64.
const MAX_BYTES: usize = 280 << 20;

pub fn tools() -> Vec<Tool> {
    let description =
        "Return what export would write, in Base64 in the JSON result. Format c is a zip archive.";
    vec![Tool::new("download", Effect::Read, download, description)]
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    C,
    Ida,
    Ghidra,
    Binary,
}

#[derive(Deserialize, JsonSchema)]
struct Request {
    #[serde(flatten)]
    of: Binary,
    /// As for export.
    format: Format,
}

#[derive(Serialize, JsonSchema)]
pub struct Download {
    /// What to save it as.
    file_name: String,
    size: usize,
    base64: String,
    warnings: Vec<String>,
}

impl Download {
    pub fn new(file_name: String, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            let message =
                format!("it has {} MB, and a download may have {}", bytes.len() >> 20, MAX_BYTES >> 20);
            return Err(
                Error::new(ErrorCode::FileTooLarge, message).hint("write it to a path with reswarm export")
            );
        }
        let base64 = base64::engine::general_purpose::STANDARD.encode(bytes);
        Ok(Self { file_name, size: bytes.len(), base64, warnings: Vec::new() })
    }

    /// A file's name, without the folders that it may have had in an archive.
    pub fn own_name(name: &str) -> &str {
        name.rsplit(['/', '\\', ':'])
            .next()
            .filter(|it| !it.trim_matches(['.', ' ']).is_empty())
            .unwrap_or("file")
    }
}

fn zipped(files: Vec<NewFile>) -> zip::result::ZipResult<Vec<u8>> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for NewFile { path, content, .. } in files {
        archive.start_file_from_path(path, zip::write::SimpleFileOptions::default())?;
        archive.write_all(&match content {
            Content::Bytes(bytes) => bytes,
            Content::CopyOf(original) => std::fs::read(original)?,
        })?;
    }
    Ok(archive.finish()?.into_inner())
}

fn download(context: &Context, Request { of, format }: Request) -> Result<Download> {
    context.check_unconfined("download a file")?;
    let view = context.view(&of.binary)?;
    let name = Download::own_name(view.program().file_name());
    match format {
        Format::Json => Download::new(format!("{name}.notes.json"), notes::json(&view).as_bytes()),
        Format::Ida => {
            Download::new(format!("{name}.ida.py"), notes::script(&view, scripts::TO_IDA)?.as_bytes())
        }
        Format::Ghidra => {
            Download::new(format!("{name}.ghidra.py"), notes::script(&view, scripts::TO_GHIDRA)?.as_bytes())
        }
        Format::C => {
            let folder = format!("{name}-c");
            let project = c_project::Project::new(&view, Path::new(&folder))?;
            let (files, failed) = project.files()?;
            let bytes = zipped(files).map_err(|error| {
                Error::new(ErrorCode::Storage, format!("cannot make the archive: {error}"))
            })?;
            let warning =
                format!("{failed} of {} functions could not be decompiled", project.function_count());
            let warnings = Vec::from_iter((failed > 0).then_some(warning));
            Ok(Download { warnings, ..Download::new(format!("{folder}.zip"), &bytes)? })
        }
        Format::Binary => {
            let (bytes, warnings) = view.file_bytes()?;
            let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
            let mark = if view.patches().next().is_some() { "-patched" } else { "" };
            let download = Download::new(format!("{stem}{mark}{extension}"), &bytes)?;
            if !context.engine.settings().read_only {
                context.engine.bequeath_to_bytes(&view, &bytes, &download.file_name, &context.author)?;
            }
            Ok(Download { warnings: warnings.iter().map(ToString::to_string).collect(), ..download })
        }
    }
}

impl fmt::Display for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} bytes, which only the result in JSON has", bare(&self.file_name), self.size)?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}
