//! Merges the values that flow into each other, the surest flows first.
//!
//! A parameter or a result that its own function never looks through is generic, as those of `free` and `malloc` are. Its
//! callers' values are merged with it only if they all have one type already.
//!
//! Others take several types that begin alike, and so does a member of a union. That shows only once those types have
//! grown, and by then it has joined some of them. So the solver starts again, and keeps all that is *mixed* apart.

use program::{Address, Storage};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::classes::{Classes, Member};
use super::evidence::{Evidence, Flow, Node, Output, Shared, Sign, Way};
use super::machine::gcd;

/// A type passes along a chain of calls by at least one call a round.
const MAX_ROUNDS: usize = 12;

/// How often it solves. The last time, it knows what the others found to be mixed.
const ATTEMPTS: usize = 3;
/// A program with so many values that this would take long gets fewer attempts.
const MAX_NODES: usize = 12_000_000;

#[derive(Default)]
pub struct Constraints {
    word: u8,
    /// With the signs of each value.
    classes: Classes,
    /// In the order in which they were first seen.
    pub shared: Vec<(Shared, Node)>,
    /// See [`Evidence::functions`].
    pub functions: Vec<(Node, Address)>,
    pub called: Vec<(Node, Address)>,
    pub passed: Vec<(Node, Storage, Node)>,
    pub dispatched: Vec<(Node, Node, i32)>,
    pub received: Vec<(Node, Address, Address)>,
    pub outputs: Vec<Output>,
    pub nodes: FxHashMap<Shared, Node>,
    /// Each with the pointer that it goes through. Those of one instruction are together.
    pub accesses: Vec<(Node, Member)>,
    /// Those without an offset: of calls, and the others.
    calls: Vec<Call>,
    flows: Vec<Flow>,
    moves: Vec<Flow>,
    sums: Vec<[Node; 3]>,
}

/// A flow between a parameter or a result, and a value of a caller's.
#[derive(Clone, Copy)]
struct Call {
    callee: Node,
    caller: Node,
}

/// A parameter or a result whose calls have not been followed yet.
struct Callee {
    node: Node,
    /// Where they are in [`Solver::callers`].
    callers: std::ops::Range<usize>,
    is_result: bool,
}

pub struct Solver {
    pub word: u8,
    pub classes: Classes,
    callees: Vec<Callee>,
    callers: Vec<Node>,
    /// Those with an offset.
    pub moves: Vec<Flow>,
    sums: Vec<[Node; 3]>,
}

impl Constraints {
    pub fn new(word: u8) -> Self {
        Self { word, ..Self::default() }
    }

    pub fn add(&mut self, evidence: Evidence) {
        let mut nodes = vec![None; evidence.nodes as usize];
        for (own, key) in evidence.shared {
            nodes[own as usize] = Some(*self.nodes.entry(key).or_insert_with(|| {
                let node = self.classes.add();
                let class = self.classes.get_mut(node);
                class.is_pointer = matches!(key, Shared::Object(_) | Shared::Class(_));
                class.name = if let Shared::Class(number) = key { Some(number) } else { None };
                self.shared.push((key, node));
                node
            }));
        }
        let mut node =
            |classes: &mut Classes, own: Node| *nodes[own as usize].get_or_insert_with(|| classes.add());
        for (own, sign) in evidence.signs {
            let node = node(&mut self.classes, own);
            let class = self.classes.get_mut(node);
            class.is_pointer |= matches!(sign, Sign::Pointer | Sign::PointsTo(_));
            match sign {
                Sign::Pointer => {}
                Sign::StartsLow => class.starts_low = true,
                Sign::Number => class.numbers += 1,
                Sign::Steps(stride) => class.steps = gcd(class.steps, stride),
                Sign::PointsTo(ty) => class.state(ty, 1),
            }
        }
        for access in &evidence.accesses {
            let (base, value) =
                (node(&mut self.classes, access.base), access.value.map(|it| node(&mut self.classes, it)));
            self.accesses.push((base, Member { value, ..Member::of(access) }));
        }
        for flow in evidence.flows {
            let flow = Flow {
                from: node(&mut self.classes, flow.from),
                to: node(&mut self.classes, flow.to),
                ..flow
            };
            match flow.way {
                _ if flow.offset != 0 => self.moves.push(flow),
                Way::Argument => self.calls.push(Call { callee: flow.to, caller: flow.from }),
                Way::Received => self.calls.push(Call { callee: flow.from, caller: flow.to }),
                _ => self.flows.push(flow),
            }
        }
        for (all, own) in [(&mut self.functions, evidence.functions), (&mut self.called, evidence.calls)] {
            all.extend(own.into_iter().map(|it| (node(&mut self.classes, it.0), it.1)));
        }
        for (called, storage, argument) in evidence.passed {
            self.passed.push((node(&mut self.classes, called), storage, node(&mut self.classes, argument)));
        }
        for (called, table, offset) in evidence.dispatched {
            self.dispatched.push((node(&mut self.classes, called), node(&mut self.classes, table), offset));
        }
        for Output { value, slot, method } in evidence.outputs {
            let method = method.map(|it| (node(&mut self.classes, it.0), it.1, it.2));
            self.outputs.push(Output { value: node(&mut self.classes, value), slot, method });
        }
        self.received.extend(evidence.received.iter().map(|it| (node(&mut self.classes, it.0), it.1, it.2)));
        self.sums.extend(evidence.sums.iter().map(|sum| sum.map(|it| node(&mut self.classes, it))));
    }

    pub fn state(&mut self, node: Node, pointee: program::Type) {
        let class = self.classes.get_mut(node);
        class.is_pointer = true;
        class.state(pointee, 1);
    }

    pub fn solve(&mut self) -> Solver {
        self.calls.par_sort_by_key(|it| it.callee);
        let mut is_mixed = vec![false; self.classes.count() as usize];
        let mut solved = self.attempt(&is_mixed);
        for _ in 1..ATTEMPTS.min(MAX_NODES / is_mixed.len().max(1)) {
            let mixed =
                Vec::from_iter(self.mixed(&solved.classes).into_iter().filter(|it| !is_mixed[*it as usize]));
            if mixed.is_empty() {
                break;
            }
            mixed.into_iter().for_each(|it| is_mixed[it as usize] = true);
            solved = rayon::join(|| self.attempt(&is_mixed), move || drop(solved)).0;
        }
        solved
    }

    fn attempt(&self, is_mixed: &[bool]) -> Solver {
        let mut classes = self.classes.clone();
        for (base, member) in &self.accesses {
            classes.add_member(
                *base,
                Member { value: member.value.filter(|it| !is_mixed[*it as usize]), ..*member },
            );
        }
        let mut is_result = vec![false; is_mixed.len()];
        self.shared
            .iter()
            .for_each(|(key, node)| is_result[*node as usize] = matches!(key, Shared::Result(_)));
        let (mut callees, mut callers) = (Vec::new(), Vec::with_capacity(self.calls.len()));
        for all in
            self.calls.chunk_by(|a, b| a.callee == b.callee).filter(|all| !is_mixed[all[0].callee as usize])
        {
            let (node, first) = (all[0].callee, callers.len());
            callers.extend(all.iter().map(|it| it.caller));
            callees.push(Callee { node, callers: first..callers.len(), is_result: is_result[node as usize] });
        }
        let is_heeded = |flow: &&Flow| flow.way != Way::Argument || !is_mixed[flow.to as usize];
        let moves = self.moves.iter().filter(is_heeded).copied().collect();
        Solver { word: self.word, classes, callees, callers, moves, sums: self.sums.clone() }
            .solve(&self.flows)
    }

    /// The parameters and results, and the values in members, whose other ends have come out as several types.
    fn mixed(&self, classes: &Classes) -> Vec<Node> {
        let is_mixed = |values: &mut dyn Iterator<Item = Node>| {
            let kind = |it: Node| match classes.get(it) {
                class if class.is_number() => Some(None),
                class if class.is_telling() => Some(Some(classes.root(it))),
                _ => None,
            };
            let mut kinds = Vec::from_iter(values.filter_map(kind));
            kinds.sort_unstable();
            let Some(usual) = kinds.chunk_by(|a, b| a == b).max_by_key(|it| it.len()).map(|it| it[0]) else {
                return false;
            };
            let differs = |it: &&Option<Node>| {
                **it != usual && usual.zip(**it).is_none_or(|(a, b)| !classes.agree(a, b))
            };
            kinds.iter().filter(differs).count() * 5 > kinds.len()
        };
        let calls = self.calls.par_chunk_by(|a, b| a.callee == b.callee);
        let calls = calls.filter(|all| all.len() > 1 && is_mixed(&mut all.iter().map(|it| it.caller)));
        let member = |(base, member): &(Node, Member)| {
            Some(((classes.root(*base), classes.get(*base).folded(member.offset)), member.value?))
        };
        let mut members = Vec::from_par_iter(self.accesses.par_iter().filter_map(member));
        members.par_sort_unstable();
        let members = members.par_chunk_by(|a, b| a.0 == b.0);
        let members = members.filter(|all| all.len() > 1 && is_mixed(&mut all.iter().map(|it| it.1)));
        calls.map(|all| all[0].callee).chain(members.flatten_iter().map(|it| it.1)).collect()
    }
}

impl Solver {
    fn solve(mut self, flows: &[Flow]) -> Self {
        for flow in self.moves.iter().filter(|it| it.way == Way::Argument && it.offset > 0) {
            self.classes.get_mut(flow.to).is_inner = true;
        }
        self.follow(flows, Way::Join);
        self.find_steps();
        self.follow_sums();
        self.follow(flows, Way::Returned);
        self.follow_calls();
        self.follow(flows, Way::Memory);
        self.follow_members();
        self.follow_late_results();
        for _ in 0..2 {
            self.find_arrays();
            self.follow_parts();
            self.follow_members();
            self.follow_sums();
            self.follow_agreed();
            self.follow_members();
        }
        self
    }

    fn follow(&mut self, flows: &[Flow], way: Way) {
        flows.iter().filter(|it| it.way == way).for_each(|it| self.classes.unify(it.from, it.to));
    }

    fn follow_callers(&mut self, callee: &Callee) {
        callee.callers.clone().for_each(|it| self.classes.unify(callee.node, self.callers[it]));
    }

    fn follow_calls(&mut self) {
        // A callee that looks at little may take anything that begins so. It waits until the types can be told apart.
        for least in [8, 4, 2, 0] {
            for _ in 0..MAX_ROUNDS {
                let mut callees = std::mem::take(&mut self.callees);
                let before = callees.len();
                callees.retain(|callee| {
                    let class = self.classes.get(callee.node);
                    let is_ready = !class.is_opaque()
                        && (class.members.len() >= least || (least == 8 && !class.stated.is_empty()));
                    if is_ready {
                        self.follow_callers(callee);
                    }
                    !is_ready
                });
                self.callees = callees;
                if self.callees.len() == before {
                    break;
                }
            }
            self.follow_members();
        }
    }

    /// A function can return what it has only put in a list. Its result has a type once memory has been followed.
    fn follow_late_results(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let is_ready = |it: &mut Callee| it.is_result && self.classes.get(it.node).members.len() >= 4;
            let ready = Vec::from_iter(self.callees.extract_if(.., is_ready));
            if ready.is_empty() {
                break;
            }
            ready.iter().for_each(|it| self.follow_callers(it));
            self.follow_members();
        }
    }

    fn follow_members(&mut self) {
        while !self.classes.in_one_member.is_empty() {
            std::mem::take(&mut self.classes.in_one_member)
                .into_iter()
                .for_each(|(a, b)| self.classes.unify(a, b));
        }
    }

    /// Follows what comes of a merge that was made from outside.
    pub fn settle(&mut self) {
        self.follow_parts();
        self.follow_members();
        self.follow_agreed();
        self.follow_members();
    }

    /// Follows the calls of each generic parameter and result on which all callers agree.
    fn follow_agreed(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let mut callees =
                Vec::from_iter(self.callees.drain(..).map(|it| (self.classes.root(it.node), it)));
            callees.sort_by_key(|it| it.0);
            let (mut is_followed, classes) = (Vec::with_capacity(callees.len()), &mut self.classes);
            for same in callees.chunk_by(|a, b| a.0 == b.0) {
                let callers = || same.iter().flat_map(|it| &self.callers[it.1.callers.clone()]).copied();
                let mut typed = callers().chain([same[0].0]).filter(|it| !classes.get(*it).is_opaque());
                let is_text = |it: Node| classes.get(it).stated() == Some(&program::Type::Char(1));
                let is_agreed = typed.next().is_some_and(|first| {
                    typed.all(|it| classes.root(it) == classes.root(first) || (is_text(it) && is_text(first)))
                });
                if is_agreed {
                    callers().for_each(|it| classes.unify(same[0].0, it));
                }
                is_followed.extend(same.iter().map(|_| is_agreed));
            }
            self.callees.extend(callees.into_iter().zip(&is_followed).filter(|it| !it.1).map(|it| it.0.1));
            if self.callees.len() == is_followed.len() {
                break;
            }
        }
    }

    /// A pointer that is moved and stays in its class goes through an array.
    fn find_steps(&mut self) {
        for flow in &self.moves {
            if self.classes.root(flow.from) == self.classes.root(flow.to) {
                let class = self.classes.get_mut(flow.from);
                class.steps = gcd(class.steps, flow.offset.unsigned_abs());
                class.numbers += u32::from(class.starts_low && !class.is_pointer);
            }
        }
    }

    fn find_arrays(&mut self) {
        self.find_steps();
        for node in 0..self.classes.count() {
            if self.classes.root(node) == node
                && let Some(size) = self.element_size(node)
            {
                self.classes.set_element(node, size);
            }
        }
        for flow in std::mem::take(&mut self.moves) {
            let sizes = [flow.from, flow.to].map(|it| self.classes.get(it).element as i32);
            let is_step = match sizes {
                [0, 0] => false,
                // Such a pointer may as well lead to an array at the end of a structure.
                [0, _] => {
                    self.classes
                        .get(flow.from)
                        .members
                        .iter()
                        .all(|it| it.offset < 0 || it.offset >= flow.offset)
                        && sizes[1] > 1
                        && flow.offset % sizes[1] == 0
                }
                [size, _] => flow.offset % size == 0,
            };
            match flow.way {
                _ if !is_step => self.moves.push(flow),
                Way::Argument if self.classes.get(flow.to).is_opaque() => {
                    let callers = self.callers.len()..self.callers.len() + 1;
                    self.callers.push(flow.from);
                    self.callees.push(Callee { node: flow.to, callers, is_result: false });
                }
                _ => self.classes.unify(flow.from, flow.to),
            }
        }
    }

    fn element_size(&self, node: Node) -> Option<u32> {
        let class = self.classes.get(node);
        let exact = || class.members.iter().filter(|it| it.exact > 0);
        let indexed = class
            .members
            .iter()
            .filter(|it| it.stride >= it.size.into() && it.offset < it.stride as i32)
            .map(|it| it.stride);
        let is_text = class.stated() == Some(&program::Type::Char(1));
        let candidates = [class.steps, indexed.fold(0, gcd), is_text.into()];
        // Folded into one element, nearly all members must keep clear of each other and of its end.
        let fits = |size: &u32| {
            let mut folded = Vec::from_iter(
                exact().map(|it| (it.offset.rem_euclid(*size as i32), i32::from(it.size), it.exact)),
            );
            folded.sort_unstable();
            let clashes = |(position, own): &(usize, &(i32, i32, u32))| {
                own.0 + own.1 > *size as i32
                    || folded.get(position + 1).is_some_and(|next| next.0 > own.0 && next.0 < own.0 + own.1)
            };
            let (clashing, all): (u32, u32) = (
                folded.iter().enumerate().filter(clashes).map(|it| it.1.2).sum(),
                folded.iter().map(|it| it.2).sum(),
            );
            let is_one_size = folded.windows(2).all(|it| it[0].1 == it[1].1);
            clashing * 16 <= all
                && (is_one_size || *size > self.word.into() || is_text || folded.iter().any(|it| it.0 > 0))
                && (!class.reaches_far_past(*size) || (*size < 4 && is_one_size))
        };
        (class.element == 0 && !class.is_opaque())
            .then(|| candidates.into_iter().filter(|it| *it > 0).find(fits))?
    }

    /// Of two words whose sum is a pointer, one is a pointer and the other a number.
    fn follow_sums(&mut self) {
        for [sum, a, b] in std::mem::take(&mut self.sums) {
            let [total, first, second] = [sum, a, b].map(|it| self.classes.get(it));
            let base = match [first, second].map(|it| (it.is_pointer, it.is_number())) {
                [(true, _), (false, _)] | [(false, false), (false, true)] => a,
                [(false, _), (true, _)] | [(false, true), (false, false)] => b,
                _ => {
                    self.sums.push([sum, a, b]);
                    continue;
                }
            };
            let (own, is_pointer) = (self.classes.get(base), total.is_pointer);
            let is_bytes = total.members.iter().all(|it| it.size == 1);
            if is_bytes && (is_pointer || own.is_pointer) && own.members.iter().all(|it| it.size == 1) {
                self.classes.unify(sum, base);
                self.classes.get_mut(base).steps = 1;
            } else if is_pointer
                && own.is_opaque()
                && let steps @ 2.. = self.classes.get(if base == a { b } else { a }).steps
            {
                self.classes.unify(sum, base);
                self.classes.get_mut(base).steps = steps;
            } else {
                let is_buffer = is_bytes && total.extent() == 1 && own.stated().is_some();
                let class = self.classes.get_mut(base);
                class.is_pointer |= is_pointer;
                class.steps = if is_buffer { 1 } else { class.steps };
            }
        }
    }

    /// What a pointer is made from is a pointer too, and so is a parameter that is given only pointers.
    pub fn spread_pointers(&mut self) {
        let classes = &self.classes;
        let call = |callee: &Callee, caller: Node| match callee.is_result {
            true => (callee.node, caller, true),
            false => (caller, callee.node, false),
        };
        let calls = self
            .callees
            .iter()
            .flat_map(|it| self.callers[it.callers.clone()].iter().map(|caller| call(it, *caller)));
        let flows = calls.chain(self.moves.iter().map(|it| (it.from, it.to, false)));
        let mut flows = Vec::from_iter(
            flows.map(|(from, to, is_result)| (classes.root(from), classes.root(to), is_result)),
        );
        flows.retain(|it| it.0 != it.1);
        let (mut is_pointer, mut may_be) =
            (vec![false; classes.count() as usize], vec![false; classes.count() as usize]);
        for node in flows.iter().flat_map(|it| [it.0, it.1]) {
            let class = classes.get(node);
            (is_pointer[node as usize], may_be[node as usize]) = (class.is_pointer, class.numbers == 0);
        }
        for _ in 0..MAX_ROUNDS {
            let (mut found, mut gets_other) = (Vec::new(), vec![false; is_pointer.len()]);
            for &(from, to, is_result) in &flows {
                match (is_pointer[from as usize], is_pointer[to as usize]) {
                    (true, false) => found.push((to, is_result)),
                    (false, true) if !is_result => found.push((from, true)),
                    (false, false) if !is_result => gets_other[to as usize] = true,
                    _ => {}
                }
            }
            found.retain(|(node, is_sure)| {
                may_be[*node as usize] && (*is_sure || !gets_other[*node as usize])
            });
            if found.is_empty() {
                break;
            }
            for (node, _) in found {
                (is_pointer[node as usize], self.classes.get_mut(node).is_pointer) = (true, true);
            }
        }
    }
}
