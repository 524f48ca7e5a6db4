//! The swarm's own tools.

mod records;
mod sessions;

use tools::Tool;

use crate::Config;

/// `config` is called when a session needs it, so that a mistake in it hinders no other tool.
pub fn tools(config: impl Fn() -> program::Result<Config> + Send + Sync + 'static) -> Vec<Tool> {
    records::tools().into_iter().chain(sessions::tools(Box::new(config))).collect()
}
