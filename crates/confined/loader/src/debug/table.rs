//! Gives each structure, union and enumeration one name that is safe to print.

use std::collections::{BTreeMap, HashMap, HashSet};

use program::{Bits, Definition, Field, Type};

/// How deeply pointers, arrays and typedefs may nest.
pub const MAX_DEPTH: usize = 16;
pub const MAX_MEMBERS: usize = 4096;
const MAX_TYPES: usize = 500_000;
const MAX_NAME_BYTES: usize = 96;
const MAX_SIZE: u64 = 1 << 28;

pub struct Table {
    pub definitions: BTreeMap<String, Definition>,
    pub pointer_size: u8,
    /// By the source's spelling and the size, since every unit repeats the types that it uses.
    claimed: HashMap<(String, u64), String>,
    /// For each name: the size, and how many other types have wanted it.
    taken: HashMap<String, (u64, u32)>,
}

pub struct Member {
    /// A base class has none.
    name: Option<String>,
    first_bit: u64,
    /// Of a bit field.
    width: Option<u8>,
    ty: Type,
}

impl Member {
    pub fn new(name: Option<&str>, offset: u64, ty: Type) -> Self {
        Self { name: name.map(Into::into), first_bit: offset.saturating_mul(8), width: None, ty }
    }

    /// As a bit field, after so many bits from its offset in the order in which the compiler hands them out.
    pub fn in_bits(self, skipped: u64, width: u64) -> Self {
        let is_number = matches!(
            self.ty.plain(),
            Type::Bool | Type::Char(_) | Type::Signed(_) | Type::Unsigned(_) | Type::Enum(..)
        );
        let width = if is_number && width <= 64 { width as u8 } else { 0 };
        Self { first_bit: self.first_bit.wrapping_add(skipped), width: Some(width), ..self }
    }
}

/// The text as a name in C, apart from any `::`. `vector<char *>` becomes `vector_char`.
pub fn identifier(text: &str) -> String {
    let words = |part: &str| {
        let words =
            part.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_")
    };
    let text = &text[..text.floor_char_boundary(4 * MAX_NAME_BYTES)];
    let mut name = text.split("::").map(words).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("::");
    name.truncate(MAX_NAME_BYTES);
    name.truncate(name.trim_end_matches(':').len());
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

impl Table {
    pub fn new(pointer_size: u8) -> Self {
        Self { definitions: BTreeMap::new(), pointer_size, claimed: HashMap::new(), taken: HashMap::new() }
    }

    /// The name for a type, and whether it is yet to be defined. `spelling` tells types apart, and
    /// `wanted` is what to call it.
    pub fn claim(&mut self, spelling: &str, wanted: &str, size: u64) -> (String, bool) {
        let key = (spelling.to_owned(), size);
        if let Some(name) = self.claimed.get(&key) {
            return (name.clone(), false);
        }
        let wanted =
            Some(identifier(wanted)).filter(|name| !name.is_empty()).unwrap_or_else(|| "unnamed".into());
        if self.claimed.len() >= MAX_TYPES || size > MAX_SIZE {
            return (format!("{wanted}_incomplete"), false);
        }
        let mut name = wanted.clone();
        while self.taken.contains_key(&name) {
            let rivals = &mut self.taken.entry(wanted.clone()).or_default().1;
            *rivals += 1;
            name = format!("{wanted}_{}", *rivals + 1);
        }
        self.taken.insert(name.clone(), (size, 0));
        self.claimed.insert(key, name.clone());
        (name, true)
    }

    pub fn size_of(&self, ty: &Type) -> u64 {
        ty.size(self.pointer_size, &|name| self.taken.get(name).map_or(0, |taken| taken.0))
    }

    /// An array, or nothing if it has no size.
    pub fn array(&self, element: Type, count: u64) -> Type {
        let size = self.size_of(&element).saturating_mul(count);
        if (1..=MAX_SIZE).contains(&size) { Type::Array(Box::new(element), count as u32) } else { Type::Void }
    }

    pub fn define_record(&mut self, name: String, is_union: bool, mut members: Vec<Member>) {
        let size = self.taken.get(&name).map_or(0, |taken| taken.0);
        let width = |it: &Member| it.width.map_or(self.size_of(&it.ty).saturating_mul(8), u64::from);
        members.retain(|it| (1..=(8 * size).saturating_sub(it.first_bit)).contains(&width(it)));
        members.sort_by_key(|member| member.first_bit);
        // A base without members has a size on paper, and shares its place with what follows.
        members.dedup_by(|next, kept| {
            let overlaps = !is_union && next.first_bit < kept.first_bit + width(kept);
            if overlaps && kept.name.is_none() && next.first_bit == kept.first_bit {
                std::mem::swap(next, kept);
            }
            overlaps
        });
        let mut used = HashSet::new();
        let field = |(number, Member { name, first_bit, width, ty }): (usize, Member)| {
            let offset = (first_bit / 8) as u32;
            let name = match name.as_deref().map(identifier) {
                None if offset == 0 => "base".into(),
                None => format!("base_{offset:x}"),
                Some(name) if name.is_empty() || !used.insert(name.clone()) => format!("member{number}"),
                // Other languages have other keywords.
                Some(name) if program::text::is_c_keyword(&name) => name + "_",
                Some(name) => name,
            };
            Field {
                name,
                offset,
                ty,
                bits: width.map(|width| Bits { skipped: (first_bit % 8) as u8, width }),
            }
        };
        let fields = members.into_iter().enumerate().map(field).collect();
        self.definitions
            .insert(name, Definition::Record { size: size as u32, alignment: None, is_union, fields });
    }

    pub fn define_enum(&mut self, name: String, size: u8, signed: bool, values: Vec<(String, u64)>) {
        let values =
            values.into_iter().map(|(name, value)| (identifier(&name), value)).filter(|it| !it.0.is_empty());
        self.definitions.insert(name, Definition::Enum { size, signed, values: values.collect() });
    }
}
