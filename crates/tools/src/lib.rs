//! The tools. Each is written once, as a typed input, a typed output and a function; the command
//! line, the servers and the reference docs are all derived from the [`Registry`].

mod arguments;
mod context;
mod conventions;
mod families;
mod files;
mod ledger;
mod page;
mod registry;
mod schema;

pub use context::{Context, Reader};
pub use families::code::{Decompilation, describe as describe_source};
pub use families::versions::matching_examples;
pub use ledger::{Call, Ledger, quotes};
pub use registry::{Command, Effect, Output, Registry, Tool, failure};
pub use schema::properties;
