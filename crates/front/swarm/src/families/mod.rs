//! The swarm's own tools.

mod control;
mod records;
mod script;
mod sessions;
mod status;

use std::sync::Arc;

use engine::RunRecord;
use program::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use tools::{Binary, Context, Tool};

pub use self::script::script_tool;
use crate::Config;

/// How many runs each family of tools may have at work in one process.
const MAX_WORKING: usize = 16;

type Configure = Arc<dyn Fn() -> Result<Config> + Send + Sync>;

/// `config` is called when a run needs it, so that a mistake in it hinders no other tool.
pub fn tools(config: impl Fn() -> Result<Config> + Send + Sync + 'static) -> Vec<Tool> {
    let config: Configure = Arc::new(move || config().map(Config::for_server));
    [records::tools(), status::tools(), control::tools(&config), sessions::tools(config)].concat()
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    #[serde(flatten)]
    of: Binary,
    /// The default is the latest.
    run: Option<String>,
}

impl Which {
    fn find(&self, context: &Context) -> Result<RunRecord> {
        let runs = context.engine.runs().of(context.program(&self.of.binary)?.id())?;
        runs.into_iter().find(|it| self.run.as_ref().is_none_or(|run| it.id == *run)).ok_or_else(|| {
            Error::not_found("this program has no such run").hint("`reswarm runs FILE` lists them")
        })
    }
}

fn not_blank(text: &str) -> Result<&str> {
    Some(text.trim()).filter(|it| !it.is_empty()).ok_or_else(|| Error::invalid("the question is empty"))
}
