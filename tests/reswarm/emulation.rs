//! What `emulate` and `resolve_hashes` do around the instructions: stops, imports, and the Windows loader.

use std::process::Command;

use fixtures::{Fixture, Subject, Target, run};
use serde_json::{Value, json};

use crate::support::{Home, Open, assert_has, column, hex, number};

const PROGRAM: &str = r#"#include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    struct node { struct node *next; long value; };
    int counter, triple(int);
    long sum(struct node *it) { long all = 0; for (; it; it = it->next) all += it->value; return all; }
    int count(int by) { return counter += by; }
    int twice(int by) { return 2 * count(by); }
    int divide(int a, int b) { return a / b; }
    void spin(void) { for (;;) {} }
    void leave(void) { exit(3); }
    void hoard(void) { for (char *it; (it = malloc(1 << 20));) memset(it, 1, 1 << 20); abort(); }
    void kernel(void) { __asm__("mov $39, %eax; syscall"); }
    void encrypt_block(void) { __asm__("aesenc %xmm1, %xmm0"); }
    int features(void) { __builtin_cpu_init(); return !!__builtin_cpu_supports("sse2") + 2 * !!__builtin_cpu_supports("avx"); }
    int owner(void) { return getuid() + 1; }
    int linked(int x) { return triple(x) + 1; }
    char *greet(char *out, char *name) { sprintf(out, "hi %s", name); puts(out); return out; }
    int main(void) { return 0; }"#;

fn program(home: &Home) -> Open<'_> {
    let library = home.write("root/lib/libtriple.so", "");
    let source = home.write("triple.c", "int triple(int x) { return 3 * x; }");
    run(Command::new("gcc").args(["-shared", "-Wl,-soname,libtriple.so", "-o"]).arg(&library).arg(source));
    run(Command::new("gcc").arg(home.write("main.c", PROGRAM)).arg(library).arg("-o").arg(home.path("main")));
    home.open(home.path("main"))
}

#[track_caller]
fn result(open: &Open, arguments: Value) -> u64 {
    let outcome = open.call("emulate", arguments);
    assert_eq!(outcome["stop"], "returned", "{outcome:#}");
    number(&outcome["return_value"])
}

#[test]
fn a_run_says_why_and_where_it_stopped() {
    let home = Home::new();
    let open = program(&home);
    for (target, arguments, stop) in [
        ("sum", &["0x10"][..], "fault"),
        ("divide", &["1", "0"], "fault"),
        ("spin", &[], "step_limit"),
        ("leave", &[], "exited"),
        ("kernel", &[], "system_call"),
        ("encrypt_block", &[], "unsupported"),
    ] {
        let outcome =
            open.call("emulate", json!({ "target": target, "arguments": arguments, "max_steps": 1000 }));
        assert_eq!((&outcome["stop"], &outcome["function"]), (&json!(stop), &json!(target)), "{outcome:#}");
        assert!(outcome["return_value"].is_null());
    }
    assert_eq!(
        open.call("emulate", json!({ "target": "hoard", "max_memory_mb": 8 }))["stop"],
        "memory_limit"
    );
    let reached = open.call("emulate", json!({ "target": "twice", "arguments": ["77"], "until": ["count"] }));
    assert_eq!(
        (&reached["stop"], &reached["registers"]["rdi"]),
        (&json!("reached"), &json!("0x4d")),
        "{reached:#}"
    );
}

#[test]
fn memory_and_registers_can_be_given_and_each_run_starts_afresh() {
    let home = Home::new();
    let open = program(&home);
    let list = json!([{ "address": "0x5000000", "values": ["0x5000010", "i64:40", "i64:0", "i64:2"] }]);
    assert_eq!(result(&open, json!({ "target": "sum", "memory": list, "registers": ["rdi=0x5000000"] })), 42);

    let start = json!([{ "address": "counter", "values": ["i32:100"] }]);
    let runs = open.call(
        "emulate",
        json!({ "target": "count", "memory": start, "arguments": ["{}"], "each": ["1", "2"] }),
    );
    assert_eq!(column(runs["items"].as_array().unwrap(), "return_value"), ["0x65", "0x66"]);
    assert_eq!(runs["items"][1]["changes"][0]["place"], "counter");
}

#[test]
fn an_import_is_modelled_run_from_its_library_or_skipped() {
    let home = Home::new();
    let open = program(&home);
    let printed = home.printed("emulate", home.path("main"), &["greet", "buf:32", "str:Zoë \x1b[2J"]);
    assert_has(&printed, &["called sprintf(", "[modelled]", "printed \"hi Zoë "]);
    assert!(!printed.contains('\x1b'));

    assert_eq!(result(&open, json!({ "target": "owner" })), 1);
    assert_eq!(result(&open, json!({ "target": "owner", "returns": ["getuid=1000"] })), 1001);
    assert_eq!(result(&open, json!({ "target": "twice", "arguments": ["1"], "returns": ["count=21"] })), 42);

    let linked = json!({ "target": "linked", "arguments": ["5"] });
    let seen = |outcome: Value| json!([outcome["return_value"], outcome["calls"][0]["handled"]]);
    assert_eq!(seen(open.call("emulate", linked.clone())), json!(["0x1", "skipped"]));
    open.call("open_binary", json!({ "root": home.path("root") }));
    assert_eq!(seen(open.call("emulate", linked)), json!(["0x10", "library"]));
}

#[test]
fn a_program_that_asks_is_told_of_sse2_and_no_avx() {
    assert_eq!(result(&program(&Home::new()), json!({ "target": "features" })), 1);
}

#[test]
fn a_wrong_request_is_refused_with_its_cause() {
    let home = Home::new();
    let open = program(&home);
    for (arguments, cause) in [
        (json!({ "target": "sum", "arguments": ["hex:abc"] }), "whole bytes"),
        (json!({ "target": "sum", "registers": ["r99=1"] }), "r99"),
        (json!({ "target": "sum", "arguments": ["1"], "each": ["a"] }), "no argument has a place"),
        (json!({ "target": "sum", "result": "f8" }), "f8"),
    ] {
        let (code, message) = open.refusal("emulate", arguments);
        assert_eq!(code, "invalid_argument");
        assert_has(&message, &[cause]);
    }
}

fn stubs() -> [Fixture; 2] {
    [Target::Mingw, Target::Cross("i686-w64-mingw32")]
        .map(|it| fixtures::build(Subject::Own("loader.c"), it, "-O1"))
}

#[test]
fn a_windows_stub_finds_its_imports_and_what_it_unpacks_can_be_opened() {
    for fixture in stubs() {
        let home = Home::new();
        let (open, at) = (home.open(&fixture.stripped), |name| hex(fixture.address_of(name)));
        assert_eq!(
            result(&open, json!({ "target": at("look_up"), "returns": ["GetDoubleClickTime=500"] })),
            501
        );
        // It changes its code after that has run once.
        assert_eq!(result(&open, json!({ "target": at("unpack") })), 13_371_338);

        let outcome =
            open.call("emulate", json!({ "target": at("unpack"), "until": ["written"], "save": "stop" }));
        assert_eq!(
            (&outcome["stop"], &outcome["calls"][0]["name"]),
            (&json!("written_code"), &json!("VirtualAlloc"))
        );
        let child = home.open(outcome["saved"]["binary"].as_str().unwrap());
        assert_has(&child.code(outcome["address"].as_str().unwrap()), &["return 0x539;"]);
    }
}

#[test]
fn hashes_are_resolved_with_the_programs_own_function() {
    let hash = |name: &str| name.bytes().fold(0u32, |hash, it| hash.rotate_right(13).wrapping_add(it.into()));
    let hashes = ["LoadLibraryA", "memcpy", "OurOwn", "on no list"].map(|it| hex(hash(it).into()));
    for fixture in stubs() {
        let (home, target) = (Home::new(), hex(fixture.address_of("hash_name")));
        let arguments = json!({ "target": target, "hashes": hashes, "candidates": ["OurOwn"] });
        let resolved = home.open(&fixture.stripped).call("resolve_hashes", arguments);
        let names =
            Value::from_iter(resolved["items"].as_array().unwrap().iter().map(|it| it["names"].clone()));
        assert_eq!(names, json!([["LoadLibraryA"], ["memcpy"], ["OurOwn"], []]));
        assert_eq!(resolved["failed"], 0);
    }
}

#[test]
fn a_result_that_rests_on_an_assumed_one_says_so() {
    let home = Home::new();
    let open = program(&home);
    let outcome = open.call("emulate", json!({ "target": "owner" }));
    assert_eq!(outcome["assumed"], json!([{ "name": "getuid", "result": "0x0" }]));
    assert_has(
        &home.printed("emulate", "main", &["owner"]),
        &["warning: this rests on assumed results", "getuid = 0x0"],
    );
    assert_eq!(open.call("emulate", json!({ "target": "twice", "arguments": ["1"] }))["warnings"], json!([]));
}
