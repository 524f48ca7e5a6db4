//! What an agent hands in: a text, and claims whose quotes have been checked.

use std::fmt;

use agent::{Conversation, Ending, Outcome, Result, Step, Tape};
use program::text::one_line;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::Evidence;

use super::specialist::CLAIMS;
use crate::Run;
use crate::desk::{Desk, Place};
use crate::evidence::Claim;

/// How often it is sent back for bad quotes, before the claims that have no good one are set aside.
const MAX_REFUSALS: usize = 2;

#[derive(Deserialize, JsonSchema)]
struct Submission {
    /// The conclusion first, then the reasons, and what is still uncertain. Plain text.
    text: Option<String>,
    /// Every fact that the text rests on.
    #[serde(default)]
    claims: Vec<Stated>,
}

#[derive(Deserialize, JsonSchema)]
struct Stated {
    /// One statement of fact. Leave it out to keep the words of the claim that is cited.
    claim: Option<String>,
    /// Lines of results and specialists' claims, with spaces between: `c12:40-42 c15:7 specialist-1#3`.
    cite: Option<String>,
    /// Or quotes.
    #[serde(default)]
    evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    pub text: String,
    pub claims: Vec<Claim>,
    /// The claims for which no quote held.
    pub unsupported: Vec<String>,
}

pub fn offer(desk: &mut Desk, tool: &'static str, description: &str) {
    desk.offer(tool, description, move |desk, submission, place| submit(desk, tool, submission, place));
}

impl Stated {
    /// With only the citations that hold, and why each other does not.
    fn check(mut self, run: &Run) -> Result<(Claim, Vec<String>)> {
        let mut problems = run.check(&mut self.evidence)?;
        for citation in self.cite.iter().flat_map(|it| it.split([' ', ',', ';'])).filter(|it| !it.is_empty())
        {
            let Some((specialist, number)) = citation.split_once('#') else {
                run.lines(citation)?.map_or_else(|it| problems.push(it), |it| self.evidence.push(it));
                continue;
            };
            let claims = run.decision::<Vec<Claim>>(&format!("{CLAIMS}{specialist}"))?;
            match claims.and_then(|it| it.into_iter().nth(number.parse::<usize>().ok()?.checked_sub(1)?)) {
                Some(theirs) => {
                    self.claim.get_or_insert(theirs.claim);
                    self.evidence.extend(theirs.evidence);
                }
                None => problems.push(format!("no specialist has the claim `{}`", agent::clip(citation, 60))),
            }
        }
        problems.extend((self.evidence.is_empty() && problems.is_empty()).then(|| "it cites nothing".into()));
        problems.extend(self.claim.is_none().then(|| "it has no `claim`".into()));
        Ok((Claim { claim: self.claim.unwrap_or_default(), evidence: self.evidence }, problems))
    }
}

/// What is good of one that is sent back is kept, so only the rest need come again.
fn submit(desk: &Desk, tool: &str, submission: Submission, place: Place) -> Result<Outcome> {
    let outcome = |step: &'_ Step| {
        if let Step::Called { call, outcome } = step {
            Some(outcome.clone()).filter(|_| call.name == tool)
        } else {
            None
        }
    };
    let recent = Vec::from_iter(
        place.earlier.iter().rev().take_while(|it| !matches!(it, Step::Told { .. })).filter_map(outcome),
    );
    let earlier = recent
        .iter()
        .find_map(|it| serde_json::from_value::<Findings>(it.data.clone()).ok())
        .unwrap_or_default();
    let Some(text) = submission.text.or(Some(earlier.text).filter(|it| !it.is_empty())) else {
        return Ok(Outcome::error(format!("error: {tool} needs `text`")));
    };
    let (mut findings, mut problems) =
        (Findings { text, claims: earlier.claims, unsupported: Vec::new() }, Vec::new());
    let is_last_chance = recent.len() >= MAX_REFUSALS;
    // A claim that is dropped may still stand in the text.
    findings.unsupported.extend(earlier.unsupported.into_iter().filter(|_| submission.claims.is_empty()));
    for (stated, number) in submission.claims.into_iter().zip(1..) {
        let (claim, own) = stated.check(desk.run)?;
        findings.claims.retain(|it| it.claim != claim.claim);
        match own.is_empty() || is_last_chance && !claim.evidence.is_empty() && !claim.claim.is_empty() {
            true => findings.claims.push(claim),
            false => findings.unsupported.push(claim.claim),
        }
        problems.extend(own.into_iter().map(|it| format!("claim {number}: {it}")));
    }
    if problems.is_empty() || is_last_chance {
        return Ok(Outcome::conclusion("accepted", serde_json::json!(findings)));
    }
    let advice = format!(
        "The text and {} claims are kept. Call {tool} again with only the others, corrected",
        findings.claims.len()
    );
    Ok(Outcome {
        data: serde_json::json!(findings),
        ..Outcome::error(format!("error: not accepted. {advice}:\n{}", problems.join("\n")))
    })
}

/// Has the agent work until it calls `tool`, or says why it did not. If it only talks, it is reminded once,
/// and then its words stand with no claims.
pub fn gather(
    conversation: &mut Conversation<impl Tape>,
    desk: &Desk,
    tool: &str,
    text: impl FnOnce() -> Result<String>,
) -> Result<std::result::Result<Findings, String>> {
    let (mut ending, mut said) = (conversation.tell(desk, text)?, None);
    if let Ending::Said(text) = ending {
        said = Some(text);
        ending = conversation.tell(desk, || {
            Ok(format!("Hand that in with the `{tool}` tool, with the lines that support it."))
        })?;
    }
    Ok(match (ending, said) {
        (Ending::Concluded(value), _) => serde_json::from_value(value).map_err(|error| error.to_string()),
        (_, Some(text)) | (Ending::Said(text), None) => Ok(Findings { text, ..Findings::default() }),
        (Ending::Failed(why) | Ending::Rejected(why), None) => Err(why),
    })
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.text.trim())?;
        writeln!(
            f,
            "{}",
            if self.claims.is_empty() {
                "It cites no evidence."
            } else {
                "Claims, with their quotes checked:"
            }
        )?;
        self.claims.iter().try_for_each(|claim| writeln!(f, "{claim}"))?;
        self.unsupported.iter().try_for_each(|claim| writeln!(f, "- UNSUPPORTED: {}", one_line(claim)))
    }
}
