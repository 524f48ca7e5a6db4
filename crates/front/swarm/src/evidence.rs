//! Claims, and checking their quotes against the calls that they cite.

use std::fmt;

use agent::{Outcome, Result, Step, ToolCall, clip};
use program::text::{one_line, quoted, shorten, squeezed};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::Evidence;

use crate::{Run, kits};

const MAX_LINES_CITED: usize = 12;
const COMPARED_CHARACTERS: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// One statement of fact.
    pub claim: String,
    pub evidence: Vec<Evidence>,
}

/// A result as an agent that cites lines is shown it. A line that has only a bracket needs no number.
pub fn numbered(text: &str) -> String {
    let line = |(line, number): (&str, usize)| match line.contains(char::is_alphanumeric) {
        true => format!("{number}|{line}"),
        false => line.into(),
    };
    Vec::from_iter(text.lines().zip(1..).map(line)).join("\n")
}

fn without_numbers(text: &str) -> String {
    let plain = |line| {
        str::split_once(line, '|').filter(|it| it.0.trim().parse::<usize>().is_ok()).map_or(line, |it| it.1)
    };
    Vec::from_iter(text.lines().map(plain)).join("\n")
}

impl Run {
    pub(crate) fn cited(&self, id: &str) -> Result<Option<(ToolCall, Outcome)>> {
        let Some(agent) = self.calls.lock().0.get(id).cloned() else { return Ok(None) };
        let is_it = |step| match step {
            Step::Called { call, outcome } if outcome.data["call"] == id => {
                Some((kits::unwrapped(call), outcome))
            }
            _ => None,
        };
        Ok(self.steps(&agent)?.into_iter().find_map(is_it))
    }

    /// What the tool has returned, or why there is no such result.
    pub(crate) fn result(&self, id: &str) -> Result<std::result::Result<String, String>> {
        let text = self.cited(id)?.map(|(_, outcome)| {
            // The first line is the call's id.
            let text = outcome.text.split_once('\n').unwrap_or_default().1;
            if outcome.data["numbered"] == true { without_numbers(text) } else { text.into() }
        });
        Ok(text.ok_or_else(|| format!("no reading tool's result has the id `{}`", clip(id, 40))))
    }

    /// The quote that `c12:40-42` stands for.
    pub(crate) fn lines(&self, citation: &str) -> Result<std::result::Result<Evidence, String>> {
        let (call, range) = citation.trim_matches(['[', ']']).split_once(':').unwrap_or((citation, ""));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (Ok(first @ 1..), Ok(last)) = (first.parse::<usize>(), last.parse::<usize>()) else {
            return Ok(Err(format!("`{}` is no citation, such as c12:40-42", clip(citation, 40))));
        };
        Ok(self.result(call)?.and_then(|text| {
            let lines = Vec::from_iter(text.lines());
            let cited = lines
                .get(first - 1..last)
                .filter(|it| it.len() <= MAX_LINES_CITED)
                .map(|it| it.join("\n").trim().to_owned());
            let wrong = || {
                format!(
                    "{citation} is not from 1 to {MAX_LINES_CITED} of the {} lines of {call}",
                    lines.len()
                )
            };
            Ok(Evidence { call: call.into(), quote: cited.filter(|it| !it.is_empty()).ok_or_else(wrong)? })
        }))
    }

    /// Takes out the citations that do not hold, and says why each does not. A quote that differs from its
    /// source only in white space gets the source's, and one with a gap becomes its parts.
    pub(crate) fn check(&self, evidence: &mut Vec<Evidence>) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for cited in std::mem::take(evidence) {
            let text = match self.result(cited.call_id())? {
                Ok(text) => text,
                Err(problem) => {
                    problems.push(problem);
                    continue;
                }
            };
            let (plain, find) = (without_numbers(&cited.quote), |quote: &str| {
                Evidence { quote: quote.into(), ..cited.clone() }.as_found_in(&text)
            });
            let parts = || {
                plain
                    .split("...")
                    .flat_map(|it| it.split('…'))
                    .filter(|it| !it.trim().is_empty())
                    .map(find)
                    .collect()
            };
            match find(&cited.quote).map(|it| vec![it]).or_else(parts).filter(|it: &Vec<_>| !it.is_empty()) {
                Some(exact) => evidence.extend(exact),
                None => {
                    let (id, quote) = (cited.call_id(), quoted(&shorten(&cited.quote, 120)));
                    let near = nearest(&text, &plain)
                        .map(|(number, line)| format!("; the nearest is {id}:{number}, {}", quoted(&line)));
                    problems.push(format!("{id} does not contain {quote}{}", near.unwrap_or_default()));
                }
            }
        }
        Ok(problems)
    }
}

/// The line that is most like a quote, with its number.
fn nearest(text: &str, quote: &str) -> Option<(usize, String)> {
    let brief = |text: &str| shorten(&squeezed(text), COMPARED_CHARACTERS).into_owned();
    let quote = brief(quote);
    let scored = (1..).zip(text.lines().map(brief)).map(|it| (strsim::sorensen_dice(&it.1, &quote), it));
    scored.filter(|it| it.0 > 0.2).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "- {}", one_line(&self.claim))?;
        self.evidence.iter().try_for_each(|it| write!(f, "\n    {it}"))
    }
}
