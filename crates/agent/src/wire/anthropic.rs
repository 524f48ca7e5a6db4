//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{CUT_OFF, REFUSED, Request, Thinking, Wire, count, items, joined, push_user, string};
use crate::message::{Message, messages};
use crate::{Reply, Tokens, ToolCall};

pub const WIRE: Wire = Wire {
    name: "messages",
    path: |_| "/messages".into(),
    headers: |key| {
        key.map(|key| ("x-api-key", key.into()))
            .into_iter()
            .chain([("anthropic-version", "2023-06-01".into())])
            .collect()
    },
    write,
    read,
};

const LEAST_THINKING: u64 = 1024;

fn write(request: &Request) -> Value {
    let mut turns = Vec::new();
    for message in messages(request.steps) {
        match message {
            Message::User(text) => push_user(&mut turns, "content", json!({ "type": "text", "text": text })),
            Message::Assistant(content) => turns.push(json!({ "role": "assistant", "content": content })),
            Message::Result(call, outcome) => {
                let result = json!({ "type": "tool_result", "tool_use_id": call.id, "content": outcome.text, "is_error": outcome.is_error });
                push_user(&mut turns, "content", result);
            }
        }
    }
    // One mark ends what all agents of a kind share, and one what this agent's next turn will repeat.
    let mark = json!({ "type": "ephemeral" });
    if let Some(last) = turns.last_mut().and_then(|it| it["content"].as_array_mut()?.last_mut()) {
        last["cache_control"] = mark.clone();
    }
    let system = json!([{ "type": "text", "text": request.system, "cache_control": mark }]);
    let mut body = json!({ "model": request.model, "max_tokens": request.max_output, "system": system, "messages": turns });
    if !request.tools.is_empty() {
        body["tools"] = request
            .tools
            .iter()
            .map(|it| json!({ "name": it.name, "description": it.description, "input_schema": it.schema }))
            .collect();
    }
    match request.thinking {
        Some(Thinking::Budget(tokens)) if request.max_output > LEAST_THINKING => {
            let budget = (*tokens).min(request.max_output * 3 / 4).max(LEAST_THINKING);
            body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
        }
        Some(Thinking::Effort(effort)) => {
            body["thinking"] = json!({ "type": "adaptive" });
            body["output_config"] = json!({ "effort": effort });
        }
        _ => {}
    }
    body
}

fn read(mut body: Value) -> Option<Reply> {
    // It may send an empty text, but does not take one back.
    body.get_mut("content")?
        .as_array_mut()?
        .retain(|it| it.is_object() && it["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
    let (content, usage) = (&body["content"], &body["usage"]);
    let call = |it: &Value| ToolCall {
        id: string(&it["id"]),
        name: string(&it["name"]),
        arguments: it["input"].clone(),
    };
    let (cached, cache_write) =
        (count(&usage["cache_read_input_tokens"]), count(&usage["cache_creation_input_tokens"]));
    let tokens = Tokens {
        input: count(&usage["input_tokens"]) + cached + cache_write,
        cached,
        cache_write,
        output: count(&usage["output_tokens"]),
        thinking: count(&usage["output_tokens_details"]["thinking_tokens"]),
        ..Tokens::default()
    };
    Some(Reply {
        text: joined(items(content), "text"),
        thinking: joined(items(content), "thinking"),
        calls: items(content).filter(|it| it["type"] == "tool_use").map(call).collect(),
        flaw: match body["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded") => Some(CUT_OFF.into()),
            Some("refusal") => Some(REFUSED.into()),
            _ => None,
        },
        native: content.clone(),
        tokens: tokens.reconciled(None),
        ..Reply::default()
    })
}
