//! Settings: a flag beats an environment variable, which beats `config.toml`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fs, io};

use engine::{Folders, Launcher, Settings};
use program::{Author, Error, Result};
use serde::Deserialize;

const DEFAULT_TIMEOUT: f64 = 60.0;
const DEFAULT_MAX_FILE_MB: u64 = 1024;
const DEFAULT_MAX_CACHE_MB: u64 = 4096;
const DEFAULT_WORKER_MEMORY_MB: u64 = 4096;

/// One definition serves the flags, the variables and the file.
#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Settings")]
pub struct Limits {
    /// How many threads analyse a file, and how many functions or files are worked on at once [default: one a core]
    #[arg(short, long, global = true, env = "RESWARM_JOBS", value_name = "N")]
    jobs: Option<NonZero<u16>>,
    /// How much processor time one function may take to decompile [default: 60]
    #[arg(long, alias = "timeout-s", global = true, env = "RESWARM_TIMEOUT", value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<f64>,
    /// The largest file to open [default: 1024]
    #[arg(long, global = true, env = "RESWARM_MAX_FILE_MB", value_name = "MB")]
    max_file_mb: Option<NonZero<u32>>,
    /// How large the cache may grow [default: 4096]
    #[arg(long, global = true, env = "RESWARM_MAX_CACHE_MB", value_name = "MB")]
    max_cache_mb: Option<NonZero<u32>>,
    /// How much memory each worker may use [default: 4096]
    #[arg(long, global = true, env = "RESWARM_WORKER_MEMORY_MB", value_name = "MB")]
    worker_memory_mb: Option<NonZero<u32>>,
    /// Refuse every edit and export
    #[arg(long, global = true, env = "RESWARM_READ_ONLY", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    read_only: Option<bool>,
    /// Let the debugger really run the sample
    #[arg(long, global = true, env = "RESWARM_ALLOW_EXECUTE", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    allow_execute: Option<bool>,
    /// Let clients and agents patch the program
    #[arg(long, global = true, env = "RESWARM_ALLOW_PATCH", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    allow_patch: Option<bool>,
    /// Read files even where this host cannot confine the processes that parse them
    #[arg(long, global = true, env = "RESWARM_ALLOW_UNCONFINED", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    allow_unconfined: Option<bool>,
    /// A file of naming conventions for renames to follow
    #[arg(long, global = true, env = "RESWARM_CONVENTIONS", value_name = "FILE")]
    conventions: Option<PathBuf>,

    // The rest is only in the file. `AgentFlags` has the flags that override it.
    #[arg(skip)]
    pub model: Option<String>,
    #[arg(skip)]
    pub base_url: Option<String>,
    #[arg(skip)]
    pub roles: Option<BTreeMap<swarm::Role, String>>,
    #[arg(skip)]
    pub models: Option<BTreeMap<String, agent::ModelSettings>>,
    #[arg(skip)]
    pub swarm: Option<swarm::Limits>,
    #[arg(skip)]
    pub weights: Option<swarm::Weights>,
    #[arg(skip)]
    pub specialists: Option<BTreeMap<String, swarm::Specialist>>,
    #[arg(skip)]
    pub mcp_servers: Option<BTreeMap<String, swarm::OutsideServer>>,
    #[arg(skip)]
    pub server: Option<crate::commands::serve::Options>,
    #[arg(skip)]
    devices: Option<BTreeMap<String, debugger::Device>>,
}

fn seconds(text: &str) -> std::result::Result<f64, String> {
    text.parse()
        .ok()
        .filter(|seconds| is_timeout(*seconds))
        .ok_or_else(|| "give a number of seconds above zero".into())
}

fn is_timeout(seconds: f64) -> bool {
    seconds > 0.0 && seconds <= 1e7
}

/// The value of an environment variable, unless it is blank.
pub fn variable<T: FromStr>(name: &str) -> Result<Option<T>> {
    let read =
        |text: String| text.trim().parse().map_err(|_| Error::invalid(format!("{name} cannot be `{text}`")));
    env::var(name).ok().filter(|it| !it.trim().is_empty()).map(read).transpose()
}

/// The folders, and the path of the configuration file.
pub fn places() -> Result<(Folders, PathBuf)> {
    if let Some(home) = env::var_os("RESWARM_HOME").filter(|home| !home.is_empty()).map(PathBuf::from) {
        return Ok((Folders::under(&home), home.join("config.toml")));
    }
    let platform = directories::ProjectDirs::from("", "", "reswarm");
    let platform = platform
        .ok_or_else(|| Error::invalid("there is no home folder to keep state in").hint("set RESWARM_HOME"))?;
    let folders = Folders { data: platform.data_local_dir().into(), cache: platform.cache_dir().into() };
    Ok((folders, platform.config_dir().join("config.toml")))
}

pub fn read(path: &Path) -> Result<Limits> {
    match fs::read(path) {
        Ok(bytes) => parse(&bytes).map_err(|error| error.about(path.display())),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(Limits::default())
        }
        Err(error) => Err(Error::invalid(format!("cannot read {}: {error}", path.display()))),
    }
}

pub fn settings(given: &Limits) -> Result<Settings> {
    let (folders, path) = places()?;
    let file = read(&path)?;
    let bytes =
        |megabytes: Option<NonZero<u32>>, default: u64| megabytes.map_or(default, |it| it.get().into()) << 20;
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    Ok(Settings {
        folders,
        launcher: Launcher::own(
            bytes(given.worker_memory_mb.or(file.worker_memory_mb), DEFAULT_WORKER_MEMORY_MB),
            given.allow_unconfined.or(file.allow_unconfined).unwrap_or(false),
        )?,
        jobs: given.jobs.or(file.jobs).map_or_else(cores, |jobs| jobs.get().into()),
        timeout: Duration::from_secs_f64(given.timeout.or(file.timeout).unwrap_or(DEFAULT_TIMEOUT)),
        read_only: given.read_only.or(file.read_only).unwrap_or(false),
        allow_execute: given.allow_execute.or(file.allow_execute).unwrap_or(false),
        allow_patch: given.allow_patch.or(file.allow_patch).unwrap_or(false),
        devices: file.devices.unwrap_or_default(),
        serving: engine::Serving::default(),
        conventions: given.conventions.clone().or_else(|| Some(path.parent()?.join(file.conventions?))),
        max_file_bytes: bytes(given.max_file_mb.or(file.max_file_mb), DEFAULT_MAX_FILE_MB),
        max_cache_bytes: bytes(given.max_cache_mb.or(file.max_cache_mb), DEFAULT_MAX_CACHE_MB),
    })
}

fn parse(bytes: &[u8]) -> Result<Limits> {
    let text = program::text::decode(bytes)?;
    let limits: Limits = toml::from_str(&text).map_err(|error| {
        let line = error
            .span()
            .map_or(1, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1);
        Error::invalid(format!("line {line}: {}", error.message()))
    })?;
    for (name, device) in limits.devices.iter().flatten() {
        device.check(name).map_err(|why| Error::invalid(format!("the device `{name}`: {why}")))?;
    }
    if limits.timeout.is_none_or(is_timeout) {
        Ok(limits)
    } else {
        Err(Error::invalid("`timeout` must be above zero"))
    }
}

/// The person at the command line.
pub fn user() -> Author {
    let name = ["USER", "USERNAME", "LOGNAME"]
        .iter()
        .find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    Author::named(name.map_or_else(|| "user".into(), |name| format!("user:{name}")))
}
