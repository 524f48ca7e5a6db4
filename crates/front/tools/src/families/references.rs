//! Cross-references.

use std::fmt;

use program::{Address, ReferenceKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::line_using;
use super::{Elsewhere, Target};
use crate::page::{Item, Page, Paging};
use crate::{Context, Effect, Reader, Tool};

const FUNCTIONS_READ: usize = 30;
const LARGEST_READ: u64 = 8000;
/// What a model's page has to spare.
const ROOM_FOR_CODE: usize = 7000;

pub fn tools() -> Vec<Tool> {
    let description = "List what refers to the target, or what it refers to. References through thunks and import slots \
        count as references to the real thing. From a function's entry means from anywhere in that function. With a \
        root, references cross between a program and its libraries. A target TYPE.MEMBER lists the reads and writes of that member. \
        Calls through a member or a table come last, as `possible`.";
    let examples = &["/bin/ls malloc", "/bin/ls main --direction from"];
    vec![
        Tool::new("xrefs", Effect::Read, xrefs, description)
            .command("xrefs", &["target"], examples)
            .for_several(),
    ]
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Direction {
    To,
    From,
}

#[derive(Deserialize, JsonSchema)]
struct Xrefs {
    #[serde(flatten)]
    at: Target,
    /// The default is to.
    direction: Option<Direction>,
    /// Add each one's line of C. By default, text has it for the first 30 functions of moderate size.
    code: Option<bool>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct ReferenceItem {
    from: Address,
    /// For a member, its offset.
    to: Address,
    kind: ReferenceKind,
    /// It is a call through a pointer, and this is one of the functions that the pointer may lead to.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(default)]
    possible: bool,
    /// The name of the function that `from` is in.
    function: Option<String>,
    /// The name of `to`, or the string there.
    to_name: String,
    /// Its line of C.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    /// Where `from` is, if that is in another program.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Elsewhere>,
    /// The export that `to` leads to, if it is an import.
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<Elsewhere>,
}

fn xrefs(context: &Context, input: Xrefs) -> Result<Page<ReferenceItem>> {
    let view = context.view(&input.at.of.binary)?;
    let mut page = references(context, &view, &input)?;
    let holder = |item: &ReferenceItem| {
        view.program().function_around(item.from).filter(|it| item.source.is_none() && it.thunk_to.is_none())
    };
    let mut functions = Vec::from_iter(page.items.iter().filter_map(holder));
    functions.dedup_by_key(|it| it.entry);
    match input.code {
        Some(true) => {}
        None if context.reader != Reader::Script => {
            functions.retain(|it| it.size() <= LARGEST_READ);
            functions.truncate(FUNCTIONS_READ);
        }
        _ => functions.clear(),
    }
    let mut room = if input.paging.limit.is_some() || context.reader != Reader::Model {
        usize::MAX
    } else {
        ROOM_FOR_CODE
    };
    view.for_each_function(
        &functions,
        |it| view.decompile(it, None),
        || {},
        |function, source| {
            for item in
                page.items.iter_mut().filter(|it| holder(it).is_some_and(|it| it.entry == function.entry))
            {
                let line = source.as_ref().ok().and_then(|source| line_using(source, item.from, &[item.to]));
                item.code = line.filter(|it| room.checked_sub(it.len()).map(|left| room = left).is_some());
            }
            engine::Watch::check()
        },
    )?;
    Ok(page)
}

fn references(context: &Context, view: &engine::View, input: &Xrefs) -> Result<Page<ReferenceItem>> {
    if let Some((record, Some(member))) = view.resolve_record(&input.at.target)? {
        let item = |it: program::Reference| ReferenceItem {
            from: it.from,
            to: it.to,
            kind: it.kind,
            possible: false,
            function: view.function_name(it.from).map(Into::into),
            to_name: format!("{}.{member}", record.name),
            code: None,
            source: None,
            provider: None,
        };
        let items = view.references_to_member(&record, member)?.into_iter().map(item);
        return input.paging.page(context.reader, "from, in function, kind, offset, member", items);
    }
    let address = view.resolve(&input.at.target)?;
    let (own, others) = match input.direction.unwrap_or(Direction::To) {
        Direction::To => (view.references_to(address)?, context.engine.references_elsewhere(view, address)?),
        Direction::From => (view.references_from(address)?, Vec::new()),
    };
    let is_outgoing = matches!(input.direction, Some(Direction::From));
    let others = others
        .iter()
        .filter(|it| context.may_see(it.0.program()))
        .flat_map(|(other, references)| references.iter().map(move |it| (other, it, true)));
    // Only a function whose address is taken can be behind a pointer.
    let function = view
        .facts()
        .function(address)
        .filter(|_| is_outgoing || own.iter().any(|it| it.kind > ReferenceKind::Jump));
    let mut possible = function.map_or(Ok(Vec::new()), |it| view.possible_calls(it, is_outgoing))?;
    possible.retain(|it| !own.contains(it));
    let item = |(view, reference, is_other): (&engine::View, &program::Reference, bool)| ReferenceItem {
        source: is_other.then(|| Elsewhere::new(view.program(), reference.from)),
        provider: Elsewhere::behind(view, reference.to).filter(|_| is_outgoing),
        code: None,
        from: reference.from,
        to: reference.to,
        kind: reference.kind,
        possible: false,
        function: view.function_name(reference.from).map(Into::into),
        to_name: engine::describe::address(view, reference.to),
    };
    let possible = possible.iter().map(|it| ReferenceItem { possible: true, ..item((view, it, false)) });
    let items = own.iter().map(|it| (view, it, false)).chain(others).map(item).chain(possible);
    input.paging.page(context.reader, "from, in function, kind, to", items)
}

impl Item for ReferenceItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.function.as_deref().into_iter().chain([self.to_name.as_str()])
    }
}

impl fmt::Display for ReferenceItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function.as_deref().unwrap_or("(data)");
        match &self.source {
            Some(source) => write!(f, "{source}")?,
            None => write!(f, "{}", self.from)?,
        }
        write!(
            f,
            " {function} {}{} {} {}",
            if self.possible { "possible " } else { "" },
            self.kind,
            self.to,
            self.to_name
        )?;
        self.provider.iter().try_for_each(|provider| write!(f, " -> {provider}"))?;
        self.code.iter().try_for_each(|code| write!(f, " | {}", super::bare(code)))
    }
}
