//! `reswarm patch`: previews a patch whose source is on the command line or in a file, and may apply it.

use std::path::PathBuf;
use std::process::ExitCode;

use program::Result;
use serde_json::json;
use tools::Reader;

use super::{Loading, Session, context, read_input};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm patch ./server 0x4011a6 bytes '90 90' --expect '74 05'
  reswarm patch ./server check+0x12 assembly 'jle check_failed' --apply
  reswarm patch ./server parse inject 'void show(char *line) { puts(line); }'
  reswarm patch ./server parse function --from parse.c --reason 'bound the copy' --apply
  reswarm export ./server binary ./server-fixed")]
pub struct Arguments {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// A name or an address
    target: String,
    /// Overwrite bytes or instructions, run new code before the target, or replace its function with C
    #[arg(value_parser = ["bytes", "assembly", "inject", "function"])]
    kind: String,
    /// Hex, assembly or C
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    source: Option<String>,
    /// Read the source from this file, or from standard input for -
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The bytes that must be at the target. Assembly replaces exactly these
    #[arg(long, value_name = "HEX")]
    expect: Option<String>,
    /// Why, for the list of patches
    #[arg(long)]
    reason: Option<String>,
    /// Inject the code as a function that nothing calls yet
    #[arg(long)]
    no_hook: bool,
    /// Where new code goes [default: segment]
    #[arg(long, value_parser = ["segment", "cave"])]
    place: Option<String>,
    /// Also compare old and new on these arguments, such as `str:abc, 3`
    #[arg(long = "input", alias = "inputs", value_name = "ARGUMENTS", allow_hyphen_values = true)]
    inputs: Vec<String>,
    /// Import a library's function, such as `kernel32.dll!Sleep`
    #[arg(long = "import", alias = "imports", value_name = "LIBRARY!NAME")]
    imports: Vec<String>,
    /// Apply it after the preview, unless a check blocks it
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    loading: Loading,
}

/// The preview, with the change that applied it.
#[derive(serde::Serialize)]
struct Outcome {
    #[serde(flatten)]
    json: serde_json::Value,
    #[serde(skip)]
    text: String,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn run(session: &Session, arguments: Arguments) -> Result<ExitCode> {
    let Arguments {
        file,
        target,
        kind,
        source,
        from,
        expect,
        reason,
        no_hook,
        place,
        inputs,
        imports,
        apply,
        loading,
    } = arguments;
    let (engine, source) = (session.engine()?, from.map(|it| read_input(&it)).transpose()?.or(source));
    let binary = loading.open(&engine, &file)?.program().id().clone();
    let call =
        |tool, arguments| session.registry.find(tool)?.call(&context(&engine, Reader::Person), arguments);
    let request = json!({
        "binary": binary, "target": target, "kind": kind, "source": source, "expect": expect, "reason": reason,
        "hook": !no_hook, "place": place, "inputs": inputs, "imports": imports,
    });
    let preview =
        crate::output::while_waiting("checking the patch".into(), || call("preview_patch", request))?;
    let mut outcome = Outcome { json: preview.json(), text: preview.text() };
    let id = outcome.json["preview"].clone();
    if apply && !id.is_null() {
        let applied = call("apply_patch", json!({ "binary": binary, "preview": id }))?;
        outcome.json["change"] = applied.json()["change"].take();
        outcome.text.replace_range(outcome.text.rfind('\n').map_or(0, |it| it + 1).., &applied.text());
    }
    session.printer.result(&outcome);
    Ok(if id.is_null() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
