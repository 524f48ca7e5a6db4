//! C++ classes and their virtual tables, from run-time type information in GCC's and MSVC's forms.
//! Without that, GCC's and clang's tables are known by the two zeros before their methods, and MSVC's by the code's taking
//! the address of a row of functions.

use std::collections::{BTreeMap, BTreeSet};

use program::{Address, Class, Format, Reference, Span, VirtualTable};

use crate::flow::Known;
use crate::names::display_name;

const MAX_CLASSES: usize = 200_000;
const MAX_BASES: u64 = 64;
const MAX_METHODS: u64 = 2048;
const MAX_NAME_BYTES: usize = 2048;
/// No object is larger than this.
const MAX_OFFSET: u64 = 1 << 24;

struct Reader<'r, 'a> {
    world: &'r Known<'a>,
    word: u64,
    /// By the address of their type information.
    classes: BTreeMap<Address, Class>,
}

/// `references` are those in data. `taken` are the addresses that code or data takes, sorted.
pub fn find(world: &Known, references: &[Reference], taken: &[Address]) -> Vec<Class> {
    let mut reader = Reader { world, word: world.abi.word.into(), classes: BTreeMap::new() };
    let pointers = || references.iter().filter(|it| !world.entries.contains(world.referred_to(it.to)));
    let is_pe = world.memory.image.format == Format::Pe;
    // The bytes that type information takes, in which a pointer to more of it starts no table.
    let mut described = Vec::new();
    for pointer in pointers() {
        if reader.classes.len() < MAX_CLASSES {
            described.extend(reader.itanium_class(pointer.from.offset(-(reader.word as i64)), pointer.to));
            is_pe.then(|| reader.msvc_table(pointer));
        }
    }
    let described = Span::merge(described);
    for pointer in pointers().filter(|it| Span::find(&described, it.from, |span| *span).is_none()) {
        reader.itanium_table(pointer);
    }
    let is_cxx = |name: &str| ["_Znw", "_ZdlPv"].iter().any(|it| name.starts_with(it));
    let is_msvc_cxx =
        |name: &str| ["??2@", "??3@", "_purecall", "__CxxFrameHandler"].iter().any(|it| name.starts_with(it));
    let mut names = world
        .memory
        .image
        .imports
        .iter()
        .map(|it| &it.name)
        .chain(world.hints.symbols.iter().map(|it| &it.name));
    if (!is_pe && !reader.classes.is_empty()) || names.any(|it| is_cxx(it)) {
        reader.tables_without_types(taken);
    } else if is_pe
        && (!reader.classes.is_empty() || world.memory.image.imports.iter().any(|it| is_msvc_cxx(&it.name)))
    {
        reader.msvc_tables_without_types(taken);
    }
    let mut classes: Vec<_> = reader.classes.into_values().collect();
    classes.sort_by(|a, b| a.name.cmp(&b.name));
    classes
}

fn text<'a>(world: &Known<'a>, address: Address) -> Option<&'a str> {
    let bytes = world.memory.rest(address);
    str::from_utf8(&bytes[..bytes.iter().take(MAX_NAME_BYTES).position(|byte| *byte == 0)?]).ok()
}

/// The mangled name of the type whose information the pointer at `slot` leads to.
pub fn itanium_name<'a>(world: &Known<'a>, slot: Address) -> Option<&'a str> {
    match world.memory.image.import_at(slot) {
        Some(import) => import.name.strip_prefix("_ZTI"),
        None => itanium_name_at(world, world.memory.pointer(slot)?),
    }
}

/// The same for the information itself. mingw-w64 points to an import's slot in place of that.
pub fn itanium_name_at<'a>(world: &Known<'a>, information: Address) -> Option<&'a str> {
    let image = world.memory.image;
    match image.import_at(information).filter(|it| it.copied || image.format == Format::Pe) {
        Some(import) => import.name.strip_prefix("_ZTI"),
        // Apple sets the highest bit where several libraries may each have a copy.
        None => {
            text(world, Address(world.memory.pointer(information + u64::from(world.abi.word))?.0 << 1 >> 1))
        }
    }
}

pub fn itanium_type(mangled: &str) -> String {
    display_name(&format!("_ZTS{}", mangled.trim_start_matches('*'))).replacen("typeinfo_name_for_", "", 1)
}

/// That of a class, or of any other type that can be thrown.
pub fn msvc_type(world: &Known, descriptor: Address) -> Option<String> {
    let mangled = text(world, descriptor + 2 * u64::from(world.abi.word))?.strip_prefix('.')?;
    let of_variable =
        || msvc_demangler::demangle(&format!("?x@@3{mangled}A"), msvc_demangler::DemangleFlags::llvm()).ok();
    let is_plain = |it: &String| it.chars().all(|c| program::text::is_name_character(c) || " *".contains(c));
    msvc_name(world, descriptor)
        .or_else(|| Some(of_variable()?.strip_suffix('x')?.trim().to_owned()).filter(is_plain))
}

fn msvc_name(world: &Known, descriptor: Address) -> Option<String> {
    let name = text(world, descriptor + 2 * u64::from(world.abi.word))?.strip_prefix(".?A")?.get(1..)?;
    // As the scope of a made-up variable, it can be demangled.
    Some(display_name(&format!("?x@{name}3HA")).trim_end_matches("::x").to_owned())
}

impl Reader<'_, '_> {
    /// Adds the class if its information is at `at`, and returns the bytes that this takes.
    fn itanium_class(&mut self, at: Address, name: Address) -> Option<Span> {
        let (memory, word) = (self.world.memory, self.word);
        matches!(memory.rest(name).first()?, b'1'..=b'9' | b'N' | b'S' | b'Z' | b'*').then_some(())?;
        // Its own virtual table says which kind it is.
        let table = memory.pointer(at)?.offset(-2 * word as i64);
        let imported = memory.image.import_at(at).or(memory.image.import_at(table).filter(|it| it.copied));
        let kind =
            imported.map(|import| import.name.as_str()).or_else(|| itanium_name(self.world, table + word))?;
        let (slots, size) = match kind.strip_suffix("_class_type_infoE")? {
            kind if kind.ends_with("_si") => (vec![at + 2 * word], 3 * word),
            kind if kind.ends_with("_vmi") => {
                let count = memory.number(at + 2 * word + 4, 4)?.min(MAX_BASES);
                (
                    (0..count).map(|index| at + 2 * word + 8 + 2 * word * index).collect(),
                    2 * word * (count + 1) + 8,
                )
            }
            _ => (Vec::new(), 2 * word),
        };
        let bases =
            slots.into_iter().filter_map(|slot| itanium_name(self.world, slot)).map(itanium_type).collect();
        self.classes.insert(
            at,
            Class { name: itanium_type(text(self.world, name)?), address: at, bases, tables: Vec::new() },
        );
        Some(Span::new(at, size))
    }

    /// A table has the distance to the object's start, the type information, and then the methods.
    fn itanium_table(&mut self, pointer: &Reference) -> Option<()> {
        self.classes.get(&pointer.to)?;
        let stated = self.world.memory.number(pointer.from.offset(-(self.word as i64)), self.word as u8)?;
        let offset = Some(stated.wrapping_neg() & crate::isa::ir::mask(self.word as u8))
            .filter(|it| *it < MAX_OFFSET)?;
        let table = self.table(pointer.from + self.word, offset)?;
        self.classes.get_mut(&pointer.to)?.tables.push(table);
        Some(())
    }

    /// A constructor takes a table's own address, or that of the zeros.
    fn tables_without_types(&mut self, taken: &[Address]) {
        let (memory, header) = (self.world.memory, 2 * self.word);
        let has_header = |table: &Address| {
            let is_zero =
                |at: Address| memory.pointer(at) == Some(Address(0)) && memory.image.import_at(at).is_none();
            memory.image.is_constant(*table)
                && [self.word, header].iter().all(|it| is_zero(table.offset(-(*it as i64))))
        };
        let starts = taken
            .iter()
            .filter(|it| it.0.is_multiple_of(self.word))
            .filter_map(|it| [*it, *it + header].into_iter().find(has_header));
        let starts = BTreeSet::from_iter(starts);
        let typed = self.classes.values().flat_map(|it| &it.tables);
        let typed = Span::merge(
            typed.map(|it| Span::new(it.address, (it.methods.len() as u64 + 1) * self.word)).collect(),
        );
        for start in starts.iter().filter(|it| Span::find(&typed, **it, |span| *span).is_none()) {
            let Some(mut table) = self.table(*start, 0).filter(|_| self.classes.len() < MAX_CLASSES) else {
                continue;
            };
            // The next table may follow at once, and have no constructor.
            let next = starts
                .range(*start + 1..)
                .next()
                .map_or(usize::MAX, |it| ((*it - *start) / self.word) as usize);
            let zeros = table
                .methods
                .windows(2)
                .skip(1)
                .position(|it| it == [Address(0); 2])
                .map_or(usize::MAX, |it| it + 1);
            table.methods.truncate(next.saturating_sub(2).min(zeros));
            if table.methods.iter().any(|it| it.0 != 0) {
                self.add_without_type(table);
            }
        }
    }

    /// Nothing lies between two of them, so each ends where the code takes the next address.
    fn msvc_tables_without_types(&mut self, taken: &[Address]) {
        let typed = BTreeSet::from_iter(self.classes.values().flat_map(|it| &it.tables).map(|it| it.address));
        for (index, start) in taken.iter().enumerate().filter(|it| !typed.contains(it.1)) {
            let (world, image) = (self.world, self.world.memory.image);
            let may_be = start.0.is_multiple_of(self.word)
                && image.is_constant(*start)
                && !world.is_metadata(*start)
                && image.import_at(*start).is_none();
            let Some(mut table) =
                may_be.then(|| self.table(*start, 0)).flatten().filter(|_| self.classes.len() < MAX_CLASSES)
            else {
                continue;
            };
            let room =
                taken.get(index + 1).map_or(usize::MAX, |next| ((*next - *start) / self.word) as usize);
            table.methods.truncate(table.methods.iter().position(|it| it.0 == 0).unwrap_or(room).min(room));
            if table.methods.len() > 1 {
                self.add_without_type(table);
            }
        }
    }

    fn add_without_type(&mut self, table: VirtualTable) {
        let (address, name) = (table.address, format!("class_{:x}", table.address.0));
        self.classes.insert(address, Class { name, address, bases: Vec::new(), tables: vec![table] });
    }

    fn table(&self, address: Address, offset: u64) -> Option<VirtualTable> {
        let world = self.world;
        let method = |index: u64| {
            let slot = address + index * self.word;
            match (world.memory.image.import_at(slot), world.without_mode(world.memory.pointer(slot)?)) {
                (Some(import), _) => {
                    (!import.name.starts_with("_ZTV") && !import.name.starts_with("_ZTI")).then_some(slot)
                }
                // An abstract class's destructors are null.
                (None, to) => (to.0 == 0 || world.entries.contains(to)).then_some(to),
            }
        };
        let mut methods: Vec<_> = (0..MAX_METHODS).map_while(method).collect();
        let nulls = methods.windows(3).position(|three| three == [Address(0); 3]);
        methods.truncate(nulls.unwrap_or(usize::MAX));
        while methods.pop_if(|method| method.0 == 0).is_some() {}
        (!methods.is_empty()).then_some(VirtualTable { address, offset, methods })
    }

    /// A 32-bit field of MSVC's records, which in 64-bit programs counts from the image's base.
    fn msvc_pointer(&self, field: Address) -> Option<Address> {
        let base = if self.word == 8 { self.world.memory.image.base } else { Address(0) };
        Some(base + self.world.memory.number(field, 4)?)
    }

    /// The slot before a table points to a record of the class, and of where in it the table is.
    fn msvc_table(&mut self, pointer: &Reference) -> Option<()> {
        let (memory, locator) = (self.world.memory, pointer.to);
        (memory.number(locator, 4)? == u64::from(self.word == 8)).then_some(())?;
        let descriptor = self.msvc_pointer(locator + 12)?;
        let (name, table) = (
            msvc_name(self.world, descriptor)?,
            self.table(pointer.from + self.word, memory.number(locator + 4, 4)?)?,
        );
        let hierarchy = self.msvc_pointer(locator + 16)?;
        let (count, list) = (memory.number(hierarchy + 8, 4)?, self.msvc_pointer(hierarchy + 12)?);
        // The list starts with the class itself, and each base is followed by its own.
        let (mut bases, mut index) = (Vec::new(), 1);
        while index < count && (bases.len() as u64) < MAX_BASES {
            let base = self.msvc_pointer(list + 4 * index)?;
            bases.push(msvc_name(self.world, self.msvc_pointer(base)?)?);
            index += 1 + memory.number(base + 4, 4)?;
        }
        let class = Class { name, address: descriptor, bases, tables: Vec::new() };
        self.classes.entry(descriptor).or_insert(class).tables.push(table);
        Some(())
    }
}

/// Names for the classes' records and tables. A method is named for the class that all others with it
/// inherit from.
pub fn names(classes: &[Class]) -> Vec<(Address, String)> {
    let suffix = |table: &VirtualTable| {
        if table.offset == 0 { String::new() } else { format!("_at_{:x}", table.offset) }
    };
    let (mut names, mut users) = (Vec::new(), BTreeMap::<Address, Vec<_>>::new());
    for class in classes {
        if class.tables.iter().all(|it| it.address != class.address) {
            names.push((class.address, format!("{}::typeinfo", class.name)));
        }
        for table in &class.tables {
            names.push((table.address, format!("{}::vtable{}", class.name, suffix(table))));
            for (number, method) in table.methods.iter().enumerate().filter(|(_, method)| method.0 != 0) {
                users.entry(*method).or_default().push((class, table, number));
            }
        }
    }
    for (method, users) in users {
        let sharing: BTreeSet<_> = users.iter().map(|(class, ..)| &class.name).collect();
        let mut roots = users.iter().filter(|(class, ..)| {
            !class.bases.iter().any(|base| *base != class.name && sharing.contains(base))
        });
        if let Some((class, table, number)) =
            roots.next().filter(|first| roots.all(|other| other.0.address == first.0.address))
        {
            names.push((method, format!("{}::virtual_{number}{}", class.name, suffix(table))));
        }
    }
    names
}
