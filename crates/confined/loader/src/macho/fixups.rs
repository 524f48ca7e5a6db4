//! What the system's loader writes into the image, from chained fix-ups or from the older opcodes.

use std::collections::HashMap;

use object::read::macho::Fixup;
use object::{LittleEndian as LE, macho};
use program::{Address, Import, Span, SymbolKind, Warning};

use super::{File, entries, plain_name};
use crate::builder::{Builder, MAX_IMPORTS, MAX_RELOCATIONS, MAX_SEGMENTS};

/// Where each pointer into the image leads, by its place.
pub type Pointers = HashMap<Address, Address>;

struct Linker<'l, 'a> {
    builder: &'l mut Builder<'a>,
    exports: HashMap<String, Address>,
    pointers: Pointers,
}

pub fn apply(builder: &mut Builder, file: &File) -> Pointers {
    let exports = builder.image.exports.iter().map(|it| (it.name.clone(), it.address)).collect();
    let mut linker = Linker { builder, exports, pointers: Pointers::new() };
    if let Some(command) = file.linkedit(macho::LC_DYLD_CHAINED_FIXUPS) {
        linker.follow_chains(file, command);
    } else if let Some(command) = file.dyld_info() {
        linker.run_opcodes(file, command);
    }
    linker.pointers
}

impl Linker<'_, '_> {
    fn follow_chains(&mut self, file: &File, command: &macho::LinkeditDataCommand<LE>) {
        let Ok(chains) = command.chained_fixups(LE, file.bytes) else {
            return self.builder.warn(Warning::new("the fix-ups are damaged, so imports are missing"));
        };
        let imports = entries(self.builder, "imports", MAX_IMPORTS, chains.imports(LE));
        let base = self.builder.image.base;
        let mut room = MAX_RELOCATIONS.min(file.bytes.len() / 4);
        for segment in entries(self.builder, "fix-ups", MAX_SEGMENTS, chains.segments(LE)) {
            let Some(&start) = file.segments.get(segment.index() as usize) else { continue };
            let fixups = segment.fixups(LE, base.0.wrapping_sub(self.builder.shift), self.builder.at(start));
            for (offset, fixup) in entries(self.builder, "fix-ups", room, Ok(fixups)) {
                room -= 1;
                match fixup {
                    Fixup::Rebase(rebase) => self.point(start + offset, base + rebase.target_offset),
                    Fixup::Bind(bind) => {
                        let Some(import) = imports.get(bind.ordinal as usize) else { continue };
                        self.bind(
                            start + offset,
                            import.name,
                            import.dylib,
                            import.addend.wrapping_add(bind.addend.into()),
                        );
                    }
                    _ => {}
                }
            }
        }
    }

    fn run_opcodes(&mut self, file: &File, command: &macho::DyldInfoCommand<LE>) {
        let word = self.builder.image.arch.pointer_size();
        let place =
            |segment: u8, offset: u64| file.segments.get(usize::from(segment)).map(|start| *start + offset);
        for rebase in
            entries(self.builder, "relocations", MAX_RELOCATIONS, command.rebases(LE, file.bytes, word))
        {
            if let Some(place) = place(rebase.segment_index, rebase.segment_offset)
                && let Some(stated) = self.builder.memory().pointer(place)
            {
                self.point(place, self.builder.place(stated.0));
            }
        }
        for binds in [command.binds(LE, file.bytes, word), command.lazy_binds(LE, file.bytes, word)] {
            for bind in entries(self.builder, "imports", MAX_IMPORTS, binds) {
                if let Some(slot) = place(bind.segment_index, bind.segment_offset) {
                    self.bind(slot, bind.symbol, bind.dylib, bind.addend);
                }
            }
        }
    }

    fn point(&mut self, place: Address, target: Address) {
        self.builder.patch_pointer(place, target);
        self.pointers.insert(place, target);
    }

    fn bind(&mut self, slot: Address, name: &[u8], library: macho::BindDylib, addend: i64) {
        let name = plain_name(self.builder, name);
        // Libraries count from one. Other numbers mean "wherever it is", which includes this file.
        let number = usize::try_from(library.0).ok().and_then(|number| number.checked_sub(1));
        if let (None, Some(own)) = (number, self.exports.get(&name)) {
            return self.point(slot, own.offset(addend));
        }
        let builder = &mut *self.builder;
        if !builder.is_full(builder.image.imports.len(), MAX_IMPORTS, "imports") {
            let word = builder.image.arch.pointer_size();
            builder.patch(slot, word, 0);
            builder.filled_at_run_time.extend((addend != 0).then_some(Span::new(slot, word.into())));
            let library = number.and_then(|number| builder.image.libraries.get(number)).cloned();
            builder.image.imports.push(Import {
                name,
                library,
                slot,
                copied: false,
                addend,
                kind: SymbolKind::Unknown,
            });
        }
    }
}
