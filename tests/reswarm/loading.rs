//! What is read from the file, against binutils.

use std::collections::BTreeSet;
use std::process::Command;

use fixtures::{Subject, Target, run};
use serde_json::json;

use crate::support::{Home, assert_has, column, hex, number, tour};

#[test]
fn elf_imports_exports_and_symbols_match_nm() {
    let (home, library) =
        (Home::new(), fixtures::build(Subject::Own("tour.c"), Target::Gcc, "-O2 -shared -fPIC"));
    let open = home.open(&library.stripped);
    let nm =
        |flag| run(Command::new("nm").args(["-D", "--without-symbol-versions", flag]).arg(&library.stripped));

    let undefined = nm("--undefined-only");
    let expected: BTreeSet<_> = undefined.lines().filter_map(|line| line.split(' ').next_back()).collect();
    let imports = open.list("list_imports", json!({}));
    assert_eq!(column(&imports, "name").into_iter().collect::<BTreeSet<_>>(), expected);
    assert!(imports.iter().any(|it| it["name"] == "qsort" && it["library"] == "libc.so.6"));

    let exports = open.list("list_exports", json!({}));
    let listed: BTreeSet<_> = exports
        .iter()
        .map(|it| format!("{:016x} {}", number(&it["address"]), it["name"].as_str().unwrap()))
        .collect();
    assert_eq!(
        listed,
        nm("--defined-only").lines().map(|line| format!("{} {}", &line[..16], &line[19..])).collect()
    );

    // The library calls its own `checksum` through a stub of the same name.
    let found = open.call("decompile", json!({ "target": "checksum" }));
    assert_eq!(number(&found["address"]), library.address_of("checksum"));
    let callers = open.list("xrefs", json!({ "target": "checksum" }));
    assert!(column(&callers, "function").contains(&"seeded_checksum"), "{callers:?}");
}

#[test]
fn pe_imports_exports_and_symbols_match_objdump() {
    let (home, library) =
        (Home::new(), fixtures::build(Subject::Own("tour.c"), Target::Mingw, "-O2 -shared"));
    let open = home.open(&library.stripped);
    let info = open.call("open_binary", json!({}));
    assert_eq!(
        (&info["format"], &info["kind"], &info["arch"]),
        (&json!("pe"), &json!("library"), &json!("x86_64"))
    );

    let dump = run(Command::new("x86_64-w64-mingw32-objdump").arg("-p").arg(&library.stripped));
    let tables = dump
        .split("DLL Name: ")
        .skip(1)
        .flat_map(|table| table.lines().skip(2).take_while(|line| !line.is_empty()));
    let expected: Vec<_> = tables.filter_map(|line| line.split_whitespace().nth(2)).collect();
    assert_eq!(column(&open.list("list_imports", json!({})), "name"), expected);

    let exports = open.list("list_exports", json!({ "filter": "/^greet$/" }));
    assert_eq!(number(&exports[0]["address"]), library.address_of("greet"));
    let named = home.open(&library.with_symbols).list("list_functions", json!({ "filter": "BY_LENGTH" }));
    assert_eq!(column(&named, "address"), [hex(library.address_of("by_length"))]);
}

#[test]
fn strings_come_in_three_encodings_with_their_users() {
    for target in [Target::Gcc, Target::Mingw] {
        let (home, fixture) = (Home::new(), tour(target));
        let open = home.open(&fixture.stripped);
        for (text, encoding) in
            [("checksum %08x\n", "ascii"), ("Grüße aus Köln", "utf-8"), ("Wide greeting", "utf-16le")]
        {
            let found = open.list("list_strings", json!({ "filter": text }));
            assert_eq!((column(&found, "text"), column(&found, "encoding")), (vec![text], vec![encoding]));
            assert!(
                column(&open.list("xrefs", json!({ "target": found[0]["address"] })), "function")
                    .contains(&"main")
            );
        }
    }
}

#[test]
fn a_new_base_moves_relocations_and_names_with_it() {
    for target in [Target::Gcc, Target::Mingw] {
        let (home, fixture) = (Home::new(), tour(target));
        let open = home.open(&fixture.stripped);
        let before = open.call("open_binary", json!({}));
        open.rename(&hex(fixture.address_of("by_length")), "compare");
        let after = open.call("open_binary", json!({ "base": "0x7f0000000000" }));
        assert_eq!(after["id"], before["id"]);

        let moved = fixture.address_of("by_length") - number(&before["base"]) + 0x7f00_0000_0000;
        let pointers = open.list("xrefs", json!({ "target": "compare" }));
        let pointer = pointers.iter().find(|it| it["kind"] == "pointer").unwrap();
        let bytes = open.call("read_memory", json!({ "target": pointer["from"], "size": 8 }));
        assert_eq!(bytes["hex"], format!("{:016x}", moved.swap_bytes()));
        assert_has(&open.code("main"), &["\"usage: tour NAME\""]);
    }
}

#[test]
fn a_second_open_reads_the_cache_and_follows_the_content() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let first = home.open(&fixture.stripped).call("open_binary", json!({}));
    let copy = home.write("un dossier/exécutable 1", std::fs::read(&fixture.stripped).unwrap());
    let second = home.open(&copy).call("open_binary", json!({}));
    assert_eq!(
        (&first["cached"], &second["cached"], &second["id"]),
        (&json!(false), &json!(true), &first["id"])
    );
    assert_eq!(first["sha256"], run(Command::new("sha256sum").arg(&fixture.stripped))[..64]);

    // The store has its own copy, and the cache may vanish.
    std::fs::remove_file(copy).unwrap();
    std::fs::remove_dir_all(home.store().join("cache")).unwrap();
    assert_has(&home.open(first["id"].as_str().unwrap()).code("main"), &["qsort("]);
}

#[test]
fn a_damaged_cache_is_a_miss() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let answers = || (open.code("main"), open.list("xrefs", json!({ "target": "puts" })));
    let before = answers();
    for file in run(Command::new("find").arg(home.store().join("cache")).args(["-type", "f"])).lines() {
        let mut bytes = std::fs::read(file).unwrap();
        bytes.iter_mut().step_by(7).for_each(|byte| *byte ^= 1);
        std::fs::write(file, bytes).unwrap();
    }
    assert_eq!(answers(), before);
}

#[test]
fn every_form_of_target_reaches_the_same_place() {
    let (home, fixture) = (Home::new(), tour(Target::Mingw));
    let (open, main) = (home.open(&fixture.stripped), fixture.address_of("main"));
    let base = number(&open.call("open_binary", json!({}))["base"]);
    let text = &open.list("list_sections", json!({ "filter": ".text" }))[0];
    let offset = main + 4 - number(&text["address"]) + number(&text["file_offset"]);
    let expected = &std::fs::read(&fixture.stripped).unwrap()[offset as usize..][..8];
    let expected: String = expected.iter().map(|byte| format!("{byte:02x}")).collect();
    for target in [
        "main+4".into(),
        hex(main + 4),
        format!("rva:{:#x}", main + 4 - base),
        format!("file:{offset:#x}"),
        format!("sub_{main:x}+0x4"),
    ] {
        assert_eq!(
            open.call("read_memory", json!({ "target": target, "size": "8" }))["hex"],
            expected,
            "{target}"
        );
    }
    assert_has(&open.refusal("decompile", json!({ "target": "mian" })).1, &["`mian`", "closest: `main`"]);
    assert_has(
        &open.refusal("read_memory", json!({ "target": "0x10", "size": 1 })).1,
        &["nothing is mapped at 0x10"],
    );
}

#[test]
fn overloads_are_ambiguous_and_listed() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("shapes.cc"), Target::Gcc, "-O2"));
    let open = home.open(&fixture.with_symbols);
    let (code, message) = open.refusal("decompile", json!({ "target": "shapes::scale" }));
    assert_eq!(code, "ambiguous");
    assert_has(
        &message,
        &[&hex(fixture.address_of("_ZN6shapes5scaleEi")), &hex(fixture.address_of("_ZN6shapes5scaleEd"))],
    );
    assert_has(&open.code("_ZN6shapes5scaleEd"), &["double shapes::scale(double a1)"]);
}
