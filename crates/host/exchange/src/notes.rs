//! Our own file of notes, which the scripts for IDA and Ghidra also read and write.

use engine::{Draft, View, sanitised};
use program::{Entity, Error, ErrorCode, Kind, Result};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Where a script gets its notes.
const SLOT: &str = "NOTES = \"[]\"";

#[derive(Serialize, Deserialize)]
pub struct Notes {
    #[serde(default)]
    about: String,
    version: u32,
    /// Of the program's file, if the writer knew it.
    sha256: Option<String>,
    /// `ida` or `ghidra`, if one of those wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    notes: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    #[serde(flatten)]
    entity: Entity,
    value: String,
}

fn all(view: &View) -> impl Iterator<Item = Note> {
    view.knowledge().iter().map(|(entity, value)| Note { entity: entity.clone(), value: value.into() })
}

pub fn json(view: &View) -> String {
    let sha256 = Some(view.program().sha256().into());
    let notes =
        Notes { about: crate::MARK.into(), version: VERSION, sha256, tool: None, notes: all(view).collect() };
    let text = serde_json::to_string_pretty(&notes).expect("notes hold only what JSON can");
    program::text::terminal_safe_json(&text).into_owned() + "\n"
}

/// Types are written with their layout spelled out and in the order that they need, as other parsers want.
pub fn script(view: &View, script: &str) -> Result<String> {
    let typed = all(view).filter(|note| note.entity.kind.reach() == program::Reach::Decompilation);
    let words = typed.flat_map(|note| Vec::from_iter(program::text::words(&note.value).map(String::from)));
    let defined =
        view.definitions(std::collections::BTreeSet::from_iter(words).into_iter().collect(), true)?;
    let header = Note {
        entity: Entity::of_type(""),
        value: render::compiling::definitions(&defined).join("\n") + "\n",
    };
    let notes: Vec<_> = [header]
        .into_iter()
        .chain(all(view).filter(|note| note.entity.kind.has_address() && note.entity.kind != Kind::Patch))
        .collect();
    // As hex, no note can end the literal that it is in, whatever Python makes of the file's encoding.
    let data = hex::encode(serde_json::to_string(&notes).expect("notes hold only what JSON can"));
    Ok(script.replacen(SLOT, &format!("NOTES = bytes.fromhex(\"{data}\").decode()"), 1))
}

/// Also says whether every note must be right. Another tool's may use what only it understands.
pub fn read(view: &View, file: Notes) -> Result<(Vec<Draft>, bool)> {
    if file.version > VERSION {
        return Err(Error::invalid(format!(
            "it has version {}, and this reswarm knows only {VERSION}",
            file.version
        ))
        .hint("upgrade reswarm"));
    }
    if let Some(other) = file.sha256.filter(|it| !it.eq_ignore_ascii_case(view.program().sha256())) {
        let hint = "import it into that file, then carry it over with `diff --apply`";
        return Err(Error::new(
            ErrorCode::Conflict,
            format!("it is about another file, with SHA-256 {other}"),
        )
        .hint(hint));
    }
    let (types, others): (Vec<_>, Vec<_>) =
        file.notes.into_iter().partition(|note| note.entity.kind == Kind::Type);
    let mut drafts = Vec::new();
    if !types.is_empty() {
        let header =
            Draft::declarations(&Vec::from_iter(types.into_iter().map(|note| note.value)).join("\n"));
        drafts.push(if file.tool.is_some() { header.lenient() } else { header });
    }
    for Note { entity, value } in others.into_iter().filter(|note| !note.value.trim().is_empty()) {
        let is_known = || {
            entity.kind == Kind::Function && view.facts().function(view.image().address(entity.rva)).is_some()
        };
        match file.tool {
            Some(_) if is_known() => {}
            Some(_) if entity.kind == Kind::Name => drafts.push(Draft::new(entity, &sanitised(&value))),
            _ => drafts.push(Draft::new(entity, &value)),
        }
    }
    Ok((drafts, file.tool.is_none()))
}
