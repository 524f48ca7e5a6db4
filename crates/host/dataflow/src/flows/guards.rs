//! Which of the conditions on a flow's path test input, and whether they test the very value that flows.

use std::collections::BTreeSet;

use program::Address;
use program::ssa::{Opcode, Operation};
use program::syntax::{Statement, StatementKind};
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::building::Model;
use super::graph::{Node, Site};
use super::{Line, conditions, library};

const MAX_LINES_BEFORE_HEADING: usize = 4;
const NEVER_RETURN: [&str; 9] =
    ["exit", "abort", "err", "errx", "assert_fail", "stack_chk_fail", "longjmp", "siglongjmp", "ExitProcess"];

#[derive(PartialEq, Serialize, JsonSchema)]
pub struct Guard {
    #[serde(flatten)]
    pub line: Line,
    /// Whether it is true on the way to the call. Null if it may be either.
    pub holds: Option<bool>,
    /// All the input that reaches the argument goes through a value that it tests. If not, it tests other input, an earlier value,
    /// or one of several.
    pub covers: bool,
}

/// All that input reaches.
pub struct Reached {
    /// The node before each, on a shortest way there. An origin has itself.
    pub before: FxHashMap<Node, Node>,
    predecessors: FxHashMap<Node, Vec<Node>>,
}

impl Reached {
    pub fn new(model: &Model, before: FxHashMap<Node, Node>) -> Self {
        let mut predecessors = FxHashMap::<_, Vec<_>>::default();
        for node in before.keys() {
            model.graph.nodes[*node as usize]
                .successors
                .iter()
                .for_each(|it| predecessors.entry(*it).or_default().push(*node));
        }
        Self { before, predecessors }
    }

    /// From its origin.
    pub fn path(&self, end: Node) -> Vec<Node> {
        let mut nodes = Vec::from_iter(std::iter::successors(Some(end), |it| {
            Some(self.before[it]).filter(|next| next != it)
        }));
        nodes.reverse();
        nodes
    }

    fn only_through(&self, gate: Node, path: &[Node]) -> bool {
        let mut pending = Vec::from_iter(path.last().filter(|_| path.contains(&gate)).copied());
        let mut seen = FxHashSet::from_iter([gate]);
        while let Some(node) = pending.pop() {
            if seen.insert(node) {
                if self.before[&node] == node {
                    return false;
                }
                pending.extend(self.predecessors.get(&node).into_iter().flatten());
            }
        }
        path.contains(&gate)
    }
}

impl Model<'_> {
    /// Those before each place where the path leaves a function, and before the calls that lead to the last.
    pub fn guards(&self, path: &[Node], sites: &[Site], reached: &Reached) -> Vec<Guard> {
        let mut places =
            Vec::from_iter(sites.chunk_by(|a, b| a.copy == b.copy).filter_map(<[Site]>::last).copied());
        let mut callers =
            Vec::from_iter(std::iter::successors(places.last().copied(), |it| self.copies[it.copy].caller));
        callers.reverse();
        places.pop();
        let mut all = Vec::<Guard>::new();
        for site in places.into_iter().chain(callers) {
            for guard in self.guards_before(site, path, reached) {
                match all.iter_mut().find(|it| {
                    (&it.line.function, &it.line.code, it.holds)
                        == (&guard.line.function, &guard.line.code, guard.holds)
                }) {
                    Some(known) => known.covers |= guard.covers,
                    None => all.push(guard),
                }
            }
        }
        all
    }

    fn guards_before(&self, site: Site, path: &[Node], reached: &Reached) -> Vec<Guard> {
        let (body, first) = (&self.copies[site.copy].body, self.copies[site.copy].first);
        let never_returns = |statement: &Statement| {
            let calls = body.calls().filter(|it| Some(it.address) == statement.address);
            matches!(statement.kind, StatementKind::Expression(_))
                && calls.filter_map(|it| body.callee(self.view, it)).any(|it| self.never_returns(it))
        };
        let tree = body.source.tree.as_ref();
        let guard = |(statement, holds): conditions::Before| {
            let own = statement.instructions();
            // A function that is called in a condition may do the testing.
            let is_test = |it: &&Operation| {
                (it.code.is_test() || it.code == Opcode::BranchInd || it.code.is_call())
                    && own.contains(&it.address)
            };
            let tests = body.pcode.operations.iter().filter(is_test);
            let tested = tests
                .flat_map(|test| test.inputs.iter().map(move |it| (*it, test.code)))
                .filter(|it| reached.before.contains_key(&(first + it.0)));
            tested.clone().next()?;
            let compared =
                BTreeSet::from_iter(tested.filter(|it| !it.1.is_call()).flat_map(|it| body.made_from(it.0)));
            Some(Guard {
                line: self.heading_at(Site { address: statement.address.unwrap_or(own[0]), ..site }),
                holds: holds.filter(|_| !conditions::has_label(statement)),
                covers: compared.into_iter().any(|it| reached.only_through(first + it, path)),
            })
        };
        tree.and_then(|it| conditions::before(&it.body, site.address, &never_returns))
            .into_iter()
            .flatten()
            .filter_map(guard)
            .collect()
    }

    /// A conditional move shows first in the line that sets the other value.
    fn heading_at(&self, site: Site) -> Line {
        let (line, source) = (self.line(site), &self.copies[site.copy].body.source);
        let is_heading = |it: &&str| {
            ["if (", "else if (", "while (", "for (", "switch ("].iter().any(|start| it.starts_with(start))
        };
        let near = source.lines.iter().skip(source.line_of(site.address)).take(MAX_LINES_BEFORE_HEADING);
        Line { code: near.map(|it| it.trim()).find(is_heading).map_or(line.code, Into::into), ..line }
    }

    fn never_returns(&self, callee: Address) -> bool {
        self.view.facts().function(callee).is_some_and(|it| !it.returns)
            || NEVER_RETURN.contains(&library::stem(&self.view.name(callee)))
    }
}
