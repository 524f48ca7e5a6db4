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

pub struct Plan {
    pub addresses: Vec<Address>,
    /// For each, those that wait for it. There is no cycle.
    pub waiting: Vec<Vec<usize>>,
    /// Its place when all are sorted, the most deserving first.
    pub rank: Vec<usize>,
    /// The length of the longest chain of functions that starts with it, each waiting for the one before.
    pub chain: Vec<usize>,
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
        let (scores, mut order) =
            (Vec::from_iter(addresses.iter().zip(&traits).map(score)), Vec::from_iter(0..index.len()));
        order.sort_by(|a, b| {
            in_cycle[*a]
                .cmp(&in_cycle[*b])
                .then(scores[*b].total_cmp(&scores[*a]))
                .then(addresses[*a].cmp(&addresses[*b]))
        });
        let mut rank = vec![0; order.len()];
        order.into_iter().enumerate().for_each(|(place, index)| rank[index] = place);
        Ok(Self { addresses, waiting, rank, chain })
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
