//! References, and the graph of calls.

use std::collections::{BTreeMap, BTreeSet};

use engine::View;
use program::{Address, Error, FunctionKind, ReferenceKind, Result};
use serde_json::{Map, Value, json};

use super::{Call, Endpoint, ask, get, has, hex, land, listed, named, paged, post};
use crate::call::{address_in, edit, joined};
use crate::lookups;

const OF_FUNCTION: &str = "name address offset:i limit:i";
const TYPES: [(ReferenceKind, &str); 6] = [
    (ReferenceKind::Call, "UNCONDITIONAL_CALL"),
    (ReferenceKind::Jump, "UNCONDITIONAL_JUMP"),
    (ReferenceKind::Read, "READ"),
    (ReferenceKind::Write, "WRITE"),
    (ReferenceKind::Address, "DATA"),
    (ReferenceKind::Pointer, "DATA"),
];

pub const ENDPOINTS: &[Endpoint] = &[
    get("get_xrefs_to", "address! offset:i limit:i", "List the references to an address.", |call| {
        paged(call, "references", references(call.view()?, call.address("address")?, true)?)
    }),
    get("get_xrefs_from", "address! offset:i limit:i", "List the references from an address.", |call| {
        paged(call, "references", references(call.view()?, call.address("address")?, false)?)
    }),
    get("get_function_xrefs", OF_FUNCTION, "List the references to a function.", |call| {
        paged(call, "references", references(call.view()?, call.function("address|name")?.entry, true)?)
    }),
    ask("get_bulk_xrefs", "addresses!", "List the references to each of several addresses.", |call| {
        let item = |it: Value| json!({ "from": it["from_address"], "type": it["type"] });
        let each = |text: String| {
            Ok((
                text.clone(),
                references(call.view()?, call.place(&text)?, true)?.into_iter().map(item).collect(),
            ))
        };
        Ok(call.words("addresses").into_iter().map(each).collect::<Result<Map<_, _>>>()?.into())
    }),
    post(
        "add_memory_reference",
        "from_address! to_address! ref_type source_type operand_index:i",
        "Add a reference.",
        |call| {
            let given = call.optional("ref_type").unwrap_or("DATA".into()).to_uppercase();
            let kind =
                TYPES.iter().find(|it| it.1.rsplit('_').next().is_some_and(|word| given.contains(word)));
            reference(
                call,
                &kind.map_or(ReferenceKind::Address, |it| it.0).to_string(),
                json!({ "ref_type": given }),
            )
        },
    ),
    post(
        "remove_reference",
        "from_address! to_address! operand_index:i",
        "Remove a reference that was added.",
        |call| reference(call, "none", json!({})),
    ),
    get("get_function_callers", OF_FUNCTION, "List a function's callers.", |call| {
        paged(call, "callers", neighbours(call.view()?, call.function("address|name")?.entry, true)?)
    }),
    get("get_function_callees", OF_FUNCTION, "List a function's callees.", |call| {
        paged(call, "callees", neighbours(call.view()?, call.function("address|name")?.entry, false)?)
    }),
    get(
        "get_function_call_graph",
        "name address depth:i direction",
        "List the calls around a function.",
        around,
    ),
    get(
        "get_full_call_graph",
        "format limit:i",
        "List all calls, as edges, adjacency, dot or mermaid.",
        whole,
    ),
    get(
        "analyze_call_graph",
        "start_function end_function analysis_type",
        "Give a summary, path, entry_points or leaf_functions.",
        analyse,
    ),
    get(
        "find_undocumented_by_string",
        "address!",
        "List the functions without a name that use a string.",
        |call| {
            let [named, unnamed] = users(call.view()?, call.address("address")?)?;
            Ok(
                json!({ "address": hex(call.address("address")?), "undocumented_count": unnamed.len(), "documented_count": named.len(),
            "total_referencing_functions": named.len() + unnamed.len(), "undocumented_functions": unnamed }),
            )
        },
    ),
    get(
        "batch_string_anchor_report",
        "pattern",
        "List the strings that have some text, `.cpp` by default, with their users.",
        anchors,
    ),
];

pub fn references(view: &View, address: Address, is_to: bool) -> Result<Vec<Value>> {
    let item = |(from, to, kind): (Address, Address, Option<ReferenceKind>)| {
        let name = TYPES.iter().find(|it| Some(it.0) == kind)?.1;
        Some(match is_to {
            true => {
                json!({ "from_address": hex(from), "type": name, "from_function": view.function_name(from) })
            }
            false => json!({ "to_address": hex(to), "type": name, "to_name": view.name(to) }),
        })
    };
    Ok(lookups::links(view, address, is_to)?.into_iter().filter_map(item).collect())
}

fn reference(call: &Call, kind: &str, fields: Value) -> Result<Value> {
    let (from, to) = (call.address("from_address")?, call.address("to_address")?);
    let fields = joined(json!({ "from_address": hex(from), "to_address": hex(to) }), fields);
    land(call, vec![edit("reference", from, format!("{kind} {to}"))], fields)
}

/// The caller and the callee, if it is a call of another function or of an import.
fn edge(view: &View, it: &program::Reference) -> Option<(Address, Address)> {
    let is_callable = view.facts().function(it.to).is_some() || view.image().import_at(it.to).is_some();
    let caller = view.program().function_around(it.from).filter(|it| it.kind != FunctionKind::Thunk)?;
    (matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump) && is_callable)
        .then_some((caller.entry, it.to))
}

pub fn neighbours(view: &View, entry: Address, is_to: bool) -> Result<Vec<Value>> {
    let all = if is_to { view.references_to(entry)? } else { view.references_from(entry)? };
    let ends = BTreeSet::from_iter(
        all.iter().filter_map(|it| edge(view, it)).map(|it| if is_to { it.0 } else { it.1 }),
    );
    Ok(ends.into_iter().map(|it| named(view, it)).collect())
}

fn edges(view: &View) -> Result<BTreeSet<(Address, Address)>> {
    Ok(view.program().references()?.iter().filter_map(|it| edge(view, it)).collect())
}

fn around(call: &Call) -> Result<Value> {
    let (view, entry, direction) =
        (call.view()?, call.function("address|name")?.entry, call.or_empty("direction"));
    let mut all = BTreeSet::new();
    for kind in ["callees", "callers"].into_iter().filter(|it| ["", "both", it].contains(&direction.as_str()))
    {
        let graph =
            call.ours("graph", json!({ "target": entry, "kind": kind, "depth": call.count("depth", 2)? }))?;
        all.extend(
            graph["edges"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| (address_in(&it["from"]), address_in(&it["to"]))),
        );
    }
    Ok(listed(
        "edges",
        all.into_iter().map(|(from, to)| json!({ "caller": view.name(from), "callee": view.name(to) })),
    ))
}

fn whole(call: &Call) -> Result<Value> {
    let (view, format) = (call.view()?, call.optional("format").unwrap_or("edges".into()));
    let limit = Some(call.count("limit", 1000)?).filter(|it| *it > 0).unwrap_or(usize::MAX);
    let all = Vec::from_iter(edges(view)?.into_iter().take(limit));
    let groups = || all.chunk_by(|a, b| a.0 == b.0);
    // A name has no quote in it, so it cannot end its label.
    let lines =
        |line: &dyn Fn(Address, Address) -> String| String::from_iter(all.iter().map(|it| line(it.0, it.1)));
    let node = |it: Address| {
        format!("n{}[\"{}\"]", hex(it), view.name(it).replace('<', "#lt;").replace('>', "#gt;"))
    };
    let own = match format.as_str() {
        "dot" => {
            json!({ "diagram": format!("digraph calls {{\n{}}}", lines(&|a, b| format!("  \"{}\" -> \"{}\";\n", view.name(a), view.name(b)))) })
        }
        "mermaid" => {
            json!({ "diagram": format!("graph TD\n{}", lines(&|a, b| format!("  {} --> {}\n", node(a), node(b)))) })
        }
        "adjacency" => {
            let row = |it: &[(Address, Address)]| {
                (view.name(it[0].0).into(), it.iter().map(|it| view.name(it.1)).collect())
            };
            json!({ "adjacency": Map::from_iter(groups().map(row)) })
        }
        _ => {
            let item = |&(from, to): &(Address, Address)| {
                let (caller, callee) = (view.name(from), view.name(to));
                json!({ "caller": caller, "callee": callee, "caller_name": caller, "callee_name": callee,
                    "caller_addr": hex(from), "callee_addr": hex(to) })
            };
            listed("edges", all.iter().map(item))
        }
    };
    Ok(joined(json!({ "format": format, "edge_count": all.len(), "caller_count": groups().count() }), own))
}

fn analyse(call: &Call) -> Result<Value> {
    let (view, all) = (call.view()?, edges(call.view()?)?);
    let degrees = |end: fn(&(Address, Address)) -> Address| {
        let mut counts = BTreeMap::<_, usize>::new();
        all.iter().for_each(|it| *counts.entry(end(it)).or_default() += 1);
        counts
    };
    let (outgoing, incoming, functions) = (degrees(|it| it.0), degrees(|it| it.1), &view.facts().functions);
    let without = |key: &str, counts: &BTreeMap<Address, usize>| {
        let found =
            functions.iter().filter(|it| it.kind != FunctionKind::Thunk && !counts.contains_key(&it.entry));
        let found = Vec::from_iter(found.map(|it| named(view, it.entry)));
        json!({ "total_functions": functions.len(), format!("{key}_found"): found.len(), key: found })
    };
    let most = |counts: &BTreeMap<Address, usize>| {
        counts
            .iter()
            .max_by_key(|it| it.1)
            .map(|(entry, count)| json!({ "function": view.name(*entry), "count": count }))
    };
    Ok(match call.or_empty("analysis_type").as_str() {
        "" | "summary" => json!({ "total_functions": functions.len(), "functions_with_calls": outgoing.len(),
            "total_call_edges": all.len(), "max_out_degree": most(&outgoing), "max_in_degree": most(&incoming) }),
        "entry_points" => without("entry_points", &incoming),
        "leaf_functions" => without("leaf_functions", &outgoing),
        "path" => {
            let (start, end) = (call.function("start_function")?.entry, call.function("end_function")?.entry);
            let path = Vec::from_iter(path(&all, start, end).into_iter().map(|it| view.name(it)));
            json!({ "path_found": !path.is_empty(), "path_length": path.len().saturating_sub(1), "path": path })
        }
        other => {
            return Err(Error::new(
                program::ErrorCode::NotSupported,
                format!("the analysis `{other}` is not supported here"),
            )
            .hint("choose summary, path, entry_points or leaf_functions"));
        }
    })
}

/// A shortest one, or nothing.
fn path(edges: &BTreeSet<(Address, Address)>, start: Address, end: Address) -> Vec<Address> {
    let (mut callers, mut pending) =
        (BTreeMap::from([(start, None)]), std::collections::VecDeque::from([start]));
    while let Some(caller) = pending.pop_front() {
        for (_, callee) in edges.range((caller, Address(0))..=(caller, Address(u64::MAX))) {
            callers.entry(*callee).or_insert_with(|| {
                pending.push_back(*callee);
                Some(caller)
            });
        }
    }
    let mut path =
        Vec::from_iter(std::iter::successors(callers.contains_key(&end).then_some(end), |it| callers[it]));
    path.reverse();
    path
}

/// The functions that use an address: those with a name, and those without.
fn users(view: &View, address: Address) -> Result<[Vec<Value>; 2]> {
    let references = view.references_to(address)?;
    let all = BTreeSet::from_iter(
        references.iter().filter_map(|it| view.program().function_around(it.from)).map(|it| it.entry),
    );
    Ok([true, false].map(|is_named| {
        all.iter().filter(|it| view.own_name(**it).is_some() == is_named).map(|it| named(view, *it)).collect()
    }))
}

fn anchors(call: &Call) -> Result<Value> {
    let (view, mut all, mut total) = (call.view()?, Vec::new(), 0);
    let is_wanted = |text: &str| {
        if call.optional("pattern").is_some() { has(call, "pattern", text) } else { text.contains(".cpp") }
    };
    for string in view.facts().strings.iter().filter(|it| is_wanted(&it.text)) {
        let [named, unnamed] = users(view, string.address)?;
        total += unnamed.len();
        all.push(
            json!({ "string": string.text, "address": hex(string.address), "documented_count": named.len(),
            "undocumented_count": unnamed.len(), "documented": named, "undocumented": unnamed }),
        );
    }
    Ok(json!({ "total_anchors": all.len(), "total_undocumented_functions": total, "anchors": all }))
}
