//! How much the C reads like the source: its control flow, its parameters' types, and its clutter.

mod dwarf;
mod fields;
mod graph;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use fixtures::{Subject, Target};
use serde_json::Value;

use self::dwarf::Parameter;
use self::text::{Counts, Function};
use crate::measure::once;
use crate::tools::{self, Reswarm};
use crate::{heading, is_chosen, row, share, subjects};

/// The last two are for measuring only, and their C is not written out.
const SUBJECTS: [Subject; 4] = [Subject::Minigzip, Subject::Lua, Subject::Bzip2, Subject::TreeSitter];
const LEVELS: [&str; 3] = ["-O0", "-O2 -fno-inline", "-O2"];

/// The C of each function by its address, or `None` if the decompiler is not installed.
type Decompiler = fn(&Path) -> Option<HashMap<u64, String>>;
const DECOMPILERS: [(&str, Decompiler); 3] = [("reswarm", ours), ("kuna", kuna), ("angr", angr)];

fn ours(file: &Path) -> Option<HashMap<u64, String>> {
    Some(by_address(&Reswarm::cold("decompile", file, &["--all", "--json"])?.printed))
}

fn angr(file: &Path) -> Option<HashMap<u64, String>> {
    Some(by_address(&once(tools::python("angr_decompile.py").arg(file))?.printed))
}

/// Each line is an object with a function's `address` and `code`.
fn by_address(printed: &str) -> HashMap<u64, String> {
    let function = |line: &str| {
        let result: Value = serde_json::from_str(line).ok()?;
        Some((program::text::parse_signed(result["address"].as_str()?)?, result["code"].as_str()?.to_owned()))
    };
    printed.lines().filter_map(function).collect()
}

fn kuna(file: &Path) -> Option<HashMap<u64, String>> {
    let run = once(&mut tools::peer("kuna", "decompile-all", file, &["--json", "--mode", "aggressive"]))?;
    let function = |it: &Value| Some((it["address"].as_u64()?, it["code"].as_str()?.to_owned()));
    Some(tools::list(&run, "functions").iter().filter_map(function).collect())
}

/// One that the program has once, under its name in the source.
struct Known<'s> {
    address: u64,
    source: &'s Function,
    parameters: &'s [Parameter],
}

pub fn measure() {
    heading(
        "The C beside the source",
        &[
            "Program",
            "Build",
            "Tool",
            "The source's graph",
            "Pointers",
            "Invented pointers",
            "Struct pairs: precision",
            "Recall",
            "Fields: precision",
            "Recall",
            "Raw offsets",
            "Casts",
            "Gotos",
            "Locals",
        ],
    );
    for subject in subjects(&SUBJECTS) {
        let levels =
            Vec::from_iter(LEVELS.into_iter().filter(|it| is_chosen(&format!("{} {it} ", subject.name()))));
        let sources = if levels.is_empty() { BTreeMap::new() } else { sources(subject) };
        for level in levels {
            let fixture = fixtures::build(subject, Target::Gcc, &format!("-g {level}"));
            let (symbols, (parameters, layouts)) =
                (fixture.functions(), dwarf::parameters(&fixture.with_symbols));
            let used = BTreeSet::from_iter(sources.values().flat_map(|it| &it.members).map(String::as_str));
            let known = Vec::from_iter(symbols.iter().filter_map(|symbol| {
                symbols
                    .iter()
                    .all(|it| it.name != symbol.name || it.address == symbol.address)
                    .then_some(())?;
                let parameters = parameters.get(&symbol.name).map_or(&[][..], Vec::as_slice);
                Some(Known { address: symbol.address, source: sources.get(&symbol.name)?, parameters })
            }));
            for (tool, decompile) in DECOMPILERS {
                let label = [subject.name(), level, tool].map(String::from);
                let Some(texts) = decompile(&fixture.stripped) else {
                    row(label.into_iter().chain(["not run".into()]));
                    continue;
                };
                let read = |it: &Known| text::functions(texts.get(&it.address)?).pop();
                let pairs = Vec::from_iter(known.iter().map(|it| (it, read(it))));
                if !SUBJECTS[2..].contains(&subject) {
                    write_differing(&label.concat().replace(' ', ""), &pairs);
                }
                let fields = match tool {
                    "reswarm" => fields::judge(&fixture.stripped, &of_structs(&pairs), &layouts, &used),
                    _ => Default::default(),
                };
                row(label
                    .into_iter()
                    .chain([graphs(&pairs)])
                    .chain(types(&pairs))
                    .chain(fields)
                    .chain(clutter(&pairs)));
            }
        }
    }
}

fn sources(subject: Subject) -> BTreeMap<String, Function> {
    let texts = fixtures::preprocessed(subject);
    texts.iter().flat_map(|it| text::functions(it)).map(|it| (it.name.clone(), it)).collect()
}

type Pairs<'p> = [(&'p Known<'p>, Option<Function>)];

fn has_same_graph((known, found): &(&Known, Option<Function>)) -> bool {
    found.as_ref().is_some_and(|it| it.graph.is_same_as(&known.source.graph))
}

/// Of the functions that branch. One that a tool fails on counts against it.
fn graphs(pairs: &Pairs) -> String {
    let branching = Vec::from_iter(pairs.iter().filter(|it| it.0.source.graph.size() > 1));
    let same = branching.iter().filter(|it| has_same_graph(it)).count();
    format!("{} of {}", share(same, branching.len()), branching.len())
}

/// Smallest first, each after its source.
fn write_differing(label: &str, pairs: &Pairs) {
    let mut differing = Vec::from_iter(pairs.iter().filter(|it| !has_same_graph(it)));
    differing.sort_by_key(|it| it.0.source.graph.size());
    let both = |(known, found): &(&Known, Option<Function>)| {
        format!("{}\n{}\n\n", known.source.text, found.as_ref().map_or("", |it| &it.text))
    };
    let folder = fixtures::target_folder().join("reading");
    fs::create_dir_all(&folder)
        .and_then(|()| {
            fs::write(folder.join(format!("{label}.c")), String::from_iter(differing.into_iter().map(both)))
        })
        .expect("the target folder is writable");
}

/// Each parameter, and what it is shown to point to.
fn parameters<'p>(pairs: &'p Pairs) -> Vec<(&'p Parameter, Option<&'p str>)> {
    Vec::from_iter(pairs.iter().flat_map(|(known, found)| {
        let shown = move |position: usize| found.as_ref()?.parameters.get(position)?.as_deref();
        known.parameters.iter().enumerate().map(move |(position, it)| (it, shown(position)))
    }))
}

/// Those that point to a structure, by its name.
fn of_structs<'p>(pairs: &'p Pairs) -> Vec<(&'p String, Option<&'p str>)> {
    Vec::from_iter(parameters(pairs).into_iter().filter_map(|(real, shown)| match real {
        Parameter::Pointer(Some(name)) => Some((name, shown.filter(|it| is_struct(it)))),
        _ => None,
    }))
}

fn types(pairs: &Pairs) -> [String; 4] {
    let (all, of_structs) = (parameters(pairs), of_structs(pairs));
    let as_pointers = |is_pointer: bool| {
        let own = Vec::from_iter(all.iter().filter(|it| (*it.0 != Parameter::Number) == is_pointer));
        share(own.iter().filter(|it| it.1.is_some()).count(), own.len())
    };
    let (mut real, mut shown, mut right) = (0, 0, 0);
    for (index, first) in of_structs.iter().enumerate() {
        for second in &of_structs[..index] {
            let (is_real, is_shown) = (first.0 == second.0, first.1.is_some() && first.1 == second.1);
            real += usize::from(is_real);
            shown += usize::from(is_shown);
            right += usize::from(is_real && is_shown);
        }
    }
    [as_pointers(true), as_pointers(false), share(right, shown), share(right, real)]
}

/// Whether a spelling is no scalar of C's, of ours or of Ghidra's.
fn is_struct(spelling: &str) -> bool {
    const SCALARS: &str = "void bool char wchar_t size_t code short int uint long ulong unsigned signed float double undefined xunknown";
    let first_word = spelling.split(|it: char| it == ' ' || it.is_ascii_digit()).next();
    !spelling.ends_with('*') && SCALARS.split(' ').all(|it| Some(it) != first_word)
}

fn clutter(pairs: &Pairs) -> [String; 4] {
    let sum = |counts: Vec<Counts>, index: usize| counts.iter().map(|it| it[index]).sum::<usize>();
    std::array::from_fn(|index| {
        sum(pairs.iter().filter_map(|it| Some(it.1.as_ref()?.counts)).collect(), index).to_string()
    })
}
