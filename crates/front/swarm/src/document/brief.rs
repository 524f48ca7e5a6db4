//! One first turn that says what the program is, so that every agent uses the same words for its things.

use agent::{Ending, Outcome, Result, clip};
use engine::View;
use program::text::{quoted, shorten};
use program::{Entity, Kind, Rva};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::desk::{Access, COMMON_PROMPT, Desk};
use crate::run::OrHalt;
use crate::{Role, Run};

/// The title of its note, which later runs start with too.
const TITLE: &str = "brief";
/// With fewer functions, it would cost more than it saves.
const FEWEST_FUNCTIONS: usize = 16;
pub const MAX_CHARACTERS: usize = 700;
const STRINGS_BYTES: usize = 5000;
const IMPORTS_BYTES: usize = 1200;
const MAIN_BYTES: usize = 5000;

#[derive(Deserialize, JsonSchema)]
struct Brief {
    /// At most 600 characters.
    text: String,
    /// Globals, as `data_4060=int verbose; data_4068=out_file`.
    names: Option<String>,
}

pub fn system() -> String {
    [COMMON_PROMPT, include_str!("../prompts/brief.md")].join("\n")
}

pub fn is_due(view: &View, function_count: usize) -> bool {
    function_count >= FEWEST_FUNCTIONS
        && view.knowledge().get(&Entity::keyed(Kind::Note, Rva(0), TITLE)).is_none()
}

pub fn opening(view: &View) -> program::Result<String> {
    let is_own = |address| {
        view.program().function_around(address).is_none_or(|it| it.kind == program::FunctionKind::Code)
    };
    let used = view
        .program()
        .references()?
        .iter()
        .filter(|it| is_own(it.from))
        .filter_map(|it| view.facts().string_around(it.to));
    let mut strings =
        Vec::from_iter(std::collections::BTreeMap::from_iter(used.map(|it| (it.address, it))).into_values());
    // Sentences, such as those of a usage text, say most.
    strings.sort_by_key(|it| std::cmp::Reverse(it.text.split_whitespace().count().min(12)));
    let (mut room, texts) =
        (STRINGS_BYTES, strings.iter().map(|it| (it.address, quoted(&shorten(&it.text, STRINGS_BYTES / 3)))));
    let mut shown =
        Vec::from_iter(texts.filter(|it| room.checked_sub(it.1.len() + 1).map(|left| room = left).is_some()));
    shown.sort();
    let imports =
        Vec::from_iter(view.image().distinct_imports().into_iter().map(|it| it.name.as_str())).join(" ");
    let main = view.facts().main().and_then(|it| view.decompile(view.facts().function(it)?, None).ok());
    let text = format!(
        "The program is {} ({}, {}).\n\n# {} of its {} strings\n{}\n\n# Imports\n{}\n\n{}",
        quoted(view.program().file_name()),
        view.image().format,
        view.image().arch,
        shown.len(),
        strings.len(),
        Vec::from_iter(shown.into_iter().map(|it| it.1)).join("\n"),
        clip(&imports, IMPORTS_BYTES),
        clip(&main.map(|it| it.lines.join("\n")).unwrap_or_default(), MAIN_BYTES)
    );
    Ok(program::text::many_lines(&text).into())
}

/// The run goes on without one if the model writes none.
pub fn write(run: &Run) -> Result<()> {
    let mut desk = Desk::new(run, TITLE, Access::None);
    desk.offer(TITLE, "Hand in the brief.", |_, brief: Brief, _| {
        Ok(Outcome::conclusion("recorded", json!([brief.text, brief.names])))
    });
    let mut conversation = run.conversation(TITLE, run.crew.model(Role::Documenter), system(), 1)?;
    let ending = conversation.tell(&desk, || desk.workspace.view().and_then(|it| opening(&it)).or_halt())?;
    let (text, names) = match ending {
        Ending::Concluded(value) => (value[0].as_str().unwrap_or_default().to_owned(), value[1].clone()),
        Ending::Said(text) => (text, json!(null)),
        Ending::Failed(_) | Ending::Rejected(_) => return Ok(()),
    };
    let note = json!({ "action": "note", "target": TITLE, "value": shorten(&text, MAX_CHARACTERS) });
    // Names that cannot be read must not cost the note.
    for arguments in [json!({ "edits": [note] }), json!({ "names": names, "partial": true })] {
        desk.consult_registry("annotate", arguments).ok();
    }
    Ok(())
}
