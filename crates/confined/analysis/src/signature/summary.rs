//! The little that the solver must know of every function, whether or not it looks into that one.

use program::Address;
use program::processor::Registers;
use serde::{Deserialize, Serialize};

use super::{Exit, Graph};
use crate::flow::{Body, Callee, Frame, Known};
use crate::isa::Abi;
use crate::isa::ir::{Register, bit, registers};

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
    /// These four are those of its [`Frame`].
    pub stack_reads: Vec<(i32, u8)>,
    pub address_taken: Option<i32>,
    pub pops: u16,
    pub is_unsure: bool,
    /// It stores some of its argument registers untouched.
    pub has_spills: bool,
    /// The callees of its tail calls. Sorted.
    pub jumps_to: Vec<u32>,
    pub branches: bool,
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
                |it: &u8| names.iter().any(|name| name == Registers::of(world.memory.image.arch).name(*it));
            registers(abi.volatile).filter(is_named).map(bit).sum::<u64>()
        };
        let arguments = crate::go::arguments(world, steps).or(kept.map(|it| set(&it.arguments)));
        let jump = |block: &super::graph::Block| {
            if let Exit::TailCall(callee) = block.exit { Some(callee) } else { None }
        };
        let jumps_to = std::collections::BTreeSet::from_iter(graph.blocks.iter().filter_map(jump));
        let summary = Self {
            callees,
            calls_unknown,
            writes: steps.iter().fold(0, |all, step| all | step.writes) & abi.volatile,
            restored: kept.map_or(0, |it| set(&it.spared)),
            arguments: arguments.unwrap_or(u64::MAX) & abi.argument_registers(),
            named: named_registers(abi, &body.frame),
            stack_reads: body.frame.reads.clone(),
            address_taken: body.frame.address_taken.filter(|_| !is_end_of_own_array(world, &body.frame)),
            pops: body.frame.pops,
            is_unsure: body.frame.is_unsure,
            has_spills: !body.frame.spills.is_empty(),
            jumps_to: jumps_to.into_iter().collect(),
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

/// Where no return address is pushed, the frame's last array ends just where the caller's arguments would start. Only on
/// Apple's systems can a variadic function take that address without saving any register.
fn is_end_of_own_array(world: &Known, frame: &Frame) -> bool {
    (frame.address_taken, world.abi.first_stack_argument) == (Some(0), 0)
        && world.memory.image.platform != program::Platform::Apple
        && named_registers(world.abi, frame).is_none()
        && frame.reads.is_empty()
        && !frame.own_addresses.is_empty()
}

/// A variadic function stores the registers of its unnamed arguments side by side, and takes the
/// address of where the rest are.
fn named_registers(abi: &Abi, frame: &Frame) -> Option<u64> {
    let Frame { address_taken, spills, .. } = frame;
    let word = i32::from(abi.word);
    let top = frame.last_saved(abi).filter(|_| !abi.has_many_results)?;
    // Some conventions store them just below the arguments on the stack, which makes one array of all.
    let adjoins = abi.return_address_size == 0 && top + word == abi.first_stack_argument;
    let taken = address_taken.or(adjoins.then_some(0))?;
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
