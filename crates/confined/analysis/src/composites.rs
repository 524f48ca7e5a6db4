//! Finds which parameters and results of Go's and Rust's functions are one value.
//!
//! Go's tables group the parameters. That a function returns an `error` shows where one is made, and passes on to the functions
//! that return the same. A Rust function takes a string where a caller passes it a literal.

use std::collections::{BTreeMap, BTreeSet};

use program::composites::{Composite, Group};
use program::plan::Callee;
use program::{Address, Facts, Language, Prototype, Storage, Type};

use crate::flow::{Body, Kind, Step, Walk, World};
use crate::isa::ir::{bit, registers};
use crate::signature::go::first_argument;
use crate::typing::Inferred;

/// How many instructions are searched for where a result comes from, and for a call's arguments.
const MAX_VISITS: usize = 4096;
const REACH: usize = 16;

pub fn infer(world: &mut World, facts: &Facts, mut inferred: Inferred) -> Inferred {
    let own = Vec::from_iter(facts.functions.iter().filter(|it| it.thunk_to.is_none()));
    let body = |world: &mut World, it: &program::Function| Walk::body(world, it.entry, Some(&it.switches));
    match facts.image.language {
        Language::Go { .. } => {
            let sources = world.map(&own, |world, it| {
                let place = error_place(world, facts, it.entry)?;
                let body = body(world, it);
                Some(error_sources(world, facts, &body, place))
            });
            let mut users = BTreeMap::<Option<Address>, Vec<Address>>::new();
            for (function, sources) in own.iter().zip(sources) {
                sources
                    .into_iter()
                    .flatten()
                    .for_each(|it| users.entry(it).or_default().push(function.entry));
            }
            let mut pending = users.remove(&None).unwrap_or_default();
            while let Some(entry) = pending.pop() {
                inferred.errors.insert(entry);
                pending.extend(users.remove(&Some(entry)).into_iter().flatten());
            }
        }
        Language::Rust => {
            let passed = world.map(&own, |world, it| {
                let body = body(world, it);
                literals(world, facts, &body)
            });
            inferred.texts = passed.into_iter().flatten().collect();
        }
        Language::C => {}
    }
    inferred
}

/// That of the first word of the function's last two results.
fn error_place(world: &World, facts: &Facts, entry: Address) -> Option<Storage> {
    let results = crate::plan::several_results(world.abi, facts.function(entry)?.signature.result);
    results.iter().rev().nth(1).map(|it| it.storage)
}

/// The callees whose errors it would return, and `None` if it makes one itself.
fn error_sources(world: &World, facts: &Facts, body: &Body, place: Storage) -> BTreeSet<Option<Address>> {
    let (edges, stack) = (body.edges(), bit(world.abi.stack_pointer));
    let is_table = |value: u64| {
        facts
            .name_at(Address(value))
            .and_then(|it| it.symbol.as_ref())
            .is_some_and(|it| it.ends_with(",error"))
    };
    let returns =
        (0..body.reachable).filter(|it| matches!(body.steps[*it].kind, Kind::Return | Kind::TailCall(_)));
    let (mut pending, mut seen, mut sources) =
        (Vec::from_iter(returns.map(|it| (it, place))), rustc_hash::FxHashSet::default(), BTreeSet::new());
    while let Some((index, place)) = pending.pop().filter(|_| seen.len() < MAX_VISITS) {
        let step = &body.steps[index];
        let copied = || {
            Some(step.reads.any & !stack)
                .filter(|it| it.count_ones() == 1)
                .and_then(|it| registers(it).next())
                .map(Storage::Register)
        };
        let callee =
            step.callee().and_then(|it| it.address()).map(|it| crate::plan::behind_thunks(facts, it));
        let before = match (
            place,
            callee.and_then(|it| error_place(world, facts, it)).map(|it| in_caller(world, step, it)),
        ) {
            (_, Some(Some(result))) if result == place => {
                sources.insert(callee);
                None
            }
            (Storage::Register(_), _) if step.callee().is_some() => None,
            (Storage::Register(own), _) if step.writes & bit(own) != 0 => {
                sources.extend(step.value.filter(|it| is_table(*it)).map(|_| None));
                step.slot.map(|it| Storage::Stack(it.0)).or_else(copied)
            }
            (Storage::Stack(own), _) if step.stores && step.slot.is_some_and(|it| it.0 == own) => copied(),
            _ => Some(place),
        };
        let earlier =
            before.into_iter().flat_map(|place| edges.predecessors(index).map(move |it| (it, place)));
        pending.extend(earlier.filter(|it| seen.insert(*it)));
    }
    sources
}

fn in_caller(world: &World, call: &Step, place: Storage) -> Option<Storage> {
    let pushed = if matches!(call.kind, Kind::Call(_)) { world.abi.return_address_size.into() } else { 0 };
    Some(if let Storage::Stack(offset) = place {
        Storage::Stack(call.depth? + offset - pushed)
    } else {
        place
    })
}

/// The callees that are passed a string and its length, each with the first one's register.
fn literals(world: &World, facts: &Facts, body: &Body) -> Vec<(Address, u8)> {
    let mut found = Vec::new();
    for (index, step) in body.steps.iter().enumerate() {
        let Some(callee) = step.callee().and_then(|it| it.address()) else { continue };
        let before = || body.steps[..index].iter().rev().take(REACH).take_while(|it| it.kind == Kind::Plain);
        let value = |register: u8| before().find(|it| it.writes & bit(register) != 0)?.value;
        for pair in world.abi.declared_arguments().windows(2) {
            let string = value(pair[0])
                .and_then(|it| facts.string_around(Address(it)).filter(|own| own.address.0 == it));
            found.extend(
                string
                    .filter(|it| Some(it.text.len() as u64) == value(pair[1]))
                    .map(|_| (crate::plan::behind_thunks(facts, callee), pair[0])),
            );
        }
    }
    found
}

/// Groups the parameters of the function at `entry`, and gives their words types.
pub fn describe(world: &World, entry: Address, callee: &mut Callee) {
    let (Prototype::Inferred { parameters, structure: None, .. }, inferred) =
        (&callee.prototype, &world.stated.outside.inferred)
    else {
        return;
    };
    let position = |storage: Storage| parameters.iter().position(|it| it.storage == storage);
    let texts = inferred.texts.range((entry, 0)..=(entry, u8::MAX));
    let mut groups = Vec::from_iter(texts.filter_map(|it| {
        Some(Group { first: position(Storage::Register(it.1))?, kind: Composite::RustString })
    }));
    if let Some((frame, first)) =
        world.declarations.go_frames.get(&entry).zip(first_argument(world.memory.image.arch))
    {
        // Nothing says which number is a float, and so takes no general register.
        let (mut next, has_floats) = (Some(0), parameters.iter().any(|it| it.float));
        for argument in &frame.arguments {
            let first = position(Storage::Stack(first + argument.offset as i32)).or_else(|| {
                let own = next;
                next = next
                    .filter(|_| argument.kind.is_some() || !has_floats)
                    .map(|it| it + usize::from(argument.parts));
                own.filter(|it| *it < world.abi.integer_arguments.len())
            });
            groups.extend(first.zip(argument.kind).map(|(first, kind)| Group { first, kind }));
        }
        let gaps = callee.gap_positions().into_iter().filter(|_| !callee.returns);
        groups.extend(gaps.map(|first| Group { first, kind: Composite::Gap }));
    }
    let (word, mut free) = (world.abi.word, 0);
    groups.sort_by_key(|it| it.first);
    groups.retain(|it| {
        let words = parameters.get(it.first..it.first + it.kind.members().len()).filter(|_| it.first >= free);
        words.is_some_and(|all| all.iter().all(|it| !it.float)) && {
            free = it.first + it.kind.members().len();
            true
        }
    });
    for group in &groups {
        let types = match group.kind {
            Composite::String => [Some(Type::Char(1).pointer()), Some(Type::Signed(word)), None],
            Composite::Slice => [None, Some(Type::Signed(word)), Some(Type::Signed(word))],
            _ => continue,
        };
        let typed = parameters[group.first..]
            .iter()
            .zip(types)
            .filter_map(|(slot, ty)| Some((slot.storage, ty.filter(|_| slot.size == word)?)));
        let untyped =
            Vec::from_iter(typed.filter(|it| callee.parameter_types.iter().all(|given| given.0 != it.0)));
        callee.parameter_types.extend(untyped);
    }
    callee.returns_error = inferred.errors.contains(&entry) && callee.results.len() > 1;
    callee.groups = groups;
}
