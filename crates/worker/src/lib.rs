//! The only way to a sample's bytes: a confined child process, and the messages that it answers.
//!
//! A worker serves one sample for its whole life, so a sample that subverts it cannot reach another.

mod activity;
mod child;
mod emulate;
mod inspect;
mod managed;
mod parent;
mod protocol;
mod watch;

pub use child::run;
pub use parent::{Launcher, Worker};
pub use protocol::{Analysed, Digest, Outline, Probe, Probed, Recovered, Request, Side, decode, encode};
pub use watch::Watch;

/// The first argument that makes our executable a worker.
pub const COMMAND: &str = "__worker";

/// Changes whenever a worker's answers could.
pub const FINGERPRINT: &str = env!("FINGERPRINT");
