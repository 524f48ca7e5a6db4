//! For `trace`: where a value that is read from memory was written, and where one that is written is read.

use std::collections::{BTreeMap, BTreeSet};

use engine::View;
use program::ssa::Opcode;
use program::{Address, FunctionKind, ReferenceKind, Result};

use super::building::Model;
use super::graph::Node;

/// It looks at no more than these of the nearest functions.
const MAX_FUNCTIONS: usize = 150;

/// The other end of a way through memory.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Crossing {
    pub function: Address,
    /// The instruction that reads or writes, unless the value is only used later.
    pub address: Option<Address>,
    /// There is none where a library's function does it.
    pub value: Option<u32>,
}

pub struct Memory<'v> {
    model: Model<'v>,
    predecessors: Vec<Vec<Node>>,
}

impl<'v> Memory<'v> {
    /// Of the functions that are within `depth` calls of one, or that use a global that it does.
    pub fn around(view: &'v View, entry: Address, depth: usize) -> Result<Self> {
        let own = |address| {
            view.program()
                .function_around(address)
                .filter(|it| it.kind == FunctionKind::Code || it.entry == entry)
        };
        let (mut near, mut last) = (BTreeMap::from_iter(own(entry).map(|it| (entry, it))), vec![entry]);
        for level in 0..depth {
            for function in std::mem::take(&mut last) {
                let mut neighbours = Vec::from_iter(view.references_to(function)?.iter().map(|it| it.from));
                for reference in view.references_from(function)? {
                    neighbours.push(reference.to);
                    if level == 0 && matches!(reference.kind, ReferenceKind::Read | ReferenceKind::Write) {
                        neighbours.extend(view.references_to(reference.to)?.iter().map(|it| it.from));
                    }
                }
                for function in neighbours.into_iter().filter_map(own) {
                    let is_new =
                        near.len() < MAX_FUNCTIONS && near.insert(function.entry, function).is_none();
                    last.extend(is_new.then_some(function.entry));
                }
            }
        }
        let model = Model::of(view, &Vec::from_iter(near.into_values()))?;
        let mut predecessors = vec![Vec::new(); model.graph.nodes.len()];
        for (node, vertex) in (0..).zip(&model.graph.nodes) {
            vertex.successors.iter().for_each(|it| predecessors[*it as usize].push(node));
        }
        Ok(Self { model, predecessors })
    }

    /// What a value is read from, or where it is read after it has been written.
    pub fn crossings(&self, function: Address, value: u32, is_forward: bool) -> BTreeSet<Crossing> {
        let nodes = &self.model.graph.nodes;
        let next = |node: &Node| {
            if is_forward { &nodes[*node as usize].successors } else { &self.predecessors[*node as usize] }
        };
        let is_memory = |node: &&Node| nodes[**node as usize].is_memory;
        let mut starts = Vec::new();
        for copy in self.model.copies.iter().filter(|it| it.body.source.entry == function) {
            // A store has a node of its own.
            let stores =
                next(&(copy.first + value)).iter().filter(|it| is_forward && self.value_of(**it).is_none());
            starts.extend(stores.chain([&(copy.first + value)]).filter(|it| !is_memory(it)));
        }
        let cells = starts.iter().flat_map(next).filter(is_memory).flat_map(next).filter(is_memory);
        BTreeSet::from_iter(cells)
            .into_iter()
            .flat_map(next)
            .filter_map(|it| self.crossing(*it, is_forward))
            .collect()
    }

    fn value_of(&self, node: Node) -> Option<(usize, u32)> {
        let copy = self.model.copies.partition_point(|it| it.first <= node).checked_sub(1)?;
        let value = node - self.model.copies[copy].first;
        ((value as usize) < self.model.copies[copy].body.pcode.values.len()).then_some((copy, value))
    }

    fn crossing(&self, node: Node, is_forward: bool) -> Option<Crossing> {
        let site = self.model.graph.nodes[node as usize].site;
        let copy = site.map(|it| it.copy).or(self.value_of(node).map(|it| it.0))?;
        let body = &self.model.copies[copy].body;
        let stored = || {
            let mut stores =
                body.pcode.operations.iter().filter(|it| it.code == Opcode::Store && !is_forward);
            stores.find(|it| Some(it.address) == site.map(|it| it.address))?.inputs.get(1).copied()
        };
        let value = self.value_of(node).map(|it| it.1).or_else(stored);
        Some(Crossing { function: body.source.entry, address: site.map(|it| it.address), value })
    }
}
