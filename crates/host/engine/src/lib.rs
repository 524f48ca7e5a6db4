//! Open programs: their cached facts, the workers that compute more, and the knowledge laid over both.
//!
//! [`Engine::open`] gives a [`Program`], and [`Program::view`] a consistent [`View`] of it. Calls
//! block, and any number of threads may make them.

mod analysis;
mod batch;
mod cache;
mod cache_limit;
mod capa;
mod checking;
mod companions;
mod confinement;
pub mod describe;
mod edits;
mod emulation;
mod files;
mod images;
mod kept;
mod libraries;
mod members;
mod names;
mod open;
mod opened;
mod outputs;
mod outside;
mod patches;
mod pieces;
mod pool;
mod questions;
mod recent;
mod references;
mod resolve;
mod root;
mod settings;
mod signatures;
mod source;
mod upkeep;
pub mod values;
mod view;
mod workspace;

pub use capa::Capa;
pub use store::{Mark, News, Record, RunRecord, RunState, Runs, Scratch, hashed, shut_down};
pub use worker::{FINGERPRINT, Launcher, Probe, Probed, Watch};

pub use crate::companions::Companions;
pub use crate::edits::{Action, Clash, Draft, Intent, Proposal, sanitised};
pub use crate::files::{File, Yara};
pub use crate::kept::PlainFile;
pub use crate::libraries::Provider;
pub use crate::names::made_up_address;
pub use crate::open::{Engine, VERSION};
pub use crate::opened::Program;
pub use crate::outputs::{Content, NewFile, Outputs, Readers, Subject};
pub use crate::outside::Outside;
pub use crate::pieces::{Meaning, Piece};
pub use crate::settings::{Folders, Serving, Settings};
pub use crate::signatures::SignatureSet;
pub use crate::source::Source;
pub use crate::upkeep::{Backup, Health, Pruned, Removed};
pub use crate::view::View;
pub use crate::workspace::{Held, Workspace};
