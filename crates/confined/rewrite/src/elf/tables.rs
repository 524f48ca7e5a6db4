//! An ELF file's program and section headers, in either size and byte order.

use program::Result;
use unpack::headers::Elf;

use crate::buffer::{Buffer, damaged, number};

#[derive(Clone, Copy)]
pub struct Segment {
    pub kind: u64,
    pub flags: u64,
    pub offset: u64,
    pub address: u64,
    pub physical: u64,
    pub size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Section {
    name: u64,
    kind: u64,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    link: u64,
    info: u64,
    alignment: u64,
    entry_size: u64,
}

impl Section {
    pub fn of_bytes(flags: u64, address: u64, offset: u64, size: u64) -> Self {
        Self { kind: 1, flags, address, offset, size, alignment: 16, ..Self::default() }
    }
}

pub struct Tables {
    pub word: u64,
    pub segments_offset: u64,
    pub segments: Vec<Segment>,
    pub sections_offset: u64,
    /// Empty if the table is missing or damaged.
    pub sections: Vec<Section>,
}

impl Tables {
    pub fn read(file: &[u8]) -> Result<Self> {
        let elf = Elf::of(file).ok_or_else(|| damaged("the program headers cannot be read"))?;
        let get = |at: u64, width| number(file, at, width, elf.endian);
        let word = 4 * get(4, 1)?;
        let (segments_offset, sections_offset) = (get(24 + word, word)?, get(24 + 2 * word, word)?);
        let mut tables =
            Self { word, segments_offset, segments: Vec::new(), sections_offset, sections: Vec::new() };
        let counts = 32 + 3 * word;
        for index in 0..get(counts, 2)? {
            let row = segments_offset + index * tables.segment_size();
            let column = |index: u64| get(row + index * word, word);
            tables.segments.push(Segment {
                kind: get(row, 4)?,
                flags: get(row + if word == 8 { 4 } else { 24 }, 4)?,
                offset: column(1)?,
                address: column(2)?,
                physical: column(3)?,
                size: column(4)?,
                memory_size: column(5)?,
                alignment: column(if word == 8 { 6 } else { 7 })?,
            });
        }
        let is_sound = elf.has_sections && get(counts + 2, 2)? == tables.section_size();
        for index in 0..if is_sound { get(counts + 4, 2)? } else { 0 } {
            let row = sections_offset + index * tables.section_size();
            tables.sections.push(Section {
                name: get(row, 4)?,
                kind: get(row + 4, 4)?,
                flags: get(row + 8, word)?,
                address: get(row + 8 + word, word)?,
                offset: get(row + 8 + 2 * word, word)?,
                size: get(row + 8 + 3 * word, word)?,
                link: get(row + 8 + 4 * word, 4)?,
                info: get(row + 12 + 4 * word, 4)?,
                alignment: get(row + 16 + 4 * word, word)?,
                entry_size: get(row + 16 + 5 * word, word)?,
            });
        }
        Ok(tables)
    }

    pub fn segment_size(&self) -> u64 {
        8 + 6 * self.word
    }

    pub fn section_size(&self) -> u64 {
        16 + 6 * self.word
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|it| it.kind == super::PT_LOAD)
    }

    pub fn offset(&self, address: u64) -> Result<u64> {
        let segment = self.loads().find(|it| address.wrapping_sub(it.address) < it.size);
        let segment = segment.ok_or_else(|| damaged(format_args!("{address:#x} is not in the file")))?;
        Ok(segment.offset.wrapping_add(address - segment.address))
    }

    pub fn write_segments(&self, file: &mut Buffer, offset: u64) -> Result<()> {
        let (word, mut rows) = (self.word, Buffer::new(Vec::new(), file.endian));
        for it in &self.segments {
            rows.push_all(4, &[it.kind, it.flags][..word as usize / 4]);
            rows.push_all(word, &[it.offset, it.address, it.physical, it.size, it.memory_size]);
            rows.push_all(word, &[it.flags, it.alignment][word as usize / 8..]);
        }
        file.write(offset, &rows.bytes)?;
        file.set(24 + word, word, offset)?;
        file.set(32 + 3 * word, 2, self.segments.len() as u64)
    }

    /// Appends the section table and its names to the file, if it had them.
    pub fn write_sections(
        mut self,
        file: &mut Buffer,
        added: impl Iterator<Item = (&'static str, Section)>,
    ) -> Result<()> {
        let word = self.word;
        let index = file.get(38 + 3 * word, 2)? as usize;
        let Some(Ok(names)) = self.sections.get(index).map(|it| file.slice(it.offset, it.size)) else {
            return Ok(());
        };
        let mut names = names.to_vec();
        for (name, section) in added {
            self.sections.push(Section { name: names.len() as u64, ..section });
            names.extend(name.bytes().chain([0]));
        }
        (self.sections[index].offset, self.sections[index].size) =
            (file.append(1, &names), names.len() as u64);
        let offset = file.append(word, &[]);
        for it in &self.sections {
            file.push_all(4, &[it.name, it.kind]);
            file.push_all(word, &[it.flags, it.address, it.offset, it.size]);
            file.push_all(4, &[it.link, it.info]);
            file.push_all(word, &[it.alignment, it.entry_size]);
        }
        file.set(24 + 2 * word, word, offset)?;
        file.set(36 + 3 * word, 2, self.sections.len() as u64)
    }
}
