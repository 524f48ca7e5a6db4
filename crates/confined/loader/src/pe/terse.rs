//! UEFI's terse executables: a PE with most of its headers cut away, as a board's early modules are.

use object::{LittleEndian as LE, pe};
use program::{
    Address, Endian, FileKind, FileOffset, Format, Image, OpenOptions, Platform, Result, Section, Span,
};

use super::{directories, machines};
use crate::builder::{Builder, skip};

const HEADER_BYTES: u64 = 40;

fn field(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes.get(offset..offset + size).map_or(0, |it| Endian::Little.number(it))
}

pub fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(b"VZ")
        && machines::is_known(pe::Machine(field(bytes, 2, 2) as u16))
        && field(bytes, 4, 1) > 0
}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let machine = pe::Machine(field(bytes, 2, 2) as u16);
    let arch = options.arch.map_or_else(|| machines::arch(Format::Te, machine), Ok)?;
    let (base, cut_away) = (Address(field(bytes, 16, 8)), field(bytes, 6, 2));
    let image = Image { base, kind: FileKind::Uefi, ..Image::new(Format::Te, arch, Platform::Windows) };
    let mut builder = Builder::new(bytes, image, options);
    let base = builder.image.base;
    let sections =
        builder.table::<pe::ImageSectionHeader>(skip(bytes, HEADER_BYTES), field(bytes, 4, 1), "sections");
    for section in sections {
        let stored = u64::from(section.size_of_raw_data.get(LE));
        let size = Some(u64::from(section.virtual_size.get(LE))).filter(|it| *it > 0).unwrap_or(stored);
        let span = Span::new(base + u64::from(section.virtual_address.get(LE)), size);
        let offset = (u64::from(section.pointer_to_raw_data.get(LE)) + HEADER_BYTES).saturating_sub(cut_away);
        let permissions = super::permissions(section);
        builder.map(span, FileOffset(offset), stored, permissions);
        let name = builder.name(&section.name);
        builder.image.sections.push(Section { name, span, permissions });
    }
    if field(bytes, 24, 4) != 0 {
        directories::base_relocations(
            &mut builder,
            Span::new(base + field(bytes, 24, 4), field(bytes, 28, 4)),
        );
    }
    builder.hints.pointers_are_complete = !builder.hints.pointers.is_empty();
    builder.image.entry = Some(base + field(bytes, 8, 4));
    Ok(builder)
}
