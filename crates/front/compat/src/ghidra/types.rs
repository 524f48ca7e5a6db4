//! Listing types, and making those that are not structures.

use program::inspection::{Defined, StatedType};
use program::text::parse_signed;
use program::{Error, ErrorCode, Kind, Result};
use serde_json::{Value, json};

use super::{Call, Endpoint, get, has, land, paged, post};
use crate::call::{edit, joined, text_of, variable_edit};
use crate::layouts::{self, declaration, identifier};

const ANY: &str = "struct|union|enum|typedef";
const BUILT_IN: &str = "void bool char byte word dword qword short ushort int uint long ulong longlong ulonglong float double \
    undefined1 undefined2 undefined4 undefined8 int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t size_t";

pub const ENDPOINTS: &[Endpoint] = &[
    get(
        "list_data_types",
        "category offset:i limit:i",
        "List the types. A category is struct, union, enum or typedef.",
        |call| {
            let all =
                layouts::all(call.view()?)?.into_iter().filter(|it| has(call, "category", it.keyword.text()));
            paged(
                call,
                "data_types",
                all.map(|it| format!("{0} | {1} | {2} bytes | /{0}", it.name, it.keyword.text(), it.size)),
            )
        },
    ),
    get("search_data_types", "pattern! offset:i limit:i", "Find types by a part of their name.", |call| {
        let (mut all, pattern) = (layouts::all(call.view()?)?, call.text("pattern")?);
        all.extend(
            layouts::find(call.view()?, &pattern, ANY)
                .ok()
                .filter(|found| all.iter().all(|it| it.name != found.name)),
        );
        let all = all.into_iter().filter(|it| has(call, "pattern", &it.name));
        paged(call, "matches", all.map(|it| format!("{0} | Size: {1} | Path: /{0}", it.name, it.size)))
    }),
    get("get_valid_data_types", "category", "List the built-in types.", |call| {
        let known = |all: &'static str| {
            Vec::from_iter(all.split(' ').filter(|it| call.view().and_then(|view| view.measure(it)).is_ok()))
        };
        call.view()?;
        Ok(
            json!({ "builtin_types": known(BUILT_IN), "windows_types": known("BOOL BYTE WORD DWORD QWORD HANDLE LPCSTR LPVOID SIZE_T") }),
        )
    }),
    get("get_type_size", "type_name!", "Measure a type.", |call| {
        let StatedType { text: name, size, .. } = call.view()?.measure(&call.text("type_name")?)?;
        Ok(json!({ "type_name": name, "size": size, "path": format!("/{name}") }))
    }),
    get(
        "validate_data_type",
        "address type_name!",
        "Say whether a type exists, and fits at an address.",
        |call| {
            let (view, name) = (call.view()?, call.text("type_name")?);
            let Ok(StatedType { size, .. }) = view.measure(&name) else {
                return Ok(json!({ "type_name": name, "exists": false, "valid": false }));
            };
            let address = call.optional("address").map(|it| call.place(&it)).transpose()?;
            let fits = address.is_none_or(|it| {
                view.image().is_mapped(it) && view.image().is_mapped(it + u64::from(size.max(1) - 1))
            });
            Ok(
                json!({ "type_name": name, "exists": true, "size": size, "memory_available": fits, "valid": fits }),
            )
        },
    ),
    get("get_enum_values", "enum_name!", "List an enumeration's values.", |call| {
        let found = layouts::find(call.view()?, &call.text("enum_name")?, "enum")?;
        let values = found.members.iter().map(
            |it| json!({ "name": it.name, "value": it.offset as i64, "hex": format!("{:#x}", it.offset) }),
        );
        Ok(json!({ "name": found.name, "size": found.size, "values": Vec::from_iter(values) }))
    }),
    post("create_enum", "name! values! size:i", "Make an enumeration from {name: value}.", create_enum),
    post("create_typedef", "name! base_type!", "Give a type another name.", |call| {
        alias(call, &call.text("name")?, "{}")
    }),
    post(
        "create_pointer_type",
        "base_type! name",
        "Name a pointer type. Without a name, `T *` works anywhere.",
        |call| alias(call, &call.or_empty("name"), "*{}"),
    ),
    post(
        "create_array_type",
        "base_type! length:i name",
        "Name an array type. Without a name, `T[4]` works anywhere.",
        |call| alias(call, &call.or_empty("name"), &format!("{{}}[{}]", call.count("length", 1)?)),
    ),
    post("create_function_signature", "name! return_type! parameters", "Name a type of function.", |call| {
        let parameter = |it: &crate::call::Fields| Ok(declaration(&it.text("type")?, &it.or_empty("name")));
        let all = call.records("parameters")?.iter().map(parameter).collect::<Result<Vec<_>>>()?;
        let (name, list) = (call.text("name")?, if all.is_empty() { "void".into() } else { all.join(", ") });
        let text = format!("typedef {} {}({list});", call.text("return_type")?, identifier(&name)?);
        declare(call, &text, json!({ "name": name, "parameter_count": all.len() }))
    }),
    post("import_data_types", "source! format", "Declare the types in C text.", |call| {
        let result = declare(call, &call.text("source")?, json!({ "parse_succeeded": true }))?;
        Ok(joined(json!({ "types_added": result["edits"].as_array().map_or(0, Vec::len) }), result))
    }),
    post("clone_data_type", "source_type! new_name!", "Copy a type under another name.", |call| {
        let (source, name) =
            (layouts::find(call.view()?, &call.text("source_type")?, ANY)?, free_name(call, "new_name")?);
        declare(
            call,
            &renamed(&source.text, &source.name, &name),
            json!({ "source_type": source.name, "new_name": name }),
        )
    }),
    post("rename_data_type", "old_name! new_name!", "Rename a type, and every use of it.", rename),
    post(
        "delete_data_type",
        "type_name! resolve_demangler_duplicate:b",
        "Remove a type that nothing uses.",
        |call| {
            land(
                call,
                vec![edit("undeclare", "", call.text("type_name")?)],
                json!({ "type_name": call.text("type_name")? }),
            )
        },
    ),
];

pub fn declare(call: &Call, text: &str, fields: Value) -> Result<Value> {
    land(call, vec![edit("declare", "", text)], fields)
}

/// A name that no type has yet.
pub fn free_name(call: &Call, argument: &str) -> Result<String> {
    let name = identifier(&call.text(argument)?)?.to_owned();
    if call.view()?.type_names()?.contains(&name) && layouts::find(call.view()?, &name, ANY).is_ok() {
        return Err(Error::new(ErrorCode::Conflict, format!("the type `{name}` already exists"))
            .hint("change it, or use recreate_struct"));
    }
    Ok(name)
}

/// `declarator` has `{}` where the name goes.
fn alias(call: &Call, name: &str, declarator: &str) -> Result<Value> {
    let base = call.text("base_type")?;
    if name.is_empty() {
        let name = call.view()?.measure(&declaration(&base, &declarator.replace("{}", "")))?.text;
        return land(call, Vec::new(), json!({ "name": name, "base_type": base }));
    }
    let text = format!("typedef {};", declaration(&base, &declarator.replace("{}", identifier(name)?)));
    declare(call, &text, json!({ "name": name, "base_type": base }))
}

fn create_enum(call: &Call) -> Result<Value> {
    let (name, size) = (free_name(call, "name")?, call.count("size", 4)?);
    let value = |(name, value): &(String, Value)| {
        let number = parse_signed(&text_of(value))
            .ok_or_else(|| Error::invalid(format!("the value of `{name}` is not a number")))?;
        Ok(format!("{} = {}", identifier(name)?, number as i64))
    };
    let values = call.pairs("values")?.iter().map(value).collect::<Result<Vec<_>>>()?;
    let base = if size == 4 { String::new() } else { format!(" : uint{}_t", size.saturating_mul(8)) };
    declare(
        call,
        &format!("enum {name}{base} {{ {} }};", values.join(", ")),
        json!({ "name": name, "size": size }),
    )
}

fn renamed(text: &str, old: &str, new: &str) -> String {
    let is_apart = |c: char| !c.is_alphanumeric() && !"_$:".contains(c);
    let piece = |piece: &str| {
        if piece.trim_end_matches(is_apart) == old { piece.replacen(old, new, 1) } else { piece.into() }
    };
    text.split_inclusive(is_apart).map(piece).collect()
}

fn rename(call: &Call) -> Result<Value> {
    let (view, new) = (call.view()?, free_name(call, "new_name")?);
    let Defined { name: old, .. } = layouts::find(view, &call.text("old_name")?, ANY)?;
    let (mut types, mut edits) = (String::new(), vec![edit("undeclare", "", &old)]);
    for (entity, text) in
        view.knowledge().iter().filter(|it| program::text::words(it.1).any(|word| word == old))
    {
        let (address, text) = (view.image().address(entity.rva), renamed(text, &old, &new));
        match entity.kind {
            Kind::Type if entity.key == old => types.insert_str(0, &text),
            Kind::Type => types += &text,
            Kind::Prototype | Kind::DataType => edits.push(edit("retype", address, text)),
            Kind::VariableType => edits.push(variable_edit("retype", address, &entity.key, &text)),
            _ => {}
        }
    }
    edits.insert(0, edit("declare", "", types));
    land(call, edits, json!({ "old_name": old, "new_name": new }))
}
