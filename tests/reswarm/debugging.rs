//! Real LLDB: on a local process, on `lldb-server`, under qemu, and on a pool of devices.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fixtures::model::{Format, Move, ScriptedModel};
use fixtures::{Fixture, Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, hex, number, text};

fn watched(target: Target) -> Fixture {
    fixtures::build(Subject::Own("watched.c"), target, "-O1")
}

/// Gives the stripped program the names that an analyst would.
fn named(home: &Home, fixture: &Fixture) -> PathBuf {
    let file = home.write("a prögram", fs::read(&fixture.stripped).unwrap());
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    for name in ["weigh", "twice", "add"] {
        home.open(&file).rename(&hex(fixture.address_of(name)), name);
    }
    file
}

fn command(home: &Home, tool: &str, file: &Path, rest: &[&str]) -> Command {
    let mut command = home.command();
    command.arg(tool).arg(file).args(rest).args(["--allow-execute", "--json"]).stdout(Stdio::piped());
    command.env("TMPDIR", home.store());
    command
}

fn finished(child: Child) -> Value {
    serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
}

fn run(home: &Home, tool: &str, file: &Path, rest: &[&str]) -> Value {
    finished(command(home, tool, file, rest).spawn().unwrap())
}

/// Stops in the second call of `add`, and changes its argument from 2 to 40.
const SCRIPT: &[&str] = &["break add", "continue", "continue", "stack", "delete add"];

#[track_caller]
fn assert_followed(home: &Home, fixture: &Fixture, register: &str, rest: &[&str]) -> Value {
    let (read, set) = (format!("registers {register}"), format!("set {register} 40"));
    let commands = [SCRIPT, &[&read, &set, "step", "finish", "continue"], rest].concat();
    let result = run(home, "debug", &named(home, fixture), &commands);
    let (items, entry) = (&result["items"], fixture.address_of("add"));
    assert_eq!(items[2]["state"]["at"]["address"], hex(entry), "{result:#}");
    assert_eq!(number(&items[2]["state"]["at"]["runtime"]), number(&result["base"]) + entry);
    assert_ne!(result["base"], "0x0");
    assert_has(items[3]["stack"][1]["name"].as_str().unwrap(), &["main+0x"]);
    assert_eq!(items[5]["registers"][register], "0x2");
    assert_eq!(items[7]["state"]["reason"], "step");
    assert_has(items[8]["state"]["at"]["name"].as_str().unwrap(), &["main+0x"]);
    assert_eq!(items[9]["state"]["exit_status"], 1 + 40 + 3, "{result:#}");
    result
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// A device whose stub is `lldb-server` on loopback.
fn device(name: &str, program: &Path, argument: &str) -> String {
    let address = free_address();
    let start = json!(["/usr/bin/lldb-server-19", "gdbserver", address, "--", program, argument]);
    format!("[devices.{name}]\naddress = '{address}'\nstart = {start}\n")
}

/// The command lines that mention this home.
fn processes(home: &Home) -> Vec<String> {
    let all =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|it| fs::read(it.path().join("cmdline")).ok());
    let lines = all.map(|it| String::from_utf8_lossy(&it).into_owned());
    lines.filter(|it| it.contains(home.path("").to_str().unwrap())).collect()
}

#[track_caller]
fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "never so: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_local_process_is_followed_by_our_names() {
    let result = assert_followed(&Home::new(), &watched(Target::Gcc), "rdi", &["--stdin", "Zoë\n"]);
    assert_has(result["printed"].as_str().unwrap(), &["read Zoë"]);
}

#[test]
fn lldb_server_on_loopback_is_followed() {
    let (home, fixture) = (Home::new(), watched(Target::Gcc));
    home.configure(&device("bench", &fixture.stripped, "quiet"));
    assert_eq!(assert_followed(&home, &fixture, "rdi", &["--device", "bench"])["device"], "bench");
}

#[test]
fn an_aarch64_program_is_followed_under_qemu_on_a_socket() {
    let (home, fixture) = (Home::new(), watched(Target::Cross("aarch64-linux-gnu")));
    assert_followed(&home, &fixture, "x0", &[]);
    let socket = home.path("stub");
    let start =
        json!(["/usr/bin/qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-g", socket, fixture.stripped]);
    home.configure(&format!("[devices.board]\nsocket = {}\nstart = {start}", json!(socket)));
    assert_followed(&home, &fixture, "x0", &["--device", "any"]);
}

#[test]
fn a_stub_is_reached_through_ssh() {
    let (home, fixture) = (Home::new(), watched(Target::Gcc));
    // It does what `ssh -W ADDRESS -- HOST` would, on this machine.
    let tunnel = "#!/bin/bash\n[ \"$8\" = root@phone ] && exec 3<>\"/dev/tcp/${6/://}\" || exit 255\ncat <&3 &\nexec cat >&3\n";
    fs::set_permissions(home.write("bin/ssh", tunnel), fs::Permissions::from_mode(0o755)).unwrap();
    home.configure(&format!("{}ssh = 'root@phone'", device("phone", &fixture.stripped, "quiet")));
    let mut debug =
        command(&home, "debug", &named(&home, &fixture), &["break add", "continue", "--device", "phone"]);
    let result =
        finished(debug.env("PATH", format!("{}:/usr/bin:/bin", home.path("bin").display())).spawn().unwrap());
    assert_eq!(result["items"][1]["state"]["at"]["name"], "add", "{result:#}");
}

#[test]
fn an_attached_process_is_left_running() {
    let home = Home::new();
    let file = named(&home, &watched(Target::Gcc));
    let mut process = Command::new(&file).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let syscall = format!("/proc/{}/syscall", process.id());
    eventually("it reads", || fs::read_to_string(&syscall).is_ok_and(|it| it.starts_with("0 0x0 ")));
    let result = run(&home, "debug", &file, &["break add", "read 0 4", "--pid", &process.id().to_string()]);
    assert_eq!(result["items"][1]["memory"]["hex"], "7f454c46", "{result:#}");
    let pid = process.id().to_string();
    let other = run(&home, "debug", &crate::support::lua().stripped, &["break main", "--pid", &pid]);
    assert_has(&other["items"][0]["error"].to_string(), &["does not see this file"]);
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps.lines().find(|it| it.ends_with("/libc.so.6")).unwrap();
    let library = run(&home, "debug", first[first.find('/').unwrap()..].as_ref(), &["--pid", &pid]);
    assert_eq!(library["base"], format!("0x{}", first.split('-').next().unwrap()), "{library:#}");
    process.stdin.take().unwrap().write_all(b"on\n").unwrap();
    assert_eq!(process.wait().unwrap().code(), Some(6));
}

#[test]
fn memory_is_watched_and_written_and_a_hang_is_interrupted() {
    let home = Home::new();
    let file = named(&home, &watched(Target::Gcc));
    let references = home.open(&file).list("xrefs", json!({ "target": "add", "direction": "from" }));
    home.open(&file).rename(references[0]["to"].as_str().unwrap(), "total");
    let commands = ["watch total", "continue", "read total 4", "write total 10", "delete total", "continue"];
    let items = run(&home, "debug", &file, &commands)["items"].take();
    assert_eq!(
        (&items[1]["state"]["reason"], &items[2]["memory"]["hex"]),
        (&json!("watchpoint"), &json!("01000000")),
        "{items:#}"
    );
    assert_eq!(items[5]["state"]["exit_status"], 0x10 + 2 + 3);

    let result = run(
        &home,
        "debug",
        &file,
        &["continue", "read 0x7000000000", "stack", "--arguments", "hang", "--timeout", "2"],
    );
    assert_eq!(result["items"][0]["state"]["reason"], "timeout", "{result:#}");
    assert_eq!(
        (&result["items"][1]["error"]["code"], &result["items"][2]),
        (&json!("not_found"), &Value::Null)
    );
}

#[test]
fn nothing_runs_unasked_and_a_launch_reaches_no_file_or_socket() {
    let home = Home::new();
    let file = named(&home, &watched(Target::Gcc));
    let (code, message) = home.open(&file).refusal("debug", json!({}));
    assert_eq!(code, "not_allowed");
    assert_has(&message, &["--allow-execute"]);
    let missing =
        finished(command(&home, "debug", &file, &[]).env("PATH", home.only_the_jail()).spawn().unwrap());
    assert_has(&missing["error"].to_string(), &["`lldb-dap` is not on the path", "install LLDB"]);

    for line in ["script print(1)", "platform shell id", "read main 4\nscript 1"] {
        assert_eq!(run(&home, "debug", &file, &[line])["error"]["code"], "invalid_argument", "{line}");
    }
    assert_eq!(
        run(&home, "debug", &file, &["registers `1`"])["items"][0]["error"]["code"],
        "invalid_argument"
    );
    assert_eq!(run(&home, "debug", &file, &["--device", "unlisted"])["error"]["code"], "not_found");
    home.write("attach.py", "reswarm.debug(pid=999999999)");
    let script = command(&home, "script", &file, &["attach.py"]).output().unwrap();
    assert_has(text(&script.stderr), &["may not attach"]);

    let (secret, listener) = (home.write("secret", "key"), TcpListener::bind("127.0.0.1:0").unwrap());
    let arguments = ["reach", secret.to_str().unwrap(), &listener.local_addr().unwrap().port().to_string()];
    assert_has(&fixtures::run(Command::new(&file).args(arguments)), &["file 1, socket 1"]);
    let flags = arguments.iter().flat_map(|it| ["--arguments", it]);
    let result = run(&home, "debug", &file, &Vec::from_iter(flags.chain(["continue"])));
    assert_has(result["printed"].as_str().unwrap(), &["file 0, socket 0"]);
}

#[test]
fn a_run_contradicts_a_wrong_struct_and_finds_an_indirect_call() {
    let aarch64 = Target::Cross("aarch64-linux-gnu");
    for (target, flags) in [(Target::Gcc, "-O1"), (Target::Gcc, "-O2 -fno-plt"), (aarch64, "-O1")] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("watched.c"), target, flags));
        let file = named(&home, &fixture);
        let (open, observe) = (home.open(&file), || run(&home, "observe", &file, &["weigh"]));
        assert_has(&observe()["findings"][0].to_string(), &["\"a1\"", "always an allocation of 24 bytes"]);
        open.edit(&[
            ("declare", "", None, "struct parcel { long mass, id, more[6]; };"),
            ("prototype", "weigh", None, "long weigh(struct parcel *parcel, char *label, char *scale)"),
        ]);
        let result = observe();
        let calls = result["calls"].as_array().unwrap_or_else(|| panic!("{result:#}"));
        assert_eq!(
            Value::from_iter(calls.iter().map(|it| it["result"]["value"].clone())),
            json!(["0x1f", "0x33"]),
            "{result:#}"
        );
        assert_eq!(
            (&calls[0]["arguments"][0]["allocation"]["size"], &calls[0]["arguments"][1]["text"]),
            (&json!(24), &json!("box"))
        );
        let findings = result["findings"].as_array().unwrap();
        assert_eq!(column(findings, "about"), ["parcel", "scale"]);
        assert_has(&json!(findings).to_string(), &["of 64 bytes, but its allocation has 24", "was 0x5"]);

        assert_eq!(result["edits"].as_array().unwrap().len(), 1, "{result:#}");
        open.call("annotate", json!({ "edits": result["edits"] }));
        assert_has(&json!(open.list("xrefs", json!({ "target": "twice" }))).to_string(), &["weigh"]);
        open.edit(&[
            ("declare", "", None, "struct parcel { long mass, id, more; };"),
            ("prototype", "weigh", None, "long weigh(struct parcel *parcel, char *label, long scale)"),
        ]);
        let again = observe();
        assert_eq!((&again["findings"], &again["edits"]), (&json!([]), &json!([])));
    }
}

#[test]
fn three_agents_share_two_devices_and_killing_one_frees_its_own() {
    let home = Home::new();
    let file = named(&home, &watched(Target::Gcc));
    let copies = ["a", "b"].map(|name| (name, home.path(format!("on-{name}"))));
    copies.iter().for_each(|it| assert!(fs::copy(&file, &it.1).is_ok()));
    home.configure(&String::from_iter(copies.iter().map(|(name, path)| device(name, path, "hang"))));
    let runs_on =
        |index: usize| processes(&home).iter().any(|it| it.starts_with(copies[index].1.to_str().unwrap()));
    let agent =
        |rest: &[&str]| command(&home, "debug", &file, rest).args(["--timeout", "600"]).spawn().unwrap();

    let mut first = agent(&["continue", "--device", "any"]);
    eventually("the first has a", || runs_on(0));
    let mut second = agent(&["continue", "--device", "any"]);
    eventually("the second has b", || runs_on(1));
    assert_eq!(
        run(&home, "debug", &file, &["--device", "any", "--timeout", "1"])["error"]["code"],
        "timeout"
    );

    let third = agent(&["break main", "continue", "--device", "any"]);
    second.kill().unwrap();
    second.wait().unwrap();
    let result = finished(third);
    assert_eq!(
        (&result["device"], &result["items"][1]["state"]["at"]["name"]),
        (&json!("b"), &json!("main")),
        "{result:#}"
    );
    eventually("b is idle", || !runs_on(1));
    assert!(runs_on(0));
    first.kill().unwrap();
    first.wait().unwrap();
    eventually("no process is left", || processes(&home).is_empty());
}

#[test]
fn a_specialist_keeps_its_process_between_turns_and_its_lease_ends_with_it() {
    let home = Home::new();
    let file = named(&home, &watched(Target::Gcc));
    home.configure(&["a", "b"].map(|name| device(name, &file, "quiet")).concat());
    let model = ScriptedModel::start(Format::Chat, |asked| match asked.turn {
        _ if asked.has_tool("grade") => Move::call("grade", json!({ "approved": true })),
        0 if asked.has_tool("delegate") => Move::call(
            "delegate",
            json!({ "tasks": [{ "task": "one" }, { "task": "two" }, { "task": "three" }] }),
        ),
        _ if asked.has_tool("delegate") => Move::call("answer", json!({ "text": "Done." })),
        0 => Move::call("debug", json!({ "device": "any", "commands": ["break add", "continue"] })),
        1 => Move::call("debug", json!({ "commands": ["continue", "registers rdi"] })),
        _ => Move::call("report", json!({ "text": "Seen." })),
    });
    home.swarm("ask", &file, &model, &["What is added?", "--allow-execute"]);
    let last = Vec::from_iter(model.asked().into_iter().filter(|it| it.has_tool("report") && it.turn == 2));
    assert_eq!(last.len(), 3);
    for asked in last {
        assert_has(&asked.results[0], &["started on ", "breakpoint at"]);
        assert_has(asked.last_result(), &["rdi=0x2"]);
        assert_lacks(asked.last_result(), &["started on "]);
    }
    eventually("no process is left", || processes(&home).is_empty());
}

#[test]
fn a_process_can_use_up_neither_memory_nor_the_disk() {
    let source = r#"#include <fcntl.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        static char block[1 << 20];
        int main(void) {
          int reserved = 0, written = 0, file = creat("/scratch/hoard", 0600);
          while (reserved < 4096 && malloc(sizeof block)) reserved++;
          while (written < 300 && write(file, block, sizeof block) == sizeof block) written++;
          printf("memory %s, disk %s\n", reserved < 2048 ? "capped" : "free", written < 300 ? "capped" : "free");
        }"#;
    let home = Home::new();
    let ignore_the_signal =
        "#include <signal.h>\n__attribute__((constructor)) void start(void) { signal(SIGXFSZ, SIG_IGN); }\n";
    let file = home.compile("hoarder", &format!("{ignore_the_signal}{source}"), &[]);
    // It stops once at that signal.
    let result = run(&home, "debug", &file, &["continue", "continue"]);
    assert_has(&result.to_string(), &["memory capped, disk capped"]);
}
