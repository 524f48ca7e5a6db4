//! What each command does, and what they share.

pub mod analyze;
pub mod annotate;
pub mod ask;
pub mod call;
pub mod check;
pub mod decompile;
pub mod derived;
pub mod diff;
pub mod doctor;
pub mod document;
pub mod fleet;
pub mod patch;
pub mod reference;
pub mod review;
mod rule_files;
pub mod script;
pub mod serve;
pub mod setup;
pub mod signatures;
pub mod upkeep;
pub mod verify;
mod watch;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use engine::{Companions, Engine, Program, View};
use program::{Address, Arch, Error, Layout, OpenOptions, Result};
use serde_json::{Map, Value};
use tools::{Context, Reader, Registry};

use crate::config::{self, Limits};
use crate::output::{self, Printer};

pub struct Session {
    pub registry: Registry,
    pub printer: Printer,
    pub limits: Limits,
}

impl Session {
    fn engine(&self) -> Result<Engine> {
        Engine::new(config::settings(&self.limits)?)
    }

    pub fn run_on_store(&self, tool: &str, arguments: Value) -> Result<ExitCode> {
        self.printer
            .result(&*self.registry.find(tool)?.call(&context(&self.engine()?, Reader::Person), arguments)?);
        Ok(ExitCode::SUCCESS)
    }

    /// Runs a tool on a file for the person at the command line, and prints the result.
    fn run_tool(
        &self,
        engine: Engine,
        tool: &str,
        file: &Path,
        mut arguments: Map<String, Value>,
    ) -> Result<ExitCode> {
        let work = || {
            // JSON cannot hold every path, but it can hold the id of the program there.
            let by_id = || engine.open(file, &OpenOptions::default()).map(|program| program.id().0.clone());
            arguments
                .insert("binary".into(), file.to_str().map_or_else(by_id, |path| Ok(path.into()))?.into());
            let print = |text: &str| output::above_spinner(|| self.printer.text(text));
            let context = Context {
                print_early: (!self.printer.json).then_some(&print),
                ..context(&engine, Reader::Person)
            };
            self.registry.find(tool)?.call(&context, arguments.into())
        };
        let result = output::while_waiting(format!("reading {}", file.display()), work)?;
        // Freeing a large program takes a while, so it is done beside the printing.
        std::thread::scope(|scope| {
            scope.spawn(|| drop(engine));
            self.printer.result(&*result);
        });
        Ok(ExitCode::SUCCESS)
    }
}

fn context(engine: &Engine, reader: Reader) -> Context<'_> {
    Context { may_patch: true, is_user: true, ..Context::new(engine, config::user(), reader) }
}

/// The text of a file, or of standard input for `-`.
fn read_input(path: &Path) -> Result<String> {
    let (mut bytes, name) =
        (Vec::new(), if path == "-" { "standard input".into() } else { path.to_string_lossy() });
    let read = if path == "-" {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    let bytes = read.map_err(|error| Error::not_found(format!("cannot read it: {error}")));
    bytes.and_then(|bytes| program::text::decode(&bytes)).map_err(|error| error.about(name))
}

/// In order, and without the folder `skipped`. A link to a folder is not followed.
fn files_under(folder: &Path, skipped: Option<&Path>) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries
        .map_err(|error| Error::not_found(format!("cannot read it: {error}")).about(folder.display()))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    let mut files = Vec::new();
    for (path, is_folder) in entries.iter().map(|it| (it.path(), it.file_type().is_ok_and(|it| it.is_dir())))
    {
        match is_folder {
            true if path.canonicalize().ok().as_deref() == skipped => {}
            // One that cannot be read fails by itself later, as a file would.
            true => files.extend(files_under(&path, skipped).unwrap_or_else(|_| vec![path])),
            false => files.extend(Some(path).filter(|it| !it.is_dir())),
        }
    }
    Ok(files)
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Loading (remembered for the file)")]
pub struct Loading {
    /// The processor, if the file does not say or says wrongly
    #[arg(long)]
    arch: Option<Arch>,
    /// The address to load the file at
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    base: Option<Address>,
    /// The address at which execution starts
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    entry: Option<Address>,
    /// Which program to take from a file that holds several
    #[arg(long)]
    slice: Option<String>,
    /// How the bytes are arranged: as a `file`, as a PE is in `memory`, or `raw`
    #[arg(long, value_parser = layout)]
    layout: Option<Layout>,
    /// A part of firmware's memory: flash:START+SIZE@FILE_OFFSET, ram:START+SIZE or device:START+SIZE
    #[arg(long = "region", value_name = "REGION")]
    regions: Vec<program::Region>,
    /// That of its strings, such as 1251 or gbk
    #[arg(long, value_name = "NAME")]
    code_page: Option<String>,
    #[command(flatten)]
    side_files: SideFiles,
}

#[derive(clap::Args)]
pub struct SideFiles {
    /// Its DWARF or PDB file, if that is not beside it
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// A .sig file of library functions, ours or FLIRT's, or a folder of them
    #[arg(long, value_name = "PATH", value_parser = path)]
    signatures: Option<PathBuf>,
    /// A folder or an archive that has its libraries
    #[arg(long, value_name = "PATH", value_parser = path)]
    root: Option<PathBuf>,
    /// The chip's SVD file, which names its registers
    #[arg(long, value_name = "FILE", value_parser = path)]
    svd: Option<PathBuf>,
}

impl SideFiles {
    fn companions(&self) -> Companions {
        let Self { debug_file, signatures, root, svd } = self;
        Companions {
            debug_file: debug_file.clone(),
            signatures: signatures.clone(),
            root: root.clone(),
            svd: svd.clone(),
            only: None,
        }
    }
}

/// Unlike clap's own parser, this takes the empty path.
fn path(text: &str) -> std::result::Result<PathBuf, std::convert::Infallible> {
    Ok(text.into())
}

fn layout(text: &str) -> std::result::Result<Layout, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "choose from file, memory and raw")
}

fn address(text: &str) -> std::result::Result<Address, &'static str> {
    program::text::parse_number(text).map(Address).ok_or("give an address such as 0x401000")
}

impl Loading {
    fn open(&self, engine: &Engine, file: &Path) -> Result<View> {
        output::while_waiting(format!("analysing {}", file.display()), || {
            self.open_quietly(engine, file)?.view()
        })
    }

    fn open_quietly(&self, engine: &Engine, file: &Path) -> Result<Arc<Program>> {
        engine.open_with(file, &self.options(), &self.side_files.companions())
    }

    fn options(&self) -> OpenOptions {
        OpenOptions {
            arch: self.arch,
            base: self.base,
            entry: self.entry,
            slice: self.slice.clone(),
            layout: self.layout,
            regions: self.regions.clone(),
            code_page: self.code_page.clone(),
            ..OpenOptions::default()
        }
    }
}
