//! The sections and units of DWARF, in a program and in the files that hold parts of it.

use std::borrow::Cow;

use gimli::{RunTimeEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol};
use program::{Endian, Image};

use super::damaged;
use super::dwarf_types::Bytes;

/// What a compressed section may grow to, in all and as a multiple of its size.
pub const MAX_SECTION_BYTES: u64 = 1 << 30;
pub const MAX_EXPANSION: u64 = 200;
const MAX_UNITS: usize = 200_000;

const WANTED: &str =
    "info types abbrev str str_offsets line_str addr ranges rnglists loc loclists line cu_index tu_index";

pub type Sections<'d> = gimli::DwarfSections<Cow<'d, [u8]>>;
pub type Dwarf<'d> = gimli::Dwarf<Bytes<'d>>;
pub type Unit<'d> = gimli::Unit<Bytes<'d>>;

/// What `-gsplit-dwarf` writes for one source file, or a package of those.
pub enum Split<'d> {
    One(Box<Sections<'d>>),
    Package(Box<gimli::DwarfPackageSections<Cow<'d, [u8]>>>),
}

pub fn is_split(file: &object::File) -> bool {
    file.section_by_name(".debug_info.dwo").is_some()
}

/// `linked` is the image that the loader has made of an object file.
pub fn sections<'d>(file: &object::File<'d>, linked: Option<&Image>) -> Result<Sections<'d>, String> {
    Sections::load(|id| contents(file, id, Some(id.name()), linked))
}

impl<'d> Split<'d> {
    pub fn load(file: &object::File<'d>) -> Result<Self, String> {
        let load = |id: SectionId| contents(file, id, id.dwo_name(), None).map_err(Problem);
        let loaded = match file.section_by_name(".debug_cu_index") {
            Some(_) => gimli::DwarfPackageSections::load(load).map(|it| Self::Package(it.into())),
            None => Sections::load(load).map(|it| Self::One(it.into())),
        };
        loaded.map_err(|it| it.0)
    }

    pub fn borrow<'s>(&'s self, parent: &Dwarf<'s>, endian: RunTimeEndian) -> gimli::Result<Vec<Dwarf<'s>>> {
        match self {
            Self::One(sections) => {
                let mut dwarf = sections.borrow(|bytes| Bytes::new(bytes, endian));
                dwarf.make_dwo(parent);
                Ok(vec![dwarf])
            }
            Self::Package(sections) => {
                let package = sections.borrow(|bytes| Bytes::new(bytes, endian), Bytes::new(&[], endian))?;
                let code = (1..=package.cu_index.unit_count()).map(|row| package.cu_sections(row, parent));
                let types = (1..=package.tu_index.unit_count()).map(|row| package.tu_sections(row, parent));
                code.chain(types).take(MAX_UNITS).collect()
            }
        }
    }
}

/// gimli wants an error that its own convert to.
struct Problem(String);

impl From<gimli::Error> for Problem {
    fn from(error: gimli::Error) -> Self {
        Self(damaged(error))
    }
}

fn contents<'d>(
    file: &object::File<'d>,
    id: SectionId,
    name: Option<&str>,
    linked: Option<&Image>,
) -> Result<Cow<'d, [u8]>, String> {
    // A package's index has a range in each of its sections.
    let is_wanted =
        name != Some(id.name()) || WANTED.split(' ').any(|it| it == id.name().trim_start_matches(".debug_"));
    let Some(section) = name.filter(|_| is_wanted).and_then(|it| file.section_by_name(it)) else {
        return Ok(Cow::Borrowed(&[]));
    };
    let packed = section.compressed_data().map_err(damaged)?;
    if packed.uncompressed_size > MAX_SECTION_BYTES.min(MAX_EXPANSION * packed.data.len() as u64) {
        return Err(format!("is not read: {} is too large", id.name()));
    }
    let mut bytes = packed.decompress().map_err(damaged)?;
    if let (Cow::Owned(bytes), Some(image)) = (&mut bytes, linked) {
        section
            .relocations()
            .for_each(|(offset, it)| relocate(file, image, bytes, offset, &it).unwrap_or_default());
    }
    Ok(bytes)
}

/// The loader cannot relocate a section that is compressed.
fn relocate(
    file: &object::File,
    image: &Image,
    bytes: &mut [u8],
    offset: u64,
    it: &object::Relocation,
) -> Option<()> {
    let object::RelocationTarget::Symbol(index) = it.target() else { return None };
    let symbol =
        file.symbol_by_index(index).ok().filter(|_| it.kind() == object::RelocationKind::Absolute)?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let name = section.name().ok()?;
    let start = image.sections.iter().find(|it| it.name == name).map_or(0, |it| it.span.start.0);
    let place =
        bytes.get_mut(usize::try_from(offset).ok()?..)?.get_mut(..usize::from(it.size().min(64) / 8))?;
    let (endian, size) = (image.arch.endian(), place.len());
    let addend = if it.has_implicit_addend() { endian.number(place) } else { it.addend() as u64 };
    let value = start.wrapping_add(symbol.address()).wrapping_add(addend);
    place.copy_from_slice(&value.to_le_bytes()[..size]);
    if endian == Endian::Big {
        place.reverse();
    }
    Some(())
}

/// Those of `.debug_info` in their order, and then those of `.debug_types`.
pub fn units<'d>(dwarf: &Dwarf<'d>, note: &mut impl FnMut(gimli::Error)) -> Vec<Unit<'d>> {
    let (mut code, mut types, mut units) = (dwarf.units(), dwarf.type_units(), Vec::new());
    while units.len() < MAX_UNITS
        && let Some(header) = code.next().transpose().or_else(|| types.next().transpose())
    {
        // The table of lines is large, and of no use here.
        let unit = header.and_then(|it| dwarf.unit(it)).map(|unit| Unit { line_program: None, ..unit });
        units.extend(unit.map_err(&mut *note));
    }
    units
}
