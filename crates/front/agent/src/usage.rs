//! The accounts of a run: tokens, cost and time.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Step;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tokens {
    /// Includes the next two.
    #[serde(rename = "input_tokens")]
    pub input: u64,
    #[serde(rename = "cached_tokens")]
    pub cached: u64,
    #[serde(rename = "cache_write_tokens")]
    pub cache_write: u64,
    /// Includes the next.
    #[serde(rename = "output_tokens")]
    pub output: u64,
    #[serde(rename = "thinking_tokens")]
    pub thinking: u64,
    /// Turns for which the provider gave no counts, so that they are our guesses.
    pub estimated_turns: u64,
    /// Turns whose counts are more than the provider's own total.
    pub unreconciled_turns: u64,
}

impl Tokens {
    pub fn total(&self) -> u64 {
        self.input + self.output
    }

    /// Makes the parts add up to the provider's total. Some providers leave thinking out of the output.
    pub(crate) fn reconciled(mut self, total: Option<u64>) -> Self {
        let missing = total.map_or(0, |total| total.saturating_sub(self.total()));
        self.output += missing;
        self.thinking = self.thinking.max(missing).min(self.output);
        self.cached = self.cached.min(self.input);
        self.unreconciled_turns = total.is_some_and(|total| total < self.total()).into();
        self
    }

    fn add(&mut self, other: &Self) {
        self.input += other.input;
        self.cached += other.cached;
        self.cache_write += other.cache_write;
        self.output += other.output;
        self.thinking += other.thinking;
        self.estimated_turns += other.estimated_turns;
        self.unreconciled_turns += other.unreconciled_turns;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ModelUsage {
    pub model: String,
    pub turns: u64,
    #[serde(flatten)]
    pub tokens: Tokens,
    pub total_tokens: u64,
    /// Null if it has no price.
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    pub turns: u64,
    pub total_tokens: u64,
    /// Null when no model that was used has a price.
    pub cost_usd: Option<f64>,
    /// The cost leaves out a model that has no price, or rests on guessed counts.
    pub partial: bool,
    pub by_model: Vec<ModelUsage>,
}

impl Default for Usage {
    fn default() -> Self {
        Self { turns: 0, total_tokens: 0, cost_usd: Some(0.0), partial: false, by_model: Vec::new() }
    }
}

impl Usage {
    pub fn add(&mut self, model: &str, turns: u64, tokens: &Tokens, cost: Option<f64>) {
        let index =
            self.by_model.binary_search_by(|it| it.model.as_str().cmp(model)).unwrap_or_else(|index| {
                self.by_model.insert(index, ModelUsage { model: model.into(), ..ModelUsage::default() });
                index
            });
        let own = &mut self.by_model[index];
        own.turns += turns;
        own.tokens.add(tokens);
        own.total_tokens += tokens.total();
        own.cost_usd = own.cost_usd.into_iter().chain(cost).reduce(|a, b| a + b);
        self.turns += turns;
        self.total_tokens += tokens.total();
        self.cost_usd = self.by_model.iter().filter_map(|it| it.cost_usd).reduce(|a, b| a + b);
        self.partial |= cost.is_none() || tokens.estimated_turns > 0;
    }

    /// The totals, on one line.
    pub fn brief(&self) -> String {
        let partial = if self.partial { " (partial)" } else { "" };
        format!(
            "{} turns, {} tokens, cost {}{partial}",
            self.turns,
            self.total_tokens,
            dollars(self.cost_usd)
        )
    }
}

fn dollars(cost: Option<f64>) -> String {
    cost.map_or_else(
        || "?".into(),
        |cost| if cost < 1.0 { format!("${cost:.4}") } else { format!("${cost:.2}") },
    )
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ModelUsage { model, turns, tokens, cost_usd, .. } in &self.by_model {
            let Tokens { input, cached, output, thinking, .. } = tokens;
            write!(
                f,
                "{model}: {turns} turns, {input} in ({cached} cached), {output} out ({thinking} thinking), cost {}",
                dollars(*cost_usd)
            )?;
            for (count, what) in [
                (tokens.estimated_turns, "are guessed"),
                (tokens.unreconciled_turns, "exceed the provider's total"),
            ] {
                (count > 0).then(|| write!(f, "; the counts of {count} turns {what}")).transpose()?;
            }
            writeln!(f)?;
        }
        write!(f, "total: {}", self.brief())
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Time {
    pub calls: u64,
    pub seconds: f64,
}

/// Where the time went. Agents work side by side, so it adds up to more than the run took.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub by_model: BTreeMap<String, Time>,
    pub by_tool: BTreeMap<String, Time>,
}

impl Profile {
    pub(crate) fn add(&mut self, step: &Step) {
        let (time, seconds) = match (step, step.reply()) {
            (_, Some(reply)) => (self.by_model.entry(reply.model.clone()), reply.seconds),
            // Only calls that ran have taken time, so a name that a model made up stays out.
            (Step::Called { call, outcome }, _) if outcome.seconds > 0.0 => {
                (self.by_tool.entry(call.name.clone()), outcome.seconds)
            }
            _ => return,
        };
        let time = time.or_default();
        time.calls += 1;
        time.seconds += seconds;
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut all = Vec::from_iter(self.by_model.iter().chain(&self.by_tool));
        all.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
        all.iter().try_for_each(|(name, Time { calls, seconds })| {
            writeln!(f, "{seconds:9.2} s {calls:6} calls  {name}")
        })
    }
}
