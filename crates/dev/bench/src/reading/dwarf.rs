//! The parameters that the compiler says each function has.

use std::collections::BTreeMap;
use std::path::Path;

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, UnitOffset};
use object::{Object, ObjectSection};

type Reader<'d> = EndianSlice<'d, LittleEndian>;
type Unit<'u, 'd> = gimli::UnitRef<'u, Reader<'d>>;

#[derive(Clone, PartialEq)]
pub enum Parameter {
    Number,
    /// With the name of the structure that it points to, if it does.
    Pointer(Option<String>),
}

/// A number or a pointer in a structure, at any depth. An array counts as its first element.
pub struct Leaf {
    pub name: String,
    pub offset: u64,
    pub size: u64,
}

pub type Layouts = BTreeMap<String, Vec<Leaf>>;

/// By the function's name, and without floats. One that takes a structure by value is left out.
/// Also returns the members of each structure that one points to.
pub fn parameters(file: &Path) -> (BTreeMap<String, Vec<Parameter>>, Layouts) {
    let bytes = std::fs::read(file).expect("the program is there");
    let object = object::File::parse(&*bytes).expect("it is an executable");
    let section = |id: gimli::SectionId| {
        let data = object.section_by_name(id.name()).and_then(|it| it.data().ok());
        Ok::<_, gimli::Error>(Reader::new(data.unwrap_or_default(), LittleEndian))
    };
    let dwarf = gimli::Dwarf::load(section).expect("its sections are readable");
    let (mut all, mut layouts, mut headers) = (BTreeMap::new(), Layouts::new(), dwarf.units());
    while let Ok(Some(header)) = headers.next() {
        let unit = dwarf.unit(header).expect("the compiler wrote it");
        let unit = unit.unit_ref(&dwarf);
        for function in children(unit, None, gimli::DW_TAG_subprogram) {
            if attribute(unit, function, gimli::DW_AT_declaration).is_none() {
                all.extend(name(unit, function).zip(of_function(unit, function, &mut layouts)));
            }
        }
    }
    (all, layouts)
}

fn children(unit: Unit, parent: Option<UnitOffset>, tag: gimli::DwTag) -> Vec<UnitOffset> {
    let mut tree = unit.entries_tree(parent).expect("the compiler wrote it");
    let (mut nodes, mut all) = (tree.root().expect("the compiler wrote it").children(), Vec::new());
    while let Ok(Some(node)) = nodes.next() {
        all.extend((node.entry().tag() == tag).then(|| node.entry().offset()));
    }
    all
}

fn attribute<'d>(unit: Unit<'_, 'd>, entry: UnitOffset, name: DwAt) -> Option<AttributeValue<Reader<'d>>> {
    unit.entry(entry).ok()?.attr_value(name)
}

fn name(unit: Unit, entry: UnitOffset) -> Option<String> {
    Some(unit.attr_string(attribute(unit, entry, gimli::DW_AT_name)?).ok()?.to_string_lossy().into_owned())
}

/// The entry's type behind any typedefs and qualifiers, with its tag and the last name on the way.
fn type_of(unit: Unit, entry: UnitOffset) -> Option<(UnitOffset, gimli::DwTag, Option<String>)> {
    let AttributeValue::UnitRef(ty) = attribute(unit, entry, gimli::DW_AT_type)? else { return None };
    match unit.entry(ty).ok()?.tag() {
        gimli::DW_TAG_typedef
        | gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_restrict_type => {
            type_of(unit, ty).map(|(inner, tag, own)| (inner, tag, own.or(name(unit, ty))))
        }
        tag => Some((ty, tag, name(unit, ty))),
    }
}

fn of_function(unit: Unit, function: UnitOffset, layouts: &mut Layouts) -> Option<Vec<Parameter>> {
    let is_record = |tag| matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type);
    let mut all = Vec::new();
    for parameter in children(unit, Some(function), gimli::DW_TAG_formal_parameter) {
        match type_of(unit, parameter)? {
            (ty, gimli::DW_TAG_pointer_type, _) => {
                let record = type_of(unit, ty).filter(|it| is_record(it.1));
                if let Some((_, _, Some(name))) = &record
                    && layouts.get(name).is_none_or(Vec::is_empty)
                {
                    layouts.insert(name.clone(), leaves(unit, ty, 0, ""));
                }
                all.push(Parameter::Pointer(record.and_then(|it| it.2)));
            }
            (_, tag, _) if is_record(tag) => return None,
            (_, _, Some(name)) if name == "float" || name.ends_with("double") => {}
            _ => all.push(Parameter::Number),
        }
    }
    Some(all)
}

/// Those of the entry's type, which is at this offset and has this name.
fn leaves(unit: Unit, entry: UnitOffset, offset: u64, own: &str) -> Vec<Leaf> {
    let number = |entry, name| attribute(unit, entry, name).and_then(|it| it.udata_value());
    match type_of(unit, entry) {
        Some((ty, gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type, _)) => {
            let members = children(unit, Some(ty), gimli::DW_TAG_member).into_iter();
            let members = members.filter(|it| number(*it, gimli::DW_AT_bit_size).is_none());
            let inner = |member| {
                let start = offset + number(member, gimli::DW_AT_data_member_location).unwrap_or(0);
                leaves(unit, member, start, &name(unit, member).unwrap_or_default())
            };
            members.flat_map(inner).collect()
        }
        Some((ty, gimli::DW_TAG_array_type, _)) => leaves(unit, ty, offset, own),
        Some((ty, ..)) => {
            vec![Leaf { name: own.into(), offset, size: number(ty, gimli::DW_AT_byte_size).unwrap_or(8) }]
        }
        None => Vec::new(),
    }
}
