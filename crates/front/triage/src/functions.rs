//! Picks the functions that an analyst would read first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use program::{Address, FunctionKind, ReferenceKind, Result};
use serde_json::json;

use crate::intake::Item;
use crate::pipeline::{Inquiry, exactly};
use crate::report::{Evidence, Finding, FindingKind};

const NOTABLE_IMPORTS: &str = include_str!("notable_imports.txt");
const MAX_CALLERS: usize = 25;
const LARGEST: usize = 5;
const SMALLEST_METHOD: u64 = 64;

pub fn find(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let facts = item.view()?.facts();
    if let Some(main) = facts.main() {
        let mut evidence = inquiry.cite(item, "open_binary", json!({}), &[&main.to_string()])?;
        let name = item.view()?.name(main);
        evidence.extend(inquiry.cite(
            item,
            "list_functions",
            json!({ "filter": exactly(&name) }),
            &[&name],
        )?);
        report(inquiry, item, (main, &name), "The program's own code starts here".into(), evidence);
    }
    callers_of_notable_imports(inquiry, item)?;

    let mut largest: Vec<_> = facts.functions.iter().filter(|it| it.kind == FunctionKind::Code).collect();
    // A method without a body has the size of its row.
    largest.retain(|it| facts.managed.is_none() || it.size() >= SMALLEST_METHOD);
    largest.sort_by_cached_key(|function| Reverse(function.size()));
    for function in largest.into_iter().take(LARGEST).filter(|function| Some(function.entry) != facts.main())
    {
        let (name, size) = (item.view()?.name(function.entry), function.size().to_string());
        let evidence = inquiry.cite(
            item,
            "list_functions",
            json!({ "filter": exactly(&name), "limit": 10_000 }),
            &[&name, &size],
        )?;
        report(inquiry, item, (function.entry, &name), format!("One of the largest: {size} bytes"), evidence);
    }
    Ok(())
}

fn report(
    inquiry: &mut Inquiry,
    item: &Item,
    (address, name): (Address, &str),
    claim: String,
    evidence: Vec<Evidence>,
) {
    let (kind, value, address) = (FindingKind::NotableFunction, name.into(), Some(address));
    inquiry.report(item, Finding { kind, claim, value, address, evidence, ..Finding::default() });
}

/// The purpose of each notable import, by its name.
fn purposes() -> HashMap<&'static str, &'static str> {
    let paragraphs = NOTABLE_IMPORTS
        .split("\n\n")
        .filter(|text| !text.starts_with('#'))
        .filter_map(|it| it.split_once('\n'));
    paragraphs
        .flat_map(|(purpose, names)| names.split_whitespace().map(move |name| (name, purpose)))
        .collect()
}

fn callers_of_notable_imports(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let (view, purposes) = (item.view()?, purposes());
    // For each caller: the purpose, name and slot of each such import that it calls.
    let mut callers = BTreeMap::<Address, Vec<(&str, &str, Address)>>::new();
    for import in view.image().distinct_imports() {
        let stems = ["", "A", "W", "Ex", "ExA", "ExW"].map(|suffix| import.name.strip_suffix(suffix));
        let Some(purpose) = stems.iter().flatten().find_map(|stem| purposes.get(stem)) else { continue };
        let references = view.references_to(import.slot)?;
        for call in
            references.iter().filter(|it| matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump))
        {
            let Some(caller) =
                view.program().function_around(call.from).filter(|it| it.kind == FunctionKind::Code)
            else {
                continue;
            };
            callers.entry(caller.entry).or_default().push((purpose, &import.name, import.slot));
        }
    }
    let mut callers: Vec<_> = callers.into_iter().collect();
    for (_, imports) in &mut callers {
        imports.sort_unstable();
        imports.dedup();
    }
    callers.sort_by_key(|(_, imports)| Reverse(imports.len()));
    if callers.len() > MAX_CALLERS {
        inquiry.limit(
            "functions",
            item,
            format!("{} functions call notable imports; {MAX_CALLERS} are listed", callers.len()),
        );
    }
    for (caller, imports) in callers.into_iter().take(MAX_CALLERS) {
        let name = view.name(caller);
        let mut evidence = Vec::new();
        for (_, _, slot) in &imports {
            evidence.extend(inquiry.cite(
                item,
                "xrefs",
                json!({ "target": slot, "filter": exactly(&name) }),
                &[&name],
            )?);
        }
        let describe = |group: &[(&str, &str, Address)]| {
            format!("{} ({})", group.iter().map(|it| it.1).collect::<Vec<_>>().join(", "), group[0].0)
        };
        let groups: Vec<_> = imports.chunk_by(|a, b| a.0 == b.0).map(describe).collect();
        report(inquiry, item, (caller, &name), format!("Calls {}", groups.join("; ")), evidence);
    }
    Ok(())
}
