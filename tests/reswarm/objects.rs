//! Object files and static libraries, which are linked on their own.

use std::process::Command;

use fixtures::{compile, run};
use serde_json::json;

use crate::support::{Home, Open, assert_has, assert_lacks, column, hex, number};

#[test]
fn object_files_are_linked_for_every_processor() {
    let home = Home::new();
    let triples = ["x86_64", "i686", "aarch64", "mips", "powerpc", "riscv64", "sparc64"]
        .map(|it| format!("{it}-linux-gnu"));
    for triple in triples.iter().map(String::as_str).chain(["arm-linux-gnueabihf"]) {
        for code in ["pic", "no-pic"] {
            let object = compile(
                &format!("{triple}-gcc"),
                &format!("-O2 -c -f{code}"),
                "tour.c",
                &home.path(format!("{triple}-{code}.o")),
            );
            let open = home.open(&object);
            let info = open.call("open_binary", json!({}));
            assert_eq!((&info["kind"], &info["warnings"]), (&json!("object"), &json!([])), "{triple} {code}");
            assert_has(&open.code("main"), &["getenv(\"TOUR_DETAILS\")", "qsort(argv, ", "seeded_checksum("]);
            assert_has(&open.code("calculate"), &["counter = ", " << ", "give_up("]);

            let symbols = run(Command::new("llvm-nm-19").arg(&object));
            let stated = symbols.lines().find_map(|line| line.strip_suffix(" T greet")).unwrap();
            let found = open.list("list_functions", json!({ "filter": "/^greet$/" }));
            assert_eq!(number(&found[0]["address"]), u64::from_str_radix(stated, 16).unwrap() & !1);
        }
    }
}

#[test]
fn a_kernel_module_reads_without_its_thunks() {
    let home = Home::new();
    let flags = "-O2 -g -c -fno-pic -mcmodel=kernel -pg -mfentry -fcf-protection=none -mfunction-return=thunk-extern \
        -mindirect-branch=thunk-extern -mindirect-branch-register";
    let open = home.open(compile("gcc", flags, "driver.c", &home.path("driver.ko")));
    assert_eq!(open.call("open_binary", json!({}))["kind"], "driver");
    let code = open.code("init_module");
    assert_has(
        &code,
        &[
            "int32_t init_module(void)",
            "current_operations",
            ")(3)",
            "_printk(\"driver opened with %d\\n\"",
            " + 1;",
        ],
    );
    assert_lacks(&code, &["fentry", "thunk"]);
}

#[track_caller]
fn assert_is_linked(open: &Open, target: &str) {
    let code = [open.code("announce"), open.code("choose"), open.code("weigh")].concat();
    for part in [
        "from_another_file = ",
        "from_a_library(",
        "printf(\"%s is next\\n\", ",
        "puts(\"none at all\")",
        "case 5:",
        "weigh(",
        "scale",
    ] {
        assert!(code.contains(part), "{target} lacks `{part}`:\n{code}");
    }
    for (case, expected) in [(1, 36), (2, 44), (3, 45), (5, 5)] {
        let call = json!({ "target": "choose", "arguments": [case.to_string(), "6"], "result": "i32" });
        let result = open.call("emulate", call);
        assert_eq!(result["return_value"], hex(expected), "{target}: {result}");
    }
}

#[test]
fn coff_and_mach_o_objects_are_linked() {
    let home = Home::new();
    for (target, format) in [
        ("x86_64-windows-msvc", "coff"),
        ("i686-windows-msvc", "coff"),
        ("aarch64-windows-msvc", "coff"),
        ("thumbv7-windows-msvc", "coff"),
        ("x86_64-apple-macos", "macho"),
        ("arm64-apple-macos", "macho"),
        ("i386-apple-macos", "macho"),
        ("armv7-apple-ios", "macho"),
        ("armv7-apple-ios -marm", "macho"),
        ("x86_64-linux-gnu -Wa,--crel,--allow-experimental-crel", "elf"),
        ("loongarch64-linux-gnu", "elf"),
    ] {
        let flags = format!("-O1 -c --target={target}");
        let open = home.open(compile("clang-19", &flags, "unlinked.c", &home.path(target)));
        let info = open.call("open_binary", json!({}));
        assert_eq!(
            [&info["format"], &info["kind"], &info["warnings"]],
            [&json!(format), &json!("object"), &json!([])]
        );
        assert_is_linked(&open, target);
    }
    let flags = "-O1 -g -c -Wa,-mbig-obj";
    let open = home.open(compile("x86_64-w64-mingw32-gcc", flags, "unlinked.c", &home.path("big.o")));
    assert_is_linked(&open, "a big object");
    assert_has(&open.code("choose"), &["number, ", " other)"]);
}

#[test]
fn a_static_library_opens_whole_or_by_the_member() {
    let home = Home::new();
    let other = home.write("other.c", "int from_another_file; int from_a_library(int n) { return n + 9; }");
    for target in ["x86_64-linux-gnu", "aarch64-linux-gnu", "i686-windows-gnu", "arm64-apple-macos"] {
        let flags = format!("-O1 -c -ffunction-sections -fdata-sections --target={target}");
        let (library, second) = (home.path(format!("{target}.a")), home.path("other.o"));
        let first = compile("clang-19", &flags, "unlinked.c", &home.path("unlinked.o"));
        run(Command::new("clang-19").args(flags.split(' ')).arg(&other).arg("-o").arg(&second));
        let notes = home.write("notes.txt", "no object");
        run(Command::new("llvm-ar-19").arg("rc").args([&library, &second, &notes, &first]));

        let open = home.open(&library);
        let imports = || column(&open.list("list_imports", json!({})), "name").join(" ");
        let info = open.call("open_binary", json!({}));
        assert_eq!(info["kind"], "static_library");
        assert_has(&info["warnings"].to_string(), &["1 of the members", "notes.txt"]);
        assert_is_linked(&open, target);
        assert_lacks(&imports(), &["from_a"]);

        open.call("open_binary", json!({ "slice": "unlinked.o" }));
        assert_has(&imports(), &["from_a_library", "from_another_file"]);
        assert_eq!(open.call("open_binary", json!({ "slice": "all" }))["id"], info["id"]);
        assert_has(&home.complaint("info", &library, &["--slice", "none.o"]), &["other.o, notes.txt"]);
    }
}
