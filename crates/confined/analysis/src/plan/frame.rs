//! Says what is where in a function's frame.

use program::plan::{Frame, Plan, Rewrite, Unnamed};
use program::processor::Registers;
use program::{Arch, Facts, Prototype, ReferenceKind, Storage};

use crate::flow::{Body, Step, World};
use crate::isa::ir::{FLOAT, bit};

pub fn describe(world: &World, facts: &Facts, body: &Body, plan: &Plan) -> Frame {
    let steps = &body.steps[..body.reachable];
    let canaries = plan.rewrites.iter().filter(|(_, rewrite)| *rewrite == Rewrite::Canary);
    let canaries =
        canaries.filter_map(|(address, _)| body.steps[body.step_at(*address)?].slot).map(|slot| slot.0);
    let mut reserved =
        Vec::from_iter(body.frame.saves.iter().copied().chain(canaries).chain(other_saves(world, steps)));
    reserved.extend(saves_of_conditions(world, body).iter().filter_map(|it| Some(it.slot?.0)));
    reserved.sort_unstable();
    let places = steps.iter().flat_map(|it| {
        [it.depth.map(|depth| depth + world.memory.image.arch.stack_bias()), it.slot.map(|slot| slot.0)]
    });
    Frame {
        is_unoptimised: plan.frame.is_unoptimised,
        bottom: places.flatten().min().unwrap_or(0),
        reserved,
        has_all_variables: has_all_variables(world, body),
        homes: facts.function(body.entry).and_then(|it| it.signature.homes).map_or(0..0, |it| it.0..it.1),
        unnamed: unnamed(world, facts, body, plan),
        aligned_at: aligned_at(world, steps),
    }
}

/// Whether more than one instruction in so many uses a slot.
fn uses_slots(world: &World, body: &Body, one_in: usize) -> bool {
    let is_access = |it: &&Step| it.slot.is_some() && it.writes & bit(world.abi.stack_pointer) == 0;
    one_in * body.steps[..body.reachable].iter().filter(is_access).count() > body.reachable
}

fn has_all_variables(world: &World, body: &Body) -> bool {
    !body.frame.spills.is_empty() && uses_slots(world, body, 4)
}

pub fn is_unoptimised(world: &World, facts: &Facts, body: &Body) -> bool {
    let is_stored_first = |slot: &program::Slot| {
        let Storage::Register(register) = slot.storage else { return false };
        let first = body.steps[..body.reachable].iter().find(|it| it.reads.any & bit(register) != 0);
        first.is_some_and(|it| matches!(it.slot, Some((_, ReferenceKind::Write))))
    };
    let parameters = facts.function(body.entry).map_or(&[][..], |it| &it.signature.parameters);
    let stores_parameters = !parameters.is_empty() && parameters.iter().take(2).all(is_stored_first);
    (has_all_variables(world, body) && parameters.first().is_none_or(is_stored_first))
        || (stores_parameters && uses_slots(world, body, 8))
}

/// PowerPC's callees keep some fields of the condition register: `mfcr` fetches them all, and a store saves them.
pub fn saves_of_conditions<'b>(world: &World, body: &'b Body) -> Vec<&'b Step> {
    let is_powerpc = world.memory.image.arch == Arch::PowerPc || world.memory.image.arch.is_powerpc64();
    let is_fetch =
        |it: &Step| world.memory.number(it.address, 4).is_some_and(|word| word & 0xfc00_07fe == 0x7c00_0026);
    let save = |index: usize| {
        let register = body.steps[index].writes;
        let next = body.steps[index + 1..]
            .iter()
            .find(|it| (it.reads.any | it.reads.maybe | it.writes) & register != 0)?;
        matches!(next.slot, Some((_, ReferenceKind::Write))).then_some(next)
    };
    (0..body.reachable).filter(|it| is_powerpc && is_fetch(&body.steps[*it])).filter_map(save).collect()
}

fn aligned_at(world: &World, steps: &[Step]) -> Option<i32> {
    let lost = steps.iter().position(|it| it.depth.is_none())?;
    let stack = bit(world.abi.stack_pointer);
    steps[..lost].last()?.depth.filter(|_| steps[lost].reads.any == stack && steps[lost].writes == stack)
}

/// Where it saves the link register and floating-point ones, which the walk does not follow.
fn other_saves(world: &World, steps: &[Step]) -> Vec<i32> {
    let abi = world.abi;
    let link = abi.link.and_then(|name| Registers::of(world.memory.image.arch).number(&name.to_lowercase()));
    let (mut intact, mut places) = (!abi.volatile & u64::MAX << FLOAT, Vec::new());
    for step in steps {
        let is_push = step.writes & bit(abi.stack_pointer) != 0 && abi.word == 4;
        let saved = (step.reads.any | step.reads.maybe) & (intact | link.filter(|_| is_push).map_or(0, bit));
        if let Some((place, ReferenceKind::Write)) = step.slot.filter(|_| saved != 0) {
            let first = if is_push {
                step.depth.unwrap_or(place)
            } else {
                place - 8 * (saved.count_ones().div_ceil(if abi.pairs_floats { 2 } else { 1 }) as i32 - 1)
            };
            places.extend([first, place]);
        }
        intact &= !(saved | step.writes);
    }
    places
}

fn unnamed(world: &World, facts: &Facts, body: &Body, plan: &Plan) -> Option<Unnamed> {
    let (abi, word) = (world.abi, i32::from(world.abi.word));
    let in_register =
        |storage: &Storage| matches!(storage, Storage::Register(it) if abi.integer_arguments.contains(it));
    let named = match &plan.callee(plan.entry)?.prototype {
        Prototype::Declared { parameters, variadic: true, .. } => abi
            .register_slots(parameters.iter().map(|it| &it.ty))
            .iter()
            .filter(|it| in_register(&it.storage))
            .count(),
        Prototype::Inferred { parameters, .. } if facts.function(plan.entry)?.signature.variadic => {
            parameters.iter().filter(|it| in_register(&it.storage)).count()
        }
        _ => return None,
    };
    let registers = abi.declared_arguments();
    let on_stack = body.frame.address_taken.unwrap_or(0).max(abi.first_stack_argument);
    let Some(top) = body.frame.last_saved(abi).filter(|_| named < registers.len()) else {
        return Some(Unnamed { on_stack, saved: Vec::new(), area: None });
    };
    let base = top + word - word * registers.len() as i32;
    let saved =
        Vec::from_iter(registers.iter().zip(0..).skip(named).map(|(it, index)| (*it, base + index * word)));
    let adjoins = top + word == abi.first_stack_argument;
    // The last floating-point register shows where those are saved, if any are.
    let last_float = abi.float_arguments.last().and_then(|register| {
        let save = body.steps.iter().find(|it| it.reads.any & bit(*register) != 0)?;
        save.slot.filter(|slot| slot.1 == ReferenceKind::Write).map(|slot| slot.0)
    });
    let area = match world.memory.image.arch {
        Arch::X86_64 | Arch::PowerPc if !adjoins => {
            Some((base..last_float.map_or(top + word, |it| it + 2 * word), base))
        }
        Arch::AArch64 => last_float.map(|it| (it - 7 * 16..it + 17, it + 16)),
        _ => None,
    };
    Some(Unnamed { on_stack: if adjoins { saved[0].1 } else { on_stack }, saved, area })
}
