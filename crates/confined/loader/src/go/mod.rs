//! Go's table of functions, which its runtime needs and so no stripping removes.

mod frames;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use gobin::GoBinary;
use gobin::structures::PclntabVersion;
use program::{
    Address, Arch, Declarations, FileOffset, Language, Memory, Sources, Span, Symbol, SymbolKind, Unwind,
    Warning,
};

use crate::Loaded;
use crate::builder::{MAX_NAME_BYTES, MAX_SYMBOLS, prefix};

/// How far into a segment Go's linker puts its marks.
const MARKED_BYTES: u32 = 64 << 10;
const MARKS: &[&[u8]] = &[b"\xff Go buildinf:", b"\xff Go build ID: "];

/// A quick test, since the real one may search the whole file.
fn may_be_go(memory: Memory) -> bool {
    let image = memory.image;
    let starts =
        image.sections.iter().map(|it| it.span.start).chain(image.segments.iter().map(|it| it.span.start));
    let is_marked = |start: Address| {
        let bytes = prefix(memory.rest(start), MARKED_BYTES);
        (0..bytes.len())
            .step_by(16)
            .any(|at| bytes[at] == 0xff && MARKS.iter().any(|mark| bytes[at..].starts_with(mark)))
    };
    image.sections.iter().any(|section| section.name.contains("gopclntab")) || starts.take(128).any(is_marked)
}

pub fn read(loaded: &mut Loaded, bytes: &[u8]) -> Option<Declarations> {
    if loaded.rewritten.is_some() || !may_be_go(Memory { image: &loaded.image, bytes }) {
        return None;
    }
    let binary = GoBinary::parse(bytes);
    let Some((table, text)) = binary.as_ref().and_then(|binary| binary.pclntab().zip(binary.text_va()))
    else {
        loaded.warnings.push(Warning::new("this is a Go program, but its function table cannot be read"));
        return None;
    };
    // Relocations may have moved the stated address already.
    let is_code = |at: &Address| loaded.image.segment(*at).is_some_and(|segment| segment.permissions.execute);
    let text = Some(Address(text) + loaded.shift).filter(is_code).unwrap_or(Address(text));
    let entries: Vec<_> = table.func_entries().take(MAX_SYMBOLS).collect();
    let (mut name_bytes, mut end, mut go_frames) = (0, 0, BTreeMap::new());
    let data = binary.as_ref().and_then(|it| it.moduledata()?.gofunc).map(Address);
    let data = data.map(|it| Some(it + loaded.shift).filter(|it| loaded.image.is_mapped(*it)).unwrap_or(it));
    for (index, (offset, record)) in entries.iter().enumerate() {
        let name = table.parse_func(*record).and_then(|function| table.func_name(function.name_off as u32));
        let Some(name) = name.filter(|name| name.len() < MAX_NAME_BYTES && name_bytes < bytes.len()) else {
            continue;
        };
        name_bytes += name.len();
        end = end.max(table.functab_offset + *record as usize);
        let address = text + u64::from(*offset);
        let size = entries.get(index + 1).map_or(0, |next| next.0.saturating_sub(*offset)).into();
        loaded.hints.symbols.push(Symbol {
            name: name.into(),
            address,
            size: 0,
            kind: SymbolKind::Function,
            global: true,
        });
        if let Some((Ok(size), function)) = table.parse_func(*record).map(|it| (u32::try_from(it.args), it)) {
            let place = |number| {
                Some(data? + u64::from(table.funcdata_at(&function, number).filter(|it| *it != u32::MAX)?))
            };
            let places = [frames::POINTER_MAPS, frames::ARGUMENT_LIST].map(place);
            go_frames.insert(address, frames::read(Memory { image: &loaded.image, bytes }, size, places));
        }
        loaded.hints.unwind.push(Unwind { span: Span::new(address, size), fragment: false });
    }
    let start = loaded.image.address_of(FileOffset(table.offset as u64));
    // The names of functions and source files are left to be listed as strings.
    let tables =
        start.map(|start| Span { start: start + table.pctab_offset as u64, end: start + end as u64 });
    loaded.hints.metadata.extend(tables.filter(|span| span.size() > 0));

    let has = |name: &str| loaded.hints.symbols.iter().any(|symbol| symbol.name.starts_with(name));
    let uses_registers = match (loaded.image.arch, table.version) {
        (Arch::X86_64 | Arch::AArch64, PclntabVersion::Go118 | PclntabVersion::Go120) => true,
        (Arch::X86_64, PclntabVersion::Go116) => has("runtime.spillArgs"),
        _ => false,
    };
    loaded.image.language = Language::Go { uses_registers };
    let binary = binary.as_ref()?;
    loaded.image.sources = sources(binary, table.file_names().take(MAX_SYMBOLS).collect());
    Some(Declarations { go_frames, ..types::read(loaded, bytes, binary) })
}

fn sources(binary: &GoBinary, files: Vec<&str>) -> Sources {
    const MAX_LISTED: usize = 10_000;
    let is_short = |text: &str| (1..MAX_NAME_BYTES).contains(&text.len());
    let built = binary.build_info().into_iter();
    let modules = built.flat_map(|it| {
        it.main_module.map(|name| (name, it.main_version)).into_iter().chain(it.dependencies())
    });
    let modules = modules
        .filter(|it| is_short(it.0))
        .map(|(name, version)| (name.into(), version.filter(|it| is_short(it)).map(Into::into)));
    let root = files.iter().find_map(|it| it.strip_suffix("runtime/proc.go"));
    // With `-trimpath`, the standard library's paths start with the package's, and the others with a module's.
    let main = binary.build_info().and_then(|it| it.main_module);
    let is_standard = |file: &str| match root {
        Some("") => {
            file.split_once('/').is_some_and(|it| !it.0.contains('.'))
                && main.is_none_or(|it| !file.starts_with(&format!("{it}/")))
        }
        root => root.is_some_and(|it| file.starts_with(it)),
    };
    let own = files.iter().filter(|it| is_short(it) && !it.starts_with(['<', '?']) && !is_standard(it));
    Sources {
        modules: BTreeSet::from_iter(modules.take(MAX_LISTED)).into_iter().collect(),
        files: BTreeSet::from_iter(own.take(MAX_LISTED)).into_iter().map(|it| (*it).into()).collect(),
    }
}
