//! ARM divides by calling helpers that return the remainder too, which no C function can. A call to one is shown as
//! the division that it is.

use program::Facts;
use program::plan::{Plan, Rewrite};

use crate::flow::{Body, Kind, World};

/// Each with the size of its operands, whether they are signed, and how GCC's starts in Thumb code.
const HELPERS: &[(&str, u8, bool, Option<u64>)] = &[
    ("__aeabi_ldivmod", 8, true, Some(0xbfbe_2900_b972_b97b)),
    ("__aeabi_uldivmod", 8, false, Some(0xbf08_2900_b94a_b953)),
    ("__aeabi_idivmod", 4, true, None),
    ("__aeabi_uidivmod", 4, false, None),
    ("__aeabi_idiv", 4, true, None),
    ("__aeabi_uidiv", 4, false, None),
];

pub fn add(world: &World, facts: &Facts, body: &Body, plan: &mut Plan) {
    let steps = body.steps[..body.reachable].iter().filter(|_| world.memory.image.arch.is_arm());
    for step in steps.filter(|it| !it.conditional && it.direct) {
        let Some(callee) = step.callee() else { continue };
        let name = super::callee_name(facts, callee);
        let start = callee.address().and_then(|it| world.memory.code(it, 8));
        let Some(&(_, size, is_signed, _)) =
            HELPERS.iter().find(|it| Some(it.0) == name || (it.3.is_some() && it.3 == start))
        else {
            continue;
        };
        plan.rewrites.retain(|(address, _)| *address != step.address);
        let returns = matches!(step.kind, Kind::TailCall(_));
        plan.rewrites.push((step.address, Rewrite::Divides { size, is_signed, returns }));
    }
}
