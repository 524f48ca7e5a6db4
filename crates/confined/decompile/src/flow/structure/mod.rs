//! From a graph to statements with as few gotos as it can find.
//!
//! `layout` chooses where each block is written, and `writer` writes it there. Any choice is right, since the writer uses a
//! `goto` for each edge that nothing else gives. Then each remedy for those gotos is tried, and kept unless it does harm.

mod forms;
mod layout;
mod writer;

use std::collections::{BTreeMap, BTreeSet};

use program::Address;

pub use self::layout::{Choices, Layout};
use self::writer::Written;
use super::effects::{Scope, weight};
use super::graph::{Block, BlockId, Exit, Graph};
use super::{conditions, temporaries};

#[derive(Clone)]
struct Attempt {
    graph: Graph,
    choices: Choices,
}

/// Says whether it has changed anything.
type Remedy = fn(&mut Attempt, &Layout, &Written, &Scope) -> bool;

const REMEDIES: [Remedy; 10] = [
    join_with_commas,
    continue_to_latches,
    copy_tails,
    join_with_commas,
    copy_tails,
    move_into_arms,
    move_into_arms,
    move_into_arms,
    continue_to_latches,
    copy_tails,
];

pub fn statements(graph: Graph, scope: &Scope, entry: Address) -> Written {
    let write = |attempt: &Attempt| {
        let layout = Layout::new(&attempt.graph, &attempt.choices, scope);
        let written = writer::write(&attempt.graph, &layout, scope, entry);
        (layout, written)
    };
    let mut attempt = Attempt { graph, choices: Choices::default() };
    let (mut layout, mut written) = write(&attempt);
    for remedy in REMEDIES {
        if written.gotos.is_empty() {
            break;
        }
        let mut next = attempt.clone();
        if remedy(&mut next, &layout, &written, scope) {
            let (new_layout, rewritten) = write(&next);
            if rewritten.gotos.len() <= written.gotos.len() && rewritten.misfits.is_subset(&written.misfits) {
                (attempt, layout, written) = (next, new_layout, rewritten);
            }
        }
    }
    written
}

/// Whether having it twice costs a reader less than a `goto` does.
fn is_short(block: &Block) -> bool {
    const MAX_WEIGHT: usize = 30;
    let most_actions = match block.exit {
        Exit::Return(_) | Exit::Stop => 3,
        Exit::Jump(_) => 2,
        _ => return false,
    };
    block.actions.len() <= most_actions && block.expressions().map(weight).sum::<usize>() <= MAX_WEIGHT
}

/// `if (a || (v = f()) != 0)`, where two branches lead to one block that is out of the way.
fn join_with_commas(attempt: &mut Attempt, _: &Layout, written: &Written, scope: &Scope) -> bool {
    let graph = &mut attempt.graph;
    let troubled = written.gotos.iter().flat_map(|it| [Some(it.to), it.passed]).flatten();
    let is_copied = |it: &BlockId| scope.is_optimised && graph[*it].is_final() && is_short(&graph[*it]);
    let troubled = BTreeSet::from_iter(troubled.filter(|it| !is_copied(it)));
    conditions::join(graph, scope, &|shared| troubled.contains(&shared))
}

/// A jump to a loop's last block is a `continue`, if that block is the step of a `for` or the test of a `do`.
fn continue_to_latches(attempt: &mut Attempt, layout: &Layout, written: &Written, _: &Scope) -> bool {
    let before = attempt.choices.with_latch.len();
    let heads = written.gotos.iter().filter_map(|it| layout.loop_ended_by(it.to));
    attempt.choices.with_latch.extend(heads);
    attempt.choices.with_latch.len() > before
}

/// A compiler shares equal code between paths. Without optimisation it does not, so there the source had the `goto`.
/// But clang has every `return` jump to one that fetches the result.
fn copy_tails(attempt: &mut Attempt, layout: &Layout, written: &Written, scope: &Scope) -> bool {
    let (graph, mut has_copied) = (&mut attempt.graph, false);
    for goto in written.gotos.iter().filter(|it| !layout.is_loop(it.to)) {
        let only_returns = graph[goto.to].is_final() && graph[goto.to].actions.is_empty();
        if !scope.is_optimised && !only_returns {
            continue;
        }
        let is_end = |id: BlockId| graph[id].is_final() && is_short(&graph[id]);
        let goes_on_freely = match graph[goto.to].exit {
            Exit::Jump(next) => goto.free.contains(&Some(next)) || is_end(next),
            _ => true,
        };
        if goes_on_freely && is_short(&graph[goto.to]) {
            let copy = graph.add(graph[goto.to].clone());
            graph[goto.from].exit.redirect(goto.to, copy);
            has_copied = true;
        }
    }
    // Merging blocks would leave the edges that have been chosen without their names.
    if has_copied && attempt.choices.gotos.is_empty() {
        graph.tidy(scope);
        temporaries::fold(graph, scope);
    }
    has_copied
}

/// Writes a block in one of the arms that lead to it, if more paths have to jump over it than fall into it.
fn move_into_arms(attempt: &mut Attempt, layout: &Layout, written: &Written, _: &Scope) -> bool {
    let mut passing = BTreeMap::<BlockId, usize>::new();
    for goto in &written.gotos {
        passing.entry(goto.to).or_default();
        goto.passed.into_iter().for_each(|it| *passing.entry(it).or_default() += 1);
    }
    let before = attempt.choices.gotos.len();
    for (block, passing) in passing {
        let falling = written.falls.get(&block).map_or(&[][..], Vec::as_slice);
        let sources = &layout.sources[block];
        if passing >= falling.len() && sources.len() > 1 {
            let switch = sources.iter().find(|it| matches!(attempt.graph[**it].exit, Exit::Switch(..)));
            let kept = switch.or(sources.iter().rfind(|it| falling.contains(it))).or(sources.last());
            attempt
                .choices
                .gotos
                .extend(sources.iter().filter(|it| Some(*it) != kept).map(|from| (*from, block)));
        }
    }
    attempt.choices.gotos.len() > before
}
