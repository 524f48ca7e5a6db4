//! Claims, and checking their quotes against the calls that they cite.

use std::fmt;

use agent::{Outcome, Result, Step, ToolCall, clip};
use program::text::{one_line, quoted, shorten};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::Evidence;

use crate::Run;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// One statement of fact.
    pub claim: String,
    pub evidence: Vec<Evidence>,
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
    pub(crate) fn check(&self, evidence: &mut Vec<Evidence>) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for cited in std::mem::take(evidence) {
            let Some((_, outcome)) = self.cited(cited.call_id())? else {
                problems.push(format!("no reading tool's result has the id `{}`", clip(cited.call_id(), 40)));
                continue;
            };
            // The first line is the call's id.
            match cited.as_found_in(outcome.text.split_once('\n').unwrap_or_default().1) {
                Some(exact) => evidence.push(exact),
                None => problems.push(format!(
                    "{} does not contain {}",
                    cited.call_id(),
                    quoted(&shorten(&cited.quote, 120))
                )),
            }
        }
        Ok(problems)
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "- {}", one_line(&self.claim))?;
        self.evidence.iter().try_for_each(|it| write!(f, "\n    {it}"))
    }
}
