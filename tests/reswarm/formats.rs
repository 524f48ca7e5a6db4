//! Files that are not linked executables: object files, firmware and dumps; and what a PE carries along.

use std::fs;
use std::process::Command;

use fixtures::{Subject, Target, compile, run};
use serde_json::json;

use crate::support::{Home, assert_has, assert_lacks, column, hex, number};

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

#[test]
fn cortex_m_firmware_finds_its_base_its_handlers_and_unused_code() {
    let home = Home::new();
    let [elf, raw, intel_hex] = fixtures::firmware(&home.path(""));
    assert_has(&home.open(&raw).refusal("open_binary", json!({})).1, &["give `arch`"]);
    let addresses = |file| {
        let functions = home.open(file).list("list_functions", json!({}));
        column(&functions, "address").into_iter().map(str::to_owned).collect::<Vec<_>>()
    };
    for (file, options, format) in
        [(&raw, json!({ "arch": "thumb" }), "raw"), (&intel_hex, json!({}), "intel_hex")]
    {
        let open = home.open(file);
        let info = open.call("open_binary", options);
        assert_eq!([&info["format"], &info["base"], &info["arch"]], [format, "0x8000000", "arm"]);
        assert_eq!(addresses(file), addresses(&elf));
        assert_has(&open.code("Reset_Handler"), &["\"blink is starting\"", "data_20000000"]);
        assert_has(
            &column(&open.list("xrefs", json!({ "target": "0x20000000" })), "function").join(" "),
            &["SysTick_Handler"],
        );
    }
}

#[test]
fn intel_hex_is_read_however_it_was_saved_and_damage_is_placed() {
    let home = Home::new();
    let text = fs::read_to_string(&fixtures::firmware(&home.path(""))[2]).unwrap().replace("\r\n", "\n");
    let utf16: Vec<_> =
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let variants = [
        format!("\u{feff}\n{}\x1a", text.replace('\n', " \r\n")).into_bytes(),
        text.to_lowercase().replace('\n', "\r").into_bytes(),
        utf16,
    ];
    for (number, bytes) in variants.into_iter().enumerate() {
        let info = home.open(home.write(format!("é {number}.hex"), bytes)).call("open_binary", json!({}));
        assert_eq!((&info["function_count"], &info["warnings"]), (&json!(5), &json!([])));
    }
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines[2].replace_range(9..11, "A5");
    assert_has(
        &home.open(home.write("bad.hex", lines.join("\n"))).refusal("open_binary", json!({})).1,
        &["line 3", "checksum"],
    );
}

#[test]
fn raw_code_takes_a_base_and_an_entry_and_its_gaps_are_guessed() {
    let home = Home::new();
    // mov eax, [0x7c20]; add eax, 7; ret
    let mut bytes = b"MZ\0\0\xa1\x20\x7c\0\0\x83\xc0\x07\xc3".to_vec();
    bytes.resize(0x100, 0xff);
    bytes.extend(b"This sentence is all that the second part holds.\0");
    let open = home.open(home.write("rom", bytes));
    open.call("open_binary", json!({ "arch": "x86", "layout": "raw", "base": "0x7c00", "entry": "0x7c04" }));
    // Nothing says that the variable is constant, so it is not folded away.
    assert_has(&open.code("entry"), &["data_7c20 + 7"]);
    let gaps = open.list("list_gaps", json!({}));
    let guess = |address| &gaps.iter().find(|gap| gap["address"] == address).unwrap()["guess"];
    assert_eq!([guess("0x7c24"), guess("0x7d00")], ["padding", "text"], "{gaps:?}");
    assert_has(&open.refusal("open_binary", json!({ "base": "0xffffffff0" })).1, &["passes the end"]);
}

#[test]
fn a_pe_dumped_from_memory_reads_like_its_file() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("system.c"), Target::Mingw, "-O2"));
    let (file, base) = (home.open(&fixture.stripped), 0x7ff6_1234_0000);
    let dump = home.open(home.write("dump.bin", fixtures::dump(&fs::read(&fixture.stripped).unwrap(), base)));
    let (expected, info) = (file.call("open_binary", json!({})), dump.call("open_binary", json!({})));
    assert_eq!(info["base"], hex(base));
    for field in ["function_count", "import_count"] {
        assert_eq!(info[field], expected[field]);
    }
    assert_has(&dump.code("main"), &["CreateFileA(", "\"Software\\\\Example\""]);
}

#[test]
fn resources_and_an_overlay_are_listed_and_can_be_read() {
    let home = Home::new();
    let script =
        home.write("notes.rc", "LANGUAGE 9, 1\nSETTINGS RCDATA { \"colour=blue\" }\n7 PAYLOAD { \"xyz\" }\n");
    let object = home.path("notes.o");
    run(Command::new("x86_64-w64-mingw32-windres").arg(script).arg(&object));
    let program = compile(
        "x86_64-w64-mingw32-gcc",
        &format!("-O2 {}", object.display()),
        "system.c",
        &home.path("notes.exe"),
    );
    let bytes = fs::read(&program).unwrap();
    assert_eq!(home.open(&program).call("open_binary", json!({}))["overlay"], json!(null));

    let open = home.open(home.write("more.exe", [&bytes[..], b"appended"].concat()));
    let resources = open.list("list_resources", json!({}));
    assert_eq!(
        (column(&resources, "type"), column(&resources, "name")),
        (vec!["PAYLOAD", "RCDATA"], vec!["7", "SETTINGS"])
    );
    assert_eq!(resources[0]["language"], 1033);
    let read = |target: String, size: u64| {
        open.call("read_memory", json!({ "target": target, "size": size }))["hex"].take()
    };
    assert_eq!(read(hex(number(&resources[0]["address"])), 3), "78797a");
    assert_eq!(
        open.call("open_binary", json!({}))["overlay"],
        json!({ "offset": hex(bytes.len() as u64), "size": 8 })
    );
    assert_eq!(read(format!("file:{}", bytes.len() + 5), 100), "646564");
}
