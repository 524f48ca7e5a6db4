//! Gives types to single parameters of a prototype: those that someone has given, and those that inference has found.

use program::plan::Callee;
use program::processor::Registers;
use program::{Address, Parameter, Prototype, Returns, Slot, Storage, Type, VariableId};

use crate::flow::World;
use crate::stated;

/// The types that someone has given to single parameters of a function.
pub fn given_types(world: &World, entry: Address) -> Vec<(Storage, Type)> {
    let given = stated::variable_types(&world.stated, entry).into_iter();
    given.filter_map(|(id, ty)| Some((storage_of(world, &id)?, ty))).collect()
}

pub fn add_given_types(world: &World, entry: Address, callee: &mut Callee) {
    let given = given_types(world, entry);
    if given.is_empty() {
        return;
    }
    let Prototype::Declared { parameters, .. } = &mut callee.prototype else {
        replace_words(world, &given, &mut callee.prototype);
        callee.parameter_types = given;
        return;
    };
    for (storage, parameter) in storages(world, parameters).into_iter().zip(parameters) {
        if let Some((_, ty)) = given.iter().find(|(place, _)| *place == storage) {
            parameter.ty = ty.clone();
        }
    }
}

/// A structure that is given as the type of one on the stack takes the place of its words.
fn replace_words(world: &World, given: &[(Storage, Type)], prototype: &mut Prototype) {
    let Prototype::Inferred { parameters, structure, .. } = prototype else { return };
    let Some((Storage::Stack(start), ty)) = given.iter().find(|it| Some(it.0) == *structure) else { return };
    let covered = start + 1..start.saturating_add(stated::size_of(&world.stated, ty).min(1 << 16) as i32);
    parameters.retain(|it| !matches!(it.storage, Storage::Stack(place) if covered.contains(&place)));
    *structure = None;
}

pub fn add_inferred_types(world: &World, entry: Address, callee: &mut Callee) {
    let (Prototype::Inferred { parameters, result, .. }, inferred) =
        (&callee.prototype, &world.stated.outside.inferred)
    else {
        return;
    };
    // A correction or a patch can have changed what the function takes.
    let is_word = |slot: &Slot| !slot.float && slot.size == world.abi.word;
    let fits = |(storage, ty): &&(Storage, Type)| {
        parameters.iter().any(|it| {
            it.storage == *storage && !it.float && u64::from(it.size) == ty.size(world.abi.word, &|_| 0)
        })
    };
    let receiver = world
        .declarations
        .receivers
        .get(&entry)
        .zip(parameters.first())
        .map(|(ty, first)| (first.storage, ty.clone()));
    callee.parameter_types.extend(
        inferred
            .parameters
            .get(&entry)
            .iter()
            .flatten()
            .chain(&receiver)
            .filter(fits)
            .map(|(storage, ty)| (*storage, world.stated.renamed(ty))),
    );
    callee.result_type = inferred
        .results
        .get(&entry)
        .filter(|_| matches!(result, Returns::In(slot) if is_word(slot)))
        .map(|it| world.stated.renamed(&it));
}

fn storage_of(world: &World, id: &VariableId) -> Option<Storage> {
    match id.register_at_entry() {
        Some(name) => Registers::of(world.memory.image.arch).number(name).map(Storage::Register),
        None => id.stack_offset().filter(|_| id.is_parameter()).map(Storage::Stack),
    }
}

/// Where the parameters are passed, up to the first that does not fit one register.
pub fn storages(world: &World, parameters: &[Parameter]) -> Vec<Storage> {
    let abi = world.abi;
    let mut integers = abi.declared_arguments().iter();
    let mut used = 0;
    let mut offset = abi.first_stack_argument;
    let mut all = Vec::new();
    for parameter in parameters {
        let is_float = matches!(parameter.ty.plain(), Type::Float(_));
        if matches!(parameter.ty.plain(), Type::Record(_))
            || stated::size_of(&world.stated, &parameter.ty) > abi.word.into()
        {
            break;
        }
        let in_floats = abi.free_float(used, abi.word).filter(|_| is_float || abi.positional);
        let in_integers = if !is_float || abi.positional { integers.next().copied() } else { None };
        used |= in_floats.map_or(0, |it| abi.covered(&it));
        let own = if is_float { in_floats.map(|it| it.storage) } else { in_integers.map(Storage::Register) };
        let storage = parameter.storage.or(own);
        all.push(storage.unwrap_or(Storage::Stack(offset)));
        if storage.is_none() {
            offset += i32::from(abi.word);
        }
    }
    all
}
