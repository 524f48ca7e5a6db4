//! The sets of tools that a server offers. One that stands in for another server only translates arguments and
//! results: the work is done by our own tools, and lands in the same journal.

mod call;
mod comments;
pub mod ghidra;
pub mod ida;
mod layouts;
mod lookups;
mod own;

use serde_json::{Value, json};
use tools::{Effect, Registry, Tool};

pub use crate::own::{compact, full};

/// Whose routes and errors a server has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Own,
    IdaHeadless,
    GhidraMcp,
}

pub struct Profile {
    pub manner: Manner,
    pub instructions: &'static str,
    /// All that can be called.
    pub registry: Registry,
    /// The names of those that clients are told of.
    pub listed: Vec<&'static str>,
    /// Their schemas are shortened.
    is_brief: bool,
}

impl Profile {
    /// It lists every tool that is allowed.
    fn new(manner: Manner, instructions: &'static str, registry: Registry, engine: &engine::Engine) -> Self {
        let listed = registry.tools().iter().filter(|it| it.is_allowed(engine)).map(|it| it.name).collect();
        Self { manner, instructions, registry, listed, is_brief: false }
    }

    /// What MCP's `tools/list` holds.
    pub fn listing(&self) -> Vec<Value> {
        let mut all = Vec::from_iter(
            self.registry.tools().iter().filter(|it| self.listed.contains(&it.name)).map(describe),
        );
        all.iter_mut().filter(|_| self.is_brief).for_each(|it| own::abridge(&mut it["inputSchema"]));
        all
    }

    /// How a failure looks in JSON.
    pub fn failure(&self, error: &program::Error) -> Value {
        match self.manner {
            Manner::GhidraMcp => {
                json!({ "error": error.to_string(), "code": error.code, "hint": error.hint })
            }
            _ => tools::failure(error),
        }
    }
}

fn describe(tool: &Tool) -> Value {
    let hints = json!({
        "readOnlyHint": tool.effect == Effect::Read,
        "destructiveHint": tool.is_irreversible,
        "openWorldHint": matches!(tool.effect, Effect::Delegate | Effect::Execute),
    });
    json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.schema, "annotations": hints })
}
