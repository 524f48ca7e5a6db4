//! Declares what a patch's C uses of the program: its types, functions, globals and constants.

use std::collections::BTreeSet;

use engine::{Source, View};
use program::syntax::Intrinsic;
use program::text::words;
use program::{Address, Result, SymbolKind, Type};
use render::compiling::{self, Arity, Helper, Needs, PRELUDE};

use crate::host::{Recipient, SLOT_PREFIX};
use crate::notation;

/// How many of a global's users are decompiled in search of its type.
const MAX_USERS: usize = 2;

/// The type as which decompiled code uses a global that has none of its own.
fn used_as(view: &View, address: Address, old: Option<&Source>) -> Result<Type> {
    let find = |source: &Source| source.globals.iter().find(|it| it.0 == address).map(|it| it.1.clone());
    if let Some(ty) = old.and_then(find) {
        return Ok(ty);
    }
    let references = view.references_to(address)?;
    let users = references.iter().filter_map(|it| view.program().function_around(it.from)).take(MAX_USERS);
    Ok(users
        .filter_map(|it| view.decompile(it, None).ok())
        .find_map(|it| find(&it))
        .unwrap_or(Type::Unsigned(1)))
}

/// The source with the decompiler's notation made C, and its declarations, each of which can be left out alone.
/// `old` is the function that it is about.
pub(crate) fn prepare(recipient: &Recipient, old: Option<&Source>) -> Result<(String, Vec<String>)> {
    let (view, source) = (recipient.view, &recipient.request.source);
    let lines = Vec::from_iter(source.lines().map(String::from));
    let has_assembly = words(source).any(|it| it.trim_matches('_') == "asm");
    let lines = if has_assembly { lines } else { notation::compilable(&lines) };
    let code = String::from_iter(lines.iter().map(|it| notation::without_literals(it) + " "));
    let mut used = BTreeSet::from_iter(
        words(&code).chain(words(source).filter(|it| it.contains("::"))).map(String::from),
    );
    let arity = |name: &str| {
        notation::calls(&code)
            .filter(|(called, _)| *called == name)
            .map(|(_, count)| Arity::exactly(count))
            .reduce(Arity::or)
    };

    let own = Vec::from_iter(
        recipient.names.iter().filter(|it| used.contains(it.0)).map(|it| (*it.1, it.0.clone())),
    );
    let mut needs = Needs::default();
    let mut declarations = Vec::new();
    for ((address, name), declared) in own.iter().zip(view.declarations(own.clone())?) {
        let import = recipient.import(*address);
        let is_code = view.facts().function(*address).is_some()
            || import.is_some_and(|it| it.kind == SymbolKind::Function);
        declared.ty.iter().for_each(|ty| needs.add_type(ty));
        declarations.push(match declared.ty {
            Some(Type::Function(function)) if declared.is_stated => {
                compiling::prototype(name, &function, None) + ";"
            }
            Some(Type::Function(mut function)) => {
                // That no result has been seen does not mean that there is none.
                if function.result == Type::Void {
                    function.result = Type::Typedef(
                        "intptr_t".into(),
                        Box::new(Type::Signed(view.image().arch.pointer_size())),
                    );
                }
                compiling::prototype(name, &function, arity(name)) + ";"
            }
            None if is_code || arity(name).is_some() => format!("uintptr_t {name}();"),
            _ if import.is_some() => {
                format!("extern void **{SLOT_PREFIX}{name};\n#define {name} (*{SLOT_PREFIX}{name})")
            }
            Some(ty) => format!("extern {};", cdecl::declare(&ty, name)),
            None if view.facts().string_around(*address).is_some() => format!("extern char {name}[];"),
            None => {
                let ty = used_as(view, *address, old)?;
                needs.add_type(&ty);
                format!("extern {};", cdecl::declare(&ty, name))
            }
        });
    }
    let called = BTreeSet::from_iter(
        notation::calls(&code).map(|it| it.0).filter(|it| !recipient.names.contains_key(*it)),
    );
    let system = view.system_functions(called.into_iter().map(String::from).collect())?;
    for (declared, _) in system.into_iter().filter(|(declared, _)| declared.is_stated) {
        declared.ty.iter().for_each(|ty| needs.add_type(ty));
        declarations.push(declared.text + ";");
    }

    used.iter().filter_map(|word| notation::helper(word)).for_each(|it| needs.add_helper(it));
    // Only the function's own tree knows the number of each system call that it makes.
    if let Some((tree, old)) = old.and_then(|old| Some((old.tree.as_ref()?, old))) {
        let mut own = Needs::default();
        own.add_function(tree, &old.variables);
        let is_system =
            |it: &Helper| matches!(it, Helper::SystemCalls | Helper::Operation(Intrinsic::SystemCall(_)));
        needs.helpers.extend(own.helpers.into_iter().filter(is_system));
    }
    let constants = view.constants(&used)?;
    used.append(&mut needs.type_names);
    let defined = view.definitions_for_compiling(
        used.into_iter().filter(|it| !recipient.names.contains_key(it)).collect(),
    )?;
    let mut all = vec![PRELUDE.replace("#pragma once", "")];
    all.extend(needs.helpers.iter().filter_map(Helper::definition));
    all.extend(compiling::definitions(&defined));
    all.extend(constants.into_iter().map(|(name, value)| format!("enum {{ {name} = {value:#x} }};")));
    all.extend(declarations.iter().map(|it| compiling::without_scopes(it)));
    Ok((lines.join("\n"), all))
}
