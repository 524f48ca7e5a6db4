//! `try`, `catch` and `__try`, as each compiler makes them.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Home, assert_has, assert_in_order, assert_lacks};

const FUNCTIONS: &str =
    "clauses progress nested objects retries drains after_draining never_throws risky note wide release";
const BARE: &str = "-O2 -shared -fPIC -nostdlib -fuse-ld=lld --target=";

/// A library of `handlers.cc`, or of a source in C, with what it calls.
fn build(home: &Home, command: &str, source: Option<&str>) -> PathBuf {
    let (mut words, callees) = (command.split_whitespace(), fixtures::source("handlers_callees.c"));
    let mut compiler = Command::new(words.next().unwrap());
    compiler
        .args(words)
        .arg(source.map_or_else(|| fixtures::source("handlers.cc"), |it| home.write("source.c", it)));
    if command.contains("msvc") {
        let names = if source.is_some() { "guarded risky note" } else { FUNCTIONS };
        let exports = String::from_iter(names.split(' ').map(|it| format!(",/export:{it}")));
        compiler.args([
            "-O1",
            "-shared",
            "-nostdlib",
            "-fuse-ld=lld",
            &format!("-Wl,/noentry,/force:unresolved{exports}"),
        ]);
    }
    fixtures::run(compiler.args(["-x", "c"]).arg(callees).arg("-o").arg(home.path("built.dll")));
    home.path("built.dll")
}

#[test]
fn handlers_are_code_around_just_the_calls_that_they_guard() {
    for command in [
        "g++ -O2 -shared -fPIC",
        "g++ -O0 -shared -fPIC",
        "g++ -O2 -no-pie -fno-pic -nostartfiles -Wl,-e,clauses",
        "clang++-19 -O2 -shared -fPIC",
        "clang++-19 -O0 -shared -fPIC",
        &format!("clang++-19 {BARE}i686-linux-gnu"),
        &format!("clang++-19 {BARE}aarch64-linux-gnu"),
        &format!("clang++-19 {BARE}arm-linux-gnueabihf"),
        &format!("clang++-19 {BARE}riscv64-linux-gnu"),
        "clang++-19 -O2 -shared -nostdlib -fuse-ld=lld --target=arm64-apple-macos13 -Wl,-undefined,dynamic_lookup",
        "clang++-19 --target=x86_64-pc-windows-msvc",
    ] {
        let home = Home::new();
        let open = home.open(build(&home, command, None));
        let code = |name: &str| format!("// {command}\n{}", open.code(name));
        let clauses = [
            "note(1)",
            "try {",
            "risky(",
            "risky(0x14)",
            "}",
            "catch (Jam) {",
            "CAUGHT()",
            "catch (...) {",
            "note(0x28)",
        ];
        assert_in_order(&code("clauses"), &clauses);
        assert_has(&code("clauses"), &["0x1e"]);
        assert_lacks(&code("clauses"), &["`catch"]);
        // The handler reads the value that the variable had at the call that threw.
        assert_in_order(
            &code("progress"),
            &[" = 10;", "try {", "risky(", " = 0x14;", "wide(1, 2, 3,", "catch (Leak) {", "note(v"],
        );
        let nested = [
            "try {",
            "risky(1)",
            "try {",
            "risky(2)",
            "catch (Leak) {",
            "risky(",
            "risky(4)",
            "catch (Jam) {",
            "note(5)",
        ];
        assert_in_order(&code("nested"), &nested);
        let objects =
            ["try {", "risky(2)", "risky(4)", "catch (Jam) {", "note(5)", "catch (Leak) {", "note(6)"];
        // Without optimisation, clang keeps the exception among the objects, where a destructor might change it.
        let is_merged = command != "clang++-19 -O0 -shared -fPIC";
        (if is_merged { assert_in_order } else { assert_has })(&code("objects"), &objects);
        assert_has(&code("objects"), &["cleans up after an exception"]);
        assert_in_order(&code("retries"), &["try {", "risky(", "catch (int) {", "note("]);
        assert_has(&code("drains"), &["catch (Leak) {", "0x4d"]);
        assert_has(&code("after_draining"), &["drains(3)", "note("]);
        // Where the routine that ends the program comes straight after, it is shown as the handler.
        assert_eq!(code("never_throws").contains("try {"), code("never_throws").contains("std::terminate("));
        for (name, count) in [("clauses", 1), ("progress", 1), ("nested", 2), ("objects", 1)]
            .into_iter()
            .take(3 + usize::from(is_merged))
        {
            assert_eq!(code(name).matches("try {").count(), count, "{}", code(name));
            assert_lacks(&code(name), &["own `try`", "SELECTOR", "THROWN", "_Unwind_Resume"]);
        }
    }
}

#[test]
fn the_c_around_handlers_agrees_with_the_machine_code_and_compiles() {
    let home = Home::new();
    let library = build(&home, "g++ -O2 -shared -fPIC", None);
    for function in ["clauses", "progress", "nested", "objects", "retries"] {
        assert_has(&home.printed("check", &library, &[function]), &["agrees"]);
    }
    home.printed("export", &library, &["c", "project"]);
    let sources =
        home.files(home.path("project")).into_keys().filter(|it| it.extension().is_some_and(|it| it == "c"));
    let sources = Vec::from_iter(sources.map(|it| home.path("project").join(it)));
    assert!(sources.iter().any(|it| home.read(it).contains("after an exception */")));
    fixtures::run(Command::new("gcc").args(["-fsyntax-only", "-w"]).args(sources));
}

const GUARDED: &str = "int risky(int); void note(int);
    int guarded(int *p) {
      int stage = 1;
      __try { risky(1); stage = 2; risky(*p); } __except (risky(_exception_code())) { note(stage); return 5; }
      return risky(3) + 1;
    }";

#[test]
fn structured_exceptions_have_their_filters() {
    let home = Home::new();
    let code =
        home.open(build(&home, "clang-19 --target=x86_64-pc-windows-msvc", Some(GUARDED))).code("guarded");
    assert_in_order(
        &code,
        &[
            " = 1;",
            "__try {",
            "risky(1)",
            " = 2;",
            "risky(*a1)",
            "}",
            "__except (sub_",
            "note(var_",
            "risky(3)",
        ],
    );
}

#[test]
fn a_handler_that_is_not_shown_is_named_with_what_it_catches() {
    for target in ["aarch64", "i686"] {
        let (home, command) = (Home::new(), format!("clang++-19 --target={target}-pc-windows-msvc"));
        assert_has(
            &home.open(build(&home, &command, None)).code("clauses"),
            &["`catch (Jam)` is at 0x", "`catch (...)` is at 0x"],
        );
        let (home, command) = (Home::new(), command.replace("++", ""));
        assert_has(
            &home.open(build(&home, &command, Some(GUARDED))).code("guarded"),
            &["`__except`, with its filter at 0x"],
        );
    }
}
