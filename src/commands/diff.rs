//! `reswarm diff`: what changed between two versions, or carrying notes from one to the other.

use std::path::PathBuf;
use std::process::ExitCode;

use program::{OpenOptions, Result};
use serde_json::json;

use super::{Session, object};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm diff server-1.0 server-1.1
  reswarm diff server-1.0 server-1.1 --function parse_header
  reswarm diff server-1.0 server-1.1 --apply --pair parse_header=0x1b20")]
pub struct Arguments {
    /// The older file, or its id
    old: PathBuf,
    /// The newer one
    new: PathBuf,
    /// Show only this function of the older file
    #[arg(long, alias = "target", value_name = "TARGET", conflicts_with = "apply")]
    function: Option<String>,
    /// The most functions to show
    #[arg(long, value_name = "N", conflicts_with = "apply")]
    limit: Option<usize>,
    /// Two functions that are the same, as OLD=NEW; may be repeated
    #[arg(long, alias = "pairs", value_name = "OLD=NEW")]
    pair: Vec<String>,
    /// Carry names, types, comments and variables to the newer file, as one change
    #[arg(long)]
    apply: bool,
    /// The least confidence of a match that is used, from 0 to 1 [default: 0.9]
    #[arg(long, requires = "apply")]
    threshold: Option<f64>,
    /// Replace notes that the newer file already has
    #[arg(long, requires = "apply")]
    overwrite: bool,
    /// Show what would be carried, but change nothing
    #[arg(long, requires = "apply")]
    dry_run: bool,
}

pub fn run(session: &Session, arguments: Arguments) -> Result<ExitCode> {
    let Arguments { old, new, function, limit, pair, apply, threshold, overwrite, dry_run } = arguments;
    let (engine, (file, other)) = (session.engine()?, if apply { (new, old) } else { (old, new) });
    let other = output::while_waiting(format!("reading {}", other.display()), || {
        engine.open(&other, &OpenOptions::default())
    })?;
    let (tool, rest) = if apply {
        ("carry_over", json!({ "threshold": threshold, "overwrite": overwrite, "dry_run": dry_run }))
    } else {
        ("diff_functions", json!({ "target": function, "limit": limit }))
    };
    let mut arguments = object(rest);
    arguments.extend(object(json!({ "other": other.id(), "pairs": pair })));
    session.run_tool(engine, tool, &file, arguments)
}
