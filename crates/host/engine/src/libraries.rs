//! Leads from an import to the export that satisfies it, and from an export back to its users.

use std::path::Path;
use std::sync::Arc;

use program::{Address, Export, Import, OpenOptions, Reference, Result};
use worker::{Outline, query};

use crate::{Engine, Program, View};

/// How many times one DLL may pass an export on to another.
const MAX_FORWARDS: usize = 4;

/// A program's libraries, under the names that it knows them by.
#[derive(Clone)]
pub(crate) struct Libraries(pub Vec<(String, Arc<Program>)>);

pub struct Provider {
    pub program: Arc<Program>,
    pub address: Address,
}

impl Libraries {
    fn named(&self, name: &str) -> Option<&Arc<Program>> {
        self.0.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, program)| program)
    }

    /// The import's own library is asked first, then all in the order that the program lists them.
    fn provider(&self, order: &[String], import: &Import) -> Option<Provider> {
        let mut programs = import
            .library
            .iter()
            .chain(order)
            .take_while(|_| !self.0.is_empty())
            .filter_map(|name| self.named(name));
        let ordinal = import.name.rsplit_once("_ordinal_").and_then(|(_, number)| number.parse().ok());
        let (mut program, mut export) = match ordinal {
            Some(ordinal) => {
                let program = self.named(import.library.as_ref()?)?;
                (
                    program,
                    program.facts().image.exports.iter().find(|export| export.ordinal == Some(ordinal))?,
                )
            }
            None => programs.find_map(|program| Some((program, program.export(&import.name)?)))?,
        };
        for _ in 0..MAX_FORWARDS {
            let Some((library, name)) = export.forwarded_to.as_ref().and_then(|to| to.rsplit_once('.'))
            else {
                break;
            };
            program = self.named(&format!("{library}.dll"))?;
            export = program.export(name)?;
        }
        Some(Provider { program: program.clone(), address: export.address })
    }

    /// What one library says about the functions that a program takes from it.
    pub fn offer(&self, name: &str, outline: &Outline) -> Result<Vec<u8>> {
        let Some(library) = self.named(name) else { return Ok(Vec::new()) };
        let taken = outline.imports.iter().filter_map(|import| {
            let provider =
                self.provider(&outline.libraries, import).filter(|it| Arc::ptr_eq(&it.program, library))?;
            Some((import.name.clone(), provider.address))
        });
        library.ask(&query::Offer(taken.collect()))
    }
}

impl Program {
    fn export(&self, name: &str) -> Option<&Export> {
        let exports = &self.facts().image.exports;
        let sorted = self.exports.get_or_init(|| {
            let mut indices = Vec::from_iter(0..exports.len());
            indices.sort_by_key(|index| &exports[*index].name);
            indices
        });
        let first = sorted.get(sorted.partition_point(|index| exports[*index].name.as_str() < name))?;
        Some(&exports[*first]).filter(|export| export.name == name)
    }
}

impl View {
    /// The export behind an import's slot or thunk, if the program was opened with its libraries.
    pub fn provider(&self, address: Address) -> Option<Provider> {
        let import = self.image().import_at(self.through_thunks(address).last()?)?;
        self.program.libraries().provider(&self.image().libraries, import)
    }
}

impl Engine {
    /// The references to an import or an export from other programs: the library that defines it, the
    /// program's other libraries, and every stored program that was opened with that library.
    pub fn references_elsewhere(&self, view: &View, address: Address) -> Result<Vec<(View, Vec<Reference>)>> {
        let Provider { program: definer, address } =
            view.provider(address).unwrap_or(Provider { program: view.program.clone(), address });
        let exports = definer.facts().image.exports.iter().filter(|export| export.address == address);
        let names: Vec<_> = exports.map(|export| &export.name).collect();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let dependents = self.shared.store.dependents(definer.sha256())?;
        let dependents =
            dependents.iter().filter_map(|id| self.open(Path::new(&id.0), &OpenOptions::default()).ok());
        let libraries = view.program.libraries().0.iter().map(|(_, library)| library.clone());
        let mut found: Vec<(View, _)> = Vec::new();
        for program in dependents.chain(libraries) {
            if program.id() == view.program.id()
                || found.iter().any(|(seen, _)| seen.program.id() == program.id())
            {
                continue;
            }
            let other = program.view()?;
            let leads_there = |import: &&Import| match other.provider(import.slot) {
                Some(provider) => provider.program.id() == definer.id() && provider.address == address,
                None => names.contains(&&import.name),
            };
            let imported = || other.image().imports.iter().find(leads_there).map(|import| import.slot);
            if let Some(target) = (program.id() == definer.id()).then_some(address).or_else(imported) {
                let references = other.references_to(target)?;
                found.push((other, references));
            }
        }
        Ok(found)
    }
}
