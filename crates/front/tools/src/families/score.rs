//! How completely something is documented. It measures form, not truth.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use engine::{Source, View};
use program::inspection::{Defined, Keyword, Member};
use program::syntax::{self, Binary as Operator, ExpressionKind, Integer};
use program::{Address, Entity, Function, FunctionKind, Kind, ReferenceKind, Result, Type, inferred};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Binary;
use crate::conventions::{Conventions, Subject};
use crate::{Context, Effect, Tool};

const SUBJECTS_SHOWN: usize = 12;
/// A longer function should have comments inside it.
const LONG: usize = 60;
const MAX_DUPLICATES: usize = 6;

static MADE_UP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(a\d+|v\d+|(var|arg)_[0-9a-f]+)(_\d+)?$").expect("it is valid"));

/// The variables that are cast to pointers with more than one offset, as in `*(int *)(a1 + 8)`.
fn bases_of_raw_offsets(tree: &syntax::Function) -> BTreeSet<u32> {
    let mut bases = BTreeSet::new();
    tree.each_expression(&mut |expression| {
        if let ExpressionKind::Cast(ty, sum) = &expression.kind
            && tree.ty(*ty).pointee().is_some()
            && let ExpressionKind::Binary(Operator::Add, base, offset) = &sum.kind
            && let ExpressionKind::Integer(Integer { is_negative: false, magnitude, .. }) = offset.kind
            && let ExpressionKind::Variable(index) = base.uncast().kind
        {
            bases.insert((index, magnitude));
        }
    });
    let bases = Vec::from_iter(bases);
    bases.chunk_by(|a, b| a.0 == b.0).filter(|it| it.len() > 1).map(|it| it[0].0).collect()
}

/// The pairs of declared structures that look like one: most of the smaller one's members are in the other, and none clashes.
fn duplicate_types(view: &View) -> Result<Vec<[String; 2]>> {
    let mut all =
        view.definitions(view.knowledge().all(Kind::Type).map(|it| it.0.key.clone()).collect(), false)?;
    all.retain(|it| it.keyword == Keyword::Struct && !inferred::is_name(&it.name));
    let mut by_member = BTreeMap::<_, Vec<_>>::new();
    for (index, defined) in all.iter_mut().enumerate() {
        defined
            .members
            .retain(|it| !inferred::is_gap(&it.name, &it.ty) && inferred::member_offset(&it.name).is_none());
        defined.members.iter().for_each(|it| {
            by_member.entry((it.offset, it.size, it.name.to_lowercase())).or_default().push(index)
        });
    }
    let mut shared = BTreeMap::<_, usize>::new();
    // What many have is a common header.
    for owners in by_member.values().filter(|it| it.len() <= MAX_DUPLICATES) {
        let pairs = owners.iter().flat_map(|a| owners.iter().filter(move |b| a < *b).map(move |b| [*a, *b]));
        pairs.for_each(|it| *shared.entry(it).or_default() += 1);
    }
    let is_one = |[a, b]: [&Defined; 2], count: usize| {
        let clashes = |x: &Member, y: &Member| {
            x.offset < y.offset + u64::from(y.size)
                && y.offset < x.offset + u64::from(x.size)
                && (x.offset, x.size) != (y.offset, y.size)
        };
        count >= 2
            && 2 * count > a.members.len().min(b.members.len())
            && !a.members.iter().any(|x| b.members.iter().any(|y| clashes(x, y)))
    };
    let pairs = shared.into_iter().map(|(pair, count)| (pair.map(|it| &all[it]), count));
    Ok(pairs.filter(|it| is_one(it.0, it.1)).map(|it| it.0.map(|it| it.name.clone())).collect())
}

/// The pairs of declared structures whose pointers the C casts to each other.
fn confused_types(view: &View, tree: &syntax::Function) -> BTreeSet<String> {
    let declared = |ty: syntax::TypeId| match tree.ty(ty).pointee()?.plain() {
        Type::Record(name) if !inferred::is_name(name) => {
            view.knowledge().get(&Entity::of_type(name.as_str())).map(|_| name)
        }
        _ => None,
    };
    let mut pairs = BTreeSet::new();
    tree.each_expression(&mut |expression| {
        if let ExpressionKind::Cast(to, value) = &expression.kind
            && matches!(
                value.kind,
                ExpressionKind::Variable(_) | ExpressionKind::Call(..) | ExpressionKind::Global { .. }
            )
            && let Some((a, b)) = declared(*to).zip(value.ty.and_then(declared)).filter(|it| it.0 != it.1)
        {
            pairs.insert(format!("{} and {}", a.min(b), a.max(b)));
        }
    });
    pairs
}

pub fn is_made_up_variable(name: &str) -> bool {
    MADE_UP.is_match(name)
}

pub fn tools() -> Vec<Tool> {
    let description = "Score how completely a function or a global is documented, from 0 to 100, with the next steps. What no edit \
        can fix is listed but costs nothing. Without a target, score the whole program.";
    vec![Tool::new("score", Effect::Read, score, description).command(
        "score",
        &["target"],
        &["./server parse", "./server"],
    )]
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(flatten)]
    of: Binary,
    /// A function or a global.
    target: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Shortfall {
    category: &'static str,
    points: u32,
    fixable: bool,
    count: usize,
    /// Some of the things that it is about.
    subjects: Vec<String>,
    next_step: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub struct Score {
    address: Option<Address>,
    score: u32,
    shortfalls: Vec<Shortfall>,
}

#[derive(Default)]
struct Tally(Vec<Shortfall>);

impl Tally {
    /// Takes off the share of `points` that the subjects are of `total`.
    fn lose(
        &mut self,
        (category, next_step): (&'static str, &'static str),
        points: usize,
        mut subjects: Vec<String>,
        total: usize,
    ) {
        let count = subjects.len();
        subjects.truncate(SUBJECTS_SHOWN);
        let lost = (points * count).div_ceil(total.max(count).max(1)) as u32;
        self.0.extend((count > 0).then_some(Shortfall {
            category,
            points: lost,
            fixable: points > 0,
            count,
            subjects,
            next_step,
        }));
    }

    fn lose_if(&mut self, what: (&'static str, &'static str), points: usize, is_missing: bool, name: &str) {
        self.lose(what, points, Vec::from_iter(is_missing.then(|| name.to_owned())), 1);
    }

    fn finish(mut self, address: Option<Address>) -> Score {
        self.0.sort_by_key(|it| std::cmp::Reverse(it.points));
        Score {
            address,
            score: 100_u32.saturating_sub(self.0.iter().map(|it| it.points).sum()),
            shortfalls: self.0,
        }
    }
}

const NAME: (&str, &str) = ("name", "annotate with rename");
const COMMENT: (&str, &str) = ("comment", "annotate with comment: say what it is for");
const PROTOTYPE: (&str, &str) = ("prototype", "annotate with prototype");
const DUPLICATES: (&str, &str) = ("duplicate_types", "if they are one structure, rename one to the other");
const CONVENTIONS: (&str, &str) = ("conventions", "rename to follow the conventions");

fn score(context: &Context, input: Input) -> Result<Score> {
    let view = context.view(&input.of.binary)?;
    let Some(address) = input.target.map(|target| view.resolve(&target)).transpose()? else {
        return whole_program(&view);
    };
    match view.program().function_around(address) {
        Some(function) if function.kind != FunctionKind::Code => {
            score_function(context, &view, function, None)
        }
        Some(function) => {
            score_function(context, &view, function, view.decompile(function, None).ok().as_ref())
        }
        None => audit_global(context, &view, address),
    }
}

fn is_typed(view: &View, address: Address) -> Result<bool> {
    Ok(view.declarations(vec![(address, "f".into())])?.iter().any(|it| it.is_stated))
}

/// Whether the system, and not the program's author, chose what is there.
fn is_systems(view: &View, address: Address) -> bool {
    view.image().import_at(address).is_some()
        || view.facts().function(address).is_some_and(|it| it.kind != FunctionKind::Code)
}

pub fn score_function(
    context: &Context,
    view: &View,
    function: &Function,
    source: Option<&Source>,
) -> Result<Score> {
    let (entry, name, mut tally) = (function.entry, view.name(function.entry), Tally::default());
    if is_systems(view, entry) {
        return Ok(tally.finish(Some(entry)));
    }
    let conventions = Conventions::load(context)?;
    tally.lose_if(NAME, 25, view.own_name(entry).is_none(), &name);
    tally.lose_if(COMMENT, 20, view.comment(entry).is_none(), &name);
    tally.lose_if(PROTOTYPE, 15, !is_typed(view, entry)?, &name);
    let mut broken = Vec::from_iter(
        view.given_name(entry).and_then(|name| conventions.complaint(Subject::Function, name, None)),
    );
    let Some(source) = source else {
        tally.lose(CONVENTIONS, 5, broken, 1);
        tally.lose_if(("not_decompiled", "nothing: its variables cannot be judged"), 0, true, &name);
        return Ok(tally.finish(Some(entry)));
    };
    let prototype = view.value(Kind::Prototype, entry).unwrap_or_default();
    let is_given = |name: &str| {
        let named = view.knowledge().keyed(Kind::VariableName, view.image().rva(entry)).map(|it| it.1);
        named.chain(program::text::words(prototype)).any(|it| it == name)
    };
    let (leftovers, variables): (Vec<_>, Vec<_>) = source
        .variables
        .iter()
        .partition(|it| (it.name.starts_with("in_") || it.name.starts_with("out_")) && !is_given(&it.name));
    for (is_parameter, category, points) in [(true, "parameter_names", 10), (false, "variable_names", 10)] {
        let own: Vec<_> = variables.iter().filter(|it| it.is_parameter == is_parameter).collect();
        let unnamed = own.iter().filter(|it| MADE_UP.is_match(&it.name)).map(|it| it.name.clone());
        tally.lose((category, "annotate with rename and variable"), points, unnamed.collect(), own.len());
    }
    tally.lose(
        ("leftover_registers", "nothing: the decompiler could not place these"),
        0,
        leftovers.iter().map(|it| it.name.clone()).collect(),
        1,
    );

    let bases = source.tree.as_deref().map(bases_of_raw_offsets).unwrap_or_default();
    let bases = bases.into_iter().filter_map(|index| source.variables.get(index as usize));
    // An inferred structure's members are only named for their offsets.
    let is_inferred = |ty: &Type| matches!(ty, Type::Record(name) if program::inferred::is_name(name));
    let bases =
        bases.chain(source.variables.iter().filter(|it| it.is_parameter && it.ty.layers().any(is_inferred)));
    let bases = BTreeSet::from_iter(bases.filter(|it| variables.contains(it)).map(|it| it.name.clone()));
    tally.lose(
        ("raw_offsets", "name the inferred struct and its members, or propose_struct, declare and retype"),
        8,
        bases.into_iter().collect(),
        2,
    );

    tally.lose(DUPLICATES, 5, source.tree.iter().flat_map(|it| confused_types(view, it)).collect(), 1);

    let is_global = |at: &&Address| {
        view.program().function_around(**at).is_none()
            && !is_systems(view, **at)
            && view.facts().name_around(**at).is_none()
    };
    let globals: Vec<_> = source.mentions.keys().filter(is_global).collect();
    let unnamed =
        globals.iter().filter(|at| view.own_name(***at).is_none()).map(|at| view.name(**at).into_owned());
    tally.lose(("global_names", "score each global, and annotate it"), 5, unnamed.collect(), globals.len());

    let has_inner =
        function.chunks.iter().flat_map(|chunk| view.comments_in(*chunk)).any(|(at, _)| at != entry);
    tally.lose_if(
        ("inner_comments", "annotate with comment at its main steps"),
        2,
        source.lines.len() > LONG && !has_inner,
        &name,
    );
    let named = variables.iter().filter(|it| !MADE_UP.is_match(&it.name));
    broken.extend(
        named.filter_map(|it| {
            conventions.complaint(Subject::of(it), &it.name, Some(&render::type_name(&it.ty)))
        }),
    );
    tally.lose(CONVENTIONS, 5, broken, 1);
    Ok(tally.finish(Some(entry)))
}

fn audit_global(context: &Context, view: &View, address: Address) -> Result<Score> {
    let (name, mut tally) = (view.name(address), Tally::default());
    let is_literal = view.facts().string_around(address).is_some() && view.image().is_constant(address);
    if is_systems(view, address) || is_literal {
        return Ok(tally.finish(Some(address)));
    }
    tally.lose_if(NAME, 35, view.own_name(address).is_none(), &name);
    tally.lose_if(("type", "annotate with retype"), 35, !is_typed(view, address)?, &name);
    tally.lose_if(COMMENT, 25, view.comment(address).is_none(), &name);
    let complaint = |name| {
        Conventions::load(context)
            .map(|it| it.complaint(Subject::Global, name, view.value(Kind::DataType, address)))
    };
    tally.lose(
        CONVENTIONS,
        5,
        Vec::from_iter(view.given_name(address).map(complaint).transpose()?.flatten()),
        1,
    );
    let writers = view.references_to(address)?.into_iter().filter(|it| it.kind == ReferenceKind::Write);
    let writers: std::collections::BTreeSet<_> =
        writers.filter_map(|it| view.function_name(it.from)).map(String::from).collect();
    if !tally.0.is_empty() {
        tally.lose(
            ("written_by", "nothing: read these to learn what it holds"),
            0,
            writers.into_iter().collect(),
            1,
        );
    }
    Ok(tally.finish(Some(address)))
}

/// Decompiles nothing, so it judges names, prototypes, comments and declared types only. The most called come first.
fn whole_program(view: &View) -> Result<Score> {
    let mut callers = std::collections::HashMap::<_, usize>::new();
    super::graph::calls(view)?.into_iter().for_each(|(_, to, _)| *callers.entry(to).or_default() += 1);
    let mut own: Vec<_> =
        view.facts().functions.iter().filter(|it| it.kind == FunctionKind::Code).map(|it| it.entry).collect();
    own.sort_by_key(|entry| std::cmp::Reverse(callers.get(entry)));
    let declared = view.declarations(own.iter().map(|entry| (*entry, "f".into())).collect())?;
    let lacking = |lacks: &dyn Fn(Address, bool) -> bool| {
        own.iter()
            .zip(&declared)
            .filter(|(entry, it)| lacks(**entry, it.is_stated))
            .map(|(entry, _)| view.name(*entry).into_owned())
            .collect()
    };
    let mut tally = Tally::default();
    tally.lose(NAME, 42, lacking(&|entry, _| view.own_name(entry).is_none()), own.len());
    tally.lose(COMMENT, 33, lacking(&|entry, _| view.comment(entry).is_none()), own.len());
    tally.lose(PROTOTYPE, 25, lacking(&|_, is_stated| !is_stated), own.len());
    tally.lose(DUPLICATES, 10, duplicate_types(view)?.iter().map(|it| it.join(" and ")).collect(), 2);
    Ok(tally.finish(None))
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "score: {} of 100", self.score)?;
        for Shortfall { category, points, count, subjects, next_step, .. } in &self.shortfalls {
            let more = if *count > subjects.len() {
                format!(" and {} more", count - subjects.len())
            } else {
                String::new()
            };
            writeln!(f, "  -{points} {category} ({}{more}): {next_step}", super::bare(&subjects.join(", ")))?;
        }
        Ok(())
    }
}
