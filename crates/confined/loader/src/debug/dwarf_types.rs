//! DWARF's entries, and the types that they describe.

use std::collections::HashMap;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, RunTimeEndian, UnitOffset};
use program::Type;

use super::table::{MAX_DEPTH, MAX_MEMBERS, Member, Table, identifier};

pub type Bytes<'d> = EndianSlice<'d, RunTimeEndian>;
type Unit<'d> = gimli::UnitRef<'d, Bytes<'d>>;

const RECORDS: &[DwTag] = &[gimli::DW_TAG_structure_type, gimli::DW_TAG_class_type, gimli::DW_TAG_union_type];
const MAX_SCOPE_BYTES: usize = 512;

/// An entry: the number of its unit, and its offset there.
pub type Id = (usize, UnitOffset);

#[derive(Clone)]
pub struct Entry<'d> {
    pub id: Id,
    pub unit: Unit<'d>,
    pub raw: gimli::DebuggingInformationEntry<Bytes<'d>>,
}

impl<'d> Entry<'d> {
    pub fn number(&self, name: DwAt) -> Option<u64> {
        let value = self.raw.attr(name)?;
        value.udata_value().or(value.sdata_value().map(|signed| signed as u64))
    }

    pub fn text(&self, name: DwAt) -> Option<&'d str> {
        str::from_utf8(self.unit.attr_string(self.raw.attr_value(name)?).ok()?.slice()).ok()
    }

    pub fn children(&self) -> impl Iterator<Item = Self> + use<'d> {
        let (unit, number) = (self.unit, self.id.0);
        let mut cursor = unit.unit.entries_at_offset(self.id.1).ok().filter(|_| self.raw.has_children());
        let mut is_first = true;
        let next = move || {
            let cursor = cursor.as_mut()?;
            let raw = if std::mem::take(&mut is_first) {
                cursor.next_entry().and_then(|_| cursor.next_entry()).ok()?;
                cursor.current()?
            } else {
                cursor.next_sibling().ok()??
            };
            Some(Self { id: (number, raw.offset()), unit, raw: raw.clone() })
        };
        std::iter::from_fn(next).fuse().take(MAX_MEMBERS)
    }
}

pub struct Types<'d> {
    units: Vec<Unit<'d>>,
    /// For each unit, the number of its file, and its offset there or one past all if it is in `.debug_types`. Sorted.
    places: Vec<(usize, usize)>,
    /// The types that have units of their own.
    by_signature: HashMap<gimli::DebugTypeSignature, Id>,
    /// The namespaces and classes around each type that has any.
    scopes: HashMap<Id, String>,
    /// The first whole definition under each name, for units that only declare it.
    complete: HashMap<String, Id>,
    /// The names that C's typedefs give to tags, and to types without one.
    tag_aliases: HashMap<&'d str, &'d str>,
    aliases: HashMap<Id, &'d str>,
    known: HashMap<Id, Type>,
    /// Records that have a name and no members yet.
    pending: Vec<(Id, String)>,
}

impl<'d> Types<'d> {
    /// Takes the units of each file. The first is the one that `dwz` shares among programs.
    pub fn new(files: Vec<Vec<Unit<'d>>>) -> Self {
        let offset = |it: &Unit| it.header.debug_info_offset().map_or(usize::MAX, |it| it.0);
        let places = files
            .iter()
            .enumerate()
            .flat_map(|(file, units)| units.iter().map(move |it| (file, offset(it))))
            .collect();
        let units = files.concat();
        let signed = |(number, unit): (usize, &Unit)| match unit.header.type_() {
            gimli::UnitType::Type { type_signature, type_offset }
            | gimli::UnitType::SplitType { type_signature, type_offset } => {
                Some((type_signature, (number, type_offset)))
            }
            _ => None,
        };
        let by_signature = units.iter().enumerate().filter_map(signed).collect();
        let (scopes, complete, tag_aliases, aliases, known) = Default::default();
        Self {
            units,
            places,
            by_signature,
            scopes,
            complete,
            tag_aliases,
            aliases,
            known,
            pending: Vec::new(),
        }
    }

    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    /// Indexes a unit's types, and returns the functions and variables that have addresses.
    pub fn survey(&mut self, number: usize) -> gimli::Result<Vec<Id>> {
        let (unit, mut placed) = (self.units[number], Vec::new());
        let (mut cursor, mut scopes) = (unit.unit.entries(), Vec::<(isize, String)>::new());
        while let Some(raw) = cursor.next_dfs()? {
            while scopes.pop_if(|scope| scope.0 >= raw.depth()).is_some() {}
            let (id, tag) = ((number, raw.offset()), raw.tag());
            let entry = || Entry { id, unit, raw: raw.clone() };
            if tag == gimli::DW_TAG_subprogram
                && (raw.has_attr(gimli::DW_AT_low_pc) || raw.has_attr(gimli::DW_AT_ranges))
            {
                placed.push(id);
            } else if tag == gimli::DW_TAG_variable {
                placed.extend(
                    matches!(raw.attr_value(gimli::DW_AT_location), Some(AttributeValue::Exprloc(_)))
                        .then_some(id),
                );
            } else if tag == gimli::DW_TAG_typedef {
                self.note_alias(&entry(), raw.depth() == 1);
            } else if RECORDS.contains(&tag)
                || [gimli::DW_TAG_namespace, gimli::DW_TAG_enumeration_type].contains(&tag)
            {
                let Some(name) = entry().text(gimli::DW_AT_name).filter(|name| !name.starts_with("__cxx"))
                else {
                    continue;
                };
                // In a unit of its own, a type is defined outside the scope that declares it.
                let declared =
                    self.follow(&entry(), gimli::DW_AT_specification).and_then(|it| self.scopes.get(&it.id));
                let outer = declared.and_then(|it| it.strip_suffix(name)?.strip_suffix("::"));
                let outer = outer
                    .or(scopes.last().map(|scope| scope.1.as_str()))
                    .filter(|it| it.len() < MAX_SCOPE_BYTES);
                let whole = outer.map_or_else(|| name.to_owned(), |outer| format!("{outer}::{name}"));
                if outer.is_some() && tag != gimli::DW_TAG_namespace {
                    self.scopes.insert(id, whole.clone());
                }
                if raw.has_attr(gimli::DW_AT_byte_size) && !self.complete.contains_key(&whole) {
                    self.complete.insert(whole.clone(), id);
                }
                scopes.push((raw.depth(), whole));
            }
        }
        Ok(placed)
    }

    fn note_alias(&mut self, typedef: &Entry<'d>, is_outermost: bool) {
        let target = self.follow(typedef, gimli::DW_AT_type).filter(|_| is_outermost);
        let Some((target, name)) = target.zip(typedef.text(gimli::DW_AT_name)) else { return };
        if RECORDS.contains(&target.raw.tag()) || target.raw.tag() == gimli::DW_TAG_enumeration_type {
            match target.text(gimli::DW_AT_name) {
                Some(tag) => self.tag_aliases.entry(tag).or_insert(name),
                None => self.aliases.entry(target.id).or_insert(name),
            };
        }
    }

    pub fn entry(&self, id: Id) -> Option<Entry<'d>> {
        let unit = *self.units.get(id.0)?;
        Some(Entry { id, unit, raw: unit.entry(id.1).ok()? })
    }

    /// The entry that an attribute refers to.
    pub fn follow(&self, entry: &Entry<'d>, name: DwAt) -> Option<Entry<'d>> {
        let in_file = |file: usize, offset: gimli::DebugInfoOffset| {
            let number = self.places.partition_point(|it| *it <= (file, offset.0)).checked_sub(1)?;
            Some((number, offset.to_unit_offset(&self.units[number].header)?))
                .filter(|_| self.places[number].0 == file)
        };
        let target = self.entry(match entry.raw.attr_value(name)? {
            AttributeValue::UnitRef(offset) => (entry.id.0, offset),
            AttributeValue::DebugInfoRef(offset) => in_file(self.places[entry.id.0].0, offset)?,
            AttributeValue::DebugInfoRefSup(offset) => in_file(0, offset)?,
            AttributeValue::DebugTypesRef(signature) => *self.by_signature.get(&signature)?,
            _ => return None,
        })?;
        match target.raw.attr_value(gimli::DW_AT_signature) {
            Some(AttributeValue::DebugTypesRef(it)) if self.by_signature.contains_key(&it) => {
                self.entry(self.by_signature[&it])
            }
            _ => Some(target),
        }
    }

    /// The entry, then the declarations that it completes or is an instance of.
    pub fn origins(&self, entry: &Entry<'d>) -> Vec<Entry<'d>> {
        let next = |it: &Entry<'d>| {
            self.follow(it, gimli::DW_AT_abstract_origin)
                .or_else(|| self.follow(it, gimli::DW_AT_specification))
        };
        std::iter::successors(Some(entry.clone()), next).take(4).collect()
    }

    /// The type of a variable, a parameter or a result.
    pub fn of(&mut self, table: &mut Table, origins: &[Entry<'d>]) -> Type {
        let typed = origins.iter().find(|entry| entry.raw.has_attr(gimli::DW_AT_type));
        typed.map_or(Type::Void, |entry| self.inner(table, entry, 0))
    }

    /// Whether a value of this entry's type is a class that C++ passes by its address.
    pub fn is_passed_by_reference(&self, origins: &[Entry<'d>]) -> bool {
        let first = origins.iter().find_map(|entry| self.follow(entry, gimli::DW_AT_type));
        let is_wrapper =
            |entry: &&Entry| [gimli::DW_TAG_typedef, gimli::DW_TAG_const_type].contains(&entry.raw.tag());
        let chain = std::iter::successors(first, |entry| {
            self.follow(Some(entry).filter(is_wrapper)?, gimli::DW_AT_type)
        });
        let Some(class) = chain.take(MAX_DEPTH).last().filter(|entry| RECORDS.contains(&entry.raw.tag()))
        else {
            return false;
        };
        match class.raw.attr_value(gimli::DW_AT_calling_convention) {
            Some(AttributeValue::CallingConvention(convention)) => {
                convention == gimli::DW_CC_pass_by_reference
            }
            _ => self
                .completed(class)
                .children()
                .any(|it| it.text(gimli::DW_AT_name).is_some_and(|name| name.starts_with('~'))),
        }
    }

    fn inner(&mut self, table: &mut Table, entry: &Entry<'d>, depth: usize) -> Type {
        let Some(target) = self.follow(entry, gimli::DW_AT_type).filter(|_| depth < MAX_DEPTH) else {
            return Type::Void;
        };
        if let Some(known) = self.known.get(&target.id).filter(|known| known.depth() + depth < MAX_DEPTH) {
            return known.clone();
        }
        let ty = self.convert(table, &target, depth + 1);
        self.known.insert(target.id, ty.clone());
        ty
    }

    fn convert(&mut self, table: &mut Table, entry: &Entry<'d>, depth: usize) -> Type {
        match entry.raw.tag() {
            gimli::DW_TAG_base_type => base(entry),
            gimli::DW_TAG_subroutine_type => Type::Code,
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => self.inner(table, entry, depth).pointer(),
            gimli::DW_TAG_unspecified_type | gimli::DW_TAG_ptr_to_member_type => Type::Void.pointer(),
            gimli::DW_TAG_typedef => {
                let (inner, name) = (
                    self.inner(table, entry, depth),
                    identifier(entry.text(gimli::DW_AT_name).unwrap_or_default()),
                );
                let is_fixed_width =
                    name.trim_start_matches(['_', 'u']).starts_with("int") && name.ends_with("_t");
                match inner.plain() {
                    _ if name == "wchar_t" => Type::Char(table.size_of(&inner).clamp(2, 4) as u8),
                    Type::Record(_)
                    | Type::Enum(..)
                    | Type::Void
                    | Type::Code
                    | Type::Char(_)
                    | Type::Array(..) => inner,
                    plain if name.is_empty() || is_fixed_width => plain.clone(),
                    plain => Type::Typedef(name, Box::new(plain.clone())),
                }
            }
            gimli::DW_TAG_array_type => {
                let count = |range: Entry| {
                    range
                        .number(gimli::DW_AT_count)
                        .or(range.number(gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1)))
                };
                let counts: Vec<_> =
                    entry.children().take(MAX_DEPTH - depth.min(MAX_DEPTH)).map(count).collect();
                let element = self.inner(table, entry, depth + counts.len());
                counts
                    .into_iter()
                    .rev()
                    .fold(element, |element, count| table.array(element, count.unwrap_or(0)))
            }
            tag if tag == gimli::DW_TAG_enumeration_type || RECORDS.contains(&tag) => {
                self.named(table, entry)
            }
            // Qualifiers say nothing about the code.
            _ => self.inner(table, entry, depth),
        }
    }

    fn spelling(&self, entry: &Entry<'d>) -> Option<&str> {
        self.scopes.get(&entry.id).map(String::as_str).or(entry.text(gimli::DW_AT_name))
    }

    fn completed(&self, entry: Entry<'d>) -> Entry<'d> {
        let elsewhere = self.spelling(&entry).filter(|_| !entry.raw.has_attr(gimli::DW_AT_byte_size));
        elsewhere.and_then(|name| self.entry(*self.complete.get(name)?)).unwrap_or(entry)
    }

    fn named(&mut self, table: &mut Table, entry: &Entry<'d>) -> Type {
        let entry = self.completed(entry.clone());
        let (size, is_enum) = (
            entry.number(gimli::DW_AT_byte_size).unwrap_or(0),
            entry.raw.tag() == gimli::DW_TAG_enumeration_type,
        );
        let (name, is_new) = match self.spelling(&entry).or(self.aliases.get(&entry.id).copied()) {
            Some(spelling) => {
                table.claim(spelling, self.tag_aliases.get(spelling).unwrap_or(&spelling), size)
            }
            // One without a name is known by its members.
            None => {
                let members: Vec<_> =
                    entry.children().filter_map(|member| member.text(gimli::DW_AT_name)).take(8).collect();
                table.claim(&members.join(" "), &format!("unnamed_{}", members.first().unwrap_or(&"")), size)
            }
        };
        if !is_enum {
            self.pending.extend((is_new && size > 0).then(|| (entry.id, name.clone())));
            return Type::Record(name);
        }
        let size = if matches!(size, 1 | 2 | 4 | 8) { size as u8 } else { 4 };
        if is_new {
            let value = |it: Entry| {
                Some((it.text(gimli::DW_AT_name)?.to_owned(), it.number(gimli::DW_AT_const_value)?))
            };
            let values: Vec<_> = entry.children().filter_map(value).collect();
            table.define_enum(
                name.clone(),
                size,
                values.iter().any(|(_, value)| (*value as i64) < 0),
                values,
            );
        }
        Type::Enum(name, size)
    }

    /// Reads the members of every record that has been named, and of those that they name.
    pub fn define_records(&mut self, table: &mut Table) {
        while let Some((id, name)) = self.pending.pop() {
            let Some(record) = self.entry(id) else { continue };
            let (is_union, mut members) = (record.raw.tag() == gimli::DW_TAG_union_type, Vec::new());
            for member in record.children() {
                let name = match member.raw.tag() {
                    gimli::DW_TAG_inheritance => None,
                    gimli::DW_TAG_member => Some(member.text(gimli::DW_AT_name).unwrap_or_default()),
                    _ => continue,
                };
                let is_placed = is_union || member.raw.has_attr(gimli::DW_AT_data_bit_offset);
                let Some(offset) = offset(&member).or(is_placed.then_some(0)) else {
                    continue;
                };
                let name = name.map(|name| if name.starts_with("_vptr") { "vtable" } else { name });
                let ty = self.inner(table, &member, 0);
                let bits = bits(&member, table.size_of(&ty));
                members.push(
                    bits.into_iter()
                        .fold(Member::new(name, offset, ty), |it, bits| it.in_bits(bits.0, bits.1)),
                );
            }
            table.define_record(name, is_union, members);
        }
    }
}

/// DWARF 2 states it as a sum.
fn offset(member: &Entry) -> Option<u64> {
    let Some(sum) = member.raw.attr_value(gimli::DW_AT_data_member_location)?.exprloc_value() else {
        return member.number(gimli::DW_AT_data_member_location);
    };
    match sum.operations(member.unit.encoding()).next() {
        Ok(Some(gimli::Operation::PlusConstant { value })) => Some(value),
        _ => None,
    }
}

/// How many bits lie between a bit field's offset and itself, and its width.
fn bits(member: &Entry, type_size: u64) -> Option<(u64, u64)> {
    let width = member.number(gimli::DW_AT_bit_size)?;
    // The older form counts from the highest bit of the word.
    let Some(from_top) = member.number(gimli::DW_AT_bit_offset) else {
        return Some((member.number(gimli::DW_AT_data_bit_offset).unwrap_or(0), width));
    };
    let word = member.number(gimli::DW_AT_byte_size).unwrap_or(type_size).wrapping_mul(8);
    let is_little =
        gimli::Reader::endian(gimli::Section::reader(&member.unit.dwarf.debug_info)) == RunTimeEndian::Little;
    Some((if is_little { word.wrapping_sub(from_top).wrapping_sub(width) } else { from_top }, width))
}

fn base(entry: &Entry) -> Type {
    let (size, name) = (
        entry.number(gimli::DW_AT_byte_size).unwrap_or(0),
        entry.text(gimli::DW_AT_name).unwrap_or_default(),
    );
    let Some(AttributeValue::Encoding(encoding)) = entry.raw.attr_value(gimli::DW_AT_encoding) else {
        return Type::Void;
    };
    match (encoding, u8::try_from(size).unwrap_or(0)) {
        (_, 0) => Type::Void,
        (_, size @ (1 | 2 | 4)) if name == "char" || name == "wchar_t" || encoding == gimli::DW_ATE_UTF => {
            Type::Char(size)
        }
        (gimli::DW_ATE_boolean, 1) => Type::Bool,
        (gimli::DW_ATE_float, size @ (4 | 8)) => Type::Float(size),
        (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, size @ (1 | 2 | 4 | 8)) => Type::Signed(size),
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char, size @ (1 | 2 | 4 | 8)) => {
            Type::Unsigned(size)
        }
        (_, size) => Type::Unknown(size.into()),
    }
}
