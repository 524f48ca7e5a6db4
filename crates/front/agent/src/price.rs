//! What tokens cost: by the user's own prices, or else by the list in the `genai-prices` crate.

use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde::Deserialize;

use crate::Tokens;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    /// These two default to `input`.
    pub cached: Option<f64>,
    pub cache_write: Option<f64>,
    /// Thinking included.
    pub output: f64,
}

impl Price {
    pub(crate) fn is_valid(&self) -> bool {
        let all = [self.input, self.output].into_iter().chain(self.cached).chain(self.cache_write);
        all.into_iter().all(|it| it.is_finite() && it >= 0.0)
    }

    pub(crate) fn of(&self, tokens: &Tokens) -> f64 {
        let fresh = tokens.input.saturating_sub(tokens.cached + tokens.cache_write);
        let rates = [
            self.input,
            self.cached.unwrap_or(self.input),
            self.cache_write.unwrap_or(self.input),
            self.output,
        ];
        let counts = [fresh, tokens.cached, tokens.cache_write, tokens.output];
        counts.iter().zip(rates).map(|(count, rate)| *count as f64 * rate).sum::<f64>() / 1e6
    }
}

/// Models that are newer than the crate's list, at the prices of its edition for Python (0.4.2): input, cached
/// input, cache writes and output.
const NEWER: &[(&str, &str, [f64; 4])] = &[
    ("anthropic", "claude-fable-5-2", [8.0, 0.2, 10.0, 40.0]),
    ("anthropic", "claude-mythos-5-2", [8.0, 0.2, 10.0, 40.0]),
    ("anthropic", "claude-opus-5-6", [4.0, 0.2, 5.0, 20.0]),
    ("anthropic", "claude-sonnet-5-6", [2.0, 0.1, 2.5, 10.0]),
    ("openai", "gpt-6.2-astra", [8.0, 0.4, 10.0, 40.0]),
    ("openai", "gpt-6.2-sol", [2.0, 0.1, 2.5, 10.0]),
    ("openai", "gpt-6.3-astra", [8.0, 0.4, 10.0, 40.0]),
];
/// Beyond this much input, OpenAI charges twice as much for it, and half as much again for the output.
const OPENAI_LONG_INPUT: u64 = 272_000;

fn newer(provider: &str, model: &str, tokens: &Tokens) -> Option<f64> {
    let (.., [input, cached, cache_write, output]) =
        NEWER.iter().find(|it| (it.0, it.1) == (provider, model))?;
    let is_long = provider == "openai" && tokens.input > OPENAI_LONG_INPUT;
    let (on_input, on_output) = if is_long { (2.0, 1.5) } else { (1.0, 1.0) };
    let price = Price {
        input: input * on_input,
        cached: Some(cached * on_input),
        cache_write: Some(cache_write * on_input),
        output: output * on_output,
    };
    Some(price.of(tokens))
}

pub fn listed(provider: &str, model: &str, tokens: &Tokens) -> Option<f64> {
    let usage = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.input as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cached as f64),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
    ]);
    genai_prices::calculate(&PriceRequest::new(model, &usage).with_provider_id(provider))
        .ok()
        .map(|it| it.total_price)
        .or_else(|| newer(provider, model, tokens))
}

/// How many tokens the model can take, if the list says.
pub fn listed_context(provider: &str, model: &str) -> Option<u64> {
    let found = genai_prices::calculate(
        &PriceRequest::new(model, &genai_prices::Usage::new()).with_provider_id(provider),
    )
    .ok()?;
    let provider = Calculator::bundled().providers().find(|it| it.id() == found.provider_id)?;
    provider.models().find(|it| it.id() == found.model_id)?.context_window()
}
