//! Rewrites the instructions that move the stack pointer in ways that the decompiler cannot follow: loops of probes, and
//! `alloca`.

use program::plan::Rewrite;
use program::{Address, ReferenceKind};
use rustc_hash::FxHashSet;

use crate::flow::{Kind, Observer, State, Step, Temporaries, Tracer, Value};
use crate::isa::ir::{FLOAT, Lifted, OpKind, Register, Role, bit, registers};

const MAX_LOOP_STEPS: usize = 6;
/// How many instructions before a write of the stack pointer may have computed its value.
const REACH: usize = 8;
const PAGE: i32 = 0x1000;

pub fn rewrites(tracer: &mut Tracer) -> Vec<(Address, Rewrite)> {
    let (body, pointer) = (tracer.body, tracer.world.abi.stack_pointer);
    let mut finder = Finder { tracer, pointer, rewrites: Vec::new(), lifted: Lifted::default() };
    let mut probed_to = None;
    for (index, step) in body.steps[..body.reachable].iter().enumerate() {
        if let Kind::Jump(target) = step.kind {
            probed_to = finder.probes(index, target).or(probed_to);
        }
    }
    for (index, step) in body.steps[..body.reachable].iter().enumerate() {
        if step.depth.is_none() && step.writes & bit(pointer) != 0 {
            finder.allocation(index, probed_to);
        }
    }
    finder.rewrites
}

struct Finder<'f, 't, 'a> {
    tracer: &'f mut Tracer<'t, 'a>,
    pointer: Register,
    rewrites: Vec<(Address, Rewrite)>,
    lifted: Lifted,
}

/// Where an instruction uses the stack, from the stack pointer before it.
#[derive(Default)]
struct Used(Option<(i64, ReferenceKind)>);

impl Observer for Used {
    fn stack(&mut self, offset: i64, kind: ReferenceKind, _size: u8, _stored: Value) {
        self.0 = Some((offset, kind));
    }
}

impl<'t> Finder<'_, 't, '_> {
    fn lift(&mut self, step: &Step) -> &Lifted {
        self.tracer.world.decoder.lift(step.address, &mut self.lifted);
        &self.lifted
    }

    fn has(&mut self, step: &Step, kinds: &[OpKind]) -> bool {
        self.lift(step).ops.iter().any(|op| kinds.contains(&op.kind))
    }

    /// The one general register that it reads, other than the stack pointer.
    fn other_input(&self, step: &Step) -> Option<Register> {
        let others = step.reads.any & !bit(self.pointer) & (bit(FLOAT) - 1);
        registers(others).next().filter(|_| others.is_power_of_two())
    }

    fn before(&self, index: usize) -> Vec<&'t Step> {
        let steps = &self.tracer.body.steps;
        self.tracer.extend(vec![index]).into_iter().skip(1).take(REACH).map(|it| &steps[it]).collect()
    }

    /// A loop that lowers the stack pointer a page at a time, until it equals a register. Returns the register if its value
    /// is not a fixed distance away, since an `alloca` then takes the rest.
    fn probes(&mut self, jump: usize, target: Address) -> Option<(Address, Register)> {
        let (body, stack) = (self.tracer.body, bit(self.pointer));
        let head =
            body.step_at(target).filter(|head| (1..MAX_LOOP_STEPS).contains(&jump.wrapping_sub(*head)))?;
        let steps = &body.steps[head..=jump];
        let lowers = steps.iter().find(|it| it.writes & stack != 0 && it.kind == Kind::Plain)?;
        self.lift(lowers);
        self.tracer.world.depth_after(&self.lifted, 0).filter(|depth| *depth <= -PAGE)?;
        let is_test = |it: &&Step| it.reads.any & stack != 0 && it.writes == 0 && !it.stores;
        let limit = steps.iter().filter(is_test).find_map(|it| self.other_input(it))?;
        let sets_limit =
            body.steps[..head].iter().rev().take(2 * REACH).filter(|it| it.writes & bit(limit) != 0);
        let mut inputs = sets_limit.map(|it| it.reads.any & !stack).skip_while(|reads| *reads == bit(limit));
        let is_fixed = inputs.next() == Some(0);
        for step in steps {
            let rewrite = match step.kind {
                Kind::Jump(to) if step.conditional && to == target => Rewrite::Never,
                Kind::Jump(_) if step.conditional => Rewrite::Always,
                _ if step.address == lowers.address && is_fixed => Rewrite::Copy(self.pointer, limit),
                _ if step.address == lowers.address || (step.stores && step.role != Role::Probes) => {
                    Rewrite::Skip
                }
                _ => continue,
            };
            self.rewrites.push((step.address, rewrite));
        }
        (!is_fixed).then_some((target, limit))
    }

    fn allocation(&mut self, index: usize, probed_to: Option<(Address, Register)>) -> Option<()> {
        let (step, stack) = (&self.tracer.body.steps[index], bit(self.pointer));
        let source = self.other_input(step).filter(|_| step.callee().is_none())?;
        if self.has(step, &[OpKind::Load, OpKind::Store]) {
            return None;
        }
        let copy = if step.reads.any & stack != 0 {
            self.has(step, &[OpKind::Sub]).then_some(None)?
        } else {
            // The new value was made from the old in another register.
            let before = self.before(index);
            let mut subtracts = |it: &Step| it.reads.any.count_ones() > 1 && self.has(it, &[OpKind::Sub]);
            let takes_old = |it: &&Step| it.reads.any & stack != 0 && it.writes & !stack != 0 && !it.stores;
            let writes_source = |it: &&Step| it.writes & bit(source) != 0;
            let is_lowered = match before.iter().position(takes_old) {
                Some(taken) => {
                    before[..=taken].iter().any(|it| subtracts(it))
                        && before[..=taken].iter().any(writes_source)
                }
                // The old value has waited in the frame.
                None => before.iter().find(|it| writes_source(it)).is_some_and(|it| subtracts(it)),
            };
            is_lowered.then_some(Some(source))?
        };
        let is_after_loop = |(head, _): &(Address, Register)| step.address - *head < 16 * REACH as u64;
        self.rewrites.push((
            step.address,
            Rewrite::Allocates { copy, probed_to: probed_to.filter(is_after_loop).map(|it| it.1) },
        ));
        self.find_uses(index);
        Some(())
    }

    /// The instructions that reach the new memory through the stack pointer. Below it is the room for arguments.
    fn find_uses(&mut self, allocation: usize) {
        let (body, stack) = (self.tracer.body, bit(self.pointer));
        let (mut pending, mut seen) =
            (std::collections::VecDeque::from([allocation]), FxHashSet::from_iter([allocation]));
        let mut uses = Vec::new();
        while let Some(index) = pending.pop_front() {
            let step = &body.steps[index];
            if step.reads.any & stack != 0
                && step.writes & stack == 0
                && step.kind == Kind::Plain
                && step.role != Role::Probes
            {
                let mut used = Used::default();
                self.lift(step);
                State::at_depth(self.tracer.world, 0).run(
                    self.tracer.world,
                    &self.lifted,
                    &mut Temporaries::default(),
                    &mut used,
                );
                uses.push((step.address, used.0));
            }
            pending.extend(
                body.successors(index).filter(|next| body.steps[*next].depth.is_none() && seen.insert(*next)),
            );
        }
        let start = uses
            .iter()
            .find_map(|(_, used)| used.filter(|it| it.1 == ReferenceKind::Address))
            .map(|it| it.0 & if self.tracer.world.memory.image.arch.is_arm() { !7 } else { !15 });
        let is_inside = |used: &Option<(i64, ReferenceKind)>| {
            used.is_none_or(|(offset, kind)| {
                kind == ReferenceKind::Address || start.is_some_and(|it| offset >= it)
            })
        };
        // Where arguments are pushed, what the stack pointer is at just before a call is those, and not the new memory.
        let is_argument = |address: Address| {
            let run = body.steps[..body.step_at(address).unwrap_or(0)].iter().rev().take(REACH);
            let mut run = run.take_while(|it| it.kind == Kind::Plain).filter(|it| it.writes & stack != 0);
            run.next().is_some_and(|it| it.reads.any & !stack == 0 || it.stores)
        };
        let is_x86 = self.tracer.world.abi.link.is_none();
        uses.retain(|(address, used)| {
            !(is_x86 && used.is_some_and(|it| it.1 == ReferenceKind::Write) && is_argument(*address))
        });
        for (address, _) in uses.into_iter().filter(|(_, used)| is_inside(used)) {
            if self.rewrites.iter().all(|(known, _)| *known != address) {
                self.rewrites.push((address, Rewrite::FindsAllocation(start.unwrap_or(0) as u16)));
            }
        }
    }
}
