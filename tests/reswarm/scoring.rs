//! Documentation scores, naming conventions and the read-only mode.

use fixtures::Target;
use serde_json::{Value, json};

use crate::support::{ACCOUNT, Home, assert_has, column, hex, ledger, text, tour};

#[test]
fn following_the_next_steps_reaches_a_full_score() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let (open, deposit) = (home.open(&fixture.stripped), hex(fixture.address_of("deposit")));
    let score = |target: &str| open.call("score", json!({ "target": target }));
    let (first, program) = (score(&deposit), open.call("score", json!({}))["score"].as_u64());
    let shortfalls = first["shortfalls"].as_array().unwrap();
    assert_eq!(
        column(shortfalls, "category"),
        ["name", "comment", "prototype", "parameter_names", "global_names", "raw_offsets"]
    );
    let globals: Vec<String> = serde_json::from_value(shortfalls[4]["subjects"].clone()).unwrap();
    assert_eq!(score(&globals[0])["score"], 5);
    open.edit(&[
        ("declare", "", None, ACCOUNT),
        ("rename", &deposit, None, "deposit"),
        ("comment", &deposit, None, "Adds to a balance."),
        ("prototype", &deposit, None, "int f(account *to, int amount)"),
        ("rename", &globals[0], None, "deposits"),
        ("retype", &globals[0], None, "int"),
        ("comment", &globals[0], None, "How many there were."),
        ("rename", &globals[1], None, "refusals"),
    ]);
    for target in ["deposit", "deposits", "printf", "_start"] {
        assert_eq!(score(target)["score"], 100, "{}", score(target));
    }
    assert!(open.call("score", json!({}))["score"].as_u64() > program);
}

const CONVENTIONS: &str = r#"
[[rule]]
applies_to = ["function"]
tier = "fix"
case = "pascal"

[[rule]]
applies_to = ["parameter", "variable"]
when_type = '\*$'
tier = "warn"
prefix = "p"
case = "pascal"

[[rule]]
applies_to = ["function"]
tier = "reject"
forbid = "^(Handle|Process)"
message = "say what it does"
"#;

#[test]
fn conventions_fix_warn_and_reject_only_when_asked_for() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let (file, greet) = (&fixture.stripped, hex(fixture.address_of("greet")));
    home.write("our style.toml", format!("\u{feff}{}", CONVENTIONS.replace('\n', "\r\n")));
    let rename = |rest: &[&str]| {
        let output = home.run("rename", file, &[rest, &["--conventions", "our style.toml"]].concat());
        (output.status.success(), format!("{}{}", text(&output.stdout), text(&output.stderr)))
    };
    assert_has(&home.printed("rename", file, &[&greet, "handle_it"]), &["-> handle_it"]);
    assert_has(
        &home.printed("score", file, &[&greet, "--conventions", "our style.toml"]),
        &["should be `HandleIt`"],
    );
    assert_has(&rename(&[&greet, "print_greeting"]).1, &["-> PrintGreeting"]);
    assert_has(&rename(&[&greet, "name", "--variable", "a1"]).1, &["-> name", "should be `pName`"]);
    assert_has(&rename(&["puts", "put_line"]).1, &["-> put_line"]);
    let (is_taken, why) = rename(&[&greet, "process_name"]);
    assert!(!is_taken && why.contains("say what it does"), "{why}");

    home.write("our style.toml", CONVENTIONS.replace("\"warn\"", "\"nag\""));
    assert_has(&rename(&[&greet, "other"]).1, &["line 10", "`warn`"]);
}

#[test]
fn the_read_only_mode_refuses_every_change() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let (file, open) = (&fixture.stripped, home.open(&fixture.stripped));
    open.rename("main", "start");
    let header = home.write("a.h", "struct a { int b; };");
    for command in [
        &["rename", "start", "other"][..],
        &["undo"],
        &["import", header.to_str().unwrap()],
        &["export", "json", "notes.json"],
        &["diff", fixture.with_symbols.to_str().unwrap(), "--apply"],
    ] {
        let output = home.run(command[0], file, &[&command[1..], &["--read-only", "--json"]].concat());
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"]["code"], "not_allowed");
    }
    assert_has(&home.printed("decompile", file, &["start", "--read-only"]), &["start("]);
    assert!(open.list("history", json!({})).len() == 1 && !home.path("notes.json").exists());
}
