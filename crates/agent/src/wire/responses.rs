//! OpenAI's Responses API, the only one of theirs that takes a model's reasoning back.

use serde_json::{Value, json};

use super::{
    CUT_OFF, REFUSED, Request, Thinking, Wire, bearer, count, items, joined, string, take_arguments, total,
};
use crate::message::{Message, messages};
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
        output: count(&usage["output_tokens"]),
        thinking: count(&usage["output_tokens_details"]["reasoning_tokens"]),
        ..Tokens::default()
    };
    Some(Reply {
        text: joined(parts("message", "content"), "text"),
        thinking: joined(parts("reasoning", "summary").chain(parts("reasoning", "content")), "text"),
        calls,
        flaw: match body["incomplete_details"]["reason"].as_str() {
            Some("content_filter") => Some(REFUSED.into()),
            _ if body["status"] == "incomplete" => Some(CUT_OFF.into()),
            _ => parts("message", "content").any(|it| it["type"] == "refusal").then(|| REFUSED.into()),
        },
        native: output.clone(),
        tokens: tokens.reconciled(total(&usage["total_tokens"])),
        ..Reply::default()
    })
}
