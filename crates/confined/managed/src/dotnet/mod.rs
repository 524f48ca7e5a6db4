//! Reads a .NET assembly's classes, members and strings.

pub mod cil;
pub mod protectors;
pub mod resources;
pub mod tables;
pub mod types;

use program::managed::{Declaration, DeclarationKind};
use program::{Address, Encoding, FoundString, Resource, Span};
use rustc_hash::FxHashMap;
use unpack::headers::{Directory, Pe};

use self::tables::*;
use self::types::Types;
use crate::module::{
    Body, Class, Field, FieldId, Initial, Method, MethodId, Module, SignatureId, TextId, TypeId,
};
use crate::reader::{Reader, utf16};

const FIELD_SIGNATURE: u8 = 6;
const LOCALS_SIGNATURE: u8 = 7;
const STRING_CONSTANT: u32 = 0x0e;
const NATIVE_ENTRY: u32 = 0x10;
const MAX_IMAGE_BYTES: u64 = 1 << 30;

pub enum StandAlone {
    Locals(Vec<TypeId>),
    Call(SignatureId, bool),
}

/// What tokens mean, and what else the metadata has.
#[derive(Default)]
pub struct Assembly {
    pub types: FxHashMap<u32, TypeId>,
    pub methods: FxHashMap<u32, MethodId>,
    pub fields: FxHashMap<u32, FieldId>,
    pub texts: FxHashMap<u32, TextId>,
    pub signatures: FxHashMap<u32, StandAlone>,
    /// Of each field: its signature, and the constructor and the arguments of its first attribute.
    pub field_signatures: FxHashMap<FieldId, Span>,
    pub field_attributes: FxHashMap<FieldId, (MethodId, Span)>,
    pub resources: Vec<Resource>,
    pub libraries: Vec<String>,
    pub declarations: Vec<Declaration>,
    pub has_native_entry: bool,
}

/// Where the runtime's header is. The runtime looks for it whatever the count of directories says.
pub fn header(file: &[u8]) -> Option<u64> {
    let pe = Pe::of(file)?;
    let header = pe.field(pe.place_of(Directory::Managed));
    let root = Reader::at(pe.at(file, header)?, 8).u32()?;
    pe.at(file, root.into())?.starts_with(b"BSJB").then_some(header)
}

/// The file as it is in memory.
pub fn map(file: &[u8]) -> Option<Vec<u8>> {
    let pe = Pe::of(file)?;
    let placed = || pe.sections.iter().map(|it| (it.address, it.bytes(file)));
    let end = placed()
        .map(|(address, bytes)| address + bytes.len() as u64)
        .max()
        .filter(|it| *it <= MAX_IMAGE_BYTES)?;
    let mut image = vec![0; end as usize];
    let headers = &file[..(pe.field(84).min(end) as usize).min(file.len())];
    for (address, bytes) in [(0, headers)].into_iter().chain(placed().take(256)) {
        image[address as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    Some(image)
}

pub fn read(
    module: &mut Module,
    image: &[u8],
    base: Address,
    header: u64,
    file_size: usize,
) -> Option<Assembly> {
    let mut header = Reader::at(image, header + 8);
    let (root, flags, entry, resources) =
        (header.u32()?, header.skip(4)?.u32()?, header.u32()?, header.u32()?);
    let (metadata, mut assembly) =
        (Metadata::read(image, base, root as usize, file_size)?, Assembly::default());
    let mut types = Types {
        metadata: &metadata,
        module,
        assembly: &mut assembly,
        room: 4 * image.len().min(2 * file_size),
    };
    types.declare();
    types.classes();
    types.mentions();
    types.details();
    types.user_strings();
    assembly.has_native_entry = flags & NATIVE_ENTRY != 0;
    module.entry = assembly.methods.get(&entry).copied().filter(|_| !assembly.has_native_entry);
    assembly.resources = resources::list(module, &metadata, resources);
    describe(&metadata, &mut assembly);
    Some(assembly)
}

fn describe(metadata: &Metadata, assembly: &mut Assembly) {
    let version =
        |row: Row, first| Vec::from_iter((first..first + 4).map(|it| row.get(it).to_string())).join(".");
    let own = metadata
        .rows(ASSEMBLY)
        .take(1)
        .map(|it| Declaration::new(DeclarationKind::Package, it.text(7), version(it, 1)));
    let property = |name, value: &str| Declaration::new(DeclarationKind::Property, name, value);
    let properties = metadata.rows(MODULE).take(1).map(|it| property("module", &it.text(1)));
    let used = metadata
        .rows(ASSEMBLY_REF)
        .map(|it| Declaration::new(DeclarationKind::Library, it.text(6), version(it, 0)));
    assembly.declarations =
        own.chain(properties).chain([property("runtime", &metadata.version)]).chain(used).collect();
    let names = metadata
        .rows(ASSEMBLY_REF)
        .map(|it| it.text(6))
        .chain(metadata.rows(MODULE_REF).map(|it| it.text(0)));
    assembly.libraries = names.map(Into::into).collect();
}

impl Types<'_> {
    fn field(&mut self, row: Row, owner: TypeId, is_defined: bool) {
        let mut signature = row.blob(2);
        let span = Span::new(self.metadata.base + signature.at as u64, signature.rest().len() as u64);
        let ty = signature.u8().and_then(|_| self.read(&mut signature, 0)).unwrap_or_else(|| self.unknown());
        let (name, address) = (row.text(1).into(), row.span().start);
        let id = self.module.add_field(Field {
            owner,
            name,
            ty,
            is_defined,
            address,
            token: row.token,
            ..Field::default()
        });
        self.assembly.fields.insert(row.token, id);
        self.assembly.field_signatures.insert(id, span);
    }

    /// The name is in this column, and the signature in the next.
    fn add_method(&mut self, row: Row, column: usize, method: Method) -> MethodId {
        let (signature, has_this) = self.method(&mut row.blob(column + 1), 0).unwrap_or_else(|| {
            self.module.warn(row.span().start, "this method's signature is damaged");
            let unknown = self.unknown();
            (self.module.signature(Vec::new(), unknown), false)
        });
        let (name, token) = (row.text(column).into(), row.token);
        let id =
            self.module.add_method(Method { name, signature, has_this, row: row.span(), token, ..method });
        self.assembly.methods.insert(token, id);
        id
    }

    fn classes(&mut self) {
        let metadata = self.metadata;
        for row in metadata.rows(TYPE_DEF) {
            let (ty, parent) = (self.assembly.types[&row.token], self.by_token(row.get(3), 0));
            let is_value = parent.is_some_and(|it| &*self.module[it].name == "System.ValueType");
            let mut class = Class {
                ty,
                address: row.span().start,
                parent,
                is_value,
                token: row.token,
                ..Class::default()
            };
            // Runs that overlap would multiply a small file.
            for field in row.run(4) {
                if self.assembly.fields.contains_key(&field.token) {
                    break;
                }
                self.field(field, ty, true);
            }
            for method in row.run(5) {
                if self.assembly.methods.contains_key(&method.token) {
                    break;
                }
                let body = match (metadata.base + method.get(0).into(), method.get(1) & 3) {
                    (entry, _) if entry == metadata.base => Body::Absent,
                    (entry, 0) => Body::Bytecode(entry, 0),
                    (entry, _) => Body::Machine(entry),
                };
                let id = self.add_method(method, 3, Method { owner: ty, body, ..Method::default() });
                let count = self.module[self.module[id].signature].parameters.len();
                let names = &mut self.module[id].parameter_names;
                names.resize(count, "".into());
                for parameter in method.run(5).take(count + 1) {
                    names
                        .get_mut((parameter.get(1) as usize).wrapping_sub(1))
                        .into_iter()
                        .for_each(|it| *it = parameter.text(2).into());
                }
                class.methods.push(id);
            }
            self.module.add_class(class);
        }
    }

    fn mentions(&mut self) {
        let metadata = self.metadata;
        for row in metadata.rows(TYPE_SPEC) {
            self.by_token(row.token, 0);
        }
        for row in metadata.rows(MEMBER_REF) {
            let optional = self.assembly.methods.get(&row.get(0)).copied();
            let owner = optional.map(|it| self.module[it].owner).or_else(|| self.by_token(row.get(0), 0));
            let owner = owner.unwrap_or_else(|| self.unknown());
            if row.blob(2).u8().is_some_and(|it| it & 0xf == FIELD_SIGNATURE) {
                self.field(row, owner, false);
            } else {
                let id = self.add_method(row, 1, Method { owner, ..Method::default() });
                self.module[id].target = optional.unwrap_or(id);
            }
        }
        for row in metadata.rows(METHOD_SPEC) {
            let Some(target) = self.assembly.methods.get(&row.get(0)).copied() else { continue };
            let generics = row.blob(1).skip(1).and_then(|it| self.list(it, 0)).unwrap_or_default();
            let Method { owner, ref name, signature, has_this, .. } = self.module[target];
            let method = Method {
                owner,
                name: name.clone(),
                signature,
                has_this,
                generics,
                row: row.span(),
                token: row.token,
                ..Method::default()
            };
            let id = self.module.add_method(method);
            self.module[id].target = target;
            self.assembly.methods.insert(row.token, id);
        }
        for row in metadata.rows(SIGNATURE) {
            let signature = match row.blob(0).u8() {
                Some(LOCALS_SIGNATURE) => {
                    row.blob(0).skip(1).and_then(|it| self.list(it, 0)).map(StandAlone::Locals)
                }
                _ => self.method(&mut row.blob(0), 0).map(|it| StandAlone::Call(it.0, it.1)),
            };
            self.assembly.signatures.extend(signature.map(|it| (row.token, it)));
        }
    }

    /// What other tables add to the definitions.
    fn details(&mut self) {
        let (metadata, base) = (self.metadata, self.metadata.base);
        for row in metadata.rows(INTERFACE) {
            let class = self.by_token(row.get(0), 0).and_then(|it| self.module[it].class);
            if let Some((class, interface)) = class.zip(self.by_token(row.get(1), 0)) {
                self.module[class].interfaces.push(interface);
            }
        }
        let Self { module, assembly, room, .. } = self;
        for row in metadata.rows(IMPL_MAP) {
            let (method, library) =
                (assembly.methods.get(&row.get(1)), metadata.row(row.get(3)).map(|it| it.text(0)));
            if let Some((id, library)) = method.zip(library).filter(|it| !it.1.is_empty()) {
                module[*id].body = Body::Invoke(library.into(), row.text(2).into());
            }
        }
        let sizes = FxHashMap::from_iter(metadata.rows(LAYOUT).map(|it| (it.get(2), it.get(1))));
        for (row, id) in
            metadata.rows(FIELD_RVA).filter_map(|it| Some((it, *assembly.fields.get(&it.get(1))?)))
        {
            let stated = module.class_of(module[id].ty).and_then(|it| sizes.get(&it.token));
            let size = stated.map_or(module[module[id].ty].primitive.size() as u64, |it| (*it).into());
            module[id].initial = Some(Initial::Data(Span::new(base + row.get(0).into(), size)));
        }
        let mut seen = rustc_hash::FxHashSet::default();
        for row in metadata.rows(CONSTANT).filter(|it| it.get(0) == STRING_CONSTANT && seen.insert(it.get(2)))
        {
            let text = row.blob(2);
            *room = room.saturating_sub(text.rest().len());
            if *room > 0 && !text.rest().is_empty() {
                module.add_text(wide(base + text.at as u64, text.rest()));
            }
        }
        for row in metadata.rows(ATTRIBUTE) {
            if let Some((field, constructor)) =
                assembly.fields.get(&row.get(0)).zip(assembly.methods.get(&row.get(1)))
            {
                let span = Span::new(base + row.blob(2).at as u64, row.blob(2).rest().len() as u64);
                assembly.field_attributes.entry(*field).or_insert((*constructor, span));
            }
        }
    }

    fn user_string(&mut self, from: &mut Reader) -> Option<()> {
        let (offset, size) = (from.at - self.metadata.user_strings.start, from.packed()?);
        let (address, bytes) = (self.metadata.base + from.at as u64, from.take(size)?);
        self.room = self.room.checked_sub(bytes.len())?;
        if size > 0 {
            let text = self.module.add_text(wide(address, &bytes[..bytes.len() & !1]));
            self.assembly.texts.insert(token(USER_STRING, offset as u32), text);
        }
        Some(())
    }

    /// The heap from start to end, and then any that code loads from between those.
    fn user_strings(&mut self) {
        let (image, heap) = (self.metadata.image, self.metadata.user_strings.clone());
        let mut from = Reader::at(&image[..heap.end], heap.start + 1);
        while self.user_string(&mut from).is_some() {}
        let bodies = self
            .module
            .methods
            .iter()
            .filter_map(|it| if let Body::Bytecode(entry, _) = it.body { Some(entry) } else { None });
        let mut room = 4 * image.len();
        let loaded = bodies.filter_map(|it| {
            cil::loaded_strings(image.get((it - self.metadata.base) as usize..)?, &mut room)
        });
        for token in Vec::from_iter(loaded.flatten()) {
            if !self.assembly.texts.contains_key(&token) {
                self.user_string(&mut Reader::at(&image[..heap.end], heap.start + split(token).1 as usize));
            }
        }
    }
}

fn wide(address: Address, bytes: &[u8]) -> FoundString {
    FoundString { address, size: bytes.len() as u32, encoding: Encoding::Utf16Le, text: utf16(bytes) }
}
