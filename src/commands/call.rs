//! `reswarm call`: any tool, with JSON in and out.

use std::process::ExitCode;

use program::{Error, Result};
use tools::Reader;

use super::{Session, context, read_input};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  reswarm call decompile '{"binary": "/bin/ls", "target": "main"}'
  reswarm call annotate - < edits.json

`reswarm tools` lists the tools and their arguments."#)]
pub struct Arguments {
    /// The tool's name
    tool: String,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON")]
    arguments: String,
    #[command(flatten)]
    pub agents: crate::agent_flags::AgentFlags,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let tool = session.registry.find(&arguments.tool)?;
    let text = if arguments.arguments == "-" {
        read_input("-".as_ref())?
    } else {
        arguments.arguments.trim_start_matches('\u{feff}').into()
    };
    let value = serde_json::from_str(&text)
        .map_err(|error| Error::invalid(format!("the arguments are not JSON: {error}")))?;
    session.printer.result(&*tool.call(&context(&session.engine()?, Reader::Script), value)?);
    Ok(ExitCode::SUCCESS)
}
