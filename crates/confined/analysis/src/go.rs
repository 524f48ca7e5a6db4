//! What Go's compiler adds to every function, and which functions are Go's own.

use program::plan::{Data, Rewrite};
use program::{Address, Facts, Function, Language, Returns, Slot, Storage};

use crate::flow::{Body, Callee, Fate, Kind, Known, Step, Tracer, World};
use crate::isa::ir::Role;

/// Growing the stack, and telling the collector of a store, leave every register as it was.
const HELPERS: &[&str] = &["runtime.morestack", "runtime.gcWriteBarrier", "gcWriteBarrier"];
/// These end in a deliberate fault or a system call, with a return after it.
const FINAL: &[&str] = &["throw", "fatal", "fatalthrow", "gopanic", "Goexit", "exit"];
/// How many instructions may come before the call to one.
const REACH: usize = 24;

/// The first element of each path in the standard library.
const STANDARD: &str = "archive bufio bytes cmp compress container context crypto database debug embed encoding \
    errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect \
    regexp runtime slices sort strconv strings structs sync syscall testing text time type unicode unique unsafe \
    vendor weak";

/// Tells `world` which of the runtime's functions are helpers, and which never return.
pub fn mark<'n>(world: &mut Known, names: impl Iterator<Item = (Address, &'n str)>) {
    if !matches!(world.memory.image.language, Language::Go { .. }) {
        return;
    }
    for (address, name) in names {
        if HELPERS.iter().any(|start| name.starts_with(start)) {
            world.helpers.insert(address);
        } else if name.strip_prefix("runtime.").is_some_and(|name| FINAL.contains(&name)) {
            world.stated_fates.entry(address).or_insert(Fate::Never);
        }
    }
}

/// The registers that a function reloads once its stack has grown, which are exactly its arguments.
pub fn arguments(world: &Known, steps: &[Step]) -> Option<u64> {
    let entry = steps.first().filter(|_| world.abi.has_many_results)?.address;
    let calls = steps.iter().enumerate().filter(|(_, step)| step.role == Role::Helper);
    calls.map(|(index, _)| &steps[index + 1..]).find_map(|after| {
        let count = after.iter().position(|step| step.kind != Kind::Plain)?;
        (after[count].kind == Kind::Jump(entry))
            .then(|| after[..count].iter().fold(0, |all, step| all | step.writes))
    })
}

/// Which argument says what one of the runtime's allocators is to make.
fn descriptor_argument(name: &str) -> Option<usize> {
    match name.strip_prefix("runtime.")? {
        "newobject" | "newarray" | "makeslice" | "makeslicecopy" => Some(0),
        name => name.starts_with("mallocgc").then_some(1),
    }
}

/// An allocator has one result, whatever its callers seem to read.
pub fn result(world: &World, facts: &Facts, function: &Function) -> Returns {
    let is_allocator =
        || facts.name_at(function.entry).is_some_and(|it| descriptor_argument(&it.name).is_some());
    match function.signature.result {
        Returns::Several(_) if world.abi.has_many_results && is_allocator() => Returns::In(Slot {
            storage: Storage::Register(world.abi.result),
            size: world.abi.word,
            float: false,
        }),
        result => result,
    }
}

/// The calls that return new memory for a struct or for an array of one, each with the type of its result.
pub fn allocations(world: &mut World, facts: &Facts, body: &Body) -> Vec<Data> {
    let (described, abi) = (&world.declarations.described, world.abi);
    if described.is_empty() {
        return Vec::new();
    }
    let mut tracer = Tracer::new(world, body);
    let allocation = |(index, step): (usize, &Step)| {
        let position = descriptor_argument(crate::plan::callee_name(facts, step.callee()?)?)?;
        let descriptor = match abi.has_many_results {
            true => Address(tracer.proven_number(index, abi.integer_arguments[position])?),
            false => {
                let first = crate::signature::go::first_argument(tracer.world.memory.image.arch)?;
                let place = step.depth? + first - i32::from(abi.return_address_size)
                    + position as i32 * i32::from(abi.word);
                let store = body.steps[..index]
                    .iter()
                    .rev()
                    .take(REACH)
                    .position(|it| it.stores && it.slot.is_some_and(|it| it.0 == place))?;
                let source =
                    body.steps[index - 1 - store].reads.any & !crate::isa::ir::bit(abi.stack_pointer);
                Address(tracer.proven_number(index - 1 - store, crate::isa::ir::registers(source).next()?)?)
            }
        };
        Some(Data { address: step.address, ty: described.get(&descriptor)?.clone().pointer() })
    };
    body.steps[..body.reachable].iter().enumerate().filter_map(allocation).collect()
}

/// Assembly routines of the runtime have no package at all.
pub fn is_standard(symbol: &str) -> bool {
    symbol
        .split_once(['.', '/', ':'])
        .is_none_or(|(first, _)| STANDARD.split_whitespace().any(|it| it == first))
}

/// Settles each branch that has only a helper's call on one side.
pub fn rewrites(world: &World, body: &Body) -> Vec<(Address, Rewrite)> {
    let leads_to_helper = |address| {
        let next =
            |index: &usize| body.successors(*index).next().filter(|_| body.steps[*index].kind == Kind::Plain);
        let last = std::iter::successors(body.step_at(address), next).take(REACH).last();
        last.is_some_and(|index| matches!(body.steps[index].kind, Kind::Call(Callee::Code(to)) if world.helpers.contains(&to)))
    };
    let branches =
        body.steps[..body.reachable].iter().filter(|step| step.conditional && !world.helpers.is_empty());
    let settled = branches.filter_map(|step| match step.kind {
        Kind::Jump(target) => match (leads_to_helper(target), leads_to_helper(step.end())) {
            (true, false) => Some((step.address, Rewrite::Never)),
            (false, true) => Some((step.address, Rewrite::Always)),
            _ => None,
        },
        _ => None,
    });
    settled.collect()
}
