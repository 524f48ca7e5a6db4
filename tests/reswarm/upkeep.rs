//! The store as a thing on disk: checked, private, whole in one file, copied, emptied and kept small.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fixtures::Target;
use fixtures::fleet::until;
use serde_json::{Value, json};

use crate::support::{Home, assert_has, batch, column, ledger, lua, text, tour};
use crate::triage::{UNIX, analyze};

fn samples(home: &Home) -> Vec<PathBuf> {
    home.files("home/samples").into_keys().collect()
}

fn size(home: &Home, folder: &str) -> u64 {
    home.files(folder).values().sum()
}

fn programs(home: &Home) -> Vec<Value> {
    home.call_raw("list_binaries", b"{}").unwrap()["items"].as_array().unwrap().clone()
}

/// Whether `doctor` passes, and the status and the detail of one of its checks.
fn diagnosis(command: &mut Command, name: &str) -> (bool, String) {
    let output = command.args(["doctor", "--json"]).output().unwrap();
    let all: Value = serde_json::from_slice(&output.stdout).unwrap();
    let check = all["checks"].as_array().unwrap().iter().find(|it| it["name"] == name);
    let check = check.unwrap_or_else(|| panic!("there is no check of {name}: {all}"));
    (output.status.success(), format!("{} {}", check["status"], check["detail"]))
}

#[test]
fn a_damaged_copy_is_never_analysed_and_the_file_mends_it() {
    let (home, file) = (Home::new(), tour(Target::Gcc).stripped);
    let id = home.open(&file).call("open_binary", json!({}))["id"].take();
    let id = id.as_str().unwrap();
    home.open(&file).rename("main", "begin_here");
    let mut bytes = fs::read(&file).unwrap();
    let place = bytes.windows(5).position(|it| it == b"hello").unwrap();
    bytes[place] = b'j';
    fs::write(&samples(&home)[0], bytes).unwrap();
    fs::remove_dir_all(home.path("home/cache")).unwrap();

    assert_has(&home.complaint("strings", id, &[]), &["is damaged", "open the file by its path"]);
    let (has_passed, store) = diagnosis(&mut home.command(), "store");
    assert!(!has_passed && store.contains(id), "{store}");
    assert_has(&home.printed("strings", &file, &[]), &["hello"]);
    assert_has(&home.printed("decompile", id, &["begin_here"]), &["qsort("]);
    assert!(diagnosis(&mut home.command(), "store").0);
}

#[test]
fn doctor_finds_a_corrupt_store_and_no_backup_is_made_of_it() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    home.open(&file).edit(&[("comment", "main", None, &"long ".repeat(3000))]);
    home.printed("backup", "copy", &[]);
    let (sound, mut bytes) = (home.files("copy"), fs::read(home.path("home/store.sqlite")).unwrap());
    let length = bytes.len();
    bytes[length - 3 * 4096..].fill(0xff);
    home.write("home/store.sqlite", bytes);
    let (has_passed, store) = diagnosis(&mut home.command(), "store");
    assert!(!has_passed && store.contains("is corrupt"), "{store}");
    assert_has(&home.complaint("backup", "copy", &[]), &["is corrupt"]);
    assert_eq!(home.files("copy"), sound);
}

#[test]
fn a_host_that_forbids_jails_is_told_the_remedy() {
    let home = Home::new();
    let stand_in =
        "#!/bin/sh\necho 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2\nexit 1\n";
    fs::set_permissions(home.write("bin/bwrap", stand_in), fs::Permissions::from_mode(0o755)).unwrap();
    let command = || {
        let mut command = home.command();
        command.env("PATH", format!("{}:/usr/bin:/bin", home.path("bin").display()));
        command
    };
    for name in ["patching", "debugger"] {
        assert_has(&diagnosis(&mut command(), name).1, &["warning", "RTM_NEWADDR", "bwrap-userns-restrict"]);
    }
    let patched =
        command().arg("patch").arg(ledger(Target::Gcc).stripped).args(["main", "assembly", "ret"]).output();
    assert_has(text(&patched.unwrap().stderr), &["user namespaces"]);
}

/// The comments that a copy of the database alone has.
fn comments_in_copy(home: &Home, file: &Path) -> Vec<Value> {
    let other = Home::new();
    other.write("home/store.sqlite", fs::read(home.path("home/store.sqlite")).unwrap());
    other.open(file).list("search", json!({ "kind": "comments" }))
}

#[test]
fn after_an_exit_or_sigterm_the_database_alone_has_every_edit() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    // While another process has the store open, SQLite leaves its log alone.
    let (other, server) = (home.serve(&[]), home.serve(&[]));
    other.connect().tool("open_binary", &json!({ "binary": file }));
    home.open(&file).edit(&[("comment", "main", None, "First")]);
    assert_eq!(column(&comments_in_copy(&home, &file), "text"), ["First"]);

    let mut edit = batch(&[("comment", "main", None, "Second")]);
    edit["binary"] = json!(file);
    server.connect().call("annotate", &edit).unwrap();
    server.terminate();
    assert_eq!(column(&comments_in_copy(&home, &file), "text"), ["Second"]);
}

#[test]
fn nobody_else_can_read_a_store_in_a_folder_that_is_open_to_all() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    fs::create_dir(home.store()).unwrap();
    fs::set_permissions(home.store(), fs::Permissions::from_mode(0o755)).unwrap();
    let server = home.serve(&[]);
    server.connect().tool("decompile", &json!({ "binary": file, "target": "main" }));
    home.printed("backup", "copy", &[]);
    let entries = Vec::from_iter(fs::read_dir(home.store()).unwrap().map(|it| it.unwrap().path()));
    assert!(entries.contains(&home.path("home/store.sqlite-wal")));
    for path in entries.into_iter().chain(home.files("copy").into_keys()) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn a_backup_is_a_store_and_replaces_only_an_earlier_backup() {
    let (home, elsewhere) = (Home::new(), Home::new());
    let file = home.write("ledger", fs::read(ledger(Target::Gcc).stripped).unwrap());
    let id = home.open(&file).call("open_binary", json!({}))["id"].take();
    let _in_use = home.serve(&[]);
    for name in ["first_name", "second_name"] {
        home.open(&file).rename("main", name);
        home.printed("backup", elsewhere.store(), &[]);
    }
    fs::remove_file(file).unwrap();
    let restored = elsewhere.open(id.as_str().unwrap());
    assert_has(&restored.code("main"), &["second_name("]);

    restored.rename("main", "made_there");
    assert_has(&home.complaint("backup", elsewhere.store(), &[]), &["has been changed"]);
    assert_has(&restored.code("main"), &["made_there("]);
}

#[test]
fn remove_refuses_edits_unless_it_is_forced_and_spares_all_else() {
    let (home, edited, plain) = (Home::new(), ledger(Target::Gcc).stripped, tour(Target::Gcc).stripped);
    home.open(&edited).edit(&[("comment", "main", None, "A confidential remark")]);
    home.printed("decompile", &plain, &["main"]);
    assert_has(&home.complaint("remove", &edited, &[]), &["has edits", "--force"]);
    assert_has(&home.complaint("remove", &plain, &["--read-only"]), &["read-only"]);
    home.printed("remove", &plain, &[]);
    assert_eq!((programs(&home).len(), samples(&home).len()), (1, 1));
    assert_has(&home.open(&edited).code("main"), &["A confidential remark"]);

    home.printed("remove", programs(&home)[0]["id"].as_str().unwrap(), &["--force"]);
    assert!(programs(&home).is_empty() && samples(&home).is_empty() && edited.exists());
    let found = Command::new("grep").args(["-rq", "confidential"]).arg(home.store()).status().unwrap();
    assert_eq!(found.code(), Some(1));
    assert_has(&home.complaint("remove", &edited, &[]), &["not in the store"]);
}

#[test]
fn removing_an_archive_takes_its_members_along_unless_they_have_edits() {
    let home = Home::new();
    let members = [ledger(Target::Gcc).stripped, UNIX.plain()];
    fixtures::run(Command::new("zip").args(["-qj", "both.zip"]).args(&members).current_dir(home.path("")));
    let report = analyze(&home, &home.path("both.zip"), &[]);
    let edited = report["recovered"][0]["sha256"].as_str().unwrap();
    home.open(edited).rename("main", "begin_here");
    assert_has(&home.printed("remove", "both.zip", &[]), &["kept"]);
    assert_eq!((programs(&home).len(), samples(&home).len()), (1, 1));
    assert_has(&home.open(edited).code("begin_here"), &["begin_here("]);
}

#[test]
fn prune_frees_what_no_program_refers_to() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let id = home.open(&file).call("open_binary", json!({}))["id"].take();
    home.printed("identify", home.write("letter.txt", "no program ".repeat(1000)), &[]);
    assert_eq!(samples(&home).len(), 2);
    let pruned: Value = serde_json::from_str(&home.printed("prune", "--json", &[])).unwrap();
    assert!(pruned["file_count"] == 1 && pruned["freed_bytes"].as_u64().unwrap() >= 11_000, "{pruned}");
    assert_eq!(samples(&home).len(), 1);
    assert_has(&home.open(id.as_str().unwrap()).code("main"), &["strncpy("]);
}

#[test]
fn the_cache_stays_under_its_cap() {
    let (home, bytes) = (Home::new(), fs::read(lua().stripped).unwrap());
    home.write("home/cache/thesis.txt", "years of work");
    let open_copies = |numbers: std::ops::Range<u8>, cap: &str| {
        for number in numbers {
            let copy = home.write("copy", [&bytes[..], &[number]].concat());
            assert_has(&home.printed("decompile", copy, &["main", "--max-cache-mb", cap]), &["main("]);
        }
        size(&home, "home/cache")
    };
    assert!(open_copies(0..16, "100") > 1 << 20);
    assert!(open_copies(16..20, "1") <= 1 << 20);
    assert_eq!(home.read("home/cache/thesis.txt"), "years of work");
}

#[test]
fn an_interrupted_open_leaves_nothing_behind() {
    const LITTLE: u64 = 1 << 20;
    for signal in ["-TERM", "-KILL"] {
        let home = Home::new();
        let mut command = home.command();
        let mut child = command.arg("info").arg(fixtures::libllvm()).stdout(Stdio::null()).spawn().unwrap();
        until(|| size(&home, "home") > 10 * LITTLE);
        fixtures::run(Command::new("sh").args(["-c", "kill $0 $1", signal, &child.id().to_string()]));
        assert!(!child.wait().unwrap().success());
        // A process that is killed outright cannot tidy up, so the next one does.
        assert!(signal == "-KILL" || size(&home, "home") < LITTLE);
        assert!(programs(&home).is_empty() && size(&home, "home") < LITTLE);
    }
}

#[test]
fn a_small_archive_cannot_fill_the_store() {
    let home = Home::new();
    let program = fs::read(UNIX.plain()).unwrap();
    home.write("padded", [program, vec![0; 40 << 20]].concat());
    fixtures::run(Command::new("zip").args(["-q9", "small.zip", "padded"]).current_dir(home.path("")));
    let report = analyze(&home, &home.path("small.zip"), &[]);
    assert_ne!(report["verdict"]["classification"], "nothing_found");
    assert!(column(report["findings"].as_array().unwrap(), "rule").contains(&"traces-itself"));
    assert!(size(&home, "home") < 2 << 20, "{:#?}", home.files("home"));
    assert!(diagnosis(&mut home.command(), "store").0);
}
