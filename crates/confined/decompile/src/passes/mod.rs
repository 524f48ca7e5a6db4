//! Our own passes over the syntax tree. Each is one file, which opens with what it does and ends with its tests.

mod address_halves;
mod bit_tests;
mod by_value;
mod comparisons;
mod composites;
mod compound_assignments;
mod constants;
mod conversions;
mod doubts;
mod final_return;
mod float_conditions;
mod globals;
mod heading;
mod left_shifts;
mod names;
mod partial_stores;
mod result_addresses;
mod results;
mod rotations;
mod signs;
mod stack_objects;
mod unused_variables;
mod variadic;
mod whole_slots;
mod wide_shifts;

use program::Image;
use program::plan::Plan;

use crate::work::Work;

pub type Pass = fn(&mut Work);

/// In the order in which they run. Until `conversions`, the tree means what its p-code does. From then on it is C.
pub const ALL: &[Pass] = &[
    results::run,
    variadic::run,
    partial_stores::run,
    by_value::take,
    whole_slots::run,
    stack_objects::run,
    address_halves::run,
    globals::run,
    crate::flow::run,
    rotations::run,
    wide_shifts::run,
    left_shifts::run,
    signs::run,
    conversions::run,
    float_conditions::run,
    comparisons::run,
    bit_tests::run,
    compound_assignments::run,
    final_return::run,
    heading::run,
    unused_variables::run,
    constants::run,
    names::run,
    composites::run,
    doubts::run,
    result_addresses::run,
    by_value::pass,
];

pub fn run<'w>(output: ghidra::Output, plan: &'w Plan, image: &'w Image) -> Work<'w> {
    let mut work = Work::new(output, plan, image);
    ALL.iter().for_each(|pass| pass(&mut work));
    work
}
