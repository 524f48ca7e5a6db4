//! Reads a DEX file's tables and classes.

pub mod dalvik;

use std::rc::Rc;

use program::{Address, Span};

use crate::descriptors;
use crate::module::{
    Body, Class, Field, FieldId, Initial, Method, MethodId, Module, SignatureId, TextId, TypeId,
};
use crate::ops::Constant;
use crate::reader::Reader;

pub const MAGIC: &[u8] = b"dex\n";
const STATIC: u32 = 0x8;
const NATIVE: u32 = 0x100;
const CALL_SITES: u16 = 7;
const METHOD_HANDLES: u16 = 8;

/// What the indices in one file's instructions mean.
#[derive(Default)]
pub struct Dex {
    pub base: Address,
    texts: Vec<TextId>,
    types: Vec<TypeId>,
    signatures: Vec<SignatureId>,
    fields: Vec<FieldId>,
    methods: Vec<MethodId>,
    handles: Vec<Constant>,
    sites: Vec<(String, SignatureId, Vec<Constant>)>,
}

enum Encoded {
    Constant(Constant),
    Signature(SignatureId),
    Other,
}

fn item<T: Copy>(list: &[T], index: impl Into<u32>) -> Option<T> {
    list.get(index.into() as usize).copied()
}

/// A reader at each row of the table whose size and offset are at `header`.
fn rows(bytes: &[u8], header: usize, size: usize) -> Option<impl Iterator<Item = Reader<'_>>> {
    let mut header = Reader::at(bytes, header);
    let (count, start) = (header.u32()? as usize, header.u32()? as usize);
    Reader::at(bytes, start).take(count * size)?;
    Some((0..count).map(move |index| Reader::at(bytes, start + index * size)))
}

/// Adds it to the module as its unit of this number, or names the table that is damaged.
pub fn read(module: &mut Module, bytes: &[u8], base: Address, unit: u32) -> Result<Dex, &'static str> {
    let mut dex = Dex { base, ..Dex::default() };
    // Rows may point at the same bytes, which would multiply a small file.
    let mut room = 4 * bytes.len();
    let count = |at, size| rows(bytes, at, size).map_or(0, |it| it.size_hint().0);
    module.texts.reserve(count(56, 4));
    module.fields.reserve(count(80, 8));
    module.methods.reserve(count(88, 8));
    dex.strings(module, bytes, &mut room).ok_or("strings")?;
    dex.types(module, bytes, &mut room).ok_or("types")?;
    dex.members(module, bytes, &mut room).ok_or("fields or methods")?;
    if dex.call_sites(module, bytes).is_none() {
        module.warn(base, "the DEX file's map or its call sites are damaged");
    }
    for row in rows(bytes, 96, 32).ok_or("classes")? {
        if dex.class(module, bytes, row, unit, &mut room).is_none() {
            module.warn(base + row.at as u64, "this class is damaged, and has been read in part");
        }
    }
    Ok(dex)
}

impl Dex {
    fn strings(&mut self, module: &mut Module, bytes: &[u8], room: &mut usize) -> Option<()> {
        for mut row in rows(bytes, 56, 4)? {
            let mut data = Reader::at(bytes, row.u32()?);
            data.leb()?;
            let (address, text) = (self.base + data.at as u64, data.terminated()?);
            *room = room.checked_sub(text.len())?;
            self.texts.push(module.add_text(descriptors::text(address, text)));
        }
        Some(())
    }

    fn name(&self, module: &Module, index: u32, room: &mut usize) -> Option<Rc<str>> {
        let text = module[item(&self.texts, index)?].text.as_str();
        *room = room.checked_sub(text.len() / 8)?;
        Some(text.into())
    }

    fn type_list(&self, bytes: &[u8], offset: u32, room: &mut usize) -> Option<Vec<TypeId>> {
        let mut list = Reader::at(bytes, offset);
        let count = if offset == 0 { 0 } else { list.u32()? };
        *room = room.checked_sub(count as usize)?;
        (0..count).map(|_| item(&self.types, list.u16()?)).collect()
    }

    fn types(&mut self, module: &mut Module, bytes: &[u8], room: &mut usize) -> Option<()> {
        for mut row in rows(bytes, 64, 4)? {
            let descriptor = self.name(module, row.u32()?, room)?;
            self.types.push(module.described(&descriptor));
        }
        for mut row in rows(bytes, 72, 12)? {
            let result = item(&self.types, row.skip(4)?.u32()?)?;
            self.signatures.push(module.signature(self.type_list(bytes, row.u32()?, room)?, result));
        }
        Some(())
    }

    fn members(&mut self, module: &mut Module, bytes: &[u8], room: &mut usize) -> Option<()> {
        for mut row in rows(bytes, 80, 8)? {
            let address = self.base + row.at as u64;
            let (owner, ty) = (item(&self.types, row.u16()?)?, item(&self.types, row.u16()?)?);
            let name = self.name(module, row.u32()?, room)?;
            self.fields.push(module.add_field(Field { owner, ty, name, address, ..Field::default() }));
        }
        for mut row in rows(bytes, 88, 8)? {
            let span = Span::new(self.base + row.at as u64, 8);
            let (owner, signature) = (item(&self.types, row.u16()?)?, item(&self.signatures, row.u16()?)?);
            let name = self.name(module, row.u32()?, room)?;
            self.methods.push(module.add_method(Method {
                owner,
                signature,
                name,
                row: span,
                ..Method::default()
            }));
        }
        Some(())
    }

    /// Arrays and annotations are not read, since neither a field nor a call site starts as one.
    fn value(&self, from: &mut Reader) -> Option<Encoded> {
        let head = from.u8()?;
        let (kind, count) = (head & 0x1f, usize::from(head >> 5) + 1);
        let constant = match kind {
            0x1e => Some(Constant::Null),
            0x1f => Some(Constant::Int((head >> 5).into())),
            0x1c | 0x1d => None,
            _ => {
                let (number, unused) = (program::Endian::Little.number(from.take(count)?), 64 - 8 * count);
                let (signed, index) = ((number << unused) as i64 >> unused, number as u32);
                match kind {
                    0 | 2 | 4 => Some(Constant::Int(signed as i32)),
                    3 => Some(Constant::Int(number as i32)),
                    6 => Some(Constant::Long(signed)),
                    0x15 => return item(&self.signatures, index).map(Encoded::Signature),
                    0x16 => item(&self.handles, index),
                    0x17 => item(&self.texts, index).map(Constant::Text),
                    0x18 => item(&self.types, index).map(Constant::Type),
                    _ => return Some(Encoded::Other),
                }
            }
        };
        constant.map(Encoded::Constant)
    }

    fn values(&self, bytes: &[u8], offset: u32, most: usize) -> Vec<Encoded> {
        let mut from = Reader::at(bytes, offset);
        let count = if offset == 0 { 0 } else { from.leb().unwrap_or(0) as usize };
        (0..count.min(most)).map_while(|_| self.value(&mut from)).collect()
    }

    fn call_sites(&mut self, module: &Module, bytes: &[u8]) -> Option<()> {
        let mut map = Reader::at(bytes, Reader::at(bytes, 52).u32()?);
        let (count, start) = (map.u32()? as usize, map.at);
        let places = (0..count.min(64)).map(|it| start + 12 * it);
        let table = |kind, size| {
            let place = places.clone().find(|it| Reader::at(bytes, *it).u16() == Some(kind));
            place.and_then(|it| rows(bytes, it + 4, size)).into_iter().flatten()
        };
        for mut row in table(METHOD_HANDLES, 8) {
            let (is_field, index) = (row.u16()? < 4, row.skip(2)?.u16()?);
            self.handles.push(match is_field {
                true => Constant::Field(item(&self.fields, index)?),
                false => Constant::Method(item(&self.methods, index)?),
            });
        }
        for mut row in table(CALL_SITES, 4) {
            let values = self.values(bytes, row.u32()?, 64);
            let [_, Encoded::Constant(Constant::Text(name)), Encoded::Signature(signature), ..] = values[..]
            else {
                return None;
            };
            let constants = values.iter().enumerate().filter_map(|it| match it {
                (0 | 2.., Encoded::Constant(constant)) => Some(*constant),
                _ => None,
            });
            let name = program::text::shorten(&module[name].text, 200).into_owned();
            self.sites.push((name, signature, constants.collect()));
        }
        Some(())
    }

    fn class(
        &self,
        module: &mut Module,
        bytes: &[u8],
        mut row: Reader,
        unit: u32,
        room: &mut usize,
    ) -> Option<()> {
        let (address, ty) = (self.base + row.at as u64, item(&self.types, row.u32()?)?);
        let (parent, interfaces) =
            (item(&self.types, row.skip(4)?.u32()?), self.type_list(bytes, row.u32()?, room)?);
        let class = module.add_class(Class { ty, address, parent, interfaces, ..Class::default() });
        let (mut data, initial) = (Reader::at(bytes, row.skip(8)?.u32()?), row.u32()?);
        if data.at == 0 {
            return Some(());
        }
        let counts = [data.leb()?, data.leb()?, data.leb()?, data.leb()?];
        *room = room.checked_sub(counts.iter().map(|it| *it as usize).sum())?;
        let mut initial = self.values(bytes, initial, counts[0] as usize).into_iter();
        for (list, count) in counts.into_iter().enumerate() {
            let mut index = 0_u32;
            for _ in 0..count {
                index = index.wrapping_add(data.leb()?);
                let flags = data.leb()?;
                if list < 2 {
                    let field = &mut module[item(&self.fields, index)?];
                    field.is_defined = true;
                    field.initial = match initial.next() {
                        Some(Encoded::Constant(constant)) => constant.as_initial(),
                        _ => None,
                    };
                    continue;
                }
                let id = item(&self.methods, index)?;
                module[id].has_this = flags & STATIC == 0;
                module[id].body = match data.leb()? {
                    0 if flags & NATIVE != 0 => Body::Jni,
                    0 => Body::Absent,
                    offset => Body::Bytecode(self.base + offset.into(), unit),
                };
                module[class].methods.push(id);
            }
        }
        Some(())
    }
}

impl Constant {
    pub fn as_initial(self) -> Option<Initial> {
        match self {
            Self::Int(number) => Some(Initial::Number(number.into())),
            Self::Long(number) => Some(Initial::Number(number)),
            Self::Text(text) => Some(Initial::Text(text)),
            _ => None,
        }
    }
}
