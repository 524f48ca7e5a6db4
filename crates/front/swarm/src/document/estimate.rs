//! What documenting would take, from the sizes of the functions alone.

use std::fmt;

use agent::{Model, Tokens, Usage};
use engine::View;
use program::{Address, Result};
use schemars::JsonSchema;
use serde::Serialize;
use tools::Registry;

use super::{Options, plan, task};
use crate::crew::{offered, spec};
use crate::{Config, Role};

/// A function is taken to need two turns. Its task has about so many tokens, and so many for each of its
/// bytes up to the most that is shown.
const TASK_TOKENS: u64 = 600;
const TOKENS_IN_A_BYTE: f64 = 1.5;
const MOST_CODE_TOKENS: u64 = 7000;
const REPLY_TOKENS: u64 = 250;
/// For a model that thinks: so many tokens in a turn, and as many again as the code has. This is a guess, and not
/// measured.
const THINKING_TOKENS: u64 = 1000;
const NAMES_SHOWN: usize = 10;

#[derive(Serialize, JsonSchema)]
pub struct Estimate {
    pub function_count: usize,
    /// In the order that one agent would take them.
    functions: Vec<Planned>,
    /// The most functions of which each must wait for the one before, however many agents there are.
    longest_chain: usize,
    /// Null if none is configured.
    model: Option<String>,
    /// It assumes that the provider caches the prompt.
    pub estimate: Usage,
}

#[derive(Serialize, JsonSchema)]
struct Planned {
    address: Address,
    name: String,
}

pub fn estimate(view: &View, config: &Config, options: &Options) -> Result<Estimate> {
    config.check()?;
    let (addresses, model) =
        (plan::choose(view, options, &config.weights)?, config.model_for(Role::Documenter));
    let tools = Vec::from_iter(
        offered(&Registry::standard())
            .filter(|it| !matches!(it.effect, tools::Effect::Execute | tools::Effect::Patch))
            .map(|it| spec(it, false)),
    );
    let preamble = (task::system().len() + serde_json::json!(tools).to_string().len()) as u64 / 4;
    let (mut estimate, name) = (Usage::default(), model.unwrap_or("no model"));
    let settings = config.settings(name);
    let thinks = settings.thinks(name);
    for function in addresses.iter().filter_map(|it| view.facts().function(*it)) {
        let code = ((function.size() as f64 * TOKENS_IN_A_BYTE) as u64).min(MOST_CODE_TOKENS);
        let (first, reply) = (preamble + TASK_TOKENS + code, REPLY_TOKENS + code / 4);
        for (input, cached, output) in [(first, preamble, reply), (first + reply + code, first, reply / 2)] {
            let thinking = if thinks { THINKING_TOKENS + code } else { 0 };
            let output = output + thinking;
            let tokens =
                Tokens { input, cached, cache_write: input - cached, output, thinking, ..Tokens::default() };
            estimate.add(name, 1, &tokens, Model::price(name, &settings, &tokens));
        }
    }
    let plan = plan::Plan::new(view, addresses, options.top_down, &config.weights)?;
    let longest_chain = plan.chain.into_iter().max().unwrap_or(0);
    let functions = Vec::from_iter(
        plan.addresses.into_iter().map(|address| Planned { address, name: view.name(address).into() }),
    );
    Ok(Estimate {
        function_count: functions.len(),
        functions,
        longest_chain,
        model: model.map(Into::into),
        estimate,
    })
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names =
            Vec::from_iter(self.functions.iter().take(NAMES_SHOWN).map(|it| it.name.as_str())).join(", ");
        writeln!(
            f,
            "{} functions to document{}{names}",
            self.function_count,
            if names.is_empty() { "" } else { ", starting with " }
        )?;
        writeln!(f, "estimate: {}", self.estimate.brief())?;
        match &self.model {
            Some(model) => {
                let thinks = self.estimate.by_model.iter().any(|it| it.tokens.thinking > 0);
                let thinking = if thinks { "a guess at its thinking" } else { "no thinking" };
                write!(f, "That is for {model}, with a cached prompt and {thinking}.")
            }
            None => write!(f, "No model is configured: {}", crate::config::HOW_TO_CONFIGURE),
        }
    }
}
