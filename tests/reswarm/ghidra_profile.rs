//! Every endpoint of `--profile ghidra-mcp`, by the calls in `tests/ghidra_mcp_calls.txt`.

use std::collections::{BTreeMap, BTreeSet};

use fixtures::served::Served;
use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, ledger, number, text, tour};

const PROFILE: [&str; 2] = ["--profile", "ghidra-mcp"];

/// Each endpoint's description, by its path.
fn schema(server: &Served) -> BTreeMap<String, Value> {
    let all = server.connect().request("GET", "/mcp/schema", "").json()["tools"].take();
    all.as_array().unwrap().iter().map(|it| (it["path"].as_str().unwrap().to_owned(), it.clone())).collect()
}

/// What the calls write as `$name`.
fn places(home: &Home) -> Vec<(String, String)> {
    let (tour, ledger) = (tour(Target::Gcc), ledger(Target::Gcc));
    let files = [
        ("tour", tour.stripped.clone()),
        ("newer", crate::support::tour(Target::Clang).stripped),
        ("ledger", ledger.stripped),
        ("shapes", fixtures::build(Subject::Own("shapes.cc"), Target::Gcc, "-O1").with_symbols),
        ("implant", crate::triage::WINDOWS.plain()),
        ("zlib", fixtures::build(Subject::Zlib, Target::Gcc, "-O2").stripped),
    ];
    for (name, file) in files {
        std::fs::copy(file, home.path(name)).unwrap();
    }
    let open = home.open(home.path("tour"));
    let last = |tool, arguments, field: &str| number(&open.list(tool, arguments).pop().unwrap()[field]);
    let at = |name| format!("{:#x}", tour.address_of(name));
    let others = [
        ("hello", last("list_strings", json!({ "filter": "hello" }), "address")),
        ("slot", last("list_imports", json!({ "filter": "qsort" }), "address")),
        ("call", last("xrefs", json!({ "target": at("greet") }), "from")),
        (
            "counter",
            last("xrefs", json!({ "target": at("calculate"), "direction": "from", "filter": "data_" }), "to"),
        ),
    ];
    let functions = ["main", "greet", "checksum", "calculate", "give_up", "by_length"]
        .map(|it| (it, tour.address_of(it)));
    functions
        .into_iter()
        .chain(others)
        .map(|(name, address)| (format!("${name}"), format!("{address:08x}")))
        .collect()
}

#[test]
fn every_endpoint_works_or_names_an_alternative() {
    let home = Home::new();
    let mut command = home.command();
    command
        .env("PATH", std::env::var_os("PATH").unwrap())
        .args(["serve", "--port", "0", "--allow-execute"])
        .args(PROFILE);
    let (places, server) = (places(&home), Served::start(&mut command));
    let (schema, mut client, mut worked, mut faults) =
        (schema(&server), server.connect(), BTreeSet::new(), Vec::new());
    for line in include_str!("../ghidra_mcp_calls.txt").lines().filter(|it| it.starts_with('/')) {
        let line = places.iter().fold(line.to_owned(), |line, (name, address)| line.replace(name, address));
        let (request, expected) = line.split_once(" => ").unwrap();
        let (target, body) = request.split_once(' ').unwrap_or((request, ""));
        let path = target.split('?').next().unwrap();
        let result = client.request(schema[path]["method"].as_str().unwrap(), target, body).json();
        let (shown, is_error) = (result.to_string(), result.get("error").is_some());
        let holds =
            |part: &str| part.strip_prefix('!').map_or(shown.contains(part), |it| !shown.contains(it));
        if !expected.split(" & ").all(holds) || is_error != expected.starts_with("\"error\"") {
            faults.push(format!("{line}\n  {shown:.700}"));
        }
        worked.extend((!is_error).then(|| path.to_owned()));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(worked.len() >= 150 && schema.len() == 252, "{} of {}", worked.len(), schema.len());
    for (path, endpoint) in schema.iter().filter(|it| !worked.contains(it.0)) {
        let refusal = client.request(endpoint["method"].as_str().unwrap(), path, "").json();
        assert!(
            refusal["code"] == "not_supported" && refusal["hint"].is_string(),
            "{path} has no test: {refusal}"
        );
    }
}

#[test]
fn it_has_the_same_endpoints_over_mcp_and_no_shared_current_program() {
    let (home, files) = (Home::new(), [tour(Target::Gcc).stripped, tour(Target::Mingw).stripped]);
    let [elf, pe] = [("elf", &files[0]), ("pe", &files[1])]
        .map(|(name, file)| home.write(name, std::fs::read(file).unwrap()));
    let mut command = home.command();
    command
        .env("GHIDRA_MCP_PORT", "0")
        .env("RESWARM_TOKEN", "ann:a,bob:b")
        .args(["serve", "--http"])
        .args(PROFILE);
    let server = Served::start(command.arg("--open").arg(elf).arg("--open").arg(pe));
    let [mut ann, mut bob] = ["Bearer a", "Bearer b"].map(|it| server.connect().with("Authorization", it));
    ann.call("switch_program", &json!({ "program": "pe" })).unwrap();
    assert_has(&ann.call("get_metadata", &json!({})).unwrap(), &["\"executable_format\": \"PE\""]);
    assert_has(&bob.call("get_metadata", &json!({})).unwrap_err(), &["several programs are open: elf, pe"]);
    assert_has(
        &bob.call("tool_goto_address", &json!({})).unwrap_err(),
        &["not supported here", "decompile_function"],
    );
    assert_eq!(bob.request("GET", "/rename_function?program=elf&old_name=main&new_name=x", "").status, 405);
    assert_eq!(
        bob.request("POST", "/rename_function?program=elf", "old_name=main&new_name=begin").json()["status"],
        "success"
    );
    assert_eq!(home.open(&files[0]).list("history", json!({}))[0]["author"], "token:bob");
    assert_has(&bob.call("debugger_launch", &json!({})).unwrap_err(), &["--allow-execute"]);
}

#[test]
fn the_table_of_endpoints_is_current() {
    let written = std::fs::read(fixtures::root().join("docs/ghidra-mcp.md")).unwrap();
    assert!(
        Home::new().printed("tools", "--profile=ghidra-mcp", &[]) == text(&written),
        "run `cargo run -- tools --profile ghidra-mcp > docs/ghidra-mcp.md`"
    );
}

#[test]
fn adding_a_field_loses_no_bit_field_and_no_signature() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let open = home.open(&file);
    open.edit(&[("declare", "", None, "struct s { unsigned a:1; unsigned b:3; int (*cb)(int, char *); };")]);
    let server = home.serve(&[&PROFILE[..], &["--open", file.to_str().unwrap()]].concat());
    let field = json!({ "struct_name": "s", "field_name": "n", "field_type": "int" });
    server.connect().request("POST", "/add_struct_field", &field.to_string());
    let history = open.list("history", json!({}));
    assert_has(history[0]["edits"][0]["new"].as_str().unwrap(), &["b : 3", "(*cb)(int"]);
}
