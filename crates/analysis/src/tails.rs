//! Finds tail calls to the very next function, which a walk takes for jumps within its own.
//!
//! Only code without extents needs this. A jump made with no frame is a tail call if the body falls
//! cleanly in two at its target, and something about it is not how a compiler lays out one function.

use program::Address;

use crate::flow::{Body, Kind, World};

const MAX_CANDIDATES: usize = 64;

/// The entries of the functions that `body` has swallowed. Also notes its frameless jumps in `world`.
pub fn hidden_in(world: &mut World, body: &Body) -> Vec<Address> {
    let steps = &body.steps[..body.reachable];
    let frameless = steps.iter().filter(|step| step.depth == Some(0));
    let mut targets: Vec<_> =
        frameless.filter_map(|step| if let Kind::Jump(to) = step.kind { Some(to) } else { None }).collect();
    targets.sort_unstable();
    targets.dedup();
    let plain = |to: &Address| steps.iter().any(|step| step.kind == Kind::Jump(*to) && !step.conditional);
    targets.truncate(MAX_CANDIDATES);
    targets.retain(|to| *to > body.entry && plain(to));
    world.frameless_targets.extend(&targets);
    targets.retain(|target| splits_at(body, *target) && looks_separate(world, body, *target));
    targets
}

/// Whether the only way across `cut` is a frameless jump to it, from before.
fn splits_at(body: &Body, cut: Address) -> bool {
    body.steps[..body.reachable].iter().enumerate().all(|(index, step)| {
        let crosses = |next: &usize| (step.address < cut) != (body.steps[*next].address < cut);
        let is_entering =
            step.kind == Kind::Jump(cut) && step.depth == Some(0) && !(step.falls && step.end() == cut);
        body.successors(index).filter(crosses).all(|_| is_entering && step.address < cut)
    })
}

fn looks_separate(world: &mut World, body: &Body, cut: Address) -> bool {
    let steps = &body.steps[..body.reachable];
    let (before, after) =
        (steps.iter().filter(|it| it.address < cut), steps.iter().filter(|it| it.address >= cut));
    let has_frame = |step: &crate::flow::Step| step.depth.is_some_and(|depth| depth < 0);
    let Some(last) = before.clone().max_by_key(|step| step.address) else { return false };
    // No compiler jumps to the next instruction of the same function, or leaves code in it unused.
    let jumps_to_next = last.kind == Kind::Jump(cut) && !last.conditional;
    let skips_code = world.decoder.skip_padding(last.end()) < cut && body.switches.is_empty();
    // One that sets up its frame late does not also take one down first.
    jumps_to_next || skips_code || (before.clone().any(has_frame) && after.clone().any(has_frame))
}
