//! What a worker cannot do, and what happens when one dies.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use engine::{Engine, Folders, Launcher, Probe, Settings};
use serde_json::Value;

use crate::support::{EXECUTABLE, Home, lua, text};

#[test]
fn a_worker_can_neither_open_a_socket_nor_read_a_file_that_it_was_not_given() {
    let home = Home::new();
    let launcher =
        Launcher { executable: EXECUTABLE.into(), memory_bytes: 512 << 20, allows_unconfined: false };
    let settings = Settings {
        folders: Folders::under(&home.store()),
        launcher,
        jobs: 1,
        timeout: Duration::from_secs(60),
        max_file_bytes: 1 << 20,
        max_cache_bytes: 1 << 20,
        read_only: false,
        conventions: None,
        allow_execute: false,
        allow_patch: false,
        devices: Default::default(),
        serving: engine::Serving::default(),
    };
    let (secret, listener) = (home.write("secret", "key"), TcpListener::bind("127.0.0.1:0").unwrap());
    let probed = Engine::new(settings)
        .unwrap()
        .probe(Probe { file: secret, listener: listener.local_addr().ok() })
        .unwrap();

    let escapes = [
        probed.read_file,
        probed.wrote_file,
        probed.opened_socket,
        probed.started_program,
        probed.exceeded_memory,
        probed.saw_environment,
    ];
    assert_eq!(escapes, [false; 6], "{probed:?}");
    // The worker's word aside, nothing reached the listener.
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn doctor_passes_and_says_what_it_tried() {
    let output = Home::new().command().args(["doctor", "--json"]).output().unwrap();
    let diagnosis: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success() && diagnosis["ok"] == true, "{diagnosis}");
    let names = crate::support::column(diagnosis["checks"].as_array().unwrap(), "name");
    assert!(["store", "decompiler", "network", "files"].iter().all(|name| names.contains(name)));
}

/// The children of a process that we started.
fn children(parent: u32) -> Vec<String> {
    let tasks = std::fs::read_dir(format!("/proc/{parent}/task")).unwrap().flatten();
    let lists = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

/// Starts `decompile --all` on one worker, and returns once it is under way.
fn start_decompiling(home: &Home) -> (std::process::Child, impl Iterator<Item = String> + use<>, String) {
    let mut command = home.command();
    command.arg("decompile").arg(lua().stripped).args(["--all", "--json", "--jobs", "1"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines =
        std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap())).map(Result::unwrap);
    lines.next().unwrap();
    let worker = children(child.id()).pop().unwrap();
    (child, lines, worker)
}

#[test]
fn a_killed_worker_costs_at_most_its_one_function() {
    let home = Home::new();
    let (child, lines, worker) = start_decompiling(&home);
    let status = std::fs::read_to_string(format!("/proc/{worker}/status")).unwrap();
    assert!(status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1"), "{status}");
    fixtures::run(std::process::Command::new("sh").args(["-c", "kill -9 $0", &worker]));

    let results: Vec<Value> = lines.map(|line| serde_json::from_str(&line).unwrap()).collect();
    let failures: Vec<_> = results.iter().filter_map(|result| result.get("error")).collect();
    assert!(results.len() > 700 && failures.len() <= 1, "{failures:?}");
    assert!(
        failures
            .iter()
            .all(|it| it["code"] == "worker_failed" && it["hint"].as_str().unwrap().contains("disassemble"))
    );
    assert!(child.wait_with_output().unwrap().status.success());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly_and_takes_the_workers_along() {
    let home = Home::new();
    let (child, lines, worker) = start_decompiling(&home);
    drop(lines);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), ""));
    // A dead process that nobody has reaped yet has no executable.
    let is_gone = |_| {
        std::thread::sleep(Duration::from_millis(20));
        !Path::new(&format!("/proc/{worker}/exe")).exists()
    };
    assert!((0..1000).any(is_gone));
}
