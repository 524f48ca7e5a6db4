//! Testing a function's C against its machine code.

use std::fmt;

use engine::View;
use program::checking::{Checked, Input, Status};
use program::text::{bare, one_line};
use program::{Address, Function, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::Target;
use crate::{Context, Effect, Tool};

/// Goes with every result that is shown as text.
pub const CAVEAT: &str = "This is a test on generated inputs, and no proof.";

pub fn tools() -> Vec<Tool> {
    let description = "Run a function's C and its machine code on the same generated inputs, and compare results, stores and calls. \
        It is a test, and no proof.";
    vec![Tool::new("check", Effect::Read, check, description)]
}

#[derive(Serialize, JsonSchema)]
pub struct Report {
    address: Address,
    name: String,
    pub status: Status,
    /// The share of its blocks that were reached, from 0 to 1.
    pub coverage: f64,
    /// How many inputs were compared.
    runs: u32,
    /// For `differs`, one that shows it.
    input: Option<Input>,
    difference: Option<Difference>,
    /// For `not_run`, why.
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Difference {
    /// The instruction at which it was seen.
    address: Address,
    message: String,
}

fn check(context: &Context, input: Target) -> Result<Report> {
    let view = context.view(&input.of.binary)?;
    let function = view.resolve_function(&input.target)?;
    Ok(Report::new(&view, function, view.check(function)?))
}

impl Report {
    pub fn new(view: &View, function: &Function, checked: Checked) -> Self {
        let Checked { status, reached, blocks, runs, difference, reason, .. } = checked;
        let (input, difference) =
            difference.map(|it| (it.input, Difference { address: it.address, message: it.message })).unzip();
        let coverage = (1000.0 * f64::from(reached) / f64::from(blocks.max(1))).round() / 1000.0;
        Self {
            address: function.entry,
            name: view.name(function.entry).into(),
            status,
            coverage,
            runs,
            input,
            difference,
            reason,
        }
    }

    pub fn line(&self) -> String {
        let Self { address, name, status, coverage, runs, .. } = self;
        let detail = match (&self.difference, &self.reason) {
            (Some(Difference { address, message }), _) => format!(" at {address}: {}", one_line(message)),
            (_, Some(reason)) => format!(": {}", one_line(reason)),
            _ => format!(" on {runs} inputs, which reach {:.0}% of its blocks", 100.0 * coverage),
        };
        format!("{address} {} {status}{detail}", bare(name))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.line())?;
        if let Some(Input { arguments, memory, call_results }) = &self.input {
            let memory =
                Vec::from_iter(memory.iter().map(|it| format!("{}:{} = {}", it.address, it.size, it.value)));
            let results = Vec::from_iter(
                call_results.iter().map(|it| if it.is_empty() { "none".into() } else { it.clone() }),
            );
            for (what, all) in [("arguments", arguments), ("memory", &memory), ("results of calls", &results)]
            {
                if !all.is_empty() {
                    writeln!(f, "  {what}: {}", one_line(&all.join(", ")))?;
                }
            }
        }
        f.write_str(CAVEAT)
    }
}
