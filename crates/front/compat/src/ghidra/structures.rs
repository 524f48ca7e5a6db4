//! Structures and unions, field by field. As in Ghidra, a field without an offset follows the last with no padding.

use program::inspection::{Defined, Keyword, Member};
use program::text::parse_number;
use program::{Error, Result};
use serde_json::{Value, json};

use super::types::{declare, free_name};
use super::{Call, Endpoint, get, post};
use crate::layouts;

pub const ENDPOINTS: &[Endpoint] = &[
    get("get_struct_layout", "struct_name!", "List a structure's fields.", |call| {
        let found = record(call, "struct_name")?;
        let fields = found
                .members
                .iter()
                .map(|it| json!({ "offset": it.offset, "size": it.size, "type": cdecl::declare(&it.ty, ""), "name": it.name }));
        Ok(json!({ "name": found.name, "size": found.size, "fields": Vec::from_iter(fields) }))
    }),
    post(
        "create_struct",
        "name! fields! replace_placeholder:b",
        "Make a structure from [{name, type, offset}].",
        |call| create(call, Keyword::Struct, free_name(call, "name")?),
    ),
    post(
        "recreate_struct",
        "name! fields! size:i replace_placeholder:b force:b",
        "Replace a structure's fields.",
        |call| create(call, Keyword::Struct, call.text("name")?),
    ),
    post("create_union", "name! fields!", "Make a union from [{name, type}].", |call| {
        create(call, Keyword::Union, free_name(call, "name")?)
    }),
    post(
        "add_struct_field",
        "struct_name! field_name! field_type! offset:i",
        "Add a field, at an offset or at the end.",
        |call| {
            let mut found = record(call, "struct_name")?;
            let offset = u64::try_from(call.integer("offset", -1)?)
                .unwrap_or(if found.keyword == Keyword::Union { 0 } else { found.size.into() });
            found.members.push(layouts::member(
                call.view()?,
                &call.text("field_name")?,
                &call.text("field_type")?,
                offset,
            )?);
            save(call, &found, json!({ "field_name": call.text("field_name")?, "offset": offset }))
        },
    ),
    post(
        "modify_struct_field",
        "struct_name! field_name! new_type new_name",
        "Rename or retype a field, also by `offset:N`.",
        modify,
    ),
    post("modify_struct_field_type", "struct_name! field_name! new_type!", "Retype a field.", modify),
    post(
        "embed_struct_field",
        "parent_struct! field_name! embedded_struct!",
        "Make a field a structure.",
        modify,
    ),
    post(
        "remove_struct_field",
        "struct_name! field_name!",
        "Remove a field. The others stay where they are.",
        |call| {
            let mut found = record(call, "struct_name")?;
            found.members.remove(
                field(call, &found)?.ok_or_else(|| Error::not_found("no field starts at that offset"))?,
            );
            save(call, &found, json!({ "field_name": call.text("field_name")? }))
        },
    ),
    post(
        "resize_struct",
        "name! new_size:i! preserve_fields:b force:b",
        "Change a structure's size.",
        resize,
    ),
];

fn record(call: &Call, arguments: &str) -> Result<Defined> {
    layouts::find(call.view()?, &call.text(arguments)?, "struct|union")
}

fn save(call: &Call, record: &Defined, fields: Value) -> Result<Value> {
    let size = record.members.iter().map(layouts::end).fold(record.size.into(), u64::max);
    let own = json!({ "name": record.name, "struct_name": record.name, "field_count": record.members.len(), "size": size });
    declare(call, &layouts::definition(call.view()?, record)?, crate::call::joined(own, fields))
}

fn size(call: &Call, argument: &str) -> Result<u32> {
    call.count(argument, 0)?.try_into().map_err(|_| Error::invalid(format!("`{argument}` is too large")))
}

fn create(call: &Call, keyword: Keyword, name: String) -> Result<Value> {
    let mut made = Defined {
        name,
        keyword,
        size: size(call, "size")?,
        alignment: None,
        text: String::new(),
        members: Vec::new(),
        aliased: None,
        origin: program::inspection::TypeOrigin::Given,
    };
    for it in call.records("fields")? {
        let next = made.members.iter().map(layouts::end).max().unwrap_or(0);
        let offset =
            if keyword == Keyword::Union { 0 } else { it.integer("offset", -1)?.try_into().unwrap_or(next) };
        made.members.push(layouts::member(call.view()?, &it.text("name")?, &it.text("type")?, offset)?);
    }
    save(call, &made, json!({}))
}

fn offset(call: &Call) -> Option<u64> {
    parse_number(call.or_empty("field_name").strip_prefix("offset:")?)
}

/// `None` for an offset at which no field starts.
fn field(call: &Call, record: &Defined) -> Result<Option<usize>> {
    let name = call.text("field_name")?;
    let found = record.members.iter().position(|it| it.name == name || Some(it.offset) == offset(call));
    if found.is_none() && offset(call).is_none() {
        let names = Vec::from_iter(record.members.iter().map(|it| it.name.as_str())).join(", ");
        return Err(Error::not_found(format!("`{}` has no field `{name}`", record.name))
            .hint(format!("it has {names}")));
    }
    Ok(found)
}

fn modify(call: &Call) -> Result<Value> {
    let mut found = record(call, "struct_name|parent_struct")?;
    let mut member = match field(call, &found)? {
        Some(index) => found.members.remove(index),
        None => {
            let offset = offset(call).unwrap_or_default();
            layouts::member(call.view()?, &format!("field_{offset:x}"), "uint8_t", offset)?
        }
    };
    if let Some(name) = call.optional("new_name") {
        member.name = layouts::identifier(&name)?.into();
    }
    if let Some(ty) = call.optional("new_type|embedded_struct") {
        let retyped = layouts::member(call.view()?, &member.name, &ty, member.offset)?;
        member = match member.bits {
            Some(_) => Member { ty: retyped.ty, ..member },
            None => retyped,
        };
    }
    let changed = json!({ "field_name": call.text("field_name")?, "new_name": member.name, "new_type": cdecl::declare(&member.ty, "") });
    found.members.push(member);
    save(call, &found, changed)
}

fn resize(call: &Call) -> Result<Value> {
    let (mut found, new) = (record(call, "name")?, size(call, "new_size")?);
    let old = std::mem::replace(&mut found.size, new);
    let cut = found.members.iter().find(|it| layouts::end(it) > new.into());
    if let Some(cut) = cut.filter(|_| !call.flag("force", false) && call.flag("preserve_fields", true)) {
        return Err(Error::invalid(format!("the field `{}` would be cut off", cut.name))
            .hint("give force=true to remove it"));
    }
    found.members.retain(|it| layouts::end(it) <= new.into());
    save(call, &found, json!({ "old_size": old, "new_size": new }))
}
