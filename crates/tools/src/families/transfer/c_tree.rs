//! Writes the program as a folder of C: a file for each function, and one header that they all include.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use engine::{NewFile, Outputs, Source, View};
use program::inspection::Defined;
use program::{Address, Function, Result};

use super::c_text::{self, identifier};
use crate::files;

pub const PRELUDE: &str = include_str!("scripts/prelude.h");
const MAX_FILE_NAME_BYTES: usize = 100;

/// What the header must declare.
#[derive(Default)]
struct Needs {
    words: BTreeSet<String>,
    headings: BTreeMap<Address, String>,
    mentions: BTreeSet<Address>,
    globals: HashMap<Address, String>,
    /// The fewest and the most arguments that each name is called with.
    calls: BTreeMap<String, (usize, usize)>,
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

    let (mut needs, mut failed, mut new_files) = (Needs::default(), 0, Vec::new());
    view.for_each_function(
        &functions,
        |function| view.decompile_as(function, None, &name),
        || {},
        |function, source| {
            let code = match source {
                Ok(source) => needs.add(source),
                Err(error) => Source::comment(&format!("error: {error}")),
            };
            failed += usize::from(!needs.headings.contains_key(&function.entry));
            let text = format!(
                "// {}, from {}.\n#include \"../program.h\"\n\n{code}\n",
                files::MARK,
                function.entry
            );
            new_files.push(NewFile::new(path_of(function), text));
            Ok::<_, program::Error>(())
        },
    )?;
    new_files.push(NewFile::new(header, needs.header(view, &|address| name(address).into_owned())?));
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

/// Definitions in an order that compiles, with every tag usable bare.
pub fn types(defined: &[Defined]) -> String {
    let (mut text, mut enumerators) = (String::new(), HashSet::new());
    for it in defined.iter().filter(|it| matches!(it.keyword.as_str(), "struct" | "union")) {
        writeln!(text, "typedef {} {1} {1};", it.keyword, it.name).ok();
    }
    for it in defined.iter().filter(|it| !it.text.is_empty() && !c_text::is_standard(&it.name)) {
        if it.keyword != "enum" {
            writeln!(text, "{}", it.text).ok();
            continue;
        }
        let values = it.text.lines().skip(1).filter(|line| {
            line.split_once(" = ").is_some_and(|(name, _)| enumerators.insert(name.to_owned()))
        });
        match Vec::from_iter(values).join("\n") {
            values if it.size == 4 && !values.is_empty() => {
                writeln!(text, "typedef enum {0} {{\n{values}\n}} {0};", it.name)
            }
            values if values.is_empty() => writeln!(text, "typedef uint{}_t {};", 8 * it.size, it.name),
            values => writeln!(text, "enum {{\n{values}\n}};\ntypedef uint{}_t {};", 8 * it.size, it.name),
        }
        .ok();
    }
    text.replace("::", "__")
}

impl Needs {
    /// Returns the function as C that compiles.
    fn add(&mut self, source: Source) -> String {
        let lines = c_text::compilable(&source.lines, &source.variables);
        for code in lines.iter().map(|line| c_text::without_literals(line)) {
            self.words.extend(
                program::text::words(&code)
                    .filter(|word| !self.words.contains(*word))
                    .map(String::from)
                    .collect::<Vec<_>>(),
            );
            for (name, count) in c_text::calls(&code) {
                let range = self.calls.entry(name.into()).or_insert((count, count));
                *range = (range.0.min(count), range.1.max(count));
            }
        }
        // Types keep their own spelling until they have been looked up.
        self.words.extend(
            source
                .lines
                .iter()
                .flat_map(|line| program::text::words(line))
                .filter(|word| word.contains("::"))
                .map(String::from),
        );
        self.headings.extend(
            lines.iter().find(|line| !line.starts_with("//")).map(|line| (source.entry, line.clone())),
        );
        self.mentions.extend(source.mentions);
        for (address, ty) in source.globals {
            let known = self.globals.entry(address).or_default();
            if known.is_empty() || (ty.contains('*') && !known.contains('*')) {
                *known = ty;
            }
        }
        lines.join("\n")
    }

    fn header(mut self, view: &View, name: &dyn Fn(Address) -> String) -> Result<String> {
        let is_label = |at: &Address| {
            view.program().function_around(*at).is_some_and(|it| it.entry != *at)
                && !self.globals.contains_key(at)
        };
        let (labels, others): (Vec<_>, Vec<_>) =
            self.mentions.iter().copied().filter(|at| !self.headings.contains_key(at)).partition(is_label);
        let declared = view.declarations(others.iter().map(|at| (*at, name(*at))).collect())?;
        let (mut seen, mut data, mut functions) = (HashSet::new(), String::new(), String::new());
        let own = self.headings.iter().map(|(entry, heading)| (*entry, heading.clone()));
        let labels = labels.into_iter().map(|at| (at, String::new()));
        for (address, text) in
            own.chain(others.into_iter().zip(declared.into_iter().map(|it| it.text))).chain(labels)
        {
            let name = name(address);
            self.words.extend(program::text::words(&text).map(String::from));
            let (range, used_as) = (self.calls.remove(&name), self.globals.get(&address));
            match (text.is_empty(), range) {
                _ if !seen.insert(name.clone()) => Ok(()),
                (false, _) if text.ends_with(')') => {
                    writeln!(functions, "{};", c_text::callable_with(&text, &name, range))
                }
                (false, _) => writeln!(data, "extern {text};"),
                (true, Some(_)) => writeln!(functions, "uintptr_t {name}();"),
                (true, None) => writeln!(
                    data,
                    "extern __typeof__({}) {name};",
                    used_as.map_or("uint8_t".into(), |ty| c_text::scalar(ty))
                ),
            }
            .ok();
        }
        self.words.extend(self.globals.values().flat_map(|ty| program::text::words(ty)).map(String::from));
        let defined = view
            .definitions(self.words.iter().filter(|word| !seen.contains(*word)).cloned().collect(), true)?;
        let helpers =
            self.words.iter().filter_map(|word| c_text::helper(word)).collect::<Vec<_>>().join("\n");
        let is_unknown = |name: &&String| {
            c_text::helper(name).is_none()
                && !PRELUDE.contains(&format!(" {name}("))
                && !name.starts_with("__builtin")
        };
        let operations: String =
            self.calls.keys().filter(is_unknown).map(|name| format!("uintptr_t {name}();\n")).collect();
        let constants: String = view
            .constants(&self.words)?
            .iter()
            .map(|(name, value)| format!("#define {name} {value:#x}\n"))
            .collect();
        let declarations =
            format!("{constants}\n{data}\n{functions}\n// Operations that C does not have.\n{operations}")
                .replace("::", "__");
        Ok(format!("// {}.\n{PRELUDE}\n{helpers}\n\n{}\n{declarations}", files::MARK, types(&defined)))
    }
}
