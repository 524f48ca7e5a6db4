//! The tools that are made for a screen: data and hex in rows, downloads, and looking after the store from afar.

use std::fs;
use std::process::Command;

use fixtures::model::{Format, ScriptedModel};
use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, hex, ledger, number, tour};
use crate::triage::UNIX;
use crate::triage_agents::reader;

const ITEM: &str = "struct item { const char *title; int price; int stock; void (*announce)(void); };";

#[test]
fn an_object_is_listed_by_its_type_from_any_place_in_it() {
    for target in [Target::Gcc, Target::Cross("mips-linux-gnu")] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("shop.c"), target, "-O1"));
        let open = home.open(&fixture.stripped);
        let symbols = fixtures::run(Command::new("llvm-nm-19").arg(&fixture.with_symbols));
        let digits = symbols.lines().find_map(|it| it.strip_suffix(" d items")).unwrap();
        let items = u64::from_str_radix(digits, 16).unwrap();
        open.call("annotate", json!({ "declare": ITEM, "edits": [{ "action": "retype", "target": hex(items), "value": "struct item[3]" }] }));
        let data = open.call("data_listing", json!({ "target": hex(items + 21) }));
        assert_eq!(number(&data["address"]), items);
        let rows = data["items"].as_array().unwrap();
        assert_eq!(column(rows, "path")[3..6], ["[0].announce", "[1].title", "[1].price"]);
        assert_eq!(
            column(rows, "value")[4..],
            ["\"saucer\"", "250", "7", "NULL", "\"teapot\"", "900", "0", "NULL"]
        );
        assert_eq!(number(&rows[3]["points_to"]), fixture.address_of("shout"));
        assert_eq!(rows[6]["member"], "item.stock");
        let end = items + data["size"].as_u64().unwrap();
        assert!(data["after"].as_array().unwrap().iter().all(|it| number(&it["address"]) >= end));
    }
}

#[test]
fn the_rows_in_hex_are_the_file() {
    // Nothing in it is relocated.
    let home = Home::new();
    let file = home.compile(
        "plain",
        "char text[] = \"in the data\"; void _start(void) {}",
        &["-nostdlib", "-static"],
    );
    let rows = home.open(&file).list("hex_listing", json!({ "limit": 10_000 }));
    let expected = String::from_iter(fs::read(&file).unwrap().iter().map(|it| format!("{it:02x}")));
    assert_eq!(column(&rows, "hex").concat(), expected);
    let named = rows.iter().find(|it| it["names"][0]["name"] == "text").unwrap();
    assert_eq!(named["names"][0]["address"], named["addresses"][0]);
    assert_eq!(rows.last().unwrap()["addresses"][0], Value::Null);
    assert_eq!(home.open(&file).list("hex_listing", json!({ "cursor": "@99999999999" })), [Value::Null; 0]);
}

#[test]
fn only_the_owner_removes_edits_and_only_within_the_roots() {
    let home = Home::new();
    let inside = home.write("root/ledger", fs::read(ledger(Target::Gcc).stripped).unwrap());
    let outside = tour(Target::Gcc).stripped;
    let outer_id = home.open(&outside).call("open_binary", json!({}))["id"].take();
    home.open(&inside).rename("main", "begin");
    let server = home.serve(&["--root", "root"]);
    let remove = |arguments| server.connect().tool("remove_binary", &arguments).status;
    assert_eq!(remove(json!({ "binary": outside })), 403);
    assert_eq!(remove(json!({ "binary": outer_id })), 404);
    assert_eq!(remove(json!({ "binary": inside })), 409);
    assert_eq!(remove(json!({ "binary": inside, "force": true })), 403);
    assert_eq!(home.call_raw("list_binaries", b"{}").unwrap()["total"], 2);
}

#[test]
fn a_header_that_is_sent_includes_no_file_of_the_servers() {
    let home = Home::new();
    let secret = home.write("secret.h", "struct hidden { int word; };");
    let encoded = fixtures::run(Command::new("base64").arg("-w0").arg(
        home.write("sent", format!("#include {secret:?}\n#include \"secret.h\"\nstruct own {{ int a; }};")),
    ));
    let merged = home
        .open(ledger(Target::Gcc).stripped)
        .call("import", json!({ "path": "sent.h", "base64": encoded }));
    assert_eq!(column(merged["edits"].as_array().unwrap(), "subject"), ["own"]);
    assert_lacks(&merged.to_string(), &["hidden"]);
}

#[test]
fn a_models_report_is_kept_and_backed_up_until_its_file_is_removed() {
    let (home, file, model) = (Home::new(), UNIX.plain(), ScriptedModel::start(Format::Anthropic, reader));
    let kept = || home.open(&file).call("kept_report", json!({}))["report"].take();
    home.printed("analyze", &file, &[]);
    assert_eq!(kept(), Value::Null);
    home.printed("analyze", &file, &model.flags());
    home.printed("analyze", &file, &[]);
    assert_has(&kept().to_string(), &["Checks for a file of its own"]);
    home.printed("backup", "copy", &[]);
    assert!(home.files("copy/files").keys().any(|it| it.ends_with("report.json")));
    let (_, message) = home.open(&file).refusal("remove_binary", json!({}));
    assert_has(&message, &["a report that a model added to"]);
    home.printed("remove", &file, &["--force"]);
    assert_eq!(kept(), Value::Null);
}

#[test]
fn a_wrong_number_is_refused_in_plain_words() {
    let home = Home::new();
    let (_, message) = home.open(ledger(Target::Gcc).stripped).refusal("hex_listing", json!({ "limit": -1 }));
    assert_has(&message, &["a whole number that is not negative"]);
}
