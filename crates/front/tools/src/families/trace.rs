//! Data flow: where a value comes from, where it goes, and what a pointer points to.

use dataflow::{Bodies, Proposed, Traced};
use program::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Target;
use crate::{Context, Effect, Tool, page};

const DEPTH: usize = 2;

pub fn tools() -> Vec<Tool> {
    let traces = "Trace a value backward to where it comes from, or forward to where it is used, across calls. Start at a \
        variable, or at an argument of the call at target. It does not follow a value through memory.";
    let proposes = "Propose a struct from how a pointer is used, in its function and those that it is passed to. Nothing is \
        changed: edit the result and declare it.";
    vec![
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
