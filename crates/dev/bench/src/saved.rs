//! Compares today's C for three programs with a saved copy, so that a change to the decompiler shows all that it does.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use fixtures::{Subject, Target};
use lzma_rust2::{XzOptions, XzReader, XzWriter};
use serde_json::{Value, json};

use crate::tools::Reswarm;
use crate::{heading, row};

const SUBJECTS: [Subject; 3] = [Subject::Zlib, Subject::Lua, Subject::Sqlite];

/// By address. A function that failed is left out.
type Functions = BTreeMap<String, String>;

fn path(subject: Subject) -> PathBuf {
    fixtures::root().join(format!("crates/dev/bench/saved/{}.json.xz", subject.name()))
}

/// Returns the program's hash, and its C.
fn decompile(subject: Subject) -> (Value, Functions) {
    let file = fixtures::build(subject, Target::Gcc, "-O2").stripped;
    let printed = |name: &str, rest: &[&str]| Reswarm::cold(name, &file, rest).expect("reswarm runs").printed;
    let about: Value = serde_json::from_str(&printed("info", &["--json"])).expect("it prints JSON");
    let function = |line: &str| {
        let result: Value = serde_json::from_str(line).ok()?;
        Some((result["address"].as_str()?.to_owned(), result["code"].as_str()?.to_owned()))
    };
    (
        about["sha256"].clone(),
        printed("decompile", &["--all", "--json"]).lines().filter_map(function).collect(),
    )
}

/// The syntax tree that tree-sitter finds, without the brackets that only group.
fn shape(code: &str) -> Vec<(u16, &str)> {
    fn add<'c>(node: tree_sitter::Node, code: &'c str, shape: &mut Vec<(u16, &'c str)>) {
        if let Some(inner) = node.named_child(0).filter(|_| node.kind() == "parenthesized_expression") {
            return add(inner, code, shape);
        }
        shape.push((node.kind_id(), if node.child_count() == 0 { &code[node.byte_range()] } else { "" }));
        for child in node.children(&mut node.walk()) {
            add(child, code, shape);
        }
    }
    let mut parser = tree_sitter::Parser::new();
    parser.set_language(&tree_sitter_c::LANGUAGE.into()).expect("the grammar fits the parser");
    let tree = parser.parse(code, None).expect("parsing is not cancelled");
    let mut shape = Vec::new();
    add(tree.root_node(), code, &mut shape);
    shape
}

fn write_for_diff(path: &Path, functions: &Functions, addresses: &[&String]) {
    let texts =
        addresses.iter().map(|at| format!("// {at}\n{}\n\n", functions.get(*at).map_or("", String::as_str)));
    fs::write(path, String::from_iter(texts)).expect("the target folder is writable");
}

pub fn compare() {
    heading(
        "The C beside its saved copy",
        &["Program", "Functions", "Same text", "Same syntax tree", "Changed"],
    );
    let folder = fixtures::target_folder().join("saved-c");
    fs::create_dir_all(&folder).expect("the target folder is writable");
    for subject in SUBJECTS {
        let reader = XzReader::new(File::open(path(subject)).expect("there is a saved copy"), false);
        let saved: Value = serde_json::from_reader(std::io::BufReader::new(reader)).expect("it is JSON");
        let before: Functions = serde_json::from_value(saved["functions"].clone()).expect("it has functions");
        let (sha256, now) = decompile(subject);
        if sha256 != saved["sha256"] {
            row([subject.name().into(), "not run: this compiler builds another program".into()]);
            continue;
        }
        let (mut same_text, mut same_tree, mut changed) = (0, 0, Vec::new());
        for address in std::collections::BTreeSet::from_iter(before.keys().chain(now.keys())) {
            match (before.get(address), now.get(address)) {
                (Some(old), Some(new)) if old == new => same_text += 1,
                (Some(old), Some(new)) if shape(old) == shape(new) => same_tree += 1,
                _ => changed.push(address),
            }
        }
        write_for_diff(&folder.join(format!("{}-saved.c", subject.name())), &before, &changed);
        write_for_diff(&folder.join(format!("{}-now.c", subject.name())), &now, &changed);
        let counts = [before.len(), same_text, same_tree, changed.len()].map(|count| count.to_string());
        row([subject.name().to_owned()].into_iter().chain(counts));
    }
}

/// Makes today's C the saved copy.
pub fn save() {
    for subject in SUBJECTS {
        let (sha256, functions) = decompile(subject);
        let write = || {
            let mut writer = XzWriter::new(File::create(path(subject))?, XzOptions::with_preset(9))?;
            writer.write_all(json!({ "sha256": sha256, "functions": functions }).to_string().as_bytes())?;
            writer.finish()
        };
        write().expect("the checkout is writable");
    }
}
