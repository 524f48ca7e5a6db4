//! Following the code of one function from its entry.

mod body;
mod entries;
mod known;
mod state;
mod switch;
mod symbolic;
mod trace;
mod walk;
mod world;

pub use body::{Body, Callee, Edges, Formatted, Frame, Kind, Landing, Mention, Step, Way};
pub use entries::{Entries, Fate};
pub use known::Known;
pub use state::{Observer, State, Temporaries, Value};
pub use switch::complete_index;
pub use symbolic::Node;
pub use trace::{Certainty, Tracer};
pub use walk::{FUNCLET_DISTANCE, Walk, arrival_registers};
pub use world::{Noted, World};
