//! The PE directories that say where pointers and code are: base relocations, thread-local storage
//! and the load configuration.

use object::{LittleEndian as LE, U16, pe};
use program::{Address, Span, Warning};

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
    }
}

/// The pointer at `address`, if it is not null, moved to the image's base.
fn pointer(builder: &Builder, address: Address) -> Option<Address> {
    builder.memory().pointer(address).filter(|stated| stated.0 != 0).map(|stated| builder.place(stated.0))
}

fn base_relocations(builder: &mut Builder, directory: Span) {
    builder.hints.metadata.push(directory);
    let mut rest = prefix(builder.at(directory.start), directory.size());
    while let Some(block) = records::<pe::ImageBaseRelocation>(rest).first() {
        let size = block.size_of_block.get(LE);
        if size < 8 {
            if size != 0 {
                builder.warn(Warning::at(directory.start, "the relocation table is damaged"));
            }
            return;
        }
        let page = rva(builder, block.virtual_address.get(LE));
        for entry in records::<U16<LE>>(skip(prefix(rest, size), 8_u8)).iter().map(|entry| entry.get(LE)) {
            let place = page + u64::from(entry & 0xfff);
            let is_pointer =
                [pe::IMAGE_REL_BASED_HIGHLOW.0, pe::IMAGE_REL_BASED_DIR64.0].contains(&(entry >> 12));
            if let Some(target) = pointer(builder, place).filter(|_| is_pointer) {
                builder.patch_pointer(place, target);
            }
        }
        rest = skip(rest, size);
    }
}

fn tls_callbacks(builder: &mut Builder, directory: Address) {
    let word = u64::from(builder.image.arch.pointer_size());
    let Some(list) = pointer(builder, directory + 3 * word) else { return };
    let count = (0..MAX_TLS_CALLBACKS).map_while(|index| pointer(builder, list + index * word)).count();
    builder.is_full(count, MAX_TLS_CALLBACKS as usize, "TLS callbacks");
    builder.hints.entry_tables.push(Span::new(list, count as u64 * word));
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
