//! Names, comments, undo, and many writers.

use fixtures::Target;
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, batch, column, hex, tour};

#[test]
fn edits_show_everywhere_and_undo_takes_them_back() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let (open, greet) = (home.open(&fixture.stripped), hex(fixture.address_of("greet")));
    let before = (open.code("main"), open.code(&greet));
    let call = open.list("xrefs", json!({ "target": greet }))[0]["from"].as_str().unwrap().to_owned();

    let result = open.call(
        "annotate",
        batch(&[
            ("rename", &greet, None, "greet"),
            ("rename", &greet, Some("a1"), "name"),
            ("rename", &greet, Some("rsi@entry"), "visits"),
            ("rename", "puts", None, "say"),
            ("comment", &greet, None, "Says hello.\r\nEnds in a backslash \\"),
            ("comment", &call, None, "the only call"),
        ]),
    );
    assert_eq!(
        (&result["edits"][0]["old"], &result["edits"][1]["old"]),
        (&json!(format!("sub_{}", &greet[2..])), &json!("a1"))
    );
    assert_has(
        &open.code("greet"),
        &["// Says hello.\n// Ends in a backslash \\ //\nvoid greet(char *name", ", name, visits,", "say("],
    );
    assert_has(&open.code("main"), &["// the only call\n  greet("]);
    let listed = &open.list("disassemble", json!({ "target": call }))[0];
    assert_eq!((&listed["note"], &listed["comment"]), (&json!("greet"), &json!("the only call")));

    assert_eq!(open.call("undo", json!({}))["undone"], result["change"]);
    assert_eq!((open.code("main"), open.code(&greet)), before);
    assert_eq!(open.refusal("undo", json!({})).0, "not_found");
    assert_has(&open.refusal("undo", json!({ "change": result["change"] })).1, &["already undone"]);
}

#[test]
fn a_local_does_not_hide_a_function_that_has_its_name() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let (open, greet) = (home.open(&fixture.stripped), hex(fixture.address_of("greet")));
    open.call("annotate", batch(&[("rename", &greet, Some("a1"), "say"), ("rename", "puts", None, "say")]));
    let code = open.code(&greet);
    assert_has(&code, &["(char *say_", " say("]);
    assert!(!code.contains("has no variable"), "{code}");
}

#[test]
fn a_batch_lands_whole_or_not_at_all() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let (open, greet) = (home.open(&fixture.stripped), hex(fixture.address_of("greet")));
    let good = ("rename", greet.as_str(), None, "greet");
    for (bad, complaint) in [
        (("rename", "main", Some("nope"), "x"), "it has argc, argv"),
        (("rename", "main", Some("argc"), "argv"), "two variables named `argv`"),
        (("rename", "main", None, "a; b()"), "it contains ';'"),
        (("rename", "main", None, "while"), "keyword"),
        (("rename", "main", None, "greet"), "already named `greet`"),
        (("rename", "main", None, &format!("sub_{}", &greet[2..])), "is how"),
        (("retitle", "main", None, "x"), "`rename`, `comment`"),
    ] {
        assert_has(&open.refusal("annotate", batch(&[good, bad])).1, &[complaint]);
    }
    let mut trial = batch(&[good]);
    trial["dry_run"] = json!("true");
    assert_eq!(open.call("annotate", trial)["change"], Value::Null);
    assert_eq!(open.list("history", json!({})), Vec::<Value>::new());
    assert_lacks(&open.code("main"), &["greet("]);

    // Both names mean what they did before the batch, so they can be swapped.
    open.call(
        "annotate",
        batch(&[("rename", "main", Some("argc"), "argv"), ("rename", "main", Some("argv"), "argc")]),
    );
    assert_has(&open.code("main"), &["main(int32_t argv, char **argc"]);
}

#[test]
fn undo_is_refused_once_someone_has_changed_the_same_thing() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let (open, greet) = (home.open(&fixture.stripped), hex(fixture.address_of("greet")));
    let colleague = |arguments: &[&str]| {
        let mut command = home.command();
        assert!(
            command
                .env("USER", "colleague")
                .arg(arguments[0])
                .arg(&fixture.stripped)
                .args(&arguments[1..])
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    open.rename(&greet, "first");
    colleague(&["rename", "first", "second"]);
    let (code, message) = open.refusal("undo", json!({}));
    assert_eq!(code, "conflict");
    assert_has(&message, &["user:colleague", "undo change 2 first"]);

    colleague(&["undo"]);
    let undo = open.call("undo", json!({}));
    assert_lacks(&open.code("main"), &["first(", "second("]);
    // Undoing the undo brings the change back, and it is then the last one again.
    open.call("undo", json!({ "change": undo["change"] }));
    assert_has(&open.code("main"), &["first("]);
    assert_eq!(open.call("undo", json!({}))["undone"], 1);
}

#[test]
fn eight_processes_create_and_write_one_store_at_once() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let (home, file) = (&home, &fixture.stripped);
            scope.spawn(move || {
                for note in 0..5 {
                    home.printed(
                        "comment",
                        file,
                        &[&format!("main+{}", writer * 5 + note), &format!("note {writer}.{note};")],
                    );
                }
            });
        }
    });
    let open = home.open(&fixture.stripped);
    assert_eq!(column(&open.list("history", json!({})), "author"), ["user:analyst"; 40]);
    assert_eq!(open.code("main").matches("// note ").count(), 40);
}

#[test]
fn a_store_from_a_later_version_is_refused_and_left_alone() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    home.open(&fixture.stripped).rename("main", "start");
    let path = home.store().join("store.sqlite");
    let mut bytes = std::fs::read(&path).unwrap();
    // SQLite keeps `user_version` at this offset.
    bytes[60..64].copy_from_slice(&99_u32.to_be_bytes());
    std::fs::write(&path, &bytes).unwrap();
    assert_has(
        &home.open(&fixture.stripped).refusal("open_binary", json!({})).1,
        &["format 99", "upgrade reswarm"],
    );
    assert!(std::fs::read(&path).unwrap() == bytes);
}

#[test]
fn an_edit_that_loses_a_race_for_a_name_leaves_the_rest_of_its_batch() {
    const RACERS: usize = 8;
    let (home, file) = (Home::new(), crate::support::lua().stripped);
    let functions = home.open(&file).list("list_functions", json!({ "filter": "sub_" }));
    let (server, start) = (home.serve(&[]), std::sync::Barrier::new(RACERS));
    for (round, group) in functions.chunks(RACERS).take(8).enumerate() {
        let race = |function: &serde_json::Value| {
            let (at, name) = (function["address"].as_str().unwrap(), format!("wanted_{round}"));
            // The prototype goes to a worker, which leaves time between the check of the name and the commit.
            let edits = [("rename", at, None, name.as_str()), ("prototype", at, None, "int f(int kept)")];
            let mut arguments = crate::support::batch(&edits);
            (arguments["binary"], arguments["partial"]) = (json!(file), json!(true));
            let mut client = server.connect();
            start.wait();
            client.tool("annotate", &arguments).json()
        };
        let results = std::thread::scope(|scope| {
            let racers = Vec::from_iter(group.iter().map(|function| scope.spawn(|| race(function))));
            Vec::from_iter(racers.into_iter().map(|it| it.join().unwrap()))
        });
        assert!(results.iter().all(|it| it["change"].is_number()), "{results:?}");
        assert_eq!(results.iter().filter(|it| it["edits"].to_string().contains("wanted_")).count(), 1);
    }
}
