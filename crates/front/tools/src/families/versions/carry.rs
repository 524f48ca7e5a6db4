//! Carries what is known about one version into another.

use std::collections::{BTreeMap, HashMap, HashSet};

use diff::places::{self, Places};
use engine::{Draft, View};
use program::{Address, Entity, Error, Function, Kind, Result, Variable};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Matched;
use crate::Context;
use crate::families::Binary;
use crate::families::transfer::{Merged, Merging};

const THRESHOLD: f32 = 0.9;
/// What goes with an address, wherever that has moved.
const PLACED: [Kind; 7] =
    [Kind::Name, Kind::Comment, Kind::Tag, Kind::Bookmark, Kind::Prototype, Kind::DataType, Kind::Returns];

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[serde(flatten)]
    of: Binary,
    /// The binary that has the notes.
    other: String,
    /// The least confidence of a match that is used, from 0 to 1. The default is 0.9.
    threshold: Option<f32>,
    /// Pairs that are known, each as `other_name=name` or with addresses.
    pairs: Option<Vec<String>>,
    #[serde(flatten)]
    merging: Merging,
}

pub fn carry_over(context: &Context, input: Input) -> Result<Merged> {
    let threshold = Some(input.threshold.unwrap_or(THRESHOLD)).filter(|it| (0.0..=1.0).contains(it));
    let threshold = threshold.ok_or_else(|| Error::invalid("`threshold` must be from 0 to 1"))?;
    let matched = Matched::new(
        context.view(&input.other)?,
        context.view(&input.of.binary)?,
        &input.pairs.unwrap_or_default(),
    )?;
    let (old, new) = (&matched.ours, &matched.theirs);
    let noted = noted_functions(old)?;
    let (mut moved, mut votes, mut drafts) = (BTreeMap::new(), HashMap::<_, usize>::new(), Vec::new());
    for (a, b) in
        matched.pairs.iter().filter(|pair| pair.confidence >= threshold).map(|pair| matched.sides(pair))
    {
        let Some((before, after)) = old.facts().function(a.entry).zip(new.facts().function(b.entry)) else {
            continue;
        };
        if noted.contains(&a.entry) {
            let places = places::align(old, before, new, after)?;
            drafts.extend(variables((old, before), (new, after), &places, a.hash == b.hash));
            places.globals.into_iter().for_each(|pair| *votes.entry(pair).or_default() += 1);
            moved.extend(places.instructions);
        }
        moved.insert(a.entry, b.entry);
    }
    moved.extend(agreed(&votes));
    for import in &old.image().imports {
        moved.extend(
            new.image()
                .distinct_imports()
                .iter()
                .find(|it| it.name == import.name)
                .map(|it| (import.slot, it.slot)),
        );
    }
    for (from, to) in moved {
        let (from_rva, to_rva) = (old.image().rva(from), new.image().rva(to));
        for kind in PLACED {
            drafts.extend(
                old.knowledge()
                    .keyed(kind, from_rva)
                    .map(|(key, value)| Draft::new(Entity::keyed(kind, to_rva, key), value)),
            );
        }
        // The old file's own symbols are worth as much, where the new one has lost them.
        let stated =
            old.own_name(from).filter(|_| old.given_name(from).is_none() && new.own_name(to).is_none());
        drafts.extend(stated.map(|name| Draft::new(Entity::at(Kind::Name, to_rva), name)));
    }
    let types: Vec<_> = old.knowledge().all(Kind::Type).map(|(_, text)| text).collect();
    drafts.extend((!types.is_empty()).then(|| Draft::declarations(&types.join("\n"))));
    input.merging.land(context, new, drafts, false)
}

/// The functions that have a note inside them, or mention data that has a note or a name.
fn noted_functions(view: &View) -> Result<HashSet<Address>> {
    let notes = view.knowledge().iter().filter(|(entity, _)| entity.kind.has_address());
    let is_inner = |(entity, _): &(&Entity, &str)| {
        entity.variable().is_some() || view.facts().function(view.image().address(entity.rva)).is_none()
    };
    let mut places: HashSet<_> =
        notes.filter(is_inner).map(|(entity, _)| view.image().address(entity.rva)).collect();
    let is_data =
        |at: &Address| view.facts().function(*at).is_none() && view.image().import_at(*at).is_none();
    places.extend(view.facts().names.iter().map(|name| name.address).filter(is_data));
    let users = view
        .program()
        .references()?
        .iter()
        .filter(|it| places.contains(&it.to) && is_data(&it.to))
        .map(|it| it.from);
    Ok(users
        .chain(places.iter().copied())
        .filter_map(|at| view.program().function_around(at))
        .map(|it| it.entry)
        .collect())
}

/// The pairs that have more than two thirds of the votes that either of their places got.
fn agreed(votes: &HashMap<(Address, Address), usize>) -> Vec<(Address, Address)> {
    let mut totals = HashMap::<_, usize>::new();
    for ((a, b), count) in votes {
        [(0, a), (1, b)].into_iter().for_each(|side| *totals.entry(side).or_default() += count);
    }
    votes
        .iter()
        .filter(|((a, b), count)| 3 * **count > 2 * totals[&(0, a)].max(totals[&(1, b)]))
        .map(|it| *it.0)
        .collect()
}

/// A parameter is known by its place, and another variable by an instruction that defines it. A slot on
/// the stack is the same only if the code is.
fn variables(
    (old, before): (&View, &Function),
    (new, after): (&View, &Function),
    places: &Places,
    is_same: bool,
) -> Vec<Draft> {
    let notes = [Kind::VariableName, Kind::VariableType]
        .map(|kind| (kind, Vec::from_iter(old.knowledge().keyed(kind, old.image().rva(before.entry)))));
    if notes.iter().all(|(_, own)| own.is_empty()) {
        return Vec::new();
    }
    let (Ok(olds), Ok(news)) = (old.variables(before), new.variables(after)) else { return Vec::new() };
    let partner = |id: &str| {
        let own = olds.iter().find(|it| it.id.0 == id)?;
        if is_same {
            return Some(id.to_owned());
        }
        let sites: Vec<_> = own
            .aliases
            .iter()
            .filter_map(|alias| places.instructions.get(&before.entry.offset(alias.distance()?)))
            .collect();
        let shares = |other: &&Variable| {
            other.size == own.size
                && other
                    .aliases
                    .iter()
                    .any(|alias| alias.distance().is_some_and(|it| sites.contains(&&after.entry.offset(it))))
        };
        match Vec::from_iter(news.iter().filter(|other| {
            if own.is_parameter { other.is_parameter && other.id == own.id } else { shares(other) }
        }))[..]
        {
            [only] => Some(only.id.0.clone()),
            _ => None,
        }
    };
    let draft = |kind, (id, value): (&str, &str)| {
        Some(Draft::new(Entity::keyed(kind, new.image().rva(after.entry), partner(id)?), value))
    };
    notes
        .into_iter()
        .flat_map(|(kind, own)| own.into_iter().filter_map(move |note| draft(kind, note)))
        .collect()
}
