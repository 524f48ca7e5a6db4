//! The commands that are tools: their arguments, flags and help all come from the registry.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use program::{Error, Result};
use serde_json::{Map, Value};
use tools::{Effect, Registry, Tool};

use super::Session;

const FILE: &str = "binary";
/// The global `--timeout` stands for it.
const TIMEOUT: &str = "timeout_s";

/// Whether an argument has a flag or a place of its own. A shell has loops for several targets.
fn is_own(argument: &str) -> bool {
    ![FILE, TIMEOUT, "targets"].contains(&argument)
}

pub fn commands(registry: &Registry) -> impl Iterator<Item = clap::Command> {
    registry.tools().iter().zip(10..).filter_map(|(tool, order)| {
        let command = tool.command?;
        let examples: String =
            command.examples.iter().map(|rest| format!("\n  reswarm {} {rest}", command.name)).collect();
        let file = Arg::new(FILE).value_name("FILE").required(true).value_parser(value_parser!(PathBuf));
        let others = tool.arguments().filter(|(name, ..)| is_own(name)).map(|(name, schema, is_required)| {
            let argument = typed(
                Arg::new(name.to_owned())
                    .required(is_required || name == "target" && tool.takes_several())
                    .value_name(name.to_uppercase()),
                schema,
            );
            if command.positionals.contains(&name) {
                argument.allow_negative_numbers(true)
            } else {
                flag(argument, name, schema)
            }
        });
        let built = clap::Command::new(command.name)
            .about(tool.summary())
            .long_about(tool.description)
            .after_help(format!("Examples:{examples}"))
            .display_order(if tool.effect == Effect::Read { order } else { 50 + order });
        Some(built.arg(file.help("A file, or the id of one that was opened before")).args(others))
    })
}

/// Spelt as the commands that are written by hand spell theirs.
fn flag(argument: Arg, name: &str, schema: &Value) -> Arg {
    let long = name.replace('_', "-");
    let (value, alias) = match (name, schema["type"].as_str()) {
        (_, Some("integer")) => (Some("N"), None),
        // A flag that is repeated gives one value each time.
        (_, Some("array")) => (None, long.strip_suffix('s')),
        ("target", _) => (None, Some("function")),
        ("function", _) => (Some("TARGET"), Some("target")),
        ("base" | "entry" | "runtime_base", _) => (Some("ADDRESS"), None),
        ("debug_file" | "header", _) => (Some("FILE"), None),
        _ => (None, None),
    };
    argument
        .long(long.clone())
        .aliases(alias.map(String::from))
        .value_name(value.map_or(name.to_uppercase(), Into::into))
}

/// Every value stays text, which the registry converts. It is checked here only so that a mistake is
/// reported as wrong usage.
fn typed(argument: Arg, schema: &Value) -> Arg {
    let argument =
        argument.help(schema["description"].as_str().unwrap_or_default().trim_end_matches('.').to_owned());
    let whole =
        |text: &str| program::text::parse_number(text).map(|_| text.to_owned()).ok_or("give a whole number");
    match (schema["type"].as_str(), schema["enum"].as_array()) {
        (_, Some(choices)) => argument.value_parser(PossibleValuesParser::new(
            choices.iter().filter_map(Value::as_str).map(str::to_owned),
        )),
        (Some("array"), _) => argument.action(ArgAction::Append),
        (Some("integer"), _) => argument.value_parser(whole),
        (Some("boolean"), _) => argument.action(ArgAction::Set).num_args(0).default_missing_value("true"),
        _ => argument,
    }
}

pub fn run(session: &Session, name: &str, matches: &ArgMatches) -> Result<ExitCode> {
    let is_it = |tool: &&Tool| tool.command.is_some_and(|command| command.name == name);
    let tool = session.registry.tools().iter().find(is_it);
    let (Some(tool), Some(file)) = (tool, matches.get_one::<PathBuf>(FILE)) else {
        return Err(Error::not_found(format!("no command `{name}`")));
    };
    let given = tool.arguments().filter(|(name, ..)| is_own(name)).filter_map(|(name, schema, _)| {
        let mut values = matches.get_many::<String>(name)?.map(String::as_str);
        Some((
            name.to_owned(),
            if schema["type"] == "array" { values.collect() } else { values.next()?.into() },
        ))
    });
    let timeout = tool.arguments().find(|(name, ..)| *name == TIMEOUT).and(session.limits.timeout);
    let given = given.chain(timeout.map(|seconds| (TIMEOUT.to_owned(), seconds.into())));
    session.run_tool(session.engine()?, tool.name, file, given.collect::<Map<_, _>>())
}
