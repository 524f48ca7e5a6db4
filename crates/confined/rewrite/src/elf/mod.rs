//! Gives an ELF file new segments. The program headers move to one of their own, since they cannot grow where
//! they are.

mod dynamic;
mod tables;

use program::{Error, Image, Result, Warning};
use unpack::headers::Elf;

use self::tables::{Section, Segment, Tables};
use crate::buffer::{Buffer, align, damaged};
use crate::{Additions, Slack};

const PT_LOAD: u64 = 1;
const PT_PHDR: u64 = 6;
/// The most that a file is padded so that its program headers are found by older loaders.
const MAX_PADDING: u64 = 64 << 20;

fn page(tables: &Tables) -> u64 {
    tables.loads().map(|it| it.alignment).max().unwrap_or(0).clamp(0x1000, 0x1_0000).next_power_of_two()
}

/// What to add to an offset in the first segment to get its address.
fn first_distance(tables: &Tables) -> Result<u64> {
    let first = tables.loads().next().ok_or_else(|| damaged("no segment is loaded"))?;
    Ok(first.address.wrapping_sub(first.offset))
}

pub fn annex_start(file: &[u8]) -> Result<u64> {
    let tables = Tables::read(file)?;
    if !Elf::of(file).is_some_and(|it| it.is_linked) {
        return Err(Error::invalid("only an executable or a library can take a new segment"));
    }
    let memory_end = tables.loads().map(|it| it.address.saturating_add(it.memory_size)).max().unwrap_or(0);
    let file_end = first_distance(&tables)?.saturating_add(file.len() as u64);
    Ok(align(memory_end.max(file_end), page(&tables)).saturating_add(page(&tables)))
}

pub fn slack(file: &[u8]) -> Option<Slack> {
    let tables = Tables::read(file).ok()?;
    let is_code = |it: &Segment| it.kind == PT_LOAD && it.flags & 1 != 0 && it.size == it.memory_size;
    let index = tables.segments.iter().rposition(is_code)?;
    let code = &tables.segments[index];
    let (offset, address) = (code.offset.checked_add(code.size)?, code.address.checked_add(code.size)?);
    let in_file =
        tables.segments.iter().map(|it| it.offset).chain(tables.sections.iter().map(|it| it.offset));
    let next = in_file.chain([tables.sections_offset, file.len() as u64]).filter(|it| *it >= offset).min()?;
    let next_page = tables.loads().filter(|it| it.address > code.address).map(|it| it.address & !0xfff).min();
    let end = align(address, 0x1000).min(next_page.unwrap_or(u64::MAX));
    let (word, row) = (tables.word, tables.segments_offset + index as u64 * tables.segment_size());
    let mut sizes = vec![(row + 4 * word, word), (row + 5 * word, word)];
    let last = tables
        .sections
        .iter()
        .position(|it| it.flags & 4 != 0 && it.address.wrapping_add(it.size) == address);
    sizes.extend(
        last.map(|it| (tables.sections_offset + it as u64 * tables.section_size() + 8 + 3 * word, word)),
    );
    Some(Slack { address, offset, size: (next - offset).min(end.saturating_sub(address)), sizes })
}

pub fn extend(file: &mut Buffer, image: &Image, additions: &mut Additions) -> Result<()> {
    if image.fixed_address {
        additions.pointers.clear();
    }
    if additions.is_empty() && additions.pointers.is_empty() {
        return Ok(());
    }
    let mut tables = Tables::read(&file.bytes)?;
    let mut code = Buffer::new(std::mem::take(&mut additions.code), file.endian);
    let code_size = code.end();
    let moved = dynamic::extend(file, &tables, image.arch, additions, &mut code)?;
    if image.overlay.is_some() {
        let message = "new segments follow the data at the end of the file; a program that seeks that data from \
                       the end will not find it";
        additions.warnings.push(Warning::new(message));
    }

    // Linux before 5.18 and QEMU take the headers' address to be as far from the first segment as their offset.
    let page = page(&tables);
    let headers = additions.start - page;
    let wanted = headers.wrapping_sub(first_distance(&tables)?);
    if wanted % page == 0 && wanted.wrapping_sub(file.end()) <= MAX_PADDING {
        file.bytes.resize(wanted as usize, 0);
    } else {
        additions.warnings.push(Warning::new("the patched file needs Linux 5.18 or later"));
    }
    let room = vec![0; (tables.segments.len() + 3) * tables.segment_size() as usize];
    if room.len() as u64 > page {
        return Err(damaged("there are too many segments"));
    }
    let mut load = |address: u64, flags: u64, bytes: &[u8]| {
        let (offset, size) = (file.append(page, bytes), bytes.len() as u64);
        Segment {
            kind: PT_LOAD,
            flags,
            offset,
            address,
            physical: address,
            size,
            memory_size: size,
            alignment: page,
        }
    };
    let header_segment = load(headers, 4, &room);
    let data = (!additions.data.is_empty()).then(|| load(additions.start, 6, &additions.data));
    let code = (code.end() > 0).then(|| load(additions.code_start(), 5, &code.bytes));
    let after = tables.segments.iter().rposition(|it| it.kind == PT_LOAD).map_or(0, |it| it + 1);
    tables.segments.splice(after..after, [Some(header_segment), data, code].into_iter().flatten());
    let size = tables.segments.len() as u64 * tables.segment_size();
    for segment in tables.segments.iter_mut().filter(|it| it.kind == PT_PHDR) {
        *segment =
            Segment { kind: PT_PHDR, size, memory_size: size, alignment: tables.word, ..header_segment };
    }
    tables.write_segments(file, header_segment.offset)?;

    for (old, new, size) in moved {
        let is_it = |it: &&mut Section| it.address == old && it.flags & 2 != 0 && it.size > 0;
        if let Some((section, code)) = tables.sections.iter_mut().find(is_it).zip(code) {
            (section.address, section.offset, section.size) = (new, code.offset + (new - code.address), size);
        }
    }
    let section = |it: Segment, flags, size| Section::of_bytes(flags, it.address, it.offset, size);
    let added = [
        data.map(|it| (".patch.data", section(it, 3, it.size))),
        code.filter(|_| code_size > 0).map(|it| (".patch", section(it, 6, code_size))),
    ];
    tables.write_sections(file, added.into_iter().flatten())
}
