//! `reswarm rename` and `reswarm comment`: one edit of the `annotate` tool each.

use std::path::PathBuf;
use std::process::ExitCode;

use program::Result;
use serde_json::json;

use super::{Session, object};

#[derive(clap::Args)]
struct Place {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// A name, 0x401000, name+0x10, rva:0x1000 or file:0x400
    target: String,
    /// Show the effect, but change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm rename ./server sub_1a40 parse_header
  reswarm rename ./server parse_header length --variable a2")]
pub struct Rename {
    #[command(flatten)]
    place: Place,
    /// The new name; '' restores the default
    name: String,
    /// Rename this variable of the function, given by name or id
    #[arg(long)]
    variable: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm comment ./server parse_header 'Trusts the length field'
  reswarm comment ./server 0x1a7c 'No bounds check'")]
pub struct Comment {
    #[command(flatten)]
    place: Place,
    /// The comment; '' removes it
    #[arg(allow_hyphen_values = true)]
    text: String,
}

pub fn rename(session: &Session, Rename { place, name, variable }: Rename) -> Result<ExitCode> {
    edit(session, &place, "rename", variable, &name)
}

pub fn comment(session: &Session, Comment { place, text }: Comment) -> Result<ExitCode> {
    edit(session, &place, "comment", None, &text)
}

fn edit(
    session: &Session,
    place: &Place,
    action: &str,
    variable: Option<String>,
    value: &str,
) -> Result<ExitCode> {
    let edit = json!({ "action": action, "target": place.target, "variable": variable, "value": value });
    let arguments = object(json!({ "edits": [edit], "dry_run": place.dry_run }));
    session.run_tool(&session.engine()?, "annotate", &place.file, arguments)
}
