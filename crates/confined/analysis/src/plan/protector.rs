//! Finds the stack protector's code, so that it can be left out of the C.
//!
//! A function stores a secret in its frame, and before returning compares it and branches to a
//! handler, or passes it to a checker. The comparison shows which slot holds the secret.

use program::plan::Rewrite;
use program::{Address, Facts, ReferenceKind};

use crate::flow::{Kind, Tracer};
use crate::isa::ir::Role;

const HANDLERS: &[&str] = &["__stack_chk_fail", "__stack_chk_fail_local", "__stack_smash_handler"];
/// How far apart the instructions of one check may be.
const REACH: usize = 12;
/// A path that has not saved the registers which others have does so before it calls the handler.
const MAX_TO_HANDLER: usize = 16;

pub fn rewrites(tracer: &mut Tracer, facts: &Facts) -> Vec<(Address, Rewrite)> {
    let steps = &tracer.body.steps[..tracer.body.reachable];
    let (mut rewrites, mut slots) = (Vec::new(), Vec::new());
    for (index, step) in steps.iter().enumerate() {
        let verdict = match step.kind {
            Kind::Jump(target) if step.conditional => {
                let fails = |address| leads_to_handler(tracer, facts, address, index);
                [(target, Rewrite::Never), (step.end(), Rewrite::Always)]
                    .into_iter()
                    .find(|(side, _)| fails(*side))
                    .map(|it| it.1)
            }
            _ => None,
        };
        if verdict.is_some() || step.role == Role::ChecksCanary {
            rewrites.extend(verdict.map(|rewrite| (step.address, rewrite)));
            let before: Vec<_> =
                tracer.extend(vec![index]).into_iter().take(REACH).map(|index| &steps[index]).collect();
            // Other values may be reloaded from the stack nearby, but only the secret is compared.
            let is_compared = |position: usize| {
                let (fetch, later) = (before[position], &before[..position]);
                fetch.writes == 0 || later.iter().any(|it| it.reads.any & fetch.writes != 0)
            };
            let is_fetch = |position: &usize| {
                matches!(before[*position].slot, Some((_, ReferenceKind::Read))) && is_compared(*position)
            };
            let Some(position) = (1..before.len()).find(is_fetch) else { continue };
            let fetch = before[position];
            slots.extend(fetch.slot.map(|slot| slot.0));
            // Left in, the comparison's difference could pass for the function's result.
            let compares = before[1..position].iter().rev().find(|it| it.reads.any & fetch.writes != 0);
            let secret = before.iter().filter(|it| it.role == Role::ReadsCanary);
            let check = secret.chain(compares).chain([&fetch]).filter(|it| it.kind == Kind::Plain);
            rewrites.extend(check.map(|it| (it.address, Rewrite::Skip)));
        }
    }
    // A function that never returns stores the secret and does not check it.
    let first_read = steps.iter().position(|step| step.role == Role::ReadsCanary);
    let stored = first_read.and_then(|read| {
        steps[read..].iter().take(REACH).find(|step| step.reads.any & steps[read].writes != 0)?.slot
    });
    slots.extend(stored.map(|slot| slot.0));
    slots.sort_unstable();
    slots.dedup();
    for slot in slots {
        // A slot that is written twice holds something else.
        let stores: Vec<_> =
            steps.iter().filter(|step| step.slot == Some((slot, ReferenceKind::Write))).collect();
        if let [only] = stores[..] {
            rewrites.push((only.address, Rewrite::Canary));
        }
    }
    rewrites
}

/// Whether the code at `address` only calls the handler. In a stripped static file the handler has
/// no name, and is known by never returning and by the secret having just been read.
fn leads_to_handler(tracer: &Tracer, facts: &Facts, address: Address, branch: usize) -> bool {
    let body = tracer.body;
    let next = |index: &usize| match body.steps[*index].kind {
        Kind::Plain | Kind::Jump(_) if !body.steps[*index].conditional => body.successors(*index).next(),
        _ => None,
    };
    let Some(call) = std::iter::successors(body.step_at(address), next)
        .take(MAX_TO_HANDLER)
        .last()
        .map(|index| &body.steps[index])
    else {
        return false;
    };
    let Some(callee) = call.callee().filter(|_| !call.falls) else { return false };
    match super::callee_name(facts, callee) {
        Some(name) => HANDLERS.contains(&name),
        None => {
            let is_fatal =
                callee.address().and_then(|it| facts.function(it)).is_some_and(|function| !function.returns);
            let recent = tracer.extend(vec![branch]).into_iter().take(3);
            is_fatal && recent.into_iter().any(|index| body.steps[index].role == Role::ReadsCanary)
        }
    }
}
