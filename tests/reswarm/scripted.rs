//! What the tests of agents share.

use std::path::Path;
use std::process::Command;

use fixtures::model::{Asked, Format, Move, ScriptedModel};
use serde_json::{Value, json};

use crate::support::{Edit, Home, batch, text};

pub const KEY: &str = "sk-test-0123456789abcdef";

impl Home {
    /// One in which each function gets an agent of its own.
    pub fn without_batches() -> Self {
        let home = Self::new();
        home.configure("[swarm]\nbatch = 1");
        home
    }

    /// Writes `config.toml`.
    pub fn configure(&self, text: &str) {
        self.write(
            "home/config.toml",
            format!("{text}\n[models.'{}']\napi = 'responses'\n", Format::Responses.model()),
        );
    }

    pub fn swarm_command(&self, name: &str, file: &Path, model: &ScriptedModel, rest: &[&str]) -> Command {
        if !self.path("home/config.toml").exists() {
            self.configure("");
        }
        let mut command = self.command();
        command.envs(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY)));
        command.arg(name).arg(file).args(model.flags()).arg("--json").args(rest);
        command
    }

    /// The result, which has an `error` just if the command failed.
    #[track_caller]
    pub fn swarm(&self, name: &str, file: &Path, model: &ScriptedModel, rest: &[&str]) -> Value {
        let output = self.swarm_command(name, file, model, rest).output().unwrap();
        let result: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
        assert_eq!(output.status.code(), Some(result.get("error").is_some().into()), "{result}");
        assert!(!text(&output.stderr).contains(KEY) && !result.to_string().contains(KEY));
        model.asked();
        result
    }
}

pub fn annotate(edits: &[Edit]) -> Move {
    Move::call("annotate", batch(edits))
}

/// The id at the top of a result.
pub fn id_of(result: &str) -> &str {
    result[1..].split(']').next().unwrap()
}

/// The arguments of `report` and `answer`.
pub fn cited(text: &str, call: &str, quote: &str) -> Value {
    json!({ "text": text, "claims": [{ "claim": text, "evidence": [{ "call": call, "quote": quote }] }] })
}

/// Documents a function in two turns, with the types that it is shown.
pub fn documenter(asked: &Asked) -> Move {
    let (at, name) = (asked.subject(), format!("f_{}", asked.subject()));
    match asked.turn {
        _ if asked.has_tool("brief") => Move::Say("A program.".into()),
        0 => annotate(&[("rename", at, None, &name)]),
        _ => {
            let heading = asked.told[0].lines().skip(2).find(|it| !it.starts_with("//")).unwrap_or_default();
            let prototype = heading
                .replacen(" a1", " first", 1)
                .replacen("*a1", "*first", 1)
                .replacen(" a2", " second", 1);
            annotate(&[("comment", at, None, "Does it."), ("prototype", at, None, &prototype)])
        }
    }
}

/// Fails unless the usage is what the server billed.
#[track_caller]
pub fn assert_billed(usage: &Value, model: &ScriptedModel) {
    let (bill, own) = (model.bill(), &usage["by_model"][0]);
    let counts = ["turns", "input_tokens", "cached_tokens", "output_tokens", "thinking_tokens"]
        .map(|name| own[name].as_u64().unwrap());
    assert_eq!(
        counts,
        [bill.turns, bill.input, bill.cached, bill.output, bill.thinking],
        "{:?}",
        model.format
    );
    assert_eq!(usage["total_tokens"], bill.input + bill.output);
}

/// Delegates the tasks, and then answers with the first quote that a specialist gave.
pub fn orchestrator(asked: &Asked, tasks: &[&str]) -> Move {
    if asked.turn == 0 {
        return Move::call(
            "delegate",
            json!({ "tasks": Vec::from_iter(tasks.iter().map(|it| json!({ "task": it }))) }),
        );
    }
    let quote = asked.last_result().lines().find_map(|line| line.trim().strip_prefix('[')?.split_once("] "));
    Move::call(
        "answer",
        quote.map_or(json!({ "text": "Nothing." }), |(call, quote)| cited("It deposits.", call, quote)),
    )
}

pub fn approve() -> Move {
    Move::call("grade", json!({ "approved": true }))
}

pub fn propose(values: &[&str], evidence: Value) -> Move {
    let values =
        Vec::from_iter(values.iter().zip(1..).map(|(value, item)| json!({ "item": item, "value": value })));
    Move::call("propose", json!({ "values": values, "reasoning": "So it seems.", "evidence": evidence }))
}
