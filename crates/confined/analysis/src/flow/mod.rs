//! Following the code of one function from its entry.

mod body;
mod state;
mod switch;
mod symbolic;
mod trace;
mod walk;
mod world;

pub use body::{Body, Callee, Frame, Kind, Mention, Step};
pub use symbolic::Node;
pub use trace::{Certainty, Tracer};
pub use walk::{Wait, Walk};
pub use world::{Fate, World};
