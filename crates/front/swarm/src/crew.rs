//! A configuration made ready: its models, its outside servers and its Python.

use std::collections::BTreeMap;
use std::time::Duration;

use agent::{Model, ToolSpec};
use engine::Engine;
use program::{Error, Result};
use serde_json::{Value, json};
use tools::{Effect, Registry, Tool};

use crate::config::{HOW_TO_CONFIGURE, refuse};
use crate::outside::Outside;
use crate::{Config, Python, Role};

/// An agent reads no file and no other program, and has no use for what is made for a screen.
const WITHHELD: &[&str] = &[
    "import",
    "add_file",
    "list_binaries",
    "list_files",
    "remove_binary",
    "download",
    "download_report",
    "kept_report",
    "code_listing",
    "data_listing",
    "hex_listing",
    "show_patch",
];
pub const CONSULT: &str = "consult";
pub const PYTHON: &str = "python";

pub struct Crew {
    pub(crate) engine: Engine,
    pub config: Config,
    pub(crate) registry: Registry,
    pub(crate) outside: Outside,
    pub python: Option<Python>,
    models: BTreeMap<String, Model>,
}

impl Crew {
    /// Fails with everything that is wrong, before any model is asked. `roles` are those that the job needs.
    pub fn new(engine: &Engine, config: &Config, roles: &[Role]) -> Result<Self> {
        if roles.iter().any(|role| config.model_for(*role).is_none()) {
            return Err(Error::invalid("no model is configured").hint(HOW_TO_CONFIGURE));
        }
        let (mut problems, mut models) = (config.problems(), BTreeMap::new());
        for name in
            config.models_in_use().into_iter().filter(|name| config.settings(name).check(name).is_ok())
        {
            match Model::new(name, config.settings(name)) {
                Ok(model) => drop(models.insert(name.clone(), model)),
                Err(problem) => problems.push(problem),
            }
        }
        let python = config
            .limits
            .allow_python
            .then(Python::find)
            .and_then(|it| it.map_err(|error| problems.push(error.to_string())).ok());
        let outside = Outside::connect(
            &config.servers,
            Duration::from_secs(config.limits.tool_timeout.get().into()),
            &mut problems,
        );
        let crew = Self {
            engine: engine.clone(),
            config: config.clone(),
            registry: Registry::standard(),
            outside,
            python,
            models,
        };
        problems.extend(crew.unknown_tools());
        refuse(problems).map(|()| crew)
    }

    fn unknown_tools(&self) -> Vec<String> {
        let own = offered(&self.registry).map(|it| it.name);
        let known = Vec::from_iter(
            own.chain([CONSULT, PYTHON]).chain(self.outside.specs().map(|it| it.name.as_str())),
        );
        let named = self
            .config
            .specialists
            .iter()
            .flat_map(|(name, it)| it.tools.iter().flatten().map(move |tool| (name, tool)));
        let complain = |(name, tool): (&String, &String)| {
            let near =
                program::text::closest(tool, known.iter().copied()).map(|it| format!(" (closest: {it})"));
            format!("specialists.{name}: agents have no tool `{tool}`{}", near.unwrap_or_default())
        };
        named.filter(|(_, tool)| !known.contains(&tool.as_str())).map(complain).collect()
    }

    /// Any role but the expert's falls back on the orchestrator's model, which every job has.
    pub fn model(&self, role: Role) -> &Model {
        let name = self.config.model_for(role).or(self.config.model_for(Role::Orchestrator));
        name.and_then(|name| self.models.get(name)).expect("every job needs an orchestrator's model")
    }

    pub(crate) fn named_model(&self, name: &str) -> Option<&Model> {
        self.models.get(name)
    }

    pub fn unpriced(&self) -> Option<&str> {
        self.models
            .values()
            .find(|it| it.cost(&agent::Tokens::default()).is_none())
            .map(|it| it.name.as_str())
    }
}

/// The registry's tools that an agent can be given.
pub fn offered(registry: &Registry) -> impl Iterator<Item = &Tool> {
    registry.tools().iter().filter(|it| {
        matches!(it.effect, Effect::Read | Effect::Annotate | Effect::Execute | Effect::Patch)
            && !WITHHELD.contains(&it.name)
    })
}

/// An agent has a program of its own, and needs `binary` only if there are others.
pub fn spec(tool: &Tool, has_others: bool) -> ToolSpec {
    let mut schema = Value::from(tool.schema.clone());
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|it| it != "binary");
    }
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|name, _| name != "binary" && name != "timeout_s" && tool.name != "open_binary");
        properties.extend(has_others.then(|| {
            (
                "binary".into(),
                json!({ "type": "string", "description": "The id of another program than yours." }),
            )
        }));
    }
    let description = if tool.name == "open_binary" { "Say what the program is." } else { tool.description };
    ToolSpec { name: tool.name.into(), description: description.into(), schema }
}
