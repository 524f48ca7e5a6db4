//! Solves liveness over all functions.

use program::{Address, Prototype, Signature, Slot, Storage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::read::signature;
use super::summary::{Block, Exit, Summary};
use crate::flow::{Callee, Fate, Frame, World};
use crate::isa::Abi;
use crate::isa::ir::{Reads, Register, bit, registers};

/// What a call does to the registers.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub reads: Reads,
    pub clobbers: u64,
    /// The result registers that it can leave with nothing meaningful in them.
    spoils: u64,
    /// The size of the integer that it leaves as a result, going by its own code.
    yields: Yield,
    /// On some path its result is a library's 32-bit one, so the register's upper half is rubbish.
    pub narrow: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Yield {
    #[default]
    Unknown,
    Nothing,
    Integer(u8),
}

pub struct Node<'s> {
    pub summary: &'s Summary,
    /// For each of the summary's callees, the number of its effect.
    callees: Vec<u32>,
    /// What its callers read of its results.
    pub wanted: Reads,
    callers: Vec<usize>,
    /// The argument registers that may hold named parameters: all, unless it is variadic.
    pub named: u64,
    /// The argument registers that its callers leave undefined, so that it cannot depend on them.
    refuted: u64,
}

struct Solver<'s> {
    abi: &'static Abi,
    nodes: Vec<Node<'s>>,
    effects: Vec<Effect>,
}

/// `escaping` are the functions that may be called from where we cannot see.
pub fn solve(
    world: &World,
    functions: &[(Address, &Summary)],
    escaping: &FxHashSet<Address>,
) -> Vec<Signature> {
    let abi = world.abi;
    // Effects are numbered: the functions', then the imports', and last that of an unknown callee.
    let imports: Vec<_> =
        world.memory.image.imports.iter().filter(|import| world.import_in(import.slot).is_some()).collect();
    let known = functions
        .iter()
        .map(|(entry, _)| Callee::Code(*entry))
        .chain(imports.iter().map(|it| Callee::Import(it.slot)));
    let (numbers, unknown): (FxHashMap<_, _>, _) =
        (known.zip(0..).collect(), (functions.len() + imports.len()) as u32);
    let nodes = functions.iter().map(|(_, summary)| Node {
        summary,
        callees: summary
            .callees
            .iter()
            .map(|callee| numbers.get(callee).copied().unwrap_or(unknown))
            .collect(),
        wanted: Reads::default(),
        callers: Vec::new(),
        named: named_registers(abi, summary),
        refuted: 0,
    });
    let prototypes = imports.iter().map(|import| world.import_prototype(import)).chain([Prototype::Unknown]);
    let effects = functions.iter().map(|_| Effect::default()).chain(prototypes.map(|it| declared(abi, &it)));
    let mut solver = Solver { abi, nodes: nodes.collect(), effects: effects.collect() };
    for caller in 0..functions.len() {
        for callee in solver.local_callees(caller).collect::<Vec<_>>() {
            let callers = &mut solver.nodes[callee].callers;
            callers.extend((callers.last() != Some(&caller)).then_some(caller));
        }
    }
    let order = solver.callees_first();
    solver.fixpoint(&order, Solver::update_clobbers);
    for &function in &order {
        solver.effects[function].spoils = solver.judge_spoils(function);
        let judged = solver.judge_yield(function);
        let (node, effect) = (&mut solver.nodes[function], &mut solver.effects[function]);
        (effect.yields, effect.narrow) = judged;
        if let Yield::Integer(size) = effect.yields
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
        .zip(&solver.effects)
        .zip(functions)
        .map(|((node, effect), (entry, _))| signature(abi, node, effect, returns(entry)))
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
    /// The function that one of `caller`'s calls reaches, if it is the program's own.
    fn local(&self, caller: usize, call: u32) -> Option<usize> {
        Some(self.nodes[caller].callees[call as usize] as usize).filter(|callee| *callee < self.nodes.len())
    }

    fn local_callees(&self, caller: usize) -> impl Iterator<Item = usize> {
        self.nodes[caller]
            .callees
            .iter()
            .map(|callee| *callee as usize)
            .filter(|callee| *callee < self.nodes.len())
    }

    fn effect(&self, caller: usize, call: u32) -> &Effect {
        &self.effects[self.nodes[caller].callees[call as usize] as usize]
    }

    fn callees_first(&self) -> Vec<usize> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut stack: Vec<_> = (0..self.nodes.len()).rev().map(|function| (function, false)).collect();
        while let Some((function, is_expanded)) = stack.pop() {
            if is_expanded {
                order.push(function);
            } else if !std::mem::replace(&mut seen[function], true) {
                stack.push((function, true));
                stack.extend(
                    self.local_callees(function)
                        .filter(|callee| !seen[*callee])
                        .map(|callee| (callee, false)),
                );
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
        let node = &self.nodes[function];
        let called = node.callees.iter().fold(0, |all, callee| all | self.effects[*callee as usize].clobbers);
        let clobbers = (node.summary.writes | called) & self.abi.volatile & !node.summary.restored;
        if std::mem::replace(&mut self.effects[function].clobbers, clobbers) == clobbers {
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
        called: impl Fn(&Effect, T) -> T,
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
                    Exit::Call(callee) => value = called(self.effect(function, callee), value),
                    Exit::TailCall(callee) => {
                        returned = merge(returned, called(self.effect(function, callee), value))
                    }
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
            self.nodes.iter().enumerate().filter(|(caller, _)| self.local_callees(*caller).next().is_some())
        {
            let across =
                |block: &Block, (defined, set): (u64, u64)| (defined | block.writes, set | block.writes);
            let called = |effect: &Effect, (defined, set): (u64, u64)| {
                (
                    defined & !effect.clobbers | effect.clobbers & results & !effect.spoils,
                    set & !effect.clobbers,
                )
            };
            let (_, before) =
                self.forward(caller, ((arguments, 0), |a, b| (a.0 | b.0, a.1 | b.1)), across, called);
            for (block, before) in node.summary.blocks.iter().zip(before) {
                if let (Exit::Call(callee) | Exit::TailCall(callee), Some(before)) = (block.exit, before)
                    && let Some(callee) = self.local(caller, callee)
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
        let called = |effect: &Effect, spoilt| spoilt & !effect.clobbers | effect.spoils & effect.clobbers;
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
        let called = |effect: &Effect, before| match effect.yields {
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
        let across = |after: Reads, effect: &Effect| certain(after).only(!effect.clobbers) | effect.reads;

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
                    Exit::Call(call) => across(after, self.effect(function, call)),
                    Exit::TailCall(call) => after | across(wanted, self.effect(function, call)),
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
            let Some(callee) = self.local(function, callee) else { continue };
            let (node, effect) = (&mut self.nodes[callee], &self.effects[callee]);
            let more =
                node.wanted | used.only(self.abi.result_registers() & effect.clobbers & !effect.spoils);
            affected.extend((std::mem::replace(&mut node.wanted, more) != more).then_some(callee));
        }
        let arguments = self.abi.argument_registers();
        let at_entry = live.first().copied().unwrap_or_default();
        let reads = at_entry.only(arguments & summary.arguments & named & !refuted)
            | Reads::maybe(arguments & !named);
        if std::mem::replace(&mut self.effects[function].reads, reads) != reads {
            affected.extend(&self.nodes[function].callers);
        }
        affected
    }
}
