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
use std::path::Path;

use engine::{NewFile, Outputs, Source, View};
use program::{Error, Function, Result};
use render::compiling::Needs;

use self::names::Names;
use self::survey::Survey;

const MAX_FILE_NAME_BYTES: usize = 100;
const OTHER_FILES: [&str; 3] = ["program.h", "data.c", "Makefile"];

/// Returns how many functions there are, and how many of them failed.
pub fn write(view: &View, folder: &Path, outputs: &Outputs) -> Result<(usize, usize)> {
    let names = Names::new(view)?;
    let functions =
        Vec::from_iter(view.facts().functions.iter().filter(|it| names.import(it.entry).is_none()));
    let file_of = |function: &Function| {
        let stem = names.of(function.entry);
        let stem = &stem[..stem.floor_char_boundary(MAX_FILE_NAME_BYTES)];
        format!("functions/{:x}_{stem}.c", function.entry.0)
    };
    let path_of = |function: &Function| folder.join(file_of(function));
    let others = Vec::from_iter(OTHER_FILES.into_iter().chain(index::FILES).map(|name| folder.join(name)));
    let paths = BTreeSet::from_iter(functions.iter().map(|it| path_of(it)).chain(others.clone()));
    // What an earlier export wrote under a name that has since changed.
    let present =
        fs::read_dir(folder.join("functions")).into_iter().flatten().flatten().map(|entry| entry.path());
    let obsolete = outputs.written_among(present.filter(|path| !paths.contains(path)));
    outputs.check(paths.iter().chain(&obsolete))?;

    let (mut survey, failures) = Survey::take(view, &names, &functions)?;
    let data = data::Data::gather(view, &names, &survey)?;
    survey.settle(&data)?;

    let (mut needs, mut new_files) = (Needs::default(), Vec::new());
    let compile = |function: &Function| match failures.get(&function.entry) {
        Some(error) => Err(error.clone()),
        None => view.decompile_for_compiling(function, |tree| fit::apply(&survey, tree), &|at| names.of(at)),
    };
    let mut failed = 0;
    view.for_each_function(
        &functions,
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
            new_files.push(NewFile::new(path_of(function), text));
            Ok::<_, Error>(())
        },
    )?;
    let texts = [header::text(&survey, needs)?, data.text(&survey), makefile::text(view, &names)];
    let texts = texts.into_iter().chain(index::texts(view, &names, &functions, &file_of)?);
    new_files.extend(others.into_iter().zip(texts).map(|(path, text)| NewFile::new(path, text)));
    outputs.write(&new_files, &obsolete)?;
    Ok((functions.len(), failed))
}

/// So that the rest still links.
fn stand_in(name: &str, error: &Error) -> String {
    format!(
        "{}\nuintptr_t {name}()\n{{\n  __builtin_trap();\n}}",
        Source::comment(&format!("error: {error}"))
    )
}
