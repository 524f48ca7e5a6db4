//! How close many agents come to the ideal schedule, and what each costs in memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use fixtures::model::{Format, Move, ScriptedModel};
use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::tools::Reswarm;
use crate::{heading, measure, row};

const FUNCTIONS: u64 = 640;
const AGENTS: u64 = 64;
const FEW_AGENTS: u64 = 8;

/// A function takes one turn if the first is enough. Otherwise its comment waits for a second.
fn model(turns: u64, pause: Duration) -> ScriptedModel {
    ScriptedModel::start(Format::Anthropic, move |asked| {
        let edit =
            |action, value: &str| json!({ "action": action, "target": asked.subject(), "value": value });
        let edits = [
            edit("rename", &format!("f_{}", asked.subject())),
            edit("prototype", "long f(long first, long second)"),
            edit("comment", "Does it."),
        ];
        std::thread::sleep(pause);
        Move::call(
            "annotate",
            json!({ "edits": if turns == 1 { &edits[..] } else if asked.turn == 0 { &edits[..2] } else { &edits[2..] } }),
        )
    })
}

/// Functions that call nothing, and have no locals.
fn flat_program(folder: &Path) -> PathBuf {
    let source = String::from_iter(
        (0..FUNCTIONS).map(|n| format!("long f{n}(long x, long y) {{ return x * {n} + y; }}\n")),
    );
    std::fs::write(folder.join("flat.c"), source).expect("the folder is writable");
    fixtures::run(
        Command::new("gcc")
            .args("-O1 -shared -s -fvisibility=hidden flat.c -o flat.so".split(' '))
            .current_dir(folder),
    );
    folder.join("flat.so")
}

pub fn schedule() {
    let columns = [
        "Program",
        "Turns each",
        "Longest chain",
        "Ideal",
        "Time",
        "Times the ideal",
        "Memory for each further agent",
    ];
    heading(&format!("{AGENTS} agents on {FUNCTIONS} functions, at a second a turn"), &columns);
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let built = |subject| fixtures::build(subject, Target::Gcc, "-O2").stripped;
    for (label, file, turns) in [
        ("generated", flat_program(folder.path()), 1),
        ("Lua", built(Subject::Lua), 2),
        ("SQLite", built(Subject::Sqlite), 2),
    ] {
        let document = |store: &Reswarm, model: &ScriptedModel, agents: u64| {
            let mut command = store.command("document", &file, &model.flags());
            command.args(["--json", "--limit", &FUNCTIONS.to_string(), "--agents", &agents.to_string()]);
            command
        };
        let parsed =
            |run: &measure::Run| serde_json::from_str::<Value>(&run.printed).expect("it prints JSON");
        let slow = model(turns, Duration::from_secs(1));
        let plan = measure::once(document(&Reswarm::new(), &slow, AGENTS).arg("--dry-run"))
            .expect("reswarm plans it");
        let chain = parsed(&plan)["longest_chain"].as_u64().expect("the plan has its longest chain");
        let run = measure::once(&mut document(&Reswarm::new(), &slow, AGENTS)).expect("reswarm documents it");
        assert_eq!(
            (&parsed(&run)["documented_count"], slow.bill().turns),
            (&json!(FUNCTIONS), FUNCTIONS * turns)
        );

        let quick = model(turns, Duration::from_millis(200));
        let peak = |agents| {
            measure::watch(
                document(&Reswarm::new(), &quick, agents).stdout(std::process::Stdio::null()),
                Duration::from_millis(20),
            )
        };
        let [many, few] = [AGENTS, FEW_AGENTS].map(|agents| peak(agents).expect("reswarm starts").1);
        let ideal = turns * chain.max(FUNCTIONS.div_ceil(AGENTS));
        row([
            label.into(),
            turns.to_string(),
            chain.to_string(),
            format!("{ideal} s"),
            format!("{:.1} s", run.seconds),
            format!("{:.2}", run.seconds / ideal as f64),
            format!("{:.1} MB", (many - few) / (AGENTS - FEW_AGENTS) as f64),
        ]);
    }
}
