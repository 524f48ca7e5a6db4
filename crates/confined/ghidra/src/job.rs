//! Turns a plan into the flat structures that cross to C++.

use program::plan::{self, Plan, Rewrite};
use program::{Address, Definition, Field, Parameter, Prototype, Returns, Slot, Storage, Type};

use crate::ffi::{self, DefinitionKind, FormatStyle, Place, RewriteKind, Value};
use crate::host::Host;
use crate::types::steps;

const MAX_LITERAL_CHARACTERS: usize = 8192;

pub fn build(host: &Host, plan: &Plan) -> ffi::Job {
    let global = |data: &plan::Data| ffi::Global { address: data.address.0, steps: steps(&data.ty) };
    let value = |&(number, value): &(u8, Address)| ffi::RegisterValue { number, value: value.0 };
    let mut job = ffi::Job {
        entry: plan.entry.0,
        cautious: false,
        fixes_parameters: false,
        typed: Vec::new(),
        wants_pcode: false,
        thumb: plan.thumb,
        pinned: plan.pinned.iter().map(value).collect(),
        at_entry: plan.at_entry.iter().map(value).collect(),
        functions: plan.functions.iter().map(|callee| function(host, callee)).collect(),
        globals: plan.data.iter().map(global).collect(),
        locals: plan
            .locals
            .iter()
            .map(|it| at(Storage::Stack(it.offset), by_convention(&it.name, &it.ty)))
            .collect(),
        definitions: plan.definitions.iter().map(definition).collect(),
        literals: plan.counted_strings.iter().map(literal).collect(),
        mentioned: plan.mentioned.iter().map(|address| address.0).collect(),
        rewrites: plan.rewrites.iter().map(|(address, it)| rewrite(host, *address, *it)).collect(),
        switches: Vec::new(),
    };
    add_switches(plan, &mut job);
    job.rewrites.sort_by_key(|rewrite| rewrite.address);
    job
}

/// Jumps that share a table, as the handlers of a threaded interpreter do, go through one switch.
/// Left apart, their edges would number the square of the cases, and the core would never finish.
fn add_switches(plan: &Plan, job: &mut ffi::Job) {
    let mut firsts: Vec<&program::Switch> = Vec::new();
    for switch in &plan.switches {
        let has_index = !switch.index.is_empty();
        let shared = firsts
            .iter()
            .position(|first| has_index && !first.index.is_empty() && first.cases == switch.cases);
        let number = shared.unwrap_or(firsts.len());
        if shared.is_some() {
            job.switches[number].address = firsts[number].jump.0 + 1;
        } else {
            firsts.push(switch);
            let cases =
                switch.cases.iter().map(|&(value, target)| ffi::Case { value, target: target.0 }).collect();
            job.switches.push(ffi::Switch { address: switch.jump.0, has_index, cases });
        }
        let at = |address: Address, kind, register_number, size| ffi::Rewrite {
            address: address.0,
            kind,
            value: number as u64,
            register_number,
            size,
        };
        job.rewrites.extend(
            switch.index.iter().map(|it| at(it.before, RewriteKind::SaveIndex, it.register, it.size)),
        );
        job.rewrites.push(at(switch.jump, RewriteKind::Dispatch, 0, 0));
    }
}

fn rewrite(host: &Host, address: Address, rewrite: Rewrite) -> ffi::Rewrite {
    let (kind, value, register_number) = match rewrite {
        Rewrite::Call(callee) => (RewriteKind::Call, host.outward(callee), 0),
        Rewrite::CallRegister(register) => (RewriteKind::CallRegister, 0, register),
        Rewrite::TailCall => (RewriteKind::TailCall, 0, 0),
        Rewrite::NoReturn => (RewriteKind::NoReturn, 0, 0),
        Rewrite::Always => (RewriteKind::Always, 0, 0),
        Rewrite::Never => (RewriteKind::Never, 0, 0),
        Rewrite::Skip => (RewriteKind::Skip, 0, 0),
        Rewrite::Assign(register, value) => (RewriteKind::Assign, value.0, register),
        Rewrite::Trap => (RewriteKind::Trap, host.stand_ins.start.0, 0),
        Rewrite::Canary => (RewriteKind::Canary, 0, 0),
    };
    ffi::Rewrite {
        address: address.0,
        kind,
        value,
        register_number,
        size: host.memory.image.arch.pointer_size(),
    }
}

fn function(host: &Host, callee: &plan::Callee) -> ffi::Function {
    let mut function = ffi::Function {
        address: host.outward(callee.address),
        declared: false,
        has_parameters: false,
        parameters: Vec::new(),
        variadic: false,
        result: Vec::new(),
        returns: callee.returns,
        preserves: callee.preserves,
        pops: callee.pops.map_or(-1, i32::from),
        format_style: FormatStyle::None,
        format_parameter: 0,
    };
    match &callee.prototype {
        Prototype::Declared { result, parameters, variadic, format } => {
            (function.declared, function.has_parameters, function.variadic) = (true, true, *variadic);
            function.parameters = parameters.iter().map(parameter).collect();
            let stated = callee.result_register.map(Storage::Register).into_iter();
            function.result.push(stated.fold(by_convention("", result), |value, storage| at(storage, value)));
            if let Some(format) = format {
                function.format_parameter = format.parameter;
                function.format_style = match format.style {
                    plan::FormatStyle::Print => FormatStyle::Print,
                    plan::FormatStyle::Scan => FormatStyle::Scan,
                    plan::FormatStyle::Translate => FormatStyle::Translate,
                };
            }
        }
        Prototype::Inferred { parameters, open, result } => {
            function.has_parameters = !(*open && parameters.is_empty());
            function.variadic = *open && function.has_parameters;
            let typed = |slot: &Slot| match callee
                .parameter_types
                .iter()
                .find(|(storage, _)| *storage == slot.storage)
            {
                Some((storage, ty)) => at(*storage, by_convention("", ty)),
                None => placed(slot),
            };
            function.parameters = parameters.iter().map(typed).collect();
            match result {
                Returns::In(slot) => function.result.push(placed(slot)),
                Returns::Several(_) => {
                    let size = host.memory.image.arch.pointer_size();
                    let slot =
                        |register: &u8| Slot { storage: Storage::Register(*register), size, float: false };
                    function.result.extend(callee.results.iter().map(|register| placed(&slot(register))));
                }
                Returns::Pair | Returns::Unknown => {}
            }
        }
        Prototype::Unknown => {}
    }
    function
}

pub fn by_convention(name: &str, ty: &Type) -> Value {
    Value {
        name: name.to_owned(),
        steps: steps(ty),
        place: Place::ByConvention,
        position: 0,
        constants: Vec::new(),
    }
}

fn parameter(parameter: &Parameter) -> Value {
    let constant =
        |it: &program::Constant| ffi::Constant { name: it.name.clone(), mask: it.mask, value: it.value };
    let constants = parameter.constants.iter().map(constant).collect();
    let value = Value { constants, ..by_convention(&parameter.name, &parameter.ty) };
    parameter.storage.into_iter().fold(value, |value, storage| at(storage, value))
}

fn definition((name, definition): (&String, &Definition)) -> ffi::Definition {
    let (mut members, mut names) = (Vec::new(), Vec::new());
    let kind = match definition {
        Definition::Record { is_union, fields, .. } => {
            let field = |it: Field| ffi::Field { name: it.name, offset: it.offset, steps: steps(&it.ty) };
            members = Field::without_bit_fields(fields, *is_union).into_iter().map(field).collect();
            if *is_union { DefinitionKind::Union } else { DefinitionKind::Struct }
        }
        Definition::Enum { signed, values, .. } => {
            names.extend(
                values.iter().map(|(name, value)| ffi::Enumerator { name: name.clone(), value: *value }),
            );
            if *signed { DefinitionKind::SignedEnum } else { DefinitionKind::UnsignedEnum }
        }
    };
    ffi::Definition { name: name.clone(), kind, size: definition.size(), fields: members, values: names }
}

fn literal(string: &plan::CountedString) -> ffi::Literal {
    let text = String::from_iter(string.text.chars().take(MAX_LITERAL_CHARACTERS));
    ffi::Literal {
        address: string.address.0,
        is_cut: text.len() < string.text.len(),
        text,
        is_header: string.is_header,
    }
}

fn at(storage: Storage, value: Value) -> Value {
    let (place, position) = match storage {
        Storage::Register(register) => (Place::Register, register.into()),
        Storage::Stack(offset) => (Place::Stack, offset),
    };
    Value { place, position, ..value }
}

fn placed(slot: &Slot) -> Value {
    let ty = if slot.float { Type::Float(slot.size) } else { Type::Unknown(slot.size.into()) };
    at(slot.storage, by_convention("", &ty))
}
