//! Writes what is known about types as C.

use std::collections::HashSet;

use program::inspection::{Declared, Defined, Member};
use program::{Address, Definition, Facts, Kind, Prototype, Returns, Slot, Type};

use super::{Stated, global_around, size_of};
use crate::flow::World;

const MAX_NESTING: usize = 200;

/// Those that were given, then those from debug information.
pub fn type_names(stated: &Stated) -> Vec<String> {
    let (mut names, mut seen) = (Vec::from_iter(stated.outside.names()), HashSet::new());
    names[stated.outside.knowledge.all(Kind::Type).count()..].sort_unstable();
    names.into_iter().filter(|name| seen.insert(*name)).map(str::to_owned).collect()
}

/// The definitions of those of the words that name a type. With `is_closed`, also of every type that
/// they mention, each after those that it needs.
pub fn definitions(stated: &Stated, words: &[String], is_closed: bool) -> Vec<Defined> {
    let mut writer =
        Writer { stated, is_closed, seen: HashSet::new(), later: Vec::new(), written: Vec::new() };
    for word in words {
        let named =
            stated.by_name(word).or_else(|| stated.definition(word).map(|_| Type::Record(word.clone())));
        named.iter().for_each(|ty| writer.visit(ty, 0));
    }
    while let Some(ty) = writer.later.pop() {
        writer.visit(&ty, 0);
    }
    writer.written
}

struct Writer<'w, 'a> {
    stated: &'w Stated<'a>,
    is_closed: bool,
    seen: HashSet<String>,
    /// Records that only pointers lead to.
    later: Vec<Type>,
    written: Vec<Defined>,
}

impl Writer<'_, '_> {
    fn visit(&mut self, ty: &Type, depth: usize) {
        let name = match ty {
            _ if depth > MAX_NESTING || (depth > 0 && !self.is_closed) => return,
            Type::Pointer(to) if matches!(**to, Type::Record(_)) => return self.later.push((**to).clone()),
            Type::Pointer(inner) | Type::Array(inner, _) => return self.visit(inner, depth + 1),
            Type::Typedef(name, inner) if matches!(inner.plain(), Type::Record(same) | Type::Enum(same, _) if same == name) =>
            {
                return self.visit(inner.plain(), depth);
            }
            Type::Record(name) | Type::Enum(name, _) | Type::Typedef(name, _) => name,
            _ => return,
        };
        if !self.seen.insert(name.clone()) {
            return;
        }
        let (stated, mut members) = (self.stated, Vec::new());
        let measure = |ty: &Type| stated.measure(ty).unwrap_or((0, 1));
        let (keyword, text) = match (ty, stated.definition(name)) {
            (Type::Typedef(_, inner), _) => {
                self.visit(inner, depth + 1);
                ("typedef", cdecl::define_alias(name, inner))
            }
            (Type::Enum(_, size), None) => ("typedef", cdecl::define_alias(name, &Type::Unsigned(*size))),
            (_, None) => ("struct", String::new()),
            (_, Some(definition)) => {
                let keyword = match &definition {
                    Definition::Record { is_union, fields, .. } => {
                        fields.iter().for_each(|field| self.visit(&field.ty, depth + 1));
                        members.extend(fields.iter().map(|it| Member {
                            name: it.name.clone(),
                            offset: it.offset.into(),
                            size: measure(&it.ty).0,
                            ty: cdecl::declare(&it.ty, ""),
                        }));
                        if *is_union { "union" } else { "struct" }
                    }
                    Definition::Enum { values, .. } => {
                        members.extend(values.iter().cloned().map(|(name, offset)| Member {
                            name,
                            offset,
                            ..Member::default()
                        }));
                        "enum"
                    }
                };
                (keyword, cdecl::define(name, &definition, &measure))
            }
        };
        self.written.push(Defined {
            name: name.clone(),
            keyword: keyword.into(),
            size: measure(ty).0,
            text,
            members,
        });
    }
}

/// The prototype of a function or an import, or the type of a global. Empty if nothing is known.
pub fn declared_at(world: &World, facts: &Facts, address: Address, name: &str) -> Declared {
    if facts.function(address).is_none() && world.import_in(address).is_none() {
        let typed = global_around(&world.stated, address).filter(|(span, _)| span.start == address);
        let describe = |(_, ty): (_, Type)| Declared {
            text: cdecl::declare(&ty, name),
            is_stated: true,
            size: size_of(&world.stated, &ty) as u32,
        };
        return typed.map(describe).unwrap_or_default();
    }
    declared_function(world, &crate::plan::callee(world, facts, address).prototype, name)
}

pub fn declared_function(world: &World, prototype: &Prototype, name: &str) -> Declared {
    let of = |slot: &Slot| if slot.float { Type::Float(slot.size) } else { Type::Unknown(slot.size.into()) };
    let (result, mut list, is_open): (_, Vec<_>, _) = match prototype {
        Prototype::Declared { result, parameters, variadic, .. } => (
            result.clone(),
            parameters.iter().map(|it| cdecl::declare(&it.ty, &it.name)).collect(),
            *variadic,
        ),
        Prototype::Inferred { parameters, open, result } => {
            let result = match result {
                Returns::In(slot) => of(slot),
                Returns::Unknown => Type::Void,
                Returns::Pair | Returns::Several(_) => Type::Unknown(world.abi.word.into()),
            };
            (result, parameters.iter().map(|slot| cdecl::declare(&of(slot), "")).collect(), *open)
        }
        Prototype::Unknown => return Declared::default(),
    };
    list.extend((is_open != list.is_empty()).then(|| if is_open { "..." } else { "void" }.into()));
    let text = cdecl::declare(&result, &format!("{name}({})", list.join(", ")));
    Declared { text, is_stated: matches!(prototype, Prototype::Declared { .. }), size: 0 }
}
