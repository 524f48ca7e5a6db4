//! Merges structures that no flow connects, as happens to those of a library's functions that nothing in the file calls.
//!
//! Each structure is either one of the larger ones or a type of its own. Two things tell which: functions on one type lie
//! together, since they come from one source file, and their members match. The first gives each candidate's odds, and
//! [`likeness`] multiplies them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::classes::Classes;
use super::evidence::{Node, Shared};
use super::solve::Solver;
use super::{Interfaces, likeness};

const MAX_ROUNDS: usize = 3;
/// How many parameters on each side count as neighbours.
const REACH: usize = 40;
/// How many of the most used structures are candidates wherever they are.
const MAX_COMMON: usize = 16;
/// How many of a structure's parameters are asked for their neighbours.
const MAX_ASKED: usize = 32;

/// The odds of being a type of its own, of being the next function's, and of being the only one that the program uses.
const OWN: f64 = 0.3;
const NEXT: f64 = 0.25;
const COMMON: f64 = 0.3;
/// What is left of the odds past any function, and past one with a telling structure in the same place.
const PAST_FUNCTION: f64 = 0.95;
const PAST_STRUCTURE: f64 = 0.7;
/// Two parameters of one function seldom have one type.
const FELLOW: f64 = 0.3;
/// A candidate needs so many times the odds against it.
const SURE: f64 = 3.0;

/// A parameter of a function.
#[derive(Clone, Copy)]
struct Place {
    /// Among the functions, by address.
    function: usize,
    /// Among the function's parameters.
    position: usize,
    node: Node,
}

pub fn merge(solver: &mut Solver, shared: &[(Shared, Node)], interfaces: &Interfaces) {
    let mut by_function = BTreeMap::<_, Vec<_>>::new();
    for (key, node) in shared {
        if let Shared::Parameter(function, storage) = key
            && let Some(own) = interfaces.get(function)
            && let Some(position) = own.parameters.iter().position(|it| it.0 == *storage)
        {
            by_function.entry(function).or_default().push((position, *node));
        }
    }
    let places = Vec::from_iter(by_function.into_values().enumerate().flat_map(|(function, own)| {
        own.into_iter().map(move |(position, node)| Place { function, position, node })
    }));
    for _ in 0..MAX_ROUNDS {
        let classes = &mut solver.classes;
        let of_structures = Vec::from_iter(
            places
                .iter()
                .filter(|it| classes.get(it.node).is_structure() && classes.get(it.node).name.is_none())
                .copied(),
        );
        if !merge_once(classes, &of_structures) {
            break;
        }
        solver.settle();
    }
}

/// Says whether it merged any.
fn merge_once(classes: &mut Classes, places: &[Place]) -> bool {
    let mut by_root = BTreeMap::<_, Vec<_>>::new();
    for (index, place) in places.iter().enumerate() {
        by_root.entry(classes.root(place.node)).or_default().push(index);
    }
    let mut order = Vec::from_iter(by_root);
    order.sort_by_key(|(_, own)| Reverse(own.len()));
    let common = order.iter().take(MAX_COMMON);
    let common =
        Vec::from_iter(common.map(|(root, own)| (*root, COMMON * own.len() as f64 / places.len() as f64)));
    order.sort_by_key(|(root, _)| Reverse(classes.get(*root).members.len()));

    let mut has_merged = false;
    for (root, own) in order {
        let (root, mut odds) = (classes.root(root), BTreeMap::<Node, f64>::new());
        let asked = Vec::from_iter(own.iter().copied().step_by(own.len().div_ceil(MAX_ASKED)));
        let near = asked.iter().flat_map(|it| neighbours(classes, places, *it));
        let near = near.map(|(node, part)| (node, part / asked.len() as f64));
        for (node, part) in common.iter().copied().chain(near) {
            *odds.entry(classes.root(node)).or_default() += part;
        }
        let size = classes.get(root).members.len();
        odds.retain(|it, _| {
            *it != root && classes.get(*it).members.len() >= size && classes.agree(*it, root)
        });
        odds.iter_mut().for_each(|(it, odds)| *odds *= likeness::of_structures(classes, root, *it, 1));
        for fellow in asked.iter().flat_map(|it| fellows(places, *it)) {
            odds.entry(classes.root(fellow)).and_modify(|it| *it *= FELLOW);
        }
        let Some((&best, &odds_for)) = odds.iter().max_by(|a, b| a.1.total_cmp(b.1)) else { continue };
        // Two candidates that could be one type may be pieces of one, so they are no rivals.
        let rivals: f64 = odds.iter().filter(|it| !classes.agree(*it.0, best)).map(|it| it.1).sum();
        // The more functions have it, the likelier a call would have connected it already.
        let odds_against = rivals + OWN * (own.len() as f64).sqrt();
        if odds_for > SURE * odds_against {
            classes.unify(best, root);
            has_merged = true;
        }
    }
    has_merged
}

/// The other parameters of a place's function.
fn fellows(places: &[Place], index: usize) -> impl Iterator<Item = Node> {
    let is_fellow = move |it: &&Place| it.function == places[index].function;
    let before = places[..index].iter().rev().take_while(is_fellow);
    before.chain(places[index + 1..].iter().take_while(is_fellow)).map(|it| it.node)
}

/// The parameters of the functions around a place, each with its part of the odds. That falls with each function on the
/// way, but little with one that shows too few members to speak against anything.
fn neighbours(classes: &Classes, places: &[Place], index: usize) -> Vec<(Node, f64)> {
    let (place, mut found) = (places[index], Vec::new());
    let (mut before, mut after) = (places[..index].iter().rev(), places[index + 1..].iter());
    for side in [&mut before as &mut dyn Iterator<Item = &Place>, &mut after] {
        let (mut odds, mut last) = (NEXT, place.function);
        for it in side.filter(|it| it.function != place.function).take(REACH) {
            odds *= PAST_FUNCTION.powi(it.function.abs_diff(last) as i32);
            last = it.function;
            if it.position == place.position {
                found.push((it.node, odds));
                odds *= if classes.get(it.node).members.len() <= 3 { PAST_FUNCTION } else { PAST_STRUCTURE };
            } else {
                found.push((it.node, odds / 4.0));
            }
        }
    }
    found
}
