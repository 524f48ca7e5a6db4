//! Google's generateContent.

use serde_json::{Value, json};

use super::{CUT_OFF, REFUSED, Request, Thinking, Wire, count, items, joined, push_user, string, total};
use crate::message::{Message, messages};
use crate::{Reply, Tokens, ToolCall};

pub const WIRE: Wire = Wire {
    name: "gemini",
    path: |model| format!("/models/{model}:generateContent"),
    headers: |key| Vec::from_iter(key.map(|key| ("x-goog-api-key", key.into()))),
    write,
    read,
};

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
    if let Some(thinking) = request.thinking {
        let field = if let Thinking::Budget(_) = thinking { "thinkingBudget" } else { "thinkingLevel" };
        config["thinkingConfig"] = json!({ field: thinking, "includeThoughts": true });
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
    Some(Reply {
        text: joined(items(parts).filter(|it| it["thought"] != true), "text"),
        thinking: joined(items(parts).filter(|it| it["thought"] == true), "text"),
        calls: items(parts).filter_map(|it| it.get("functionCall")).map(call).collect(),
        flaw: match candidate["finishReason"].as_str() {
            Some("STOP") => None,
            None if candidate.is_object() => None,
            Some("MAX_TOKENS") => Some(CUT_OFF.into()),
            Some("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL") => {
                Some("a tool call in it was malformed".into())
            }
            _ => Some(REFUSED.into()),
        },
        native: parts.clone(),
        tokens: tokens.reconciled(total(&usage["totalTokenCount"])),
        ..Reply::default()
    })
}
