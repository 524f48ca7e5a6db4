//! A PE that was copied out of a process, whose headers still describe the file that it came from.

use object::read::pe::ImageOptionalHeader;
use object::{LittleEndian as LE, pe};
use program::{Address, OpenOptions, Warning};

use super::File;
use super::directories::relocated_places;
use crate::builder::{Builder, prefix, records, skip};

/// Windows loads images only at multiples of this.
const GRANULARITY: u64 = 0x10000;
const MAX_POINTERS_TRIED: usize = 4096;

/// In memory, nothing lies between the headers' page and the first section, nor after a section's end.
/// In a file, other sections do.
pub fn is_one(bytes: &[u8], file: &File) -> bool {
    let stored = || {
        file.sections
            .iter()
            .filter(|it| it.size_of_raw_data.get(LE) != 0 && it.pointer_to_raw_data.get(LE) != 0)
    };
    let is_moved = |section: &&pe::ImageSectionHeader| section.pointer_to_raw_data != section.virtual_address;
    let is_blank = |start: u32, size: u32| prefix(skip(bytes, start), size).iter().all(|byte| *byte == 0);
    let last_start = stored().map(|section| section.virtual_address.get(LE)).max().unwrap_or(0);
    let Some(first) = stored().find(is_moved).filter(|_| bytes.len() > last_start as usize) else {
        return false;
    };
    let (in_file, in_memory) = (first.pointer_to_raw_data.get(LE), first.virtual_address.get(LE));
    let names_a_library = |offset_of: &dyn Fn(u32) -> Option<u32>| {
        let table = file.directories.get(pe::IMAGE_DIRECTORY_ENTRY_IMPORT)?.virtual_address.get(LE);
        let library =
            records::<pe::ImageImportDescriptor>(skip(bytes, offset_of(table).filter(|_| table != 0)?))
                .first()?;
        let name =
            prefix(skip(bytes, offset_of(library.name.get(LE))?), 64_u8).split(|byte| *byte == 0).next()?;
        (name.contains(&b'.') && name.iter().all(u8::is_ascii_graphic)).then_some(())
    };
    let by_sections =
        |rva: u32| stored().find_map(|section| section.pe_file_range_at(rva)).map(|range| range.0);
    match (names_a_library(&by_sections), names_a_library(&Some)) {
        (Some(()), _) => false,
        (None, Some(())) => true,
        (None, None) => {
            in_file < in_memory
                && is_blank(in_file, (in_memory - in_file).min(0x200))
                && !is_blank(in_memory, 0x200)
        }
    }
}

/// Its pointers have been relocated already, and not every loader writes the new base into the header.
pub fn find_base(
    builder: &mut Builder,
    file: &File,
    optional: &impl ImageOptionalHeader,
    options: &OpenOptions,
) {
    builder.warn(Warning::new("the file is read as a dump from memory; `layout` overrides that"));
    let Some(directory) = file.directories.get(pe::IMAGE_DIRECTORY_ENTRY_BASERELOC) else { return };
    let mut table = prefix(builder.file_at(directory.virtual_address.get(LE)), directory.size.get(LE));
    let word = builder.image.arch.pointer_size();
    let value = |place| program::Endian::Little.number(prefix(builder.file_at(place), word));
    let mut targets: Vec<u64> = relocated_places(&mut table).take(MAX_POINTERS_TRIED).map(value).collect();
    targets.sort_unstable();
    let Some(middle) = targets.get(targets.len() / 2) else { return };
    // The running program may have changed some, so the base that explains the most is taken.
    let explained = |base: &u64| {
        let is_inside = |target: &&u64| {
            let rva = u32::try_from(target.wrapping_sub(*base)).unwrap_or(u32::MAX);
            rva == 0 || file.sections.iter().take(96).any(|section| section.contains_rva(rva))
        };
        targets.iter().filter(is_inside).count()
    };
    let steps = 0..=(u64::from(optional.size_of_image()) / GRANULARITY).min(1024);
    let candidates =
        steps.filter_map(|step| (middle / GRANULARITY).checked_sub(step)).map(|it| it * GRANULARITY);
    // Of equals the last is taken: the user's word, then the header's.
    let stated = [optional.image_base()].into_iter().chain(options.base.map(|base| base.0));
    let Some(loaded_at) = candidates.rev().chain(stated).max_by_key(explained).map(Address) else { return };
    builder.image.base = options.base.unwrap_or(loaded_at);
    builder.shift = builder.image.base - loaded_at;
}
