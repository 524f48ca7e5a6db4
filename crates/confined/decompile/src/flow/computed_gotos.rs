//! Makes a `switch` on an index of a jump to an address that was loaded from a table elsewhere.
//!
//! Without optimisation, Clang has each `goto *table[i]` load its target and go to one jump that all share. The core then
//! has the targets' addresses for cases, which the C has no way to write.
//!
//! ```text
//! v = table[i];                        v = i;
//! switch (v) { case 0x1234: ...        switch (v) { case 7: ...
//! ```

use std::collections::BTreeSet;

use program::plan::DISPLACEMENT;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, Unary};
use program::{Address, Switch, Warning};

use super::effects::{Scope, number, occurrences};
use super::graph::{BlockId, ENTRY, Exit, Graph};
use super::liveness::Liveness;
use crate::work::Work;

fn is_table(expression: &Expression, table: Address) -> bool {
    match &expression.uncast().kind {
        ExpressionKind::Unary(Unary::AddressOf, place) => is_table(place, table),
        kind => *kind == ExpressionKind::Global { address: table, offset: 0 },
    }
}

/// For a word of the table, its index.
fn index_of(value: &Expression, table: Address, word: u8) -> Option<&Expression> {
    match &value.uncast().kind {
        ExpressionKind::Index(array, index) if is_table(array, table) => Some(index),
        ExpressionKind::Unary(Unary::Dereference, pointer) => {
            let ExpressionKind::Binary(Binary::Add, left, right) = &pointer.uncast().kind else {
                return None;
            };
            let (_, distance) =
                [(left, right), (right, left)].into_iter().find(|it| is_table(it.0, table))?;
            let ExpressionKind::Binary(Binary::Multiply, index, size) = &distance.kind else { return None };
            matches!(size.kind, ExpressionKind::Integer(it) if it.magnitude == u64::from(word))
                .then_some(index)
        }
        _ => None,
    }
}

pub fn make_switches(graph: &mut Graph, scope: &Scope, work: &mut Work) {
    for switch in work.plan.switches.iter().filter(|it| it.index.is_empty()) {
        let is_it =
            |id: &BlockId| graph[*id].end == Some(switch.jump) && matches!(graph[*id].exit, Exit::Switch(..));
        let Some(id) = graph.order().into_iter().find(is_it) else { continue };
        let Some(loads) = loads(graph, id, switch, scope, work.function.word) else {
            work.warnings.push(Warning::at(
                switch.jump,
                "the cases of this switch stand for the addresses that it jumps to",
            ));
            continue;
        };
        for (block, position, index) in loads {
            if let ExpressionKind::Assign(_, _, value) = &mut graph[block].actions[position].expression.kind {
                **value = index;
            }
        }
        if let Exit::Switch(_, cases, _) = &mut graph[id].exit {
            let relabelled = |(label, to): &(Expression, BlockId)| {
                Vec::from_iter(indices(switch, label).map(|it| (it, *to)))
            };
            *cases = cases.iter().flat_map(relabelled).collect();
        }
    }
}

/// Each action that gives the switch its value, with the index. There are none unless all load from the table, and only
/// for the switch.
fn loads(
    graph: &Graph,
    id: BlockId,
    switch: &Switch,
    scope: &Scope,
    word: u8,
) -> Option<Vec<(BlockId, usize, Expression)>> {
    let variable = scope.variable(graph[id].exit.value()?).filter(|it| scope.variables[*it].is_private)?;
    let (predecessors, liveness, [table]) =
        (graph.predecessors(), Liveness::of(graph, scope), &switch.tables[..])
    else {
        return None;
    };
    // No value takes the default, which can lead straight back to the switch.
    let Exit::Switch(_, cases, _) = &graph[id].exit else { return None };
    cases.iter().all(|it| !liveness.at_start(it.1).contains(variable)).then_some(())?;
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![id], BTreeSet::from([id]));
    while let Some(block) = pending.pop() {
        (block == id || matches!(graph[block].exit, Exit::Jump(_))).then_some(())?;
        match graph[block].actions.iter().rposition(|it| occurrences(&it.expression, variable) > 0) {
            Some(position) => {
                let (_, value) = graph[block].actions[position].assignment().filter(|it| it.0 == variable)?;
                found.push((block, position, index_of(value, table.start, word)?.clone()));
            }
            None if block == ENTRY => return None,
            None => pending.extend(predecessors[block].iter().filter(|it| seen.insert(**it))),
        }
    }
    Some(found)
}

/// Those that lead to the address which a label stands for.
fn indices(switch: &Switch, label: &Expression) -> impl Iterator<Item = Expression> {
    let address = number(label.uncast()).unwrap_or_default() as u64;
    let is_target =
        move |target: Address| [0, DISPLACEMENT as u32].contains(&(address.wrapping_sub(target.0) as u32));
    let written = |index: u32| {
        Expression::new(
            ExpressionKind::Integer(Integer { is_hex: false, ..Integer::new(index.into()) }),
            label.ty,
        )
    };
    switch.cases.iter().filter(move |it| is_target(it.1)).map(move |it| written(it.0))
}
