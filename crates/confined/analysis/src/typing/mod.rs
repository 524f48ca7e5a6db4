//! Infers pointers and structures over the whole program, from how its instructions use them.
//!
//! `observe` reads each function alone, and notes where word-sized values flow and what is accessed through each. `solve`
//! puts values that flow into each other in one class, unless their layouts conflict. `parts` relates a structure
//! to those inside it, `alike` merges those that only look like one, and `describe` gives each class a type.
//!
//! This is the first stage of TypeForge (Wang and others, 2025), on our own IR. A type here changes only how the C is
//! written: whatever it is, the decompiler adds the casts that keep the meaning.

mod alike;
mod classes;
mod containers;
mod describe;
mod evidence;
mod headings;
mod inferred;
mod likeness;
mod machine;
mod observe;
mod outputs;
mod parts;
mod solve;
mod tables;
mod targets;

use program::{Address, Facts, Prototype, Returns, Storage, Type};
use rustc_hash::FxHashMap;

use self::headings::Headings;
pub use self::inferred::Inferred;
use crate::flow::{Walk, World};

/// How many functions are observed before the solver takes them in, which bounds what is held at once.
const BATCH: usize = 4096;

/// A function or an import, as its callers see it.
#[derive(Default)]
pub struct Interface {
    /// Behind any thunks.
    address: Address,
    /// Those of a word, each with its type if that is stated.
    parameters: Vec<(Storage, Option<Type>)>,
    /// The same for a result.
    result: Option<Option<Type>>,
    preserves: u64,
    hints: Vec<(Storage, Hint)>,
}

/// What a C++ symbol says of a parameter.
#[derive(Clone)]
enum Hint {
    Type(Type),
    /// See [`evidence::Shared::Class`].
    Class(u32),
}

type Interfaces = FxHashMap<Address, Interface>;

fn interface(world: &World, facts: &Facts, headings: &Headings, address: Address) -> Interface {
    let (callee, address) =
        (crate::plan::callee(world, facts, address), crate::plan::behind_thunks(facts, address));
    let hints =
        headings.hints.get(&address).filter(|_| !matches!(callee.prototype, Prototype::Declared { .. }));
    let is_word = |it: &program::Slot| !it.float && it.size == world.abi.word;
    let (parameters, result) = match callee.prototype {
        Prototype::Declared { result, parameters, .. } => {
            let storages = crate::plan::storages(world, &parameters);
            let stated = storages.into_iter().zip(parameters).map(|(storage, it)| (storage, Some(it.ty)));
            (stated.collect(), Some(Some(result)))
        }
        Prototype::Inferred { parameters, result, .. } => (
            parameters.iter().filter(|it| is_word(it)).map(|it| (it.storage, None)).collect(),
            matches!(result, Returns::In(slot) if is_word(&slot)).then_some(None),
        ),
        Prototype::Unknown => (Vec::new(), None),
    };
    Interface {
        address,
        hints: hints.cloned().unwrap_or_default(),
        parameters,
        result,
        preserves: callee.preserves,
    }
}

pub fn infer(world: &mut World, facts: &Facts) -> Inferred {
    // Go passes slices and interfaces in several words, and its own tables describe its types.
    if matches!(facts.image.language, program::Language::Go { .. }) {
        return Inferred::default();
    }
    let addresses =
        facts.functions.iter().map(|it| it.entry).chain(facts.image.imports.iter().map(|it| it.slot));
    let addresses = Vec::from_iter(addresses);
    let headings = Headings::read(world, facts);
    let interfaces =
        world.map(&addresses, |world, address| (*address, interface(world, facts, &headings, *address)));
    let interfaces = Interfaces::from_iter(interfaces);

    let mut constraints = solve::Constraints::new(world.abi.word);
    let own = Vec::from_iter(facts.functions.iter().filter(|it| it.thunk_to.is_none()));
    for batch in own.chunks(BATCH) {
        let observed = world.map(batch, |world, function| {
            let body = Walk::body(world, function.entry, Some(&function.switches));
            world.enter(function.entry);
            observe::function(world, facts, &interfaces, &body)
        });
        observed.into_iter().for_each(|it| constraints.add(it));
    }
    // C's tables of functions are called in the same way.
    constraints.dispatched.retain(|_| !facts.classes.is_empty());
    let mut solved = constraints.solve();
    if outputs::follow(&mut solved.classes, &mut constraints, &facts.image) {
        solved = constraints.solve();
    }
    solved
        .classes
        .drop_misfits(|ty, it| crate::stated::may_have(&world.stated, ty, it.offset.into(), it.size));
    alike::merge(&mut solved, &constraints.shared, &interfaces);
    let room = tables::Room::new(&constraints.shared, facts);
    let targets = targets::Targets::find(&solved.classes, &constraints, &room, world, facts);
    targets.follow_arguments(&mut solved, &constraints);
    solved.spread_pointers();
    targets.add_to(describe::all(&solved, &constraints, &headings, &room, world, facts))
}
