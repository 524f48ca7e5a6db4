//! Lists of what a program has, and searches.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use program::{Error, FunctionKind, GapGuess, Import, Result};
use serde_json::{Value, json};

use super::{Call, Endpoint, get, has, hex, hex_in, listed, named, paged, paged_by};
use crate::call::{address_in, joined, regex};
use crate::lookups;

const PAGE: &str = "offset:i limit:i";

pub const ENDPOINTS: &[Endpoint] = &[
    get("list_functions", "", "List every function.", |call| {
        let view = call.view()?;
        Ok(listed("functions", view.facts().functions.iter().map(|it| named(view, it.entry))))
    }),
    get("list_functions_enhanced", PAGE, "List the functions, and which are thunks.", |call| {
        paged_by(call, "functions", functions(call)?, 10_000)
    }),
    get("list_methods", PAGE, "List the functions' names.", |call| {
        let view = call.view()?;
        paged(call, "methods", view.facts().functions.iter().map(|it| view.name(it.entry)))
    }),
    get("get_function_count", "", "Count the functions.", |call| {
        Ok(
            json!({ "function_count": call.view()?.facts().functions.len(), "program": call.view()?.program().file_name() }),
        )
    }),
    get(
        "search_functions",
        "name_pattern offset:i limit:i",
        "Find functions by a part of their name.",
        |call| {
            let view = call.view()?;
            let all = view.facts().functions.iter().map(|it| (view.name(it.entry), it.entry));
            paged(
                call,
                "functions",
                all.filter(|it| has(call, "name_pattern", &it.0))
                    .map(|it| format!("{} @ {}", it.0, hex(it.1))),
            )
        },
    ),
    get(
        "search_functions_enhanced",
        "name_pattern min_xrefs:i max_xrefs:i calling_convention has_custom_name:b is_thunk:b is_external:b regex:b sort_by \
         offset:i limit:i",
        "Find functions by name, references and kind.",
        search_functions,
    ),
    get(
        "find_next_undefined_function",
        "start_address criteria pattern direction",
        "Find the next function without a name.",
        next_unnamed,
    ),
    get(
        "find_code_gaps",
        "min_size:i offset:i limit:i",
        "List the bytes among the code that no function has.",
        gaps,
    ),
    get("list_classes", PAGE, "List the C++ classes.", |call| {
        paged(call, "classes", call.view()?.facts().classes.iter().map(|it| it.name.as_str()))
    }),
    get("list_namespaces", PAGE, "List the scopes in functions' names.", |call| {
        let view = call.view()?;
        let scopes = view
            .facts()
            .functions
            .iter()
            .filter_map(|it| Some(view.own_name(it.entry)?.rsplit_once("::")?.0));
        paged(call, "namespaces", BTreeSet::from_iter(scopes))
    }),
    get(
        "list_class_members",
        "class_name! offset:i limit:i",
        "List the functions in a class's scope or tables.",
        members,
    ),
    get("list_segments", PAGE, "List the sections.", |call| {
        let image = call.view()?.image();
        let item = |it: program::Section| {
            json!({ "name": it.name, "start": hex(it.span.start), "end": hex(it.span.end.offset(-1)), "size": it.span.size(),
                "readable": true, "writable": it.permissions.write, "executable": it.permissions.execute,
                "initialized": image.file_offset(it.span.start).is_some() })
        };
        paged(call, "segments", image.layout().into_iter().map(item))
    }),
    get("list_imports", PAGE, "List the imports.", |call| imports(call, "imports")),
    get("list_external_locations", PAGE, "List the imports.", |call| imports(call, "external_locations")),
    get("get_external_location", "address! dll_name", "Show the import at a slot or a thunk.", |call| {
        let (view, address) = (call.view()?, call.address("address")?);
        let found = view.through_thunks(address).find_map(|it| view.image().import_at(it));
        import(call, found.ok_or_else(|| Error::not_found(format!("there is no import at {address}")))?)
    }),
    get("list_exports", PAGE, "List the exports.", |call| {
        paged(
            call,
            "exports",
            call.view()?
                .image()
                .exports
                .iter()
                .map(|it| json!({ "name": it.name, "address": hex(it.address) })),
        )
    }),
    get("get_entry_points", "", "List the entry point, main and the exported functions.", |call| {
        let view = call.view()?;
        let exports = view
            .image()
            .exports
            .iter()
            .map(|it| (it.address, "export"))
            .filter(|it| view.facts().function(it.0).is_some());
        let all = [(view.image().entry, "entry"), (view.facts().main(), "main")]
            .into_iter()
            .filter_map(|it| Some((it.0?, it.1)));
        Ok(listed(
            "entry_points",
            all.chain(exports).map(|(at, kind)| joined(named(view, at), json!({ "kind": kind }))),
        ))
    }),
    get("list_strings", "offset:i limit:i filter", "List the strings.", |call| {
        let all = call.view()?.facts().strings.iter().filter(|it| has(call, "filter", &it.text));
        paged(call, "strings", all.map(|it| json!({ "address": hex(it.address), "value": it.text, "length": it.text.chars().count() })))
    }),
    get(
        "search_strings",
        "search_term! min_length:i encoding offset:i limit:i",
        "Find strings by a regular expression.",
        |call| {
            let (pattern, least) = (regex(&call.text("search_term")?, false)?, call.count("min_length", 4)?);
            let all = call
                .view()?
                .facts()
                .strings
                .iter()
                .filter(|it| it.text.len() >= least && pattern.is_match(&it.text));
            let all = all
                .map(|it| json!({ "address": hex(it.address), "value": it.text, "encoding": it.encoding }));
            paged(
                call,
                "matches",
                all.filter(|it| has(call, "encoding", it["encoding"].as_str().unwrap_or_default())),
            )
        },
    ),
    get(
        "search_byte_patterns",
        "pattern! mask",
        "Find bytes. `??` is any byte, as is one that the mask has as 00 or ?.",
        bytes,
    ),
    get(
        "search_instructions",
        "mnemonic operand_pattern function limit:i",
        "Find instructions.",
        instructions,
    ),
];

fn functions<'c>(call: &'c Call) -> Result<impl Iterator<Item = Value> + 'c> {
    let view = call.view()?;
    let kinds = |kind| json!({ "isThunk": kind == FunctionKind::Thunk, "isExternal": false });
    Ok(view.facts().functions.iter().map(move |it| joined(named(view, it.entry), kinds(it.kind))))
}

fn search_functions(call: &Call) -> Result<Value> {
    let (view, pattern) = (call.view()?, call.or_empty("name_pattern"));
    let pattern = regex(&if call.flag("regex", false) { pattern } else { ::regex::escape(&pattern) }, false)?;
    let counts = lookups::reference_counts(view)?;
    let range = call.count("min_xrefs", 0)?..=call.count("max_xrefs", u32::MAX as usize)?;
    let convention = call.optional("calling_convention");
    let mut all = Vec::new();
    for (function, item) in view.facts().functions.iter().zip(functions(call)?) {
        let (count, name) = (counts.get(&function.entry).copied().unwrap_or(0), view.name(function.entry));
        let traits = [
            ("has_custom_name", engine::made_up_address(&name).is_none()),
            ("is_thunk", function.kind == FunctionKind::Thunk),
            ("is_external", false),
        ];
        let fits = traits.iter().all(|(name, is)| call.flag(name, *is) == *is)
            && convention
                .as_ref()
                .is_none_or(|it| it.trim_start_matches('_') == lookups::convention(view, function));
        if fits && range.contains(&count) && pattern.is_match(&name) {
            all.push((name, count, joined(item, json!({ "xref_count": count }))));
        }
    }
    match call.or_empty("sort_by").as_str() {
        "name" => all.sort_by(|a, b| a.0.cmp(&b.0)),
        "xref_count" => all.sort_by_key(|it| Reverse(it.1)),
        _ => {}
    }
    paged(call, "results", all.into_iter().map(|it| it.2))
}

fn next_unnamed(call: &Call) -> Result<Value> {
    let (view, is_down) = (call.view()?, call.or_empty("direction") == "descending");
    let start = call.optional("start_address").map(|it| call.place(&it)).transpose()?;
    let pattern = call.optional("pattern").unwrap_or("sub_".into()).replace("FUN_", "sub_");
    let all = view.facts().functions.iter().map(|it| it.entry);
    let mut all = all.filter(|it| {
        start.is_none_or(|start| if is_down { *it < start } else { *it > start })
            && view.name(*it).contains(&pattern)
    });
    let Some(entry) = (if is_down { all.next_back() } else { all.next() }) else {
        return Ok(json!({ "found": false }));
    };
    Ok(
        json!({ "found": true, "function_name": view.name(entry), "function_address": hex(entry), "xref_count": view.references_to(entry)?.len() }),
    )
}

fn gaps(call: &Call) -> Result<Value> {
    let (view, least) = (call.view()?, call.count("min_size", 1)? as u64);
    let functions = &view.facts().functions;
    let item = |gap: &program::Gap| {
        let next = functions.partition_point(|it| it.entry < gap.span.start);
        let [before, after] = [functions[..next].last(), functions.get(next)].map(|it| it.map(|it| it.entry));
        json!({ "start": hex(gap.span.start), "end": hex(gap.span.end.offset(-1)), "size": gap.span.size(), "guess": gap.guess,
            "has_undefined_bytes": gap.guess != GapGuess::Code, "has_orphaned_instructions": gap.guess == GapGuess::Code,
            "before_function": before.map(|it| view.name(it)), "before_function_address": before.map(hex),
            "after_function": after.map(|it| view.name(it)), "after_function_address": after.map(hex) })
    };
    paged(call, "gaps", view.facts().gaps.iter().filter(|it| it.span.size() >= least).map(item))
}

fn members(call: &Call) -> Result<Value> {
    let (view, class) = (call.view()?, call.text("class_name")?);
    let is_it = |scope: &str| scope == class || scope.ends_with(&format!("::{class}"));
    let tables = view.facts().classes.iter().filter(|it| is_it(&it.name)).flat_map(|it| &it.tables);
    let virtuals = BTreeSet::from_iter(tables.flat_map(|it| it.methods.iter().copied()));
    let member = |it: &program::Function| {
        let is_inside = view.name(it.entry).rsplit_once("::").is_some_and(|it| is_it(it.0));
        let how = json!({ "matched_by": if is_inside { "namespace" } else { "vtable" } });
        (is_inside || virtuals.contains(&it.entry)).then(|| joined(named(view, it.entry), how))
    };
    let page = paged_by(call, "members", view.facts().functions.iter().filter_map(member), 200)?;
    Ok(joined(json!({ "class_name": class, "total_members": page["total"] }), page))
}

fn import(call: &Call, it: &Import) -> Result<Value> {
    let name = call.view()?.name(it.slot);
    Ok(
        json!({ "name": name, "label": name, "address": hex(it.slot), "library": it.library, "dll_name": it.library,
        "original_imported_name": it.name }),
    )
}

fn imports(call: &Call, key: &str) -> Result<Value> {
    let all = call.view()?.image().distinct_imports().into_iter().map(|it| import(call, it));
    paged(call, key, all.collect::<Result<Vec<_>>>()?)
}

fn bytes(call: &Call) -> Result<Value> {
    let (pattern, mask) =
        (lookups::byte_pattern(&call.text("pattern")?), call.or_empty("mask").replace(' ', ""));
    let step = if 2 * mask.len() == pattern.len() { 2 } else { 1 };
    let digit = |(index, digit)| {
        if mask.as_bytes().get(index / step).is_some_and(|it| b"0?".contains(it)) { '?' } else { digit }
    };
    let query = String::from_iter(pattern.chars().enumerate().map(digit));
    let hits = call.all("search", json!({ "kind": "bytes", "query": query }))?;
    Ok(listed("matches", hits.iter().map(|it| json!({ "address": hex_in(&it["address"]) }))))
}

fn instructions(call: &Call) -> Result<Value> {
    let [mnemonic, operand] =
        ["mnemonic", "operand_pattern"].map(|it| ::regex::escape(call.or_empty(it).trim()));
    call.text("mnemonic|operand_pattern")?;
    let query = format!(r"/(?i)^{}\b.*{operand}/", if mnemonic.is_empty() { r"\S+" } else { &mnemonic });
    let (within, limit) =
        (call.optional("function").map(|it| call.function_at(&it)).transpose()?, call.count("limit", 500)?);
    let mut hits = call.all("search", json!({ "kind": "instructions", "query": query }))?;
    hits.retain(|it| within.is_none_or(|function| function.contains(address_in(&it["address"]))));
    let item = |hit: &Value| {
        let found = lookups::instruction(call.view()?, address_in(&hit["address"]))?;
        Ok(joined(super::code::instruction(&found), json!({ "function": hit["function"] })))
    };
    let matches = hits.iter().take(limit).map(item).collect::<Result<Vec<_>>>()?;
    Ok(json!({ "match_count": matches.len(), "truncated": hits.len() > limit, "matches": matches }))
}
