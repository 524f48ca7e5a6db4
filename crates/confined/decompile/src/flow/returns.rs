//! Gives each `return` of the source its own again. A compiler has them set a register and share one exit.
//!
//! ```text
//! if (a) v = 0; else { f(); v = 1; }        if (a) return 0;
//! return v;                                 f(); return 1;
//! ```
//!
//! Only a constant is taken for a sign of that. Other values come as often from a variable of the source's.

use program::Type;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Intrinsic};

use super::conditions::{opposite, towards};
use super::effects::{Scope, each_variable, number};
use super::graph::{Block, BlockId, Exit, Graph};

/// How many blocks back a constant is looked for.
const REACH: usize = 8;

pub fn separate(graph: &mut Graph, scope: &Scope) {
    let predecessors = graph.predecessors();
    for shared in graph.order() {
        let (Exit::Return(Some(result)), []) = (&graph[shared].exit, &graph[shared].actions[..]) else {
            continue;
        };
        let mut variables = Vec::new();
        each_variable(result, &mut |it| variables.push(it));
        let is_plain = scope.variable(result.uncast()).is_some()
            || matches!(result.kind, ExpressionKind::Intrinsic(Intrinsic::Words(_), _));
        variables.retain(|it| scope.variables[*it].is_temporary);
        if predecessors[shared].len() < 2 || !is_plain {
            continue;
        }
        for &from in &predecessors[shared] {
            let constants = Vec::from_iter(
                variables
                    .iter()
                    .filter_map(|it| Some((*it, constant_after(graph, from, *it, &predecessors, scope)?))),
            );
            if constants.is_empty() {
                continue;
            }
            let mut own = Block { start: None, ..graph[shared].clone() };
            for (variable, constant) in constants {
                own.exit
                    .value_mut()
                    .into_iter()
                    .for_each(|result| scope.substitute(result, variable, constant));
            }
            let own = graph.add(own);
            graph[from].exit.redirect(shared, own);
        }
    }
}

/// The constant that a variable is sure to hold when this block ends.
fn constant_after<'g>(
    graph: &'g Graph,
    block: BlockId,
    variable: usize,
    predecessors: &[Vec<BlockId>],
    scope: &Scope,
) -> Option<&'g Expression> {
    let only_before = |it: &BlockId| if let [only] = predecessors[*it][..] { Some(only) } else { None };
    let actions = std::iter::successors(Some(block), only_before)
        .take(REACH)
        .flat_map(|it| graph[it].actions.iter().rev());
    let (_, value) = actions.filter_map(|it| it.assignment()).find(|it| it.0 == variable)?;
    scope.is_constant(value).then_some(value)
}

/// `return a && b;` for `if (!a) return 0; return b;`, where `b` is a truth value. Likewise with `||`.
pub fn join_truths(graph: &mut Graph, scope: &Scope) -> bool {
    let (predecessors, mut has_joined) = (graph.predecessors(), false);
    for id in graph.order().into_iter().rev() {
        let Exit::Branch(condition, targets) = &graph[id].exit else { continue };
        let result = |arm: BlockId| match &graph[arm].exit {
            Exit::Return(Some(value)) if graph[arm].actions.is_empty() && predecessors[arm].len() == 1 => {
                Some(value)
            }
            _ => None,
        };
        let joined = |(fixed, open): (BlockId, BlockId)| {
            let (constant, value) = (result(fixed)?, result(open)?);
            let is_true = number(scope.bare(constant)).filter(|it| (0..=1).contains(it))? == 1;
            let first = towards(condition, *targets, if is_true { fixed } else { open });
            let is_truth = |it: &Expression| matches!(it.kind, ExpressionKind::Binary(operator, ..) if opposite(operator).is_some());
            let mut inner = scope.bare(value);
            while let (ExpressionKind::Cast(_, narrow), Some(Opcode::IntZExt)) = (&inner.kind, inner.code) {
                inner = scope.bare(narrow);
            }
            let truth = match number(inner) {
                Some(other)
                    if other == i128::from(!is_true)
                        && matches!(first.kind, ExpressionKind::Binary(Binary::And | Binary::Or, ..)) =>
                {
                    first
                }
                None if is_truth(inner) && scope.is_optimised => {
                    first.binary(if is_true { Binary::Or } else { Binary::And }, inner.clone(), inner.ty)
                }
                _ => return None,
            };
            let ty = constant
                .ty
                .filter(|it| !matches!(scope.ty(Some(*it)), Some(Type::Pointer(_) | Type::Float(_))))?;
            Some(Expression { code: Some(Opcode::IntZExt), ..truth.cast(ty) })
        };
        if let Some(value) = [(targets[0], targets[1]), (targets[1], targets[0])].into_iter().find_map(joined)
        {
            (graph[id].exit, has_joined) = (Exit::Return(Some(value)), true);
        }
    }
    has_joined
}
