//! What a tool is, and the list of them.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Context, arguments, families, schema, several};

/// What calling a tool can do. Permissions are granted by effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    Annotate,
    /// Really runs the sample.
    Execute,
    /// Changes the program's bytes.
    Patch,
    /// Writes files.
    Export,
    /// Sets agents to work, which costs money and sends code to a model's provider.
    Delegate,
}

/// A tool's result, in both of its forms.
pub trait Output: Send {
    fn json(&self) -> Value;

    /// Compact, for a person or a model. Text from a sample is escaped in it.
    fn text(&self) -> String;
}

impl<T: Serialize + Display + Send> Output for T {
    fn json(&self) -> Value {
        serde_json::to_value(self).expect("results hold only what JSON can")
    }

    fn text(&self) -> String {
        let mut text = self.to_string();
        text.truncate(text.trim_end().len());
        // Each result escapes what it takes from a sample; this is the net under that.
        if let Cow::Owned(escaped) = program::text::many_lines(&text) { escaped } else { text }
    }
}

/// How a failure looks in JSON.
pub fn failure(error: &Error) -> Value {
    json!({ "error": error })
}

/// How a tool appears as a command of its own.
#[derive(Clone, Copy, Debug)]
pub struct Command {
    pub name: &'static str,
    /// The arguments that follow the file without a flag.
    pub positionals: &'static [&'static str],
    /// What follows the command's name in each example.
    pub examples: &'static [&'static str],
}

type Run = Arc<dyn Fn(&Context, Value) -> Result<Box<dyn Output>> + Send + Sync>;

#[derive(Clone)]
pub struct Tool {
    pub name: &'static str,
    /// Its first sentence is a summary.
    pub description: &'static str,
    pub effect: Effect,
    /// Edits and patches can be undone, unlike a removal or what a sample does on a device.
    pub is_irreversible: bool,
    /// JSON Schema, in the subset that every model provider accepts.
    pub schema: Map<String, Value>,
    /// Of its result as JSON. It is made when asked for, since few callers need it.
    pub result_schema: fn() -> Value,
    pub command: Option<Command>,
    run: Run,
    /// It reads its arguments itself.
    is_untyped: bool,
}

impl Tool {
    pub fn new<I, O>(
        name: &'static str,
        effect: Effect,
        run: impl Fn(&Context, I) -> Result<O> + Send + Sync + 'static,
        description: &'static str,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Output + JsonSchema + 'static,
    {
        let run: Run = Arc::new(move |context, value| {
            let input = serde_path_to_error::deserialize(value).map_err(arguments::explain)?;
            Ok(Box::new(run(context, input)?))
        });
        Self {
            name,
            description,
            effect,
            is_irreversible: effect == Effect::Execute,
            schema: schema::of::<I>(),
            result_schema: schema::of_result::<O>,
            command: None,
            run,
            is_untyped: false,
        }
    }

    /// A tool whose arguments are known only at run time. It gets them as they were given.
    pub fn untyped(
        name: &'static str,
        effect: Effect,
        schema: Map<String, Value>,
        run: impl Fn(&Context, Value) -> Result<Box<dyn Output>> + Send + Sync + 'static,
        description: &'static str,
    ) -> Self {
        Self {
            name,
            description,
            effect,
            is_irreversible: effect == Effect::Execute,
            schema,
            result_schema: schema::of_result::<Value>,
            command: None,
            run: Arc::new(run),
            is_untyped: true,
        }
    }

    #[must_use]
    pub fn command(
        self,
        name: &'static str,
        positionals: &'static [&'static str],
        examples: &'static [&'static str],
    ) -> Self {
        Self { command: Some(Command { name, positionals, examples }), ..self }
    }

    #[must_use]
    pub fn irreversible(self) -> Self {
        Self { is_irreversible: true, ..self }
    }

    /// It also takes a list of targets.
    #[must_use]
    pub fn for_several(mut self) -> Self {
        let list = json!({ "type": "array", "items": { "type": "string" }, "description": "Or several." });
        if let Some(Value::Object(properties)) = self.schema.get_mut("properties") {
            properties.insert(several::ARGUMENT.into(), list);
        }
        if let Some(Value::Array(required)) = self.schema.get_mut("required") {
            required.retain(|it| it != "target");
        }
        self
    }

    pub fn takes_several(&self) -> bool {
        !self.is_untyped && self.arguments().any(|it| it.0 == several::ARGUMENT)
    }

    pub fn summary(&self) -> &'static str {
        self.description.split_once(". ").map_or(self.description, |(first, _)| first).trim_end_matches('.')
    }

    /// How it is listed outside MCP.
    pub fn describe(&self) -> Value {
        json!({ "name": self.name, "description": self.description, "input_schema": self.schema, "output_schema": (self.result_schema)() })
    }

    /// Each argument's name and schema, and whether it is required.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &Value, bool)> {
        schema::properties(&self.schema)
    }

    pub fn is_allowed(&self, engine: &engine::Engine) -> bool {
        match self.effect {
            Effect::Read | Effect::Delegate => true,
            Effect::Annotate | Effect::Export => !engine.settings().read_only,
            Effect::Execute => engine.settings().allow_execute,
            Effect::Patch => engine.settings().allow_patch && !engine.settings().read_only,
        }
    }

    /// As [`Self::call`], with the workspace's program as the default `binary`.
    pub fn call_on_own(&self, context: &Context, mut arguments: Value) -> Result<Box<dyn Output>> {
        if let (Some(given), Some(workspace)) = (arguments.as_object_mut(), &context.workspace)
            && self.arguments().any(|(name, ..)| name == "binary")
            && given.get("binary").is_none_or(|it| it.is_null() || it == "")
        {
            given.insert("binary".into(), json!(workspace.program().id()));
        }
        self.call(context, arguments)
    }

    pub fn call(&self, context: &Context, mut arguments: Value) -> Result<Box<dyn Output>> {
        let is_read_only = context.engine.settings().read_only;
        if !self.is_allowed(context.engine)
            && (self.effect != Effect::Patch || !context.may_patch || is_read_only)
        {
            let (why, hint) = match self.effect {
                Effect::Execute => {
                    ("would really run the sample", "start reswarm with --allow-execute, or use emulate")
                }
                Effect::Patch if !is_read_only => {
                    ("is for patching, which is off", "start reswarm with --allow-patch")
                }
                _ => ("would change something, and reswarm is read-only", "start it without --read-only"),
            };
            return Err(Error::new(ErrorCode::NotAllowed, format!("{} {why}", self.name)).hint(hint));
        }
        self.takes_several().then(|| several::take_list(&mut arguments));
        let arguments =
            if self.is_untyped { arguments } else { arguments::conform(arguments, &self.schema, self.name)? };
        match (self.effect, arguments["binary"].as_str()) {
            _ if context.workspace.is_none() => {}
            (Effect::Read | Effect::Execute, _) => {}
            (Effect::Annotate | Effect::Patch, Some(binary))
                if context.workspace_of(&*context.program(binary)?).is_some() => {}
            (Effect::Annotate | Effect::Patch, _) => context.check_unconfined("change another program")?,
            _ => context.check_unconfined(&format!("use {}", self.name))?,
        }
        let run = |arguments| (self.run)(context, arguments);
        if self.takes_several() { several::call(context.reader, arguments, &run) } else { run(arguments) }
    }
}

#[derive(Clone, Default)]
pub struct Registry {
    tools: Vec<Tool>,
}

impl Registry {
    /// The tools that need nothing but the engine.
    pub fn standard() -> Self {
        Self { tools: families::ALL.iter().flat_map(|family| family()).collect() }
    }

    #[must_use]
    pub fn with(mut self, tools: Vec<Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn find(&self, name: &str) -> Result<&Tool> {
        self.tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let names = || self.tools.iter().map(|tool| tool.name);
            let hint = program::text::closest(name, names()).map(|near| format!("closest: {near}"));
            let all = || format!("the tools are {}", names().collect::<Vec<_>>().join(", "));
            Error::not_found(format!("no tool `{name}`")).hint(hint.unwrap_or_else(all))
        })
    }
}
