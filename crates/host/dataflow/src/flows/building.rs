//! Makes a graph of functions' p-code. A small function gets a copy for each call, so that what one caller gives it does not come
//! back to another.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use engine::View;
use program::ssa::{Home, Opcode, Operation};
use program::{Address, Error, Function, Result, Type};

use super::graph::{Access, Graph, Node, Rule, Site};
use super::places::{Cell, Extent, Layout, Pointer, Region};
use crate::Body;

const MAX_COPIED_OPERATIONS: usize = 400;
const MAX_COPY_DEPTH: usize = 4;
const MAX_LEAF_OPERATIONS: usize = 60;
/// With more nodes than this beyond the functions' own, only the smallest are still copied.
const ROOM_FOR_COPIES: usize = 100_000;
const MAX_OPERATIONS: usize = 4_000_000;
/// A constant outside this is no buffer's length.
const LENGTHS: std::ops::Range<u64> = 2..1 << 24;

pub struct Copy {
    pub body: Rc<Body>,
    /// The node of its first value. The others follow.
    pub first: Node,
    result: Node,
    depth: usize,
    /// The call that it is a copy for.
    pub caller: Option<Site>,
}

/// A call of a function that has a name.
#[derive(Clone)]
pub struct Called {
    pub site: Site,
    pub name: String,
    pub is_own: bool,
    /// The result comes first. Each has whether it is a pointer.
    pub values: Vec<(Node, bool)>,
    /// Those of the arguments that are constants.
    pub numbers: Vec<Option<u64>>,
    /// All the input that it brings comes from this.
    pub input: Option<Node>,
}

pub struct Model<'v> {
    pub view: &'v View,
    pub graph: Graph,
    pub copies: Vec<Copy>,
    pub calls: Vec<Called>,
    /// The functions that could not be decompiled.
    pub skipped: Vec<Address>,
    bodies: BTreeMap<Address, Rc<Body>>,
    shared: BTreeMap<Address, usize>,
    bound: BTreeSet<(usize, usize, Address)>,
    unread: Vec<usize>,
    room: usize,
}

fn signed(value: u64, size: u32) -> i64 {
    let above = 64 - 8 * size.clamp(1, 8);
    (value << above) as i64 >> above
}

/// For a pointer to elements of `size` bytes, to which `index` is added.
fn indexing(graph: &mut Graph, body: &Body, index: u32, size: i64, out: Node) -> Rule {
    let ((index, offset), element) = (body.without_offset(index), graph.node(None));
    graph.add_rule(element, Rule::Move(out, offset.wrapping_mul(size)));
    Rule::Index(element, (size as u32).saturating_mul(body.factor(index)).max(1))
}

impl<'v> Model<'v> {
    pub fn of(view: &'v View, functions: &[&Function]) -> Result<Self> {
        let (mut bodies, mut skipped, mut size) = (BTreeMap::new(), Vec::new(), 0);
        let keep = |function: &Function, body: Result<Body>| {
            match body {
                Ok(body) => {
                    size += body.pcode.operations.len();
                    bodies.insert(function.entry, Rc::new(body));
                }
                Err(_) => skipped.push(function.entry),
            }
            let too_large = || {
                Error::invalid(format!(
                    "the code has more than {MAX_OPERATIONS} operations, which is the limit for following values through memory"
                ))
            };
            engine::Watch::check()
                .and_then(|()| if size > MAX_OPERATIONS { Err(too_large()) } else { Ok(()) })
        };
        view.for_each_function(functions, |it| Body::of(view, it), || {}, keep)?;
        let (copies, calls, shared, bound, unread) = Default::default();
        let graph = Graph::new(Layout::of(view)?);
        let mut model = Self {
            view,
            graph,
            copies,
            calls,
            skipped,
            bodies,
            shared,
            bound,
            unread,
            room: size + ROOM_FOR_COPIES,
        };
        model.start_everywhere()?;
        Ok(model)
    }

    /// First from the functions that no code refers to, then from those that still nothing has been seen to call.
    fn start_everywhere(&mut self) -> Result<()> {
        let referred = BTreeSet::from_iter(
            self.bodies.values().flat_map(|body| body.calls().filter_map(|it| body.callee(self.view, it))),
        );
        let mut entries = Vec::from_iter(self.bodies.keys().copied());
        let main = self.view.facts().main();
        entries
            .sort_by_key(|it| (referred.contains(it), main != Some(*it) && self.graph.layout.is_taken(it.0)));
        let (mut entered, mut counted) = (BTreeSet::new(), 0);
        for entry in entries {
            entered.extend(
                self.copies[std::mem::replace(&mut counted, self.copies.len())..]
                    .iter()
                    .map(|it| it.body.source.entry),
            );
            if !entered.contains(&entry) {
                let copy = self.shared_copy(entry);
                for number in
                    0..self.copies[copy].body.source.variables.iter().filter(|it| it.is_parameter).count()
                {
                    self.parameters(copy, number).into_iter().for_each(|it| self.graph.allocate(it, true));
                }
                self.solve()?;
            }
        }
        Ok(())
    }

    pub fn solve(&mut self) -> Result<()> {
        loop {
            while let Some(copy) = self.unread.pop() {
                engine::Watch::check()?;
                self.read(copy);
            }
            let Some((copy, index, target)) = self.graph.next_call() else { return Ok(()) };
            self.bind(copy, index, self.view.through_thunks(target).last().unwrap_or(target));
        }
    }

    pub fn parameters(&self, copy: usize, number: usize) -> Vec<Node> {
        let Copy { body, first, .. } = &self.copies[copy];
        body.parameter_values(number).into_iter().map(|it| first + it).collect()
    }

    fn shared_copy(&mut self, entry: Address) -> usize {
        let copy = self.shared.get(&entry).copied().unwrap_or_else(|| self.new_copy(entry, None));
        *self.shared.entry(entry).or_insert(copy)
    }

    fn new_copy(&mut self, entry: Address, caller: Option<Site>) -> usize {
        let depth = caller.map_or(0, |it| self.copies[it.copy].depth + 1);
        let (body, copy, first) =
            (self.bodies[&entry].clone(), self.copies.len(), self.graph.nodes.len() as Node);
        for value in 0..body.pcode.values.len() as u32 {
            let is_shown = |it: &&Operation| {
                !matches!(it.code, Opcode::MultiEqual | Opcode::Indirect | Opcode::Cast | Opcode::Copy)
            };
            let node = self
                .graph
                .node(body.definition(value).filter(is_shown).map(|it| Site { copy, address: it.address }));
            self.graph.nodes[node as usize].is_narrow = body.value(value).size < self.graph.layout.word;
        }
        let variables = body.source.variables.iter().filter_map(|it| Some((it.id.stack_offset()?, it.size)));
        self.graph.layout.frames.push(
            variables.map(|(start, size)| (start.into(), i64::from(start) + i64::from(size))).collect(),
        );
        self.copies.push(Copy { body, first, result: self.graph.node(None), depth, caller });
        self.unread.push(copy);
        copy
    }

    fn read(&mut self, copy: usize) {
        let body = self.copies[copy].body.clone();
        let is_used = body.used_values();
        (0..).zip(&is_used).for_each(|(value, is_used)| self.read_value(copy, &body, value, *is_used));
        let matters = |it: &(usize, &Operation)| {
            !body.is_carrying(it.1) || it.1.output.is_some_and(|it| is_used[it as usize])
        };
        body.pcode
            .operations
            .iter()
            .enumerate()
            .filter(matters)
            .for_each(|it| self.read_operation(copy, &body, it.0));
    }

    /// Ties a value to the memory that it lives in, or says what it points to if it is a constant.
    fn read_value(&mut self, copy: usize, body: &Body, index: u32, is_used: bool) {
        let (value, node, graph) = (body.value(index), self.copies[copy].first + index, &mut self.graph);
        if let Some(number) = body.constant(index) {
            let is_pointer = value.ty.as_ref().is_some_and(|it| it.pointee().is_some());
            if self.view.image().is_mapped(Address(number))
                && number != 0
                && (is_pointer || graph.layout.is_taken(number))
            {
                // No input is in a literal.
                let is_literal = self.view.facts().string_around(Address(number)).is_some()
                    && graph.layout.is_constant(number as i64);
                (!is_literal).then(|| graph.point(node, Pointer::exact(Region::Image, number as i64)));
            } else if LENGTHS.contains(&number) {
                graph.point(node, Pointer::exact(Region::Number, number as i64));
            }
        }
        let (region, start, [read, write]) = match value.home {
            Some(Home::Stack(offset)) => {
                (Region::Frame(copy), offset, [Access::DirectRead, Access::DirectWrite])
            }
            Some(Home::Image(address)) => (Region::Image, address.0 as i64, [Access::Read, Access::Write]),
            Some(Home::StackPointer) => return graph.point(node, Pointer::exact(Region::Frame(copy), 0)),
            None => return,
        };
        let (cell, definition) = (Cell::exact(start, value.size), body.definition(index));
        // The decompiler may fold a store into the merge or the call that follows it.
        for merge in definition.iter().filter(|it| matches!(it.code, Opcode::MultiEqual | Opcode::Indirect)) {
            for stored in merge.inputs.iter().filter(|it| body.value(**it).home != value.home) {
                let memory = graph.cell(region, cell, write);
                graph.link(node - index + stored, memory);
            }
        }
        match definition.map(|it| (it.code, &it.inputs[..])) {
            Some((Opcode::MultiEqual, _)) => {}
            Some((Opcode::Copy, [from])) if body.value(*from).home == value.home => {}
            None | Some((Opcode::Indirect, _)) if !is_used => {}
            None | Some((Opcode::Indirect, _)) => {
                let memory = graph.cell(region, cell, read);
                graph.link(memory, node);
            }
            _ => {
                graph.nodes[node as usize].site = definition.map(|it| Site { copy, address: it.address });
                let memory = graph.cell(region, cell, write);
                graph.link(node, memory);
            }
        }
    }

    fn read_operation(&mut self, copy: usize, body: &Body, index: usize) {
        let (operation, Copy { first, result, .. }) = (&body.pcode.operations[index], &self.copies[copy]);
        let (first, result, graph) = (*first, *result, &mut self.graph);
        let (site, node) = (Some(Site { copy, address: operation.address }), |value: &u32| first + value);
        let number = |value: &u32| body.value(*value).constant.map(|it| signed(it, body.value(*value).size));
        match (operation.code, &operation.inputs[..], operation.output.as_ref()) {
            (Opcode::Call, ..) => {
                body.callee(self.view, operation).into_iter().for_each(|it| self.bind(copy, index, it))
            }
            (Opcode::CallInd, [target, ..], _) => graph.add_rule(node(target), Rule::Call(copy, index)),
            (Opcode::Return, values, _) => {
                let returned = graph.node(site);
                values.iter().for_each(|it| graph.link(node(it), returned));
                graph.link(returned, result);
            }
            (Opcode::Store, [pointer, value], _) => {
                let stored = graph.node(site);
                graph.link(node(value), stored);
                graph.add_rule(node(pointer), Rule::Write(stored, Extent::Bytes(body.value(*value).size)));
            }
            (Opcode::Load, [pointer], Some(out)) => {
                graph.add_rule(node(pointer), Rule::Read(node(out), Extent::Bytes(body.value(*out).size)));
                body.scanned_by(*pointer, *out).iter().for_each(|it| graph.influence(node(out), node(it)));
            }
            (
                Opcode::Copy
                | Opcode::Cast
                | Opcode::MultiEqual
                | Opcode::Indirect
                | Opcode::IntZExt
                | Opcode::IntSExt,
                inputs,
                Some(out),
            )
            | (Opcode::Piece | Opcode::SubPiece | Opcode::IntAnd, inputs, Some(out)) => {
                let is_data = |it: &&u32| {
                    inputs.len() == 1
                        || operation.code != Opcode::SubPiece && operation.code != Opcode::IntAnd
                        || number(it).is_none()
                };
                inputs.iter().filter(is_data).for_each(|it| graph.link(node(it), node(out)));
            }
            (code, inputs, Some(out)) if !code.is_test() => {
                inputs.iter().for_each(|it| graph.influence(node(it), node(out)));
                let is_pointer = body.value(*out).ty.as_ref().and_then(Type::pointee).is_some();
                let step = |base: &u32, by: i64| match body.is_induction(*base, *out) {
                    true => Rule::Index(node(out), by.unsigned_abs().clamp(1, u32::MAX.into()) as u32),
                    false => Rule::Move(node(out), by),
                };
                let is_address = |it: &u32| body.constant(*it).is_some_and(|it| graph.layout.is_taken(it));
                let rules = match (code, inputs) {
                    _ if body.constant(*out).is_some() => vec![],
                    (Opcode::PtrSub, [base, by]) => vec![(base, step(base, number(by).unwrap_or(0)))],
                    // An array's address may be folded with a member's offset.
                    (Opcode::IntAdd, [index, base])
                        if let Some(start) = number(base)
                            .filter(|it| body.factor(*index) > 1 && graph.layout.is_variable(*it)) =>
                    {
                        graph.point(
                            node(out),
                            Pointer::exact(Region::Image, start).indexed(body.factor(*index)),
                        );
                        vec![]
                    }
                    (Opcode::IntAdd, [base, by]) if let Some(by) = number(by).filter(|_| !is_address(by)) => {
                        vec![(base, step(base, by))]
                    }
                    (Opcode::IntAdd, [a, b]) => vec![
                        (a, indexing(graph, body, *b, 1, node(out))),
                        (b, indexing(graph, body, *a, 1, node(out))),
                    ],
                    (Opcode::PtrAdd, [base, by, size]) => {
                        let size = number(size).unwrap_or(1);
                        let any = || indexing(graph, body, *by, size, node(out));
                        vec![(base, number(by).map_or_else(any, |by| step(base, by.wrapping_mul(size))))]
                    }
                    (Opcode::IntSub, [base, _]) if is_pointer => vec![(base, Rule::Index(node(out), 1))],
                    _ => vec![],
                };
                rules.into_iter().for_each(|(base, rule)| graph.add_rule(node(base), rule));
            }
            _ => {}
        }
    }

    fn bind(&mut self, copy: usize, index: usize, callee: Address) {
        let Copy { body, first, depth, .. } = &self.copies[copy];
        let (body, first, depth) = (body.clone(), *first, *depth);
        let call = &body.pcode.operations[index];
        let is_callable =
            self.view.facts().function(callee).is_some() || self.view.image().import_at(callee).is_some();
        let name = if is_callable {
            Some(self.view.name(callee).into())
        } else {
            body.repeated_at(call.address).map(String::from)
        };
        let Some(name) = name.filter(|_| self.bound.insert((copy, index, callee))) else { return };
        let site = Site { copy, address: call.address };
        let is_pointer = |value: u32| body.value(value).ty.as_ref().and_then(Type::pointee).is_some();
        let result = call.output.map_or_else(|| self.graph.node(Some(site)), |it| first + it);
        let arguments = call.inputs.get(1..).unwrap_or_default();
        let mut called = Called {
            site,
            name,
            is_own: self.bodies.contains_key(&callee),
            values: [(result, true)]
                .into_iter()
                .chain(arguments.iter().map(|it| (first + it, is_pointer(*it))))
                .collect(),
            numbers: [None].into_iter().chain(arguments.iter().map(|it| body.constant(*it))).collect(),
            input: None,
        };
        match self.bodies.get(&callee).map(|it| it.pcode.operations.len()) {
            Some(size) => {
                let is_leaf = size <= MAX_LEAF_OPERATIONS
                    && self.bodies[&callee].calls().count() <= 1
                    && depth < 2 * MAX_COPY_DEPTH;
                let is_small = size <= MAX_COPIED_OPERATIONS
                    && depth < MAX_COPY_DEPTH
                    && self.graph.nodes.len() < self.room;
                let is_copied = is_small || is_leaf && self.graph.nodes.len() < 4 * self.room;
                let inner =
                    if is_copied { self.new_copy(callee, Some(site)) } else { self.shared_copy(callee) };
                for (number, (argument, _)) in called.values[1..].iter().enumerate() {
                    let passed = self.graph.node(Some(site));
                    self.graph.link(*argument, passed);
                    self.parameters(inner, number).into_iter().for_each(|it| self.graph.link(passed, it));
                }
                self.graph.link(self.copies[inner].result, result);
            }
            None => called.apply_effects(&mut self.graph),
        }
        self.calls.push(called);
    }
}
