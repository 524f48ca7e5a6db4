//! The command line's manners: usage, paging, configuration and terminals.

use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use fixtures::Target;
use serde_json::{Value, json};

use crate::support::{EXECUTABLE, Home, assert_has, assert_lacks, text, tour};

#[test]
fn wrong_usage_exits_with_2() {
    let home = Home::new();
    let mistakes: [&[&str]; 6] = [
        &[],
        &["frobnicate"],
        &["decompile", "file"],
        &["xrefs", "file", "main", "--direction", "up"],
        &["functions", "file", "--limit", "x"],
        &["doctor", "--jobs", "0"],
    ];
    for arguments in mistakes {
        let output = home.command().args(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments:?}");
    }
}

#[test]
fn help_has_examples_and_completions_know_the_commands() {
    let home = Home::new();
    for command in ["analyze", "decompile", "functions", "xrefs", "rename", "call"] {
        assert_has(&home.printed(command, "--help", &[]), &[&format!("Examples:\n  reswarm {command} ")]);
    }
    let script = home.write("completions", home.printed("completions", "bash", &[]));
    let complete =
        "source $0; COMP_WORDS=(reswarm dis); COMP_CWORD=1; _reswarm reswarm dis reswarm; echo $COMPREPLY";
    assert_eq!(fixtures::run(Command::new("bash").args(["-c", complete]).arg(script)), "disassemble\n");
}

#[test]
fn pages_add_up_to_the_whole_list() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let (mut gathered, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let page = open.call("list_functions", json!({ "limit": 7, "cursor": cursor }));
        gathered.extend(page["items"].as_array().unwrap().iter().cloned());
        cursor = page["next_cursor"].clone();
        if cursor.is_null() {
            assert_eq!(page["total"], gathered.len());
            break;
        }
    }
    let whole: Value =
        serde_json::from_str(&home.printed("functions", &fixture.stripped, &["--json"])).unwrap();
    assert_eq!(whole["items"], json!(gathered));
    assert_eq!(home.printed("functions", &fixture.stripped, &[]).lines().count(), gathered.len());
}

#[test]
fn bad_arguments_are_named() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    for (tool, arguments, complaint) in [
        ("decompile", json!({ "function": "main" }), "no argument `function`; it takes binary, target"),
        ("decompile", json!({}), "needs `target`"),
        ("decompyle", json!({}), "closest: `decompile`"),
        ("list_strings", json!({ "filter": "/(/" }), "not a valid regular expression"),
        ("list_strings", json!({ "cursor": "nonsense" }), "not a cursor"),
        ("read_memory", json!({ "target": "main", "size": "many" }), "`size`"),
        ("open_binary", json!({ "arch": "vax" }), "choose from x86_64"),
    ] {
        assert_has(&open.refusal(tool, arguments).1, &[complaint]);
    }
    assert_has(&home.call_raw("undo", b"{\"binary\": ").unwrap_err().to_string(), &["not JSON", "line 1"]);
}

#[test]
fn json_as_windows_saves_it_is_read() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let edits = json!({ "action": "comment", "target": "main", "value": "déjà vu" }).to_string();
    let request =
        format!("\u{feff}{:#}", json!({ "binary": fixture.stripped, "edits": edits })).replace('\n', "\r\n");
    let utf16: Vec<_> = request.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [request.as_bytes(), &utf16] {
        assert_eq!(home.call_raw("annotate", bytes).unwrap()["edits"][0]["new"], "déjà vu");
    }
}

#[test]
fn a_path_that_is_not_utf8_opens() {
    let home = Home::new();
    let file = home
        .write(std::ffi::OsStr::from_bytes(b"caf\xe9"), std::fs::read(tour(Target::Gcc).stripped).unwrap());
    assert_has(&home.printed("functions", &file, &[]), &["main"]);
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let home = Home::new();
    let file =
        home.write("padded", [std::fs::read(tour(Target::Gcc).stripped).unwrap(), vec![0; 3 << 20]].concat());
    let complaint = |variable: Option<&str>, flags: &[&str]| {
        let mut command = home.command();
        command.envs(variable.map(|value| ("RESWARM_MAX_FILE_MB", value))).arg("info").arg(&file).args(flags);
        text(&command.output().unwrap().stderr).to_owned()
    };
    home.write("home/config.toml", "\u{feff}# réglages\r\nmax_file_mb = 1\r\n");
    assert_has(&complaint(None, &[]), &["limit is 1 MB"]);
    assert_has(&complaint(Some("2"), &[]), &["limit is 2 MB"]);
    assert_eq!(complaint(Some("2"), &["--max-file-mb", "9"]), "");
    home.write("home/config.toml", "jobs = 2\njbos = 3\n");
    assert_has(&complaint(None, &[]), &["config.toml: line 2", "`jbos`"]);
}

#[test]
fn colour_appears_on_a_terminal_only_and_a_sample_cannot_add_its_own() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let commands: [(&str, &[&str]); 4] =
        [("decompile", &["main"]), ("strings", &[]), ("analyze", &[]), ("disassemble", &["main"])];
    for (command, rest) in commands {
        let output = home.run(command, &fixture.stripped, rest);
        assert_lacks(text(&output.stdout), &["\x1b"]);
        assert_eq!(text(&output.stderr), "");
    }
    let line = format!("'{EXECUTABLE}' decompile '{}' main", fixture.stripped.display());
    let mut script = Command::new("script");
    script
        .args(["-qec", &line, "/dev/null"])
        .env("RESWARM_HOME", home.store())
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    assert_has(&fixtures::run(&mut script), &["\x1b[32m\"\\033[2J<script>"]);
}
