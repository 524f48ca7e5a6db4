//! `reswarm rename`, `comment`, `retype`, `declare` and `edit`: one edit of the `annotate` tool each.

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

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm retype ./server parse_header 'int f(request *r, size_t length)'
  reswarm retype ./server parse_header 'request *' --variable a1
  reswarm retype ./server data_4060 'char[64]'")]
pub struct Retype {
    #[command(flatten)]
    place: Place,
    /// A C type or, for a function, a prototype; '' restores the default
    #[arg(value_name = "TYPE")]
    text: String,
    /// Retype this variable of the function, given by name or id
    #[arg(long)]
    variable: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  reswarm declare ./server 'struct request { int kind; char *path; };'

For a header file, use `reswarm import`.")]
pub struct Declare {
    /// A file, or the id of one that was opened before
    file: PathBuf,
    /// C declarations
    text: String,
    /// Show the effect, but change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reswarm edit ./server parse_header tag parser
  reswarm edit ./server die returns no
  reswarm edit ./server parse_header constant '0x7f454c46 ELF_MAGIC'
  reswarm edit ./server 0x2400 function yes
  reswarm edit ./server 0x1a7c jump_targets 0x1a80,0x1a94

`reswarm tools` lists the actions, under annotate.")]
pub struct Edit {
    #[command(flatten)]
    place: Place,
    action: String,
    /// '' removes the old one
    #[arg(allow_hyphen_values = true)]
    value: String,
}

pub fn retype(session: &Session, Retype { place, text, variable }: Retype) -> Result<ExitCode> {
    edit(session, &place, "retype", variable, &text)
}

pub fn declare(session: &Session, Declare { file, text, dry_run }: Declare) -> Result<ExitCode> {
    edit(session, &Place { file, target: String::new(), dry_run }, "declare", None, &text)
}

pub fn any(session: &Session, Edit { place, action, value }: Edit) -> Result<ExitCode> {
    edit(session, &place, &action, None, &value)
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
    session.run_tool(session.engine()?, "annotate", &place.file, arguments)
}
