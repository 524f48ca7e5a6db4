//! The types in a PDB.

use std::collections::HashMap;

use pdb2::{FallibleIterator, Indirection, PrimitiveKind as Kind, TypeData, TypeFinder, TypeIndex, Variant};
use program::Type;

use super::table::{MAX_DEPTH, MAX_MEMBERS, Member, Table};

pub struct Types<'t> {
    finder: TypeFinder<'t>,
    /// Most records refer to a declaration, so the definitions are found by name.
    complete: HashMap<&'t [u8], TypeIndex>,
    /// Records that have a name and no members yet, with whether each is a union.
    pending: Vec<(TypeIndex, String, bool)>,
}

/// What classes, unions and enumerations have in common.
struct Named<'t> {
    key: &'t [u8],
    name: String,
    is_declaration: bool,
    size: u64,
    fields: Option<TypeIndex>,
}

fn named<'t>(data: &TypeData<'t>) -> Option<Named<'t>> {
    let (name, unique, properties, size, fields) = match data {
        TypeData::Class(it) => (it.name, it.unique_name, it.properties, it.size, it.fields),
        TypeData::Union(it) => (it.name, it.unique_name, it.properties, it.size, Some(it.fields)),
        TypeData::Enumeration(it) => (it.name, it.unique_name, it.properties, 0, Some(it.fields)),
        _ => return None,
    };
    let (key, is_declaration) = (unique.unwrap_or(name).as_bytes(), properties.forward_reference());
    Some(Named { key, name: name.to_string().into_owned(), is_declaration, size, fields })
}

impl<'t> Types<'t> {
    pub fn new(information: &'t pdb2::TypeInformation) -> pdb2::Result<Self> {
        let (mut finder, mut all, mut complete) = (information.finder(), information.iter(), HashMap::new());
        while let Some(item) = all.next()? {
            finder.update(&all);
            if let Some(definition) =
                item.parse().ok().as_ref().and_then(named).filter(|it| !it.is_declaration)
            {
                complete.entry(definition.key).or_insert(item.index());
            }
        }
        Ok(Self { finder, complete, pending: Vec::new() })
    }

    pub fn data(&self, index: TypeIndex) -> Option<TypeData<'t>> {
        self.finder.find(index).ok()?.parse().ok()
    }

    pub fn of(&mut self, table: &mut Table, index: TypeIndex) -> Type {
        self.convert(table, index, 0)
    }

    fn convert(&mut self, table: &mut Table, index: TypeIndex, depth: usize) -> Type {
        let Some(data) = self.data(index).filter(|_| depth < MAX_DEPTH) else { return Type::Void };
        match data {
            TypeData::Primitive(it) => match it.indirection {
                Some(Indirection::Near32 | Indirection::Near64) => primitive(it.kind).pointer(),
                Some(_) => Type::Void,
                None => primitive(it.kind),
            },
            TypeData::Pointer(it) => self.convert(table, it.underlying_type, depth + 1).pointer(),
            TypeData::Modifier(it) => self.convert(table, it.underlying_type, depth + 1),
            TypeData::Procedure(_) | TypeData::MemberFunction(_) => Type::Code,
            // Its length is in bytes.
            TypeData::Array(it) => {
                let element = self.convert(table, it.element_type, depth + 1);
                let count = u64::from(it.dimensions.last().copied().unwrap_or(0))
                    .checked_div(table.size_of(&element));
                table.array(element, count.unwrap_or(0))
            }
            _ => self.named(table, data, depth).unwrap_or(Type::Void),
        }
    }

    fn named(&mut self, table: &mut Table, data: TypeData<'t>, depth: usize) -> Option<Type> {
        let elsewhere =
            named(&data).filter(|it| it.is_declaration).and_then(|it| self.data(*self.complete.get(it.key)?));
        let data = elsewhere.unwrap_or(data);
        let it = named(&data)?;
        let (name, is_new) = table.claim(&String::from_utf8_lossy(it.key), &it.name, it.size);
        let fields = it.fields.filter(|_| is_new && !it.is_declaration);
        let TypeData::Enumeration(enumeration) = data else {
            self.pending
                .extend(fields.map(|fields| (fields, name.clone(), matches!(data, TypeData::Union(_)))));
            return Some(Type::Record(name));
        };
        let underlying = self.convert(table, enumeration.underlying_type, depth + 1);
        let size = Some(table.size_of(&underlying)).filter(|size| matches!(size, 1 | 2 | 4 | 8))? as u8;
        if let Some(fields) = fields {
            let value = |data| {
                if let TypeData::Enumerate(it) = data {
                    Some((it.name.to_string().into_owned(), number(it.value)))
                } else {
                    None
                }
            };
            let values = self.members(fields).into_iter().filter_map(value).collect();
            table.define_enum(name.clone(), size, matches!(underlying, Type::Signed(_)), values);
        }
        Some(Type::Enum(name, size))
    }

    /// A long list goes on in another record.
    fn members(&self, first: TypeIndex) -> Vec<TypeData<'t>> {
        let list = |index| if let TypeData::FieldList(list) = self.data(index)? { Some(list) } else { None };
        let lists = std::iter::successors(list(first), |before| list(before.continuation?));
        lists.take(MAX_DEPTH).flat_map(|list| list.fields).take(MAX_MEMBERS).collect()
    }

    /// Reads the members of every record that has been named, and of those that they name.
    pub fn define_records(&mut self, table: &mut Table) {
        while let Some((fields, name, is_union)) = self.pending.pop() {
            let members = self.members(fields);
            let member = |data| match data {
                TypeData::Member(it) => {
                    let bits = if let Some(TypeData::Bitfield(it)) = self.data(it.field_type) {
                        Some(it)
                    } else {
                        None
                    };
                    let ty = self.of(table, bits.map_or(it.field_type, |it| it.underlying_type));
                    let member = Member::new(Some(&it.name.to_string()), it.offset, ty);
                    Some(
                        bits.into_iter()
                            .fold(member, |member, it| member.in_bits(it.position.into(), it.length.into())),
                    )
                }
                TypeData::BaseClass(it) => {
                    Some(Member::new(None, it.offset.into(), self.of(table, it.base_class)))
                }
                TypeData::VirtualFunctionTablePointer(_) => {
                    Some(Member::new(Some("vtable"), 0, Type::Code.pointer().pointer()))
                }
                _ => None,
            };
            let members = members.into_iter().filter_map(member).collect();
            table.define_record(name, is_union, members);
        }
    }
}

fn number(value: Variant) -> u64 {
    match value {
        Variant::U8(it) => it.into(),
        Variant::U16(it) => it.into(),
        Variant::U32(it) => it.into(),
        Variant::U64(it) => it,
        Variant::I8(it) => i64::from(it) as u64,
        Variant::I16(it) => i64::from(it) as u64,
        Variant::I32(it) => i64::from(it) as u64,
        Variant::I64(it) => it as u64,
    }
}

fn primitive(kind: Kind) -> Type {
    match kind {
        Kind::RChar | Kind::Char8 => Type::Char(1),
        Kind::WChar | Kind::RChar16 => Type::Char(2),
        Kind::RChar32 => Type::Char(4),
        Kind::Bool8 => Type::Bool,
        Kind::Char | Kind::I8 => Type::Signed(1),
        Kind::UChar | Kind::U8 => Type::Unsigned(1),
        Kind::Short | Kind::I16 => Type::Signed(2),
        Kind::UShort | Kind::U16 => Type::Unsigned(2),
        Kind::Long | Kind::I32 | Kind::Bool32 => Type::Signed(4),
        Kind::ULong | Kind::U32 => Type::Unsigned(4),
        Kind::Quad | Kind::I64 => Type::Signed(8),
        Kind::UQuad | Kind::U64 => Type::Unsigned(8),
        Kind::HRESULT => Type::Typedef("HRESULT".into(), Box::new(Type::Signed(4))),
        Kind::F32 => Type::Float(4),
        Kind::F64 => Type::Float(8),
        _ => Type::Void,
    }
}
