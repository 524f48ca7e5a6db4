//! How close many agents come to the ideal schedule, what each costs in memory, and how much they are sent.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use fixtures::model::{Asked, Format, Move, ScriptedModel};
use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::tools::Reswarm;
use crate::{heading, is_chosen, measure, row, share};

const FUNCTIONS: u64 = 640;
const AGENTS: u64 = 64;
const FEW_AGENTS: u64 = 8;

/// The prototype that a task shows for a function, under another name. One with other types could be sent back as harmful.
fn prototype(asked: &Asked, at: &str, name: &str) -> String {
    let mut lines = asked.told[0].lines().skip_while(|it| *it != format!("// {at}"));
    let heading = lines.find(|it| !it.starts_with("//")).unwrap_or_default();
    let (result, parameters) = heading.split_once('(').unwrap_or(("void f", "void)"));
    let result = result.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
    format!("{result}{name}({parameters}")
}

/// A function takes one turn if the first is enough. Otherwise its comment waits for a second.
fn model(turns: u64, pause: Duration) -> ScriptedModel {
    ScriptedModel::start(Format::Anthropic, move |asked| {
        let edit =
            |action, value: &str| json!({ "action": action, "target": asked.subject(), "value": value });
        let inferred = prototype(asked, asked.subject(), "f");
        let edits = [
            edit("rename", &format!("f_{}", asked.subject())),
            edit("prototype", if turns == 1 { "long f(long first, long second)" } else { &inferred }),
            edit("comment", "Does it."),
        ];
        std::thread::sleep(pause);
        if asked.has_tool("brief") {
            return Move::Say("It computes.".into());
        }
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
    let store = || Reswarm::configured("[swarm]\nbatch = 1");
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
        let plan =
            measure::once(document(&store(), &slow, AGENTS).arg("--dry-run")).expect("reswarm plans it");
        let chain = parsed(&plan)["longest_chain"].as_u64().expect("the plan has its longest chain");
        let run = measure::once(&mut document(&store(), &slow, AGENTS)).expect("reswarm documents it");
        // A prototype that is sent back costs further turns, which the ideal does not count.
        let documented = parsed(&run)["documented_count"].as_u64().expect("it has a count");
        assert!(documented * 100 >= FUNCTIONS * 99, "only {documented} functions were documented");
        assert!(slow.bill().turns * 100 <= FUNCTIONS * turns * 101, "{} turns", slow.bill().turns);

        let quick = model(turns, Duration::from_millis(200));
        let peak = |agents| {
            measure::watch(
                document(&store(), &quick, agents).stdout(std::process::Stdio::null()),
                Duration::from_millis(20),
            )
        };
        let [many, few] = [AGENTS, FEW_AGENTS].map(|agents| peak(agents).expect("reswarm starts").1);
        let ideal = 1 + turns * chain.max(FUNCTIONS.div_ceil(AGENTS));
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

/// Answers each task at once, with texts of a usual length, and leaves the types as they are inferred.
fn brisk(asked: &Asked) -> Move {
    if asked.has_tool("brief") {
        return Move::call("brief", json!({ "text": "A sentence about the program. ".repeat(19) }));
    }
    let function = |at: &str| {
        let comment =
            "Says in one sentence what the function does, and in another what it returns to its callers.";
        json!({ "at": at, "is": prototype(asked, at, &format!("does_its_work_{at}")), "comment": comment })
    };
    let entries = asked.told[0].split(' ').take_while(|it| it.starts_with("0x"));
    match asked.turn {
        0 => Move::call("annotate", json!({ "functions": Vec::from_iter(entries.map(function)) })),
        _ => Move::Say("done".into()),
    }
}

pub fn input() {
    let columns = [
        "Program",
        "Functions",
        "Tasks",
        "Characters for each function",
        "Of those, tools and prompt",
        "Estimate, of what is sent",
    ];
    heading("What `document` sends before any follow-up", &columns);
    for (label, subject) in [("zlib", Subject::Zlib), ("Lua", Subject::Lua), ("SQLite", Subject::Sqlite)]
        .into_iter()
        .filter(|it| is_chosen(it.0))
    {
        let (file, model) = (
            fixtures::build(subject, Target::Gcc, "-O2").stripped,
            ScriptedModel::start(Format::Anthropic, brisk),
        );
        let document = |rest: &[&str]| {
            let run = measure::once(
                Reswarm::new().command("document", &file, &model.flags()).arg("--json").args(rest),
            );
            serde_json::from_str::<Value>(&run.expect("reswarm succeeds").printed).expect("it prints JSON")
        };
        let estimate = document(&["--dry-run"])["estimate"]["by_model"][0]["input_tokens"]
            .as_f64()
            .expect("it has tokens");
        let count = document(&[])["function_count"].as_u64().expect("it has a count") as usize;
        let first = Vec::from_iter(model.asked().into_iter().filter(|it| it.turn == 0));
        let sent = first.iter().map(|it| it.body.to_string().len()).sum::<usize>();
        let fixed =
            first.iter().map(|it| it.system.len() + it.body["tools"].to_string().len()).sum::<usize>();
        // The scripted model bills a token for every four characters.
        let cells = [
            count.to_string(),
            first.len().to_string(),
            (sent / count).to_string(),
            share(fixed, sent),
            share(estimate as usize, sent / 4),
        ];
        row([label.to_owned()].into_iter().chain(cells));
    }
}
