//! Finding a function in another version, and taking its documentation there.

use std::collections::BTreeSet;

use engine::View;
use program::inspection::Features;
use program::{Address, Function, FunctionKind, Kind, Result};
use serde_json::{Value, json};

use super::{
    Call, Endpoint, documentation, get, graphs, hex, hex_in, land, named, notes, paged, paged_by, post,
    success,
};
use crate::call::{Fields, address_in, edit, joined, variable_edit};
use crate::layouts::declaration;
use crate::lookups::{self, Heading};

pub const ENDPOINTS: &[Endpoint] = &[
    get(
        "get_function_hash",
        "address!",
        "Hash a function's instructions, without the addresses in them.",
        |call| {
            let (view, function) = (call.view()?, call.function("address")?);
            Ok(hashed(view, function, &view.features_of(function.entry)?))
        },
    ),
    get(
        "get_bulk_function_hashes",
        "offset:i limit:i filter",
        "Hash the functions: all, documented or undocumented.",
        |call| {
            let (view, features) = (call.view()?, call.view()?.features()?);
            let all = view
                .facts()
                .functions
                .iter()
                .zip(&features)
                .filter(|it| passes(call, view, it.0.entry) && it.0.kind != FunctionKind::Thunk);
            let page =
                paged(call, "functions", all.map(|(function, features)| hashed(view, function, features)))?;
            Ok(joined(json!({ "returned": page["count"], "total_matching": page["total"] }), page))
        },
    ),
    get(
        "get_function_signature",
        "address!",
        "Show what a function is known by: its counts, callees and numbers.",
        |call| {
            let (view, function) = (call.view()?, call.function("address")?);
            let (features, callees) =
                (view.features_of(function.entry)?, graphs::neighbours(view, function.entry, false)?);
            let strings = view.references_from(function.entry)?;
            let strings = BTreeSet::from_iter(
                strings.iter().filter_map(|it| view.facts().string_around(it.to)).map(|it| &it.text),
            );
            let fields = json!({ "basic_block_count": view.blocks(function)?.len(), "immediate_values": features.numbers,
            "callee_names": Vec::from_iter(callees.iter().map(|it| &it["name"])), "string_constants": strings });
            Ok(joined(hashed(view, function, &features), fields))
        },
    ),
    get("get_function_documentation", "address!", "Export a function's names, types and comments.", export),
    post(
        "apply_function_documentation",
        "json_body",
        "Apply what get_function_documentation gave, at its `target_address`.",
        apply,
    ),
    post(
        "merge_program_documentation",
        "source! target!",
        "Carry names, types and comments to the matching functions of another program.",
        |call| {
            let other = call.dialect.find(&call.context, call.optional("source"))?;
            Ok(success(
                "merged",
                call.ours("carry_over", json!({ "other": other, "dry_run": call.flag("dry_run", false) }))?,
            ))
        },
    ),
    get(
        "bulk_fuzzy_match",
        "source_program! target_program! threshold:f offset:i limit:i filter",
        "Pair the functions of two programs.",
        |call| {
            let (view, all) = matches(call, false)?;
            let item = |it: &Value| {
                json!({ "source_name": it["name"], "source_address": hex_in(&it["address"]), "target_name": it["other_name"],
                "target_address": hex_in(&it["other_address"]), "score": it["confidence"] })
            };
            paged_by(
                call,
                "matches",
                all.iter().filter(|it| passes(call, &view, address_in(&it["address"]))).map(item),
                50,
            )
        },
    ),
    get(
        "find_similar_functions_fuzzy",
        "address! source_program target_program! threshold:f limit:i",
        "Find a function in another program.",
        |call| {
            let item = |it: &Value| json!({ "name": it["other_name"], "address": hex_in(&it["other_address"]), "score": it["confidence"] });
            let page = paged_by(call, "matches", matches(call, true)?.1.iter().map(item), 20)?;
            Ok(joined(json!({ "total_matches": page["total"] }), page))
        },
    ),
    get(
        "find_similar_functions",
        "target_function! threshold:f",
        "Find the functions of the same program that are like one.",
        similar,
    ),
    get(
        "diff_functions",
        "address_a! address_b! program_a program_b",
        "Compare the C of two functions.",
        diff,
    ),
];

fn passes(call: &Call, view: &View, entry: Address) -> bool {
    let others =
        if view.own_name(entry).is_some() { ["undocumented", "unnamed"] } else { ["documented", "named"] };
    !others.contains(&call.or_empty("filter").as_str())
}

fn hashed(view: &View, function: &Function, features: &Features) -> Value {
    let fields = json!({ "function_name": view.name(function.entry), "hash": format!("{:016x}", features.hash),
        "instruction_count": features.instructions, "size_bytes": function.size(), "has_custom_name": view.own_name(function.entry).is_some() });
    joined(named(view, function.entry), fields)
}

fn export(call: &Call) -> Result<Value> {
    let (view, function) = (call.view()?, call.function("address")?);
    let (entry, heading) = (function.entry, Heading::of(view, function)?);
    let offset = |address: Address| (address - entry) as i64;
    let variable = |(ordinal, it): (usize, &program::Variable)| json!({ "ordinal": ordinal, "name": it.name, "type": cdecl::declare(&it.ty, ""), "storage": it.id });
    let comment = |(address, _)| {
        let all = notes::comments(view, address);
        let item = json!({ "relative_offset": offset(address), "eol_comment": all.get("eol"), "pre_comment": all.get("pre") });
        (all.get("eol").len() + all.get("pre").len() > 0).then_some(item)
    };
    let labels = view
        .knowledge()
        .names()
        .map(|(rva, name)| (view.image().address(rva), name))
        .filter(|it| it.0 != entry && function.contains(it.0));
    Ok(json!({
        "hash": format!("{:016x}", view.features_of(entry)?.hash), "source_program": view.program().file_name(), "source_address": hex(entry),
        "function_name": view.name(entry), "return_type": heading.result, "has_prototype": view.value(Kind::Prototype, entry).is_some(),
        "calling_convention": format!("__{}", lookups::convention(view, function)).trim_end_matches('_'),
        "plate_comment": notes::comments(view, entry).get("plate"), "parameters": Vec::from_iter(heading.parameters().enumerate().map(variable)),
        "local_variables": Vec::from_iter(heading.variables.iter().enumerate().filter(|it| !it.1.is_parameter).map(variable)),
        "comments": Vec::from_iter(function.chunks.iter().flat_map(|it| view.comments_in(*it)).filter_map(comment)),
        "labels": Vec::from_iter(labels.map(|(address, name)| json!({ "relative_offset": offset(address), "name": name }))),
        "completeness_score": documentation::score(call, entry)?["completeness_score"],
    }))
}

/// The document may also be the whole body.
fn apply(call: &Call) -> Result<Value> {
    let given =
        Fields(Some(call.json("json_body")?).filter(Value::is_object).unwrap_or_else(|| call.0.clone()));
    let (view, function) = (call.view()?, call.function_at(&given.text("target_address")?)?);
    let (entry, parameters) = (function.entry, given.records("parameters")?);
    let name = given
        .optional("function_name")
        .filter(|it| engine::made_up_address(it).is_none() && !it.starts_with("FUN_"));
    let mut edits = Vec::from_iter(name.map(|it| edit("rename", entry, it)));
    match given.optional("return_type").filter(|_| given.flag("has_prototype", true)) {
        Some(result) => {
            let parameter = |it: &Fields| Ok(declaration(&it.text("type")?, &it.or_empty("name")));
            let list = parameters.iter().map(parameter).collect::<Result<Vec<_>>>()?.join(", ");
            edits.push(edit(
                "prototype",
                entry,
                format!("{result} f({})", if list.is_empty() { "void" } else { &list }),
            ));
        }
        None => {
            let heading = Heading::of(view, function)?;
            let names =
                parameters.iter().map(|it| it.optional("name").filter(|it| !tools::is_made_up_variable(it)));
            edits.extend(
                heading
                    .parameters()
                    .zip(names)
                    .filter_map(|(own, name)| Some(variable_edit("rename", entry, &own.id.0, &name?))),
            );
        }
    }
    let place = |it: &Fields| it.integer("relative_offset", 0).map(|offset| entry.offset(offset));
    let mut comments = Vec::from_iter(given.optional("plate_comment").map(|it| (entry, "plate", it)));
    for it in given.records("comments")? {
        let address = place(&it)?;
        comments.extend(
            ["eol", "pre"]
                .into_iter()
                .filter_map(|kind| Some((address, kind, it.optional(&format!("{kind}_comment"))?))),
        );
    }
    for it in given.records("labels")? {
        edits.push(edit("rename", place(&it)?, it.text("name")?));
    }
    edits.extend(notes::merged(view, comments));
    land(
        call,
        edits.clone(),
        json!({ "changes_applied": edits.len(), "function": given.optional("function_name"), "address": hex(entry) }),
    )
}

fn view_of(call: &Call, argument: &str) -> Result<View> {
    call.context.view(&call.dialect.find(&call.context, call.optional(argument))?)
}

fn function_in<'v>(call: &Call, view: &'v View, argument: &str) -> Result<&'v Function> {
    view.resolve_function(
        &<super::Programs as crate::call::Dialect>::address(view, &call.text(argument)?)?.to_string(),
    )
}

fn matches(call: &Call, is_one: bool) -> Result<(View, Vec<Value>)> {
    let (view, other) = (view_of(call, "source_program|program")?, view_of(call, "target_program")?);
    let target = is_one.then(|| function_in(call, &view, "address").map(|it| it.entry)).transpose()?;
    let mut all = call.all(
        "match_functions",
        json!({ "binary": view.program().id(), "other": other.program().id(), "target": target }),
    )?;
    let least = call.fraction("threshold", 0.7)?;
    all.retain(|it| it["confidence"].as_f64() >= Some(least));
    Ok((view, all))
}

fn similar(call: &Call) -> Result<Value> {
    let (view, entry, least) =
        (call.view()?, call.function("target_function")?.entry, call.fraction("threshold", 0.8)?);
    let (own, features) = (view.features_of(entry)?, view.features()?);
    let likeness = |other: &Features| {
        let shared = other.runs.iter().filter(|it| own.runs.binary_search(it).is_ok()).count();
        if other.hash == own.hash {
            1.0
        } else {
            shared as f64 / (own.runs.len() + other.runs.len() - shared).max(1) as f64
        }
    };
    let all =
        view.facts().functions.iter().zip(&features).map(|(function, it)| (function.entry, likeness(it)));
    let mut all = Vec::from_iter(all.filter(|it| it.0 != entry && it.1 >= least));
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    let items = all.iter().take(50).map(|it| joined(named(view, it.0), json!({ "similarity": it.1 })));
    Ok(
        json!({ "target_function": view.name(entry), "threshold": least, "matches_found": all.len(), "similar_functions": Vec::from_iter(items) }),
    )
}

fn diff(call: &Call) -> Result<Value> {
    let side = |program: &str, address: &str| {
        let view = view_of(call, program)?;
        let function = function_in(call, &view, address)?;
        let described = hashed(&view, function, &view.features_of(function.entry)?);
        Ok::<_, program::Error>((described, view.decompile(function, None)?.lines.join("\n") + "\n"))
    };
    let (a, b) = (side("program_a|program", "address_a")?, side("program_b|program_a|program", "address_b")?);
    let changes = similar::TextDiff::from_lines(&a.1, &b.1);
    let summary = json!({ "similarity_score": changes.ratio(), "body_equal": a.0["hash"] == b.0["hash"] });
    Ok(
        json!({ "function_a": a.0, "function_b": b.0, "summary": summary, "diff": changes.unified_diff().to_string() }),
    )
}
