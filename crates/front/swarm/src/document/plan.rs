//! Which functions to document, which wait for which, and how they rank.

use std::collections::{HashMap, HashSet};

use engine::View;
use petgraph::graph::{DiGraph, NodeIndex};
use program::{Address, Function, FunctionKind, ReferenceKind, Result};

use super::Options;
use super::schedule::Schedule;
use crate::Weights;

/// A shorter string says little about the code that uses it.
const TELLING_STRING: usize = 10;
/// In bytes of code: a function that may share its agent, and all that one agent gets.
const SMALL_FUNCTION: u64 = 1000;
const LARGEST_BATCH: u64 = 2400;

pub struct Plan {
    pub addresses: Vec<Address>,
    /// For each, those that wait for it. There is no cycle.
    pub waiting: Vec<Vec<usize>>,
    /// Its place when all are sorted, the most deserving first.
    pub rank: Vec<usize>,
    /// The length of the longest chain of functions that starts with it, each waiting for the one before.
    pub chain: Vec<usize>,
    /// Nothing refers to it. It may well be left over from inlining, so it comes last.
    pub is_unused: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct Traits {
    api_calls: f64,
    internal_calls: f64,
    callers: f64,
    strings: f64,
}

/// What each function lacks of a name, a prototype and a comment.
pub fn lacks(view: &View, entries: &[Address]) -> Result<Vec<Vec<&'static str>>> {
    let declared = view.declarations(entries.iter().map(|entry| (*entry, "f".into())).collect())?;
    let lacks = |(entry, is_typed): (&Address, bool)| {
        let all = [
            ("name", view.own_name(*entry).is_some()),
            ("prototype", is_typed),
            ("comment", view.comment(*entry).is_some()),
        ];
        all.into_iter().filter(|it| !it.1).map(|it| it.0).collect()
    };
    Ok(entries.iter().zip(declared.iter().map(|it| it.is_stated)).map(lacks).collect())
}

/// In the order that one agent would take them.
pub fn choose(view: &View, options: &Options, weights: &Weights) -> Result<Vec<Address>> {
    let filter = options.filter.as_deref().map(tools::pattern).transpose()?;
    let passes = |entry: &Address| {
        filter.as_ref().is_none_or(|it| it.is_match(&view.name(*entry)) || it.is_match(&entry.to_string()))
    };
    let own = Vec::from_iter(
        view.facts()
            .functions
            .iter()
            .filter(|it| it.kind == FunctionKind::Code)
            .map(|it| it.entry)
            .filter(passes),
    );
    let wanted = own
        .iter()
        .zip(lacks(view, &own)?)
        .filter(|(_, lacks)| options.redo || !lacks.is_empty())
        .map(|it| *it.0);
    let plan = Plan::new(view, wanted.collect(), options.top_down, weights)?;
    let mut schedule = Schedule::new(&plan, 1);
    let order = std::iter::from_fn(|| schedule.take().inspect(|index| schedule.finish(*index)));
    Ok(order.take(options.limit.unwrap_or(usize::MAX)).map(|index| plan.addresses[index]).collect())
}

impl Plan {
    pub fn new(view: &View, addresses: Vec<Address>, top_down: bool, weights: &Weights) -> Result<Self> {
        let index: HashMap<_, _> = addresses.iter().copied().zip(0..).collect();
        let (mut traits, mut graph) = (vec![Traits::default(); addresses.len()], DiGraph::<(), ()>::new());
        addresses.iter().for_each(|_| _ = graph.add_node(()));
        for (from, to, kind) in tools::calls(view)? {
            let (caller, callee) = (index.get(&from).copied(), index.get(&to).copied());
            callee.into_iter().for_each(|callee: usize| traits[callee].callers += 1.0);
            let Some(caller) = caller.filter(|_| kind == ReferenceKind::Call && from != to) else { continue };
            match view.facts().function(to).is_some_and(|it| it.kind == FunctionKind::Code) {
                true => traits[caller].internal_calls += 1.0,
                false => traits[caller].api_calls += 1.0,
            }
            if let Some((first, then)) =
                callee.map(|callee| if top_down { (caller, callee) } else { (callee, caller) })
            {
                graph.add_edge(NodeIndex::new(first), NodeIndex::new(then), ());
            }
        }
        for reference in view.program().references()? {
            let is_telling =
                view.facts().string_around(reference.to).is_some_and(|it| it.text.len() >= TELLING_STRING);
            let user = is_telling
                .then(|| index.get(&view.program().function_around(reference.from)?.entry))
                .flatten();
            user.into_iter().for_each(|user| traits[*user].strings += 1.0);
        }

        // In a cycle nobody waits, but those that would wait for the fewest go first. The components come with
        // each one's successors before it.
        let (mut waiting, mut chain, mut in_cycle) =
            (vec![Vec::new(); index.len()], vec![1; index.len()], vec![0_usize; index.len()]);
        for component in petgraph::algo::kosaraju_scc(&graph) {
            let members: HashSet<_> = component.iter().collect();
            for (first, then) in
                component.iter().flat_map(|node| graph.neighbors(*node).map(move |then| (node.index(), then)))
            {
                if members.contains(&then) {
                    in_cycle[then.index()] += 1;
                } else {
                    waiting[first].push(then.index());
                    chain[first] = chain[first].max(chain[then.index()] + 1);
                }
            }
        }
        let exported: HashSet<_> =
            view.image().exports.iter().map(|it| it.address).chain(view.image().entry).collect();
        let main = view.facts().main();
        let entry_point = |at| if main == Some(at) { 1000.0 } else if exported.contains(&at) { 800.0 } else { 0.0 } * if top_down { 1.0 } else { -1.0 };
        let score = |(at, traits): (&Address, &Traits)| {
            traits.score(view.facts().function(*at), weights) + weights.entry_points * entry_point(*at)
        };
        let referred = HashSet::<_>::from_iter(view.program().references()?.iter().map(|it| it.to));
        let is_unused = Vec::from_iter(
            addresses.iter().map(|it| !referred.contains(it) && !exported.contains(it) && main != Some(*it)),
        );
        if top_down {
            waiting.iter_mut().zip(&is_unused).filter(|it| *it.1).for_each(|it| it.0.clear());
        }
        let (scores, mut order) =
            (Vec::from_iter(addresses.iter().zip(&traits).map(score)), Vec::from_iter(0..index.len()));
        order.sort_by(|a, b| {
            (is_unused[*a], in_cycle[*a])
                .cmp(&(is_unused[*b], in_cycle[*b]))
                .then(scores[*b].total_cmp(&scores[*a]))
                .then(addresses[*a].cmp(&addresses[*b]))
        });
        let mut rank = vec![0; order.len()];
        order.into_iter().enumerate().for_each(|(place, index)| rank[index] = place);
        Ok(Self { addresses, waiting, rank, chain, is_unused })
    }

    /// What each agent gets: one function, or up to `most` small ones that lie near each other. Those are at one depth, so none waits
    /// for another, and no two batches for each other.
    pub fn batches(&self, view: &View, most: usize) -> Vec<Vec<Address>> {
        let (mut depths, mut order) =
            (vec![0; self.addresses.len()], Vec::from_iter(0..self.addresses.len()));
        let mut schedule = Schedule::new(self, 1);
        while let Some(index) = schedule.take() {
            self.waiting[index].iter().for_each(|next| depths[*next] = depths[*next].max(depths[index] + 1));
            schedule.finish(index);
        }
        let size = |index: usize| view.facts().function(self.addresses[index]).map_or(0, Function::size);
        let group = |index: usize| {
            (
                self.is_unused[index],
                if self.is_unused[index] { 0 } else { depths[index] },
                size(index) > SMALL_FUNCTION,
            )
        };
        order.sort_by_key(|it| (group(*it), self.addresses[*it]));
        let mut batches = Vec::<Vec<usize>>::new();
        for index in order {
            let has_room = |all: &Vec<usize>| {
                all.len() < most && all.iter().map(|it| size(*it)).sum::<u64>() + size(index) <= LARGEST_BATCH
            };
            match batches
                .last_mut()
                .filter(|it| group(it[0]) == group(index) && size(index) <= SMALL_FUNCTION && has_room(it))
            {
                Some(batch) => batch.push(index),
                None => batches.push(vec![index]),
            }
        }
        batches.into_iter().map(|all| all.into_iter().map(|it| self.addresses[it]).collect()).collect()
    }

    /// The plan for batches, each under its first function's address.
    pub fn of_batches(&self, batches: &[Vec<Address>]) -> Self {
        let batch_of = HashMap::<_, _>::from_iter(
            batches.iter().zip(0..).flat_map(|(all, index)| all.iter().map(move |it| (*it, index))),
        );
        let count = batches.len();
        let (addresses, waiting) = (batches.iter().map(|it| it[0]).collect(), vec![Vec::new(); count]);
        let mut plan = Self {
            addresses,
            waiting,
            rank: vec![usize::MAX; count],
            chain: vec![1; count],
            is_unused: vec![false; count],
        };
        let mut graph = DiGraph::<(), ()>::new();
        batches.iter().for_each(|_| _ = graph.add_node(()));
        for (index, own) in self.addresses.iter().map(|it| batch_of[it]).enumerate() {
            (plan.rank[own], plan.is_unused[own]) =
                (plan.rank[own].min(self.rank[index]), self.is_unused[index]);
            let next = self.waiting[index].iter().map(|it| batch_of[&self.addresses[*it]]);
            next.for_each(|it| _ = graph.update_edge(NodeIndex::new(own), NodeIndex::new(it), ()));
        }
        // A run that is resumed may see calls that it did not when it made its batches.
        for component in petgraph::algo::kosaraju_scc(&graph) {
            for own in &component {
                let next = Vec::from_iter(
                    graph.neighbors(*own).filter(|it| !component.contains(it)).map(NodeIndex::index),
                );
                plan.chain[own.index()] = 1 + next.iter().map(|it| plan.chain[*it]).max().unwrap_or(0);
                plan.waiting[own.index()] = next;
            }
        }
        plan
    }
}

impl Traits {
    /// Each trait is capped, so that no one of them decides alone.
    fn score(&self, function: Option<&Function>, weights: &Weights) -> f64 {
        let smallness = match function.map_or(0, Function::size) {
            ..100 => 400.0,
            100..500 => 200.0,
            500..1000 => 0.0,
            1000..5000 => -100.0,
            _ => -200.0,
        };
        weights.api_calls * (200.0 * self.api_calls).min(1000.0)
            + weights.strings * (50.0 * self.strings).min(500.0)
            + weights.callers * (30.0 * self.callers).min(600.0)
            + weights.size * smallness
            - weights.internal_calls * (50.0 * self.internal_calls).min(1000.0)
    }
}
