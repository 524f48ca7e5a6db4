//! PE, mapped by the rules of the Windows loader, which are laxer than the specification.

mod directories;
mod dump;
mod exports;
mod imports;
mod machines;
pub mod object;
mod ordinals;
mod resources;
mod symbols;
pub mod terse;
mod unwind;

use ::object::read::pe::{ImageNtHeaders, ImageOptionalHeader};
use ::object::{LittleEndian as LE, U32, pe};
use program::{
    Address, Arch, FileKind, FileOffset, FileRange, Format, Image, Layout, OpenOptions, Permissions,
    Platform, Result, Section, Span, Warning,
};

use crate::builder::{Builder, MAX_SEGMENTS, records, skip};

const UEFI_SUBSYSTEMS: std::ops::RangeInclusive<u16> = 10..=13;
const PAGE: u64 = 0x1000;
/// Windows rounds a section's place in the file down to this, whatever the stated alignment.
const SECTOR: u64 = 0x200;

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let dos = records::<pe::ImageDosHeader>(bytes).first();
    let headers = dos.map_or(&[][..], |dos| skip(bytes, dos.e_lfanew.get(LE)));
    if !headers.starts_with(b"PE\0\0") {
        return Err(crate::unsupported(match headers {
            [b'N', b'E', ..] => "it is a program for 16-bit Windows, whose code is not decoded",
            [b'L', b'E' | b'X', ..] => {
                "it is in the linear format of OS/2 and of DOS extenders, which is not read"
            }
            _ => "the file starts like a Windows or DOS program, but has no PE header",
        }));
    }
    if headers.get(24..26) == Some(&pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC.to_le_bytes()) {
        load_as::<pe::ImageNtHeaders64>(bytes, headers, options)
    } else {
        load_as::<pe::ImageNtHeaders32>(bytes, headers, options)
    }
}

struct File<'a> {
    header: &'a pe::ImageFileHeader,
    directories: &'a [pe::ImageDataDirectory],
    sections: &'a [pe::ImageSectionHeader],
    /// Its sections lie where they would in memory.
    is_dump: bool,
}

fn load_as<'a, Pe: ImageNtHeaders>(
    bytes: &'a [u8],
    headers: &'a [u8],
    options: &OpenOptions,
) -> Result<Builder<'a>> {
    let Some(nt) = records::<Pe>(headers).first() else {
        return Err(crate::unsupported(format!("the PE header is cut off after {} bytes", headers.len())));
    };
    let (header, optional) = (nt.file_header(), nt.optional_header());
    let machine = header.machine.get(LE);
    let arch = options.arch.map_or_else(|| machines::arch(Format::Pe, machine), Ok)?;

    let mut image = Image::new(Format::Pe, arch, Platform::Windows);
    image.base = Address(optional.image_base());
    image.kind = match header.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 {
        _ if optional.subsystem() == pe::IMAGE_SUBSYSTEM_NATIVE => FileKind::Driver,
        _ if UEFI_SUBSYSTEMS.contains(&optional.subsystem().0) => FileKind::Uefi,
        0 => FileKind::Executable,
        _ => FileKind::Library,
    };
    let mut builder = Builder::new(bytes, image, options);

    let count = optional.number_of_rva_and_sizes().min(16);
    let directories = builder.table(&headers[size_of::<Pe>()..], count.into(), "data directories");
    let table = skip(headers, 24 + u32::from(header.size_of_optional_header.get(LE)));
    let sections = builder.table(table, header.number_of_sections.get(LE).into(), "section headers");
    let sections = builder.capped(sections, MAX_SEGMENTS, "sections");
    let mut file = File { header, directories, sections, is_dump: false };
    file.is_dump = options.layout.map_or_else(|| dump::is_one(bytes, &file), |it| it == Layout::Memory);
    if file.is_dump {
        dump::find_base(&mut builder, &file, optional, options);
    }
    file.map(&mut builder, optional);

    let entry = optional.address_of_entry_point();
    builder.image.entry = (entry != 0).then(|| rva(&builder, entry));
    imports::read(&mut builder, &file);
    exports::read(&mut builder, &file);
    directories::read(&mut builder, &file);
    unwind::read(&mut builder, &file);
    // mingw has DWARF's tables for x86. Stripping cuts the section's name to eight letters.
    let frames = builder.image.sections.iter().find(|it| it.name.starts_with(".eh_fram")).map(|it| it.span);
    if let Some(frames) = frames.filter(|_| builder.image.arch == Arch::X86) {
        crate::eh_frame::read(&mut builder, frames.start, frames.size());
    }
    resources::read(&mut builder, &file);
    if !file.is_dump {
        symbols::read(&mut builder, &file);
        file.note_overlay(&mut builder);
    }
    if file.directory(&builder, pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).is_some() {
        builder.warn(Warning::new("this is a .NET assembly, whose managed code `--arch cil` reads"));
    }
    Ok(builder)
}

fn permissions(section: &pe::ImageSectionHeader) -> Permissions {
    let has = |flag: pe::SectionFlags| section.characteristics.get(LE).0 & flag.0 != 0;
    Permissions {
        write: has(pe::IMAGE_SCN_MEM_WRITE),
        execute: has(pe::IMAGE_SCN_MEM_EXECUTE) || has(pe::IMAGE_SCN_CNT_CODE),
    }
}

fn rva(builder: &Builder, rva: u32) -> Address {
    builder.image.base + u64::from(rva)
}

/// The bytes from a relative address to the end of its section.
fn at<'a>(builder: &Builder<'a>, relative: u32) -> &'a [u8] {
    builder.at(rva(builder, relative))
}

impl<'a> File<'a> {
    fn directory(&self, builder: &Builder, index: usize) -> Option<Span> {
        let directory = self.directories.get(index).filter(|it| it.virtual_address.get(LE) != 0)?;
        Some(Span::new(rva(builder, directory.virtual_address.get(LE)), directory.size.get(LE).into()))
    }

    /// Neither GCC's symbols nor a signature at the end count as an overlay.
    fn note_overlay(&self, builder: &mut Builder<'a>) {
        let end = |start: U32<LE>, size: U32<LE>| u64::from(start.get(LE)) + u64::from(size.get(LE));
        let stored = self.sections.iter().filter(|section| section.size_of_raw_data.get(LE) != 0);
        let Some(sections) = stored.map(|it| end(it.pointer_to_raw_data, it.size_of_raw_data)).max() else {
            return;
        };
        builder.note_overlay(sections.max(symbols::end(builder, self)));
        // This directory's address is an offset in the file.
        if let (Some(signature), Some(overlay)) =
            (self.directories.get(pe::IMAGE_DIRECTORY_ENTRY_SECURITY), builder.image.overlay)
            && end(signature.virtual_address, signature.size) == builder.bytes.len() as u64
        {
            let size = u64::from(signature.virtual_address.get(LE)).saturating_sub(overlay.offset.0);
            builder.image.overlay = (size >= 8).then_some(FileRange { size, ..overlay });
        }
    }

    fn map(&self, builder: &mut Builder<'a>, optional: &impl ImageOptionalHeader) {
        let base = builder.image.base;
        let alignment = u64::from(optional.section_alignment()).max(1);
        let is_flat = alignment < PAGE;
        let headers = Span::new(base, u64::from(optional.size_of_headers()).min(builder.bytes.len() as u64));
        if is_flat && self.sections.is_empty() {
            let everything = Span::new(base, optional.size_of_image().into());
            let size = everything.size().min(builder.bytes.len() as u64);
            builder.map(everything, FileOffset(0), size, Permissions { write: true, execute: true });
        } else {
            builder.map(headers, FileOffset(0), headers.size(), Permissions::default());
            builder.hints.metadata.push(headers);
        }
        for section in self.sections {
            let permissions = permissions(section);
            let stated_offset =
                if self.is_dump { section.virtual_address } else { section.pointer_to_raw_data };
            let stated_offset = u64::from(stated_offset.get(LE));
            let offset =
                if is_flat || self.is_dump { stated_offset } else { stated_offset / SECTOR * SECTOR };
            let stored = if stated_offset == 0 { 0 } else { u64::from(section.size_of_raw_data.get(LE)) };
            let size = match section.virtual_size.get(LE) {
                0 => stored,
                size => size.into(),
            };
            let start = rva(builder, section.virtual_address.get(LE));
            let file_size = match stored {
                _ if self.is_dump => size,
                0 => 0,
                _ => stored + (stated_offset - offset),
            };
            builder.map(
                Span::new(start, size.next_multiple_of(alignment.min(PAGE))),
                FileOffset(offset),
                file_size,
                permissions,
            );

            let name = symbols::section_name(builder, self, section);
            let span = Span::new(start, size);
            if name.starts_with(".debug") || name == ".xdata" {
                builder.hints.metadata.push(span);
            }
            builder.image.sections.push(Section { name, span, permissions });
        }
    }
}
