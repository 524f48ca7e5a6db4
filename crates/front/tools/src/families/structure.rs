//! What lies around the functions: gaps in the code, C++ classes and Windows resources.

use std::fmt;

use program::{Address, FileOffset, GapGuess, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::{List, bare};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

/// How many of a table's methods go into the text. JSON has them all.
const SHOWN_METHODS: usize = 100;

pub fn tools() -> Vec<Tool> {
    let gaps_are = "List the bytes among the code that no function claims. Each has a guess, which the filter also \
        matches: code, padding, text, pointers, high_entropy or data. Short padding is left out.";
    let classes_are =
        "List the managed classes, or the C++ ones that have virtual tables, with their bases and methods.";
    let resources_are = "List a Windows program's or an assembly's resources, or a package's files. read_memory reads one at its address.";
    vec![
        Tool::new("list_gaps", Effect::Read, gaps, gaps_are).command(
            "gaps",
            &[],
            &["firmware.bin --filter code"],
        ),
        Tool::new("list_classes", Effect::Read, classes, classes_are).command(
            "classes",
            &[],
            &["game.dll --filter player"],
        ),
        Tool::new("list_resources", Effect::Read, resources, resources_are).command(
            "resources",
            &[],
            &["setup.exe"],
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
struct GapItem {
    address: Address,
    size: u64,
    guess: GapGuess,
    /// The function that it follows.
    after: Option<String>,
}

fn gaps(context: &Context, input: List) -> Result<Page<GapItem>> {
    let view = context.view(&input.of.binary)?;
    let functions = &view.facts().functions;
    let items = view.facts().gaps.iter().map(|gap| {
        let before =
            functions[..functions.partition_point(|function| function.entry < gap.span.start)].last();
        let after = before.map(|function| view.name(function.entry).into_owned());
        GapItem { address: gap.span.start, size: gap.span.size(), guess: gap.guess, after }
    });
    input.paging.page(context.reader, "address, size, guess", items)
}

impl Item for GapItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.guess.name()].into_iter()
    }
}

impl fmt::Display for GapItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:>6} {}", self.address, self.size, self.guess.name())?;
        self.after.iter().try_for_each(|name| write!(f, " (after {name})"))
    }
}

#[derive(Serialize, JsonSchema)]
struct ClassItem {
    name: String,
    /// Of its type information.
    address: Address,
    bases: Vec<String>,
    vtables: Vec<TableItem>,
}

#[derive(Serialize, JsonSchema)]
struct TableItem {
    address: Address,
    /// Where in an object the pointer to it is.
    offset: u64,
    /// Null for an empty slot.
    methods: Vec<Option<MethodItem>>,
}

#[derive(Serialize, JsonSchema)]
struct MethodItem {
    address: Address,
    name: String,
}

fn classes(context: &Context, input: List) -> Result<Page<ClassItem>> {
    let view = context.view(&input.of.binary)?;
    let method = |address: &Address| {
        let name = view
            .image()
            .import_at(*address)
            .map_or_else(|| view.name(*address).into_owned(), |it| bare(&it.name));
        let name = if view.facts().managed.is_some() {
            name.rsplit('.').next().unwrap_or_default().into()
        } else {
            name
        };
        (address.0 != 0).then_some(MethodItem { address: *address, name })
    };
    let table = |it: &program::VirtualTable| TableItem {
        address: it.address,
        offset: it.offset,
        methods: it.methods.iter().map(method).collect(),
    };
    let items = view.facts().classes.iter().map(|class| ClassItem {
        name: class.name.clone(),
        address: class.address,
        bases: class.bases.clone(),
        vtables: class.tables.iter().map(table).collect(),
    });
    input.paging.page(context.reader, "class: bases; each virtual table, with its methods in order", items)
}

impl Item for ClassItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.bases.iter().chain([&self.name]).map(String::as_str)
    }
}

impl fmt::Display for ClassItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name, if self.bases.is_empty() { "" } else { ": " }, self.bases.join(", "))?;
        let mut room = SHOWN_METHODS;
        for table in self.vtables.iter().take(SHOWN_METHODS) {
            let names =
                table.methods.iter().take(room).map(|method| method.as_ref().map_or("0", |it| &it.name));
            let more = if table.methods.len() > room { " …" } else { "" };
            write!(f, "; {} [{}{more}]", table.address, names.collect::<Vec<_>>().join(", "))?;
            room = room.saturating_sub(table.methods.len());
        }
        Ok(())
    }
}

#[derive(Serialize, JsonSchema)]
struct ResourceItem {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    language: u32,
    address: Address,
    size: u64,
    file_offset: Option<FileOffset>,
}

fn resources(context: &Context, input: List) -> Result<Page<ResourceItem>> {
    let view = context.view(&input.of.binary)?;
    let items = view.image().resources.iter().map(|it| ResourceItem {
        kind: it.kind.clone(),
        name: it.name.clone(),
        language: it.language,
        address: it.span.start,
        size: it.span.size(),
        file_offset: view.image().file_offset(it.span.start),
    });
    input.paging.page(context.reader, "address, size, type/name/language", items)
}

impl Item for ResourceItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.kind.as_str(), self.name.as_str()].into_iter()
    }
}

impl fmt::Display for ResourceItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:>8} {}/{}/{}",
            self.address,
            self.size,
            bare(&self.kind),
            bare(&self.name),
            self.language
        )
    }
}
