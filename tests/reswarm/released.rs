//! What a release stored opens, whole. `tests/released/README.md` says what the files hold.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, text};

/// A home that holds a copy of everything that the release wrote.
fn restored() -> Home {
    let (home, folder) = (Home::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/3de5aa2"));
    for path in home.files(&folder).into_keys() {
        home.write(path.strip_prefix(&folder).unwrap(), fs::read(&path).unwrap());
    }
    home
}

fn program(home: &Home, name: &str) -> Value {
    let programs = home.call_raw("list_binaries", b"{}").unwrap();
    let mut programs = programs["items"].as_array().unwrap().iter();
    programs.find(|it| it["file_name"] == name).expect("the store has the program").clone()
}

fn id(home: &Home, name: &str) -> String {
    program(home, name)["id"].as_str().unwrap().to_owned()
}

fn sample(home: &Home, name: &str) -> PathBuf {
    home.path("home/samples").join(program(home, name)["sha256"].as_str().unwrap())
}

fn read_json(home: &Home, name: &str) -> Value {
    serde_json::from_str(&home.read(name)).unwrap()
}

/// Fails unless `now` has everything that `then` had. It may have more fields.
#[track_caller]
fn assert_kept(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (name, then) in then {
                let place = format!("{place}.{name}");
                assert_kept(now.get(name).unwrap_or_else(|| panic!("{place} is lost")), then, &place);
            }
        }
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len(), "the length of {place}");
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_kept(now, then, &format!("{place}[{index}]"));
            }
        }
        // Reading a float from text may change its last digit.
        (Value::Number(now), Value::Number(then)) if then.is_f64() => {
            assert!((now.as_f64().unwrap() - then.as_f64().unwrap()).abs() < 1e-9, "{place}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[track_caller]
fn assert_knows_the_ledger(home: &Home, ledger: impl AsRef<Path>) {
    let open = home.open(ledger);
    let parts = ["// Walks the list — café.", "char *name)", "first_account", "->opened.year", "->next"];
    assert_has(&open.code("find_owner"), &parts);
    assert_has(&open.code("pay_in"), &["// Adds money."]);
    let types = open.list("search", json!({ "query": "/./", "kind": "types" }));
    assert_has(&json!(types).to_string(), &["account", "date", "hooks", "state"]);
}

#[test]
fn the_store_shows_every_change_patch_and_run() {
    let home = restored();
    let shown = read_json(&home, "shown.json");
    let listed = |name: &str, tool: &str| json!(home.open(id(&home, name)).list(tool, json!({})));
    for name in ["ledger", "tariff", "tour"] {
        assert_kept(&listed(name, "history"), &shown["history"][name], name);
    }
    assert_kept(&listed("tariff", "list_patches"), &shown["patches"], "patches");
    assert_kept(&listed("ledger", "list_runs"), &shown["runs"], "runs");
    assert_kept(&listed("ledger", "transcript"), &shown["transcript"], "transcript");
    assert_knows_the_ledger(&home, id(&home, "ledger"));
}

#[test]
fn every_variable_keeps_its_name() {
    let home = restored();
    let (open, shown) = (home.open(id(&home, "tour")), read_json(&home, "shown.json"));
    let functions = shown["variables"].as_object().unwrap();
    assert_eq!(functions.len(), 8);
    for (address, names) in functions {
        let names = Vec::from_iter(names.as_array().unwrap().iter().filter_map(Value::as_str));
        assert_has(&open.code(address), &names);
    }
}

#[test]
fn a_name_whose_variable_is_gone_is_shown_at_its_place() {
    let home = restored();
    let (ledger, mut notes) = (id(&home, "ledger"), read_json(&home, "notes.json"));
    notes["notes"] =
        json!([{ "entity": "variable_name", "rva": "0x1200", "key": "r11@+0x4", "value": "spare" }]);
    home.write("gone.json", notes.to_string());
    home.printed("import", &ledger, &["gone.json"]);
    assert_has(
        &home.open(&ledger).code("pay_in"),
        &["  // `spare` names r11@+0x4, which has no variable of its own"],
    );
}

#[test]
fn the_stored_patches_run_and_can_be_undone() {
    let home = restored();
    let tariff = id(&home, "tariff");
    let printed = |name: &str| {
        home.printed("export", &tariff, &["binary", name]);
        fixtures::run(Command::new("chmod").arg("+x").arg(home.path(name)));
        text(&Command::new(home.path(name)).output().unwrap().stdout).to_owned()
    };
    assert_has(&printed("both"), &["fee 1070\nlimit 77\nadult 0\n"]);
    home.printed("undo", &tariff, &[]);
    assert_has(&printed("one"), &["fee 1070\nlimit 15\nadult 0\n"]);
}

#[test]
fn a_stored_run_can_be_undone() {
    let home = restored();
    let ledger = id(&home, "ledger");
    let runs = home.open(&ledger).list("list_runs", json!({}));
    home.printed("undo", &ledger, &["--run", column(&runs, "run")[0]]);
    assert_lacks(&home.open(&ledger).code("main"), &["pay_in", "credit"]);
}

#[test]
fn the_exported_notes_are_imported_and_exported_whole() {
    let (released, home) = (restored(), Home::new());
    let ledger = sample(&released, "ledger");
    home.printed("import", &ledger, &[released.path("notes.json").to_str().unwrap()]);
    assert_knows_the_ledger(&home, &ledger);
    home.printed("export", &ledger, &["json", "again.json"]);
    let notes = |home: &Home, name: &str| read_json(home, name)["notes"].take();
    assert_kept(&notes(&home, "again.json"), &notes(&released, "notes.json"), "notes");
}

#[test]
fn the_report_and_the_answer_verify_and_the_report_can_be_reviewed() {
    let (released, home) = (restored(), Home::new());
    let ledger = sample(&released, "ledger");
    let verified = |name: &str| home.printed("verify", released.path(name), &[ledger.to_str().unwrap()]);
    assert_has(&verified("report/report.json"), &["7 of 7 citations verified"]);
    assert_has(&verified("answer.json"), &["1 of 1 citations verified"]);

    let before = read_json(&released, "report/report.json");
    let page = released.read("report/report.md");
    released.printed("review", "report/report.json", &["verdict", "malicious", "--reason", "Seen again"]);
    assert_eq!(released.read("report/earlier-report.md"), page);
    let after = read_json(&released, "report/report.json");
    for part in ["findings", "sample", "calls"] {
        assert!(!before[part].is_null(), "the report has no {part}");
        assert_kept(&after[part], &before[part], part);
    }
    assert_has(&released.read("report/report.md"), &["Copies its own name", "Seen again"]);
}

/// Adds a program to the store as the release would have, with the id `aaaa…`.
fn add_stored(home: &Home, file: &Path, arch: &str, given_arch: Option<&str>) {
    const ADD: &str = "import hashlib, shutil, sqlite3, sys
file, arch, options = sys.argv[1:]
sha256 = hashlib.sha256(open(file, 'rb').read()).hexdigest()
shutil.copy(file, 'home/samples/' + sha256)
with sqlite3.connect('home/store.sqlite') as store:
    store.execute('INSERT INTO programs VALUES (?, ?, ?, ?, ?, ?, 1)', ['a' * 16, sha256, '', arch, 'added', options])
    store.execute('INSERT INTO branches VALUES (1000, ?, ?, NULL, NULL)', ['a' * 16, 'main'])";
    let options = json!({ "arch": given_arch, "base": null, "entry": null, "slice": null, "layout": null, "side_files": [], "origin": null });
    let mut python = Command::new("python3");
    fixtures::run(
        python.args(["-c", ADD]).arg(file).args([arch, &options.to_string()]).current_dir(home.path("")),
    );
}

#[test]
fn a_file_that_was_stored_as_plain_bytes_stays_so_when_its_format_becomes_known() {
    let (home, fresh) = (restored(), Home::new());
    let file = home.write("blocks", fixtures::uf2(&[0x70, 0x47], 0x1000));
    add_stored(&home, &file, "arm", Some("arm"));
    assert_eq!(home.open(&file).call("open_binary", json!({}))["format"], "raw");
    assert_eq!(fresh.open(&file).call("open_binary", json!({ "arch": "arm" }))["format"], "uf2");
}

#[test]
fn a_program_stays_the_same_when_its_processor_is_told_more_exactly() {
    let home = restored();
    let file = fixtures::processors::build_for(
        fixtures::Subject::Zlib,
        fixtures::Target::Cross("mips-linux-gnu"),
        "-mmicromips",
    )
    .stripped;
    add_stored(&home, &file, "mips", None);
    for options in [json!({}), json!({ "code_page": "1251" })] {
        let info = home.open(&file).call("open_binary", options);
        assert_eq!([&info["id"], &info["arch"]], [&"a".repeat(16), "micromips"]);
    }
}
