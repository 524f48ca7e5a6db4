//! The tools of an agent that works on one file of a report.

use agent::{Outcome, Step, ToolCall, ToolSpec, Toolbox, clip};
use engine::Workspace;
use program::{Author, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use swarm::failure;
use tools::{Context, Ledger, Reader, Registry};

use crate::intake::Item;
use crate::pipeline::Inquiry;

/// None of these repeats its arguments, so a quote from one can only have come from the file.
const CITABLE: &str = "decompile activity xrefs read_memory disassemble list_strings list_imports list_functions list_sections identify";
const ESSENTIAL: usize = 4;
/// It shows whatever it was given, so it is for understanding only.
const EMULATE: &str = "emulate";
pub const MAX_RESULT_BYTES: usize = 40_000;

type Handler<'d> = Box<dyn Fn(Value) -> Result<Outcome> + Sync + 'd>;

pub struct Desk<'d> {
    registry: &'d Registry,
    ledger: &'d Ledger<'d>,
    item: &'d Item,
    context: Context<'d>,
    own: Vec<(ToolSpec, Handler<'d>)>,
}

impl<'d> Desk<'d> {
    pub fn new(inquiry: &'d Inquiry, item: &'d Item) -> Result<Self> {
        let (registry, outer) = (inquiry.analyzer.registry, &inquiry.analyzer.context);
        let workspace = Some(Workspace::new(outer.program(item.names().1)?, Vec::new()));
        let context = Context {
            workspace,
            sees_patches: false,
            ..Context::new(outer.engine, Author::named("triage"), Reader::Model)
        };
        Ok(Self { registry, ledger: &inquiry.ledger, item, context, own: Vec::new() })
    }

    #[must_use]
    pub fn with<I: DeserializeOwned + JsonSchema>(
        mut self,
        name: &'static str,
        description: &str,
        run: impl Fn(I) -> Result<Outcome> + Sync + 'd,
    ) -> Self {
        let spec = ToolSpec {
            name: name.into(),
            description: description.into(),
            schema: tools::schema_of::<I>().into(),
        };
        self.own.push((spec, Box::new(move |arguments| run(tools::read_arguments(arguments, name)?))));
        self
    }

    /// The result's text, under the id that it is cited by.
    pub fn read(&self, tool: &str, arguments: Value) -> Result<String> {
        let (id, result) = self.ledger.call(&self.context, self.item.names(), tool, arguments)?;
        Ok(format!("[{id}]\n{}", clip(result.as_str().unwrap_or_default(), MAX_RESULT_BYTES)))
    }

    fn run(&self, ToolCall { name, arguments, .. }: &ToolCall) -> Result<Outcome> {
        match self.own.iter().find(|it| it.0.name == *name) {
            Some((_, handler)) => handler(arguments.clone()),
            None if self.is_parallel(name) => self.read(name, arguments.clone()).map(Outcome::text),
            None if name == EMULATE => {
                let text = self.registry.find(name)?.call_on_own(&self.context, arguments.clone())?.text();
                Ok(Outcome::text(format!("(this cannot be cited)\n{}", clip(&text, MAX_RESULT_BYTES))))
            }
            None => Ok(Outcome::error(format!("error: you have no tool `{}`", clip(name, 60)))),
        }
    }
}

impl Toolbox for Desk<'_> {
    fn specs(&self, essential_only: bool) -> Vec<ToolSpec> {
        let names =
            CITABLE.split(' ').chain([EMULATE]).take(if essential_only { ESSENTIAL } else { usize::MAX });
        let tools = names.filter_map(|it| self.registry.find(it).ok()).map(|it| swarm::spec(it, false));
        tools.chain(self.own.iter().map(|it| it.0.clone())).collect()
    }

    fn is_parallel(&self, tool: &str) -> bool {
        CITABLE.split(' ').any(|it| it == tool)
    }

    fn call(&self, call: &ToolCall, _: usize, _: &[Step]) -> agent::Result<Outcome> {
        Ok(self.run(call).unwrap_or_else(|error| failure(&error)))
    }
}
