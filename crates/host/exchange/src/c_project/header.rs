//! `program.h`, which declares all that the functions and the data name.

use std::collections::HashSet;
use std::fmt::Write;

use program::{Result, Type};
use render::compiling::{self, Helper, Needs, PRELUDE};

use super::survey::{Survey, Thing};

/// The decompiler's `char` has a sign, whatever the processor's has.
const SIGNED_CHAR: &str = "#ifdef __CHAR_UNSIGNED__\n#define char signed char\n#endif\n";

pub fn text(survey: &Survey, mut needs: Needs) -> Result<String> {
    let view = survey.view;
    let (mut declared, mut data, mut functions) = (HashSet::new(), String::new(), String::new());
    for (thing, ty) in &survey.types {
        let (name, linkage) = (survey.name(thing), linkage(survey, thing));
        needs.add_type(ty);
        let storage = if let Thing::ThreadLocal(..) = thing { "extern __thread" } else { "extern" };
        match ty.plain() {
            Type::Function(function) => {
                writeln!(functions, "{}{linkage};", compiling::prototype(&name, function, None))
            }
            _ => writeln!(
                data,
                "{storage} {}{linkage};",
                compiling::without_scopes(&cdecl::declare(ty, &name))
            ),
        }
        .ok();
        declared.insert(name);
    }
    let Needs { type_names, constants, helpers } = needs;
    let defined =
        view.definitions_for_compiling(type_names.into_iter().filter(|it| !declared.contains(it)).collect())?;
    let types = compiling::definitions(&defined).join("\n");
    let helpers = Vec::from_iter(helpers.iter().filter_map(Helper::definition)).join("\n");
    let define = |(name, value): &(String, u64)| format!("#define {name} {value:#x}\n");
    let constants = String::from_iter(view.constants(&constants)?.iter().map(define));
    Ok(format!(
        "// {}.\n{PRELUDE}{SIGNED_CHAR}\n{helpers}\n\n{types}\n\n{constants}\n{data}\n{functions}",
        crate::MARK
    ))
}

/// What the linker must know of an import.
fn linkage(survey: &Survey, thing: &Thing) -> String {
    let Thing::At(address) = thing else { return String::new() };
    let Some(import) = survey.names.import(*address) else { return String::new() };
    let mut text = String::new();
    let is_symbol = import.name.chars().all(|c| c.is_ascii_alphanumeric() || "_$.".contains(c));
    if is_symbol && import.name != survey.name(thing) {
        write!(text, " __asm__(\"{}\")", import.name).ok();
    }
    if survey.view.image().linkage.weak_slots.binary_search(&import.slot).is_ok() {
        text += " __attribute__((weak))";
    }
    text
}
