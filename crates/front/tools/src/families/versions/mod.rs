//! Two versions of a program: which functions are the same, what has changed, and carrying notes over.

mod carry;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::LazyLock;

use diff::matching::{self, Method, Pair};
use diff::places;
use diff::profile::{self, Profile};
use engine::View;
use program::{Address, BinaryId, Error, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, bare, spelling};
use crate::page::{self, Item, Page, Paging};
use crate::{Context, Effect, Reader, Tool};

const DIFFS_FOR_MODEL: usize = 10;

pub fn tools() -> Vec<Tool> {
    let matches = "Pair the functions of two versions of a program. With a target and no other, look that function up in every \
        stored binary.";
    let diffs = "List the functions that changed from binary to other, each as a diff of its C, then those removed and added.";
    let carries =
        "Carry names, types, comments and variables from another version into this one, as one change.";
    vec![
        Tool::new("match_functions", Effect::Read, match_functions, matches).command(
            "match",
            &["other"],
            &["./server-1 ./server-2", "./server --target parse"],
        ),
        Tool::new("diff_functions", Effect::Read, diff, diffs),
        Tool::new("carry_over", Effect::Annotate, carry::carry_over, carries),
    ]
}

struct Matched {
    ours: View,
    theirs: View,
    profiles: [Vec<Profile>; 2],
    pairs: Vec<Pair>,
}

impl Matched {
    /// Each of `given` is `TARGET=TARGET`, ours first.
    fn new(ours: View, theirs: View, given: &[String]) -> Result<Self> {
        let profiles = [profile::profiles(&ours)?, profile::profiles(&theirs)?];
        let index = |view: &View, profiles: &[Profile], target: &str| {
            let entry = view.resolve_function(target)?.entry;
            profiles
                .binary_search_by_key(&entry, |it| it.entry)
                .map_err(|_| Error::invalid(format!("`{target}` is an import's stub")))
        };
        let parse = |pair: &String| {
            let (a, b) = pair
                .split_once('=')
                .ok_or_else(|| Error::invalid(format!("`{pair}` is not a pair")).hint("write `old=new`"))?;
            Ok((index(&ours, &profiles[0], a)?, index(&theirs, &profiles[1], b)?))
        };
        let pairs =
            matching::pair(&profiles[0], &profiles[1], &given.iter().map(parse).collect::<Result<Vec<_>>>()?);
        Ok(Self { ours, theirs, profiles, pairs })
    }

    fn sides(&self, pair: &Pair) -> (&Profile, &Profile) {
        (&self.profiles[0][pair.ours], &self.profiles[1][pair.theirs])
    }

    fn item(&self, pair: &Pair) -> MatchItem {
        let (a, b) = self.sides(pair);
        MatchItem {
            address: a.entry,
            name: self.ours.name(a.entry).into(),
            other_address: b.entry,
            other_name: self.theirs.name(b.entry).into(),
            confidence: (f64::from(pair.confidence) * 1000.0).floor() / 1000.0,
            method: pair.method,
            changed: a.differs_from(b),
            other: None,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Match {
    #[serde(flatten)]
    of: Binary,
    /// The other binary.
    other: Option<String>,
    /// Only this function of binary.
    target: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct MatchItem {
    address: Address,
    name: String,
    other_address: Address,
    other_name: String,
    confidence: f64,
    method: Method,
    changed: bool,
    /// Where it was found, for a look-up in the store.
    #[serde(flatten)]
    other: Option<Stored>,
}

#[derive(Serialize, JsonSchema)]
struct Stored {
    other: BinaryId,
    other_file_name: String,
}

fn match_functions(context: &Context, input: Match) -> Result<Page<MatchItem>> {
    let view = context.view(&input.of.binary)?;
    let only =
        input.target.as_ref().map(|target| view.resolve_function(target).map(|it| it.entry)).transpose()?;
    let wanted = |matched: &Matched| {
        Vec::from_iter(
            matched
                .pairs
                .iter()
                .map(|pair| matched.item(pair))
                .filter(|it| only.is_none_or(|only| only == it.address)),
        )
    };
    let mut items = Vec::new();
    if let Some(other) = &input.other {
        items = wanted(&Matched::new(view.clone(), context.view(other)?, &[])?);
    } else {
        only.ok_or_else(|| Error::invalid("give `other`, or a `target` to look up in the store"))?;
        let others = context.engine.programs()?.into_iter().filter(|id| id != view.program().id());
        for other in others.filter_map(|id| context.view(&id.0).ok()) {
            let stored = || {
                Some(Stored {
                    other: other.program().id().clone(),
                    other_file_name: other.program().file_name().into(),
                })
            };
            items.extend(
                wanted(&Matched::new(view.clone(), other.clone(), &[])?)
                    .into_iter()
                    .map(|it| MatchItem { other: stored(), ..it }),
            );
        }
        items.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    }
    input.paging.page(context.reader, "function = the other's, confidence, method", items.into_iter())
}

impl Item for MatchItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str(), self.other_name.as_str()].into_iter()
    }
}

impl fmt::Display for MatchItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, name, other_address, other_name, confidence, .. } = self;
        write!(
            f,
            "{address} {name} = {other_address} {other_name} {confidence:.2} {}{}",
            spelling(self.method),
            if self.changed { " (changed)" } else { "" }
        )?;
        self.other
            .iter()
            .try_for_each(|it| write!(f, " in {} (binary {})", bare(&it.other_file_name), it.other))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Diff {
    #[serde(flatten)]
    of: Binary,
    /// The newer binary.
    other: String,
    /// Only this function of binary.
    target: Option<String>,
    /// Pairs that are known, each as `name=other_name` or with addresses.
    pairs: Option<Vec<String>>,
    /// How many lines to show around a change. The default is 2, and -1 leaves the diffs out.
    context: Option<i32>,
    /// The most functions to return.
    limit: Option<usize>,
    /// The next_cursor of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Difference {
    /// `changed`, `removed` or `added`.
    status: &'static str,
    address: Option<Address>,
    other_address: Option<Address>,
    name: String,
    /// Empty if the C is the same all the same.
    diff: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Differences {
    unchanged: usize,
    changed: usize,
    removed: usize,
    added: usize,
    items: Vec<Difference>,
    total: usize,
    next_cursor: Option<String>,
}

fn diff(context: &Context, input: Diff) -> Result<Differences> {
    let matched = Matched::new(
        context.view(&input.of.binary)?,
        context.view(&input.other)?,
        &input.pairs.unwrap_or_default(),
    )?;
    let Matched { ours, theirs, profiles, pairs } = &matched;
    let only = input.target.map(|target| ours.resolve_function(&target).map(|it| it.entry)).transpose()?;
    let back: HashMap<_, _> =
        pairs.iter().map(|pair| matched.sides(pair)).map(|(a, b)| (b.entry, a.entry)).collect();
    let kept: std::collections::HashSet<_> = back.values().collect();
    let changed = pairs
        .iter()
        .map(|pair| matched.sides(pair))
        .filter(|(a, b)| a.differs_from(b) || only == Some(a.entry));
    let changed = changed.map(|(a, b)| ("changed", Some(a.entry), Some(b.entry)));
    let removed =
        profiles[0].iter().filter(|it| !kept.contains(&it.entry)).map(|it| ("removed", Some(it.entry), None));
    let added = profiles[1]
        .iter()
        .filter(|it| !back.contains_key(&it.entry))
        .map(|it| ("added", None, Some(it.entry)));
    let all: Vec<_> = changed.chain(removed).chain(added).collect();
    let count = |status| all.iter().filter(|it| it.0 == status).count();
    let (changed, removed, added) = (count("changed"), count("removed"), count("added"));
    let all: Vec<_> = all.into_iter().filter(|it| only.is_none() || it.1 == only).collect();

    let (start, mut items) = (page::position(input.cursor.as_deref())?, Vec::new());
    let mut diffs =
        input.limit.unwrap_or(if context.reader == Reader::Model { DIFFS_FOR_MODEL } else { usize::MAX });
    for &(status, address, other_address) in
        all.iter().skip(start).take(input.limit.unwrap_or(context.reader.items()))
    {
        let name = address
            .map_or_else(|| theirs.name(other_address.unwrap_or_default()), |entry| ours.name(entry))
            .into();
        let Some(left) = diffs.checked_sub(usize::from(status == "changed")) else { break };
        let diff = address.zip(other_address).zip(usize::try_from(input.context.unwrap_or(2)).ok()).map(
            |(pair, lines)| c_diff(&matched, &back, pair, lines).unwrap_or_else(|error| format!("({error})")),
        );
        let diff = diff.map(|text| program::text::shorten(&text, context.reader.characters()).into_owned());
        diffs = left;
        items.push(Difference { status, address, other_address, name, diff });
    }
    items.truncate(page::fitting(
        items.iter().map(|it| it.diff.as_ref().map_or(0, String::len) + it.name.len() + 32),
        input.limit,
        context.reader,
    )?);
    let next_cursor = page::cursor(start.saturating_add(items.len()), all.len());
    Ok(Differences {
        unchanged: pairs.len() - changed,
        changed,
        removed,
        added,
        items,
        total: all.len(),
        next_cursor,
    })
}

/// The newer function is written with the older program's names, so that only real changes show.
fn c_diff(
    matched: &Matched,
    back: &HashMap<Address, Address>,
    (a, b): (Address, Address),
    context: usize,
) -> Result<String> {
    let Matched { ours, theirs, .. } = matched;
    let (old, new) = (ours.resolve_function(&a.to_string())?, theirs.resolve_function(&b.to_string())?);
    let globals: HashMap<_, _> =
        places::align(ours, old, theirs, new)?.globals.into_iter().map(|(a, b)| (b, a)).collect();
    let label = |view: &View, at| {
        view.program().function_around(at).is_some_and(|it| it.entry != at).then_some(Cow::from("label"))
    };
    let old = ours.decompile_as(old, None, &|at| label(ours, at).unwrap_or_else(|| ours.name(at)))?;
    let known = |at| back.get(&at).or(globals.get(&at)).map(|own| ours.name(*own));
    let new = theirs.decompile_as(new, None, &|at| {
        label(theirs, at).or_else(|| known(at)).unwrap_or_else(|| theirs.name(at))
    })?;
    let [old, new] =
        [&old, &new].map(|source| String::from_iter(source.code_lines().flat_map(|(_, line)| [line, "\n"])));
    let new = with_structures_of(&old, &new);
    Ok(similar::TextDiff::configure()
        .algorithm(similar::Algorithm::Patience)
        .diff_lines(&old, &new)
        .unified_diff()
        .context_radius(context)
        .to_string())
}

/// Inferred structures are named after addresses, which move. They are paired in the order in which they first appear.
fn with_structures_of(old: &str, new: &str) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("it is valid"));
    let names = |text| {
        let mut seen = HashSet::new();
        WORD.find_iter(text)
            .map(|it| it.as_str())
            .filter(move |it| program::inferred::is_name(it) && seen.insert(*it))
    };
    let pairs: HashMap<&str, &str> = names(new).zip(names(old)).collect();
    WORD.replace_all(new, |word: &regex::Captures| {
        pairs.get(&word[0]).copied().unwrap_or(&word[0]).to_owned()
    })
    .into_owned()
}

impl fmt::Display for Differences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unchanged, changed, removed, added, .. } = self;
        writeln!(
            f,
            "{unchanged} functions are unchanged, {changed} changed, {removed} removed and {added} added"
        )?;
        for Difference { status, address, other_address, name, diff } in &self.items {
            let places: Vec<_> = address.iter().chain(other_address).map(Address::to_string).collect();
            let same = if diff.as_deref() == Some("") { ", but not in its C" } else { "" };
            write!(
                f,
                "{status}{same}: {name} ({})\n{}",
                places.join(" -> "),
                diff.as_deref().unwrap_or_default()
            )?;
        }
        self.next_cursor.iter().try_for_each(|next| write!(f, "(for more, pass cursor \"{next}\")"))
    }
}
