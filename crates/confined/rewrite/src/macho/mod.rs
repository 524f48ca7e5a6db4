//! Gives a Mach-O file new segments before `__LINKEDIT`, which must stay last, and signs it again.

mod signature;

use program::{Arch, Endian, Error, Result};
use unpack::headers::{slice, text};

use crate::buffer::{Buffer, align, damaged, number};
use crate::{Additions, Original};

const HEADER_SIZE: u64 = 32;
const SEGMENT: u64 = 0x19;
const SEGMENT_SIZE: u64 = 72;
const SECTION_SIZE: u64 = 80;
const SIGNATURE: u64 = 0x1d;
const CHAINED_FIXUPS: u64 = 0x8000_0034;

/// The fields of each command that are offsets into `__LINKEDIT`.
fn offsets_in(kind: u64) -> &'static [u64] {
    match kind & !0x8000_0000 {
        0x2 => &[8, 16],
        0xb => &[32, 40, 48, 56, 64, 72],
        0x22 => &[8, 16, 24, 32, 40],
        0x16 | 0x1d | 0x1e | 0x26 | 0x29 | 0x2b | 0x2e | 0x33 | 0x34 | 0x36..=0x38 => &[8],
        _ => &[],
    }
}

/// One program of a file.
struct Program {
    file: Buffer,
    page: u64,
}

impl Program {
    fn new(bytes: &[u8], arch: Arch) -> Result<Self> {
        if !bytes.starts_with(b"\xcf\xfa\xed\xfe") {
            return Err(Error::invalid("only a 64-bit Mach-O file can take a new segment"));
        }
        let page = if arch == Arch::AArch64 { 0x4000 } else { 0x1000 };
        Ok(Self { file: Buffer::new(bytes.to_vec(), Endian::Little), page })
    }

    /// The kind and offset of each.
    fn commands(&self) -> Result<Vec<(u64, u64)>> {
        let mut next = HEADER_SIZE;
        let command = |_| {
            let at = next;
            next += self.file.get(at + 4, 4)?.max(8);
            Ok((self.file.get(at, 4)?, at))
        };
        (0..self.file.get(16, 4)?).map(command).collect()
    }

    fn command(&self, kind: u64) -> Result<Option<u64>> {
        Ok(self.commands()?.into_iter().find(|it| it.0 == kind).map(|it| it.1))
    }

    fn segment(&self, name: &str) -> Result<u64> {
        let is_it = |(kind, at): &(u64, u64)| {
            *kind == SEGMENT && text(&self.file.bytes, at + 8) == Some(name.as_bytes())
        };
        self.commands()?
            .into_iter()
            .find(is_it)
            .map(|it| it.1)
            .ok_or_else(|| damaged(format_args!("{name} is missing")))
    }

    fn commands_end(&self) -> Result<u64> {
        Ok(HEADER_SIZE + self.file.get(20, 4)?)
    }

    /// How many bytes are free between the commands and the first section.
    fn header_room(&self) -> Result<u64> {
        let text = self.segment("__TEXT")?;
        let offset = |index| self.file.get(text + SEGMENT_SIZE + index * SECTION_SIZE + 48, 4);
        let offsets = (0..self.file.get(text + 64, 4)?).map(offset).collect::<Result<Vec<_>>>()?;
        Ok(offsets.into_iter().filter(|it| *it > 0).min().unwrap_or(0).saturating_sub(self.commands_end()?))
    }

    fn add_command(&mut self, at: u64, command: &[u8]) -> Result<()> {
        let later = self.file.slice(at, self.commands_end()?.saturating_sub(at))?;
        self.file.write(at, &[command, later].concat())?;
        self.file.add(16, 4, 1)?;
        self.file.add(20, 4, command.len() as u64)
    }

    /// Inserts bytes before or in `__LINKEDIT`, and corrects the commands that point past them.
    fn insert(&mut self, place: u64, bytes: &[u8]) -> Result<()> {
        for (kind, at) in self.commands()? {
            offsets_in(kind)
                .iter()
                .try_for_each(|field| self.file.follow(at + field, 4, place, bytes.len() as u64))?;
        }
        self.file.insert(place, bytes)
    }

    fn add_segment(
        &mut self,
        name: &str,
        section: Option<&str>,
        address: u64,
        access: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let last = self.segment("__LINKEDIT")?;
        let (offset, size) = (self.file.get(last + 40, 8)?, align(bytes.len() as u64, self.page));
        self.insert(offset, &[bytes, &vec![0; size as usize - bytes.len()]].concat())?;
        self.file.set(last + 24, 8, address + size)?;
        self.file.add(last + 40, 8, size)?;
        let padded = |name: &str| format!("{name:\0<16}").into_bytes();
        let mut command = Buffer::new(Vec::new(), Endian::Little);
        let sections = u64::from(section.is_some());
        command.push_all(4, &[SEGMENT, SEGMENT_SIZE + sections * SECTION_SIZE]);
        command.append(1, &padded(name));
        command.push_all(8, &[address, size, offset, size]);
        command.push_all(4, &[access, access, sections, 0]);
        if let Some(section) = section {
            command.append(1, &[padded(section), padded(name)].concat());
            command.push_all(8, &[address, bytes.len() as u64]);
            command.push_all(4, &[offset, 4, 0, 0, if access & 4 != 0 { 0x8000_0400 } else { 0 }, 0, 0, 0]);
        }
        self.add_command(last, &command.bytes)?;
        self.count_segment_in_fixups()
    }

    /// Chained fixups have an entry for every segment, and dyld counts them.
    fn count_segment_in_fixups(&mut self) -> Result<()> {
        const GROWTH: u64 = 16;
        let Some(command) = self.command(CHAINED_FIXUPS)? else { return Ok(()) };
        let header = self.file.get(command + 8, 4)?;
        let starts = header + self.file.get(header + 4, 4)?;
        let count = self.file.get(starts, 4)?;
        let place = starts + 4 + 4 * count;
        (0..count).try_for_each(|index| self.file.follow(starts + 4 + 4 * index, 4, 1, GROWTH))?;
        [8, 12]
            .into_iter()
            .try_for_each(|field| self.file.follow(header + field, 4, place - header, GROWTH))?;
        self.file.add(starts, 4, 1)?;
        self.file.add(command + 12, 4, GROWTH)?;
        self.insert(place, &[0; GROWTH as usize])?;
        self.resize_last(self.file.end())
    }

    /// Makes `__LINKEDIT` reach to this offset.
    fn resize_last(&mut self, end: u64) -> Result<()> {
        let last = self.segment("__LINKEDIT")?;
        let size = end.saturating_sub(self.file.get(last + 40, 8)?);
        self.file.set(last + 32, 8, align(size, self.page))?;
        self.file.set(last + 48, 8, size)
    }
}

/// A program in a universal file.
struct Member {
    /// Where its offset is stated, followed by its size and alignment.
    field: u64,
    width: u64,
    offset: u64,
    size: u64,
}

/// Empty if the file holds just one program.
fn members(file: &[u8]) -> Result<Vec<Member>> {
    let get = |at, width| number(file, at, width, Endian::Big);
    let (width, row) = match get(0, 4)? {
        0xcafe_babe => (4, 20),
        0xcafe_babf => (8, 32),
        _ => return Ok(Vec::new()),
    };
    let member = |index| {
        let field = 16 + index * row;
        Ok(Member { field, width, offset: get(field, width)?, size: get(field + width, width)? })
    };
    (0..get(4, 4)?).map(member).collect()
}

/// The offset and size of the program that was opened.
fn own_part(original: &Original) -> Result<(u64, u64)> {
    let inside = original.image.segments.iter().find(|it| it.file_size > 0).map_or(0, |it| it.offset.0);
    let member = members(original.file)?.into_iter().find(|it| inside.wrapping_sub(it.offset) < it.size);
    Ok(member.map_or((0, original.file.len() as u64), |it| (it.offset, it.size)))
}

fn no_room(needed: u64, room: u64) -> Error {
    Error::invalid(format!("the header has {room} free bytes, and new segments need {needed}"))
}

pub fn annex_start(original: &Original) -> Result<u64> {
    let (offset, size) = own_part(original)?;
    let bytes = slice(original.file, offset, size).ok_or_else(|| damaged("the program is cut off"))?;
    let program = Program::new(bytes, original.image.arch)?;
    if program.header_room()? < SEGMENT_SIZE {
        return Err(no_room(SEGMENT_SIZE, program.header_room()?));
    }
    program.file.get(program.segment("__LINKEDIT")? + 24, 8)
}

pub fn extend(file: &mut Buffer, original: &Original, additions: &mut Additions) -> Result<()> {
    if let Some((name, ..)) = additions.imports.first() {
        return Err(Error::invalid(format!(
            "`{name}` is not imported, and a Mach-O file's imports cannot be added to"
        )));
    }
    if !additions.pointers.is_empty() && !original.image.fixed_address {
        return Err(Error::invalid("a patch to a Mach-O file cannot hold addresses in its data")
            .hint("assign them when the code runs"));
    }
    let (offset, size) = own_part(original)?;
    let mut program = match Program::new(file.slice(offset, size)?, original.image.arch) {
        Err(_) if additions.is_empty() => return Ok(()),
        program => program?,
    };
    let segments = [
        ("__PATCH_DATA", "__data", additions.start, 3, &additions.data),
        ("__PATCH", "__text", additions.code_start(), 5, &additions.code),
    ];
    let segments = Vec::from_iter(segments.into_iter().filter(|it| !it.4.is_empty()));
    let (count, room) = (segments.len() as u64, program.header_room()?);
    if room < count * SEGMENT_SIZE {
        return Err(no_room(count * SEGMENT_SIZE, room));
    }
    let has_sections = room >= count * (SEGMENT_SIZE + SECTION_SIZE) + 16;
    for (name, section, address, access, bytes) in segments {
        program.add_segment(name, Some(section).filter(|_| has_sections), address, access, bytes)?;
    }
    additions.warnings.extend(signature::sign(&mut program)?);

    let members = members(&file.bytes)?;
    if members.is_empty() {
        *file = program.file;
        return Ok(());
    }
    let first = members.iter().map(|it| it.offset).min().unwrap_or(0);
    let mut whole = Buffer::new(file.slice(0, first)?.to_vec(), Endian::Big);
    for Member { field, width, offset: at, size } in members {
        let bytes = if at == offset { &program.file.bytes } else { file.slice(at, size)? };
        let place = whole.append(1 << whole.get(field + 2 * width, 4)?.min(16), bytes);
        whole.set(field, width, place)?;
        whole.set(field + width, width, bytes.len() as u64)?;
    }
    *file = whole;
    Ok(())
}
