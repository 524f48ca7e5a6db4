//! Merges the values that flow into each other, the surest flows first.
//!
//! A parameter or a result that its own function never looks through is generic, as those of `free` and `malloc` are. Its
//! callers' values are merged with it only if they all have one type already.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::classes::{Classes, Member};
use super::evidence::{Evidence, Flow, Node, Shared, Sign, Way};
use super::machine::gcd;

/// A type passes along a chain of calls by at least one call a round.
const MAX_ROUNDS: usize = 12;

pub struct Solver {
    pub word: u8,
    pub classes: Classes,
    /// In the order in which they were first seen.
    pub shared: Vec<(Shared, Node)>,
    nodes: FxHashMap<Shared, Node>,
    flows: Vec<Flow>,
    /// Those with an offset.
    pub moves: Vec<Flow>,
    sums: Vec<[Node; 3]>,
}

impl Solver {
    pub fn new(word: u8) -> Self {
        let (classes, shared, nodes, flows, moves, sums) = Default::default();
        Self { word, classes, shared, nodes, flows, moves, sums }
    }

    pub fn add(&mut self, evidence: Evidence) {
        let mut nodes = vec![None; evidence.nodes as usize];
        for (own, key) in evidence.shared {
            nodes[own as usize] = Some(*self.nodes.entry(key).or_insert_with(|| {
                let node = self.classes.add();
                self.classes.get_mut(node).is_pointer = matches!(key, Shared::Object(_));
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
                Sign::Number => class.numbers += 1,
                Sign::Steps(stride) => class.steps = gcd(class.steps, stride),
                Sign::PointsTo(ty) => class.state(ty, 1),
            }
        }
        for access in &evidence.accesses {
            let (base, value) =
                (node(&mut self.classes, access.base), access.value.map(|it| node(&mut self.classes, it)));
            self.classes.add_member(base, Member { value, ..Member::of(access) });
        }
        for flow in evidence.flows {
            let flow = Flow {
                from: node(&mut self.classes, flow.from),
                to: node(&mut self.classes, flow.to),
                ..flow
            };
            (if flow.offset == 0 { &mut self.flows } else { &mut self.moves }).push(flow);
        }
        self.sums.extend(evidence.sums.iter().map(|sum| sum.map(|it| node(&mut self.classes, it))));
    }

    fn unify(&mut self, a: Node, b: Node) {
        if self.classes.root(a) != self.classes.root(b) && self.classes.agree(a, b) {
            self.classes.merge(a, b);
        }
    }

    pub fn solve(mut self) -> Self {
        for flow in self.moves.iter().filter(|it| it.way == Way::Argument && it.offset > 0) {
            self.classes.get_mut(flow.to).is_inner = true;
        }
        self.follow(&[Way::Join]);
        self.follow_calls();
        self.follow(&[Way::Memory]);
        self.follow_members();
        for _ in 0..2 {
            self.find_arrays();
            self.follow_members();
            self.follow_sums();
            self.follow_agreed();
            self.follow_members();
        }
        self.spread_pointers();
        self
    }

    fn follow(&mut self, ways: &[Way]) {
        for flow in Vec::from_iter(self.flows.extract_if(.., |it| ways.contains(&it.way))) {
            self.unify(flow.from, flow.to);
        }
    }

    /// The end of a flow that is the callee's, and that which is the caller's.
    fn ends(flow: &Flow) -> Option<(Node, Node)> {
        match flow.way {
            Way::Argument => Some((flow.to, flow.from)),
            Way::Received => Some((flow.from, flow.to)),
            _ => None,
        }
    }

    fn follow_calls(&mut self) {
        self.follow(&[Way::Returned]);
        for _ in 0..MAX_ROUNDS {
            let (flows, mut has_followed) = (std::mem::take(&mut self.flows), false);
            for flow in flows {
                match Self::ends(&flow) {
                    Some((callee, caller)) if !self.classes.get(callee).is_opaque() => {
                        self.unify(callee, caller);
                        has_followed = true;
                    }
                    _ => self.flows.push(flow),
                }
            }
            if !has_followed {
                break;
            }
        }
    }

    fn follow_members(&mut self) {
        while !self.classes.in_one_member.is_empty() {
            std::mem::take(&mut self.classes.in_one_member).into_iter().for_each(|(a, b)| self.unify(a, b));
        }
    }

    /// Follows the calls of each generic parameter and result on which all callers agree.
    fn follow_agreed(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let mut callers = BTreeMap::<Node, Vec<Node>>::new();
            self.flows.retain(|it| self.classes.root(it.from) != self.classes.root(it.to));
            for (callee, caller) in self.flows.iter().filter_map(Self::ends) {
                callers.entry(self.classes.root(callee)).or_default().push(caller);
            }
            let before = self.flows.len();
            for (callee, callers) in callers {
                let typed = callers.iter().chain([&callee]).filter(|it| !self.classes.get(**it).is_opaque());
                let mut roots = Vec::from_iter(typed.map(|it| self.classes.root(*it)));
                roots.dedup();
                let is_text = |it: &Node| self.classes.get(*it).stated() == Some(&program::Type::Char(1));
                if roots.len() == 1 || (!roots.is_empty() && roots.iter().all(is_text)) {
                    callers.into_iter().for_each(|it| self.unify(callee, it));
                }
            }
            if self.flows.iter().filter(|it| self.classes.root(it.from) != self.classes.root(it.to)).count()
                == before
            {
                break;
            }
        }
    }

    /// A pointer that is moved and stays in its class goes through an array.
    fn find_arrays(&mut self) {
        for flow in &self.moves {
            if self.classes.root(flow.from) == self.classes.root(flow.to) {
                let class = self.classes.get_mut(flow.from);
                class.steps = gcd(class.steps, flow.offset.unsigned_abs());
            }
        }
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
                    self.flows.push(Flow { offset: 0, ..flow })
                }
                _ => self.unify(flow.from, flow.to),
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
            // A structure of words also fits an array of them, so that takes a sign of its own.
            let is_small_part = *size <= self.word.into()
                && !is_text
                && class.extent() > 8 * *size as i32
                && exact().filter(|it| it.stride == 0).count() > 4
                && *size > 1;
            clashing * 8 <= all
                && (is_one_size || *size > self.word.into() || is_text || folded.iter().any(|it| it.0 > 0))
                && !is_small_part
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
                self.unify(sum, base);
                self.classes.get_mut(base).steps = 1;
            } else {
                self.classes.get_mut(base).is_pointer |= is_pointer;
            }
        }
    }

    /// What a pointer is made from, or is handed to, is a pointer too.
    fn spread_pointers(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let mut has_spread = false;
            for Flow { from, to, .. } in self.flows.iter().chain(&self.moves) {
                for (source, target) in [(*from, *to), (*to, *from)] {
                    let class = self.classes.get(target);
                    if self.classes.get(source).is_pointer && !class.is_pointer && class.numbers == 0 {
                        (self.classes.get_mut(target).is_pointer, has_spread) = (true, true);
                    }
                }
            }
            if !has_spread {
                break;
            }
        }
    }
}
