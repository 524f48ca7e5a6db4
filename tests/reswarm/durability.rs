//! What was acknowledged is never lost, whoever else writes and whenever a writer dies.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use fixtures::Target;
use serde_json::{Value, json};

use crate::support::{Home, batch, tour};

const WRITERS: u64 = 8;
const ROUNDS: usize = 24;
const PLACES: u32 = 12;

/// Makes random batches and undos, kills some of them, and returns the replies and the number killed.
fn write(home: &Home, file: &std::path::Path, writer: u64) -> (Vec<Value>, usize) {
    let (mut random, mut replies, mut killed) = (fastrand::Rng::with_seed(writer), Vec::new(), 0);
    let mut usual = Duration::ZERO;
    for round in 0..ROUNDS {
        let (first, value) = (random.u32(..PLACES), format!("{writer}.{round}"));
        let places = [0, 1, 2].map(|step| format!("main+{}", (first + step) % PLACES));
        let (tool, mut arguments) = match random.u8(..4) {
            0 => ("undo", json!({})),
            _ => (
                "annotate",
                batch(&places.each_ref().map(|it| ("comment", it.as_str(), None, value.as_str()))),
            ),
        };
        arguments["binary"] = json!(file);
        let (mut command, start) = (home.command(), Instant::now());
        command.env("USER", format!("writer{writer}")).args(["call", tool, &arguments.to_string()]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let is_doomed = round > 0 && random.bool();
        if is_doomed {
            // Anywhere in the time that a whole call took.
            std::thread::sleep(usual.mul_f64(random.f64()));
            child.kill().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        usual = if is_doomed { usual } else { start.elapsed() };
        killed += usize::from(output.status.code().is_none());
        match serde_json::from_slice::<Value>(&output.stdout) {
            Ok(reply) if reply["error"].is_null() => replies.push(reply),
            Ok(refusal) => assert!(
                ["conflict", "not_found"].contains(&refusal["error"]["code"].as_str().unwrap()),
                "{refusal}"
            ),
            Err(_) => assert!(is_doomed),
        }
    }
    (replies, killed)
}

#[test]
fn eight_writers_that_are_killed_at_random_lose_no_acknowledged_edit() {
    let (home, fixture) = (&Home::new(), &tour(Target::Gcc));
    let (replies, killed): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let writers = Vec::from_iter(
            (0..WRITERS).map(|writer| scope.spawn(move || write(home, &fixture.stripped, writer))),
        );
        writers.into_iter().map(|writer| writer.join().unwrap()).unzip()
    });
    let (open, replies) = (home.open(&fixture.stripped), replies.concat());
    assert!(killed.iter().sum::<usize>() > 10 && replies.len() > 50, "{killed:?} {}", replies.len());
    let history = open.list("history", json!({}));
    for reply in &replies {
        let stored = history.iter().find(|it| it["change"] == reply["change"]);
        assert_eq!(stored.map(|it| &it["edits"]), Some(&reply["edits"]));
    }
    // Each change is whole, and starts from what the one before it left.
    let mut state = BTreeMap::new();
    for change in history.iter().rev() {
        assert_eq!(change["edits"].as_array().unwrap().len(), 3);
        for edit in change["edits"].as_array().unwrap() {
            let old = state.insert(edit["address"].as_str().unwrap(), &edit["new"]);
            assert_eq!(old.unwrap_or(&Value::Null), &edit["old"]);
        }
    }
    state.retain(|_, value| !value.is_null());
    let shown = open.list("search", json!({ "kind": "comments" }));
    assert_eq!(
        BTreeMap::from_iter(shown.iter().map(|it| (it["address"].as_str().unwrap(), &it["text"]))),
        state
    );
}
