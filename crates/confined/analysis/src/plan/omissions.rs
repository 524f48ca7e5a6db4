//! Finds the code that the C does not show, or might not.

use program::plan::Plan;
use program::processor::Registers;
use program::processor::x86::{RBP, RSP};
use program::{Arch, Facts, Warning};

use crate::flow::{Body, Kind, Step, World};
use crate::isa::ir::{Lifted, OpKind, Role, bit};

pub fn add(world: &mut World, facts: &Facts, body: &Body, plan: &mut Plan) {
    let has_more = |step: &&Step| {
        step.callee()
            .and_then(|it| facts.function(it.address()?))
            .is_some_and(|it| it.signature.has_more_results)
    };
    let message = "this call leaves further results on the stack, which the C reads as variables";
    plan.warnings.extend(
        body.steps[..body.reachable].iter().filter(has_more).map(|it| Warning::at(it.address, message)),
    );
    plan.effects = effects(body);
    plan.warnings.extend((0..body.reachable).filter_map(|index| computed_return(world, body, index)));
    plan.warnings.extend(wide_stack_address(world, body));
}

/// The stack pointer of 16-bit x86 is `SP`, and a sum of 32 bits with it is not known to be on the stack.
fn wide_stack_address(world: &World, body: &Body) -> Option<Warning> {
    (world.memory.image.arch == Arch::X86_16).then_some(())?;
    let steps = &body.steps[..body.reachable];
    let bytes = |step: &Step| world.memory.slice(step.address, step.length.into()).unwrap_or_default();
    // `mov ebp, esp`
    let has_frame = steps.iter().any(|it| bytes(it) == [0x66, 0x89, 0xe5]);
    let pointers = bit(RSP) | if has_frame { bit(RBP) } else { 0 };
    // `mov` between registers, or `lea`.
    let takes_address = |step: &&Step| {
        matches!(bytes(step), [0x66, 0x89, 0xc0..=0xff] | [0x66, 0x67, 0x8d, ..] | [0x67, 0x66, 0x8d, ..])
            && step.reads.any & pointers != 0
            && step.writes & (bit(RSP) | bit(RBP)) == 0
    };
    let message =
        "this takes an address on the stack with 32 bits, so the C may have the wrong variables for it";
    steps.iter().find(takes_address).map(|it| Warning::at(it.address, message))
}

/// A return is a jump to the link register, and that can hold anything.
fn computed_return(world: &mut World, body: &Body, index: usize) -> Option<Warning> {
    let link = Registers::of(world.memory.image.arch).number(world.abi.link?)?;
    let own = &body.steps[index];
    if own.kind != Kind::Return || own.reads.any & bit(link) == 0 {
        return None;
    }
    let mut run = body.steps[..index].iter().rev().take_while(|it| it.kind == Kind::Plain && it.falls);
    let (writer, mut lifted) = (run.find(|it| it.writes & bit(link) != 0)?, Lifted::default());
    world.decoder.lift(writer.address, &mut lifted);
    let is_sum = lifted.ops.iter().any(|it| it.kind == OpKind::Add)
        && lifted.ops.iter().all(|it| it.kind != OpKind::Load)
        && writer.reads.any.count_ones() > 1;
    is_sum.then(|| {
        Warning::at(
            own.address,
            "this goes to an address that the function has computed, and the C only returns",
        )
    })
}

/// The starts of the blocks that call, or store elsewhere than in the frame.
fn effects(body: &Body) -> Vec<program::Address> {
    let steps = &body.steps[..body.reachable];
    let runs_on = |step: &Step| step.falls && matches!(step.kind, Kind::Plain | Kind::Call(_));
    let has_effect = |step: &Step| {
        step.callee().is_some() || step.role == Role::SystemCall || (step.stores && step.slot.is_none())
    };
    let mut is_start = vec![false; body.steps.len()];
    for index in (0..steps.len()).filter(|index| !runs_on(&steps[*index])) {
        body.successors(index).for_each(|next| is_start[next] = true);
    }
    let block = |start: usize| {
        let next = |index: &usize| {
            body.successors(*index).next().filter(|next| runs_on(&body.steps[*index]) && !is_start[*next])
        };
        std::iter::successors(Some(start), next).map(|index| &body.steps[index])
    };
    let starts = (0..steps.len()).filter(|start| is_start[*start] && block(*start).any(has_effect));
    let mut addresses = Vec::from_iter(starts.map(|start| steps[start].address));
    addresses.sort_unstable();
    addresses
}
