//! Go's structs, from the descriptors that its runtime needs for allocating and for reflection.

use std::collections::HashMap;

use gobin::GoBinary;
use gobin::structures::types::{GoType, TypeDetail, TypeKind};
use program::{Address, Declarations, Memory, Symbol, SymbolKind, Type};

use crate::Loaded;
use crate::builder::{MAX_NAME_BYTES, MAX_SYMBOLS};
use crate::debug::table::{MAX_DEPTH, MAX_MEMBERS, Member, Table};

const STRUCT_KIND: u64 = 25;
/// The flag of a type whose name is stored as that of the pointer to it.
const EXTRA_STAR: u8 = 2;
/// The part that only a type with a name or with methods has.
const UNCOMMON_BYTES: u64 = 16;

struct Reader<'b> {
    binary: &'b GoBinary<'b>,
    table: Table,
    known: HashMap<u64, Type>,
    /// Structs that have a name and no members yet.
    pending: Vec<(String, GoType<'b>)>,
}

pub fn read(loaded: &mut Loaded, bytes: &[u8], binary: &GoBinary) -> Declarations {
    let table = Table::new(loaded.image.arch.pointer_size());
    let mut reader = Reader { binary, table, known: HashMap::new(), pending: Vec::new() };
    let (mut declarations, mut by_name, mut symbols) = (Declarations::default(), HashMap::new(), Vec::new());
    for address in struct_descriptors(Memory { image: &loaded.image, bytes }, binary) {
        let Some(described) = reader.type_at(address.0).filter(|it| it.size > 0) else { continue };
        let ty = reader.convert(address.0, 0);
        if let Type::Record(record) = &ty {
            let is_plain = described.is_named && described.name.len() < MAX_NAME_BYTES;
            let name = format!("type.{}", if is_plain { described.name } else { record });
            symbols.push(Symbol { name, address, size: 0, kind: SymbolKind::Data, global: true });
        }
        if let Some((package, (_, name))) = described.pkg_path.zip(described.name.split_once('.')) {
            // Types that are declared inside functions can share a name, and have no methods of their own.
            by_name.extend(
                (described.method_count > 0 || described.ptr_to_this != 0)
                    .then(|| ((package, name), ty.clone())),
            );
        }
        declarations.described.insert(address, ty);
    }
    for symbol in &loaded.hints.symbols {
        let receiver = receiver_of(&symbol.name).and_then(|it| by_name.get(&it));
        declarations.receivers.extend(receiver.map(|ty| (symbol.address, ty.clone().pointer())));
    }
    for pair in binary.itab_pairs().take(MAX_SYMBOLS / 4) {
        let names = [pair.concrete_type_va, pair.iface_type_va]
            .map(|it| reader.type_at(it).map(|it| it.name).filter(|it| it.len() < MAX_NAME_BYTES / 2));
        if let ([Some(ty), Some(interface)], address) = (names, Address(pair.itab_va)) {
            symbols.extend(loaded.image.is_mapped(address).then(|| Symbol {
                name: format!("itab.{},{interface}", ty.trim_start_matches('*')),
                address,
                size: 0,
                kind: SymbolKind::Data,
                global: true,
            }));
        }
    }
    loaded.hints.symbols.extend(symbols);
    reader.define_structs();
    Declarations { types: reader.table.definitions, ..declarations }
}

/// The package and type of `path/package.(*Type).Method`. A closure inside a method has more after that.
fn receiver_of(symbol: &str) -> Option<(&str, &str)> {
    let (package, rest) = symbol.split_once(".(*")?;
    let (ty, method) = rest.split_once(").")?;
    (!method.contains(['.', '-', '·'])).then_some((package, ty))
}

/// No list has them all. Each is known by its kind, and by its pointer to the members that follow it.
fn struct_descriptors(memory: Memory, binary: &GoBinary) -> Vec<Address> {
    let Some(module) = binary.moduledata() else { return Vec::new() };
    let (start, word) = (Address(module.types), u64::from(memory.image.arch.pointer_size()));
    let length = module.etypes.saturating_sub(module.types).min(memory.rest(start).len() as u64);
    let (kind, members, end) = (2 * word + 7, 5 * word + 16, 8 * word + 16);
    let is_one = |at: &Address| {
        memory.number(*at + kind, 1).is_some_and(|it| it & 0x1f == STRUCT_KIND)
            && memory
                .pointer(*at + members)
                .is_some_and(|it| [*at + end, *at + end + UNCOMMON_BYTES].contains(&it))
    };
    (0..length / word).map(|it| start + it * word).filter(is_one).take(MAX_SYMBOLS / 4).collect()
}

impl<'b> Reader<'b> {
    fn type_at(&self, descriptor: u64) -> Option<GoType<'b>> {
        let it = self.binary.type_at(descriptor)?;
        let name = it.name.strip_prefix('*').filter(|_| it.tflag & EXTRA_STAR != 0).unwrap_or(it.name);
        Some(GoType { name, ..it })
    }

    fn convert(&mut self, descriptor: u64, depth: usize) -> Type {
        if let Some(known) = self.known.get(&descriptor).filter(|it| it.depth() + depth < MAX_DEPTH) {
            return known.clone();
        }
        let Some(it) = self.type_at(descriptor).filter(|_| depth < MAX_DEPTH) else { return Type::Void };
        let (word, size) = (self.table.pointer_size, it.size.min(u8::MAX.into()) as u8);
        let (address, length) = (Type::Void.pointer(), Type::Signed(word));
        let ty = match (it.kind, &it.detail) {
            (TypeKind::Struct, _) => self.name_struct(it),
            (_, &TypeDetail::Pointer { elem_va }) => self.pointer_to(elem_va, depth),
            (_, &TypeDetail::Array { len, elem_va, .. }) => {
                let element = self.convert(elem_va, depth + 1);
                self.table.array(element, len)
            }
            (_, &TypeDetail::Slice { elem_va }) => {
                let element = self.type_at(elem_va).map_or("", |it| it.name);
                let members =
                    [("array", self.pointer_to(elem_va, depth)), ("len", length.clone()), ("cap", length)];
                self.words(&format!("slice {}", element.replace('*', "ptr ")), elem_va, members)
            }
            (_, TypeDetail::Interface { method_count: 0, .. }) => {
                self.words("go_any", 0, [("type", address.clone()), ("data", address)])
            }
            (TypeKind::Interface, _) => {
                let name = if it.is_named && it.name != "error" {
                    it.name.into()
                } else {
                    format!("go {}", it.name)
                };
                self.words(&name, descriptor, [("tab", address.clone()), ("data", address)])
            }
            (TypeKind::String, _) => {
                self.words("go_string", 0, [("str", Type::Char(1).pointer()), ("len", length)])
            }
            (TypeKind::Chan | TypeKind::Func | TypeKind::Map | TypeKind::UnsafePointer, _) => address,
            (TypeKind::Bool, _) => Type::Bool,
            _ if !matches!(size, 1 | 2 | 4 | 8 | 16) => Type::Void,
            (TypeKind::Complex64, _) => Type::Float(4).array(2),
            (TypeKind::Complex128, _) => Type::Float(8).array(2),
            _ if size == 16 => Type::Void,
            (TypeKind::Float32, _) => Type::Float(4),
            (TypeKind::Float64, _) => Type::Float(8),
            (TypeKind::Int | TypeKind::Int8 | TypeKind::Int16 | TypeKind::Int32 | TypeKind::Int64, _) => {
                Type::Signed(size)
            }
            _ => Type::Unsigned(size),
        };
        self.known.insert(descriptor, ty.clone());
        ty
    }

    fn pointer_to(&mut self, descriptor: u64, depth: usize) -> Type {
        let to = self.convert(descriptor, depth + 1);
        if self.table.size_of(&to) == 0 { Type::Void.pointer() } else { to.pointer() }
    }

    /// A value that Go builds from several words. `key` tells those of one name apart.
    fn words<const N: usize>(&mut self, name: &str, key: u64, members: [(&str, Type); N]) -> Type {
        let word = u64::from(self.table.pointer_size);
        let (name, is_new) = self.table.claim(&format!("{name} {key}"), name, word * N as u64);
        if is_new {
            let members =
                (0..).zip(members).map(|(index, (name, ty))| Member::new(Some(name), index * word, ty));
            self.table.define_record(name.clone(), false, members.collect());
        }
        Type::Record(name)
    }

    fn name_struct(&mut self, it: GoType<'b>) -> Type {
        let fields = if let TypeDetail::Struct { fields, .. } = &it.detail { &fields[..] } else { &[] };
        let names = Vec::from_iter(fields.iter().take(3).map(|it| it.name.trim_start_matches('.')));
        let wanted = match &names[..] {
            _ if it.is_named => it.name.into(),
            // What a closure has captured follows the address of its code.
            ["F", captured @ ..] => format!("closure {}", captured.join(" ")),
            _ => format!("unnamed {}", names.join(" ")),
        };
        let (name, is_new) = self.table.claim(&it.descriptor_va.to_string(), &wanted, it.size);
        self.pending.extend((is_new && it.size > 0).then(|| (name.clone(), it)));
        Type::Record(name)
    }

    fn define_structs(&mut self) {
        while let Some((name, described)) = self.pending.pop() {
            let TypeDetail::Struct { fields, .. } = described.detail else { continue };
            let member = |it: &gobin::structures::types::StructField| {
                Member::new(Some(it.name.trim_start_matches('.')), it.offset, self.convert(it.type_va, 0))
            };
            let members = fields.iter().take(MAX_MEMBERS).map(member).collect();
            self.table.define_record(name, false, members);
        }
    }
}
