//! Gives each class of pointers a C type, and each structure its members.

use std::collections::{BTreeMap, BTreeSet};

use program::{Definition, Facts, Field, Type};
use rustc_hash::FxHashMap;

use super::classes::{Class, Classes, Member};
use super::containers::{self, Container, Containers};
use super::evidence::{Node, Shared};
use super::solve::{Constraints, Solver};
use super::tables::Room;
use super::{Headings, Hint, Inferred};
use crate::flow::World;

/// A list whose link is its only known member would otherwise get a `*` for ever.
const MAX_STARS: usize = 2;

struct Describer<'d> {
    solver: &'d Solver,
    /// Of the structures, by their classes' roots.
    names: FxHashMap<Node, String>,
    taken: BTreeSet<String>,
    undefined: Vec<Node>,
    types: BTreeMap<String, Definition>,
    /// For each root, the offsets whose addresses are handed on.
    parts: FxHashMap<Node, BTreeSet<i32>>,
    /// The roots of virtual tables.
    tables: BTreeSet<Node>,
    headings: &'d Headings,
    containers: Containers<'d>,
    /// The name of the vector of each type, by that type's spelling.
    vectors: BTreeMap<String, String>,
}

pub fn all(
    solver: &Solver,
    constraints: &Constraints,
    headings: &Headings,
    room: &Room,
    world: &World,
    facts: &Facts,
) -> Inferred {
    let shared = &constraints.shared;
    let mut parts = FxHashMap::<_, BTreeSet<_>>::default();
    for flow in solver.moves.iter().filter(|it| it.offset > 0) {
        parts.entry(solver.classes.root(flow.from)).or_default().insert(flow.offset);
    }
    let (names, undefined, types) = Default::default();
    let taken = BTreeSet::from_iter(world.declarations.types.keys().cloned());
    let tables = constraints.dispatched.iter().map(|it| solver.classes.root(it.1)).collect();
    let mut describer = Describer {
        solver,
        names,
        taken,
        undefined,
        types,
        parts,
        tables,
        headings,
        containers: Containers::of(facts, solver, constraints, headings),
        vectors: BTreeMap::new(),
    };
    let (mut parameters, mut results) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    let (mut variables, mut starts) = (BTreeMap::new(), Vec::new());
    for &(key, node) in shared {
        if let Shared::Object(address) = key {
            let class = describer.solver.classes.get(node);
            if class.element > 1 || class.stated().is_some_and(|it| matches!(it.plain(), Type::Record(_))) {
                starts
                    .extend(describer.pointer(node, 0).and_then(|it| Some((address, it.pointee()?.clone()))));
            }
            continue;
        }
        let hinted = match key {
            Shared::Class(_) => continue,
            Shared::Parameter(function, storage) => {
                headings.hints.get(&function).and_then(|all| all.iter().find(|it| it.0 == storage))
            }
            _ => None,
        };
        let ty = match hinted.map(|it| &it.1) {
            Some(Hint::Type(ty)) if ty.pointee().is_none() => continue,
            Some(Hint::Type(ty)) if ty.layers().all(|it| *it != Type::Void) => Some(ty.clone()),
            Some(Hint::Class(number)) => {
                constraints.nodes.get(&Shared::Class(*number)).and_then(|it| describer.pointer(*it, 0))
            }
            _ => describer.pointer(node, 0),
        };
        let Some(ty) = ty else { continue };
        match key {
            Shared::Parameter(function, storage) => {
                parameters.entry(function).or_default().push((storage, ty))
            }
            Shared::Result(function) => _ = results.insert(function, ty),
            Shared::Variable(address)
                if facts.image.import_at(address).is_none() && !facts.image.is_constant(address) =>
            {
                variables.insert(address, ty);
            }
            _ => {}
        }
    }
    for (function, hints) in headings.hints.iter().filter(|it| facts.function(*it.0).is_some()) {
        let number = |(storage, hint): &(_, Hint)| match hint {
            Hint::Type(ty @ (Type::Signed(_) | Type::Unsigned(_))) => Some((*storage, ty.clone())),
            _ => None,
        };
        parameters.entry(*function).or_default().extend(hints.iter().filter_map(number));
    }
    let mut received = BTreeMap::new();
    for &(node, site, callee) in &constraints.received {
        let is_generic = results.get(&callee).is_none_or(|it| *it == Type::Void.pointer());
        if is_generic {
            received.extend(describer.pointer_to_structure(node).map(|ty| (site, ty)));
        }
    }
    // An instruction that accesses several members is left out, since only its address would tell them apart.
    for same in constraints.accesses.chunk_by(|a, b| a.1.site == b.1.site) {
        if let [(base, access @ Member { value: Some(value), .. })] = same
            && !is_usual(&solver.classes, *base, access, *value)
        {
            received.extend(describer.pointer_to_structure(*value).map(|ty| (access.site, ty)));
        }
    }
    while let Some(root) = describer.undefined.pop() {
        let definition = describer.structure(root);
        describer.types.insert(describer.names[&root].clone(), definition);
    }
    let mut tables = super::tables::measure(starts, room, &describer.types, world);
    super::tables::find_pointers(&mut tables, &mut describer.types, world, facts);
    Inferred {
        types: describer.types.into(),
        parameters: parameters.into(),
        results: results.into(),
        received: received.into(),
        objects: headings.objects.clone().into(),
        locals: super::outputs::on_stack(&solver.classes, constraints, &facts.image).into(),
        variables,
        tables,
        ..Inferred::default()
    }
}

/// Whether a value has the type of the member that it is read from, as those of a union or a `void *` often do not.
fn is_usual(classes: &Classes, base: Node, access: &Member, value: Node) -> bool {
    let class = classes.get(base);
    let member = class.member_like(&Member { offset: class.folded(access.offset), ..*access });
    !class.stated.is_empty()
        || member.and_then(|it| it.value).is_some_and(|it| classes.root(it) == classes.root(value))
}

/// Those that make up its layout: aligned, apart, and the most used where they overlap. In order.
fn chosen(class: &Class) -> Vec<Member> {
    let fits = |it: &&Member| {
        [1, 2, 4, 8].contains(&it.size) && it.offset >= 0 && it.offset % i32::from(it.size.min(4)) == 0
    };
    let mut candidates = Vec::from_iter(
        class.members.iter().filter(fits).filter(|it| class.element == 0 || it.end() <= class.element as i32),
    );
    // What is only ever copied in vectors is shown as words.
    let halves = |it: &Member| {
        [0, 8].map(|into| Member {
            offset: it.offset + into,
            size: 8,
            count: 0,
            exact: 0,
            floats: 0,
            value: None,
            ..*it
        })
    };
    let vectors = class
        .members
        .iter()
        .filter(|it| it.size == 16 && it.stride == 0 && class.element == 0 && class.steps == 0);
    let halves = Vec::from_iter(vectors.flat_map(halves));
    candidates.extend(halves.iter().filter(fits));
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

impl Describer<'_> {
    fn pointer(&mut self, node: Node, stars: usize) -> Option<Type> {
        let (root, class) = (self.solver.classes.root(node), self.solver.classes.get(node));
        if let Some(name) = self.names.get(&root) {
            return Some(Type::Record(name.clone()).pointer());
        }
        if !class.is_pointer || class.is_number() {
            return None;
        }
        if let Some(whole) = self.containers.whole(root).filter(|_| stars < MAX_STARS) {
            return Some(self.container(whole, stars + 1).pointer());
        }
        let members = chosen(class);
        let is_bytes = members.iter().all(|it| it.size == 1);
        let is_array = |first: &Member| {
            members.iter().all(|it| it.size == first.size && it.is_float() == first.is_float())
                && (first.size < 4
                    || class.element == 0 && members.len() == 1
                    || class.element == u32::from(first.size))
        };
        let goes_through_bytes =
            class.element == 1 || class.steps == 1 || members.iter().any(|it| it.size == 1 && it.stride > 0);
        let is_virtual = self.tables.contains(&root) || self.has_table(&members);
        let pointee = match (class.stated(), members.first()) {
            _ if let Some(number) = class.name => {
                let name = self.unique(crate::names::class_name(&self.headings.classes[number as usize]));
                self.add_structure(root, name)
            }
            // It is a stream to some callers and a buffer to others.
            (Some(stated), _) if goes_through_bytes && matches!(stated.plain(), Type::Record(_)) => {
                Type::Void
            }
            (Some(stated), _)
                if is_bytes || stated.is_function() || matches!(stated.plain(), Type::Record(_)) =>
            {
                stated.clone()
            }
            // Several bytes of a buffer or a text are often read at once.
            (Some(text @ Type::Char(1)), _) if class.extent() <= 16 => text.clone(),
            (None, Some(_)) if class.steps == 1 && class.extent() <= 16 && !is_bytes => Type::Unsigned(1),
            (_, None) => Type::Void,
            (_, Some(first))
                if (first.offset == 0 || class.element > 0) && is_array(first) && !is_virtual =>
            {
                match stars {
                    MAX_STARS.. => Type::Void,
                    _ => self.member(first, stars + 1),
                }
            }
            _ => {
                let name = self.name(&members);
                self.add_structure(root, name)
            }
        };
        Some(pointee.pointer())
    }

    fn add_structure(&mut self, root: Node, name: String) -> Type {
        self.names.insert(root, name.clone());
        self.undefined.push(root);
        Type::Record(name)
    }

    /// The instances of a template have one name, but for a number.
    fn unique(&mut self, name: String) -> String {
        let mut numbered = [name.clone()].into_iter().chain((2..).map(|it| format!("{name}_{it}")));
        numbered.find(|it| self.taken.insert(it.clone())).unwrap_or(name)
    }

    fn container(&mut self, container: Container, stars: usize) -> Type {
        let elements = match container {
            Container::String(name) => return Type::Record(name.into()),
            Container::Vector(elements) => elements,
        };
        let pointer = elements.and_then(|it| self.pointer(it, stars)).unwrap_or(Type::Void.pointer());
        let element = cdecl::declare(pointer.pointee().unwrap_or(&Type::Void), "");
        if !self.vectors.contains_key(&element) {
            let name = self.unique(crate::names::class_name(&format!(
                "std::vector_{}",
                element.replace('*', " ptr").replace("::", " ")
            )));
            self.types.insert(name.clone(), containers::vector(&pointer, self.solver.word));
            self.vectors.insert(element.clone(), name);
        }
        Type::Record(self.vectors[&element].clone())
    }

    fn pointer_to_structure(&mut self, node: Node) -> Option<Type> {
        let class = self.solver.classes.get(node);
        // A pointer that moves through what is no array of one type has no layout.
        let has_layout =
            class.element > 0 || (class.steps == 0 && class.members.iter().all(|it| it.offset >= 0));
        let is_structure = |ty: &Type| ty.pointee().is_some_and(|it| matches!(it.plain(), Type::Record(_)));
        (class.is_telling() && has_layout).then(|| self.pointer(node, 0))?.filter(is_structure)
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
        let class = self.solver.classes.get(root);
        let (members, element) = (chosen(class), class.element as i32);
        let parts = self.parts.remove(&root).unwrap_or_default();
        let (is_table, has_table, word) =
            (self.tables.contains(&root), self.has_table(&members), self.solver.word);
        let mut definition = self.record(members, &parts, element);
        if let Definition::Record { fields, size, .. } = &mut definition {
            for (offset, container) in self.containers.inside(root) {
                let end = offset + container.size(word);
                if element == 0 || end <= element {
                    put(fields, field("field", offset, self.container(container, 0)), end as u32, size);
                }
            }
            for field in fields.iter_mut().filter(|it| it.ty.pointee().is_some()) {
                if is_table && field.ty.pointee().is_some_and(Type::is_function) {
                    field.name = format!("virtual_{}", field.offset / u32::from(word));
                } else if has_table && field.offset == 0 {
                    field.name = "vtable".into();
                }
            }
        }
        definition
    }

    fn has_table(&self, members: &[Member]) -> bool {
        let first = members.first().filter(|it| it.offset == 0).and_then(|it| it.value);
        first.is_some_and(|it| self.tables.contains(&self.solver.classes.root(it)))
    }

    /// `size` is zero unless it is known.
    fn record(&mut self, mut members: Vec<Member>, parts: &BTreeSet<i32>, size: i32) -> Definition {
        // A member that the target's compiler would move cannot be one.
        members.retain(|it| it.offset % i32::from(it.size) == 0 && size % i32::from(it.size) == 0);
        let (mut fields, mut filled, mut rest) = (Vec::new(), 0, &members[..]);
        while let [first, ..] = rest {
            // An array goes on up to the next member that is none of its elements'.
            let own = i32::from(first.size);
            let stride = Some(first.stride as i32).filter(|it| *it >= own && it % own == 0);
            let is_in_array = |it: &&Member| {
                let is_alike = |stride: i32| {
                    it.stride == first.stride
                        || (it.stride == 0
                            && (it.end() <= first.offset + stride
                                || (stride == own
                                    && it.size == first.size
                                    && it.offset < first.offset + 2 * own)))
                };
                stride.is_some_and(|stride| {
                    is_alike(stride)
                        && stride % i32::from(it.size) == 0
                        && first.offset % i32::from(it.size) == 0
                })
            };
            let (inner, others) = rest.split_at(rest.iter().take_while(is_in_array).count().max(1));
            let limit = others.first().map(|it| it.offset).or((size > 0).then_some(size));
            let count = stride.map_or(0, |stride| {
                limit.map_or(1, |limit| {
                    Some((limit - first.offset) / stride).filter(|it| *it > 1).unwrap_or(0)
                })
            });
            fill(&mut fields, parts, filled, first.offset);
            let (ty, length) = match stride.filter(|_| count > 0) {
                Some(stride) if stride == own => (self.member(first, 0).array(count as u32), count * stride),
                Some(stride) => (self.element(inner, stride).array(count as u32), count * stride),
                None => (self.member(first, 0), own),
            };
            fields.push(field("field", first.offset, ty));
            (filled, rest) = (first.offset + length, if count > 0 { others } else { &rest[1..] });
        }
        let alignment = members.iter().map(|it| it.size).max().unwrap_or(1);
        let end = parts.last().map_or(0, |it| it + i32::from(self.solver.word)).max(filled).max(1);
        let size = if size > 0 { size } else { (end as u32).next_multiple_of(alignment.into()) as i32 };
        fill(&mut fields, parts, filled, size);
        Definition::Record { size: size as u32, alignment: None, is_union: false, fields }
    }

    /// A structure for each element of an array that is a member. It is taken to start at the first of these.
    fn element(&mut self, members: &[Member], size: i32) -> Type {
        let mut class = Class { element: size as u32, ..Class::default() };
        members.iter().for_each(|it| _ = class.add(Member { offset: it.offset - members[0].offset, ..*it }));
        let (name, definition) = (self.name(members), self.record(chosen(&class), &BTreeSet::new(), size));
        self.types.insert(name.clone(), definition);
        Type::Record(name)
    }

    fn name(&mut self, members: &[Member]) -> String {
        let site = members.iter().map(|it| it.site).min().unwrap_or_default();
        (1..)
            .map(|number| program::inferred::name(site, number))
            .find(|it| self.taken.insert(it.clone()))
            .unwrap_or_default()
    }
}

fn field(kind: &str, offset: i32, ty: Type) -> Field {
    Field { name: format!("{kind}_{offset:x}"), offset: offset as u32, ty, bits: None }
}

/// Covers the bytes between two members. Those whose address is handed on start a member of their own.
fn fill(fields: &mut Vec<Field>, parts: &BTreeSet<i32>, from: i32, to: i32) {
    let starts = Vec::from_iter(
        [from].into_iter().chain(parts.range(from + 1..to.max(from + 1)).copied()).chain([to]),
    );
    for pair in starts.windows(2).filter(|it| it[0] < it[1]) {
        let kind = if parts.contains(&pair[0]) { "field" } else { "gap" };
        fields.push(field(kind, pair[0], Type::Unsigned(1).array((pair[1] - pair[0]) as u32)));
    }
}

/// Puts a member that ends at `end` in the place of those that it covers, unless it would cut one that is more than bytes.
fn put(fields: &mut Vec<Field>, new: Field, end: u32, size: &mut u32) {
    let [first, after] = [new.offset, end].map(|edge| fields.partition_point(|it| it.offset < edge));
    let covered_end = fields.get(after).map_or(*size, |it| it.offset);
    let is_bytes = |it: &Field| matches!(&it.ty, Type::Array(of, _) if **of == Type::Unsigned(1));
    if fields.get(first).is_some_and(|it| it.offset == new.offset)
        && (covered_end <= end || is_bytes(&fields[after - 1]))
    {
        let rest =
            (end < covered_end).then(|| field("gap", end as i32, Type::Unsigned(1).array(covered_end - end)));
        fields.splice(first..after, [new].into_iter().chain(rest));
        *size = end.max(*size);
    }
}
