//! Finds the `return` statements of code that is not optimised. Each is a jump to the one epilogue.
//!
//! A jump that only skips an `else` at the function's end leads elsewhere: to where the result is fetched, or to a `nop`.

use program::Address;
use program::plan::{Plan, Rewrite};

use crate::flow::{Body, Kind, Step, World};

/// With the check of a stack protector.
const MAX_EPILOGUE_INSTRUCTIONS: usize = 16;

pub fn rewrites(world: &World, body: &Body, plan: &Plan) -> Vec<(Address, Rewrite)> {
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
    let is_return = |step: &&Step| {
        let (Kind::Jump(target), false) = (step.kind, step.conditional) else { return false };
        let last = std::iter::successors(step_at(target), next).take(MAX_EPILOGUE_INSTRUCTIONS).last();
        last.is_some_and(|it| {
            it.kind == Kind::Return
                && !it.conditional
                && !it.stores
                && it.writes & world.abi.result_registers() == 0
        }) && rewrite(step).is_none()
    };
    let steps = body.steps[..body.reachable]
        .iter()
        .filter(|_| plan.frame.is_unoptimised && world.abi.shows_arguments);
    steps.filter(is_return).map(|it| (it.address, Rewrite::Return)).collect()
}
