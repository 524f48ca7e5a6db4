//! The schemas of tools. Those of inputs have one plain type for each property: no references, unions or type arrays.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

const KEPT: &[&str] = &["type", "description", "properties", "required", "items", "enum"];

pub fn of<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = simplify(settings.into_generator().into_root_schema_for::<T>().to_value());
    schema.shift_remove("description");
    schema.entry("properties").or_insert(Map::new().into());
    schema
}

/// All that JSON Schema can say of it, with no references.
pub fn of_result<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().for_serialize().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn simplify(schema: Value) -> Map<String, Value> {
    let Value::Object(mut schema) = schema else { return Map::new() };
    // An optional argument is one that may be left out, not one that may be null.
    if let Some(Value::Array(types)) = schema.get("type") {
        let only = types.iter().find(|kind| *kind != "null").cloned().unwrap_or_default();
        schema.insert("type".into(), only);
    }
    schema.retain(|key, _| KEPT.contains(&key.as_str()));
    for (key, value) in &mut schema {
        match (key.as_str(), value) {
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("items", items) => *items = simplify(items.take()).into(),
            ("properties", Value::Object(all)) => {
                all.values_mut().for_each(|it| *it = simplify(it.take()).into())
            }
            _ => {}
        }
    }
    schema
}

/// Each property's name and schema, and whether it is required.
pub fn properties(schema: &Map<String, Value>) -> impl Iterator<Item = (&str, &Value, bool)> {
    let required = schema.get("required").and_then(Value::as_array);
    let all = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    all.map(move |(name, it)| {
        (name.as_str(), it, required.is_some_and(|names| names.iter().any(|it| it == name)))
    })
}
