//! Who serves models, and where.

use reqwest::Url;
use serde::Deserialize;

use crate::wire::{self, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Messages,
    Chat,
    Responses,
    Gemini,
}

impl Api {
    pub(crate) fn wire(self) -> &'static Wire {
        match self {
            Self::Messages => &wire::anthropic::WIRE,
            Self::Chat => &wire::chat::WIRE,
            Self::Responses => &wire::responses::WIRE,
            Self::Gemini => &wire::gemini::WIRE,
        }
    }
}

pub struct Provider {
    pub name: &'static str,
    pub api: Api,
    /// Empty if the user has to give one.
    pub origin: &'static str,
    /// Follows an address that has no path of its own.
    pub path: &'static str,
    pub address_variable: Option<&'static str>,
    /// The first that is set is used. No provider has another's.
    pub key_variables: &'static [&'static str],
    /// Its name in the list of prices.
    pub priced_as: Option<&'static str>,
}

const COMPATIBLE: Provider = Provider {
    name: "openai-compatible",
    api: Api::Chat,
    origin: "",
    path: "/v1",
    address_variable: None,
    key_variables: &["OPENAI_COMPATIBLE_API_KEY"],
    priced_as: None,
};

pub const PROVIDERS: &[Provider] = &[
    Provider {
        name: "anthropic",
        api: Api::Messages,
        origin: "https://api.anthropic.com",
        address_variable: Some("ANTHROPIC_BASE_URL"),
        key_variables: &["ANTHROPIC_API_KEY"],
        priced_as: Some("anthropic"),
        ..COMPATIBLE
    },
    Provider {
        name: "openai",
        api: Api::Responses,
        origin: "https://api.openai.com",
        address_variable: Some("OPENAI_BASE_URL"),
        key_variables: &["OPENAI_API_KEY"],
        priced_as: Some("openai"),
        ..COMPATIBLE
    },
    Provider {
        name: "gemini",
        api: Api::Gemini,
        origin: "https://generativelanguage.googleapis.com",
        path: "/v1beta",
        address_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        priced_as: Some("google"),
    },
    Provider {
        name: "xai",
        api: Api::Responses,
        origin: "https://api.x.ai",
        key_variables: &["XAI_API_KEY"],
        priced_as: Some("x-ai"),
        ..COMPATIBLE
    },
    Provider {
        name: "zai",
        origin: "https://api.z.ai",
        path: "/api/paas/v4",
        key_variables: &["ZAI_API_KEY"],
        priced_as: Some("zai"),
        ..COMPATIBLE
    },
    Provider {
        name: "ollama",
        origin: "http://127.0.0.1:11434",
        address_variable: Some("OLLAMA_HOST"),
        key_variables: &["OLLAMA_API_KEY"],
        ..COMPATIBLE
    },
    Provider {
        name: "lmstudio",
        origin: "http://127.0.0.1:1234",
        key_variables: &["LM_API_TOKEN"],
        ..COMPATIBLE
    },
    COMPATIBLE,
];

impl Provider {
    /// Whether the address is the provider's own, or one of its regions, such as `eu.api.openai.com`.
    pub fn is_at(&self, base: &str) -> bool {
        let host = |url: &str| Url::parse(url).ok()?.host_str().map(String::from);
        let (Some(own), Some(given)) = (host(self.origin), host(base)) else { return false };
        self.priced_as.is_some() && (given == own || given.ends_with(&format!(".{own}")))
    }

    /// Many servers that stand in for OpenAI's speak only Chat Completions. From GPT-5.6 on, a model takes no
    /// tools there, so a server that has one must speak the newer format.
    pub fn api_at(&self, base: &str, model: &str) -> Api {
        let needs_responses = version(model, "gpt-").is_some_and(|it| it >= (5, 6));
        if self.name == "openai" && !self.is_at(base) && !needs_responses { Api::Chat } else { self.api }
    }
}

/// The major and minor version in a name such as `gpt-5.6-sol` or `claude-opus-4-7-20260416`, if it is of the family.
pub fn version(model: &str, family: &str) -> Option<(u32, u32)> {
    let model = model.to_lowercase();
    let (_, rest) = model.split_once(family)?;
    // A longer number is a date, or a count of parameters.
    let number = |part: &str| part.parse().ok().filter(|_| part.len() <= 2);
    let mut parts = rest.split(['-', '.']).skip_while(|part| number(part).is_none());
    Some((number(parts.next()?)?, parts.next().and_then(number).unwrap_or(0)))
}

pub fn thinks_by_default(model: &str) -> bool {
    const FIRST_VERSIONS: [(&str, (u32, u32)); 5] =
        [("claude-", (5, 0)), ("gpt-", (5, 0)), ("gemini-", (2, 5)), ("grok-", (4, 0)), ("glm-", (4, 5))];
    FIRST_VERSIONS.iter().any(|(family, first)| version(model, family).is_some_and(|it| it >= *first))
}

/// The provider and the model of `PROVIDER/NAME`.
pub fn split(full: &str) -> Result<(&'static Provider, &str), String> {
    let (provider, name) = full.split_once('/').unwrap_or_default();
    let found = PROVIDERS.iter().find(|it| it.name == provider).filter(|_| !name.trim().is_empty());
    found.map(|provider| (provider, name)).ok_or_else(|| {
        let all = Vec::from_iter(PROVIDERS.iter().map(|it| it.name)).join(", ");
        format!("`{full}` is not PROVIDER/NAME, with one of the providers {all}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_providers_share_a_key() {
        let mut variables = Vec::from_iter(PROVIDERS.iter().flat_map(|it| it.key_variables));
        let count = variables.len();
        variables.sort();
        variables.dedup();
        assert_eq!(variables.len(), count);
    }

    #[test]
    fn openais_regions_and_newer_models_get_the_responses_api() {
        let (openai, _) = split("openai/x").unwrap();
        for (base, model, api) in [
            ("https://eu.api.openai.com/v1", "gpt-4o", Api::Responses),
            ("https://api.openai.com.example/v1", "gpt-5-mini", Api::Chat),
            ("http://127.0.0.1:4000/v1", "gpt-5.6", Api::Responses),
            ("http://127.0.0.1:4000/v1", "gpt-6-luna", Api::Responses),
            ("http://127.0.0.1:4000/v1", "gpt-5-2025-08-07", Api::Chat),
            ("http://127.0.0.1:4000/v1", "gpt-oss-20b", Api::Chat),
        ] {
            assert_eq!(openai.api_at(base, model), api, "{model} at {base}");
        }
    }
}
