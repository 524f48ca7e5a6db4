//! `reswarm serve`: the tools over MCP, on standard input and output or over HTTP.

mod peers;
pub mod ui;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use engine::{Engine, Serving, Settings};
use program::{Author, Error, Result};
use serde::Deserialize;
use server::{Access, Login, Server, Token};

use super::Session;
use crate::agent_flags::AgentFlags;
use crate::{config, output};

const DEFAULT_PORT: u16 = 8765;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);
const DEFAULT_MAX_BODY_MB: usize = 64;
/// How many calls can have a worker at once, beyond the jobs.
const SPARE_WORKERS: usize = 36;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum ProfileName {
    /// The everyday tools, one of which reaches the rest
    #[default]
    Default,
    /// Every tool
    Full,
    /// The tools of ida-headless-mcp
    IdaHeadless,
    /// The endpoints of ghidra-mcp
    GhidraMcp,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  claude mcp add reswarm -- reswarm serve
  reswarm serve --http --root ~/samples
  reswarm serve --profile ida-headless --http

`reswarm setup CLIENT` prints a client's configuration.")]
pub struct Arguments {
    /// Serve MCP, REST and the web page over HTTP [default: 127.0.0.1 and the profile's port]
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = "")]
    http: Option<String>,
    /// Which tools to offer
    #[arg(long, env = "RESWARM_PROFILE", value_enum, default_value_t)]
    profile: ProfileName,
    /// A program for the ghidra-mcp profile to have open from the start; may be repeated
    #[arg(long, value_name = "FILE")]
    open: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    ida: peers::IdaFlags,
    #[command(flatten)]
    pub agents: AgentFlags,
}

/// One definition serves the flags, the variables and `[server]` in the file.
#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Serve over HTTP on this port of 127.0.0.1
    #[arg(long)]
    #[serde(skip)]
    port: Option<u16>,
    /// Read and write files only under this folder, and reach only programs from there; may be repeated
    #[arg(long = "root", env = "RESWARM_ROOT", value_name = "FOLDER")]
    roots: Vec<PathBuf>,
    /// Let in whoever has this bearer token, and not just you. With a name, its edits have that author; may be repeated
    #[arg(
        long = "token",
        env = "RESWARM_TOKEN",
        hide_env_values = true,
        value_delimiter = ',',
        value_name = "[NAME:]SECRET"
    )]
    tokens: Vec<String>,
    /// Another name that clients reach the server by; may be repeated
    #[arg(long = "allow-host", value_name = "NAME")]
    allow_hosts: Vec<String>,
    /// An Origin that may call the server, besides its own; may be repeated
    #[arg(long = "allow-origin", value_name = "URL")]
    allow_origins: Vec<String>,
    /// How many programs stay in memory [default: 32]
    #[arg(long, value_name = "N")]
    max_open: Option<NonZero<usize>>,
    /// When to free a program or a worker that is not used, such as 30m [default: 4h]
    #[arg(long, visible_alias = "session-timeout", value_name = "DURATION")]
    idle_timeout: Option<String>,
    /// The largest request [default: 64]
    #[arg(long, value_name = "MB")]
    max_body_mb: Option<NonZero<u16>>,
}

impl Options {
    fn configured() -> Result<Self> {
        let file = config::places()?.1;
        let mut own = config::read(&file)?.server.unwrap_or_default();
        own.roots.iter_mut().for_each(|root| *root = file.with_file_name("").join(&root));
        Ok(own)
    }

    fn or(self, other: Self) -> Self {
        fn first<T>(own: Vec<T>, other: Vec<T>) -> Vec<T> {
            if own.is_empty() { other } else { own }
        }
        Self {
            port: self.port.or(other.port),
            roots: first(self.roots, other.roots),
            tokens: first(self.tokens, other.tokens),
            allow_hosts: first(self.allow_hosts, other.allow_hosts),
            allow_origins: first(self.allow_origins, other.allow_origins),
            max_open: self.max_open.or(other.max_open),
            idle_timeout: self.idle_timeout.or(other.idle_timeout),
            max_body_mb: self.max_body_mb.or(other.max_body_mb),
        }
    }

    fn idle_timeout(&self) -> Result<Duration> {
        let read = |text: &String| {
            let seconds = || text.parse().ok().map(Duration::from_secs);
            let duration = humantime::parse_duration(text).ok().or_else(seconds).filter(|it| !it.is_zero());
            duration.ok_or_else(|| {
                Error::invalid(format!("`{text}` is no idle time-out")).hint("write 90s, 30m or 4h")
            })
        };
        self.idle_timeout.as_ref().map_or(Ok(DEFAULT_IDLE_TIMEOUT), read)
    }

    fn serving(&self) -> Result<Serving> {
        let root = |path: &PathBuf| {
            let folder = path.canonicalize().ok().filter(|it| it.is_dir());
            folder.ok_or_else(|| Error::not_found(format!("the root {} is not a folder", path.display())))
        };
        Ok(Serving {
            roots: self.roots.iter().map(root).collect::<Result<_>>()?,
            max_open: self.max_open.map_or(Serving::default().max_open, NonZero::get),
            spare_workers: SPARE_WORKERS,
        })
    }

    fn access(self, address: SocketAddr) -> Result<Access> {
        let token = |text: &String| {
            let named = |name: &str| Some(Author::named(format!("token:{}", name.trim())));
            let (author, secret) =
                text.split_once(':').map_or((None, text.trim()), |it| (named(it.0), it.1.trim()));
            (!secret.is_empty())
                .then(|| Token { author, secret: secret.into() })
                .ok_or_else(|| Error::invalid("a token is empty"))
        };
        let is_loopback = address.ip().is_loopback();
        if !is_loopback && self.tokens.is_empty() {
            return Err(Error::new(
                program::ErrorCode::NotAllowed,
                format!("other machines could reach {address}, so it needs a token"),
            )
            .hint("set RESWARM_TOKEN, or serve on 127.0.0.1"));
        }
        Ok(Access {
            is_loopback,
            tokens: self.tokens.iter().map(token).collect::<Result<_>>()?,
            login: Login::default(),
            hosts: self.allow_hosts,
            origins: self.allow_origins,
            max_body_bytes: self.max_body_mb.map_or(DEFAULT_MAX_BODY_MB, |it| it.get().into()) << 20,
        })
    }
}

/// Either part of `given` may be missing.
fn address(given: &str, default_host: &str, default_port: u16) -> Result<SocketAddr> {
    let (host, port) = match given.rsplit_once(':').filter(|it| !it.1.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()),
        None => given.parse().map_or((given, Some(default_port)), |port| ("", Some(port))),
    };
    let host = if host.is_empty() { default_host } else { host.trim_matches(['[', ']']) };
    let found = port.and_then(|port| (host, port).to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        Error::invalid(format!("`{given}` is no address to serve on")).hint("write 127.0.0.1:8765")
    })
}

fn listen(address: SocketAddr) -> Result<(SocketAddr, TcpListener)> {
    let bound = TcpListener::bind(address).and_then(|it| Ok((it.local_addr()?, it)));
    let (address, listener) =
        bound.map_err(|error| Error::invalid(format!("cannot serve on {address}: {error}")))?;
    eprintln!("Listening on http://{address}");
    Ok((address, listener))
}

pub fn run(session: Session, arguments: Arguments) -> Result<ExitCode> {
    let agents = arguments.agents.config()?;
    agents.check()?;
    let (settings, own) = (config::settings(&session.limits)?, Options::configured()?);
    let peer = peers::read(arguments.profile, &arguments.ida)?;
    let is_http =
        arguments.http.is_some() || arguments.options.port.is_some() || arguments.ida.config.is_some();
    let options = arguments.options.or(peer.options).or(own);

    let idle_timeout = options.idle_timeout()?;
    let engine = Engine::new(Settings { serving: options.serving()?, ..settings })?;
    let has_script =
        agents.limits.allow_python && matches!(arguments.profile, ProfileName::Default | ProfileName::Full);
    let script = has_script.then(|| swarm::script_tool(&engine, &agents)).transpose()?;
    let registry = session.registry.with(script.into_iter().collect());
    let profile = match arguments.profile {
        ProfileName::Default => {
            compat::compact(registry, &engine, agents.model.is_some() || !agents.roles.is_empty())
        }
        ProfileName::Full => compat::full(registry, &engine),
        ProfileName::GhidraMcp => compat::ghidra::profile(registry, &engine, &arguments.open)?,
        ProfileName::IdaHeadless => {
            let folder = peer.sessions.unwrap_or_else(|| engine.settings().folders.data.join("sessions"));
            let sessions = compat::ida::Options { folder, timeout: idle_timeout, most: peer.max_sessions };
            compat::ida::profile(registry, &engine, sessions)?
        }
    };
    let server = Server {
        engine,
        profile,
        idle_timeout,
        is_logging: peer.is_logging,
        processes: tools::Processes::default(),
        owner: None,
    };
    let served = if is_http {
        let host = peer.host.as_deref().unwrap_or("127.0.0.1");
        let address =
            address(&arguments.http.unwrap_or_default(), host, options.port.unwrap_or(DEFAULT_PORT))?;
        let access = options.access(address)?;
        server.serve_http(listen(address)?.1, access)
    } else {
        if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
            output::remark(
                "Waiting for an MCP client on standard input. Have your client run this command, or add --http.",
            );
        }
        server.serve_stdio()
    };
    served.map(|()| ExitCode::SUCCESS).map_err(|error| Error::invalid(format!("MCP: {error}")))
}
