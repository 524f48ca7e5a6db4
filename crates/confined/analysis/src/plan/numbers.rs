//! The names that a function's numbers may have.

use program::constants::ERRNO_FUNCTIONS;
use program::plan::{NamedNumbers, Plan};
use program::text::parse_number;
use program::{Constant, Definition, Kind};

use crate::flow::{Body, World};

pub fn add(world: &World, body: &Body, plan: &mut Plan) {
    let (image, knowledge) = (world.memory.image, &world.stated.outside.knowledge);
    let mut imports = plan.functions.iter().filter_map(|it| image.import_at(it.import?));
    if imports.any(|it| ERRNO_FUNCTIONS.contains(&it.name.as_str())) {
        plan.errors = crate::prototypes::errors(image);
    }
    for (entity, value) in knowledge.all(Kind::Constant) {
        let (address, number) = (image.address(entity.rva), parse_number(&entity.key));
        if body.step_at(address).is_none() {
            continue;
        }
        let constants = match value.strip_prefix("enum ") {
            Some(name) => enumerators(world, name),
            None => Vec::from_iter(number.map(|number| Constant {
                name: value.into(),
                mask: u64::MAX,
                value: number,
            })),
        };
        plan.named.push(NamedNumbers { site: (address != body.entry).then_some(address), number, constants });
    }
    plan.named.sort_by_key(|it| (it.site.is_none(), it.number.is_none()));
}

/// They are flags if most have one bit, and they do not just count.
fn enumerators(world: &World, name: &str) -> Vec<Constant> {
    let definition = match world.stated.by_name(name).as_ref().map(program::Type::plain) {
        Some(program::Type::Enum(tag, _)) => world.stated.definition(tag),
        _ => None,
    };
    let Some(Definition::Enum { values, .. }) = definition else { return Vec::new() };
    let are_flags = 2 * values.iter().filter(|it| it.1.is_power_of_two()).count() > values.len()
        && values.iter().any(|it| it.1 > values.len() as u64);
    let constant = |(name, value): (String, u64)| Constant {
        name,
        mask: if are_flags && value != 0 { value } else { u64::MAX },
        value,
    };
    values.into_iter().map(constant).collect()
}
