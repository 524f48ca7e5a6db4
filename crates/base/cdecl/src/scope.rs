//! The table of named types. It looks names up, and lays each record out when it is first needed.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use program::{Bits, Definition, Error, Field, FunctionType, Result, Type};

use crate::layout::{Layout, Shape};
use crate::syntax::{Body, Member, Signature, Ty};
use crate::{Environment, Target};

const MAX_DEPTH: usize = 64;
/// A callback's callback's callback has no signature. Each level can multiply a type's size.
const MAX_NESTED_FUNCTIONS: usize = 3;
/// An import can have an unknown name in each of its thousands of prototypes.
const MAX_SUGGESTED: usize = 2000;
const MAX_BYTES: u64 = 1 << 30;

/// Where a scope finds what it was not given.
pub trait Outside {
    /// The C text that defines this name, and nothing else.
    fn text(&self, name: &str) -> Option<&str>;
    /// A type that is known in another way, such as from debug information.
    fn known(&self, name: &str) -> Option<Type>;
    fn definition(&self, name: &str) -> Option<Definition>;
    /// Whether the name was made up for a structure. An alias of such a name takes its place everywhere.
    fn is_made_up(&self, name: &str) -> bool;
    /// A hint for a name that is unknown. The scope itself has `added`.
    fn suggest(&self, name: &str, added: &[&str]) -> Option<String>;
}

struct Laid {
    definition: Definition,
    alignment: u32,
}

/// How far a look-up has gone.
#[derive(Clone, Copy, Default)]
struct Depth {
    types: usize,
    functions: usize,
}

pub struct Scope<O> {
    pub target: Target,
    pub outside: O,
    bodies: RefCell<HashMap<String, Option<Arc<Body>>>>,
    /// `None` while it is being laid out.
    laid: RefCell<HashMap<String, Option<Arc<Laid>>>>,
}

impl<O: Outside> Environment for Scope<O> {
    fn target(&self) -> Target {
        self.target
    }

    fn size_and_alignment(&mut self, new: &[(String, Body)], ty: &Ty) -> Result<(u32, u32)> {
        for (name, body) in new {
            if self.is_news(name, body) {
                self.add(name.clone(), body.clone());
            }
        }
        self.measure(&self.resolve(ty, None)?)
    }
}

impl<O: Outside> Scope<O> {
    pub fn new(target: Target, outside: O) -> Self {
        Self { target, outside, bodies: RefCell::default(), laid: RefCell::default() }
    }

    /// Puts a type in front of whatever the outside has by that name.
    pub fn add(&mut self, name: String, body: Body) {
        self.laid.get_mut().clear();
        self.bodies.get_mut().insert(name, Some(Arc::new(body)));
    }

    /// Takes back what has been added by that name.
    pub fn remove(&mut self, name: &str) {
        self.laid.get_mut().clear();
        self.bodies.get_mut().remove(name);
    }

    /// Whether a declaration says anything. Headers define `uint32_t` and its kin for compilers that lack them, and
    /// mention structures that are defined elsewhere.
    pub fn is_news(&self, name: &str, body: &Body) -> bool {
        match body {
            Body::Alias(ty, _) => self.target.built_in(name).is_none_or(|own| self.differs(&own, ty)),
            Body::Incomplete => self
                .body(name)
                .map_or_else(|| self.by_name(name).is_none(), |known| *known == Body::Incomplete),
            Body::Record { .. } | Body::Enum { .. } => true,
        }
    }

    fn differs(&self, built_in: &Type, ty: &Ty) -> bool {
        let size = self.resolve(ty, None).and_then(|ty| self.measure(&ty));
        size.ok().zip(self.measure(built_in).ok()).is_some_and(|(given, own)| given.0 != own.0)
    }

    fn body(&self, name: &str) -> Option<Arc<Body>> {
        if let Some(body) = self.bodies.borrow().get(name) {
            return body.clone();
        }
        let mut target = self.target;
        let parsed =
            self.outside.text(name).and_then(|text| crate::declarations(text, &mut target).ok()?.types.pop());
        let body = parsed.map(|(_, body)| Arc::new(body));
        self.bodies.borrow_mut().insert(name.into(), body.clone());
        body
    }

    /// `text` is where the type was written, if an error should say where in it.
    pub fn resolve(&self, ty: &Ty, text: Option<&str>) -> Result<Type> {
        self.resolve_within(ty, text, Depth::default())
    }

    /// As [`Self::resolve`], but an array or a function is a pointer, also behind a typedef.
    pub fn resolve_parameter(&self, ty: &Ty, text: Option<&str>) -> Result<Type> {
        self.resolve(ty, text).map(decayed)
    }

    pub fn by_name(&self, name: &str) -> Option<Type> {
        self.resolve(&Ty::named(name), None).ok()
    }

    /// With each made-up name that has been given an alias replaced by that.
    pub fn renamed(&self, ty: &Type) -> Type {
        match ty {
            Type::Pointer(to) => self.renamed(to).pointer(),
            Type::Array(of, count) => self.renamed(of).array(*count),
            Type::Record(name) if self.outside.is_made_up(name) && self.outside.text(name).is_some() => {
                self.by_name(name).unwrap_or(ty.clone())
            }
            _ => ty.clone(),
        }
    }

    fn resolve_within(&self, ty: &Ty, text: Option<&str>, depth: Depth) -> Result<Type> {
        let deeper = Depth { types: depth.types + 1, ..depth };
        let inner = |ty| self.resolve_within(ty, text, deeper);
        match ty {
            Ty::Pointer(to) => inner(to).map(Type::pointer),
            Ty::Array(of, count) => Ok(inner(of)?.array(*count)),
            Ty::Qualified(qualifiers, ty) => Ok(Type::Qualified(*qualifiers, Box::new(inner(ty)?))),
            Ty::Function(signature) => self.resolve_function(signature, text, deeper),
            Ty::Named { keyword, name, offset } => {
                self.look_up(keyword, name, deeper).map_err(|error| match text {
                    Some(text) => error.about(crate::tokens::place(text, *offset)),
                    None => error,
                })
            }
        }
    }

    fn resolve_function(&self, signature: &Signature, text: Option<&str>, depth: Depth) -> Result<Type> {
        if depth.functions >= MAX_NESTED_FUNCTIONS {
            return Ok(Type::Code);
        }
        let inner = |ty| self.resolve_within(ty, text, Depth { functions: depth.functions + 1, ..depth });
        Ok(Type::Function(Box::new(FunctionType {
            result: inner(&signature.result)?,
            parameters: signature
                .arguments
                .iter()
                .map(|it| inner(&it.ty).map(decayed))
                .collect::<Result<_>>()?,
            variadic: signature.variadic,
            convention: signature.convention.clone(),
        })))
    }

    fn look_up(&self, keyword: &str, name: &str, depth: Depth) -> Result<Type> {
        if depth.types > MAX_DEPTH {
            return Err(Error::invalid(format!("`{name}` is defined by itself")));
        }
        match self.body(name).as_deref() {
            Some(Body::Record { .. } | Body::Incomplete) => Ok(Type::Record(name.into())),
            Some(Body::Enum { base, values }) => {
                Ok(Type::Enum(name.into(), self.enum_size(base.as_ref(), values, depth)))
            }
            Some(Body::Alias(to, _)) if self.outside.is_made_up(name) => self.resolve_within(to, None, depth),
            Some(Body::Alias(..)) if keyword == "struct" => Ok(Type::Record(name.into())),
            Some(Body::Alias(to, align)) => {
                let inner = match self.resolve_within(to, None, depth) {
                    // A function stays one, though a type that it mentions has been taken away since.
                    Err(_) if matches!(to, Ty::Function(_)) => Type::Code,
                    Err(_) if matches!(to, Ty::Pointer(to) if matches!(**to, Ty::Function(_))) => {
                        Type::Code.pointer()
                    }
                    inner => inner?,
                };
                let inner = match align {
                    Some(align) => Type::Aligned(*align, Box::new(inner)),
                    None => inner,
                };
                Ok(Type::Typedef(name.into(), Box::new(inner)))
            }
            None if matches!(keyword, "struct" | "union") => Ok(Type::Record(name.into())),
            None if keyword == "enum" => Ok(self.outside.known(name).unwrap_or(Type::Unsigned(4))),
            None => {
                let known = self.target.built_in(name).or_else(|| self.outside.known(name));
                known.or_else(|| self.target.stand_in(name)).ok_or_else(|| self.unknown(name))
            }
        }
    }

    fn unknown(&self, name: &str) -> Error {
        let declare = format!("`declare` it first, or write `struct {name} *` for a pointer to it");
        let bodies = self.bodies.borrow();
        let added = bodies.iter().filter(|(_, body)| body.is_some()).map(|(name, _)| name.as_str());
        let hint = match self.outside.suggest(name, &Vec::from_iter(added.take(MAX_SUGGESTED))) {
            Some(near) => format!("{near}; or {declare}"),
            None => declare,
        };
        Error::not_found(format!("unknown type `{name}`")).hint(hint)
    }

    fn enum_size(&self, base: Option<&Ty>, values: &[(String, i64)], depth: Depth) -> u8 {
        let stated =
            base.and_then(|ty| self.resolve_within(ty, None, Depth { types: depth.types + 8, ..depth }).ok());
        let fits = values.iter().all(|(_, value)| (i64::from(i32::MIN)..=u32::MAX.into()).contains(value));
        stated.map_or(if fits { 4 } else { 8 }, |ty| ty.size(self.target.word(), &|_| 4).clamp(1, 8) as u8)
    }

    /// Finds what is wrong with a type that was added from `text`.
    pub fn check(&self, name: &str, text: Option<&str>) -> Result<()> {
        match self.body(name).as_deref() {
            Some(Body::Alias(ty, _)) => self.resolve(ty, text).map(drop),
            Some(Body::Record { members, .. }) => {
                members.iter().try_for_each(|member| self.resolve(&member.ty, text).map(drop))?;
                self.lay_out(name, 0).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub fn definition(&self, name: &str) -> Option<Definition> {
        self.lay_out(name, 0).ok().map(|laid| laid.definition.clone())
    }

    /// A type's size and alignment. It is an error if no variable could have the type.
    pub fn measure(&self, ty: &Type) -> Result<(u32, u32)> {
        self.measure_within(ty, 0)
    }

    fn measure_within(&self, ty: &Type, depth: usize) -> Result<(u32, u32)> {
        match ty {
            Type::Typedef(_, inner) | Type::Qualified(_, inner) => self.measure_within(inner, depth),
            Type::Aligned(alignment, inner) => Ok((self.measure_within(inner, depth)?.0, *alignment)),
            Type::Void | Type::Code | Type::Function(_) => {
                Err(Error::invalid(format!("`{}` has no size", crate::declare(ty, ""))))
            }
            Type::Record(name) => {
                self.lay_out(name, depth + 1).map(|laid| (laid.definition.size(), laid.alignment))
            }
            Type::Array(inner, count) => {
                let (size, alignment) = self.measure_within(inner, depth)?;
                Ok((bounded(u64::from(size) * u64::from(*count))?, alignment))
            }
            Type::Unknown(size) if !matches!(size, 2 | 4 | 8) => Ok((*size, 1)),
            _ => {
                let size = ty.size(self.target.word(), &|_| 0) as u32;
                Ok((size, self.target.scalar_alignment(size)))
            }
        }
    }

    fn lay_out(&self, name: &str, depth: usize) -> Result<Arc<Laid>> {
        match self.laid.borrow().get(name) {
            Some(Some(laid)) => return Ok(laid.clone()),
            Some(None) => {
                return Err(Error::invalid(format!("`{name}` contains itself")).hint("use a pointer"));
            }
            None if depth > MAX_DEPTH => {
                return Err(Error::invalid(format!("`{name}` is nested too deeply")));
            }
            None => {}
        }
        self.laid.borrow_mut().insert(name.into(), None);
        let laid = match self.body(name).as_deref() {
            Some(Body::Record { is_union, members, pack, align }) => {
                let layout = Layout::new(self.target, *is_union, *pack, *align);
                self.record(layout, *is_union, members, depth)
                    .map_err(|error| error.about(format!("in `{name}`")))
            }
            Some(Body::Enum { base, values }) => {
                let size = self.enum_size(base.as_ref(), values, Depth::default());
                let signed = values.iter().any(|(_, value)| *value < 0);
                let values = values.iter().map(|(name, value)| (name.clone(), *value as u64)).collect();
                Ok(Laid { definition: Definition::Enum { size, signed, values }, alignment: size.into() })
            }
            _ => self.foreign(name, depth),
        };
        self.laid.borrow_mut().remove(name);
        let laid = Arc::new(laid?);
        self.laid.borrow_mut().insert(name.into(), Some(laid.clone()));
        Ok(laid)
    }

    fn foreign(&self, name: &str, depth: usize) -> Result<Laid> {
        let undefined = || {
            Error::not_found(format!("`{name}` has no definition"))
                .hint("`declare` it, or use a pointer to it")
        };
        let mut definition = self.outside.definition(name).ok_or_else(undefined)?;
        if let Definition::Record { fields, .. } = &mut definition {
            // Only behind a pointer, since the other type may have another size.
            let pointers =
                fields.iter_mut().filter(|it| it.ty.layers().any(|layer| layer.pointee().is_some()));
            pointers.for_each(|it| it.ty = self.renamed(&it.ty));
        }
        let fields = if let Definition::Record { fields, .. } = &definition { &fields[..] } else { &[] };
        let alignments =
            fields.iter().filter_map(|field| Some(self.measure_within(&field.ty, depth).ok()?.1));
        let alignment = alignments.filter(|it| definition.size() % it == 0).max().unwrap_or(1);
        Ok(Laid { definition, alignment })
    }

    fn record(&self, mut layout: Layout, is_union: bool, members: &[Member], depth: usize) -> Result<Laid> {
        let mut fields = Vec::new();
        let mut names = HashSet::new();
        for Member { name, ty, bits, align, is_packed } in members {
            let has_name = !name.is_empty();
            if has_name && !names.insert(name) {
                return Err(Error::invalid(format!("two members are named `{name}`")));
            }
            let ty = self.resolve(ty, None)?;
            let (size, alignment) =
                self.measure_within(&ty, depth).map_err(|error| error.about(format!("member `{name}`")))?;
            if bits.is_some_and(|bits| bits > size.min(16) * 8) {
                return Err(Error::invalid(format!("member `{name}` has more bits than its type")));
            }
            let start = layout.place(Shape {
                size,
                alignment,
                bits: *bits,
                align: *align,
                is_packed: *is_packed,
                has_name,
            });
            let bits = bits.map(|width| Bits { skipped: (start % 8) as u8, width: width as u8 });
            let offset = bounded(start / 8)?;
            if has_name {
                fields.push(Field { name: name.clone(), offset, ty, bits });
            }
        }
        let (size, alignment) = (bounded(layout.size())?, layout.alignment);
        Ok(Laid {
            definition: Definition::Record { size, alignment: Some(alignment), is_union, fields },
            alignment,
        })
    }
}

fn decayed(ty: Type) -> Type {
    match ty.plain() {
        // That is `va_list`.
        Type::Array(of, _) if matches!(**of, Type::Unknown(_)) => Type::Void.pointer(),
        Type::Array(of, _) => Type::Pointer(of.clone()),
        Type::Code | Type::Function(_) => ty.pointer(),
        _ => ty,
    }
}

fn bounded(bytes: u64) -> Result<u32> {
    if bytes <= MAX_BYTES { Ok(bytes as u32) } else { Err(Error::invalid("it is larger than 1 GiB")) }
}
