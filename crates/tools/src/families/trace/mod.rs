//! Data flow: where a value comes from, where it goes, and what a pointer points to.

mod body;
mod fields;
mod follow;

use std::fmt;

use program::{Address, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::body::Body;
use super::{Target, bare};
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
        Tool::new("propose_struct", Effect::Read, fields::propose, proposes).command(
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

#[derive(Serialize)]
struct Step {
    function: String,
    address: Address,
    /// How many calls were crossed to get here.
    depth: usize,
    code: String,
    /// Where the value starts or ends up, if it does so here.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Traced {
    items: Vec<Step>,
    /// The limit or the deadline cut it short.
    truncated: bool,
}

fn trace(context: &Context, input: Trace) -> Result<Traced> {
    let (view, address) = input.at.resolve(context)?;
    let function = view.resolve_function(&input.at.target)?;
    let mut bodies = body::Bodies::new(&view);
    let body = bodies.get(function.entry)?;
    let starts = match (&input.variable, input.argument) {
        (Some(variable), None) => body.values_of(view.find_variable(function, variable)?.0),
        (None, Some(number)) => vec![body.argument(&view, address, number)?],
        _ => return Err(Error::invalid("give either `variable` or `argument`")),
    };
    let limit = input.limit.map_or(context.reader.items(), |limit| limit.min(page::MAX_LIMIT));
    let is_forward = input.direction == Some(Direction::Forward);
    follow::follow(bodies, &body, starts, is_forward, (input.depth.unwrap_or(DEPTH), limit))
}

impl fmt::Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for steps in self.items.chunk_by(|a, b| a.function == b.function) {
            writeln!(f, "in {}:", steps[0].function)?;
            for Step { address, code, notes, .. } in steps {
                let notes = if notes.is_empty() {
                    String::new()
                } else {
                    format!("  // {}", bare(&notes.join("; ")))
                };
                writeln!(f, "  {address} {}{notes}", bare(&program::text::shorten(code, 200)))?;
            }
        }
        if self.truncated {
            write!(f, "(cut short; raise `limit`, or start from one of these)")
        } else {
            Ok(())
        }
    }
}
