//! Following, stopping and ruling on runs through the tools, and the stream that tells of them.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fixtures::Target;
use fixtures::fleet::until;
use fixtures::model::{Format, ScriptedModel};
use serde_json::{Value, json};

use crate::scripted::documenter;
use crate::support::{Home, assert_has, column, hex, ledger};

#[test]
fn a_run_of_another_process_is_followed_stopped_and_resumed_within_the_servers_cap() {
    let (home, file, is_open) = (Home::new(), ledger(Target::Gcc).stripped, Arc::<AtomicBool>::default());
    let gate = is_open.clone();
    let model = ScriptedModel::start(Format::Chat, move |asked| {
        until(|| gate.load(SeqCst));
        documenter(asked)
    });
    let served = home.serve(&[&model.flags()[..], &["--max-turns", "500"]].concat());
    let (mut events, mut connection) = (served.connect(), served.connect());
    events.send("GET", "/api/v1/events", "");
    let mut hear = |kind: &str| while !events.line().contains(&format!(r#""event":"{kind}""#)) {};
    let mut call = |tool: &str, mut arguments: Value| {
        arguments["binary"] = json!(file);
        connection.tool(tool, &arguments).json()
    };
    hear("ready");

    let mut command = home.swarm_command("document", &file, &model, &["--agents", "1"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    hear("run");
    until(|| !model.asked().is_empty());
    let status = call("run_status", json!({}));
    assert_eq!([&status["state"], &status["agents"][0]["state"]], ["running"; 2]);
    assert_eq!(call("resume_run", json!({}))["error"]["code"], "conflict");
    assert_has(&home.printed("stop", &file, &[]), &["stops after the turns"]);
    assert_eq!(call("run_status", json!({}))["state"], "stopping");
    // The run looks for the request five times a second.
    std::thread::sleep(std::time::Duration::from_secs(2));
    is_open.store(true, SeqCst);
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(call("run_status", json!({}))["stopped_by"]["code"], "interrupted");

    call("resume_run", json!({ "max_turns": 9000 }));
    hear("change");
    until(|| call("run_status", json!({}))["state"] == "finished");
    let status = call("run_status", json!({}));
    assert_eq!((&status["done"], &status["caps"]["turns"]), (&status["total"], &json!(500)));
    assert_eq!(status["usage"]["turns"], model.bill().turns);
    let agent = &status["agents"][1];
    assert_eq!(call("transcript", json!({ "agent": agent["name"] }))["total"], agent["steps"]);
    assert_has(&home.printed("status", &file, &[]), &["finished", "function-0x"]);
}

#[test]
fn a_listing_is_the_decompilation_and_the_disassembly_joined() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let (open, target) = (home.open(&fixture.stripped), json!({ "target": "main" }));
    let call = open.list("xrefs", json!({ "target": hex(fixture.address_of("deposit")) }))[0].clone();
    open.edit(&[("comment", call["from"].as_str().unwrap(), None, "Pays in.\nTwice.")]);
    let listing = open.call("code_listing", target.clone());
    let lines = Vec::from_iter(
        listing["lines"].as_array().unwrap().iter().map(|it| column(it.as_array().unwrap(), "text").concat()),
    );
    assert_eq!(lines.join("\n") + "\n", open.code("main"));
    let instructions = listing["instructions"].as_array().unwrap();
    assert_eq!(column(instructions, "text"), column(&open.list("disassemble", target), "text"));
    let line = instructions.iter().find(|it| it["address"] == call["from"]).unwrap()["line"].as_u64().unwrap()
        as usize;
    assert!(
        listing["lines"][line].as_array().unwrap().iter().any(|it| it["address"] == call["to"]),
        "{}",
        lines[line]
    );

    assert_has(&fixtures::run(home.command().arg("binaries")), &["x86_64", " ledger\n"]);
    assert_eq!(
        home.printed("activity", &fixture.stripped, &["--target", "main"]),
        home.printed("activity", &fixture.stripped, &["--function", "main"])
    );
    let all = open.list("list_functions", json!({}));
    let page = open.call("list_functions", json!({ "cursor": "@3", "limit": 2 }));
    assert_eq!((&page["items"], &page["total"]), (&json!(all[3..5]), &json!(all.len())));
}

#[test]
fn the_page_needs_no_token_but_all_that_it_asks_for_does() {
    let home = Home::new();
    let served = home.serve(&["--token", "secret"]);
    let page = served.connect().request("GET", "/", "");
    assert_has(
        page.header("content-security-policy").unwrap(),
        &["default-src 'none'", "trusted-types 'none'"],
    );
    assert_eq!(served.connect().request("GET", "/api/v1/events", "").status, 401);
    assert_eq!(served.connect().tool("list_binaries", &json!({})).status, 401);
    assert_eq!(served.connect().request("GET", "/ui/../Cargo.toml", "").status, 401);
    for (name, value) in
        [("Origin", "http://other.example"), ("Sec-Fetch-Site", "cross-site"), ("Host", "other.example")]
    {
        assert_eq!(served.connect().with(name, value).request("GET", "/", "").status, 403, "{name}");
    }
}
