//! Writes the program as a project in C: a file for each function, a header, the data, a Makefile and lists to search.
//!
//! Each function is decompiled alone, and has its own idea of the types of all that it names. So `survey` first reads
//! them all and settles on one type for each name, and `fit` then casts where a function disagrees.

mod data;
mod fit;
mod header;
mod index;
mod makefile;
mod names;
mod survey;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use engine::{NewFile, Outputs, Source, View};
use program::{Error, Function, Result};
use render::compiling::Needs;

use self::names::Names;
use self::survey::Survey;

const MAX_FILE_NAME_BYTES: usize = 100;
const OTHER_FILES: [&str; 3] = ["program.h", "data.c", "Makefile"];

pub struct Project<'p> {
    view: &'p View,
    folder: &'p Path,
    names: Names<'p>,
    functions: Vec<&'p Function>,
}

/// Returns how many functions there are, and how many of them failed.
pub fn write(view: &View, folder: &Path, outputs: &Outputs) -> Result<(usize, usize)> {
    let project = Project::new(view, folder)?;
    let paths = BTreeSet::from_iter(
        project.functions.iter().map(|it| project.path_of(it)).chain(project.other_paths()),
    );
    // What an earlier export wrote under a name that has since changed.
    let present =
        fs::read_dir(folder.join("functions")).into_iter().flatten().flatten().map(|entry| entry.path());
    let obsolete = outputs.written_among(present.filter(|path| !paths.contains(path)));
    outputs.check(paths.iter().chain(&obsolete))?;
    let (files, failed) = project.files()?;
    outputs.write(&files, &obsolete)?;
    Ok((project.function_count(), failed))
}

impl<'p> Project<'p> {
    pub fn new(view: &'p View, folder: &'p Path) -> Result<Self> {
        let names = Names::new(view)?;
        let functions = view.facts().functions.iter().filter(|it| names.import(it.entry).is_none()).collect();
        Ok(Self { view, folder, names, functions })
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    fn file_of(&self, function: &Function) -> String {
        let stem = self.names.of(function.entry);
        let stem = &stem[..stem.floor_char_boundary(MAX_FILE_NAME_BYTES)];
        format!("functions/{:x}_{stem}.c", function.entry.0)
    }

    fn path_of(&self, function: &Function) -> PathBuf {
        self.folder.join(self.file_of(function))
    }

    fn other_paths(&self) -> impl Iterator<Item = PathBuf> {
        OTHER_FILES.into_iter().chain(index::FILES).map(|name| self.folder.join(name))
    }

    /// Also returns how many functions have failed.
    pub fn files(&self) -> Result<(Vec<NewFile>, usize)> {
        let Self { view, names, functions, .. } = self;
        let (mut survey, failures) = Survey::take(view, names, functions)?;
        let data = data::Data::gather(view, names, &survey)?;
        survey.settle(&data)?;

        let (mut needs, mut new_files) = (Needs::default(), Vec::new());
        let compile = |function: &Function| match failures.get(&function.entry) {
            Some(error) => Err(error.clone()),
            None => {
                view.decompile_for_compiling(function, |tree| fit::apply(&survey, tree), &|at| names.of(at))
            }
        };
        let mut failed = 0;
        view.for_each_function(
            functions,
            compile,
            || {},
            |function, source| {
                failed += usize::from(source.is_err());
                let code = match source {
                    Ok(source) => {
                        source.tree.iter().for_each(|tree| needs.add_function(tree, &source.variables));
                        source.lines.join("\n")
                    }
                    Err(error) => stand_in(&names.of(function.entry), &error),
                };
                let text = format!(
                    "// {}, from {}.\n#include \"../program.h\"\n\n{code}\n",
                    crate::MARK,
                    function.entry
                );
                new_files.push(NewFile::new(self.path_of(function), text));
                Ok::<_, Error>(())
            },
        )?;
        let texts = [header::text(&survey, needs)?, data.text(&survey), makefile::text(view, names)];
        let texts = texts.into_iter().chain(index::texts(view, names, functions, &|it| self.file_of(it))?);
        new_files.extend(self.other_paths().zip(texts).map(|(path, text)| NewFile::new(path, text)));
        Ok((new_files, failed))
    }
}

/// So that the rest still links.
fn stand_in(name: &str, error: &Error) -> String {
    format!(
        "{}\nuintptr_t {name}()\n{{\n  __builtin_trap();\n}}",
        Source::comment(&format!("error: {error}"))
    )
}
