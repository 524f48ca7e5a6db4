//! Builds a report on a file, in which every finding cites a recorded call, and checks such reports.

mod agents;
mod attack;
mod behaviour;
pub mod draft;
mod family;
mod functions;
mod indicators;
mod intake;
mod managed;
mod pipeline;
mod printed;
mod recipes;
mod recovery;
pub mod render;
mod replay;
mod report;
pub mod review;
mod rules;
mod strings;
mod validation;
mod verdict;
mod verify;

pub use agents::Models;
pub use family::{keep, tools};
pub use pipeline::{Analyzer, build};
pub use replay::Materials;
pub use report::{Classification, Confidence, FindingKind, Limitation, Report, Severity};
pub use rules::Rules;
pub use verify::{Citation, Claims, Status, Verification, verify};
