//! Files that cannot be opened, and files that are damaged.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use fixtures::{Original, Target};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, text, tour};

#[test]
fn a_file_that_cannot_be_opened_gets_one_line_and_leaves_nothing() {
    let home = Home::new();
    fixtures::run(Command::new("mkfifo").arg(home.path("pipe")));
    File::create(home.path("huge")).unwrap().set_len(3 << 30).unwrap();
    symlink("loop", home.path("loop")).unwrap();
    let mut other_processor = fs::read(tour(Target::Gcc).stripped).unwrap();
    other_processor[18] = 22;
    for (file, cause) in [
        (home.write("empty", ""), "is empty"),
        (home.write("notes.txt", "hello\r\n"), "looks like text"),
        (home.write("blob", [1, 2, 3, 4, 5]), "starts with 01 02 03 04"),
        (home.write("stub", b"\x7fELF\x02\x01"), "header is cut off"),
        (home.write("dos.exe", b"MZ and nothing more"), "no PE header"),
        (home.write("mainframe", other_processor), "unsupported processor"),
        (home.path("line\nbreak\x1b[2J"), "no such file"),
        (home.path("pipe"), "is a pipe"),
        (home.path("loop"), "cannot read it"),
        (home.path("huge"), "too large"),
    ] {
        let output = home.run("info", &file, &[]);
        let complaint = text(&output.stderr);
        assert_eq!(
            (output.status.code(), complaint.lines().count(), output.stdout.len()),
            (Some(1), 1, 0),
            "{complaint}"
        );
        assert!(complaint.contains(cause) && !complaint.contains('\x1b'), "{complaint}");
        let error: Value = serde_json::from_slice(&home.run("info", &file, &["--json"]).stdout).unwrap();
        assert_has(error["error"]["message"].as_str().unwrap(), &[cause]);
    }
    assert_has(text(&home.run("info", home.path(""), &[]).stderr), &["is a folder"]);
    assert_eq!(fs::read_dir(home.store().join("samples")).unwrap().count(), 0);
}

#[test]
fn a_cut_off_file_gives_what_is_left_with_a_warning() {
    for (target, length) in [(Target::Gcc, 0x1400), (Target::Mingw, 0x2000)] {
        let (home, fixture) = (Home::new(), tour(target));
        let open = home.open(home.write("part", &fs::read(&fixture.stripped).unwrap()[..length]));
        let info = open.call("open_binary", json!({}));
        assert_has(&info["warnings"].to_string(), &["cut off"]);
        assert_has(&open.code(&crate::support::hex(fixture.address_of("checksum"))), &["* 0x1f"]);
    }
}

#[test]
fn one_bad_file_does_not_stop_the_others() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let twin = home.write("elsewhere/tour", fs::read(tour(Target::Clang).stripped).unwrap());
    let output = home
        .command()
        .arg("analyze")
        .args([&home.write("empty", ""), &fixture.stripped, &twin])
        .args(["-o", "out"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(home.path("out/tour/report.json").exists() && home.path("out/tour-2/report.json").exists());
}

#[test]
fn mutated_files_open_or_are_refused_but_never_break_a_worker() {
    let home = Home::new();
    for Original { name, bytes: original, arguments } in fixtures::originals(&home.path("")) {
        let mutants: Vec<_> =
            (0..30).map(|seed| home.write(format!("{seed}"), fixtures::mutate(&original, seed))).collect();
        let output =
            home.command().arg("analyze").args(&mutants).args(arguments).arg("--json").output().unwrap();
        let results: Vec<Value> =
            text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(results.len(), mutants.len(), "{}", text(&output.stderr));
        for (seed, result) in results.iter().enumerate() {
            assert!(
                result["schema"] == 1
                    || ["unsupported_file", "invalid_argument"]
                        .iter()
                        .any(|code| result["error"]["code"] == *code),
                "{name}, seed {seed}: {result}"
            );
        }
    }
}
