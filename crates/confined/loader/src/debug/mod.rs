//! Debug information: names, prototypes and types, from DWARF or a PDB.

mod dwarf;
mod dwarf_files;
mod dwarf_types;
mod pdb;
mod pdb_types;
pub mod table;

use std::collections::HashMap;
use std::io::Read;

use object::{Object, ObjectSection, ObjectSymbol};
use program::{
    Address, DebugFormat, Declarations, DeclaredFunction, Language, Prototype, Symbol, SymbolKind, Type,
    Warning,
};

use self::table::Table;
use crate::Loaded;
use crate::builder::{MAX_NAME_BYTES, MAX_SYMBOLS};

const PDB_MAGIC: &[u8] = b"Microsoft C/C++ MSF";
const MAX_LOCALS: usize = 1024;
const MAX_PARAMETERS: usize = 64;

/// Collects what either format states.
struct Findings<'l> {
    loaded: &'l mut Loaded,
    declarations: Declarations,
    table: Table,
    /// The loader has linked the file itself.
    is_object: bool,
    /// The addresses that have a symbol, and whether it marks a compiler's altered copy of a function.
    named: HashMap<Address, bool>,
}

/// One of `separate` may be the whole of the information. The others are parts of it.
pub fn read(
    loaded: &mut Loaded,
    bytes: &[u8],
    separate: &[(&str, &[u8])],
    mut declarations: Declarations,
) -> Declarations {
    // Go's own table has the names, and its conventions are not those that a C prototype implies.
    let is_go = matches!(loaded.image.language, Language::Go { .. });
    let rewritten = loaded.rewritten.take();
    let own = object::File::parse(rewritten.as_deref().unwrap_or(bytes)).ok();
    let own = own.filter(|_| !is_go && !loaded.image.format.is_firmware());
    let packed_names = own.as_ref().and_then(|it| it.section_by_name(".gnu_debugdata")?.data().ok());
    let own =
        own.filter(|it| it.section_by_name(".debug_info").or(it.section_by_name(".zdebug_info")).is_some());
    let parts = Vec::from_iter(separate.iter().filter_map(|it| object::File::parse(it.1).ok()));
    let shared_ids =
        Vec::from_iter(own.iter().chain(&parts).filter_map(|it| Some(it.gnu_debugaltlink().ok()??.1)));
    let is_part = |it: object::File| {
        dwarf_files::is_split(&it) || it.build_id().ok().flatten().is_some_and(|id| shared_ids.contains(&id))
    };
    let whole = separate.iter().find(|it| !object::File::parse(it.1).is_ok_and(is_part));
    if own.is_some() || whole.is_some() || packed_names.is_some() {
        let named =
            loaded.hints.symbols.iter().map(|symbol| (symbol.address, is_altered(&symbol.name))).collect();
        let mut table = Table::new(loaded.image.arch.pointer_size());
        table.definitions = std::mem::take(&mut declarations.types);
        let mut findings = Findings { loaded, declarations, table, is_object: rewritten.is_some(), named };
        let outcomes = [
            whole.map(|(name, bytes)| (format!("`{name}`"), findings.read_separate(bytes, &parts))),
            own.filter(|_| findings.loaded.hints.debug_format.is_none())
                .map(|file| ("the DWARF".into(), dwarf::read(&mut findings, &file, &parts))),
            packed_names.map(|bytes| ("`.gnu_debugdata`".into(), findings.read_packed_names(bytes))),
        ];
        declarations = Declarations { types: findings.table.definitions, ..findings.declarations };
        for (what, problem) in
            outcomes.into_iter().flatten().filter_map(|(what, outcome)| Some((what, outcome.err()?)))
        {
            loaded.warnings.push(Warning::new(format!("{what} {problem}")));
        }
    }
    loaded.rewritten = rewritten;
    declarations
}

/// GCC calls such copies `name.isra.0`, `name.constprop.0` and so on.
fn is_altered(name: &str) -> bool {
    [".isra", ".constprop", ".part", ".cold"].iter().any(|suffix| name.contains(suffix))
}

/// Why debug information was not read, to follow its name.
type Outcome = Result<(), String>;

fn damaged(error: impl std::fmt::Display) -> String {
    format!("is damaged, so names and types may be missing: {error}")
}

fn mismatch() -> String {
    "belongs to another build of the program, and is ignored".into()
}

impl Findings<'_> {
    fn read_separate(&mut self, bytes: &[u8], parts: &[object::File]) -> Outcome {
        let link = self.loaded.image.debug_link.clone().unwrap_or_default();
        if bytes.starts_with(PDB_MAGIC) {
            return pdb::read(self, bytes, &link.id);
        }
        let file = object::File::parse(bytes).map_err(damaged)?;
        let uuid = file.mach_uuid().ok().flatten();
        let matches = match file.build_id().ok().flatten().or(uuid.as_ref().map(|uuid| &uuid[..])) {
            Some(id) if !link.id.is_empty() => id == link.id,
            _ => link.crc32.is_none_or(|expected| expected == crc32fast::hash(bytes)),
        };
        if !matches {
            return Err(mismatch());
        }
        self.read_symbols(&file);
        dwarf::read(self, &file, parts)
    }

    /// MiniDebugInfo: a file with the symbols that were stripped, compressed by xz.
    fn read_packed_names(&mut self, packed: &[u8]) -> Outcome {
        let most = dwarf_files::MAX_SECTION_BYTES.min(dwarf_files::MAX_EXPANSION * packed.len() as u64);
        let mut bytes = Vec::new();
        lzma_rust2::XzReader::new(packed, false).take(most).read_to_end(&mut bytes).map_err(damaged)?;
        self.read_symbols(&object::File::parse(&*bytes).map_err(damaged)?);
        Ok(())
    }

    fn read_symbols(&mut self, file: &object::File) {
        let has_underscores = file.format() == object::BinaryFormat::MachO;
        for symbol in file.symbols().take(MAX_SYMBOLS).filter(|symbol| symbol.is_definition()) {
            let kind = if symbol.kind() == object::SymbolKind::Text {
                SymbolKind::Function
            } else {
                SymbolKind::Data
            };
            let name = symbol.name().unwrap_or_default();
            let name = name.strip_prefix('_').filter(|_| has_underscores).unwrap_or(name);
            if symbol.kind() != object::SymbolKind::Unknown {
                self.name(
                    self.place(symbol.address()),
                    name.split('@').next().unwrap_or(name),
                    symbol.size(),
                    kind,
                );
            }
        }
    }

    /// Where an address that the information states has ended up.
    fn place(&self, stated: u64) -> Address {
        // An object file's own information was relocated along with it.
        if self.is_object {
            Address(stated)
        } else {
            self.loaded.image.arch.place(stated) + self.loaded.shift
        }
    }

    /// Gives a place a name unless it has one. Returns the place, if it is in the image at all.
    fn name(&mut self, mut address: Address, name: &str, size: u64, kind: SymbolKind) -> Option<Address> {
        let (image, hints) = (&self.loaded.image, &mut self.loaded.hints);
        if kind == SymbolKind::Function && image.arch.has_modes() && address.0 & 1 == 1 {
            address.0 -= 1;
            hints.thumb.push(address);
        }
        // Linkers give what they discard the address zero.
        let segment = image.segment(address).filter(|_| address != image.base || self.is_object)?;
        (kind != SymbolKind::Function || segment.permissions.execute).then_some(())?;
        if !self.named.contains_key(&address)
            && (1..MAX_NAME_BYTES).contains(&name.len())
            && hints.symbols.len() < MAX_SYMBOLS
        {
            self.named.insert(address, is_altered(name));
            hints.symbols.push(Symbol { name: name.to_owned(), address, size, kind, global: true });
        }
        Some(address)
    }

    fn add_function(
        &mut self,
        format: DebugFormat,
        (entry, size): (Address, u64),
        name: &str,
        mut function: DeclaredFunction,
    ) {
        let Some(entry) = self.name(entry, name, size, SymbolKind::Function) else { return };
        let is_overlong = matches!(&function.prototype, Prototype::Declared { parameters, .. } if parameters.len() > MAX_PARAMETERS);
        if is_overlong || self.named.get(&entry) == Some(&true) {
            function.prototype = Prototype::Unknown;
        }
        function.locals.truncate(MAX_LOCALS);
        self.declarations.functions.entry(entry).or_insert(function);
        self.loaded.hints.debug_format = Some(format);
    }

    fn add_variable(&mut self, address: Address, name: &str, ty: Type) {
        if self.name(address, name, self.table.size_of(&ty), SymbolKind::Data).is_some() {
            self.declarations.variables.entry(address).or_insert(ty);
        }
    }
}
