//! What documenting would take, from a sample of the tasks and the sizes of the rest.

use std::fmt;

use agent::{Model, Tokens, Usage};
use engine::View;
use program::{Address, Result};
use schemars::JsonSchema;
use serde::Serialize;
use tools::Registry;

use super::{Options, brief, plan, task};
use crate::crew::offered;
use crate::kits::{self, Kit};
use crate::{Config, Role};

/// So many tasks are really written out, and the others are taken to have as much text for their code.
const SAMPLED_TASKS: usize = 16;
/// Between that of prose and that of code.
const CHARACTERS_IN_A_TOKEN: f64 = 3.6;
/// What a function adds to a task besides its code, as if it were so many more bytes of that.
const FUNCTION_BYTES: u64 = 60;
/// No more of a function is shown.
const MOST_BYTES: u64 = 4000;
const REPLY_TOKENS: u64 = 110;
/// For a model that thinks: so many tokens in a turn, and as many again as its task has. This is a guess, and not
/// measured.
const THINKING_TOKENS: u64 = 1000;
const NAMES_SHOWN: usize = 10;

#[derive(Serialize, JsonSchema)]
pub struct Estimate {
    pub function_count: usize,
    /// In the order that one agent would take them.
    functions: Vec<Planned>,
    /// The most tasks of which each must wait for the one before, however many agents there are.
    longest_chain: usize,
    /// Null if none is configured.
    model: Option<String>,
    /// It is for one turn of each task, and assumes that the provider caches the prompt.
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
    let plan = plan::Plan::new(view, addresses, options.top_down, &config.weights)?;
    let (mut batches, registry) = (plan.batches(view, config.limits.batch.get()), Registry::standard());
    let longest_chain = plan.of_batches(&batches).chain.into_iter().max().unwrap_or(0);
    let is_granted = |it: &&tools::Tool| {
        !matches!(it.effect, tools::Effect::Execute | tools::Effect::Patch)
            && kits::fits(it, view.facts().managed.is_some())
    };
    let tools = Kit::Brief.specs(
        &Vec::from_iter(offered(&registry).filter(is_granted)),
        &|it| Kit::Brief.lists(it),
        false,
    );
    let tokens = |characters: usize| (characters as f64 / CHARACTERS_IN_A_TOKEN) as u64;
    let preamble = tokens(task::system().len() + serde_json::json!(tools).to_string().len());

    let size = |entry: &Address| {
        view.facts().function(*entry).map_or(0, |it| it.size().min(MOST_BYTES)) + FUNCTION_BYTES
    };
    let bytes = |batch: &Vec<Address>| batch.iter().map(size).sum::<u64>();
    batches.sort_by_key(bytes);
    let step = batches.len().div_ceil(SAMPLED_TASKS).max(1);
    let sample = Vec::from_iter(batches.iter().skip(step / 2).step_by(step));
    let written = crate::side_by_side(&sample, 2, |it| task::opening(view, it).map_or(0, |it| it.0.len()));
    let density =
        written.iter().sum::<usize>() as f64 / sample.into_iter().map(bytes).sum::<u64>().max(1) as f64;

    let (mut estimate, name) = (Usage::default(), model.unwrap_or("no model"));
    let settings = config.settings(name);
    let mut add = |cached: u64, own: u64, reply: u64| {
        let thinking = if settings.thinks(name) { THINKING_TOKENS + own } else { 0 };
        let tokens = Tokens {
            input: cached + own,
            cached,
            cache_write: own,
            output: reply + thinking,
            thinking,
            ..Tokens::default()
        };
        estimate.add(name, 1, &tokens, Model::price(name, &settings, &tokens));
    };
    let mut notes = view
        .knowledge()
        .all(program::Kind::Note)
        .map(|it| it.1.len())
        .sum::<usize>()
        .min(crate::desk::MAX_NOTES_BYTES);
    if brief::is_due(view, plan.addresses.len()) {
        add(0, tokens(brief::system().len() + brief::opening(view)?.len()), 2 * REPLY_TOKENS);
        notes += brief::MAX_CHARACTERS * 3 / 4;
    }
    for batch in &batches {
        let own = tokens((bytes(batch) as f64 * density) as usize + notes);
        add(preamble, own, REPLY_TOKENS * batch.len() as u64 + own / 20);
    }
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
                write!(f, "That is for {model}, with one turn for each task, a cached prompt and {thinking}.")
            }
            None => write!(f, "No model is configured: {}", crate::config::HOW_TO_CONFIGURE),
        }
    }
}
