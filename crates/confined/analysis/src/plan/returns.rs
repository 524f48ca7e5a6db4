//! Finds the `return` statements of code that is not optimised. Each is a jump to the one epilogue.
//!
//! A jump that only skips an `else` at the function's end leads elsewhere: to where the result is fetched, or to a `nop`.
//!
//! Where a branch leads straight to a `return;`, GCC leaves a `nop` for that statement and puts it last. The function's
//! own end then jumps over it, and that jump is no statement.

use program::Address;
use program::plan::{Plan, Rewrite};

use crate::flow::{Body, Kind, Step, World};

/// With the check of a stack protector.
const MAX_EPILOGUE_INSTRUCTIONS: usize = 16;

pub fn rewrites(world: &World, body: &Body, plan: &Plan) -> Vec<(Address, Rewrite)> {
    if !plan.frame.is_unoptimised || !world.abi.shows_arguments {
        return Vec::new();
    }
    let rewrite = |step: &Step| plan.rewrites.iter().find(|it| it.0 == step.address).map(|it| it.1);
    let only_restores = |step: &Step| {
        !step.stores
            && step.writes & !world.abi.volatile != 0
            && step.writes & world.abi.result_registers() == 0
    };
    let step_at = |address: Address| body.step_at(address).map(|it| &body.steps[it]);
    let next = |step: &&Step| match (step.kind, rewrite(step)) {
        (Kind::Jump(target), Some(Rewrite::Always)) => step_at(target),
        (_, Some(Rewrite::Never | Rewrite::Skip)) => step_at(step.end()),
        (Kind::Plain, None) if only_restores(step) => step_at(step.end()),
        _ => None,
    };
    let is_epilogue = |address: Address| {
        let last = std::iter::successors(step_at(address), next).take(MAX_EPILOGUE_INSTRUCTIONS).last();
        last.is_some_and(|it| {
            it.kind == Kind::Return
                && !it.conditional
                && !it.stores
                && it.writes & world.abi.result_registers() == 0
        })
    };
    let is_nop = |step: &Step| {
        step.kind == Kind::Plain && !step.stores && step.writes | step.reads.any | step.reads.maybe == 0
    };
    let has_only_nops = |from: Address, to: Address| {
        let steps = std::iter::successors(step_at(from), |it| step_at(it.end()));
        let mut between = steps.take_while(|it| it.address < to).take(MAX_EPILOGUE_INSTRUCTIONS);
        step_at(from).is_some_and(is_nop) && between.all(|it| is_nop(it) || it.kind == Kind::Jump(to))
    };
    let edges = body.edges();
    let is_return = |index: &usize| {
        let step = &body.steps[*index];
        let is_branched_to =
            |from: usize| body.steps[from].conditional && body.steps[from].end() != step.address;
        rewrite(step).is_none()
            && match step.kind {
                Kind::Jump(target) if !step.conditional => {
                    let follows_nop = edges.predecessors(*index).all(|it| is_nop(&body.steps[it]));
                    is_epilogue(target) && (follows_nop || !has_only_nops(step.end(), target))
                }
                _ => {
                    *index > 0
                        && is_nop(step)
                        && edges.predecessors(*index).all(is_branched_to)
                        && is_epilogue(step.end())
                }
            }
    };
    (0..body.reachable).filter(is_return).map(|it| (body.steps[it].address, Rewrite::Return)).collect()
}
