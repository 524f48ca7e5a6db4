//! Solves liveness over all functions, and reads their signatures off it.

use std::collections::VecDeque;

use program::{Address, Prototype, Returns, Signature, Slot, Storage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::summary::{Exit, Summary};
use crate::flow::{Callee, Fate, Frame, World};
use crate::isa::Abi;
use crate::isa::ir::{Reads, Register, bit};
use crate::prototypes;

const MAX_STACK_PARAMETERS: i32 = 32;

/// What a call does to the registers.
#[derive(Clone, Copy, Default)]
struct Effect {
    reads: Reads,
    clobbers: u64,
    /// The size of the integer that it leaves as a result, going by its own code.
    yields: Yield,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Yield {
    #[default]
    Unknown,
    Nothing,
    Integer(u8),
}

struct Node<'s> {
    summary: &'s Summary,
    effect: Effect,
    /// What its callers read of its results.
    wanted: Reads,
    callers: Vec<usize>,
    /// The argument registers that may hold named parameters: all, unless it is variadic.
    named: u64,
}

struct Solver<'s> {
    abi: &'static Abi,
    nodes: Vec<Node<'s>>,
    index: FxHashMap<Address, usize>,
    imports: FxHashMap<Address, Effect>,
}

/// `escaping` are the functions that may be called from where we cannot see.
pub fn solve(
    world: &World,
    functions: &[(Address, &Summary)],
    escaping: &FxHashSet<Address>,
) -> Vec<Signature> {
    let abi = world.abi;
    let nodes = functions.iter().map(|(_, summary)| {
        let named = named_registers(abi, summary);
        Node { summary, effect: Effect::default(), wanted: Reads::default(), callers: Vec::new(), named }
    });
    let imports = world.memory.image.imports.iter().filter(|import| world.import_in(import.slot).is_some());
    let mut solver = Solver {
        abi,
        nodes: nodes.collect(),
        index: functions.iter().enumerate().map(|(index, (entry, _))| (*entry, index)).collect(),
        imports: imports
            .map(|it| (it.slot, declared(abi, &prototypes::of_import(world.memory.image, &it.name))))
            .collect(),
    };
    for (caller, (_, summary)) in functions.iter().enumerate() {
        for callee in summary.local_callees().filter_map(|entry| solver.index.get(&entry)) {
            let callers = &mut solver.nodes[*callee].callers;
            callers.extend((callers.last() != Some(&caller)).then_some(caller));
        }
    }
    let order = solver.callees_first();
    solver.fixpoint(&order, Solver::update_clobbers);
    for &function in &order {
        solver.nodes[function].effect.yields = solver.judge_yield(function);
        let node = &mut solver.nodes[function];
        if let Yield::Integer(size) = node.effect.yields
            && (node.callers.is_empty() || escaping.contains(&functions[function].0))
        {
            node.wanted = Reads::of(abi.result, size);
        }
    }
    solver.fixpoint(&order, Solver::update_liveness);
    let returns = |entry| world.entries.get(entry) != Some(&Fate::Never);
    solver
        .nodes
        .iter()
        .zip(functions)
        .map(|(node, (entry, _))| signature(abi, node, returns(entry)))
        .collect()
}

fn declared(abi: &Abi, prototype: &Prototype) -> Effect {
    let mut effect = Effect {
        reads: Reads::maybe(abi.argument_registers()),
        clobbers: abi.volatile,
        yields: Yield::Unknown,
    };
    if let Prototype::Declared { result, parameters, variadic, .. } = prototype {
        effect.reads.maybe = if *variadic { effect.reads.maybe } else { 0 };
        for slot in abi.register_slots(parameters.iter().map(|parameter| &parameter.ty)) {
            if let Storage::Register(register) = slot.storage {
                effect.reads |= Reads::of(register, slot.size);
            }
        }
        effect.yields = abi
            .result_slot(result)
            .filter(|slot| !slot.float)
            .map_or(Yield::Nothing, |it| Yield::Integer(it.size));
    }
    effect
}

/// A variadic function stores the registers of its unnamed arguments side by side, and takes the
/// address of where the rest are.
fn named_registers(abi: &Abi, summary: &Summary) -> u64 {
    let Frame { address_taken: Some(taken), spills, .. } = &summary.frame else { return u64::MAX };
    let word = i32::from(abi.word);
    let place_of =
        |register: &Register| spills.iter().find(|spill| spill.0 == *register).map(|spill| spill.1);
    let Some(top) = abi.integer_arguments.last().and_then(place_of) else { return u64::MAX };
    let is_unnamed = |(back, register): &(usize, &Register)| {
        let place = top - *back as i32 * word;
        spills.contains(&(**register, place)) && (place < 0 || place >= *taken)
    };
    let unnamed = abi.integer_arguments.iter().rev().enumerate().take_while(is_unnamed).count();
    if unnamed == 0 {
        return u64::MAX;
    }
    let named = &abi.integer_arguments[..(abi.integer_arguments.len() - unnamed).max(1)];
    named.iter().fold(0, |set, register| set | bit(*register))
}

impl Solver<'_> {
    fn local(&self, callee: Callee) -> Option<usize> {
        if let Callee::Code(entry) = callee { self.index.get(&entry).copied() } else { None }
    }

    fn effect(&self, callee: Callee) -> Effect {
        let known = self.local(callee).map(|index| self.nodes[index].effect);
        let known = known.or_else(|| self.imports.get(&callee.address()?).copied());
        known.unwrap_or_else(|| declared(self.abi, &Prototype::Unknown))
    }

    fn callees_first(&self) -> Vec<usize> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut stack: Vec<_> = (0..self.nodes.len()).rev().map(|function| (function, false)).collect();
        while let Some((function, is_expanded)) = stack.pop() {
            if is_expanded {
                order.push(function);
            } else if !std::mem::replace(&mut seen[function], true) {
                stack.push((function, true));
                let callees = self.nodes[function].summary.callees().filter_map(|callee| self.local(callee));
                stack.extend(callees.filter(|callee| !seen[*callee]).map(|callee| (callee, false)));
            }
        }
        order
    }

    /// Runs `update` on every function, and again on those that it reports as affected.
    fn fixpoint(&mut self, order: &[usize], update: fn(&mut Self, usize) -> Vec<usize>) {
        let mut queue: VecDeque<_> = order.iter().copied().collect();
        let mut queued = vec![true; self.nodes.len()];
        while let Some(function) = queue.pop_front() {
            queued[function] = false;
            queue.extend(
                update(self, function).into_iter().filter(|it| !std::mem::replace(&mut queued[*it], true)),
            );
        }
    }

    fn update_clobbers(&mut self, function: usize) -> Vec<usize> {
        let summary = self.nodes[function].summary;
        let own = summary.blocks.iter().fold(0, |all, block| all | block.writes);
        let clobbers =
            summary.callees().fold(own, |all, callee| all | self.effect(callee).clobbers) & self.abi.volatile;
        let node = &mut self.nodes[function];
        if std::mem::replace(&mut node.effect.clobbers, clobbers) == clobbers {
            Vec::new()
        } else {
            node.callers.clone()
        }
    }

    /// Looks at every last write of the result register before a return. It is a result if one of
    /// them serves no other purpose, or if all are the results of calls.
    fn judge_yield(&self, function: usize) -> Yield {
        #[derive(Clone, Copy, Default, PartialEq)]
        struct Holds {
            nothing: bool,
            unread: bool,
            other: bool,
            size: u8,
        }
        let merge = |a: Holds, b: Holds| Holds {
            nothing: a.nothing || b.nothing,
            unread: a.unread || b.unread,
            other: a.other || b.other,
            size: a.size.max(b.size),
        };
        let after_call = |callee, before| match self.effect(callee) {
            effect if effect.clobbers & bit(self.abi.result) == 0 => before,
            Effect { yields: Yield::Integer(size), .. } => Holds { size, ..Holds::default() },
            Effect { yields: Yield::Nothing, .. } => Holds { nothing: true, ..Holds::default() },
            _ => Holds { other: true, size: self.abi.word, ..Holds::default() },
        };
        let summary = self.nodes[function].summary;
        let mut before: Vec<Option<Holds>> = vec![None; summary.blocks.len()];
        let mut queue = Vec::from_iter(before.first_mut().map(|entry| {
            *entry = Some(Holds { nothing: true, ..Holds::default() });
            0
        }));
        let mut returned = Holds::default();
        while let Some(index) = queue.pop() {
            let (block, mut holds) = (&summary.blocks[index], before[index].unwrap_or_default());
            if block.result.size > 0 {
                holds = Holds { nothing: false, unread: true, other: true, size: block.result.size };
            }
            holds.unread &= !block.result.read;
            match block.exit {
                Exit::Call(callee) => holds = after_call(callee, holds),
                Exit::TailCall(callee) => returned = merge(returned, after_call(callee, holds)),
                Exit::Return => returned = merge(returned, holds),
                Exit::Onward => {}
            }
            for next in summary.successors(index) {
                let merged = Some(merge(before[next].unwrap_or_default(), holds));
                queue.extend((std::mem::replace(&mut before[next], merged) != merged).then_some(next));
            }
        }
        match returned {
            Holds { nothing: true, .. } => Yield::Nothing,
            Holds { size: size @ 1.., unread, other, .. } if unread || !other => Yield::Integer(size),
            _ => Yield::Unknown,
        }
    }

    fn update_liveness(&mut self, function: usize) -> Vec<usize> {
        let Node { summary, wanted, named, .. } = self.nodes[function];
        let certain = |reads: Reads| Reads { maybe: 0, ..reads };
        let across = |after: Reads, effect: Effect| certain(after).only(!effect.clobbers) | effect.reads;
        let effects: Vec<_> = summary
            .blocks
            .iter()
            .map(|block| match block.exit {
                Exit::Call(callee) | Exit::TailCall(callee) => self.effect(callee),
                _ => Effect::default(),
            })
            .collect();

        let mut live = vec![Reads::default(); summary.blocks.len()];
        let after = |live: &[Reads], index| {
            summary.successors(index).fold(Reads::default(), |all, next| all | live[next])
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (index, block) in summary.blocks.iter().enumerate().rev() {
                let after = after(&live, index);
                let at_end = match block.exit {
                    Exit::Onward => after,
                    Exit::Return => after | wanted,
                    Exit::Call(_) => across(after, effects[index]),
                    Exit::TailCall(_) => after | across(wanted, effects[index]),
                };
                let at_start = block.reads | at_end.only(!block.writes);
                changed |= std::mem::replace(&mut live[index], at_start) != at_start;
            }
        }

        let mut affected = Vec::new();
        for (index, block) in summary.blocks.iter().enumerate() {
            let (callee, used) = match block.exit {
                Exit::Call(callee) => (callee, certain(after(&live, index))),
                Exit::TailCall(callee) => (callee, wanted),
                _ => continue,
            };
            let Some(callee) = self.local(callee) else { continue };
            let node = &mut self.nodes[callee];
            let more = node.wanted | used.only(self.abi.result_registers() & node.effect.clobbers);
            affected.extend((std::mem::replace(&mut node.wanted, more) != more).then_some(callee));
        }
        let arguments = self.abi.argument_registers();
        let at_entry = live.first().copied().unwrap_or_default();
        let reads = at_entry.only(arguments & named) | Reads::maybe(arguments & !named);
        let node = &mut self.nodes[function];
        if std::mem::replace(&mut node.effect.reads, reads) != reads {
            affected.extend(&node.callers);
        }
        affected
    }
}

fn signature(abi: &Abi, node: &Node, returns: bool) -> Signature {
    let (reads, frame) = (node.effect.reads, &node.summary.frame);
    let slot = |reads: Reads, register: Register, float: bool| {
        // Narrow arguments are passed as whole words, and a float of unknown size is most often a double.
        let size = match (reads.size(register), float) {
            (Some(4), _) => 4,
            (Some(1), false) => 1,
            (_, true) => 8,
            _ => abi.word,
        };
        Slot { storage: Storage::Register(register), size, float }
    };
    let used = |registers: &[Register]| {
        registers.iter().rposition(|it| reads.any & bit(*it) != 0).map_or(0, |last| last + 1)
    };
    let on_stack =
        frame.reads.iter().filter(|(place, _)| *place >= abi.first_stack_argument && node.named == u64::MAX);
    let stack_count = on_stack
        .map(|(place, _)| (place - abi.first_stack_argument) / i32::from(abi.word) + 1)
        .max()
        .unwrap_or(0);
    let (mut integers, floats) = (used(abi.integer_arguments), used(abi.float_arguments));

    let mut parameters = Vec::new();
    if abi.positional {
        integers = if stack_count > 0 { abi.integer_arguments.len() } else { integers.max(floats) };
        let pairs = abi.integer_arguments.iter().zip(abi.float_arguments).take(integers);
        parameters.extend(pairs.map(|(&integer, &float)| {
            let is_float = reads.any & bit(float) != 0 && reads.any & bit(integer) == 0;
            slot(reads, if is_float { float } else { integer }, is_float)
        }));
    } else {
        parameters
            .extend(abi.integer_arguments[..integers].iter().map(|register| slot(reads, *register, false)));
        parameters.extend(abi.float_arguments[..floats].iter().map(|register| slot(reads, *register, true)));
    }
    for number in 0..stack_count.min(MAX_STACK_PARAMETERS) {
        let place = abi.first_stack_argument + number * i32::from(abi.word);
        let size =
            frame.reads.iter().filter(|read| read.0 == place).map(|read| read.1.clamp(4, abi.word)).max();
        parameters.push(Slot {
            storage: Storage::Stack(place),
            size: size.unwrap_or(abi.word),
            float: false,
        });
    }

    let listed = parameters.iter().fold(0, |set, slot| match slot.storage {
        Storage::Register(register) => set | bit(register),
        Storage::Stack(_) => set,
    });
    // Arguments fill registers in order, so only the next one of each kind matters.
    let next =
        |registers: &[Register]| registers.iter().find(|it| listed & bit(**it) == 0).map_or(0, |it| bit(*it));
    let may_take_more = reads.maybe & next(abi.integer_arguments) != 0;
    let open =
        may_take_more || frame.address_taken >= Some(abi.first_stack_argument) || node.named != u64::MAX;

    let is_wanted = |register| returns && node.wanted.any & bit(register) != 0;
    let result = match (is_wanted(abi.result), is_wanted(abi.float_result)) {
        (true, false) if is_wanted(abi.second_result) && !abi.positional => Returns::Pair,
        (true, false) => Returns::In(slot(node.wanted, abi.result, false)),
        (false, true) => Returns::In(slot(node.wanted, abi.float_result, true)),
        _ => Returns::Unknown,
    };
    Signature { parameters, open, result, preserves: abi.volatile & !node.effect.clobbers }
}
