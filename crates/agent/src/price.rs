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
