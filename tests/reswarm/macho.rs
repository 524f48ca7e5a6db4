//! Mach-O files, alone and universal.

use std::path::PathBuf;
use std::process::Command;

use fixtures::{Fixture, Subject, Target, run};
use serde_json::json;

use crate::support::{Home, assert_has, column, hex};

fn tour(triple: &'static str) -> Fixture {
    fixtures::build(Subject::Own("tour.c"), Target::Apple(triple), "-O2")
}

/// A stripped library with chained fix-ups.
fn objective_c(home: &Home, arch: &str) -> PathBuf {
    let library = home.path(format!("{arch}.dylib"));
    run(Command::new("clang-19")
        .arg(format!("--target={arch}-apple-macos13"))
        .args([
            "-O1",
            "-shared",
            "-nostdlib",
            "-fuse-ld=lld",
            "-Wl,-undefined,dynamic_lookup,-fixup_chains,-x",
        ])
        .arg(fixtures::root().join("crates/dev/fixtures/programs/counter.m"))
        .arg("-o")
        .arg(&library));
    library
}

#[test]
fn a_stripped_program_has_its_functions_imports_and_strings() {
    for triple in ["x86_64-macos", "aarch64-macos"] {
        let (home, fixture) = (Home::new(), tour(triple));
        let open = home.open(&fixture.stripped);
        let info = open.call("open_binary", json!({}));
        assert_eq!((&info["format"], &info["warnings"]), (&json!("macho"), &json!([])), "{triple}");
        assert_eq!(info["main"], hex(fixture.address_of("main")));
        assert_eq!(fixture.score(open.entries(&fixture)).f1(), 100.0, "{triple}");
        assert_has(&open.code("main"), &["qsort(argv, ", "getenv(\"TOUR_DETAILS\")"]);
        assert_has(
            &open.code(&hex(fixture.address_of("greet"))),
            &["score %f\", a1, ", "a2, a3);", "double a3)"],
        );
    }
}

#[test]
fn objective_c_methods_are_named_through_chained_fixups() {
    let home = Home::new();
    for arch in ["x86_64", "arm64"] {
        let open = home.open(objective_c(&home, arch));
        let methods = open.list("list_functions", json!({ "filter": "Counter" }));
        assert_eq!(column(&methods, "name"), ["Counter_limit", "Counter_report:as:"], "{arch}");
        assert_has(&open.code("Counter_limit"), &["0x2a17"]);
        assert_has(
            &open.code(methods[1]["address"].as_str().unwrap()),
            &["printf(\"%s is %d\\n\", a4, ", "a3)"],
        );
    }
}

#[test]
fn a_send_through_a_stub_has_its_selector_and_the_methods_arguments() {
    let send = "\"_objc_msgSend$valueForKey:fallback:\"";
    let arm = format!(
        "stp x29, x30, [sp, #-16]!\n add w3, w1, #3\n mov x2, #7\n bl {send}\n ldp x29, x30, [sp], #16\n add w0, w0, #1"
    );
    let x86 = format!("push %rax\n lea 3(%rsi), %ecx\n mov $7, %edx\n call {send}\n pop %rcx\n inc %eax");
    for (arch, code) in [("arm64", arm), ("x86_64", x86)] {
        let home = Home::new();
        run(Command::new("clang-19")
            .arg(format!("--target={arch}-apple-macos13"))
            .args(["-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,-undefined,dynamic_lookup,-x"])
            .arg(home.write("look.s", format!(".globl _look\n.p2align 2\n_look: {code}\n ret\n")))
            .arg("-o")
            .arg(home.path("look")));
        assert_has(&home.open(home.path("look")).code("look"), &["valueForKey:fallback:(a1, 0, 7, a2 + 3)"]);
    }
}

#[test]
fn each_slice_of_a_universal_file_is_one_program_however_it_is_chosen() {
    let home = Home::new();
    let thin = ["arm64", "x86_64"].map(|arch| objective_c(&home, arch));
    run(Command::new("llvm-lipo-19").arg("-create").args(thin).arg("-output").arg(home.path("both")));
    let open = home.open(home.path("both"));

    let first = open.call("open_binary", json!({}));
    assert_eq!(first["arch"], "x86_64");
    assert_has(&first["warnings"].to_string(), &["`slice` opens arm64"]);
    let other = open.call("open_binary", json!({ "slice": "arm64" }));
    assert_eq!(other["arch"], "aarch64");
    assert_has(&open.code("Counter_limit"), &["0x2a17"]);

    assert_ne!(other["id"], first["id"]);
    assert_eq!(open.call("open_binary", json!({ "slice": "x86_64" }))["id"], first["id"]);
    assert_eq!(open.call("open_binary", json!({ "arch": "aarch64" }))["id"], other["id"]);
    assert_has(&open.refusal("open_binary", json!({ "slice": "ppc" })).1, &["x86_64, arm64"]);
}
