//! Finds the functions that a call through a pointer may reach: those whose addresses the code or the data puts in a value
//! of the pointer's class. One that gets there in a way that inference does not follow is missed.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Facts, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::Classes;
use super::evidence::{Node, Shared};
use super::inferred::Inferred;
use super::solve::Constraints;
use crate::flow::World;

/// A class with more than this has joined unrelated things.
const MAX_TARGETS: usize = 256;
/// How many pointers in data are followed from what the code names.
const MAX_DEPTH: u8 = 3;

struct Finder<'f, 'a> {
    classes: &'f Classes,
    tables: &'f BTreeMap<Address, Type>,
    world: &'f World<'a>,
    facts: &'f Facts,
    /// By the roots of the classes that are called.
    targets: FxHashMap<Node, BTreeSet<Address>>,
    seen: FxHashSet<(Address, Node)>,
}

pub fn add(
    classes: &Classes,
    constraints: &Constraints,
    inferred: &mut Inferred,
    world: &World,
    facts: &Facts,
) {
    let tables = &inferred.tables;
    let targets = constraints.called.iter().map(|it| (classes.root(it.0), BTreeSet::new())).collect();
    let mut finder = Finder { classes, tables, world, facts, targets, seen: FxHashSet::default() };
    constraints.functions.iter().for_each(|(node, function)| finder.holds(*node, *function, 0));
    for (key, node) in &constraints.shared {
        match *key {
            Shared::Object(address) => finder.holds(*node, address, MAX_DEPTH),
            Shared::Variable(address) => finder.is_at(*node, address, MAX_DEPTH),
            _ => {}
        }
    }
    let lists = finder.targets.into_iter().filter(|it| (1..=MAX_TARGETS).contains(&it.1.len()));
    let lists = BTreeMap::from_iter(lists.map(|(root, all)| (root, Vec::from_iter(all))));
    let calls = constraints.called.iter().map(|(node, site)| (*site, classes.root(*node)));
    inferred.calls = Vec::from_iter(BTreeSet::from_iter(calls.filter(|it| lists.contains_key(&it.1))));
    inferred.targets = lists.into();
}

impl Finder<'_, '_> {
    /// The data has one of the class's values there.
    fn is_at(&mut self, node: Node, place: Address, depth: u8) {
        if let Some(value) =
            self.world.memory.pointer(place).filter(|it| it.0 != 0 && self.world.memory.image.is_mapped(*it))
        {
            self.holds(node, value, depth);
        }
    }

    fn holds(&mut self, node: Node, value: Address, depth: u8) {
        let (root, class, function) =
            (self.classes.root(node), self.classes.get(node), self.world.without_mode(value));
        if let Some(all) = self.targets.get_mut(&root) {
            all.extend(self.facts.function(function).filter(|_| all.len() <= MAX_TARGETS).map(|it| it.entry));
        } else if depth > 0 && !class.members.is_empty() && self.seen.insert((value, root)) {
            let rows = if let Some(Type::Array(_, count)) = self.tables.get(&value) { *count } else { 1 };
            for start in (0..rows).map(|row| value + u64::from(row) * u64::from(class.element)) {
                let members = class.members.iter().filter_map(|it| Some((it.value?, it.offset)));
                members.for_each(|(own, offset)| self.is_at(own, start.offset(offset.into()), depth - 1));
            }
        }
    }
}
