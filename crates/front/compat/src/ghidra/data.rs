//! Memory, and the globals in it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use program::{Address, Result};
use serde_json::{Value, json};

use super::{Call, Endpoint, ask, get, graphs, has, hex, land, notes, paged, post};
use crate::call::{Fields, edit, joined};
use crate::layouts::declaration;
use crate::lookups::{self, Global};

const MAX_BYTES: usize = 16 << 20;

pub const ENDPOINTS: &[Endpoint] = &[
    get("read_memory", "address! length:i", "Read bytes.", |call| {
        let (address, bytes) = read(call, 16)?;
        Ok(
            json!({ "address": hex(address), "length": bytes.len(), "hex": ::hex::encode(&bytes), "data": bytes }),
        )
    }),
    get(
        "inspect_memory_content",
        "address! length:i detect_strings:b",
        "Read bytes, and say whether they are text.",
        inspect,
    ),
    get(
        "list_globals",
        "offset:i limit:i filter type_filter min_xrefs:i include_all_sections:b name_substring",
        "List the globals. Each filter is all, defined or undefined.",
        |call| {
            let line = |(it, count): (Global, usize)| {
                format!("{} @ {} [Label] ({}) xrefs={count}", it.name, hex(it.address), type_of(&it))
            };
            paged(
                call,
                "globals",
                globals(call, "all")?.into_iter().map(line).filter(|it| has(call, "name_substring", it)),
            )
        },
    ),
    get("list_data_items", "offset:i limit:i", "List the globals.", |call| {
        paged(call, "data_items", globals(call, "all")?.into_iter().map(item))
    }),
    get(
        "list_data_items_by_xrefs",
        "offset:i limit:i format filter type_filter min_xrefs:i include_all_sections:b",
        "List the globals, the most used first.",
        |call| {
            let mut all = globals(call, "defined")?;
            all.sort_by_key(|it| Reverse(it.1));
            paged(call, "data_items", all.into_iter().map(item))
        },
    ),
    ask(
        "analyze_data_region",
        "address! max_scan_bytes:i include_xref_map:b include_assembly_patterns:b include_boundary_detection:b",
        "Find where the data at an address ends, and what refers into it.",
        |call| region(call, "max_scan_bytes", 1024),
    ),
    ask(
        "detect_array_bounds",
        "address! analyze_loop_bounds:b analyze_indexing:b max_scan_range:i",
        "Estimate an array's size from what follows it.",
        |call| {
            let region = region(call, "max_scan_range", 2048)?;
            let (size, stride) =
                (region["byte_span"].as_u64().unwrap_or(0), region["stride_detected"].as_u64().unwrap_or(1));
            Ok(
                json!({ "address": region["start_address"], "estimated_size": size, "stride": stride, "element_count": size / stride,
            "confidence": "low", "detection_method": "the next name, string or section" }),
            )
        },
    ),
    ask(
        "get_field_access_context",
        "struct_address! field_offset:i num_examples:i",
        "Show the code that uses a global's field.",
        |call| {
            let (view, address) =
                (call.view()?, call.address("struct_address")? + call.count("field_offset", 0)? as u64);
            let example = |it: Value| {
                let text =
                    lookups::instruction(view, call.place(it["from_address"].as_str().unwrap_or_default())?)?
                        .text;
                Ok(
                    json!({ "access_address": it["from_address"], "ref_type": it["type"], "assembly": text, "function_name": it["from_function"] }),
                )
            };
            let all = graphs::references(view, address, true)?
                .into_iter()
                .filter(|it| it["from_function"].is_string());
            Ok(
                json!({ "field_address": hex(address), "examples": all.take(call.count("num_examples", 5)?).map(example).collect::<Result<Vec<_>>>()? }),
            )
        },
    ),
    post(
        "apply_data_type",
        "address! type_name! clear_existing:b strict_mode",
        "Give a global a type.",
        |call| set(call, call.optional("type_name")),
    ),
    post(
        "set_global",
        "address! name type_name array_length:i plate_comment strict_mode allow_evict:b",
        "Give a global its name, type and comment as one change.",
        |call| {
            let length =
                Some(call.count("array_length", 0)?).filter(|it| *it > 0).map(|it| format!("[{it}]"));
            set(call, call.optional("type_name").map(|it| declaration(&it, &length.unwrap_or_default())))
        },
    ),
    post(
        "apply_data_classification",
        "address! classification! name comment type_definition",
        "As set_global, with the type as {type}, {element_type, count} or {name}.",
        |call| {
            let given = Fields(call.json("type_definition")?);
            let count = given.optional("count").map(|it| format!("[{it}]")).unwrap_or_default();
            set(
                call,
                given.optional("type|element_type|element_struct|name").map(|it| declaration(&it, &count)),
            )
        },
    ),
];

fn read(call: &Call, default: usize) -> Result<(Address, Vec<u8>)> {
    let address = call.address("address")?;
    Ok((address, lookups::read(call.view()?, address, call.count("length", default)?, MAX_BYTES)?))
}

fn inspect(call: &Call) -> Result<Value> {
    let (address, bytes) = read(call, 64)?;
    let is_printable = |it: &u8| (b' '..=b'~').contains(it);
    let (count, end) =
        (bytes.iter().filter(|it| is_printable(it)).count(), bytes.iter().position(|it| *it == 0));
    let text = Some(&bytes[..end.unwrap_or(bytes.len())])
        .filter(|it| it.len() >= 4 && it.iter().all(|it| is_printable(it) || it.is_ascii_whitespace()));
    let text = text.filter(|_| call.flag("detect_strings", true)).map(String::from_utf8_lossy);
    Ok(json!({
        "address": hex(address), "bytes_read": bytes.len(), "hex_dump": Vec::from_iter(bytes.iter().map(|it| format!("{it:02X}"))).join(" "),
        "ascii_repr": String::from_iter(bytes.iter().map(|it| if is_printable(it) { char::from(*it) } else { '.' })),
        "printable_count": count, "printable_ratio": count as f64 / bytes.len() as f64, "null_terminator_at": end.map_or(-1, |it| it as i64),
        "max_consecutive_printable": bytes.split(|it| !is_printable(it)).map(<[u8]>::len).max(), "is_likely_string": text.is_some(),
        "suggested_type": text.as_ref().map(|it| format!("char[{}]", it.len() + 1)), "string_length": text.as_ref().map_or(0, |it| it.len() + 1),
        "detected_string": text,
    }))
}

pub fn type_of(global: &Global) -> &str {
    if global.ty.is_empty() { "undefined" } else { &global.ty }
}

/// Each with the count of its references.
fn globals(call: &Call, default_filter: &str) -> Result<Vec<(Global, usize)>> {
    let (view, least) = (call.view()?, call.count("min_xrefs", 1)?);
    let (names, types) =
        (call.optional("filter").unwrap_or(default_filter.into()), call.or_empty("type_filter"));
    let passes = |filter: &str, is_defined: bool| filter != if is_defined { "undefined" } else { "defined" };
    let counts = lookups::reference_counts(view)?;
    let all =
        lookups::globals(view)?.into_iter().map(|it| (counts.get(&it.address).copied().unwrap_or(0), it));
    let keep = |(count, it): (usize, Global)| {
        let is_named = view.own_name(it.address).is_some();
        (passes(&names, is_named) && passes(&types, !it.ty.is_empty()) && (is_named || count >= least))
            .then_some((it, count))
    };
    Ok(all.filter_map(keep).collect())
}

fn item((it, count): (Global, usize)) -> Value {
    json!({ "label": it.name, "name": it.name, "address": hex(it.address), "type": type_of(&it), "size": it.size, "xref_count": count })
}

fn region(call: &Call, argument: &str, default: usize) -> Result<Value> {
    let (view, start) = (call.view()?, call.address("address")?);
    let (own, facts) = (lookups::global(view, start)?, view.facts());
    let given = view.knowledge().names().map(|it| view.image().address(it.0));
    let others =
        facts.names.iter().map(|it| it.address).chain(given).chain(facts.strings.iter().map(|it| it.address));
    let others =
        others.chain(view.image().layout().into_iter().map(|it| it.span.end)).filter(|it| *it > start);
    let end = if own.size > 0 {
        start + u64::from(own.size)
    } else {
        others.fold(start + call.count(argument, default)?.max(1) as u64, Address::min)
    };
    let mut inside = BTreeMap::<_, Vec<_>>::new();
    for it in view.program().references()?.iter().filter(|it| (start..end).contains(&it.to)) {
        inside.entry(it.to).or_default().push(hex(it.from));
    }
    let places = Vec::from_iter(inside.keys().copied());
    let text = facts.string_around(start).map(|it| &it.text);
    let hint = if text.is_some() {
        "STRING"
    } else if places.len() > 1 {
        "STRUCTURE"
    } else if end - start > 8 {
        "ARRAY"
    } else {
        "PRIMITIVE"
    };
    Ok(json!({
        "start_address": hex(start), "end_address": hex(end.offset(-1)), "byte_span": end - start,
        "xref_count": inside.values().map(Vec::len).sum::<usize>(), "unique_xref_addresses": Vec::from_iter(inside.values().flatten()),
        "xref_map": Value::from_iter(inside.iter().map(|(to, from)| (hex(*to), from.clone()))), "classification_hint": hint,
        "stride_detected": places.windows(2).map(|it| it[1] - it[0]).min().unwrap_or(1), "current_name": own.name,
        "current_type": type_of(&own), "is_likely_string": text.is_some(), "detected_string": text,
    }))
}

fn set(call: &Call, ty: Option<String>) -> Result<Value> {
    let (view, address) = (call.view()?, call.address("address")?);
    let is_text = ty.as_ref().is_some_and(|it| ["string", "TerminatedCString"].contains(&it.trim()));
    let text = view
        .facts()
        .string_around(address)
        .filter(|_| is_text)
        .map(|it| format!("char[{}]", it.span().end - address + 1));
    let ty = text.or(ty).map(|it| if it.trim() == "pointer" { "void *".into() } else { it });
    let measured = ty.as_ref().map(|it| view.measure(it)).transpose()?;
    let comment = call
        .optional("plate_comment|comment")
        .map(|it| notes::comments(view, address).with("plate", &it).edit());
    let edits = [
        ty.map(|it| edit("retype", address, it)),
        call.optional("name").map(|it| edit("rename", address, it)),
        comment,
    ];
    let fields = measured.map_or(json!({}), |it| json!({ "type_name": it.text, "size": it.size }));
    land(
        call,
        edits.into_iter().flatten().collect(),
        joined(json!({ "address": hex(address), "name": call.optional("name") }), fields),
    )
}
