//! The tools that return lists.

use program::inspection::Defined;
use program::{Address, Error, ReferenceKind, Result, Section};
use serde_json::{Value, json};

use super::{Call, Route, read};
use crate::call::{address_in, joined, regex};
use crate::{layouts, lookups};

const PAGING: &str = "offset:i limit:i regex case_sensitive:b";
const FILTER: &str = "regex case_sensitive:b";
const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;

pub const ROUTES: &[Route] = &[
    read("get_functions", PAGING, "List the functions.", |call| {
        let view = call.view()?;
        let item = |entry: Address| json!({ "address": entry.0, "name": view.name(entry) });
        page(call, "functions", "name", view.facts().functions.iter().map(|it| item(it.entry)))
    }),
    read("get_imports", "offset:i limit:i module regex case_sensitive:b", "List the imports.", imports),
    read("get_exports", PAGING, "List the exports.", |call| {
        let item = |(index, it): (u32, &program::Export)| json!({ "index": index, "ordinal": it.ordinal.unwrap_or(index), "address": it.address.0, "name": it.name });
        page(call, "exports", "name", (0..).zip(&call.view()?.image().exports).map(item))
    }),
    read("get_strings", PAGING, "List the strings.", |call| {
        let all = call.view()?.facts().strings.iter();
        page(call, "strings", "value", all.map(|it| json!({ "address": it.address.0, "value": it.text })))
    }),
    read("get_globals", FILTER, "List the global variables.", |call| {
        let all = lookups::globals(call.view()?)?.into_iter();
        let all = all.map(|it| json!({ "address": it.address.0, "name": it.name, "type": it.ty }));
        Ok(counted("globals", matching(call, "name", all)?))
    }),
    read("get_segments", "", "List the sections.", segments),
    read("get_xrefs_to", "address:i!", "List the references to an address.", |call| xrefs(call, true)),
    read("get_xrefs_from", "address:i!", "List the references from an address.", |call| xrefs(call, false)),
    read("get_data_refs", "address:i!", "List what reads, writes or points to an address.", |call| {
        let all = call.view()?.references_to(call.address("address")?)?.into_iter();
        let all = all.filter(|it| !matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump));
        Ok(counted(
            "refs",
            all.map(|it| json!({ "from": it.from.0, "type": type_of(Some(it.kind)) })).collect(),
        ))
    }),
    read("get_string_xrefs", "address:i!", "List the code that uses a string.", |call| {
        let view = call.view()?;
        let item = |it: program::Reference| {
            let function = view.program().function_around(it.from).map(|it| it.entry);
            json!({ "address": it.from.0, "function_address": function.map_or(0, |it| it.0),
                "function_name": function.map(|it| view.name(it)).unwrap_or_default() })
        };
        Ok(counted("refs", view.references_to(call.address("address")?)?.into_iter().map(item).collect()))
    }),
    read(
        "find_binary",
        "start:i! end:i! pattern! search_up:b",
        "Find bytes such as `48 8B ? 05`. A start or an end of 0 means no bound.",
        |call| {
            let query = lookups::byte_pattern(&call.text("pattern")?);
            found(call, &call.all("search", json!({ "kind": "bytes", "query": query }))?)
        },
    ),
    read(
        "find_text",
        "start:i! end:i! needle! case_sensitive:b unicode:b",
        "Find text in instructions, strings, names and comments. A start or an end of 0 means no bound.",
        find_text,
    ),
    read("list_structs", FILTER, "List the structures and unions.", |call| {
        types(call, "structs", &["struct", "union"])
    }),
    read("list_enums", FILTER, "List the enumerations.", |call| types(call, "enums", &["enum"])),
    read("get_struct", "name!", "Show a structure's members.", |call| {
        let found = layouts::find(call.view()?, &call.text("name")?, "struct|union")?;
        let members = found.members.iter();
        let members =
            members.map(|it| json!({ "name": it.name, "offset": it.offset, "size": it.size, "type": cdecl::declare(&it.ty, "") }));
        Ok(joined(outline(&found), json!({ "members": Vec::from_iter(members) })))
    }),
    read("get_enum", "name!", "Show an enumeration's members.", |call| {
        let found = layouts::find(call.view()?, &call.text("name")?, "enum")?;
        let members = found.members.iter().map(|it| json!({ "name": it.name, "value": it.offset }));
        Ok(joined(outline(&found), json!({ "members": Vec::from_iter(members) })))
    }),
];

fn counted(key: &str, items: Vec<Value>) -> Value {
    json!({ "count": items.len(), key: items })
}

fn matching(call: &Call, field: &str, all: impl Iterator<Item = Value>) -> Result<Vec<Value>> {
    let pattern = regex(&call.or_empty("regex"), call.flag("case_sensitive", false))?;
    Ok(all.filter(|it| pattern.is_match(it[field].as_str().unwrap_or_default())).collect())
}

fn page(call: &Call, key: &str, field: &str, all: impl Iterator<Item = Value>) -> Result<Value> {
    let limit = usize::try_from(call.integer("limit", 0)?).ok().filter(|it| *it > 0).unwrap_or(DEFAULT_LIMIT);
    if limit > MAX_LIMIT {
        return Err(Error::invalid(format!("`limit` must be at most {MAX_LIMIT}")));
    }
    let (offset, all) = (call.count("offset", 0)?, matching(call, field, all)?);
    let rest = json!({ "total": all.len(), "offset": offset.min(all.len()), "limit": limit, "regex": call.or_empty("regex") });
    Ok(joined(counted(key, all.into_iter().skip(offset).take(limit).collect()), rest))
}

fn imports(call: &Call) -> Result<Value> {
    let wanted = call.or_empty("module");
    let fold =
        |text: &str| if call.flag("case_sensitive", false) { text.into() } else { text.to_lowercase() };
    let item = |it: &program::Import| {
        let module = it.library.clone().unwrap_or_default();
        let ordinal = it.name.rsplit_once("_ordinal_").and_then(|it| it.1.parse().ok()).unwrap_or(0);
        let item = json!({ "module": module, "address": it.slot.0, "name": it.name, "ordinal": ordinal });
        fold(&module).contains(&fold(&wanted)).then_some(item)
    };
    let page =
        page(call, "imports", "name", call.view()?.image().distinct_imports().into_iter().filter_map(item))?;
    Ok(joined(page, json!({ "module": wanted })))
}

fn segments(call: &Call) -> Result<Value> {
    let image = call.view()?.image();
    let item = |Section { name, span, permissions }| {
        let class = match (permissions.execute, permissions.write) {
            (true, _) => "CODE",
            _ if image.file_offset(span.start).is_none() => "BSS",
            (_, true) => "DATA",
            _ => "CONST",
        };
        json!({ "start": span.start.0, "end": span.end.0, "name": name, "class": class,
            "permissions": 4 + 2 * u8::from(permissions.write) + u8::from(permissions.execute),
            "bitness": image.arch.pointer_size() / 4 })
    };
    Ok(counted("segments", image.layout().into_iter().map(item).collect()))
}

/// IDA's number for it.
fn type_of(kind: Option<ReferenceKind>) -> u8 {
    kind.map_or(21, |kind| match kind {
        ReferenceKind::Address | ReferenceKind::Pointer => 1,
        ReferenceKind::Write => 2,
        ReferenceKind::Read => 3,
        ReferenceKind::Call => 17,
        ReferenceKind::Jump => 19,
    })
}

fn xrefs(call: &Call, is_to: bool) -> Result<Value> {
    let all = lookups::links(call.view()?, call.address("address")?, is_to)?.into_iter();
    Ok(counted(
        "xrefs",
        all.map(|(from, to, kind)| json!({ "from": from.0, "to": to.0, "type": type_of(kind) })).collect(),
    ))
}

fn found(call: &Call, hits: &[Value]) -> Result<Value> {
    let (start, end) = (call.address("start")?.0, call.address("end")?.0.wrapping_sub(1));
    let mut all = Vec::from_iter(
        hits.iter().map(|it| address_in(&it["address"]).0).filter(|it| (start..=end).contains(it)),
    );
    all.sort_unstable();
    all.dedup();
    if call.flag("search_up", false) {
        all.reverse();
    }
    Ok(json!({ "addresses": all }))
}

fn find_text(call: &Call) -> Result<Value> {
    let case = if call.flag("case_sensitive", false) { "" } else { "(?i)" };
    let query = format!("/{case}{}/", ::regex::escape(&call.text("needle")?));
    let search = |kind| call.all("search", json!({ "kind": kind, "query": query }));
    let hits = ["instructions", "strings", "names", "comments"]
        .into_iter()
        .map(search)
        .collect::<Result<Vec<_>>>()?;
    found(call, &hits.concat())
}

/// A type's id follows from its name, so it stays the same as others come and go.
fn outline(it: &Defined) -> Value {
    let id = it.name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(65_599).wrapping_add(byte.into()));
    let size =
        if it.keyword == program::inspection::Keyword::Enum { json!({}) } else { json!({ "size": it.size }) };
    joined(json!({ "name": it.name, "id": id }), size)
}

fn types(call: &Call, key: &str, keywords: &[&str]) -> Result<Value> {
    let all = layouts::all(call.view()?)?;
    Ok(counted(
        key,
        matching(call, "name", all.iter().filter(|it| keywords.contains(&it.keyword.text())).map(outline))?,
    ))
}
