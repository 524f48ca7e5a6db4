//! Judges how each function is called, without decompiling anything.
//!
//! A register that is live at a function's entry is an argument, and one that is live in a caller
//! just after the call is its result. Liveness is solved across the whole program at once, so an
//! argument that is only passed on, or a result that is only returned again, is found too.
//!
//! Each function keeps its part of the solution, with a digest of what that was worked out from. Solving again
//! therefore looks into only those functions whose inputs have changed, and ends with what a first solution would be.

mod calls;
mod effect;
pub mod floats;
pub mod go;
mod graph;
mod liveness;
mod passing;
mod read;
mod results;
mod solve;
mod stacks;
mod summary;
mod votes;

pub use graph::{Exit, Graph, counted_floats};
pub use read::MAX_STRUCTURE_WORDS;
pub use solve::{Solved, solve};
pub use stacks::takes_x87_result;
pub use summary::Summary;
