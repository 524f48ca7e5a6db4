//! What a program's own code does.

use std::fmt;

use program::activity::{Deed, Kind};
use program::{Address, Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{List, bare, quote, spelling};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let description = "List what the program's own functions do: calls of the system with their arguments, and the strings \
        that they use or decode. Every branch is emulated, so this shows what the code can do, not what a run will. A \
        path such as %TEMP%, $HOME or %SELF% stands for what the system would answer.";
    vec![Tool::new("activity", Effect::Read, activity, description).command(
        "activity",
        &[],
        &["sample.exe --kind hidden", "sample.exe --kind call --filter Reg", "sample.exe --function main"],
    )]
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Wanted {
    Call,
    String,
    Hidden,
    Constant,
    Instruction,
    All,
    // For reports, whose rules come with their context.
    Capability,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(flatten)]
    list: List,
    /// Only this function, by its name or an address.
    function: Option<String>,
    /// hidden is stack strings, decoded strings and built ones. The default is everything but constants.
    #[schemars(with = "Option<String>", extend("enum" = ["call", "string", "hidden", "constant", "instruction", "all"]))]
    kind: Option<Wanted>,
}

#[derive(Serialize, JsonSchema)]
struct DeedItem {
    address: Address,
    function: Address,
    function_name: String,
    kind: Kind,
    text: String,
    /// The whole of each text among a call's arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    strings: Vec<String>,
    /// The calls that have made the handles among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<String>,
}

fn activity(context: &Context, input: Input) -> Result<Page<DeedItem>> {
    let view = context.view(&input.list.of.binary)?;
    let activity = view.program().activity()?;
    let function = input.function.map(|it| view.resolve_function(&it)).transpose()?;
    let is_wanted = |deed: &&Deed| match input.kind {
        None => !matches!(deed.kind, Kind::Constant | Kind::Bytes),
        Some(Wanted::All | Wanted::Capability) => true,
        Some(Wanted::Hidden) => deed.kind.is_hidden(),
        Some(Wanted::Call) => deed.kind == Kind::Call,
        Some(Wanted::String) => deed.kind == Kind::String,
        Some(Wanted::Constant) => matches!(deed.kind, Kind::Constant | Kind::Bytes),
        Some(Wanted::Instruction) => deed.kind == Kind::Instruction,
    };
    let item = |deed: &Deed| DeedItem {
        address: deed.address,
        function: deed.function,
        function_name: view.name(deed.function).into_owned(),
        kind: deed.kind,
        text: deed.text().into_owned(),
        strings: deed.arguments.iter().filter_map(|it| it.text.clone()).collect(),
        sources: deed.arguments.iter().filter_map(|it| it.source.clone()).collect(),
    };
    let capabilities =
        matches!(input.kind, Some(Wanted::Capability)).then(|| capabilities(context, &view)).transpose()?;
    let deeds = function.map_or(&activity.deeds[..], |it| activity.of(it.entry));
    let deeds = capabilities.as_deref().unwrap_or(deeds);
    input.list.paging.page(
        context.reader,
        "address, function, kind, what",
        deeds.iter().filter(is_wanted).map(item),
    )
}

fn capabilities(context: &Context, view: &engine::View) -> Result<Vec<Deed>> {
    let lacking =
        || Error::new(ErrorCode::NotAllowed, "capabilities need capa's rules").hint("give them with --rules");
    let found = view.program().capabilities(context.capa.as_ref().ok_or_else(lacking)?)?;
    let base = view.image().base;
    let deeds = found.iter().map(|it| {
        Deed::new((it.function.unwrap_or(base), it.address.unwrap_or(base)), Kind::Capability, it.to_string())
    });
    Ok(deeds.collect())
}

impl Item for DeedItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.text].into_iter().chain(&self.strings).map(String::as_str)
    }
}

impl fmt::Display for DeedItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = if self.kind == Kind::String || self.kind.is_hidden() {
            quote(&self.text)
        } else {
            bare(&self.text)
        };
        write!(f, "{} {} {} {text}", self.address, self.function_name, spelling(self.kind))?;
        self.sources.iter().try_for_each(|it| write!(f, " <- {}", bare(it)))
    }
}
