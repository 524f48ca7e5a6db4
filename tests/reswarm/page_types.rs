//! The page's types for the tools' results are generated from their schemas.

use serde_json::Value;

use crate::support::Home;

const FILE: &str = "crates/front/server/web/schemas.d.ts";

/// `depth` is how far the line that it starts on is indented.
fn typescript(schema: &Value, depth: usize) -> String {
    let list = |key: &str| schema[key].as_array();
    let union = |parts: Vec<String>| format!("({})", parts.join(" | "));
    if let Some(value) = schema.get("const") {
        return value.to_string();
    }
    if let Some(values) = list("enum") {
        return union(values.iter().map(Value::to_string).collect());
    }
    let choices = list("oneOf").or(list("anyOf"));
    let choices = choices.map(|all| {
        let text = union(all.iter().map(|choice| typescript(choice, depth)).collect());
        if all.iter().filter(|choice| choice["type"] == "object").count() > 1 {
            format!("OneOf<{text}>")
        } else {
            text
        }
    });
    let own = match &schema["type"] {
        Value::Array(kinds) => Some(union(kinds.iter().map(|kind| of_kind(kind, schema, depth)).collect())),
        Value::Null => None,
        kind => Some(of_kind(kind, schema, depth)),
    };
    match (own, choices) {
        (Some(own), Some(choices)) => format!("({own} & {choices})"),
        (own, choices) => own.or(choices).unwrap_or("unknown".into()),
    }
}

fn of_kind(kind: &Value, schema: &Value, depth: usize) -> String {
    match (kind.as_str().unwrap(), schema["properties"].as_object()) {
        ("integer", _) => "number".into(),
        ("array", _) => format!("{}[]", typescript(&schema["items"], depth)),
        ("object", None) => format!("Record<string, {}>", typescript(&schema["additionalProperties"], depth)),
        ("object", Some(properties)) => {
            let indent = "  ".repeat(depth);
            let lines = properties.iter().map(|(name, property)| {
                let is_required =
                    schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
                format!(
                    "{indent}  {name}{}: {};\n",
                    if is_required { "" } else { "?" },
                    typescript(property, depth + 1)
                )
            });
            format!("{{\n{}{indent}}}", String::from_iter(lines))
        }
        (plain, _) => plain.into(),
    }
}

#[test]
fn the_pages_types_are_current() {
    let tools: Value =
        serde_json::from_str(&fixtures::run(Home::new().command().args(["tools", "--json"]))).unwrap();
    let mut text =
        "// Generated from the tools' schemas, by `UPDATE_EXPECT=1 cargo test page_types`.\n\n".to_owned();
    text += "interface Results {\n";
    for tool in tools.as_array().unwrap() {
        text +=
            &format!("  {}: {};\n", tool["name"].as_str().unwrap(), typescript(&tool["output_schema"], 1));
    }
    text += "}\n";
    expect_test::expect_file![fixtures::root().join(FILE)].assert_eq(&text);
}
