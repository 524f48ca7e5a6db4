//! Writes each block where the layout has it, and each edge in the plainest way that its place allows.

use std::collections::{BTreeMap, BTreeSet};

use program::Address;
use program::nesting::with_stack;
use program::syntax::{Case, Expression, Handler, Label, Statement, StatementKind};

use super::forms;
use super::layout::Layout;
use crate::flow::conditions::{after_actions, negated, other, towards};
use crate::flow::effects::{Scope, number};
use crate::flow::graph::{BlockId, ENTRY, Exit, Graph};

/// What would be nested more deeply is written at the function's end.
const MAX_NESTING: usize = 500;

#[derive(Default)]
pub struct Written {
    pub statements: Vec<Statement>,
    pub gotos: Vec<Goto>,
    /// For each block, those that reach it by falling or by `break`.
    pub falls: BTreeMap<BlockId, Vec<BlockId>>,
    /// The guards whose `try` has too much in it, or too little.
    pub misfits: BTreeSet<usize>,
}

pub struct Goto {
    pub from: BlockId,
    pub to: BlockId,
    /// The one block that is in the way.
    pub passed: Option<BlockId>,
    /// Where it could have gone without one.
    pub free: [Option<BlockId>; 3],
}

/// Where control goes from a place in the text.
#[derive(Clone, Copy, Default)]
struct Place {
    /// If it falls off the end. Second is what follows that block.
    next: [Option<BlockId>; 2],
    on_break: [Option<BlockId>; 2],
    on_continue: Option<BlockId>,
    nesting: usize,
}

#[derive(Default)]
pub struct Text {
    pub statements: Vec<Statement>,
    /// Control can fall off its end.
    pub falls: bool,
}

struct Writer<'w> {
    graph: &'w Graph,
    layout: &'w Layout,
    scope: &'w Scope,
    labels: &'w BTreeMap<BlockId, Label>,
    written: Written,
    postponed: Vec<BlockId>,
    /// Whether the innermost loop or switch has a `break`, and the innermost loop a `continue`.
    has_break: bool,
    has_continue: bool,
}

pub fn write(graph: &Graph, layout: &Layout, scope: &Scope, entry: Address) -> Written {
    // Which blocks need labels is known only once all is written.
    let (mut labels, mut taken) = (BTreeMap::new(), BTreeSet::from([(entry, 0)]));
    loop {
        let mut writer = Writer {
            graph,
            layout,
            scope,
            labels: &labels,
            written: Written::default(),
            postponed: vec![ENTRY],
            has_break: false,
            has_continue: false,
        };
        let mut text = Text::default();
        while let Some(id) = writer.postponed.pop() {
            writer.region(id, Place::default(), &mut text);
        }
        let written = Written { statements: text.statements, ..writer.written };
        let unlabelled =
            BTreeSet::from_iter(written.gotos.iter().map(|it| it.to).filter(|it| !labels.contains_key(it)));
        if unlabelled.is_empty() {
            return written;
        }
        for id in unlabelled {
            let address = layout.addresses[id].unwrap_or(entry);
            let number = (0..).find(|number| taken.insert((address, *number))).unwrap_or_default();
            labels.insert(id, Label { address, number });
        }
    }
}

impl Text {
    fn push(&mut self, kind: StatementKind, address: Option<Address>, falls: bool) {
        self.statements.push(Statement { kind, address });
        self.falls = falls;
    }
}

impl Writer<'_> {
    /// A block, and all that is written in it or after it.
    fn region(&mut self, id: BlockId, place: Place, text: &mut Text) {
        if let Some(label) = self.labels.get(&id) {
            text.push(StatementKind::Label(*label), None, true);
        }
        with_stack(|| match self.layout.is_loop(id) {
            true => self.before(Self::repeat, id, &self.layout.after_loop[id], place, text),
            false => self.before(Self::block, id, &self.layout.after_block[id], place, text),
        });
    }

    fn before(
        &mut self,
        write: fn(&mut Self, BlockId, Place, &mut Text),
        id: BlockId,
        followers: &[BlockId],
        place: Place,
        text: &mut Text,
    ) {
        let until = |position: usize| {
            let mut onward = followers[position..].iter().copied().map(Some).chain(place.next);
            Place { next: [onward.next().flatten(), onward.next().flatten()], ..place }
        };
        write(self, id, until(0), text);
        for (position, follower) in followers.iter().enumerate() {
            if text.falls || !self.graph[*follower].is_bare_end() {
                self.region(*follower, until(position + 1), text);
            }
        }
    }

    fn block(&mut self, id: BlockId, place: Place, text: &mut Text) {
        let block = &self.graph[id];
        text.statements.extend(block.actions.iter().map(|it| it.statement()));
        match &block.exit {
            Exit::Jump(to) => self.edge(id, *to, place, text),
            Exit::Branch(condition, targets) => self.branch(id, condition, *targets, place, text),
            Exit::Switch(value, cases, default) => self.switch(id, value, cases, *default, place, text),
            Exit::Try(guard, handlers, body) => self.guarded(id, *guard, handlers, *body, place, text),
            Exit::Throw(..) => unreachable!("each has become a `try`"),
            Exit::Return(value) => text.push(StatementKind::Return(value.clone()), block.end, false),
            Exit::Stop => text.falls = false,
        }
    }

    fn edge(&mut self, from: BlockId, to: BlockId, place: Place, text: &mut Text) {
        if self.layout.hosts[to] == Some(from) {
            if place.nesting < MAX_NESTING {
                return self.region(to, place, text);
            }
            self.postponed.push(to);
        }
        let address = self.graph[from].end;
        if [place.next[0], place.on_break[0]].contains(&Some(to)) {
            self.written.falls.entry(to).or_default().push(from);
        }
        match Some(to) {
            it if it == place.next[0] => text.falls = true,
            it if it == place.on_break[0] => {
                self.has_break = true;
                text.push(StatementKind::Break, address, false);
            }
            it if it == place.on_continue => {
                self.has_continue = true;
                text.push(StatementKind::Continue, address, false);
            }
            _ if self.graph[to].is_bare_end() => self.block(to, place, text),
            _ => {
                let passed = [place.next, place.on_break]
                    .into_iter()
                    .find(|it| it[1] == Some(to))
                    .and_then(|it| it[0]);
                let free = [place.next[0], place.on_break[0], place.on_continue];
                self.written.gotos.push(Goto { from, to, passed, free });
                let label = self.labels.get(&to).copied().unwrap_or(Label { address: Address(0), number: 0 });
                text.push(StatementKind::Goto(label), address, false);
            }
        }
    }

    fn branch(
        &mut self,
        id: BlockId,
        condition: &Expression,
        targets: [BlockId; 2],
        place: Place,
        text: &mut Text,
    ) {
        let mut arms = [Text::default(), Text::default()];
        for (position, arm) in arms.iter_mut().enumerate() {
            if position == 1 && targets[0] == targets[1] {
                // Only the condition's own effect is wanted.
                text.push(
                    StatementKind::If {
                        condition: condition.clone(),
                        then: Vec::new(),
                        otherwise: Vec::new(),
                    },
                    self.graph[id].end,
                    true,
                );
                text.statements.append(&mut arms[0].statements);
                text.falls = arms[0].falls;
                return;
            }
            self.edge(id, targets[position], Place { nesting: place.nesting + 1, ..place }, arm);
        }
        // The arm that comes first is one that has statements, leaves, is an error, and is short.
        let rank = |position: usize| {
            let (arm, to) = (&arms[position], targets[position]);
            let is_hosted = self.layout.hosts[to] == Some(id);
            let is_chain = matches!(arm.statements[..], [Statement { kind: StatementKind::If { .. }, .. }]);
            let size = match self.scope.is_optimised {
                _ if arm.falls => 0,
                true => self.layout.sizes[to],
                false => (!self.is_early_return(&arm.statements)).into(),
            };
            let is_break = matches!(arm.statements[..], [Statement { kind: StatementKind::Break, .. }]);
            (
                arm.statements.is_empty(),
                arm.falls,
                !is_break,
                !(is_hosted && matches!(self.graph[to].exit, Exit::Stop)),
                is_hosted,
                is_chain && arm.falls && self.scope.is_optimised,
                size,
                self.layout.addresses[to],
            )
        };
        let is_turned = rank(1) < rank(0);
        let condition = if is_turned { negated(condition.clone()) } else { condition.clone() };
        let [first, mut second] = if is_turned {
            let [a, b] = arms;
            [b, a]
        } else {
            arms
        };
        let otherwise = if first.falls { std::mem::take(&mut second.statements) } else { Vec::new() };
        let kind = StatementKind::If { condition, then: first.statements, otherwise };
        text.push(kind, self.graph[id].end, first.falls || second.falls);
        text.statements.append(&mut second.statements);
    }

    /// The `try` ends with the last statement that it guards, unless a handler would then need a `goto`.
    fn guarded(
        &mut self,
        id: BlockId,
        index: usize,
        handlers: &[BlockId],
        body: BlockId,
        place: Place,
        text: &mut Text,
    ) {
        let (guard, inside) = (&self.scope.guards[index], Place { nesting: place.nesting + 1, ..place });
        let mut all = Text::default();
        self.edge(id, body, inside, &mut all);
        let tallies = Vec::from_iter(all.statements.iter().map(|it| guard.tally(it)));
        let mut end = tallies.iter().rposition(|it| it.own > 0).map_or(0, |last| last + 1);
        let (own, foreign) =
            tallies[..end].iter().fold((0, 0), |sums, it| (sums.0 + it.own, sums.1 + it.foreign));
        if foreign > 0 || own != guard.count_in(self.graph) {
            self.written.misfits.insert(index);
        }
        let can_take_rest = tallies[end..].iter().all(|it| it.foreign == 0);
        let onward = if can_take_rest { inside } else { Place { next: [None; 2], ..inside } };
        let (mut clauses, mut any_falls) = (Vec::new(), false);
        for (empty, to) in guard.handlers.iter().zip(handlers) {
            let mut handler = Text::default();
            self.edge(id, *to, onward, &mut handler);
            any_falls |= handler.falls;
            clauses.push(Handler { body: handler.statements, ..empty.clone() });
        }
        end = if any_falls { all.statements.len() } else { end };
        let mut rest = all.statements.split_off(end);
        text.push(
            StatementKind::Try { body: all.statements, handlers: clauses },
            None,
            all.falls || any_falls,
        );
        text.statements.append(&mut rest);
    }

    /// Without optimisation, the last `return;` is the function's end, and any other is the source's.
    fn is_early_return(&self, statements: &[Statement]) -> bool {
        let [Statement { kind: StatementKind::Return(None), address }] = statements else { return false };
        self.graph.blocks.iter().rev().any(|it| matches!(it.exit, Exit::Return(None)) && it.end > *address)
    }

    fn repeat(&mut self, head: BlockId, place: Place, text: &mut Text) {
        // A latch that something jumps to needs a label, and so cannot be between brackets.
        let (latch, labelled) = match self.layout.latches[head] {
            Some(latch) if self.labels.contains_key(&latch) => (None, Some(latch)),
            latch => (latch, None),
        };
        let last_test = latch.and_then(|it| match &self.graph[it].exit {
            Exit::Branch(condition, targets) => {
                Some((it, towards(condition, *targets, head), other(*targets, head)))
            }
            _ => None,
        });
        let again = Some(latch.unwrap_or(head));
        let on_break = match &last_test {
            Some((.., out)) if Some(*out) != place.next[0] => [Some(*out), None],
            _ => place.next,
        };
        let inside = Place { next: [again, None], on_break, on_continue: again, nesting: place.nesting + 1 };
        let outer = (std::mem::take(&mut self.has_break), std::mem::take(&mut self.has_continue));
        let mut body = Text::default();
        let followers = Vec::from_iter(self.layout.after_block[head].iter().copied().chain(labelled));
        self.before(Self::block, head, &followers, inside, &mut body);
        let (has_break, has_continue) = (self.has_break, self.has_continue);
        (self.has_break, self.has_continue) = outer;

        let Some((latch, test, out)) = last_test else {
            let steps = latch.map_or(&[][..], |it| &self.graph[it].actions);
            forms::write_loop(body.statements, steps, has_continue, self.scope, &mut text.statements);
            text.falls = has_break;
            return;
        };
        let condition = after_actions(&self.graph[latch].actions, test, self.scope);
        text.push(StatementKind::DoWhile { body: body.statements, condition }, self.graph[latch].end, true);
        self.edge(latch, out, place, text);
    }

    /// The targets in the order in which they are written. One that another falls into comes right after that.
    fn case_order(&self, id: BlockId, labels: &BTreeMap<BlockId, Vec<Expression>>) -> Vec<BlockId> {
        let layout = self.layout;
        let mut targets = Vec::from_iter(labels.keys().copied());
        match self.scope.is_optimised {
            true => targets.sort_by_key(|it| {
                labels[it].first().map_or(i128::MAX, |label| number(label.uncast()).unwrap_or_default())
            }),
            false => targets.sort_by_key(|it| {
                (labels[it].is_empty() && layout.hosts[*it] != Some(id), layout.ranks[*it])
            }),
        }
        let mut fallen_into = BTreeMap::new();
        for &target in targets.iter().filter(|it| layout.hosts[**it] == Some(id)) {
            let Some(&source) = layout.sources[target].iter().find(|it| **it != id) else { continue };
            let outward = std::iter::successors(Some(source), |it| {
                Some(layout.dominators[*it]).filter(|up| *up != id && *it != ENTRY)
            });
            if let Some(case) =
                outward.last().filter(|it| labels.contains_key(it) && layout.hosts[*it] == Some(id))
            {
                fallen_into.entry(case).or_insert(target);
            }
        }
        let seconds = BTreeSet::from_iter(fallen_into.values().copied());
        let firsts = targets.into_iter().filter(|it| !seconds.contains(it));
        firsts
            .flat_map(|first| std::iter::successors(Some(first), |it| fallen_into.get(it).copied()))
            .collect()
    }

    fn switch(
        &mut self,
        id: BlockId,
        value: &Expression,
        cases: &[(Expression, BlockId)],
        default: BlockId,
        place: Place,
        text: &mut Text,
    ) {
        let mut labels = BTreeMap::<BlockId, Vec<Expression>>::new();
        for (label, to) in cases.iter().filter(|it| it.1 != default) {
            labels.entry(*to).or_default().push(label.clone());
        }
        let has_default = Some(default) != place.next[0];
        if has_default {
            labels.insert(default, Vec::new());
        } else {
            self.written.falls.entry(default).or_default().push(id);
        }
        let order = self.case_order(id, &labels);
        let outer = std::mem::take(&mut self.has_break);
        let mut cases = Vec::new();
        for (position, to) in order.iter().enumerate() {
            let is_fallen_into =
                |it: &BlockId| self.layout.hosts[*it] == Some(id) && self.layout.sources[*it].len() > 1;
            let next = order.get(position + 1).copied().filter(is_fallen_into);
            let mut body = Text::default();
            self.edge(
                id,
                *to,
                Place { next: [next, None], on_break: place.next, nesting: place.nesting + 1, ..place },
                &mut body,
            );
            // A default that no value reaches has nothing to show.
            if *to != default || !body.statements.is_empty() {
                cases.push(Case { values: labels.remove(to).unwrap_or_default(), body: body.statements });
            }
        }
        let falls = std::mem::replace(&mut self.has_break, outer) || !has_default;
        text.push(StatementKind::Switch { value: value.clone(), cases }, self.graph[id].end, falls);
    }
}
