//! Gives each class of pointers a C type, and each structure its members.

use std::collections::{BTreeMap, BTreeSet};

use program::inferred::Inferred;
use program::{Definition, Facts, Field, Type};
use rustc_hash::FxHashMap;

use super::classes::{Class, Member};
use super::evidence::{Node, Shared};
use super::solve::Solver;

/// A list whose link is its only known member would otherwise get a `*` for ever.
const MAX_STARS: usize = 3;

struct Describer {
    solver: Solver,
    /// Of the structures, by their classes' roots.
    names: FxHashMap<Node, String>,
    taken: BTreeSet<String>,
    undefined: Vec<Node>,
    /// For each root, the offsets whose addresses are handed on.
    parts: FxHashMap<Node, BTreeSet<i32>>,
}

pub fn all(solver: Solver, shared: &[(Shared, Node)], facts: &Facts) -> Inferred {
    let mut parts = FxHashMap::<_, BTreeSet<_>>::default();
    for flow in solver.moves.iter().filter(|it| it.offset > 0) {
        parts.entry(solver.classes.root(flow.from)).or_default().insert(flow.offset);
    }
    let (names, taken, undefined) = Default::default();
    let mut describer = Describer { solver, names, taken, undefined, parts };
    let mut inferred = Inferred::default();
    for &(key, node) in shared {
        if matches!(key, Shared::Object(_)) {
            continue;
        }
        let Some(ty) = describer.pointer(node, 0) else { continue };
        match key {
            Shared::Parameter(function, storage) => {
                inferred.parameters.entry(function).or_default().push((storage, ty))
            }
            Shared::Result(function) => _ = inferred.results.insert(function, ty),
            Shared::Variable(address)
                if facts.image.import_at(address).is_none() && !facts.image.is_constant(address) =>
            {
                inferred.variables.insert(address, ty);
            }
            _ => {}
        }
    }
    while let Some(root) = describer.undefined.pop() {
        let definition = describer.structure(root);
        inferred.types.insert(describer.names[&root].clone(), definition);
    }
    inferred
}

/// Those that make up its layout: aligned, apart, and the most used where they overlap. In order.
fn chosen(class: &Class) -> Vec<Member> {
    let fits = |it: &&Member| {
        [1, 2, 4, 8].contains(&it.size) && it.offset >= 0 && it.offset % i32::from(it.size.min(4)) == 0
    };
    let mut candidates = Vec::from_iter(
        class.members.iter().filter(fits).filter(|it| class.element == 0 || it.end() <= class.element as i32),
    );
    // A narrower access at a member's start is often to just its low bytes.
    candidates.sort_by_key(|it| {
        std::cmp::Reverse((
            it.exact > 0,
            u64::from(it.exact) * u64::from(it.size),
            it.count,
            u8::MAX - it.size,
        ))
    });
    let mut kept = BTreeMap::<i32, Member>::new();
    for member in candidates {
        if kept.range(..member.end()).next_back().is_none_or(|it| it.1.end() <= member.offset) {
            kept.insert(member.offset, *member);
        }
    }
    kept.into_values().collect()
}

impl Describer {
    fn pointer(&mut self, node: Node, stars: usize) -> Option<Type> {
        let (root, class) = (self.solver.classes.root(node), self.solver.classes.get(node));
        if let Some(name) = self.names.get(&root) {
            return Some(Type::Record(name.clone()).pointer());
        }
        if !class.is_pointer || class.is_number() {
            return None;
        }
        let members = chosen(class);
        let is_bytes = members.iter().all(|it| it.size == 1);
        let is_array = |first: &Member| {
            members.iter().all(|it| it.size == first.size && it.is_float() == first.is_float())
                && (first.size < 4
                    || class.element == 0 && members.len() == 1
                    || class.element == u32::from(first.size))
        };
        let pointee = match (class.stated(), members.first()) {
            (Some(stated), _) if is_bytes || matches!(stated.plain(), Type::Record(_)) => stated.clone(),
            (_, None) => Type::Void,
            (_, Some(first)) if (first.offset == 0 || class.element > 0) && is_array(first) => match stars {
                MAX_STARS.. => Type::Void,
                _ => self.member(first, stars + 1),
            },
            _ => {
                let site = members.iter().map(|it| it.site.0).min().unwrap_or_default();
                let spellings = (1..).map(|count| {
                    if count == 1 { format!("struct_{site:x}") } else { format!("struct_{site:x}_{count}") }
                });
                let name = spellings.into_iter().find(|it| self.taken.insert(it.clone()))?;
                self.names.insert(root, name.clone());
                self.undefined.push(root);
                Type::Record(name)
            }
        };
        Some(pointee.pointer())
    }

    fn member(&mut self, member: &Member, stars: usize) -> Type {
        match member.size {
            _ if member.is_float() => Type::Float(member.size),
            _ if let Some(pointer) = member.value.and_then(|it| self.pointer(it, stars)) => pointer,
            1 if member.signedness > 0 => Type::Char(1),
            // Most numbers of four bytes are an `int`, and most of the others have no sign.
            4 if member.signedness >= 0 => Type::Signed(4),
            size if member.signedness > 0 => Type::Signed(size),
            size => Type::Unsigned(size),
        }
    }

    fn structure(&mut self, root: Node) -> Definition {
        let (class, word) = (self.solver.classes.get(root), self.solver.word);
        let (element, parts) = (class.element as i32, self.parts.remove(&root).unwrap_or_default());
        // A member that the target's compiler would move cannot be one.
        let is_aligned =
            |it: &Member| it.offset % i32::from(it.size) == 0 && element % i32::from(it.size) == 0;
        let members = Vec::from_iter(chosen(class).into_iter().filter(is_aligned));
        let alignment = members.iter().map(|it| it.size).max().unwrap_or(1);
        let end = members
            .iter()
            .map(Member::end)
            .chain(parts.last().map(|it| it + i32::from(word)))
            .max()
            .unwrap_or(1);
        let size = if element > 0 { element } else { (end as u32).next_multiple_of(alignment.into()) as i32 };

        let (mut fields, mut filled) = (Vec::new(), 0);
        let field = |kind: &str, offset: i32, ty| Field {
            name: format!("{kind}_{offset:x}"),
            offset: offset as u32,
            ty,
            bits: None,
        };
        let fill = |fields: &mut Vec<Field>, from: i32, to: i32| {
            let starts = Vec::from_iter(
                [from].into_iter().chain(parts.range(from + 1..to.max(from + 1)).copied()).chain([to]),
            );
            for pair in starts.windows(2).filter(|it| it[0] < it[1]) {
                let kind = if parts.contains(&pair[0]) { "field" } else { "gap" };
                fields.push(field(kind, pair[0], Type::Unsigned(1).array((pair[1] - pair[0]) as u32)));
            }
        };
        for (position, member) in members.iter().enumerate() {
            fill(&mut fields, filled, member.offset);
            let (ty, own) = (self.member(member, 0), i32::from(member.size));
            let limit = members.get(position + 1).map_or(size, |it| it.offset);
            let count =
                if member.stride == u32::from(member.size) { (limit - member.offset) / own } else { 1 };
            let is_array =
                count > 1 || (member.stride == u32::from(member.size) && position + 1 == members.len());
            fields.push(field("field", member.offset, if is_array { ty.array(count as u32) } else { ty }));
            filled = member.offset + count * own;
        }
        fill(&mut fields, filled, size);
        Definition::Record { size: size as u32, alignment: None, is_union: false, fields }
    }
}
