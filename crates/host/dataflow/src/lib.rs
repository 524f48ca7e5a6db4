//! Follows values through the SSA of decompiled functions, and across calls.

mod body;
mod fields;
mod flows;
mod follow;

pub use body::{Bodies, Body};
pub use fields::{Proposed, propose};
pub use flows::{Flow, Flows, find as find_flows};
pub use follow::{Traced, follow};
