//! Writes the program as a folder of C: a file for each function, and one header that they all include.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use engine::{NewFile, Outputs, Source, View};
use program::{Address, Function, FunctionType, Result, Type};
use render::compiling::{self, Arity, Helper, Needs, PRELUDE, identifier};

const MAX_FILE_NAME_BYTES: usize = 100;

/// What the header must declare.
#[derive(Default)]
struct Header {
    needs: Needs,
    /// Of the functions that have been decompiled.
    signatures: BTreeMap<Address, FunctionType>,
    mentions: BTreeSet<Address>,
    /// The type as which each global without one of its own is used.
    globals: HashMap<Address, Type>,
}

/// Returns how many functions there are, and how many of them failed.
pub fn write(view: &View, folder: &Path, outputs: &Outputs) -> Result<(usize, usize)> {
    let names = identifiers(view);
    let name = |address: Address| -> Cow<str> {
        let real = view
            .through_thunks(address)
            .last()
            .filter(|real| view.image().import_at(*real).is_some())
            .unwrap_or(address);
        names.get(&real).map_or_else(|| identifier(&view.name(real)).into(), |name| name.as_str().into())
    };
    let is_stub = |function: &&Function| {
        view.through_thunks(function.entry).any(|at| view.image().import_at(at).is_some())
    };
    let functions: Vec<_> = view.facts().functions.iter().filter(|it| !is_stub(it)).collect();
    let path_of = |function: &Function| {
        let stem = name(function.entry);
        let stem = &stem[..stem.floor_char_boundary(MAX_FILE_NAME_BYTES)];
        folder.join("functions").join(format!("{:x}_{stem}.c", function.entry.0))
    };
    let header = folder.join("program.h");
    let paths = BTreeSet::from_iter(functions.iter().map(|it| path_of(it)).chain([header.clone()]));
    // What an earlier export wrote under a name that has since changed.
    let present =
        fs::read_dir(folder.join("functions")).into_iter().flatten().flatten().map(|entry| entry.path());
    let obsolete = outputs.written_among(present.filter(|path| !paths.contains(path)));
    outputs.check(paths.iter().chain(&obsolete))?;

    let (mut needs, mut failed, mut new_files) = (Header::default(), 0, Vec::new());
    view.for_each_function(
        &functions,
        |function| view.decompile_for_compiling(function, &name),
        || {},
        |function, source| {
            failed += usize::from(source.is_err());
            let code = match source {
                Ok(source) => needs.add(source),
                Err(error) => Source::comment(&format!("error: {error}")),
            };
            let text = format!(
                "// {}, from {}.\n#include \"../program.h\"\n\n{code}\n",
                crate::MARK,
                function.entry
            );
            new_files.push(NewFile::new(path_of(function), text));
            Ok::<_, program::Error>(())
        },
    )?;
    new_files.push(NewFile::new(header, needs.text(view, &|address| name(address).into_owned())?));
    outputs.write(&new_files, &obsolete)?;
    Ok((functions.len(), failed))
}

/// For each thing whose name is not unique as a C identifier, one that is.
fn identifiers(view: &View) -> HashMap<Address, String> {
    let named = view
        .facts()
        .names
        .iter()
        .map(|name| name.address)
        .chain(view.facts().functions.iter().map(|it| it.entry));
    let named: BTreeSet<_> =
        named.chain(view.knowledge().names().map(|(rva, _)| view.image().address(rva))).collect();
    let is_import = |at: &Address| view.through_thunks(*at).any(|at| view.image().import_at(at).is_some());
    let mut taken: HashSet<_> =
        named.iter().filter(|at| is_import(at)).map(|at| identifier(&view.name(*at))).collect();
    let own = named.into_iter().filter(|at| !is_import(at)).map(|at| (at, identifier(&view.name(at))));
    own.filter(|(_, name)| !taken.insert(name.clone()))
        .map(|(at, name)| (at, format!("{name}_{:x}", at.0)))
        .collect()
}

impl Header {
    /// Returns the function's text.
    fn add(&mut self, source: Source) -> String {
        if let Some(tree) = &source.tree {
            self.needs.add_function(tree, &source.variables);
            self.signatures.insert(source.entry, compiling::signature(tree));
        }
        self.mentions.extend(source.mentions.into_keys());
        for (address, ty) in source.globals {
            let is_better = |known: &Type| ty.pointee().is_some() && known.pointee().is_none();
            if self.globals.get(&address).is_none_or(is_better) {
                self.globals.insert(address, compiling::scalar(&ty));
            }
        }
        source.lines.join("\n")
    }

    /// All that the functions mention, with its type if that is known.
    fn types(&self, view: &View) -> Result<Vec<(Address, Option<Type>)>> {
        let is_label = |at: &Address| {
            view.program().function_around(*at).is_some_and(|it| it.entry != *at)
                && !self.globals.contains_key(at)
        };
        let (labels, others): (Vec<_>, Vec<_>) =
            self.mentions.iter().copied().filter(|at| !self.signatures.contains_key(at)).partition(is_label);
        let declared = view.declarations(others.iter().map(|at| (*at, String::new())).collect())?;
        let own =
            self.signatures.iter().map(|(entry, it)| (*entry, Some(Type::Function(Box::new(it.clone())))));
        let others = others.into_iter().zip(declared.into_iter().map(|it| it.ty));
        Ok(own.chain(others).chain(labels.into_iter().map(|at| (at, None))).collect())
    }

    fn text(mut self, view: &View, name: &dyn Fn(Address) -> String) -> Result<String> {
        // An import and its stubs share a name.
        let mut calls = HashMap::<String, Arity>::new();
        for (address, arity) in &self.needs.calls {
            calls.entry(name(*address)).and_modify(|it| *it = it.or(*arity)).or_insert(*arity);
        }
        let mut declared = HashSet::new();
        let mut data = String::new();
        let mut functions = String::new();
        for (address, ty) in self.types(view)? {
            let name = name(address);
            if !declared.insert(name.clone()) {
                continue;
            }
            let arity = calls.get(&name).copied();
            if ty.is_none() && arity.is_some() {
                writeln!(functions, "uintptr_t {name}();").ok();
                continue;
            }
            let ty = ty.or_else(|| self.globals.remove(&address)).unwrap_or(Type::Unsigned(1));
            self.needs.add_type(&ty);
            match ty {
                Type::Function(function) => {
                    writeln!(functions, "{};", compiling::prototype(&name, &function, arity))
                }
                ty => writeln!(data, "extern {};", compiling::without_scopes(&cdecl::declare(&ty, &name))),
            }
            .ok();
        }
        let Needs { type_names, constants, helpers, .. } = self.needs;
        let defined = view.definitions_for_compiling(
            type_names.into_iter().filter(|it| !declared.contains(it)).collect(),
        )?;
        let types = compiling::definitions(&defined).join("\n");
        let helpers = Vec::from_iter(helpers.iter().filter_map(Helper::definition)).join("\n");
        let constants = view.constants(&constants)?;
        let constants =
            String::from_iter(constants.iter().map(|(name, value)| format!("#define {name} {value:#x}\n")));
        Ok(format!(
            "// {}.\n{PRELUDE}\n{helpers}\n\n{types}\n\n{constants}\n{data}\n{functions}",
            crate::MARK
        ))
    }
}
