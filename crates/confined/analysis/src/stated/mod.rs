//! The types that someone has stated: people and agents first, then debug information, then our tables. Under those
//! lie the inferred ones.

mod describe;
mod prototype;
mod understand;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use cdecl::{Outside, Scope, Target};
use program::inspection::TypeOrigin;
use program::{Address, Declarations, Definition, Entity, Image, Kind, Knowledge, Span, Type, VariableId};

pub use self::describe::{declared_at, declared_function, definitions, type_names, used_type_names};
pub use self::prototype::given_prototype;
pub use self::understand::understand;
use crate::prototypes;
use crate::typing::Inferred;

pub type Stated<'a> = Scope<Sources<'a>>;

pub struct Sources<'a> {
    image: &'a Image,
    declarations: &'a Declarations,
    pub knowledge: Knowledge,
    pub inferred: Arc<Inferred>,
    typedefs: OnceCell<HashMap<&'a str, &'a Type>>,
}

pub fn new<'a>(
    image: &'a Image,
    declarations: &'a Declarations,
    knowledge: Knowledge,
    inferred: Arc<Inferred>,
) -> Stated<'a> {
    Scope::new(
        Target::of(image),
        Sources { image, declarations, knowledge, inferred, typedefs: OnceCell::new() },
    )
}

impl<'a> Sources<'a> {
    /// Debug information has these only where they are used.
    fn typedefs(&self) -> &HashMap<&'a str, &'a Type> {
        self.typedefs.get_or_init(|| {
            let Declarations { types, functions, variables, imports, .. } = self.declarations;
            let fields = types
                .values()
                .flat_map(|it| if let Definition::Record { fields, .. } = it { &fields[..] } else { &[] });
            let prototypes =
                functions.values().map(|it| &it.prototype).chain(imports.values().map(|it| &it.prototype));
            let locals = functions.values().flat_map(|it| &it.locals).map(|local| &local.ty);
            let all = fields
                .map(|it| &it.ty)
                .chain(prototypes.flat_map(|it| it.types()))
                .chain(variables.values())
                .chain(locals);
            let named = all.flat_map(Type::layers).filter_map(|ty| {
                if let Type::Typedef(name, _) = ty { Some((name.as_str(), ty)) } else { None }
            });
            named.collect()
        })
    }

    pub fn is_inferred(&self, name: &str) -> bool {
        self.inferred.types.contains_key(name) && self.text(name).is_none()
    }

    pub fn origin(&self, name: &str) -> TypeOrigin {
        match name {
            _ if self.text(name).is_some() => TypeOrigin::Given,
            _ if self.declarations.types.contains_key(name) || self.typedefs().contains_key(name) => {
                TypeOrigin::Debug
            }
            _ if self.inferred.types.contains_key(name) => TypeOrigin::Inferred,
            _ => TypeOrigin::BuiltIn,
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let given = self.knowledge.all(Kind::Type).map(|(entity, _)| entity.key.as_str());
        given.chain(self.declarations.types.keys().map(String::as_str)).chain(self.typedefs().keys().copied())
    }

    fn value(&self, kind: Kind, address: Address) -> Option<&str> {
        self.knowledge.get(&Entity::at(kind, self.image.rva(address)))
    }
}

impl Outside for Sources<'_> {
    fn text(&self, name: &str) -> Option<&str> {
        self.knowledge.get(&Entity::of_type(name))
    }

    fn known(&self, name: &str) -> Option<Type> {
        let of = |definition| match definition {
            Definition::Record { .. } => Type::Record(name.into()),
            Definition::Enum { size, .. } => Type::Enum(name.into(), size),
        };
        let own = self
            .declarations
            .types
            .get(name)
            .cloned()
            .map(of)
            .or_else(|| self.typedefs().get(name).copied().cloned());
        let own =
            own.or_else(|| prototypes::typedef(self.image, name)).or_else(|| self.definition(name).map(of));
        // What was stored can point to a structure that another version of the analysis has found.
        own.or_else(|| self.is_made_up(name).then(|| Type::Record(name.into())))
    }

    fn is_made_up(&self, name: &str) -> bool {
        program::inferred::is_name(name)
    }

    fn definition(&self, name: &str) -> Option<Definition> {
        let own = self.declarations.types.get(name).cloned().or_else(|| self.inferred.types.get(name));
        own.or_else(|| prototypes::definition(self.image, name))
            .or_else(|| crate::std_string::definition(self.image, name))
            .or_else(|| crate::com::definition(self.image, name))
    }

    fn suggest(&self, name: &str, added: &[&str]) -> Option<String> {
        let usual = "char short int long float double void bool size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t";
        program::text::closest(name, self.names().chain(added.iter().copied()).chain(usual.split(' ')))
            .map(|near| format!("closest: {near}"))
    }
}

fn parse(stated: &Stated, text: &str) -> Option<Type> {
    let mut target = stated.target;
    stated.resolve(&cdecl::type_name(text, &mut target).ok()?, None).ok()
}

/// In bytes, or zero if it has none.
pub fn size_of(stated: &Stated, ty: &Type) -> u64 {
    stated.measure(ty).map_or(0, |(size, _)| size.into())
}

/// Whether a value of so many bytes can be at this offset in the type. Anything can be in an array of bytes.
pub fn may_have(stated: &Stated, ty: &Type, offset: i64, size: u8) -> bool {
    let whole = size_of(stated, ty) as i64;
    match ty.plain() {
        _ if !(0..whole).contains(&offset) => false,
        Type::Array(element, _) => match size_of(stated, element) as i64 {
            ..2 => true,
            each => may_have(stated, element, offset % each, size),
        },
        Type::Record(name) if let Some(Definition::Record { fields, .. }) = stated.definition(name) => {
            fields.iter().any(|it| may_have(stated, &it.ty, offset - i64::from(it.offset), size))
        }
        _ => offset == 0 && whole >= size.into(),
    }
}

/// The typed global that holds `address`.
pub fn global_around(stated: &Stated, address: Address) -> Option<(Span, Type)> {
    let Sources { image, declarations, knowledge, .. } = &stated.outside;
    let holding =
        |(start, ty)| Some((Span::new(start, size_of(stated, &ty)), ty)).filter(|it| it.0.contains(address));
    let given = knowledge.before(Kind::DataType, image.rva(address));
    let given = given.and_then(|(rva, text)| holding((image.address(rva), parse(stated, text)?)));
    given.or_else(|| {
        declarations
            .variables
            .range(..=address)
            .next_back()
            .and_then(|(start, ty)| holding((*start, ty.clone())))
    })
}

/// The inferred pointer or table that holds `address`.
pub fn inferred_around(stated: &Stated, address: Address) -> Option<(Span, Type)> {
    let Inferred { variables, tables, .. } = &*stated.outside.inferred;
    let holding = |(start, ty): (&Address, &Type)| {
        // A table's elements keep their size.
        let ty = Some(stated.renamed(ty))
            .filter(|it| size_of(stated, it) == size_of(stated, ty))
            .unwrap_or(ty.clone());
        Some((Span::new(*start, size_of(stated, &ty)), ty)).filter(|it| it.0.contains(address))
    };
    [tables, variables].into_iter().find_map(|all| all.range(..=address).next_back().and_then(holding))
}

pub fn variable_types(stated: &Stated, entry: Address) -> Vec<(VariableId, Type)> {
    let given = stated.outside.knowledge.keyed(Kind::VariableType, stated.outside.image.rva(entry));
    let typed = given.filter_map(|(id, text)| Some((VariableId(id.into()), parse(stated, text)?)));
    typed.filter(|(_, ty)| size_of(stated, ty) > 0).collect()
}

pub fn joined_variables(stated: &Stated, entry: Address) -> Vec<[VariableId; 2]> {
    let given = stated.outside.knowledge.keyed(Kind::SameVariable, stated.outside.image.rva(entry));
    given.map(|(id, other)| [other, id].map(|it| VariableId(it.into()))).collect()
}
