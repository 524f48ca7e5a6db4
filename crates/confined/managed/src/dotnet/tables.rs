//! The streams and tables of ECMA-335's metadata, read as leniently as the runtime reads them.

use std::borrow::Cow;
use std::ops::Range;

use program::{Address, Endian};

use crate::reader::Reader;

pub const MODULE: u8 = 0x00;
pub const TYPE_REF: u8 = 0x01;
pub const TYPE_DEF: u8 = 0x02;
pub const INTERFACE: u8 = 0x09;
pub const MEMBER_REF: u8 = 0x0a;
pub const CONSTANT: u8 = 0x0b;
pub const ATTRIBUTE: u8 = 0x0c;
pub const LAYOUT: u8 = 0x0f;
pub const SIGNATURE: u8 = 0x11;
pub const MODULE_REF: u8 = 0x1a;
pub const TYPE_SPEC: u8 = 0x1b;
pub const IMPL_MAP: u8 = 0x1c;
pub const FIELD_RVA: u8 = 0x1d;
pub const ASSEMBLY: u8 = 0x20;
pub const ASSEMBLY_REF: u8 = 0x23;
pub const RESOURCE: u8 = 0x28;
pub const NESTED: u8 = 0x29;
pub const METHOD_SPEC: u8 = 0x2b;
pub const USER_STRING: u8 = 0x70;

#[derive(Clone, Copy)]
enum Column {
    Bytes(u8),
    /// Of the heap with this bit among the header's flags.
    Heap(u8),
    Row(u8),
    /// A row of one of these tables, which its low bits choose.
    Either(&'static [u8]),
}

const SCHEMA: [&[Column]; 0x2d] = {
    use Column::*;
    const NONE: u8 = 0x3f;
    const U16: Column = Bytes(2);
    const U32: Column = Bytes(4);
    const TEXT: Column = Heap(1);
    const GUID: Column = Heap(2);
    const BLOB: Column = Heap(4);
    const TYPE: Column = Either(&[2, 1, 0x1b]);
    const CALLEE: Column = Either(&[6, 0xa]);
    const HOME: Column = Either(&[0x26, 0x23, 0x27]);
    const ATTRIBUTED: Column = Either(&[
        6, 4, 1, 2, 8, 9, 0xa, 0, 0xe, 0x17, 0x14, 0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a,
        0x2c, 0x2b,
    ]);
    [
        &[U16, TEXT, GUID, GUID, GUID],
        &[Either(&[0, 0x1a, 0x23, 1]), TEXT, TEXT],
        &[U32, TEXT, TEXT, TYPE, Row(4), Row(6)],
        &[Row(4)],
        &[U16, TEXT, BLOB],
        &[Row(6)],
        &[U32, U16, U16, TEXT, BLOB, Row(8)],
        &[Row(8)],
        &[U16, U16, TEXT],
        &[Row(2), TYPE],
        &[Either(&[2, 1, 0x1a, 6, 0x1b]), TEXT, BLOB],
        &[U16, Either(&[4, 8, 0x17]), BLOB],
        &[ATTRIBUTED, Either(&[NONE, NONE, 6, 0xa, NONE]), BLOB],
        &[Either(&[4, 8]), BLOB],
        &[U16, Either(&[2, 6, 0x20]), BLOB],
        &[U16, U32, Row(2)],
        &[U32, Row(4)],
        &[BLOB],
        &[Row(2), Row(0x14)],
        &[Row(0x14)],
        &[U16, TEXT, TYPE],
        &[Row(2), Row(0x17)],
        &[Row(0x17)],
        &[U16, TEXT, BLOB],
        &[U16, Row(6), Either(&[0x14, 0x17])],
        &[Row(2), CALLEE, CALLEE],
        &[TEXT],
        &[BLOB],
        &[U16, Either(&[4, 6]), TEXT, Row(0x1a)],
        &[U32, Row(4)],
        &[U32, U32],
        &[U32],
        &[U32, U16, U16, U16, U16, U32, BLOB, TEXT, TEXT],
        &[U32],
        &[U32, U32, U32],
        &[U16, U16, U16, U16, U32, BLOB, TEXT, TEXT, BLOB],
        &[U32, Row(0x23)],
        &[U32, U32, U32, Row(0x23)],
        &[U32, TEXT, BLOB],
        &[U32, U32, TEXT, TEXT, HOME],
        &[U32, U32, TEXT, HOME],
        &[Row(2), Row(2)],
        &[U16, U16, Either(&[2, 6]), TEXT],
        &[CALLEE, BLOB],
        &[Row(0x2a), TYPE],
    ]
};
const HAS_EXTRA_WORD: u8 = 0x40;
const MAX_NAME_BYTES: usize = 1024;

pub fn token(table: u8, row: u32) -> u32 {
    u32::from(table) << 24 | row & 0xff_ffff
}

/// Its table and its row.
pub fn split(token: u32) -> (u8, u32) {
    ((token >> 24) as u8, token & 0xff_ffff)
}

#[derive(Clone, Default)]
struct Table {
    start: usize,
    count: u32,
    size: usize,
    /// The offset and the size of each column.
    columns: Vec<(usize, usize)>,
}

pub struct Metadata<'a> {
    /// The image, as it is in memory.
    pub image: &'a [u8],
    pub base: Address,
    pub version: String,
    pub user_strings: Range<usize>,
    strings: &'a [u8],
    blobs: Range<usize>,
    tables: Vec<Table>,
}

#[derive(Clone, Copy)]
pub struct Row<'m> {
    pub metadata: &'m Metadata<'m>,
    pub token: u32,
}

impl<'m> Row<'m> {
    fn table(self) -> &'m Table {
        &self.metadata.tables[usize::from(split(self.token).0)]
    }

    fn start(self) -> usize {
        self.table().start + (split(self.token).1 as usize - 1) * self.table().size
    }

    pub fn span(self) -> program::Span {
        program::Span::new(self.metadata.base + self.start() as u64, self.table().size as u64)
    }

    /// A column that refers to a row gives its token.
    pub fn get(self, column: usize) -> u32 {
        let (offset, size) = self.table().columns[column];
        let value = Endian::Little.number(&self.metadata.image[self.start() + offset..][..size]) as u32;
        match SCHEMA[usize::from(split(self.token).0)][column] {
            Column::Row(table) => token(table, value),
            Column::Either(tables) => {
                let bits = tables.len().next_power_of_two().ilog2();
                token(tables.get((value & !(!0 << bits)) as usize).copied().unwrap_or(0xff), value >> bits)
            }
            _ => value,
        }
    }

    pub fn text(self, column: usize) -> Cow<'m, str> {
        let rest = self.metadata.strings.get(self.get(column) as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(MAX_NAME_BYTES)];
        String::from_utf8_lossy(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())])
    }

    /// A reader whose position counts from the image's base, and which ends with the blob.
    pub fn blob(self, column: usize) -> Reader<'m> {
        let Metadata { image, blobs, .. } = self.metadata;
        let mut from = Reader::at(&image[..blobs.end], blobs.start + self.get(column) as usize);
        let end = from.packed().and_then(|size| Some(from.at + from.rest().get(..size as usize)?.len()));
        Reader::at(&image[..end.unwrap_or(0)], from.at)
    }

    /// The rows that a column starts a run of, which ends where the next row's starts.
    pub fn run(self, column: usize) -> impl Iterator<Item = Row<'m>> {
        let ((table, first), metadata) = (split(self.get(column)), self.metadata);
        // Where the table before it has rows, those point at the real ones.
        let listed = if metadata.count(table - 1) > 0 { table - 1 } else { table };
        let end = metadata.row(self.token + 1).map_or(u32::MAX, |next| split(next.get(column)).1);
        let rows = (first.max(1)..end).map_while(move |row| metadata.row(token(listed, row)));
        rows.filter_map(move |it| if listed == table { Some(it) } else { metadata.row(it.get(0)) })
    }
}

impl<'a> Metadata<'a> {
    pub fn read(image: &'a [u8], base: Address, root: usize, file_size: usize) -> Option<Self> {
        let mut from = Reader::at(image, root);
        from.take(12).filter(|it| it.starts_with(b"BSJB"))?;
        let size = from.u32()?;
        let version =
            String::from_utf8_lossy(from.take(size)?.split(|it| *it == 0).next()?).chars().take(40).collect();
        let mut streams = Vec::new();
        for _ in 0..from.skip(2)?.u16()? {
            let (start, size) = (root + from.u32()? as usize, from.u32()? as usize);
            streams.push((from.terminated()?, start.min(image.len())..(start + size).min(image.len())));
            from.at = root + (from.at - root).next_multiple_of(4);
        }
        // Of streams with one name the runtime takes the last, unless the tables are in their editable form.
        let is_editable = streams.iter().find(|it| matches!(it.0, b"#~" | b"#-"))?.0 == b"#-";
        let find = |name: &[u8]| match is_editable {
            true => streams.iter().find(|it| it.0.eq_ignore_ascii_case(name)),
            false => streams.iter().rfind(|it| it.0 == name),
        };
        let range = |name| find(name).map_or(0..0, |it| it.1.clone());
        // The room between sections is all zeros, and a small file can have a gigabyte of that.
        let start = range(if is_editable { b"#-" } else { b"#~" }).start;
        let tables = Reader::at(&image[..image.len().min(start + file_size)], start);
        let tables = Self::tables(tables, is_editable && find(b"#JTD").is_some())?;
        let (strings, blobs, user_strings) = (&image[range(b"#Strings")], range(b"#Blob"), range(b"#US"));
        Some(Self { image, base, version, user_strings, strings, blobs, tables })
    }

    fn tables(mut from: Reader, is_wide: bool) -> Option<Vec<Table>> {
        let (flags, present) = (from.skip(6)?.u8()?, from.skip(1)?.u64()?);
        from.skip(8)?;
        let counts = (0..64)
            .map(|it| if present >> it & 1 == 1 { from.u32().map(|it| it & 0xff_ffff) } else { Some(0) });
        let counts = counts.collect::<Option<Vec<_>>>()?;
        from.skip(if flags & HAS_EXTRA_WORD != 0 { 4 } else { 0 })?;
        let width = |tables: &[u8]| {
            let most = tables.iter().map(|it| counts[usize::from(*it)]).max().unwrap_or(0);
            if is_wide || most >= 0x1_0000 / tables.len().next_power_of_two() as u32 { 4 } else { 2 }
        };
        let table = |(columns, count): (&&[Column], &u32)| {
            let mut table = Table { start: from.at, ..Table::default() };
            for column in *columns {
                let size = match column {
                    Column::Bytes(size) => usize::from(*size),
                    Column::Heap(bit) => 2 << usize::from(is_wide || flags & bit != 0),
                    Column::Row(other) => width(&[*other]),
                    Column::Either(tables) => width(tables),
                };
                table.columns.push((table.size, size));
                table.size += size;
            }
            table.count = (*count).min((from.rest().len() / table.size) as u32);
            from.at += *count as usize * table.size;
            table
        };
        Some(SCHEMA.iter().zip(&counts).map(table).collect())
    }

    pub fn count(&self, table: u8) -> u32 {
        self.tables.get(usize::from(table)).map_or(0, |it| it.count)
    }

    pub fn row(&self, token: u32) -> Option<Row<'_>> {
        let (table, row) = split(token);
        (1..=self.count(table)).contains(&row).then_some(Row { metadata: self, token })
    }

    pub fn rows(&self, table: u8) -> impl Iterator<Item = Row<'_>> {
        (1..=self.count(table)).map(move |row| Row { metadata: self, token: token(table, row) })
    }
}
