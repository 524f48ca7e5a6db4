//! The tools of the user's other MCP servers.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use agent::{Outcome, ToolSpec};
use rmcp::RoleClient;
use rmcp::model::{CallToolRequestParams, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::OutsideServer;

/// A server gets these variables and those that the user lists, and so no key by accident.
const PASSED_ON: &[&str] = if cfg!(windows) {
    &["PATH", "PATHEXT", "COMSPEC", "SystemRoot", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"]
} else {
    &["PATH", "HOME", "LANG", "TMPDIR"]
};
const MAX_NAME_BYTES: usize = 64;

type Client = RunningService<RoleClient, ()>;
type Failure = Box<dyn std::error::Error>;

#[derive(Default)]
pub struct Outside {
    clients: Vec<Client>,
    /// With the index of its client, and its name there.
    tools: Vec<(ToolSpec, usize, String)>,
    patience: Duration,
    runtime: Option<Runtime>,
}

impl Outside {
    /// A tool is offered as `SERVER__TOOL`. What goes wrong is added to `problems`.
    pub fn connect(
        servers: &BTreeMap<String, OutsideServer>,
        patience: Duration,
        problems: &mut Vec<String>,
    ) -> Self {
        let mut outside = Self::default();
        outside.patience = patience;
        for (name, server) in servers.iter().filter(|(_, it)| it.command.is_empty() != it.url.is_none()) {
            problems.extend(outside.add(name, server).err().map(|why| format!("mcp_servers.{name}: {why}")));
        }
        outside
    }

    fn add(&mut self, name: &str, server: &OutsideServer) -> Result<(), Failure> {
        let runtime = match &mut self.runtime {
            Some(runtime) => runtime,
            none => none
                .insert(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?),
        };
        let (client, tools) = runtime.block_on(async {
            timeout(self.patience, start(server)).await.map_err(|_| "it did not answer")?
        })?;
        self.clients.push(client);
        if let Some(missing) =
            server.tools.iter().flatten().find(|wanted| tools.iter().all(|it| it.name != **wanted))
        {
            return Err(format!("it has no tool `{missing}`").into());
        }
        for tool in tools.into_iter().filter(|it| {
            server.tools.as_ref().is_none_or(|wanted| wanted.iter().any(|name| *name == it.name))
        }) {
            let mut full = format!("{name}__{}", tool.name)
                .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            full.truncate(MAX_NAME_BYTES);
            if self.specs().any(|it| it.name == full) {
                return Err(format!("two tools would be named `{full}`").into());
            }
            let spec = ToolSpec {
                name: full,
                description: tool.description.unwrap_or_default().into(),
                schema: Value::Object((*tool.input_schema).clone()),
            };
            self.tools.push((spec, self.clients.len() - 1, tool.name.into()));
        }
        Ok(())
    }

    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|it| &it.0)
    }

    pub fn call(&self, name: &str, arguments: &Value) -> Outcome {
        let (Some(runtime), Some((_, client, own))) =
            (&self.runtime, self.tools.iter().find(|it| it.0.name == name))
        else {
            return Outcome::error(format!("error: there is no tool `{name}`"));
        };
        let request = CallToolRequestParams::new(own.clone())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        match runtime
            .block_on(async { timeout(self.patience, self.clients[*client].call_tool(request)).await })
        {
            Ok(Ok(result)) => {
                let texts = Vec::from_iter(
                    result.content.iter().map(|it| it.as_text().map_or("(not text)", |it| &it.text)),
                );
                let text = Some(texts.join("\n"))
                    .filter(|it| !it.is_empty())
                    .or(result.structured_content.map(|it| it.to_string()));
                Outcome {
                    is_error: result.is_error == Some(true),
                    ..Outcome::text(text.unwrap_or_else(|| "(nothing)".into()))
                }
            }
            Ok(Err(error)) => Outcome::error(format!("error: {error}")),
            Err(_) => Outcome::error(format!("error: no answer in {} s", self.patience.as_secs())),
        }
    }
}

async fn start(server: &OutsideServer) -> Result<(Client, Vec<Tool>), Failure> {
    // MCP has had no handshake since 2026-07-28. This falls back on it for a server that is older.
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    };
    let client = if let Some(url) = &server.url {
        agent::install_tls();
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(variable) = &server.token_variable {
            config =
                config.auth_header(std::env::var(variable).map_err(|_| format!("{variable} is not set"))?);
        }
        ().serve_with_lifecycle(StreamableHttpClientTransport::from_config(config), lifecycle).await?
    } else {
        let mut command = tokio::process::Command::new(&server.command[0]);
        let names = PASSED_ON.iter().copied().chain(server.env.iter().map(String::as_str));
        command
            .args(&server.command[1..])
            .env_clear()
            .envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))))
            .kill_on_drop(true);
        let started = TokioChildProcess::builder(command).stderr(Stdio::null()).spawn();
        let (transport, _) =
            started.map_err(|error| format!("cannot start `{}`: {error}", server.command[0]))?;
        ().serve_with_lifecycle(transport, lifecycle).await?
    };
    let tools = client.list_all_tools().await?;
    Ok((client, tools))
}

impl Drop for Outside {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            self.clients.drain(..).for_each(|client| {
                drop(runtime.block_on(async { timeout(Duration::from_secs(3), client.cancel()).await }))
            });
            runtime.shutdown_background();
        }
    }
}
