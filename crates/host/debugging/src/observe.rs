//! The `observe` tool: what is known of a function, against its calls in a real run.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Instant;

use engine::View;
use program::calling::{Operand, Scalar};
use program::text::{quoted, shorten};
use program::{Address, Function, ReferenceKind, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::live::{Live, Spot, State};
use crate::recorder::{self, Call, Record};
use crate::verdicts::{self, Finding};
use program::text::bare;

const DEFAULT_CALLS: usize = 20;
const MAX_CALLS: usize = 1000;
const CALLS_SHOWN: usize = 20;

#[derive(Serialize, JsonSchema)]
struct Callee {
    from: Address,
    to: Spot,
    /// At least.
    count: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Observed {
    function: String,
    calls: Vec<Call>,
    callees: Vec<Callee>,
    findings: Vec<Finding>,
    /// For `annotate`: the calls that the analysis does not have.
    edits: Vec<Value>,
    state: State,
    printed: String,
}

/// The edits for calls whose target is a function of the file, but is not what the analysis has there.
fn offers(view: &View, callees: &[Callee]) -> Result<Vec<Value>> {
    let mut edits = Vec::new();
    for (from, to) in callees.iter().filter_map(|it| Some((it.from, it.to.address?))) {
        let is_known = view.references_from(from)?.iter().any(|it| {
            it.from == from
                && matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump)
                && view.through_thunks(to).any(|to| to == it.to)
        });
        edits.extend(
            (!is_known)
                .then(|| json!({ "action": "reference", "target": from, "value": format!("call {to}") })),
        );
    }
    Ok(edits)
}

pub fn observe(
    live: &mut Live,
    view: &View,
    function: &Function,
    max_calls: Option<usize>,
    follows_allocations: bool,
    deadline: Instant,
) -> Result<Observed> {
    let mut shape = view.shape(function.entry)?;
    for (parameter, number) in shape.parameters.iter_mut().zip(1..).filter(|it| it.0.name.is_empty()) {
        parameter.name = format!("a{number}");
    }
    if !shape.is_declared {
        let scalar = Scalar::integer(view.image().arch.pointer_size());
        shape.result.get_or_insert(Operand {
            name: String::new(),
            scalar,
            is_signed: false,
            place: None,
            pointee: None,
        });
    }

    let max_calls = max_calls.unwrap_or(DEFAULT_CALLS).clamp(1, MAX_CALLS);
    let Record { calls, callees } =
        recorder::record(live, view, (function, &shape), max_calls, follows_allocations, deadline)?;
    let callee = |((from, to), count)| Some(Callee { from: live.fixed(view, from)?, to, count });
    let callees = Vec::from_iter(callees.into_iter().filter_map(callee));
    Ok(Observed {
        function: view.name(function.entry).into(),
        findings: verdicts::judge(view, &shape, &calls),
        edits: offers(view, &callees)?,
        calls,
        callees,
        state: live.state(view)?,
        printed: live.session.take_printed(),
    })
}

impl fmt::Display for Observed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "calls of {}: {}; then {}", bare(&self.function), self.calls.len(), self.state)?;
        for (call, number) in self.calls.iter().take(CALLS_SHOWN).zip(1..) {
            let arguments =
                Vec::from_iter(call.arguments.iter().map(|it| format!("{}={it}", bare(&it.name))));
            let result = match &call.result {
                Some(result) => format!(" = {result}"),
                None if call.has_returned => String::new(),
                None => " has not returned".into(),
            };
            let caller = call
                .return_address
                .name
                .as_ref()
                .map(|it| format!(", from {}", bare(it)))
                .unwrap_or_default();
            writeln!(f, "{number}. ({}){result}{caller}", arguments.join(", "))?;
        }
        let mut counts = BTreeMap::new();
        for Callee { to, count, .. } in &self.callees {
            *counts.entry(to.name.clone().unwrap_or(to.runtime.to_string())).or_insert(0) += count;
        }
        if !counts.is_empty() {
            let all = Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} x{count}")));
            writeln!(f, "called {}", bare(&all.join(", ")))?;
        }
        self.findings.iter().try_for_each(|it| writeln!(f, "{it}"))?;
        if !self.edits.is_empty() {
            writeln!(f, "edits for annotate: {}", json!(self.edits))?;
        }
        if self.printed.is_empty() {
            Ok(())
        } else {
            write!(f, "printed {}", quoted(&shorten(&self.printed, 2000)))
        }
    }
}
