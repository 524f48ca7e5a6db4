//! The server over HTTP: who gets in, what they may touch, and how it bears up.

use std::os::unix::fs::symlink;
use std::time::Duration;

use fixtures::served::{Served, message};
use fixtures::{Target, soak};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, batch, text, tour};

fn wait_until(mut holds: impl FnMut() -> bool) {
    // The bound only keeps a failure from hanging.
    assert!((0..3000).any(|_| holds() || {
        std::thread::sleep(Duration::from_millis(20));
        false
    }));
}

fn load(server: &Served) -> (Value, Value) {
    let mut health = server.connect().request("GET", "/health", "").json();
    (health["open_programs"].take(), health["workers"].take())
}

#[test]
fn rest_has_the_same_tools_and_describes_them() {
    let (home, file) = (Home::new(), tour(Target::Gcc).stripped);
    let server = home.serve(&["--max-body-mb", "1"]);
    let mut client = server.connect();
    let code = client.tool("decompile", &json!({ "binary": file, "target": "main" }));
    assert_eq!(
        (code.status, code.json()),
        (200, home.open(&file).call("decompile", json!({ "target": "main" })))
    );
    for (method, path, body, status, cause) in [
        (
            "POST",
            "/api/v1/tools/decompile",
            json!({ "binary": file, "target": "mian" }).to_string(),
            404,
            "closest: `main`",
        ),
        ("POST", "/api/v1/tools/decompile", "{".into(), 400, "not a JSON object"),
        ("POST", "/api/v1/tools/debug", "{}".into(), 403, "--allow-execute"),
        ("POST", "/api/v1/tools/preview_patch", "{}".into(), 403, "--allow-patch"),
        ("GET", "/api/v1/tools/undo", String::new(), 405, "POST"),
        ("POST", "/mcp", " ".repeat((1 << 20) + 1), 413, "larger than 1 MB"),
    ] {
        let response = server.connect().request(method, path, &body);
        assert_eq!(response.status, status, "{path}");
        assert_has(&response.json()["error"].to_string(), &[cause]);
    }
    let document = home.write("openapi.json", client.request("GET", "/api/v1/openapi.json", "").body);
    assert_has(
        &fixtures::run(
            std::process::Command::new(fixtures::python_tool("openapi-spec-validator")).arg(&document),
        ),
        &["OK"],
    );
    assert_has(&std::fs::read_to_string(document).unwrap(), &["/api/v1/tools/list_classes"]);
}

#[test]
fn patching_is_allowed_by_a_variable_as_execution_is() {
    let home = Home::new();
    let variables = [("RESWARM_ALLOW_PATCH", "1"), ("RESWARM_ALLOW_EXECUTE", "1")];
    let server = Served::start(home.command().envs(variables).args(["serve", "--port", "0"]));
    assert_has(&server.connect().mcp("tools/list", json!({})).body, &["\"preview_patch\"", "\"debug\""]);
}

#[test]
fn a_foreign_origin_a_foreign_host_and_a_missing_token_are_refused() {
    let (home, file) = (Home::new(), tour(Target::Gcc).stripped);
    for profile in ["default", "ida-headless", "ghidra-mcp"] {
        let flags = [
            "--profile",
            profile,
            "--token",
            "alice:s3cret",
            "--allow-host",
            "lab.test",
            "--allow-origin",
            "https://lab.test",
        ];
        let server = home.serve(&flags);
        for (name, value, status) in [
            ("Origin", "http://evil.test", 403),
            ("Origin", "null", 403),
            ("Origin", "http://127.0.0.1:1", 403),
            ("Sec-Fetch-Site", "cross-site", 403),
            ("Host", "evil.test", 403),
            ("Host", "localhost.evil.test:80", 403),
            ("Host", "192.0.2.1", 403),
            ("Authorization", "", 401),
            ("Authorization", "Bearer s3cre", 401),
            ("Origin", &server.url(""), 200),
            ("Origin", "https://lab.test", 200),
            ("Host", "lab.test:1", 200),
        ] {
            let client = || server.connect().with("Authorization", "Bearer s3cret").with(name, value);
            assert_eq!(client().mcp("ping", json!({})).status, status, "{name}: {value}");
            for path in ["/sse", "/api/v1/tools", "/list_functions"].into_iter().filter(|_| status != 200) {
                assert_eq!(client().request("GET", path, "").status, status, "{path} {name}: {value}");
            }
        }
        assert_eq!(server.connect().request("GET", "/health", "").status, 200);
    }
    home.configure("[server]\ntokens = ['alice:s3cret']");
    let mut edit = batch(&[("comment", "main", None, "Hers")]);
    edit["binary"] = json!(file);
    home.serve(&[]).connect().with("Authorization", "bearer s3cret").call("annotate", &edit).unwrap();
    assert_eq!(home.open(&file).list("history", json!({}))[0]["author"], "token:alice");
}

#[test]
fn an_address_that_others_can_reach_is_never_bound_without_a_token() {
    let refused = Home::new().run("serve", "--http=0.0.0.0:0", &[]);
    assert_eq!(refused.status.code(), Some(1));
    assert_has(text(&refused.stderr), &["needs a token", "RESWARM_TOKEN"]);
}

#[test]
fn a_path_outside_the_root_is_refused() {
    let (home, bytes) = (Home::new(), std::fs::read(tour(Target::Gcc).stripped).unwrap());
    let (inside, _) = (home.write("rö ot/tour", &bytes), home.write("rö ot-2/tour", &bytes));
    home.write("rö ot/script.json", r#"{"ScriptMethod": []}"#);
    let header = home.write("rö ot-2/secret.h", "struct secret { int a; };");
    for (link, target) in [
        ("link", "../rö ot-2/tour"),
        ("folder", "../rö ot-2"),
        ("dangling", "../rö ot-2/new"),
        ("il2cpp.h", "../rö ot-2/secret.h"),
    ] {
        symlink(target, home.path("rö ot").join(link)).unwrap();
    }
    let server = home.serve(&["--root", "rö ot"]);
    let call = |tool: &str, mut arguments: Value| {
        arguments.as_object_mut().unwrap().entry("binary").or_insert(json!(inside));
        server.connect().tool(tool, &arguments)
    };
    for (tool, arguments) in [
        ("open_binary", json!({ "binary": "rö ot-2/tour" })),
        ("open_binary", json!({ "binary": "rö ot-2/missing" })),
        ("identify", json!({ "binary": "rö ot/link" })),
        ("triage", json!({ "binary": "rö ot/../rö ot-2/tour" })),
        ("open_binary", json!({ "debug_file": "rö ot/folder/tour" })),
        ("open_binary", json!({ "root": "rö ot-2" })),
        ("open_binary", json!({ "signatures": "rö ot/folder" })),
        ("match_functions", json!({ "other": "rö ot/link" })),
        ("import", json!({ "path": header })),
        ("import", json!({ "path": "rö ot/script.json" })),
        ("export", json!({ "format": "json", "path": "rö ot/folder/new" })),
        ("export", json!({ "format": "json", "path": "rö ot/absent/../../rö ot-2/new" })),
        ("extract", json!({ "part": "range:0x0+0x100", "to": "rö ot/dangling" })),
    ] {
        let response = call(tool, arguments.clone());
        assert!(
            response.status == 403 && response.body.contains("outside the server's root"),
            "{arguments}: {}",
            response.body
        );
    }
    assert!(!home.path("rö ot-2/new").exists());
    assert_eq!(call("export", json!({ "format": "json", "path": "rö ot/new/notes.json" })).status, 200);
}

#[test]
fn programs_are_capped_and_freed_and_their_ids_stay_good() {
    let home = Home::new();
    let capped = home.serve(&["--max-open", "1"]);
    let ids = [Target::Gcc, Target::Mingw].map(|it| {
        capped.connect().tool("open_binary", &json!({ "binary": tour(it).stripped })).json()["id"].take()
    });
    assert_eq!(load(&capped), (json!(1), json!(1)));
    drop(capped);

    let server = home.serve(&["--idle-timeout", "200ms"]);
    let mut edit = batch(&[("prototype", "main", None, "int f(int kept)")]);
    edit["binary"] = ids[0].clone();
    server.connect().call("annotate", &edit).unwrap();
    wait_until(|| server.workers().is_empty() && load(&server) == (json!(0), json!(0)));
    assert_has(
        &server.connect().call("decompile", &json!({ "binary": ids[0], "target": "main" })).unwrap(),
        &["kept"],
    );
}

#[test]
fn slow_calls_hold_up_no_other_and_end_when_they_are_cancelled() {
    const SLOW: usize = 8;
    let (home, file) = (Home::new(), tour(Target::Gcc).stripped);
    let server = home.serve(&["--jobs", "1"]);
    let memory = json!([{ "address": "0x10000000", "values": ["hex:ebfe"] }]);
    let arguments =
        json!({ "binary": file, "target": "0x10000000", "memory": memory, "max_steps": 1_u64 << 50 });
    let session = |number: usize| server.connect().with("Mcp-Session-Id", &format!("unheard-of-{number}"));
    let start = |number| {
        let mut client = session(number);
        client.send(
            "POST",
            "/mcp",
            &message("tools/call", json!({ "name": "emulate", "arguments": arguments })),
        );
        client
    };
    let mut waiting = Vec::from_iter((0..SLOW).map(start));
    wait_until(|| server.workers().len() >= SLOW);
    assert_eq!(server.connect().mcp("ping", json!({})).status, 200);
    assert_has(
        &server.connect().call("decompile", &json!({ "binary": file, "target": "main" })).unwrap(),
        &["qsort("],
    );

    let cancellation =
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(session(0).request("POST", "/mcp", &cancellation.to_string()).status, 202);
    assert_has(&waiting[0].receive().body, &["the call was cancelled"]);
    wait_until(|| server.workers().len() == SLOW);
    // Hanging up cancels too.
    drop(waiting);
    wait_until(|| server.workers().len() == 1);
}

#[test]
fn many_clients_lose_nothing_while_workers_are_killed() {
    let home = Home::new();
    let outcome = soak::run(&home.path(""), || home.serve(&["--max-open", "16"]), &|calls| calls < 25);
    assert_eq!((outcome.lost, outcome.tally.wrong), (0, Vec::new()));
    assert!(outcome.edits > 50 && outcome.kills > 0, "{} edits, {} kills", outcome.edits, outcome.kills);
}
