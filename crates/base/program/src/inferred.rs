//! Structures that the code's own use of its values shows: their names, and how they lie under what is stated.

use crate::{Address, Field, Type};

const PREFIX: &str = "struct_";

/// A structure is named after the first instruction that uses it. `number` counts those that one instruction is first for.
pub fn name(site: Address, number: usize) -> String {
    if number == 1 { format!("{PREFIX}{:x}", site.0) } else { format!("{PREFIX}{:x}_{number}", site.0) }
}

pub fn is_name(word: &str) -> bool {
    word.strip_prefix(PREFIX)
        .is_some_and(|rest| !rest.is_empty() && rest.chars().all(|it| it.is_ascii_hexdigit() || it == '_'))
}

/// The offset that a member is named for, if it has no other name.
pub fn member_offset(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix("field_")?, 16).ok()
}

/// Whether a member only stands for bytes of which nothing is known, as ours and other tools' padding does.
pub fn is_gap(name: &str, ty: &Type) -> bool {
    let is_bytes = matches!(ty.plain(), Type::Array(of, _) if of.size(0, &|_| 0) == 1);
    is_bytes
        && ["gap", "pad", "unk", "reserved"].iter().any(|it| name.trim_start_matches('_').starts_with(it))
}

/// The members of `over`, and in its gaps and after its end those of `under`. Without any gaps, and in order.
pub fn overlaid(over: &[Field], under: &[Field], size_of: &dyn Fn(&Type) -> u32) -> Vec<Field> {
    let known = |all: &[Field]| Vec::from_iter(all.iter().filter(|it| !is_gap(&it.name, &it.ty)).cloned());
    let end =
        |it: &Field| it.offset.saturating_add(it.bits.map_or_else(|| size_of(&it.ty), crate::Bits::bytes));
    let mut all = known(over);
    let is_free = |it: &Field| {
        all.iter().all(|own| own.name != it.name && (end(own) <= it.offset || end(it) <= own.offset))
    };
    all.extend(Vec::from_iter(known(under).into_iter().filter(is_free)));
    all.sort_by_key(Field::first_bit);
    all
}
