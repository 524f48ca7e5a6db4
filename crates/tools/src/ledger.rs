//! The record of the calls that a report's claims rest on.

use program::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Context, Registry};

/// Enough to make the call again, given the artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub tool: String,
    /// The SHA-256 of the file that it looked at.
    pub artifact: String,
    /// Without `binary`, which `artifact` stands for.
    pub arguments: Map<String, Value>,
}

impl Call {
    /// Makes the call on the program that `binary` names.
    pub fn run(&self, registry: &Registry, context: &Context, binary: &str) -> Result<Value> {
        let mut arguments = self.arguments.clone();
        arguments.insert("binary".into(), binary.into());
        Ok(registry.find(&self.tool)?.call(context, arguments.into())?.json())
    }
}

/// Calls tools on one program, and keeps each call.
pub struct Ledger<'l> {
    registry: &'l Registry,
    context: &'l Context<'l>,
    program: &'l engine::Program,
    calls: Vec<Call>,
}

impl<'l> Ledger<'l> {
    pub fn new(registry: &'l Registry, context: &'l Context<'l>, program: &'l engine::Program) -> Self {
        Self { registry, context, program, calls: Vec::new() }
    }

    /// Returns the call's id and its result. `arguments` must be an object.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<(String, Value)> {
        let call = Call {
            id: format!("c{}", self.calls.len() + 1),
            tool: tool.into(),
            artifact: self.program.sha256().into(),
            arguments: if let Value::Object(arguments) = arguments { arguments } else { Map::new() },
        };
        let result = call.run(self.registry, self.context, &self.program.id().0)?;
        let id = call.id.clone();
        self.calls.push(call);
        Ok((id, result))
    }

    pub fn into_calls(self) -> Vec<Call> {
        self.calls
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
