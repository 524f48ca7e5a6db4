//! The one rule for files that we write: replace only our own, about the same program, and unchanged.

use std::fs;
use std::os::unix::fs::symlink;

use fixtures::Target;
use fixtures::model::{Format, Move, ScriptedModel};
use serde_json::json;

use crate::support::{Home, assert_has, hex, ledger, tour};

const THESIS: &str = "years of work";

#[test]
fn analyze_spares_a_users_files_and_writes_nothing_beside_them() {
    let file = ledger(Target::Gcc).stripped;
    for name in ["report.md", "report.json", "report.html", "report.stix.json", "source.c"] {
        let home = Home::new();
        let own = home.write(format!("out/{name}"), THESIS);
        assert_has(&home.complaint("analyze", &file, &["-o", "out", "--source"]), &[name, "--force"]);
        assert_eq!((home.files("out").len(), home.read(&own)), (1, THESIS.into()));
        home.printed("analyze", &file, &["-o", "out", "--source", "--force"]);
        assert_ne!(home.read(&own), THESIS);
    }
}

#[test]
fn a_report_is_replaced_only_by_one_on_the_same_file_while_it_is_unchanged() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    home.printed("analyze", &file, &["-o", "out"]);
    home.open(&file).rename("main", "begin_here");
    home.printed("analyze", &file, &["-o", "out"]);
    assert_has(&home.read("out/report.json"), &["begin_here"]);
    assert_has(&home.complaint("analyze", tour(Target::Gcc).stripped, &["-o", "out"]), &["another program"]);

    let annotated = home.read("out/report.md") + THESIS;
    home.write("out/report.md", &annotated);
    assert_has(&home.complaint("analyze", &file, &["-o", "out"]), &["report.md has been changed"]);
    let overrule = ["verdict", "suspicious", "--reason", "A hunch"];
    assert_has(&home.complaint("review", "out/report.json", &overrule), &["report.md has been changed"]);
    assert_eq!(home.read("out/report.md"), annotated);
    assert!(!home.read("out/report.json").contains("A hunch"));
}

#[test]
fn a_batch_is_refused_before_any_sample_is_analysed() {
    let home = Home::new();
    home.write("in/a", fs::read(ledger(Target::Gcc).stripped).unwrap());
    home.write("in/b", fs::read(tour(Target::Gcc).stripped).unwrap());
    home.write("out/summary.csv", THESIS);
    assert_has(&home.complaint("analyze", "in", &["-o", "out"]), &["summary.csv"]);
    assert_eq!((home.files("out").len(), home.read("out/summary.csv")), (1, THESIS.into()));
}

#[test]
fn exported_c_that_has_been_edited_is_neither_replaced_nor_deleted() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let (file, deposit) = (&fixture.stripped, fixture.address_of("deposit"));
    home.printed("export", file, &["c", "source"]);
    let old = format!("source/functions/{deposit:x}_sub_{deposit:x}.c");
    let exported = home.read(&old);
    home.open(file).rename(&hex(deposit), "deposit");

    for name in [old.as_str(), "source/program.h"] {
        let before = home.read(name);
        home.write(name, format!("{before}// {THESIS}\n"));
        let files = home.files("source");
        assert_has(&home.complaint("export", file, &["c", "source"]), &[name, "has been changed"]);
        assert_eq!(home.files("source"), files);
        home.write(name, before);
    }
    // A user's copy has our first line, and is still not ours.
    home.write("source/functions/mine.c", &exported);
    home.printed("export", file, &["c", "source"]);
    assert!(!home.path(old).exists());
    assert_eq!(home.read("source/functions/mine.c"), exported);
    assert_has(&home.read(format!("source/functions/{deposit:x}_deposit.c")), &["deposit("]);
}

#[test]
fn notes_replace_neither_another_programs_nor_those_of_another_store() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    home.open(&file).rename("main", "begin_here");
    home.printed("export", &file, &["json", "notes.json"]);
    assert_has(
        &home.complaint("export", tour(Target::Gcc).stripped, &["json", "notes.json"]),
        &["another program"],
    );
    let notes = home.path("notes.json");
    assert_has(&Home::new().complaint("export", &file, &["json", notes.to_str().unwrap()]), &["--force"]);

    // Nor does a program that has been removed, and opened again, empty the notes that were saved from it.
    home.printed("remove", &file, &["--force"]);
    home.complaint("export", &file, &["json", "notes.json"]);
    assert_has(&home.read("notes.json"), &["begin_here"]);
    home.printed("export", &file, &["json", "notes.json", "--force"]);
    assert!(!home.read("notes.json").contains("begin_here"));
}

#[test]
fn no_force_replaces_the_input_or_follows_a_link() {
    let (home, bytes) = (Home::new(), fs::read(ledger(Target::Gcc).stripped).unwrap());
    home.write("ledger", &bytes);
    home.write("thesis", THESIS);
    symlink("thesis", home.path("link")).unwrap();
    for (path, cause) in [("ledger", "overwrite the input"), ("link", "is a link")] {
        assert_has(&home.complaint("export", "ledger", &["json", path, "--force"]), &[cause]);
        assert_has(
            &home.complaint("extract", "ledger", &["range:0x0+0x100", "--to", path, "--force"]),
            &[cause],
        );
    }
    assert!(fs::read(home.path("ledger")).unwrap() == bytes && home.read("thesis") == THESIS);
}

#[test]
fn a_client_of_the_server_cannot_force() {
    let home = Home::new();
    let path = home.write("thesis", THESIS);
    let arguments =
        json!({ "binary": ledger(Target::Gcc).stripped, "format": "json", "path": path, "force": true });
    assert_has(
        &home.serve(&[]).connect().tool("export", &arguments).body,
        &["only the user at the command line"],
    );
    assert_eq!(home.read(path), THESIS);
}

#[test]
fn an_answer_spares_a_users_file_before_anything_is_spent() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let model = ScriptedModel::start(Format::Chat, |_| Move::call("answer", json!({ "text": "Fine." })));
    home.write("out/answer.json", THESIS);
    assert_eq!(home.swarm("ask", &file, &model, &["Well?", "-o", "out"])["error"]["code"], "conflict");
    assert!(model.asked().is_empty() && home.read("out/answer.json") == THESIS);
    home.swarm("ask", &file, &model, &["Well?", "-o", "out", "--force"]);
    assert_has(&home.read("out/answer.json"), &["Fine."]);
}
