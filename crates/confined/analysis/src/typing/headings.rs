//! Places the parameters that C++ symbols name, and numbers the classes among them.
//!
//! These only add types to what the code is seen to take. They never change how many arguments a call has.

use std::collections::BTreeMap;

use program::{Address, Arch, Facts, Parameter, Platform, Storage, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Hint;
use crate::flow::World;
use crate::isa::ir::bit;
use crate::mangled::{self, Heading, Passed};

#[derive(Default)]
pub struct Headings {
    /// By function or import.
    pub hints: FxHashMap<Address, Vec<(Storage, Hint)>>,
    /// Where each of the program's methods has its object.
    pub objects: BTreeMap<Address, Storage>,
    /// The classes' whole names.
    pub classes: Vec<String>,
}

impl Headings {
    pub fn read(world: &mut World, facts: &Facts) -> Self {
        let is_callable = |at: Address| {
            facts.function(at).map_or(facts.image.import_at(at).is_some(), |it| it.thunk_to.is_none())
        };
        let mut named = Vec::from_iter(facts.names.iter());
        named.dedup_by_key(|it| it.address);
        named.retain(|it| it.symbol.is_some() && is_callable(it.address));
        let read = world
            .map(&named, |_, it| Some((it.address, mangled::heading(&facts.image, it.symbol.as_ref()?)?)));
        let read = Vec::from_iter(read.into_iter().flatten());
        let tables = facts.classes.iter().flat_map(|it| &it.tables);
        let virtual_ones = FxHashSet::from_iter(tables.flat_map(|it| &it.methods).copied());
        let is_certain =
            |(address, it): &&(Address, Heading)| it.has_this.unwrap_or(virtual_ones.contains(address));
        let objects = read
            .iter()
            .flat_map(|it| &it.1.parameters)
            .filter_map(|it| if let Passed::Object(class) = it { Some(class) } else { None });
        let classes = FxHashSet::from_iter(
            read.iter().filter(is_certain).filter_map(|it| it.1.scope.as_ref()).chain(objects),
        );

        let (mut all, mut numbers) = (Self::default(), FxHashMap::default());
        for own @ (address, heading) in &read {
            let has_this = match heading.has_this {
                None if is_certain(&own) => Some(true),
                None => heading
                    .scope
                    .as_ref()
                    .filter(|it| !classes.contains(it) && !it.contains('<'))
                    .map(|_| false),
                stated => stated,
            };
            let Some((this, placed)) = place(world, facts, *address, heading, has_this) else { continue };
            all.objects.extend(this.filter(|_| facts.function(*address).is_some()).map(|it| (*address, it)));
            let this =
                this.zip(heading.scope.clone()).map(|(storage, class)| (storage, Passed::Object(class)));
            let hint = |(storage, passed): (Storage, Passed)| match passed {
                Passed::Plain(ty) => Some((storage, Hint::Type(ty))),
                Passed::Object(class) if let Some(ty) = defined(world, &class) => {
                    Some((storage, Hint::Type(ty.pointer())))
                }
                Passed::Object(class) => {
                    let number = numbers.entry(class).or_insert_with_key(|class| {
                        all.classes.push(class.clone());
                        all.classes.len() as u32 - 1
                    });
                    Some((storage, Hint::Class(*number)))
                }
                Passed::Unknown => None,
            };
            let hints = this.into_iter().chain(placed).filter_map(hint).collect();
            all.hints.insert(*address, hints);
        }
        all
    }
}

/// One of the standard library's strings, or what debug information or the system's headers have.
fn defined(world: &World, class: &str) -> Option<Type> {
    let name = crate::std_string::name_of(world.memory.image, class).unwrap_or(if class == "_IO_FILE" {
        "FILE"
    } else {
        class
    });
    world.stated.definition(name).map(|it| match it {
        program::Definition::Enum { size, .. } => Type::Enum(name.into(), size),
        program::Definition::Record { .. } => Type::Record(name.into()),
    })
}

/// Where `this` and the other parameters are.
type Places = (Option<Storage>, Vec<(Storage, Passed)>);

/// `has_this` is `None` for a class's function that may be static.
fn place(
    world: &World,
    facts: &Facts,
    address: Address,
    heading: &Heading,
    has_this: Option<bool>,
) -> Option<Places> {
    let (abi, image, word) = (world.abi, world.memory.image, Type::Unknown(world.abi.word.into()));
    let is_in_ecx = image.arch == Arch::X86 && image.platform == Platform::Windows && has_this != Some(false);
    let storages = |hidden: usize| {
        let own = heading
            .parameters
            .iter()
            .map(|it| if let Passed::Plain(ty) = it { ty.clone() } else { word.clone() });
        let mut all = Vec::from_iter(
            std::iter::repeat_n(word.clone(), hidden).chain(own).map(|it| Parameter::new("", it)),
        );
        all.first_mut()
            .filter(|_| is_in_ecx && hidden > 0)
            .into_iter()
            .for_each(|it| it.storage = Some(Storage::Register(abi.integer_arguments[0])));
        crate::plan::storages(world, &all)
    };
    let may_return_object = heading.may_return_object && abi.result_pointer.is_none();
    let (least, most) = (
        usize::from(has_this == Some(true)),
        usize::from(has_this != Some(false)) + usize::from(may_return_object),
    );
    // The fewest hidden parameters with which the heading has all that the code reads.
    let hidden = match facts.function(address).map(|it| &it.signature) {
        _ if least == most => least,
        None => return None,
        Some(signature) => {
            let is_read = |it: &&program::Slot| {
                !it.float
                    && !matches!(it.storage, Storage::Register(own) if signature.gaps & bit(own) != 0 || Some(own) == abi.result_pointer)
            };
            let fits = |hidden: &usize| {
                signature.parameters.iter().filter(is_read).all(|it| storages(*hidden).contains(&it.storage))
            };
            (least..=most).find(fits).filter(|it| *it > 0 || has_this.is_some())?
        }
    };
    let all = storages(hidden);
    // MSVC passes the result's address after `this`, and the others before it.
    let is_first = facts.name_at(address)?.symbol.as_ref()?.starts_with('?') || is_in_ecx;
    let this = all
        .get(if is_first { 0 } else { hidden.saturating_sub(1) })
        .copied()
        .filter(|_| has_this != Some(false));
    let is_placed = |it: &(Storage, &Passed)| abi.positional || *it.1 != Passed::Unknown;
    Some((
        this,
        all.into_iter()
            .skip(hidden)
            .zip(&heading.parameters)
            .take_while(is_placed)
            .map(|it| (it.0, it.1.clone()))
            .collect(),
    ))
}
