//! Gives the decompiler's variables their ids and default names, and gives them the types that were chosen.

use std::collections::HashMap;

use program::syntax::{Function, TypeId};
use program::{Address, Type, Variable, VariableId};

use crate::ffi::{self, Origin, Place};
use crate::places::by_convention;

fn signed(offset: i64) -> String {
    format!("{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
}

fn register(name: &str) -> String {
    if name.is_empty() { "tmp".into() } else { name.to_lowercase() }
}

/// `entry` is the function's, where the core has it.
pub fn name(function: &Function, entry: Address, bias: i64, variables: &[&ffi::Variable]) -> Vec<Variable> {
    let (mut parameters, mut locals) = (0, 0);
    let (mut ids, mut names) = (HashMap::new(), HashMap::new());
    let unique = |taken: &mut HashMap<String, u32>, text: String, separator: char| {
        let count = taken.entry(text.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count == 1 { text } else { format!("{text}{separator}{count}") }
    };
    let defined =
        |name: &str, at: u64| format!("{}@{}", register(name), signed((Address(at) - entry) as i64));
    let name = |variable: &ffi::Variable| {
        let register = register(&variable.register_name);
        let id = match variable.origin {
            _ if variable.on_stack => format!("stack{}", signed(variable.stack_offset)),
            Origin::Parameter | Origin::Input => format!("{register}@entry"),
            _ => defined(&variable.register_name, variable.defined_at),
        };
        let is_parameter = variable.origin == Origin::Parameter;
        parameters += u32::from(is_parameter);
        let name = match variable.origin {
            _ if !variable.name.is_empty() => variable.name.clone(),
            Origin::Parameter => format!("a{parameters}"),
            _ if variable.on_stack && variable.stack_offset < bias => {
                format!("var_{:x}", bias - variable.stack_offset)
            }
            _ if variable.on_stack => format!("arg_{:x}", variable.stack_offset - bias),
            Origin::Input => format!("in_{register}"),
            Origin::SideEffect => format!("out_{register}"),
            _ => {
                locals += 1;
                format!("v{locals}")
            }
        };
        let sites = variable.sites.iter().filter(|_| !variable.on_stack && !is_parameter);
        Variable {
            id: VariableId(unique(&mut ids, id, '.')),
            aliases: sites.map(|site| VariableId(defined(&site.register_name, site.address))).collect(),
            name: unique(&mut names, name, '_'),
            ty: function.ty(TypeId(variable.ty as u32)).clone(),
            size: variable.size,
            is_parameter,
        }
    };
    variables.iter().copied().map(name).collect()
}

/// Gives a variable on the function's own stack a type, which needs no earlier decompilation.
pub fn type_on_stack(job: &mut ffi::Job, id: &VariableId, ty: &Type, bias: i32) -> Option<()> {
    let offset = id.stack_offset().filter(|offset| *offset < bias)?;
    let name =
        job.locals.iter().find(|it| it.position == offset).map(|it| it.name.clone()).unwrap_or_default();
    // Of those that overlap, the core takes the first.
    job.locals.insert(0, ffi::Value { place: Place::Stack, position: offset, ..by_convention(&name, ty) });
    Some(())
}

/// Gives the variable at `index` of those that a decompilation showed a type for the next.
pub fn type_shown(
    job: &mut ffi::Job,
    shown: &[&ffi::Variable],
    variables: &[Variable],
    index: usize,
    ty: &Type,
) {
    let (variable, typed) = (shown[index], by_convention("", ty));
    let placed = |it: &ffi::Variable, ty: &Type| ffi::Value {
        place: if it.on_stack { Place::Stack } else { Place::Register },
        position: if it.on_stack { it.stack_offset as i32 } else { it.register_number },
        ..by_convention("", ty)
    };
    if variable.origin != Origin::Parameter {
        if variable.on_stack {
            job.locals.insert(0, placed(variable, ty));
        } else {
            job.typed.push(ffi::Typed { sites: variable.sites.clone(), steps: typed.steps });
        }
        return;
    }
    let Some(own) = job.functions.iter_mut().find(|function| function.address == job.entry) else { return };
    let parameters = shown.iter().filter(|it| it.origin == Origin::Parameter);
    if !own.declared && !job.fixes_parameters {
        let guessed = |it: &Variable| match it.ty {
            Type::Float(size @ (4 | 8)) => Type::Float(size),
            _ => Type::Unknown(it.size),
        };
        // The parameters come first.
        own.parameters = parameters
            .clone()
            .zip(variables)
            .take_while(|(it, _)| it.on_stack || it.register_number >= 0)
            .map(|(it, variable)| placed(it, &guessed(variable)))
            .collect();
        own.variadic &= job.knows_parameters;
        (own.has_parameters, job.fixes_parameters) = (true, true);
    }
    // The convention may have put a pointer for the result in front.
    let hidden = if own.declared { parameters.count().saturating_sub(own.parameters.len()) } else { 0 };
    if let Some(parameter) = index.checked_sub(hidden).and_then(|index| own.parameters.get_mut(index)) {
        parameter.steps = typed.steps;
    }
}
