//! Overruling the analysis.

use fixtures::Target;
use serde_json::{Value, json};

use crate::support::{Home, Open, assert_has, assert_lacks, batch, column, hex, number, tour};

fn function(open: &Open, entry: &str) -> Option<Value> {
    open.list("list_functions", json!({})).into_iter().find(|it| it["address"] == entry)
}

#[test]
fn a_function_can_be_removed_made_and_cut_short() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let [greet, by_length] = ["greet", "by_length"].map(|it| hex(fixture.address_of(it)));
    let before = open.list("list_functions", json!({}));

    open.edit(&[("function", &by_length, None, "no")]);
    assert_eq!(function(&open, &by_length), None);

    let second =
        open.list("disassemble", json!({ "target": greet }))[4]["address"].as_str().unwrap().to_owned();
    let size = number(&json!(second)) - fixture.address_of("greet");
    open.edit(&[
        ("function_size", &greet, None, &size.to_string()),
        ("function", &second, None, "yes"),
        ("rename", &second, None, "second_half"),
    ]);
    assert_eq!(function(&open, &greet).unwrap()["size"], size);
    assert_has(&open.code("second_half"), &["puts("]);

    open.call("undo", json!({}));
    open.call("undo", json!({}));
    assert_eq!(open.list("list_functions", json!({})), before);
}

#[test]
fn code_can_become_data_and_a_function_can_stop_returning() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let [greet, by_length] = ["greet", "by_length"].map(|it| hex(fixture.address_of(it)));
    let size = function(&open, &by_length).unwrap()["size"].to_string();
    open.edit(&[("data", &by_length, None, &size), ("returns", &greet, None, "no")]);
    assert_eq!(function(&open, &by_length), None);
    assert_lacks(&open.code("main"), &["checksum"]);
    open.edit(&[("returns", &greet, None, "")]);
    assert_has(&open.code("main"), &["checksum"]);
    assert_has(
        &open.refusal("annotate", batch(&[("data", &greet, None, "0x7fffffff")])).1,
        &["is not a size"],
    );
}

#[test]
fn bytes_in_a_data_section_can_become_code() {
    let home = Home::new();
    let source = "unsigned char blob[] = {0x8d, 0x47, 0x2a, 0xc3};\nint main(void) { return blob[0]; }\n";
    let (source, program) = (home.write("blob.c", source), home.path("blob"));
    fixtures::run(std::process::Command::new("gcc").arg(source).arg("-o").arg(&program));
    let open = home.open(&program);
    assert_has(
        &open.refusal("annotate", batch(&[("function", "blob", None, "yes")])).1,
        &["as `code` first"],
    );
    open.edit(&[("code", "blob", None, "4")]);
    assert_has(&open.code("blob"), &["return a1 + 0x2a;"]);
}

#[test]
fn a_jump_takes_the_targets_and_a_place_the_reference_that_it_is_given() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let [calculate, by_length] = ["calculate", "by_length"].map(|it| hex(fixture.address_of(it)));
    let listing = open.list("disassemble", json!({ "target": calculate }));
    let jump =
        listing.iter().find(|it| it["text"].as_str().unwrap().starts_with("jmp r")).unwrap()["address"]
            .as_str()
            .unwrap();
    let flow = open.call("graph", json!({ "target": calculate, "kind": "flow" }));
    let block = flow["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["instructions"].to_string().contains("jmp r"))
        .unwrap();
    let edges = || {
        let flow = open.call("graph", json!({ "target": calculate, "kind": "flow" }));
        Vec::from_iter(
            flow["edges"].as_array().unwrap().iter().filter(|it| it["from"] == block["address"]).cloned(),
        )
    };
    let all = edges();
    assert!(all.len() > 6);
    let kept = &column(&all, "to")[..2];
    open.edit(&[("jump_targets", jump, None, &kept.join(", "))]);
    assert_eq!(column(&edges(), "to"), kept);
    assert!((1..=2).contains(&open.code(&calculate).matches("case ").count()), "{}", open.code(&calculate));

    let call = open.list("xrefs", json!({ "target": "qsort" }))[0]["from"].as_str().unwrap().to_owned();
    open.edit(&[("reference", &call, None, &format!("call {by_length}"))]);
    assert!(column(&open.list("xrefs", json!({ "target": by_length })), "function").contains(&"main"));
    open.call("graph", json!({ "target": "main", "to": "strlen" }));
}

#[test]
fn arm_code_is_read_in_the_mode_that_it_is_given() {
    let home = Home::new();
    // `adds r0, #42; bx lr` in Thumb, after an ARM `bx lr`.
    let file = home.write("flash.bin", [0x1e, 0xff, 0x2f, 0xe1, 0x2a, 0x30, 0x70, 0x47]);
    let open = home.open(&file);
    open.call("open_binary", json!({ "arch": "arm", "base": "0x1000", "entry": "0x1000" }));
    open.edit(&[("mode", "0x1004", None, "thumb")]);
    assert_has(&open.code("0x1004"), &["return a1 + 0x2a;"]);
    open.edit(&[("mode", "0x1004", None, "arm")]);
    let listing = open.list("disassemble", json!({ "target": "0x1004" }));
    assert_eq!(listing[0]["bytes"].as_str().unwrap().len(), 8);
    let x86 = tour(Target::Gcc);
    assert_has(
        &home.open(&x86.stripped).refusal("annotate", batch(&[("mode", "main", None, "thumb")])).1,
        &["only ARM"],
    );
}
