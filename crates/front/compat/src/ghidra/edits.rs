//! Names, prototypes, variables and the bounds of functions.

use program::{Address, Error, Function, Kind, Result};
use serde_json::{Value, json};

use super::{Call, Endpoint, code, get, hex, land, notes, post};
use crate::call::{Fields, edit, text_of, variable_edit};
use crate::layouts::declaration;
use crate::lookups::{self, Heading};

const LABELS: &str = "address name labels";

pub const ENDPOINTS: &[Endpoint] = &[
    post(
        "rename_function",
        "old_name! new_name! strict_mode",
        "Rename a function, by its name or address.",
        |call| rename(call, call.function("old_name")?.entry),
    ),
    post(
        "rename_symbol",
        "target! new_name! kind old_name",
        "Name whatever is at an address or has a name.",
        |call| rename(call, call.address("target")?),
    ),
    get(
        "can_rename_at_address",
        "address!",
        "Say what is at an address, and which endpoint names it.",
        |call| {
            let (view, address) = (call.view()?, call.address("address")?);
            let (kind, how) = if view.facts().function(address).is_some() {
                ("function", "rename_function")
            } else {
                ("data", "rename_symbol")
            };
            Ok(
                json!({ "can_rename": view.image().is_mapped(address), "type": kind, "suggested_operation": how, "current_name": view.name(address) }),
            )
        },
    ),
    post("create_label", LABELS, "Name an address, or each of `labels`.", |call| {
        let edits = each_label(call, |label| label.text("name"))?;
        land(
            call,
            edits.clone(),
            json!({ "labels_created": edits.len(), "labels_skipped": 0, "labels_failed": 0 }),
        )
    }),
    post("delete_label", LABELS, "Take the name of an address away, or of each of `labels`.", |call| {
        let edits = each_label(call, |_| Ok(String::new()))?;
        land(call, edits.clone(), json!({ "deleted_count": edits.len(), "labels_deleted": edits.len() }))
    }),
    post(
        "rename_variables",
        "function_address! variable_renames! force_individual:b",
        "Rename variables, all or none.",
        |call| {
            let edits = per_variable(call, "rename", "variable_renames")?;
            land(call, edits.clone(), json!({ "variables_renamed": edits.len(), "variables_failed": 0 }))
        },
    ),
    post(
        "set_variable_type",
        "function_address! variable_name! new_type!",
        "Give a variable a type.",
        |call| {
            let (name, ty) = (call.text("variable_name")?, call.text("new_type")?);
            land(
                call,
                vec![variable_edit("retype", own(call)?.entry, &name, &ty)],
                json!({ "variable": name, "type": ty }),
            )
        },
    ),
    post(
        "set_variables",
        "function_address! variables!",
        "Give variables names and types: {old: {name, type}}.",
        set_variables,
    ),
    post(
        "set_function_this_type",
        "function_address! this_type!",
        "Give the first parameter a type.",
        |call| {
            let (function, ty) = (own(call)?, call.text("this_type")?);
            let first = Heading::of(call.view()?, function)?.parameters().next().map(|it| it.id.0.clone());
            let first = first.ok_or_else(|| {
                Error::invalid("the function has no parameter").hint("use set_function_prototype")
            })?;
            land(
                call,
                vec![variable_edit(
                    "retype",
                    function.entry,
                    &first,
                    &format!("{} *", ty.trim_end_matches([' ', '*'])),
                )],
                json!({}),
            )
        },
    ),
    post(
        "set_function_prototype",
        "function_address! prototype! calling_convention",
        "Give a function a prototype, and its name.",
        |call| {
            land(
                call,
                prototype(call)?,
                json!({ "address": hex(own(call)?.entry), "prototype": call.text("prototype")? }),
            )
        },
    ),
    get(
        "validate_function_prototype",
        "function_address! prototype! calling_convention",
        "Check a prototype.",
        |call| {
            let (view, entry) = (call.view()?, own(call)?.entry);
            let intent = engine::Intent {
                action: engine::Action::Prototype,
                target: Some(entry.to_string()),
                variable: None,
                value: call.text("prototype")?,
            };
            Ok(view.propose(&[intent]).map_or_else(
                |it| json!({ "valid": false, "reason": it.1.to_string() }),
                |_| json!({ "valid": true, "warnings": [] }),
            ))
        },
    ),
    post(
        "set_function_no_return",
        "function_address! no_return:b!",
        "Say whether a function never returns.",
        |call| {
            let never = call.flag("no_return", false);
            land(
                call,
                vec![edit("returns", own(call)?.entry, if never { "no" } else { "yes" })],
                json!({ "function_no_return": never }),
            )
        },
    ),
    post(
        "batch_rename_function_components",
        "function_address! function_name parameter_renames local_renames return_type",
        "Rename a function and its variables, and set its result's type.",
        components,
    ),
    post(
        "batch_apply_documentation",
        "address! name prototype calling_convention variable_types variable_renames plate_comment decompiler_comments \
         disassembly_comments goto:b score:b",
        "Give a function its name, prototype, variables and comments as one change.",
        document,
    ),
    post(
        "create_function",
        "address! name disassemble_first:b",
        "Say that a function starts at an address.",
        create,
    ),
    post("delete_function", "address!", "Say that no function starts at an address.", |call| {
        let function = own(call)?;
        land(
            call,
            vec![edit("function", function.entry, "no")],
            json!({ "deleted_function": call.view()?.name(function.entry), "body_size": function.size() }),
        )
    }),
    post(
        "clear_flow_and_repair",
        "start_address! end_address",
        "Take back the corrections to the flow in a range.",
        repair,
    ),
];

fn own<'c>(call: &'c Call) -> Result<&'c Function> {
    call.function("function_address|address")
}

fn rename(call: &Call, address: Address) -> Result<Value> {
    let fields = json!({ "address": hex(address), "old_name": call.view()?.name(address), "new_name": call.text("new_name")? });
    land(call, vec![edit("rename", address, call.text("new_name")?)], fields)
}

fn each_label(call: &Call, name: fn(&Fields) -> Result<String>) -> Result<Vec<Value>> {
    let labels = call.records("labels")?;
    let all = if labels.is_empty() { vec![&**call] } else { labels.iter().collect() };
    all.into_iter().map(|it| Ok(edit("rename", call.place(&it.text("address")?)?, name(it)?))).collect()
}

fn per_variable(call: &Call, action: &str, argument: &str) -> Result<Vec<Value>> {
    let entry = own(call)?.entry;
    Ok(call
        .pairs(argument)?
        .iter()
        .map(|(old, new)| variable_edit(action, entry, old, &text_of(new)))
        .collect())
}

fn set_variables(call: &Call) -> Result<Value> {
    let (entry, all) = (
        own(call)?.entry,
        Vec::from_iter(call.pairs("variables")?.into_iter().map(|it| (it.0, Fields(it.1)))),
    );
    let [types, names] = [("retype", "type"), ("rename", "name")].map(|(action, field)| {
        Vec::from_iter(
            all.iter().filter_map(|(old, it)| Some(variable_edit(action, entry, old, &it.optional(field)?))),
        )
    });
    let fields = json!({ "types_set": types.len(), "names_set": names.len(), "failed": 0 });
    land(call, [types, names].concat(), fields)
}

/// In Ghidra a prototype names its function too.
fn prototype(call: &Call) -> Result<Vec<Value>> {
    let (entry, Some(text)) = (own(call)?.entry, call.optional("prototype")) else { return Ok(Vec::new()) };
    let before = text.split('(').next().unwrap_or_default().trim_end();
    let name = before.rsplit([' ', '*']).next().filter(|it| it.len() < before.len()).unwrap_or_default();
    let convention =
        call.optional("calling_convention").filter(|it| it.starts_with("__") && !text.contains(it.as_str()));
    let is_x86 = call.view()?.image().arch == program::Arch::X86;
    let (result, rest) = text.split_at(before.len() - name.len());
    let text = format!("{result} {} {rest}", convention.filter(|_| is_x86).unwrap_or_default());
    let is_new = !name.is_empty()
        && !name.starts_with("FUN_")
        && name != call.view()?.name(entry)
        && call.optional("name").is_none();
    Ok([edit("prototype", entry, text)]
        .into_iter()
        .chain(is_new.then(|| edit("rename", entry, name)))
        .collect())
}

fn components(call: &Call) -> Result<Value> {
    let (function, name) = (own(call)?, call.optional("function_name"));
    let (parameters, locals) =
        (per_variable(call, "rename", "parameter_renames")?, per_variable(call, "rename", "local_renames")?);
    let fields = json!({ "function_renamed": name.is_some(), "parameters_renamed": parameters.len(), "locals_renamed": locals.len() });
    let mut edits =
        [Vec::from_iter(name.map(|it| edit("rename", function.entry, it))), parameters, locals].concat();
    if let Some(result) = call.optional("return_type") {
        let list = Heading::of(call.view()?, function)?.list;
        edits.insert(0, edit("prototype", function.entry, declaration(&result, &format!("f{list}"))));
    }
    land(call, edits, fields)
}

fn document(call: &Call) -> Result<Value> {
    let entry = own(call)?.entry;
    let name = Vec::from_iter(call.optional("name").map(|it| edit("rename", entry, it)));
    let variables =
        [per_variable(call, "retype", "variable_types")?, per_variable(call, "rename", "variable_renames")?]
            .concat();
    let edits = [prototype(call)?, name, variables, notes::comment_edits(call, entry)?].concat();
    let mut result = land(call, edits, json!({ "address": hex(entry) }))?;
    if call.flag("score", true) {
        result["completeness"] = super::documentation::score(call, entry)?;
    }
    Ok(result)
}

fn create(call: &Call) -> Result<Value> {
    let address = call.address("address")?;
    let edits = [edit("function", address, "yes")]
        .into_iter()
        .chain(call.optional("name").map(|it| edit("rename", address, it)));
    let mut result =
        land(call, edits.collect(), json!({ "address": hex(address), "entry_point": hex(address) }))?;
    let view = call.fresh_view()?;
    result["function_name"] = view.name(address).into();
    result["body_size"] = view.facts().function(address).map(Function::size).into();
    Ok(result)
}

/// The analysis starts from the bytes each time, so only a correction can have led it astray.
fn repair(call: &Call) -> Result<Value> {
    let (view, start) = (call.view()?, call.address("start_address")?);
    let span = code::range(
        call,
        view.program()
            .function_around(start)
            .map_or(1, |it| lookups::end(it).0.saturating_sub(start.0).max(1)),
    )?;
    let kinds = [
        (Kind::Data, "data"),
        (Kind::Returns, "returns"),
        (Kind::FunctionSize, "function_size"),
        (Kind::JumpTargets, "jump_targets"),
    ];
    let given = kinds.into_iter().flat_map(|(kind, action)| {
        view.knowledge().all(kind).map(move |it| (view.image().address(it.0.rva), action))
    });
    let edits = given.filter(|it| span.contains(it.0)).map(|(address, action)| edit(action, address, ""));
    land(
        call,
        edits.collect(),
        json!({ "start_address": hex(span.start), "end_address_exclusive": hex(span.end) }),
    )
}
