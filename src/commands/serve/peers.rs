//! The flags, variables and files of the servers that a profile stands in for.

use std::path::{Path, PathBuf};

use program::{Error, Result};
use serde::Deserialize;

use super::{Options, ProfileName};
use crate::config::variable;

#[derive(clap::Args)]
#[command(next_help_heading = "As ida-headless-mcp has them")]
pub struct IdaFlags {
    /// Its configuration; giving it also serves over HTTP [default: config.json, if that exists]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How many sessions may be active at once [default: any number]
    #[arg(long, value_name = "N")]
    max_sessions: Option<usize>,
    /// Ignored: no Python is needed
    #[arg(long, value_name = "PATH")]
    worker: Option<PathBuf>,
    /// Write each call to standard error
    #[arg(long)]
    debug: bool,
}

/// Any other key is ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
struct IdaFile {
    port: Option<u16>,
    session_timeout_minutes: Option<u32>,
    max_concurrent_sessions: Option<usize>,
    debug: bool,
    database_directory: Option<PathBuf>,
}

#[derive(Default)]
pub struct Peer {
    pub options: Options,
    pub host: Option<String>,
    pub sessions: Option<PathBuf>,
    pub max_sessions: usize,
    pub is_logging: bool,
}

pub fn read(profile: ProfileName, flags: &IdaFlags) -> Result<Peer> {
    let peer = match profile {
        ProfileName::IdaHeadless => ida(flags)?,
        _ if flags.config.is_some() || flags.max_sessions.is_some() => {
            return Err(Error::invalid("--config and --max-sessions need --profile ida-headless"));
        }
        ProfileName::GhidraMcp => ghidra()?,
        _ => Peer::default(),
    };
    Ok(Peer { is_logging: peer.is_logging || flags.debug, ..peer })
}

fn ida(flags: &IdaFlags) -> Result<Peer> {
    let path = flags.config.as_deref().unwrap_or(Path::new("config.json"));
    let parse = |text: String| {
        serde_json::from_str(&text).map_err(|error| Error::invalid(error.to_string()).about(path.display()))
    };
    let file: IdaFile =
        if path.exists() { parse(crate::commands::read_input(path)?)? } else { IdaFile::default() };
    let minutes =
        variable("IDA_MCP_SESSION_TIMEOUT_MIN")?.or(file.session_timeout_minutes).filter(|it| *it > 0);
    let is_on = |text: String| ["1", "true", "t", "yes", "y", "on"].contains(&text.to_lowercase().as_str());
    let data = || {
        variable::<PathBuf>("XDG_DATA_HOME")
            .ok()?
            .or_else(|| Some(std::env::home_dir()?.join(".local/share")))
    };
    let theirs =
        || Some(data().filter(|_| std::env::var_os("RESWARM_HOME").is_none())?.join("ida-mcp/sessions"));
    let database = file.database_directory.filter(|it| !it.as_os_str().is_empty()).or_else(theirs);
    Ok(Peer {
        options: Options {
            port: variable("IDA_MCP_PORT")?.or(file.port).or(Some(17300)),
            idle_timeout: minutes.map(|it| format!("{it}m")),
            ..Options::default()
        },
        sessions: database.map(|it| it.join("sessions")),
        max_sessions: flags
            .max_sessions
            .or(variable("IDA_MCP_MAX_SESSIONS")?)
            .or(file.max_concurrent_sessions)
            .unwrap_or(0),
        is_logging: variable("IDA_MCP_DEBUG")?.map_or(file.debug, is_on),
        host: None,
    })
}

fn ghidra() -> Result<Peer> {
    let hosts = variable::<String>("GHIDRA_MCP_ALLOWED_HOSTS")?;
    let options = Options {
        port: variable("GHIDRA_MCP_PORT")?.or(Some(8089)),
        roots: Vec::from_iter(variable("GHIDRA_MCP_FILE_ROOT")?),
        // The whole of it is the secret, with any colon.
        tokens: Vec::from_iter(
            variable::<String>("GHIDRA_MCP_AUTH_TOKEN")?.map(|it| format!("ghidra-mcp:{it}")),
        ),
        allow_hosts: hosts.iter().flat_map(|it| it.split(',')).map(|it| it.trim().into()).collect(),
        max_open: variable("GHIDRA_MCP_MAX_CACHED_PROGRAMS")?,
        ..Options::default()
    };
    Ok(Peer { options, host: variable("GHIDRA_MCP_BIND_ADDRESS")?, ..Peer::default() })
}
