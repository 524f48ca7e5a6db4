//! Lays what declarations say over a plan: prototypes, variables, and the types that they need.

use std::collections::BTreeMap;

use program::plan::{Data, Plan, StackVariable};
use program::{
    Address, Declarations, Definition, Facts, FrameBase, Function, FunctionKind, Parameter, Platform,
    Prototype, Provided, ReferenceKind, Span, Storage, Type,
};

use crate::flow::{Body, Mention, World};
use crate::isa::ir::{Register, bit};
use crate::{prototypes, stated};

/// How many definitions a function gets that only pointers lead to.
const MAX_DEFINITIONS: usize = 160;
const MAX_OFFERED_DEFINITIONS: usize = 4096;
/// Larger variables on the stack are more likely damage than real.
const MAX_LOCAL_BYTES: u64 = 1 << 24;

/// The prototype of one of the program's own functions, if anything states it.
pub fn prototype(world: &World, facts: &Facts, function: &Function) -> Option<Prototype> {
    let name = facts.name_at(function.entry).map_or("", |name| &name.name);
    let stated = match world.declarations.functions.get(&function.entry) {
        Some(declared) => declared.prototype.clone(),
        None if function.kind == FunctionKind::Library && !world.abi.has_many_results => {
            Some(prototypes::by_name(&facts.image, name))
                .filter(|it| covers(world, function, it))
                .unwrap_or(Prototype::Unknown)
        }
        None => Prototype::Unknown,
    };
    if stated == Prototype::Unknown {
        prototypes::of_entry_point(&facts.image, name)
    } else {
        fitted(world, function, stated)
    }
}

/// Whether a prototype has all that the function's code reads, and any result that its callers do. Its name may be a
/// wrong guess, or that of a library's static function.
fn covers(world: &World, function: &Function, prototype: &Prototype) -> bool {
    let Prototype::Declared { result, parameters, variadic, .. } = prototype else { return false };
    let declared = world.abi.register_slots(parameters.iter().map(|it| &it.ty));
    let is_declared = |slot: &program::Slot| {
        let is_gap = matches!(slot.storage, Storage::Register(it) if function.signature.gaps & bit(it) != 0);
        let registers = declared.iter().fold(0, |all, it| all | world.abi.covered(it));
        let is_taken =
            |it: Register| registers & bit(it) != 0 || declared.iter().any(|own| own.storage == slot.storage);
        is_gap || !matches!(slot.storage, Storage::Register(it) if !is_taken(it))
    };
    let lacks_result = *result == Type::Void && matches!(function.signature.result, program::Returns::In(_));
    (*variadic || function.signature.open || function.signature.parameters.iter().all(is_declared))
        && !lacks_result
}

/// A declaration as it applies to the function's code, or `None` if it cannot.
pub fn fitted(world: &World, function: &Function, stated: Prototype) -> Option<Prototype> {
    let Prototype::Declared { result, mut parameters, variadic, format } = stated else { return None };
    let is_sized = |it: &Parameter| !matches!(it.ty.plain(), Type::Array(..)) && size_of(world, &it.ty) > 0;
    parameters.iter().all(is_sized).then_some(())?;
    if world.abi.registers_are_optional {
        place_in_registers(world, function, &mut parameters)?;
    }
    let result = if size_of(world, &result) > 0 { result } else { Type::Void };
    Some(Prototype::Declared { result, parameters, variadic, format })
}

/// A header's prototype for a system function does not say which flags it takes, or whether it prints or scans. Our
/// tables do.
pub fn with_meanings(mut given: Prototype, known: Prototype) -> Prototype {
    if let Prototype::Declared { parameters, variadic, format, .. } = &mut given
        && let Prototype::Declared { parameters: known, variadic: is_variadic, format: known_format, .. } =
            known
        && (parameters.len(), *variadic) == (known.len(), is_variadic)
    {
        *format = known_format.or(*format);
        for (parameter, known) in parameters.iter_mut().zip(known) {
            parameter.constants = known.constants;
        }
    }
    given
}

fn size_of(world: &World, ty: &Type) -> u64 {
    stated::size_of(&world.stated, ty)
}

/// On x86, methods and functions that a compiler sees all callers of take arguments in registers. The
/// code shows which; `None` if that cannot be squared with the declaration.
fn place_in_registers(world: &World, function: &Function, parameters: &mut [Parameter]) -> Option<()> {
    let stack_size = |it: &Parameter| size_of(world, &it.ty).next_multiple_of(4).min(1 << 16) as i32;
    let signature = &function.signature;
    let used =
        signature.parameters.iter().filter(|slot| matches!(slot.storage, Storage::Register(_))).count();
    // A method that ignores its object still takes the rest off the stack.
    let ignores_this = world.memory.image.platform == Platform::Windows
        && parameters.first().is_some_and(|first| first.name == "this")
        && i32::from(signature.pops) == parameters[1..].iter().map(stack_size).sum::<i32>();
    let count = used.max(ignores_this.into());
    if count == 0 {
        return Some(());
    }
    let mut registers = world.abi.integer_arguments.get(..count)?.iter();
    let mut offset = world.abi.first_stack_argument;
    for parameter in parameters {
        let fits =
            stack_size(parameter) == 4 && !matches!(parameter.ty.plain(), Type::Float(_) | Type::Record(_));
        parameter.storage = Some(match fits.then(|| registers.next()).flatten() {
            Some(register) => Storage::Register(*register),
            None => Storage::Stack(offset),
        });
        offset += if parameter.storage == Some(Storage::Stack(offset)) { stack_size(parameter) } else { 0 };
    }
    let on_stack = (signature.parameters.len() - used) as i32;
    (registers.len() == 0 && world.abi.first_stack_argument + 4 * on_stack <= offset).then_some(())
}

pub fn add(world: &mut World, facts: &Facts, body: &Body, plan: &mut Plan) {
    add_globals(world, body, plan);
    plan.received = received(world, body);
    plan.received.extend(crate::go::allocations(world, facts, body));
    super::adoption::Adopted::find(world, facts, plan).apply_to_symbols(plan);
    plan.locals = locals(world, body);
    plan.locals.extend(start_of_saved_registers(world, plan));
    let interfaces =
        world.stated.outside.inferred.locals.get(&body.entry).into_iter().flatten().filter(|it| it.0 < 0);
    plan.locals.extend(interfaces.map(|(offset, ty)| StackVariable {
        name: format!("var_{:x}", offset.unsigned_abs()),
        offset,
        ty,
    }));
    plan.typed = stated::variable_types(&world.stated, body.entry);
    super::described::add(world, body, plan);
    plan.joined = stated::joined_variables(&world.stated, body.entry);
    let types = plan
        .functions
        .iter()
        .chain(plan.calls.iter().map(|call| &call.callee))
        .flat_map(|callee| callee.types());
    // The function's own come first, so that they are the last to be cut short.
    let own = plan.functions.iter().filter(|it| it.address == plan.entry).flat_map(|it| it.types());
    let variables = plan
        .locals
        .iter()
        .map(|it| &it.ty)
        .chain(plan.typed.iter().map(|it| &it.1))
        .chain(plan.data.iter().chain(&plan.received).map(|it| &it.ty));
    plan.definitions = definitions(world, own.chain(variables).chain(types), MAX_DEFINITIONS);
    plan.inferred =
        plan.definitions.keys().filter(|it| world.stated.outside.is_inferred(it)).cloned().collect();
}

/// A `va_list` of x86-64 points below the first register that is saved. Without a variable there, the object before it
/// would grow over that place.
fn start_of_saved_registers(world: &World, plan: &Plan) -> Option<StackVariable> {
    let (_, offset) = plan.frame.unnamed.as_ref()?.area.clone()?;
    let covers = |it: &StackVariable| {
        it.offset < offset + 8
            && i64::from(offset) < i64::from(it.offset) + stated::size_of(&world.stated, &it.ty) as i64
    };
    (world.abi.float_count.is_some() && !plan.locals.iter().any(covers)).then(|| StackVariable {
        name: format!("var_{:x}", offset.unsigned_abs()),
        offset,
        ty: Type::Unknown(1).array(8),
    })
}

fn definitions<'t>(
    world: &World,
    types: impl Iterator<Item = &'t Type>,
    limit: usize,
) -> BTreeMap<String, Definition> {
    Definition::needed_by(types, limit, |name| world.stated.definition(name))
}

fn received(world: &World, body: &Body) -> Vec<Data> {
    let sites = body.steps.iter().filter(|it| it.callee().is_some() || !it.stores).map(|it| it.address);
    let typed = |address| {
        let ty = world.stated.outside.inferred.received.get(&address)?;
        Some(Data { address, ty: world.stated.renamed(&ty) })
    };
    sites.filter_map(typed).collect()
}

fn add_globals(world: &World, body: &Body, plan: &mut Plan) {
    let uses =
        body.mentions.iter().filter(|it| !matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump));
    let inferred = |mention: &Mention| {
        stated::inferred_around(&world.stated, mention.to)
            .filter(|it| mention.size == world.abi.word || it.1.pointee().is_none())
    };
    let mut declared: Vec<_> = uses
        .filter_map(|mention| {
            stated::global_around(&world.stated, mention.to)
                .or_else(|| crate::com::guid(world.memory, mention.to))
                .or_else(|| inferred(mention))
        })
        .collect();
    declared.sort_by_key(|(span, _)| *span);
    declared.dedup_by(|next, kept| next.0.start < kept.0.end);
    let is_free = |address| Span::find(&declared, address, |it| it.0).is_none();
    plan.data.retain(|data| is_free(data.address));
    plan.counted_strings.retain(|string| is_free(string.address));
    plan.data.extend(declared.iter().map(|(span, ty)| Data { address: span.start, ty: ty.clone() }));
}

fn locals(world: &mut World, body: &Body) -> Vec<StackVariable> {
    let declared = world.declarations.functions.get(&body.entry).map_or(&[][..], |function| &function.locals);
    let mut bases = BTreeMap::<Register, Option<i32>>::new();
    let mut placed = Vec::new();
    for local in declared {
        let base = match local.base {
            FrameBase::Caller => {
                Some(i32::from(world.abi.return_address_size) + world.memory.image.arch.stack_bias())
            }
            FrameBase::Register(register) => {
                *bases.entry(register).or_insert_with(|| world.frame_offset(body, register))
            }
        };
        let size = Some(size_of(world, &local.ty)).filter(|size| (1..MAX_LOCAL_BYTES).contains(size));
        let Some((offset, size)) = base.and_then(|base| base.checked_add(local.offset)).zip(size) else {
            continue;
        };
        let end = i64::from(offset) + size as i64;
        placed.extend((end <= world.memory.image.arch.stack_bias().into()).then_some((
            i64::from(offset),
            end,
            local,
        )));
    }
    // Variables of different blocks share the stack. Of those that overlap, the largest is kept.
    placed.sort_by_key(|(start, end, _)| start - end);
    let mut kept: Vec<(i64, i64, StackVariable)> = Vec::new();
    for (start, end, local) in placed {
        if kept.iter().all(|other| end <= other.0 || other.1 <= start) && !local.name.is_empty() {
            kept.push((
                start,
                end,
                StackVariable { name: local.name.clone(), offset: start as i32, ty: local.ty.clone() },
            ));
        }
    }
    kept.into_iter().map(|(_, _, variable)| variable).collect()
}

/// What a library tells a program that imports these functions, under these names.
pub fn offer(world: &World, facts: &Facts, names: &[(String, Address)]) -> Declarations {
    let provided = |(name, entry): &(String, Address)| {
        let function = facts.function(*entry)?;
        let callee = super::callee(world, facts, function.entry);
        Some((
            name.clone(),
            Provided { prototype: callee.prototype, returns: callee.returns, pops: function.signature.pops },
        ))
    };
    let imports: BTreeMap<_, _> = names.iter().filter_map(provided).collect();
    let types =
        definitions(world, imports.values().flat_map(|it| it.prototype.types()), MAX_OFFERED_DEFINITIONS);
    Declarations { types, imports, ..Declarations::default() }
}
