//! What the user says about models and agents.

use std::collections::BTreeMap;
use std::num::NonZero;

use agent::{Caps, ModelSettings};
use program::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const HOW_TO_CONFIGURE: &str = "give --model PROVIDER/NAME, set RESWARM_MODEL, or put `model` in config.toml. For example: \
    anthropic/claude-sonnet-5 with ANTHROPIC_API_KEY set, ollama/NAME, or openai-compatible/NAME with --base-url";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Orchestrator,
    Specialist,
    Grader,
    Documenter,
    /// The stronger model. Agents can turn to one only if it is named.
    Expert,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    /// How many work at once.
    pub agents: NonZero<usize>,
    pub agent_turns: NonZero<usize>,
    pub documenter_turns: NonZero<usize>,
    /// How many small functions one agent may get.
    pub batch: NonZero<usize>,
    /// Zero turns the grader off.
    pub grading_rounds: usize,
    pub debate_rounds: usize,
    pub max_turns: Option<u64>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub allow_python: bool,
    /// In seconds, for a script or an outside tool.
    pub tool_timeout: NonZero<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZero::new(count).expect("it is not zero");
        Self {
            agents: count(8),
            agent_turns: count(40),
            documenter_turns: count(6),
            batch: count(8),
            grading_rounds: 2,
            debate_rounds: 2,
            max_turns: None,
            max_tokens: None,
            max_cost: None,
            allow_python: false,
            tool_timeout: NonZero::new(120).expect("it is not zero"),
        }
    }
}

/// How much each trait brings a function forward. A negative weight holds it back.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Weights {
    pub api_calls: f64,
    pub strings: f64,
    pub callers: f64,
    /// In favour of small ones.
    pub size: f64,
    /// In favour of those that make few.
    pub internal_calls: f64,
    /// They go last, or first from the top down.
    pub entry_points: f64,
}

impl Default for Weights {
    fn default() -> Self {
        Self { api_calls: 2.0, strings: 2.0, callers: 1.5, size: 1.5, internal_calls: 1.0, entry_points: 1.0 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Specialist {
    /// Tells the orchestrator when to use it.
    pub description: String,
    pub prompt: String,
    /// The default is all.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutsideServer {
    /// A program and its arguments.
    #[serde(default)]
    pub command: Vec<String>,
    /// The variables of ours that the program gets.
    #[serde(default)]
    pub env: Vec<String>,
    pub url: Option<String>,
    /// The variable that has its bearer token.
    pub token_variable: Option<String>,
    /// The default is all.
    pub tools: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub model: Option<String>,
    /// For `model`, and for the others of its provider that have none of their own.
    pub base_url: Option<String>,
    pub roles: BTreeMap<Role, String>,
    pub models: BTreeMap<String, ModelSettings>,
    pub limits: Limits,
    /// The caps that this command or call has named itself. `limits` has those of the configuration.
    pub asked_caps: Caps,
    pub weights: Weights,
    pub specialists: BTreeMap<String, Specialist>,
    pub servers: BTreeMap<String, OutsideServer>,
}

impl Config {
    pub fn model_for(&self, role: Role) -> Option<&str> {
        self.roles.get(&role).or(self.model.as_ref().filter(|_| role != Role::Expert)).map(String::as_str)
    }

    pub(crate) fn settings(&self, name: &str) -> ModelSettings {
        let mut settings = self.models.get(name).cloned().unwrap_or_default();
        let is_main = self.model.as_deref() == Some(name);
        if is_main || (settings.base_url.is_none() && self.base_url_provider() == name.split('/').next()) {
            settings.base_url = self.base_url.clone().or(settings.base_url);
        }
        settings
    }

    /// The one provider that `base_url` is for: the main model's, or else the one that all models have.
    fn base_url_provider(&self) -> Option<&str> {
        let names = self.model.as_ref().map_or_else(|| self.models_in_use(), |it| [it].into());
        let mut providers = names.into_iter().filter_map(|it| it.split('/').next());
        let first = providers.next()?;
        providers.all(|it| it == first).then_some(first)
    }

    pub(crate) fn configured_caps(&self) -> Caps {
        Caps { turns: self.limits.max_turns, tokens: self.limits.max_tokens, cost_usd: self.limits.max_cost }
    }

    pub fn caps(&self) -> Caps {
        self.asked_caps.or(self.configured_caps())
    }

    /// For a server. Its flags are the configuration of every run that a call starts or resumes.
    #[must_use]
    pub fn for_server(mut self) -> Self {
        Caps {
            turns: self.limits.max_turns,
            tokens: self.limits.max_tokens,
            cost_usd: self.limits.max_cost,
        } = self.caps();
        Self { asked_caps: Caps::default(), ..self }
    }

    /// Every model that is named for some job.
    pub(crate) fn models_in_use(&self) -> std::collections::BTreeSet<&String> {
        self.model
            .iter()
            .chain(self.roles.values())
            .chain(self.specialists.values().flat_map(|it| &it.model))
            .collect()
    }

    /// All that is wrong with it, as far as that shows without keys or servers.
    pub(crate) fn problems(&self) -> Vec<String> {
        let names = self.models_in_use().into_iter().chain(self.models.keys());
        let mut problems = Vec::from_iter(names.filter_map(|name| self.settings(name).check(name).err()));
        let Weights { api_calls, strings, callers, size, internal_calls, entry_points } = self.weights;
        let mut check = |is_fine: bool, problem: String| problems.extend((!is_fine).then_some(problem));
        check(
            (api_calls + strings + callers + size + internal_calls + entry_points).is_finite(),
            "a weight is not a number".into(),
        );
        check(self.caps().cost_usd.is_none_or(|it| it >= 0.0), "the cap on cost must not be negative".into());
        check(
            self.base_url.is_none() || self.models_in_use().is_empty() || self.base_url_provider().is_some(),
            "the models have several providers, and the base URL can be for only one: name its model with --model".into(),
        );
        for name in self.specialists.keys().chain(self.servers.keys()) {
            let is_plain = name.len() <= 24
                && name.starts_with(char::is_alphabetic)
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            check(is_plain, format!("`{name}` must be up to 24 letters, digits, `_` and `-`"));
        }
        for (name, specialist) in &self.specialists {
            check(!specialist.prompt.trim().is_empty(), format!("specialists.{name} has an empty prompt"));
        }
        for (name, server) in &self.servers {
            check(
                server.command.is_empty() != server.url.is_none(),
                format!("mcp_servers.{name} needs a `command` or a `url`, and not both"),
            );
        }
        problems
    }

    pub fn check(&self) -> Result<()> {
        refuse(self.problems())
    }
}

pub fn refuse(mut problems: Vec<String>) -> Result<()> {
    problems.dedup();
    if problems.is_empty() { Ok(()) } else { Err(Error::invalid(problems.join("; "))) }
}
