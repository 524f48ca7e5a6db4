//! Finds tail calls to the very next functions, which a walk takes for jumps within its own.
//!
//! Only code without extents needs this. A jump made with no frame is a tail call if the body falls
//! cleanly in two at its target, and something about it is not how a compiler lays out one function.

use program::Address;

use crate::flow::{Body, Kind, Step, World};
use crate::isa::ir::bit;

const MAX_CANDIDATES: usize = 64;
/// `bcl 20, 31, $+4`
const POWERPC_OWN_ADDRESS: u64 = 0x429f_0005;

#[derive(Default)]
pub struct Tails {
    /// Where the body jumps forward with no frame, and whether it does so unconditionally.
    pub frameless_targets: Vec<(Address, bool)>,
    /// The entries of the functions that it has swallowed.
    pub hidden: Vec<Address>,
}

pub fn find(world: &mut World, body: &Body) -> Tails {
    // A program's first instructions align the stack, and build no frame.
    let is_start = world.memory.image.entry == Some(body.entry);
    let is_frameless = |step: &Step| step.depth == Some(0) || (is_start && step.depth.is_none());
    let steps = &body.steps[..body.reachable];
    let jump = |step: &Step| if let Kind::Jump(to) = step.kind { Some((to, step.conditional)) } else { None };
    let mut targets: Vec<_> =
        steps.iter().filter(|it| is_frameless(it)).filter_map(jump).filter(|it| it.0 > body.entry).collect();
    targets.sort_unstable();
    targets.dedup_by_key(|(to, _)| *to);
    targets.truncate(MAX_CANDIDATES);
    let frameless_targets = targets.iter().map(|(to, conditional)| (*to, !conditional)).collect();
    let cuts: Vec<_> =
        targets.into_iter().filter(|(_, conditional)| !conditional).map(|(to, _)| to).collect();

    // The only ways across a cut must be frameless jumps that could be tail calls themselves.
    let splits_at = |cut: Address| {
        steps.iter().enumerate().all(|(index, step)| {
            let may_leave = |to: Address| {
                step.kind == Kind::Jump(to)
                    && is_frameless(step)
                    && !(step.falls && step.end() == to)
                    && to > step.address
                    && cuts.contains(&to)
            };
            let crosses = |to: &Address| (step.address < cut) != (*to < cut);
            body.successors(index).map(|next| body.steps[next].address).filter(crosses).all(may_leave)
        })
    };
    let hidden = cuts.iter().copied().filter(|cut| splits_at(*cut) && looks_separate(world, body, *cut));
    Tails { frameless_targets, hidden: hidden.collect() }
}

fn looks_separate(world: &mut World, body: &Body, cut: Address) -> bool {
    let steps = &body.steps[..body.reachable];
    let (before, after) =
        (steps.iter().filter(|it| it.address < cut), steps.iter().filter(|it| it.address >= cut));
    let has_frame = |step: &Step| step.depth.is_some_and(|depth| depth < 0);
    let Some(last) = before.clone().max_by_key(|step| step.address) else { return false };
    // No compiler jumps to the next instruction of the same function, or leaves code in it unused.
    let jumps_to_next = last.kind == Kind::Jump(cut) && !last.conditional;
    // But PowerPC learns its own address by such a jump, which sets the link register.
    if jumps_to_next && last.end() == cut && world.memory.number(last.address, 4) == Some(POWERPC_OWN_ADDRESS)
    {
        return false;
    }
    let skips_code = world.decoder.skip_padding(last.end()) < cut && body.switches.is_empty();
    // One that sets up its frame late does not also take one down first.
    let follows_epilogue = steps.windows(2).any(|pair| {
        pair[1].kind == Kind::Jump(cut)
            && pair[0].end() == pair[1].address
            && pair[0].writes & bit(world.abi.stack_pointer) != 0
    });
    // Within a function, it would send a branch straight to the target, not to a lone jump.
    let is_lone = |jump: &Step| !steps.iter().any(|step| step.falls && step.end() == jump.address);
    let has_lone_jump = body.switches.is_empty()
        && steps.iter().any(|it| {
            it.kind == Kind::Jump(cut) && !it.conditional && it.address != body.entry && is_lone(it)
        });
    jumps_to_next
        || skips_code
        || has_lone_jump
        || follows_epilogue
        || (before.clone().any(has_frame) && after.clone().any(has_frame))
}
