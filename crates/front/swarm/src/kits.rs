//! Which of its tools an agent is told of. Every request repeats them, so each role has those that it uses, and one that reaches the rest.

use agent::{ToolCall, ToolSpec};
use serde_json::{Value, json};
use tools::{Effect, Tool};

const MORE: &str = "more_tools";
/// These need machine code, and this one needs an app or an assembly.
const NATIVE: &str = "trace find_flows propose_struct emulate check stack_frame list_types list_gaps resolve_hashes read_memory";
const MANAGED: &str = "manifest";

#[derive(Clone, Copy, PartialEq)]
pub enum Kit {
    /// For one who has been shown what matters, and seldom looks further.
    Brief,
    Investigator,
}

fn has(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|it| it == name)
}

pub fn fits(tool: &Tool, is_managed: bool) -> bool {
    !has(if is_managed { NATIVE } else { MANAGED }, tool.name)
}

impl Kit {
    /// An investigator also has what the user has gone out of their way to allow.
    pub fn lists(self, tool: &Tool) -> bool {
        let common = "function_context search disassemble list_functions list_strings list_imports manifest trace find_flows emulate \
            match_functions diff_functions";
        has("annotate decompile xrefs read_memory", tool.name)
            || self == Self::Investigator
                && (has(common, tool.name) || matches!(tool.effect, Effect::Execute | Effect::Patch))
    }

    pub fn specs(
        self,
        tools: &[&Tool],
        is_listed: &dyn Fn(&Tool) -> bool,
        has_others: bool,
    ) -> Vec<ToolSpec> {
        let (listed, rest): (Vec<&Tool>, Vec<_>) = tools.iter().partition(|it| is_listed(it));
        let more = (!rest.is_empty()).then(|| gateway(&Vec::from_iter(rest.iter().map(|it| it.name))));
        listed.into_iter().map(|it| self.trim(crate::spec(it, has_others))).chain(more).collect()
    }

    /// Leaves out the arguments that the role has little use for. They are still taken.
    fn trim(self, mut spec: ToolSpec) -> ToolSpec {
        let (description, kept) = match (self, spec.name.as_str()) {
            (Self::Brief, "annotate") => ("Record names, types and comments.", "functions names declare"),
            (Self::Brief, "decompile") => ("Show functions as C.", "targets"),
            (Self::Brief, "xrefs") => ("List the uses of functions, globals or STRUCT.MEMBER.", "targets"),
            (Self::Brief, "read_memory") => ("Read data.", "target type"),
            _ => return spec,
        };
        spec.description = description.into();
        let properties = spec.schema["properties"].as_object_mut().into_iter();
        properties.for_each(|all| all.retain(|name, _| has(kept, name) || name == "binary"));
        spec.schema["properties"]
            .get_mut("targets")
            .and_then(Value::as_object_mut)
            .map(|it| it.shift_remove("description"));
        spec
    }
}

fn gateway(names: &[&str]) -> ToolSpec {
    let arguments =
        json!({ "type": "string", "description": "A JSON object. Without it, the tool is described." });
    ToolSpec {
        name: MORE.into(),
        description: format!("Call one of: {}.", names.join(" ")),
        schema: json!({ "type": "object", "properties": { "tool": { "type": "string" }, "arguments": arguments }, "required": ["tool"] }),
    }
}

/// The call that one of the gateway stands for. Its arguments are null if none were given.
pub fn unwrapped(mut call: ToolCall) -> ToolCall {
    if call.name == MORE {
        call.name = call.arguments["tool"].as_str().unwrap_or_default().into();
        call.arguments = match call.arguments["arguments"].take() {
            Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
            other => other,
        };
    }
    call
}
