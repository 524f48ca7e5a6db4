//! `reswarm ui`: the server for one person on this machine, with its page opened in their browser.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;

use engine::{Engine, Settings};
use program::{Error, ErrorCode, Result};
use ring::rand::{SecureRandom, SystemRandom};
use server::{Access, Login, Server, Token};

use super::{Options, listen};
use crate::agent_flags::AgentFlags;
use crate::commands::{Loading, Session};
use crate::{config, output};

/// A file that is dropped on the page comes in one request.
const MAX_BODY_BYTES: usize = 400 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm ui
  reswarm ui ./server --model anthropic/claude-sonnet-5 --max-cost 5
  reswarm ui --no-browser --port 8766     to be reached through `ssh -L 8766:127.0.0.1:8766`")]
pub struct Arguments {
    /// A file to start with, or the id of one that was opened before
    file: Option<PathBuf>,
    /// The port of 127.0.0.1 to serve on [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the page's address
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    pub agents: AgentFlags,
}

fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    let filled = SystemRandom::new().fill(&mut bytes).map(|()| hex::encode(bytes));
    filled.map_err(|_| Error::new(ErrorCode::NotSupported, "the system has no random numbers for a token"))
}

pub fn run(session: Session, arguments: &Arguments) -> Result<ExitCode> {
    arguments.agents.config()?.check()?;
    let mut options = Options::configured()?;
    if let Some(root) = config::variable("RESWARM_ROOT")? {
        options.roots = vec![root];
    }
    let engine = Engine::new(Settings { serving: options.serving()?, ..config::settings(&session.limits)? })?;
    let start = |file: &PathBuf| match arguments.loading.open(&engine, file) {
        Ok(view) => Ok(view.program().id().0.clone()),
        Err(error) => {
            let archive =
                engine.file(file).ok().filter(|it| engine.makeup(it).is_ok_and(|it| it.format == "zip"));
            let archive = archive.ok_or(error)?;
            engine.keep_name(&archive).map(|()| archive.sha256)
        }
    };
    let binary = arguments.file.as_ref().map(start).transpose()?.unwrap_or_default();
    let (code, secret) = (secret()?, secret()?);
    let (address, listener) = listen(SocketAddr::from((Ipv4Addr::LOCALHOST, arguments.port.unwrap_or(0))))?;
    // What follows the `#` is not sent to any server.
    let url = format!("http://{address}/#/{binary}?token={secret}");
    match session.printer.json {
        true => session.printer.json_line(&serde_json::json!({ "url": url })),
        false => session.printer.plain(&url),
    }
    let has_screen = !cfg!(target_os = "linux")
        || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|it| std::env::var_os(it).is_some());
    // Every user can read the browser's command line, so it gets a code in the token's place.
    let for_browser = format!("http://{address}/#/{binary}?login={code}");
    let is_opened = !arguments.no_browser && has_screen && open::that_detached(&for_browser).is_ok();
    output::remark(if is_opened {
        "Ctrl-C stops the server."
    } else {
        "Open that address in a browser. Ctrl-C stops the server."
    });

    let access = Access {
        is_loopback: true,
        tokens: vec![Token { author: Some(config::user()), secret }],
        login: if is_opened { Login::with_code(code) } else { Login::default() },
        hosts: Vec::new(),
        origins: Vec::new(),
        max_body_bytes: MAX_BODY_BYTES,
    };
    let server = Server {
        profile: compat::full(session.registry, &engine),
        engine,
        idle_timeout: options.idle_timeout()?,
        is_logging: false,
        processes: tools::Processes::default(),
        owner: Some(config::user()),
    };
    let served = server.serve_http(listener, access);
    served
        .map(|()| ExitCode::SUCCESS)
        .map_err(|error| Error::invalid(format!("cannot serve on {address}: {error}")))
}
