//! Turns a plan into the flat structures that cross to C++.

use program::plan::{self, Plan, Rewrite, Rounding};
use program::processor::{Abi, Registers};
use program::syntax::{Repeated, results_name};
use program::{Address, Definition, Field, Parameter, Prototype, Returns, Slot, Storage, Type};

use crate::ffi::{self, DefinitionKind, FormatStyle, RewriteKind, Value};
use crate::host::Host;
use crate::places::{self, at, by_convention, placed};
use crate::types::steps;

const MAX_LITERAL_CHARACTERS: usize = 8192;
const NO_REGISTER: u8 = 0xff;

pub fn build(host: &Host, plan: &Plan) -> ffi::Job {
    let global =
        |data: &plan::Data| ffi::Global { address: host.outward(data.address), steps: steps(&data.ty) };
    let value = |&(number, value): &(u8, Address)| ffi::RegisterValue {
        name: Registers::of(host.memory.image.arch).name(number).into(),
        value: if value.0 == 0 && value != plan.entry { 0 } else { host.outward(value) },
    };
    let thread = host
        .thread_register()
        .map(|name| ffi::RegisterValue { name: name.into(), value: host.thread_pointer() });
    let direction = plan.has_one_direction.then(|| ffi::RegisterValue { name: "DF".into(), value: 0 });
    let own = plan.callee(plan.entry).map(|it| &it.prototype);
    let mut job = ffi::Job {
        entry: host.outward(plan.entry),
        cautious: false,
        keeps_stores: false,
        fixes_parameters: false,
        knows_parameters: matches!(own, Some(Prototype::Inferred { open, parameters, structure, .. })
            if !open || structure.is_some() || plan.frame.unnamed.is_some() || parameters.iter().any(|it| is_unusual(host, it))),
        frame_bottom: plan.frame.bottom,
        is_optimised: !plan.frame.is_unoptimised,
        typed: Vec::new(),
        wants_pcode: false,
        thumb: plan.thumb,
        pinned: plan.pinned.iter().map(value).chain(thread).chain(direction).collect(),
        at_entry: plan.at_entry.iter().map(value).collect(),
        functions: plan.functions.iter().map(|it| function(host, it, it.address == plan.entry)).collect(),
        calls: plan.calls.iter().map(|it| call(host, it, plan.entry)).collect(),
        globals: plan.data.iter().map(global).collect(),
        received: plan.received.iter().map(global).collect(),
        inferred: plan.inferred.clone(),
        locals: plan
            .locals
            .iter()
            .map(|it| at(Storage::Stack(it.offset), by_convention(&it.name, &it.ty)))
            .collect(),
        definitions: definitions(host, plan),
        literals: plan.counted_strings.iter().map(|it| literal(host, it)).collect(),
        mentioned: plan.mentioned.iter().map(|address| host.outward(*address)).collect(),
        displaced: host.displaced_range(),
        numbers: plan.numbers.clone(),
        rewrites: plan.rewrites.iter().map(|(address, it)| rewrite(host, *address, *it)).collect(),
        landings: Vec::new(),
        switches: Vec::new(),
    };
    add_switches(host, plan, &mut job);
    crate::landings::add(host, plan, &mut job);
    job.rewrites.sort_by_key(|rewrite| rewrite.address);
    job
}

/// The core looks for parameters only in the registers that the convention has.
fn is_unusual(host: &Host, slot: &Slot) -> bool {
    let abi = Abi::of(host.memory.image);
    matches!(slot.storage, Storage::Register(it) if abi.registers_are_optional || abi.extra_arguments.contains(&it))
}

/// The plan's, and a structure for each kind of result that takes several registers.
fn definitions(host: &Host, plan: &Plan) -> Vec<ffi::Definition> {
    let mut all = Vec::from_iter(plan.definitions.iter().map(definition));
    let several = plan
        .functions
        .iter()
        .chain(plan.calls.iter().map(|it| &it.callee))
        .map(|it| &it.results)
        .filter(|it| it.len() > 1);
    for results in several.filter(|it| !places::is_one_number(host.memory.image, it)) {
        let types = Vec::from_iter(results.iter().map(places::slot_type));
        let size = u32::from(results[0].size);
        let field =
            |(index, ty)| ffi::Field { name: format!("r{index}"), offset: index * size, steps: steps(ty) };
        all.push(ffi::Definition {
            name: results_name(&types),
            kind: DefinitionKind::Struct,
            size: size * types.len() as u32,
            fields: (0..).zip(&types).map(field).collect(),
            values: Vec::new(),
        });
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all.dedup_by(|a, b| a.name == b.name);
    all
}

/// Jumps that share a table, as the handlers of a threaded interpreter do, go through one switch.
/// Left apart, their edges would number the square of the cases, and the core would never finish.
fn add_switches(host: &Host, plan: &Plan, job: &mut ffi::Job) {
    let mut firsts: Vec<&program::Switch> = Vec::new();
    for switch in &plan.switches {
        let has_index = !switch.index.is_empty();
        let shared = firsts
            .iter()
            .position(|first| has_index && !first.index.is_empty() && first.cases == switch.cases);
        let number = shared.unwrap_or(firsts.len());
        if shared.is_some() {
            job.switches[number].address = host.outward(firsts[number].jump) + 1;
        } else {
            firsts.push(switch);
            let cases = switch
                .cases
                .iter()
                .map(|&(value, target)| ffi::Case { value, target: host.outward(target) })
                .collect();
            job.switches.push(ffi::Switch { address: host.outward(switch.jump), has_index, cases });
        }
        let at = |address: Address, kind, register_number, size| ffi::Rewrite {
            address: host.outward(address),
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
        Rewrite::Call(callee) => (RewriteKind::Call, host.callee(callee), 0),
        Rewrite::CallRegister(register) => (RewriteKind::CallRegister, 0, register),
        Rewrite::TailCall => (RewriteKind::TailCall, 0, 0),
        Rewrite::NoReturn => (RewriteKind::NoReturn, 0, 0),
        Rewrite::Always => (RewriteKind::Always, 0, 0),
        Rewrite::Never => (RewriteKind::Never, 0, 0),
        Rewrite::Skip => (RewriteKind::Skip, 0, 0),
        Rewrite::Assign(register, value) => (RewriteKind::Assign, host.outward(value), register),
        Rewrite::Trap => (RewriteKind::Trap, host.stand_ins.start.0, 0),
        Rewrite::Canary => (RewriteKind::Canary, 0, 0),
        Rewrite::MakesRoom => (RewriteKind::MakesRoom, 0, 0),
        Rewrite::Divides { size, is_signed, returns } => (
            if is_signed { RewriteKind::DividesSigned } else { RewriteKind::Divides },
            size.into(),
            returns.into(),
        ),
        Rewrite::CopiesWords(count) => (RewriteKind::CopyWords, count.into(), 0),
        Rewrite::Return => (RewriteKind::Return, 0, 0),
        Rewrite::SystemCall => (RewriteKind::SystemCall, host.instruction(), 0),
        Rewrite::Repeats(repeated, size) => {
            let kind = match repeated {
                Repeated::Memcpy => RewriteKind::Memcpy,
                Repeated::Memset => RewriteKind::Memset,
                Repeated::Fill(_) => RewriteKind::Fill,
                Repeated::Strlen => RewriteKind::Strlen,
                Repeated::Memcmp => RewriteKind::Memcmp,
            };
            return ffi::Rewrite {
                address: host.outward(address),
                kind,
                value: host.instruction(),
                register_number: 0,
                size,
            };
        }
        Rewrite::Copy(to, from) => (RewriteKind::Copy, from.into(), to),
        Rewrite::LowersStack(register) => (RewriteKind::LowersStack, 0, register),
        Rewrite::Allocates { copy, probed_to } => {
            (RewriteKind::Allocates, probed_to.unwrap_or(NO_REGISTER).into(), copy.unwrap_or(NO_REGISTER))
        }
        Rewrite::FindsAllocation(distance) => (RewriteKind::FindsAllocation, distance.into(), 0),
        Rewrite::Rounds(mode) => {
            let mode = match mode {
                Rounding::Down => ffi::Rounding::Down,
                Rounding::Up => ffi::Rounding::Up,
                Rounding::TowardZero => ffi::Rounding::TowardZero,
            };
            (RewriteKind::Rounds, mode.repr.into(), 0)
        }
        Rewrite::FindsThreadLocal(argument, result) => {
            (RewriteKind::FindsThreadLocal, result.into(), argument)
        }
        Rewrite::LoopsBack(start) => (RewriteKind::LoopsBack, host.outward(start), 0),
        Rewrite::KnowsSign(register) => (RewriteKind::KnowsSign, 0, register),
        Rewrite::CallsDescriptor(register) => (RewriteKind::CallsDescriptor, 0, register),
    };
    ffi::Rewrite {
        address: host.outward(address),
        kind,
        value,
        register_number,
        size: host.memory.image.arch.pointer_size(),
    }
}

fn call(host: &Host, call: &plan::Call, entry: Address) -> ffi::Function {
    let mut function = function(host, &call.callee, call.callee.address == entry);
    function.parameters.extend(call.more.iter().map(placed));
    ffi::Function {
        address: host.outward(call.site),
        has_parameters: true,
        variadic: !call.is_complete,
        is_instruction: call.callee.address == call.site,
        ..function
    }
}

/// Calls to other functions leave out the parameters that only fill gaps. The tree gets zeros for those.
fn function(host: &Host, callee: &plan::Callee, is_own: bool) -> ffi::Function {
    let mut function = ffi::Function {
        address: host.callee(callee.address),
        is_instruction: false,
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
            let types = Vec::from_iter(parameters.iter().map(|it| &it.ty));
            places::place_declared(host.memory.image, &mut function, result, &types);
            if let Some(format) = format {
                function.format_parameter = format.parameter;
                function.format_style = match format.style {
                    plan::FormatStyle::Print => FormatStyle::Print,
                    plan::FormatStyle::Scan => FormatStyle::Scan,
                    plan::FormatStyle::Translate => FormatStyle::Translate,
                };
            }
        }
        Prototype::Inferred { parameters, open, result, .. } => {
            function.has_parameters = !(*open && parameters.is_empty());
            // The core would drop the arguments in x86's registers from a call that may have more.
            let is_unusual = |it: &Slot| is_unusual(host, it);
            function.variadic = *open && function.has_parameters && !parameters.iter().any(is_unusual);
            let typed = |slot: &Slot| match callee
                .parameter_types
                .iter()
                .find(|(storage, _)| *storage == slot.storage)
            {
                Some((storage, ty)) => at(*storage, by_convention("", ty)),
                None => placed(slot),
            };
            let gaps = if is_own { Vec::new() } else { callee.gap_positions() };
            let passed = parameters.iter().enumerate().filter(|(position, _)| !gaps.contains(position));
            function.parameters = passed.map(|(_, slot)| typed(slot)).collect();
            match result {
                Returns::Nothing => function.result.push(by_convention("", &Type::Void)),
                Returns::In(slot) => function.result.push(match &callee.result_type {
                    Some(ty) => at(slot.storage, by_convention("", ty)),
                    None => placed(slot),
                }),
                Returns::OnStack { words: 1, .. } => {
                    function.result.extend(callee.results.iter().map(placed))
                }
                Returns::Pair(..)
                | Returns::Floats { .. }
                | Returns::Several(_)
                | Returns::OnStack { .. }
                    if callee.results.len() > 1 =>
                {
                    function.result.push(places::joined(host.memory.image, &callee.results));
                }
                _ => {}
            }
        }
        Prototype::Unknown => {}
    }
    function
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

fn literal(host: &Host, string: &plan::CountedString) -> ffi::Literal {
    let text = String::from_iter(string.text.chars().take(MAX_LITERAL_CHARACTERS));
    ffi::Literal {
        address: host.outward(string.address),
        is_cut: text.len() < string.text.len(),
        text,
        is_header: string.is_header,
    }
}
