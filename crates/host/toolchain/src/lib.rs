//! Finds clang, llvm-mc and ld.lld, and runs them where they can read none of the user's files.

mod headers;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use program::text::shorten;
use program::{Error, ErrorCode, Result};
use sandbox::{Jail, find_program};

pub use crate::headers::preprocess;

/// Source can ask for any amount of work: these are kilobytes of memory, blocks of a file and seconds.
const LIMITED: &str = r#"ulimit -v 4194304; ulimit -f 131072; ulimit -t 60; exec "$@" 2>messages"#;
const MAX_MESSAGE_CHARACTERS: usize = 6000;
const INSTALL: &str =
    "install them with `sudo apt install clang llvm lld bubblewrap`; byte patches need none";

/// The newest is taken.
fn find(name: &str) -> Result<PathBuf> {
    let names = Vec::from_iter((14..=24).rev().map(|it| format!("{name}-{it}")).chain([name.to_owned()]));
    let found =
        find_program(&Vec::from_iter(names.iter().map(String::as_str))).and_then(|it| it.canonicalize().ok());
    let missing = || format!("`{name}` is not on the path, and this needs LLVM's tools");
    found.ok_or_else(|| Error::not_found(missing()).hint(INSTALL))
}

pub fn find_tools() -> Result<Vec<PathBuf>> {
    Jail::new().map_err(failed)?;
    ["clang", "llvm-mc", "ld.lld"].into_iter().map(find).collect()
}

fn failed(error: std::io::Error) -> Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => Error::not_found(error.to_string()).hint(INSTALL),
        std::io::ErrorKind::Unsupported => Error::new(ErrorCode::NotSupported, error.to_string()),
        _ => Error::new(ErrorCode::Storage, format!("cannot use a scratch folder: {error}")),
    }
}

/// A folder that the tools work in.
pub struct WorkFolder {
    folder: tempfile::TempDir,
    /// What else the tools may read: each folder, and where it is in their jail.
    readable: Vec<(PathBuf, PathBuf)>,
}

impl WorkFolder {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: tempfile::tempdir().map_err(failed)?, readable: Vec::new() })
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.path().join(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, bytes))
            .map_err(failed)
    }

    pub fn get(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.folder.path().join(name)).map_err(failed)
    }

    /// If the tool refuses, the inner error is what it printed.
    pub fn attempt(&self, tool: &str, arguments: &[&str]) -> Result<std::result::Result<(), String>> {
        let (mut jail, program) = (Jail::new().map_err(failed)?, find(tool)?);
        if !program.starts_with("/usr") {
            let libraries = program.parent().map(|it| it.with_file_name("lib")).filter(|it| it.is_dir());
            jail = libraries.iter().chain([&program]).fold(jail, |jail, path| jail.readable(path, path));
        }
        for (folder, inside) in &self.readable {
            jail = jail.readable(folder, inside);
        }
        let mut command = jail.with_own_processes().command(Path::new("/bin/sh"), self.folder.path());
        command
            .args(["-c", LIMITED, "sh"])
            .arg(&program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        let output = command.stderr(Stdio::piped()).output().map_err(failed)?;
        if output.status.success() {
            return Ok(Ok(()));
        }
        let printed = [output.stderr, self.get("messages").unwrap_or_default()].concat();
        Ok(Err(match String::from_utf8_lossy(&printed).trim() {
            "" => format!("error: {tool} was stopped ({}); it may have passed a limit", output.status),
            printed => printed.into(),
        }))
    }

    pub fn run(&self, tool: &str, arguments: &[&str], deed: &str) -> Result<()> {
        self.attempt(tool, arguments)?.map_err(|printed| complaint(deed, &printed))
    }
}

/// Each error with its line number and that line's text.
pub fn complaint(deed: &str, printed: &str) -> Error {
    let lines = Vec::from_iter(printed.lines());
    let describe = |(index, line): (usize, &&str)| {
        let (place, message) = line.split_once("error: ")?;
        let Some(number) = place.strip_prefix("patch:").and_then(|it| it.split(':').next()) else {
            return Some(message.to_owned());
        };
        let text = lines.get(index + 1).filter(|it| !it.contains("error")).map_or("", |it| it.trim());
        let text = text.strip_prefix(number).and_then(|it| it.strip_prefix(" |")).map_or(text, str::trim);
        Some(format!("line {number}: {message} (`{}`)", shorten(text, 200)))
    };
    let errors = Vec::from_iter(lines.iter().enumerate().filter_map(describe)).join("; ");
    let text = if errors.is_empty() { printed } else { &errors };
    Error::invalid(format!("{deed}: {}", shorten(text, MAX_MESSAGE_CHARACTERS)))
}
