//! Gives the instructions that share their handlers one `try`, which opens before the first of them.
//!
//! Only the finished statements show whether a `try` has all of its own calls in it, and no others. If it does not, less is
//! folded, and then each of those calls gets a `try` to itself.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use program::exceptions::{Catch, Clause, Exceptions};
use program::syntax::{Expression, ExpressionKind, Handler, Statement, Unary};
use program::{Address, Span, Warning};

use crate::flow::effects::Scope;
use crate::flow::graph::{BlockId, Exit, Graph};
use crate::flow::liveness::Liveness;
use crate::flow::structure::{self, Choices, Layout};
use crate::flow::{conditions, temporaries};
use crate::work::Work;

/// What one `try` must have in it.
#[derive(Clone)]
pub struct Guard {
    /// Without their statements.
    pub handlers: Vec<Handler>,
    sites: BTreeSet<Address>,
    /// See [`program::exceptions::Clause::faults`].
    faults: Vec<Span>,
    harmless: Rc<[Address]>,
}

/// How many of the things that can throw a guard is for, and how many it is not for.
#[derive(Default)]
pub struct Tally {
    pub own: usize,
    pub foreign: usize,
}

impl Guard {
    pub fn tally(&self, statement: &Statement) -> Tally {
        let mut tally = Tally::default();
        statement.each_expression(&mut |it| self.count(it, &mut tally));
        tally
    }

    pub fn count_in(&self, graph: &Graph) -> usize {
        let mut tally = Tally::default();
        graph
            .order()
            .iter()
            .flat_map(|it| graph[*it].expressions())
            .for_each(|whole| whole.visit(&mut |it| self.count(it, &mut tally)));
        tally.own
    }

    fn count(&self, expression: &Expression, tally: &mut Tally) {
        let Some(address) = expression.address else { return };
        let can_throw = match expression.kind {
            ExpressionKind::Call(..) => self.harmless.binary_search(&address).is_err(),
            ExpressionKind::Unary(Unary::Dereference, _)
            | ExpressionKind::Index(..)
            | ExpressionKind::Member { through_pointer: true, .. } => !self.faults.is_empty(),
            _ => false,
        };
        let is_own = self.sites.contains(&address) || Span::find(&self.faults, address, |it| *it).is_some();
        *(if is_own { &mut tally.own } else { &mut tally.foreign }) += usize::from(can_throw);
    }
}

/// What each call is spared, by its address, once a `try` around it has not fitted.
#[derive(Clone, Copy, PartialEq)]
enum Care {
    NotFolded,
    Alone,
}

/// A `try` that is yet to be opened.
struct Region {
    /// Innermost first: each clause's index, and its block.
    handlers: Vec<(u32, BlockId)>,
    members: Vec<BlockId>,
    /// How many clauses are around it.
    depth: usize,
}

pub fn statements(graph: &Graph, scope: &Scope, work: &mut Work) -> Vec<Statement> {
    let (mut graph, mut care) = (graph.clone(), BTreeMap::<Address, Care>::new());
    super::sharing::run(&mut graph, scope);
    let mut rounds = 0..5;
    loop {
        let (graph, scope) = opened(graph.clone(), scope.clone(), &care, &work.plan.exceptions);
        let written = structure::statements(graph, &scope, work.plan.entry);
        let misfits = || written.misfits.iter().map(|it| &scope.guards[*it]);
        // Accesses that can fault lie between the sites, so those cannot be parted.
        let next_care = |guard: &Guard, site: &Address| match care.get(site) {
            None => Some((*site, Care::NotFolded)),
            Some(Care::NotFolded) if guard.faults.is_empty() => Some((*site, Care::Alone)),
            _ => None,
        };
        let more = Vec::from_iter(
            misfits().flat_map(|guard| guard.sites.iter().filter_map(|site| next_care(guard, site))),
        );
        if more.is_empty() || rounds.next().is_none() {
            let message = "the code's own `try` does not start and end quite where this one does";
            let shown = BTreeSet::from_iter(
                scope.guards.iter().flat_map(|it| &it.handlers).flat_map(|it| &it.starts),
            );
            for clause in work.plan.exceptions.clauses.iter().filter(|it| !shown.contains(&it.code)) {
                let message =
                    format!("the handler at {} is not shown, since no input seems to reach it", clause.code);
                work.warnings.push(Warning::at(work.plan.exceptions.first_call, message));
            }
            work.warnings
                .extend(misfits().filter_map(|it| it.sites.first()).map(|site| Warning::at(*site, message)));
            return written.statements;
        }
        care.extend(more);
    }
}

/// A clause belongs to a region together with all that are around it.
fn regions(graph: &Graph, care: &BTreeMap<Address, Care>, exceptions: &Exceptions) -> Vec<Region> {
    let mut by_clauses = BTreeMap::<Vec<(&Catch, BlockId, Option<BlockId>)>, Region>::new();
    for id in graph.order() {
        let Exit::Throw(handlers, _) = &graph[id].exit else { continue };
        let alone = graph[id].end.filter(|site| care.get(site) == Some(&Care::Alone)).map(|_| id);
        let mut key = Vec::new();
        for (depth, &(clause, start)) in handlers.iter().rev().enumerate() {
            key.push((&exceptions.clauses[clause as usize].catch, start, alone));
            let new = || Region { handlers: vec![(clause, start)], members: Vec::new(), depth };
            by_clauses.entry(key.clone()).or_insert_with(new).members.push(id);
        }
    }
    // Each is followed by those within it. Clauses for the same calls stand side by side.
    let mut all = Vec::from_iter(by_clauses.into_values());
    all.dedup_by(|inner, outer| {
        let are_one = inner.members == outer.members;
        if are_one {
            outer.handlers.insert(0, inner.handlers[0]);
        }
        are_one
    });
    all
}

fn opened(
    mut graph: Graph,
    mut scope: Scope,
    care: &BTreeMap<Address, Care>,
    exceptions: &Exceptions,
) -> (Graph, Scope) {
    let (layout, liveness) = (Layout::new(&graph, &Choices::default(), &scope), Liveness::of(&graph, &scope));
    let (regions, harmless) =
        (regions(&graph, care, exceptions), Rc::<[Address]>::from(&exceptions.harmless[..]));
    let (mut openings, mut fixed) = (Vec::new(), Vec::new());
    for Region { handlers, members, depth } in regions {
        let first = members.iter().copied().reduce(|a, b| layout.common_dominator(a, b)).unwrap_or_default();
        let clauses = || handlers.iter().map(|it| &exceptions.clauses[it.0 as usize]);
        let handler = |(position, clause): (usize, &Clause)| {
            let own = |member: &BlockId| match &graph[*member].exit {
                Exit::Throw(all, _) => Some(
                    exceptions.clauses[all[all.len() - depth - handlers.len() + position].0 as usize].code,
                ),
                _ => None,
            };
            let starts = BTreeSet::from_iter(members.iter().filter_map(own));
            Handler { catch: clause.catch.clone(), starts: starts.into_iter().collect(), body: Vec::new() }
        };
        let guard = Guard {
            handlers: clauses().enumerate().map(handler).collect(),
            sites: members.iter().filter_map(|it| graph[*it].end).collect(),
            faults: Span::merge(clauses().flat_map(|it| it.faults.clone()).collect()),
            harmless: harmless.clone(),
        };
        let actions = &graph[first].actions;
        let position =
            actions.iter().position(|it| guard.tally(&it.statement()).own > 0).unwrap_or(actions.len());
        // With the edges gone, nothing would show that a handler reads these.
        fixed.extend(handlers.iter().flat_map(|it| liveness.at_start(it.1).ones()));
        let unfolded = members
            .iter()
            .map(|it| &graph[*it])
            .filter(|it| it.end.is_some_and(|site| care.contains_key(&site)));
        fixed.extend(unfolded.filter_map(|it| Some(it.actions.last()?.assignment()?.0)));
        openings.push((
            first,
            position,
            depth,
            Exit::Try(scope.guards.len(), handlers.iter().map(|it| it.1).collect(), 0),
        ));
        scope.guards.push(guard);
    }
    for variable in fixed {
        (scope.variables[variable].is_private, scope.variables[variable].is_temporary) = (false, false);
    }
    for block in &mut graph.blocks {
        if let Exit::Throw(_, next) = block.exit {
            (block.exit, block.end) = (Exit::Jump(next), None);
        }
    }
    openings.sort_by_key(|it| std::cmp::Reverse((it.0, it.1, it.2)));
    for (id, position, _, mut exit) in openings {
        let rest = graph.split(id, position);
        if let Exit::Try(.., body) = &mut exit {
            *body = rest;
        }
        graph[id].exit = exit;
    }
    graph.tidy(&scope);
    temporaries::fold(&mut graph, &scope);
    graph.tidy(&scope);
    if care.is_empty() {
        conditions::join(&mut graph, &scope, &|_| false);
    }
    (graph, scope)
}
