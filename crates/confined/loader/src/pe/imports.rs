//! PE imports, ordinary and delayed.

use object::{LittleEndian as LE, pe};
use program::{Address, Import, Span, SymbolKind, Warning};

use super::{File, at, rva};
use crate::builder::{Builder, MAX_IMPORTS, MAX_LIBRARIES, records, skip};

pub fn read<'a>(builder: &mut Builder<'a>, file: &File<'a>) {
    if let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_IMPORT) {
        let all = records::<pe::ImageImportDescriptor>(builder.at(directory.start));
        if all.is_empty() {
            builder.warn(Warning::at(directory.start, "the import table is not in the file"));
        }
        for library in all.iter().take_while(|it| it.name.get(LE) != 0 && it.first_thunk.get(LE) != 0) {
            let slots = library.first_thunk.get(LE);
            // Without a separate list of names, the slots hold them until the program is loaded.
            let names = Some(library.original_first_thunk.get(LE))
                .filter(|it| *it != 0 && !at(builder, *it).is_empty());
            if file.is_dump && names.is_none() {
                let library = builder.name(at(builder, library.name.get(LE)));
                builder.warn(Warning::new(format!(
                    "the names imported from `{library}` were overwritten in memory"
                )));
                continue;
            }
            read_library(builder, library.name.get(LE), names.unwrap_or(slots), slots);
        }
    }
    if let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT) {
        let all = records::<pe::ImageDelayloadDescriptor>(builder.at(directory.start));
        for library in all.iter().take_while(|it| it.dll_name_rva.get(LE) != 0) {
            let (names, slots) =
                (library.import_name_table_rva.get(LE), library.import_address_table_rva.get(LE));
            read_library(builder, library.dll_name_rva.get(LE), names, slots);
        }
    }
}

fn read_library(builder: &mut Builder, library: u32, names: u32, slots: u32) {
    if builder.is_full(builder.image.libraries.len(), MAX_LIBRARIES, "libraries") {
        return;
    }
    let library = builder.name(at(builder, library));
    let size = builder.image.arch.pointer_size();
    let by_ordinal = 1 << (8 * size - 1);
    let (names, slots) = (rva(builder, names), rva(builder, slots));
    let mut offset = 0;
    while let Some(Address(entry @ 1..)) = builder.memory().pointer(names + offset) {
        if builder.is_full(builder.image.imports.len(), MAX_IMPORTS, "imports") {
            break;
        }
        let name = if entry & by_ordinal == 0 {
            // The name follows a two-byte hint.
            let name = builder.name(skip(at(builder, entry as u32), 2_u8));
            builder.hints.metadata.push(Span::new(rva(builder, entry as u32), name.len() as u64 + 3));
            name
        } else {
            let stem = library.rsplit_once('.').map_or(library.as_str(), |(stem, _)| stem);
            let (stem, ordinal) = (stem.to_lowercase(), entry as u16);
            super::ordinals::name(&stem, ordinal)
                .map_or_else(|| format!("{stem}_ordinal_{ordinal}"), Into::into)
        };
        let slot = slots + offset;
        offset += u64::from(size);
        if name.is_empty() {
            builder.warn(Warning::new(format!("some names imported from `{library}` are not in the file")));
            continue;
        }
        let library = Some(library.clone());
        builder.image.imports.push(Import {
            name,
            library,
            slot,
            copied: false,
            addend: 0,
            kind: SymbolKind::Unknown,
        });
    }
    builder.image.constant.push(Span::new(slots, offset));
    builder.hints.metadata.extend([Span::new(slots, offset), Span::new(names, offset)]);
    if !builder.image.libraries.contains(&library) {
        builder.image.libraries.push(library);
    }
}
