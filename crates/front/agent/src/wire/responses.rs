//! The Responses API, the only one with which OpenAI and xAI take a model's reasoning back.

use serde_json::{Value, json};

use super::{
    CUT_OFF, Request, Thinking, Wire, bearer, count, items, joined, refusal, string, take_arguments, total,
};
use crate::message::{Message, messages};
use crate::provider::thinks_by_default;
use crate::{Reply, Tokens, ToolCall};

pub const WIRE: Wire =
    Wire { name: "responses", path: |_| "/responses".into(), headers: bearer, write, read };

fn write(request: &Request) -> Value {
    let mut input = Vec::new();
    for message in messages(request.steps) {
        match message {
            Message::User(text) => input.push(json!({ "role": "user", "content": text })),
            Message::Assistant(output) => input.extend(items(output).cloned()),
            Message::Result(call, outcome) => input
                .push(json!({ "type": "function_call_output", "call_id": call.id, "output": outcome.text })),
        }
    }
    // Nothing of a sample is to stay with the provider, so the reasoning travels with each request.
    let mut body = json!({
        "model": request.model, "instructions": request.system, "input": input, "max_output_tokens": request.max_output, "store": false
    });
    if !request.model.starts_with("gpt-4") {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if !request.tools.is_empty() {
        let function = |it: &crate::ToolSpec| json!({ "type": "function", "name": it.name, "description": it.description, "parameters": it.schema, "strict": false });
        body["tools"] = request.tools.iter().map(function).collect();
    }
    if let Some(Thinking::Effort(effort)) = request.thinking {
        body["reasoning"] = json!({ "effort": effort });
    }
    let thinks = request.thinking.map_or_else(|| thinks_by_default(request.model), |it| !it.is_off());
    if thinks && request.wants_summary && request.provider == "openai" {
        body["reasoning"]["summary"] = "auto".into();
    }
    // xAI's cache is each server's own, and this sends a conversation's turns to the same one.
    if request.provider == "xai" {
        let opening = format!("{}{}", request.system, body["input"][0]);
        body["prompt_cache_key"] = format!("{:08x}", crc32fast::hash(opening.as_bytes())).into();
    }
    body
}

fn read(mut body: Value) -> Option<Reply> {
    let calls = body.get_mut("output")?.as_array_mut()?.iter_mut().filter(|it| it["type"] == "function_call");
    let call = |it: &mut Value| ToolCall {
        id: string(&it["call_id"]),
        name: string(&it["name"]),
        arguments: take_arguments(&mut it["arguments"]),
    };
    let calls = calls.map(call).collect();
    let (output, usage) = (&body["output"], &body["usage"]);
    let parts = |kind: &'static str, field: &'static str| {
        items(output).filter(move |it| it["type"] == kind).flat_map(move |it| items(&it[field]))
    };
    let tokens = Tokens {
        input: count(&usage["input_tokens"]),
        cached: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        output: count(&usage["output_tokens"]),
        thinking: count(&usage["output_tokens_details"]["reasoning_tokens"]),
        ..Tokens::default()
    };
    let reply = Reply {
        text: joined(parts("message", "content"), "text"),
        thinking: joined(parts("reasoning", "summary").chain(parts("reasoning", "content")), "text"),
        calls,
        native: output.clone(),
        tokens: tokens.reconciled(total(&usage["total_tokens"])),
        ..Reply::default()
    };
    let explanation = joined(parts("message", "content"), "refusal");
    Some(match body["incomplete_details"]["reason"].as_str() {
        Some(category @ "content_filter") => reply.refused(refusal(category, &explanation)),
        _ if parts("message", "content").any(|it| it["type"] == "refusal") => {
            reply.refused(refusal("", &explanation))
        }
        _ if body["status"] == "incomplete" => Reply { flaw: Some(CUT_OFF.into()), ..reply },
        _ => reply,
    })
}
