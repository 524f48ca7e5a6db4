//! The tools that tell about one address.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use program::Type;
use program::{Error, FunctionKind, Result};
use serde_json::{Value, json};

use super::{Call, Route, read};
use crate::call::address_in;
use crate::layouts;
use crate::lookups::{self, Heading};

const AT: &str = "address:i!";
const MAX_BYTES: usize = 10 << 20;

pub const ROUTES: &[Route] = &[
    read("get_bytes", "address:i! size:i!", "Read bytes, as base64.", |call| {
        Ok(json!({ "data": BASE64_STANDARD.encode(bytes(call, call.count("size", 0)?)?) }))
    }),
    read("data_read_byte", AT, "Read a byte.", |call| number(call, 1)),
    read("get_dword_at", AT, "Read a 32-bit number.", |call| number(call, 4)),
    read("get_qword_at", AT, "Read a 64-bit number.", |call| number(call, 8)),
    read(
        "data_read_string",
        "address:i! max_length:i",
        "Read a string, of 256 bytes at most by default.",
        string,
    ),
    read("get_disasm", AT, "Disassemble one instruction.", |call| {
        let page = call.ours("disassemble", json!({ "target": call.address("address")?, "limit": 1 }))?;
        Ok(instruction(&page["items"][0]).into())
    }),
    read("get_instruction_length", AT, "Say how many bytes an instruction has.", |call| {
        Ok(json!({ "length": lookups::instruction(call.view()?, call.address("address")?)?.bytes.len() }))
    }),
    read("get_function_disasm", AT, "Disassemble the function around an address.", |call| {
        let all = call.all("disassemble", json!({ "target": call.function("address")?.entry }))?;
        let lines = all.iter().map(|it| format!("{:08X}: {}", address_in(&it["address"]).0, instruction(it)));
        Ok(json!({ "disassembly": Vec::from_iter(lines).join("\n") }))
    }),
    read("get_decompiled_func", AT, "Decompile the function around an address.", |call| {
        Ok(call.view()?.read_as_c(call.function("address")?, None)?.lines.join("\n").into())
    }),
    read("get_function_info", AT, "Describe the function around an address.", function),
    read("get_type_at", AT, "Show the type at an address.", type_at),
    read("get_name", AT, "Show the name at an address.", |call| {
        let (view, address) = (call.view()?, call.address("address")?);
        let is_named = view.facts().function(address).is_some()
            || view.own_name(address).is_some()
            || !view.references_to(address)?.is_empty();
        Ok(json!({ "name": if is_named { view.name(address) } else { "".into() } }))
    }),
    read("get_function_name", AT, "Show the name of the function around an address.", |call| {
        Ok(json!({ "name": call.view()?.name(call.function("address")?.entry) }))
    }),
    read("get_entry_point", "", "Show where execution starts.", |call| {
        let entry = call.view()?.image().entry.ok_or_else(|| Error::not_found("it has no entry point"))?;
        Ok(json!({ "address": entry.0 }))
    }),
];

fn bytes(call: &Call, size: usize) -> Result<Vec<u8>> {
    lookups::read(call.view()?, call.address("address")?, size, MAX_BYTES)
}

fn number(call: &Call, size: usize) -> Result<Value> {
    let bytes = bytes(call, size)?;
    if bytes.len() < size {
        return Err(Error::not_found(format!("only {} bytes are mapped there", bytes.len())));
    }
    Ok(json!({ "value": call.view()?.image().arch.endian().number(&bytes) }))
}

fn string(call: &Call) -> Result<Value> {
    let (address, most) =
        (call.address("address")?, Some(call.count("max_length", 0)?).filter(|it| *it > 0).unwrap_or(256));
    let wide = call
        .view()?
        .facts()
        .string_around(address)
        .filter(|it| it.address == address && it.encoding.is_wide());
    let bytes = bytes(call, most.min(MAX_BYTES))?;
    let plain =
        || String::from_utf8_lossy(bytes.split(|it| *it == 0).next().unwrap_or_default()).into_owned();
    Ok(json!({ "value": wide.map_or_else(plain, |it| it.text.chars().take(most).collect()) }))
}

fn instruction(item: &Value) -> String {
    let parts = ["text", "note", "comment"].into_iter().filter_map(|it| item[it].as_str());
    Vec::from_iter(parts.map(program::text::one_line)).join(" ; ")
}

fn function(call: &Call) -> Result<Value> {
    let (view, function) = (call.view()?, call.function("address")?);
    // A function that does not decompile still has the rest.
    let heading = Heading::of(view, function).ok();
    let depth =
        |it: &program::Variable| program::text::parse_number(it.id.0.split('@').next()?.split_once('-')?.1);
    let is_exported = view.image().exports.iter().any(|it| it.address == function.entry);
    Ok(json!({
        "address": function.entry.0, "name": view.name(function.entry), "start": function.entry.0,
        "end": lookups::end(function).0, "size": lookups::end(function) - function.entry,
        "frame_size": heading.iter().flat_map(|it| &it.variables).filter_map(depth).max().unwrap_or(0),
        "flags": {
            "is_library": function.kind == FunctionKind::Library, "is_thunk": function.kind == FunctionKind::Thunk,
            "no_return": !function.returns, "has_farseg": false,
            "is_static": !is_exported && view.own_name(function.entry).is_none(),
        },
        "calling_convention": lookups::convention(view, function),
        "return_type": heading.as_ref().map_or("", |it| &it.result),
        "num_args": heading.as_ref().map_or(function.signature.parameters.len(), |it| it.parameters().count()),
    }))
}

fn type_at(call: &Call) -> Result<Value> {
    let view = call.view()?;
    let lookups::Global { address, ty, typed, size, .. } = lookups::global(view, call.address("address")?)?;
    let plain = typed.as_ref().map(Type::plain);
    let is_function = !ty.is_empty() && !lookups::is_data(view, address);
    let is_array = matches!(plain, Some(Type::Array(..)));
    let is = |keyword| matches!(plain, Some(Type::Record(name) | Type::Enum(name, _)) if layouts::find(view, name, keyword).is_ok());
    Ok(json!({
        "address": address.0, "type": ty, "size": size, "is_ptr": matches!(plain, Some(Type::Pointer(_))) && !is_function,
        "is_func": is_function, "is_array": is_array, "is_struct": is("struct"), "is_union": is("union"),
        "is_enum": is("enum"), "has_type": !ty.is_empty(),
    }))
}
