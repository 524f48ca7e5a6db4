//! Which values can flow into which, and what each can point to. Rules are added to nodes, and [`Graph::next_call`] applies them
//! until nothing changes. The order of writes to memory is not known here: a read can see every one of them.

use std::collections::{BTreeMap, VecDeque};

use program::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::places::{Cell, Extent, Layout, Pointer, Region};

pub type Node = u32;

const MAX_POINTERS: usize = 48;
const MAX_NUMBERS: usize = 4;
/// A pointer that has been moved to more places of one object is taken to go all through it.
const MAX_OFFSETS: usize = 4;
/// How far the pointers in memory from outside the program are followed.
const OUTSIDE_DEPTH: u8 = 2;

/// An instruction in one copy of its function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub copy: usize,
    pub address: Address,
}

/// What is done with each pointer that a node gets.
#[derive(Clone, Copy)]
pub enum Rule {
    Pass(Node),
    Move(Node, i64),
    /// By any multiple of the stride.
    Index(Node, u32),
    Read(Node, Extent),
    Write(Node, Extent),
    /// It is a number: so many bytes of `value` are written where `to` points.
    Length {
        to: Node,
        value: Node,
    },
    /// It is called, by the operation of this index.
    Call(usize, usize),
}

/// A function has its own variables as values, so it need not read back what it has written to them directly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    DirectRead,
    DirectWrite,
}

#[derive(Default)]
pub struct Vertex {
    pub site: Option<Site>,
    pub is_memory: bool,
    /// It is memory on the stack of this copy.
    pub frame: Option<usize>,
    /// It is too small for a pointer.
    pub is_narrow: bool,
    pub successors: Vec<Node>,
    pointers: Vec<Pointer>,
    /// How many of the pointers the rules have seen.
    done: usize,
    rules: Vec<Rule>,
}

pub struct Graph {
    pub layout: Layout,
    pub nodes: Vec<Vertex>,
    /// Some value may point to more than is kept.
    pub is_cut: bool,
    links: FxHashSet<(Node, Node)>,
    cells: FxHashMap<(Region, Cell, Access), Node>,
    by_region: BTreeMap<Region, Vec<(Cell, Access, Node)>>,
    changed: VecDeque<Node>,
    due: VecDeque<(Rule, Pointer)>,
    blocks: u32,
}

impl Graph {
    pub fn new(layout: Layout) -> Self {
        let (nodes, links, cells, by_region, changed, due) = Default::default();
        Self { layout, nodes, is_cut: false, links, cells, by_region, changed, due, blocks: 0 }
    }

    pub fn node(&mut self, site: Option<Site>) -> Node {
        self.nodes.push(Vertex { site, ..Vertex::default() });
        self.nodes.len() as Node - 1
    }

    /// `to` depends on `from`, but does not point where that does.
    pub fn influence(&mut self, from: Node, to: Node) {
        self.nodes[from as usize].successors.push(to);
    }

    /// `to` can be what `from` is.
    pub fn link(&mut self, from: Node, to: Node) {
        if from != to && self.links.insert((from, to)) {
            self.influence(from, to);
            self.add_rule(from, Rule::Pass(to));
        }
    }

    pub fn add_rule(&mut self, node: Node, rule: Rule) {
        let vertex = &mut self.nodes[node as usize];
        vertex.rules.push(rule);
        self.due.extend(vertex.pointers[..vertex.done].iter().map(|it| (rule, *it)));
    }

    pub fn point(&mut self, node: Node, pointer: Pointer) {
        let vertex = &mut self.nodes[node as usize];
        let is_number = pointer.region == Region::Number;
        if vertex.is_narrow && !is_number || vertex.pointers.contains(&pointer) {
            return;
        }
        if vertex.pointers.len() >= if is_number { MAX_NUMBERS } else { MAX_POINTERS } {
            self.is_cut |= !is_number;
            return;
        }
        self.changed.extend((vertex.done == vertex.pointers.len()).then_some(node));
        vertex.pointers.push(pointer);
    }

    /// Has the node point to memory of its own. What comes from outside the program may hold further pointers.
    pub fn allocate(&mut self, node: Node, is_from_outside: bool) {
        self.allocate_with(node, if is_from_outside { OUTSIDE_DEPTH } else { 0 });
    }

    fn allocate_with(&mut self, node: Node, depth: u8) {
        self.blocks += 1;
        self.point(node, Pointer::exact(Region::Block(self.blocks, depth), 0));
    }

    pub fn cell(&mut self, region: Region, cell: Cell, access: Access) -> Node {
        if let Some(node) = self.cells.get(&(region, cell, access)) {
            return *node;
        }
        let node = self.node(None);
        let vertex = &mut self.nodes[node as usize];
        (vertex.is_memory, vertex.frame) =
            (true, if let Region::Frame(copy) = region { Some(copy) } else { None });
        self.cells.insert((region, cell, access), node);
        let others = self.by_region.entry(region).or_default();
        let pairs =
            Vec::from_iter(others.iter().filter(|it| it.0.overlaps(cell)).filter_map(
                |&(_, theirs, other)| match (access, theirs) {
                    (Access::Read, Access::Write | Access::DirectWrite)
                    | (Access::DirectRead, Access::Write) => Some((other, node)),
                    (Access::Write | Access::DirectWrite, Access::Read)
                    | (Access::Write, Access::DirectRead) => Some((node, other)),
                    _ => None,
                },
            ));
        others.push((cell, access, node));
        pairs.into_iter().for_each(|(from, to)| self.link(from, to));
        match region {
            _ if access != Access::Read || cell.size != self.layout.word => {}
            Region::Image => self.layout.pointers_in(cell).into_iter().for_each(|it| self.point(node, it)),
            Region::Block(_, depth @ 1..) => self.allocate_with(node, depth - 1),
            _ => {}
        }
        node
    }

    /// Goes on until a call through a pointer gets a target, which it returns with the call's copy and index, or to the end.
    pub fn next_call(&mut self) -> Option<(usize, usize, Address)> {
        loop {
            while let Some((rule, pointer)) = self.due.pop_front() {
                match rule {
                    Rule::Call(copy, index) if pointer.region == Region::Image && pointer.stride == 0 => {
                        return Some((copy, index, Address(pointer.start as u64)));
                    }
                    _ => self.apply(rule, pointer),
                }
            }
            let vertex = &mut self.nodes[self.changed.pop_front()? as usize];
            let new = &vertex.pointers[std::mem::replace(&mut vertex.done, vertex.pointers.len())..];
            self.due.extend(vertex.rules.iter().flat_map(|rule| new.iter().map(|it| (*rule, *it))));
        }
    }

    fn apply(&mut self, rule: Rule, pointer: Pointer) {
        match (rule, pointer.region) {
            (Rule::Pass(to), _) => self.point(to, pointer),
            (Rule::Length { to, value }, Region::Number) => {
                self.add_rule(to, Rule::Write(value, Extent::Bytes(pointer.start as u32)));
            }
            (Rule::Length { .. } | Rule::Call(..), _) | (_, Region::Number) => {}
            (Rule::Move(to, by), _) => {
                let near = self.nodes[to as usize].pointers.iter().filter(|it| it.is_near(pointer));
                let lowest = near.clone().map(|it| it.start).min().filter(|_| near.count() >= MAX_OFFSETS);
                self.point(
                    to,
                    lowest.map_or(pointer.moved(by), |it| Pointer::exact(pointer.region, it).indexed(1)),
                );
            }
            (Rule::Index(to, stride), _) => self.point(to, pointer.indexed(stride)),
            (Rule::Read(to, extent), region) => {
                let cell = self.cell(region, self.layout.cell(pointer, extent), Access::Read);
                self.link(cell, to);
            }
            // What is written to a constant is written through a pointer that only seems to lead there.
            (Rule::Write(..), Region::Image) if self.layout.is_constant(pointer.start) => {}
            (Rule::Write(from, extent), region) => {
                let cell = self.cell(region, self.layout.cell(pointer, extent), Access::Write);
                self.link(from, cell);
            }
        }
    }

    /// Whether any of these nodes is memory that this one points to.
    pub fn points_to_any(&self, node: Node, among: &FxHashMap<Node, Node>) -> bool {
        self.nodes[node as usize].pointers.iter().filter(|it| it.region != Region::Number).any(|pointer| {
            let (cell, all) =
                (self.layout.cell(*pointer, Extent::Bytes(1)), self.by_region.get(&pointer.region));
            all.into_iter()
                .flatten()
                .any(|it| it.1 == Access::Write && among.contains_key(&it.2) && it.0.overlaps(cell))
        })
    }

    /// For each node that any of these reaches, the one before it on a shortest way there. A start has itself.
    pub fn reach(&self, starts: impl Iterator<Item = Node>) -> FxHashMap<Node, Node> {
        let mut queue = VecDeque::from_iter(starts);
        let mut before = FxHashMap::from_iter(queue.iter().map(|it| (*it, *it)));
        while let Some(node) = queue.pop_front() {
            for next in &self.nodes[node as usize].successors {
                before.entry(*next).or_insert_with(|| {
                    queue.push_back(*next);
                    node
                });
            }
        }
        before
    }
}
