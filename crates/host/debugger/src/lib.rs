//! Live processes, through `lldb-dap`.
//!
//! LLDB parses the sample, so it always runs in a jail with no network. It reaches a stub only through a socket
//! that `link` relays. Its commands are written here, and hold nothing from a caller but numbers and the checked
//! names of registers.

mod adapter;
mod child;
mod link;
mod pool;
mod session;
mod socket;
mod start;

use program::{Error, ErrorCode};

pub use crate::link::Device;
pub use crate::pool::{Lease, lease};
pub use crate::session::{Frame, Halt, Motion, Point, Session};
pub use crate::start::{LANDMARK, Subject, Way, find_adapter};

fn failed(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::DebuggerFailed, message)
}
