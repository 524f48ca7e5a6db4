//! How much the members of two structures speak for their being one: unrelated types seldom have members at the same odd
//! places. The factors were chosen on fourteen C libraries, none of which the benchmark keeps for measuring.

use super::classes::{Classes, Member};
use super::evidence::Node;

/// How many of a structure's members are compared.
const MAX_COMPARED: usize = 32;

/// What a member holds.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Float,
    Number,
    Function,
    Structure(Node),
    /// A pointer to something that a declaration names.
    Stated,
}

/// How much likelier the members of `small` are if it is `large`, than if it is any other structure. It also compares what
/// they point to, through so many pointers.
pub fn of_structures(classes: &Classes, small: Node, large: Node, depth: u8) -> f64 {
    let (small, large) = (classes.get(small), classes.get(large));
    let is_plain = |it: &&Member| it.offset >= 0 && it.size <= 8;
    let own = Vec::from_iter(small.members.iter().filter(is_plain).take(MAX_COMPARED));
    let Some(last) = own.last() else { return 1.0 };
    let count = large.members.len() as f64;
    // The more members are known, the fewer are left to be found, and the less far it goes on after the last.
    let is_known = 0.7 * count / (count + 3.0);
    let reach = f64::from(large.extent()) * (1.0 + 1.0 / count) + 16.0;
    let taken: f64 = large.members.iter().filter(is_plain).map(|it| f64::from(it.size)).sum();
    let free = (reach - taken / 2.0).max(reach / 4.0);
    let of_member = |member: &Member| {
        // The last member shows how large another structure would be, and the others could be anywhere in that.
        let span = if member.end() == last.end() { 3 * (member.offset + 16) } else { last.end() };
        let by_chance = chance_of(member, span.into());
        let if_same = match large.member_like(member) {
            Some(same) => is_known / count * of_values(classes, member, same, depth),
            None if large.around(*member).any(|it| it.size <= 8) => 0.3 * chance_of(member, reach),
            None if f64::from(member.offset) < reach => (1.0 - is_known) * chance_of(member, free),
            None => (1.0 - is_known) * by_chance / 2.0,
        };
        if_same / by_chance
    };
    own.iter().copied().map(of_member).product()
}

/// How much likelier what two members hold is if they are one member.
fn of_values(classes: &Classes, a: &Member, b: &Member, depth: u8) -> f64 {
    let Some(kinds) = kind(classes, a).zip(kind(classes, b)) else { return 1.0 };
    match kinds {
        (Kind::Structure(a), Kind::Structure(b)) if a == b => 20.0,
        (Kind::Structure(a), Kind::Structure(b)) if depth > 0 => {
            let is_smaller = classes.get(a).members.len() <= classes.get(b).members.len();
            let (a, b) = if is_smaller { (a, b) } else { (b, a) };
            2.0 * of_structures(classes, a, b, depth - 1).clamp(0.25, 10.0)
        }
        (Kind::Structure(_), Kind::Structure(_)) => 2.0,
        // Where there is one float there are many.
        (Kind::Float, Kind::Float) => 1.0,
        (Kind::Function, Kind::Function) => 4.0,
        (a, b) if a == b => 2.0,
        _ => 0.2,
    }
}

fn kind(classes: &Classes, member: &Member) -> Option<Kind> {
    if member.is_float() {
        return Some(Kind::Float);
    }
    let (root, class) = member.value.map(|it| (classes.root(it), classes.get(it)))?;
    match class.stated() {
        Some(stated) if stated.is_function() => Some(Kind::Function),
        Some(_) => Some(Kind::Stated),
        None if class.is_number() => Some(Kind::Number),
        None => class.is_structure().then_some(Kind::Structure(root)),
    }
}

/// That a member which is anywhere in so many bytes has this place and size.
fn chance_of(member: &Member, bytes: f64) -> f64 {
    let of_size = if member.size >= 4 { 0.4 } else { 0.1 };
    of_size * f64::from(member.size) / bytes
}
