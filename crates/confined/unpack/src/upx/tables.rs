//! Puts back the tables that UPX takes out of a PE: imports, relocations, exports and resources.

use crate::headers::{Directory, Pe, little, slice, text};

const DESCRIPTOR: u64 = 20;
const GROUP_ICON: u64 = 14;
const MAX_RESOURCES: usize = 1 << 16;

pub struct Rebuilder<'r> {
    /// The packed file, and its headers.
    pub file: &'r [u8],
    pub outer: &'r Pe<'r>,
    pub inner: &'r Pe<'r>,
    /// The stream as it was expanded.
    pub source: &'r [u8],
    /// What is left of the trailer. Each table that there is takes its part, in the order below.
    pub notes: &'r [u8],
    /// The address at which `image` starts.
    pub first: u64,
    pub image: Vec<u8>,
    pub header: Vec<u8>,
}

enum Wanted<'r> {
    Name(&'r [u8]),
    /// A slot's whole value.
    Ordinal(u64),
}

struct Library<'r> {
    name: &'r [u8],
    slots: u64,
    functions: Vec<Wanted<'r>>,
}

fn take(bytes: &mut &[u8], size: usize) -> Option<u64> {
    little(bytes.split_off(..size)?, 0, size as u64)
}

impl<'r> Rebuilder<'r> {
    pub fn place(&mut self, address: u64, size: u64) -> Option<&mut [u8]> {
        self.image.get_mut(address.checked_sub(self.first)? as usize..)?.get_mut(..size as usize)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        self.place(address, bytes.len() as u64).map(|place| place.copy_from_slice(bytes))
    }

    fn set(&mut self, address: u64, size: u64, value: u64) -> Option<()> {
        self.write(address, &value.to_le_bytes()[..size as usize])
    }

    fn get(&self, address: u64, size: u64) -> Option<u64> {
        little(&self.image, address.checked_sub(self.first)?, size)
    }

    pub fn describe(&mut self, directory: Directory, address: u64, size: u64) {
        let place = self.inner.place_of(directory) as usize;
        self.header[place..place + 8].copy_from_slice(&(size << 32 | address).to_le_bytes());
    }

    fn word(&self) -> u64 {
        if self.inner.is_wide { 8 } else { 4 }
    }

    /// Each has the offset of its name in the stub's own imports, that of its slots, and tagged functions.
    fn libraries(&self, mut list: &'r [u8]) -> Option<Vec<Library<'r>>> {
        let own = self.outer.at(self.file, self.outer.directory(Directory::Imports).0)?;
        let mut libraries = Vec::new();
        while let name @ 1.. = take(&mut list, 4)? {
            let (slots, mut functions) = (take(&mut list, 4)? + self.first, Vec::new());
            while let tag @ 1.. = take(&mut list, 1)? {
                functions.push(match tag {
                    1 => Wanted::Name(list.split_off(..=text(list, 0)?.len())?),
                    0xff => Wanted::Ordinal(take(&mut list, 2)? | 1 << (8 * self.word() - 1)),
                    _ => Wanted::Ordinal(little(own, take(&mut list, 4)?, self.word())?),
                });
            }
            libraries.push(Library {
                name: slice(own, name, text(own, name)?.len() as u64 + 1)?,
                slots,
                functions,
            });
        }
        Some(libraries)
    }

    pub fn imports(&mut self) -> Option<()> {
        let ((descriptors @ 1.., 21..), word) = (self.inner.directory(Directory::Imports), self.word())
        else {
            return Some(());
        };
        // With no place for the names, the tables still say where each one was.
        let (list, names) = (take(&mut self.notes, 4)?, take(&mut self.notes, 4)?);
        let libraries = self.libraries(self.source.get(list as usize..)?)?;
        let length: u64 = libraries.iter().map(|library| library.name.len() as u64).sum();
        let (mut next_library, mut next_function) = (names, 0);
        for (library, descriptor) in libraries.iter().zip((descriptors..).step_by(DESCRIPTOR as usize)) {
            if names > 0 {
                self.set(descriptor + 12, 4, next_library)?;
                next_library += library.name.len() as u64;
            }
            self.write(self.get(descriptor + 12, 4)?, library.name)?;
            self.set(descriptor + 16, 4, library.slots)?;
            for (function, slot) in library.functions.iter().zip((library.slots..).step_by(word as usize)) {
                match function {
                    Wanted::Ordinal(value) => self.set(slot, word, *value)?,
                    Wanted::Name(name) => {
                        if names > 0 {
                            // A terminator may double as the next hint's first byte.
                            next_function &= !1;
                            self.set(slot, word, names + length.next_multiple_of(2) + next_function)?;
                            next_function += 2 + name.len() as u64;
                        }
                        self.write(self.get(slot, word)?.checked_add(2)?, name)?;
                    }
                }
            }
            self.set(library.slots + word * library.functions.len() as u64, word, 0)?;
        }
        Some(())
    }

    /// They are kept as distances, and each pointer as a big-endian offset into the image.
    pub fn relocations(&mut self) -> Option<()> {
        let (table, word) = match self.inner.directory(Directory::Relocations) {
            (0, _) | (_, 0) => return Some(()),
            (table, 8) => return self.set(table, 8, 8 << 32),
            (table, _) => (table, self.word()),
        };
        let mut list = self.source.get(take(&mut self.notes, 5)? as u32 as usize..)?;
        let base = little(self.inner.header, 56 - word, word)?.wrapping_add(self.first);
        let (mut places, mut place) = (Vec::new(), self.first.checked_sub(4)?);
        while let step @ 1.. = take(&mut list, 1)? {
            place += match if step < 0xf0 { step } else { (step & 15) << 16 | take(&mut list, 2)? } {
                0 => take(&mut list, 4)?,
                distance => distance,
            };
            self.place(place, word)?.reverse();
            self.set(place, word, self.get(place, word)?.wrapping_add(base))?;
            places.push(place);
        }
        let (kind, mut bytes) = (if word == 8 { 0xa000 } else { 0x3000 }, Vec::new());
        for page in places.chunk_by(|a, b| a >> 12 == b >> 12) {
            let size = 8 + 2 * page.len().next_multiple_of(2);
            bytes.extend(((size as u64) << 32 | page[0] & !0xfff).to_le_bytes());
            bytes.extend(page.iter().flat_map(|place| (kind | *place as u16 & 0xfff).to_le_bytes()));
            bytes.resize(bytes.len().next_multiple_of(4), 0);
        }
        self.describe(Directory::Relocations, table, bytes.len() as u64);
        self.write(table, &bytes)
    }

    /// The packed file has them whole, at another address.
    pub fn exports(&mut self) -> Option<()> {
        let ((to, wanted), (from, size)) =
            (self.inner.directory(Directory::Exports), self.outer.directory(Directory::Exports));
        if wanted == 0 || size == 0 || to == from {
            return Some(());
        }
        let table = slice(self.outer.at(self.file, from)?, 0, size)?;
        self.write(to, table)?;
        let array = |start: u64, count: u64| {
            let (start, count) = (little(table, start, 4)?.saturating_sub(from), little(table, count, 4)?);
            Some((start..size).step_by(4).take(count as usize))
        };
        for field in [12, 28, 32, 36].into_iter().chain(array(28, 20)?).chain(array(32, 24)?) {
            if let Some(inside) = little(table, field, 4)?.checked_sub(from).filter(|it| *it < size) {
                self.set(to + field, 4, to + inside)?;
            }
        }
        Some(())
    }

    /// The packed file has the tree, and those resources that the system reads before the program
    /// runs. Each of those follows its original address.
    pub fn resources(&mut self) -> Option<()> {
        let ((to, 1..), (from, 1..)) =
            (self.inner.directory(Directory::Resources), self.outer.directory(Directory::Resources))
        else {
            return Some(());
        };
        let (mut icons, tree) = (take(&mut self.notes, 2)?, self.outer.at(self.file, from)?);
        let (leaves, size) = leaves(tree)?;
        let is_erased = self.get(to + 12, 4)? == 0;
        if is_erased {
            self.write(to, slice(tree, 0, size)?)?;
        }
        for (kind, leaf) in leaves {
            let Some(offset) = little(tree, leaf, 4)?.checked_sub(from + 4) else { continue };
            let original = little(tree, offset, 4)?;
            self.write(original, slice(tree, offset + 4, little(tree, leaf + 4, 4)?)?)?;
            if kind == GROUP_ICON && icons > 0 {
                self.set(original + 4, 2, std::mem::take(&mut icons))?;
            }
            if is_erased {
                self.set(to + leaf, 4, original)?;
            }
        }
        Some(())
    }
}

/// The type and the offset of each leaf of a resource tree, and the tree's size.
fn leaves(tree: &[u8]) -> Option<(Vec<(u64, u64)>, u64)> {
    const FLAG: u64 = 1 << 31;
    let (mut level, mut size) = (vec![(None, 0)], 16);
    for _ in 0..3 {
        let mut next = Vec::new();
        for (kind, node) in level {
            let count = little(tree, node + 12, 2)? + little(tree, node + 14, 2)?;
            for entry in (node + 16..).step_by(8).take(count as usize) {
                let (name, child) = (little(tree, entry, 4)?, little(tree, entry + 4, 4)? & !FLAG);
                if name & FLAG != 0 {
                    size = size.max(name - FLAG + 2 + 2 * little(tree, name - FLAG, 2)?);
                }
                size = size.max(child + 16);
                next.push((kind.or(Some(name)), child));
            }
            if next.len() > MAX_RESOURCES {
                return None;
            }
        }
        level = next;
    }
    Some((level.into_iter().map(|(kind, leaf)| (kind.unwrap_or(0), leaf)).collect(), size))
}
