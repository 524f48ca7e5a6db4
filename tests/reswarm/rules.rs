//! Each rule of behaviour, against its own example.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Home, assert_has, column, text};
use crate::triage::{UNIX, analyze, findings};

/// A rule is reported in only a few functions, so examples that look alike go into different programs.
const PROGRAMS: usize = 5;
const WINDOWS_LIBRARIES: &str = "ws2_32 wininet urlmon ntdll crypt32 gdi32 winmm vfw32 mpr";

/// The id and the example of each rule that has one, in the files whose platform is wanted.
pub fn examples(is_wanted: impl Fn(Option<&str>) -> bool) -> Vec<(String, String)> {
    let mut paths = Vec::from_iter(
        fs::read_dir(fixtures::root().join("crates/front/triage/data/rules"))
            .unwrap()
            .map(|it| it.unwrap().path()),
    );
    paths.sort();
    let files =
        paths.iter().map(|it| toml::from_str::<toml::Table>(&fs::read_to_string(it).unwrap()).unwrap());
    let rules = files
        .filter(|it| is_wanted(it.get("platform").and_then(|it| it.as_str())))
        .filter_map(|it| it.get("rule")?.as_array().cloned());
    rules
        .flatten()
        .filter(|rule| rule.get("example").is_some())
        .map(|rule| ["id", "example"].map(|field| rule[field].as_str().unwrap().to_owned()).into())
        .collect()
}

fn compile(home: &Home, platform: &str, functions: &str) -> PathBuf {
    let (source, program) = (
        home.write(
            "examples.c",
            format!("#include \"examples.h\"\n{functions}\nint main(void) {{ return 0; }}\n"),
        ),
        home.path("examples.exe"),
    );
    let mut compiler = Command::new(if platform == "windows" { "x86_64-w64-mingw32-gcc" } else { "gcc" });
    compiler
        .args(["-w", "-fpermissive", "-fno-builtin", "-I"])
        .arg(fixtures::source(""))
        .arg(source)
        .arg("-o")
        .arg(&program);
    fixtures::run(
        compiler
            .args(WINDOWS_LIBRARIES.split(' ').filter(|_| platform == "windows").map(|it| format!("-l{it}"))),
    );
    program
}

fn each_rule_matches_its_example(platform: &str) {
    let (all, mut missed) = (examples(|it| it.is_none_or(|it| it == platform)), Vec::new());
    assert!(all.len() >= 90);
    for first in 0..PROGRAMS {
        let (home, own) = (Home::new(), Vec::from_iter(all.iter().skip(first).step_by(PROGRAMS)));
        let name = |id: &str| format!("example_{}", id.replace('-', "_"));
        let functions = String::from_iter(
            own.iter().map(|(id, example)| format!("void {}(void) {{\n{example}\n}}\n", name(id))),
        );
        let report = analyze(&home, &compile(&home, platform, &functions), &[]);
        missed.extend(own.into_iter().map(|it| &it.0).filter(|id| {
            !findings(&report).iter().any(|it| it["rule"] == **id && it["function"] == name(id))
        }));
    }
    assert!(missed.is_empty(), "{missed:?}");
}

#[test]
fn each_unix_rule_matches_its_example() {
    each_rule_matches_its_example("unix");
}

#[test]
fn each_windows_rule_matches_its_example() {
    each_rule_matches_its_example("windows");
}

#[test]
fn imports_alone_and_calls_with_other_arguments_show_no_behaviour() {
    let code = "void *table[] = {WriteProcessMemory, CreateRemoteThread, VirtualAllocEx, URLDownloadToFileA, WinExec};
        void hook(void) { SetWindowsHookExA(WH_CBT, p, 0, 0); VirtualAlloc(0, 0x40, MEM_COMMIT, PAGE_READWRITE); }
        void read_key(void) { RegOpenKeyA(p, \"Software\\\\Microsoft\\\\Windows\\\\CurrentVersion\\\\Run\", p); }";
    let home = Home::new();
    assert_eq!(column(findings(&analyze(&home, &compile(&home, "windows", code), &[])), "rule"), [""; 0]);
}

#[test]
fn a_users_rule_adds_to_ours_or_replaces_one() {
    let home = Home::new();
    let rule = |id: &str, term: &str| {
        format!("[[rule]]\r\nid = '{id}'\r\nclaim = 'Mine'\r\nseverity = 'info'\r\nall = [{{ {term} }}]\r\n")
    };
    home.write(
        "mine/é.toml",
        format!(
            "\u{feff}{}{}",
            rule("pid", "call = 'access @open', text = ['~\\.pid$']"),
            rule("cron-job", "call = 'none'")
        ),
    );
    let report = analyze(&home, &UNIX.plain(), &["--rules", "mine"]);
    let rules = column(findings(&report), "rule");
    assert!(
        rules.contains(&"pid") && rules.contains(&"reverse-shell") && !rules.contains(&"cron-job"),
        "{rules:?}"
    );
    for (term, complaint) in [
        ("cal = 'a'", "line 5: unknown field `cal`"),
        ("call = '@nope'", "no list `@nope`"),
        ("string = ['~(']", "not valid"),
        ("is = [1]", "needs one of"),
    ] {
        home.write("bad.toml", rule("bad", term));
        assert_has(
            text(&home.run("analyze", UNIX.plain(), &["--rules", "bad.toml"]).stderr),
            &["bad.toml", complaint],
        );
    }
    home.write("empty.toml", "");
    assert_has(text(&home.run("analyze", UNIX.plain(), &["--rules", "empty.toml"]).stderr), &["has no rule"]);
}
