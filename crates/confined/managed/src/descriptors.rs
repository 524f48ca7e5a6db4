//! Java's types and text as class files and DEX files both spell them.

use std::borrow::Cow;

use program::{Address, Encoding, FoundString};

use crate::module::{Module, Primitive, SignatureId, Type, TypeId, legible};

const PRIMITIVES: &[(&str, &str, Primitive)] = &[
    ("V", "void", Primitive::Void),
    ("Z", "boolean", Primitive::Bool),
    ("B", "byte", Primitive::I8),
    ("S", "short", Primitive::I16),
    ("C", "char", Primitive::Char),
    ("I", "int", Primitive::I32),
    ("J", "long", Primitive::I64),
    ("F", "float", Primitive::F32),
    ("D", "double", Primitive::F64),
];
const MAX_DIMENSIONS: usize = 255;

pub fn keyword(primitive: Primitive) -> &'static str {
    PRIMITIVES.iter().find(|it| it.2 == primitive).map_or("Object", |it| it.1)
}

pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    // A lone surrogate is one unit, and so one replacement.
    simd_cesu8::mutf8::decode(bytes).unwrap_or_else(|_| String::from_utf16_lossy(&units(bytes)).into())
}

/// Java's strings are any UTF-16 units, and encoded ones often have lone surrogates.
pub fn units(bytes: &[u8]) -> Vec<u16> {
    let mut units = Vec::<u16>::with_capacity(bytes.len());
    for byte in bytes.iter().copied().map(u16::from) {
        match (byte, units.last_mut()) {
            (0x80..0xc0, Some(last)) => *last = *last << 6 | byte & 0x3f,
            (0xe0.., _) => units.push(byte & 0xf),
            (0xc0.., _) => units.push(byte & 0x1f),
            _ => units.push(byte),
        }
    }
    units
}

pub fn text(address: Address, bytes: &[u8]) -> FoundString {
    let encoding = if bytes.is_ascii() { Encoding::Ascii } else { Encoding::Utf8 };
    FoundString { address, size: bytes.len() as u32, encoding, text: decode(bytes).into_owned() }
}

impl Module {
    pub fn described(&mut self, descriptor: &str) -> TypeId {
        self.intern(descriptor, |module| {
            let dimensions = descriptor.bytes().take_while(|it| *it == b'[').count();
            if (1..=MAX_DIMENSIONS).contains(&dimensions) {
                let element = module.described(&descriptor[1..]);
                return Type {
                    name: format!("{}[]", module[element].name).into(),
                    element: Some(element),
                    ..Type::default()
                };
            }
            if let Some((_, name, primitive)) = PRIMITIVES.iter().find(|it| it.0 == descriptor) {
                return Type { name: (*name).into(), primitive: *primitive, ..Type::default() };
            }
            let dotted =
                descriptor.strip_prefix('L').unwrap_or(descriptor).trim_end_matches(';').replace('/', ".");
            let name = legible(&dotted).unwrap_or_else(|| format!("class_{:x}", module.types.len()).into());
            Type { name: name.into(), ..Type::default() }
        })
    }

    /// Takes such as `(I[Ljava/lang/String;)V`.
    pub fn described_method(&mut self, descriptor: &str) -> SignatureId {
        let (mut rest, mut parameters) = (descriptor.trim_start_matches('('), Vec::new());
        while !rest.is_empty() && !rest.starts_with(')') && parameters.len() < 256 {
            let start = rest.bytes().take_while(|it| *it == b'[').count();
            let end =
                if rest[start..].starts_with('L') { rest.find(';').unwrap_or(rest.len()) } else { start };
            let (one, others) = rest.split_at(rest.ceil_char_boundary(end + 1));
            parameters.push(self.described(one));
            rest = others;
        }
        let result = self.described(rest.strip_prefix(')').unwrap_or("V"));
        self.signature(parameters, result)
    }

    pub fn descriptor(&self, signature: SignatureId) -> String {
        let parameters = String::from_iter(self[signature].parameters.iter().map(|it| &*self[*it].spelling));
        format!("({parameters}){}", self[self[signature].result].spelling)
    }
}
