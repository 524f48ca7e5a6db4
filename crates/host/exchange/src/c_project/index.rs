//! Lists of the functions, the strings and the calls, with one line for each, so that the folder can be searched as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use engine::View;
use program::text::{one_line, quoted};
use program::{Address, Function, ReferenceKind, Result};

use super::Names;

pub const FILES: [&str; 3] = ["index.txt", "strings.txt", "calls.txt"];

/// In the order of [`FILES`].
pub fn texts(
    view: &View,
    names: &Names,
    functions: &[&Function],
    file_of: &dyn Fn(&Function) -> String,
) -> Result<[String; 3]> {
    let (mut calls, mut users) = (BTreeSet::new(), BTreeMap::<Address, BTreeSet<String>>::new());
    for reference in view.program().references()? {
        let user =
            view.program().function_around(reference.from).filter(|it| names.import(it.entry).is_none());
        let is_callable = view.facts().function(reference.to).is_some()
            || view.image().import_at(reference.to).is_some_and(|it| !it.copied);
        if let Some(string) = view.facts().string_around(reference.to) {
            users
                .entry(string.address)
                .or_default()
                .insert(names.of(user.map_or(reference.from, |it| it.entry)).into());
        } else if let Some(user) = user.filter(|_| is_callable) {
            let how = if matches!(reference.kind, ReferenceKind::Call | ReferenceKind::Jump) {
                "calls"
            } else {
                "refers to"
            };
            calls.insert((user.entry, how, names.of(reference.to)));
        }
    }
    let headings =
        ["Address, size, kind, file, prototype and comment", "Address, text and users", "Caller and callee"];
    let [mut index, mut strings, mut graph] = headings.map(|it| format!("# {}. {it}.\n", crate::MARK));
    let declared =
        view.declarations(functions.iter().map(|it| (it.entry, names.of(it.entry).into())).collect())?;
    for (function, declared) in functions.iter().zip(declared) {
        let prototype =
            if declared.text.is_empty() { names.of(function.entry) } else { declared.text.into() };
        let comment = view.comment(function.entry).map(|it| format!(" // {}", program::text::squeezed(it)));
        let said = format!("{prototype}{}", comment.unwrap_or_default());
        writeln!(
            index,
            "{} {} {} {} {}",
            function.entry,
            function.size(),
            function.kind,
            file_of(function),
            one_line(&said)
        )
        .ok();
    }
    for string in &view.facts().strings {
        let users =
            String::from_iter(users.get(&string.address).into_iter().flatten().map(|it| format!(" {it}")));
        writeln!(strings, "{} {}{users}", string.address, quoted(&string.text)).ok();
    }
    calls.iter().for_each(|(from, how, to)| _ = writeln!(graph, "{} {how} {to}", names.of(*from)));
    Ok([index, strings, graph])
}
