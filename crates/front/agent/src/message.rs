//! What a conversation is made of. Steps are stored, so their fields keep their names and meanings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Tokens;

#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or else the text that the model wrote in its place.
    pub arguments: Value,
}

/// One turn of a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reply {
    pub model: String,
    pub text: String,
    pub thinking: String,
    pub calls: Vec<ToolCall>,
    /// Why nothing in it can be used, such as that it was cut off.
    pub flaw: Option<String>,
    /// The provider's safeguards have declined the request, and `flaw` has their reason.
    pub is_refusal: bool,
    /// A checksum of the system prompt and the tools that the model had.
    pub preamble: u32,
    /// The wire format, and the reply in that format, which is passed back with its thinking and signatures.
    pub api: String,
    pub native: Value,
    pub tokens: Tokens,
    pub cost_usd: Option<f64>,
    pub seconds: f64,
}

impl Reply {
    pub(crate) fn refused(self, why: String) -> Self {
        Self { flaw: Some(why), is_refusal: true, ..self }
    }
}

/// What came of a tool call.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outcome {
    /// What the model is shown.
    pub text: String,
    pub is_error: bool,
    /// The conversation has reached its end, with `data` as its result.
    pub concludes: bool,
    /// For the toolbox's owner only.
    pub data: Value,
    pub seconds: f64,
}

impl Outcome {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    pub fn conclusion(text: impl Into<String>, data: Value) -> Self {
        Self { concludes: true, data, ..Self::text(text) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "how", content = "value", rename_all = "snake_case")]
pub enum Ending {
    /// A tool concluded it with this.
    Concluded(Value),
    /// The model answered without calling a tool.
    Said(String),
    Failed(String),
    /// The provider did not take a request. Unlike any other failure, this is tried again on a replay.
    Rejected(String),
}

impl Ending {
    /// Why the work is not done.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed(why) | Self::Rejected(why) => Some(why),
            Self::Concluded(_) | Self::Said(_) => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    /// The conversation's owner spoke.
    Told {
        text: String,
    },
    /// The loop itself spoke.
    Prompted {
        text: String,
    },
    Replied(Reply),
    Called {
        call: ToolCall,
        outcome: Outcome,
    },
    /// The text replaces all that came before. The reply is the model's summary of that.
    Compacted {
        text: String,
        summary: Option<Reply>,
    },
    Ended(Ending),
}

impl Step {
    /// The turn that was paid for in it.
    pub fn reply(&self) -> Option<&Reply> {
        match self {
            Self::Replied(reply) => Some(reply),
            Self::Compacted { summary, .. } => summary.as_ref(),
            _ => None,
        }
    }
}

/// What a wire format has to write.
pub(crate) enum Message<'s> {
    User(&'s str),
    Assistant(&'s Value),
    Result(&'s ToolCall, &'s Outcome),
}

pub(crate) fn messages(steps: &[Step]) -> impl Iterator<Item = Message<'_>> {
    steps.iter().filter_map(|step| match step {
        Step::Told { text } | Step::Prompted { text } | Step::Compacted { text, .. } => {
            Some(Message::User(text))
        }
        Step::Replied(reply) => reply.flaw.is_none().then_some(Message::Assistant(&reply.native)),
        Step::Called { call, outcome } => Some(Message::Result(call, outcome)),
        Step::Ended(_) => None,
    })
}
