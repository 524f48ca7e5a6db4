//! Finds the arguments and results of calls whose callees do not say what they take, and of system calls.

mod held;
mod registers;
mod results;
mod stack;
mod system;
mod x86;

use program::plan::{Call, Callee as Known, Plan, Rewrite};
use program::{Address, Arch, Parameter, Prototype, Slot, Storage, Warning};
use rustc_hash::FxHashMap;

use self::held::Held;
use super::repeats::{self, Repeat};
use crate::flow::{Body, Edges, Step, World};
use crate::isa::Abi;
use crate::isa::ir::{Register, Role, bit};

struct Finder<'f, 'a> {
    world: &'f mut World<'a>,
    body: &'f Body,
    edges: Edges,
    plan: &'f Plan,
    /// The calls that have been found to reach a function, or that are no calls at all.
    rewritten: FxHashMap<Address, Option<Address>>,
    /// The function's own parameters.
    own: Vec<Slot>,
    is_open: bool,
    /// The places on the stack whose addresses it hands on or computes with. Sorted.
    reached: Vec<i32>,
    repeats: &'f [Repeat],
    warnings: Vec<Warning>,
    paddings: Vec<Address>,
}

fn register_slots(world: &World, prototype: &Prototype) -> Vec<Slot> {
    match prototype {
        Prototype::Declared { parameters, .. } if parameters.iter().all(|it| it.storage.is_none()) => {
            world.abi.register_slots(parameters.iter().map(|it| &it.ty))
        }
        Prototype::Declared { parameters, .. } => {
            let slot = |it: &Parameter| {
                Some(Slot { storage: it.storage?, size: world.abi.register_size, float: false })
            };
            parameters.iter().filter_map(slot).collect()
        }
        Prototype::Inferred { parameters, .. } => parameters.clone(),
        Prototype::Unknown => Vec::new(),
    }
}

fn registers_of<'s>(abi: &Abi, slots: impl IntoIterator<Item = &'s Slot>) -> u64 {
    slots.into_iter().fold(0, |all, it| all | abi.covered(it))
}

fn is_open(prototype: &Prototype) -> bool {
    matches!(
        prototype,
        Prototype::Unknown
            | Prototype::Inferred { open: true, .. }
            | Prototype::Declared { variadic: true, .. }
    )
}

pub fn add(world: &mut World, body: &Body, repeats: &[Repeat], plan: &mut Plan) {
    let own = plan.callee(plan.entry).map_or(&Prototype::Unknown, |it| &it.prototype);
    let rewritten = plan.rewrites.iter().filter_map(|(site, rewrite)| match rewrite {
        Rewrite::Call(callee) => Some((*site, Some(*callee))),
        Rewrite::FindsThreadLocal(..) | Rewrite::Divides { .. } => Some((*site, None)),
        _ => None,
    });
    let (rewritten, is_open) =
        (rewritten.collect(), matches!(own, Prototype::Inferred { open: true, .. } | Prototype::Unknown));
    let mut finder = Finder {
        own: register_slots(world, own),
        reached: stack::reached_places(world.abi, body),
        edges: body.edges(),
        repeats,
        world,
        body,
        plan,
        rewritten,
        is_open,
        warnings: Vec::new(),
        paddings: Vec::new(),
    };
    finder.forget_room_for_arguments();
    let mut calls = finder.calls();
    calls.extend(
        repeats
            .iter()
            .filter(|it| it.is_call)
            .map(|it| repeats::call(finder.world.abi, body.steps[it.step].address, it.repeated)),
    );
    calls.sort_by_key(|call| call.site);
    let Finder { warnings, paddings, .. } = finder;
    plan.warnings.extend(warnings);
    plan.rewrites.extend(paddings.into_iter().map(|push| (push, Rewrite::MakesRoom)));
    plan.calls = calls;
}

impl<'f> Finder<'f, '_> {
    /// `None` unless it is a call. Inside, `None` if nothing is known of the callee.
    fn callee(&self, step: &Step) -> Option<Option<&'f Known>> {
        let seen = step.callee()?.address().filter(|_| step.direct);
        let address = match self.rewritten.get(&step.address) {
            Some(found) => Some((*found)?),
            None => seen,
        };
        Some(address.and_then(|it| self.plan.callee(it)))
    }

    fn calls(&mut self) -> Vec<Call> {
        let steps = &self.body.steps[..self.body.reachable];
        let needs_arguments = |step: &Step| {
            let is_guessed =
                self.callee(step).is_some_and(|known| known.is_none_or(|it| is_open(&it.prototype)));
            step.role == Role::SystemCall || (is_guessed && self.world.abi.shows_arguments)
        };
        let sites = Vec::from_iter((0..steps.len()).filter(|index| needs_arguments(&steps[*index])));
        let abi = self.world.abi;
        let pushes = abi.link.is_none() && steps.iter().any(|it| it.reads.maybe & abi.volatile != 0);
        let held = if sites.is_empty() && !pushes { Vec::new() } else { self.held() };
        if pushes {
            self.paddings = self.paddings(&held);
        }
        let call = |index: usize| match steps[index].role {
            Role::SystemCall if self.world.memory.image.arch == Arch::X86_16 => {
                self.interrupt(index, held[index]?)
            }
            Role::SystemCall => self.system_call(index, held[index]?),
            _ => self
                .open_call(index, held[index]?.after(&steps[index]))
                .map(|call| self.with_result(index, call)),
        };
        sites.into_iter().filter_map(call).collect()
    }

    fn slot(&self, held: Held, register: Register) -> Slot {
        let own = self
            .own
            .iter()
            .find(|it| it.storage == Storage::Register(register) && held.intact & bit(register) != 0);
        let float = register >= crate::isa::ir::FLOAT;
        let size = if float {
            8
        } else if self.world.abi.uppers(bit(register)) & !held.defined != 0 {
            1
        } else {
            self.world.abi.register_size.min(if held.narrow & bit(register) != 0 { 4 } else { 8 })
        };
        own.copied().unwrap_or(Slot { storage: Storage::Register(register), size, float })
    }

    fn doubt(&mut self, call: &Step) {
        let message = "this call's arguments are guessed: it may pass on more of the function's own";
        self.warnings.push(Warning::at(call.address, message));
    }
}
