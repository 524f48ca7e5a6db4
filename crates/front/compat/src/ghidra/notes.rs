//! Comments, bookmarks and tags.

use std::collections::BTreeMap;

use engine::View;
use program::{Address, Error, Kind, Result};
use serde_json::{Value, json};

use super::{Call, Endpoint, get, has, hex, land, listed, named, paged_by, post, properties};
use crate::call::{Fields, edit, joined};
use crate::comments::{Comments, KINDS};

const TAGGING: &str = "function tags assignments";

pub const ENDPOINTS: &[Endpoint] = &[
    post(
        "set_comment",
        "address! comment! type",
        "Set a plate, pre, eol, post or repeatable comment.",
        |call| {
            let given = call.optional("type").unwrap_or("plate".into()).to_lowercase();
            let kind = given.replace("decompiler", "pre").replace("disassembly", "eol");
            if !KINDS.contains(&kind.as_str()) {
                return Err(Error::invalid(format!("there is no kind of comment `{given}`"))
                    .hint(format!("choose from {}", KINDS.join(", "))));
            }
            let comments =
                comments(call.view()?, call.address("address")?).with(&kind, &call.or_empty("comment"));
            land(call, vec![comments.edit()], json!({ "type": kind }))
        },
    ),
    get("get_comment", "address!", "Show the comments at an address.", |call| {
        let (address, comments) =
            call.address("address").and_then(|it| Ok((it, comments(call.view()?, it))))?;
        let all =
            KINDS.map(|kind| (kind.to_owned(), json!(Some(comments.get(kind)).filter(|it| !it.is_empty()))));
        let first = all.iter().map(|it| it.1.clone()).find(|it| !it.is_null());
        Ok(joined(
            json!({ "address": hex(address), "has_comment": first.is_some(), "comment": first }),
            Value::from_iter(all),
        ))
    }),
    post(
        "batch_set_comments",
        "address! decompiler_comments disassembly_comments plate_comment",
        "Set a function's comments.",
        |call| {
            let fields = json!({ "decompiler_comments_set": call.records("decompiler_comments")?.len(),
            "disassembly_comments_set": call.records("disassembly_comments")?.len(), "plate_comment_set": call.optional("plate_comment").is_some() });
            let address = call.address("address")?;
            land(
                call,
                comment_edits(
                    call,
                    call.view()?.program().function_around(address).map_or(address, |it| it.entry),
                )?,
                fields,
            )
        },
    ),
    post(
        "clear_function_comments",
        "address! clear_plate:b clear_pre:b clear_eol:b",
        "Remove a function's comments.",
        clear,
    ),
    post("set_bookmark", "address! category comment", "Set the one bookmark at an address.", |call| {
        let (address, category) =
            (call.address("address")?, call.optional("category").unwrap_or("Note".into()));
        let fields =
            json!({ "address": hex(address), "category": category, "comment": call.or_empty("comment") });
        land(
            call,
            vec![edit("bookmark", address, format!("[{category}] {}", call.or_empty("comment")))],
            fields,
        )
    }),
    post("delete_bookmark", "address! category", "Remove a bookmark.", |call| {
        let edits = Vec::from_iter(bookmarks(call)?.into_iter().map(|it| edit("bookmark", it.0, "")));
        land(call, edits.clone(), json!({ "deleted": edits.len() }))
    }),
    get("list_bookmarks", "category address", "List the bookmarks.", |call| {
        Ok(listed("bookmarks", bookmarks(call)?.into_iter().map(|it| it.1)))
    }),
    post("add_function_tag", TAGGING, "Tag a function, or each of `assignments`.", |call| tag(call, true)),
    post(
        "remove_function_tag",
        TAGGING,
        "Take tags from a function, or from each of `assignments`.",
        |call| tag(call, false),
    ),
    get("get_function_tags", "function!", "List a function's tags.", |call| {
        let (view, entry) = (call.view()?, call.function("function")?.entry);
        let own = Vec::from_iter(
            tags(call)?.into_iter().filter(|it| view.tags(entry).any(|name| it["name"] == name)),
        );
        Ok(
            json!({ "function": view.name(entry), "address": hex(entry), "tag_count": own.len(), "tags": own }),
        )
    }),
    get("list_function_tags", "offset:i limit:i", "List the tags.", |call| {
        paged_by(call, "tags", tags(call)?, 500)
    }),
    get("search_functions_by_tag", "tag! offset:i limit:i", "List the functions that have a tag.", |call| {
        let view = call.view()?;
        paged_by(
            call,
            "functions",
            tagged(view, &call.text("tag")?).into_iter().map(|it| named(view, it)),
            1000,
        )
    }),
    post("create_function_tag", "name! comment", "Describe a tag.", describe_tag),
    post("set_function_tag_comment", "name! comment!", "Describe a tag.", describe_tag),
    post("delete_function_tag", "name!", "Take a tag from every function.", |call| {
        let name = call.text("name")?;
        let edits =
            Vec::from_iter(tagged(call.view()?, &name).into_iter().map(|it| edit("untag", it, &name)));
        let fields = json!({ "name": name, "detached_from_functions": edits.len() });
        land(call, [edits, vec![edit("note", format!("tag {name}"), "")]].concat(), fields)
    }),
];

pub fn comments(view: &View, address: Address) -> Comments {
    let is_inside = view.program().function_around(address).is_some_and(|it| it.entry != address);
    Comments::at(view, address, if is_inside { "pre" } else { "plate" })
}

/// One edit for each address, whatever the number of its kinds.
pub fn merged(view: &View, all: Vec<(Address, &str, String)>) -> Vec<Value> {
    let mut places = BTreeMap::new();
    for (address, kind, text) in all {
        let before = places.remove(&address).unwrap_or_else(|| comments(view, address));
        places.insert(address, before.with(kind, &text));
    }
    places.values().map(Comments::edit).collect()
}

/// An empty plate comment removes the old one, and one that is absent keeps it.
pub fn comment_edits(call: &Call, entry: Address) -> Result<Vec<Value>> {
    let plate = call.0["plate_comment"].as_str().filter(|it| *it != "null");
    let mut all = Vec::from_iter(plate.map(|it| (entry, "plate", it.replace("\\n", "\n"))));
    for (argument, kind) in [("decompiler_comments", "pre"), ("disassembly_comments", "eol")] {
        for it in call.records(argument)? {
            all.push((call.place(&it.text("address")?)?, kind, it.or_empty("comment")));
        }
    }
    Ok(merged(call.view()?, all))
}

fn clear(call: &Call) -> Result<Value> {
    let (view, function) = (call.view()?, call.function("address")?);
    let places = function.chunks.iter().flat_map(|it| view.comments_in(*it)).map(|it| it.0);
    let all = places.flat_map(|address| ["plate", "pre", "eol"].map(|kind| (address, kind, String::new())));
    let all = Vec::from_iter(all.filter(|it| {
        call.flag(&format!("clear_{}", it.1), true) && !comments(view, it.0).get(it.1).is_empty()
    }));
    let count = |kind| all.iter().filter(|it| it.1 == kind).count();
    let fields = json!({ "plate_comment_cleared": count("plate") > 0, "pre_comments_cleared": count("pre"), "eol_comments_cleared": count("eol") });
    land(call, merged(view, all), fields)
}

fn bookmarks(call: &Call) -> Result<Vec<(Address, Value)>> {
    let (view, wanted) = (call.view()?, call.optional("address").map(|it| call.place(&it)).transpose()?);
    let item = |(entity, text): (&program::Entity, &str)| {
        let (address, parts) =
            (view.image().address(entity.rva), text.strip_prefix('[').and_then(|it| it.split_once(']')));
        let (category, comment) = parts.unwrap_or(("Note", text));
        let item = json!({ "address": hex(address), "category": category, "comment": comment.trim(), "type": "Note" });
        (wanted.is_none_or(|it| it == address) && has(call, "category", category)).then_some((address, item))
    };
    Ok(view.knowledge().all(Kind::Bookmark).filter_map(item).collect())
}

fn tagged(view: &View, name: &str) -> Vec<Address> {
    view.knowledge()
        .all(Kind::Tag)
        .filter(|it| it.0.key == name)
        .map(|it| view.image().address(it.0.rva))
        .collect()
}

fn tags(call: &Call) -> Result<Vec<Value>> {
    let described = properties::notes(call, "tag ")?.into_iter();
    let mut all = BTreeMap::from_iter(
        described.map(|(name, text)| (name, (text.trim_start_matches("means:").trim(), 0))),
    );
    call.view()?.knowledge().all(Kind::Tag).for_each(|it| all.entry(&it.0.key).or_default().1 += 1);
    Ok(all
        .into_iter()
        .map(|(name, (comment, count))| json!({ "name": name, "comment": comment, "use_count": count }))
        .collect())
}

fn describe_tag(call: &Call) -> Result<Value> {
    let (name, comment) = (call.text("name")?, call.or_empty("comment"));
    let note = edit("note", format!("tag {name}"), format!("means: {comment}"));
    land(call, vec![note], json!({ "tag": { "name": name, "comment": comment } }))
}

fn tag(call: &Call, is_adding: bool) -> Result<Value> {
    let (view, assignments, mut edits) = (call.view()?, call.records("assignments")?, Vec::new());
    let (action, done, needless) =
        if is_adding { ("tag", "added", "already_present") } else { ("untag", "removed", "not_present") };
    let mut assign = |it: &Fields| {
        let entry = call.function_at(&it.text("function")?)?.entry;
        it.text("tags")?;
        let (changed, same): (Vec<_>, Vec<_>) =
            it.words("tags").into_iter().partition(|name| view.tags(entry).any(|it| it == name) != is_adding);
        edits.extend(changed.iter().map(|name| edit(action, entry, name)));
        Ok(json!({ "function": view.name(entry), "address": hex(entry), done: changed, needless: same }))
    };
    let fields = match assignments.is_empty() {
        true => assign(call)?,
        false => {
            json!({ "results": assignments.iter().map(assign).collect::<Result<Vec<_>>>()?, "functions_touched": assignments.len() })
        }
    };
    land(call, edits, fields)
}
