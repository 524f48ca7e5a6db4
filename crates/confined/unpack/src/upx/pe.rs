//! A PE is packed as one stream: its image from the first section on, compact forms of its tables,
//! and a trailer that holds the original headers and says where those forms are.

use super::compression;
use super::filters::Filter;
use super::tables::Rebuilder;
use crate::headers::{Directory, Pe, little, slice};

const HEADER_SIZE: u64 = 32;
const CHECKSUM: u64 = 88;
const FLAGS: u64 = 22;

struct Stream<'b> {
    method: u8,
    packed: &'b [u8],
    size: u64,
    filter: Filter,
}

/// Its header lies just before the second section or, in old versions, just inside it.
fn find<'b>(file: &'b [u8], outer: &Pe) -> Option<Stream<'b>> {
    let [empty, holder, ..] = &outer.sections[..] else { return None };
    let stream = |at: u64| {
        let header = slice(file, at, HEADER_SIZE)?;
        let (size, packed) = (little(header, 16, 4)?, little(header, 20, 4)?);
        let room = empty.memory_size + holder.memory_size;
        let fits = packed < size && size <= room && packed <= holder.size && holder.size - packed < 0x4000;
        compression::name(header[6]).filter(|_| fits && packed > 0)?;
        let filter = Filter { id: header[28], mark: header[29] };
        Some(Stream { method: header[6], packed: slice(file, at + HEADER_SIZE, packed)?, size, filter })
    };
    let usual = holder.offset.checked_sub(HEADER_SIZE).filter(|_| empty.size == 0)?;
    let has_magic = |at: &u64| slice(file, *at, 4) == Some(b"UPX!");
    stream(usual).or_else(|| (usual.saturating_sub(32)..usual + 1024).filter(has_magic).find_map(stream))
}

pub fn recognise(file: &[u8]) -> Option<(u8, u64)> {
    find(file, &Pe::of(file)?).map(|stream| (stream.method, stream.size))
}

pub fn unpack(file: &[u8], limit: u64) -> Option<Vec<u8>> {
    let outer = Pe::of(file)?;
    let stream = find(file, &outer)?;
    let source = compression::expand(stream.method, stream.packed, stream.size as usize)?;
    let trailer = source.get(little(&source, stream.size.checked_sub(4)?, 4)? as usize..)?;
    let table = outer.place_of(Directory::Exports) + 16 * 8;
    let inner = Pe::with_table(trailer, table)?;
    let (header, notes) = trailer.split_at((table + Pe::SECTION_SIZE * inner.sections.len() as u64) as usize);
    let first = inner.sections.first()?.address;
    let mut rebuilder = Rebuilder {
        file,
        outer: &outer,
        inner: &inner,
        source: &source,
        notes,
        first,
        image: source.clone(),
        header: header.to_vec(),
    };
    if stream.filter.id != 0 {
        let (code, size) = (inner.field(44), inner.field(28));
        stream.filter.undo(rebuilder.place(code, size)?, (code - first) as u32)?;
    }
    if outer.field(FLAGS) & 1 == 1 {
        rebuilder.header[FLAGS as usize] |= 1;
        rebuilder.describe(Directory::Relocations, 0, 0);
    }
    rebuilder.imports()?;
    if rebuilder.header[FLAGS as usize] & 1 == 0 {
        rebuilder.relocations()?;
    }
    rebuilder.exports()?;
    rebuilder.resources()?;
    // UPX erases what these described.
    for directory in [Directory::Debug, Directory::BoundImports, Directory::ImportAddresses] {
        rebuilder.describe(directory, 0, 0);
    }
    rebuilder.header[CHECKSUM as usize..][..4].fill(0);

    let mut output = [slice(file, 0, Pe::start(file)?)?, &rebuilder.header].concat();
    let alignment = inner.field(60).max(1);
    for section in inner.sections.iter().filter(|section| section.offset > 0) {
        let size = section.size.next_multiple_of(alignment);
        let end = crate::within(section.offset + size, limit).ok()?;
        output.resize(output.len().max(end), 0);
        let rest = rebuilder.image.get(section.address.checked_sub(first)? as usize..).unwrap_or_default();
        let bytes = &rest[..rest.len().min(size as usize)];
        output[section.offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    let overlay = outer.sections_end().next_multiple_of(outer.field(60).max(1));
    output.extend(file.get(overlay as usize..).unwrap_or_default());
    Some(output)
}
