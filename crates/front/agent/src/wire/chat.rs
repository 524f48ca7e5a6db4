//! OpenAI's Chat Completions, which most other servers speak too.

use serde_json::{Value, json};

use super::{
    CUT_OFF, Request, Thinking, Wire, bearer, count, items, joined, refusal, string, take_arguments, total,
};
use crate::message::{Message, messages};
use crate::provider::version;
use crate::{Reply, Tokens, ToolCall};

pub const WIRE: Wire =
    Wire { name: "chat", path: |_| "/chat/completions".into(), headers: bearer, write, read };

/// The fields of a reply that servers take back.
const PASSED_BACK: &[&str] =
    &["content", "tool_calls", "reasoning_content", "reasoning", "reasoning_details"];

const FIRST_GLM_WITH_EFFORT: (u32, u32) = (5, 2);

fn write(request: &Request) -> Value {
    let mut turns = vec![json!({ "role": "system", "content": request.system })];
    for message in messages(request.steps) {
        match (message, turns.last_mut().filter(|it| it["role"] == "user")) {
            // Some models' templates insist that the roles take turns.
            (Message::User(text), Some(last)) => {
                last["content"] = format!("{}\n\n{text}", string(&last["content"])).into()
            }
            (Message::User(text), None) => turns.push(json!({ "role": "user", "content": text })),
            (Message::Assistant(native), _) => turns.push(native.clone()),
            (Message::Result(call, outcome), _) => {
                turns.push(json!({ "role": "tool", "tool_call_id": call.id, "content": outcome.text }))
            }
        }
    }
    let limit = if request.provider == "openai" { "max_completion_tokens" } else { "max_tokens" };
    let mut body = json!({ "model": request.model, "messages": turns, limit: request.max_output });
    if !request.tools.is_empty() {
        let function = |it: &crate::ToolSpec| json!({ "name": it.name, "description": it.description, "parameters": it.schema });
        body["tools"] =
            request.tools.iter().map(|it| json!({ "type": "function", "function": function(it) })).collect();
    }
    match request.thinking {
        Some(thinking) if request.provider == "zai" && thinking.is_off() => {
            body["thinking"] = json!({ "type": "disabled" })
        }
        Some(thinking) if request.provider == "zai" => {
            body["thinking"] = json!({ "type": "enabled", "clear_thinking": false });
            if version(request.model, "glm-").is_some_and(|it| it >= FIRST_GLM_WITH_EFFORT) {
                body["reasoning_effort"] = json!(thinking.effort());
            }
        }
        Some(Thinking::Effort(effort)) => body["reasoning_effort"] = json!(effort),
        _ => {}
    }
    body
}

fn read(body: Value) -> Option<Reply> {
    let (choice, usage) = (&body["choices"][0], &body["usage"]);
    let kept = choice["message"].as_object()?.iter().filter(|(key, value)| {
        PASSED_BACK.contains(&key.as_str()) && **value != json!([]) && !value.is_null()
    });
    let mut native = json!({ "role": "assistant", "content": "" });
    kept.for_each(|(key, value)| native[key] = value.clone());
    let mut calls = Vec::new();
    for call in native.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        call["function"].as_object()?;
        if string(&call["id"]).is_empty() {
            call["id"] = format!("call_{:012x}", fastrand::u64(..1 << 48)).into();
        }
        let arguments = take_arguments(&mut call["function"]["arguments"]);
        calls.push(ToolCall { id: string(&call["id"]), name: string(&call["function"]["name"]), arguments });
    }
    let tokens = Tokens {
        input: count(&usage["prompt_tokens"]),
        cached: count(&usage["prompt_tokens_details"]["cached_tokens"]),
        cache_write: count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
        output: count(&usage["completion_tokens"]),
        thinking: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
        ..Tokens::default()
    };
    let reply = Reply {
        text: string(&native["content"]) + &joined(items(&native["content"]), "text"),
        thinking: native["reasoning_content"]
            .as_str()
            .or(native["reasoning"].as_str())
            .unwrap_or_default()
            .into(),
        calls,
        native,
        tokens: tokens.reconciled(total(&usage["total_tokens"])),
        ..Reply::default()
    };
    let explanation = string(&choice["message"]["refusal"]);
    Some(match choice["finish_reason"].as_str() {
        Some(category @ ("content_filter" | "sensitive")) => reply.refused(refusal(category, &explanation)),
        _ if !explanation.is_empty() => reply.refused(refusal("", &explanation)),
        Some("length") => Reply { flaw: Some(CUT_OFF.into()), ..reply },
        _ => reply,
    })
}
