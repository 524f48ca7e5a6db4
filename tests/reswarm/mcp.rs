//! The MCP server, driven by the official Python client in `tests/mcp_client.py`.

use std::process::Command;
use std::sync::Arc;

use fixtures::model::{Format, Move, ScriptedModel};
use serde_json::{Value, json};

use crate::support::{EXECUTABLE, Home, assert_has, column, hex, lua};

fn scenario(home: &Home, name: &str) {
    scenario_at(EXECUTABLE, home, name);
}

pub fn scenario_at(server: &str, home: &Home, name: &str) {
    let fixture = lua();
    let mut python = Command::new(fixtures::python_tool("python"));
    python
        .arg(fixtures::root().join("tests/mcp_client.py"))
        .args([name, server])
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
fn every_profile_has_schemas_that_every_provider_accepts() {
    let portable = regex::Regex::new("^[a-z][a-z0-9_]{0,39}$").unwrap();
    fn check(schema: &Value) {
        let allowed = ["type", "description", "properties", "required", "items", "enum"];
        assert!(schema.as_object().unwrap().keys().all(|key| allowed.contains(&key.as_str())), "{schema}");
        match schema["type"].as_str().unwrap_or_else(|| panic!("{schema} has no single type")) {
            "object" => schema["properties"].as_object().unwrap().values().for_each(check),
            "array" => check(&schema["items"]),
            _ => {}
        }
    }
    for profile in ["default", "full", "ida-headless", "ghidra-mcp"] {
        let home = Home::new();
        let server = home.serve(&["--profile", profile, "--allow-execute", "--allow-patch"]);
        let listing = server.connect().mcp("tools/list", json!({})).json();
        let tools = listing["result"]["tools"].as_array().unwrap();
        assert!(tools.len() > 20);
        for tool in tools {
            check(&tool["inputSchema"]);
            assert!(
                tool["annotations"]["readOnlyHint"].is_boolean()
                    && tool["annotations"]["destructiveHint"].is_boolean()
            );
            assert!(tool["name"] != "remove_binary" || tool["annotations"]["destructiveHint"] == true);
            assert!(portable.is_match(tool["name"].as_str().unwrap()));
        }
    }
}

#[test]
fn the_default_profile_is_small_and_reaches_every_tool() {
    for flags in [&[][..], &["--allow-execute", "--allow-patch", "--model", "ollama/any"]] {
        let home = Home::new();
        let server = home.serve(flags);
        let mut client = server.connect();
        let listing = client.mcp("tools/list", json!({}));
        let tools = listing.json()["result"]["tools"].as_array().unwrap().clone();
        assert!(
            tools.len() <= 30 && listing.body.len() <= if flags.is_empty() { 14_000 } else { 24_000 },
            "{} tools, {} bytes",
            tools.len(),
            listing.body.len()
        );
        let names = column(&tools, "name");
        for name in ["preview_patch", "debug", "start_analysis_session"] {
            assert_eq!(names.contains(&name), !flags.is_empty(), "{names:?}");
        }
        assert!(names.contains(&"function_context") && !names.contains(&"list_classes"), "{names:?}");
        let arguments = json!({ "binary": lua().stripped, "limit": "3" });
        let direct = client.call("list_classes", &arguments).unwrap();
        let through = json!({ "tool": "list_classes", "arguments": arguments.to_string() });
        assert_eq!(client.call("more_tools", &through).unwrap(), direct);
        assert_has(&client.call("more_tools", &json!({ "tool": "list_classes" })).unwrap(), &["\"cursor\""]);
    }
}

#[test]
fn setup_prints_what_each_client_reads() {
    let home = Home::new();
    for (client, key) in [
        ("claude-code", "mcpServers"),
        ("claude-desktop", "mcpServers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
        ("codex", "mcp_servers"),
    ] {
        let printed = home.printed("setup", client, &["--", "--root", "it's \"é\""]);
        let all: Value = if client == "codex" {
            toml::from_str(&printed).unwrap()
        } else {
            serde_json::from_str(&printed).unwrap()
        };
        let entry = &all[key]["reswarm"];
        assert_eq!(
            (&entry["command"], &entry["args"]),
            (&json!(EXECUTABLE), &json!(["serve", "--root", home.path("it's \"é\"")]))
        );
        assert_eq!(entry["env"]["RESWARM_HOME"], json!(home.store()));
    }
    assert_has(&home.printed("setup", "cursor", &["--url", "http://127.0.0.1:1/mcp"]), &["\"url\": \"http"]);
}

#[test]
fn setup_writes_itself_in_and_keeps_all_that_is_there() {
    let home = Home::new();
    let json = "\u{feff}{\r\n  // Mine, é.\r\n  \"servers\": {\r\n    \"other\": { \"url\": \"x\" },\r\n    \"reswarm\": { \"command\": \"old\", \
        \"args\": [\"serve\", \"--root\", \"/samples\"], \"env\": { \"KEY\": \"mine\" } },\r\n  },\r\n}\r\n";
    let toml = "# Mine.\r\nmodel = 'x'\r\n[mcp_servers.other]\r\nurl = 'x'\r\n[mcp_servers.reswarm]\r\n# Slow.\r\ncommand = 'old'\r\ntool_timeout_sec = 9\r\n";
    for (client, file, before, kept) in [
        (
            "vscode",
            ".vscode/mcp.json",
            json,
            &[
                "\u{feff}{",
                "// Mine, é.",
                "\"other\": { \"url\": \"x\" }",
                "\"/samples\"",
                "\"KEY\": \"mine\"",
            ][..],
        ),
        ("codex", "codex/config.toml", toml, &["# Mine.", "url = 'x'", "# Slow.", "tool_timeout_sec = 9"]),
    ] {
        home.write(file, before);
        let write =
            || fixtures::run(home.command().env("CODEX_HOME", "codex").args(["setup", client, "--write"]));
        write();
        let after = home.read(file);
        assert_has(&after, &[kept, &[EXECUTABLE, "RESWARM_HOME"]].concat());
        assert!(!after.contains("old") && !after.replace("\r\n", "").contains('\n'), "{after:?}");
        write();
        assert_eq!(home.read(file), after);
    }

    home.printed("setup", "claude-code", &["--write"]);
    home.printed("setup", "claude-code", &["--write", "--url", "http://127.0.0.1:1/mcp"]);
    let written: Value = serde_json::from_str(&home.read(".mcp.json")).unwrap();
    assert_eq!(
        written,
        json!({ "mcpServers": { "reswarm": { "type": "http", "url": "http://127.0.0.1:1/mcp" } } })
    );
    for damaged in ["{ \"mcpServers\": ", "{ \"mcpServers\": [1] }", "[]"] {
        home.write("own é.json", damaged);
        assert_has(
            &home.complaint("setup", "cursor", &["--write=own é.json"]),
            &["nothing was changed: own é.json"],
        );
        assert_eq!(home.read("own é.json"), damaged);
    }
}

#[test]
fn the_plugin_is_of_this_version_and_has_the_skill() {
    let read = |path: &str| {
        serde_json::from_slice::<Value>(&std::fs::read(fixtures::root().join(path)).unwrap()).unwrap()
    };
    let folder = read(".claude-plugin/marketplace.json")["plugins"][0]["source"].as_str().unwrap().to_owned();
    let plugin = read(&format!("{folder}/.claude-plugin/plugin.json"));
    assert_eq!(plugin["version"], env!("CARGO_PKG_VERSION"));
    assert!(
        fixtures::root().join(folder).join(plugin["skills"][0].as_str().unwrap()).join("SKILL.md").is_file()
    );
}

#[test]
fn setup_has_a_client_of_another_machine_send_the_token() {
    let home = Home::new();
    for (client, setting) in [
        ("claude-code", "Bearer ${RESWARM_TOKEN}"),
        ("cursor", "Bearer ${env:RESWARM_TOKEN}"),
        ("codex", "bearer_token_env_var = \"RESWARM_TOKEN\""),
    ] {
        assert_has(&home.printed("setup", client, &["--url", "https://lab.test/mcp"]), &[setting]);
        assert!(!home.printed("setup", client, &["--url", "http://[::1]:1/mcp"]).contains("TOKEN"));
    }
}

#[test]
fn the_commands_in_the_skill_work() {
    let (home, file) = (Home::new(), crate::support::tour(fixtures::Target::Gcc));
    let skill = home.printed("setup", "skill", &[]);
    let lines = Vec::from_iter(skill.lines().filter(|it| it.starts_with("reswarm ")));
    assert!(lines.len() > 10);
    for line in lines {
        let words = [
            ("PATCHED_FILE", "patched"),
            ("NEW_FILE", "$1"),
            ("FILE", "$1"),
            ("TARGET", &hex(file.address_of("checksum"))),
            ("TEXT", "hello"),
        ];
        let script = words
            .iter()
            .fold(line.replacen("reswarm", "$0", 1), |line, (word, value)| line.replace(word, value));
        let mut shell = Command::new("sh");
        shell.env("RESWARM_HOME", home.store()).current_dir(home.path("")).args(["-c", &script, EXECUTABLE]);
        assert!(!fixtures::run(shell.arg(&file.stripped)).is_empty(), "{line}");
    }
}
