//! Finds the functions that a call through a pointer may reach: those whose addresses the code or the data puts in a value
//! of the pointer's class. One that gets there in a way that inference does not follow is missed.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Facts};
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::Classes;
use super::evidence::{Node, Shared};
use super::inferred::Inferred;
use super::solve::{Constraints, Solver};
use super::tables::Room;
use crate::flow::World;

/// A class with more than this has joined unrelated things.
const MAX_TARGETS: usize = 256;
/// A virtual call that no table is seen to reach may go to any that is long enough, if there are no more than this.
const MAX_GUESSED: usize = 16;
/// How many pointers in data are followed from what the code names.
const MAX_DEPTH: u8 = 3;

struct Finder<'f, 'a> {
    classes: &'f Classes,
    room: &'f Room<'f>,
    world: &'f World<'a>,
    facts: &'f Facts,
    /// By the roots of the classes that are called.
    targets: FxHashMap<Node, BTreeSet<Address>>,
    seen: FxHashSet<(Address, Node)>,
}

pub struct Targets {
    /// The number of the list for each value that is called.
    numbers: FxHashMap<Node, u32>,
    calls: Vec<(Address, u32)>,
    lists: BTreeMap<u32, Vec<Address>>,
}

impl Targets {
    pub fn find(
        classes: &Classes,
        constraints: &Constraints,
        room: &Room,
        world: &World,
        facts: &Facts,
    ) -> Self {
        let targets = constraints.called.iter().map(|it| (classes.root(it.0), BTreeSet::new())).collect();
        let mut finder = Finder { classes, room, world, facts, targets, seen: FxHashSet::default() };
        constraints.functions.iter().for_each(|(node, function)| finder.holds(*node, *function, 0));
        for (key, node) in &constraints.shared {
            match *key {
                Shared::Object(address) => finder.holds(*node, address, MAX_DEPTH),
                Shared::Variable(address) => finder.is_at(*node, address, MAX_DEPTH),
                _ => {}
            }
        }
        constraints
            .dispatched
            .iter()
            .for_each(|(called, table, offset)| finder.guess(*called, *table, *offset));
        let lists = finder.targets.into_iter().filter(|it| (1..=MAX_TARGETS).contains(&it.1.len()));
        let lists = BTreeMap::from_iter(lists.map(|(root, all)| (root, Vec::from_iter(all))));
        let called = || constraints.called.iter().filter(|it| lists.contains_key(&classes.root(it.0)));
        let numbers = called().map(|(node, _)| (*node, classes.root(*node))).collect();
        let calls = BTreeSet::from_iter(called().map(|(node, site)| (*site, classes.root(*node))));
        Self { numbers, calls: calls.into_iter().collect(), lists }
    }

    /// A structure that is passed through a pointer is what the targets take. A caller that knows nothing of its
    /// argument may be handing each target a context of its own.
    pub fn follow_arguments(&self, solver: &mut Solver, constraints: &Constraints) {
        let mut seen = FxHashSet::default();
        for &(called, storage, argument) in &constraints.passed {
            let (classes, Some(list)) = (&mut solver.classes, self.numbers.get(&called)) else { continue };
            if classes.get(argument).is_structure() && seen.insert((list, storage, classes.root(argument))) {
                let parameter =
                    |target: &Address| constraints.nodes.get(&Shared::Parameter(*target, storage));
                self.lists[list].iter().filter_map(parameter).for_each(|it| classes.unify(argument, *it));
            }
        }
        if !seen.is_empty() {
            solver.settle();
        }
    }

    pub fn add_to(self, inferred: Inferred) -> Inferred {
        Inferred { calls: self.calls, targets: self.lists.into(), ..inferred }
    }
}

impl Finder<'_, '_> {
    fn guess(&mut self, called: Node, table: Node, offset: i32) {
        let (word, facts) = (i32::from(self.world.abi.word), self.facts);
        let Some(all) = self.targets.get_mut(&self.classes.root(called)).filter(|it| it.is_empty()) else {
            return;
        };
        let slots =
            (self.classes.get(table).members.iter().map(|it| it.offset).max().unwrap_or(0) / word) as usize;
        let tables = facts.classes.iter().flat_map(|it| &it.tables).filter(|it| it.methods.len() > slots);
        let methods = tables.filter_map(|it| facts.function(*it.methods.get((offset / word) as usize)?));
        let methods = Vec::from_iter(methods.map(|it| it.entry).take(4 * MAX_GUESSED));
        let distinct = BTreeSet::from_iter(methods.iter().copied());
        if distinct.len() <= MAX_GUESSED && methods.len() < 4 * MAX_GUESSED {
            *all = distinct;
        }
    }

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
            let element = u64::from(class.element);
            let rows = if element > 1 { self.room.rows(value, element).unwrap_or(1).max(1) } else { 1 };
            for start in (0..rows).map(|row| value + row * element) {
                let members = class.members.iter().filter_map(|it| Some((it.value?, it.offset)));
                members.for_each(|(own, offset)| self.is_at(own, start.offset(offset.into()), depth - 1));
            }
        }
    }
}
