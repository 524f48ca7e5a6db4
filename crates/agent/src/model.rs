//! A model with its settings, and taking one turn of it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::http::{Endpoint, Failure};
use crate::provider::{self, Api, Provider};
use crate::wire::{Request, Thinking};
use crate::{Meter, Price, Reply, Step, Tokens, ToolSpec, price};

/// A model may take more, but answers get worse and dearer as a context grows.
const DEFAULT_CONTEXT: u64 = 150_000;
const DEFAULT_OUTPUT: u64 = 16_000;
const DEFAULT_TIMEOUT: f64 = 600.0;
const DEFAULT_RETRIES: u32 = 6;

/// What the user may say about a model.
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
}

impl ModelSettings {
    /// Checks all that can be checked without the environment.
    pub fn check(&self, name: &str) -> Result<(), String> {
        let (provider, _) = provider::split(name)?;
        self.base_url.as_deref().map(|it| address(it, provider)).transpose()?;
        let problem = match self {
            Self { price: Some(price), .. } if !price.is_valid() => "a price must not be negative",
            Self { timeout: Some(seconds), .. } if !(*seconds > 0.0 && *seconds < 1e7) => {
                "`timeout` must be above zero"
            }
            Self { context: Some(..2048), .. } => "`context` must be at least 2048",
            Self { max_output: Some(0), .. } => "`max_output` must be above zero",
            _ => return Ok(()),
        };
        Err(format!("{name}: {problem}"))
    }
}

fn address(given: &str, provider: &Provider) -> Result<String, String> {
    let url = Url::parse(&if given.contains("://") { given.into() } else { format!("http://{given}") });
    let url = url
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or("the base URL is not an HTTP address")?;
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

pub struct Model {
    /// As `PROVIDER/NAME`.
    pub name: String,
    provider: &'static Provider,
    api: Api,
    settings: ModelSettings,
    endpoint: Endpoint,
    /// It shrinks when a server refuses what was thought to fit.
    context: AtomicU64,
}

impl Model {
    /// Reads the key and the address from the environment. Nothing is contacted.
    pub fn new(name: &str, settings: ModelSettings) -> Result<Self, String> {
        settings.check(name)?;
        let (provider, own) = provider::split(name)?;
        let variable =
            |name: &str| std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let given = settings.base_url.clone().or_else(|| variable(provider.address_variable?));
        let origin = given.as_deref().or(Some(provider.origin).filter(|it| !it.is_empty()));
        let base =
            address(origin.ok_or_else(|| format!("{name} needs an address: give --base-url"))?, provider)?;
        let variables =
            settings.key_variable.as_deref().map_or_else(|| provider.key_variables.to_vec(), |it| vec![it]);
        let (key, is_own) = (
            variables.iter().find_map(|it| variable(it)),
            base.starts_with(provider.origin) && provider.priced_as.is_some(),
        );
        if key.is_none() && (is_own || settings.key_variable.is_some()) {
            return Err(format!("{name} needs a key: set {}", variables[0]));
        }
        // Only OpenAI's own servers are sure to speak its newer format.
        let api = settings.api.unwrap_or(if provider.api == Api::Responses && !is_own {
            Api::Chat
        } else {
            provider.api
        });
        let url = Url::parse(&format!("{base}{}", (api.wire().path)(own)))
            .map_err(|error| format!("{name}: {error}"))?;
        let timeout = Duration::from_secs_f64(settings.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let endpoint = Endpoint::new(
            url,
            (api.wire().headers)(key.as_deref()),
            key,
            timeout,
            settings.retries.unwrap_or(DEFAULT_RETRIES),
        );
        let listed = || Some(price::listed_context(provider.priced_as?, own)?.min(DEFAULT_CONTEXT));
        Ok(Self {
            name: name.into(),
            provider,
            api,
            endpoint: endpoint.map_err(|why| format!("{name}: {why}"))?,
            context: AtomicU64::new(settings.context.or_else(listed).unwrap_or(DEFAULT_CONTEXT)),
            settings,
        })
    }

    /// What tokens cost with a model, which need not be usable here.
    pub fn price(name: &str, settings: &ModelSettings, tokens: &Tokens) -> Option<f64> {
        let (provider, own) = provider::split(name).ok()?;
        settings
            .price
            .map(|price| price.of(tokens))
            .or_else(|| price::listed(provider.priced_as?, own, tokens))
    }

    pub fn cost(&self, tokens: &Tokens) -> Option<f64> {
        Self::price(&self.name, &self.settings, tokens)
    }

    pub fn context(&self) -> u64 {
        self.context.load(Relaxed)
    }

    pub(crate) fn shrink(&self, context: u64) {
        self.context.fetch_min(context, Relaxed);
    }

    pub(crate) fn max_output(&self) -> u64 {
        self.settings.max_output.unwrap_or(DEFAULT_OUTPUT).min(self.context() / 4)
    }

    /// Whether its thinking and signatures can be passed back to this model.
    pub(crate) fn wrote(&self, reply: &Reply) -> bool {
        reply.model == self.name && reply.api == self.api.wire().name
    }

    /// `input` is the most tokens that the request can have. The step that `record` makes of the reply is
    /// counted before the turn's reservation ends.
    pub(crate) fn turn(
        &self,
        meter: &Meter,
        (system, tools, steps): (&str, &[ToolSpec], &[Step]),
        input: u64,
        record: impl FnOnce(Reply) -> Step,
    ) -> Result<Step, Failure> {
        let (reservation, wire) = (meter.reserve(self, input, self.max_output())?, self.api.wire());
        let mut body = (wire.write)(&Request {
            provider: self.provider.name,
            model: &self.name[self.provider.name.len() + 1..],
            system,
            tools,
            steps,
            max_output: reservation.output,
            thinking: self.settings.thinking.as_ref(),
        });
        overlay(&mut body, &self.settings.extra);
        let start = Instant::now();
        let mut reply = self.endpoint.post(&body, meter, wire.read)?;
        if reply.tokens.total() == 0 {
            let output = reply.native.to_string().len() as u64 / 3;
            reply.tokens = Tokens { input: input * 2 / 3, output, estimated_turns: 1, ..Tokens::default() };
        }
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            reply.flaw.get_or_insert_with(|| "it was empty".into());
        }
        let (cost_usd, seconds) = (self.cost(&reply.tokens), start.elapsed().as_secs_f64());
        let step =
            record(Reply { model: self.name.clone(), api: wire.name.into(), cost_usd, seconds, ..reply });
        meter.count(&step);
        Ok(step)
    }
}

fn overlay(body: &mut Value, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match value {
            Value::Object(inner) if body[key].is_object() => overlay(&mut body[key], inner),
            _ => body[key] = value.clone(),
        }
    }
}
