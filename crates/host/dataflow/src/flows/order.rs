//! Takes out the ways through a function's own stack that the order of its instructions rules out.

use std::collections::{BTreeMap, BTreeSet};

use program::inspection::Block;
use program::ssa::Opcode;
use program::{Address, Span};

use super::building::Model;
use super::graph::{Node, Site};

/// A function's blocks, and those that each leads to, once that has been asked.
struct Order {
    blocks: Vec<Block>,
    later: BTreeMap<usize, BTreeSet<usize>>,
}

impl Order {
    fn block_at(&self, address: Address) -> Option<usize> {
        self.blocks.iter().position(|it| Span::contains(it.span, address))
    }

    fn may_follow(&mut self, first: Address, then: Address) -> bool {
        let Some((from, to)) = self.block_at(first).zip(self.block_at(then)) else { return true };
        if !self.later.contains_key(&from) {
            let (mut found, mut pending) = (BTreeSet::new(), vec![from]);
            while let Some(block) = pending.pop() {
                let next = self.blocks[block].successors.iter().filter_map(|it| self.block_at(it.0));
                pending.extend(next.filter(|it| found.insert(*it)));
            }
            self.later.insert(from, found);
        }
        from == to && first <= then || self.later[&from].contains(&to)
    }
}

impl Model<'_> {
    /// Each write to a frame then leads straight to the reads that can see it. Only the nodes in `among` are looked at.
    pub fn heed_order(&mut self, among: impl Iterator<Item = Node>) {
        let mut orders = BTreeMap::<Address, Order>::new();
        for writer in among {
            let nodes = &self.graph.nodes;
            let next = |node: &Node| &nodes[*node as usize].successors;
            let Some(Site { copy, address }) = nodes[writer as usize].site else { continue };
            let (cells, mut kept): (Vec<Node>, Vec<_>) =
                next(&writer).iter().partition(|it| nodes[**it as usize].frame == Some(copy));
            if cells.is_empty() {
                continue;
            }
            let (body, first) = (&self.copies[copy].body, self.copies[copy].first);
            let order = orders.entry(body.source.entry).or_insert_with(|| {
                let function = self.view.facts().function(body.source.entry);
                Order {
                    blocks: function.and_then(|it| self.view.blocks(it).ok()).unwrap_or_default(),
                    later: BTreeMap::new(),
                }
            });
            let mut sees_it = |reader: &Node| {
                let value = reader.checked_sub(first).filter(|it| (*it as usize) < body.pcode.values.len());
                match (
                    value.and_then(|it| body.definition(it)).filter(|it| it.code == Opcode::Indirect),
                    nodes[*reader as usize].site,
                ) {
                    // A variable has a new value for each call or store that may change it.
                    (Some(change), _) => change.address == address,
                    (_, Some(site)) if site.copy == copy => order.may_follow(address, site.address),
                    _ => true,
                }
            };
            kept.extend(
                BTreeSet::from_iter(cells.iter().flat_map(next).flat_map(next).copied())
                    .into_iter()
                    .filter(|it| sees_it(it)),
            );
            self.graph.nodes[writer as usize].successors = kept;
        }
    }
}
