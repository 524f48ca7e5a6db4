//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{CUT_OFF, Request, Thinking, Wire, count, items, joined, push_user, refusal, string};
use crate::message::{Message, messages};
use crate::provider::version;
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
/// From this version on, a model takes an effort and no budget, and hides its thinking unless it is asked for.
const FIRST_WITHOUT_BUDGETS: (u32, u32) = (4, 7);
const FIRST_TO_THINK_UNASKED: (u32, u32) = (5, 0);

/// Whether the model refuses a request that turns its thinking off.
pub fn always_thinks(model: &str) -> bool {
    let is_from = |family, first| version(model, family).is_some_and(|it| it >= first);
    model.contains("claude-fable")
        || model.contains("claude-mythos")
        || is_from("claude-opus", (5, 5))
        || is_from("claude-sonnet", (5, 5))
}

pub fn has_thinking(reply: &Reply) -> bool {
    reply.api == WIRE.name
        && items(&reply.native).any(|it| it["type"] == "thinking" || it["type"] == "redacted_thinking")
}

fn set_thinking(body: &mut Value, request: &Request) {
    let is_from = |first| version(request.model, "claude-").is_some_and(|it| it >= first);
    let mut adaptive = json!({ "type": "adaptive" });
    if is_from(FIRST_WITHOUT_BUDGETS) {
        adaptive["display"] = "summarized".into();
    }
    match request.thinking {
        None if is_from(FIRST_TO_THINK_UNASKED) => body["thinking"] = adaptive,
        None => {}
        Some(thinking) if thinking.is_off() => body["thinking"] = json!({ "type": "disabled" }),
        // The least budget would leave no room for an answer.
        Some(Thinking::Budget(_))
            if !is_from(FIRST_WITHOUT_BUDGETS) && request.max_output <= LEAST_THINKING => {}
        Some(Thinking::Budget(tokens)) if !is_from(FIRST_WITHOUT_BUDGETS) => {
            let budget = (*tokens).min(request.max_output * 3 / 4).max(LEAST_THINKING);
            body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
        }
        Some(thinking) => {
            body["thinking"] = adaptive;
            body["output_config"] = json!({ "effort": thinking.effort() });
        }
    }
}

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
    // One mark ends what all agents of a kind share, and one what this agent's next turn will repeat. The cache is
    // searched only 20 blocks back from a mark, so a third stays where the last turn had its own.
    let mark = json!({ "type": "ephemeral" });
    for turn in turns.iter_mut().rev().filter(|it| it["role"] == "user").take(2) {
        if let Some(last) = turn["content"].as_array_mut().and_then(|blocks| blocks.last_mut()) {
            last["cache_control"] = mark.clone();
        }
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
    set_thinking(&mut body, request);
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
    let reply = Reply {
        text: joined(items(content), "text"),
        thinking: joined(items(content), "thinking"),
        calls: items(content).filter(|it| it["type"] == "tool_use").map(call).collect(),
        native: content.clone(),
        tokens: tokens.reconciled(None),
        ..Reply::default()
    };
    let details = &body["stop_details"];
    Some(match body["stop_reason"].as_str() {
        Some("max_tokens" | "model_context_window_exceeded") => Reply { flaw: Some(CUT_OFF.into()), ..reply },
        Some("refusal") => {
            reply.refused(refusal(&string(&details["category"]), &string(&details["explanation"])))
        }
        _ => reply,
    })
}
