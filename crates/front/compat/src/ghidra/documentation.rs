//! How well a function or a global is documented. The scores are ours, under ghidra-mcp's names.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Function, FunctionKind, Result};
use serde_json::{Value, json};

use super::{Call, Endpoint, code, data, get, graphs, hex, listed, named, notes};
use crate::call::joined;
use crate::lookups::{self, Heading};

/// For the categories of our score: ghidra-mcp's name, and the endpoint that mends it.
const REMEDIES: [(&str, &str, &str); 10] = [
    ("name", "auto_name", "rename_function"),
    ("conventions", "low_name_quality", "rename_function"),
    ("comment", "missing_plate_comment", "set_comment"),
    ("prototype", "missing_signature", "set_function_prototype"),
    ("parameter_names", "undocumented_params", "rename_variables"),
    ("variable_names", "undefined_variables", "set_variables"),
    ("raw_offsets", "unresolved_struct_accesses", "create_struct"),
    ("global_names", "unrenamed_globals", "set_global"),
    ("inner_comments", "low_comment_density", "batch_set_comments"),
    ("type", "untyped", "set_global"),
];

pub const ENDPOINTS: &[Endpoint] = &[
    get(
        "analyze_function_completeness",
        "function_address compact:b addresses",
        "Score one function, or each of `addresses`.",
        |call| {
            if call.optional("addresses").is_none() {
                return score(call, call.function("function_address")?.entry);
            }
            let each = |text: &String| score(call, call.function_at(text)?.entry);
            Ok(listed("results", call.words("addresses").iter().map(each).collect::<Result<Vec<_>>>()?))
        },
    ),
    get("analyze_global_completeness", "address! compact:b", "Score a global.", |call| {
        audit(call, call.address("address")?)
    }),
    get("audit_global", "address!", "List what a global lacks.", |call| {
        audit(call, call.address("address")?)
    }),
    get("audit_globals_in_function", "address!", "List what each global of a function lacks.", audit_all),
    get(
        "analyze_for_documentation",
        "function_address!",
        "Show all that documenting a function needs.",
        |call| complete(call, call.function("function_address")?, true),
    ),
    get(
        "analyze_function_complete",
        "name! include_xrefs:b include_callees:b include_callers:b include_disasm:b include_variables:b include_completeness:b",
        "Show a function's C, references, instructions and variables.",
        |call| complete(call, call.function("name")?, false),
    ),
];

/// Our score, and its shortfalls under ghidra-mcp's names.
fn shortfalls(call: &Call, address: Address) -> Result<(Value, Vec<Value>)> {
    let mut ours = call.ours("score", json!({ "target": address }))?;
    let item = |it: &Value| {
        let known = REMEDIES.iter().find(|known| it["category"] == known.0);
        let subjects =
            Vec::from_iter(it["subjects"].as_array().into_iter().flatten().filter_map(Value::as_str))
                .join(", ");
        json!({ "category": known.map_or(it["category"].clone(), |it| it.1.into()), "points": it["points"], "fixable": it["fixable"],
            "count": it["count"], "description": subjects, "tool": known.map(|it| it.2) })
    };
    let all = ours["shortfalls"].as_array().into_iter().flatten().map(item).collect();
    Ok((ours["score"].take(), all))
}

pub fn score(call: &Call, entry: Address) -> Result<Value> {
    let (view, (score, all)) = (call.fresh_view()?, shortfalls(call, entry)?);
    let fixable = Vec::from_iter(all.iter().filter(|it| it["fixable"] == true));
    let advice = |it: &&Value| {
        format!("{} ({}): use {}", it["category"], it["description"], it["tool"]).replace('"', "")
    };
    Ok(json!({
        "function_name": view.name(entry), "address": hex(entry), "completeness_score": score, "effective_score": score,
        "max_achievable_score": 100, "has_custom_name": view.own_name(entry).is_some(),
        "has_prototype": all.iter().all(|it| it["category"] != "missing_signature"),
        "has_plate_comment": !notes::comments(&view, entry).get("plate").is_empty(),
        "is_thunk": view.facts().function(entry).is_some_and(|it| it.kind == FunctionKind::Thunk),
        "all_deductions_unfixable": fixable.is_empty(), "recommendations": Vec::from_iter(fixable.iter().map(advice)),
        "remediation_actions": fixable, "deduction_breakdown": all,
    }))
}

fn audit(call: &Call, address: Address) -> Result<Value> {
    let (view, own) = (call.view()?, lookups::global(call.view()?, address)?);
    let (score, all) =
        if lookups::is_data(view, address) { shortfalls(call, address)? } else { (100.into(), Vec::new()) };
    let issues = all.iter().filter(|it| it["fixable"] == true).filter_map(|it| it["category"].as_str());
    let issues = Vec::from_iter(issues.map(|it| if it == "auto_name" { "generic_name" } else { it }));
    let band = [100, 95, 90, 80]
        .into_iter()
        .find(|it| score.as_u64() >= Some(*it))
        .map(|it| format!("COMPLETE_{it}"));
    Ok(json!({
        "address": hex(address), "name": own.name, "type": data::type_of(&own), "length": own.size,
        "plate_comment": notes::comments(view, address).get("plate"), "xref_count": view.references_to(address)?.len(),
        "issues": issues, "severity_summary": { "hard": issues.len(), "medium": 0, "soft": 0 }, "fully_documented": issues.is_empty(),
        "score": score, "effective_score": score, "band": band, "deductions": all,
    }))
}

fn globals(call: &Call, function: &Function) -> Result<BTreeSet<Address>> {
    let view = call.view()?;
    let all = view.references_from(function.entry)?.into_iter().map(|it| it.to);
    Ok(all.filter(|it| lookups::is_data(view, *it) && view.facts().string_around(*it).is_none()).collect())
}

fn audit_all(call: &Call) -> Result<Value> {
    let function = call.function("address")?;
    let all = globals(call, function)?.into_iter().map(|it| audit(call, it)).collect::<Result<Vec<_>>>()?;
    let (done, mut histogram) =
        (all.iter().filter(|it| it["fully_documented"] == true).count(), BTreeMap::<_, usize>::new());
    let issues =
        all.iter().flat_map(|it| it["issues"].as_array().into_iter().flatten()).filter_map(Value::as_str);
    issues.for_each(|it| *histogram.entry(it).or_default() += 1);
    let summary = json!({ "total": all.len(), "fully_documented": done, "with_issues": all.len() - done, "issue_histogram": histogram });
    Ok(json!({ "function": named(call.view()?, function.entry), "summary": summary, "globals": all }))
}

fn complete(call: &Call, function: &Function, is_for_documenting: bool) -> Result<Value> {
    let (view, entry) = (call.view()?, function.entry);
    let (heading, callees) = (Heading::of(view, function)?, graphs::neighbours(view, entry, false)?);
    let class = if function.kind == FunctionKind::Thunk {
        "thunk"
    } else if callees.is_empty() {
        "leaf"
    } else {
        "worker"
    };
    let unnamed = globals(call, function)?.into_iter().filter(|it| view.own_name(*it).is_none()).count();
    let mut result = json!({ "signature": heading.text, "classification": class, "return_type": heading.result,
        "decompiled_code": code::c_text(call, function)?, "callee_count": callees.len(), "dat_global_count": unnamed });
    let names = |all: Vec<Value>| Vec::from_iter(all.into_iter().map(|mut it| it["name"].take()));
    let wants = |part: &str, default| call.flag(&format!("include_{part}"), default);
    if wants("callees", true) {
        result["callees"] = if is_for_documenting { callees } else { names(callees) }.into();
    }
    if wants("callers", true) {
        result["callers"] = names(graphs::neighbours(view, entry, true)?).into();
    }
    if wants("xrefs", !is_for_documenting) {
        let all = Vec::from_iter(
            graphs::references(view, entry, true)?.iter().map(|it| json!({ "from": it["from_address"] })),
        );
        (result["xref_count"], result["xrefs"]) = (all.len().into(), all.into());
    }
    if wants("disasm", !is_for_documenting) {
        result["disassembly"] = code::disassembly(call, function)?.into();
    }
    if wants("variables", true) {
        result = joined(result, code::variables(call, function)?);
    }
    if wants("completeness", is_for_documenting) {
        result["completeness"] = score(call, entry)?;
    }
    Ok(joined(named(view, entry), result))
}
