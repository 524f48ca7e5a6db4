//! `reswarm setup`: prints what a client needs in order to use reswarm. It changes nothing.

use std::net::IpAddr;
use std::process::ExitCode;

use program::{Error, Result};
use serde_json::{Value, json};

use super::Session;

const SKILL: &str = include_str!("../../skills/reswarm/SKILL.md");
const TOKEN: &str = "RESWARM_TOKEN";
/// Those of `serve` that take a path.
const PATH_FLAGS: &[&str] = &["--root", "--open", "--config", "--conventions"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    #[value(alias = "vs-code", alias = "code")]
    Vscode,
    /// A skill that teaches an agent the command line
    Skill,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm setup claude-code
  reswarm setup cursor -- --allow-patch --root ~/samples
  reswarm setup codex --url http://127.0.0.1:8765/mcp")]
pub struct Arguments {
    client: Client,
    /// Use a server that runs already, instead of starting one
    #[arg(long, conflicts_with = "flags")]
    url: Option<String>,
    /// Have the client send the token in its variable RESWARM_TOKEN [default: unless the URL is of this machine]
    #[arg(long, requires = "url")]
    with_token: bool,
    /// Flags for `reswarm serve`
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn run(session: &Session, Arguments { client, url, with_token, flags }: Arguments) -> Result<ExitCode> {
    // A client that is started from a desktop does not have the shell's path or variables.
    let executable = std::env::current_exe()
        .map_err(|error| Error::not_found(format!("cannot find our own executable: {error}")))?;
    let home = std::env::var_os("RESWARM_HOME").and_then(|it| std::path::absolute(it).ok());
    let mut entry = match &url {
        Some(_) if client == Client::ClaudeDesktop => {
            return Err(Error::invalid("Claude Desktop's file takes only a command").hint("leave --url out"));
        }
        Some(url) => json!({ "url": url }),
        None => {
            json!({ "command": executable.to_string_lossy(), "args": ([vec!["serve".into()], with_absolute_paths(flags)?].concat()) })
        }
    };
    if let Some(home) = home.filter(|_| url.is_none()) {
        entry["env"] = json!({ "RESWARM_HOME": home.to_string_lossy() });
    }
    let needs_token =
        url.as_deref().is_some_and(|url| with_token || !is_local(url) || std::env::var_os(TOKEN).is_some());
    if needs_token {
        // Each client has its own way to name a variable. The token itself stays out of the file, which is often shared.
        match client {
            Client::Codex => entry["bearer_token_env_var"] = TOKEN.into(),
            Client::ClaudeCode => {
                entry["headers"] = json!({ "Authorization": format!("Bearer ${{{TOKEN}}}") })
            }
            _ => entry["headers"] = json!({ "Authorization": format!("Bearer ${{env:{TOKEN}}}") }),
        }
    }
    if matches!(client, Client::ClaudeCode | Client::Vscode) {
        entry["type"] = if url.is_some() { "http" } else { "stdio" }.into();
    }
    let under = |key: &str| format!("{:#}", json!({ key: { "reswarm": entry } }));
    let (text, place) = match client {
        Client::ClaudeCode => (under("mcpServers"), ".mcp.json in your project"),
        Client::ClaudeDesktop => {
            (under("mcpServers"), "claude_desktop_config.json (Settings, Developer, Edit Config)")
        }
        Client::Cursor => (under("mcpServers"), ".cursor/mcp.json, in your project or your home folder"),
        Client::Vscode => (under("servers"), ".vscode/mcp.json in your project"),
        Client::Codex => (as_toml(&entry), "~/.codex/config.toml"),
        Client::Skill => (SKILL.trim_end().into(), "reswarm/SKILL.md in your agent's folder of skills"),
    };
    session.printer.plain(&text);
    if client == Client::Skill {
        eprintln!("Put this in {place}.");
    } else {
        eprintln!("Add this to {place}, beside any servers that are there.");
    }
    if needs_token {
        eprintln!("Start the client with the server's token in {TOKEN}.");
    }
    Ok(ExitCode::SUCCESS)
}

fn is_local(url: &str) -> bool {
    let authority = url.split_once("://").map_or(url, |it| it.1).split('/').next().unwrap_or_default();
    let host = authority.rsplit_once(':').filter(|it| !it.1.ends_with(']')).map_or(authority, |it| it.0);
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
}

/// The client chooses the folder that the server starts in.
fn with_absolute_paths(mut flags: Vec<String>) -> Result<Vec<String>> {
    let absolute = |path: &str| match std::path::absolute(path) {
        // The client fills a variable such as `${workspaceFolder}` in.
        _ if path.starts_with("${") => Ok(path.to_owned()),
        Ok(path) => Ok(path.to_string_lossy().into_owned()),
        Err(error) => Err(Error::invalid(format!("`{path}` is no path: {error}"))),
    };
    let mut is_path = false;
    for flag in &mut flags {
        if is_path {
            *flag = absolute(flag)?;
        } else if let Some((name, path)) = flag.split_once('=').filter(|it| PATH_FLAGS.contains(&it.0)) {
            *flag = format!("{name}={}", absolute(path)?);
        }
        is_path = PATH_FLAGS.contains(&flag.as_str());
    }
    Ok(flags)
}

/// JSON's strings and lists are TOML too.
fn as_toml(entry: &Value) -> String {
    let line = |(key, value): (&String, &Value)| match value.get("RESWARM_HOME") {
        Some(home) => format!("{key} = {{ RESWARM_HOME = {home} }}\n"),
        None => format!("{key} = {value}\n"),
    };
    format!(
        "[mcp_servers.reswarm]\n{}tool_timeout_sec = 600",
        String::from_iter(entry.as_object().into_iter().flatten().map(line))
    )
}
