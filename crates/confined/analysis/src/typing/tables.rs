//! Finds how long the tables in data are, once it is known what their elements are.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Definition, Facts, Type};

use super::evidence::{Node, Shared};
use crate::flow::World;

const MAX_ELEMENTS: u64 = 1 << 16;

/// A table ends where the next thing that the code uses starts. One of structures also ends with an element of zeros.
pub fn measure(
    starts: Vec<(Address, Type)>,
    shared: &[(Shared, Node)],
    types: &BTreeMap<String, Definition>,
    world: &World,
    facts: &Facts,
) -> BTreeMap<Address, Type> {
    let place = |it: &(Shared, Node)| {
        if let Shared::Object(address) | Shared::Variable(address) = it.0 { Some(address) } else { None }
    };
    let others = shared.iter().filter_map(place).chain(facts.names.iter().map(|it| it.address));
    let others = BTreeSet::from_iter(others.chain(facts.strings.iter().map(|it| it.address)));
    let table = |(start, element): (Address, Type)| {
        let size = match &element {
            Type::Record(name) if let Some(own) = types.get(name) => own.size().into(),
            _ => crate::stated::size_of(&world.stated, &element),
        };
        let section = facts.image.sections.iter().find(|it| it.span.contains(start))?.span.end;
        let end = others.range(start + 1..).next().map_or(section, |next| section.min(*next));
        let room = (end - start).checked_div(size)?.min(MAX_ELEMENTS);
        let is_last = |index: &u64| {
            world.memory.slice(start + index * size, size).is_none_or(|it| it.iter().all(|byte| *byte == 0))
        };
        let count = match element.plain() {
            Type::Record(_) => (1..room).find(is_last).map_or(room, |last| last + 1),
            _ => room,
        };
        // Of memory that starts as zeros, nothing says where a table ends.
        let has_values =
            world.memory.slice(start, count * size).is_some_and(|it| it.iter().any(|byte| *byte != 0));
        (count > 1 && has_values).then(|| (start, element.array(count as u32)))
    };
    starts.into_iter().filter_map(table).collect()
}
