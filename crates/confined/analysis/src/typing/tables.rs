//! Finds how long the tables in data are, once it is known what their elements are, and which columns hold pointers.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Definition, Facts, Type};

use super::evidence::{Node, Shared};
use crate::flow::World;

const MAX_ELEMENTS: u64 = 1 << 16;

/// A table ends where the next thing that the code uses starts.
pub struct Room<'r> {
    starts: BTreeSet<Address>,
    facts: &'r Facts,
}

impl<'r> Room<'r> {
    pub fn new(shared: &[(Shared, Node)], facts: &'r Facts) -> Self {
        let place = |it: &(Shared, Node)| {
            if let Shared::Object(address) | Shared::Variable(address) = it.0 { Some(address) } else { None }
        };
        let starts = shared.iter().filter_map(place).chain(facts.names.iter().map(|it| it.address));
        Self { starts: starts.chain(facts.strings.iter().map(|it| it.address)).collect(), facts }
    }

    /// How many elements of this size a table can have.
    pub fn rows(&self, start: Address, size: u64) -> Option<u64> {
        let section = self.facts.image.sections.iter().find(|it| it.span.contains(start))?.span.end;
        let end = self.starts.range(start + 1..).next().map_or(section, |next| section.min(*next));
        Some((end - start).checked_div(size)?.min(MAX_ELEMENTS))
    }
}

/// A table of structures also ends with an element of zeros.
pub fn measure(
    starts: Vec<(Address, Type)>,
    room: &Room,
    types: &BTreeMap<String, Definition>,
    world: &World,
) -> BTreeMap<Address, Type> {
    let table = |(start, element): (Address, Type)| {
        let size = match &element {
            Type::Record(name) if let Some(own) = types.get(name) => own.size().into(),
            _ => crate::stated::size_of(&world.stated, &element),
        };
        let room = room.rows(start, size)?;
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

/// The code often only hands a table's words on, so that nothing but the data shows them to be pointers.
pub fn find_pointers(
    tables: &mut BTreeMap<Address, Type>,
    types: &mut BTreeMap<String, Definition>,
    world: &World,
    facts: &Facts,
) {
    let word = world.abi.word;
    for (start, table) in tables {
        let Type::Array(element, count) = table else { continue };
        let refine = |ty: &mut Type, offset: u32, stride: u32| {
            let places = (0..*count).map(|row| *start + u64::from(row * stride + offset));
            let is_vague = [Type::Signed(word), Type::Unsigned(word), Type::Void.pointer()].contains(ty);
            if is_vague && let Some(pointee) = pointee(places, world, facts) {
                *ty = pointee.pointer();
            }
        };
        match &mut **element {
            Type::Record(name) => {
                if let Some(Definition::Record { size, fields, .. }) = types.get_mut(name) {
                    fields.iter_mut().for_each(|it| refine(&mut it.ty, it.offset, *size));
                }
            }
            scalar => refine(scalar, 0, word.into()),
        }
    }
}

/// What the words at these places point to, if all that are not null are pointers.
fn pointee(places: impl Iterator<Item = Address>, world: &World, facts: &Facts) -> Option<Type> {
    let filled = places.filter(|it| world.memory.pointer(*it).is_some_and(|to| to != Address(0)));
    let targets: Vec<_> = filled.map(|it| world.pointer_in(it)).collect::<Option<_>>()?;
    let is_text = |to: &Address| facts.string_around(*to).is_some();
    // A short string is not among the facts.
    let may_be_text = |to: &Address| world.memory.number(*to, 1).is_some_and(|it| it < 0x7f);
    Some(match targets[..] {
        [] => return None,
        _ if targets.iter().all(|to| facts.function(world.without_mode(*to)).is_some()) => Type::Code,
        _ if targets.iter().all(may_be_text)
            && 2 * targets.iter().filter(|it| is_text(it)).count() >= targets.len() =>
        {
            Type::Char(1)
        }
        _ => Type::Void,
    })
}
