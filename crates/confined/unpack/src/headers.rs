//! Views of PE and ELF headers that ask no more of them than the system's loader does. Packers
//! leave the rest in any state.

use program::Endian;

pub fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

pub fn number(bytes: &[u8], offset: u64, size: u64, endian: Endian) -> Option<u64> {
    slice(bytes, offset, size).map(|it| endian.number(it))
}

pub fn little(bytes: &[u8], offset: u64, size: u64) -> Option<u64> {
    number(bytes, offset, size, Endian::Little)
}

/// Without its terminator.
pub fn text(bytes: &[u8], offset: u64) -> Option<&[u8]> {
    let rest = bytes.get(usize::try_from(offset).ok()?..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// A PE's section or an ELF's loaded segment.
#[derive(Clone)]
pub struct Region {
    pub name: String,
    pub address: u64,
    pub memory_size: u64,
    pub offset: u64,
    pub size: u64,
    pub is_writable: bool,
    pub is_executable: bool,
}

impl Region {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.memory_size.max(self.size)
    }

    /// As much of it as the file has.
    pub fn bytes<'b>(&self, file: &'b [u8]) -> &'b [u8] {
        slice(file, self.offset, self.size.min((file.len() as u64).saturating_sub(self.offset)))
            .unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub enum Directory {
    Exports = 0,
    Imports = 1,
    Resources = 2,
    Certificates = 4,
    Relocations = 5,
    Debug = 6,
    Tls = 9,
    BoundImports = 11,
    ImportAddresses = 12,
    Managed = 14,
}

pub struct Pe<'b> {
    /// From the signature on.
    pub header: &'b [u8],
    pub is_wide: bool,
    pub sections: Vec<Region>,
}

impl<'b> Pe<'b> {
    pub const SECTION_SIZE: u64 = 40;

    pub fn start(file: &[u8]) -> Option<u64> {
        little(file, 0x3c, 4).filter(|_| file.starts_with(b"MZ"))
    }

    pub fn of(file: &'b [u8]) -> Option<Self> {
        let header = file.get(Self::start(file)? as usize..)?;
        Self::with_table(header, 24 + little(header, 20, 2)?)
    }

    /// `table` is where in `header` the sections are described.
    pub fn with_table(header: &'b [u8], table: u64) -> Option<Self> {
        let magic = little(header, 24, 2)
            .filter(|it| header.starts_with(b"PE\0\0") && [0x10b, 0x20b].contains(it))?;
        let section = |index: u64| {
            let row = slice(header, table + index * Self::SECTION_SIZE, Self::SECTION_SIZE)?;
            let (field, flags) = (|at| little(row, at, 4), little(row, 36, 4)?);
            Some(Region {
                name: String::from_utf8_lossy(text(&row[..8], 0).unwrap_or(&row[..8])).into_owned(),
                memory_size: field(8)?,
                address: field(12)?,
                size: field(16)?,
                offset: field(20)?,
                is_writable: flags >> 31 == 1,
                is_executable: flags & 0x2000_0000 != 0,
            })
        };
        let sections = (0..little(header, 6, 2)?).map(section).collect::<Option<_>>()?;
        Some(Self { header, is_wide: magic == 0x20b, sections })
    }

    /// The 32 bits at this offset from the signature.
    pub fn field(&self, offset: u64) -> u64 {
        little(self.header, offset, 4).unwrap_or(0)
    }

    pub fn entry(&self) -> u64 {
        self.field(40)
    }

    /// Where in the header it is described.
    pub fn place_of(&self, directory: Directory) -> u64 {
        (if self.is_wide { 136 } else { 120 }) + 8 * directory as u64
    }

    /// Its address and its size.
    pub fn directory(&self, directory: Directory) -> (u64, u64) {
        let (place, count) = (self.place_of(directory), self.field(self.place_of(Directory::Exports) - 4));
        if (directory as u64) < count { (self.field(place), self.field(place + 4)) } else { (0, 0) }
    }

    /// The file from `address` on.
    pub fn at<'f>(&self, file: &'f [u8], address: u64) -> Option<&'f [u8]> {
        let section = self.sections.iter().rfind(|section| section.contains(address))?;
        file.get(usize::try_from(section.offset + (address - section.address)).ok()?..)
    }

    pub fn sections_end(&self) -> u64 {
        self.sections.iter().filter(|it| it.size > 0).map(Region::end).fold(self.field(84), u64::max)
    }

    /// With the symbol table that GNU linkers leave after the sections.
    pub fn end(&self, file: &[u8]) -> u64 {
        let (symbols, strings) = (self.field(12), self.field(12) + 18 * self.field(16));
        let table = little(file, strings, 4).map(|size| strings + size);
        self.sections_end().max(table.filter(|end| symbols > 0 && *end <= file.len() as u64).unwrap_or(0))
    }
}

pub struct Elf {
    pub endian: Endian,
    /// It is an executable or a shared library.
    pub is_linked: bool,
    pub entry: u64,
    pub loads: Vec<Region>,
    pub has_sections: bool,
    /// Of everything that its headers place.
    pub end: u64,
}

impl Elf {
    pub fn of(file: &[u8]) -> Option<Self> {
        let (word, endian) = match file.strip_prefix(b"\x7fELF")? {
            [class @ (1 | 2), order @ (1 | 2), ..] => {
                (4 * u64::from(*class), if *order == 1 { Endian::Little } else { Endian::Big })
            }
            _ => return None,
        };
        let field = |at: u64, size: u64| number(file, at, size, endian);
        let (programs, sections, sizes) =
            (field(24 + word, word)?, field(24 + 2 * word, word)?, 30 + 3 * word);
        let (mut loads, row_size) = (Vec::new(), field(sizes, 2)?);
        for index in 0..field(sizes + 2, 2)? {
            let row = slice(file, programs.checked_add(index * row_size)?, 8 + 6 * word)?;
            let column = |index: u64| number(row, index * word, word, endian);
            let flags = number(row, if word == 8 { 4 } else { 24 }, 4, endian)?;
            if number(row, 0, 4, endian)? == 1 {
                loads.push(Region {
                    name: format!("segment{}", loads.len()),
                    offset: column(1)?,
                    address: column(2)?,
                    size: column(4)?,
                    memory_size: column(5)?,
                    is_writable: flags & 2 != 0,
                    is_executable: flags & 1 != 0,
                });
            }
        }
        let (row_size, count) = (field(sizes + 4, 2)?, field(sizes + 6, 2)?);
        let has_sections = count > 0 && slice(file, sections, row_size * count).is_some();
        let section_end = |index: u64| {
            let row = sections + index * row_size;
            let end = field(row + 8 + 2 * word, word)?.checked_add(field(row + 8 + 3 * word, word)?)?;
            // Type 8 takes no room in the file.
            (field(row + 4, 4)? != 8 && end <= file.len() as u64).then_some(end)
        };
        let mut end = loads.iter().map(Region::end).max().unwrap_or(0);
        if has_sections {
            end = (0..count).filter_map(section_end).fold(end.max(sections + row_size * count), u64::max);
        }
        Some(Self {
            endian,
            is_linked: matches!(field(16, 2)?, 2 | 3),
            entry: field(24, word)?,
            loads,
            has_sections,
            end,
        })
    }
}
