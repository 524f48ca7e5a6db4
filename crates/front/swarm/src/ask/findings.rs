//! What an agent hands in: a text, and claims whose quotes have been checked.

use std::fmt;

use agent::{Conversation, Ending, Outcome, Result, Step, Tape};
use program::text::one_line;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::desk::{Desk, Place};
use crate::evidence::Claim;

/// How often it is sent back for bad quotes, before the claims that have no good one are set aside.
const MAX_REFUSALS: usize = 2;

#[derive(Deserialize, JsonSchema)]
struct Submission {
    /// The conclusion first, then the reasons, and what is still uncertain. Plain text.
    text: String,
    /// Every fact that the text rests on.
    #[serde(default)]
    claims: Vec<Claim>,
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

fn submit(
    desk: &Desk,
    tool: &str,
    Submission { text, mut claims }: Submission,
    place: Place,
) -> Result<Outcome> {
    let mut problems = Vec::new();
    for (claim, number) in claims.iter_mut().zip(1..) {
        problems.extend(claim.evidence.is_empty().then(|| format!("claim {number} cites nothing")));
        problems.extend(
            desk.run.check(&mut claim.evidence)?.into_iter().map(|it| format!("claim {number}: {it}")),
        );
    }
    let recent = place.earlier.iter().rev().take_while(|it| !matches!(it, Step::Told { .. }));
    let refusals = recent
        .filter(|it| matches!(it, Step::Called { call, outcome } if call.name == tool && outcome.is_error))
        .count();
    if !problems.is_empty() && refusals < MAX_REFUSALS {
        return Ok(Outcome::error(format!(
            "error: not accepted. Correct these or drop the claims, and call {tool} again:\n{}",
            problems.join("\n")
        )));
    }
    let unsupported = claims.extract_if(.., |it| it.evidence.is_empty()).map(|it| it.claim).collect();
    Ok(Outcome::conclusion("accepted", serde_json::json!(Findings { text, claims, unsupported })))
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
            Ok(format!("Hand that in with the `{tool}` tool, with the quotes that support it."))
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
