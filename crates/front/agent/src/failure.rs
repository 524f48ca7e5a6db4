//! What a provider's error means: whether to try again, to give the one request up, or to stop the run.

use std::time::Duration;

use serde_json::Value;

use crate::clip;

/// How providers say that a request does not fit the model.
const TOO_LONG: &[&str] = &[
    "context length",
    "context_length",
    "context size",
    "context window",
    "prompt is too long",
    "input is too long",
    "maximum number of tokens",
    "maximum prompt length",
    "exceeds max length",
];
/// How they say that the account has no money left, or has reached a limit that its owner set.
const OUT_OF_FUNDS: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "credit balance",
    "api usage limit",
    "spend limit",
    "spending limit",
    "spend_limit",
    "billing_hard_limit",
];
/// The codes of errors with which a provider's safeguards decline a request. The number is Z.AI's.
const REFUSAL_CODES: &[&str] = &["invalid_prompt", "content_filter", "content_policy_violation", "1301"];
/// OpenAI can suspend a whole organisation that goes on after this code.
const CYBER_POLICY: &str = "cyber_policy";
const MAX_MESSAGE_BYTES: usize = 600;

#[derive(Debug, PartialEq)]
pub enum Fault {
    /// It may pass. The provider may have said how long to wait.
    Passing(String, Option<Duration>),
    RateLimit(String, Option<Duration>),
    /// The provider's safeguards have declined the request.
    Refusal(String),
    /// The provider takes the request for invalid.
    Invalid(String),
    /// With the size of the context, if the server says.
    TooLong(Option<u64>),
    /// No request can succeed until the user has changed something.
    Fatal(String),
}

/// `body` is `text` as JSON, or null.
pub fn classify(status: u16, text: &str, body: &Value, wait: Option<Duration>) -> Fault {
    let error = &body["error"];
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(text).trim();
    let code = error["code"].as_str().unwrap_or_default();
    let why = format!("HTTP {status}: {}", clip(message, MAX_MESSAGE_BYTES));
    let mentions = |text: &str, phrases: &[&str]| {
        let text = text.to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    };
    if text.contains(CYBER_POLICY) {
        return Fault::Fatal(format!("the provider refused ({CYBER_POLICY}): {why}"));
    }
    if REFUSAL_CODES.contains(&code) {
        return Fault::Refusal(crate::wire::refusal(code, message));
    }
    match status {
        400 | 429 if mentions(text, OUT_OF_FUNDS) => Fault::Fatal(why),
        429 => Fault::RateLimit(why, wait.or_else(|| googles_wait(error))),
        413 => Fault::TooLong(None),
        400 | 422 | 500 if mentions(message, TOO_LONG) => {
            Fault::TooLong(error["n_ctx"].as_u64().or_else(|| stated_context(message)))
        }
        400 if message.contains("/v1/chat/completions") => {
            Fault::Fatal(format!("{why} (set `api = \"responses\"` for the model in config.toml)"))
        }
        400 | 422 => Fault::Invalid(why),
        200 | 408 | 409 | 425 | 500.. => Fault::Passing(why, wait),
        _ => Fault::Fatal(why),
    }
}

pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn stated_context(message: &str) -> Option<u64> {
    message.split_once("maximum context length is ")?.1.split_whitespace().next()?.parse().ok()
}

fn googles_wait(error: &Value) -> Option<Duration> {
    error["details"].as_array()?.iter().find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault(status: u16, error: Value) -> Fault {
        let body = json!({ "error": error });
        classify(status, &body.to_string(), &body, None)
    }

    #[test]
    fn an_account_without_funds_stops_the_run() {
        let errors = [
            (400, json!({ "message": "You have reached your specified API usage limits." })),
            (400, json!({ "message": "You have reached your specified workspace API usage limits." })),
            (429, json!({ "message": "Cap.", "details": { "error_code": "enforced_spend_limit_reached" } })),
            (429, json!({ "message": "Quota.", "code": "insufficient_quota" })),
        ];
        for (status, error) in errors {
            assert!(matches!(fault(status, error.clone()), Fault::Fatal(_)), "{error}");
        }
    }

    #[test]
    fn safeguards_are_told_from_invalid_requests() {
        for status in [200, 400, 403] {
            let flagged = fault(status, json!({ "message": "Flagged.", "code": "cyber_policy" }));
            assert!(matches!(flagged, Fault::Fatal(why) if why.contains("cyber_policy")));
        }
        assert!(matches!(fault(400, json!({ "message": "No.", "code": "1301" })), Fault::Refusal(_)));
        assert!(matches!(fault(400, json!({ "message": "No." })), Fault::Invalid(_)));
        assert_eq!(fault(400, json!({ "message": "Prompt exceeds max length" })), Fault::TooLong(None));
    }
}
