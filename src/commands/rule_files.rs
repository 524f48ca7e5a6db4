//! Reads the user's rules, which come as files or folders of them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use program::{Error, Result};

use super::{files_under, read_input};

#[derive(clap::Args)]
pub struct YaraFiles {
    /// YARA rules: a file, or a folder of .yar and .yara files; may be repeated
    #[arg(long, value_name = "PATH")]
    yara: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct RuleFiles {
    /// More rules: ours in .toml files, or capa's in .yml files; a file or a folder; may be repeated
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
}

/// A checkout of capa's rules has its workflows beside them, in the same format.
fn is_workflow(file: &Path, folder: &Path) -> bool {
    let is_hidden = file
        .strip_prefix(folder)
        .is_ok_and(|it| it.iter().any(|part| part.as_encoded_bytes().starts_with(b".")));
    is_hidden && engine::Capa::is_for(&file.to_string_lossy())
}

fn list(paths: &[PathBuf], endings: &[&str]) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in paths {
        let mut files = if path.is_dir() { files_under(path, None)? } else { vec![path.clone()] };
        files.retain(|it| {
            !path.is_dir()
                || it
                    .extension()
                    .is_some_and(|it| endings.iter().any(|ending| it.eq_ignore_ascii_case(ending)))
        });
        files.retain(|it| !is_workflow(it, path));
        if files.is_empty() {
            return Err(Error::not_found(format!("the folder has no .{} file", endings.join(" or .")))
                .about(path.display()));
        }
        all.append(&mut files);
    }
    Ok(all)
}

impl RuleFiles {
    /// Each file's name and text.
    pub fn read(&self) -> Result<Vec<(String, String)>> {
        list(&self.rules, &["toml", "yml", "yaml"])?
            .iter()
            .map(|it| Ok((it.display().to_string(), read_input(it)?)))
            .collect()
    }
}

impl YaraFiles {
    /// Rules are compiled where no file can be read, so what they include is put in its place here.
    pub fn read(&self) -> Result<Vec<(String, String)>> {
        let expanded = |path: &PathBuf| Ok((path.display().to_string(), expand(path, &mut HashSet::new())?));
        list(&self.yara, &["yar", "yara"])?.iter().map(expanded).collect()
    }
}

fn expand(path: &Path, seen: &mut HashSet<PathBuf>) -> Result<String> {
    if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
        return Ok(String::new());
    }
    let line = |line: &str| {
        let included = line
            .trim()
            .strip_prefix("include")
            .and_then(|it| it.trim_start().strip_prefix('"')?.split_once('"'));
        included.map_or_else(|| Ok(format!("{line}\n")), |(name, _)| expand(&path.with_file_name(name), seen))
    };
    read_input(path)?.lines().map(line).collect()
}
