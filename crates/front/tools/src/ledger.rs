//! The record of the calls that a report's claims rest on.

use std::fmt;
use std::sync::Arc;

use engine::{Proposal, View};
use parking_lot::Mutex;
use program::text::{one_line, squeezed};
use program::{Entity, Knowledge, OpenOptions, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Context, Output, Reader, Registry};

/// The version of the shape of reports and answers.
pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// The id at the top of a tool's result, such as c12.
    pub call: String,
    /// A short passage of that result, copied exactly.
    pub quote: String,
}

impl Evidence {
    /// A model may copy the brackets around it too.
    pub fn call_id(&self) -> &str {
        self.call.trim_matches(['[', ']', ' '])
    }

    /// What a model has cited, with the result's own white space, if it differs from the result in nothing else.
    pub fn as_found_in(&self, result: &str) -> Option<Self> {
        let pattern = Vec::from_iter(self.quote.split_whitespace().map(regex::escape)).join(r"\s+");
        let found = Regex::new(&pattern).ok()?.find(result)?;
        (!found.is_empty()).then(|| Self { call: self.call_id().into(), quote: found.as_str().into() })
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not escaped further, so that a model can cite it again as it stands.
        write!(f, "[{}] {}", self.call, one_line(&squeezed(&self.quote)))
    }
}

/// A file that calls looked at, with all that is needed to see it as they did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub sha256: String,
    /// The artifact that it was recovered from, and how.
    pub parent: Option<String>,
    pub recipe: Option<Value>,
    pub open_options: OpenOptions,
    /// The knowledge in force.
    pub edits: Vec<Known>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Known {
    #[serde(flatten)]
    pub entity: Entity,
    pub value: String,
}

impl Artifact {
    pub fn of(view: &View) -> Self {
        let (program, known) = (view.program(), |(entity, value): (&Entity, &str)| Known {
            entity: entity.clone(),
            value: value.into(),
        });
        let origin = program.options().origin.as_ref();
        Self {
            sha256: program.sha256().into(),
            parent: origin.map(|it| it.parent.clone()),
            recipe: origin.and_then(|it| serde_json::from_str(&it.recipe).ok()),
            open_options: program.options().clone(),
            edits: view.knowledge().iter().map(known).collect(),
        }
    }
}

/// What turns one knowledge into another. An empty value takes the old one away.
pub fn differences(from: &Knowledge, to: &Knowledge) -> Vec<Known> {
    let gone = from.iter().filter(|(entity, _)| to.get(entity).is_none()).map(|(entity, _)| (entity, ""));
    let all = to.iter().filter(|(entity, value)| from.get(entity) != Some(value)).chain(gone);
    all.map(|(entity, value)| Known { entity: entity.clone(), value: value.into() }).collect()
}

impl Known {
    pub fn proposal(&self) -> Proposal {
        (self.entity.clone(), Some(self.value.clone()).filter(|it| !it.is_empty()))
    }
}

/// Enough to make the call again, given the artifact.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: String,
    pub tool: String,
    /// The SHA-256 of the file that it looked at.
    pub artifact: String,
    /// Without `binary`, which `artifact` stands for.
    pub arguments: Map<String, Value>,
    /// How the knowledge that it saw differs from the artifact's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Known>,
    /// A model made it, so quotes are from the text that a model is shown, not from the JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub as_text: bool,
}

impl Call {
    /// Makes the call on the program that `binary` names.
    pub fn run(&self, registry: &Registry, context: &Context, binary: &str) -> Result<Value> {
        let mut arguments = self.arguments.clone();
        arguments.insert("binary".into(), binary.into());
        let output: Box<dyn Output> = registry.find(&self.tool)?.call(context, arguments.into())?;
        Ok(if self.as_text { output.text().into() } else { output.json() })
    }
}

/// Makes calls and keeps each with its result. Threads may share it.
pub struct Ledger<'l> {
    registry: &'l Registry,
    entries: Mutex<Vec<(Call, Arc<Value>)>>,
}

impl<'l> Ledger<'l> {
    pub fn new(registry: &'l Registry) -> Self {
        Self { registry, entries: Mutex::default() }
    }

    /// Returns the call's id and its result. The file is given by its SHA-256, and as tools take it. A call that
    /// has been made already is not made again.
    pub fn call(
        &self,
        context: &Context,
        (artifact, binary): (&str, &str),
        tool: &str,
        arguments: Value,
    ) -> Result<(String, Arc<Value>)> {
        let mut call = Call {
            id: String::new(),
            tool: tool.into(),
            artifact: artifact.into(),
            arguments: if let Value::Object(arguments) = arguments { arguments } else { Map::new() },
            edits: Vec::new(),
            as_text: context.reader == Reader::Model,
        };
        call.arguments.remove("binary");
        let is_same = |earlier: &Call| {
            earlier.as_text == call.as_text
                && earlier.tool == call.tool
                && earlier.artifact == call.artifact
                && earlier.arguments == call.arguments
        };
        if let Some((known, result)) = self.entries.lock().iter().find(|(earlier, _)| is_same(earlier)) {
            return Ok((known.id.clone(), result.clone()));
        }
        let (result, mut entries) =
            (Arc::new(call.run(self.registry, context, binary)?), self.entries.lock());
        let id = format!("c{}", entries.len() + 1);
        entries.push((Call { id: id.clone(), ..call }, result.clone()));
        Ok((id, result))
    }

    pub fn find(&self, id: &str) -> Option<(Call, Arc<Value>)> {
        self.entries.lock().iter().find(|it| it.0.id == id).cloned()
    }

    pub fn into_calls(self) -> Vec<Call> {
        self.entries.into_inner().into_iter().map(|it| it.0).collect()
    }
}

/// Whether `quote` is part of a string in the result, or the whole of a number.
pub fn quotes(result: &Value, quote: &str) -> bool {
    match result {
        _ if quote.trim().is_empty() => false,
        Value::String(text) => text.contains(quote),
        Value::Number(number) => number.to_string() == quote,
        Value::Array(items) => items.iter().any(|item| quotes(item, quote)),
        Value::Object(fields) => fields.values().any(|field| quotes(field, quote)),
        Value::Null | Value::Bool(_) => false,
    }
}
