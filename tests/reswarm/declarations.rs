//! Names and types from DWARF, from PDBs, and from the built-in tables.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use fixtures::{Subject, Target, compile, run};
use serde_json::json;

use crate::support::{Home, Open, assert_has, assert_lacks, text};

#[track_caller]
fn check_ledger(open: &Open) {
    let parts = [
        "deposit(account *account, int32_t amount)",
        "account->state",
        "FROZEN",
        "account->balance.",
        "totals.refusals",
    ];
    assert_has(&open.code("deposit"), &parts);
    assert_has(
        &open.code("find_owner"),
        &["account *find_owner(char *name)", "first_account", "->opened.year", "->next"],
    );
    assert_has(&open.code("main"), &["  account ", ".opened.year = 0x7e4"]);
}

/// A stripped program, and the file beside it that its debug link names.
fn split(home: &Home, level: &str) -> (PathBuf, PathBuf) {
    let (program, debug) = (home.path(format!("ledger{level}")), home.path(format!("ledger{level}.debug")));
    compile("gcc", &format!("{level} -g"), "ledger.c", &program);
    run(Command::new("objcopy")
        .args(["--only-keep-debug", "--compress-debug-sections"])
        .args([&program, &debug]));
    run(Command::new("objcopy").args(["--strip-all", "--add-gnu-debuglink"]).args([&debug, &program]));
    (program, debug)
}

#[test]
fn dwarf_gives_prototypes_structures_and_variables() {
    let ways = [
        (Target::Gcc, "-O2 -g"),
        (Target::Gcc, "-O0 -gdwarf-4 -flto"),
        (Target::Clang, "-O0 -g"),
        (Target::Mingw, "-O1 -g"),
        (Target::Cross("i686-linux-gnu"), "-O1 -g"),
        (Target::Cross("arm-linux-gnueabihf"), "-O1 -g"),
        (Target::Cross("powerpc-linux-gnu"), "-O1 -g"),
    ];
    for (target, flags) in ways {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("ledger.c"), target, flags));
        let open = home.open(&fixture.with_symbols);
        assert_eq!(open.call("open_binary", json!({ "base": "0x30000000" }))["debug_format"], "dwarf");
        check_ledger(&open);
        // There `main` aligns its stack, which leaves its frame at no known distance from the entry's.
        if target != Target::Cross("i686-linux-gnu") {
            assert_has(&open.code("main"), &["account fresh;"]);
        }
    }
}

#[test]
fn a_debug_link_is_followed_even_later_and_its_file_is_kept() {
    let home = Home::new();
    let ((program, debug), away) = (split(&home, "-O2"), home.path("away"));
    let open = home.open(&program);
    fs::rename(&debug, &away).unwrap();
    assert_eq!(open.refusal("decompile", json!({ "target": "deposit" })).0, "not_found");
    fs::rename(&away, &debug).unwrap();
    check_ledger(&open);

    home.printed("analyze", &program, &["-o", "out"]);
    let verify =
        |rest: &[&str]| home.run("verify", "out/report.json", &[&[program.to_str().unwrap()], rest].concat());
    assert!(verify(&[]).status.success());
    fs::rename(&debug, &away).unwrap();
    assert_has(text(&verify(&[]).stdout), &["not replayable", "ledger-O2.debug", "--debug-file"]);
    assert!(verify(&["--debug-file", "away"]).status.success());

    fs::remove_dir_all(home.store().join("cache")).unwrap();
    check_ledger(&open);
}

#[test]
fn another_builds_debug_file_is_ignored_with_a_warning() {
    let home = Home::new();
    let ((program, debug), (_, other)) = (split(&home, "-O2"), split(&home, "-O0"));
    fs::rename(other, debug).unwrap();
    let open = home.open(&program);
    let info = open.call("open_binary", json!({}));
    assert_has(&info["warnings"].to_string(), &["another build"]);
    assert_lacks(&open.code("main"), &["fresh", "deposit"]);
    assert_has(
        &open.refusal("open_binary", json!({ "debug_file": home.write("notes", "text") })).1,
        &["not a DWARF or PDB file"],
    );
}

#[test]
fn a_pdb_beside_the_file_is_read() {
    let home = Home::new();
    for processor in ["x86_64", "i686"] {
        let triple = format!("{processor}-w64-mingw32");
        let runtime = run(Command::new(format!("{triple}-gcc")).arg("-print-libgcc-file-name"));
        let folder = runtime.trim().trim_end_matches("libgcc.a");
        let flags = format!("--target={triple} -fuse-ld=lld -O0 -g -gcodeview -Wl,--pdb= -L{folder}");
        let program = compile("clang-19", &flags, "ledger.c", &home.path(format!("{processor}.exe")));
        run(Command::new("llvm-strip-19").arg("--strip-all").arg(&program));
        let open = home.open(&program);
        assert_eq!(open.call("open_binary", json!({}))["debug_format"], "pdb");
        check_ledger(&open);
    }
}

#[test]
fn system_calls_get_their_structures_and_each_processors_flags() {
    let unix =
        ["O_RDWR | ", "O_NOFOLLOW", "signal(SIGUSR1, ", "stat var_", ".st_size, PROT_READ, MAP_PRIVATE, "];
    let windows = [
        "GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE",
        "MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE",
        "HKEY_CURRENT_USER",
        ".wHour",
    ];
    for (target, parts) in [
        (Target::Gcc, &unix[..]),
        (Target::Cross("mips-linux-gnu"), &unix),
        (Target::Apple("aarch64-macos"), &unix),
        (Target::Mingw, &windows),
        (Target::Cross("i686-w64-mingw32"), &windows),
    ] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("system.c"), target, "-O2"));
        assert_has(
            &home.open(&fixture.stripped).code(&crate::support::hex(fixture.address_of("main"))),
            parts,
        );
    }
}
