//! Judges how each function is called, without decompiling anything.
//!
//! A register that is live at a function's entry is an argument, and one that is live in a caller
//! just after the call is its result. Liveness is solved across the whole program at once, so an
//! argument that is only passed on, or a result that is only returned again, is found too.

mod read;
mod solve;
mod summary;

pub use solve::solve;
pub use summary::Summary;
