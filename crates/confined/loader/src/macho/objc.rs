//! Names Objective-C methods and selector stubs from the 64-bit runtime's tables, which stripping leaves in place.

use program::{Address, Arch, Symbol, SymbolKind};

use super::fixups::Pointers;
use crate::builder::{Builder, MAX_SYMBOLS};

/// In a method list's header: its entries are offsets from themselves, not pointers.
const RELATIVE: u64 = 0x8000_0000;

struct Reader<'r, 'a> {
    builder: &'r mut Builder<'a>,
    pointers: &'r Pointers,
    /// How many more methods may be read. Classes can share a list.
    room: usize,
}

pub fn name_methods(builder: &mut Builder, pointers: &Pointers) {
    let listed = |name: &str| -> Vec<Address> {
        let list = builder.image.sections.iter().find(|section| section.name == name);
        let places = list
            .into_iter()
            .flat_map(|list| (0..list.span.size() / 8).map(|index| list.span.start + 8 * index));
        places.map_while(|place| pointers.get(&place).copied()).collect()
    };
    let (classes, categories) = (listed("__objc_classlist"), listed("__objc_catlist"));
    let room = MAX_SYMBOLS.min(builder.bytes.len() / 12);
    let mut reader = Reader { builder, pointers, room };
    for class in classes {
        reader.class(class, '-');
        reader.follow(class).and_then(|metaclass| reader.class(metaclass, '+'));
    }
    for category in categories {
        let owner = format!("({})", reader.text(category).unwrap_or_default());
        reader.methods(category + 16, '-', &owner);
        reader.methods(category + 24, '+', &owner);
    }
    reader.stubs();
}

impl Reader<'_, '_> {
    fn follow(&self, place: Address) -> Option<Address> {
        self.pointers.get(&place).copied()
    }

    /// The string that the pointer at `place` leads to.
    fn text(&mut self, place: Address) -> Option<String> {
        Some(self.builder.name(self.builder.at(self.follow(place)?)))
    }

    fn offset_at(&self, place: Address) -> Option<Address> {
        Some(place.offset((self.builder.memory().number(place, 4)? as i32).into()))
    }

    fn class(&mut self, class: Address, sign: char) -> Option<()> {
        // Swift keeps flags in this pointer's low bits.
        let data = Address(self.follow(class + 32)?.0 & !7);
        let name = self.text(data + 24)?;
        self.methods(data + 32, sign, &name)
    }

    fn methods(&mut self, place: Address, sign: char, owner: &str) -> Option<()> {
        let list = self.follow(place)?;
        let (header, count) =
            (self.builder.memory().number(list, 4)?, self.builder.memory().number(list + 4, 4)?);
        for index in 0..count {
            self.room = self.room.checked_sub(1)?;
            let entry = list + 8 + index * (header & 0xfffc);
            let (selector, address) = if header & RELATIVE == 0 {
                (entry, self.follow(entry + 16)?)
            } else {
                (self.offset_at(entry)?, self.offset_at(entry + 8)?)
            };
            let name = format!("{sign}[{owner} {}]", self.text(selector)?);
            self.name(address, &name);
        }
        Some(())
    }

    fn name(&mut self, address: Address, name: &str) {
        let name = self.builder.name(name.as_bytes());
        self.builder.hints.symbols.push(Symbol {
            name,
            address,
            size: 0,
            kind: SymbolKind::Function,
            global: false,
        });
    }

    /// The linker makes one for each selector, which loads it and jumps to `objc_msgSend`.
    fn stubs(&mut self) -> Option<()> {
        let span = self.builder.image.sections.iter().find(|it| it.name == "__objc_stubs")?.span;
        let length = span.size().min(self.builder.at(span.start).len() as u64);
        for address in (0..length).map(|it| span.start + it) {
            if let Some(selector) = self.loaded_at(address).and_then(|it| self.text(it)) {
                self.room = self.room.checked_sub(1)?;
                self.name(address, &format!("objc_msgSend${selector}"));
            }
        }
        Some(())
    }

    /// The place that the code at an address loads the second argument from.
    fn loaded_at(&self, address: Address) -> Option<Address> {
        let code = self.builder.memory().number(address, 8)?;
        if self.builder.image.arch == Arch::X86_64 {
            // mov rsi, [rip + offset]
            return (code & 0xff_ffff == 0x35_8b48)
                .then(|| address.offset(7 + i64::from((code >> 24) as i32)));
        }
        // adrp x1, page; ldr x1, [x1, offset]
        let pages = i64::from(((code >> 5 << 2 & 0x1f_fffc | code >> 29 & 3) as i32) << 11 >> 11);
        let place = Address(address.0 & !0xfff).offset(pages << 12) + 8 * (code >> 42 & 0xfff);
        (address.0.is_multiple_of(4) && code & 0xffc0_03ff_9f00_001f == 0xf940_0021_9000_0001)
            .then_some(place)
    }
}
