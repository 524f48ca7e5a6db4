//! What Go, Rust, C++ and the vendors' own compilers make, once it is stripped.

use fixtures::{Subject, Target, compile};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_in_order, assert_lacks, column, hex};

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
                "os.Getenv(\"GREETER_GUEST\")",
                "main.Guest.Welcome(",
                "&\"the door stays shut\"",
                "\"%s (visit %d)\\n\"",
                ".err != nil",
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
            &["main_Parcel *", "->label = a1;", "->size.width = ", "->long_ = "],
        );
        assert_has(&open.code("main.Parcel.Area"), &["main_Parcel *", "->size.height"]);
        assert_has(
            &open.code("main.main"),
            &["main_Shelf *", "->parcels", "main_Stack_string *", "->depth = 7", "->low = 3"],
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
fn go_has_strings_slices_and_errors_as_values_wherever_it_passes_them() {
    for processor in ["amd64", "arm64", "386", "arm"] {
        let (home, fixture) = (
            Home::new(),
            fixtures::build(Subject::Own("settings.go"), Target::Go("linux", processor), "-ldflags=-s"),
        );
        let open = home.open(&fixture.with_symbols);
        let code = |name: &str| format!("// {processor}\n{}", open.code(name));
        let parse = code("main.parse");
        assert_has(
            &parse,
            &[
                "main.parse(go_string a1, go_slice",
                "strings.Cut(a1, \"=\")",
                ".err != nil",
                "return nil, ",
                ", nil;",
                "main_Setting *",
            ],
        );
        assert_has(&code("main.pick"), &["main.pick(go_slice a1, ", "a1.len", "a1.array"]);
        assert_has(&code("main.main"), &["main.parse(\"port=80\", "]);
        assert_lacks(&[parse, code("main.pick"), code("main.measure")].concat(), &["warning"]);
        if processor == "amd64" {
            assert_has(&code("main.pick"), &["runtime.panicIndex(a2, a1.len);"]);
            assert_in_order(&code("main.main"), &["main.measure(9, 0, 0x47, 0, 0, "]);
            assert_has(&home.printed("check", &fixture.with_symbols, &["main.pick"]), &["agrees"]);
            // A word that has been given a name of its own is no longer hidden in its value.
            open.edit(&[
                ("rename", "main.parse", Some("a1"), "line"),
                ("rename", "main.pick", Some("a1_len"), "count"),
            ]);
            assert_has(&code("main.parse"), &["go_string line", "strings.Cut(line, "]);
            assert_has(&code("main.pick"), &["int64_t count", "a1_cap"]);
        }
    }
}

#[test]
fn symbols_give_this_and_the_parameters_their_types() {
    let home = Home::new();
    for compiler in ["g++", "clang++-19"] {
        let open = home.open(compile(compiler, "-O2 -shared -fPIC -s", "depot.cc", &home.path(compiler)));
        let code = |name: &str| open.code(&format!("depot::Shelf::{name}"));
        assert_has(
            &code("add"),
            &["(depot::Shelf *this, depot::Item *a2, uint32_t a3)", "this->field_8.end"],
        );
        assert_has(&code("total"), &["(depot::Shelf *this)", "this->field_8.begin"]);
        assert_has(&code("label"), &[", depot::Shelf *this, char *a3)", "this->field_20.size"]);
        assert_lacks(&code("limit"), &["this"]);
    }
}

#[test]
fn msvcs_symbols_and_tables_need_no_type_information() {
    let source = "struct __declspec(dllexport) Shape { int side; virtual int corners(); virtual int area(unsigned scale); static Shape *like(const Shape &); };
        int Shape::corners() { return side > 3 ? 4 : 0; } int Shape::area(unsigned scale) { return side * side * scale; }
        Shape *Shape::like(const Shape &other) { return new Shape(other); }";
    let home = Home::new();
    home.write("runtime.def", "LIBRARY runtime.dll\nEXPORTS\n??2@YAPEAX_K@Z\n");
    let mut import = std::process::Command::new("llvm-dlltool-19");
    fixtures::run(
        import
            .args(["-m", "i386:x86-64", "-d", "runtime.def", "-l", "runtime.lib"])
            .current_dir(home.path("")),
    );
    let flags = "--target=x86_64-pc-windows-msvc -O1 -fno-rtti -shared -nostdlib -fuse-ld=lld -Wl,/noentry runtime.lib -o shapes.dll";
    let mut compiler = std::process::Command::new("clang++-19");
    fixtures::run(
        compiler.arg(home.write("shapes.cc", source)).args(flags.split(' ')).current_dir(home.path("")),
    );
    let open = home.open(home.path("shapes.dll"));
    assert_has(&open.code("Shape::area"), &["(Shape *this, uint32_t a2)", "this->field_8"]);
    assert_has(&open.code("Shape::like"), &["(Shape *a1)"]);
    assert_eq!(open.list("list_classes", json!({})).len(), 1);
}

#[test]
fn calls_through_com_have_their_methods_names_and_arguments() {
    for target in [Target::Mingw, Target::Cross("i686-w64-mingw32")] {
        let (home, fixture) =
            (Home::new(), fixtures::build(Subject::Own("automation.c"), target, "-O2 -- -lole32"));
        let open = home.open(&fixture.stripped);
        let code = |name: &str| open.code(&hex(fixture.address_of(name)));
        assert_has(&code("main"), &["&CLSID_WbemLocator", "&IID_IShellLinkW"]);
        let names = [
            "IWbemServices *a1",
            "ExecQuery)(a1, L\"WQL\"",
            "->lpVtbl->Next)(",
            "->lpVtbl->Get)(",
            "L\"Caption\"",
            "->lpVtbl->Release)(",
        ];
        assert_in_order(&code("print_names"), &names);
        assert_in_order(
            &code("print_target"),
            &["QueryInterface)(", "&IID_IPersistFile", "->lpVtbl->Load)(", "->lpVtbl->GetPath)("],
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
    assert_has(&code("7greeter4main"), &["\"GREETER_GUEST\")", "\"the door stays shut: ", "free("]);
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
