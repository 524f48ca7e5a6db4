//! Data for a program that shows it: an object row by row with its neighbours, and the file in hex.

use std::collections::BTreeSet;
use std::fmt;

use engine::View;
use program::inspection::Defined;
use program::{Address, FileOffset, Kind, ReferenceKind, Result, Span, Type};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{Object, Reader, spelled};
use super::{Binary, Target, bare};
use crate::page::{self, Item, Page, Paging};
use crate::{Context, Effect, Tool};

/// An object is listed up to here.
const MAX_BYTES: u64 = 1 << 20;
const ROW: usize = 16;
const NEIGHBOURS: usize = 6;
/// How far back the start of an object is looked for. Code also refers to places inside one.
const STARTS_TRIED: usize = 64;
/// A type can contain itself only through damaged debug information.
const MAX_DEPTH: usize = 16;

pub fn tools() -> Vec<Tool> {
    let objects = "Show the object of data around the target, with a row for each member or element, and the objects beside it.";
    let bytes = "List the file in rows of 16 bytes, with the addresses and names in each. What is loaded has its relocations and patches.";
    vec![
        Tool::new("data_listing", Effect::Read, data, objects),
        Tool::new("hex_listing", Effect::Read, hex_rows, bytes),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Around {
    #[serde(flatten)]
    at: Target,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Named {
    address: Address,
    /// Or the string there, in its quotes.
    name: String,
}

impl Named {
    fn at(view: &View, address: Address) -> Self {
        Self { address, name: engine::describe::address(view, address) }
    }
}

#[derive(Serialize, JsonSchema)]
struct Data {
    /// Where the object starts.
    address: Address,
    name: String,
    #[serde(rename = "type")]
    type_name: Option<String>,
    size: u64,
    /// How many of its bytes the rows cover, on all pages.
    listed: usize,
    before: Vec<Named>,
    after: Vec<Named>,
    #[serde(flatten)]
    rows: Page<Row>,
}

#[derive(Serialize, JsonSchema)]
struct Row {
    address: Address,
    size: usize,
    /// As in an initialiser: `[2].name`. It is empty where the object has no parts.
    path: String,
    /// As TYPE.MEMBER, if the path ends in one.
    member: Option<String>,
    #[serde(rename = "type")]
    type_name: Option<String>,
    /// Without a type, it is in hex, or the name of what it points to.
    value: String,
    points_to: Option<Address>,
    /// Something refers to it, or it has a name of its own.
    label: Option<String>,
    comment: Option<String>,
}

/// The places in a span at which something starts: what is referred to, named or typed, and the strings.
fn starts(view: &View, span: Span) -> Result<BTreeSet<Address>> {
    let facts = view.facts();
    let given = [Kind::Name, Kind::DataType].into_iter().flat_map(|kind| view.knowledge().all(kind));
    let references = view.program().references()?;
    let all = references
        .iter()
        .map(|it| it.to)
        .chain(facts.names.iter().map(|it| it.address))
        .chain(facts.strings.iter().map(|it| it.address))
        .chain(facts.functions.iter().map(|it| it.entry))
        .chain(given.map(|it| view.image().address(it.0.rva)));
    Ok(all.filter(|it| span.contains(*it)).collect())
}

/// The outermost object with a type or a size that holds the address, else the string, else what starts there.
fn object_around(view: &View, address: Address, starts: &BTreeSet<Address>) -> Result<(Address, Object)> {
    let earlier = Vec::from_iter(starts.range(..=address).rev().take(STARTS_TRIED).copied());
    let declared = view.declarations(earlier.iter().map(|it| (*it, String::new())).collect())?;
    let size = |start: Address, declared: u32| {
        let stated = view.facts().name_at(start).map_or(0, |it| it.size);
        if declared > 0 { declared.into() } else { stated }
    };
    let holder = earlier.iter().zip(declared).rfind(|(start, it)| address - **start < size(**start, it.size));
    let string = view.facts().string_around(address).map(|it| it.address);
    let nearest = earlier.first().copied().filter(|it| view.program().function_around(*it).is_none());
    let start = holder.map(|it| *it.0).or(string).or(nearest).unwrap_or(address);
    let mut object = Object::at(view, start)?;
    if address - start < object.size {
        return Ok((start, object));
    }
    object = Object::at(view, address)?;
    Ok((address, object))
}

struct Rows<'r> {
    view: &'r View,
    reader: Reader<'r>,
    start: Address,
    bytes: &'r [u8],
    starts: &'r BTreeSet<Address>,
    /// The places that are known to hold an address.
    pointers: BTreeSet<Address>,
    all: Vec<Row>,
}

impl Rows<'_> {
    fn push(&mut self, offset: usize, size: usize, value: String) -> &mut Row {
        let address = self.start + offset as u64;
        let is_labelled = offset > 0 && self.starts.contains(&address);
        self.all.push_mut(Row {
            address,
            size,
            path: String::new(),
            member: None,
            type_name: None,
            value,
            points_to: None,
            label: is_labelled.then(|| self.view.name(address).into()),
            comment: self.view.comment(address).map(Into::into),
        })
    }

    fn target(&self, offset: usize) -> Option<Address> {
        let arch = self.view.image().arch;
        let bytes = self.bytes.get(offset..offset + usize::from(arch.pointer_size()))?;
        Some(Address(arch.endian().number(bytes))).filter(|it| it.0 != 0 && self.view.image().is_mapped(*it))
    }

    /// A row for each pointer, and for the bytes between them.
    fn untyped(&mut self, mut offset: usize, end: usize, path: &str) {
        let word = usize::from(self.view.image().arch.pointer_size());
        while offset < end {
            let address = self.start + offset as u64;
            let target =
                self.target(offset).filter(|_| self.pointers.contains(&address) && offset + word <= end);
            let next =
                [&self.pointers, self.starts].into_iter().filter_map(|it| it.range(address + 1..).next());
            let room = next.min().map_or(ROW, |it| ROW.min((*it - address) as usize));
            let size = if target.is_some() { word } else { room.min(end - offset) };
            let digits = || {
                Vec::from_iter(self.bytes[offset..offset + size].iter().map(|it| format!("{it:02x}")))
                    .join(" ")
            };
            let value = target.map_or_else(digits, |it| engine::describe::address(self.view, it));
            let row = self.push(offset, size, value);
            (row.points_to, row.path) = (target, path.into());
            offset += size;
        }
    }

    fn typed(&mut self, ty: &Type, offset: usize, path: &str, depth: usize) {
        let size = self.reader.size(ty).min(self.bytes.len().saturating_sub(offset));
        let end = offset + size;
        let is_number = |it: &Type| {
            !matches!(it.plain(), Type::Array(..) | Type::Record(_) | Type::Pointer(_) | Type::Enum(..))
        };
        let is_text = || {
            let rest = self.bytes[offset..end].iter().skip_while(|it| **it != 0);
            rest.copied().all(|it| it == 0)
        };
        match ty.plain() {
            _ if size == 0 || depth > MAX_DEPTH => {}
            Type::Array(of, _) if *of.plain() == Type::Char(1) && is_text() => {
                self.leaf(ty, offset, size, path)
            }
            Type::Array(of, _) if *of.plain() == Type::Char(1) => self.untyped(offset, end, path),
            Type::Array(of, _) => {
                let each = self.reader.size(of).max(1);
                let count = if is_number(of) { (ROW / each).max(1) } else { 1 };
                for at in (offset..end).step_by(each * count) {
                    let path = format!("{path}[{}]", (at - offset) / each);
                    if is_number(of) {
                        let own = (each * count).min(end - at);
                        self.leaf(&of.as_ref().clone().array((own / each) as u32), at, own, &path);
                    } else {
                        self.typed(of, at, &path, depth + 1);
                    }
                }
            }
            Type::Record(name) if let Some(record) = self.reader.defined(name).cloned() => {
                self.members(&record, offset, end, path, depth);
            }
            _ => self.leaf(ty, offset, size, path),
        }
    }

    /// Bit fields and gaps show as their bytes.
    fn members(&mut self, record: &Defined, offset: usize, end: usize, path: &str, depth: usize) {
        for member in record.members.iter().filter(|it| it.offset < (end - offset) as u64) {
            let (at, first, path) =
                (offset + member.offset as usize, self.all.len(), format!("{path}.{}", member.name));
            if member.bits.is_some() || program::inferred::is_gap(&member.name, &member.ty) {
                self.untyped(at, end.min(at + member.size as usize), &path);
            } else {
                self.typed(&member.ty, at, &path, depth + 1);
            }
            for row in self.all[first..].iter_mut().filter(|it| it.path == path) {
                row.member = Some(format!("{}.{}", record.name, member.name));
            }
        }
    }

    fn leaf(&mut self, ty: &Type, offset: usize, size: usize, path: &str) {
        let Some(value) = self.reader.value(ty, &self.bytes[offset..offset + size], 0) else {
            return self.untyped(offset, offset + size, path);
        };
        let is_pointer =
            matches!(ty.plain(), Type::Pointer(_)) || self.pointers.contains(&(self.start + offset as u64));
        let target = self
            .target(offset)
            .filter(|_| is_pointer && size == usize::from(self.view.image().arch.pointer_size()));
        let value = target.map_or_else(|| spelled(&value), |it| engine::describe::address(self.view, it));
        let row = self.push(offset, size, value);
        (row.points_to, row.path, row.type_name) = (target, path.into(), Some(render::type_name(ty)));
    }
}

fn data(context: &Context, Around { at, paging }: Around) -> Result<Data> {
    let (view, address) = at.resolve(context)?;
    let segment = view.image().segment(address).map_or(Span::new(address, 1), |it| it.span);
    let starts = starts(&view, segment)?;
    let (start, object) = object_around(&view, address, &starts)?;
    let bytes = view.program().read(start, object.size.min(MAX_BYTES) as u32)?;
    let (span, references) = (Span::new(start, object.size), view.program().references()?);
    let pointers = references.iter().filter(|it| it.kind == ReferenceKind::Pointer && span.contains(it.from));
    let mut rows = Rows {
        view: &view,
        reader: object.reader(&view)?,
        start,
        bytes: &bytes,
        starts: &starts,
        pointers: pointers.map(|it| it.from).collect(),
        all: Vec::new(),
    };
    match &object.ty {
        Some(ty) => rows.typed(ty, 0, "", 0),
        None => rows.untyped(0, bytes.len(), ""),
    }
    let named = |it: &Address| Named::at(&view, *it);
    let mut before = Vec::from_iter(starts.range(..start).rev().take(NEIGHBOURS).map(named));
    before.reverse();
    Ok(Data {
        address: start,
        name: view.name(start).into(),
        type_name: object.ty.as_ref().map(render::type_name),
        size: object.size,
        listed: bytes.len(),
        before,
        after: starts.range(span.end..).take(NEIGHBOURS).map(named).collect(),
        rows: paging.page(context.reader, "address, part, value", rows.all.into_iter())?,
    })
}

impl Item for Row {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.path.as_str(), &self.value].into_iter()
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.address, bare(&self.path), bare(&self.value))
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ty = self.type_name.as_deref().unwrap_or("no type");
        write!(f, "{} {}: {}, {} bytes\n{}", self.address, bare(&self.name), bare(ty), self.size, self.rows)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Window {
    #[serde(flatten)]
    of: Binary,
    /// The most rows to return, up to 10000.
    limit: Option<usize>,
    /// The next_cursor of the previous page, or @N for the row at 16 times N.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct HexRow {
    file_offset: FileOffset,
    hex: String,
    /// For each byte. One that is not loaded has none.
    addresses: Vec<Option<Address>>,
    /// The functions, names and strings that start in it.
    names: Vec<Named>,
}

fn hex_rows(context: &Context, Window { of, limit, cursor }: Window) -> Result<Page<HexRow>> {
    let view = context.view(&of.binary)?;
    let (image, facts, program) = (view.image(), view.facts(), view.program());
    let total = program.file_size().div_ceil(ROW as u64) as usize;
    let first = page::position(cursor.as_deref())?.min(total);
    let count = limit.unwrap_or(context.reader.items()).min(page::MAX_LIMIT).min(total - first);
    let start = (first * ROW) as u64;
    let mut bytes = program.read_file(FileOffset(start), (count * ROW) as u32)?;
    let addresses = Vec::from_iter((start..).take(bytes.len()).map(|it| image.address_of(FileOffset(it))));
    let mut done = 0;
    for run in addresses.chunk_by(|a, b| a.map(|it| it + 1) == *b) {
        let loaded = run[0].map(|it| program.read(it, run.len() as u32)).transpose()?.unwrap_or_default();
        bytes[done..].iter_mut().zip(loaded).for_each(|(byte, own)| *byte = own);
        done += run.len();
    }
    let is_start = |it: &&Address| {
        view.own_name(**it).is_some()
            || facts.function(**it).is_some()
            || facts.string_around(**it).is_some_and(|string| string.address == **it)
    };
    let row = |index: usize| {
        let range = (index - first) * ROW..bytes.len().min((index - first + 1) * ROW);
        let own = addresses.get(range.clone()).unwrap_or_default();
        HexRow {
            file_offset: FileOffset((index * ROW) as u64),
            hex: hex::encode(bytes.get(range).unwrap_or_default()),
            names: own.iter().flatten().filter(is_start).map(|it| Named::at(&view, *it)).collect(),
            addresses: own.to_vec(),
        }
    };
    let paging = Paging { filter: None, limit: limit.map(|it| it.min(page::MAX_LIMIT)), cursor };
    paging.page_by_index(context.reader, "offset, bytes, names", total, row)
}

impl Item for HexRow {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.hex.as_str()].into_iter()
    }
}

impl fmt::Display for HexRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "file:{} {}", self.file_offset, self.hex)?;
        self.names.iter().try_for_each(|it| write!(f, " {} {}", it.address, bare(&it.name)))
    }
}
