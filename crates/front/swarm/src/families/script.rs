//! The confined Python of agents, for a client.

use std::fmt;
use std::time::Duration;

use engine::{Engine, Workspace};
use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Binary, Context, Effect, Reader, Registry, Tool};

use crate::{Config, Python, Script};

const MAX_PRINTED_BYTES: usize = 32_000;

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(flatten)]
    of: Binary,
    /// The program. Print what you want to see.
    code: String,
}

#[derive(Serialize, JsonSchema)]
struct Ran {
    printed: String,
    status: i32,
}

/// Fails if Python cannot be confined here.
pub fn script_tool(engine: &Engine, config: &Config) -> Result<Tool> {
    let (python, registry) = (Python::find()?, Registry::standard());
    let timeout = Some(Duration::from_secs(config.limits.tool_timeout.get().into()));
    let run = move |caller: &Context, Input { of, code }| {
        let program = caller.program(&of.binary)?;
        let scratch = tempfile::tempdir().map_err(|error| {
            Error::new(ErrorCode::Storage, format!("cannot make a scratch folder: {error}"))
        })?;
        let context = Context {
            workspace: Some(Workspace::new(program.clone(), Vec::new())),
            ..Context::new(caller.engine, caller.author.clone(), Reader::Script)
        };
        let call = |tool: &str, arguments| Ok(registry.find(tool)?.call_on_own(&context, arguments)?.json());
        let script = Script {
            code: &code,
            arguments: &[],
            sample: program.sample(),
            scratch: scratch.path(),
            timeout,
        };
        let (printed, status) = python.capture(&script, &call, MAX_PRINTED_BYTES);
        Ok(Ran { printed, status: status? })
    };
    let description = "Run Python 3 with no network, to call tools in a loop or decode data. `reswarm.decompile(target=\"main\")` returns \
        a tool's JSON, `reswarm.items(\"list_functions\")` yields a whole list, and `reswarm.SAMPLE` is the file.";
    // Where edits are not allowed, it can still read.
    let effect = if engine.settings().read_only { Effect::Read } else { Effect::Annotate };
    Ok(Tool::new("script", effect, run, description))
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.printed.trim().is_empty() {
            "(it printed nothing)"
        } else {
            self.printed.trim_end()
        })?;
        if self.status == 0 { Ok(()) } else { write!(f, "\nexit status {}", self.status) }
    }
}
