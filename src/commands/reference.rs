//! `reswarm tools`: the reference of every tool, from the registry. `docs/tools.md` is its output.

use std::process::ExitCode;

use serde_json::Value;
use tools::{Effect, Tool};

use super::Session;

const INTRODUCTION: &str = "# Tools

`reswarm tools` prints this page. Call a tool over MCP, or with `reswarm call TOOL JSON`.
[usage.md](usage.md) explains targets, paging and errors.";

pub fn run(session: &Session, is_for_ghidra: bool) -> ExitCode {
    let tools = session.registry.tools();
    if is_for_ghidra {
        session.printer.plain(&compat::ghidra::reference());
    } else if session.printer.json {
        session.printer.value(&tools.iter().map(Tool::describe).collect::<Vec<_>>());
    } else {
        let sections: Vec<_> = tools.iter().map(section).collect();
        session.printer.plain(&format!("{INTRODUCTION}\n\n{}", sections.join("\n\n")));
    }
    ExitCode::SUCCESS
}

fn section(tool: &Tool) -> String {
    let command =
        tool.command.map(|command| format!(" Command: `reswarm {}`.", command.name)).unwrap_or_default();
    let effect = match tool.effect {
        Effect::Read => "read",
        Effect::Annotate => "annotate",
        Effect::Execute => "execute",
        Effect::Patch => "patch",
        Effect::Export => "export",
        Effect::Delegate => "delegate",
    };
    let rows: String =
        tool.arguments().map(|(name, schema, is_required)| rows(name, schema, is_required)).collect();
    format!(
        "## {}\n\n{}\n\nEffect: {effect}.{command}\n\n| Argument | Type | Meaning |\n| --- | --- | --- |{rows}",
        tool.name, tool.description
    )
}

/// An argument's row, and one for each field of its items.
fn rows(name: &str, schema: &Value, is_required: bool) -> String {
    let kind = match schema["enum"].as_array() {
        Some(choices) => choices
            .iter()
            .filter_map(Value::as_str)
            .map(|it| format!("`{it}`"))
            .collect::<Vec<_>>()
            .join(", "),
        None => schema["type"].as_str().unwrap_or_default().to_owned(),
    };
    let optional = if is_required { "" } else { ", optional" };
    let mut text =
        format!("\n| `{name}` | {kind}{optional} | {} |", schema["description"].as_str().unwrap_or_default());
    for (field, schema, is_required) in schema["items"].as_object().into_iter().flat_map(tools::properties) {
        text += &rows(&format!("{name}[].{field}"), schema, is_required);
    }
    text
}
