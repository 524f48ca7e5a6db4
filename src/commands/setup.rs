//! `reswarm setup`: prints what a client needs in order to use reswarm. It changes nothing.

use std::process::ExitCode;

use program::{Error, Result};
use serde_json::{Value, json};

use super::Session;

const SKILL: &str = include_str!("../../skills/reswarm/SKILL.md");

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
  reswarm setup claude-code > .mcp.json
  reswarm setup cursor -- --allow-patch --root ~/samples
  reswarm setup codex --url http://127.0.0.1:8765/mcp")]
pub struct Arguments {
    client: Client,
    /// Use a server that runs already, instead of starting one
    #[arg(long, conflicts_with = "flags")]
    url: Option<String>,
    /// Flags for `reswarm serve`
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn run(session: &Session, Arguments { client, url, flags }: Arguments) -> Result<ExitCode> {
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
            json!({ "command": executable.to_string_lossy(), "args": ([vec!["serve".into()], flags].concat()) })
        }
    };
    if let Some(home) = home.filter(|_| url.is_none()) {
        entry["env"] = json!({ "RESWARM_HOME": home.to_string_lossy() });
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
    eprintln!("Put this in {place}.");
    Ok(ExitCode::SUCCESS)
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
