//! What each provider needs of a request, and whose key it gets.

use std::process::Command;

use fixtures::Target;
use fixtures::model::{Asked, Format, Move, ScriptedModel};
use serde_json::{Value, json};

use crate::scripted::{KEY, documenter};
use crate::support::{Home, assert_has, assert_lacks, ledger, text};

fn answering(format: Format) -> ScriptedModel {
    ScriptedModel::start(format, |_| Move::call("answer", json!({ "text": "Fine." })))
}

/// `ask` with the named model at the scripted server's address, with these settings, and with no key.
fn ask(home: &Home, name: &str, model: &ScriptedModel, settings: &str) -> Command {
    home.write("home/config.toml", format!("[models.'{name}']\n{settings}"));
    let mut command = home.command();
    command.arg("ask").arg(ledger(Target::Gcc).stripped);
    // Z.ai's own path is not the scripted server's.
    let path = if name.starts_with("zai/") { "/v1" } else { "" };
    command.args(["Well?", "--json", "--model", name, "--base-url", &format!("{}{path}", model.url)]);
    command
}

fn result(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    eprint!("{}", text(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn first_request(format: Format, name: &str, settings: &str) -> Asked {
    let model = answering(format);
    assert_eq!(result(&mut ask(&Home::new(), name, &model, settings))["answer"], "Fine.");
    model.asked().remove(0)
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "XAI_API_KEY"].map(|it| (it, KEY));
    for name in ["openai-compatible/local", "ollama/local", "lmstudio/local", "zai/glm-5"] {
        let model = answering(Format::Chat);
        assert_eq!(result(ask(&Home::new(), name, &model, "").envs(keys))["answer"], "Fine.");
        assert_lacks(&model.asked()[0].headers, &[KEY]);
    }
    let model = answering(Format::Gemini);
    let both = [("GEMINI_API_KEY", "second-choice-key"), ("GOOGLE_API_KEY", KEY)];
    result(ask(&Home::new(), Format::Gemini.model(), &model, "").envs(both));
    assert_has(&model.asked()[0].headers, &[KEY]);
}

#[test]
fn a_base_url_is_not_shared_between_providers() {
    let (home, model) = (Home::new(), answering(Format::Chat));
    let roles = ["orchestrator=openai-compatible/local", "specialist=openai/gpt-5", "grader=openai/gpt-5"];
    let mut command = home.command();
    command.arg("ask").arg(ledger(Target::Gcc).stripped).args(["Well?", "--json", "--base-url", &model.url]);
    command.args(roles.iter().flat_map(|it| ["--role", it])).env("OPENAI_API_KEY", KEY);
    assert_has(&result(&mut command)["error"].to_string(), &["several providers"]);
    assert!(model.asked().is_empty());
}

#[test]
fn a_setting_adds_headers_but_no_key() {
    let asked = first_request(
        Format::Anthropic,
        "anthropic/claude-sonnet-5",
        "headers = { anthropic-workspace-id = 'w1' }",
    );
    assert_has(&asked.headers, &["anthropic-workspace-id: w1"]);
    let model = answering(Format::Chat);
    let refused =
        result(&mut ask(&Home::new(), "ollama/local", &model, "headers = { Authorization = 'Bearer x' }"));
    assert_has(&refused["error"].to_string(), &["key_variable"]);
}

#[test]
fn thinking_is_asked_for_in_the_way_that_each_model_takes() {
    let thinking = |name: &str, setting: &str| {
        let body = first_request(Format::Anthropic, &format!("anthropic/{name}"), setting).body;
        json!([body["thinking"], body["output_config"]["effort"]])
    };
    let adaptive = json!({ "type": "adaptive", "display": "summarized" });
    assert_eq!(thinking("claude-sonnet-5", ""), json!([adaptive, null]));
    assert_eq!(thinking("claude-sonnet-5", "thinking = 4000"), json!([adaptive, "medium"]));
    assert_eq!(thinking("claude-sonnet-5", "thinking = 0"), json!([{ "type": "disabled" }, null]));
    assert_eq!(
        thinking("claude-sonnet-4-5", "thinking = 4000"),
        json!([{ "type": "enabled", "budget_tokens": 4000 }, null])
    );
    assert_eq!(
        first_request(Format::Chat, "zai/glm-5.2", "thinking = 'low'").body["reasoning_effort"],
        "low"
    );
    assert_eq!(
        first_request(Format::Chat, "zai/glm-5.2", "thinking = 'none'").body["thinking"]["type"],
        "disabled"
    );
}

#[test]
fn newer_models_get_the_responses_api_behind_a_proxy_too() {
    assert_eq!(first_request(Format::Responses, "openai/gpt-5.6", "").body["reasoning"]["summary"], "auto");
    assert!(first_request(Format::Responses, "xai/grok-4", "").body["prompt_cache_key"].is_string());
}

#[test]
fn a_reply_that_is_cut_off_while_thinking_gets_more_room() {
    let model = ScriptedModel::start(Format::Anthropic, |asked| match asked.told.len() {
        1 => Move::CutOff,
        _ => Move::call("answer", json!({ "text": "Fine." })),
    });
    result(&mut ask(&Home::new(), "anthropic/claude-sonnet-5", &model, ""));
    assert_eq!(
        Vec::from_iter(model.asked().iter().map(|it| it.body["max_tokens"].clone())),
        [16_000, 32_000]
    );
}

#[test]
fn signed_thinking_is_not_sent_back_with_other_tools() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let model = ScriptedModel::start(Format::Anthropic, |asked| match asked.tools.len() {
        0 => Move::Say("I have answered once.".into()),
        _ => Move::call("answer", json!({ "text": "Fine." })),
    });
    home.swarm("ask", &file, &model, &["First?"]);
    assert_eq!(
        home.swarm("ask", &file, &model, &["Second?", "--continue", "--allow-patch"])["answer"],
        "Fine."
    );
    let asked = model.asked();
    let (first, last) = (&asked[0], &asked[asked.len() - 1]);
    assert_ne!(first.tools, last.tools);
    assert_eq!(last.turn, 0);
    assert_has(&last.told.concat(), &["First?", "Second?"]);
}

#[test]
fn the_cache_stays_marked_where_the_last_turn_ended() {
    let model = ScriptedModel::start(Format::Anthropic, |asked| match asked.turn {
        0 => Move::Call(vec![("list_imports".into(), json!({})); 12]),
        _ => Move::call("answer", json!({ "text": "Fine." })),
    });
    result(&mut ask(&Home::new(), Format::Anthropic.model(), &model, ""));
    let messages = &model.asked()[1].body["messages"];
    assert!(messages[0]["content"][0]["cache_control"].is_object());
    assert!(messages[2]["content"][11]["cache_control"].is_object());
}

#[test]
fn the_newest_models_have_prices_and_writes_to_the_cache_are_paid_for() {
    let usage = json!({
        "input_tokens": 100_000, "output_tokens": 0, "total_tokens": 100_000,
        "input_tokens_details": { "cached_tokens": 0, "cache_write_tokens": 100_000 }
    });
    let call = json!({ "type": "function_call", "call_id": "1", "name": "answer", "arguments": "{\"text\": \"Fine.\"}" });
    let reply = json!({ "status": "completed", "output": [call], "usage": usage });
    for name in ["openai/gpt-6.1-sol", "openai/gpt-6.2-sol"] {
        let reply = reply.clone();
        let model = ScriptedModel::start(Format::Responses, move |_| Move::Raw(200, reply.clone()));
        let answer = result(ask(&Home::new(), name, &model, "api = 'responses'").args(["--max-cost", "5"]));
        assert_eq!(answer["usage"]["cost_usd"], 0.25, "{answer}");
    }
}

#[test]
fn an_estimate_counts_the_thinking_of_a_model_that_thinks_unasked() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let printed =
        home.printed("document", file, &["--dry-run", "--json", "--model", "anthropic/claude-sonnet-5"]);
    let plan: Value = serde_json::from_str(&printed).unwrap();
    assert!(plan["estimate"]["by_model"][0]["thinking_tokens"].as_u64().unwrap() > 0);
}

#[test]
fn geminis_other_reasons_to_stop_are_not_called_refusals() {
    let model = ScriptedModel::start(Format::Gemini, |_| {
        Move::Raw(200, json!({ "candidates": [{ "finishReason": "MISSING_THOUGHT_SIGNATURE" }] }))
    });
    let error = result(&mut ask(&Home::new(), Format::Gemini.model(), &model, ""))["error"].to_string();
    assert_has(&error, &["MISSING_THOUGHT_SIGNATURE"]);
    assert_lacks(&error, &["refused"]);
}

#[test]
fn ollamas_own_context_is_asked_for_and_never_overrun() {
    let file = ledger(Target::Gcc).stripped;
    let document = |context: u64| {
        let loaded = json!({ "models": [{ "name": "local:latest", "context_length": context }] });
        let model = ScriptedModel::start(Format::Chat, documenter).with_page("/api/ps", loaded);
        let home = Home::new();
        let flags = ["--json", "--model", "ollama/local", "--base-url", &model.url];
        let result: Value = serde_json::from_slice(&home.run("document", &file, &flags).stdout).unwrap();
        assert!(model.asked().iter().all(|it| it.body.to_string().len() as u64 / 4 < context));
        result
    };
    assert_has(&document(2048)["error"].to_string(), &["2048 tokens is too small", "OLLAMA_CONTEXT_LENGTH"]);
    assert_eq!(document(8192)["documented_count"], 3);
}

#[test]
fn a_request_that_ollama_has_cut_stops_the_run() {
    let message = json!({ "role": "assistant", "content": "Nonsense." });
    let usage = json!({ "prompt_tokens": 2047, "completion_tokens": 3, "total_tokens": 2050 });
    let reply = json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage });
    let model = ScriptedModel::start(Format::Chat, move |_| Move::Raw(200, reply.clone()));
    let stopped = result(&mut ask(&Home::new(), "ollama/local", &model, ""));
    assert_has(&stopped["error"].to_string(), &["read only 2047 tokens", "OLLAMA_CONTEXT_LENGTH"]);
}
