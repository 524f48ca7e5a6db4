//! Our own passes over the syntax tree. Each is one file, which opens with what it does and ends with its tests.

mod address_halves;
mod comparisons;
mod compound_assignments;
mod conversions;
mod doubts;
mod final_return;
mod float_conditions;
mod globals;
mod heading;
mod names;
mod stack_objects;
mod unused_variables;
mod variadic;
mod wide_shifts;

use program::Image;
use program::plan::Plan;

use crate::work::Work;

pub type Pass = fn(&mut Work);

/// In the order in which they run. Until `conversions`, the tree means what its p-code does. From then on it is C.
pub const ALL: &[Pass] = &[
    variadic::run,
    stack_objects::run,
    address_halves::run,
    globals::run,
    crate::flow::run,
    wide_shifts::run,
    conversions::run,
    float_conditions::run,
    comparisons::run,
    compound_assignments::run,
    final_return::run,
    heading::run,
    unused_variables::run,
    names::run,
    doubts::run,
];

pub fn run<'w>(output: ghidra::Output, plan: &'w Plan, image: &'w Image) -> Work<'w> {
    let mut work = Work::new(output, plan, image);
    ALL.iter().for_each(|pass| pass(&mut work));
    work
}
