//! Declares what a patch's C uses of the program: its types, functions, globals and constants.

use std::collections::BTreeSet;

use engine::{Source, View};
use program::text::words;
use program::{Address, Result, SymbolKind};

use super::host::{Patient, SLOT_PREFIX};
use crate::families::transfer::{c_text, c_tree};

/// How many of a global's users are decompiled in search of its type.
const MAX_USERS: usize = 2;

/// The type as which decompiled code uses a global that has none of its own.
fn used_as(view: &View, address: Address, old: Option<&Source>) -> Result<String> {
    let find =
        |source: &Source| source.globals.iter().find(|it| it.0 == address).map(|it| c_text::scalar(&it.1));
    if let Some(ty) = old.and_then(find) {
        return Ok(ty);
    }
    let references = view.references_to(address)?;
    let users = references.iter().filter_map(|it| view.program().function_around(it.from)).take(MAX_USERS);
    Ok(users
        .filter_map(|it| view.decompile(it, None).ok())
        .find_map(|it| find(&it))
        .unwrap_or("uint8_t".into()))
}

/// The source with the decompiler's notation made C, and its declarations, each of which can be left out alone.
/// `old` is the function that it is about.
pub(super) fn prepare(patient: &Patient, old: Option<&Source>) -> Result<(String, Vec<String>)> {
    let (view, source) = (patient.view, &patient.request.source);
    let lines = Vec::from_iter(source.lines().map(String::from));
    let has_assembly = words(source).any(|it| it.trim_matches('_') == "asm");
    let lines =
        if has_assembly { lines } else { c_text::compilable(&lines, old.map_or(&[], |it| &it.variables)) };
    let code = String::from_iter(lines.iter().map(|it| c_text::without_literals(it) + " "));
    let mut used = BTreeSet::from_iter(
        words(&code).chain(words(source).filter(|it| it.contains("::"))).map(String::from),
    );
    let range = |name: &str| {
        let counts = Vec::from_iter(c_text::calls(&code).filter(|it| it.0 == name).map(|it| it.1));
        counts.iter().min().copied().zip(counts.iter().max().copied())
    };

    let own =
        Vec::from_iter(patient.names.iter().filter(|it| used.contains(it.0)).map(|it| (*it.1, it.0.clone())));
    let mut declarations = Vec::new();
    for ((address, name), declared) in own.iter().zip(view.declarations(own.clone())?) {
        let (text, import) = (declared.text, patient.import(*address));
        let is_code = view.facts().function(*address).is_some()
            || import.is_some_and(|it| it.kind == SymbolKind::Function);
        declarations.push(match range(name) {
            range if text.ends_with(')') => {
                // That no result has been seen does not mean that there is none.
                let plain = text
                    .strip_prefix("void ")
                    .filter(|it| !declared.is_stated && it.starts_with(name.as_str()));
                let text = plain.map_or(text.clone(), |rest| format!("intptr_t {rest}"));
                c_text::callable_with(&text, name, range.filter(|_| !declared.is_stated)) + ";"
            }
            range if text.is_empty() && (is_code || range.is_some()) => format!("uintptr_t {name}();"),
            _ if import.is_some() => {
                format!("extern void **{SLOT_PREFIX}{name};\n#define {name} (*{SLOT_PREFIX}{name})")
            }
            _ if !text.is_empty() => format!("extern {text};"),
            _ if view.facts().string_around(*address).is_some() => format!("extern char {name}[];"),
            _ => format!("extern __typeof__({}) {name};", used_as(view, *address, old)?),
        });
    }
    let called = BTreeSet::from_iter(
        c_text::calls(&code).map(|it| it.0).filter(|it| !patient.names.contains_key(*it)),
    );
    let system = view.system_functions(called.into_iter().map(String::from).collect())?;
    declarations.extend(system.into_iter().filter(|it| it.0.is_stated).map(|it| it.0.text + ";"));

    let helpers = Vec::from_iter(used.iter().filter_map(|it| c_text::helper(it)));
    let constants =
        view.constants(&used)?.into_iter().map(|(name, value)| format!("enum {{ {name} = {value:#x} }};"));
    used.extend(declarations.iter().flat_map(|it| words(it)).map(String::from));
    let defined =
        view.definitions(used.into_iter().filter(|it| !patient.names.contains_key(it)).collect(), true)?;
    let types = c_tree::types(&defined);
    let types = types.split_inclusive(";\n").fold(Vec::<String>::new(), |mut all, piece| {
        match all.last_mut().filter(|it| it.matches('{').count() > it.matches('}').count()) {
            Some(open) => *open += piece,
            None => all.push(piece.into()),
        }
        all
    });
    let all = [c_tree::PRELUDE.replace("#pragma once", "")]
        .into_iter()
        .chain(helpers)
        .chain(types)
        .chain(constants);
    Ok((lines.join("\n"), all.chain(declarations.into_iter().map(|it| it.replace("::", "__"))).collect()))
}
