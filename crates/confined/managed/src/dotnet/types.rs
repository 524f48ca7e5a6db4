//! Names .NET's types, and reads the signatures that are made of them.

use program::text::shorten;

use super::Assembly;
use super::tables::{ASSEMBLY_REF, Metadata, NESTED, Row, TYPE_DEF, TYPE_REF, TYPE_SPEC, split, token};
use crate::module::{Module, Primitive, SignatureId, Type, TypeId, legible};
use crate::reader::Reader;

/// Each one's code in a signature, its keyword, and its name in `System`.
const BUILT_IN: &[(u8, &str, &str, Primitive)] = &[
    (0x01, "void", "Void", Primitive::Void),
    (0x02, "bool", "Boolean", Primitive::Bool),
    (0x03, "char", "Char", Primitive::Char),
    (0x04, "sbyte", "SByte", Primitive::I8),
    (0x05, "byte", "Byte", Primitive::U8),
    (0x06, "short", "Int16", Primitive::I16),
    (0x07, "ushort", "UInt16", Primitive::U16),
    (0x08, "int", "Int32", Primitive::I32),
    (0x09, "uint", "UInt32", Primitive::U32),
    (0x0a, "long", "Int64", Primitive::I64),
    (0x0b, "ulong", "UInt64", Primitive::U64),
    (0x0c, "float", "Single", Primitive::F32),
    (0x0d, "double", "Double", Primitive::F64),
    (0x0e, "string", "String", Primitive::Object),
    (0x16, "typedref", "TypedReference", Primitive::Object),
    (0x18, "nint", "IntPtr", Primitive::Native),
    (0x19, "nuint", "UIntPtr", Primitive::UnsignedNative),
    (0x1c, "object", "Object", Primitive::Object),
];
const MAX_DEPTH: u8 = 24;
const MAX_NAME_CHARACTERS: usize = 600;
const MAX_PARAMETERS: u32 = 4096;
const GENERIC: u8 = 0x10;
const HAS_THIS: u8 = 0x20;
const EXPLICIT_THIS: u8 = 0x40;
const MODIFIERS: [u8; 2] = [0x1f, 0x20];

pub fn keyword(primitive: Primitive) -> &'static str {
    BUILT_IN.iter().rfind(|it| it.3 == primitive).map_or("object", |it| it.1)
}

/// The keyword for one of `System`'s types.
pub fn alias(name: &str) -> Option<&'static str> {
    name.strip_prefix("System.").and_then(|name| BUILT_IN.iter().find(|it| it.2 == name)).map(|it| it.1)
}

fn type_token(from: &mut Reader) -> Option<u32> {
    let coded = from.packed()?;
    Some(token(*[TYPE_DEF, TYPE_REF, TYPE_SPEC].get(coded as usize & 3)?, coded >> 2))
}

/// The token of the first modifier of a field's type.
pub fn modifier(signature: &[u8]) -> Option<u32> {
    signature
        .get(1)
        .filter(|it| MODIFIERS.contains(it))
        .and_then(|_| type_token(&mut Reader::at(signature, 2)))
}

/// What reads types. Signatures can refer to each other, so its `room` bounds the work.
pub struct Types<'t> {
    pub metadata: &'t Metadata<'t>,
    pub module: &'t mut Module,
    pub assembly: &'t mut Assembly,
    pub room: usize,
}

impl Types<'_> {
    /// The name as the file has it, and as code shows it.
    fn names(&self, row: Row, outer: &dyn Fn(Row) -> Option<u32>, depth: u8) -> (String, String) {
        let (own, space) = (row.text(1), row.text(2));
        let stem = own.rsplit_once('`').filter(|it| it.1.parse::<u8>().is_ok()).map_or(&*own, |it| it.0);
        let shown = legible(stem).map_or_else(|| format!("type_{:x}", row.token), |it| it.replace(':', "_"));
        match outer(row).and_then(|it| self.metadata.row(it)).filter(|_| depth < MAX_DEPTH / 3) {
            Some(around) => {
                let (spelling, name) = self.names(around, outer, depth + 1);
                (format!("{spelling}/{own}"), format!("{name}.{shown}"))
            }
            None if space.is_empty() => (own.into_owned(), shown),
            None => (
                format!("{space}.{own}"),
                legible(&space).map_or(shown.clone(), |it| format!("{it}.{shown}")),
            ),
        }
    }

    /// Adds a type for each definition and each reference.
    pub fn declare(&mut self) {
        let metadata = self.metadata;
        let nesting =
            rustc_hash::FxHashMap::from_iter(metadata.rows(NESTED).map(|it| (it.get(0), it.get(1))));
        let outer = |row: Row| match split(row.token).0 {
            TYPE_DEF => nesting.get(&row.token).copied(),
            _ => Some(row.get(0)).filter(|it| split(*it).0 == TYPE_REF),
        };
        for row in metadata.rows(TYPE_DEF).chain(metadata.rows(TYPE_REF)) {
            let (mut spelling, mut name) = self.names(row, &outer, 0);
            let is_own = split(row.token).0 == TYPE_DEF;
            let scopes =
                std::iter::successors(Some(row), |it| metadata.row(outer(*it)?)).take(MAX_DEPTH.into());
            let scope = scopes.last().and_then(|it| metadata.row(it.get(0))).filter(|_| !is_own);
            let library = scope.filter(|it| split(it.token).0 == ASSEMBLY_REF).map(|it| it.text(6).into());
            // A type of the assembly's own must not pass for another one, or for a library's.
            if self
                .module
                .find_type(&spelling)
                .is_some_and(|it| is_own || library.is_some() && self.module[it].library.is_none())
            {
                spelling += &format!("#{:x}", row.token);
                name.extend(is_own.then(|| format!("_{:x}", row.token)));
            }
            let primitive =
                BUILT_IN.iter().find(|it| name.strip_prefix("System.") == Some(it.2)).map(|it| it.3);
            let ty = Type {
                name: name.into(),
                primitive: primitive.unwrap_or_default(),
                library,
                ..Type::default()
            };
            self.assembly.types.insert(row.token, self.module.intern(&spelling, |_| ty));
        }
    }

    fn made(&mut self, spelling: &str, name: &str, ty: Type) -> TypeId {
        let name = shorten(name, MAX_NAME_CHARACTERS).into();
        self.module.intern(&shorten(spelling, 4 * MAX_NAME_CHARACTERS), |_| Type { name, ..ty })
    }

    pub fn unknown(&mut self) -> TypeId {
        self.made("?", "unknown", Type::default())
    }

    fn shown(&self, ty: TypeId) -> &str {
        alias(&self.module[ty].name).unwrap_or(&self.module[ty].name)
    }

    pub fn by_token(&mut self, token: u32, depth: u8) -> Option<TypeId> {
        if let Some(known) = self.assembly.types.get(&token) {
            return Some(*known);
        }
        let row = self.metadata.row(token).filter(|it| split(it.token).0 == TYPE_SPEC)?;
        let ty = self.read(&mut row.blob(0), depth + 1)?;
        self.assembly.types.insert(token, ty);
        Some(ty)
    }

    pub fn list(&mut self, from: &mut Reader, depth: u8) -> Option<Vec<TypeId>> {
        (0..from.packed().filter(|it| *it <= 0xffff)?).map(|_| self.read(from, depth)).collect()
    }

    pub fn read(&mut self, from: &mut Reader, depth: u8) -> Option<TypeId> {
        self.room = self.room.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let code = from.u8()?;
        Some(match code {
            0x11 | 0x12 => self.by_token(type_token(from)?, depth)?,
            0x13 | 0x1e => {
                let (marks, letter, number) =
                    if code == 0x13 { ("!", "T", from.packed()?) } else { ("!!", "M", from.packed()?) };
                self.made(&format!("{marks}{number}"), &format!("{letter}{number}"), Type::default())
            }
            0x0f | 0x10 | 0x14 | 0x1d => {
                let inner = self.read(from, depth + 1)?;
                let ending = match code {
                    0x0f => "*".into(),
                    0x10 => "&".into(),
                    0x1d => "[]".into(),
                    _ => {
                        let rank = from.packed()?.clamp(1, 32) as usize;
                        (0..2).try_for_each(|_| {
                            (0..from.packed()?).try_for_each(|_| from.packed().map(drop))
                        })?;
                        format!("[{}]", ",".repeat(rank - 1))
                    }
                };
                let (spelling, name) = (
                    format!("{}{ending}", self.module[inner].spelling),
                    format!("{}{ending}", self.shown(inner)),
                );
                self.made(
                    &spelling,
                    &name,
                    Type { element: (code == 0x1d).then_some(inner), ..Type::default() },
                )
            }
            0x15 => {
                let (generic, arguments) = (self.read(from, depth + 1)?, self.list(from, depth + 1)?);
                let arguments = &arguments[..arguments.len().min(32)];
                let spelled =
                    Vec::from_iter(arguments.iter().map(|it| &*self.module[*it].spelling)).join(",");
                let shown = Vec::from_iter(arguments.iter().map(|it| self.shown(*it))).join(", ");
                let (spelling, name) = (
                    format!("{}<{spelled}>", self.module[generic].spelling),
                    format!("{}<{shown}>", self.shown(generic)),
                );
                self.made(&spelling, &name, Type { generic: Some(generic), ..Type::default() })
            }
            0x1b => {
                self.method(from, depth + 1)?;
                self.made("method*", "function_pointer", Type::default())
            }
            0x1f | 0x20 => from.packed().and_then(|_| self.read(from, depth + 1))?,
            // The start of optional arguments, and a pinned local.
            0x41 | 0x45 => self.read(from, depth + 1)?,
            _ => {
                let (_, _, name, primitive) = BUILT_IN.iter().find(|it| it.0 == code)?;
                let name = format!("System.{name}");
                self.made(&name, &name, Type { primitive: *primitive, ..Type::default() })
            }
        })
    }

    /// With whether it takes `this` besides.
    pub fn method(&mut self, from: &mut Reader, depth: u8) -> Option<(SignatureId, bool)> {
        let flags = from.u8()?;
        if flags & GENERIC != 0 {
            from.packed()?;
        }
        let (count, result) = (from.packed().filter(|it| *it <= MAX_PARAMETERS)?, self.read(from, depth)?);
        let parameters = (0..count).map(|_| self.read(from, depth)).collect::<Option<_>>()?;
        Some((self.module.signature(parameters, result), flags & (HAS_THIS | EXPLICIT_THIS) == HAS_THIS))
    }
}
