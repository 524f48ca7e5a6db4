//! Looks names up, and lays records out as the target's compiler would.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use program::{Arch, Definition, Error, Field, Image, Platform, Result, Type};

use crate::syntax::{Body, Member, Ty};

const MAX_DEPTH: usize = 64;
/// An import can have an unknown name in each of its thousands of prototypes.
const MAX_SUGGESTED: usize = 2000;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Target {
    word: u8,
    is_windows: bool,
    /// The most that a number is aligned to.
    widest: u32,
}

impl Target {
    pub fn of(image: &Image) -> Self {
        let is_windows = image.platform == Platform::Windows;
        let widest = if image.arch == Arch::X86 && !is_windows { 4 } else { 16 };
        Self { word: image.arch.pointer_size(), is_windows, widest }
    }

    /// The macros that its compilers define.
    pub fn macros(self) -> &'static [&'static str] {
        match (self.is_windows, self.word) {
            (true, 8) => &["__STDC__", "_WIN32", "_WIN64"],
            (true, _) => &["__STDC__", "_WIN32"],
            (false, 8) => &["__STDC__", "__unix__", "__LP64__"],
            (false, _) => &["__STDC__", "__unix__"],
        }
    }

    /// The types of C and its standard headers, and those of IDA and Ghidra.
    fn built_in(self, name: &str) -> Option<Type> {
        let long = if self.is_windows { 4 } else { self.word };
        let sized = |digits: &str| {
            ["8", "16", "32", "64", "128"].iter().position(|it| *it == digits).map(|at| 1 << at)
        };
        if let Some(size) = name.strip_prefix("unsigned ").and_then(|rest| self.built_in(rest)) {
            return Some(Type::Unsigned(size.size(self.word, &|_| 0) as u8));
        }
        let bare = name.trim_start_matches('_').trim_end_matches("_t");
        if let Some(size) = bare.strip_prefix("uint").or(bare.strip_prefix("u_int")).and_then(sized) {
            return Some(Type::Unsigned(size));
        }
        let alias = |ty| Type::Typedef(name.into(), Box::new(ty));
        Some(match name {
            "void" => Type::Void,
            "code" => Type::Code,
            "bool" | "_Bool" => Type::Bool,
            "char" => Type::Char(1),
            "char16_t" => Type::Char(2),
            "char32_t" => Type::Char(4),
            "wchar_t" => Type::Char(if self.is_windows { 2 } else { 4 }),
            "signed char" | "sbyte" => Type::Signed(1),
            "short" => Type::Signed(2),
            "int" => Type::Signed(4),
            "long" => Type::Signed(long),
            "long long" | "longlong" => Type::Signed(8),
            "float" => Type::Float(4),
            "double" => Type::Float(8),
            "long double" => Type::Float(if self.is_windows { 8 } else { 16 }),
            "_BYTE" | "byte" | "uchar" | "u8" | "undefined" | "undefined1" => Type::Unsigned(1),
            "_WORD" | "word" | "ushort" | "u16" | "undefined2" => Type::Unsigned(2),
            "_DWORD" | "dword" | "uint" | "u32" | "undefined4" => Type::Unsigned(4),
            "_QWORD" | "qword" | "ulonglong" | "u64" | "undefined8" => Type::Unsigned(8),
            "ulong" => Type::Unsigned(long),
            "size_t" | "uintptr_t" => alias(Type::Unsigned(self.word)),
            "ssize_t" | "intptr_t" | "ptrdiff_t" => alias(Type::Signed(self.word)),
            "va_list" | "__builtin_va_list" => Type::Void.pointer(),
            _ => Type::Signed(bare.strip_prefix("int").and_then(sized)?),
        })
    }

    /// Well-known names that the platform's tables may lack. Any real definition comes first.
    fn stand_in(self, name: &str) -> Option<Type> {
        Some(match name {
            "BYTE" => Type::Unsigned(1),
            "WORD" => Type::Unsigned(2),
            "DWORD" => Type::Unsigned(4),
            "QWORD" => Type::Unsigned(8),
            "BOOL" | "sig_atomic_t" => Type::Signed(4),
            "ino_t" | "nlink_t" => Type::Unsigned(self.word),
            "blkcnt_t" | "blksize_t" => Type::Signed(self.word),
            "DIR" => Type::Record(name.into()),
            // Ghidra writes these into its headers without defining them.
            "pointer" => Type::Void.pointer(),
            "pointer32" if self.word == 4 => Type::Void.pointer(),
            "pointer64" if self.word == 8 => Type::Void.pointer(),
            "pointer32" => Type::Unsigned(4),
            "pointer64" => Type::Unsigned(8),
            "wchar16" => Type::Char(2),
            "wchar32" => Type::Char(4),
            _ => return None,
        })
    }
}

/// Where a scope finds what it was not given.
pub trait Outside {
    /// The C text that defines this name, and nothing else.
    fn text(&self, name: &str) -> Option<&str>;
    /// A type that is known in another way, such as from debug information.
    fn known(&self, name: &str) -> Option<Type>;
    fn definition(&self, name: &str) -> Option<Definition>;
    /// A hint for a name that is unknown. The scope itself has `added`.
    fn suggest(&self, name: &str, added: &[&str]) -> Option<String>;
}

struct Laid {
    definition: Definition,
    alignment: u32,
}

pub struct Scope<O> {
    pub target: Target,
    pub outside: O,
    bodies: RefCell<HashMap<String, Option<Rc<Body>>>>,
    /// `None` while it is being laid out.
    laid: RefCell<HashMap<String, Option<Rc<Laid>>>>,
}

impl<O: Outside> Scope<O> {
    pub fn new(target: Target, outside: O) -> Self {
        Self { target, outside, bodies: RefCell::default(), laid: RefCell::default() }
    }

    /// Puts a type in front of whatever the outside has by that name.
    pub fn add(&mut self, name: String, body: Body) {
        self.laid.get_mut().clear();
        self.bodies.get_mut().insert(name, Some(Rc::new(body)));
    }

    /// Takes back what has been added by that name.
    pub fn remove(&mut self, name: &str) {
        self.laid.get_mut().clear();
        self.bodies.get_mut().remove(name);
    }

    /// Whether C itself, or a standard header, defines the name.
    pub fn is_built_in(&self, name: &str) -> bool {
        self.target.built_in(name).is_some()
    }

    fn body(&self, name: &str) -> Option<Rc<Body>> {
        if let Some(body) = self.bodies.borrow().get(name) {
            return body.clone();
        }
        let parsed =
            self.outside.text(name).and_then(|text| crate::declarations(text, &[]).ok()?.types.pop());
        let body = parsed.map(|(_, body)| Rc::new(body));
        self.bodies.borrow_mut().insert(name.into(), body.clone());
        body
    }

    /// `text` is where the type was written, if an error should say where in it.
    pub fn resolve(&self, ty: &Ty, text: Option<&str>) -> Result<Type> {
        self.resolve_within(ty, text, 0)
    }

    pub fn by_name(&self, name: &str) -> Option<Type> {
        self.resolve(&Ty::Named { keyword: "", name: name.into(), offset: 0 }, None).ok()
    }

    fn resolve_within(&self, ty: &Ty, text: Option<&str>, depth: usize) -> Result<Type> {
        let inner = |ty| self.resolve_within(ty, text, depth + 1);
        let (keyword, name, offset) = match ty {
            Ty::Named { keyword, name, offset } => (*keyword, name, *offset),
            Ty::Pointer(to) => return inner(to).map(Type::pointer),
            Ty::Array(of, count) => return Ok(Type::Array(Box::new(inner(of)?), *count)),
            Ty::Function(signature) => {
                let mut all = signature.arguments.iter().map(|it| &it.ty).chain([&signature.result]);
                return all.try_for_each(|ty| inner(ty).map(drop)).map(|()| Type::Code);
            }
        };
        let placed = |error: Error| {
            text.into_iter().fold(error, |it, text| it.about(crate::tokens::place(text, offset)))
        };
        if depth > MAX_DEPTH {
            return Err(placed(Error::invalid(format!("`{name}` is defined by itself"))));
        }
        match self.body(name).as_deref() {
            Some(Body::Record { .. }) => Ok(Type::Record(name.clone())),
            Some(Body::Enum { base, values }) => {
                Ok(Type::Enum(name.clone(), self.enum_size(base.as_ref(), values, depth)))
            }
            Some(Body::Alias(_)) if keyword == "struct" => Ok(Type::Record(name.clone())),
            // What a function type mentions can lead back to it, and does not change it.
            Some(Body::Alias(Ty::Function(_))) => Ok(Type::Code),
            Some(Body::Alias(Ty::Pointer(to))) if matches!(**to, Ty::Function(_)) => {
                Ok(Type::Typedef(name.clone(), Box::new(Type::Code.pointer())))
            }
            Some(Body::Alias(to)) => Ok(Type::Typedef(
                name.clone(),
                Box::new(self.resolve_within(to, None, depth + 1).map_err(placed)?),
            )),
            None => match (self.target.built_in(name).filter(|_| keyword.is_empty()), keyword) {
                (Some(ty), _) => Ok(ty),
                (_, "struct" | "union") => Ok(Type::Record(name.clone())),
                _ => self
                    .outside
                    .known(name)
                    .or_else(|| self.target.stand_in(name))
                    .or((keyword == "enum").then_some(Type::Unsigned(4)))
                    .ok_or_else(|| {
                        let declare =
                            format!("`declare` it first, or write `struct {name} *` for a pointer to it");
                        let bodies = self.bodies.borrow();
                        let added = bodies
                            .iter()
                            .filter(|it| it.1.is_some())
                            .map(|it| it.0.as_str())
                            .take(MAX_SUGGESTED);
                        let hint = self.outside.suggest(name, &Vec::from_iter(added));
                        let hint = hint.map_or(declare.clone(), |near| format!("{near}; or {declare}"));
                        placed(Error::not_found(format!("unknown type `{name}`")).hint(hint))
                    }),
            },
        }
    }

    fn enum_size(&self, base: Option<&Ty>, values: &[(String, i64)], depth: usize) -> u8 {
        let stated = base.and_then(|ty| self.resolve_within(ty, None, depth + 8).ok());
        let fits = values.iter().all(|(_, value)| (i64::from(i32::MIN)..=u32::MAX.into()).contains(value));
        stated.map_or(if fits { 4 } else { 8 }, |ty| ty.size(self.target.word, &|_| 4).clamp(1, 8) as u8)
    }

    /// Finds what is wrong with a type that was added from `text`.
    pub fn check(&self, name: &str, text: Option<&str>) -> Result<()> {
        match self.body(name).as_deref() {
            Some(Body::Alias(ty)) => self.resolve(ty, text).map(drop),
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
        match ty.plain() {
            Type::Void | Type::Code => {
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
            plain => {
                let size = plain.size(self.target.word, &|_| 0) as u32;
                Ok((size, size.next_power_of_two().min(self.target.widest)))
            }
        }
    }

    fn lay_out(&self, name: &str, depth: usize) -> Result<Rc<Laid>> {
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
            Some(Body::Record { is_union, members, pack, align }) => self
                .record(*is_union, members, (*pack, *align), depth)
                .map_err(|error| error.about(format!("in `{name}`"))),
            Some(Body::Enum { base, values }) => {
                let (size, signed) =
                    (self.enum_size(base.as_ref(), values, depth), values.iter().any(|it| it.1 < 0));
                let values = values.iter().map(|(name, value)| (name.clone(), *value as u64)).collect();
                Ok(Laid { definition: Definition::Enum { size, signed, values }, alignment: size.into() })
            }
            _ => self.foreign(name, depth),
        };
        self.laid.borrow_mut().remove(name);
        let laid = Rc::new(laid?);
        self.laid.borrow_mut().insert(name.into(), Some(laid.clone()));
        Ok(laid)
    }

    fn foreign(&self, name: &str, depth: usize) -> Result<Laid> {
        let undefined = || {
            Error::not_found(format!("`{name}` has no definition"))
                .hint("`declare` it, or use a pointer to it")
        };
        let definition = self.outside.definition(name).ok_or_else(undefined)?;
        let fields = if let Definition::Record { fields, .. } = &definition { &fields[..] } else { &[] };
        let alignments =
            fields.iter().filter_map(|field| Some(self.measure_within(&field.ty, depth).ok()?.1));
        let alignment = alignments.filter(|it| definition.size() % it == 0).max().unwrap_or(1);
        Ok(Laid { definition, alignment })
    }

    /// Bit fields that share a unit become one field, since the decompiler has none.
    fn record(
        &self,
        is_union: bool,
        members: &[Member],
        (pack, align): (Option<u32>, Option<u32>),
        depth: usize,
    ) -> Result<Laid> {
        let (mut fields, mut names) = (Vec::<Field>::new(), HashSet::new());
        let (mut bit, mut end, mut widest) = (0_u64, 0_u64, align.unwrap_or(1));
        // The size in bits of the unit that the last member is in, if it is a bit field.
        let mut unit = None;
        for member in members {
            if !member.name.is_empty() && !names.insert(&member.name) {
                return Err(Error::invalid(format!("two members are named `{}`", member.name)));
            }
            let ty = self.resolve(&member.ty, None)?;
            let (size, alignment) = self
                .measure_within(&ty, depth)
                .map_err(|error| error.about(format!("member `{}`", member.name)))?;
            let alignment = alignment.min(pack.unwrap_or(u32::MAX));
            let (whole, step) = (u64::from(size) * 8, u64::from(alignment) * 8);
            let width = member.bits.map_or(whole, u64::from);
            if width > whole {
                return Err(Error::invalid(format!("member `{}` has more bits than its type", member.name)));
            }
            let shares = member.bits.is_some_and(|bits| bits > 0)
                && if self.target.is_windows {
                    unit == Some(whole) && bit + width <= end
                } else {
                    pack.is_some() || bit % step + width <= whole
                };
            bit = match shares {
                _ if is_union => 0,
                true => bit,
                false => if self.target.is_windows { end } else { bit }.next_multiple_of(step),
            };
            let offset = bounded(bit / 8)?;
            match fields.last_mut() {
                _ if width == 0 => {}
                Some(last) if member.bits.is_some() && unit.is_some() && shares && !is_union => {
                    last.ty = Type::Unknown(bounded((bit + width).div_ceil(8))? - last.offset);
                }
                _ if member.bits.is_some() => {
                    let ty = Type::Unknown(bounded(width.div_ceil(8))?);
                    fields.push(Field { name: format!("bits_{}", member.name), offset, ty });
                }
                _ => fields.push(Field { name: member.name.clone(), offset, ty }),
            }
            end = end.max(bit + if self.target.is_windows && !shares && width > 0 { whole } else { width });
            (bit, unit) = (bit + width, member.bits.filter(|bits| *bits > 0).map(|_| whole));
            widest = if member.name.is_empty() { widest } else { widest.max(alignment) };
        }
        let size = bounded(end.div_ceil(8).next_multiple_of(widest.into()))?;
        Ok(Laid { definition: Definition::Record { size, is_union, fields }, alignment: widest })
    }
}

fn bounded(bytes: u64) -> Result<u32> {
    if bytes <= MAX_BYTES { Ok(bytes as u32) } else { Err(Error::invalid("it is larger than 1 GiB")) }
}
