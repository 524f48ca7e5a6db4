//! What the user may say about a model, and the address that follows from it.

use std::collections::BTreeMap;

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Price;
use crate::provider::{self, Api, Provider};
use crate::wire::{Thinking, anthropic};

/// These carry a key, which belongs in the environment and not in a file.
const KEY_HEADERS: &[&str] = &["authorization", "x-api-key", "x-goog-api-key"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    pub base_url: Option<String>,
    /// The environment variable that has the key.
    pub key_variable: Option<String>,
    pub api: Option<Api>,
    /// In tokens.
    pub context: Option<u64>,
    pub max_output: Option<u64>,
    pub thinking: Option<Thinking>,
    /// In seconds.
    pub timeout: Option<f64>,
    pub retries: Option<u32>,
    pub price: Option<Price>,
    /// Added to every request.
    #[serde(default)]
    pub extra: Map<String, Value>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

impl ModelSettings {
    /// Checks all that can be checked without the environment.
    pub fn check(&self, name: &str) -> Result<(), String> {
        let (provider, model) = provider::split(name)?;
        self.base_url.as_deref().map(|it| address(it, provider)).transpose()?;
        let problem = match self {
            Self { price: Some(price), .. } if !price.is_valid() => "a price must not be negative",
            Self { timeout: Some(seconds), .. } if !(*seconds > 0.0 && *seconds < 1e7) => {
                "`timeout` must be above zero"
            }
            Self { context: Some(..2048), .. } => "`context` must be at least 2048",
            Self { max_output: Some(0), .. } => "`max_output` must be above zero",
            Self { thinking: Some(thinking), .. } if thinking.is_off() && anthropic::always_thinks(model) => {
                "this model cannot do without thinking; the least is `thinking = \"low\"`"
            }
            Self { headers, .. }
                if headers.keys().any(|it| KEY_HEADERS.contains(&it.to_lowercase().as_str())) =>
            {
                "a key does not go in `headers`; name its variable with `key_variable`"
            }
            _ => return Ok(()),
        };
        Err(format!("{name}: {problem}"))
    }

    /// Whether the model thinks before it answers, which is paid for as output.
    pub fn thinks(&self, name: &str) -> bool {
        match &self.thinking {
            Some(thinking) => !thinking.is_off(),
            None => provider::split(name).is_ok_and(|(_, model)| provider::thinks_by_default(model)),
        }
    }
}

/// The base URL that the user's text stands for.
pub fn address(given: &str, provider: &Provider) -> Result<String, String> {
    let full = match provider.name {
        _ if given.contains("://") => given.into(),
        "ollama" => crate::ollama::url_of_host(given),
        _ => format!("http://{given}"),
    };
    let url = Url::parse(&full).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or("the base URL is not an HTTP address")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(
            "the base URL must not have a password or a query; a key goes in an environment variable".into(),
        );
    }
    let base = url.as_str().trim_end_matches('/');
    // Anthropic's clients add the version to any path.
    let lacks_version =
        url.path() == "/" || (provider.api == Api::Messages && !base.ends_with(provider.path));
    Ok(format!("{base}{}", if lacks_version { provider.path } else { "" }))
}
