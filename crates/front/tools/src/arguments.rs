//! Reads arguments as clients really send them: a number as a string, a list as JSON text, one
//! item for a list of them, null for nothing, a map for `names`.

use program::text::parse_number;
use program::{Error, Result};
use serde_json::{Map, Value};

use crate::schema::properties;

/// Converts what can be converted to the schema's types. A misspelt argument is refused, because
/// ignoring it would give a confident answer to another question.
pub fn conform(value: Value, schema: &Map<String, Value>, owner: &str) -> Result<Value> {
    let parsed =
        |text: &str| serde_json::from_str::<Value>(text).ok().filter(|it| it.is_array() || it.is_object());
    Ok(match (schema.get("type").and_then(Value::as_str), value) {
        (Some(kind @ ("object" | "array")), Value::String(text)) => {
            match program::json::check_size(text.as_bytes()).map(|()| parsed(&text))? {
                Some(inner) => return conform(inner, schema, owner),
                None if kind == "array" && schema["items"]["type"] == "string" => vec![text].into(),
                None => text.into(),
            }
        }
        (Some("object"), Value::Object(given)) => conform_object(given, schema, owner)?.into(),
        (Some("object"), Value::Null) => conform_object(Map::new(), schema, owner)?.into(),
        (Some("array"), value) => {
            let items = if let Value::Array(items) = value { items } else { vec![value] };
            let item = schema.get("items").and_then(Value::as_object).unwrap_or(schema);
            let each = |(index, value)| conform(value, item, &format!("{owner}[{index}]"));
            items.into_iter().enumerate().map(each).collect::<Result<Vec<_>>>()?.into()
        }
        (Some("integer"), Value::String(text)) => {
            parse_number(&text).map_or_else(|| text.into(), Value::from)
        }
        (Some("integer"), Value::Number(number)) => match number.as_f64() {
            Some(whole) if number.is_f64() && whole.fract() == 0.0 => (whole as i64).into(),
            _ => number.into(),
        },
        (Some("number"), Value::String(text)) => {
            text.trim().parse::<f64>().map_or_else(|_| text.into(), Value::from)
        }
        (Some("boolean"), Value::String(text)) => {
            text.to_lowercase().parse::<bool>().map_or_else(|_| text.into(), Value::from)
        }
        (Some("string"), Value::Object(pairs)) if owner == "names" => Vec::from_iter(
            pairs.iter().map(|(old, new)| format!("{old}={}", new.as_str().unwrap_or_default())),
        )
        .join(";")
        .into(),
        (Some("string"), Value::Number(number)) => number.to_string().into(),
        (_, value) => value,
    })
}

fn conform_object(
    mut given: Map<String, Value>,
    schema: &Map<String, Value>,
    owner: &str,
) -> Result<Map<String, Value>> {
    let takes =
        || format!("it takes {}", properties(schema).map(|(name, ..)| name).collect::<Vec<_>>().join(", "));
    if let Some(unknown) = given.keys().find(|key| properties(schema).all(|(name, ..)| name != *key)) {
        return Err(Error::invalid(format!("{owner} has no argument `{unknown}`")).hint(takes()));
    }
    let mut conformed = Map::new();
    for (name, property, is_required) in properties(schema) {
        match (given.shift_remove(name).filter(|value| !value.is_null()), property.as_object()) {
            (Some(value), Some(property)) => {
                drop(conformed.insert(name.into(), conform(value, property, name)?))
            }
            _ if is_required => return Err(Error::invalid(format!("{owner} needs `{name}`")).hint(takes())),
            _ => {}
        }
    }
    Ok(conformed)
}

/// Reads arguments as a tool's are read.
pub fn read<T: serde::de::DeserializeOwned + schemars::JsonSchema>(value: Value, owner: &str) -> Result<T> {
    serde_path_to_error::deserialize(conform(value, &crate::schema::of::<T>(), owner)?).map_err(explain)
}

pub fn explain(error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let mut cause = error.inner().to_string();
    // Serde says what it expects by the names of Rust's types.
    if let Some((found, expected)) = cause.rsplit_once(", expected ") {
        let plain = match expected {
            "usize" | "u64" | "u32" | "u16" | "u8" => "a whole number that is not negative",
            "isize" | "i64" | "i32" => "a whole number",
            "f64" | "f32" => "a number",
            other => other,
        };
        cause = format!("{found}, expected {plain}");
    }
    match error.path().to_string().as_str() {
        "." => Error::invalid(format!("bad arguments: {cause}")),
        path => Error::invalid(format!("bad argument `{path}`: {cause}")),
    }
}
