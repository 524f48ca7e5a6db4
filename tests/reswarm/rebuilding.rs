//! That the C is right: programs are built from their exports, and run beside the originals.

use std::path::{Path, PathBuf};
use std::process::Command;

use fixtures::workloads::{self, outcome};
use fixtures::{Subject, Target, csmith};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, hex, lua, text};

const SECONDS: u32 = 30;
const X86: Target = Target::Cross("i686-linux-gnu");
const ARM: Target = Target::Cross("arm-linux-gnueabihf");
const AARCH64: Target = Target::Cross("aarch64-linux-gnu");

fn rebuilt(home: &Home, program: &Path) -> PathBuf {
    home.printed("export", program, &["c", "project"]);
    fixtures::run(Command::new("make").arg("-C").arg(home.path("project")));
    home.path("project/program")
}

#[track_caller]
fn assert_rebuilds(source: &'static str, target: Target, level: &str) {
    let (home, original) = (Home::new(), fixtures::build(Subject::Own(source), target, level).stripped);
    let run = |program: &Path| outcome(target.runner(program, &[], SECONDS), &home.path(""), b"");
    let (expected, found) = (run(&original), run(&rebuilt(&home, &original)));
    assert_eq!((found.0, text(&found.1)), (Some(0), text(&expected.1)), "{target:?} {level}");
}

#[test]
fn each_kind_of_code_does_the_same_when_it_is_rebuilt() {
    let own = [
        (Target::Gcc, "-O0"),
        (Target::Gcc, "-O2"),
        (Target::Gcc, "-O3"),
        (Target::Clang, "-O0"),
        (Target::Clang, "-O2"),
    ];
    for (target, level) in own.into_iter().chain([(X86, "-O2"), (ARM, "-O2"), (AARCH64, "-O3")]) {
        assert_rebuilds("kinds.c", target, level);
    }
}

#[test]
fn structures_are_passed_and_returned_by_value_when_they_are_rebuilt() {
    for target in [Target::Gcc, Target::Clang, X86, ARM, AARCH64] {
        ["-O0", "-O2"].into_iter().for_each(|level| assert_rebuilds("values.c", target, level));
    }
}

#[test]
fn floats_are_passed_and_returned_in_their_places_when_they_are_rebuilt() {
    for target in [Target::Gcc, Target::Clang, X86, ARM, AARCH64] {
        ["-O0", "-O2"].into_iter().for_each(|level| assert_rebuilds("floats.c", target, level));
    }
}

#[test]
fn idioms_mean_the_same_when_they_are_rebuilt() {
    for (target, level) in
        [(Target::Gcc, "-Os"), (Target::Clang, "-O2"), (X86, "-Os"), (ARM, "-O2"), (AARCH64, "-O2")]
    {
        assert_rebuilds("idioms.c", target, level);
    }
}

#[test]
fn lua_passes_its_workload_when_it_is_rebuilt() {
    let (home, original) = (Home::new(), lua().stripped);
    let run = |program: &Path| {
        workloads::outcomes(Subject::Lua, &home.path(""), &|| Target::Gcc.runner(program, &[], SECONDS))
    };
    let expected = run(&original);
    assert_eq!(expected[0].0, Some(0));
    assert!(run(&rebuilt(&home, &original)) == expected);
}

#[test]
fn random_programs_print_the_same_checksum_when_they_are_rebuilt() {
    let builds = [
        (Target::Gcc, "-O0"),
        (Target::Gcc, "-O2"),
        (Target::Clang, "-O2"),
        (X86, "-O2"),
        (ARM, "-O2"),
        (AARCH64, "-O2"),
    ];
    for ((target, level), seed) in builds.into_iter().zip(1..) {
        let home = Home::new();
        let (original, expected) =
            csmith::build(seed, target, level, &home.path("")).expect("this seed's program ends");
        let found = outcome(target.runner(&rebuilt(&home, &original), &[], SECONDS), &home.path(""), b"");
        assert_eq!(text(&found.1), text(&expected.1), "{target:?} {level}, seed {seed}");
    }
}

#[test]
fn check_agrees_with_right_c_and_says_that_it_is_no_proof() {
    for target in [Target::Gcc, X86, ARM, AARCH64] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("kinds.c"), target, "-O2"));
        let open = home.open(&fixture.stripped);
        for name in ["order", "compare", "choose", "take_byte", "compose"] {
            let report = open.call("check", json!({ "target": hex(fixture.address_of(name)) }));
            assert_eq!(report["status"], "agrees", "{target:?} {name}: {report}");
            assert!(report["coverage"].as_f64() >= Some(0.8), "{target:?} {name}: {report}");
        }
        assert_has(
            &home.printed("check", &fixture.stripped, &[&hex(fixture.address_of("choose"))]),
            &["no proof"],
        );
    }
}

#[test]
fn a_wrong_prototype_makes_c_that_check_finds_an_input_against() {
    let source =
        "int seen; int pick(int a, int b) { seen = a > 4 ? b : a; return a; } int main(void) { return 0; }";
    let home = Home::new();
    let program = home.compile("pick", source, &["-O2"]);
    let open = home.open(&program);
    assert_eq!(open.call("check", json!({ "target": "pick" }))["status"], "agrees");
    // As a `char`, the first parameter has lost its upper bytes.
    open.edit(&[("prototype", "pick", None, "int pick(char a, int b)")]);
    let report = open.call("check", json!({ "target": "pick" }));
    assert_eq!(report["status"], "differs", "{report}");
    assert!(report["input"]["arguments"].as_array().is_some_and(|it| it.len() == 2));
    assert_ne!(open.call("decompile", json!({ "target": "pick" }))["warnings"], Value::Array(Vec::new()));
    assert_has(&home.printed("context", &program, &["pick"]), &["// warning: `check` finds an input"]);
}

#[test]
fn check_follows_calls_and_masked_switches_on_the_other_processors() {
    for triple in ["mips-linux-gnu", "powerpc-linux-gnu", "sparc64-linux-gnu"] {
        let (home, fixture) =
            (Home::new(), fixtures::build(Subject::Own("kinds.c"), Target::Cross(triple), "-O2"));
        let open = home.open(&fixture.stripped);
        let names = if triple.starts_with("mips") {
            &["compose", "remember"][..]
        } else {
            &["compose", "remember", "interpret"]
        };
        for name in names {
            let report = open.call("check", json!({ "target": hex(fixture.address_of(name)) }));
            assert_eq!(report["status"], "agrees", "{triple} {name}: {report}");
        }
    }
}
