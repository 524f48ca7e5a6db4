//! The tools that change names, types and comments.

use std::time::Instant;

use program::{Address, Edit, Kind, Result};
use serde_json::{Value, json};

use super::{Call, Route, read, write};
use crate::call::{edit, joined, variable_edit};
use crate::comments::Comments;

pub const ROUTES: &[Route] = &[
    write("set_name", "address:i! name!", "Name an address.", |call| {
        set(call, "rename", &call.or_empty("name"))
    }),
    write("rename_global", "address:i! new_name!", "Name a global.", |call| {
        set(call, "rename", &call.text("new_name")?)
    }),
    write("delete_name", "address:i!", "Take a given name away.", |call| set(call, "rename", "")),
    write("set_global_type", "address:i! type!", "Give a global a C type.", |call| {
        set(call, "retype", call.text("type")?.trim().trim_end_matches(';'))
    }),
    write("set_function_type", "address:i! prototype!", "Give a function a C prototype.", |call| {
        set(call, "prototype", &call.text("prototype")?)
    }),
    write("make_function", "address:i!", "Say that a function starts at an address.", |call| {
        set(call, "function", "yes")
    }),
    write("rename_lvar", "function_address:i! lvar_name! new_name!", "Rename a variable.", |call| {
        set_variable(call, "rename", "new_name")
    }),
    write(
        "set_lvar_type",
        "function_address:i! lvar_name! lvar_type!",
        "Give a variable a C type.",
        |call| set_variable(call, "retype", "lvar_type"),
    ),
    write("set_comment", "address:i! comment! repeatable:b", "Comment on an address.", |call| {
        set_comment(call, call.address("address")?, kind(call))
    }),
    read("get_comment", "address:i! repeatable:b", "Show the comment on an address.", |call| {
        Ok(comments(call, call.address("address")?)?.get(kind(call)).into())
    }),
    write("set_func_comment", "address:i! comment!", "Comment on the function around an address.", |call| {
        set_comment(call, call.function("address")?.entry, "plate")
    }),
    read("get_func_comment", "address:i!", "Show the comment on the function around an address.", |call| {
        Ok(comments(call, call.function("address")?.entry)?.get("plate").into())
    }),
    write(
        "set_decompiler_comment",
        "function_address:i! address:i! comment!",
        "Comment on a line of C.",
        |call| {
            call.function("function_address")?;
            set_comment(call, call.address("address")?, "pre")
        },
    ),
    write(
        "import_il2cpp",
        "script_path! il2cpp_path! fields:l",
        "Apply Il2CppDumper's script.json and il2cpp.h.",
        il2cpp,
    ),
    write("import_flutter", "meta_json_path!", "Apply unflutter's metadata.", flutter),
];

fn land(call: &Call, edit: Value) -> Result<Value> {
    call.annotate(vec![edit]).map(|_| json!({ "success": true }))
}

fn set(call: &Call, action: &str, value: &str) -> Result<Value> {
    land(call, edit(action, call.address("address")?, value))
}

fn set_variable(call: &Call, action: &str, value: &str) -> Result<Value> {
    let entry = call.function("function_address")?.entry;
    land(
        call,
        variable_edit(action, entry, &call.text("lvar_name")?, call.text(value)?.trim_end_matches(';')),
    )
}

fn kind(call: &Call) -> &'static str {
    if call.flag("repeatable", false) { "repeatable" } else { "eol" }
}

fn comments(call: &Call, address: Address) -> Result<Comments> {
    let view = call.view()?;
    Ok(Comments::at(view, address, if view.facts().function(address).is_some() { "plate" } else { "eol" }))
}

fn set_comment(call: &Call, address: Address, kind: &str) -> Result<Value> {
    land(call, comments(call, address)?.with(kind, &call.or_empty("comment")).edit())
}

/// Imports a file. `counts` is given each edit's kind and new value, and whether it is about a function.
fn import(call: &Call, arguments: Value, counts: impl Fn(&[(Kind, &str, bool)]) -> Value) -> Result<Value> {
    let start = Instant::now();
    let merged = call.ours("import", joined(arguments, json!({ "overwrite": true })))?;
    let view = call.fresh_view()?;
    let change = view.history()?.into_iter().rfind(|it| json!(it.id) == merged["change"]);
    let is_function = |it: &Edit| view.facts().function(view.image().address(it.entity.rva)).is_some();
    let edits = change.iter().flat_map(|it| &it.edits);
    let edits =
        Vec::from_iter(edits.filter_map(|it| Some((it.entity.kind, it.new.as_deref()?, is_function(it)))));
    let mut result = json!({ "success": true, "duration_seconds": start.elapsed().as_secs_f64(),
        "analysis_tip": "The analysis has taken it in; run_auto_analysis is not needed." });
    if let Some(first) = merged["skipped"][0].as_str() {
        result["warning"] =
            format!("{} entries could not be used, such as {first}", merged["skipped_count"]).into();
    }
    Ok(joined(result, counts(&edits)))
}

fn count(edits: &[(Kind, &str, bool)], kinds: &[Kind]) -> usize {
    edits.iter().filter(|it| kinds.contains(&it.0)).count()
}

fn il2cpp(call: &Call) -> Result<Value> {
    let arguments = json!({ "path": call.text("script_path")?, "header": call.text("il2cpp_path")?, "sections": call.words("fields") });
    import(call, arguments, |edits| {
        let names = || edits.iter().filter(|it| it.0 == Kind::Name);
        let starting = |start: &str| names().filter(|it| !it.2 && it.1.starts_with(start)).count();
        let (strings, methods) = (starting("StringLiteral_"), starting("Method$"));
        json!({
            "functions_defined": count(edits, &[Kind::Function, Kind::Mode]),
            "functions_named": names().filter(|it| it.2).count(), "strings_named": strings,
            "metadata_named": starting("") - strings - methods, "metadata_methods": methods,
            "signatures_applied": count(edits, &[Kind::Prototype]),
        })
    })
}

fn flutter(call: &Call) -> Result<Value> {
    import(call, json!({ "path": call.text("meta_json_path")? }), |edits| {
        json!({
            "functions_created": count(edits, &[Kind::Function, Kind::Mode]), "functions_named": count(edits, &[Kind::Name]),
            "structs_created": count(edits, &[Kind::Type]), "signatures_applied": count(edits, &[Kind::Prototype]),
            "comments_set": count(edits, &[Kind::Comment]),
        })
    })
}
