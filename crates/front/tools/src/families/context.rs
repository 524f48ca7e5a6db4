//! A function together with what it takes to understand it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use engine::{Source, View};
use program::text::shorten;
use program::{Address, Function, Reference, ReferenceKind, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::code::{Decompilation, first_page};
use super::score::{Score, score_function};
use super::{Target, bare};
use crate::{Context, Effect, Reader, Tool};

const CALLERS_SHOWN: usize = 12;
/// Showing a call takes decompiling its function, so a large one shows the instructions that lead up to it.
const LARGEST_CALLER_READ: u64 = 4000;
const INSTRUCTIONS_SHOWN: usize = 5;
const USERS_SHOWN: usize = 4;
const USED_SHOWN: usize = 60;
const TYPE_CHARACTERS: usize = 6000;

pub fn tools() -> Vec<Tool> {
    let description = "Decompile a function together with its context: how callers call it, its callees' prototypes, the globals \
        and types that it uses, and what is left to document.";
    vec![Tool::new("function_context", Effect::Read, context, description).command(
        "context",
        &["target"],
        &["./server sub_1a40"],
    )]
}

#[derive(Serialize, JsonSchema)]
struct Caller {
    address: Address,
    /// Null if data holds the function's address.
    function: Option<String>,
    kind: ReferenceKind,
    code: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Used {
    address: Address,
    name: String,
    /// Null if nothing is known of its type.
    declaration: Option<String>,
    /// The first line of its comment.
    comment: Option<String>,
    /// The string that it is, or points to.
    text: Option<String>,
    /// Some other functions that use it, if it is a global that has not been given a type. Named ones come first.
    users: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Described {
    #[serde(flatten)]
    function: Decompilation,
    tags: Vec<String>,
    callers: Vec<Caller>,
    caller_count: usize,
    callees: Vec<Used>,
    globals: Vec<Used>,
    types: Vec<String>,
    score: Score,
}

fn context(context: &Context, input: Target) -> Result<Described> {
    let view = context.view(&input.of.binary)?;
    describe(context, &view, view.resolve_function(&input.target)?, |caller| view.decompile(caller, None))
}

/// As the tool, but a caller that has been decompiled is not decompiled again for its new types.
pub fn describe_quickly(context: &Context, view: &View, function: &Function) -> Result<String> {
    describe(context, view, function, |caller| view.glance(caller)).map(|it| crate::Output::text(&it))
}

fn describe(
    context: &Context,
    view: &View,
    function: &Function,
    read: impl Fn(&Function) -> Result<Source>,
) -> Result<Described> {
    let source = view.decompile_checked(function)?;
    let references = view.references_to(function.entry)?;
    let caller = |reference: &Reference| {
        let holder = view.program().function_around(reference.from);
        let code = match holder {
            Some(holder)
                if holder.size() <= LARGEST_CALLER_READ
                    && let Ok(caller) = read(holder) =>
            {
                line_using(&caller, reference.from, &[reference.to, source.entry])
            }
            Some(holder) => instructions_before(view, holder, reference.from),
            None => string_beside(view, reference.from),
        };
        Caller {
            address: reference.from,
            function: holder.map(|it| view.name(it.entry).into()),
            kind: reference.kind,
            code,
        }
    };
    let (callees, globals) = used(view, &source)?.into_iter().partition(|it| {
        view.facts().function(it.address).is_some()
            || (view.image().import_at(it.address).is_some()
                && !source.globals.iter().any(|global| global.0 == it.address))
    });
    let mut room = TYPE_CHARACTERS;
    let types = types(view, type_names(&source))?
        .into_iter()
        .filter(|text| room.checked_sub(text.len()).map(|left| room = left).is_some());
    Ok(Described {
        tags: view.tags(function.entry).map(Into::into).collect(),
        callers: varied(view, &references).into_iter().map(caller).collect(),
        caller_count: references.len(),
        callees,
        globals,
        types: types.collect(),
        score: score_function(context, view, function, Some(&source))?,
        function: first_page(source, if context.reader == Reader::Model { 16_000 } else { usize::MAX }),
    })
}

/// Some of the references, with one from every function before a second from any.
fn varied<'r>(view: &View, references: &'r [Reference]) -> Vec<&'r Reference> {
    let mut counts = BTreeMap::<_, usize>::new();
    let turn = |it: &'r Reference| {
        let count = counts.entry(view.program().function_around(it.from).map(|it| it.entry)).or_default();
        *count += 1;
        (*count, it)
    };
    let mut all = Vec::from_iter(references.iter().map(turn).filter(|it| it.0 <= CALLERS_SHOWN / 2));
    all.sort_unstable();
    all.truncate(CALLERS_SHOWN);
    all.sort_by_key(|it| it.1);
    all.into_iter().map(|it| it.1).collect()
}

/// An instruction that only takes an address shows in whichever line uses that.
fn line_using(caller: &Source, place: Address, used: &[Address]) -> Option<String> {
    let own = caller.line_of(place);
    let naming =
        used.iter().filter_map(|it| caller.mentions.get(it)).flatten().map(|number| *number as usize);
    let line = caller.lines.get(naming.min_by_key(|number| number.abs_diff(own)).unwrap_or(own))?;
    Some(shorten(line.trim(), 200).into())
}

fn instructions_before(view: &View, function: &Function, place: Address) -> Option<String> {
    let all = view.program().function_listing(function.entry).ok()?;
    let end = all.iter().position(|it| it.address == place)? + 1;
    let texts = all[end.saturating_sub(INSTRUCTIONS_SHOWN)..end]
        .iter()
        .map(|it| engine::describe::instruction(view, it));
    Some(Vec::from_iter(texts).join("; "))
}

/// Those that its heading, its variables and its casts have.
fn type_names(source: &Source) -> BTreeSet<String> {
    let mut needs = render::compiling::Needs::default();
    if let Some(tree) = &source.tree {
        needs.add_function(tree, &source.variables);
    }
    needs.type_names
}

/// The definitions of the types among the words, and of those behind their typedefs.
fn types(view: &View, mut wanted: BTreeSet<String>) -> Result<Vec<String>> {
    let (mut seen, mut texts) = (BTreeSet::from(["size_t".to_owned(), "FILE".into()]), Vec::new());
    while !wanted.is_empty() {
        let defined =
            view.definitions(wanted.into_iter().filter(|word| seen.insert(word.clone())).collect(), false)?;
        wanted = defined
            .iter()
            .filter_map(|it| it.aliased.as_ref())
            .flat_map(program::Type::spelled_names)
            .map(Into::into)
            .collect();
        texts.extend(defined.into_iter().map(|it| it.text).filter(|text| !text.is_empty()));
    }
    Ok(texts)
}

fn string_pointed_to(view: &View, place: Address) -> Option<String> {
    let pointer = view
        .references_from(place)
        .ok()?
        .into_iter()
        .find(|it| it.kind == ReferenceKind::Pointer && it.from == place)?;
    view.facts().string_around(pointer.to).map(|_| engine::describe::address(view, pointer.to))
}

/// Tables of handlers usually have each one's name just before it.
fn string_beside(view: &View, place: Address) -> Option<String> {
    string_pointed_to(view, place.offset(-i64::from(view.image().arch.pointer_size())))
        .map(|text| format!("after {text}"))
}

fn used(view: &View, source: &Source) -> Result<Vec<Used>> {
    let is_label = |at: &Address| view.program().function_around(*at).is_some_and(|it| it.entry != *at);
    let others = source.mentions.keys().filter(|at| **at != source.entry && !is_label(at)).take(USED_SHOWN);
    let named: Vec<_> = others.map(|at| (*at, view.name(*at).into_owned())).collect();
    let is_global =
        |at: &Address| view.facts().function(*at).is_none() && view.image().import_at(*at).is_none();
    let mut users: BTreeMap<_, _> =
        named.iter().map(|it| it.0).filter(is_global).map(|at| (at, BTreeSet::new())).collect();
    for reference in view.program().references()?.iter().take(if users.is_empty() { 0 } else { usize::MAX }) {
        if let Some(users) = users.get_mut(&reference.to)
            && let Some(user) =
                view.program().function_around(reference.from).filter(|it| it.entry != source.entry)
        {
            users.insert((
                view.own_name(user.entry).is_none(),
                reference.kind != ReferenceKind::Write,
                user.entry,
            ));
        }
    }
    let describe = |((address, name), declared): ((Address, String), program::inspection::Declared)| Used {
        users: {
            let (all, mut seen) = (users.get(&address).filter(|_| !declared.is_stated), BTreeSet::new());
            all.into_iter()
                .flatten()
                .filter(|it| seen.insert(it.2))
                .take(USERS_SHOWN)
                .map(|it| view.name(it.2).into())
                .collect()
        },
        declaration: Some(declared.text).filter(|it| !it.is_empty()),
        comment: view
            .through_thunks(address)
            .find_map(|at| view.comment(at)?.lines().next())
            .map(|it| shorten(it, 120).into()),
        text: string_pointed_to(view, address)
            .or_else(|| view.facts().string_around(address).map(|it| super::quote(&shorten(&it.text, 80)))),
        address,
        name,
    };
    Ok(named.clone().into_iter().zip(view.declarations(named)?).map(describe).collect())
}

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.function.to_string().trim_end())?;
        if !self.tags.is_empty() {
            writeln!(f, "\ntags: {}", bare(&self.tags.join(", ")))?;
        }
        writeln!(f, "\nreferences to it: {}", self.caller_count)?;
        for Caller { address, function, kind, code } in &self.callers {
            writeln!(
                f,
                "  {address} {}: {}",
                function.as_deref().unwrap_or("(data)"),
                bare(&code.clone().unwrap_or(kind.to_string()))
            )?;
        }
        for (heading, all) in
            [("callees", &self.callees), ("globals", &self.globals)].into_iter().filter(|it| !it.1.is_empty())
        {
            writeln!(f, "{heading}:")?;
            for Used { name, declaration, comment, text, users, .. } in all {
                let users = (!users.is_empty()).then(|| format!("also used by {}", users.join(", ")));
                let notes: String = text
                    .iter()
                    .chain(comment)
                    .chain(&users)
                    .map(|note| format!("  // {}", bare(note)))
                    .collect();
                writeln!(f, "  {}{notes}", bare(declaration.as_ref().unwrap_or(name)))?;
            }
        }
        self.types.iter().try_for_each(|text| writeln!(f, "{text}"))?;
        self.score.fmt(f)
    }
}
