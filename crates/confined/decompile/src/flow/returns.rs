//! Gives each `return` of the source its own again. A compiler has them set a register and share one exit.
//!
//! ```text
//! if (a) v = 0; else { f(); v = 1; }        if (a) return 0;
//! return v;                                 f(); return 1;
//! ```
//!
//! Only a constant is taken for a sign of that. Other values come as often from a variable of the source's.

use program::syntax::Expression;

use super::effects::{Scope, each_variable};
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
        let (&[variable], Some(_)) = (&variables[..], scope.variable(result.uncast())) else { continue };
        if predecessors[shared].len() < 2 || !scope.variables[variable].is_temporary {
            continue;
        }
        for &from in &predecessors[shared] {
            let Some(constant) = constant_after(graph, from, variable, &predecessors, scope) else {
                continue;
            };
            let mut own = Block { start: None, ..graph[shared].clone() };
            own.exit.value_mut().into_iter().for_each(|result| scope.substitute(result, variable, constant));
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
