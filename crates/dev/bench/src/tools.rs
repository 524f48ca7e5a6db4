//! How each contender is run, and how its answers are read.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use engine::{Engine, Folders, Launcher, Settings};
use serde_json::Value;
use tempfile::TempDir;

use crate::measure::{self, Run};

/// The reswarm that was built together with this program.
pub fn executable() -> PathBuf {
    std::env::current_exe().expect("this program has a path").with_file_name("reswarm")
}

/// reswarm with a store that starts empty.
pub struct Reswarm(TempDir);

impl Reswarm {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("there is a folder for temporary files"))
    }

    pub fn command(&self, name: &str, file: &Path, rest: &[&str]) -> Command {
        let mut command = Command::new(executable());
        command.env("RESWARM_HOME", self.0.path()).arg(name).arg(file).args(rest);
        command
    }

    pub fn configured(text: &str) -> Self {
        let own = Self::new();
        std::fs::write(own.0.path().join("config.toml"), text).expect("the folder is writable");
        own
    }

    pub fn cache(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    pub fn cold(name: &str, file: &Path, rest: &[&str]) -> Option<Run> {
        measure::once(&mut Self::new().command(name, file, rest))
    }
}

/// One in this process, with the folder that its store is in.
pub fn engine() -> (Engine, TempDir) {
    let home = tempfile::tempdir().expect("there is a folder for temporary files");
    let settings = Settings {
        folders: Folders::under(home.path()),
        launcher: Launcher { executable: executable(), memory_bytes: 4 << 30, allows_unconfined: false },
        jobs: 2,
        timeout: Duration::from_secs(60),
        max_file_bytes: 1 << 30,
        max_cache_bytes: 1 << 32,
        read_only: true,
        conventions: None,
        allow_execute: false,
        allow_patch: false,
        devices: Default::default(),
        serving: engine::Serving::default(),
    };
    (Engine::new(settings).expect("the store opens"), home)
}

pub fn peer(program: &str, name: &str, file: &Path, rest: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.arg(name).arg(file).args(rest);
    command
}

/// One of our scripts, in the environment that has angr and Unicorn.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(fixtures::target_folder().join("angr/bin/python"));
    command.arg(fixtures::root().join("scripts").join(script));
    command
}

pub fn angr(file: &Path) -> Command {
    let mut command = python("angr_functions.py");
    command.arg(file);
    command
}

/// The list in one field of what a run printed.
pub fn list(run: &Run, field: &str) -> Vec<Value> {
    let mut printed: Value = serde_json::from_str(&run.printed).unwrap_or_default();
    serde_json::from_value(printed[field].take()).unwrap_or_default()
}

/// Whether a result of `decompile --all` is a whole function. One that a bad instruction or an
/// unrecovered switch cut short is not.
pub fn is_whole(result: &Value) -> bool {
    const CUT_SHORT: &[&str] =
        &["Truncating", "Treating indirect jump as call", "Could not recover", "out of bounds"];
    let warnings = result["warnings"].to_string();
    result["code"].is_string() && !CUT_SHORT.iter().any(|sign| warnings.contains(sign))
}
