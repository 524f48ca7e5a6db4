//! The providers' formats. Each writes a request and reads a reply; nothing else knows how they look.

pub mod anthropic;
pub mod chat;
pub mod gemini;
pub mod responses;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Reply, Step, ToolSpec, clip};

pub const CUT_OFF: &str = "it was cut off at the limit on its length";
const MAX_EXPLANATION_BYTES: usize = 600;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "an effort such as \"high\", or a number of tokens")]
pub enum Thinking {
    Budget(u64),
    Effort(String),
}

impl Thinking {
    pub fn is_off(&self) -> bool {
        match self {
            Self::Budget(tokens) => *tokens == 0,
            Self::Effort(effort) => effort == "none",
        }
    }

    /// For a model that takes no number of tokens.
    fn effort(&self) -> &str {
        match self {
            Self::Effort(effort) => effort,
            Self::Budget(0) => "none",
            Self::Budget(..=2048) => "low",
            Self::Budget(..=8192) => "medium",
            Self::Budget(_) => "high",
        }
    }
}

pub struct Request<'r> {
    pub provider: &'r str,
    pub model: &'r str,
    pub system: &'r str,
    pub tools: &'r [ToolSpec],
    pub steps: &'r [Step],
    pub max_output: u64,
    pub thinking: Option<&'r Thinking>,
    /// Ask for a summary of thinking that is otherwise hidden.
    pub wants_summary: bool,
}

type Headers = Vec<(&'static str, String)>;

pub struct Wire {
    /// It is stored with each reply.
    pub name: &'static str,
    /// What follows the base URL, for a model.
    pub path: fn(&str) -> String,
    /// For a key.
    pub headers: fn(Option<&str>) -> Headers,
    pub write: fn(&Request) -> Value,
    pub read: fn(Value) -> Option<Reply>,
}

/// Says why a provider has declined a request. Either part may be empty.
pub fn refusal(category: &str, explanation: &str) -> String {
    let mut text = "the provider refused".to_owned();
    if !category.is_empty() {
        text += &format!(" ({})", clip(category, 100));
    }
    if !explanation.trim().is_empty() {
        text += &format!(": {}", clip(explanation.trim(), MAX_EXPLANATION_BYTES));
    }
    text
}

fn bearer(key: Option<&str>) -> Headers {
    Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// The field's text in each item, as lines.
fn joined<'v>(all: impl Iterator<Item = &'v Value>, field: &str) -> String {
    Vec::from_iter(all.filter_map(|it| it[field].as_str())).join("\n")
}

/// No count is large enough for a sum of them to overflow.
fn count(value: &Value) -> u64 {
    total(value).unwrap_or(0)
}

fn total(value: &Value) -> Option<u64> {
    value.as_u64().filter(|it| (1..1 << 40).contains(it))
}

/// Reads arguments that come as JSON text. Servers refuse a history in which they are not valid, so
/// such text is replaced.
fn take_arguments(written: &mut Value) -> Value {
    let parsed = match &*written {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| written.clone()),
        other => other.clone(),
    };
    *written = if parsed.is_object() { parsed.to_string() } else { "{}".into() }.into();
    parsed
}

/// Adds a part to the last turn if that is the user's, and otherwise starts one.
fn push_user(turns: &mut Vec<Value>, field: &str, part: Value) {
    match turns.last_mut().filter(|it| it["role"] == "user").and_then(|it| it[field].as_array_mut()) {
        Some(parts) => parts.push(part),
        None => turns.push(json!({ "role": "user", field: [part] })),
    }
}
