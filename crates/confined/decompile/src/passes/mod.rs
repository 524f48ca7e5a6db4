//! Our own passes over the syntax tree. Each is one file, which opens with what it does and ends with its tests.

mod comparisons;
mod final_return;

use program::syntax::Function;

pub type Pass = fn(&mut Function);

/// In the order in which they run.
pub const ALL: &[Pass] = &[comparisons::run, final_return::run];
