//! The flags that choose models and set caps, laid over `config.toml`.

use std::num::NonZero;

use program::Result;
use swarm::{Config, Role};

use crate::config;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Models and caps")]
pub struct AgentFlags {
    /// The model, such as anthropic/claude-sonnet-5, ollama/NAME or openai-compatible/NAME
    #[arg(long, env = "RESWARM_MODEL", value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// Where the model is served
    #[arg(long, env = "RESWARM_BASE_URL", hide_env_values = true, value_name = "URL")]
    base_url: Option<String>,
    /// Another model for the orchestrator, specialist, grader, documenter or expert; may be repeated
    #[arg(long, value_name = "ROLE=PROVIDER/NAME", value_parser = role)]
    role: Vec<(Role, String)>,
    /// How many agents work at once [default: 8]
    #[arg(long, env = "RESWARM_AGENTS", value_name = "N")]
    agents: Option<NonZero<u16>>,
    /// The most turns of all models together [env: RESWARM_MAX_TURNS]
    #[arg(long, value_name = "N")]
    max_turns: Option<u64>,
    /// The most tokens, in and out [env: RESWARM_MAX_TOKENS]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The most to spend [env: RESWARM_MAX_COST]
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<f64>,
    /// Let agents, and a server's clients, run Python, confined and with no network
    #[arg(long)]
    allow_python: bool,
}

fn role(text: &str) -> std::result::Result<(Role, String), String> {
    let (role, model) = text.split_once('=').ok_or("write ROLE=PROVIDER/NAME")?;
    Ok((serde_json::from_value(role.into()).map_err(|error| error.to_string())?, model.into()))
}

impl AgentFlags {
    /// The configuration's `base_url` belongs to its own `model`, and never gets another's requests or key.
    pub fn config(&self) -> Result<Config> {
        let (file, given) = (config::read(&config::places()?.1)?, |text: &Option<String>| {
            text.clone().filter(|it| !it.is_empty())
        });
        let (model, limits) = (given(&self.model).or(file.model.clone()), file.swarm.unwrap_or_default());
        let provider =
            |model: &Option<String>| model.as_ref().and_then(|it| it.split('/').next().map(String::from));
        let is_same = file.model.is_none() || provider(&model) == provider(&file.model);
        Ok(Config {
            base_url: given(&self.base_url).or(file.base_url.filter(|_| is_same)),
            model,
            roles: file.roles.into_iter().flatten().chain(self.role.clone()).collect(),
            models: file.models.unwrap_or_default(),
            limits: swarm::Limits {
                agents: self.agents.map_or(limits.agents, Into::into),
                // A variable is configuration and no flag: it must not replace the cap of a run that is resumed.
                max_turns: config::variable("RESWARM_MAX_TURNS")?.or(limits.max_turns),
                max_tokens: config::variable("RESWARM_MAX_TOKENS")?.or(limits.max_tokens),
                max_cost: config::variable("RESWARM_MAX_COST")?.or(limits.max_cost),
                allow_python: self.allow_python || limits.allow_python,
                ..limits
            },
            asked_caps: agent::Caps {
                turns: self.max_turns,
                tokens: self.max_tokens,
                cost_usd: self.max_cost,
            },
            weights: file.weights.unwrap_or_default(),
            specialists: file.specialists.unwrap_or_default(),
            servers: file.mcp_servers.unwrap_or_default(),
        })
    }
}
