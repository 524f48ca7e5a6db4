//! The only way to a sample's bytes: a confined child process, and the messages that it answers.
//!
//! A worker serves one sample for its whole life, so a sample that subverts it cannot reach another.

mod activity;
mod child;
mod emulate;
mod file;
mod inspect;
mod managed;
mod native;
mod parent;
mod protocol;
pub mod query;
mod templates;
mod watch;

pub use child::run;
pub use parent::{Launcher, Worker};
pub use protocol::{
    Analysed, Digest, Encoded, Outline, Probe, Probed, Recovered, Side, checksum, decode, encode, unsealed,
};
pub use query::Query;
pub use watch::Watch;

/// The first argument that makes our executable a worker.
pub const COMMAND: &str = "__worker";

/// Changes whenever a worker's answers could.
pub const FINGERPRINT: &str = env!("FINGERPRINT");
