//! The stages that only .NET, Android and Java programs have.

use program::activity::Kind;
use program::makeup::Part;
use program::managed::{Declaration, DeclarationKind, UNLINKED};
use program::{Arch, Result};
use serde_json::json;

use crate::intake::Item;
use crate::pipeline::{DEOBFUSCATION, Inquiry, exactly};
use crate::recovery;
use crate::report::{Evidence, Finding, FindingKind};

const MAX_LISTED: usize = 40;

pub fn declarations(item: &Item) -> &[Declaration] {
    item.view().ok().and_then(|it| it.facts().managed.as_ref()).map_or(&[], |it| &it.declarations)
}

pub fn cite(inquiry: &Inquiry, item: &Item, declaration: &Declaration) -> Result<Vec<Evidence>> {
    let text = declaration.to_string();
    inquiry.cite(
        item,
        "list_manifest",
        json!({ "filter": format!("/{}/", regex::escape(&declaration.name)), "limit": 10_000 }),
        &[&text],
    )
}

/// Takes out a program that it makes in memory. What a protector still hides, an agent may try for.
pub fn by_interpreting(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let view = item.view()?;
    if view.program().activity()?.deeds.iter().any(|it| it.kind == Kind::Unpacking) {
        let name = format!("{} (made in memory)", item.file.name);
        if let Err(why) = recovery::take(inquiry, item, Part::Emulated, &name) {
            inquiry.give_up(
                DEOBFUSCATION,
                item,
                format!("a program that it makes in memory was not recovered: {}", why.message),
            );
        }
    }
    let is_assembly = view.image().arch == Arch::Cil;
    let packed = item
        .makeup
        .packer
        .as_ref()
        .filter(|_| !is_assembly)
        .map(|it| format!("it is still packed with {}", it.name));
    let Some(why) = packed.or_else(|| view.facts().managed.as_ref()?.unread.clone()) else { return Ok(()) };
    match item.makeup.packer.as_ref().and_then(|_| crate::agents::unpack(inquiry, item)) {
        Some(child) => recovery::add(inquiry, child),
        None if is_assembly && item.makeup.packer.is_some() => {
            inquiry.give_up(DEOBFUSCATION, item, why + "; `reswarm extract FILE de4dot` may clean it")
        }
        None => inquiry.give_up(DEOBFUSCATION, item, why),
    }
    Ok(())
}

/// What an app may do, and where other apps can start it.
pub fn manifest(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let describe = |it: &Declaration| match it.kind {
        DeclarationKind::Permission => Some((FindingKind::Metadata, format!("Asks for {}", it.name))),
        _ if it.exported == Some(true) => Some((
            FindingKind::NotableFunction,
            format!("Other apps can start this {}", crate::report::spelling(it.kind)),
        )),
        _ => None,
    };
    let all = Vec::from_iter(declarations(item).iter().filter_map(|it| Some((it, describe(it)?))));
    if all.len() > 2 * MAX_LISTED {
        inquiry.limit(
            "manifest",
            item,
            format!("{} of {} permissions and exported components are listed", 2 * MAX_LISTED, all.len()),
        );
    }
    for (declaration, (kind, claim)) in all.into_iter().take(2 * MAX_LISTED) {
        let (value, evidence) = (declaration.name.clone(), cite(inquiry, item, declaration)?);
        inquiry.report(
            item,
            Finding { kind, claim, value, address: declaration.address, evidence, ..Finding::default() },
        );
    }
    Ok(())
}

/// A library that implements a method may be in the package, or in another one of the same bundle.
pub fn natives(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let known = |claim, value: &str, address, evidence| Finding {
        kind: FindingKind::NotableFunction,
        claim,
        value: value.into(),
        address,
        evidence,
        ..Finding::default()
    };
    for method in declarations(item).iter().filter(|it| it.kind == DeclarationKind::Native).take(MAX_LISTED) {
        let Some(wanted) = method.value.strip_suffix(UNLINKED) else {
            let evidence = cite(inquiry, item, method)?;
            inquiry.report(
                item,
                known(format!("Is native code: {}", method.value), &method.name, method.address, evidence),
            );
            continue;
        };
        let is_it = |name: &str| {
            name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        };
        for library in inquiry.items.clone() {
            let Some(export) =
                library.view().ok().and_then(|it| it.image().exports.iter().find(|it| is_it(&it.name)))
            else {
                continue;
            };
            let evidence = inquiry.cite(
                &library,
                "list_exports",
                json!({ "filter": exactly(&export.name) }),
                &[&export.name],
            )?;
            inquiry.report(
                &library,
                known(
                    format!("Implements the native method {}", method.name),
                    &export.name,
                    Some(export.address),
                    evidence,
                ),
            );
        }
    }
    Ok(())
}
