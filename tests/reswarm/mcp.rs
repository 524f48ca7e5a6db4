//! The MCP server, driven by the official Python client in `tests/mcp_client.py`.

use std::process::Command;
use std::sync::Arc;

use fixtures::model::{Format, Move, ScriptedModel};
use serde_json::{Value, json};

use crate::support::{EXECUTABLE, Home, hex, lua};

fn scenario(home: &Home, name: &str) {
    let fixture = lua();
    let mut python = Command::new(fixtures::python_tool("python"));
    python
        .arg(fixtures::root().join("tests/mcp_client.py"))
        .args([name, EXECUTABLE])
        .arg(home.store())
        .arg(&fixture.stripped);
    assert_eq!(fixtures::run(python.arg(hex(fixture.address_of("luaV_execute")))), "passed\n");
}

#[test]
fn a_rename_survives_kill_9() {
    scenario(&Home::new(), "rename");
}

#[test]
fn results_are_bounded_and_errors_are_marked() {
    scenario(&Home::new(), "manners");
}

#[test]
fn a_session_takes_follow_ups_and_outlives_the_server() {
    let home = Arc::new(Home::new());
    let shared = home.clone();
    let model = ScriptedModel::start(Format::Chat, move |asked| {
        // The client leaves a note once it has killed the first server.
        while asked.last_told() == "Slow?"
            && shared.open(lua().stripped).list("history", json!({})).is_empty()
        {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        Move::call("answer", json!({ "text": format!("You asked: {}", asked.last_told()) }))
    });
    home.configure(&format!("model = 'openai-compatible/test'\nbase_url = '{}'", model.url));
    scenario(&home, "sessions");
    assert_eq!(model.asked().iter().filter(|it| it.turn == 0).count(), 1);
}

#[test]
fn schemas_use_only_what_every_provider_accepts() {
    fn check(schema: &Value) {
        let allowed = ["type", "description", "properties", "required", "items", "enum"];
        assert!(schema.as_object().unwrap().keys().all(|key| allowed.contains(&key.as_str())), "{schema}");
        match schema["type"].as_str().unwrap_or_else(|| panic!("{schema} has no single type")) {
            "object" => schema["properties"].as_object().unwrap().values().for_each(check),
            "array" => check(&schema["items"]),
            _ => {}
        }
    }
    let tools: Vec<Value> = serde_json::from_str(&Home::new().printed("tools", "--json", &[])).unwrap();
    assert!(tools.len() > 10);
    tools.iter().for_each(|tool| check(&tool["input_schema"]));
}
