//! Who serves models, and where.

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
    /// The first that is set is used.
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
    key_variables: &["OPENAI_COMPATIBLE_API_KEY", "OPENAI_API_KEY"],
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
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        priced_as: Some("google"),
    },
    Provider {
        name: "xai",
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

/// The provider and the model of `PROVIDER/NAME`.
pub fn split(full: &str) -> Result<(&'static Provider, &str), String> {
    let (provider, name) = full.split_once('/').unwrap_or_default();
    let found = PROVIDERS.iter().find(|it| it.name == provider).filter(|_| !name.trim().is_empty());
    found.map(|provider| (provider, name)).ok_or_else(|| {
        let all = Vec::from_iter(PROVIDERS.iter().map(|it| it.name)).join(", ");
        format!("`{full}` is not PROVIDER/NAME, with one of the providers {all}")
    })
}
