//! Solves liveness over all functions, and reads their signatures off it.

use program::{Address, Prototype, Returns, Signature, Slot, Storage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::summary::{Block, Exit, Summary};
use crate::flow::{Callee, Fate, Frame, World};
use crate::isa::Abi;
use crate::isa::ir::{Reads, Register, bit, registers};

const MAX_STACK_PARAMETERS: i32 = 32;

/// What a call does to the registers.
#[derive(Clone, Copy, Default)]
struct Effect {
    reads: Reads,
    clobbers: u64,
    /// The result registers that it can leave with nothing meaningful in them.
    spoils: u64,
    /// The size of the integer that it leaves as a result, going by its own code.
    yields: Yield,
    /// On some path its result is a library's 32-bit one, so the register's upper half is rubbish.
    narrow: bool,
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
    /// The argument registers that its callers leave undefined, so that it cannot depend on them.
    refuted: u64,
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
        Node {
            summary,
            effect: Effect::default(),
            wanted: Reads::default(),
            callers: Vec::new(),
            named,
            refuted: 0,
        }
    });
    let imports = world.memory.image.imports.iter().filter(|import| world.import_in(import.slot).is_some());
    let mut solver = Solver {
        abi,
        nodes: nodes.collect(),
        index: functions.iter().enumerate().map(|(index, (entry, _))| (*entry, index)).collect(),
        imports: imports.map(|it| (it.slot, declared(abi, &world.import_prototype(it)))).collect(),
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
        solver.nodes[function].effect.spoils = solver.judge_spoils(function);
        let judged = solver.judge_yield(function);
        let node = &mut solver.nodes[function];
        (node.effect.yields, node.effect.narrow) = judged;
        if let Yield::Integer(size) = node.effect.yields
            && (node.callers.is_empty() || escaping.contains(&functions[function].0))
        {
            node.wanted = Reads::of(abi.result, size);
        }
    }
    solver.refute_arguments();
    solver.fixpoint(&order, Solver::update_liveness);
    let returns = |entry| world.entries.get(entry) != Some(&Fate::Never);
    solver
        .nodes
        .iter()
        .zip(functions)
        .map(|(node, (entry, _))| signature(abi, node, returns(entry)))
        .collect()
}

fn reads_of(slots: impl IntoIterator<Item = Slot>) -> Reads {
    slots.into_iter().fold(Reads::default(), |all, slot| match slot.storage {
        Storage::Register(register) => all | Reads::of(register, slot.size),
        Storage::Stack(_) => all,
    })
}

fn declared(abi: &Abi, prototype: &Prototype) -> Effect {
    let mut effect = Effect {
        reads: Reads::maybe(abi.argument_registers()),
        clobbers: abi.volatile,
        spoils: 0,
        narrow: false,
        yields: Yield::Unknown,
    };
    if let Prototype::Inferred { parameters, open, .. } = prototype {
        effect.reads.maybe = if *open { effect.reads.maybe } else { 0 };
        effect.reads |= reads_of(parameters.iter().copied());
    }
    if let Prototype::Declared { result, parameters, variadic, .. } = prototype {
        effect.reads.maybe = if *variadic { effect.reads.maybe } else { 0 };
        effect.reads |= reads_of(abi.register_slots(parameters.iter().map(|parameter| &parameter.ty)));
        let returned = abi
            .result_slot(result)
            .map_or(0, |slot| bit(if slot.float { abi.float_result } else { abi.result }));
        let is_pair = abi.result_slot(result).is_some_and(|slot| slot.size > abi.word);
        let returned = returned | if is_pair { bit(abi.result) | bit(abi.second_result) } else { 0 };
        effect.spoils = abi.result_registers() & !returned;
        effect.narrow = abi.result_slot(result).is_some_and(|slot| !slot.float && slot.size <= 4);
        effect.yields = abi
            .result_slot(result)
            .filter(|slot| !slot.float)
            .map_or(Yield::Nothing, |it| Yield::Integer(it.size.min(abi.word)));
    }
    effect
}

/// A variadic function stores the registers of its unnamed arguments side by side, and takes the
/// address of where the rest are.
fn named_registers(abi: &Abi, summary: &Summary) -> u64 {
    let Frame { address_taken, spills, .. } = &summary.frame;
    let word = i32::from(abi.word);
    let place_of =
        |register: &Register| spills.iter().find(|spill| spill.0 == *register).map(|spill| spill.1);
    let Some(top) = abi.declared_arguments().last().and_then(place_of).filter(|_| !abi.has_many_results)
    else {
        return u64::MAX;
    };
    // Some conventions store them just below the arguments on the stack, which makes one array of all.
    let adjoins = abi.return_address_size == 0 && top + word == abi.first_stack_argument;
    let Some(taken) = address_taken.or(adjoins.then_some(0)) else { return u64::MAX };
    let is_unnamed = |(back, register): &(usize, &Register)| {
        let place = top - *back as i32 * word;
        spills.contains(&(**register, place)) && (place < 0 || place >= taken)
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
        let mut stale = vec![true; self.nodes.len()];
        while stale.contains(&true) {
            // Arguments travel up the call graph and results down, so it is swept both ways.
            for &function in order.iter().chain(order.iter().rev()) {
                if std::mem::take(&mut stale[function]) {
                    update(self, function).into_iter().for_each(|affected| stale[affected] = true);
                }
            }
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

    /// Carries a value forward through a function's blocks until it settles, and merges what reaches
    /// the returns. `across` gives the value after a block's instructions, `called` after a callee's.
    /// Also returns the value before each block.
    fn forward<T: Copy + Default + PartialEq>(
        &self,
        function: usize,
        (at_entry, merge): (T, fn(T, T) -> T),
        across: impl Fn(&Block, T) -> T,
        called: impl Fn(Effect, T) -> T,
    ) -> (T, Vec<Option<T>>) {
        let summary = self.nodes[function].summary;
        let mut before: Vec<Option<T>> = vec![None; summary.blocks.len()];
        before.iter_mut().take(1).for_each(|entry| *entry = Some(at_entry));
        let (mut returned, mut stale) = (T::default(), Vec::from_iter(before.iter().map(Option::is_some)));
        while stale.contains(&true) {
            for index in summary.postorder().rev() {
                let (block, true) = (&summary.blocks[index], std::mem::take(&mut stale[index])) else {
                    continue;
                };
                let mut value = across(block, before[index].unwrap_or_default());
                match block.exit {
                    Exit::Call(callee) => value = called(self.effect(callee), value),
                    Exit::TailCall(callee) => returned = merge(returned, called(self.effect(callee), value)),
                    Exit::Return => returned = merge(returned, value),
                    Exit::Onward => {}
                }
                for next in summary.successors(index) {
                    let merged = Some(merge(before[next].unwrap_or_default(), value));
                    stale[next] |= std::mem::replace(&mut before[next], merged) != merged;
                }
            }
        }
        (returned, before)
    }

    /// A register can also seem live at an entry, where a variable is set on just the paths that use
    /// it. Every caller would inherit that argument, so the callers vote: one that sets the register
    /// for, one that leaves an earlier call's rubbish in it against.
    fn refute_arguments(&mut self) {
        let (arguments, results) = (self.abi.argument_registers(), self.abi.result_registers());
        // For each call to a function: the registers that may be defined, and may have been set.
        let mut calls = vec![Vec::new(); self.nodes.len()];
        for (caller, node) in
            self.nodes.iter().enumerate().filter(|(_, node)| node.summary.local_callees().next().is_some())
        {
            let across =
                |block: &Block, (defined, set): (u64, u64)| (defined | block.writes, set | block.writes);
            let called = |effect: Effect, (defined, set): (u64, u64)| {
                (
                    defined & !effect.clobbers | effect.clobbers & results & !effect.spoils,
                    set & !effect.clobbers,
                )
            };
            let (_, before) =
                self.forward(caller, ((arguments, 0), |a, b| (a.0 | b.0, a.1 | b.1)), across, called);
            for (block, before) in node.summary.blocks.iter().zip(before) {
                if let (Exit::Call(callee) | Exit::TailCall(callee), Some(before)) = (block.exit, before)
                    && let Some(callee) = self.local(callee)
                {
                    calls[callee].push(across(block, before));
                }
            }
        }
        for (node, calls) in self.nodes.iter_mut().zip(calls).filter(|(node, _)| node.named == u64::MAX) {
            let doubted = arguments & calls.iter().fold(0, |all, (defined, _)| all | !defined);
            let is_outvoted = |register: &u64| {
                let against = calls.iter().filter(|(defined, _)| defined & register == 0).count();
                against > calls.iter().filter(|(_, set)| set & register != 0).count()
            };
            node.refuted = registers(doubted).map(bit).filter(is_outvoted).sum();
        }
    }

    /// A register can seem live after a call on a path that never runs. Believing that would give the
    /// callee a result, its callees the same, and so on through the program. So a register counts as
    /// a result only if every way to a return fills it.
    fn judge_spoils(&self, function: usize) -> u64 {
        let abi = self.abi;
        if abi.has_many_results {
            return 0;
        }
        let looked_at =
            self.nodes[function].summary.blocks.iter().fold(0, |all, block| all | block.reads.any);
        let at_entry =
            abi.result_registers() & !(looked_at & abi.argument_registers() & !bit(abi.second_result));
        let called = |effect: Effect, spoilt| spoilt & !effect.clobbers | effect.spoils & effect.clobbers;
        let (spoilt, _) =
            self.forward(function, (at_entry, |a, b| a | b), |block, spoilt| spoilt & !block.writes, called);
        // Where results have a register to themselves, nothing else can make it seem live.
        spoilt & (abi.argument_registers() | bit(abi.second_result))
    }

    /// Looks at every last write of the result register before a return. It is a result if one of
    /// them serves no other purpose, or if all are the results of calls.
    fn judge_yield(&self, function: usize) -> (Yield, bool) {
        #[derive(Clone, Copy, Default, PartialEq)]
        struct Holds {
            nothing: bool,
            unread: bool,
            other: bool,
            narrow: bool,
            size: u8,
        }
        let merge = |a: Holds, b: Holds| Holds {
            nothing: a.nothing || b.nothing,
            unread: a.unread || b.unread,
            other: a.other || b.other,
            narrow: a.narrow || b.narrow,
            size: a.size.max(b.size),
        };
        let across = |block: &Block, holds: Holds| match block.result.size {
            0 => Holds { unread: holds.unread && !block.result.read, ..holds },
            size => Holds { nothing: false, unread: !block.result.read, other: true, narrow: false, size },
        };
        let called = |effect: Effect, before| match effect.yields {
            _ if effect.clobbers & bit(self.abi.result) == 0 => before,
            Yield::Integer(size) => Holds { size, narrow: effect.narrow, ..Holds::default() },
            Yield::Nothing => Holds { nothing: true, ..Holds::default() },
            Yield::Unknown => Holds { other: true, size: self.abi.word, ..Holds::default() },
        };
        let (returned, _) =
            self.forward(function, (Holds { nothing: true, ..Holds::default() }, merge), across, called);
        let yields = match returned {
            Holds { nothing: true, .. } => Yield::Nothing,
            Holds { size: size @ 1.., unread, other, .. } if unread || !other => Yield::Integer(size),
            _ => Yield::Unknown,
        };
        (yields, returned.narrow)
    }

    fn update_liveness(&mut self, function: usize) -> Vec<usize> {
        let Node { summary, wanted, named, refuted, .. } = self.nodes[function];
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
            for index in summary.postorder() {
                let block = &summary.blocks[index];
                let after = after(&live, index);
                let at_end = match block.exit {
                    Exit::Onward => after,
                    Exit::Return => after | wanted,
                    Exit::Call(_) => across(after, effects[index]),
                    Exit::TailCall(_) => after | across(wanted, effects[index]),
                };
                let at_start = block.reads | at_end.only(!block.writes);
                // Only the head of a loop can change what was worked out before it.
                changed |= std::mem::replace(&mut live[index], at_start) != at_start && block.heads_loop;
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
            let more = node.wanted
                | used.only(self.abi.result_registers() & node.effect.clobbers & !node.effect.spoils);
            affected.extend((std::mem::replace(&mut node.wanted, more) != more).then_some(callee));
        }
        let arguments = self.abi.argument_registers();
        let at_entry = live.first().copied().unwrap_or_default();
        let reads = at_entry.only(arguments & named & !refuted) | Reads::maybe(arguments & !named);
        let node = &mut self.nodes[function];
        if std::mem::replace(&mut node.effect.reads, reads) != reads {
            affected.extend(&node.callers);
        }
        affected
    }
}

fn signature(abi: &Abi, node: &Node, returns: bool) -> Signature {
    let (reads, frame) = (node.effect.reads, &node.summary.frame);
    if !abi.shows_arguments {
        return Signature { open: true, ..Signature::default() };
    }
    let slot = |reads: Reads, register: Register, float: bool| {
        // Narrow arguments are passed as whole words, and a float of unknown size is most often a double.
        let size = match (reads.size(register), float) {
            (Some(4), _) => 4,
            (Some(1), false) if abi.return_address_size > 0 => 1,
            (Some(1), false) => 4,
            (_, true) => 8,
            _ => abi.word,
        };
        Slot { storage: Storage::Register(register), size, float }
    };
    let used = |registers: &[Register]| {
        registers.iter().rposition(|it| reads.any & bit(*it) != 0).map_or(0, |last| last + 1)
    };
    // Go gives each register argument a home in the caller's frame.
    let has_homes = abi.has_many_results && used(abi.integer_arguments) < abi.integer_arguments.len();
    let on_stack = frame
        .reads
        .iter()
        .filter(|(place, _)| *place >= abi.first_stack_argument && node.named == u64::MAX && !has_homes);
    let stack_count = on_stack
        .map(|(place, _)| (place - abi.first_stack_argument) / i32::from(abi.word) + 1)
        .max()
        .unwrap_or(0);
    let stack_count = stack_count.max(i32::from(frame.pops) / i32::from(abi.word));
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
    let next = |all: &[Register]| all.iter().find(|it| listed & bit(**it) == 0).map_or(0, |it| bit(*it));
    let may_take_more = if abi.registers_are_optional {
        // A tail call passes the stack on as it is.
        frame.pops == 0
            && (frame.is_unsure
                || node.summary.blocks.iter().any(|block| matches!(block.exit, Exit::TailCall(_))))
    } else {
        reads.maybe & next(abi.integer_arguments) != 0
    };
    let open = may_take_more
        || (frame.address_taken >= Some(abi.first_stack_argument) && !has_homes)
        || node.named != u64::MAX;

    let wanted = if node.effect.narrow {
        Reads { wide: node.wanted.wide & !bit(abi.result), ..node.wanted }
    } else {
        node.wanted
    };
    let is_wanted = |register| returns && node.wanted.any & bit(register) != 0;
    let last = abi.integer_arguments.iter().rposition(|it| abi.has_many_results && is_wanted(*it));
    let results = &abi.integer_arguments[..last.map_or(0, |last| last + 1)];
    let result = match (is_wanted(abi.result), is_wanted(abi.float_result)) {
        _ if results.len() > 1 => Returns::Several(results.len() as u8),
        (true, false) if is_wanted(abi.second_result) && !abi.positional => Returns::Pair,
        (true, false) => Returns::In(slot(wanted, abi.result, false)),
        (false, true) => Returns::In(slot(node.wanted, abi.float_result, true)),
        _ => Returns::Unknown,
    };
    let changed = results.iter().fold(node.effect.clobbers, |all, register| all | bit(*register));
    Signature { parameters, open, result, preserves: abi.volatile & !changed, pops: frame.pops }
}
