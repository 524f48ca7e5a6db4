//! A function together with what it takes to understand it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use engine::{Source, View};
use program::inspection::{Defined, Keyword, TypeOrigin};
use program::text::shorten;
use program::{Address, Function, FunctionKind, Reference, ReferenceKind, Result, inferred};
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
const BRIEF_CALLERS: usize = 3;
const CODE_CHARACTERS: usize = 16_000;
const COMMENT_CHARACTERS: usize = 400;
const TYPE_CHARACTERS: usize = 6000;

pub fn tools() -> Vec<Tool> {
    let description = "Decompile a function together with its context: how callers call it, its callees' prototypes, the globals \
        and types that it uses, and what is left to document.";
    vec![
        Tool::new("function_context", Effect::Read, context, description)
            .command("context", &["target"], &["./server sub_1a40"])
            .for_several(),
    ]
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
    /// The start of its comment.
    comment: Option<String>,
    /// The string that it is, or points to.
    text: Option<String>,
    /// Some other functions that use it, if it is a global that has not been given a name or a type. Named ones come first.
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
    /// How many callees and globals, and how many types, there was no room for.
    used_left_out: usize,
    types_left_out: usize,
    score: Score,
}

fn context(context: &Context, input: Target) -> Result<Described> {
    let view = context.view(&input.of.binary)?;
    let function = view.resolve_function(&input.target)?;
    let (source, references) = (view.decompile_checked(function)?, view.references_to(function.entry)?);
    let (all, used_left_out) = used(&view, &source)?;
    let (callees, globals) = all.into_iter().partition(|it| it.is_callee(&view, &source));
    let (mut room, mut types) =
        (TYPE_CHARACTERS, Vec::from_iter(types(&view, type_names(&source))?.into_iter().map(|it| it.text)));
    let types_left_out =
        types.extract_if(.., |text| room.checked_sub(text.len()).map(|left| room = left).is_none()).count();
    let caller = |it| caller(&view, function, it, &|caller| view.decompile(caller, None));
    Ok(Described {
        tags: view.tags(function.entry).map(Into::into).collect(),
        callers: varied(&view, &references, CALLERS_SHOWN).into_iter().map(caller).collect(),
        caller_count: references.len(),
        callees,
        globals,
        types,
        used_left_out,
        types_left_out,
        score: score_function(context, &view, function, Some(&source))?,
        function: first_page(
            source,
            if context.reader == Reader::Model { CODE_CHARACTERS } else { usize::MAX },
        ),
    })
}

fn caller(
    view: &View,
    callee: &Function,
    reference: &Reference,
    read: &dyn Fn(&Function) -> Result<Source>,
) -> Caller {
    let holder = view.program().function_around(reference.from);
    let code = match holder {
        Some(holder)
            if holder.size() <= LARGEST_CALLER_READ
                && let Ok(caller) = read(holder) =>
        {
            line_using(&caller, reference.from, &[reference.to, callee.entry])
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
}

/// For an agent that is to document these functions: the code and a few calls of each, and then once what they use that it cannot know.
/// A caller that has been decompiled is not decompiled again for its new types.
pub fn describe_briefly(view: &View, sources: &[Source]) -> Result<String> {
    let (mut text, mut others, mut names, mut left_out) =
        (String::new(), BTreeMap::new(), BTreeSet::new(), 0);
    for source in sources {
        let (function, references) =
            (view.resolve_function(&source.entry.to_string())?, view.references_to(source.entry)?);
        writeln!(text, "{}", first_page(source.clone(), CODE_CHARACTERS).to_string().trim_end()).ok();
        let shown = varied(view, &references, BRIEF_CALLERS);
        shown.iter().for_each(|it| {
            _ = writeln!(text, "// {}", caller(view, function, it, &|caller| view.glance(caller)).line())
        });
        match references.len() - shown.len() {
            0 if references.is_empty() => text += "// Nothing refers to it.\n\n",
            0 => text += "\n",
            more => _ = writeln!(text, "// and {more} more references\n"),
        }
        let (all, more) = used(view, source)?;
        let is_own = |it: &Used| {
            view.through_thunks(it.address)
                .last()
                .and_then(|at| view.facts().function(at))
                .is_some_and(|it| it.kind == FunctionKind::Code)
        };
        let is_literal = |it: &Used| {
            view.facts().string_around(it.address).is_some() && view.image().is_constant(it.address)
        };
        let is_news = |it: &Used| {
            let is_the_systems = if it.is_callee(view, source) {
                !is_own(it)
            } else {
                view.image().import_at(it.address).is_some()
            };
            !is_the_systems
                && !is_literal(it)
                && it.line() != it.name
                && sources.iter().all(|source| source.entry != it.address)
        };
        others.extend(all.into_iter().filter(is_news).map(|it| (it.address, it.line())));
        names.extend(type_names(source));
        left_out += more;
    }
    others.values().for_each(|it| _ = writeln!(text, "{it}"));
    if left_out > 0 {
        writeln!(text, "// and {left_out} more callees and globals").ok();
    }
    let words =
        BTreeSet::from_iter(sources.iter().flat_map(|it| &it.lines).flat_map(|it| program::text::words(it)));
    for defined in types(view, names)?.iter().filter(|it| it.origin != TypeOrigin::BuiltIn) {
        writeln!(text, "{}", members_in_use(defined, &words)).ok();
    }
    Ok(program::text::many_lines(&text).into())
}

/// A structure with only those of its members that are among the words, each after its offset. Any other type in full.
fn members_in_use(defined: &Defined, words: &BTreeSet<&str>) -> String {
    if defined.keyword != Keyword::Struct {
        return shorten(&program::text::squeezed(&defined.text), TYPE_CHARACTERS / 4).into();
    }
    let all = Vec::from_iter(defined.members.iter().filter(|it| !inferred::is_gap(&it.name, &it.ty)));
    let spelled = all.iter().filter(|it| words.contains(it.name.as_str())).map(|it| {
        let offset = if inferred::member_offset(&it.name).is_some() {
            String::new()
        } else {
            format!(" @{:x}", it.offset)
        };
        format!(" {}{offset};", cdecl::declare(&it.ty, &it.name))
    });
    let more =
        Some(all.len() - spelled.clone().count()).filter(|it| *it > 0).map(|it| format!(" and {it} more"));
    format!(
        "struct {} {{{}{} }} // {:#x} bytes",
        defined.name,
        String::from_iter(spelled),
        more.unwrap_or_default(),
        defined.size
    )
}

/// Some of the references, with one from every function before a second from any.
fn varied<'r>(view: &View, references: &'r [Reference], most: usize) -> Vec<&'r Reference> {
    let mut counts = BTreeMap::<_, usize>::new();
    let turn = |it: &'r Reference| {
        let count = counts.entry(view.program().function_around(it.from).map(|it| it.entry)).or_default();
        *count += 1;
        (*count, it)
    };
    let mut all = Vec::from_iter(references.iter().map(turn).filter(|it| it.0 <= most.div_ceil(2)));
    all.sort_unstable();
    all.truncate(most);
    all.sort_by_key(|it| it.1);
    all.into_iter().map(|it| it.1).collect()
}

/// An instruction that only takes an address shows in whichever line uses that.
pub fn line_using(caller: &Source, place: Address, used: &[Address]) -> Option<String> {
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
fn types(view: &View, mut wanted: BTreeSet<String>) -> Result<Vec<Defined>> {
    let (mut seen, mut all) = (BTreeSet::from(["size_t".to_owned(), "FILE".into()]), Vec::new());
    while !wanted.is_empty() {
        let defined =
            view.definitions(wanted.into_iter().filter(|word| seen.insert(word.clone())).collect(), false)?;
        wanted = defined
            .iter()
            .filter_map(|it| it.aliased.as_ref())
            .flat_map(program::Type::spelled_names)
            .map(Into::into)
            .collect();
        all.extend(defined.into_iter().filter(|it| !it.text.is_empty()));
    }
    Ok(all)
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

/// Also returns how many more there are.
fn used(view: &View, source: &Source) -> Result<(Vec<Used>, usize)> {
    let is_label = |at: &Address| view.program().function_around(*at).is_some_and(|it| it.entry != *at);
    let others = source.mentions.keys().filter(|at| **at != source.entry && !is_label(at));
    let left_out = others.clone().count().saturating_sub(USED_SHOWN);
    let named: Vec<_> = others.take(USED_SHOWN).map(|at| (*at, view.name(*at).into_owned())).collect();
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
            let (all, mut seen) = (
                users.get(&address).filter(|_| !declared.is_stated && view.own_name(address).is_none()),
                BTreeSet::new(),
            );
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
            .find_map(|at| view.comment(at))
            .map(|it| shorten(&program::text::squeezed(it), COMMENT_CHARACTERS).into()),
        text: string_pointed_to(view, address)
            .or_else(|| view.facts().string_around(address).map(|it| super::quote(&shorten(&it.text, 80)))),
        address,
        name,
    };
    Ok((named.clone().into_iter().zip(view.declarations(named)?).map(describe).collect(), left_out))
}

impl Caller {
    fn line(&self) -> String {
        let Self { address, function, kind, code } = self;
        format!(
            "{address} {}: {}",
            function.as_deref().unwrap_or("(data)"),
            bare(&code.clone().unwrap_or(kind.to_string()))
        )
    }
}

impl Used {
    fn is_callee(&self, view: &View, user: &Source) -> bool {
        view.facts().function(self.address).is_some()
            || (view.image().import_at(self.address).is_some()
                && !user.globals.iter().any(|it| it.0 == self.address))
    }

    fn line(&self) -> String {
        let Self { name, declaration, comment, text, users, .. } = self;
        let users = (!users.is_empty()).then(|| format!("also used by {}", users.join(", ")));
        let notes = String::from_iter(
            text.iter()
                .chain(comment)
                .chain(&users)
                .map(|it| format!("  // {}", program::text::one_line(it))),
        );
        format!("{}{notes}", bare(declaration.as_ref().unwrap_or(name)))
    }
}

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.function.to_string().trim_end())?;
        if !self.tags.is_empty() {
            writeln!(f, "\ntags: {}", bare(&self.tags.join(", ")))?;
        }
        let shown = if self.callers.len() < self.caller_count {
            format!(", of which {} are shown", self.callers.len())
        } else {
            String::new()
        };
        writeln!(f, "\nreferences to it: {}{shown}", self.caller_count)?;
        self.callers.iter().try_for_each(|it| writeln!(f, "  {}", it.line()))?;
        for (heading, all) in
            [("callees", &self.callees), ("globals", &self.globals)].into_iter().filter(|it| !it.1.is_empty())
        {
            writeln!(f, "{heading}:")?;
            all.iter().try_for_each(|it| writeln!(f, "  {}", it.line()))?;
        }
        if self.used_left_out > 0 {
            writeln!(f, "({} more callees and globals; xrefs from it lists all)", self.used_left_out)?;
        }
        self.types.iter().try_for_each(|text| writeln!(f, "{text}"))?;
        if self.types_left_out > 0 {
            writeln!(f, "({} more types; list_types shows them)", self.types_left_out)?;
        }
        self.score.fmt(f)
    }
}
