//! A function as a control-flow graph of C statements, which is simplified and then given its structure again.
//!
//! The core structures the graph that the compiler left. Much of what the source looked like can be had back by changing
//! that graph first, and a graph is also where it is known which values are still needed.
//!
//! Every step keeps the meaning by itself. The expressions still mean what their p-code does.

mod cascades;
mod choices;
mod comparison;
mod computed_gotos;
mod conditions;
mod effects;
mod exceptions;
mod flatten;
mod graph;
mod liveness;
mod loops;
mod merging;
mod polling;
mod propagation;
mod ranges;
mod returns;
mod structure;
mod tails;
mod temporaries;
#[cfg(test)]
mod tests;

use self::effects::Scope;
use self::graph::Graph;
use crate::work::Work;

pub fn run(work: &mut Work) {
    let mut scope = Scope::of(work);
    let mut graph = flatten::graph(std::mem::take(&mut work.function.body), work.plan);
    exceptions::connect(&mut graph, &scope, work);
    graph.tidy(&scope);
    computed_gotos::make_switches(&mut graph, &scope, work);
    propagation::sink_to_copies(&mut graph, &scope);
    merging::copies(&mut graph, &mut scope, work);
    let mut graph = reshape(graph, &scope);
    merging::namesakes(&mut graph, &mut scope, work);
    merging::alike(&mut graph, &mut scope, work);
    merging::joined(&mut graph, &mut scope, work);
    work.function.body = match work.plan.exceptions.throws.is_empty() {
        true => structure::statements(graph, &scope, work.plan.entry).statements,
        false => exceptions::statements(&graph, &scope, work),
    };
}

fn reshape(mut graph: Graph, scope: &Scope) -> Graph {
    let simplify = |graph: &mut Graph| {
        graph.tidy(scope);
        temporaries::fold(graph, scope);
        graph.tidy(scope);
    };
    propagation::run(&mut graph, scope);
    simplify(&mut graph);
    if cascades::make_switches(&mut graph, scope) {
        simplify(&mut graph);
    }
    cascades::remove_biases(&mut graph, scope);
    for _ in 0..2 {
        if tails::merge(&mut graph, scope) {
            graph.tidy(scope);
        }
    }
    if scope.is_optimised {
        loops::test_at_head(&mut graph, scope);
        graph.tidy(scope);
    }
    conditions::join(&mut graph, scope, &|_| false);
    choices::make_truths(&mut graph, scope);
    graph.tidy(scope);
    returns::separate(&mut graph, scope);
    simplify(&mut graph);
    // A choice can be an operand of a condition, and a condition that of a choice.
    for _ in 0..3 {
        let has_joined = conditions::join(&mut graph, scope, &|_| false);
        if !choices::make(&mut graph, scope) && !has_joined {
            break;
        }
        simplify(&mut graph);
    }
    if returns::join_truths(&mut graph, scope) {
        graph.tidy(scope);
    }
    propagation::sink_into_loops(&mut graph, scope);
    ranges::split(&mut graph, scope);
    graph
}
