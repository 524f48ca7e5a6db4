//! Functions, instructions and references in stripped files, against their symbols and objdump.

use std::collections::BTreeSet;
use std::process::Command;

use fixtures::{Subject, Target, run};
use serde_json::json;

use crate::support::{Home, column, hex, lua, number, tour};

const NO_UNWIND: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

#[track_caller]
fn check(subject: Subject, target: Target, flags: &str) {
    let (home, fixture) = (Home::new(), fixtures::build(subject, target, flags));
    let score = fixture.score(home.open(&fixture.stripped).entries(&fixture));
    assert!(score.f1() >= 99.0, "{subject:?} {target:?} {flags}: {score:x?}");
}

#[test]
fn functions_match_the_symbols() {
    check(Subject::Lua, Target::Gcc, "-O2");
    check(Subject::Zlib, Target::Mingw, "-O2");
    check(Subject::Zlib, Target::Clang, "-O0 -no-pie -fno-pic");
}

#[test]
fn functions_are_found_without_unwind_tables() {
    check(Subject::Lua, Target::Clang, &format!("-Os {NO_UNWIND}"));
    check(Subject::Zlib, Target::Gcc, &format!("-O2 {NO_UNWIND}"));
}

#[test]
fn main_is_found_however_the_program_is_linked() {
    let ways = [
        (Target::Gcc, "-O2"),
        (Target::Gcc, "-O1 -static"),
        (Target::Clang, "-O0 -no-pie"),
        (Target::Mingw, "-O2"),
    ];
    for (target, flags) in ways {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("tour.c"), target, flags));
        let found = home.open(&fixture.stripped).list("list_functions", json!({ "filter": "/^main$/" }));
        assert_eq!(column(&found, "address"), [hex(fixture.address_of("main"))], "{target:?} {flags}");
    }
}

#[test]
fn a_function_with_jump_tables_lists_exactly_the_instructions_that_objdump_does() {
    let (home, fixture) = (Home::new(), lua());
    let dump = run(Command::new("objdump")
        .args(["--disassemble=luaV_execute", "--no-show-raw-insn"])
        .arg(&fixture.with_symbols));
    let addresses =
        dump.lines().filter_map(|line| u64::from_str_radix(line.split_once(":\t")?.0.trim(), 16).ok());
    let expected: Vec<_> = addresses.collect();
    let listed = home
        .open(&fixture.stripped)
        .list("disassemble", json!({ "target": hex(fixture.address_of("luaV_execute")) }));
    let own: Vec<_> =
        listed.iter().map(|it| number(&it["address"])).filter(|at| *at >= expected[0]).collect();
    assert!(expected.len() > 2000);
    assert_eq!(own, expected);
}

#[test]
fn calls_and_tail_calls_match_objdump() {
    let (home, fixture) = (Home::new(), lua());
    let dump = run(Command::new("objdump").args(["-d", "--no-show-raw-insn"]).arg(&fixture.with_symbols));
    for (target, label) in
        [(hex(fixture.address_of("luaD_throw")), "<luaD_throw>"), ("strlen".into(), "<strlen@plt>")]
    {
        let sites = dump.lines().filter(|line| line.ends_with(label) && !line.contains('#'));
        let expected: BTreeSet<_> =
            sites.map(|line| format!("0x{}", line.split(':').next().unwrap().trim())).collect();
        let found = home.open(&fixture.stripped).list("xrefs", json!({ "target": target }));
        assert!(expected.len() > 5);
        assert_eq!(column(&found, "from").into_iter().map(str::to_owned).collect::<BTreeSet<_>>(), expected);
    }
}

#[test]
fn references_from_a_function_say_how_each_is_used() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let from = |name| {
        home.open(&fixture.stripped)
            .list("xrefs", json!({ "target": hex(fixture.address_of(name)), "direction": "from" }))
    };
    let kinds: BTreeSet<_> = column(&from("calculate"), "kind").into_iter().map(str::to_owned).collect();
    assert_eq!(kinds, ["address", "call", "read", "write"].map(String::from).into());
    let tail = from("seeded_checksum");
    assert_eq!(
        (column(&tail, "kind"), number(&tail[0]["to"])),
        (vec!["jump"], fixture.address_of("checksum"))
    );
}

#[test]
fn start_up_code_is_marked_and_the_programs_own_is_not() {
    for (target, flags, runtime) in [
        (Target::Gcc, "-O2", "register_tm_clones"),
        (Target::Gcc, "-O1 -static", "__libc_start_call_main"),
        (Target::Mingw, "-O2", "__tmainCRTStartup"),
    ] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("tour.c"), target, flags));
        let functions = home.open(&fixture.stripped).list("list_functions", json!({}));
        let kind = |name| {
            &functions.iter().find(|it| number(&it["address"]) == fixture.address_of(name)).unwrap()["kind"]
        };
        assert_eq!(
            [kind(runtime), kind("main"), kind("greet"), kind("by_length")],
            ["library", "code", "code", "code"],
            "{target:?} {flags}"
        );
    }
}

#[test]
fn an_exception_handler_belongs_to_its_function() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("shapes.cc"), Target::Gcc, "-O2"));
    let open = home.open(&fixture.stripped);
    let string = &open.list("list_strings", json!({ "filter": "only a handler" }))[0];
    assert_eq!(column(&open.list("xrefs", json!({ "target": string["address"] })), "function"), ["main"]);
    assert_eq!(fixture.score(open.entries(&fixture)).f1(), 100.0);
}
