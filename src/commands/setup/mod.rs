//! `reswarm setup`: prints what a client needs in order to use reswarm, or writes it into the client's configuration.

mod merge;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use program::{Error, Result};
use serde_json::json;

use super::Session;

const SKILL: &str = include_str!("../../../skills/reswarm/SKILL.md");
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
  reswarm setup claude-code --write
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
    /// Add it to the client's file, keeping what is there, instead of printing it. With =FILE, to that file
    #[arg(long, num_args = 0..=1, require_equals = true, value_name = "FILE")]
    write: Option<Option<PathBuf>>,
    /// Flags for `reswarm serve`
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn run(
    session: &Session,
    Arguments { client, url, with_token, write, flags }: Arguments,
) -> Result<ExitCode> {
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
    if client == Client::Codex {
        entry["tool_timeout_sec"] = 600.into();
    }
    let (usual, entry) = (usual_file(client)?, entry.as_object().cloned().unwrap_or_default());
    let merged = |text: &str| match client {
        Client::Skill if text.is_empty() || text.starts_with("---\nname: reswarm\n") => Ok(SKILL.into()),
        Client::Skill => Err(Error::invalid("it is another skill")),
        Client::Codex => merge::into_toml(text, &entry),
        Client::Vscode => merge::into_json(text, "servers", &entry),
        _ => merge::into_json(text, "mcpServers", &entry),
    };
    match write.map(|given| given.unwrap_or(usual.clone())) {
        Some(path) => {
            merge::rewrite(&path, merged)?;
            eprintln!("Wrote {}. Start the client again to have it read that.", path.display());
        }
        None => {
            session.printer.plain(merged("")?.trim_end());
            eprintln!("This belongs in {}, beside what is there. --write puts it there.", usual.display());
        }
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

/// Those that are relative are in the project's folder.
fn usual_file(client: Client) -> Result<PathBuf> {
    let folders = || directories::BaseDirs::new().ok_or_else(|| Error::not_found("there is no home folder"));
    let inside = |folder: &str, name: &str| Path::new(folder).join(name);
    Ok(match client {
        Client::ClaudeCode => ".mcp.json".into(),
        Client::Cursor => inside(".cursor", "mcp.json"),
        Client::Vscode => inside(".vscode", "mcp.json"),
        Client::Skill => inside(".claude", "skills").join("reswarm").join("SKILL.md"),
        Client::ClaudeDesktop => folders()?.config_dir().join(inside("Claude", "claude_desktop_config.json")),
        Client::Codex => match std::env::var_os("CODEX_HOME") {
            Some(folder) => Path::new(&folder).join("config.toml"),
            None => folders()?.home_dir().join(inside(".codex", "config.toml")),
        },
    })
}
