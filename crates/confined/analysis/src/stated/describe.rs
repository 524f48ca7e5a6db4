//! Writes what is known about types as C.

use std::collections::HashSet;

use program::inspection::{Declared, Defined, Keyword, Member, TypeOrigin};
use program::{Address, Definition, Facts, Field, FunctionType, Kind, Prototype, Returns, Slot, Type};

use super::{Stated, global_around, size_of};
use crate::flow::World;

const MAX_NESTING: usize = 200;

/// Those that were given, then those from debug information.
pub fn type_names(stated: &Stated) -> Vec<String> {
    let (mut names, mut seen) = (Vec::from_iter(stated.outside.names()), HashSet::new());
    names[stated.outside.knowledge.all(Kind::Type).count()..].sort_unstable();
    names.into_iter().filter(|name| seen.insert(*name)).map(str::to_owned).collect()
}

/// The inferred ones, then the system's that the program's imports take. None is among [`type_names`].
pub fn used_type_names(world: &World) -> Vec<String> {
    let (sources, image) = (&world.stated.outside, world.memory.image);
    let prototypes = Vec::from_iter(image.imports.iter().map(|it| world.import_prototype(it)));
    let records = prototypes.iter().flat_map(Prototype::types).filter_map(|it| match it.pointee()?.plain() {
        Type::Record(name) => Some(name.clone()),
        _ => None,
    });
    let all = sources.inferred.types.keys().cloned().chain(std::collections::BTreeSet::from_iter(records));
    all.filter(|it| matches!(sources.origin(it), TypeOrigin::Inferred | TypeOrigin::BuiltIn)).collect()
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
            Type::Pointer(to) if matches!(to.unqualified(), Type::Record(_)) => {
                return self.later.push(to.unqualified());
            }
            Type::Pointer(inner)
            | Type::Array(inner, _)
            | Type::Qualified(_, inner)
            | Type::Aligned(_, inner) => {
                return self.visit(inner, depth + 1);
            }
            Type::Function(function) => return function.types().for_each(|it| self.visit(it, depth + 1)),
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
        let size = size_of(self.stated, ty) as u32;
        let mut defined = Defined {
            name: name.clone(),
            keyword: Keyword::Struct,
            size,
            alignment: None,
            text: String::new(),
            members: Vec::new(),
            aliased: None,
            origin: self.stated.outside.origin(name),
        };
        match (ty, self.stated.definition(name)) {
            (Type::Typedef(_, inner), _) => self.describe_alias(&mut defined, inner, depth),
            (Type::Enum(_, size), None) => self.describe_alias(&mut defined, &Type::Unsigned(*size), depth),
            (_, None) => {}
            (_, Some(definition)) => self.describe(&mut defined, &definition, depth),
        }
        self.written.push(defined);
    }

    fn describe_alias(&mut self, defined: &mut Defined, aliased: &Type, depth: usize) {
        self.visit(aliased, depth + 1);
        defined.keyword = Keyword::Typedef;
        defined.text = cdecl::define_alias(&defined.name, aliased);
        defined.aliased = Some(aliased.clone());
    }

    fn describe(&mut self, defined: &mut Defined, definition: &Definition, depth: usize) {
        defined.text = self.stated.define(&defined.name, definition);
        match definition {
            Definition::Record { is_union, alignment, fields, .. } => {
                defined.keyword = if *is_union { Keyword::Union } else { Keyword::Struct };
                defined.alignment = *alignment;
                for Field { name, offset, ty, bits } in fields {
                    self.visit(ty, depth + 1);
                    let size = bits.map_or_else(|| size_of(self.stated, ty) as u32, program::Bits::bytes);
                    defined.members.push(Member {
                        name: name.clone(),
                        offset: (*offset).into(),
                        size,
                        ty: ty.clone(),
                        bits: *bits,
                    });
                }
            }
            Definition::Enum { size, signed, values } => {
                defined.keyword = Keyword::Enum;
                let ty = if *signed { Type::Signed(*size) } else { Type::Unsigned(*size) };
                let enumerator = |(name, value): &(String, u64)| Member {
                    name: name.clone(),
                    offset: *value,
                    size: 0,
                    ty: ty.clone(),
                    bits: None,
                };
                defined.members = values.iter().map(enumerator).collect();
            }
        }
    }
}

/// The prototype of a function or an import, or the type of a global. Empty if nothing is known.
pub fn declared_at(world: &World, facts: &Facts, address: Address, name: &str) -> Declared {
    if facts.function(address).is_none() && world.import_in(address).is_none() {
        let stated = global_around(&world.stated, address);
        let is_stated = stated.is_some();
        let typed = stated
            .or_else(|| super::inferred_around(&world.stated, address))
            .filter(|(span, _)| span.start == address);
        let describe = |(_, ty): (_, Type)| Declared {
            text: cdecl::declare(&ty.unqualified(), name),
            is_stated,
            size: size_of(&world.stated, &ty) as u32,
            ty: Some(ty.unqualified()),
        };
        return typed.map(describe).unwrap_or_default();
    }
    declared_function(world, &crate::plan::callee(world, facts, address).prototype, name)
}

pub fn declared_function(world: &World, prototype: &Prototype, name: &str) -> Declared {
    let of = |slot: &Slot| if slot.float { Type::Float(slot.size) } else { Type::Unknown(slot.size.into()) };
    let (result, named, variadic): (_, Vec<_>, _) = match prototype {
        // The decompiler's C has no qualifiers, and has to agree with this.
        Prototype::Declared { result, parameters, variadic, .. } => (
            result.unqualified(),
            parameters.iter().map(|it| (it.ty.unqualified(), it.name.as_str())).collect(),
            *variadic,
        ),
        Prototype::Inferred { parameters, open, structure, result } => {
            let result = match result {
                Returns::In(slot) => of(slot),
                Returns::Unknown | Returns::Nothing => Type::Void,
                Returns::Floats { count, size } => Type::Record(program::syntax::results_name(&vec![
                        Type::Float(*size);
                        usize::from(*count)
                    ])),
                Returns::Pair(half, _) if world.abi.word <= 4 => Type::Unknown(2 * u32::from(half.size)),
                Returns::Pair(..) | Returns::Several(_) | Returns::OnStack { .. } => {
                    Type::Unknown(world.abi.word.into())
                }
            };
            let words = Slot::of_structure(parameters, *structure);
            let parameter = |(position, slot)| match words.iter().position(|it| *it == position) {
                Some(0) => Some((program::syntax::words_type(words.len(), world.abi.word), "")),
                Some(_) => None,
                None => Some((of(slot), "")),
            };
            (result, parameters.iter().enumerate().filter_map(parameter).collect(), *open)
        }
        Prototype::Unknown => return Declared::default(),
    };
    let mut list = Vec::from_iter(named.iter().map(|(ty, name)| cdecl::declare(ty, name)));
    if variadic != list.is_empty() {
        list.push(if variadic { "..." } else { "void" }.into());
    }
    let text = cdecl::declare(&result, &format!("{name}({})", list.join(", ")));
    let parameters = named.into_iter().map(|(ty, _)| ty).collect();
    let ty = Type::Function(Box::new(FunctionType { result, parameters, variadic, convention: None }));
    Declared { text, ty: Some(ty), is_stated: matches!(prototype, Prototype::Declared { .. }), size: 0 }
}
