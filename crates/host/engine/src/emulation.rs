//! Running a program's code in a worker, and keeping what that has unpacked.

use std::sync::Arc;
use std::time::Duration;

use program::calling::Shape;
use program::emulation::{Bytes, Run, Setup, Value};
use program::{Address, Error, ErrorCode, Format, Layout, OpenOptions, Result, Role};
use worker::{Side, query};

use crate::opened::QUICK;
use crate::{Engine, File, Program, View};

impl View {
    pub fn shape(&self, address: Address) -> Result<Shape> {
        self.ask_within(&query::Shape(address), QUICK)
    }

    pub fn system_names(&self) -> Result<Vec<String>> {
        self.program.ask(&query::SystemNames)
    }

    /// Makes one run for each list of arguments. `timeout` is for all together, and defaults to the engine's.
    pub fn emulate(
        &self,
        setup: Setup,
        inputs: Vec<Vec<Value>>,
        timeout: Option<Duration>,
    ) -> Result<Vec<Run>> {
        let gone = |error| {
            Error::new(ErrorCode::Storage, format!("the store's copy of a library cannot be read: {error}"))
        };
        let (libraries, count) = (&self.program.libraries().0, inputs.len());
        let contents = libraries
            .iter()
            .map(|(_, it)| std::fs::read(it.sample()).map_err(gone))
            .collect::<Result<Vec<_>>>()?;
        let sides = libraries.iter().zip(&contents).map(|((name, _), bytes)| Side {
            role: Role::Library,
            name,
            bytes,
        });
        let timeout = timeout.unwrap_or(self.program.shared.settings.timeout);
        let runs: Vec<Run> = self.ask_within(&query::Emulate(setup, inputs, sides.collect()), timeout)?;
        if runs.len() == count { Ok(runs) } else { Err(crate::analysis::malformed()) }
    }
}

impl Engine {
    /// Stores memory as a program of its own. `entry` counts if it is inside.
    pub fn adopt(
        &self,
        parent: &Program,
        memory: &Bytes,
        entry: Address,
        recipe: String,
    ) -> Result<Arc<Program>> {
        let image = &parent.facts().image;
        let stem = parent.file_name().replace(|c: char| !c.is_alphanumeric() && !".-_".contains(c), "_");
        let name = format!("{}@{}", program::text::shorten(&stem, 50), memory.address);
        let file = self.keep_recovered(&File::of(parent), &memory.bytes, &name, recipe)?;
        let whole = file.options.clone();
        let entry = Some(entry).filter(|it| program::Span::new(memory.address, memory.size).contains(*it));
        let placed = OpenOptions { base: Some(memory.address), entry, ..whole.clone() };
        let raw = OpenOptions { arch: Some(image.arch), layout: Some(Layout::Raw), ..placed.clone() };
        let first = match image.is_mapped(memory.address) {
            true if image.format == Format::Pe => OpenOptions { layout: Some(Layout::Memory), ..placed },
            true => raw.clone(),
            false => whole,
        };
        let open = |options| {
            let mut file = file.clone();
            file.options = options;
            self.open_file(&file)
        };
        open(first).or_else(|_| open(raw))
    }
}
