//! Makes one variable of several that stand for the same thing, if they never hold different values that are both needed.
//!
//! Unrelated values share a variable only if they have one role, as counters do, or each is needed for just a few lines.
//! Otherwise no name would fit it.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use program::syntax::{Binary, Expression, ExpressionKind, Unary};
use program::{Type, Variable, VariableId};

use super::effects::{Effect, Scope, number};
use super::graph::{ENTRY, Graph};
use super::liveness::{Liveness, step_back};
use crate::work::Work;

/// A variable is tried with only so many others that have its origin.
const MAX_NAMESAKES: usize = 8;
/// A value that is needed for no more than this is in sight of all its uses.
const FEW_STATEMENTS: usize = 20;

/// Those that are copied to each other.
pub fn copies(graph: &mut Graph, scope: &mut Scope, work: &mut Work) {
    let actions = graph.order().into_iter().flat_map(|id| graph[id].actions.iter().rev());
    let copies =
        actions.filter_map(|it| it.assignment()).filter_map(|(to, from)| Some((to, scope.variable(from)?)));
    merge(Vec::from_iter(copies), false, graph, scope, work);
}

/// Where a value comes from, as far as that says what it is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Origin<'e> {
    /// Of a type.
    Member(Option<u32>, &'e str),
    /// Its value, or else its result.
    Global(program::Address, u32),
    Variable(u32),
    Element(Box<Self>),
}

fn origin(value: &Expression) -> Option<Origin<'_>> {
    match &value.uncast().kind {
        ExpressionKind::Member { of, name, .. } => Some(Origin::Member(of.ty.map(|it| it.0), name)),
        ExpressionKind::Global { address, offset } => Some(Origin::Global(*address, *offset)),
        ExpressionKind::Variable(index) => Some(Origin::Variable(*index)),
        ExpressionKind::Call(callee, _) => origin(callee),
        ExpressionKind::Index(array, _) | ExpressionKind::Unary(Unary::Dereference, array) => {
            Some(Origin::Element(Box::new(origin(array)?)))
        }
        _ => None,
    }
}

/// Those that start from one member, one global, one array's elements or one function's results.
pub fn namesakes(graph: &mut Graph, scope: &mut Scope, work: &mut Work) {
    let (mut earlier, mut pairs) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new());
    for id in graph.order() {
        for whole in graph[id].expressions() {
            let ExpressionKind::Assign(None, place, value) = &whole.kind else { continue };
            let Some(variable) =
                scope.variable(place).filter(|it| scope.variables[*it].is_temporary || work.is_stated(*it))
            else {
                continue;
            };
            let Some(origin) = origin(value).filter(|_| !work.variables[variable].is_parameter) else {
                continue;
            };
            let others = earlier.entry((origin, work.variables[variable].size)).or_default();
            pairs.extend(others.iter().rev().take(MAX_NAMESAKES).rev().map(|it| (*it, variable)));
            others.push(variable);
        }
    }
    merge(pairs, false, graph, scope, work);
}

/// What a variable is for, as far as source code would use one variable for several such values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    ToStructure,
    /// It goes up or down by constants.
    Cursor,
    Passing,
}

/// By variable, before how many statements its value is needed.
fn lifetimes(graph: &Graph, scope: &Scope) -> Vec<usize> {
    let (mut lifetimes, liveness) = (vec![0; scope.variables.len()], Liveness::of(graph, scope));
    for id in graph.order() {
        let mut live = liveness.before_exit(graph, scope, id);
        live.ones().for_each(|it| lifetimes[it] += 1);
        for action in graph[id].actions.iter().rev() {
            step_back(&mut live, action);
            live.ones().for_each(|it| lifetimes[it] += 1);
        }
    }
    lifetimes
}

/// Those that have one type and one role.
pub fn alike(graph: &mut Graph, scope: &mut Scope, work: &mut Work) {
    let (lifetimes, mut values) = (lifetimes(graph, scope), vec![Vec::new(); scope.variables.len()]);
    let mut assigned = Vec::new();
    for (variable, value) in
        graph.order().into_iter().flat_map(|id| &graph[id].actions).filter_map(|it| it.assignment())
    {
        assigned.extend(values[variable].is_empty().then_some(variable));
        values[variable].push(value);
    }
    let role = |variable: usize| {
        let (own, values) = (&work.variables[variable], &values[variable]);
        let is_step = |value: &&Expression| match &value.uncast().kind {
            ExpressionKind::Binary(Binary::Add | Binary::Subtract, old, step) => {
                scope.variable(old.uncast()) == Some(variable) && number(step).is_some()
            }
            _ => false,
        };
        if own.ty.pointee().is_some_and(|it| matches!(it.plain(), Type::Record(_))) {
            Some(Role::ToStructure)
        } else if values.iter().any(is_step) {
            Some(Role::Cursor)
        } else {
            // A result can have a name of its own.
            let is_result = values.iter().any(|it| scope.effect(it) == Effect::Changes);
            (!is_result && lifetimes[variable] <= FEW_STATEMENTS * values.len()).then_some(Role::Passing)
        }
    };
    let (mut earlier, mut pairs) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new());
    for variable in assigned {
        let (local, own) = (scope.variables[variable], &work.variables[variable]);
        if let Some(role) = role(variable).filter(|_| local.is_temporary && !own.is_parameter) {
            let number = work.typing().integer(&own.ty).map(|it| it.size);
            let others = earlier.entry((role, number.ok_or(local.ty.0))).or_default();
            let tried = others.iter().take(MAX_NAMESAKES).chain(others.iter().rev().take(MAX_NAMESAKES));
            pairs.extend(tried.map(|it| (*it, variable)));
            others.push(variable);
        }
    }
    merge(pairs, false, graph, scope, work);
}

/// Those that have been given one name.
pub fn joined(graph: &mut Graph, scope: &mut Scope, work: &mut Work) {
    let find = |id: &VariableId| {
        let own = Variable::locate(&work.variables, &[&id.0])[0]?;
        work.successors.get(own).map_or(Some(own), |it| it.map(|it| it as usize))
    };
    let pairs = work.plan.joined.iter().filter_map(|[first, second]| find(first).zip(find(second)));
    merge(pairs.collect(), true, graph, scope, work);
}

/// Whether the two differ at most in their signs. Each operation says itself how it takes its operands.
fn are_one_type(own: &Type, other: &Type) -> bool {
    let size = |it: &Type| match *it {
        Type::Signed(size) | Type::Unsigned(size) => Some(u32::from(size)),
        Type::Unknown(size) => Some(size),
        _ => None,
    };
    own == other || size(own).is_some_and(|it| size(other) == Some(it))
}

fn merge(
    pairs: Vec<(usize, usize)>,
    is_asked_for: bool,
    graph: &mut Graph,
    scope: &mut Scope,
    work: &mut Work,
) {
    if pairs.is_empty() {
        return;
    }
    let (order, mut conflicts) = (graph.order(), conflicts(graph, scope, work));
    let mut is_assigned = Vec::from_iter(work.variables.iter().map(|it| it.is_parameter));
    let assignments = order.iter().flat_map(|id| &graph[*id].actions).filter_map(|it| it.assignment());
    assignments.for_each(|(variable, _)| is_assigned[variable] = true);

    let mut heirs = Vec::from_iter(0..scope.variables.len());
    for (first, second) in pairs {
        // A parameter stays, and after that a variable of the source's.
        let rank = |it: usize| (!work.variables[it].is_parameter, scope.variables[it].is_temporary, it);
        let (first, second) = (heirs[first], heirs[second]);
        let (kept, gone) = if rank(first) < rank(second) { (first, second) } else { (second, first) };
        let (own, other) = (&work.variables[kept], &work.variables[gone]);
        let is_stated = !work.plan.locals.is_empty() || !work.plan.typed.is_empty();
        // Code that is not optimised keeps each parameter in a slot.
        let is_home = own.is_parameter && scope.variables[gone].is_private && !is_stated;
        // Each use says itself what it takes a variable for, so one that has been given a type stays whole.
        let are_one_kind = [&own.ty, &other.ty]
            .iter()
            .all(|it| **it != Type::Bool && (it.pointee().is_some() || work.typing().integer(it).is_some()));
        if kept == gone
            || other.is_parameter
            || !(scope.variables[gone].is_temporary || is_home || (is_asked_for && scope.variables[gone].is_private))
            || !scope.variables[kept].is_private
            || own.size != other.size
            || !(are_one_type(&own.ty, &other.ty) || ((is_asked_for || work.is_stated(kept)) && are_one_kind))
            // A value that nothing assigns has a warning, which must not be lost.
            || !(is_assigned[kept] && is_assigned[gone])
            || conflicts[kept].ones().any(|it| heirs[it] == gone)
            || conflicts[gone].ones().any(|it| heirs[it] == kept)
        {
            continue;
        }
        let inherited = std::mem::take(&mut conflicts[gone]);
        conflicts[kept].union_with(&inherited);
        heirs.iter_mut().filter(|it| **it == gone).for_each(|it| *it = kept);
        scope.variables[kept].is_temporary &= scope.variables[gone].is_temporary;
        // A name that was given to the one that goes still finds its value.
        let ids = Vec::from_iter(other.aliases.iter().chain([&other.id]).cloned());
        work.variables[kept].aliases.extend(ids);
    }

    for id in order {
        let block = &mut graph[id];
        for expression in block.actions.iter_mut().map(|it| &mut it.expression).chain(block.exit.value_mut())
        {
            expression.visit_mut(&mut |it| {
                if let ExpressionKind::Variable(index) = &mut it.kind {
                    *index = heirs[*index as usize] as u32;
                }
            });
        }
        block.actions.retain(|it| it.assignment().is_none_or(|(to, from)| scope.variable(from) != Some(to)));
    }
    work.successors.iter_mut().flatten().for_each(|it| *it = heirs[*it as usize] as u32);
}

/// For each variable, those that are live where it is assigned anything but their own value.
fn conflicts(graph: &Graph, scope: &Scope, work: &Work) -> Vec<FixedBitSet> {
    let liveness = Liveness::of(graph, scope);
    let mut conflicts = vec![FixedBitSet::new(); scope.variables.len()];
    for id in graph.order() {
        let mut live = liveness.before_exit(graph, scope, id);
        for action in graph[id].actions.iter().rev() {
            if let Some((variable, value)) = action.assignment() {
                scope.variable(value).into_iter().for_each(|it| live.remove(it));
                conflicts[variable].union_with(&live);
            }
            step_back(&mut live, action);
        }
    }
    let at_entry = &liveness.at_start[ENTRY];
    for variable in
        (0..conflicts.len()).filter(|it| work.variables[*it].is_parameter || at_entry.contains(*it))
    {
        conflicts[variable].union_with(at_entry);
    }
    conflicts
}
