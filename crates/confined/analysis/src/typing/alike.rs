//! Merges structures that no flow connects, as happens to those of a library's functions that nothing in the file calls.
//!
//! Each structure is either one of the larger ones or a type of its own. Two things tell which: functions on one type lie
//! together, since they come from one source file, and unrelated types seldom have members at the same odd places. The first
//! gives each candidate's odds, and the second multiplies them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Interfaces;
use super::classes::{Class, Classes, Member};
use super::evidence::{Node, Shared};
use super::solve::Solver;

const MAX_ROUNDS: usize = 3;
/// How many functions on each side count as neighbours.
const REACH: usize = 12;
/// How many of the most used structures are candidates wherever they are.
const MAX_COMMON: usize = 16;
/// How many of a structure's parameters are asked for their neighbours, and how many of its members are compared.
const MAX_ASKED: usize = 32;

/// The odds of being a type of its own, of being the next function's, and of being the only one that the program uses.
const OWN: f64 = 0.3;
const NEXT: f64 = 0.25;
const COMMON: f64 = 0.3;
/// A candidate needs this share of the odds.
const SURE: f64 = 0.75;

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
        let of_structures =
            Vec::from_iter(places.iter().filter(|it| is_structure(classes.get(it.node))).copied());
        if !merge_once(classes, &of_structures) {
            break;
        }
        solver.settle();
    }
}

fn is_structure(class: &Class) -> bool {
    class.stated.is_empty()
        && class.members.iter().any(|it| it.offset > 0 && it.size > 1)
        && (class.element == 0 || class.element > 8)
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
        for (node, part) in common.iter().copied().chain(neighbours(places, &own[..own.len().min(MAX_ASKED)]))
        {
            *odds.entry(classes.root(node)).or_default() += part;
        }
        let size = classes.get(root).members.len();
        odds.retain(|it, _| {
            *it != root && classes.get(*it).members.len() >= size && classes.agree(*it, root)
        });
        odds.iter_mut().for_each(|(it, odds)| *odds *= likeness(classes, root, *it, 1));
        let Some((&best, &odds_for)) = odds.iter().max_by(|a, b| a.1.total_cmp(b.1)) else { continue };
        // Two candidates that could be one type may be pieces of one, so they are no rivals.
        let rivals: f64 = odds.iter().filter(|it| !classes.agree(*it.0, best)).map(|it| it.1).sum();
        // The more functions have it, the likelier a call would have connected it already.
        let odds_against = rivals + OWN * (own.len() as f64).sqrt();
        if odds_for > SURE * (odds_for + odds_against) {
            classes.unify(best, root);
            has_merged = true;
        }
    }
    has_merged
}

/// The parameters of the functions around some places, each with its part of the odds.
fn neighbours(places: &[Place], own: &[usize]) -> impl Iterator<Item = (Node, f64)> {
    own.iter().flat_map(move |&index| {
        let place = places[index];
        let is_near = move |it: &&Place| it.function.abs_diff(place.function) <= REACH;
        let (before, after) = places.split_at(index);
        let around = before.iter().rev().take_while(is_near).chain(after.iter().take_while(is_near));
        around.filter(move |it| it.function != place.function).map(move |it| {
            let weight = if it.position == place.position { NEXT } else { NEXT / 4.0 };
            (it.node, weight / (it.function.abs_diff(place.function) * own.len()) as f64)
        })
    })
}

/// How much likelier the members of `small` are if it is `large`, than if it is any other structure. It also compares what
/// they point to, through so many pointers.
fn likeness(classes: &Classes, small: Node, large: Node, depth: u8) -> f64 {
    let (small, large) = (classes.get(small), classes.get(large));
    let count = large.members.len() as f64;
    // The more members are known, the fewer are left to be found.
    let is_known = 0.7 * count / (count + 3.0);
    let reach = 1.5 * f64::from(large.extent()) + 16.0;
    let of_member = |member: &Member| {
        // A new member is as likely to be anywhere within reach as to be where those of any structure are.
        let offset = f64::from(member.offset);
        let as_new =
            (1.0 - is_known) * (0.5 + if offset < reach { 1.5 * (offset + 16.0) / reach } else { 0.0 });
        let is_same = |it: &&Member| (it.offset, it.size) == (member.offset, member.size);
        let Some(same) = large.around(*member).find(is_same) else { return as_new };
        let are_structures =
            |(a, b): &(Node, Node)| is_structure(classes.get(*a)) && is_structure(classes.get(*b));
        let of_pointees = match member.value.zip(same.value).filter(are_structures) {
            Some((a, b)) if classes.root(a) == classes.root(b) => 20.0,
            Some((a, b)) if depth > 0 => 2.0 * likeness(classes, a, b, depth - 1).clamp(0.25, 10.0),
            _ => 1.0,
        };
        as_new + is_known * of_pointees / count / chance_of(member)
    };
    small.members.iter().filter(|it| it.offset >= 0 && it.size <= 8).take(MAX_ASKED).map(of_member).product()
}

/// That a member of just any structure has this place and size. Most structures are small.
fn chance_of(member: &Member) -> f64 {
    let of_size = if member.size >= 4 { 0.4 } else { 0.1 };
    of_size * f64::from(member.size) / f64::from(member.offset + 16) / 3.0
}
