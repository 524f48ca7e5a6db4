//! Search, graphs, data flow and conversion.

use std::process::Command;

use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, column, hex, ledger, lua, tour};

#[test]
fn search_finds_each_kind_of_thing() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.with_symbols);
    open.edit(&[
        ("comment", "greet", None, "says HELLO"),
        ("tag", "greet", None, "output"),
        ("bookmark", "give_up", None, "come back"),
        ("declare", "", None, "struct hello_packet { int length; };"),
    ]);
    let found = |kind: &str, query: &str| open.list("search", json!({ "kind": kind, "query": query }));
    for (kind, query, function) in [
        ("names", "/^seeded/", "seeded_checksum"),
        ("tags", "output", "greet"),
        ("bookmarks", "", "give_up"),
        ("bytes", "be 05 1? ?? 00", "seeded_checksum"),
        ("constants", "5381", "seeded_checksum"),
        ("instructions", "/^idiv/", "calculate"),
        ("code", "snprintf(var", "greet"),
    ] {
        assert_eq!(column(&found(kind, query), "function"), [function], "{kind}");
    }
    let everything = open.list("search", json!({ "query": "hello" }));
    assert_eq!(column(&everything, "kind"), ["strings", "comments", "types"]);
    assert_has(&open.refusal("search", json!({ "kind": "bytes", "query": "48 8g" })).1, &["'g'"]);
}

#[test]
fn a_search_that_runs_out_of_time_or_room_goes_on_where_it_stopped() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    for (kind, limits) in [("code", json!({ "timeout_s": 0.001 })), ("instructions", json!({ "limit": 3 }))] {
        let (mut items, mut calls, mut arguments) = (Vec::new(), 0, limits);
        (arguments["kind"], arguments["query"]) = (json!(kind), json!("ret"));
        while calls == 0 || !arguments["cursor"].is_null() {
            let page = open.call("search", arguments.clone());
            items.extend(page["items"].as_array().unwrap().clone());
            (arguments["cursor"], calls) = (page["next_cursor"].clone(), calls + 1);
        }
        assert!(calls > 1 && items.len() > 8);
        assert_eq!(items, open.list("search", json!({ "kind": kind, "query": "ret" })));
    }
}

#[test]
fn the_constants_of_checksums_are_found_on_any_processor() {
    for target in [Target::Gcc, Target::Cross("mips-linux-gnu"), Target::Cross("aarch64-linux-gnu")] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Zlib, target, "-O2"));
        let found = home.open(&fixture.stripped).list("search", json!({ "kind": "crypto" }));
        assert_has(&column(&found, "text").join("\n"), &["CRC-32 table", "CRC-32 polynomial", "Adler-32"]);
    }
    assert_eq!(
        Home::new().open(lua().stripped).list("search", json!({ "kind": "crypto" })),
        Vec::<Value>::new()
    );
}

#[test]
fn graphs_show_calls_paths_and_flow() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.with_symbols);
    let names =
        |arguments| column(open.call("graph", arguments)["nodes"].as_array().unwrap(), "name").join(" ");
    assert_eq!(names(json!({ "target": "main", "to": "checksum" })), "main seeded_checksum checksum");
    assert_eq!(
        names(json!({ "target": "give_up", "kind": "callers", "depth": 1 })),
        "give_up main calculate"
    );
    assert_has(&open.refusal("graph", json!({ "target": "checksum", "to": "main" })).1, &["no call path"]);

    let flow = |format| open.call("graph", json!({ "target": "main", "kind": "flow", "format": format }));
    let edges = flow("json")["edges"].as_array().unwrap().len();
    let blocks = flow("json")["nodes"].as_array().unwrap().clone();
    let instructions: usize = blocks.iter().map(|it| it["instructions"].as_array().unwrap().len()).sum();
    assert_eq!(instructions, open.list("disassemble", json!({ "target": "main" })).len());
    assert_eq!(flow("dot")["text"].as_str().unwrap().matches(" -> ").count(), edges);
    assert_eq!(flow("mermaid")["text"].as_str().unwrap().matches("-->").count(), edges);

    let pcode = open.list("disassemble", json!({ "target": "checksum", "pcode": true }));
    assert_has(&column(&pcode, "text").join("\n"), &["LOAD", "INT_MULT", "CBRANCH", "RETURN"]);
}

#[test]
fn a_value_is_traced_across_calls_in_both_directions() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.with_symbols);
    let trace = |arguments| open.call("trace", arguments)["items"].to_string();
    let call = open.list("xrefs", json!({ "target": "fprintf" }))[0]["from"].clone();
    assert_has(&trace(json!({ "target": call, "argument": 3 })), &["division by zero", "usage: tour NAME"]);
    assert_has(&trace(json!({ "target": "checksum", "variable": "a2" })), &["0x1505"]);
    let forward = trace(json!({ "target": "main", "variable": "argc", "direction": "forward" }));
    assert_has(&forward, &["argument 2 of qsort", "\"calculate\"", "of snprintf"]);
}

#[test]
fn a_proposed_struct_has_the_real_offsets_and_can_be_declared() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let (open, deposit) = (home.open(&fixture.stripped), hex(fixture.address_of("deposit")));
    let proposed =
        open.call("propose_struct", json!({ "target": deposit, "variable": "a1", "name": "guess" }));
    let declaration = proposed["declaration"].as_str().unwrap();
    let checks = "_Static_assert(offsetof(struct guess, field_20) == 32 && offsetof(struct guess, field_30) == 48, \"\");";
    let source =
        home.write("guess.c", format!("#include <stddef.h>\n#include <stdint.h>\n{declaration}\n{checks}"));
    fixtures::run(Command::new("gcc").arg("-fsyntax-only").arg(source));
    open.edit(&[("declare", "", None, declaration), ("retype", &deposit, Some("a1"), "guess *")]);
    assert_has(&open.code(&deposit), &["a1->field_20", "a1->field_30"]);

    let context = open.call("function_context", json!({ "target": deposit }));
    assert_eq!(column(context["callers"].as_array().unwrap(), "function"), ["main"]);
    assert_eq!(context["globals"].as_array().unwrap().len(), 2);
    assert_has(&context["types"].to_string(), &["field_30"]);
}

#[test]
fn numbers_and_addresses_convert() {
    let (home, fixture) = (Home::new(), tour(Target::Mingw));
    let number = home.call_raw("convert", br#"{"value": "0x3f800000"}"#).unwrap();
    assert_eq!((&number["decimal"], &number["float"]), (&json!("1065353216"), &json!("1.0")));
    let (open, main) = (home.open(&fixture.with_symbols), fixture.address_of("main"));
    let running = hex(main - 0x1_4000_0000 + 0x7ff6_0000_0004);
    let place = open.call("convert", json!({ "value": running, "runtime_base": "0x7ff600000000" }));
    assert_eq!((&place["address"], &place["name"]), (&json!(hex(main + 4)), &json!("main+0x4")));
    let offset = format!("file:{}", place["file_offset"].as_str().unwrap());
    assert_eq!(open.call("convert", json!({ "value": offset }))["address"], place["address"]);
}
