//! Google's generateContent.

use serde_json::{Value, json};

use super::{CUT_OFF, Request, Thinking, Wire, count, items, joined, push_user, refusal, string, total};
use crate::message::{Message, messages};
use crate::{Reply, Tokens, ToolCall};

pub const WIRE: Wire = Wire {
    name: "gemini",
    path: |model| format!("/models/{model}:generateContent"),
    headers: |key| Vec::from_iter(key.map(|key| ("x-goog-api-key", key.into()))),
    write,
    read,
};

/// The reasons to finish that are Google's safeguards at work.
const REFUSALS: &[&str] = &["SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "RECITATION", "MODEL_ARMOR"];

fn write(request: &Request) -> Value {
    let mut turns = Vec::new();
    for message in messages(request.steps) {
        match message {
            Message::User(text) => push_user(&mut turns, "parts", json!({ "text": text })),
            Message::Assistant(parts) => turns.push(json!({ "role": "model", "parts": parts })),
            Message::Result(call, outcome) => {
                let field = if outcome.is_error { "error" } else { "output" };
                let mut response = json!({ "name": call.name, "response": { field: outcome.text } });
                if !call.id.is_empty() {
                    response["id"] = json!(call.id);
                }
                push_user(&mut turns, "parts", json!({ "functionResponse": response }));
            }
        }
    }
    let mut config = json!({ "maxOutputTokens": request.max_output });
    match request.thinking {
        Some(thinking) if thinking.is_off() => config["thinkingConfig"] = json!({ "thinkingBudget": 0 }),
        Some(thinking) => {
            let field = if let Thinking::Budget(_) = thinking { "thinkingBudget" } else { "thinkingLevel" };
            config["thinkingConfig"] = json!({ field: thinking, "includeThoughts": true });
        }
        None => {}
    }
    let mut body = json!({ "systemInstruction": { "parts": [{ "text": request.system }] }, "contents": turns, "generationConfig": config });
    if !request.tools.is_empty() {
        let declarations = request.tools.iter().map(
            |it| json!({ "name": it.name, "description": it.description, "parametersJsonSchema": it.schema }),
        );
        body["tools"] = json!([{ "functionDeclarations": Vec::from_iter(declarations) }]);
    }
    body
}

fn read(body: Value) -> Option<Reply> {
    let (candidate, usage) = (&body["candidates"][0], &body["usageMetadata"]);
    (candidate.is_object() || body["promptFeedback"].is_object()).then_some(())?;
    let parts = &candidate["content"]["parts"];
    let call = |it: &Value| ToolCall {
        id: string(&it["id"]),
        name: string(&it["name"]),
        arguments: it.get("args").cloned().unwrap_or(json!({})),
    };
    let thinking = count(&usage["thoughtsTokenCount"]);
    let tokens = Tokens {
        input: count(&usage["promptTokenCount"]) + count(&usage["toolUsePromptTokenCount"]),
        cached: count(&usage["cachedContentTokenCount"]),
        output: count(&usage["candidatesTokenCount"]) + thinking,
        thinking,
        ..Tokens::default()
    };
    let reply = Reply {
        text: joined(items(parts).filter(|it| it["thought"] != true), "text"),
        thinking: joined(items(parts).filter(|it| it["thought"] == true), "text"),
        calls: items(parts).filter_map(|it| it.get("functionCall")).map(call).collect(),
        native: parts.clone(),
        tokens: tokens.reconciled(total(&usage["totalTokenCount"])),
        ..Reply::default()
    };
    let flaw = match candidate["finishReason"].as_str() {
        None if !candidate.is_object() => {
            let feedback = &body["promptFeedback"];
            return Some(reply.refused(refusal(
                &string(&feedback["blockReason"]),
                &string(&feedback["blockReasonMessage"]),
            )));
        }
        Some(reason) if REFUSALS.contains(&reason) => {
            return Some(reply.refused(refusal(reason, &string(&candidate["finishMessage"]))));
        }
        None | Some("STOP") => None,
        Some("MAX_TOKENS") => Some(CUT_OFF.into()),
        Some("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL") => {
            Some("a tool call in it was malformed".into())
        }
        Some(reason) => Some(format!("it ended with {}", crate::clip(reason, 100))),
    };
    Some(Reply { flaw, ..reply })
}
