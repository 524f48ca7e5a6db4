//! Turns what the bridge has written into a decompiled function.

use program::plan::Plan;
use program::ssa::{Home, Opcode, Operation, Pcode, Value};
use program::syntax::{ExpressionKind, Function, Parameter, TypeId};
use program::{Address, Result, Variable, Warning};

use crate::ffi::{self, Origin};
use crate::host::{Host, Meaning};

/// A function as the core leaves it, before any of our passes.
pub struct Output {
    pub function: Function,
    pub variables: Vec<Variable>,
    pub warnings: Vec<Warning>,
    /// Empty unless it was asked for.
    pub pcode: Pcode,
}

/// Also returns the core's own description of each of its variables.
pub fn read<'o>(
    host: &Host,
    plan: &Plan,
    output: &'o ffi::Output,
) -> Result<(Output, Vec<&'o ffi::Variable>)> {
    let parameter =
        |it: &ffi::Parameter| Parameter { ty: TypeId(it.ty as u32), variable: it.variable.try_into().ok() };
    let mut types = output.types.iter().map(|it| crate::types::from_steps(&it.steps)).collect();
    let mut function = Function {
        entry: plan.entry,
        body: crate::tree::Reader { host, plan, types: &mut types }.body(&output.nodes)?,
        types,
        result: TypeId(output.heading.result as u32),
        parameters: output.heading.parameters.iter().map(parameter).collect(),
        variadic: output.heading.variadic,
        convention: None,
        result_address: None,
        result_addresses: Vec::new(),
        word: host.memory.image.arch.pointer_size(),
        objects: Vec::new(),
        frame: None,
        composites: None,
    };
    crate::addresses::uncover(host, plan, &mut function);
    let order = used_variables(&function, &output.variables);
    let mut ranks = vec![None; output.variables.len()];
    for (index, rank) in order.iter().zip(0..) {
        ranks[*index as usize] = Some(rank);
    }
    renumber(&mut function, &ranks);

    for parameter in &mut function.parameters {
        let variable = parameter.variable.map(|rank| &output.variables[order[rank as usize] as usize]);
        parameter.ty = variable.map_or(parameter.ty, |it| TypeId(it.ty as u32));
    }

    let shown = Vec::from_iter(order.iter().map(|index| &output.variables[*index as usize]));
    let bias = host.memory.image.arch.stack_bias().into();
    let read = Output {
        variables: crate::variables::name(&function, Address(host.outward(plan.entry)), bias, &shown),
        warnings: output
            .notes
            .iter()
            .filter_map(|it| crate::notes::warning(host, plan, &function, it))
            .collect(),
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
            address: host.inward(it.address),
            block: it.block,
            code: Opcode::from_number(it.code)?,
            output: it.output.try_into().ok(),
            inputs: it.inputs.clone(),
        })
    };
    let displaced = host.displaced_range();
    let constant = |number: u64| match host.meaning(number) {
        Meaning::Import(slot, _) => slot.0,
        Meaning::Image(address) if (displaced.first..=displaced.last).contains(&number) => address.0,
        _ => number,
    };
    let value = |it: &ffi::Datum| Value {
        size: it.size,
        constant: it.is_constant.then(|| constant(it.constant)),
        variable: usize::try_from(it.variable).ok().and_then(|index| ranks[index]),
        is_input: it.is_input,
        home: match host.meaning(it.constant) {
            _ if it.is_constant => None,
            _ if it.is_stack_pointer => Some(Home::StackPointer),
            _ if it.on_stack => Some(Home::Stack(it.constant as i64)),
            Meaning::Image(address) if it.in_memory => Some(Home::Image(address)),
            _ => None,
        },
        ty: it.ty.try_into().ok().map(|id| function.ty(TypeId(id)).clone()),
    };
    Pcode {
        operations: output.operations.iter().filter_map(operation).collect(),
        values: output.values.iter().map(value).collect(),
    }
}
