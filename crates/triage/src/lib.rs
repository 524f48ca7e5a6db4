//! Builds a report on a file, in which every finding cites a recorded call, and checks such reports.

mod functions;
mod pipeline;
pub mod render;
mod report;
mod strings;
mod verify;

pub use pipeline::analyze;
pub use report::{Limitation, Report};
pub use verify::{Citation, Claims, Status, Verification, verify};
