//! The little that the solver must know of every function, whether or not it looks into that one.

use std::collections::BTreeSet;

use program::Address;
use program::processor::Registers;
use serde::{Deserialize, Serialize};

use super::{Exit, Graph};
use crate::flow::{Body, Callee, Frame, Kind, Known, Step};
use crate::isa::Abi;
use crate::isa::ir::{Reads, Register, bit, registers};

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Sorted. The unknown one is always there, and last.
    pub callees: Vec<Callee>,
    /// Whether it does call that one.
    pub calls_unknown: bool,
    /// The registers that any of its instructions writes.
    pub writes: u64,
    /// The registers that a patch is known to put back.
    pub restored: u64,
    /// The registers that can hold its arguments, as far as its own code says.
    pub arguments: u64,
    /// If it is variadic, the argument registers that may hold named parameters.
    pub named: Option<u64>,
    /// The first of the registers that it stores below its arguments on the stack, to make a structure whole again.
    pub structure_from: Option<Register>,
    /// What it leaves unread in the registers of floating-point results.
    pub left_floats: Reads,
    /// Go's results, up to the last that it makes ready just before a return. Its callers need not read them all.
    pub left_words: Reads,
    /// These four are those of its [`Frame`].
    pub stack_reads: Vec<(i32, u8)>,
    pub address_taken: Option<i32>,
    pub pops: u16,
    /// It returns from an interrupt.
    pub is_handler: bool,
    pub is_unsure: bool,
    /// It saves argument registers, or asks how many there are to save.
    pub may_be_variadic: bool,
    /// The callees of its tail calls. Sorted.
    pub jumps_to: Vec<u32>,
    /// Those, and the callees that it returns straight after. Sorted.
    pub ends_with: Vec<u32>,
    pub branches: bool,
    pub go: Option<super::go::Layout>,
    graph_digest: u64,
}

impl Summary {
    pub fn of(world: &Known, body: &Body) -> (Self, Graph) {
        let (abi, steps) = (world.abi, &body.steps[..body.reachable]);
        let mut callees = Vec::from_iter(steps.iter().filter_map(Graph::callee_of));
        let calls_unknown = callees.contains(&Callee::Unknown);
        callees.push(Callee::Unknown);
        callees.sort_unstable();
        callees.dedup();
        let graph = Graph::of(world, body, &callees);
        let kept = world.corrections.kept.get(&body.entry);
        let set = |names: &[String]| {
            let is_named =
                |it: &u8| names.contains(&Registers::of(world.memory.image.arch).sized_name(*it, 8));
            registers(abi.volatile).filter(is_named).map(bit).sum::<u64>()
        };
        let arguments = crate::go::arguments(world, steps).or(kept.map(|it| set(&it.arguments)));
        let jump = |block: &super::graph::Block| {
            if let Exit::TailCall(callee) = block.exit { Some(callee) } else { None }
        };
        let jumps_to = BTreeSet::from_iter(graph.blocks.iter().filter_map(jump));
        let last_call = |(index, block): (usize, &super::graph::Block)| {
            let only_returns = |next: usize| {
                graph.blocks[next].exit == Exit::Return
                    && graph.blocks[next].writes & abi.result_registers() & !abi.remainder == 0
            };
            let Exit::Call(callee) = block.exit else { return None };
            graph.successors(index).next().is_some_and(only_returns).then_some(callee)
        };
        let ends_with = BTreeSet::from_iter(
            graph.blocks.iter().enumerate().filter_map(last_call).chain(jumps_to.iter().copied()),
        );
        let structure_from = structure_from(world, body);
        let summary = Self {
            callees,
            calls_unknown,
            writes: steps.iter().fold(0, |all, step| all | step.writes) & abi.volatile,
            restored: kept.map_or(0, |it| set(&it.spared)),
            arguments: arguments.unwrap_or(u64::MAX) & abi.argument_registers(),
            named: named_registers(abi, &body.frame).filter(|_| structure_from.is_none()),
            structure_from,
            left_floats: super::floats::left(abi, body),
            left_words: super::go::left(abi, &graph),
            stack_reads: body.frame.reads.clone(),
            address_taken: body.frame.address_taken.filter(|_| !is_end_of_own_array(world, body)),
            pops: body.frame.pops,
            is_handler: steps.iter().any(|it| it.kind == Kind::Return && ends_interrupt(world, it.address)),
            is_unsure: body.frame.is_unsure,
            may_be_variadic: body.frame.address_taken.is_some() && may_be_variadic(abi, body),
            jumps_to: jumps_to.into_iter().collect(),
            ends_with: ends_with.into_iter().collect(),
            go: super::go::layout(world, body),
            branches: graph.blocks.len() > 1,
            graph_digest: crate::digest(&graph),
        };
        (summary, graph)
    }

    pub fn local_callees(&self) -> impl Iterator<Item = Address> {
        self.callees
            .iter()
            .filter_map(|callee| if let Callee::Code(entry) = callee { Some(*entry) } else { None })
    }
}

fn ends_interrupt(world: &Known, address: Address) -> bool {
    let processor = program::processor::Processor::of(world.memory.image.arch);
    processor.interrupt_returns.iter().any(|it| it.starts(world.memory.rest(address), processor.endian))
}

/// Where no return address is pushed, the frame's last array ends just where the caller's arguments would start. Only on
/// Apple's systems can a variadic function take that address without saving any register.
fn is_end_of_own_array(world: &Known, body: &Body) -> bool {
    let frame = &body.frame;
    (frame.address_taken, world.abi.first_stack_argument) == (Some(0), 0)
        && world.memory.image.platform != program::Platform::Apple
        && named_registers(world.abi, frame).is_none()
        && frame.reads.is_empty()
        && (!frame.own_addresses.is_empty()
            || (!indexes_stack(world.abi, body) && body.steps.iter().all(|it| it.callee().is_none())))
}

/// A variadic function stores the registers of its unnamed arguments side by side, and takes the
/// address of where the rest are.
fn named_registers(abi: &Abi, frame: &Frame) -> Option<u64> {
    let Frame { address_taken, spills, .. } = frame;
    let word = i32::from(abi.word);
    let top = frame.last_saved(abi).filter(|_| !abi.has_many_results)?;
    // Some conventions store them just below the arguments on the stack, which makes one array of all.
    let adjoins = abi.return_address_size == 0 && top + word == abi.first_stack_argument;
    // There, any other row of them is a copy of a structure.
    (adjoins || abi.remainder == 0).then_some(())?;
    // MIPS has that room in the caller's frame, where any function may keep its arguments.
    let taken = address_taken.or((adjoins && top < 0).then_some(0))?;
    let is_unnamed = |(back, register): &(usize, &Register)| {
        let place = top - *back as i32 * word;
        spills.contains(&(**register, place)) && (place < 0 || place >= taken)
    };
    let unsaved = abi
        .integer_arguments
        .iter()
        .rev()
        .take_while(|it| spills.iter().all(|spill| spill.0 != **it))
        .count();
    let saved = abi.integer_arguments.iter().rev().enumerate().skip(unsaved).take_while(is_unnamed).count();
    let unnamed = (saved > 0).then_some(unsaved + saved)?;
    let named = &abi.integer_arguments[..(abi.integer_arguments.len() - unnamed).max(1)];
    Some(named.iter().fold(0, |set, register| set | bit(*register)))
}

/// On x86-64, one that saves no general register has either named them all, or takes only floats.
fn may_be_variadic(abi: &Abi, body: &Body) -> bool {
    let Some(count) = abi.float_count else { return !body.frame.spills.is_empty() };
    let first =
        body.steps.iter().find(|it| (it.reads.any | it.writes) & bit(count) != 0 || it.callee().is_some());
    first.is_some_and(|it| it.reads.any & bit(count) != 0)
        || body.frame.spills.iter().any(|it| Some(&it.0) == abi.integer_arguments.last())
}

/// ARM passes the start of a structure in the last registers. Those are then saved as a variadic function's are. But that
/// pushes them, or else leaves out the first and keeps their address in a `va_list`.
fn structure_from(world: &Known, body: &Body) -> Option<Register> {
    let (abi, frame) = (world.abi, &body.frame);
    (world.memory.image.arch.is_arm()).then_some(())?;
    let homes = abi.integer_arguments.iter().rev().zip(1..).map(|(register, back)| (*register, -4 * back));
    let (first, start) = homes.take_while(|it| frame.spills.contains(it)).last()?;
    let is_pushed =
        |it: &Step| it.stores && it.writes & bit(abi.stack_pointer) != 0 && it.depth >= Some(start);
    let is_listed =
        first != abi.integer_arguments[0] && frame.highest_stored >= Some(start) && frame.reads.len() < 2;
    // One that calls nothing saves no register, so a copy of its own lies in the same place.
    let is_copy = frame.reads.is_empty()
        && body.steps.iter().all(|it| it.callee().is_none())
        && !indexes_stack(abi, body);
    (!is_listed && !is_copy && !body.steps.iter().any(is_pushed)).then_some(first)
}

/// Whether it may reach the stack at places that are not fixed.
fn indexes_stack(abi: &Abi, body: &Body) -> bool {
    let mut pointers = bit(abi.stack_pointer);
    body.steps.iter().any(|step| {
        let is_fixed =
            step.slot.is_some() || step.points_at.is_some() || step.writes & bit(abi.stack_pointer) != 0;
        let is_computed = step.reads.any & pointers != 0 && !is_fixed;
        pointers =
            pointers & !step.writes | bit(abi.stack_pointer) | step.points_at.map_or(0, |_| step.writes);
        is_computed || matches!(step.kind, Kind::Jump(to) if to <= step.address)
    })
}
