//! What scripted models add to a report, and what they cannot.

use fixtures::Target;
use fixtures::lookalikes::{self, Lookalike, Packing};
use fixtures::model::{Asked, Format, Move, ScriptedModel};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, text};
use crate::triage::{UNIX, assert_verifies, findings, missed, verify};

/// It tries seeds until the payload starts as a program does.
const UNPACKER: &str = "
file = open('/sample', 'rb').read()
start = file.index(b'PAYLOAD!') + 12
payload = file[start:start + int.from_bytes(file[start - 4:start], 'little')]
def decrypt(state, data):
    for byte in data:
        state = (state * 1664525 + 1013904223) % 2**32
        yield byte ^ state >> 24
seed = next(it for it in range(1000) if bytes(decrypt(it, payload[:4])) == b'\\x7fELF')
open('unpacked', 'wb').write(bytes(decrypt(seed, payload)))
";

fn analyze(home: &Home, file: &std::path::Path, model: &ScriptedModel, flags: &[&str]) -> Value {
    let mut command = home.command();
    command.env("PATH", std::env::var_os("PATH").unwrap()).arg("analyze").arg(file).arg("--json");
    let output = command.args(model.flags()).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn idle(asked: &Asked) -> Move {
    if asked.has_tool("judge") {
        Move::call("judge", json!({ "objections": [] }))
    } else {
        Move::call("report", json!({ "findings": [] }))
    }
}

/// Only the agent that has `main` reports anything.
pub fn reader(asked: &Asked) -> Move {
    let id = |index: usize| asked.results[index].lines().next().unwrap();
    let finding = |claim: &str, value: &str, call: &str, quote: &str| json!({ "kind": "behavior", "claim": claim, "value": value, "severity": "high", "function": "main", "evidence": [{ "call": call, "quote": quote }] });
    match asked.turn {
        _ if !asked.told[0].contains(" main(") => idle(asked),
        0 => Move::Call(vec![
            ("decompile".into(), json!({ "target": "main" })),
            ("list_strings".into(), json!({ "filter": "invented" })),
        ]),
        1 => {
            let findings = [
                finding(
                    "Checks for a file of its own",
                    "lookalike.pid",
                    id(0),
                    "access(\"/var/run/lookalike.pid\",",
                ),
                finding("Overreaches", "prctl(", id(0), "prctl("),
                finding("invented call", "ptrace", "c999", "ptrace"),
                finding("invented quote", "invented.example.org", id(0), "invented.example.org"),
                finding("invented value", "invented.example.org", id(0), "ptrace("),
                finding("invented echo", "invented", id(1), "invented"),
                json!({ "kind": "network_ioc", "claim": "invented bare", "value": "invented.example.org", "evidence": [] }),
            ];
            Move::call("report", json!({ "findings": findings }))
        }
        _ => Move::Say("There is an invented backdoor too.".into()),
    }
}

#[test]
fn invented_findings_never_reach_the_report_and_the_critic_only_takes_away() {
    let model = ScriptedModel::start(Format::ALL[0], |asked| {
        let id = |claim: &str| {
            asked.told[0].lines().find(|it| it.contains(claim)).and_then(|it| it.split(' ').next())
        };
        let objection = |finding, judgement| json!({ "finding": finding, "judgement": judgement, "reason": "It does not follow" });
        match asked.has_tool("judge") {
            true => Move::call(
                "judge",
                json!({ "objections": [objection(id("Overreaches"), "reject"), objection(id("cron job"), "weaken"), objection(Some("f999"), "reject")] }),
            ),
            false => reader(asked),
        }
    });
    let report = analyze(&Home::new(), &UNIX.plain(), &model, &[]);
    assert_lacks(&report.to_string(), &["invented", "Overreaches"]);
    let added = Vec::from_iter(findings(&report).iter().filter(|it| it["author"].is_string()).cloned());
    assert_eq!(column(&added, "claim"), ["Checks for a file of its own"]);
    assert_eq!(report["validation"]["rejected"], 5);
    assert_eq!(column(report["reviews"].as_array().unwrap(), "action"), ["rejected", "weakened"]);
    assert_eq!(findings(&report).iter().find(|it| it["rule"] == "cron-job").unwrap()["confidence"], "low");
    assert_eq!(report["usage"]["total_tokens"], model.bill().input + model.bill().output);
    assert_verifies(&report, &UNIX.plain(), &[]);
}

#[test]
fn an_agent_unpacks_what_the_emulator_cannot_and_code_judges_the_result() {
    let model = ScriptedModel::start(Format::ALL[0], |asked| {
        let attempts = [
            "open('unpacked', 'wb').write(open('/usr/bin/true', 'rb').read())",
            "open('unpacked', 'wb').write(open('/sample', 'rb').read()[::-1])",
            "import os; os.symlink('/sample', 'unpacked')",
            UNPACKER,
        ];
        if asked.has_tool("submit") {
            Move::call("submit", json!({ "python": attempts[asked.turn] }))
        } else {
            idle(asked)
        }
    });
    let home = Home::new();
    let file = Lookalike(Target::Gcc, "-O0", Packing::Locked).make(&home.path("sample"));
    let alone = analyze(&home, &file, &model, &["--no-model"]);
    assert!(model.asked().is_empty() && !missed(&alone, &lookalikes::UNIX).is_empty());
    assert_has(&alone["limitations"].to_string(), &["still packed"]);
    let report = analyze(&home, &file, &model, &["--allow-python"]);
    let refusals = model.asked().into_iter().rfind(|it| it.has_tool("submit")).unwrap().results.join("\n");
    assert_has(
        &refusals,
        &["does not depend on the sample", "neither an archive nor a program", "wrote no file"],
    );
    assert_eq!(missed(&report, &lookalikes::UNIX), [""; 0]);
    assert_eq!(report["artifacts"][1]["recipe"]["tool"], "python");
    assert_verifies(&report, &file, &["--allow-python"]);
    assert_has(&verify(&report, &file, &[]).1, &["not replayable", "--allow-python"]);
}

#[test]
fn a_model_that_fails_is_a_limitation_and_the_rest_goes_on() {
    let model = ScriptedModel::start(Format::ALL[0], |_| Move::Fail(401, "", "no such key".into()));
    let home = Home::new();
    let output =
        home.command().arg("analyze").arg(UNIX.plain()).arg("--json").args(model.flags()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(text(&output.stderr), &["no such key"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_has(&report["limitations"].to_string(), &["no such key", "the critic did not finish"]);
    assert_eq!((missed(&report, &lookalikes::UNIX), &report["fingerprint"]), (vec![], &Value::Null));
}
