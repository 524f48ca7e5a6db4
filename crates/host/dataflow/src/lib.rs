//! Follows values through the SSA of decompiled functions, and across calls.

mod body;
mod fields;
mod follow;

pub use body::{Bodies, Body};
pub use fields::{Proposed, propose};
pub use follow::{Traced, follow};
