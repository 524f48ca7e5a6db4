//! A program's options and property maps, which workflows keep their progress in. Each is one of our notes.

use std::collections::BTreeMap;

use program::text::parse_number;
use program::{Address, Error, Kind, Result, Rva};
use serde_json::{Value, json};

use super::{Call, Endpoint, get, hex, land, listed, paged, post};
use crate::call::{edit, joined};

pub const ENDPOINTS: &[Endpoint] = &[
    post("set_program_option", "group! name! value! type", "Store an option.", |call| {
        let fields = json!({ "group": call.text("group")?, "name": call.text("name")?, "value": call.or_empty("value") });
        land(call, vec![edit("note", option(call)?, stored(call, &call.or_empty("value"))?)], fields)
    }),
    post("remove_program_option", "group! name!", "Remove an option.", |call| {
        land(
            call,
            vec![edit("note", option(call)?, "")],
            json!({ "group": call.text("group")?, "name": call.text("name")? }),
        )
    }),
    get("get_program_options", "group!", "List the options of a group.", |call| {
        let group = call.text("group")?;
        let all = notes(call, &format!("option {group}: "))?
            .into_iter()
            .map(|(name, it)| joined(json!({ "name": name }), typed(it, "type")));
        Ok(joined(listed("options", all), json!({ "group": group })))
    }),
    get("list_option_groups", "", "List the groups of options.", |call| {
        let mut counts = BTreeMap::<_, usize>::new();
        notes(call, "option ")?
            .iter()
            .filter_map(|it| it.0.split_once(": "))
            .for_each(|it| *counts.entry(it.0).or_default() += 1);
        Ok(listed(
            "groups",
            counts.into_iter().map(|(name, count)| json!({ "name": name, "option_count": count })),
        ))
    }),
    post("create_property_map", "name! type", "Make a map from addresses to values.", |call| {
        let (name, ty) = (call.text("name")?, call.optional("type").unwrap_or("string".into()));
        land(
            call,
            vec![edit("note", format!("property map {name}"), &ty)],
            json!({ "name": name, "value_type": ty }),
        )
    }),
    post("delete_property_map", "name!", "Remove a map and its values.", |call| {
        let name = call.text("name")?;
        let titles = values(call, &name)?.into_keys().map(|it| property(call, &name, it));
        let titles = titles.chain([Ok(format!("property map {name}"))]);
        land(
            call,
            titles.map(|it| Ok(edit("note", it?, ""))).collect::<Result<_>>()?,
            json!({ "name": name }),
        )
    }),
    get("list_property_maps", "", "List the maps.", |call| {
        let map =
            |(name, ty)| Ok(json!({ "name": name, "value_type": ty, "size": values(call, name)?.len() }));
        Ok(listed(
            "property_maps",
            notes(call, "property map ")?.into_iter().map(map).collect::<Result<Vec<_>>>()?,
        ))
    }),
    post("set_property", "map! address! value", "Store a value at an address.", |call| {
        let value = format!("{}: {}", map_type(call, &call.text("map")?)?, call.or_empty("value"));
        set_property(call, &value)
    }),
    post("remove_property", "map! address!", "Remove the value at an address.", |call| {
        set_property(call, "")
    }),
    get("get_property", "map! address!", "Show the value at an address.", |call| {
        let (map, address) = (call.text("map")?, call.address("address")?);
        let value = values(call, &map)?.remove(&address);
        Ok(joined(
            json!({ "map": map, "address": hex(address), "has_value": value.is_some() }),
            value.unwrap_or_default(),
        ))
    }),
    get("list_properties", "map! start end offset:i limit:i", "List a map's values.", |call| {
        let bound = |name, default| call.optional(name).map_or(Ok(Address(default)), |it| call.place(&it));
        let range = bound("start", 0)?..=bound("end", u64::MAX)?;
        let all = values(call, &call.text("map")?)?.into_iter().filter(|it| range.contains(&it.0));
        paged(call, "entries", all.map(|(address, it)| joined(json!({ "address": hex(address) }), it)))
    }),
];

/// The notes whose titles start so, each with the rest of its title.
pub fn notes<'c>(call: &'c Call, start: &str) -> Result<Vec<(&'c str, &'c str)>> {
    let all = call.view()?.knowledge().all(Kind::Note);
    Ok(all.filter_map(|(entity, text)| Some((entity.key.strip_prefix(start)?, text))).collect())
}

fn option(call: &Call) -> Result<String> {
    Ok(format!("option {}: {}", call.text("group")?, call.text("name")?))
}

fn stored(call: &Call, value: &str) -> Result<String> {
    Ok(format!("{}: {value}", crate::layouts::identifier(&call.optional("type").unwrap_or("string".into()))?))
}

fn typed(stored: &str, type_key: &str) -> Value {
    let (ty, text) = stored.split_once(':').map_or(("string", stored), |it| (it.0, it.1.trim_start()));
    let parsed = serde_json::from_str::<Value>(text).ok().filter(|_| ty != "string");
    json!({ type_key: ty, "value": parsed.unwrap_or(text.into()) })
}

fn map_type<'c>(call: &'c Call, map: &str) -> Result<&'c str> {
    let found = notes(call, "property map ")?.into_iter().find(|it| it.0 == map).map(|it| it.1);
    found.ok_or_else(|| {
        Error::not_found(format!("there is no property map `{map}`")).hint("use create_property_map")
    })
}

/// It holds an offset, so that it moves with the image.
fn property(call: &Call, map: &str, address: Address) -> Result<String> {
    Ok(format!("property {map} at rva:{}", call.view()?.image().rva(address)))
}

fn values(call: &Call, map: &str) -> Result<BTreeMap<Address, Value>> {
    map_type(call, map)?;
    let (image, all) = (call.view()?.image(), notes(call, &format!("property {map} at rva:"))?.into_iter());
    Ok(all
        .filter_map(|(rva, it)| Some((image.address(Rva(parse_number(rva)?)), typed(it, "value_type"))))
        .collect())
}

fn set_property(call: &Call, value: &str) -> Result<Value> {
    let (map, address) = (call.text("map")?, call.address("address")?);
    land(
        call,
        vec![edit("note", property(call, &map, address)?, value)],
        json!({ "map": map, "address": hex(address) }),
    )
}
