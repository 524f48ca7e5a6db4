//! Makes `try` and `catch` of the branches that stand for exceptions.
//!
//! ```text
//! f(); v1 = thrown();                        try {
//! if (v1 == 1) goto pad;                       f();
//! g(); v1 = thrown();                          g();
//! if (v1 != 1) return;                       }
//! pad: v2 = caught();                        catch (Jam) {
//! if (selector() != 1) resume(v2);             h(caught);
//! h(v2);                                     }
//! ```
//!
//! `threading` gives each call an edge to the code of each of its clauses. Every other step then sees those edges, and only
//! structuring does not: `regions` puts one `try` in the place of those that share their handlers.

mod clean_ups;
mod regions;
mod sharing;
mod threading;

pub use self::regions::{Guard, statements};
use super::effects::Scope;
use super::graph::Graph;
use crate::work::Work;

pub fn connect(graph: &mut Graph, scope: &Scope, work: &mut Work) {
    let exceptions = &work.plan.exceptions;
    let mut left_out = exceptions.clean_ups.clone();
    if !exceptions.throws.is_empty() {
        graph.tidy(scope);
        threading::run(graph, scope, work);
        graph.tidy(scope);
        left_out.extend(clean_ups::skip(graph, scope, exceptions));
    }
    if !left_out.is_empty() {
        let places = Vec::from_iter(left_out.iter().map(ToString::to_string)).join(", ");
        let message = format!("the code at {places} cleans up after an exception, and is not shown");
        work.warnings.push(program::Warning::at(exceptions.first_call, message));
    }
}
