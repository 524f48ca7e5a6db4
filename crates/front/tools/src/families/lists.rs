//! What a program has: functions, strings, imports, exports and sections.

use std::fmt;

use program::{Address, Encoding, FileOffset, FunctionKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Elsewhere, List, bare, quote};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "list_functions",
            Effect::Read,
            functions,
            "List the functions, by address. One without a name is sub_ADDRESS.",
        )
        .command("functions", &[], &["/bin/ls", "/bin/ls --filter '/^str/' --json"]),
        Tool::new(
            "list_strings",
            Effect::Read,
            strings,
            "List the ASCII, UTF-8, UTF-16 and UTF-32 strings. xrefs on an address finds the code that uses one. A file that is no program has offsets.",
        )
        .command("strings", &[], &["/bin/ls --filter usage"]),
        Tool::new(
            "list_imports",
            Effect::Read,
            imports,
            "List what the program takes from libraries. An address is that of the import's slot.",
        )
        .command("imports", &[], &["/bin/ls", "setup.exe --filter kernel32"]),
        Tool::new("list_exports", Effect::Read, exports, "List what the program offers to others.").command(
            "exports",
            &[],
            &["libz.so.1 --filter inflate"],
        ),
        Tool::new(
            "list_sections",
            Effect::Read,
            sections,
            "List the sections, or the segments of a file that has none.",
        )
        .command("sections", &[], &["/bin/ls"]),
    ]
}

#[derive(Serialize, JsonSchema)]
struct FunctionItem {
    address: Address,
    name: String,
    size: u64,
    kind: FunctionKind,
    /// Which library it is of.
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<String>,
    /// Only its place or a part of its code says so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    doubtful: bool,
    /// The file's own spelling, such as a mangled name.
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<String>,
    /// Of .NET's metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Functions {
    #[serde(flatten)]
    list: List,
    /// Leave out thunks, and what is surely a library's.
    own: Option<bool>,
}

fn functions(context: &Context, Functions { list: input, own }: Functions) -> Result<Page<FunctionItem>> {
    let view = context.view(&input.of.binary)?;
    let item = |function: &program::Function| FunctionItem {
        address: function.entry,
        name: view.name(function.entry).into_owned(),
        size: function.size(),
        kind: function.kind,
        library: function.library.as_ref().map(|it| it.name.clone()),
        doubtful: function.library.as_ref().is_some_and(|it| it.is_doubtful),
        symbol: view.facts().name_at(function.entry).and_then(|name| name.symbol.clone()),
        token: view
            .facts()
            .managed
            .as_ref()
            .and_then(|it| it.token(function.entry))
            .map(|it| format!("{it:#010x}")),
        tags: view.tags(function.entry).map(Into::into).collect(),
    };
    let is_own = |it: &program::Function| {
        it.thunk_to.is_none()
            && it.library.as_ref().map_or(it.kind == FunctionKind::Code, |it| it.is_doubtful)
    };
    let all = Vec::from_iter(view.facts().functions.iter().filter(|it| own != Some(true) || is_own(it)));
    input.paging.page_of(context.reader, "address, size, name", &all, |it| item(it))
}

impl Item for FunctionItem {
    fn address(&self) -> Option<Address> {
        Some(self.address)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.symbol.as_deref().into_iter().chain([self.name.as_str()])
    }
}

impl fmt::Display for FunctionItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:>6} {}", self.address, self.size, self.name)?;
        self.token.iter().try_for_each(|token| write!(f, " token:{token}"))?;
        self.tags.iter().try_for_each(|tag| write!(f, " #{}", bare(tag)))?;
        match &self.library {
            Some(library) => {
                write!(f, " (library{} {})", if self.doubtful { "?" } else { ":" }, bare(library))
            }
            None if self.kind == FunctionKind::Code => Ok(()),
            None => write!(f, " ({})", self.kind),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct StringItem {
    address: Address,
    text: String,
    encoding: Encoding,
}

fn strings(context: &Context, input: List) -> Result<Page<StringItem>> {
    let item = |it: &program::FoundString| StringItem {
        address: it.address,
        text: it.text.clone(),
        encoding: it.encoding,
    };
    match context.view(&input.of.binary) {
        Err(error) if error.code == program::ErrorCode::UnsupportedFile => {
            let strings = context.engine.file_strings(&context.file(&input.of.binary)?)?;
            input.paging.page_of(context.reader, "offset, text (L marks UTF-16)", &strings, item)
        }
        view => input.paging.page_of(
            context.reader,
            "address, text (L marks UTF-16)",
            &view?.facts().strings,
            item,
        ),
    }
}

impl Item for StringItem {
    fn address(&self) -> Option<Address> {
        Some(self.address)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.text.as_str()].into_iter()
    }
}

impl fmt::Display for StringItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.address, if self.encoding.is_wide() { "L" } else { "" }, quote(&self.text))
    }
}

#[derive(Serialize, JsonSchema)]
struct ImportItem {
    name: String,
    address: Address,
    library: Option<String>,
    /// The export that satisfies it, if the file was opened with a root.
    provider: Option<Elsewhere>,
}

fn imports(context: &Context, input: List) -> Result<Page<ImportItem>> {
    let view = context.view(&input.of.binary)?;
    let item = |it: &program::Import| ImportItem {
        name: it.name.clone(),
        address: it.slot,
        library: it.library.clone(),
        provider: Elsewhere::behind(&view, it.slot),
    };
    input.paging.page(
        context.reader,
        "address, name, library",
        view.image().distinct_imports().into_iter().map(item),
    )
}

impl Item for ImportItem {
    fn address(&self) -> Option<Address> {
        Some(self.address)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.library.as_deref().into_iter().chain([self.name.as_str()])
    }
}

impl fmt::Display for ImportItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.address, bare(&self.name))?;
        match (&self.provider, &self.library) {
            (Some(provider), _) => write!(f, " -> {provider}"),
            (None, library) => library.iter().try_for_each(|library| write!(f, " ({})", bare(library))),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct ExportItem {
    name: String,
    address: Address,
    ordinal: Option<u32>,
    forwarded_to: Option<String>,
}

fn exports(context: &Context, input: List) -> Result<Page<ExportItem>> {
    let view = context.view(&input.of.binary)?;
    let items = view.image().exports.iter().cloned();
    let items = items.map(|it| ExportItem {
        name: it.name,
        address: it.address,
        ordinal: it.ordinal,
        forwarded_to: it.forwarded_to,
    });
    input.paging.page(context.reader, "address, name", items)
}

impl Item for ExportItem {
    fn address(&self) -> Option<Address> {
        Some(self.address)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.forwarded_to.as_deref().into_iter().chain([self.name.as_str()])
    }
}

impl fmt::Display for ExportItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.address, bare(&self.name))?;
        self.forwarded_to.iter().try_for_each(|target| write!(f, " -> {}", bare(target)))
    }
}

#[derive(Serialize, JsonSchema)]
struct SectionItem {
    name: String,
    address: Address,
    size: u64,
    permissions: String,
    file_offset: Option<FileOffset>,
}

fn sections(context: &Context, input: List) -> Result<Page<SectionItem>> {
    let view = context.view(&input.of.binary)?;
    let items = view.image().layout().into_iter().map(|section| SectionItem {
        name: section.name,
        address: section.span.start,
        size: section.span.size(),
        permissions: section.permissions.to_string(),
        file_offset: view.image().file_offset(section.span.start),
    });
    input.paging.page(context.reader, "address, size, permissions, name", items)
}

impl Item for SectionItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter()
    }
}

impl fmt::Display for SectionItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:10} {:>9} {} {}", self.address, self.size, self.permissions, bare(&self.name))
    }
}
