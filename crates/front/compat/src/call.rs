//! One call of another server's tool: its arguments, its program, and the way to our own tools.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use engine::View;
use parking_lot::Mutex;
use program::text::{parse_signed, terminal_safe_json};
use program::{Address, Error, Function, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tools::{Context, Effect, Output, Reader, Registry, Tool};

/// Where gathering the pages of one of our lists stops.
const MAX_ITEMS: usize = 200_000;

/// What differs from one server to another.
pub trait Dialect: Sized + Send + Sync + 'static {
    /// The id of the program that a call is about.
    fn binary(call: &Call<Self>) -> Result<String>;
    fn address(view: &View, text: &str) -> Result<Address>;
}

pub struct Route<D> {
    pub name: &'static str,
    pub effect: Effect,
    /// Names with spaces between them. After one, `:i`, `:f`, `:b` or `:l` makes it an integer, a number, a flag or
    /// a list of strings, and `!` makes it required.
    pub arguments: &'static str,
    pub description: &'static str,
    pub run: fn(&Call<D>) -> Result<Value>,
}

/// A string is shown bare, and anything else as indented JSON.
#[derive(Serialize)]
pub struct Reply(pub Value);

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::String(text) => f.write_str(text),
            value => f.write_str(&terminal_safe_json(&format!("{value:#}"))),
        }
    }
}

/// Each argument's name and JSON type, and whether it is required.
pub fn parameters(arguments: &str) -> impl Iterator<Item = (&str, &'static str, bool)> {
    arguments.split_whitespace().map(|word| {
        let bare = word.trim_end_matches('!');
        let (name, letter) = bare.split_once(':').unwrap_or((bare, ""));
        let kinds = [("i", "integer"), ("f", "number"), ("b", "boolean"), ("l", "array")];
        (name, kinds.iter().find(|it| it.0 == letter).map_or("string", |it| it.1), word.ends_with('!'))
    })
}

pub fn schema(arguments: &str) -> Map<String, Value> {
    let property = |(name, kind, _): (&str, &str, bool)| {
        let mut property = json!({ "type": kind });
        if kind == "array" {
            property["items"] = json!({ "type": "string" });
        }
        (name.to_owned(), property)
    };
    let properties = Map::from_iter(parameters(arguments).map(property));
    let required = Vec::from_iter(parameters(arguments).filter(|it| it.2).map(|it| it.0));
    let fields =
        [("type", "object".into()), ("properties", properties.into()), ("required", required.into())];
    fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

/// What all of a profile's calls share.
pub struct Shared<D> {
    dialect: D,
    ours: Registry,
    /// Many edits read a value and write it back, so those of one program take turns.
    turns: Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

impl<D: Dialect> Shared<D> {
    pub fn new(dialect: D, ours: Registry) -> Arc<Self> {
        Arc::new(Self { dialect, ours, turns: Mutex::default() })
    }

    pub fn tool(self: &Arc<Self>, route: &'static Route<D>, name: &'static str, arguments: &str) -> Tool {
        let shared = self.clone();
        let run = move |context: &Context, given: Value| -> Result<Box<dyn Output>> {
            let processes = context.processes.clone();
            let call = Call {
                context: Context {
                    processes,
                    ..Context::new(context.engine, context.author.clone(), Reader::Script)
                },
                dialect: &shared.dialect,
                ours: &shared.ours,
                given: Fields(given),
                view: OnceCell::new(),
            };
            if let Some((missing, ..)) = parameters(route.arguments).find(|it| it.2 && call.0[it.0].is_null())
            {
                let all = Vec::from_iter(parameters(route.arguments).map(|it| it.0)).join(", ");
                return Err(
                    Error::invalid(format!("{name} needs `{missing}`")).hint(format!("it takes {all}"))
                );
            }
            let edited = (route.effect == Effect::Annotate).then(|| D::binary(&call)).transpose()?;
            let turn = edited.map(|id| shared.turns.lock().entry(id).or_default().clone());
            let _turn = turn.as_ref().map(|it| it.lock());
            Ok(Box::new(Reply((route.run)(&call)?)))
        };
        Tool::untyped(name, route.effect, schema(arguments), run, route.description)
    }
}

/// An object's fields, read leniently. An empty string counts as absent.
pub struct Fields(pub Value);

pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

impl Fields {
    /// `names` may be several, with `|` between them. The first that is there counts.
    pub fn optional(&self, names: &str) -> Option<String> {
        names.split('|').map(|name| text_of(&self.0[name])).find(|it| !it.trim().is_empty())
    }

    pub fn or_empty(&self, names: &str) -> String {
        self.optional(names).unwrap_or_default()
    }

    pub fn text(&self, names: &str) -> Result<String> {
        self.optional(names).ok_or_else(|| Error::invalid(format!("give `{}`", names.replace('|', "` or `"))))
    }

    pub fn integer(&self, name: &str, default: i64) -> Result<i64> {
        let Some(text) = self.optional(name) else { return Ok(default) };
        let number = parse_signed(text.trim().trim_end_matches(".0")).map(|it| it as i64);
        number.ok_or_else(|| Error::invalid(format!("`{name}` is not a whole number: `{text}`")))
    }

    pub fn count(&self, name: &str, default: usize) -> Result<usize> {
        let number = self.integer(name, default as i64)?;
        number.try_into().map_err(|_| Error::invalid(format!("`{name}` must not be negative")))
    }

    pub fn fraction(&self, name: &str, default: f64) -> Result<f64> {
        let read = |text: String| {
            text.trim().parse().map_err(|_| Error::invalid(format!("`{name}` is not a number")))
        };
        self.optional(name).map_or(Ok(default), read)
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        self.optional(name).map(|it| ["true", "1", "yes"].contains(&it.trim().to_lowercase().as_str()))
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.switch(name).unwrap_or(default)
    }

    /// A list or an object, also if it is given as JSON text.
    pub fn json(&self, name: &str) -> Result<Value> {
        match &self.0[name] {
            Value::String(text) if text.trim().is_empty() => Ok(Value::Null),
            Value::String(text) => {
                program::json::check_size(text.as_bytes())?;
                serde_json::from_str(text.trim_start_matches('\u{feff}'))
                    .map_err(|error| Error::invalid(format!("`{name}` is not JSON: {error}")))
            }
            other => Ok(other.clone()),
        }
    }

    /// A list of objects, or a lone one.
    pub fn records(&self, name: &str) -> Result<Vec<Self>> {
        let all = match self.json(name)? {
            Value::Null => Vec::new(),
            Value::Array(all) => all,
            one => vec![one],
        };
        let record = |it: Value| it.is_object().then_some(Self(it));
        let all = all.into_iter().map(record).collect::<Option<_>>();
        all.ok_or_else(|| Error::invalid(format!("`{name}` must be a list of objects")))
    }

    pub fn pairs(&self, name: &str) -> Result<Vec<(String, Value)>> {
        match self.json(name)? {
            Value::Null => Ok(Vec::new()),
            Value::Object(all) => Ok(all.into_iter().collect()),
            _ => Err(Error::invalid(format!("`{name}` must be an object"))),
        }
    }

    /// A list, or text with commas.
    pub fn words(&self, name: &str) -> Vec<String> {
        match self.json(name) {
            Ok(Value::Array(all)) => all.iter().map(text_of).collect(),
            _ => self
                .or_empty(name)
                .split(',')
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty())
                .collect(),
        }
    }
}

pub struct Call<'c, D> {
    pub context: Context<'c>,
    pub dialect: &'c D,
    ours: &'c Registry,
    given: Fields,
    view: OnceCell<View>,
}

impl<D> std::ops::Deref for Call<'_, D> {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.given
    }
}

impl<D: Dialect> Call<'_, D> {
    /// It stays as it was before this call's edits.
    pub fn view(&self) -> Result<&View> {
        match self.view.get() {
            Some(view) => Ok(view),
            None => self.fresh_view().map(|view| self.view.get_or_init(|| view)),
        }
    }

    pub fn fresh_view(&self) -> Result<View> {
        self.context.view(&D::binary(self)?)
    }

    pub fn place(&self, text: &str) -> Result<Address> {
        D::address(self.view()?, text.trim())
    }

    pub fn address(&self, names: &str) -> Result<Address> {
        self.place(&self.text(names)?)
    }

    pub fn function_at(&self, text: &str) -> Result<&Function> {
        self.view()?.resolve_function(&self.place(text)?.to_string())
    }

    pub fn function(&self, names: &str) -> Result<&Function> {
        self.function_at(&self.text(names)?)
    }

    /// Calls one of our tools, by default on this call's program.
    pub fn ours(&self, tool: &str, mut arguments: Value) -> Result<Value> {
        if arguments["binary"].is_null() {
            arguments["binary"] = D::binary(self)?.into();
        }
        Ok(self.ours.find(tool)?.call(&self.context, arguments)?.json())
    }

    /// The items of every page.
    pub fn all(&self, tool: &str, mut arguments: Value) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        arguments["limit"] = 10_000.into();
        loop {
            let mut page = self.ours(tool, arguments.clone())?;
            items.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            arguments["cursor"] = page["next_cursor"].take();
            match arguments["cursor"].is_null() {
                true => return Ok(items),
                false if items.len() >= MAX_ITEMS => {
                    return Err(Error::invalid(format!("there are more than {MAX_ITEMS} results"))
                        .hint("narrow the search"));
                }
                false => {}
            }
        }
    }

    /// Lands the edits as one change. Returns what `annotate` does.
    pub fn annotate(&self, edits: Vec<Value>) -> Result<Value> {
        if edits.is_empty() {
            return Ok(json!({ "change": null, "edits": [], "notes": [] }));
        }
        self.ours("annotate", json!({ "edits": edits, "dry_run": self.flag("dry_run", false) }))
    }
}

pub fn edit(action: &str, target: impl ToString, value: impl ToString) -> Value {
    json!({ "action": action, "target": target.to_string(), "value": value.to_string() })
}

pub fn variable_edit(action: &str, function: Address, variable: &str, value: &str) -> Value {
    json!({ "action": action, "target": function, "variable": variable, "value": value })
}

/// An address in one of our results.
pub fn address_in(value: &Value) -> Address {
    Address(value.as_str().and_then(program::text::parse_number).unwrap_or(0))
}

/// An object with the fields of both. The second's win.
pub fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

pub fn regex(pattern: &str, is_case_sensitive: bool) -> Result<regex::Regex> {
    tools::pattern(&format!("/{}{pattern}/", if is_case_sensitive { "(?-i)" } else { "(?i)" }))
}
