//! `identify` and `extract`, against the tools that define the right answers.

use std::fs;
use std::path::Path;
use std::process::Command;

use fixtures::lookalikes::{self, MINGW32, upx};
use fixtures::{Subject, Target, run};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, column, text, tour};
use crate::triage::{UNIX, WINDOWS, analyze, assert_verifies, findings, missed};

fn zip(home: &Home, flags: &[&str], archive: &str, members: &[&str]) -> std::path::PathBuf {
    run(Command::new("zip").current_dir(home.path("")).arg("-q").args(flags).arg(archive).args(members));
    home.path(archive)
}

fn section(home: &Home, file: &Path, name: &str) -> Vec<u8> {
    run(Command::new("x86_64-w64-mingw32-objcopy")
        .args(["-O", "binary", "-j", name])
        .arg(file)
        .arg(home.path("section")));
    fs::read(home.path("section")).unwrap()
}

#[test]
fn what_upx_has_packed_comes_out_as_upx_gives_it() {
    for target in [MINGW32, Target::Mingw, Target::Gcc] {
        for method in ["--nrv2b", "--nrv2d", "--nrv2e", "--lzma"] {
            let (home, plain) = (Home::new(), fixtures::build(Subject::Zlib, target, "-O2").stripped);
            let packed = upx(&plain, method, &home.path("packed"));
            assert_has(&home.printed("identify", &packed, &[]), &["UPX", &method[2..].to_uppercase()]);
            home.printed("extract", &packed, &["upx", "--to", "ours"]);
            let (ours, theirs) = (home.path("ours"), upx(&packed, "-d", &home.path("theirs")));
            if !target.is_windows() {
                assert!(fs::read(&ours).unwrap() == fs::read(&theirs).unwrap(), "{method}");
                continue;
            }
            for name in [".text", ".data", ".rdata"] {
                let expected = section(&home, &theirs, name);
                assert!(
                    !expected.is_empty() && section(&home, &ours, name) == expected,
                    "{target:?} {method} {name}"
                );
            }
            let imports = |file: &Path| home.printed("imports", file, &[]).to_lowercase();
            assert_eq!(imports(&ours), imports(&theirs), "{target:?} {method}");
        }
    }
}

#[test]
fn emulating_a_stub_gives_a_program_with_its_imports() {
    for (target, method) in [(MINGW32, "--nrv2b"), (Target::Mingw, "--lzma")] {
        let home = Home::new();
        let packed =
            lookalikes::Lookalike(target, "-O2", lookalikes::Packing::Upx(method)).make(&home.path("packed"));
        home.printed("extract", packed, &["emulated", "--to", "dumped"]);
        assert_has(&home.printed("imports", "dumped", &[]), &["RegSetValueExA", "InternetReadFile"]);
        assert_eq!(
            missed(&analyze(&home, &home.path("dumped"), &[]), &lookalikes::WINDOWS),
            [""; 0],
            "{target:?}"
        );
    }
}

#[test]
fn hashes_agree_with_their_own_tools() {
    for file in [WINDOWS.plain(), fixtures::wheel_module("win32", "pyd")] {
        let ours = Home::new().open(&file).call("identify", json!({}));
        let mut pefile = Command::new(fixtures::python_tool("python"));
        pefile.args(["-c", "import pefile, sys; print(pefile.PE(sys.argv[1]).get_imphash())"]);
        let mut tlsh = Command::new("tlsh");
        tlsh.arg("-f");
        for (field, mut tool) in [
            ("md5", Command::new("md5sum")),
            ("ssdeep", Command::new("ssdeep")),
            ("tlsh", tlsh),
            ("imphash", pefile),
        ] {
            assert_has(&run(tool.arg(&file)), &[ours[field].as_str().unwrap().trim_start_matches("T1")]);
        }
    }
}

#[test]
fn a_signature_is_read_and_one_that_does_not_fit_is_a_finding() {
    let home = Home::new();
    let tool =
        |name: &str, flags: &str| run(Command::new(name).current_dir(home.path("")).args(flags.split(' ')));
    home.write("plain.exe", fs::read(tour(Target::Mingw).stripped).unwrap());
    tool("openssl", "req -x509 -newkey rsa:2048 -nodes -subj /CN=Fixture -keyout key.pem -out cert.pem");
    tool("osslsigncode", "sign -certs cert.pem -key key.pem -in plain.exe -out signed.exe");
    let sample = analyze(&home, &home.path("signed.exe"), &[])["sample"].take();
    assert_has(&sample["signers"].to_string(), &["CN=Fixture", "\"matches_file\":true"]);
    assert_eq!(sample["overlay"], Value::Null);
    assert_has(sample["compiler"].as_str().unwrap(), &["GCC"]);
    let mut bytes = fs::read(home.path("signed.exe")).unwrap();
    bytes[0x50] ^= 1;
    assert!(
        column(findings(&analyze(&home, &home.write("altered.exe", bytes), &[])), "rule")
            .contains(&"invalid-signature")
    );
}

#[test]
fn files_are_followed_through_archives_and_overlays() {
    let home = Home::new();
    home.write(
        "dropper é",
        [fs::read(tour(Target::Gcc).stripped).unwrap(), fs::read(WINDOWS.plain()).unwrap()].concat(),
    );
    home.write("notes.txt", "Nothing to see.");
    zip(&home, &[], "inner.zip", &["dropper é"]);
    let archive = zip(&home, &["-P", "infected"], "outer.zip", &["inner.zip", "notes.txt"]);
    let report = analyze(&home, &archive, &[]);
    assert_eq!(column(report["recovered"].as_array().unwrap(), "format"), ["zip", "elf", "pe", "text"]);
    assert_eq!(missed(&report, &lookalikes::WINDOWS), [""; 0]);
    assert_verifies(&report, &archive, &[]);
}

#[test]
fn an_archive_that_cannot_be_read_whole_is_undetermined() {
    let home = Home::new();
    home.write("0.zip", fs::read(UNIX.plain()).unwrap());
    home.write("zeros", vec![0; 3 << 20]);
    home.write("run.ps1", "exit");
    (1..=8)
        .for_each(|level| drop(zip(&home, &[], &format!("{level}.zip"), &[&format!("{}.zip", level - 1)])));
    let cases = [
        (zip(&home, &["-P", "secret"], "locked.zip", &["0.zip"]), "password"),
        (zip(&home, &[], "bomb.zip", &["zeros"]), "larger than 1 MB"),
        (zip(&home, &[], "script.zip", &["run.ps1"]), "their code is not read"),
        (home.path("8.zip"), "depth"),
        (home.write("cut.zip", b"PK\x03\x04 and no more"), "damaged"),
    ];
    for (file, why) in cases {
        let verdict = analyze(&home, &file, &["--max-file-mb", "1"])["verdict"].take();
        assert_eq!(verdict["classification"], "undetermined");
        assert_has(verdict["rationale"].as_str().unwrap(), &[why]);
    }
    assert_has(text(&home.run("extract", "1.zip", &["member:0", "--to", "zeros"]).stderr), &["zeros exists"]);
}
