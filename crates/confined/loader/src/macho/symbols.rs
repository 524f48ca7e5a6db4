//! Symbols, exports and the table of function starts.

use object::read::macho::{ExportData, LoadCommandVariant as Command, Nlist};
use object::{LittleEndian as LE, macho};
use program::{Address, Export, Span, Symbol, SymbolKind, Unwind, Warning};

use super::{File, Header, entries, plain_name};
use crate::builder::{Builder, MAX_SYMBOLS};

pub fn read<Mach: Header>(builder: &mut Builder, file: &File) {
    let sections = builder.image.sections.iter().filter(|section| section.permissions.execute);
    let mut code: Vec<_> = sections.map(|section| section.span).collect();
    code.sort_unstable();
    let add = |builder: &mut Builder, name: String, address, global| {
        let is_code = Span::find(&code, address, |span| *span).is_some();
        let kind = if is_code { SymbolKind::Function } else { SymbolKind::Data };
        builder.hints.symbols.push(Symbol { name, address, size: 0, kind, global });
    };

    let table = file.commands.iter().find_map(|command| command.symtab().ok()?);
    match table.map(|table| table.symbols::<Mach, _>(LE, file.bytes)) {
        Some(Ok(table)) => {
            for symbol in
                builder.capped(table.symbols(), MAX_SYMBOLS, "symbols").iter().filter(|it| it.is_definition())
            {
                let name = plain_name(builder, symbol.name(LE, table.strings()).unwrap_or_default());
                if !name.is_empty() {
                    add(builder, name, builder.place(value(symbol)), symbol.n_type().0 & macho::N_EXT.0 != 0);
                }
            }
        }
        Some(Err(_)) => builder.warn(Warning::new("the symbol table is damaged or cut off")),
        None => {}
    }
    for (name, address) in exports(builder, file) {
        builder.image.exports.push(Export { name: name.clone(), address, ordinal: None, forwarded_to: None });
        add(builder, name, address, true);
    }
    // The system's loader calls `main` itself.
    if let Some(entry) = builder.image.entry
        && file.variants().any(|it| matches!(it, Command::EntryPoint(_)))
    {
        add(builder, "main".into(), entry, true);
    }
    function_starts(builder, file, &code);
}

/// That of Thumb code is odd.
pub fn value(symbol: &impl Nlist<Endian = LE>) -> u64 {
    let is_thumb = symbol.is_definition() && symbol.n_desc(LE).0 & macho::N_ARM_THUMB_DEF.0 != 0;
    symbol.n_value(LE).into() | u64::from(is_thumb)
}

fn exports(builder: &mut Builder, file: &File) -> Vec<(String, Address)> {
    let own = file.linkedit(macho::LC_DYLD_EXPORTS_TRIE).map(|command| command.exports_trie(LE, file.bytes));
    let Some(trie) = own.or_else(|| Some(file.dyld_info()?.exports_trie(LE, file.bytes))) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for export in entries(builder, "exports", MAX_SYMBOLS, trie) {
        if let ExportData::Regular { address } | ExportData::StubAndResolver { stub_address: address, .. } =
            *export.data()
        {
            found.push((plain_name(builder, export.name()), builder.image.base + address));
        }
    }
    found
}

/// Each function runs to the start of the next, or to the end of its section.
fn function_starts(builder: &mut Builder, file: &File, code: &[Span]) {
    let Some(command) = file.linkedit(macho::LC_FUNCTION_STARTS) else { return };
    let starts = command.function_starts(LE, file.bytes, builder.image.base.0);
    let starts = entries(builder, "function starts", MAX_SYMBOLS, starts);
    let mode_bit = u64::from(builder.image.arch == program::Arch::Arm);
    for (index, start) in starts.iter().copied().map(Address).enumerate() {
        let Some(section) = Span::find(code, start, |span| *span) else { continue };
        let end = starts
            .get(index + 1)
            .map_or(section.end, |next| Address(*next & !mode_bit).clamp(start, section.end));
        builder.hints.unwind.push(Unwind { span: Span { start, end }, fragment: false });
    }
}
