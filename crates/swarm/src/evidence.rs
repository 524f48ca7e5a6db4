//! Claims, and checking their quotes against the calls that they cite.

use std::fmt;

use agent::{Outcome, Result, Step, ToolCall, clip};
use program::text::{one_line, quoted, shorten, squeezed};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Run;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    /// The id at the top of a tool's result, such as c12.
    pub call: String,
    /// A short passage of that result, copied exactly.
    pub quote: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// One statement of fact.
    pub claim: String,
    pub evidence: Vec<Citation>,
}

/// The part of a result that differs from a quote in nothing but white space.
pub fn passage<'r>(result: &'r str, quote: &str) -> Option<&'r str> {
    let pattern =
        Regex::new(&Vec::from_iter(quote.split_whitespace().map(regex::escape)).join(r"\s+")).ok()?;
    Some(pattern.find(result)?.as_str()).filter(|it| !it.is_empty())
}

impl Run {
    pub(crate) fn cited(&self, id: &str) -> Result<Option<(ToolCall, Outcome)>> {
        let Some(agent) = self.calls.lock().0.get(id).cloned() else { return Ok(None) };
        let is_it = |step| match step {
            Step::Called { call, outcome } if outcome.data["call"] == id => Some((call, outcome)),
            _ => None,
        };
        Ok(self.steps(&agent)?.into_iter().find_map(is_it))
    }

    /// Takes out the citations that do not hold, and says why each does not. A quote that differs from its
    /// source only in white space gets the source's.
    pub(crate) fn check(&self, evidence: &mut Vec<Citation>) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for Citation { call, quote } in std::mem::take(evidence) {
            let call = call.trim_matches(['[', ']', ' ']);
            let Some((_, outcome)) = self.cited(call)? else {
                problems.push(format!("no reading tool's result has the id `{}`", clip(call, 40)));
                continue;
            };

            let result = outcome.text.split_once('\n').unwrap_or_default().1;
            match passage(result, &quote) {
                Some(found) => evidence.push(Citation { call: call.into(), quote: found.into() }),
                None => problems.push(format!("{call} does not contain {}", quoted(&shorten(&quote, 120)))),
            }
        }
        Ok(problems)
    }
}

impl fmt::Display for Citation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not escaped further, so that a model can cite it again as it stands.
        write!(f, "[{}] {}", self.call, one_line(&squeezed(&self.quote)))
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "- {}", one_line(&self.claim))?;
        self.evidence.iter().try_for_each(|it| write!(f, "\n    {it}"))
    }
}
