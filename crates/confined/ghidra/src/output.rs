//! Turns what the bridge has written into a decompiled function.

use program::ssa::{Opcode, Operation, Pcode, Value};
use program::syntax::{ExpressionKind, Function, Parameter, TypeId};
use program::{Address, Result, Type, Variable, Warning};

use crate::ffi::{self, Origin};
use crate::host::Host;

/// How the core's warnings begin when they tell a reader nothing.
const NOISE: &[&str] = &[
    "Subroutine does not return",
    "Removing unreachable block",
    "Globals starting with",
    "Heritage AFTER dead removal",
    "Restarted to delay deadcode",
    "Type propagation algorithm not settling",
    "Could not reconcile some variable overlaps",
    "Switch with 1 destination removed",
    "Variable defined which should be unmapped",
    "Unable to use type for symbol",
    "Do nothing block with infinite loop",
];

/// A function as the core leaves it, before any of our passes.
pub struct Output {
    pub function: Function,
    pub variables: Vec<Variable>,
    /// The type as which each global without one of its own is used.
    pub globals: Vec<(Address, Type)>,
    pub warnings: Vec<Warning>,
    /// Empty unless it was asked for.
    pub pcode: Pcode,
}

/// Also returns the core's own description of each of its variables.
pub fn read<'o>(
    host: &Host,
    entry: Address,
    output: &'o ffi::Output,
) -> Result<(Output, Vec<&'o ffi::Variable>)> {
    let parameter =
        |it: &ffi::Parameter| Parameter { ty: TypeId(it.ty as u32), variable: it.variable.try_into().ok() };
    let mut function = Function {
        entry,
        types: output.types.iter().map(|it| crate::types::from_steps(&it.steps)).collect(),
        result: TypeId(output.heading.result as u32),
        parameters: output.heading.parameters.iter().map(parameter).collect(),
        variadic: output.heading.variadic,
        body: crate::tree::body(host, &output.nodes)?,
    };
    let order = used_variables(&function, &output.variables);
    let mut ranks = vec![None; output.variables.len()];
    for (index, rank) in order.iter().zip(0..) {
        ranks[*index as usize] = Some(rank);
    }
    renumber(&mut function, &ranks);

    let shown = Vec::from_iter(order.iter().map(|index| &output.variables[*index as usize]));
    let bias = host.memory.image.arch.stack_bias().into();
    let used_as =
        |it: &ffi::GlobalUse| (host.inward(it.address).0, function.ty(TypeId(it.ty as u32)).clone());
    let mut globals = Vec::from_iter(output.globals.iter().map(used_as));
    globals.sort_by_key(|(address, ty)| (*address, ty.pointee().is_none()));
    globals.dedup_by_key(|(address, _)| *address);
    let read = Output {
        variables: crate::variables::name(&function, bias, &shown),
        globals,
        warnings: output.notes.iter().filter_map(warning).collect(),
        pcode: pcode(host, output, &function, &ranks),
        function,
    };
    Ok((read, shown))
}

/// The parameters, then other variables as they first appear, then the stack from its lowest address.
fn used_variables(function: &Function, variables: &[ffi::Variable]) -> Vec<u32> {
    let mut used = Vec::from_iter(function.parameters.iter().filter_map(|it| it.variable));
    let mut is_seen = vec![false; variables.len()];
    used.iter().for_each(|index| is_seen[*index as usize] = true);
    function.each_expression(&mut |expression| {
        if let ExpressionKind::Variable(index) = expression.kind
            && !std::mem::replace(&mut is_seen[index as usize], true)
        {
            used.push(index);
        }
    });
    used.sort_by_key(|index| {
        let variable = &variables[*index as usize];
        (variable.on_stack && variable.origin != Origin::Parameter).then_some(variable.stack_offset)
    });
    used
}

fn renumber(function: &mut Function, ranks: &[Option<u32>]) {
    let renumber = |index: &mut u32| *index = ranks[*index as usize].unwrap_or_default();
    function.parameters.iter_mut().filter_map(|it| it.variable.as_mut()).for_each(renumber);
    function.each_expression_mut(&mut |expression| {
        if let ExpressionKind::Variable(index) = &mut expression.kind {
            renumber(index);
        }
    });
}

fn pcode(host: &Host, output: &ffi::Output, function: &Function, ranks: &[Option<u32>]) -> Pcode {
    let operation = |it: &ffi::Operation| {
        Some(Operation {
            address: Address(it.address),
            block: it.block,
            code: Opcode::from_number(it.code)?,
            output: it.output.try_into().ok(),
            inputs: it.inputs.clone(),
        })
    };
    let value = |it: &ffi::Datum| Value {
        size: it.size,
        constant: it.is_constant.then(|| host.inward(it.constant).0.0),
        variable: usize::try_from(it.variable).ok().and_then(|index| ranks[index]),
        is_input: it.is_input,
        ty: it.ty.try_into().ok().map(|id| function.ty(TypeId(id)).clone()),
    };
    Pcode {
        operations: output.operations.iter().filter_map(operation).collect(),
        values: output.values.iter().map(value).collect(),
    }
}

fn warning(note: &ffi::Note) -> Option<Warning> {
    let text = note.text.split_once(": ").map_or(note.text.as_str(), |(_, text)| text);
    let is_noise = NOISE.iter().any(|start| text.starts_with(start));
    (!is_noise).then(|| Warning::at(Address(note.address), text.trim()))
}
