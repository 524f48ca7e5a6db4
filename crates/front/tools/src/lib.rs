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
mod several;

pub use arguments::read as read_arguments;
pub use context::{Context, Reader, ShownVariables};
pub use families::code::{Decompilation, describe as describe_source};
pub use families::context::describe_briefly;
pub use families::debugging::Processes;
pub use families::download::Download;
pub use families::edit_items::{EditItem, stored as describe_edit, thing_by_name};
pub use families::graph::calls;
pub use families::score::is_made_up_variable;
pub use families::{Binary, List, check};
pub use ledger::{Artifact, Call, Evidence, Known, Ledger, SCHEMA, differences, quotes};
pub use page::{Item, Page, Paging, pattern};
pub use registry::{Command, Effect, Output, Registry, Tool, failure};
pub use schema::{of as schema_of, properties};
pub use toolchain::find_tools as find_patching_tools;
