//! What Go, Rust, C++ and the vendors' own compilers make, once it is stripped.

use fixtures::{Subject, Target, compile};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, hex};

#[test]
fn go_has_its_names_strings_and_results() {
    for target in [Target::Go("linux", "amd64"), Target::Go("windows", "amd64"), Target::Go("linux", "arm64")]
    {
        let (home, fixture) =
            (Home::new(), fixtures::build(Subject::Own("greeter.go"), target, "-ldflags=-s"));
        let open = home.open(&fixture.with_symbols);
        let main = open.code("main.main");
        assert_has(
            &main,
            &[
                "os.Getenv(\"GREETER_GUEST\", 0xd)",
                "main.Guest.Welcome(",
                "&\"the door stays shut\"",
                "\"%s (visit %d)\\n\"",
                ".r1",
            ],
        );
        assert_lacks(&main, &["morestack"]);
        assert_eq!(
            column(&open.list("list_strings", json!({ "filter": "nobody by" })), "text"),
            ["nobody by that name"]
        );
        let kinds = open.list("list_functions", json!({ "filter": "/^(fmt.Fprintf|main.main)$/" }));
        assert_eq!(column(&kinds, "kind"), ["library", "code"]);
    }
}

#[test]
fn go_has_its_structs_and_sources() {
    for (target, flags) in [
        (Target::Go("linux", "amd64"), "-ldflags=-s"),
        (Target::Go("windows", "amd64"), "-ldflags=-s -trimpath"),
        (Target::Go("linux", "arm64"), "-ldflags=-s -buildmode=pie"),
    ] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("depot.go"), target, flags));
        let open = home.open(&fixture.with_symbols);
        assert_has(
            &open.code("main.NewParcel"),
            &["main_Parcel *", "->label.len = ", "->size.width = ", "->long_ = "],
        );
        assert_has(&open.code("main.Parcel.Area"), &["main_Parcel *", "->size.height"]);
        assert_has(
            &open.code("main.main"),
            &["main_Shelf *", "->parcels.cap = ", "main_Stack_string *", "->depth = 7", "->low = 3"],
        );
        assert_has(&open.code("main.counter"), &["closure_", "->F = main.counter.func1"]);
        let files = open.call("open_binary", json!({}))["source_files"].take();
        assert!(
            matches!(&files.as_array().unwrap()[..], [only] if only.as_str().unwrap().ends_with("depot.go")),
            "{files}"
        );
    }
}

#[test]
fn rust_has_its_strings_formats_and_imports() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("greeter.rs"), Target::Rust, "-O"));
    let open = home.open(&fixture.stripped);
    let code = |name: &str| {
        open.code(&hex(fixture.functions().iter().find(|it| it.name.contains(name)).unwrap().address))
    };
    assert_has(&code("7greeter4main"), &["\"GREETER_GUEST\", 0xd", "\"the door stays shut: ", "free("]);
    assert_has(&code("7greeter7welcome"), &["\"nobody by that name\"", "\"welcome back, "]);
    assert_eq!(
        column(&open.list("list_strings", json!({ "filter": "GREETER_" })), "text"),
        ["GREETER_GUEST"]
    );
    let tally = fixtures::build(Subject::Own("tally.rs"), Target::Rust, "--edition=2021");
    assert_has(&home.printed("info", &tally.stripped, &[]), &["sources    1: ", "tally.rs"]);
}

#[test]
fn classes_have_their_bases_and_virtual_tables() {
    let home = Home::new();
    let msvc = "-O1 -nostdlib -fuse-ld=lld -Wl,/entry:main,/force:unresolved --target=";
    let ways = [
        ("g++", "-O1 -s".to_owned()),
        ("g++", "-O1 -s -static".to_owned()),
        ("clang++-19", "-O1 -s -no-pie -fno-pic".to_owned()),
        ("clang++-19", format!("{msvc}x86_64-pc-windows-msvc")),
        ("clang++-19", format!("{msvc}i686-pc-windows-msvc")),
    ];
    for (number, (compiler, flags)) in ways.iter().enumerate() {
        let open = home.open(compile(compiler, flags, "family.cc", &home.path(format!("{number}.exe"))));
        let socket = &open.list("list_classes", json!({ "filter": "socket" }))[0];
        assert_eq!(
            (&socket["name"], &socket["bases"]),
            (&json!("net::Socket"), &json!(["Reader", "Writer"])),
            "{flags}"
        );
        let methods = |table: &Value| column(table["methods"].as_array().unwrap(), "name").join(" ");
        let tables: Vec<_> = socket["vtables"].as_array().unwrap().iter().map(methods).collect();
        assert_eq!(tables, ["net::Socket::virtual_0 Reader::virtual_1", "Writer::virtual_0"], "{flags}");
        assert_has(&open.code("net::Socket::virtual_0"), &["0x2c"]);
    }
}

#[test]
fn modules_from_msvc_and_xcode_decompile_with_imports_and_literals() {
    let platforms = [
        ("win32", "pyd"),
        ("win_amd64", "pyd"),
        ("win_arm64", "pyd"),
        ("macosx_10_9_x86_64", "so"),
        ("macosx_11_0_arm64", "so"),
    ];
    for (platform, extension) in platforms {
        let home = Home::new();
        let code = home.open(fixtures::wheel_module(platform, extension)).code("PyInit_ujson");
        assert_has(
            &code,
            &["PyModule_Create2(", "PyImport_ImportModule(\"decimal\"", "\"ujson.JSONDecodeError\""],
        );
    }
}
