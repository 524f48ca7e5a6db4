//! The small PE directories: base relocations, thread-local storage, the load configuration, and the
//! one that names the PDB.

use object::{LittleEndian as LE, U16, pe};
use program::{Address, DebugLink, Span, Warning};

use super::{File, rva};
use crate::builder::{Builder, prefix, records, skip};

const MAX_TLS_CALLBACKS: u64 = 1024;

pub fn read<'a>(builder: &mut Builder<'a>, file: &File<'a>) {
    if let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_BASERELOC) {
        base_relocations(builder, directory);
    }
    builder.hints.pointers_are_complete = !builder.hints.pointers.is_empty();
    if let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_TLS) {
        tls_callbacks(builder, directory.start);
    }
    if let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG) {
        call_guards(builder, directory.start);
        hybrid_code(builder, directory.start);
    }
    if let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_DEBUG) {
        debug_link(builder, file, directory);
    }
}

fn debug_link<'a>(builder: &mut Builder<'a>, file: &File<'a>, directory: Span) {
    let entries = records::<pe::ImageDebugDirectory>(prefix(builder.at(directory.start), directory.size()));
    let record = entries.iter().find_map(|entry| {
        let offset = if file.is_dump { entry.address_of_raw_data } else { entry.pointer_to_raw_data };
        builder.file_at(offset.get(LE)).strip_prefix(b"RSDS")?.split_at_checked(20)
    });
    // A GUID and an age come before the path.
    if let Some((identity, path)) = record {
        let name = builder.name(path).rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        builder.image.debug_link =
            Some(DebugLink { name, id: identity[..16].to_vec(), ..DebugLink::default() });
    }
}

/// The pointer at `address`, if it is not null, moved to the image's base.
fn pointer(builder: &Builder, address: Address) -> Option<Address> {
    builder.memory().pointer(address).filter(|stated| stated.0 != 0).map(|stated| builder.place(stated.0))
}

pub fn base_relocations(builder: &mut Builder, directory: Span) {
    builder.hints.metadata.push(directory);
    let mut rest = prefix(builder.at(directory.start), directory.size());
    for place in relocated_places(&mut rest) {
        let place = rva(builder, place);
        if let Some(target) = pointer(builder, place) {
            builder.patch_pointer(place, target);
        }
    }
    if rest.iter().take(8).any(|byte| *byte != 0) {
        builder.warn(Warning::at(directory.start, "the relocation table is damaged"));
    }
}

/// The relative address of each pointer that a table lists. What cannot be read is left in `table`.
pub fn relocated_places(table: &mut &[u8]) -> impl Iterator<Item = u32> {
    let blocks = std::iter::from_fn(|| {
        let block = records::<pe::ImageBaseRelocation>(table).first()?;
        let size = Some(block.size_of_block.get(LE)).filter(|size| *size >= 8)?;
        let entries = records::<U16<LE>>(skip(prefix(table, size), 8_u8));
        *table = skip(table, size);
        Some(entries.iter().map(|entry| (block.virtual_address.get(LE), entry.get(LE))))
    });
    let kinds = [pe::IMAGE_REL_BASED_HIGHLOW.0, pe::IMAGE_REL_BASED_DIR64.0];
    let pointers = blocks.flatten().filter(move |(_, entry)| kinds.contains(&(entry >> 12)));
    pointers.map(|(page, entry)| page.wrapping_add((entry & 0xfff).into()))
}

fn tls_callbacks(builder: &mut Builder, directory: Address) {
    let word = u64::from(builder.image.arch.pointer_size());
    if let (Some(start), Some(end)) = (pointer(builder, directory), pointer(builder, directory + word)) {
        let (initial, zeros) = (
            Span { start, end: end.max(start) },
            builder.memory().number(directory + 4 * word, 4).unwrap_or(0),
        );
        builder.image.linkage.thread_storage = Some(program::ThreadStorage {
            initial,
            size: initial.size().saturating_add(zeros),
            alignment: 16,
        });
    }
    let Some(list) = pointer(builder, directory + 3 * word) else { return };
    let count = (0..MAX_TLS_CALLBACKS).map_while(|index| pointer(builder, list + index * word)).count();
    builder.is_full(count, MAX_TLS_CALLBACKS as usize, "TLS callbacks");
    builder.add_entry_table(Span::new(list, count as u64 * word), Some(program::Early::TlsCallback(0)));
}

fn call_guards(builder: &mut Builder, directory: Address) {
    let size = builder.memory().number(directory, 4).unwrap_or(0);
    let (check, dispatch) = if builder.image.arch.pointer_size() == 8 { (0x70, 0x78) } else { (0x48, 0x4c) };
    let field = |offset: u64| pointer(builder, directory + offset).filter(|_| offset < size);
    let guards = program::CallGuards { check: field(check), dispatch: field(dispatch) };
    // Windows replaces the stubs that these point to.
    let word = u64::from(builder.image.arch.pointer_size());
    builder
        .filled_at_run_time
        .extend([guards.check, guards.dispatch].into_iter().flatten().map(|it| Span::new(it, word)));
    builder.image.call_guards = guards;
}

/// An ARM64EC file calls itself one for x86-64, and an ARM64X file one for ARM64. A map says which code is whose.
fn hybrid_code(builder: &mut Builder, directory: Address) -> Option<()> {
    const METADATA: u64 = 0xc8;
    const MAX_RANGES: u64 = 4096;
    const X86_64: u64 = 2;
    let (arch, memory) = (builder.image.arch, builder.memory());
    let has_field = arch.pointer_size() == 8 && memory.number(directory, 4)? > METADATA;
    let metadata = pointer(builder, directory + METADATA).filter(|_| has_field)?;
    let (map, count) =
        (builder.image.base + memory.number(metadata + 4, 4)?, memory.number(metadata + 8, 4)?);
    let range =
        |index: u64| Some((memory.number(map + 8 * index, 4)?, memory.number(map + 8 * index + 4, 4)?));
    let own = if arch == program::Arch::X86_64 { X86_64 } else { 0 };
    let foreign = (0..count.min(MAX_RANGES)).map_while(range).filter(|(start, _)| start & 3 != own);
    let foreign =
        Vec::from_iter(foreign.map(|(start, size)| Span::new(builder.image.base + (start & !3), size)));
    let size: u64 = foreign.iter().map(|it| it.size()).sum();
    builder.warn(Warning::at(
        foreign.first()?.start,
        format!("the file has {size} bytes of ARM64EC code, which is not decoded"),
    ));
    builder.hints.foreign_code.extend(foreign);
    Some(())
}
