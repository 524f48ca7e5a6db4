//! Data flow: where a value comes from, where it goes, and what a pointer points to.

use std::fmt;

use dataflow::{Bodies, Flow, Proposed, Traced};
use program::text::count;
use program::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, Target};
use crate::{Context, Effect, Item, Page, Paging, Tool, page};

const DEPTH: usize = 2;

pub fn tools() -> Vec<Tool> {
    let traces = "Trace a value backward to where it comes from, or forward to where it is used, across calls. Start at a \
        variable, or at an argument of the call at target. It follows fields and out-parameters.";
    let proposes = "Propose a struct from how a pointer is used, in its function and those that it is passed to. Nothing is \
        changed: edit the result and declare it.";
    let finds = "List the calls of the sinks that can take an argument from the sources, anywhere in the program, each with a path and \
        the conditions on it that test the input. A flow is possible, not proved.";
    vec![
        Tool::new("find_flows", Effect::Read, flows, finds).command(
            "flows",
            &[],
            &[
                "./server --source network --sink copies",
                "./server --source handle_request:2 --sink system --sink memcpy:3",
            ],
        ),
        Tool::new("trace", Effect::Read, trace, traces).command(
            "trace",
            &["target", "variable"],
            &["./server 0x1a7c --argument 3", "./server parse a1 --direction forward"],
        ),
        Tool::new("propose_struct", Effect::Read, propose, proposes).command(
            "struct",
            &["target", "variable"],
            &["./server parse a1 --name request"],
        ),
    ]
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Direction {
    Backward,
    Forward,
}

#[derive(Deserialize, JsonSchema)]
struct Trace {
    #[serde(flatten)]
    at: Target,
    /// The name or id of a variable of the function.
    variable: Option<String>,
    /// Or the number of an argument of the call at target, from 1; 0 is its result.
    argument: Option<usize>,
    /// The default is backward.
    direction: Option<Direction>,
    /// How many calls to cross. The default is 2.
    depth: Option<usize>,
    /// The most steps to return.
    limit: Option<usize>,
}

fn trace(context: &Context, input: Trace) -> Result<Traced> {
    let (view, address) = input.at.resolve(context)?;
    let function = view.resolve_function(&input.at.target)?;
    let mut bodies = Bodies::new(&view);
    let body = bodies.get(function.entry)?;
    let starts = match (&input.variable, input.argument) {
        (Some(variable), None) => body.values_of(view.find_variable(function, variable)?.0),
        (None, Some(number)) => vec![body.argument(&view, address, number)?],
        _ => return Err(Error::invalid("give either `variable` or `argument`")),
    };
    let limit = input.limit.map_or(context.reader.items(), |limit| limit.min(page::MAX_LIMIT));
    let is_forward = input.direction == Some(Direction::Forward);
    dataflow::follow(bodies, &body, starts, is_forward, input.depth.unwrap_or(DEPTH), limit)
}

#[derive(Deserialize, JsonSchema)]
struct FindFlows {
    #[serde(flatten)]
    of: Binary,
    /// NAME, NAME:N for what argument N brings, or network, files or environment.
    sources: Vec<String>,
    /// NAME, NAME:N for argument N only, or copies, commands, formats, allocations or paths.
    sinks: Vec<String>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    #[serde(flatten)]
    page: Page<Flow>,
    /// How many calls of the sinks there are, with a flow or without.
    call_count: usize,
    /// What may have hidden a flow.
    warnings: Vec<String>,
}

fn flows(context: &Context, input: FindFlows) -> Result<Found> {
    let found = dataflow::find_flows(&context.view(&input.of.binary)?, &input.sources, &input.sinks)?;
    let page = input.paging.page(context.reader, "", found.all.into_iter())?;
    Ok(Found { page, call_count: found.call_count, warnings: found.warnings })
}

impl Item for Flow {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.function, &self.call, &self.source].into_iter().map(String::as_str)
    }
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}, among {} of the sinks",
            count(self.page.total, "flow"),
            count(self.call_count, "call")
        )?;
        self.warnings.iter().try_for_each(|it| writeln!(f, "warning: {}", super::bare(it)))?;
        self.page.fmt(f)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Propose {
    #[serde(flatten)]
    at: Target,
    /// The name or id of the pointer.
    variable: String,
    /// The struct's name.
    name: Option<String>,
    /// How many calls to cross. The default is 2.
    depth: Option<usize>,
}

fn propose(context: &Context, Propose { at, variable, name, depth }: Propose) -> Result<Proposed> {
    let view = context.view(&at.of.binary)?;
    let function = view.resolve_function(&at.target)?;
    dataflow::propose(
        &view,
        function,
        &variable,
        name.as_deref().unwrap_or("proposed"),
        depth.unwrap_or(DEPTH),
    )
}
