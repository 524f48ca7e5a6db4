//! One model loop, which knows nothing of binaries.
//!
//! A [`Conversation`] asks a [`Model`], runs what it asks for in a [`Toolbox`], and writes each step to a
//! [`Tape`]. Given the same tape again, it goes on where it was without asking twice. One [`Meter`] holds
//! the caps and the accounts of all conversations in a run. Calls block.

mod compaction;
mod conversation;
mod failure;
mod http;
mod message;
mod meter;
mod model;
mod ollama;
mod price;
mod provider;
mod requests;
mod settings;
mod usage;
mod wire;

pub use compaction::{clip, digest};
pub use conversation::{Brief, Conversation, Tape, Toolbox};
pub use http::install_tls;
pub use message::{Ending, Outcome, Reply, Step, ToolCall, ToolSpec};
pub use meter::{Caps, Lanes, Meter};
pub use model::Model;
pub use price::Price;
pub use requests::Requests;
pub use settings::ModelSettings;
pub use usage::{Profile, Tokens, Usage};

/// Why a whole run cannot go on now. Nothing is recorded, so it can be resumed.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// Says which cap.
    Budget(String),
    Interrupted,
    /// The model cannot be reached, or refuses every request.
    Model(String),
    /// A tape or a toolbox has failed.
    Host(String),
}

pub type Result<T> = std::result::Result<T, Halt>;
