//! Reads a class file.

pub mod bytecode;

use std::borrow::Cow;

use program::{Address, Span};

use crate::descriptors;
use crate::module::{Body, Class, Field, Method, Module, SignatureId, TypeId};
use crate::ops::Constant;
use crate::reader::Reader;

const STATIC: u16 = 0x8;
const NATIVE: u16 = 0x100;
/// A universal Mach-O file starts the same, and has its few slices where this has its version.
const FIRST_VERSION: u16 = 45;
const MAX_BOOTSTRAP_ARGUMENTS: usize = 1 << 16;

pub fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xca\xfe\xba\xbe")
        && Reader::at(bytes, 6).big16().is_some_and(|it| it >= FIRST_VERSION)
}

/// An entry of the constant pool.
#[derive(Clone, Copy, Default)]
enum Entry {
    #[default]
    Other,
    /// Where its bytes are in the file, and how many.
    Utf8(u32, u16),
    Constant(Constant),
    /// The index of a bootstrap method, the entry of a name, and a signature. A dynamic constant has no parameters.
    Site(u16, u16, SignatureId),
}

pub struct ClassFile {
    pub base: Address,
    pool: Vec<Entry>,
    /// The pool's entries for each bootstrap method and its arguments.
    bootstraps: Vec<Vec<u16>>,
}

/// Each attribute's name, and a reader that ends where it does.
fn attributes<'b>(
    file: &ClassFile,
    bytes: &'b [u8],
    from: &mut Reader<'b>,
) -> Option<Vec<(&'b [u8], Reader<'b>)>> {
    let attribute = |from: &mut Reader<'b>| {
        let (name, size) = (file.raw(bytes, from.big16()?).unwrap_or_default(), from.big32()?);
        let start = from.at;
        from.take(size).map(|_| (name, Reader::at(&bytes[..from.at], start)))
    };
    (0..from.big16()?).map(|_| attribute(from)).collect()
}

fn find<'b>(attributes: &[(&[u8], Reader<'b>)], name: &str) -> Option<Reader<'b>> {
    attributes.iter().find(|it| it.0 == name.as_bytes()).map(|it| it.1)
}

impl ClassFile {
    fn raw<'b>(&self, bytes: &'b [u8], index: u16) -> Option<&'b [u8]> {
        let Entry::Utf8(at, size) = self.pool.get(usize::from(index))? else { return None };
        Reader::at(bytes, *at).take(*size)
    }

    fn text<'b>(&self, bytes: &'b [u8], index: u16) -> Option<Cow<'b, str>> {
        self.raw(bytes, index).map(descriptors::decode)
    }

    fn constant(&self, index: u16) -> Option<Constant> {
        if let Entry::Constant(constant) = self.pool.get(usize::from(index))? {
            Some(*constant)
        } else {
            None
        }
    }

    fn ty(&self, index: u16) -> Option<TypeId> {
        if let Constant::Type(ty) = self.constant(index)? { Some(ty) } else { None }
    }

    /// Returns the tag and the place of each entry.
    fn read_pool(&mut self, from: &mut Reader) -> Option<Vec<(u8, usize)>> {
        let (count, mut places) = (usize::from(from.big16()?), vec![(0, 0)]);
        self.pool.push(Entry::Other);
        while places.len() < count {
            let tag = from.u8()?;
            places.push((tag, from.at));
            self.pool.push(match tag {
                1 => from
                    .big16()
                    .and_then(|size| Some(Entry::Utf8(from.at as u32, from.take(size).map(|_| size)?)))?,
                3 => Entry::Constant(Constant::Int(from.big32()? as i32)),
                4 => Entry::Constant(Constant::Float(f32::from_bits(from.big32()?))),
                5 => Entry::Constant(Constant::Long(from.big64()? as i64)),
                6 => Entry::Constant(Constant::Double(f64::from_bits(from.big64()?))),
                7 | 8 | 16 | 19 | 20 => from.skip(2).map(|_| Entry::Other)?,
                15 => from.skip(3).map(|_| Entry::Other)?,
                9..=12 | 17 | 18 => from.skip(4).map(|_| Entry::Other)?,
                _ => return None,
            });
            if matches!(tag, 5 | 6) {
                places.push((0, 0));
                self.pool.push(Entry::Other);
            }
        }
        Some(places)
    }

    /// An entry that refers to others.
    fn resolve(
        &self,
        module: &mut Module,
        bytes: &[u8],
        places: &[(u8, usize)],
        (tag, at): (u8, usize),
    ) -> Option<Entry> {
        let (mut from, address) = (Reader::at(bytes, at), (self.base + at as u64).offset(-1));
        let name_and_type = |index: u16| {
            let mut from = Reader::at(bytes, places.get(usize::from(index))?.1);
            Some((from.big16()?, self.text(bytes, from.big16()?)?))
        };
        Some(Entry::Constant(match tag {
            7 => match self.text(bytes, from.big16()?)? {
                name if name.starts_with('[') => Constant::Type(module.described(&name)),
                name => Constant::Type(module.described(&format!("L{name};"))),
            },
            8 => {
                let Entry::Utf8(at, size) = *self.pool.get(usize::from(from.big16()?))? else { return None };
                Constant::Text(
                    module.add_text(descriptors::text(
                        self.base + at.into(),
                        Reader::at(bytes, at).take(size)?,
                    )),
                )
            }
            9..=11 => {
                let (owner, (name, descriptor)) = (self.ty(from.big16()?)?, name_and_type(from.big16()?)?);
                let name = self.text(bytes, name)?.into();
                if tag == 9 {
                    let ty = module.described(&descriptor);
                    Constant::Field(module.add_field(Field { owner, name, ty, address, ..Field::default() }))
                } else {
                    let (signature, row) = (module.described_method(&descriptor), Span::new(address, 5));
                    Constant::Method(module.add_method(Method {
                        owner,
                        name,
                        signature,
                        row,
                        ..Method::default()
                    }))
                }
            }
            15 => self.constant(from.skip(1)?.big16()?)?,
            _ => {
                let (bootstrap, (name, descriptor)) = (from.big16()?, name_and_type(from.big16()?)?);
                let descriptor = if tag == 17 { format!("(){descriptor}").into() } else { descriptor };
                return Some(Entry::Site(bootstrap, name, module.described_method(&descriptor)));
            }
        }))
    }

    fn members<'b>(
        &mut self,
        module: &mut Module,
        bytes: &'b [u8],
        from: &mut Reader<'b>,
        unit: u32,
    ) -> Option<()> {
        let address = self.base + from.at as u64;
        let (owner, parent) = (self.ty(from.skip(2)?.big16()?)?, self.ty(from.big16()?));
        let interfaces = (0..from.big16()?).map(|_| self.ty(from.big16()?)).collect::<Option<_>>()?;
        let class = module.add_class(Class { ty: owner, address, parent, interfaces, ..Class::default() });
        for is_method in [false, true] {
            for _ in 0..from.big16()? {
                let (address, flags) = (self.base + from.at as u64, from.big16()?);
                let (name, descriptor) =
                    (self.text(bytes, from.big16()?)?.into(), self.text(bytes, from.big16()?)?);
                let attributes = attributes(self, bytes, from)?;
                if !is_method {
                    let initial = find(&attributes, "ConstantValue")
                        .and_then(|mut it| self.constant(it.big16()?)?.as_initial());
                    let ty = module.described(&descriptor);
                    module.add_field(Field {
                        owner,
                        name,
                        ty,
                        is_defined: true,
                        address,
                        initial,
                        ..Field::default()
                    });
                    continue;
                }
                let body = match find(&attributes, "Code") {
                    Some(_) => Body::Bytecode(address, unit),
                    None if flags & NATIVE != 0 => Body::Jni,
                    None => Body::Absent,
                };
                let (signature, has_this, row) =
                    (module.described_method(&descriptor), flags & STATIC == 0, Span::new(address, 8));
                let id = module.add_method(Method {
                    owner,
                    name,
                    signature,
                    has_this,
                    body,
                    row,
                    ..Method::default()
                });
                module[class].methods.push(id);
            }
        }
        let Some(mut table) = find(&attributes(self, bytes, from)?, "BootstrapMethods") else {
            return Some(());
        };
        for _ in 0..table.big16()? {
            let (method, count) = (table.big16(), table.big16()?);
            let all = [method].into_iter().chain((0..count).map(|_| table.big16()));
            self.bootstraps.push(all.take(MAX_BOOTSTRAP_ARGUMENTS).collect::<Option<_>>()?);
        }
        Some(())
    }
}

/// Adds it to the module as its unit of this number.
pub fn read(module: &mut Module, bytes: &[u8], base: Address, unit: u32) -> Result<ClassFile, &'static str> {
    let (mut file, mut from) =
        (ClassFile { base, pool: Vec::new(), bootstraps: Vec::new() }, Reader::at(bytes, 8));
    let places = file.read_pool(&mut from).ok_or("constants")?;
    // Entries may share one long text, which would multiply a small file.
    let longest =
        file.pool.iter().map(|it| if let Entry::Utf8(_, size) = it { usize::from(*size) } else { 0 }).max();
    let sharing = places.iter().filter(|it| it.0 != 1).count();
    if longest.unwrap_or(0) * sharing > (1 << 28) + 64 * bytes.len() {
        return Err("constants");
    }
    for tags in [&[7, 8][..], &[9, 10, 11, 17, 18], &[15]] {
        for (index, place) in places.iter().enumerate().filter(|it| tags.contains(&it.1.0)) {
            file.pool[index] = file.resolve(module, bytes, &places, *place).unwrap_or_default();
        }
    }
    if file.members(module, bytes, &mut from, unit).is_none() {
        module.warn(
            base + from.at.min(bytes.len() - 1) as u64,
            "this class is damaged, and has been read in part",
        );
    }
    Ok(file)
}
